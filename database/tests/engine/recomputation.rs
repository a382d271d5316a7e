//! Every operator against recomputation, under seeded inserts, updates, deletes and restarts.
//!
//! `FRESHET_TEST_SEEDS=n` runs each test with n seeds rather than one.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::cases::{CASES, Case};
use crate::harness::{CRAMPED, Harness, ROOMY, connect, run, wait_until};
use crate::model::{SCHEMA, Tables, as_text};

fn seeds(first: u64) -> impl Iterator<Item = (u64, StdRng)> {
    let count = std::env::var("FRESHET_TEST_SEEDS").map_or(1, |count| count.parse().unwrap());
    (0..count).map(move |n| first + 100 * n).map(|seed| (seed, StdRng::seed_from_u64(seed)))
}

fn create(case: &Case) -> String {
    format!("CREATE MATERIALIZED VIEW {} AS {}", case.name, case.sql)
}

fn check_views(harness: &mut Harness, tables: &Tables, when: &str) {
    for case in CASES {
        let actual = harness.rows(&format!("SELECT * FROM {}", case.name));
        assert!(actual == as_text((case.answer)(tables)), "view {} is wrong {when}", case.name);
    }
}

fn check_queries(harness: &mut Harness, tables: &Tables, when: &str) {
    for case in CASES {
        let actual = harness.rows(case.sql);
        assert!(actual == as_text((case.answer)(tables)), "query {} is wrong {when}", case.name);
    }
}

/// Runs 40 changes under each number of workers, with a restart between them.
fn check_changes(first_seed: u64, workers: &[usize], memory: u64) {
    for (seed, mut random) in seeds(first_seed) {
        let (mut harness, mut tables) = (Harness::new(workers[0], memory), Tables::default());
        harness.rows(SCHEMA);
        CASES.iter().for_each(|case| drop(harness.rows(&create(case))));
        check_views(&mut harness, &tables, "when empty");
        for (run, &workers) in workers.iter().enumerate() {
            if run > 0 {
                harness.restart(workers, memory);
            }
            for step in 0..40 {
                let change = tables.change(&mut random);
                harness.rows(&change);
                let when = format!("with seed {seed} at {run}.{step}, after {change:.200}");
                check_views(&mut harness, &tables, &when);
                if step % 10 == 9 {
                    check_queries(&mut harness, &tables, &when);
                }
            }
        }
        assert_eq!(harness.value("SELECT count(*) FROM freshet.errors"), "0");
    }
}

#[test]
fn one_worker() {
    check_changes(1, &[1, 1], ROOMY);
}

#[test]
fn three_workers() {
    check_changes(2, &[3, 3], ROOMY);
}

#[test]
fn evicting_caches_and_changing_workers() {
    check_changes(3, &[3, 1, 2], CRAMPED);
}

/// Each backfill takes many epochs, so live changes fall before, on and after its cursor.
#[test]
fn backfills_beside_live_changes() {
    for (seed, mut random) in seeds(4) {
        let (mut harness, mut tables) = (Harness::new(3, CRAMPED), Tables::default());
        harness.rows(SCHEMA);
        (0..40).for_each(|_| drop(harness.rows(&tables.change(&mut random))));
        let mut creator = connect(&harness.database);
        std::thread::scope(|scope| {
            let creating = scope.spawn(|| {
                CASES.iter().for_each(|case| drop(run(&mut creator, &create(case)).unwrap()));
            });
            while !creating.is_finished() {
                let change = tables.change(&mut random);
                // Nothing ever leaves that table, so it would slow the test without bound.
                if tables.log.len() > 100 && change.contains("INTO log") {
                    tables.log.truncate(harness.value("SELECT count(*) FROM log").parse().unwrap());
                } else {
                    harness.rows(&change);
                }
            }
        });
        check_views(&mut harness, &tables, &format!("with seed {seed}"));
    }
}

fn fill_numbers(harness: &mut Harness, count: usize) {
    let values: Vec<_> = (1..=count).map(|n| format!("({n})")).collect();
    harness.rows(&format!(
        "CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES {}",
        values.join(",")
    ));
}

#[test]
fn a_backfill_resumes_after_a_restart() {
    let mut harness = Harness::new(2, CRAMPED);
    fill_numbers(&mut harness, 4000);
    let mut creator = connect(&harness.database);
    let creating = std::thread::spawn(move || {
        run(&mut creator, "CREATE MATERIALIZED VIEW total AS SELECT count(*), sum(n) FROM t")
    });
    wait_until("it has begun", || {
        !harness.rows("SELECT 1 FROM freshet.jobs WHERE rows_done > 0").is_empty()
    });
    harness.restart(3, CRAMPED);
    assert_eq!(creating.join().unwrap().unwrap_err().state.code(), "57P01");
    wait_until("it has ended", || harness.rows("SELECT 1 FROM freshet.jobs").is_empty());
    assert_eq!(harness.value("SELECT count || ' ' || sum FROM total"), "4000 8002000");
}

/// Money moves between accounts from several sessions at once. No update may be lost, and no
/// read may see a view and its table at different instants.
#[test]
fn every_read_is_of_one_instant() {
    let mut harness = Harness::new(3, ROOMY);
    harness.rows(
        "CREATE TABLE accounts (id int PRIMARY KEY, balance int, moves int);
         INSERT INTO accounts VALUES (0, 0, 0), (1, 0, 0), (2, 0, 0);
         CREATE MATERIALIZED VIEW parts AS SELECT id % 2 p, sum(balance) b, sum(moves) m FROM accounts GROUP BY 1;
         CREATE MATERIALIZED VIEW total AS SELECT sum(b) b, sum(m) m FROM parts",
    );
    let (done, mut reader) = (AtomicBool::new(false), connect(&harness.database));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                let sql = "SELECT b, m - n FROM total, (SELECT sum(moves) n FROM accounts) t";
                assert_eq!(run(&mut reader, sql).unwrap(), [[Some("0".into()), Some("0".into())]]);
            }
        });
        let writers = [0, 1, 2].map(|from| {
            let mut session = connect(&harness.database);
            let sql = format!(
                "UPDATE accounts SET balance = balance + CASE id WHEN {from} THEN -7 ELSE 7 END,
                 moves = moves + 1 WHERE id IN ({from}, {})",
                (from + 1) % 3
            );
            scope.spawn(move || (0..30).for_each(|_| drop(run(&mut session, &sql).unwrap())))
        });
        let outcomes = writers.map(|writer| writer.join());
        done.store(true, Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    assert_eq!(harness.value("SELECT m FROM total"), "180");
}

/// Epochs large enough to be clustered, and to fill an exchange, with views dropped in between.
#[test]
fn large_epochs_keep_each_keys_order() {
    let mut harness = Harness::new(3, ROOMY);
    fill_numbers(&mut harness, 200);
    harness.rows(
        "CREATE TABLE events (k int, n int, padding text);
         CREATE MATERIALIZED VIEW lists AS SELECT t.n, jsonb_agg(e.n) l, max(padding)
         FROM t LEFT JOIN events e ON e.k = t.n GROUP BY t.n",
    );
    let padding = "x".repeat(100);
    for round in 0..2 {
        harness
            .rows("CREATE MATERIALIZED VIEW doomed AS SELECT k, count(*) FROM events GROUP BY k");
        let mut dropper = connect(&harness.database);
        let dropping =
            std::thread::spawn(move || run(&mut dropper, "DROP MATERIALIZED VIEW doomed"));
        harness.rows(&format!(
            "INSERT INTO events SELECT a.n, b.n + 200 * {round}, '{padding}' FROM t a, t b ORDER BY 2, 1"
        ));
        dropping.join().unwrap().unwrap();
    }
    let numbers: Vec<_> = (1..=400).map(|n| n.to_string()).collect();
    let expected = [Some(format!("[{}]", numbers.join(", "))), Some("200".to_owned())];
    assert_eq!(harness.rows("SELECT l, count(*) FROM lists GROUP BY l"), [expected]);
}
