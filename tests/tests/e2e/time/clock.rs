//! Views that change as time passes, on a server whose system clock the test sets.

use std::fs;

use freshet_tests::{Library, Server, ServerOptions, Sql};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use crate::support::{NOTHING, assert_mentions, refused, start, values, wait_for_lines};

/// 2030-03-27 00:00:00 UTC: a month's end is near, and Berlin's summer time begins on its last day.
pub const START: i64 = 1_900_800_000;
pub const HOUR: i64 = 3600;

/// A system clock that stands still until it is set.
pub struct Clock {
    shim: Library,
    files: TempDir,
}

impl Clock {
    /// `None` on a system other than Linux with glibc.
    pub fn new() -> Option<Clock> {
        if !cfg!(all(target_os = "linux", target_env = "gnu")) {
            eprintln!("left out: a simulated clock needs Linux");
            return None;
        }
        let shim = Library::compile(include_str!("clock.c"));
        let clock = Clock { shim, files: TempDir::new().unwrap() };
        clock.set(0);
        Some(clock)
    }

    pub fn options(&self, workers: usize) -> ServerOptions {
        let (shim, now) = (self.shim.path(), self.files.path().join("now"));
        let options = Server::options().flag("--workers", workers);
        options.env("LD_PRELOAD", shim.display()).env("CLOCK_FILE", now.display())
    }

    /// Sets it to so many seconds after `START`.
    pub fn set(&self, seconds: i64) {
        let next = self.files.path().join("next");
        fs::write(&next, (START + seconds).to_string()).unwrap();
        fs::rename(next, self.files.path().join("now")).unwrap();
    }
}

const QUERIES: &[&str] = &[
    "SELECT * FROM t WHERE at > now() - INTERVAL '5 hours'",
    "SELECT * FROM t WHERE now() - INTERVAL '1 day' <= at AND k > 0",
    "SELECT * FROM t WHERE at < now()",
    "SELECT * FROM t WHERE NOT at + INTERVAL '2 hours' > now()",
    "SELECT * FROM t WHERE at BETWEEN now() - INTERVAL '9 hours' AND now() + INTERVAL '3 hours'",
    "SELECT * FROM t WHERE k = 1 OR at > now() - INTERVAL '7 hours'",
    "SELECT * FROM t WHERE k = 1 OR k = 2 AND at BETWEEN now() - INTERVAL '1 day' AND now()",
    "SELECT * FROM t WHERE at::date = current_date",
    "SELECT * FROM t WHERE at - INTERVAL '30 days' > now() - INTERVAL '1 month'",
    "SELECT * FROM t WHERE at::timestamp >= date_trunc('hour', localtimestamp)",
    "SELECT * FROM t WHERE extract(epoch FROM at) > extract(epoch FROM now()) - 7200",
    "SELECT k, max(at) FROM t GROUP BY k HAVING max(at) > now() + INTERVAL '20 hours'",
    "SELECT at, count(*) FROM t WHERE at > now() - INTERVAL '6 hours' GROUP BY at",
    "SELECT a.id, b.id b FROM t a LEFT JOIN t b ON b.id = a.id + 1 AND b.at > now()",
    "SELECT a.id FROM t a JOIN t b ON b.id = a.id + 1 AND greatest(a.at, b.at) > now()",
    "SELECT id FROM t a WHERE NOT EXISTS (SELECT FROM t WHERE id = a.id + 1 AND at >= now())",
    "SELECT * FROM generate_series('2030-03-27 09:00+00', now(), INTERVAL '5 hours') WITH ORDINALITY",
    "SELECT d, count(id) FROM generate_series('2030-03-25', now(), INTERVAL '1 day') d \
     LEFT JOIN t ON date_trunc('day', at) = d GROUP BY d",
];

#[test]
fn views_of_the_clock_equal_their_queries() {
    let Some(clock) = Clock::new() else { return };
    let mut server = clock.options(2).start();
    let (mut sql, mut random) = (server.client(), StdRng::seed_from_u64(6));
    let zone = "SET TIME ZONE 'Europe/Berlin'";
    sql.execute(&format!("{zone}; CREATE TABLE t (id int PRIMARY KEY, k int, at timestamptz)"));
    let mut hour = 0;
    for step in 0..24 {
        let rows = Vec::from_iter((0..8).map(|_| {
            let at = match random.random_range(0..12) {
                0 => "NULL".to_owned(),
                1 => "'infinity'".to_owned(),
                _ => format!(
                    "to_timestamp({})",
                    START + (hour + random.random_range(-30..30)) * HOUR
                ),
            };
            format!("{}, {}, {at}", random.random_range(0..60), random.random_range(0..4))
        }));
        hour += random.random_range(0..14);
        clock.set(hour * HOUR);
        sql.execute(&format!(
            "INSERT INTO t VALUES {}",
            values(0..8, |at| rows[at as usize].clone())
        ));
        sql.execute(&format!("DELETE FROM t WHERE id % 24 = {step}"));
        if step % 8 == 7 {
            server.restart_with(clock.options(1 + step % 3));
            sql = server.client();
            sql.execute(zone);
        }
        for (view, query) in QUERIES.iter().enumerate().filter(|(view, _)| view % 3 <= step) {
            if view % 3 == step {
                sql.execute(&format!("CREATE MATERIALIZED VIEW v{view} AS {query}"));
            }
            let kept = sql.sorted_rows(&format!("TABLE v{view}"));
            assert_eq!(kept, sql.sorted_rows(query), "{query}, in hour {hour}");
        }
    }
    assert_eq!(sql.lines("SELECT message FROM freshet.errors"), NOTHING);
}

#[test]
fn the_clock_moves_by_itself_and_never_back() {
    let Some(clock) = Clock::new() else { return };
    let mut server = clock.options(2).start();
    let sql = server.client();
    sql.execute(
        "CREATE TABLE t (id int, at timestamptz AS proctime()) APPEND ONLY;
         CREATE MATERIALIZED VIEW recent AS SELECT id FROM t WHERE at > now() - INTERVAL '1 minute';
         INSERT INTO t VALUES (1)",
    );
    assert_eq!(sql.lines("TABLE recent"), ["1"]);
    clock.set(60);
    wait_for_lines(&sql, "TABLE recent", &[]);

    clock.set(-HOUR);
    sql.execute("INSERT INTO t VALUES (2)");
    server.restart_with(clock.options(1));
    let sql = server.client();
    sql.execute("INSERT INTO t VALUES (3)");
    assert_eq!(sql.lines("TABLE recent ORDER BY 1"), ["2", "3"]);
    let arrivals = format!("SELECT extract(epoch FROM at)::bigint - {START} FROM t ORDER BY id");
    assert_eq!(sql.lines(&arrivals), ["0", "60", "60"]);
    clock.set(120);
    wait_for_lines(&sql, "TABLE recent", &[]);
}

#[test]
fn a_window_of_arrival_times_closes_without_further_rows() {
    let Some(clock) = Clock::new() else { return };
    let mut server = clock.options(2).start();
    server.client().execute(
        "CREATE TABLE t (id int, at timestamptz AS proctime()) APPEND ONLY;
         CREATE MATERIALIZED VIEW passed AS SELECT at FROM t;
         CREATE MATERIALIZED VIEW v AS SELECT window_end, count(*) AS n
         FROM TUMBLE(passed, at, INTERVAL '1 minute') GROUP BY 1 EMIT ON WINDOW CLOSE;
         INSERT INTO t VALUES (1), (2)",
    );
    server.restart();
    let sql = server.client();
    assert_eq!(sql.lines("TABLE v"), NOTHING);
    clock.set(60);
    wait_for_lines(&sql, "SELECT n FROM v", &["2"]);
}

/// The contents of the data directory's files.
fn stored_bytes(server: &Server) -> Vec<Vec<u8>> {
    let mut pending = vec![server.data_dir()];
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => files.extend(fs::read(path)),
        }
    }
    files
}

#[test]
fn time_passing_writes_nothing_unless_a_view_needs_it() {
    let Some(clock) = Clock::new() else { return };
    let server = clock.options(1).start();
    let sql = server.client();
    sql.execute(
        "CREATE TABLE t (id int, at timestamptz AS proctime()) APPEND ONLY;
         CREATE MATERIALIZED VIEW latest AS SELECT id, max(at) FROM t GROUP BY id;
         CREATE MATERIALIZED VIEW recent AS SELECT id FROM t WHERE at > now();
         DROP MATERIALIZED VIEW recent; INSERT INTO t VALUES (1)",
    );
    let before = stored_bytes(&server);
    clock.set(HOUR);
    sql.execute("SELECT pg_sleep(2.5)");
    assert!(stored_bytes(&server) == before, "an idle server has written something");
}

#[test]
fn other_uses_of_the_clock_are_refused() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE t (k int, at timestamptz, span interval)");
    for query in [
        "SELECT now() - at FROM t",
        "SELECT * FROM t WHERE at > now() - span",
        "SELECT * FROM t WHERE at <> now()",
        "SELECT * FROM t WHERE at > now() OR at < now() - INTERVAL '1 day'",
        "SELECT count(*) FILTER (WHERE at > now()) FROM t",
        "SELECT a.k FROM t a FULL JOIN t b ON a.k = b.k AND a.at > now()",
        "SELECT * FROM generate_series(now(), '2100-01-01', INTERVAL '1 year')",
    ] {
        let error = refused(&sql, &format!("CREATE MATERIALIZED VIEW v AS {query}"), "0A000");
        assert_mentions(error.hint().unwrap(), "now() - INTERVAL");
    }
    for query in [
        "SELECT * FROM t LIMIT extract(day FROM now())",
        "SELECT * FROM t ORDER BY now() - at LIMIT 1",
    ] {
        let error = sql.error(&format!("CREATE MATERIALIZED VIEW v AS {query}"));
        assert_ne!(error.code().code(), "XX000", "{error}");
    }
    let closing = "SELECT at FROM t WHERE at > now() EMIT ON WINDOW CLOSE";
    refused(&sql, &format!("CREATE MATERIALIZED VIEW v AS {closing}"), "0A000");
    refused(&sql, "CREATE INDEX ON t ((now() - at))", "0A000");
}

#[test]
fn explain_says_whether_a_filter_lets_go_of_old_rows() {
    let (_server, sql) = start();
    sql.execute("SET TIME ZONE 'Europe/Berlin'; CREATE TABLE t (at timestamptz)");
    for (condition, state) in [
        ("at > now() - INTERVAL '1 hour'", "until the bound passes at"),
        ("at > now() - INTERVAL '1 month'", "until the bound passes at"),
        ("extract(hour FROM at) > extract(hour FROM now())", "unbounded"),
        ("at > now() ORDER BY at DESC LIMIT 3", "until its rows leave the temporal filter"),
        ("at < now() ORDER BY at DESC LIMIT 3", "unbounded"),
        ("at > now() OR at < '2000-01-01' ORDER BY at DESC LIMIT 3", "unbounded"),
    ] {
        assert_mentions(explain(&sql, condition), format!("[state: {state}]"));
    }
}

fn explain(sql: &Sql, condition: &str) -> String {
    let query = format!("SELECT * FROM t WHERE {condition}");
    sql.lines(&format!("EXPLAIN CREATE MATERIALIZED VIEW v AS {query}")).join("\n")
}
