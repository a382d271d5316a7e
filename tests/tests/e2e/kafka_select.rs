//! SELECT straight from a source, and the parts of a message that INCLUDE makes columns of.

use std::thread;

use freshet_tests::{Kafka, Message, Server, Sql, Trouble, wait_until};

use crate::kafka_formats::{encoded, notices};
use crate::support::{
    NOTHING, TINY_MEMORY, assert_mentions, flushed, from_topic, ids, refused, restart, start,
};

fn create_ids(sql: &Sql, kafka: &Kafka, topic: &str, options: &str) {
    sql.execute(&format!("CREATE SOURCE s (id int) {}", from_topic(kafka, topic, options)));
}

#[test]
fn a_query_reads_all_that_is_retained_and_committed_whatever_the_start_mode() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("scanned", 3);
    let (_server, sql) = start();
    create_ids(&sql, kafka, &topic, "");
    assert_eq!(sql.lines("SELECT * FROM s"), NOTHING);

    kafka.produce(&topic, 0, ids(0..4));
    kafka.delete_records(&topic, 0, 2);
    let [committed, aborted, open] = [(); 3].map(|()| kafka.transaction());
    committed.produce(&topic, 1, ids([4]));
    committed.commit();
    aborted.produce(&topic, 1, ids([5]));
    aborted.abort();
    open.produce(&topic, 2, ids([6]));
    let clauses = from_topic(kafka, &topic, "scan.startup.mode = 'latest'");
    sql.execute(&format!("CREATE SOURCE late (twice int AS id * 2, id int) {clauses}"));
    assert_eq!(sql.lines("SELECT * FROM late ORDER BY id"), ["4|2", "6|3", "8|4"]);
    assert_eq!(sql.lines("SELECT sum(twice), count(*) FROM late"), ["18|3"]);
    let joined = "SELECT s.id FROM s JOIN late ON s.id = late.twice";
    assert_eq!(sql.lines(joined), ["4"]);

    open.commit();
    sql.execute("CREATE TABLE copied AS SELECT id FROM s");
    sql.execute("CREATE VIEW large AS SELECT id FROM s WHERE id > 3");
    sql.execute("ALTER SOURCE s ADD COLUMN added int");
    assert_eq!(sql.lines("SELECT * FROM copied ORDER BY id"), ["2", "3", "4", "6"]);
    assert_eq!(sql.lines("SELECT * FROM large ORDER BY id"), ["4", "6"]);
    assert_eq!(sql.lines("SELECT * FROM s WHERE id = 6"), ["6|NULL"]);
}

#[test]
fn a_topic_larger_than_memory_is_scanned_and_a_limit_reads_only_its_start() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("large", 1);
    let message = format!(r#"{{"padding": "{}"}}"#, "x".repeat(10_000));
    kafka.produce(&topic, 0, [&message; 3000]);
    kafka.produce(&topic, 0, ["oops"]);
    let server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let sql = server.client();
    sql.execute(&format!("CREATE SOURCE s (padding text) {}", from_topic(kafka, &topic, "")));
    sql.take_notices();
    assert_eq!(sql.lines("SELECT length(padding) FROM s LIMIT 2"), ["10000", "10000"]);
    assert_eq!(notices(&sql), NOTHING, "the last message was reached");
    assert_eq!(sql.value("SELECT sum(length(padding)) FROM s"), "30000000");
    assert_eq!(notices(&sql).len(), 1);
}

#[test]
fn what_does_not_decode_is_a_notice() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("flawed", 1);
    let (_server, sql) = start();
    create_ids(&sql, kafka, &topic, "");
    kafka.produce(&topic, 0, [r#"{"id":1}"#, "oops", r#"{"id":"x"}"#, "[]", r#"{"id":2}"#]);
    assert_eq!(sql.lines("SELECT id FROM s"), ["1", "NULL", "2"]);
    let heard = notices(&sql);
    let [skipped, null] = &heard[..] else { panic!("{heard:?}") };
    assert_mentions(
        skipped,
        "2 messages of source \"s\" were skipped, first at partition 0, offset 1",
    );
    assert_mentions(null, "1 value of source \"s\" was read as NULL, at partition 0, offset 2");
    assert_mentions(null, "column \"id\": invalid input");

    // A column that is not read is not converted.
    assert_eq!(sql.value("SELECT count(*) FROM s"), "3");
    assert_eq!(notices(&sql), [skipped.as_str()]);
    sql.execute("CREATE TABLE t (id int)");
    assert_eq!(sql.execute("INSERT INTO t SELECT id FROM s"), 3);
    assert_eq!(notices(&sql), heard);
    assert_eq!(sql.lines("SELECT * FROM freshet.errors"), NOTHING);
}

#[test]
fn a_lower_limit_on_the_time_skips_the_messages_before_it() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("timed", 2);
    let (_server, sql) = start();
    create_ids(&sql, kafka, &topic, "");
    // Reading one of these gives a notice.
    for partition in 0..2 {
        kafka.produce_message(&topic, Message::new(partition, "oops").at(1000));
    }
    for (id, time_ms) in [(1, 3000), (2, 5000), (3, 2000), (4, 3001)] {
        kafka.produce_message(&topic, Message::new(0, &ids([id])[0]).at(time_ms));
    }
    let cases: [(&str, &[&str], bool); 6] = [
        ("_rw_kafka_timestamp >= '1970-01-01 00:00:03+00'", &["1", "2", "4"], false),
        ("to_timestamp(3) < _rw_kafka_timestamp AND id > 0", &["2", "4"], false),
        ("_rw_kafka_timestamp = to_timestamp(2)", &["3"], false),
        ("_rw_kafka_timestamp > now() - interval '1 day'", &[], false),
        ("_rw_kafka_timestamp < to_timestamp(3)", &["3"], true),
        ("_rw_kafka_timestamp > to_timestamp(4) OR id = 3", &["2", "3"], true),
    ];
    for (condition, expected, reads_all) in cases {
        assert_eq!(sql.lines(&format!("SELECT id FROM s WHERE {condition}")), expected);
        assert_eq!(!notices(&sql).is_empty(), reads_all, "{condition}");
    }
}

#[test]
fn a_query_of_a_broker_that_hangs_or_is_gone_fails_or_can_be_stopped() {
    let Some(mut kafka) = Kafka::start() else { return };
    let topic = kafka.create_topic("doomed", 1);
    kafka.produce(&topic, 0, [format!(r#"{{"padding": "{}"}}"#, "x".repeat(10_000)).as_str(); 500]);
    let (_server, sql) = start();
    create_ids(&sql, &kafka, &topic, "");
    let proxy = kafka.proxy();
    let clauses = from_topic(&kafka, &topic, "").replace(&kafka.bootstrap(), &proxy.to_string());
    sql.execute(&format!("CREATE SOURCE far (id int) {clauses}"));
    let count = "SELECT count(*) FROM far";

    // Half of the messages are no answer.
    proxy.inject(Trouble::HangsAfter(2_500_000));
    assert_mentions(sql.error(count), proxy);
    proxy.heal();
    assert_eq!(sql.value(count), "500");

    proxy.inject(Trouble::Hangs);
    let error = thread::scope(|scope| {
        let counting = scope.spawn(|| sql.error(count));
        wait_until("the query to stop", || {
            sql.cancel();
            counting.is_finished()
        });
        counting.join().unwrap()
    });
    assert_mentions(error, "user request");

    kafka.kill();
    sql.execute("SET statement_timeout = 1");
    assert_mentions(refused(&sql, "SELECT * FROM s", "57014"), "statement timeout");
    sql.execute("SET statement_timeout = 0");
    let error = sql.error("SELECT * FROM s");
    assert!(error.code().code().starts_with("08"), "{error}");
    assert_mentions(&error, "source \"s\"");
    assert_mentions(&error, kafka.bootstrap());
}

const INCLUDES: &str = "INCLUDE key AS k INCLUDE partition, INCLUDE offset INCLUDE timestamp AS at \
                        INCLUDE header INCLUDE header 'trace' INCLUDE header 'it''s' varchar AS h \
                        INCLUDE payload AS whole";

fn produce_parts(kafka: &Kafka, topic: &str) {
    let headers = [("trace", Some(&b"a"[..])), ("it's", Some(b"so")), ("trace", Some(b"b"))];
    let first = Message::new(1, r#"{"id": 1, "more": [2]}"#).at(1500);
    kafka.produce_message(topic, Message { key: Some(b"\x00k"), headers: &headers, ..first });
    kafka.produce_message(topic, Message::new(1, r#"{"id": 2, "k": "no", "at": 7}"#).at(2000));
}

#[test]
fn include_gives_each_part_of_a_message_to_queries_views_and_tables() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("parts", 2);
    produce_parts(kafka, &topic);
    let (mut server, sql) = start();
    let columns = "id int, next bigint AS _rw_kafka_offset::bigint + 1";
    let clauses = format!("({columns}) {INCLUDES} {}", from_topic(kafka, &topic, ""));
    sql.execute(&format!("CREATE SOURCE s {clauses}; CREATE TABLE t {clauses}"));
    assert_eq!(notices(&sql), NOTHING);
    sql.execute("CREATE MATERIALIZED VIEW v AS SELECT * FROM s");
    let expected = [
        r#"1|1|\x006b|1|0|1970-01-01 00:00:01.5+00|3|\x62|so|{"id": 1, "more": [2]}|it's"#,
        r#"2|2|NULL|1|1|1970-01-01 00:00:02+00|0|NULL|NULL|{"k": "no", "at": 7, "id": 2}|NULL"#,
    ];
    sql.execute("FLUSH ALL");
    let sql = restart(&mut server, 1);
    for relation in ["s", "t", "v"] {
        let query = format!(
            "SELECT id, next, k, _rw_kafka_partition, _rw_kafka_offset, at, \
             cardinality(_rw_kafka_header), _rw_kafka_header_trace, h, whole, \
             (_rw_kafka_header[2]).key FROM {relation} ORDER BY id"
        );
        assert_eq!(sql.lines(&query), expected, "{relation}");
    }
    refused(&sql, "SELECT _rw_kafka_timestamp FROM s", "42703");
}

#[test]
fn included_columns_survive_alter_and_show_create() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("altered", 2);
    produce_parts(kafka, &topic);
    let (_server, sql) = start();
    for kind in ["SOURCE", "TABLE"] {
        let clauses = from_topic(kafka, &topic, "scan.startup.mode = 'earliest'");
        sql.execute(&format!("CREATE {kind} r (id int) {INCLUDES} {clauses}"));
        sql.execute(&format!("ALTER {kind} r ADD COLUMN more int[], DROP COLUMN whole"));
        let query = "SELECT k, _rw_kafka_header_trace, h FROM r WHERE id = 1";
        assert_eq!(flushed(&sql, query), [r"\x006b|\x62|so"]);
        let shown = sql.lines(&format!("SHOW CREATE {kind} r")).concat();
        let shown = shown.strip_prefix("public.r|").unwrap();
        sql.execute(&format!("DROP {kind} r; {shown}"));
        assert_eq!(flushed(&sql, &query.replace(", h", ", h, more")), [r"\x006b|\x62|so|{2}"]);
        refused(&sql, "SELECT whole FROM r", "42703");
        sql.execute(&format!("DROP {kind} r"));
    }
}

#[test]
fn include_works_with_every_encoding_and_refuses_what_cannot_work() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("encodings", 1);
    let headers = [("h", Some(&b"\xff"[..]))];
    kafka.produce_message(&topic, Message { headers: &headers, ..Message::new(0, "1,2") });
    let (_server, sql) = start();
    let [json, csv, bytes] = ["JSON", "CSV", "BYTES"].map(|name| encoded(kafka, &topic, name));
    sql.execute(&format!(
        "CREATE SOURCE c (a int) INCLUDE offset INCLUDE header 'h' varchar {csv}"
    ));
    sql.execute("ALTER SOURCE c ADD COLUMN b int");
    sql.execute(&format!("CREATE SOURCE b (body bytea) INCLUDE offset {bytes}"));
    sql.execute(&format!("CREATE SOURCE whole INCLUDE payload {json}"));
    assert_eq!(sql.lines("SELECT * FROM b"), [r"\x312c32|0"]);
    sql.take_notices();
    assert_eq!(sql.lines("SELECT * FROM c"), ["1|0|NULL|2"]);
    assert_mentions(
        notices(&sql).concat(),
        "\"_rw_kafka_header_h_varchar\": header \"h\" is not UTF-8",
    );

    refused(&sql, &format!("CREATE SOURCE x (a int) INCLUDE payload {csv}"), "42P16");
    refused(&sql, &format!("CREATE SOURCE x (a int) INCLUDE key AS a {json}"), "42701");
    refused(&sql, &format!("CREATE SOURCE x (a int) INCLUDE header 'h' int {json}"), "42804");
    refused(&sql, &format!("CREATE SOURCE x (a int) INCLUDE topic {json}"), "42601");
    refused(&sql, "CREATE TABLE x (a int) INCLUDE key", "42P16");
}

#[test]
fn a_header_name_that_is_not_text_costs_only_the_list_of_headers() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("headers", 1);
    kafka.produce(&topic, 0, ids([1]));
    kafka.produce_with_header_name(&topic, br#"{"id": 2}"#, b"\xff");
    let (_server, sql) = start();
    sql.execute(&format!(
        "CREATE TABLE t (id int) INCLUDE header AS headers INCLUDE header 'h' AS h {}",
        from_topic(kafka, &topic, "")
    ));
    let rows = flushed(&sql, "SELECT id, headers IS NULL, h IS NULL FROM t ORDER BY id");
    assert_eq!(rows, ["1|f|t", "2|t|t"]);
    assert_mentions(sql.value("SELECT message FROM freshet.errors"), "name is not UTF-8");
}
