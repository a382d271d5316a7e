//! What the targets of sinks see of a replacement.

use freshet_tests::{Kafka, Record, Redis};

use super::{REPLACE, assert_breaks, mark_keys, notices, written_keys};
use crate::kafka_sink::into_topic;
use crate::postgres_sink::Target;
use crate::support::{
    assert_mentions, assert_redis, flushed, from_topic, into_redis, restart, start,
};

const PEOPLE: &str = "CREATE TABLE t (id int PRIMARY KEY, name text, age int);
    INSERT INTO t VALUES (1, 'Ann', 30), (2, 'Bo', NULL), (3, 'Cy', 50);
    CREATE MATERIALIZED VIEW v AS SELECT id, name FROM t";

#[test]
fn the_main_example_takes_a_new_filter_and_new_columns() {
    let Some(kafka) = Kafka::shared() else { return };
    let Some(redis) = Redis::start() else { return };
    let (topic, (_server, sql)) = (kafka.create_topic("replace", 1), start());
    let event = |id: i32, page: &str| format!(r#"{{"id": {id}, "page": "{page}"}}"#);
    kafka.produce(&topic, 0, [event(1, "a"), event(2, "ad"), event(2, "b"), event(1, "c")]);
    let version = |more: &str, filter: &str, group: &str| {
        format!(
            "{REPLACE} v AS SELECT u.id, u.name,
                 coalesce(jsonb_agg(e.page) FILTER (WHERE e.page IS NOT NULL), '[]') AS pages {more}
             FROM users u LEFT JOIN events e ON u.id = e.id {filter} GROUP BY u.id, u.name {group}"
        )
    };
    sql.execute(&format!(
        "CREATE TABLE users (id int PRIMARY KEY, name text, city text);
         INSERT INTO users VALUES (1, 'Ann', 'Rome'), (2, 'Bo', NULL), (3, 'Cy', 'Oslo');
         CREATE SOURCE events (id int, page text) {}; {};
         CREATE MATERIALIZED VIEW lengths AS SELECT id, jsonb_array_length(pages) FROM v;
         CREATE SINK pages FROM v {into} FORMAT UPSERT
             ENCODE TEMPLATE (key_format = 'user:{{id}}', value_format = '{{pages}}');
         CREATE SINK whole FROM v {into} FORMAT UPSERT
             ENCODE JSON (jsonb.handling.mode = 'dynamic') KEY ENCODE TEXT",
        from_topic(kafka, &topic, ""),
        version("", "", ""),
        into = into_redis(&redis),
    ));
    let written = |statement: &str| {
        sql.execute("FLUSH ALL");
        mark_keys(&redis);
        sql.execute(statement);
        sql.execute("FLUSH ALL");
        Vec::from_iter(written_keys(&redis))
    };
    let filter = "AND e.page <> 'ad'";
    assert_eq!(written(&version("", filter, "")), ["2", "user:2"]);
    // The view's key grows too. A NULL in the new column changes the bytes as any value does.
    assert_eq!(written(&version(", u.city", filter, ", u.city")), ["1", "2", "3"]);
    kafka.produce(&topic, 0, [event(2, "d"), event(3, "ad")]);
    sql.execute("UPDATE users SET city = 'Bonn' WHERE id = 1; DELETE FROM users WHERE id = 3");
    assert_eq!(flushed(&sql, "SELECT * FROM lengths ORDER BY id"), ["1|2", "2|2"]);
    assert_redis(
        &redis,
        &[
            ("1", r#"{"city":"Bonn","id":1,"name":"Ann","pages":["a","c"]}"#),
            ("2", r#"{"city":null,"id":2,"name":"Bo","pages":["b","d"]}"#),
            ("user:1", r#"["a", "c"]"#),
            ("user:2", r#"["b", "d"]"#),
        ],
    );
    assert_breaks(
        &sql,
        "SELECT id, name, '[]'::jsonb AS pages FROM users",
        "sink \"whole\"",
        "city",
    );
    assert!(!notices(&sql).contains("no longer has"));

    kafka.delete_records(&topic, 0, 2);
    sql.execute("SET client_min_messages = warning");
    assert_eq!(written(&version(", u.city", "", ", u.city")), ["1", "user:1"]);
    assert_mentions(notices(&sql), "source \"events\" no longer has 2 of its oldest messages");
    // This version never had them.
    sql.execute(&version(", u.city", filter, ", u.city"));
    assert!(!notices(&sql).contains("old version"));
}

#[test]
fn moving_columns_writes_no_document_again() {
    let Some(redis) = Redis::start() else { return };
    let (_server, sql) = start();
    sql.execute(&format!(
        "{PEOPLE}; CREATE SINK s FROM v {} FORMAT UPSERT ENCODE JSON KEY ENCODE TEXT; FLUSH ALL",
        into_redis(&redis)
    ));
    mark_keys(&redis);
    sql.execute(&format!("{REPLACE} v AS SELECT replace(name, 'o', 'ea') AS name, id FROM t"));
    sql.execute("FLUSH ALL");
    assert_eq!(Vec::from_iter(written_keys(&redis)), ["2"]);
    assert_eq!(redis.contents()["2"], r#"{"id":2,"name":"Bea"}"#);
}

#[test]
fn kafka_gets_the_difference_after_its_backlog_and_no_message_twice() {
    let Some(kafka) = Kafka::shared() else { return };
    let [upserts, appends] = ["upserts", "appends"].map(|name| kafka.create_topic(name, 1));
    let (mut server, sql) = start();
    sql.execute(PEOPLE);
    sql.execute(&format!(
        "CREATE SINK upserts FROM v {} FORMAT UPSERT ENCODE JSON;
         CREATE SINK appends FROM v {} FORMAT PLAIN ENCODE JSON (force_append_only = 'true')",
        into_topic(kafka.bootstrap(), &upserts, "primary_key = 'id'"),
        into_topic(kafka.bootstrap(), &appends, ""),
    ));
    sql.execute(&format!("{REPLACE} v AS SELECT id, name FROM t WHERE id < 3"));
    assert_breaks(&sql, "SELECT id, age, name FROM t", "sink \"upserts\"", "must come last");
    sql.execute("FLUSH ALL; ALTER SINK upserts PAUSE; ALTER SINK appends PAUSE");
    sql.execute("UPDATE t SET name = 'Al' WHERE id = 1");
    sql.execute(&format!("{REPLACE} v AS SELECT id, name, age FROM t"));
    let sql = restart(&mut server, 2);
    sql.execute("ALTER SINK upserts RESUME; ALTER SINK appends RESUME; FLUSH ALL");
    let later =
        |topic: &str| Vec::from_iter(kafka.committed(topic).iter().skip(3).map(Record::line));
    assert_eq!(
        later(&upserts),
        [
            r#"{"id":3}|NULL"#,
            r#"{"id":1}|{"age":null,"id":1,"name":"Al"}"#,
            r#"{"id":1}|{"age":30,"id":1,"name":"Al"}"#,
            r#"{"id":2}|{"age":null,"id":2,"name":"Bo"}"#,
            r#"{"id":3}|{"age":50,"id":3,"name":"Cy"}"#,
        ]
    );
    assert_eq!(
        later(&appends),
        [r#"NULL|{"age":null,"id":1,"name":"Al"}"#, r#"NULL|{"age":50,"id":3,"name":"Cy"}"#]
    );
}

#[test]
fn a_sink_into_postgresql_keeps_its_columns() {
    let Some(target) = Target::with("CREATE TABLE t (id int PRIMARY KEY, name text)") else {
        return;
    };
    let (_server, sql) = start();
    sql.execute(PEOPLE);
    sql.execute(&format!(
        "CREATE SINK s FROM v {}",
        target.clause("t", "type = 'upsert', primary_key = 'id'")
    ));
    sql.execute("FLUSH ALL");
    let version_of_first = || target.sql.value("SELECT xmin::text FROM t WHERE id = 1");
    let before = version_of_first();
    sql.execute(&format!(
        "{REPLACE} v AS SELECT id, replace(name, 'o', 'ea') AS name, age FROM t WHERE id < 3"
    ));
    assert_mentions(notices(&sql), "sink \"s\" keeps the columns that it has");
    sql.execute("UPDATE t SET age = 31 WHERE id = 1; INSERT INTO t VALUES (0, 'Di', 9); FLUSH ALL");
    assert_eq!(target.sql.lines("SELECT * FROM t ORDER BY id"), ["0|Di", "1|Ann", "2|Bea"]);
    assert_eq!(version_of_first(), before);
}

#[test]
fn a_sink_that_cannot_delete_stands_in_the_way_of_a_removal() {
    let Some(redis) = Redis::start() else { return };
    let (_server, sql) = start();
    sql.execute(&format!(
        "CREATE TABLE t (id int, n int) APPEND ONLY; INSERT INTO t VALUES (1, 1), (2, 2), (1, 3);
         CREATE MATERIALIZED VIEW v AS SELECT id FROM t;
         CREATE SINK s FROM v {} FORMAT PLAIN ENCODE JSON KEY ENCODE TEXT",
        into_redis(&redis)
    ));
    assert_breaks(&sql, "SELECT id FROM t WHERE id = 1", "sink \"s\"", "would remove 1 of");
    assert_breaks(&sql, "SELECT id FROM t GROUP BY id", "sink \"s\"", "append-only");
    sql.execute(&format!("{REPLACE} v AS SELECT id, n FROM t"));
    sql.execute("FLUSH ALL");
    assert_redis(&redis, &[("1", r#"{"id":1,"n":3}"#), ("2", r#"{"id":2,"n":2}"#)]);
}

#[test]
fn a_kafka_sink_whose_keys_rows_may_share_follows_a_change_of_the_views_key() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, (_server, sql)) = (kafka.create_topic("shared", 1), start());
    let version = |columns: &str, rest: &str| {
        sql.execute(&format!("{REPLACE} v AS SELECT {columns} FROM t {rest}"));
    };
    sql.execute(PEOPLE);
    version("id, name", "GROUP BY id, name");
    let options = into_topic(kafka.bootstrap(), &topic, "primary_key = 'id'");
    sql.execute(&format!("CREATE SINK s FROM v {options} FORMAT UPSERT ENCODE JSON"));
    version("id, name", "WHERE id > 1 GROUP BY age, id, name");
    version("id, name, age", "WHERE id > 1 GROUP BY id, name, age");
    sql.execute("DELETE FROM t WHERE id = 3; FLUSH ALL");
    assert_eq!(
        Vec::from_iter(kafka.committed(&topic).iter().skip(3).map(Record::line)),
        [
            r#"{"id":1}|NULL"#,
            r#"{"id":2}|{"age":null,"id":2,"name":"Bo"}"#,
            r#"{"id":3}|{"age":50,"id":3,"name":"Cy"}"#,
            r#"{"id":3}|NULL"#,
        ]
    );
}
