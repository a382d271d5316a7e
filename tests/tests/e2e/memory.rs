//! A SELECT that outgrows its memory fails alone.

use freshet_tests::Server;

use crate::support::{assert_mentions, refused};

const WIDE_ROWS: &str =
    "(SELECT i, repeat('x', 1000) || i AS s FROM generate_series(1, 1000000000) i)";

#[test]
fn whatever_holds_rows_is_bounded_and_gives_its_memory_back() {
    let server = Server::options().flag("--memory-limit", "32MiB").start();
    let (sql, other) = (server.client(), server.client());
    sql.execute("CREATE TABLE t (a int); CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t");
    let queries = [
        "SELECT * FROM @ a ORDER BY s",
        "SELECT DISTINCT s FROM @ a",
        "SELECT count(DISTINCT s) FROM @ a",
        "SELECT array_agg(s) FROM @ a",
        "SELECT mode() WITHIN GROUP (ORDER BY s) FROM @ a",
        "SELECT DISTINCT ON (i) * FROM @ a",
        "SELECT s, sum(i) OVER () FROM @ a",
        "SELECT count(*) FROM @ a JOIN @ b USING (s)",
        "SELECT count(*) FROM @ a FULL JOIN @ b USING (s)",
        "WITH w AS (SELECT s, random() FROM @ a) SELECT max(s) FROM w UNION ALL SELECT min(s) FROM w",
        "WITH RECURSIVE r AS (SELECT '' AS s UNION SELECT s || repeat('x', 100) FROM r) \
         SELECT count(*) FROM r",
    ];
    for (done, query) in (1..).zip(queries) {
        let error = refused(&sql, &query.replace('@', WIDE_ROWS), "53200");
        assert_mentions(error.hint().unwrap(), "--memory-limit");
        other.execute("INSERT INTO t VALUES (1)");
        assert_eq!(other.value("SELECT * FROM v"), done.to_string());
    }
    let fits = format!("SELECT count(DISTINCT s) FROM (SELECT * FROM {WIDE_ROWS} a LIMIT 1000) b");
    assert_eq!(sql.value(&fits), "1000");
}

#[test]
fn rows_that_only_pass_through_are_not_limited() {
    let server = Server::options().flag("--memory-limit", "32MiB").start();
    let rows = "(SELECT i, repeat('x', 100000) || i AS s FROM generate_series(1, 1000) i)";
    let top = format!("SELECT length(s) FROM (SELECT * FROM {rows} a ORDER BY i DESC LIMIT 1) b");
    assert_eq!(server.client().value(&top), "100004");
}
