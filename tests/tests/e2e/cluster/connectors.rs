//! Each node has connections of its own, and so may know something that the others do not.

use std::time::{Duration, Instant};

use freshet_tests::{Cluster, Kafka, Redis, wait_for, wait_until};

use super::{GROUPS, fill};
use crate::support::{from_topic, into_redis, wait_for_lines};

/// Otherwise the watermark would pass the rest of its messages, and make them late.
#[test]
fn a_partition_is_not_idle_once_any_node_has_taken_a_message_of_it() {
    // Node 0 hears of a message a moment later anyway, so each is only a chance to look sooner.
    const PARTITIONS: i32 = 16;
    const IDLE_SECONDS: u64 = 2;
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, cluster) = (kafka.create_topic("woken", PARTITIONS), Cluster::start(2));
    let (sql, producer) = (cluster.client(), kafka.producer());
    sql.execute(&format!(
        "CREATE TABLE t (at bigint, WATERMARK FOR at AS at) APPEND ONLY {}",
        from_topic(kafka, &topic, &format!("idle_timeout_seconds = {IDLE_SECONDS}"))
    ));
    wait_for_lines(&sql, "SELECT idle FROM freshet.partitions", &["t"; PARTITIONS as usize]);
    for partition in 0..PARTITIONS {
        let sent = Instant::now();
        producer.produce(&topic, partition, [r#"{"at": 1}"#]);
        let woken = format!(
            "SELECT idle FROM freshet.partitions WHERE partition = {partition} AND next_offset = 1"
        );
        let idle = wait_for("the message", || sql.lines(&woken).pop());
        let may_be_idle_again = sent.elapsed() >= Duration::from_secs(IDLE_SECONDS);
        assert!(idle == "f" || may_be_idle_again, "partition {partition}");
    }
}

/// As after a switch of DNS, the old server lives on and keeps the connections that it has.
#[test]
fn every_node_follows_the_one_that_finds_a_new_server_at_the_address_of_a_sink() {
    let (Some(address), Some(successor)) = (Redis::start(), Redis::start()) else { return };
    let cluster = Cluster::start(2);
    let sql = cluster.client();
    fill(&sql);
    sql.execute(&format!(
        "CREATE SINK cache AS SELECT grp AS id, total FROM totals {} FORMAT UPSERT ENCODE JSON",
        into_redis(&address)
    ));
    sql.execute("FLUSH ALL");
    let expected = address.contents();
    assert_eq!(expected.len(), GROUPS);

    let mut old = address.connection();
    let mut ask = |command: &[&str]| -> String {
        redis::cmd(command[0]).arg(&command[1..]).query(&mut old).unwrap()
    };
    ask(&["CONFIG", "SET", "port", "0"]);
    successor.run(&format!("CONFIG SET port {}", address.port()));
    let clients = ask(&["CLIENT", "LIST"]);
    let oldest = clients.split_whitespace().find_map(|field| field.strip_prefix("addr="));
    ask(&["CLIENT", "KILL", oldest.unwrap()]);
    wait_until("the new server to have every key", || address.contents() == expected);
    sql.execute("FLUSH ALL");
    let refills = [0, 1].map(|node| cluster[node].log().matches("was replaced").count());
    assert!(refills.iter().all(|&count| count <= 1), "{refills:?}");
}
