//! Tables whose messages replace and delete rows: FORMAT UPSERT and FORMAT DEBEZIUM.

use std::collections::BTreeMap;

use freshet_tests::{Kafka, Message, Sql, wait_until};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::kafka_formats::notices;
use crate::support::{NOTHING, assert_mentions, flushed, from_topic, refused, restart, start};

/// A topic of one partition, and the clauses that read it.
struct Topic {
    kafka: &'static Kafka,
    name: String,
}

impl Topic {
    fn new() -> Option<Topic> {
        Kafka::shared().map(|kafka| Topic { kafka, name: kafka.create_topic("changes", 1) })
    }

    fn clauses(&self, format: &str) -> String {
        from_topic(self.kafka, &self.name, "").replace("PLAIN", format)
    }

    /// Writes keys and values, of which an empty one is left out.
    fn send(&self, messages: &[(&str, &str)]) {
        let producer = self.kafka.producer();
        for (key, value) in messages {
            let [key, payload] = [key, value].map(|t| Some(t.as_bytes()).filter(|t| !t.is_empty()));
            producer.send(&self.name, Message { key, payload, ..Message::default() });
        }
        producer.flush();
    }
}

#[track_caller]
fn assert_errors(sql: &Sql, causes: &[&str]) {
    let errors = flushed(sql, "SELECT kind, message FROM freshet.errors");
    assert_eq!(errors.len(), causes.len(), "{errors:#?}");
    errors.iter().zip(causes).for_each(|(error, cause)| assert_mentions(error, cause));
}

#[test]
fn an_upsert_finds_its_row_by_a_bare_key_or_an_object() {
    let Some(topic) = Topic::new() else { return };
    let (_server, sql) = start();
    let clauses = topic.clauses("UPSERT");
    sql.execute(&format!("CREATE TABLE users (id int PRIMARY KEY, name text NOT NULL) {clauses}"));
    sql.execute(
        "CREATE MATERIALIZED VIEW names AS SELECT string_agg(name, ',' ORDER BY id) FROM users",
    );
    topic.send(&[
        ("1", r#"{"id": 1, "name": "a"}"#),
        (r#"{"ID": 2}"#, r#"{"name": "b"}"#),
        (r#""3""#, r#"{"name": "c"}"#),
        ("", r#"{"id": 4, "name": "d"}"#),
        (r#"{"id": 1}"#, r#"{"name": "A"}"#),
    ]);
    assert_eq!(flushed(&sql, "SELECT * FROM users ORDER BY id"), ["1|A", "2|b", "3|c", "4|d"]);

    topic.send(&[("2", ""), ("9", ""), ("3", ""), ("3", r#"{"name": "C"}"#)]);
    topic.kafka.produce_message(&topic.name, Message { key: Some(b"4"), ..Message::new(0, "") });
    assert_eq!(flushed(&sql, "SELECT * FROM names"), ["A,C"]);
    assert_errors(&sql, &[]);

    topic.send(&[
        ("one", r#"{"id": 1, "name": "x"}"#),
        (r#"{"user": 1}"#, ""),
        ("{oops", ""),
        ("\0\0\0\u{1}", ""),
        ("", ""),
        ("", r#"{"name": "x"}"#),
        ("1", "oops"),
        ("5", r#"{"id": 6, "name": "e"}"#),
    ]);
    assert_errors(
        &sql,
        &[
            "message|key \"one\" is not usable: column \"id\": invalid input",
            "column \"id\" is missing or null. To take it as it is, use INCLUDE KEY",
            "it is not valid JSON",
            "it is not text",
            "neither a key nor a value",
            "message has no key, and in its value column \"id\" is missing",
            "message is not valid JSON",
            "field|the key is used, but the value differs from it: column \"id\" is \"5\" in the key",
        ],
    );
    assert_eq!(sql.lines("SELECT * FROM users ORDER BY id"), ["1|A", "3|C", "5|e"]);
}

#[test]
fn a_key_may_be_included_generated_text_or_of_several_columns() {
    let Some(topic) = Topic::new() else { return };
    let (_server, sql) = start();
    for definition in [
        "raw (v int, PRIMARY KEY (k)) INCLUDE KEY AS k",
        "made (v int, name text AS upper(convert_from(k, 'UTF8')) PRIMARY KEY) INCLUDE KEY AS k",
        "texts (v int, name text PRIMARY KEY)",
    ] {
        sql.execute(&format!("CREATE TABLE {definition} {}", topic.clauses("UPSERT")));
    }
    topic.send(&[("a", r#"{"v":1}"#), ("b", r#"{"v":2}"#), ("a", r#"{"v":3}"#), ("b", "")]);
    topic.send(&[("", r#"{"v":4}"#)]);
    assert_eq!(flushed(&sql, "SELECT * FROM raw"), [r"3|\x61"]);
    assert_eq!(sql.lines("SELECT * FROM made"), [r"3|A|\x61"]);
    assert_eq!(sql.lines("SELECT * FROM texts"), ["3|a"]);
    assert_errors(&sql, &["message has no key"; 3]);

    let Some(pairs) = Topic::new() else { return };
    let key = |b| format!(r#"{{"b": "{b}", "a": 1}}"#);
    pairs.send(&[(&key("x"), r#"{"v":1}"#), (&key("y"), r#"{"v":2}"#), (&key("x"), ""), ("1", "")]);
    let clauses = pairs.clauses("UPSERT");
    sql.execute(&format!(
        "CREATE TABLE pairs (a int, v int, b text, PRIMARY KEY (b, a)) {clauses}"
    ));
    let heard = notices(&sql);
    assert!(matches!(&heard[..], [only] if only.contains("needs a JSON object")), "{heard:?}");
    assert_eq!(flushed(&sql, "SELECT * FROM pairs"), ["1|2|y"]);
}

#[test]
fn changes_need_a_table_with_a_steady_key() {
    let Some(topic) = Topic::new() else { return };
    let (_server, sql) = start();
    for format in ["UPSERT", "DEBEZIUM"] {
        for definition in [
            "SOURCE t (id int)",
            "TABLE t (id int)",
            "TABLE t (id int PRIMARY KEY) APPEND ONLY",
            "TABLE t (id int, PRIMARY KEY (o)) INCLUDE offset AS o",
        ] {
            refused(&sql, &format!("CREATE {definition} {}", topic.clauses(format)), "42P16");
        }
        let clauses = topic.clauses(format).replace("JSON", "CSV");
        refused(&sql, &format!("CREATE TABLE t (id int PRIMARY KEY) {clauses}"), "0A000");
    }
}

fn event(operation: &str, before: &str, after: &str) -> String {
    format!(r#"{{"before":{before},"after":{after},"source":{{"db":"x"}},"op":"{operation}"}}"#)
}

fn wrapped(schema: &str, payload: &str) -> String {
    format!(r#"{{"schema":{schema},"payload":{payload}}}"#)
}

#[test]
fn debezium_events_are_applied_bare_or_wrapped() {
    let Some(topic) = Topic::new() else { return };
    let row = |id: i32, name: &str| format!(r#"{{"id":{id},"name":"{name}"}}"#);
    let inserts = (1..=7).map(|id| event(if id < 3 { "r" } else { "c" }, "null", &row(id, "old")));
    topic.kafka.produce(&topic.name, 0, inserts);
    let (_server, sql) = start();
    let (columns, clauses) = ("(id int PRIMARY KEY, name text)", topic.clauses("DEBEZIUM"));
    sql.execute(&format!("CREATE TABLE t {columns} {clauses}"));
    assert_eq!(notices(&sql), NOTHING);
    topic.send(&[
        ("", &wrapped("{}", &event("u", "null", &row(1, "new")))),
        ("", &event("u", &row(2, "old"), &row(20, "moved"))),
        (r#"{"id":3}"#, &event("d", &row(3, ""), "null")),
        (r#"{"id":3}"#, ""),
        (&wrapped("{}", r#"{"id":4}"#), ""),
        (r#"{"id":5}"#, &event("d", "null", "null")),
        (r#"{"id":6}"#, &wrapped("null", "null")),
        ("", &event("t", "null", "null")),
        ("", &row(8, "flat")),
        ("", &event("c", "null", r#"{"name":"keyless"}"#)),
        ("other", ""),
    ]);
    assert_eq!(flushed(&sql, "SELECT * FROM t ORDER BY id"), ["1|new", "7|old", "20|moved"]);
    assert_errors(
        &sql,
        &["truncated", "use FORMAT UPSERT", "\"after\" has no usable key", "ignore_key"],
    );

    sql.execute(&format!("DROP TABLE t; CREATE TABLE t {columns} {clauses} (ignore_key = 'true')"));
    assert_eq!(flushed(&sql, "SELECT id FROM t ORDER BY id"), ["1", "4", "5", "6", "7", "20"]);
    assert_errors(&sql, &["\"before\" has no usable key", "truncated", "\"op\"", "\"after\""]);
}

/// A column's type, Debezium's name for its type, its value there, and the value with a schema and
/// without. One that starts with `!` is part of the error that comes with a NULL.
#[rustfmt::skip]
const SPELLINGS: [[&str; 5]; 21] = [
    ["date", "io.debezium.time.Date", "19724", "2024-01-02", "2024-01-02"],
    ["timestamp", "io.debezium.time.Timestamp", "1704164645123", "2024-01-02 03:04:05.123", "2024-01-02 03:04:05.123"],
    ["timestamp", "io.debezium.time.Timestamp", "86400000", "1970-01-02 00:00:00", "!schemas.enable"],
    ["timestamp", "org.apache.kafka.connect.data.Timestamp", "253402300799000", "9999-12-31 23:59:59", "!unit"],
    ["timestamptz", "io.debezium.time.MicroTimestamp", "1704164645123456", "2024-01-02 03:04:05.123456+00", "2024-01-02 03:04:05.123456+00"],
    ["timestamp", "io.debezium.time.NanoTimestamp", "-1500000000", "1969-12-31 23:59:58.5", "!unit"],
    ["timestamp", "io.debezium.time.MicroTimestamp", "9223372036825200000", "infinity", "infinity"],
    ["bigint", "io.debezium.time.MicroTimestamp", "5", "5", "5"],
    ["timestamptz", "io.debezium.time.ZonedTimestamp", "\"2024-01-02T03:04:05Z\"", "2024-01-02 03:04:05+00", "2024-01-02 03:04:05+00"],
    ["time", "io.debezium.time.Time", "11045000", "03:04:05", "!unit"],
    ["time", "io.debezium.time.MicroTime", "11045000000", "03:04:05", "03:04:05"],
    ["interval", "io.debezium.time.MicroDuration", "90000000000", "25:00:00", "25:00:00"],
    ["numeric", "org.apache.kafka.connect.data.Decimal", "\"BM4=\"", "12.30", "!decimal.handling.mode"],
    ["float8", "org.apache.kafka.connect.data.Decimal", "\"/w==\"", "-0.01", "!decimal.handling.mode"],
    ["numeric", "org.apache.kafka.connect.data.Decimal", "\"AQAAAAAAAAAAAAAAAAAAAAA=\"", "3402823669209384634633746074317682114.56", "!base64"],
    ["numeric", "io.debezium.data.VariableScaleDecimal", r#"{"scale":1,"value":"BM4="}"#, "123.0", "123.0"],
    ["numeric", "", "\"1.50\"", "1.50", "1.50"],
    ["bytea", "", "\"Cv8=\"", "\\x0aff", "\\x0aff"],
    ["jsonb", "io.debezium.data.Json", r#""{\"a\":1}""#, r#"{"a": 1}"#, r#"{"a": 1}"#],
    ["boolean", "", "1", "t", "t"],
    ["text", "", "\"__debezium_unavailable_value\"", "!REPLICA IDENTITY FULL", "!REPLICA IDENTITY FULL"],
];

fn schema_of(name: &str, more: &str) -> String {
    format!(r#"{{"type":"bytes","name":"{name}","parameters":{{"scale":"2"}}{more}}}"#)
}

fn struct_of(fields: &str, name: &str) -> String {
    format!(r#"{{"type":"struct","fields":[{fields}],"field":"{name}"}}"#)
}

#[test]
fn debeziums_values_are_read_by_their_schema_and_never_guessed_wrongly() {
    let Some(topic) = Topic::new() else { return };
    let each = |part: &dyn Fn(usize, &[&str; 5]) -> String| {
        SPELLINGS.iter().enumerate().map(|(at, case)| part(at, case)).collect::<Vec<_>>().join(",")
    };
    let columns = each(&|at, case| format!("c{at} {}", case[0]));
    let fields = each(&|at, case| schema_of(case[1], &format!(r#","field":"c{at}""#)));
    let values = each(&|at, case| format!(r#""c{at}":{}"#, case[2]));
    let schema = struct_of(&struct_of(&fields, "after"), "");
    let insert = |id| event("c", "null", &format!(r#"{{"id":{id},{values}}}"#));
    topic.send(&[("", &wrapped(&schema, &insert(0))), ("", &insert(1))]);
    let (_server, sql) = start();
    sql.execute(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, {columns}) {}",
        topic.clauses("DEBEZIUM")
    ));
    sql.execute("FLUSH ALL");
    for (at, case) in SPELLINGS.iter().enumerate() {
        for (id, expected) in case[3..].iter().enumerate() {
            let value = sql.lines(&format!("SELECT c{at} FROM t WHERE id = {id}"));
            let errors = sql.lines(&format!(
                "SELECT message FROM freshet.errors WHERE location LIKE '%offset {id}, column \"c{at}\"'"
            ));
            match expected.strip_prefix('!') {
                None => assert_eq!((value.concat(), errors), (expected.to_string(), vec![])),
                Some(cause) => {
                    assert_eq!(value, ["NULL"], "{case:?}");
                    assert_mentions(errors.concat(), cause);
                }
            }
        }
    }
}

#[test]
fn a_schema_also_describes_keys_arrays_and_structs() {
    let Some(topic) = Topic::new() else { return };
    let decimal = |more| schema_of("org.apache.kafka.connect.data.Decimal", more);
    let id = decimal(r#","field":"id""#);
    let list = format!(r#"{{"type":"array","items":{},"field":"list"}}"#, decimal(""));
    let inner = struct_of(&schema_of("io.debezium.time.Timestamp", r#","field":"at""#), "inner");
    let schema = struct_of(&struct_of(&format!("{id},{list},{inner}"), "after"), "");
    let insert = |id| {
        let row = format!(r#"{{"id":"{id}","list":["AQ==",null],"inner":{{"at":1000}}}}"#);
        wrapped(&schema, &event("c", "null", &row))
    };
    let key = wrapped(&struct_of(&id, ""), r#"{"id":"Ag=="}"#);
    topic.send(&[("", &insert("AQ==")), ("", &insert("Ag==")), (&key, "")]);
    let (_server, sql) = start();
    let columns = "id numeric PRIMARY KEY, list numeric[], \"inner\" STRUCT<at timestamp>";
    sql.execute(&format!("CREATE TABLE t ({columns}) {}", topic.clauses("DEBEZIUM")));
    assert_eq!(flushed(&sql, "SELECT * FROM t"), [r#"0.01|{0.01,NULL}|("1970-01-01 00:00:01")"#]);
    assert_errors(&sql, &[]);
}

#[test]
fn a_compacted_topic_gives_the_same_table() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = Topic { kafka, name: kafka.create_compacted_topic("upserts") };
    let (_server, sql) = start();
    let create = |name| {
        let clauses = topic.clauses("UPSERT");
        sql.execute(&format!("CREATE TABLE {name} (id int PRIMARY KEY, v int) {clauses}"));
    };
    create("early");
    let messages =
        [("1", Some("1")), ("2", Some("2")), ("1", Some("3")), ("2", None), ("3", Some("4"))];
    for (number, (key, value)) in (1..).zip(messages) {
        let payload = value.map(|value| format!(r#"{{"v": {value}}}"#));
        let (key, payload) = (Some(key.as_bytes()), payload.as_deref().map(str::as_bytes));
        let message = Message { key, payload, ..Message::default() };
        kafka.produce_message(&topic.name, message.at(number * 10_000));
        sql.execute("FLUSH ALL");
    }
    wait_until("compaction", || kafka.message_offsets(&topic.name, 0).starts_with(&[2]));
    create("late");
    for table in ["early", "late"] {
        assert_eq!(flushed(&sql, &format!("SELECT * FROM {table} ORDER BY id")), ["1|3", "3|4"]);
    }
}

#[test]
fn changes_apply_in_order_and_once_through_kills() {
    const PARTITIONS: i32 = 3;
    let Some(kafka) = Kafka::shared() else { return };
    let topic = Topic { kafka, name: kafka.create_topic("killed", PARTITIONS) };
    let (mut server, mut sql) = start();
    sql.execute(&format!("CREATE TABLE t (id int PRIMARY KEY, v int) {}", topic.clauses("UPSERT")));
    sql.execute("CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n, sum(v) AS v FROM t");
    let (producer, mut random) = (kafka.producer(), StdRng::seed_from_u64(4));
    let (mut model, mut bad) = (BTreeMap::new(), 0);
    for round in 0..4 {
        for _ in 0..5000 {
            let (id, value) = (random.random_range(0..300), random.random_range(0..1000));
            let payload = match value {
                0..300 => model.remove(&id).and(None),
                300..310 => Some("oops".to_owned()).inspect(|_| bad += 1),
                _ => Some(format!(r#"{{"v": {value}}}"#)).inspect(|_| _ = model.insert(id, value)),
            };
            let key = format!("{id}");
            let (key, payload) = (Some(key.as_bytes()), payload.as_deref().map(str::as_bytes));
            let partition = id % PARTITIONS;
            producer.send(&topic.name, Message { partition, key, payload, ..Message::default() });
        }
        sql = restart(&mut server, round % 3 + 1);
        producer.flush();
    }
    let rows: Vec<String> = model.iter().map(|(id, value)| format!("{id}|{value}")).collect();
    assert_eq!(flushed(&sql, "SELECT * FROM t ORDER BY id"), rows);
    let total = format!("{}|{}", model.len(), model.values().sum::<i32>());
    assert_eq!(sql.lines("SELECT * FROM total"), [total]);
    assert_eq!(sql.value("SELECT errors FROM freshet.sources"), bad.to_string());
}

#[test]
fn an_upsert_is_taken_out_of_the_wrapper_of_kafka_connect() {
    let Some(topic) = Topic::new() else { return };
    let wrap = |json: &str| format!(r#"{{"schema": {{"type": "struct"}}, "payload": {json}}}"#);
    topic.send(&[
        (&wrap(r#"{"id": 1}"#), &wrap(r#"{"id": 1, "name": "a"}"#)),
        ("2", &wrap(r#"{"id": 2, "name": "b"}"#)),
        (&wrap("3"), &wrap(r#"{"name": "c"}"#)),
        (&wrap("4"), &wrap(r#"{"name": "d"}"#)),
        (&wrap(r#"{"id": 3}"#), ""),
        ("4", &wrap("null")),
    ]);
    let ((_server, sql), clauses) = (start(), topic.clauses("UPSERT"));
    sql.execute(&format!("CREATE TABLE users (id int PRIMARY KEY, name text) {clauses}"));
    assert_eq!(sql.take_notices().len(), 0);
    assert_eq!(flushed(&sql, "SELECT * FROM users ORDER BY id"), ["1|a", "2|b"]);
    assert_errors(&sql, &[]);

    sql.execute(&format!("CREATE TABLE whole (id int PRIMARY KEY, payload jsonb) {clauses}"));
    assert_eq!(flushed(&sql, "SELECT payload ->> 'name' FROM whole WHERE id = 2"), ["b"]);
}
