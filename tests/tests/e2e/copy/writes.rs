//! COPY as a statement: its flow of messages, its transaction, and the ways to stop it.

use freshet_tests::{Postgres, Sql};

use crate::network::raw::{Raw, extended, message, query};
use crate::support::{NOTHING, assert_mentions, start};

#[test]
fn messages_flow_as_in_postgresql() {
    let Some(postgres) = Postgres::shared() else { return };
    let (oracle, (_server, sql)) = (postgres.database(), start());
    let data = |text: &str| message(b'd', text);
    let (done, fail, sync) = (message(b'c', ""), message(b'f', "why\0"), message(b'S', ""));
    let (simple, prepared) =
        (query("COPY t FROM STDIN"), extended("COPY t FROM STDIN", &[]).concat());
    let conversations: [&[&[u8]]; 9] = [
        &[&simple, &data("1\n2"), &sync, &message(b'H', ""), &data(""), &data("3\n"), &done],
        &[&simple, &data("4\n"), &fail],
        &[&simple, &data("x\n".repeat(20).as_str()), &data("5\n"), &done],
        &[&prepared, &data("6\n"), &done, &sync],
        &[&prepared, &data("7\n"), &fail, &sync],
        &[&prepared, &data("x\n"), &data("8\n"), &done, &sync],
        &[&query("COPY t FROM STDIN; INSERT INTO t VALUES (1 / 0)"), &data("9\n"), &done],
        &[&query("BEGIN; COPY t FROM STDIN; SELECT * FROM t; ROLLBACK"), &data("10\n"), &done],
        &[&extended("COPY t TO STDOUT", &[]).concat()],
    ];
    let [mut ours, mut theirs] = [&sql, &oracle].map(|sql| {
        sql.execute("CREATE TABLE t (a int PRIMARY KEY)");
        Raw::beside(sql)
    });
    for (number, conversation) in conversations.iter().enumerate() {
        let [ours, theirs] = [&mut ours, &mut theirs].map(|raw| {
            let replies = raw.send(&conversation.concat()).until("Z");
            let rows = raw.query("COPY (SELECT * FROM t ORDER BY a) TO STDOUT");
            (replies.kinds(), replies.error('M'), replies.bodies(b'C').concat(), rows)
        });
        assert_eq!(ours, theirs, "conversation {number}");
    }
    let confused = ours.send(&[simple, data("11\n"), query("SELECT 1")].concat()).rest();
    assert_eq!(confused.error('C'), "08P01");
    assert_eq!(sql.lines("SELECT * FROM t"), ["1", "6", "23"]);
}

#[test]
fn rows_are_completed_and_written_as_by_insert() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE t (id int PRIMARY KEY, gone int, n int, tag uuid DEFAULT gen_random_uuid(),
                         share int GENERATED ALWAYS AS (100 / n) STORED);
         ALTER TABLE t DROP COLUMN gone",
    );
    sql.execute("CREATE TABLE first (id int PRIMARY KEY, n int) ON CONFLICT DO NOTHING");
    sql.execute("CREATE MATERIALIZED VIEW total AS SELECT sum(share) FROM t");
    sql.execute("CREATE VIEW plain AS SELECT id, n FROM first");
    let mut raw = Raw::beside(&sql);
    for table in ["t", "first"] {
        raw.copy_in(&format!("COPY {table} (id, n) FROM STDIN (FREEZE)"), b"1\t1\n2\t2\n1\t4\n", 5);
    }
    assert_eq!(sql.lines("SELECT id, n, share FROM t"), ["1|4|25", "2|2|50"]);
    assert_eq!(sql.value("SELECT count(DISTINCT tag) FROM t"), "2");
    assert_eq!(raw.query("COPY total TO STDOUT").bodies(b'd'), [b"75\n"]);
    assert_eq!(raw.query("COPY plain (n) TO STDOUT").bodies(b'd'), [b"1\n", b"2\n"]);
    let failed = raw.copy_in("COPY t (id, n) FROM STDIN", b"3\t1\n4\t0\n", 100);
    assert_eq!((failed.error('C'), failed.error('W')), ("22012".into(), "COPY t, line 2".into()));
    assert_eq!(raw.query("COPY total FROM STDIN").error('C'), "42809");
}

#[test]
fn a_copy_that_waits_holds_nobody_up_and_shows_nothing_until_it_commits() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE t (a int PRIMARY KEY, b int); INSERT INTO t VALUES (1, 1)");
    let mut raw = Raw::beside(&sql);
    let (rows, done) = (message(b'd', "1\t10\n2\t20\n"), message(b'c', ""));
    raw.send(&query("COPY t FROM STDIN")).until("G");
    raw.send(&rows);
    sql.execute("UPDATE t SET b = 2");
    sql.execute("CREATE INDEX ON t (b)");
    assert_eq!(sql.lines("SELECT * FROM t"), ["1|2"]);
    assert_eq!(raw.send(&done).until("Z").kinds(), "CZ");
    assert_eq!(sql.lines("SELECT * FROM t ORDER BY a"), ["1|10", "2|20"]);

    raw.send(&query("COPY t FROM STDIN")).until("G");
    sql.execute("ALTER TABLE t ADD COLUMN c int");
    let altered = raw.send(&rows).send(&done).until("Z");
    assert_eq!((altered.kinds(), altered.error('C')), ("EZ".into(), "40001".into()));

    raw.copy_in("BEGIN; COPY t (a) FROM STDIN", b"3\n", 1);
    assert_eq!(sql.value("SELECT count(*) FROM t"), "2");
    assert_eq!(raw.query("COPY t TO STDOUT; COMMIT").kinds(), "HdddcCCZ");
    assert_eq!(sql.value("SELECT count(*) FROM t"), "3");
    assert_eq!(
        raw.copy_in("BEGIN READ ONLY; COPY t (a) FROM STDIN", b"4\n", 1).error('C'),
        "25006"
    );
}

#[test]
fn a_copy_can_be_cancelled_timed_out_or_abandoned() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE t (a int)");
    let mut raw = Raw::beside(&sql);
    let row = message(b'd', "1\n");
    raw.send(&query("COPY t FROM STDIN")).until("G");
    raw.send(&row).send(&row[..3]).cancel();
    assert_eq!(raw.until("Z").error('C'), "57014");
    assert_eq!(raw.send(&row[3..]).query("SELECT 1").kinds(), "TDCZ");

    // These rows would never fit in memory, so the first arrives only if they stream.
    let endless = "SELECT a, b FROM generate_series(1, 90000) a, generate_series(1, 90000) b";
    assert_eq!(raw.send(&query(&format!("COPY ({endless}) TO STDOUT"))).until("dZ").kinds(), "Hd");
    raw.cancel();
    assert_eq!(raw.until("Z").error('C'), "57014");

    raw.query("SET statement_timeout = 50");
    assert_mentions(raw.query("COPY t FROM STDIN").error('M'), "statement timeout");
    Raw::beside(&sql).send(&query("COPY t FROM STDIN")).send(&row).finish().rest();
    assert_eq!(sql.lines("SELECT * FROM t"), NOTHING);
}

#[test]
fn privileges_hold_for_copy() {
    let (server, sql) = start();
    sql.execute("CREATE TABLE t (a int PRIMARY KEY, b int); INSERT INTO t VALUES (1, 1)");
    sql.execute("CREATE USER ann");
    let mut ann = Raw::beside(&Sql::connect(server.config().user("ann")).unwrap());
    for statement in ["t TO STDOUT", "(SELECT * FROM t) TO STDOUT", "t FROM STDIN"] {
        assert_eq!(ann.copy_in(&format!("COPY {statement}"), b"", 1).error('C'), "42501");
    }
    sql.execute("GRANT INSERT ON t TO ann");
    assert_eq!(ann.copy_in("COPY t FROM STDIN", b"2\t2\n", 9).kinds(), "GCZ");
    assert_eq!(ann.copy_in("COPY t FROM STDIN", b"3\t3\n1\t9\n", 9).error('C'), "23505");
    assert_eq!(sql.lines("SELECT * FROM t"), ["1|1", "2|2"]);

    // Its keys must be free when it commits, whatever they were when it began.
    for (meanwhile, row, expected) in
        [("INSERT INTO t VALUES (3, 0)", "3\t3\n", "23505"), ("DELETE FROM t", "1\t9\n", "")]
    {
        ann.send(&query("COPY t FROM STDIN")).until("G");
        sql.execute(meanwhile);
        let replies = ann.send(&message(b'd', row)).send(&message(b'c', "")).until("Z");
        assert_eq!(replies.error('C'), expected);
    }
    assert_eq!(sql.lines("SELECT * FROM t"), ["1|9"]);
}
