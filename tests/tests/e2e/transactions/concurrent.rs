//! Many clients move money between a few accounts, each in its own way.

use std::sync::atomic::{AtomicBool, Ordering};

use freshet_tests::Sql;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::network::raw::Raw;
use crate::support::start;

const ACCOUNTS: usize = 4;
const TRANSFERS: usize = 40;

/// Reads both balances and writes new ones, which loses an update unless conflicts are caught.
fn transfer_in_block(sql: &Sql, from: usize, to: usize, amount: i32) {
    loop {
        sql.execute("BEGIN");
        for (id, change) in [(from, -amount), (to, amount)] {
            assert_eq!(sql.value("SELECT * FROM total"), "0");
            let balance = sql.value(&format!("SELECT balance FROM accounts WHERE id = {id}"));
            sql.execute(&format!(
                "UPDATE accounts SET balance = {balance} + {change} WHERE id = {id}"
            ));
        }
        assert_eq!(sql.value("SELECT sum(balance) FROM accounts"), "0");
        match sql.try_execute("COMMIT") {
            Ok(_) => return,
            Err(error) => assert_eq!(error.code().code(), "40001"),
        }
    }
}

/// Makes transfers, and gives what they add up to for each account.
fn transfer(sql: &Sql, seed: u64) -> [i32; ACCOUNTS] {
    let (mut random, mut changes) = (StdRng::seed_from_u64(seed), [0; ACCOUNTS]);
    for _ in 0..TRANSFERS {
        let (from, amount) = (random.random_range(0..ACCOUNTS), random.random_range(1..100));
        let to = (from + random.random_range(1..ACCOUNTS)) % ACCOUNTS;
        let alone = format!(
            "UPDATE accounts SET balance = balance + CASE id WHEN {to} THEN 1 ELSE -1 END * {amount} \
             WHERE id IN ({from}, {to})"
        );
        match random.random_range(0..3) {
            0 => transfer_in_block(sql, from, to, amount),
            1 => assert_eq!(sql.execute(&alone), 2),
            _ => assert_eq!(sql.block_on(sql.client().execute(&alone, &[])).unwrap(), 2),
        }
        changes[from] -= amount;
        changes[to] += amount;
    }
    changes
}

#[test]
fn no_update_is_lost_and_no_reader_sees_half_a_transaction() {
    let (server, sql) = start();
    sql.execute(&format!(
        "CREATE TABLE accounts (id int PRIMARY KEY, balance int);
         CREATE MATERIALIZED VIEW total AS SELECT sum(balance) FROM accounts;
         INSERT INTO accounts SELECT generate_series(0, {ACCOUNTS} - 1), 0"
    ));
    let changes = std::thread::scope(|scope| {
        let clients = [1, 2, 3, 4, 5].map(|seed| (seed, server.client()));
        let threads = clients.map(|(seed, sql)| scope.spawn(move || transfer(&sql, seed)));
        threads.map(|thread| thread.join().unwrap())
    });
    let expected = (0..ACCOUNTS).map(|id| changes.iter().map(|one| one[id]).sum::<i32>());
    let expected: Vec<_> = expected.map(|balance| balance.to_string()).collect();
    assert_eq!(sql.lines("SELECT balance FROM accounts ORDER BY id"), expected);
}

/// Runs `statement` a few times while another client does `rival` again and again.
fn outlast(sql: &Sql, statement: &str, rival: impl Fn(&mut Raw, usize) + Send) {
    let (is_done, mut raw) = (&AtomicBool::new(false), Raw::beside(sql));
    let outcomes = std::thread::scope(|scope| {
        scope.spawn(move || {
            let rounds = (1..).take_while(|_| !is_done.load(Ordering::Relaxed));
            rounds.for_each(|round| rival(&mut raw, round));
        });
        let outcomes = [(); 3].map(|()| sql.try_execute(statement));
        is_done.store(true, Ordering::Relaxed);
        outcomes
    });
    assert!(outcomes.iter().all(Result::is_ok), "{statement}: {outcomes:?}");
}

#[test]
fn no_kind_of_write_defeats_a_slow_statement_that_commits_by_itself() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE first (a int); CREATE TABLE t (id int PRIMARY KEY, v int)");
    sql.execute("INSERT INTO t VALUES (1, 0)");
    let slow = "UPDATE t SET v = -1 - length(pg_sleep(0.1)::text)";
    outlast(&sql, slow, |raw, round| {
        let replies = raw.copy_in("COPY t FROM STDIN", format!("1\t{round}\n").as_bytes(), 100);
        assert_eq!(replies.kinds(), "GCZ");
    });
    outlast(&sql, slow, |raw, round| {
        for statement in ["TRUNCATE first, t", &format!("INSERT INTO t VALUES (1, {round})")] {
            assert_eq!(raw.query(statement).kinds(), "CZ");
        }
    });
}
