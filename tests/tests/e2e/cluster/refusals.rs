//! Nodes that are not what they claim. Each is refused, harms nothing, and can be put right.

use std::fs;
use std::path::Path;
use std::process::Command;

use freshet_network::{Listener, Secret, dial};
use freshet_tests::{CLUSTER_SECRET, Cluster, Scratch, Server, Signal, Sql, wait_for, wait_until};

use super::{assert_sound, fill, wait_for_status};
use crate::support::{assert_mentions, wait_for_lines};

fn filled(nodes: usize) -> Cluster {
    let cluster = Cluster::start(nodes);
    fill(&cluster.client());
    cluster
}

/// Waits until the log of `node` has `cause`, and asserts that nothing can be written.
#[track_caller]
fn assert_refused(cluster: &Cluster, node: usize, cause: &str) {
    wait_until(&format!("node {node} to log: {cause}"), || cluster[node].log().contains(cause));
    assert_eq!(cluster[0].http_get("/healthz").0, 503);
    assert!(cluster.client().try_execute("CREATE TABLE believed (n int)").is_err());
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}

#[test]
fn a_node_with_another_secret_is_refused_and_relays_nobody() {
    const OTHER: &str = "not the secret of this cluster";
    let mut cluster = filled(2);
    cluster[1].launch_with(Server::options().env("FRESHET_CLUSTER_SECRET", OTHER));
    assert_mentions(wait_for_status(&cluster, 1, "refused"), "secret");
    assert_refused(&cluster, 1, "does not have our secret");
    assert!(Sql::connect(&cluster[1].config()).is_err());
    assert!((0..2).all(|node| !cluster[node].log().contains(OTHER)));

    cluster[1].launch_with(Server::options());
    cluster.wait_until_formed();
    assert_sound(&cluster.client());
}

/// The test itself stands in for a later release, which has the secret.
#[test]
fn a_node_of_another_version_is_refused_whichever_of_them_calls() {
    const GREETING: &[u8] = b"99.0.0 (data format 99)\nwhatever that version says next";
    let (mut cluster, secret) = (filled(2), Secret::new(CLUSTER_SECRET));
    cluster[1].kill();
    let answer = |mut link: freshet_network::Link, _| _ = link.send(GREETING);
    let _later = Listener::bind(&cluster.address(1), secret.clone(), 1 << 20, answer).unwrap();
    assert_mentions(wait_for_status(&cluster, 1, "refused"), "runs version 99.0.0");
    assert_refused(&cluster, 0, "runs version 99.0.0");

    let mut link = dial(&cluster.address(0), &secret).unwrap();
    link.send(GREETING).unwrap();
    assert_mentions(String::from_utf8_lossy(&link.receive().unwrap()), "runs version 99.0.0");
    assert!(link.receive().is_err(), "the link is closed");
}

#[test]
fn the_directory_of_another_cluster_or_another_node_is_refused() {
    let (mut cluster, mut other) = (filled(3), filled(3));
    other.kill();
    cluster[1].launch_with(Server::options().data_dir(&other[1].data_dir()));
    assert_mentions(wait_for_status(&cluster, 1, "refused"), "another cluster");
    assert_refused(&cluster, 1, "another cluster");

    cluster[1].kill();
    cluster[2].kill();
    let second = Server::options().data_dir(&cluster[2].data_dir());
    cluster[1].launch_with(second);
    assert!(!wait_for("node 1 to refuse it", || cluster[1].exit_status()).success());
    assert_mentions(cluster[1].log(), "is that of node 2");

    cluster[1].launch_with(Server::options());
    cluster.restart(2);
    assert_sound(&cluster.client());
    other.launch();
    other.wait_until_formed();
    assert_sound(&other.client());
}

#[test]
fn an_empty_or_a_stale_directory_is_refused_on_any_node() {
    for node in [0, 1] {
        let (mut cluster, scratch) = (filled(2), Scratch::new("directories"));
        let (directory, stale, true_one) =
            (cluster[node].data_dir(), scratch.join("stale"), scratch.join("true"));
        cluster[node].kill();
        copy(&directory, &stale);
        cluster.restart(node);
        assert_sound(&cluster.client());
        cluster[node].kill();
        fs::rename(&directory, &true_one).unwrap();

        cluster[node].launch();
        assert_refused(&cluster, 0, "has an empty");
        assert_mentions(cluster.client().error("TABLE totals"), format!("node {node}"));
        cluster[node].kill();
        fs::remove_dir_all(&directory).unwrap();

        fs::rename(&stale, &directory).unwrap();
        cluster[node].launch();
        assert_refused(&cluster, 0, "has a stale");
        assert_mentions(cluster.client().error("TABLE totals"), format!("node {node}"));
        cluster[node].kill();
        fs::remove_dir_all(&directory).unwrap();

        fs::rename(&true_one, &directory).unwrap();
        cluster.restart(node);
        assert_sound(&cluster.client());
    }
}

#[test]
fn a_copy_of_node_0_that_lacks_one_commit_is_refused_even_after_all_were_killed() {
    let (mut cluster, scratch) = (filled(2), Scratch::new("directories"));
    let (directory, stale) = (cluster[0].data_dir(), scratch.join("stale"));
    cluster[0].signal(Signal::Stop);
    copy(&directory, &stale);
    cluster[0].signal(Signal::Continue);
    let sql = cluster.client();
    sql.execute("DELETE FROM items");
    wait_for_lines(&sql, "SELECT count(DISTINCT epoch) FROM freshet.nodes", &["1"]);
    cluster.kill();
    fs::remove_dir_all(&directory).unwrap();
    fs::rename(&stale, &directory).unwrap();
    cluster.launch();
    assert_refused(&cluster, 0, "node 0 has a stale");
}

#[test]
fn a_new_node_that_has_a_database_of_its_own_keeps_it() {
    let mut alone = Server::options().nodes(1).start();
    alone.client().execute("CREATE TABLE own AS SELECT 7 AS n");
    alone.kill();
    let mut cluster = Cluster::stopped(2, Server::options());
    cluster[1].launch_with(Server::options().data_dir(&alone.data_dir()));
    cluster.launch();
    assert_mentions(wait_for_status(&cluster, 1, "refused"), "a database of its own");
    cluster.kill();
    alone.restart();
    assert_eq!(alone.client().value("TABLE own"), "7");
}

#[test]
fn the_directory_of_a_node_is_not_a_database_by_itself() {
    let mut cluster = filled(2);
    cluster.kill();
    for node in [0, 1] {
        let alone = Server::options().data_dir(&cluster[node].data_dir());
        assert_mentions(alone.refusal().log, "--cluster");
    }
    cluster.launch();
    cluster.wait_until_formed();
    assert_sound(&cluster.client());
}
