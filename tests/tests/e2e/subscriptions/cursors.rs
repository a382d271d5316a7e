//! What DECLARE and FETCH give.

use std::thread;

use freshet_tests::wait_until;

use super::{TABLE, changes, since, times};
use crate::network::raw::{Raw, query};
use crate::support::{NOTHING, assert_mentions, refused, start};

#[test]
fn each_start_gives_its_rows() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'before')");
    sql.execute("CREATE SUBSCRIPTION s FROM t WITH (retention = '1D')");
    sql.execute("INSERT INTO t VALUES (2, 'a')");
    for (name, start) in [
        ("whole", "FULL"),
        ("plain", ""),
        ("now", "SINCE now()"),
        ("proctime", "SINCE proctime()"),
        ("oldest", "SINCE begin()"),
    ] {
        sql.execute(&format!("DECLARE {name} SUBSCRIPTION CURSOR FOR s {start}"));
    }
    assert_eq!(sql.lines("FETCH NEXT FROM plain"), NOTHING);
    sql.execute("UPDATE t SET v = NULL WHERE id = 2");
    sql.execute("UPDATE t SET v = v");
    sql.execute("DELETE FROM t WHERE id = 1");

    let later = ["2|a|UpdateDelete", "2|NULL|UpdateInsert", "1|before|Delete"];
    assert_eq!(sql.lines("FETCH 2 FROM whole"), ["1|before|Insert|NULL", "2|a|Insert|NULL"]);
    for name in ["whole", "plain", "now", "proctime"] {
        assert_eq!(changes(&sql, &format!("FETCH 9 FROM {name}")), later, "{name}");
        assert_eq!(sql.lines(&format!("FETCH ALL FROM {name}")), NOTHING);
    }
    let [inserted, old, new, deleted] = times(&sql, "FETCH ALL oldest")[..] else { panic!() };
    assert!(inserted < old && old == new && new < deleted);

    sql.execute(&format!("CLOSE ALL; DECLARE c SUBSCRIPTION CURSOR FOR s SINCE {old}"));
    assert_eq!(sql.execute("MOVE 1 FROM c"), 1);
    assert_eq!(since(&sql), old, "half of that commit is left");
    assert_eq!(changes(&sql, "FETCH c"), later[1..2]);
    assert_eq!(since(&sql), deleted);
    sql.execute(&format!("CLOSE c; DECLARE c SUBSCRIPTION CURSOR FOR s SINCE {old} + 1"));
    assert_eq!(changes(&sql, "FETCH ALL c"), later[2..]);
    assert_eq!(since(&sql), deleted + 1);
}

#[test]
fn a_cursor_sees_commits_and_outlasts_transactions() {
    let (server, sql) = start();
    sql.execute(TABLE);
    sql.execute("BEGIN; INSERT INTO t VALUES (1, 'undone'); SAVEPOINT p");
    sql.execute("DECLARE c SUBSCRIPTION CURSOR FOR s FULL; DECLARE q CURSOR FOR SELECT 1");
    assert_eq!(sql.lines("SHOW CURSORS"), ["q"]);
    assert_eq!(changes(&sql, "SHOW SUBSCRIPTION CURSORS"), ["c|s|snapshot"]);
    server.client().execute("INSERT INTO t VALUES (2, 'kept')");
    assert_eq!(changes(&sql, "FETCH ALL c"), ["2|kept|Insert"]);
    sql.execute("ROLLBACK TO p; ROLLBACK");
    assert_eq!(changes(&sql, "SHOW SUBSCRIPTION CURSORS"), ["c|s|changes"]);
    assert_eq!(changes(&sql, "INSERT INTO t VALUES (3, 'own'); FETCH ALL c"), ["3|own|Insert"]);
    refused(&sql, "DECLARE c CURSOR WITH HOLD FOR SELECT 1", "42P03");
    refused(&sql, "FETCH PRIOR c", "55000");
    sql.execute("DISCARD ALL");
    refused(&sql, "FETCH c", "34000");
}

#[test]
fn a_fetch_waits_for_a_first_row_a_cancel_or_its_timeout() {
    let (server, sql) = start();
    sql.execute(TABLE);
    sql.execute("DECLARE c SUBSCRIPTION CURSOR FOR s");
    assert_eq!(sql.lines("FETCH c WITH (timeout = '20 ms')"), NOTHING);
    let (wait, other) = ("FETCH 100 FROM c WITH (timeout = '1 day')", server.client());
    sql.execute("SET statement_timeout = 50");
    refused(&sql, wait, "57014");
    sql.execute("RESET statement_timeout");
    thread::scope(|scope| {
        let fetch = scope.spawn(|| refused(&sql, wait, "57014"));
        wait_until("the cancel", || {
            sql.cancel();
            fetch.is_finished()
        });
    });

    let mut raw = Raw::beside(&sql);
    raw.query("DECLARE c SUBSCRIPTION CURSOR FOR s");
    raw.send(&query(wait));
    other.execute("INSERT INTO t VALUES (1, 'a')");
    assert_eq!(raw.until("Z").kinds(), "TDCZ");
    assert_eq!(changes(&sql, "FETCH ALL c"), ["1|a|Insert"], "a cancelled wait loses nothing");
    assert_eq!(raw.send(&query(wait)).finish().rest().error('C'), "08006");

    let mut raw = Raw::beside(&sql);
    raw.query("DECLARE c SUBSCRIPTION CURSOR FOR s");
    raw.send(&query(wait));
    other.execute("DROP TABLE t CASCADE");
    assert_eq!(raw.until("Z").error('M'), "subscription \"s\" has been dropped");
}

#[test]
fn a_fetch_that_fails_midway_leaves_no_silent_gap() {
    let (_server, sql) = start();
    sql.execute(TABLE);
    let mut raw = Raw::beside(&sql);
    raw.query("DECLARE c SUBSCRIPTION CURSOR FOR s");
    // More than the sockets hold, so that the server is still sending at the cancel.
    sql.execute("INSERT INTO t SELECT n, repeat('x', 10000) FROM generate_series(1, 3000) n");
    raw.send(&query("FETCH ALL c")).until("D");
    raw.cancel();
    assert_eq!(raw.until("Z").error('C'), "57014");
    assert_eq!(raw.query("FETCH c").error('C'), "24000");
}

#[test]
fn prepared_statements_take_a_time_and_give_binary_rows() {
    let (_server, sql) = start();
    sql.execute(TABLE);
    sql.execute("DECLARE first SUBSCRIPTION CURSOR FOR s");
    sql.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    let (time, client) = (times(&sql, "FETCH first")[0], sql.client());
    let declare = "DECLARE c SUBSCRIPTION CURSOR FOR s SINCE $1";
    sql.block_on(client.execute(declare, &[&time])).unwrap();
    let fetch = sql.block_on(client.prepare("FETCH 1 FROM c WITH (timeout = '1 min')")).unwrap();
    let names = Vec::from_iter(fetch.columns().iter().map(|column| column.name()));
    assert_eq!(names, ["id", "v", "op", "rw_timestamp"]);
    for (id, v) in [(1, "a"), (2, "b")] {
        let row = sql.block_on(client.query_one(&fetch, &[])).unwrap();
        let row: (i32, &str, &str, i64) = (row.get(0), row.get(1), row.get(2), row.get(3));
        assert_eq!(row, (id, v, "Insert", time));
    }
}

#[test]
fn a_cursor_keeps_its_columns_and_a_new_one_has_the_new() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE t (a int, b int); CREATE SUBSCRIPTION s FROM t WITH (retention = '1h')",
    );
    sql.execute("DECLARE old SUBSCRIPTION CURSOR FOR s; INSERT INTO t VALUES (1, 2)");
    sql.execute("ALTER TABLE t ADD c int DEFAULT 7");
    sql.execute("UPDATE t SET c = 8");
    sql.execute("INSERT INTO t VALUES (3, 4, 5)");
    assert_eq!(changes(&sql, "FETCH ALL old"), ["1|2|Insert", "3|4|Insert"]);
    sql.execute("ALTER TABLE t DROP a; DELETE FROM t WHERE b = 4");
    assert_mentions(refused(&sql, "FETCH old", "42703"), "column \"a\"");
    sql.execute("DECLARE new SUBSCRIPTION CURSOR FOR s SINCE begin()");
    assert_eq!(
        changes(&sql, "FETCH ALL new"),
        ["2|7|Insert", "2|7|UpdateDelete", "2|8|UpdateInsert", "4|5|Insert", "4|5|Delete"]
    );
}
