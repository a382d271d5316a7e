//! CSV and raw messages, and the warnings that CREATE draws from a sample of the topic.

use freshet_tests::{Kafka, Message, Sql};

use crate::kafka_source::read;
use crate::support::{NOTHING, assert_mentions, flushed, from_topic, ids, refused, start};

pub fn encoded(kafka: &Kafka, topic: &str, encoding: &str) -> String {
    from_topic(kafka, topic, "").replace("JSON", encoding)
}

pub fn notices(sql: &Sql) -> Vec<String> {
    sql.take_notices().iter().map(|notice| notice.message().to_owned()).collect()
}

#[test]
fn create_warns_of_columns_that_the_newest_messages_would_not_fill() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("sampled", 2);
    let (_server, sql) = start();
    let clauses = from_topic(kafka, &topic, "");
    sql.execute(&format!("CREATE SOURCE of_nothing (absent int) {clauses}"));
    assert_eq!(notices(&sql), NOTHING);

    let message = r#"{"userId": 7, "amount": 1.5, "price": 2.5, "day": "03/04/2024", "tags": {"a": 1},
                      "device": {"os": "bsd"}, "Page": "/", "note": null, "at": 1704164645000}"#;
    kafka.produce(&topic, 0, [message, "oops"]);
    kafka.produce(&topic, 1, [r#"{"price": 3}"#]);
    sql.execute(&format!("CREATE SOURCE fine (userId int, page varchar, note int) {clauses}"));
    let skipped = "1 of 3 sampled messages would be skipped: message is not valid JSON";
    let warnings = notices(&sql);
    assert!(matches!(&warnings[..], [only] if only.starts_with(skipped)), "{warnings:?}");

    sql.execute(&format!(
        "CREATE TABLE flawed (user_id int, amout numeric, os varchar, colour varchar, price int,
                              day date, tags int, at date, next int AS price + 1) {clauses}"
    ));
    let expected = [
        (skipped, ""),
        ("\"user_id\" matches no field", "Perhaps you meant \"userId\"."),
        ("\"amout\" matches no field", "Perhaps you meant \"amount\"."),
        ("\"os\" matches no field", "inside \"device\""),
        ("\"colour\" matches no field", "No column takes \"Page\", \"amount\""),
        ("\"price\" would be NULL in 1 of 3", "Type numeric takes every value."),
        ("\"day\" would be NULL", "datestyle"),
        ("\"tags\" would be NULL", "Type jsonb"),
        ("\"at\" would be NULL", "Type timestamp with time zone"),
    ];
    let warnings = notices(&sql);
    assert_eq!(warnings.len(), expected.len(), "{warnings:#?}");
    for (warning, (finding, fix)) in warnings.iter().zip(expected) {
        assert_mentions(warning, finding);
        assert_mentions(warning, fix);
    }

    // What producers no longer write is of no concern.
    for partition in 0..2 {
        kafka.produce(&topic, partition, ids(0..50));
    }
    sql.execute(&format!("CREATE SOURCE current (id int) {clauses}"));
    assert_eq!(notices(&sql), NOTHING);
}

#[test]
fn create_warns_of_misspelt_members_and_of_change_events() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("members", 1);
    let row = r#"{"id": 1, "items": [{"skuId": 1, "size": {"width": 2}}], "none": null}"#;
    kafka.produce(&topic, 0, [format!(r#"{{"op": "c", "after": {row}}}"#)]);
    let (_server, sql) = start();
    let clauses = from_topic(kafka, &topic, "");
    sql.execute(&format!("CREATE SOURCE s (id int) {clauses}"));
    assert_mentions(notices(&sql).concat(), "FORMAT DEBEZIUM");

    sql.execute(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, none STRUCT<a int>,
                         items STRUCT<sku_id int, size STRUCT<widht int>>[]) {}",
        clauses.replace("PLAIN", "DEBEZIUM")
    ));
    let unmatched =
        "of column \"items\" matches no field in the sampled messages. Perhaps you meant";
    let expected = [
        format!("member \"sku_id\" {unmatched} \"skuId\"."),
        format!("member \"widht\" of member \"size\" {unmatched} \"width\"."),
    ];
    assert_eq!(notices(&sql), expected);
}

#[test]
fn csv_records_fill_the_columns_in_order() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("csv", 1);
    let messages = [
        "1,Ann,2024-01-02 03:04:05",
        "\u{feff}2,\"Bo, \"\"the\"\"\nsecond\",1704164645\r\n",
        "3,\"\",",
        "4,,soon,",
        "5,Ed",
        "6,Smith, Flo,2024-01-02",
        "7,\"Gus,2024-01-02",
        "8,Hal,\n9,Ida,",
        "10;Jo;2024-01-02",
        "11\tKim, Jr\t2024-01-02",
    ];
    kafka.produce(&topic, 0, messages);
    let (_server, sql) = start();
    let columns = "id int, name varchar, at timestamp";
    read(&sql, "s", columns, &encoded(kafka, &topic, "CSV"));
    assert_eq!(
        sql.lines("SELECT * FROM s_rows ORDER BY id"),
        [
            "1|Ann|2024-01-02 03:04:05",
            "2|Bo, \"the\"\nsecond|2024-01-02 03:04:05",
            "3||NULL",
            "4|NULL|NULL",
            "5|Ed|NULL"
        ]
    );
    let errors = flushed(&sql, "SELECT kind, message FROM freshet.errors ORDER BY location");
    let causes = [
        "field|column \"at\": invalid input",
        "field|column \"at\": missing data",
        "message|message has more fields than the 3 columns",
        "message|field 2 does not end with its closing quote",
        "message|message has more than one line",
        "delimiter = ';'",
        "message|message seems to have another delimiter; use ENCODE CSV (delimiter = '\\t')",
    ];
    assert_eq!(errors.len(), causes.len(), "{errors:#?}");
    errors.iter().zip(causes).for_each(|(error, cause)| assert_mentions(error, cause));

    let semicolons = encoded(kafka, &topic, "CSV (delimiter = ';', without_header = 'true')");
    read(&sql, "t", columns, &semicolons);
    assert_eq!(sql.lines("SELECT * FROM t_rows"), ["10|Jo|2024-01-02 00:00:00"]);
    for options in ["delimiter = '::'", "without_header = 'false'"] {
        let clauses = encoded(kafka, &topic, &format!("CSV ({options})"));
        refused(&sql, &format!("CREATE SOURCE u (id int) {clauses}"), "22023");
    }
}

#[test]
fn bytes_are_taken_as_they_come() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("bytes", 1);
    kafka.produce(&topic, 0, [&b"\x00\xff"[..], b"", b"{}"]);
    kafka.produce_message(&topic, Message::default());
    let (_server, sql) = start();
    let clauses = encoded(kafka, &topic, "BYTES");
    read(&sql, "s", "body bytea, size int AS length(body)", &clauses);
    assert_eq!(sql.lines("SELECT * FROM s_rows ORDER BY 1"), ["\\x|0", "\\x00ff|2", "\\x7b7d|2"]);
    assert_eq!(flushed(&sql, "SELECT message FROM freshet.errors"), ["message has no value"]);
    refused(&sql, &format!("CREATE SOURCE t (body varchar) {clauses}"), "42P16");
}

#[test]
fn a_declared_unit_overrides_the_guess_from_a_numbers_size() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("units", 1);
    kafka.produce(&topic, 0, [r#"{"at": 86400000}"#]);
    let (_server, sql) = start();
    for (name, encoding, expected) in [
        ("guessed", "JSON", "1972-09-27 00:00:00+00"),
        ("declared", "JSON (timestamptz.handling.mode = 'milli')", "1970-01-02 00:00:00+00"),
    ] {
        read(&sql, name, "at timestamptz", &encoded(kafka, &topic, encoding));
        assert_eq!(sql.value(&format!("SELECT at FROM {name}_rows")), expected);
    }
}
