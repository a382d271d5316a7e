//! Messages that are gone stop their reader, until a user accepts the gap.

use freshet_tests::Kafka;

use super::notices;
use crate::kafka_source::read;
use crate::support::{
    NOTHING, assert_mentions, flushed, from_topic, ids, refused, restart, start, wait_for_lines,
};

const STATUS: &str = "SELECT status FROM freshet.sources WHERE name = 's'";
const CAUSE: &str = "SELECT last_error FROM freshet.sources WHERE name = 's'";
const GAPS: &str = "SELECT object, location FROM freshet.errors WHERE kind = 'gap' ORDER BY 1, 2";

#[test]
fn offsets_lost_to_retention_are_skipped_only_on_command() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("gap", 1);
    kafka.produce(&topic, 0, ids(0..5));
    let (mut server, sql) = start();
    read(&sql, "s", "id int", &from_topic(kafka, &topic, ""));
    server.kill();
    kafka.produce(&topic, 0, ids(5..10));
    kafka.delete_records(&topic, 0, 8);
    wait_for_lines(&restart(&mut server, 1), STATUS, &["failed"]);

    let sql = restart(&mut server, 2);
    assert_eq!(sql.lines(STATUS), ["failed"]);
    assert_mentions(sql.value(CAUSE), "offsets 5 to 7 of partition 0");
    for statement in ["FLUSH ALL", "VALIDATE SOURCE s"] {
        let error = refused(&sql, statement, "55000");
        assert_mentions(error.hint().unwrap(), "ALTER SOURCE public.s ACCEPT GAP");
    }
    read(&sql, "fresh", "id int", &from_topic(kafka, &topic, ""));
    assert_eq!(sql.lines("SELECT id FROM fresh_rows ORDER BY 1"), ["8", "9"]);
    sql.execute("ALTER SOURCE s RESUME");
    wait_for_lines(&sql, STATUS, &["failed"]);
    assert_eq!(sql.lines(GAPS), NOTHING);

    sql.execute("ALTER SOURCE s ACCEPT GAP");
    assert_mentions(notices(&sql), "offsets 5 to 7 of partition 0");
    assert_eq!(flushed(&sql, "SELECT array_agg(id ORDER BY id) FROM s_rows"), ["{0,1,2,3,4,8,9}"]);
    sql.execute("ALTER SOURCE s ACCEPT GAP");
    assert_mentions(notices(&sql), "has missed no message");
    let sql = restart(&mut server, 1);
    assert_eq!(sql.lines(STATUS), ["running"]);
    assert_eq!(sql.lines(GAPS), ["s|partition 0, offset 5"]);
}

#[test]
fn a_topic_created_again_is_read_from_its_start_beside_the_old_rows() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("reborn", 2);
    kafka.produce(&topic, 0, ids(0..5));
    kafka.produce(&topic, 1, ids(5..7));
    let (mut server, sql) = start();
    read(&sql, "s", "id int", &from_topic(kafka, &topic, ""));
    sql.execute(&format!("CREATE TABLE t (id int) {}; FLUSH ALL", from_topic(kafka, &topic, "")));
    server.kill();
    kafka.delete_topic(&topic);
    kafka.create_topic_named(&topic, 1);
    kafka.produce(&topic, 0, ids(100..109));
    let sql = restart(&mut server, 2);
    wait_for_lines(&sql, "SELECT status FROM freshet.sources", &["failed", "failed"]);
    assert_mentions(sql.value(CAUSE), "was deleted and created again");

    sql.execute("ALTER SOURCE s ACCEPT GAP; ALTER TABLE t ACCEPT GAP; FLUSH ALL");
    let sql = restart(&mut server, 1);
    kafka.produce(&topic, 0, ids([109]));
    for relation in ["s_rows", "t"] {
        let counts = format!("SELECT count(*), count(*) FILTER (WHERE id < 100) FROM {relation}");
        assert_eq!(flushed(&sql, &counts), ["17|7"], "{relation}");
    }
    sql.execute("CREATE MATERIALIZED VIEW later AS SELECT id FROM s");
    assert_eq!(sql.lines("SELECT count(*), min(id) FROM later"), ["10|100"]);
    assert_eq!(sql.lines(GAPS)[..2], ["s|partition 0, offset 5", "s|partition 1, offset 2"]);
}

#[test]
fn a_view_that_reads_for_itself_stops_at_a_gap_of_its_own() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("overtaken", 1);
    kafka.produce(&topic, 0, ids(0..10));
    let (mut server, sql) = start();
    read(&sql, "s", "id int", &from_topic(kafka, &topic, ""));
    sql.execute(
        "ALTER SOURCE s PAUSE; SET BACKGROUND_DDL = true;
         CREATE MATERIALIZED VIEW later AS SELECT id FROM s",
    );
    kafka.delete_records(&topic, 0, 6);
    sql.execute("ALTER SOURCE s RESUME");
    let state = "SELECT status FROM freshet.views WHERE name = 'later'";
    wait_for_lines(&sql, state, &["failed"]);

    let sql = restart(&mut server, 2);
    assert_eq!([sql.value(state), sql.value(STATUS)], ["failed", "running"]);
    let error = refused(&sql, "WAIT", "55000");
    assert_mentions(error.message(), "offsets 0 to 5 of partition 0");
    assert_mentions(error.hint().unwrap(), "ALTER SOURCE public.s ACCEPT GAP");
    sql.execute("ALTER SOURCE s ACCEPT GAP; WAIT");
    kafka.produce(&topic, 0, ids([10]));
    assert_eq!(flushed(&sql, "SELECT array_agg(id ORDER BY id) FROM later"), ["{6,7,8,9,10}"]);
    assert_eq!(sql.value("SELECT count(*) FROM s_rows"), "11");
    assert_eq!(sql.lines(GAPS), ["later|partition 0, offset 0"]);
}
