//! Replaces the main example's view again and again, under writes, cancels and kills.
//!
//! After each round the view, its dependents, Redis and a subscriber must have PostgreSQL's answer for the version
//! that is in force, and no key of a user who was left alone may have been written unless its value
//! changed. The memory limit is so low that most differences take several epochs. `FUZZ_SEED` and
//! `REPLACE_ROUNDS` make another run, or a longer one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use freshet_tests::{Postgres, Redis, Server, Sql, wait_until};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::subscribers::Subscriber;
use super::{REPLACE, mark_keys, written_keys};
use crate::support::{TINY_MEMORY, assert_same, into_redis};

/// Only the users below this are written to.
const BUSY_USERS: u32 = 30;
const WRITES_PER_ROUND: usize = 24;

const TABLES: &str = "CREATE TABLE users (id int PRIMARY KEY, name text, city int);
    CREATE TABLE events (id int PRIMARY KEY, who int, page text, size int);
    INSERT INTO users SELECT i, 'user ' || i, i % 7 FROM generate_series(0, 399) i;
    INSERT INTO events SELECT i, i % 390, repeat('page ' || i, 30), i * 7 % 100
    FROM generate_series(0, 1199) i";

const READERS: [(&str, &str); 3] = [
    ("cities", "SELECT city, sum(n) AS n, max(n) AS most FROM v GROUP BY city"),
    ("firsts", "SELECT id, pages -> 0 AS page FROM v WHERE n > 0"),
    ("leaders", "SELECT v.id, cities.n FROM v JOIN cities ON v.city = cities.city AND v.n = most"),
];

/// Fails unless a dependent is level with the view.
const IS_CONSISTENT: &str =
    "SELECT 1 / ((SELECT sum(n) FROM v) = (SELECT sum(n) FROM cities))::int";

#[derive(Clone)]
struct Version {
    /// It tells the definitions apart.
    round: u64,
    least_size: u32,
    absent_city: u32,
    added_columns: usize,
    /// This changes the view's key.
    groups_by_city_first: bool,
}

impl Version {
    fn query(&self) -> String {
        let Version { round, least_size, absent_city, .. } = self;
        let added =
            (0..self.added_columns).map(|at| format!(", nullif(u.city, {at}) AS added{at}"));
        let group = if self.groups_by_city_first { "u.city, u.id" } else { "u.id, u.city" };
        format!(
            "SELECT u.id, u.city, count(e.id) AS n,
                 coalesce(jsonb_agg(e.page ORDER BY e.id) FILTER (WHERE e.id >= 0), '[]') AS pages {}
             FROM users u LEFT JOIN events e ON u.id = e.who AND e.size >= {least_size}
             WHERE u.city <> {absent_city} AND u.name <> 'round {round}' GROUP BY {group}",
            String::from_iter(added)
        )
    }

    fn next(&self, round: u64, random: &mut StdRng) -> Version {
        let mut next = Version { round, ..self.clone() };
        for _ in 0..2 {
            match random.random_range(0..5) {
                0 => next.absent_city = random.random_range(0..9),
                1 => next.added_columns += 1,
                2 => next.groups_by_city_first ^= true,
                _ => next.least_size = random.random_range(0..60),
            }
        }
        next
    }
}

/// A write that may be repeated, since a kill leaves it unknown whether the last was made.
fn write(random: &mut StdRng) -> String {
    let (user, number) = (random.random_range(0..BUSY_USERS), random.random_range(0..100));
    let event = 10_000 + user * 3 + number % 3;
    match random.random_range(0..6) {
        0 => format!("DELETE FROM events WHERE id IN ({event}, {user})"),
        1 => format!("DELETE FROM users WHERE id = {user}"),
        2 | 3 => format!(
            "INSERT INTO users VALUES ({user}, 'again', {number} % 7)
             ON CONFLICT (id) DO UPDATE SET city = excluded.city"
        ),
        _ => format!(
            "INSERT INTO events VALUES ({event}, {user}, 'new', {number})
             ON CONFLICT (id) DO UPDATE SET size = excluded.size"
        ),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    Cancel,
    Kill,
}

/// Runs the statement beside the writes, with a fault after `delay` of those. Says whether it
/// succeeded, and how many writes did.
fn disturb(
    server: &mut Server,
    statement: &str,
    writes: &[String],
    fault: Fault,
    delay: usize,
) -> (bool, usize) {
    let (replacer, writer, reader) = (server.client(), server.client(), server.client());
    let done = AtomicUsize::new(0);
    let has_succeeded = thread::scope(|scope| {
        let replacing = scope.spawn(|| replacer.attempt(statement));
        let writing = scope.spawn(|| {
            for write in writes {
                writer.attempt(write)?;
                done.fetch_add(1, SeqCst);
            }
            Ok(())
        });
        let reading = scope.spawn(|| {
            while done.load(SeqCst) < writes.len() {
                reader.attempt(IS_CONSISTENT)?;
            }
            Ok(())
        });
        wait_until("some writes", || done.load(SeqCst) >= delay);
        match fault {
            Fault::None => {}
            Fault::Cancel => replacer.cancel(),
            Fault::Kill => server.kill(),
        }
        let outcomes = [replacing, writing, reading].map(|thread| thread.join().unwrap());
        for error in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
            match (fault, error.code().map(|code| code.code())) {
                // A node of a cluster may outlive another for long enough to tell of it.
                (Fault::Kill, None | Some("58030")) | (Fault::Cancel, Some("57014")) => {}
                _ => panic!("{error:?}"),
            }
        }
        outcomes[0].is_ok()
    });
    (has_succeeded, done.into_inner())
}

/// What Redis should hold, with each value parsed.
fn expected_keys(oracle: &Sql) -> BTreeMap<String, Value> {
    let query = "SELECT id::text, to_jsonb(v) FROM v UNION ALL SELECT 'pages:' || id, pages FROM v";
    let entry = |row: Vec<Option<String>>| {
        (row[0].clone().unwrap(), serde_json::from_str(row[1].as_ref().unwrap()).unwrap())
    };
    oracle.rows(query).into_iter().map(entry).collect()
}

fn define(oracle: &Sql, version: &Version) {
    oracle.execute(&format!("DROP VIEW IF EXISTS v CASCADE; CREATE VIEW v AS {}", version.query()));
    for (name, query) in READERS {
        oracle.execute(&format!("CREATE VIEW {name} AS {query}"));
    }
}

fn create_pipeline(sql: &Sql, redis: &Redis, version: &Version) {
    sql.execute(&format!("{REPLACE} v AS {}", version.query()));
    for (name, query) in READERS {
        sql.execute(&format!("CREATE MATERIALIZED VIEW {name} AS {query}"));
    }
    sql.execute(&format!(
        "CREATE INDEX by_n ON v (n) INCLUDE (id);
         CREATE SINK pages FROM v {into} FORMAT UPSERT
             ENCODE TEMPLATE (key_format = 'pages:{{id}}', value_format = '{{pages}}');
         CREATE SINK whole FROM v {into} FORMAT UPSERT
             ENCODE JSON (jsonb.handling.mode = 'dynamic') KEY ENCODE TEXT;
         CREATE SUBSCRIPTION s FROM v WITH (retention = '1 hour');
         FLUSH ALL",
        into = into_redis(redis)
    ));
}

fn assert_views(sql: &Sql, oracle: &Sql, context: &str) {
    let tables =
        READERS.map(|(name, _)| name).into_iter().chain(["v"]).map(|it| format!("TABLE {it}"));
    let pairs = tables.map(|query| (query.clone(), query));
    let index = ("SELECT n, id FROM by_n".to_owned(), "SELECT n, id FROM v".to_owned());
    for (ours, theirs) in pairs.chain([index]) {
        let [actual, expected] = [sql.sorted_rows(&ours), oracle.sorted_rows(&theirs)];
        assert_eq!(actual.len(), expected.len(), "{context}: {ours}");
        assert_eq!(actual.iter().zip(&expected).find(|(a, b)| a != b), None, "{context}: {ours}");
    }
}

#[test]
fn replacements_under_load_and_kills_leave_everything_equal_to_postgresql() {
    let Some(postgres) = Postgres::shared() else { return };
    let Some(redis) = Redis::start() else { return };
    let setting = |name, usual| std::env::var(name).map_or(usual, |it| it.parse::<u64>().unwrap());
    let (seed, rounds) = (setting("FUZZ_SEED", 1), setting("REPLACE_ROUNDS", 6));
    let mut random = StdRng::seed_from_u64(seed);
    let options = |workers: usize| {
        Server::options().flag("--memory-limit", TINY_MEMORY).flag("--workers", workers)
    };
    let (mut server, oracle) = (options(2).start(), postgres.database());
    let mut sql = server.client();
    let mut version = Version {
        round: 0,
        least_size: 0,
        absent_city: 9,
        added_columns: 0,
        groups_by_city_first: false,
    };
    [&sql, &oracle].into_iter().for_each(|it| _ = it.execute(TABLES));
    create_pipeline(&sql, &redis, &version);
    define(&oracle, &version);
    let mut subscriber = Subscriber::new(&sql);
    let (mut before, mut spared) = (expected_keys(&oracle), 0);
    for round in 1..=rounds {
        mark_keys(&redis);
        let next = version.next(round, &mut random);
        let writes = Vec::from_iter((0..WRITES_PER_ROUND).map(|_| write(&mut random)));
        let fault = [Fault::Kill, Fault::None, Fault::Kill, Fault::Cancel][round as usize % 4];
        let delay = random.random_range(1..WRITES_PER_ROUND);
        let context = format!("seed {seed}, round {round}, {fault:?} after {delay} writes");
        let statement = format!("{REPLACE} v AS {}", next.query());
        let (has_succeeded, done) = disturb(&mut server, &statement, &writes, fault, delay);
        if fault == Fault::Kill {
            server.restart_with(options(random.random_range(1..4)));
            sql = server.client();
        }
        writes[done..].iter().for_each(|write| _ = sql.execute(write));
        oracle.execute(&writes.join(";"));
        sql.execute("FLUSH ALL");
        let definition = sql.lines("SHOW CREATE MATERIALIZED VIEW v").concat();
        let is_replaced = definition.contains(&format!("'round {round}'"));
        assert!(is_replaced == has_succeeded || is_replaced && fault == Fault::Kill, "{context}");
        if is_replaced {
            version = next;
            define(&oracle, &version);
        }
        assert_views(&sql, &oracle, &context);

        let after = expected_keys(&oracle);
        let parsed =
            redis.contents().into_iter().map(|(key, it)| (key, serde_json::from_str(&it).unwrap()));
        assert_same(&context, &parsed.collect(), &after);
        let is_quiet =
            |key: &String| key.trim_start_matches("pages:").parse::<u32>().unwrap() >= BUSY_USERS;
        let changed = subscriber.catch_up(&sql);
        assert!(subscriber.rows() == oracle.sorted_rows("TABLE v"), "{context}: the subscriber");
        let mut written = written_keys(&redis);
        written.extend(changed.into_iter().filter_map(|mut row| row.swap_remove(0)));
        for key in after.keys().filter(|&key| is_quiet(key) && before.get(key) == after.get(key)) {
            assert!(!written.contains(key), "{context}: {key} was written again");
            spared += usize::from(is_replaced);
        }
        before = after;
    }
    assert!(spared > 0, "no replacement left a key unchanged");
}
