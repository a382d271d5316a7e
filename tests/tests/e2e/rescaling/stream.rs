//! Kafka to Redis, through moves that are cut short.

use std::collections::BTreeMap;
use std::time::Instant;

use freshet_tests::{Cluster, Kafka, PATIENCE, Redis, Server};

use crate::support::{TINY_MEMORY, assert_same, from_topic, into_redis, wait_for_lines};

const PARTITIONS: i32 = 4;
const USERS: i32 = 800;
const INTO_TEMPLATE: &str = "FORMAT PLAIN ENCODE TEMPLATE
    (force_append_only = 'true', key_format = '{id}', value_format = '{notes}')";

/// Starts a move, and kills a node once node 1 has logged a part of it. Says whether that was
/// before its end, and then lets it finish.
fn resize_with_a_kill(cluster: &mut Cluster, nodes: usize, victim: usize) -> bool {
    const PART_BYTES: u64 = 100 << 10;
    let count = |cluster: &Cluster, line| cluster[0].log().matches(line).count();
    let [begun, ended] = ["moving buckets", "have moved"].map(|line| count(cluster, line));
    let logged_bytes = |cluster: &Cluster| -> u64 {
        let files = std::fs::read_dir(cluster[1].data_dir().join("log")).into_iter().flatten();
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
    };
    cluster.relaunch(cluster.size().max(nodes), nodes);
    let (started, mut at_start) = (Instant::now(), None);
    // A move takes less time than the usual wait between two looks.
    while count(cluster, "have moved") == ended {
        assert!(started.elapsed() < PATIENCE, "no buckets move");
        if count(cluster, "moving buckets") > begun {
            let bytes = logged_bytes(cluster);
            if at_start.get_or_insert(bytes).abs_diff(bytes) > PART_BYTES {
                break;
            }
        }
        std::thread::yield_now();
    }
    cluster[victim].kill();
    let is_cut_short = count(cluster, "have moved") == ended;
    cluster.restart(victim);
    cluster.resize(nodes);
    is_cut_short
}

#[test]
fn no_message_is_read_again_and_no_key_is_left_undelivered() {
    let (Some(kafka), Some(redis)) = (Kafka::shared(), Redis::start()) else { return };
    let topic = kafka.create_topic("notes", PARTITIONS);
    let mut cluster = Cluster::start_with(1, Server::options().flag("--memory-limit", TINY_MEMORY));
    let source = from_topic(kafka, &topic, "scan.startup.mode = 'earliest'");
    for statement in [
        &format!("CREATE SOURCE notes (id int, note text) {source}"),
        "CREATE MATERIALIZED VIEW lists AS SELECT id, string_agg(note, '') AS notes FROM notes GROUP BY id",
        &format!("CREATE SINK cache FROM lists {} {INTO_TEMPLATE}", into_redis(&redis)),
    ] {
        cluster.client().execute(statement);
    }
    let mut expected: BTreeMap<String, String> = BTreeMap::new();
    let mut send = |round: &str| {
        for partition in 0..PARTITIONS {
            let messages = (partition..USERS).step_by(PARTITIONS as usize).map(|id| {
                let note = format!("{round}{id:.>1000}");
                *expected.entry(id.to_string()).or_default() += &note;
                format!(r#"{{"id": {id}, "note": "{note}"}}"#)
            });
            kafka.produce(&topic, partition, messages);
        }
        expected.clone()
    };
    let mut cut_short = 0;
    for (nodes, victim) in [(3, 1), (2, 0)] {
        // The sink takes a backlog of every key into the move.
        let sql = cluster.client();
        sql.execute("ALTER SINK cache PAUSE");
        let bytes: usize = send("before").values().map(String::len).sum();
        let total = "SELECT sum(length(notes)) FROM lists";
        wait_for_lines(&sql, total, &[&bytes.to_string()]);
        // What has been read can now be had from nowhere else.
        for partition in 0..PARTITIONS {
            kafka.delete_records(&topic, partition, kafka.watermarks(&topic, partition).1);
        }
        cut_short += usize::from(resize_with_a_kill(&mut cluster, nodes, victim));

        let sql = cluster.client();
        assert_eq!(sql.value("SELECT backlog FROM freshet.sinks"), USERS.to_string());
        sql.execute("ALTER SINK cache RESUME");
        sql.execute("FLUSH ALL");
        assert_eq!(redis.contents().values().map(String::len).sum::<usize>(), bytes);
        let expected = send("after");
        sql.execute("FLUSH ALL");
        assert_same("Redis", &redis.contents(), &expected);
        assert_eq!(sql.lines("SELECT status, backlog FROM freshet.sinks"), ["running|0"]);
        assert_eq!(sql.value("SELECT count(*) FROM freshet.errors"), "0");
    }
    assert!(cut_short > 0, "each move was over before the kill");
}

/// The row's list and the sink's key are then on different nodes, mostly.
#[test]
fn a_sink_that_ignores_deletes_writes_the_lists_of_rows_that_have_gone() {
    let Some(redis) = Redis::start() else { return };
    let cluster = Cluster::start(3);
    let sql = cluster.client();
    for statement in [
        "CREATE TABLE notes (id int, note text)",
        "CREATE MATERIALIZED VIEW lists AS
         SELECT id, string_agg(note, '' ORDER BY note) AS notes FROM notes GROUP BY id",
        &format!("CREATE SINK cache FROM lists {} {INTO_TEMPLATE}", into_redis(&redis)),
        "ALTER SINK cache PAUSE",
        "INSERT INTO notes SELECT n, 'a' || n FROM generate_series(1, 30) n",
        "INSERT INTO notes SELECT n, 'b' FROM generate_series(1, 30) n",
        "DELETE FROM notes WHERE id > 10",
        "ALTER SINK cache RESUME",
        "FLUSH ALL",
    ] {
        sql.execute(statement);
    }
    let expected = (1..=30).map(|id| (id.to_string(), format!("a{id}b"))).collect();
    assert_same("Redis", &redis.contents(), &expected);
}
