//! Three hosts, with packets between them that vanish while every process lives on.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use freshet_tests::{
    CLUSTER_SECRET, Namespaces, Postgres, Process, Scratch, freshet_binary, wait_for, wait_until,
};

use crate::support::assert_mentions;

/// A node on each host, at the default ports. Its clients run on that host too.
struct Hosts {
    nodes: Vec<Process>,
    network: Namespaces,
    scratch: Scratch,
    psql: PathBuf,
}

impl Hosts {
    fn new() -> Option<Hosts> {
        let (network, psql) = (Namespaces::new(3)?, Postgres::shared()?.psql());
        Some(Hosts { nodes: Vec::new(), network, scratch: Scratch::new("hosts"), psql })
    }

    /// Starts the next node.
    fn start(&mut self, flags: &[&str]) {
        let node = self.nodes.len();
        let list = [0, 1, 2].map(|host| format!("{}:4567", self.network.address(host))).join(",");
        let mut command = self.command(node, freshet_binary());
        command.env("FRESHET_CLUSTER_SECRET", CLUSTER_SECRET).arg("serve").args(flags);
        command.args(["--cluster", &list, "--node", &node.to_string(), "--workers", "1"]);
        command.arg("--data-dir").arg(self.scratch.join(&node.to_string()));
        self.nodes.push(Process::spawn(&mut command, &self.scratch.join(&format!("{node}.log"))));
    }

    fn command(&self, host: usize, program: PathBuf) -> Command {
        let mut command = self.network.command(host, program);
        command.env_clear();
        command
    }

    fn health(&self, node: usize) -> Result<String, String> {
        outcome(self.command(node, freshet_binary()).arg("healthcheck"))
    }

    fn wait_until_formed(&self) {
        wait_until("the cluster to form", || (0..3).all(|node| self.health(node).is_ok()));
    }

    fn sql(&self, node: usize, statement: &str) -> Result<String, String> {
        let target = "host=127.0.0.1 port=4566 user=root dbname=dev";
        outcome(self.command(node, self.psql.clone()).args([target, "-XAtc", statement]))
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for (node, process) in self.nodes.iter().enumerate().filter(|_| std::thread::panicking()) {
            eprintln!("---- the log of node {node} ----\n{}", process.log());
        }
    }
}

fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn a_partition_stops_writes_names_the_node_and_heals_by_itself() {
    let Some(mut hosts) = Hosts::new() else { return };
    (0..3).for_each(|_| hosts.start(&[]));
    hosts.wait_until_formed();
    for statement in [
        "CREATE TABLE log (step int, n int)",
        "CREATE MATERIALIZED VIEW cells AS SELECT step, n, count(*) FROM log GROUP BY step, n",
        "CREATE MATERIALIZED VIEW steps AS SELECT step, count(*) FROM cells GROUP BY step",
        "CREATE MATERIALIZED VIEW numbers AS SELECT n, sum(count) FROM cells GROUP BY n",
    ] {
        hosts.sql(1, statement).unwrap();
    }
    let (mut step, mut acknowledged) = (0, BTreeSet::new());
    let mut write = |node| {
        step += 1;
        let insert = format!("INSERT INTO log SELECT {step}, generate_series(1, 30)");
        hosts.sql(node, &insert).map(|_| acknowledged.insert(format!("{step}|30")))
    };
    for (cuts, witness, missed) in [
        // Node 0 is alone, and the other two must not go on without it.
        (&[(0, 1), (1, 0), (0, 2), (2, 0)][..], 2, &["node 0"][..]),
        // Node 0 hears both, but node 1 does not hear node 2.
        (&[(2, 1)], 0, &["node 1", "node 2"]),
    ] {
        write(2).unwrap();
        cuts.iter().for_each(|&(from, to)| hosts.network.cut(from, to));
        assert_mentions(write(0).unwrap_err(), "node ");
        wait_for("the missing node's name", || {
            hosts.health(witness).err().filter(|it| missed.iter().any(|name| it.contains(name)))
        });
        cuts.iter().for_each(|&(from, to)| hosts.network.mend(from, to));
        hosts.wait_until_formed();
        write(1).unwrap();
    }
    let read = |query| BTreeSet::from_iter(hosts.sql(2, query).unwrap().lines().map(str::to_owned));
    assert!(read("SELECT * FROM steps").is_superset(&acknowledged));
    assert_eq!(read("SELECT * FROM steps"), read("SELECT step, count(*) FROM log GROUP BY step"));
    assert_eq!(read("SELECT * FROM numbers"), read("SELECT n, count(*) FROM log GROUP BY n"));
}

#[test]
fn a_follower_beyond_loopback_is_no_way_into_a_node_0_without_a_password() {
    for is_trusting in [false, true] {
        let Some(mut hosts) = Hosts::new() else { return };
        hosts.start(if is_trusting { &["--trust"] } else { &[] });
        hosts.start(&["--listen", "0.0.0.0:4566", "--trust"]);
        hosts.start(&[]);
        hosts.wait_until_formed();
        assert_eq!(hosts.sql(2, "SELECT 1").unwrap(), "1");
        match hosts.sql(1, "SELECT 1") {
            Ok(answer) => assert!(is_trusting && answer == "1"),
            Err(error) => {
                assert!(!is_trusting && error.contains("node 1 listens beyond loopback"), "{error}")
            }
        }
    }
}
