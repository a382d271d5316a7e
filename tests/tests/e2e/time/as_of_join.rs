//! ASOF joins, against PostgreSQL's answer to the same question put with LATERAL and LIMIT 1.

use freshet_tests::{Postgres, Server, Sql};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{TINY_MEMORY, assert_mentions, refused, restart, start};

const COMPARISONS: [&str; 4] = [">=", ">", "<=", "<"];

/// A join of `l` and `r`, as Freshet and as PostgreSQL are asked for it.
struct Case {
    ours: String,
    theirs: String,
}

/// Every inequality with both kinds of join, and `others` as the rest of the condition.
fn cases(others: &str) -> Vec<Case> {
    let case = |comparison: &str, kind: &str| {
        let on = format!("{others} AND l.t {comparison} r.t");
        let nearest = if comparison.starts_with('>') { "DESC" } else { "ASC" };
        let columns = "l.id, l.k, l.t, r.id AS partner, r.t AS at, r.v";
        Case {
            ours: format!("SELECT {columns} FROM l ASOF {kind} JOIN r ON {on}"),
            theirs: format!(
                "SELECT {columns} FROM l {kind} JOIN LATERAL \
                 (SELECT * FROM r WHERE {on} ORDER BY r.t {nearest}, r.id LIMIT 1) r ON true"
            ),
        }
    };
    COMPARISONS.iter().flat_map(|by| [case(by, ""), case(by, "LEFT")]).collect()
}

fn create_views(sql: &Sql, cases: &[Case]) {
    for (number, case) in cases.iter().enumerate() {
        sql.execute(&format!("CREATE MATERIALIZED VIEW v{number} AS {}", case.ours));
    }
}

#[track_caller]
fn compare(ours: &Sql, theirs: &Sql, cases: &[Case], step: usize) {
    for (number, case) in cases.iter().enumerate() {
        let expected = theirs.sorted_rows(&case.theirs);
        let view = ours.sorted_rows(&format!("SELECT * FROM v{number}"));
        assert_eq!(view, expected, "step {step}, the view of {}", case.ours);
        assert_eq!(ours.sorted_rows(&case.ours), expected, "step {step}, {}", case.ours);
    }
}

fn below_or_null(random: &mut StdRng, end: i32) -> String {
    if random.random_ratio(1, 12) { "NULL".into() } else { random.random_range(0..end).to_string() }
}

#[test]
fn views_and_queries_agree_with_postgresql_as_both_sides_change() {
    let Some(postgres) = Postgres::shared() else { return };
    let mut server = Server::options().flag("--workers", 3).start();
    let (mut ours, theirs) = (server.client(), postgres.database());
    let mut cases = cases("l.k = r.k");
    cases.extend(self::cases("l.v > 0 AND r.v < 3").into_iter().skip(1).step_by(3));
    for table in ["l", "r"] {
        let create = format!("CREATE TABLE {table} (id int PRIMARY KEY, k int, t int, v int)");
        ours.execute(&create);
        theirs.execute(&create);
    }
    create_views(&ours, &cases);
    let (mut random, mut ids) = (StdRng::seed_from_u64(1), 0..);
    for step in 0..30 {
        let mut writes = Vec::new();
        for _ in 0..random.random_range(1..5) {
            let table = ["l", "r"][random.random_range(0..2)];
            let some = format!("id % 5 = {}", random.random_range(0..5));
            writes.push(match random.random_range(0..6) {
                0 => format!("DELETE FROM {table} WHERE {some}"),
                1 => format!("UPDATE {table} SET t = (t * 7 + id) % 20 WHERE {some}"),
                2 => format!("UPDATE {table} SET k = (k + 1) % 3, v = id % 4 WHERE {some}"),
                _ => {
                    let rows = ids.by_ref().take(5).map(|id| {
                        let [k, t, v] = [3, 20, 4].map(|end| below_or_null(&mut random, end));
                        format!("({id}, {k}, {t}, {v})")
                    });
                    format!("INSERT INTO {table} VALUES {}", rows.collect::<Vec<_>>().join(", "))
                }
            });
        }
        let transaction = format!("BEGIN; {}; COMMIT", writes.join("; "));
        ours.execute(&transaction);
        theirs.execute(&transaction);
        if step % 10 == 7 {
            ours = restart(&mut server, 1 + step % 4);
        }
        compare(&ours, &theirs, &cases, step);
    }
}

#[test]
fn long_histories_are_backfilled_and_revised_under_little_memory() {
    let Some(postgres) = Postgres::shared() else { return };
    let server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let (ours, theirs) = (server.client(), postgres.database());
    let both = |statement: &str| _ = [&ours, &theirs].map(|sql| sql.execute(statement));
    for (table, stride) in [("l", 7), ("r", 11)] {
        both(&format!("CREATE TABLE {table} (id int PRIMARY KEY, k int, t int, v int)"));
        both(&format!(
            "INSERT INTO {table} SELECT n, n % 2, n * {stride} % 5000, n FROM generate_series(1, 4000) n"
        ));
    }
    theirs.execute("CREATE INDEX ON r (k, t); ANALYZE");
    let cases: Vec<Case> = cases("l.k = r.k").into_iter().skip(1).step_by(5).collect();
    create_views(&ours, &cases);
    both("DELETE FROM r WHERE t BETWEEN 1000 AND 3000 OR id % 3 = 0");
    both("UPDATE l SET t = t + 500 WHERE id % 4 = 0");
    compare(&ours, &theirs, &cases, 0);
}

#[test]
fn times_and_keys_may_be_expressions_of_any_ordered_type() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE trades (symbol varchar, at timestamp);
         CREATE TABLE quotes (symbol text, day date, price numeric);
         INSERT INTO trades VALUES ('a', '2024-01-02 12:00'), ('b', '2024-01-02 12:00');
         INSERT INTO quotes VALUES ('A', '2024-01-01', 1), ('A', '2024-01-02', 2), ('A', '2024-01-03', 3)",
    );
    let query = "SELECT t.symbol, price, q IS NULL AS lacking FROM trades t ASOF LEFT JOIN quotes q \
                 ON lower(q.symbol) = t.symbol AND q.day <= t.at";
    sql.execute(&format!("CREATE MATERIALIZED VIEW priced AS {query}"));
    for query in [query, "SELECT * FROM priced"] {
        assert_eq!(sql.lines(&format!("{query} ORDER BY 1")), ["a|2|f", "b|NULL|t"]);
    }
    // A condition on the partner drops the pair, and does not look further.
    let cheap = format!("SELECT count(*) FROM ({query}) priced WHERE price < 2");
    assert_eq!(sql.value(&cheap), "0");
}

#[test]
fn what_has_no_nearest_row_is_refused() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE l (k int, t int); CREATE TABLE r (k int, t int)");
    for (join, state, message) in [
        ("JOIN r ON l.k = r.k", "42601", "exactly one inequality"),
        ("JOIN r ON l.t > r.t AND l.k > r.k", "42601", "exactly one inequality"),
        ("JOIN r ON l.t > r.t AND l.k <> r.k", "0A000", "this condition"),
        ("JOIN r ON l.t > r.t AND l.k IN (SELECT 1)", "0A000", "a subquery"),
        ("FULL JOIN r ON l.t > r.t", "0A000", "RIGHT or FULL"),
        ("JOIN LATERAL (SELECT l.k AS t) r ON l.t > r.t", "0A000", "LATERAL"),
    ] {
        let error = refused(&sql, &format!("SELECT * FROM l ASOF {join}"), state);
        assert_mentions(error.message(), message);
    }
    let correlated =
        "SELECT (SELECT count(*) FROM l ASOF JOIN r ON l.t > r.t AND r.k = o.k) FROM l o";
    sql.execute("INSERT INTO l VALUES (1, 5), (2, 5); INSERT INTO r VALUES (1, 4)");
    assert_eq!(sql.lines(&format!("{correlated} ORDER BY 1")), ["0", "2"]);
    refused(&sql, &format!("CREATE MATERIALIZED VIEW v AS {correlated}"), "0A000");
}

#[test]
fn releasing_rows_behind_the_watermarks_changes_no_answer() {
    let Some(postgres) = Postgres::shared() else { return };
    let mut server = Server::options().flag("--workers", 3).start();
    let (mut ours, theirs) = (server.client(), postgres.database());
    for table in ["l", "r"] {
        let columns = format!("CREATE TABLE {table} (id int PRIMARY KEY, k int, t int, v int");
        ours.execute(&format!("{columns}, WATERMARK FOR t AS t - 10) APPEND ONLY"));
        theirs.execute(&format!("{columns})"));
    }
    let cases = cases("l.k = r.k");
    create_views(&ours, &cases);
    let plan = ours.lines(&format!("EXPLAIN CREATE MATERIALIZED VIEW v AS {}", cases[0].ours));
    assert_mentions(plan.join("\n"), "watermark");
    let (mut random, mut ids, mut clocks) = (StdRng::seed_from_u64(3), 0.., [0, 0]);
    for step in 0..40 {
        // Each side runs at its own pace, and is out of order by as much as it may be.
        let side = random.random_range(0..2);
        clocks[side] += random.random_range(0..8);
        let rows = ids.by_ref().take(6).map(|id| {
            let (k, t) = (step / 10 + random.random_range(0..3), random.random_range(0..=10));
            format!("({id}, {k}, {}, 0)", clocks[side] + t)
        });
        let rows = rows.collect::<Vec<_>>().join(", ");
        let insert = format!("INSERT INTO {} VALUES {rows}", ["l", "r"][side]);
        ours.execute(&insert);
        theirs.execute(&insert);
        if step % 10 == 7 {
            ours = restart(&mut server, 1 + step % 4);
        }
        compare(&ours, &theirs, &cases, step);
    }
}
