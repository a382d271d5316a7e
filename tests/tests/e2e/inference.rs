//! `(*)` over JSON: the columns that messy topics get, and the fields that appear later.

use freshet_tests::{Cluster, Kafka, Message, Sql};

use crate::support::{
    NOTHING, assert_mentions, flushed, from_topic, ids, refused, restart, start, wait_for_lines,
};

const NEW_FIELDS: &str = "SELECT split_part(message, '\"', 2) FROM freshet.errors \
                          WHERE kind = 'new field' ORDER BY 1";

fn topic_of(kafka: &Kafka, messages: &[&str]) -> String {
    let topic = kafka.create_topic("inferred", 1);
    kafka.produce(&topic, 0, messages);
    topic
}

/// Each column as `name type`.
fn columns(sql: &Sql, relation: &str) -> Vec<String> {
    sql.lines(&format!(
        "SELECT column_name || ' ' || data_type FROM information_schema.columns
         WHERE table_name = '{relation}' ORDER BY ordinal_position"
    ))
}

fn notices(sql: &Sql) -> String {
    Vec::from_iter(sql.take_notices().iter().map(|notice| notice.message().to_owned())).join("\n")
}

#[test]
fn each_field_gets_the_narrowest_type_that_loses_nothing() {
    let Some(kafka) = Kafka::shared() else { return };
    let cases = [
        ("small", ["-9223372036854775808", "7"], "bigint"),
        ("huge", ["1", "123456789012345678901234567890"], "numeric"),
        ("price", ["3", "0.1000000000000000055511151231257827"], "numeric"),
        ("vast", ["1", "1e999999"], "text"),
        ("flag", ["true", "null"], "boolean"),
        ("day", [r#""2024-02-29""#, "null"], "date"),
        ("no_day", [r#""2024-02-29""#, r#""2023-02-29""#], "text"),
        ("local", [r#""2024-03-01 10:00:00.5""#, r#""2024-03-01""#], "timestamp without time zone"),
        (
            "zoned",
            [r#""2024-03-01T10:00:00Z""#, r#""2024-03-01T12:00\u002B02:00""#],
            "timestamp with time zone",
        ),
        (
            "partly",
            [r#""2024-03-01T10:00:00Z""#, r#""2024-03-01T10:00:00""#],
            "timestamp with time zone",
        ),
        ("zip", [r#""01234""#, r#""now""#], "text"),
        ("ambiguous", [r#""01/02/2024""#, r#""20240102""#], "text"),
        ("nothing", ["null", "null"], "text"),
        ("mixed", ["1", r#""1""#], "jsonb"),
        ("nested", [r#"{"a": [1]}"#, "[2]"], "jsonb"),
    ];
    let message = |index: usize| {
        let members = cases.map(|(name, values, _)| format!("\"{name}\": {}", values[index]));
        format!("{{{}}}", members.join(", "))
    };
    let topic = topic_of(kafka, &[&message(0), &format!("\u{feff}{}\r\n", message(1))]);
    let (mut server, sql) = start();
    sql.execute(&format!("CREATE TABLE t (*) {}", from_topic(kafka, &topic, "")));

    let expected = cases.map(|(name, _, data_type)| format!("{name} {data_type}"));
    assert_eq!(columns(&sql, "t"), expected);
    let told = notices(&sql);
    for part in [
        "sampled 2 messages",
        "table \"t\" has the columns (small bigint, huge numeric, ",
        "field \"nothing\": only nulls",
        "field \"mixed\": values of different types",
        "field \"partly\": some times had no zone",
        "field \"no_day\": only some of the strings were times",
    ] {
        assert_mentions(&told, part);
    }
    assert_eq!(
        flushed(&sql, "SELECT huge, price, vast, zoned, zip, mixed, nested FROM t ORDER BY small"),
        [
            r#"1|3|1|2024-03-01 10:00:00+00|01234|1|{"a": [1]}"#,
            "123456789012345678901234567890|0.1000000000000000055511151231257827|1e999999|\
             2024-03-01 10:00:00+00|now|\"1\"|[2]"
        ]
    );
    assert_eq!(sql.lines("SELECT message FROM freshet.errors"), NOTHING);

    // The choice is in the definition, and no later message or restart moves it.
    kafka.produce(&topic, 0, [r#"{"small": "many"}"#]);
    let sql = restart(&mut server, 2);
    assert_mentions(&sql.lines("SHOW CREATE TABLE t")[0], "(small bigint, huge numeric, ");
    assert_eq!(flushed(&sql, "SELECT kind FROM freshet.errors"), ["field"]);
}

#[test]
fn a_later_time_is_not_cut_down_to_an_inferred_type() {
    let Some(kafka) = Kafka::shared() else { return };
    let message = |id: u8, day: &str, at: &str| {
        format!(r#"{{"id": {id}, "day": "{day}", "at": "{at}", "listed": "{day}"}}"#)
    };
    let topic = topic_of(kafka, &[&message(1, "2025-03-01", "2025-03-01 10:00")]);
    let (_server, sql) = start();
    sql.execute(&format!("CREATE TABLE t (*, listed date) {}", from_topic(kafka, &topic, "")));
    sql.execute("ALTER TABLE t REFRESH SCHEMA");
    let later = [
        message(2, "2025-03-01T00:00:00Z", "2025-03-01T10:00:00Z"),
        message(3, "2025-03-01T23:30:00", "2025-03-01T10:00:00+02:00"),
    ];
    kafka.produce(&topic, 0, later);
    assert_eq!(
        flushed(&sql, "SELECT * FROM t ORDER BY id"),
        [
            "1|2025-03-01|2025-03-01 10:00:00|2025-03-01",
            "2|2025-03-01|2025-03-01 10:00:00|2025-03-01",
            "3|NULL|NULL|2025-03-01"
        ]
    );
    let errors = sql.lines("SELECT message FROM freshet.errors").join("\n");
    assert_mentions(&errors, "would lose its time of day");
    assert_mentions(&errors, "would lose its offset");
}

#[test]
fn odd_names_and_listed_columns() {
    let Some(kafka) = Kafka::shared() else { return };
    let long = "n".repeat(64);
    let odd = format!(r#"{{"": 1, "_row_id": 2, "{long}": 3, "a \"b\"": 4, "\u00e9": 5}}"#);
    let topic = topic_of(
        kafka,
        &[
            r#"{"userId": 1, "id": 1, "ID": "a", "ts": 1700000000000}"#,
            r#"{"UserID": 2.5, "id": 2, "ID": "b", "ts": 1700000001000}"#,
            r#"{"userId": 3, "id": 3, "ID": "c", "ts": 1700000002000}"#,
            "[1, 2]",
            "not JSON",
            &odd,
        ],
    );
    let ((_server, sql), from) = (start(), from_topic(kafka, &topic, ""));
    sql.execute(&format!("CREATE SOURCE s (*) {from}"));
    let expected =
        ["userId numeric", "id bigint", "ID text", "ts bigint", "a \"b\" bigint", "é bigint"];
    assert_eq!(columns(&sql, "s"), expected);
    let told = notices(&sql);
    assert_mentions(&told, format!("fields \"\", \"_row_id\", \"{long}\": no column can have"));
    assert_mentions(&told, "field \"userId\": the name was found in other cases too");
    assert_mentions(&told, "2 of 6 sampled messages would be skipped");
    let query = "SELECT \"userId\", id, \"ID\", é FROM s ORDER BY id";
    assert_eq!(sql.lines(query), ["1|1|a|NULL", "2.5|2|b|NULL", "3|3|c|NULL", "NULL|NULL|NULL|5"]);

    sql.execute(&format!(
        "CREATE SOURCE timed (*, userid real, ts timestamptz, extra int, twice bigint AS id * 2,
             WATERMARK FOR ts AS ts - interval '1 second') INCLUDE offset AS place {}",
        from_topic(kafka, &topic, "idle_timeout_seconds = 5")
    ));
    let query = "SELECT userid, ts, extra, twice, place FROM timed WHERE id = 2";
    assert_eq!(sql.lines(query), ["2.5|2023-11-14 22:13:21+00|NULL|4|1"]);
    assert_eq!(columns(&sql, "timed").len(), 9);
    refused(&sql, &format!("CREATE TABLE k (*, PRIMARY KEY (absent)) {from}"), "42703");
    sql.execute(&format!("CREATE TABLE k (*, PRIMARY KEY (id)) {from}"));
    assert_eq!(flushed(&sql, "SELECT id FROM k ORDER BY id"), ["1", "2", "3"]);
}

#[test]
fn both_ends_of_every_partition_are_sampled_and_only_what_is_committed() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, producer) = (kafka.create_topic("inferred", 7), kafka.producer());
    let aborted = kafka.transaction();
    aborted.produce(&topic, 1, vec![r#"{"id": "aborted", "ghost": 1}"#; 1500]);
    aborted.abort();
    let committed = kafka.transaction();
    committed.produce(&topic, 1, [r#"{"id": 0, "committed": true}"#]);
    committed.commit();
    producer.produce(&topic, 0, [r#"{"id": 0, "oldest": 1}"#]);
    producer.produce(&topic, 0, ids(0..1500));
    producer.produce(&topic, 0, [r#"{"id": 0, "middle": 1}"#]);
    producer.produce(&topic, 0, ids(0..1500));
    producer.produce(&topic, 0, [r#"{"id": 0, "newest": 1}"#]);
    // Tombstones take nothing of a partition's share.
    let tombstone = Message { partition: 2, key: Some(b"k"), ..Message::default() };
    (0..1200).for_each(|_| producer.send(&topic, tombstone));
    for partition in 2..6 {
        producer.produce(&topic, partition, [format!(r#"{{"p{partition}": 1}}"#)]);
    }
    (0..1200).for_each(|_| producer.send(&topic, tombstone));
    producer.flush();

    let (_server, sql) = start();
    let names = |source: &str, options: &str| {
        sql.execute(&format!("CREATE SOURCE {source} (*) {}", from_topic(kafka, &topic, options)));
        Vec::from_iter(columns(&sql, source).iter().map(|it| it.replace(" bigint", "")))
    };
    let all = ["id", "oldest", "newest", "committed boolean", "p2", "p3", "p4", "p5"];
    assert_eq!(names("s", ""), all);
    assert!(!notices(&sql).contains("matches no field"));
    assert!(!names("recent", "scan.startup.mode = 'latest'").contains(&"oldest".to_owned()));

    // What the sample has missed is reported as soon as it is read.
    sql.execute("SELECT count(*) FROM s");
    assert_mentions(notices(&sql), "new field \"middle\" has no column");
}

#[test]
fn a_topic_that_gives_no_columns_is_refused() {
    let Some(kafka) = Kafka::shared() else { return };
    let (_server, sql) = start();
    let wide = Vec::from_iter((0..1001).map(|number| format!(r#"{{"user{number}": 1}}"#)));
    let wide =
        [wide[..500].join(",").replace("},{", ","), wide[500..].join(",").replace("},{", ",")];
    for (messages, cause) in [
        (&[][..], "it is empty"),
        (&["[1]", "7"], "message is a JSON array, not an object"),
        (&["{}"], "no field that a column can take"),
        (&[&*wide[0], &*wide[1]], "over 1000 different fields"),
    ] {
        let create =
            format!("CREATE SOURCE s (*) {}", from_topic(kafka, &topic_of(kafka, messages), ""));
        assert_mentions(refused(&sql, &create, "55000"), cause);
    }
    let topic = topic_of(kafka, &[&wide[0]]);
    let misspelt = format!("CREATE SOURCE s (*) {}", from_topic(kafka, &topic, "datestyl = 'DMY'"));
    assert_mentions(sql.error(&misspelt), "Perhaps you meant \"datestyle\"");
    assert_eq!(sql.lines("SHOW SOURCES"), NOTHING);
    sql.execute(&format!("CREATE SOURCE s (*) {}", from_topic(kafka, &topic, "")));
    assert_eq!(columns(&sql, "s").len(), 500);
}

#[test]
fn a_later_field_is_reported_once_and_can_be_taken_in() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = topic_of(kafka, &[r#"{"id": 1, "unwanted": 1}"#]);
    let ((mut server, sql), from) = (start(), from_topic(kafka, &topic, ""));
    sql.execute(&format!(
        "CREATE SOURCE s (*) {from}; ALTER SOURCE s DROP COLUMN unwanted;
         CREATE MATERIALIZED VIEW early AS SELECT count(*) FROM s;
         CREATE TABLE listed (id int) {from}"
    ));
    let later = [
        r#"{"id": 2, "coupon": "broken"#,
        r#"{"id": 3, "coupon": "A", "unwanted": 1}"#,
        r#"{"coupon": "B", "ID": 4, "Tip": 0.5}"#,
    ];
    kafka.produce(&topic, 0, later);
    assert_eq!(flushed(&sql, NEW_FIELDS), ["Tip", "coupon"]);

    // Neither a new reader, nor a view that reads for itself, reports them again.
    let sql = restart(&mut server, 1);
    kafka.produce(&topic, 0, &later[1..]);
    sql.execute("CREATE MATERIALIZED VIEW second AS SELECT id FROM s");
    assert_eq!(flushed(&sql, NEW_FIELDS), ["Tip", "coupon"]);
    let report = "FROM freshet.errors WHERE message LIKE '%coupon%' AND kind = 'new field'";
    assert_eq!(
        sql.lines(&format!("SELECT object, location {report}")),
        ["s|partition 0, offset 2"]
    );

    let message = sql.value(&format!("SELECT message {report}"));
    sql.execute(message.split_once("To read it: ").unwrap().1);
    sql.execute("ALTER SOURCE s REFRESH SCHEMA; ALTER SOURCE s DROP COLUMN unwanted");
    assert_eq!(columns(&sql, "s"), ["id bigint", "coupon text", "Tip numeric"]);
    sql.execute("CREATE MATERIALIZED VIEW third AS SELECT DISTINCT coupon, \"Tip\" FROM s");
    assert_eq!(sql.lines("SELECT * FROM third ORDER BY 1"), ["A|NULL", "B|0.5", "NULL|NULL"]);
    assert_eq!(flushed(&sql, "SELECT * FROM early"), ["5"]);

    // Names that are really data cannot fill the table of errors.
    kafka.produce(&topic, 0, (0..500).map(|number| format!(r#"{{"k{number}": 1}}"#)));
    assert_eq!(flushed(&sql, NEW_FIELDS).len(), 2 + 100);
    let last = "SELECT count(*) FROM freshet.errors WHERE message LIKE '%no more are reported%'";
    assert_eq!(sql.value(last), "1");
}

#[test]
fn a_cluster_reports_a_field_once_whichever_nodes_meet_it() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, cluster) = (kafka.create_topic("inferred", 2), Cluster::start(2));
    kafka.produce(&topic, 0, ids([1]));
    let (sql, from) = (cluster.client(), from_topic(kafka, &topic, ""));
    sql.execute(&format!(
        "CREATE SOURCE s (*) {from}; CREATE MATERIALIZED VIEW v AS SELECT id FROM s;
         CREATE TABLE t (*) {from}"
    ));
    for partition in 0..2 {
        kafka.produce(&topic, partition, [format!(r#"{{"both": 1, "p{partition}": 1}}"#)]);
    }
    assert_eq!(flushed(&sql, NEW_FIELDS), ["both", "both", "p0", "p0", "p1", "p1"]);
}

#[test]
fn upserts_and_change_events_get_their_key_too() {
    let Some(kafka) = Kafka::shared() else { return };
    let send = |topic: &str, key: &str, value: Option<&str>| {
        let (key, payload) = (Some(key.as_bytes()), value.map(str::as_bytes));
        kafka.produce_message(topic, Message { key, payload, ..Message::default() });
    };
    let (_server, sql) = start();
    let create = |name: &str, topic: &str, format: &str| {
        format!("CREATE TABLE {name} {}", from_topic(kafka, topic, "").replace("PLAIN", format))
    };

    let users = kafka.create_topic("inferred", 1);
    send(&users, r#"{"id": 1}"#, Some(r#"{"schema": null, "payload": {"id": 1, "name": "ann"}}"#));
    send(&users, r#"{"id": 2}"#, Some(r#"{"id": 2, "name": "bob"}"#));
    send(&users, r#"{"id": 2}"#, None);
    sql.execute(&create("users (*)", &users, "UPSERT"));
    assert_mentions(notices(&sql), "(id bigint, name text, PRIMARY KEY (id))");
    send(&users, r#"{"id": 1}"#, Some(r#"{"id": 1, "name": "anne", "age": 30}"#));
    assert_eq!(flushed(&sql, "SELECT * FROM users"), ["1|anne"]);
    sql.execute("ALTER TABLE users ADD COLUMN age bigint");
    send(&users, "3", Some(r#"{"id": 3, "age": 40}"#));
    wait_for_lines(&sql, "SELECT * FROM users ORDER BY id", &["1|anne|NULL", "3|NULL|40"]);
    assert_mentions(sql.error(&create("again (*)", &users, "UPSERT")), "primary key");

    let orders = kafka.create_topic("inferred", 1);
    let schema = r#"{"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": [
        {"field": "total", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal",
         "parameters": {"scale": "2"}},
        {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"}]}]}"#;
    let event = |more: &str| {
        let after = format!(r#"{{"id": 7, "total": "BNI=", "at": 1700000000000000{more}}}"#);
        format!(r#"{{"schema": {schema}, "payload": {{"op": "c", "after": {after}}}}}"#)
    };
    let key = r#"{"schema": {"type": "struct"}, "payload": {"id": 7}}"#;
    send(&orders, key, Some(&event("")));
    sql.execute(&create("orders (*)", &orders, "DEBEZIUM"));
    send(&orders, key, Some(&event(r#", "note": "x""#)));
    assert_eq!(flushed(&sql, "SELECT * FROM orders"), ["7|12.34|2023-11-14 22:13:20"]);
    assert_eq!(sql.lines(NEW_FIELDS), ["age", "note"]);
}
