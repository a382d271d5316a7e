//! Topics as they are in production: compressed, compacted, deleted and created again.

use freshet_tests::{Kafka, Message, wait_until};

use crate::kafka_source::read;
use crate::support::{assert_mentions, flushed, from_topic, ids, restart, start, wait_for_lines};

#[test]
fn every_compression_codec_is_read() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("codecs", 1);
    let codecs = ["gzip", "lz4", "none", "snappy", "zstd"];
    for codec in codecs {
        // A batch is sent compressed only if that makes it smaller.
        let message = format!(r#"{{"codec": "{codec}", "padding": "{}"}}"#, "x".repeat(2000));
        kafka.producer_with(&[("compression.type", codec)]).produce(&topic, 0, [&message; 20]);
    }
    let (_server, sql) = start();
    read(&sql, "s", "codec varchar, padding varchar", &from_topic(kafka, &topic, ""));
    let totals = "SELECT codec, sum(length(padding)) FROM s_rows GROUP BY 1 ORDER BY 1";
    assert_eq!(sql.lines(totals), codecs.map(|codec| format!("{codec}|40000")));
}

#[test]
fn offsets_removed_by_compaction_are_not_a_loss() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_compacted_topic("compacted");
    let send = |key: &str, id: i32| {
        let payload = &ids([id])[0];
        let message = Message { key: Some(key.as_bytes()), ..Message::new(0, payload) };
        kafka.produce_message(&topic, message.at(i64::from(id) * 10_000));
    };
    send("a", 1);
    let (mut server, sql) = start();
    read(&sql, "s", "id int", &from_topic(kafka, &topic, ""));
    server.kill();
    for (key, id) in [("a", 2), ("b", 3), ("a", 4), ("a", 5), ("c", 6)] {
        send(key, id);
    }
    wait_until("compaction", || kafka.message_offsets(&topic, 0) == [2, 4, 5]);

    let sql = restart(&mut server, 1);
    assert_eq!(flushed(&sql, "SELECT id FROM s_rows ORDER BY id"), ["1", "3", "5", "6"]);
    sql.execute("CREATE MATERIALIZED VIEW later AS SELECT id FROM s");
    assert_eq!(sql.lines("SELECT id FROM later ORDER BY id"), ["3", "5", "6"]);
    assert_eq!(sql.lines("SELECT status, errors FROM freshet.sources"), ["running|0"]);
}

#[test]
fn a_topic_created_again_stops_only_its_source() {
    let Some(kafka) = Kafka::shared() else { return };
    let names = ["grown", "intact", "live", "shrunk"];
    let topics = names.map(|name| kafka.create_topic(name, 2));
    let [grown, intact, live, shrunk] = &topics;
    let (mut server, sql) = start();
    for (name, topic) in names.iter().zip(&topics) {
        kafka.produce(topic, 0, ids(0..5));
        read(&sql, name, "id int", &from_topic(kafka, topic, ""));
    }
    let recreate = |topic: &str, partitions, messages| {
        kafka.delete_topic(topic);
        kafka.create_topic_named(topic, partitions);
        kafka.produce(topic, 0, ids(100..100 + messages));
    };
    let cause =
        |name: &str| format!("SELECT last_error FROM freshet.sources WHERE name = '{name}'");
    recreate(live, 2, 9);
    wait_for_lines(&sql, "SELECT name FROM freshet.sources WHERE status = 'failed'", &["live"]);
    assert_mentions(sql.value(&cause("live")), "held from offset 5 of partition 0");

    server.kill();
    recreate(grown, 2, 9);
    recreate(shrunk, 1, 2);
    kafka.produce(intact, 1, ids([5]));
    let sql = restart(&mut server, 2);
    let states = "SELECT name, status FROM freshet.sources ORDER BY name";
    wait_for_lines(
        &sql,
        states,
        &["grown|failed", "intact|running", "live|failed", "shrunk|failed"],
    );
    wait_for_lines(&sql, "SELECT max(id) FROM intact_rows", &["5"]);
    for name in ["grown", "live", "shrunk"] {
        assert_mentions(sql.value(&cause(name)), "was deleted and created again");
        assert_mentions(sql.value(&cause(name)), "held from offset 5 of partition 0");
        assert_eq!(sql.lines(&format!("SELECT count(*), max(id) FROM {name}_rows")), ["5|4"]);
    }
    let later = sql.error("CREATE MATERIALIZED VIEW later AS SELECT * FROM grown");
    assert_mentions(later, "was deleted and created again");

    sql.execute("DROP SOURCE grown CASCADE");
    read(&sql, "grown", "id int", &from_topic(kafka, grown, ""));
    assert_eq!(sql.lines("SELECT count(*), min(id) FROM grown_rows"), ["9|100"]);
}

#[test]
fn a_running_source_reads_on_through_a_restart_of_its_broker() {
    let Some(mut kafka) = Kafka::start() else { return };
    let topic = kafka.create_topic("restarted", 2);
    let (_server, sql) = start();
    read(&sql, "s", "id int", &from_topic(&kafka, &topic, ""));
    kafka.produce(&topic, 0, ids(0..500));
    kafka.stop();
    wait_for_lines(&sql, "SELECT status FROM freshet.sources", &["retrying"]);
    kafka.restart();
    kafka.produce(&topic, 0, ids(500..700));
    kafka.produce(&topic, 1, ids(700..1000));
    wait_for_lines(&sql, "SELECT status FROM freshet.sources", &["running"]);
    assert_eq!(flushed(&sql, "SELECT count(*), count(DISTINCT id) FROM s_rows"), ["1000|1000"]);
}
