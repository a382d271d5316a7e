//! PAUSE and RESUME, and what the system tables say meanwhile.

use freshet_tests::{Kafka, Redis, Sql, wait_until};

use super::notices;
use crate::kafka_source::read;
use crate::support::{
    NOTHING, assert_mentions, assert_redis, flushed, from_topic, ids, into_redis, refused, restart,
    start, wait_for_lines,
};

#[test]
fn a_paused_source_reads_nothing_and_shows_its_lag() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("paused", 2);
    kafka.produce(&topic, 0, ids(0..3));
    let (mut server, sql) = start();
    read(&sql, "s", "id int", &from_topic(kafka, &topic, &format!("group.id = '{topic}'")));
    kafka.produce(&topic, 1, ids(3..5));
    sql.execute("FLUSH ALL; ALTER SOURCE s PAUSE; FLUSH ALL");
    kafka.produce(&topic, 0, ids(100..200));
    kafka.produce(&topic, 1, ids(200..300));
    let lags = "SELECT partition, next_offset, end_offset, lag FROM freshet.partitions ORDER BY 1";
    wait_for_lines(&sql, lags, &["0|3|103|100", "1|2|102|100"]);
    wait_until("the offsets", || kafka.committed_offsets(&topic, &topic) == [Some(3), Some(2)]);
    let report = kafka.consumer_group_command(&["--describe", "--group", &topic]);
    let rows = report.lines().filter(|line| line.starts_with(&topic));
    let shown = Vec::from_iter(rows.filter_map(|row| row.split_whitespace().nth(5)));
    assert_eq!(shown, ["100", "100"], "{report}");

    let sql = restart(&mut server, 2);
    wait_for_lines(&sql, "SELECT status, lag FROM freshet.sources", &["paused|200"]);
    assert_eq!(sql.value("SELECT count(*) FROM s_rows"), "5");
    let create = "CREATE MATERIALIZED VIEW later AS SELECT count(*) FROM s";
    for statement in ["FLUSH ALL", create] {
        let error = refused(&sql, statement, "55000");
        assert_mentions(error.message(), "source \"s\" is paused");
        assert_eq!(error.hint(), Some("Run ALTER SOURCE public.s RESUME."));
    }
    sql.execute(&format!("SET BACKGROUND_DDL = true; {create}"));
    assert_mentions(notices(&sql), "source \"s\" is paused");
    assert_mentions(refused(&sql, "WAIT", "55000"), "source \"s\" is paused");

    sql.execute("ALTER SOURCE s RESUME; WAIT");
    assert_eq!(flushed(&sql, "SELECT count(*), count(DISTINCT id) FROM s_rows"), ["205|205"]);
    assert_eq!(sql.value("SELECT * FROM later"), "205");
    wait_for_lines(&sql, "SELECT status, lag FROM freshet.sources", &["running|0"]);
}

#[test]
fn a_paused_table_still_takes_statements() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("paused-table", 1);
    let (_server, sql) = start();
    let clauses = from_topic(kafka, &topic, "");
    sql.execute(&format!("CREATE TABLE t (id int) {clauses}; CREATE SOURCE s (id int) {clauses}"));
    sql.execute("ALTER TABLE public.t PAUSE");
    kafka.produce(&topic, 0, ids(1..3));
    sql.execute("INSERT INTO t VALUES (9)");
    let states = "SELECT name, status, lag FROM freshet.sources ORDER BY 1";
    wait_for_lines(&sql, states, &["s|idle|NULL", "t|paused|2"]);
    assert_eq!(sql.lines("SELECT id FROM t"), ["9"]);
    sql.execute("ALTER TABLE IF EXISTS t RESUME");
    assert_eq!(flushed(&sql, "SELECT id FROM t ORDER BY 1"), ["1", "2", "9"]);
}

#[test]
fn a_paused_sink_writes_nothing_and_keeps_its_backlog() {
    let Some(redis) = Redis::start() else { return };
    let (mut server, sql) = start();
    sql.execute(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, v text);
         INSERT INTO t VALUES (1, 'a'), (2, 'b');
         CREATE SINK k FROM t {} FORMAT UPSERT
             ENCODE TEMPLATE (key_format = '{{id}}', value_format = '{{v}}');
         FLUSH ALL; ALTER SINK k PAUSE; FLUSH ALL;
         UPDATE t SET v = 'c' WHERE id = 1; DELETE FROM t WHERE id = 2",
        into_redis(&redis)
    ));
    let sql = restart(&mut server, 2);
    assert_eq!(sql.lines("SELECT status, backlog FROM freshet.sinks"), ["paused|2"]);
    assert_mentions(refused(&sql, "FLUSH ALL", "55000"), "sink \"k\" is paused");
    assert_redis(&redis, &[("1", "a"), ("2", "b")]);
    sql.execute("ALTER SINK k RESUME");
    assert_eq!(flushed(&sql, "SELECT status, backlog FROM freshet.sinks"), ["running|0"]);
    assert_redis(&redis, &[("1", "c")]);
}

#[test]
fn only_what_has_a_connector_can_be_controlled() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE t (id int) APPEND ONLY; CREATE TABLE u (id int); CREATE SINK k INTO u FROM t",
    );
    for statement in
        ["ALTER TABLE t PAUSE", "ALTER SINK k PAUSE", "ALTER SOURCE t RESUME", "VALIDATE TABLE t"]
    {
        refused(&sql, statement, "42809");
    }
    refused(&sql, "ALTER SOURCE missing PAUSE", "42P01");
    sql.execute("ALTER SOURCE IF EXISTS missing PAUSE");
}

#[test]
fn a_user_sees_and_controls_only_their_own() {
    let (server, sql) = start();
    sql.execute(
        "CREATE TABLE t (n int); INSERT INTO t VALUES (0);
         CREATE MATERIALIZED VIEW open AS SELECT 1 / n AS q FROM t;
         CREATE MATERIALIZED VIEW closed AS SELECT 2 / n AS q FROM t;
         CREATE SINK k FROM t WITH (connector = 'blackhole');
         CREATE USER ann; GRANT SELECT ON open TO ann",
    );
    sql.execute("CREATE DATABASE other");
    let ann = Sql::connect(server.config().user("ann")).unwrap();
    assert_eq!(ann.lines("SELECT name FROM freshet.views"), ["open"]);
    // An error row quotes the view's input.
    assert_eq!(ann.lines("SELECT object FROM freshet.errors"), NOTHING);
    sql.execute("GRANT SELECT ON t TO ann");
    assert_eq!(ann.lines("SELECT object FROM freshet.errors"), ["open"]);
    assert_eq!(ann.lines("SELECT name FROM freshet.sinks"), NOTHING);
    for statement in ["ALTER SINK k PAUSE", "VALIDATE SINK k"] {
        refused(&ann, statement, "42501");
    }
    let elsewhere = Sql::connect(server.config().dbname("other")).unwrap();
    assert_eq!(elsewhere.lines("SELECT name FROM freshet.views"), NOTHING);
}
