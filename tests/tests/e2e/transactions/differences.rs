//! What `docs/transactions.md` says that PostgreSQL would not do.

use std::io::Write;

use freshet_tests::Server;

use crate::protocol::transcript::{Transcriber, encode};
use crate::support::{NOTHING, TINY_MEMORY, assert_mentions, start};

#[test]
fn the_second_of_two_conflicting_transactions_fails_whole() {
    let (server, sql) = start();
    let other = server.client();
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE log (a int)");
    for (ours, theirs) in [
        ("UPDATE t SET v = v + 1", "UPDATE t SET v = 7"),
        ("UPDATE t SET v = v", "DELETE FROM t"),
        ("DELETE FROM t", "UPDATE t SET v = 7"),
        ("INSERT INTO t VALUES (1, 2)", "UPDATE t SET v = 7"),
        ("INSERT INTO t VALUES (2, 2)", "INSERT INTO t VALUES (2, 3)"),
        ("INSERT INTO t VALUES (2, 2)", "DROP TABLE t"),
    ] {
        sql.execute("TRUNCATE t; INSERT INTO t VALUES (1, 1)");
        sql.execute(&format!("BEGIN; INSERT INTO log VALUES (1); {ours}"));
        other.execute(theirs);
        assert_eq!(sql.error("COMMIT").code().code(), "40001", "{ours}; {theirs}");
        assert_eq!(sql.lines("SELECT * FROM log"), NOTHING);
    }
}

#[test]
fn a_tables_own_conflict_action_holds_within_a_transaction() {
    let (_server, sql) = start();
    for (clause, expected) in [
        ("", ["1|NULL|2", "2|NULL|0"]),
        ("ON CONFLICT DO NOTHING", ["1|a|1", "2|b|1"]),
        ("ON CONFLICT DO UPDATE IF NOT NULL", ["1|a|2", "2|b|0"]),
        ("ON CONFLICT DO UPDATE FULL WITH VERSION COLUMN (n)", ["1|NULL|2", "2|b|1"]),
        ("APPEND ONLY", ["1|a|1", "2|b|1"]),
    ] {
        sql.execute(&format!("CREATE TABLE t (id int PRIMARY KEY, name text, n int) {clause}"));
        sql.execute("INSERT INTO t VALUES (1, 'a', 1)");
        sql.execute("BEGIN; INSERT INTO t VALUES (2, 'b', 1)");
        sql.execute("INSERT INTO t VALUES (1, NULL, 2), (2, NULL, 0)");
        for ending in ["COMMIT", "DROP TABLE t"] {
            assert_eq!(sql.lines("SELECT * FROM t ORDER BY id"), expected, "{clause}");
            sql.execute(ending);
        }
    }
}

#[test]
fn rollback_names_the_ddl_that_stays_and_no_row_leaks() {
    let (server, sql) = start();
    sql.execute("CREATE TABLE t (a int)");
    sql.execute("BEGIN; INSERT INTO t VALUES (1); CREATE TABLE u AS SELECT * FROM t");
    sql.execute("SAVEPOINT s");
    assert_eq!(sql.error("ALTER TABLE t ADD b int NOT NULL").code().code(), "23502");
    sql.execute("ROLLBACK TO s; ALTER TABLE t RENAME TO v");
    let both = "SELECT * FROM u UNION ALL SELECT * FROM v";
    assert_eq!(sql.lines(both), ["1", "1"]);
    assert_eq!(server.client().lines(both), NOTHING);
    sql.execute("ROLLBACK");
    let [warning] = &sql.take_notices()[..] else { panic!("expected one warning") };
    assert_eq!(warning.severity(), "WARNING");
    assert_eq!(warning.message(), "rollback does not undo CREATE TABLE u, ALTER TABLE t");
    assert_eq!(sql.lines(both), NOTHING);
}

#[test]
fn views_show_a_transactions_writes_once_it_commits() {
    let (mut server, sql) = start();
    sql.execute("CREATE TABLE t (a int); INSERT INTO t VALUES (1)");
    sql.execute("BEGIN; INSERT INTO t VALUES (2)");
    sql.execute("CREATE MATERIALIZED VIEW v AS SELECT array_agg(a ORDER BY a) FROM t");
    assert_eq!(sql.value("SELECT * FROM v"), "{1}");
    assert_mentions(sql.take_notices()[0].message(), "only after COMMIT");
    assert_eq!(sql.value("COMMIT; SELECT * FROM v"), "{1,2}");
    assert_eq!(sql.value("INSERT INTO t VALUES (3); SELECT * FROM v"), "{1,2,3}");
    sql.execute("BEGIN; INSERT INTO t VALUES (4)");
    server.kill();
    server.restart();
    assert_eq!(server.client().value("SELECT * FROM v"), "{1,2,3}");
}

#[test]
fn a_later_index_does_not_stand_in_for_the_snapshot() {
    let (server, sql) = start();
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)");
    sql.execute("PREPARE p AS SELECT id FROM t WHERE v = 1; BEGIN; EXECUTE p");
    let other = server.client();
    other.execute("INSERT INTO t VALUES (2, 1)");
    other.execute("CREATE INDEX ON t (v)");
    assert_eq!(sql.lines("EXECUTE p"), ["1"]);
    assert_eq!(sql.lines("COMMIT; EXECUTE p"), ["1", "2"]);
}

#[test]
fn the_isolation_level_is_the_one_that_is_given() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE t (a int)");
    sql.execute("BEGIN ISOLATION LEVEL READ COMMITTED");
    assert_eq!(sql.value("SHOW transaction_isolation"), "repeatable read");
    sql.execute("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT * FROM t");
    assert_mentions(sql.error("INSERT INTO t VALUES (1)").message(), "SERIALIZABLE");
}

#[test]
fn a_transaction_is_bounded_in_size_and_in_idleness() {
    let server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let mut client = Transcriber::to(&server);
    client.say("CREATE TABLE t (a text)");
    let answers =
        client.say("BEGIN; INSERT INTO t SELECT repeat('x', 9000) FROM generate_series(1, 1000)");
    assert_eq!(answers[1..], ["E ERROR 53200 transaction has written too much", "Z E"]);
    client.say(
        "ROLLBACK; SET idle_in_transaction_session_timeout = 50; BEGIN; INSERT INTO t VALUES ('')",
    );
    assert_mentions(client.answer().unwrap(), "FATAL 25P03");
    assert_eq!(client.answer(), None);
    assert_eq!(server.client().lines("SELECT * FROM t"), NOTHING);
}

/// This many would not end if each statement's cost grew with those before it.
#[test]
fn a_transaction_may_have_very_many_statements() {
    const ROWS: usize = 20_000;
    let (server, sql) = start();
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, v int, n int); CREATE INDEX ON t (v)");
    let mut client = Transcriber::to(&server);
    client.say("> P i INSERT INTO t VALUES ($1, $1, 0) | P u UPDATE t SET n = 1 WHERE v = $1 | S");
    let mut writer = client.writer().try_clone().unwrap();
    let sender = std::thread::spawn(move || {
        let rows = (0..ROWS).flat_map(|n| encode(&format!("> B - i {n} | E - | B - u {n} | E -")));
        writer.write_all(&rows.chain(encode("> S")).collect::<Vec<_>>().concat()).unwrap();
    });
    assert_eq!(client.answers(1).len(), 4 * ROWS + 1);
    sender.join().unwrap();
    assert_eq!(sql.value("SELECT sum(n) FROM t"), ROWS.to_string());
}
