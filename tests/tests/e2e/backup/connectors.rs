//! Sources and sinks after a restore, whose other ends have gone on since the backup.

use freshet_tests::{Kafka, Postgres, Record, Redis, Scratch, wait_for, wait_until};

use super::{back_up, restore, serve};
use crate::kafka_sink::into_topic;
use crate::support::{assert_mentions, flushed, from_topic, ids, into_redis, start};

const STATUSES: &str = "SELECT name, status FROM freshet.sinks ORDER BY name";

#[test]
fn sources_resume_keyed_sinks_resync_and_appending_sinks_wait() {
    let Some((kafka, redis)) = Kafka::shared().zip(Redis::start()) else { return };
    let [input, appended, upserted] =
        ["in", "appended", "upserted"].map(|it| kafka.create_topic(it, 1));
    let sent = |topic| Vec::from_iter(kafka.committed(topic).iter().map(Record::line));
    let ((mut server, sql), scratch) = (start(), Scratch::new("backup"));
    kafka.produce(&input, 0, ids([1, 2]));
    sql.execute(&format!(
        "CREATE TABLE events (id int) APPEND ONLY {};
         CREATE MATERIALIZED VIEW counts AS SELECT id, count(*) AS n FROM events GROUP BY id;
         CREATE SINK keys FROM counts {} FORMAT UPSERT ENCODE TEMPLATE (
             key_format = '{{id}}', value_format = '{{n}}');
         CREATE SINK appends FROM events {} FORMAT PLAIN ENCODE JSON;
         CREATE SINK upserts FROM counts {} FORMAT UPSERT ENCODE JSON; FLUSH ALL",
        from_topic(kafka, &input, ""),
        into_redis(&redis),
        into_topic(kafka.bootstrap(), &appended, ""),
        into_topic(kafka.bootstrap(), &upserted, ""),
    ));
    // A pause waits until what was delivered is on record.
    sql.execute("ALTER SINK appends PAUSE; ALTER SINK appends RESUME");
    let backup = back_up(&sql, &scratch, "backup");
    kafka.produce(&input, 0, ids([3]));
    sql.execute("FLUSH ALL; INSERT INTO events VALUES (1), (9); FLUSH ALL");
    assert_eq!(redis.get("1").as_deref(), Some("2"));
    server.kill();
    // So a source that began again at the start would stop, or count less.
    kafka.delete_records(&input, 0, 2);
    kafka.produce(&input, 0, ids([4]));

    let said = restore(&backup, &scratch.join("data"), &[]).unwrap();
    assert_mentions(&said, "ALTER SINK public.appends RESUME");
    assert_mentions(&said, "sink \"keys\" of database \"dev\": it writes every key again");
    let (_copy, sql) = serve(&scratch.join("data"));
    wait_until("the keys", || redis.get("4").is_some() && redis.get("1").as_deref() == Some("1"));
    assert_eq!(sql.lines(STATUSES)[0], "appends|paused");
    let noted = "SELECT object FROM freshet.errors WHERE kind = 'restore' ORDER BY 1";
    assert_eq!(sql.lines(noted), ["appends", "keys", "upserts"]);
    assert_eq!(sent(&appended).len(), 5);

    sql.execute("ALTER SINK appends RESUME");
    assert_eq!(flushed(&sql, "SELECT * FROM counts ORDER BY id"), ["1|1", "2|1", "3|1", "4|1"]);
    assert_eq!(sent(&appended)[5..], [r#"NULL|{"id":3}"#, r#"NULL|{"id":4}"#]);
    let last = sent(&upserted).into_iter().rfind(|line| line.starts_with(r#"{"id":1}"#));
    assert_eq!(last.unwrap(), r#"{"id":1}|{"id":1,"n":1}"#);
    assert_eq!(redis.get("9").as_deref(), Some("1"), "as the restore has said");
}

#[test]
fn a_paused_copy_leaves_the_original_alone_and_a_slot_that_has_moved_stops_its_source() {
    let Some(postgres) = Postgres::start_with(&["wal_writer_delay=5ms"]) else { return };
    let (pg, (mut server, sql), scratch) = (postgres.database(), start(), Scratch::new("backup"));
    pg.execute(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE log (id int); INSERT INTO t VALUES (1)",
    );
    let (port, database) = (postgres.port(), pg.config().get_dbname().unwrap());
    sql.execute(&format!(
        "CREATE SOURCE pg WITH (connector = 'postgres-cdc', hostname = '127.0.0.1', port = '{port}',
             username = 'postgres', database.name = '{database}');
         CREATE TABLE t (*) FROM pg TABLE 'public.t';
         CREATE SINK log FROM t WITH (connector = 'postgres', host = '127.0.0.1', port = '{port}',
             user = 'postgres', password = '', database = '{database}', table = 'log',
             type = 'append-only', force_append_only = 'true'); FLUSH ALL"
    ));
    let backup = back_up(&sql, &scratch, "backup");

    restore(&backup, &scratch.join("drill"), &["--paused"]).unwrap();
    let (drill, copy) = serve(&scratch.join("drill"));
    pg.execute("INSERT INTO t VALUES (2)");
    let written = pg.value("SELECT pg_current_wal_lsn()");
    assert_eq!(flushed(&sql, "SELECT id FROM t ORDER BY id"), ["1", "2"]);
    assert_eq!(copy.lines("SELECT DISTINCT status FROM freshet.sources"), ["paused"]);
    assert_eq!(
        (copy.lines(STATUSES), copy.value("SELECT id FROM t")),
        (vec!["log|paused".into()], "1".into())
    );
    drop(drill);
    let has_moved = format!("SELECT confirmed_flush_lsn >= '{written}' FROM pg_replication_slots");
    wait_until("the slot to move", || pg.value(&has_moved) == "t");
    server.kill();

    let said = restore(&backup, &scratch.join("data"), &["--allow-repeats"]).unwrap();
    assert_mentions(&said, "ALTER SOURCE public.pg RESYNC");
    assert_mentions(&said, "may send again");
    let (_copy, sql) = serve(&scratch.join("data"));
    let stopped = "SELECT last_error FROM freshet.sources WHERE name = 'pg' AND status = 'failed'";
    assert_mentions(wait_for("the source to stop", || sql.lines(stopped).pop()), "moved on");
    pg.execute("INSERT INTO t VALUES (3)");
    sql.execute("ALTER SOURCE pg RESYNC");
    assert_eq!(flushed(&sql, "SELECT id FROM t ORDER BY id"), ["1", "2", "3"]);
    assert_eq!(pg.lines("SELECT id FROM log ORDER BY id"), ["1", "2", "2", "3"]);
}
