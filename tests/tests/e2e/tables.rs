//! Writes to tables where PostgreSQL is no guide: overwrites, errors in views, races and kills.

use std::sync::atomic::{AtomicI32, Ordering};
use std::thread;

use freshet_tests::{Server, wait_until};

use crate::support::{NOTHING, TINY_MEMORY, assert_mentions, refused, restart, start, values};

#[test]
fn a_duplicate_key_overwrites() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE stock (shop int, item text, amount int, PRIMARY KEY (shop, item))");
    sql.execute("CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n, sum(amount) FROM stock");
    sql.execute("INSERT INTO stock VALUES (1, 'tea', 1), (1, 'jam', 2), (1, 'tea', 4)");
    assert_eq!(sql.lines("SELECT * FROM total"), ["2|6"]);
    sql.execute("INSERT INTO stock VALUES (1, 'jam', 8), (2, 'jam', 16)");
    sql.execute("FLUSH");
    assert_eq!(
        sql.lines("SELECT * FROM stock ORDER BY amount"),
        ["1|tea|4", "1|jam|8", "2|jam|16"]
    );
    assert_eq!(sql.lines("SELECT * FROM total"), ["3|28"]);
}

#[test]
fn a_table_without_a_key_keeps_duplicates_across_a_restart() {
    let (mut server, sql) = start();
    sql.execute("CREATE TABLE log (line text) APPEND ONLY");
    sql.execute("INSERT INTO log VALUES ('a'), ('a')");
    let sql = restart(&mut server, 3);
    sql.execute("INSERT INTO log VALUES ('a')");
    for change in ["DELETE FROM log", "UPDATE log SET line = 'b'"] {
        assert_mentions(sql.error(change), "\"log\"");
    }
    assert_eq!(sql.lines("SELECT * FROM log"), ["a"; 3]);
}

#[test]
fn a_failing_expression_in_a_view_gives_null_and_an_error_row() {
    let (mut server, sql) = start();
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, divisor int)");
    sql.execute("INSERT INTO t VALUES (1, 5), (2, 0)");
    let query = "SELECT id, 10 / divisor AS share FROM t";
    refused(&sql, query, "22012");
    sql.execute(&format!("CREATE MATERIALIZED VIEW shares AS {query}"));
    sql.execute("INSERT INTO t VALUES (3, 0)");
    assert_eq!(sql.lines("SELECT * FROM shares ORDER BY id"), ["1|2", "2|NULL", "3|NULL"]);
    let errors = "SELECT object, kind, message FROM freshet.errors";
    assert_eq!(sql.lines(errors), ["shares|expression|division by zero"; 2]);

    // Taking a failed row back is no new failure.
    let sql = restart(&mut server, 3);
    sql.execute("UPDATE t SET divisor = 2 WHERE id = 2");
    sql.execute("DELETE FROM t WHERE id = 3");
    assert_eq!(sql.lines("SELECT * FROM shares ORDER BY id"), ["1|2", "2|5"]);
    assert_eq!(sql.lines("SELECT status, errors FROM freshet.views"), ["running|2"]);
    sql.execute("DROP MATERIALIZED VIEW shares");
    assert_eq!(sql.lines(errors), NOTHING);
}

#[test]
fn concurrent_updates_of_one_row_are_never_lost() {
    let (server, sql) = start();
    sql.execute("CREATE TABLE keyed (id int PRIMARY KEY, n int); CREATE TABLE keyless (n int)");
    sql.execute("INSERT INTO keyed VALUES (1, 0); INSERT INTO keyless VALUES (0)");
    sql.execute(
        "CREATE MATERIALIZED VIEW pair AS SELECT a.n AS a, b.n AS b FROM keyed a, keyless b",
    );
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                let writer = server.client();
                for _ in 0..25 {
                    assert_eq!(writer.execute("UPDATE keyed SET n = n + 1 WHERE id = 1"), 1);
                    assert_eq!(writer.execute("UPDATE keyless SET n = n + 1"), 1);
                }
            });
        }
    });
    assert_eq!(sql.lines("SELECT * FROM keyed, keyless, pair"), ["1|150|150|150|150"]);
}

#[test]
fn a_select_sees_every_table_and_view_at_one_instant() {
    let (server, sql) = start();
    sql.execute(
        "CREATE TABLE t (n int);
         CREATE MATERIALIZED VIEW groups AS SELECT n % 7 AS k, count(*) AS n FROM t GROUP BY 1;
         CREATE MATERIALIZED VIEW total AS SELECT coalesce(sum(n), 0) AS n FROM groups",
    );
    let writer = server.client();
    let writing = thread::spawn(move || {
        for _ in 0..100 {
            writer.execute("INSERT INTO t VALUES (1), (2), (3), (4), (5)");
        }
    });
    let agree = "SELECT a.n = b.n AND a.n % 5 = 0 FROM total a, (SELECT count(*) AS n FROM t) b";
    while !writing.is_finished() {
        assert_eq!(sql.value(agree), "t");
    }
    writing.join().unwrap();
    assert_eq!(sql.value("SELECT n FROM total"), "500");
}

#[test]
fn an_acknowledged_write_survives_a_kill_and_no_write_is_half_kept() {
    let (mut server, mut sql) = start();
    sql.execute("CREATE TABLE t (batch int, part int)");
    sql.execute("CREATE MATERIALIZED VIEW sizes AS SELECT batch, count(*) AS n FROM t GROUP BY 1");
    let mut kept = 0;
    for round in 1..=6 {
        let acknowledged = AtomicI32::new(kept);
        thread::scope(|scope| {
            scope.spawn(|| {
                for batch in kept + 1.. {
                    let rows = values(0..20, |part| format!("{batch}, {part}"));
                    if sql.attempt(&format!("INSERT INTO t VALUES {rows}")).is_err() {
                        break;
                    }
                    acknowledged.store(batch, Ordering::SeqCst);
                }
            });
            wait_until("writes", || acknowledged.load(Ordering::SeqCst) >= kept + 3 * round);
            server.kill();
        });
        sql = restart(&mut server, round as usize % 3 + 1);
        kept = sql.value("SELECT max(batch) FROM t").parse().unwrap();
        assert!(matches!(kept - acknowledged.into_inner(), 0 | 1));
        let sizes = sql.lines("SELECT count(*), min(n), max(n) FROM sizes");
        assert_eq!(sizes, [format!("{kept}|20|20")]);
    }
}

#[test]
fn a_view_created_during_writes_equals_its_query() {
    let server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let (sql, writer) = (server.client(), server.client());
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, parent int, padding text)");
    let rows = values(0..4_000, |id| format!("{id}, {}, '{id:0150}'", id / 3));
    sql.execute(&format!("INSERT INTO t VALUES {rows}"));
    let query = "SELECT a.id % 10 AS digit, count(b.id) AS children, max(b.padding) AS last
                 FROM t a LEFT JOIN t b ON b.parent = a.id GROUP BY 1";
    thread::scope(|scope| {
        let creating =
            scope.spawn(|| sql.execute(&format!("CREATE MATERIALIZED VIEW v AS {query}")));
        for id in (0..).map(|step| step * 1_237 % 4_001).take_while(|_| !creating.is_finished()) {
            writer.execute(&format!("INSERT INTO t VALUES ({id}, {}, 'new {id}')", id / 2));
            writer.execute(&format!("DELETE FROM t WHERE id = {}", id + 7));
        }
    });
    assert_eq!(sql.sorted_rows("SELECT * FROM v"), sql.sorted_rows(query));
}
