//! TUMBLE, HOP and sessions, against PostgreSQL's answers to the same questions in plain SQL.

use freshet_tests::{Postgres, Server};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{assert_mentions, refused, restart, start};

/// PostgreSQL's form of `HOP(e, column, slide, size, offset)`, with the lengths in seconds.
pub fn hop(column: &str, slide: i32, size: i32, offset: i32) -> String {
    format!(
        "(SELECT e.*, s AS window_start, s + interval '{size} s' AS window_end
          FROM e, generate_series(0, {size} / {slide} - 1) n, LATERAL (SELECT
              date_bin('{slide} s', {column}, timestamp '1970-01-01' + interval '{offset} s')
              - n * interval '{slide} s' AS s) b) e"
    )
}

/// The rows of `e`, each with the number of its session among those of its `k`.
pub fn islands(order: &str, pause: &str) -> String {
    format!(
        "(SELECT *, count(*) FILTER (WHERE starts) OVER (PARTITION BY k ORDER BY {order}) AS island
          FROM (SELECT *, coalesce({pause}, (t IS NULL) <> (lag(t) OVER w IS NULL)) AS starts
                FROM e WINDOW w AS (PARTITION BY k ORDER BY {order})) e) e"
    )
}

/// Queries over `e`, as Freshet and as PostgreSQL are asked them.
fn cases() -> Vec<(String, String)> {
    let mut cases = Vec::new();
    for (from, theirs) in [
        ("TUMBLE(e, t, interval '7 s')", hop("t", 7, 7, 0)),
        ("TUMBLE(e, e.z, '1 minute', '-13 s')", hop("z", 60, 60, -13)),
        ("TUMBLE(e, d, interval '1 month')", hop("d::timestamp", 2_592_000, 2_592_000, 0)),
        ("HOP(e, t, interval '5 s', interval '15 s')", hop("t", 5, 15, 0)),
        ("HOP(e, z, '10 s', '20 s', '23 s')", hop("z", 10, 20, 23)),
    ] {
        // HOP has no window for a row without a time.
        let only = if from.starts_with("HOP") { "WHERE t IS NOT NULL" } else { "" };
        for (select, rest) in
            [("*", ""), ("window_start, e.window_end, k, count(*), max(v)", "GROUP BY 1, 2, 3")]
        {
            let theirs = format!("SELECT {select} FROM {theirs} {only} {rest}");
            cases.push((format!("SELECT {select} FROM {from} {rest}"), theirs));
        }
    }
    for (order, gap, pause) in [
        ("t", "'6 s'", "t - lag(t) OVER w >= interval '6 s'"),
        ("t DESC", "interval '3 s' * 3", "lag(t) OVER w - t >= interval '9 s'"),
        ("t", "'0 s'", "t > lag(t) OVER w"),
    ] {
        let select = "SELECT id, first_value(t) OVER w AS a, last_value(t) OVER w AS b, \
                      count(*) OVER w, sum(v) OVER w FROM";
        let whole = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING";
        cases.push((
            format!(
                "{select} e WINDOW w AS (PARTITION BY k ORDER BY {order} SESSION WITH GAP {gap})"
            ),
            format!(
                "{select} {} WINDOW w AS (PARTITION BY k, island ORDER BY {order} {whole})",
                islands(order, pause)
            ),
        ));
    }
    cases
}

#[test]
fn views_and_queries_agree_with_postgresql_as_rows_come_and_go() {
    let Some(postgres) = Postgres::shared() else { return };
    let mut server = Server::options().flag("--workers", 3).start();
    let (mut ours, theirs, cases) = (server.client(), postgres.database(), cases());
    let create = "SET TIME ZONE 'UTC';
        CREATE TABLE e (id int PRIMARY KEY, k int, v int, t timestamp, z timestamptz, d date)";
    ours.execute(create);
    theirs.execute(create);
    for (number, (query, _)) in cases.iter().enumerate() {
        ours.execute(&format!("CREATE MATERIALIZED VIEW v{number} AS {query}"));
    }
    let (mut random, mut ids) = (StdRng::seed_from_u64(1), 0..);
    for step in 0..20 {
        let some = format!("id % 5 = {}", random.random_range(0..5));
        let rows = ids.by_ref().take(6).map(|id| {
            let (k, n) = (random.random_range(0..2), random.random_range(-80..80));
            let n = if n % 20 == 0 { "NULL::int".into() } else { n.to_string() };
            let t = format!("timestamp '1970-01-01' + {n} * interval '1 s'");
            format!("({id}, {k}, {id} % 7, {t}, {t}, date '1970-01-01' + {n})")
        });
        let insert = format!("INSERT INTO e VALUES {}", rows.collect::<Vec<_>>().join(", "));
        let write = match step % 4 {
            1 => format!("DELETE FROM e WHERE {some}; {insert}"),
            3 => format!("UPDATE e SET t = t + id % 9 * interval '1 s' WHERE {some}"),
            _ => insert,
        };
        ours.execute(&write);
        theirs.execute(&write);
        if step % 10 == 7 {
            ours = restart(&mut server, 1 + step % 4);
        }
        for (number, (query, plain)) in cases.iter().enumerate() {
            let expected = theirs.sorted_rows(plain);
            let view = ours.sorted_rows(&format!("SELECT * FROM v{number}"));
            assert_eq!(view, expected, "step {step}, the view of {query}");
            assert_eq!(ours.sorted_rows(query), expected, "step {step}, {query}");
        }
    }
}

#[test]
fn a_definition_keeps_its_text_and_follows_a_rename() {
    let (_server, sql) = start();
    let query = |table, alias| {
        format!(
            "SELECT count(*) OVER (ORDER BY window_end SESSION WITH GAP '1 h') \
             FROM TUMBLE({table}, t, '1 s'){alias}"
        )
    };
    sql.execute("CREATE TABLE e (t timestamp); INSERT INTO e VALUES ('2024-01-01')");
    sql.execute(&format!("CREATE VIEW v AS {}", query("e", "")));
    sql.execute("ALTER TABLE e RENAME TO f");
    assert_eq!(sql.value("SELECT * FROM v"), "1");
    assert_mentions(&sql.lines("SHOW CREATE VIEW v")[0], query("public.f", " AS e"));
}

#[test]
fn windows_that_make_no_sense_are_refused() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE e (k int, t timestamp, s text)");
    for (from, state, message) in [
        ("TUMBLE(e, t)", "42601", "wrong number of arguments"),
        ("TUMBLE((SELECT 1), t, '1 s')", "42601", "must name a relation"),
        ("TUMBLE(e, t + '1 s', '1 s')", "42601", "must name a column"),
        ("TUMBLE(e, nothing, '1 s')", "42703", "\"nothing\" does not exist"),
        ("TUMBLE(e, k, '1 s')", "42804", "type integer"),
        ("TUMBLE(e, t, 5)", "42804", "must be type interval"),
        ("TUMBLE(e, t, '0 s')", "22023", "greater than zero"),
        ("TUMBLE(e, t, NULL)", "22023", "finite"),
        ("TUMBLE(e, t, '1 s', 'infinity')", "22023", "finite"),
        ("TUMBLE(e, t, '100000000 years')", "22008", "out of range"),
        ("TUMBLE(e, t, random() * interval '1 s')", "22023", "constant"),
        ("HOP(e, t, '-1 s', '1 s')", "22023", "greater than zero"),
        ("HOP(e, t, '2 s', '1 s')", "22023", "whole multiple"),
        ("HOP(e, t, '1 s', '1 day')", "54000", "86400 windows"),
    ] {
        assert_mentions(refused(&sql, &format!("SELECT * FROM {from}"), state).message(), message);
    }
    for (window, state, message) in [
        ("SESSION WITH GAP 1", "42P20", "exactly one ORDER BY"),
        ("ORDER BY s SESSION WITH GAP 1", "0A000", "column type text"),
        ("ORDER BY k SESSION WITH GAP k", "42P10", "must not contain variables"),
        ("ORDER BY k SESSION WITH GAP UNBOUNDED", "42601", "one value"),
    ] {
        let error = refused(&sql, &format!("SELECT count(*) OVER ({window}) FROM e"), state);
        assert_mentions(error.message(), message);
    }
}
