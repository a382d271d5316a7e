//! A subscriber that follows the documented way to resume, through writes, disconnects and kills.

use std::thread;

use freshet_tests::{Postgres, Rows, Server, Sql, wait_until};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::since;
use crate::support::{restart, start};

const QUERIES: [&str; 5] = [
    "SELECT * FROM t",
    "SELECT k FROM t WHERE id % 3 > 0",
    "SELECT count(*), sum(id) FROM t",
    "SELECT k, jsonb_agg(id ORDER BY id), max(v) FROM t GROUP BY k",
    "SELECT a.id, b.k FROM t a LEFT JOIN t b ON a.k = b.id",
];

/// Applies whole commits to a copy of a relation.
struct Subscriber {
    name: String,
    copy: Rows,
    /// The time from which it resumes.
    since: i64,
    /// The rows of a commit that may have more.
    pending: Rows,
}

impl Subscriber {
    fn start(sql: &Sql, name: String) -> Subscriber {
        sql.execute(&format!("DECLARE c SUBSCRIPTION CURSOR FOR {name} FULL"));
        let mut subscriber = Subscriber { name, copy: Vec::new(), since: 0, pending: Vec::new() };
        sql.rows("FETCH ALL c").iter().for_each(|row| subscriber.apply(row));
        subscriber.since = since(sql);
        sql.execute("CLOSE c");
        subscriber
    }

    fn resume(&mut self, sql: &Sql) {
        let Subscriber { name, since, .. } = self;
        sql.execute(&format!("DECLARE {name} SUBSCRIPTION CURSOR FOR {name} SINCE {since}"));
        self.pending.clear();
    }

    /// Says whether it has caught up.
    fn fetch(&mut self, sql: &Sql, count: usize) -> bool {
        let rows = sql.rows(&format!("FETCH {count} FROM {}", self.name));
        let is_short = rows.len() < count;
        for row in rows {
            if self.pending.first().is_some_and(|first| first.last() != row.last()) {
                self.commit();
            }
            self.pending.push(row);
        }
        if is_short {
            self.commit();
        }
        is_short
    }

    fn commit(&mut self) {
        let rows = std::mem::take(&mut self.pending);
        let Some(time) = rows.first().and_then(|row| row.last()?.as_ref()) else { return };
        let time: i64 = time.parse().unwrap();
        assert!(time >= self.since, "{}: {time} has come after {}", self.name, self.since);
        rows.iter().for_each(|row| self.apply(row));
        self.since = time + 1;
    }

    fn apply(&mut self, row: &[Option<String>]) {
        let [values @ .., Some(operation), _] = row else { panic!("{row:?}") };
        if operation.ends_with("Insert") {
            return self.copy.push(values.to_vec());
        }
        let place = self.copy.iter().position(|kept| kept == values);
        self.copy.swap_remove(place.unwrap_or_else(|| panic!("{} lacks {row:?}", self.name)));
    }
}

fn write(random: &mut StdRng) -> String {
    let (id, k) = (random.random_range(0..60), random.random_range(0..8));
    match random.random_range(0..5) {
        0 => format!("DELETE FROM t WHERE id % 17 = {k}"),
        1 => format!("UPDATE t SET k = (k + {k}) % 8 WHERE id > {id}"),
        // Long values make one commit several blocks, and several reads.
        2 => format!("UPDATE t SET v = repeat('{id}', {k} * 1000) WHERE k <> {k}"),
        _ => format!(
            "INSERT INTO t SELECT n, n * {k} % 8, 'new' FROM generate_series({id}, {id} + 9) n
             ON CONFLICT (id) DO UPDATE SET k = excluded.k"
        ),
    }
}

#[test]
fn folded_changes_equal_postgres_through_disconnects_and_kills() {
    let Some(postgres) = Postgres::shared() else { return };
    let (postgres, (mut server, mut sql)) = (postgres.database(), start());
    let mut random = StdRng::seed_from_u64(7);
    for database in [&postgres, &sql] {
        database.execute("CREATE TABLE t (id int PRIMARY KEY, k int, v text)");
        database.execute("INSERT INTO t SELECT n, n % 8, 'old' FROM generate_series(0, 40) n");
    }
    let mut subscribers = Vec::new();
    for (number, query) in QUERIES.iter().enumerate() {
        let from = if number == 0 { "t".to_owned() } else { format!("v{number}") };
        sql.execute(&format!(
            "CREATE MATERIALIZED VIEW v{number} AS {query};
             CREATE SUBSCRIPTION s{number} FROM {from} WITH (retention = '1 hour')"
        ));
        subscribers.push(Subscriber::start(&sql, format!("s{number}")));
    }
    for round in 0..8 {
        sql = if round % 3 == 2 {
            restart(&mut server, 1 + 2 * (round / 3))
        } else {
            server.client()
        };
        subscribers.iter_mut().for_each(|subscriber| subscriber.resume(&sql));
        for _ in 0..6 {
            let statement = write(&mut random);
            assert_eq!(sql.execute(&statement), postgres.execute(&statement));
            for subscriber in &mut subscribers {
                subscriber.fetch(&sql, random.random_range(1..50));
            }
        }
        for (subscriber, query) in subscribers.iter_mut().zip(QUERIES).filter(|_| round % 4 == 3) {
            while !subscriber.fetch(&sql, 500) {}
            subscriber.copy.sort();
            assert!(subscriber.copy == postgres.sorted_rows(query), "round {round}: {query}");
        }
    }
}

#[test]
fn a_start_and_a_kill_amid_concurrent_writes_lose_nothing() {
    let (mut server, sql) = start();
    sql.execute(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, k int, v text);
         CREATE MATERIALIZED VIEW v AS {};
         CREATE SUBSCRIPTION s FROM v WITH (retention = '1 hour')",
        QUERIES[3]
    ));
    let mut subscriber = None;
    for round in 0..3 {
        thread::scope(|scope| {
            for seed in 2 * round..2 * round + 2 {
                let (writer, mut random) = (server.client(), StdRng::seed_from_u64(seed));
                scope.spawn(move || while writer.attempt(&write(&mut random)).is_ok() {});
            }
            // The kill ends the writers, also after a failed assertion.
            let server = KilledOnDrop(&mut server);
            let sql = server.0.client();
            wait_until("a write", || !sql.rows("SELECT 1 FROM v").is_empty());
            let subscriber = subscriber.get_or_insert_with(|| Subscriber::start(&sql, "s".into()));
            subscriber.resume(&sql);
            for _ in 0..10 {
                let last = subscriber.since;
                wait_until("a commit", || {
                    subscriber.fetch(&sql, 7);
                    subscriber.since > last
                });
            }
        });
        server.restart();
    }
    let (sql, mut subscriber) = (server.client(), subscriber.unwrap());
    subscriber.resume(&sql);
    while !subscriber.fetch(&sql, 500) {}
    subscriber.copy.sort();
    assert!(subscriber.copy == sql.sorted_rows(QUERIES[3]));
}

struct KilledOnDrop<'a>(&'a mut Server);

impl Drop for KilledOnDrop<'_> {
    fn drop(&mut self) {
        self.0.kill();
    }
}
