//! The pipelines in `examples/` that need no broker. Each runs as it is written, through a kill,
//! and PostgreSQL computes what its views should hold from the rows that were generated.

use std::collections::BTreeMap;
use std::fs;

use freshet_tests::{Postgres, Redis, Rows, Server, Sql, wait_for};

use crate::support::{NOTHING, repository, restart, start, statements, wait_for_lines};

/// An example whose source is paused, and a PostgreSQL with the rows that it gave.
struct Example {
    _server: Server,
    sql: Sql,
    postgres: Sql,
}

impl Example {
    /// `columns` are those of `source`, as PostgreSQL declares them.
    fn run(script: &str, source: &str, columns: &str) -> Option<Example> {
        let postgres = Postgres::shared()?.database();
        let (mut server, sql) = start();
        statements(script).iter().for_each(|statement| _ = sql.execute(&statement.text));
        sql.execute(&format!("CREATE MATERIALIZED VIEW given AS SELECT * FROM {source}"));
        let sql = restart(&mut server, 3);
        let count = sql.value("SELECT count(*) FROM given");
        wait_for_lines(&sql, &format!("SELECT count(*) > {count} FROM given"), &["t"]);
        sql.execute(&format!("FLUSH ALL; ALTER SOURCE {source} PAUSE"));
        assert_eq!(sql.lines("SELECT * FROM freshet.errors"), NOTHING);

        let rows = sql.lines("SELECT * FROM given");
        let rows =
            Vec::from_iter(rows.iter().map(|row| format!("('{}')", row.replace('|', "', '"))));
        postgres.execute(&format!(
            "SET TIME ZONE 'UTC'; CREATE TABLE {source} ({columns}); INSERT INTO {source} VALUES {}",
            rows.join(", ")
        ));
        Some(Example { _server: server, sql, postgres })
    }

    /// Asserts that `view` has the rows of PostgreSQL's `query`, and at least `least` of them.
    #[track_caller]
    fn check(&self, view: &str, least: usize, query: &str) {
        let expected = self.postgres.sorted_rows(query);
        assert!(expected.len() >= least, "{view} should have more than {} rows", expected.len());
        assert_eq!(self.sql.sorted_rows(&format!("SELECT * FROM {view}")), expected, "{view}");
    }
}

fn script(name: &str) -> String {
    fs::read_to_string(repository().join("examples").join(name)).unwrap()
}

#[test]
fn the_funnel_has_each_complete_minute() {
    let columns = "visitor int, roll int, step text, clicked_at timestamptz";
    let Some(example) = Example::run(&script("funnel.sql"), "clicks", columns) else { return };
    example.check(
        "funnel",
        9,
        "WITH firsts AS (
             SELECT date_trunc('minute', clicked_at) AS minute, visitor, step, min(clicked_at) AS at
             FROM clicks GROUP BY 1, 2, 3)
         SELECT minute, count(v.at), count(c.at), count(p.at)
         FROM (SELECT DISTINCT minute, visitor FROM firsts) seen
         LEFT JOIN LATERAL (SELECT at FROM firsts f WHERE (f.minute, f.visitor, f.step) =
             (seen.minute, seen.visitor, 'view')) v ON true
         LEFT JOIN LATERAL (SELECT at FROM firsts f WHERE (f.minute, f.visitor, f.step) =
             (seen.minute, seen.visitor, 'cart') AND f.at > v.at) c ON true
         LEFT JOIN LATERAL (SELECT at FROM firsts f WHERE (f.minute, f.visitor, f.step) =
             (seen.minute, seen.visitor, 'pay') AND f.at > c.at) p ON true
         WHERE minute + interval '1 minute' <= (SELECT max(clicked_at) - interval '5s' FROM clicks)
         GROUP BY minute",
    );
}

#[test]
fn the_leaderboard_reaches_redis_and_each_complete_minute_has_a_winner() {
    let Some(redis) = Redis::start() else { return };
    let script = script("leaderboard.sql").replace("redis://localhost:6379", &redis.url());
    assert!(script.contains(&redis.url()), "the example names another Redis");
    let columns = "player int, points int, ended_at timestamptz";
    let Some(example) = Example::run(&script, "rounds", columns) else { return };
    let best = "SELECT player, sum(points) FROM rounds GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10";
    example.check("top_players", 10, best);
    let expected = example.postgres.lines(best).into_iter();
    let expected: BTreeMap<_, _> = expected
        .map(|line| line.split_once('|').map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap())
        .collect();
    wait_for("the ten best in Redis", || {
        let set: BTreeMap<String, String> = redis.query("ZRANGE leaderboard 0 -1 WITHSCORES");
        (set == expected).then_some(())
    });
    example.check(
        "winners",
        4,
        "SELECT DISTINCT ON (minute) minute, player, sum(points)
         FROM rounds, date_trunc('minute', ended_at) AS minute
         WHERE minute + interval '1 minute' <= (SELECT max(ended_at) - interval '2s' FROM rounds)
         GROUP BY minute, player ORDER BY minute, 3 DESC, player",
    );
}

#[test]
fn the_fraud_rules_see_a_sliding_hour() {
    let columns = "card int, amount numeric, roll int, is_abroad boolean, paid_at timestamptz";
    let Some(example) = Example::run(&script("fraud.sql"), "payments", columns) else { return };
    let Example { sql, postgres, .. } = &example;
    example.check(
        "overspending",
        10,
        "SELECT this.card, this.paid_at, this.amount, sum(earlier.amount)
         FROM payments this JOIN payments earlier ON earlier.card = this.card
              AND earlier.paid_at BETWEEN this.paid_at - interval '1 hour' AND this.paid_at
         WHERE this.paid_at < (SELECT max(paid_at) - interval '10s' FROM payments)
         GROUP BY this.ctid, 1, 2, 3 HAVING sum(earlier.amount) > 1500",
    );
    example.check(
        "impossible_trips",
        10,
        "SELECT card, home.paid_at, abroad.paid_at FROM payments home JOIN payments abroad USING (card)
         WHERE abroad.is_abroad AND NOT home.is_abroad
           AND abroad.paid_at - home.paid_at BETWEEN interval '0' AND interval '5 minutes'",
    );

    // Though no payment arrives, the oldest one leaves.
    let oldest = sql.value("SELECT min(since) FROM last_hour");
    wait_for_lines(sql, &format!("SELECT min(since) > '{oldest}' FROM last_hour"), &["t"]);
    let rows: Rows = sql.sorted_rows("SELECT *, min(since) OVER () FROM last_hour");
    let since = rows[0][4].clone().unwrap();
    let kept = format!(
        "SELECT card, count(*), sum(amount), min(paid_at), '{since}' FROM payments
         WHERE paid_at >= '{since}' GROUP BY card"
    );
    assert_eq!(rows, postgres.sorted_rows(&kept));
    let gone = format!(
        "SELECT max(paid_at) BETWEEN now() - interval '70 minutes' AND now() - interval '1 hour'
         FROM payments WHERE paid_at < '{since}'"
    );
    assert_eq!(postgres.value(&gone), "t");
}
