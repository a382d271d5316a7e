//! Replaces the main example's view again and again, under writes, messages, cancels and kills.
//!
//! After each round the view, its dependents, Redis and a subscriber must have PostgreSQL's answer for the version
//! that is in force, and no key of a user who was left alone may have been written unless its value
//! changed. The memory limit is so low that most differences take several epochs. `FUZZ_SEED` and
//! `REPLACE_ROUNDS` make another run, or a longer one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use freshet_tests::{Kafka, Postgres, Redis, Server, Sql, wait_until};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::subscribers::Subscriber;
use super::{REPLACE, mark_keys, written_keys};
use crate::support::{TINY_MEMORY, assert_same, from_topic, into_redis};

/// Only the users below this are written to.
const BUSY_USERS: u32 = 30;
const WRITES_PER_ROUND: usize = 24;

const TABLES: &str = "CREATE TABLE users (id int PRIMARY KEY, name text, city int);
    CREATE TABLE events (id int PRIMARY KEY, who int, page text, size int);
    INSERT INTO users SELECT i, 'user ' || i, i % 7 FROM generate_series(0, 399) i;
    INSERT INTO events SELECT i, i % 390, repeat('page ' || i, 30), i * 7 % 100
    FROM generate_series(0, 1199) i";

/// More events, which each new version reads again from the start of their topic.
const CLICKS: &str = "clicks (id int, who int, page text, size int)";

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
             FROM users u LEFT JOIN (SELECT * FROM events UNION ALL SELECT * FROM clicks) e
                 ON u.id = e.who AND e.size >= {least_size}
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

/// A write that may be repeated: whatever part of a list has been made, the whole list has one result.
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

/// Messages of the users below `users`, which the oracle gets as rows.
fn clicks(round: u64, count: u64, users: u32, oracle: &Sql, random: &mut StdRng) -> Vec<String> {
    let clicks = Vec::from_iter((0..count).map(|at| {
        let (id, who) = (20_000 + round * 1000 + at, random.random_range(0..users));
        let size = random.random_range(0..100);
        format!(r#"{{"id": {id}, "who": {who}, "page": "click {id}", "size": {size}}}"#)
    }));
    oracle.execute(&format!(
        "INSERT INTO clicks SELECT * FROM jsonb_populate_recordset(NULL::clicks, '[{}]')",
        clicks.join(",")
    ));
    clicks
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    Cancel,
    Kill,
    /// While the dependents are taking their differences.
    KillAfterTakeover,
}

const FAULTS: [Fault; 6] = [
    Fault::None,
    Fault::Kill,
    Fault::KillAfterTakeover,
    Fault::Cancel,
    Fault::Kill,
    Fault::KillAfterTakeover,
];

impl Fault {
    fn kills(self) -> bool {
        matches!(self, Fault::Kill | Fault::KillAfterTakeover)
    }
}

fn oid(sql: &Sql) -> String {
    sql.value("SELECT 'v'::regclass::oid")
}

/// Runs the statement, with a fault after `delay` writes, and says whether it succeeded. The writes
/// go round for as long as it runs, so that they meet the takeover too.
fn disturb(
    server: &mut Server,
    statement: &str,
    writes: &[String],
    fault: Fault,
    delay: usize,
) -> bool {
    let (replacer, writer, reader) = (server.client(), server.client(), server.client());
    let (done, watcher) = (AtomicUsize::new(0), server.client());
    let (old, has_ended) = (oid(&watcher), AtomicBool::new(false));
    let goes_on = || !has_ended.load(SeqCst) || done.load(SeqCst) < delay;
    thread::scope(|scope| {
        let replacing = scope.spawn(|| {
            let outcome = replacer.attempt(statement);
            has_ended.store(true, SeqCst);
            outcome
        });
        let writing = scope.spawn(|| {
            for write in writes.iter().cycle().take_while(|_| goes_on()) {
                writer.attempt(write)?;
                done.fetch_add(1, SeqCst);
            }
            Ok(())
        });
        let reading = scope.spawn(|| {
            while !has_ended.load(SeqCst) {
                reader.attempt(IS_CONSISTENT)?;
            }
            Ok(())
        });
        wait_until("some writes", || done.load(SeqCst) >= delay);
        match fault {
            Fault::None => {}
            Fault::Cancel => replacer.cancel(),
            Fault::Kill => server.kill(),
            Fault::KillAfterTakeover => {
                wait_until("the takeover", || oid(&watcher) != old);
                server.kill();
            }
        }
        let outcomes = [replacing, writing, reading].map(|thread| thread.join().unwrap());
        for error in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
            match (fault, error.code().map(|code| code.code())) {
                // A node of a cluster may outlive another for long enough to tell of it.
                (_, None | Some("58030")) if fault.kills() => {}
                (Fault::Cancel, Some("57014")) => {}
                _ => panic!("{error:?}"),
            }
        }
        outcomes[0].is_ok()
    })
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
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, producer) = (kafka.create_topic("clicks", 2), kafka.producer());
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
    oracle.execute(&format!("CREATE TABLE {CLICKS}"));
    sql.execute(&format!("CREATE SOURCE {CLICKS} {}", from_topic(kafka, &topic, "")));
    producer.produce(&topic, 0, clicks(0, 200, 400, &oracle, &mut random));
    create_pipeline(&sql, &redis, &version);
    define(&oracle, &version);
    let mut subscriber = Subscriber::new(&sql);
    let (mut before, mut spared) = (expected_keys(&oracle), 0);
    for round in 1..=rounds {
        mark_keys(&redis);
        let next = version.next(round, &mut random);
        let writes = Vec::from_iter((0..WRITES_PER_ROUND).map(|_| write(&mut random)));
        let fault = FAULTS[round as usize % FAULTS.len()];
        let delay = random.random_range(1..WRITES_PER_ROUND);
        let context = format!("seed {seed}, round {round}, {fault:?} after {delay} writes");
        let statement = format!("{REPLACE} v AS {}", next.query());
        let clicks = clicks(round, 40, BUSY_USERS, &oracle, &mut random);
        let has_succeeded = thread::scope(|scope| {
            scope.spawn(|| {
                let partitions = [0, 1].into_iter().cycle();
                partitions.zip(&clicks).for_each(|(at, it)| producer.produce(&topic, at, [it]));
            });
            disturb(&mut server, &statement, &writes, fault, delay)
        });
        if fault.kills() {
            server.restart_with(options(random.random_range(1..4)));
            sql = server.client();
        }
        [&sql, &oracle].into_iter().for_each(|it| _ = it.execute(&writes.join(";")));
        sql.execute("FLUSH ALL");
        let definition = sql.lines("SHOW CREATE MATERIALIZED VIEW v").concat();
        let is_replaced = definition.contains(&format!("'round {round}'"));
        assert!(is_replaced == has_succeeded || is_replaced && fault.kills(), "{context}");
        assert!(is_replaced || fault != Fault::KillAfterTakeover, "{context}");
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
