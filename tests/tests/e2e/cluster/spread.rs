//! That the work is really divided, and that the parts still make one database.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use freshet_tests::{Cluster, Kafka, Redis, Server, require};

use super::{GROUPS, fill};
use crate::support::{assert_mentions, from_topic, into_redis};

/// A counter of the kernel's, summed over each node's connections to `port`.
fn traffic(cluster: &Cluster, port: &str, counter: &str) -> Option<[u64; 3]> {
    let mut ss = Command::new(require("iproute2")?.with_file_name("ss"));
    let output = ss.args(["-HOtinp", "dport", "=", &format!(":{port}")]).output().unwrap();
    let sockets = String::from_utf8(output.stdout).unwrap();
    Some([0, 1, 2].map(|node| {
        let own =
            sockets.lines().filter(|it| it.contains(&format!("pid={},", cluster[node].pid())));
        let words = own.flat_map(str::split_whitespace);
        words.filter_map(|word| word.strip_prefix(counter)?.parse::<u64>().ok()).sum()
    }))
}

#[cfg(target_os = "linux")]
#[test]
fn each_node_reads_its_partitions_and_delivers_its_keys() {
    const EACH: i32 = 200;
    let (Some(kafka), Some(redis)) = (Kafka::shared(), Redis::start()) else { return };
    let (topic, cluster) = (kafka.create_topic("spread", 6), Cluster::start(3));
    let sql = cluster.client();
    for statement in [
        format!(
            "CREATE SOURCE notes (id int, body text) {}",
            from_topic(kafka, &topic, "scan.startup.mode = 'earliest'")
        ),
        "CREATE MATERIALIZED VIEW latest AS SELECT id, max(body) FROM notes GROUP BY id".to_owned(),
        format!("CREATE SINK cache FROM latest {} FORMAT UPSERT ENCODE JSON", into_redis(&redis)),
    ] {
        sql.execute(&statement);
    }
    for partition in 0..6 {
        let ids = partition * EACH..(partition + 1) * EACH;
        kafka.produce(
            &topic,
            partition,
            ids.map(|id| format!(r#"{{"id": {id}, "body": "{id:>1000}"}}"#)),
        );
    }
    sql.execute("FLUSH ALL");
    assert_eq!(redis.contents().len(), 6 * EACH as usize);

    let broker = kafka.bootstrap();
    for (port, counter) in [
        (broker.rsplit(':').next().unwrap(), "bytes_received:"),
        (&redis.port().to_string(), "bytes_acked:"),
    ] {
        let Some(bytes) = traffic(&cluster, port, counter) else { return };
        let whole = 6 * EACH as u64 * 1000;
        let is_fair = bytes.iter().all(|bytes| (whole / 5..whole / 2).contains(bytes));
        assert!(is_fair, "{counter} {bytes:?} of about {whole}");
    }
}

#[test]
fn every_node_shows_one_instant_and_what_any_other_has_acknowledged() {
    let cluster = Cluster::start(3);
    let clients = [0, 1, 2].map(|node| cluster[node].client());
    for statement in [
        "CREATE TABLE moves (step int, account int, amount int)",
        "CREATE MATERIALIZED VIEW balances AS
         SELECT account, sum(amount) AS balance, count(*) AS moves FROM moves GROUP BY account",
        "CREATE MATERIALIZED VIEW steps AS SELECT step, count(*) AS moves FROM moves GROUP BY step",
    ] {
        clients[0].execute(statement);
    }
    let instant =
        "SELECT coalesce(sum(balance), 0), coalesce(sum(moves), 0) - (SELECT count(*) FROM moves),
        coalesce(sum(moves), 0) - (SELECT coalesce(sum(moves), 0) FROM steps) FROM balances";
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _ending = super::Ending(&is_over);
        for reader in [cluster[1].client(), cluster[2].client()] {
            let is_over = &is_over;
            scope.spawn(move || {
                while !is_over.load(SeqCst) {
                    assert_eq!(reader.lines(instant), ["0|0|0"]);
                }
            });
        }
        for step in 1..=60 {
            clients[step % 3].execute(&format!(
                "INSERT INTO moves SELECT {step}, n * {step} % 50, n FROM generate_series(-10, 10) n"
            ));
            assert_eq!(
                clients[(step + 1) % 3].value("SELECT count(*) FROM steps"),
                step.to_string()
            );
        }
    });

    clients[1].execute("BEGIN ISOLATION LEVEL REPEATABLE READ");
    let before = clients[1].sorted_rows("SELECT * FROM balances");
    clients[2].execute("DELETE FROM moves");
    assert_eq!(clients[1].sorted_rows("SELECT * FROM balances"), before);
    assert_eq!(clients[0].value("SELECT count(*) FROM balances"), "0");
}

#[test]
fn an_operator_s_counts_are_those_of_all_nodes() {
    let cluster = Cluster::start(3);
    let sql = cluster.client();
    fill(&sql);
    let stored = "SELECT rows_in FROM freshet.operators WHERE description = 'Materialize totals'";
    assert_eq!(sql.value(stored), GROUPS.to_string());
}

#[test]
fn an_epoch_that_is_too_large_for_a_follower_alone_is_made_again_smaller() {
    const VIEWS: usize = 5;
    let mut cluster = Cluster::stopped(2, Server::options());
    cluster[1].launch_with(Server::options().flag("--memory-limit", "128MiB"));
    cluster.launch();
    cluster.wait_until_formed();
    let sql = cluster.client();
    sql.execute(
        "CREATE SOURCE numbers (i int)
         WITH (connector = 'datagen', fields.i.kind = 'sequence', fields.i.start = '1',
               fields.i.end = '60000', datagen.rows.per.second = '60000', datagen.backlog = '1 hour');
         ALTER SOURCE numbers PAUSE; SET background_ddl = true",
    );
    // Epochs grow while the rows come to nothing, and then each group becomes 20 kB. No one view
    // passes its own limit.
    for view in 0..VIEWS {
        sql.execute(&format!(
            "CREATE MATERIALIZED VIEW wide_{view} AS
             SELECT i, repeat('x', 20000) || count(*) AS s FROM numbers WHERE i > 57000 GROUP BY i"
        ));
    }
    sql.execute("ALTER SOURCE numbers RESUME; FLUSH ALL");
    for view in 0..VIEWS {
        assert_eq!(sql.value(&format!("SELECT count(*) FROM wide_{view}")), "3000");
    }
    assert_mentions(cluster[0].log(), "too large for memory");
}
