//! What a restored database holds, and that it goes on as the original does.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use freshet_tests::{Scratch, Sql, wait_until};

use super::{back_up, restore, serve, small};
use crate::security::as_user;
use crate::support::{assert_mentions, refused};

/// Every kind of stored state: long values, appended ones, pages, and keys below a floor.
pub const SCHEMA: &str = "
    CREATE TABLE users (id int PRIMARY KEY, name text);
    CREATE TABLE visits (who int, at int, page text, WATERMARK FOR at AS at - 10) APPEND ONLY;
    CREATE TABLE orders (id int PRIMARY KEY, who int, amount int);
    CREATE INDEX ON orders (who);
    CREATE MATERIALIZED VIEW spent AS SELECT name, sum(amount), min(amount), count(DISTINCT amount)
        FROM orders JOIN users ON users.id = who GROUP BY name;
    CREATE MATERIALIZED VIEW best AS SELECT id, amount FROM orders ORDER BY amount DESC, id LIMIT 5;
    CREATE MATERIALIZED VIEW ranks AS
        SELECT id, rank() OVER (PARTITION BY who ORDER BY amount) FROM orders;
    CREATE MATERIALIZED VIEW pages AS
        SELECT who % 2 AS half, jsonb_agg(page ORDER BY at) AS pages FROM visits GROUP BY 1;
    CREATE MATERIALIZED VIEW closed AS SELECT at, count(*) FROM visits GROUP BY at EMIT ON WINDOW CLOSE;
    INSERT INTO users SELECT n, 'user ' || n FROM generate_series(0, 19) n;
    INSERT INTO users VALUES (20, repeat('long ', 150000)), (21, '');";

/// Writes that depend only on `round`.
pub fn change(sql: &Sql, round: i32) {
    let series = format!("generate_series({}, {}) n", 200 * round, 200 * round + 199);
    for statement in [
        format!("INSERT INTO orders SELECT n, n % 20, n * 37 % 101 FROM {series}"),
        format!("INSERT INTO visits SELECT n % 20, n, repeat(md5(n::text), 60) FROM {series}"),
        format!("DELETE FROM orders WHERE id % 7 = {round} OR amount > 99 - {round}"),
        format!("UPDATE users SET name = name || '+' WHERE id % 5 = {round}"),
    ] {
        sql.execute(&statement);
    }
}

#[track_caller]
pub fn assert_alike(restored: &Sql, original: &Sql) {
    for query in [
        "SELECT id, length(name), md5(name) FROM users",
        "SELECT count(*), sum(at) FROM visits",
        "SELECT * FROM orders",
        "SELECT id FROM orders WHERE who = 3",
        "SELECT * FROM spent",
        "SELECT * FROM best",
        "SELECT * FROM ranks",
        "SELECT half, md5(pages::text) FROM pages",
        "SELECT * FROM closed",
    ] {
        let expected = original.sorted_rows(query);
        assert!(!expected.is_empty(), "no rows from: {query}");
        assert_eq!(restored.sorted_rows(query), expected, "from: {query}");
    }
}

#[test]
fn a_restored_database_has_everything_and_goes_on_as_the_original_does() {
    let (server, scratch) = (small().start(), Scratch::new("backup"));
    let sql = server.client();
    sql.execute(SCHEMA);
    (0..3).for_each(|round| change(&sql, round));
    sql.execute("CREATE USER ann; GRANT SELECT ON best TO ann; CREATE TEMP TABLE mine (a int)");
    sql.execute("CREATE TABLE gone AS SELECT 1 AS a; DROP TABLE gone");
    let (backup, data_dir) = (back_up(&sql, &scratch, "a/b"), scratch.join("data"));

    assert_mentions(
        restore(&backup, &data_dir, &["--verify-only"]).unwrap(),
        "verified the backup",
    );
    assert!(!data_dir.exists());
    assert_mentions(restore(&backup, &data_dir, &[]).unwrap(), "restored the backup");
    let (mut copy, restored) = serve(&data_dir);
    assert_alike(&restored, &sql);
    assert_eq!(
        restored.value("SELECT count(*) FROM pg_class WHERE relname IN ('mine', 'gone')"),
        "0"
    );
    let ann = as_user(&copy, "ann");
    assert_eq!(ann.value("SELECT count(*) FROM best"), "5");
    refused(&ann, "SELECT * FROM users", "42501");

    for each in [&sql, &restored] {
        change(each, 3);
        each.execute("INSERT INTO visits VALUES (1, 5, 'late')");
    }
    copy.restart();
    assert_alike(&copy.client(), &sql);
}

#[test]
fn a_backup_taken_during_writes_is_of_one_instant() {
    let (server, scratch) = (small().start(), Scratch::new("backup"));
    let (sql, writer, is_done) = (server.client(), server.client(), AtomicBool::new(false));
    sql.execute(
        "CREATE TABLE debits (id int, note text); CREATE TABLE credits (id int, note text);
         CREATE MATERIALIZED VIEW pairs AS SELECT count(*) FROM debits JOIN credits USING (id)",
    );
    let count = || sql.value("SELECT * FROM pairs").parse::<i32>().unwrap();
    let (before, backup, after) = thread::scope(|scope| {
        scope.spawn(|| {
            for id in (0..2000).take_while(|_| !is_done.load(Relaxed)) {
                let row = format!("VALUES ({id}, repeat('x', 10000))");
                writer.execute(&format!("INSERT INTO debits {row}; INSERT INTO credits {row}"));
            }
        });
        wait_until("some writes", || count() >= 50);
        let taken = (count(), back_up(&sql, &scratch, "backup"), count());
        is_done.store(true, Relaxed);
        taken
    });
    restore(&backup, &scratch.join("data"), &[]).unwrap();
    let (_copy, restored) = serve(&scratch.join("data"));
    let pairs = restored.value("SELECT * FROM pairs");
    assert!((before..=after).contains(&pairs.parse().unwrap()), "{before}, {pairs}, {after}");
    for table in ["debits", "credits"] {
        assert_eq!(restored.value(&format!("SELECT count(*) FROM {table}")), pairs);
    }
}

#[test]
fn only_what_is_committed_is_taken_even_from_an_empty_database() {
    let (server, scratch) = (small().start(), Scratch::new("backup"));
    let sql = server.client();
    let empty = back_up(&sql, &scratch, "empty");
    restore(&empty, &scratch.join("new"), &[]).unwrap();
    serve(&scratch.join("new")).1.execute("CREATE TABLE t (a int)");

    sql.execute("CREATE TABLE t (a int)");
    let early = scratch.join("early");
    sql.execute(&format!("INSERT INTO t VALUES (1); BACKUP TO '{}'", early.display()));
    sql.execute("BEGIN; INSERT INTO t VALUES (2)");
    for backup in [early, back_up(&sql, &scratch, "open")] {
        let data_dir = backup.with_extension("data");
        restore(&backup, &data_dir, &[]).unwrap();
        assert_eq!(serve(&data_dir).1.lines("SELECT a FROM t"), ["1"]);
    }
}
