//! The main pipeline: two topics, a joined view and a Redis sink, against PostgreSQL's answer.
//!
//! Each user's messages go to one partition, so their order of arrival is defined, and the view
//! and Redis can be compared with PostgreSQL byte for byte. Set `FRESHET_SEED` to a number for
//! other data and other moments of killing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use freshet_tests::{
    Kafka, Message, Postgres, Producer, Redis, Server, ServerOptions, Signal, Sql, wait_until,
};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::{TINY_MEMORY, assert_redis, assert_same, flushed, values};

const PARTITIONS: i32 = 4;

const CREATE_VIEW: &str = "
CREATE MATERIALIZED VIEW user_events_mv AS
SELECT u.user_id,
       JSONB_BUILD_OBJECT('email', u.email, 'name', u.name, 'registrated', u.event_timestamp) AS user,
       JSONB_AGG(JSONB_BUILD_OBJECT('event_timestamp', e.event_timestamp, 'event', e.event, 'page', e.page)) AS events
FROM kafka_users u LEFT JOIN kafka_events e ON u.user_id = e.user_id
GROUP BY u.user_id, u.email, u.name, u.event_timestamp";

/// PostgreSQL keeps the messages as they were sent, and decodes them itself.
const ORACLE_TABLES: &str = "
CREATE TABLE users (arrival serial, message jsonb);
CREATE TABLE events (arrival serial, message jsonb);
CREATE VIEW kafka_users AS SELECT arrival, fields.* FROM users, jsonb_to_record(message)
    AS fields (user_id int, name varchar, email varchar, event_timestamp timestamp);
CREATE VIEW kafka_events AS SELECT arrival, fields.* FROM events, jsonb_to_record(message)
    AS fields (user_id int, event varchar, page varchar, event_timestamp timestamp)";

/// The view's rows in the order in which they appeared, each with its events in order of arrival.
const ORACLE_QUERY: &str = "
SELECT u.user_id,
       JSONB_BUILD_OBJECT('email', u.email, 'name', u.name, 'registrated', u.event_timestamp),
       JSONB_AGG(JSONB_BUILD_OBJECT('event_timestamp', e.event_timestamp, 'event', e.event, 'page', e.page)
                 ORDER BY e.arrival)
FROM kafka_users u LEFT JOIN kafka_events e ON u.user_id = e.user_id
GROUP BY u.user_id, u.email, u.name, u.event_timestamp
ORDER BY max(u.arrival)";

#[test]
fn users_and_events_reach_redis_in_either_order() {
    let Some(mut pipeline) = Pipeline::start(1) else { return };
    pipeline.create_view();
    pipeline.create_sink();
    let ann = r#"{"user_id": 1, "name": "Ann", "email": "ann@example.com",
                  "event_timestamp": "2024-01-02T03:04:05"}"#;
    pipeline.users.send(1, ann.to_owned());
    pipeline.assert_right();
    let user =
        r#"{"name": "Ann", "email": "ann@example.com", "registrated": "2024-01-02T03:04:05"}"#;
    let no_events = r#"[{"page": null, "event": null, "event_timestamp": null}]"#;
    assert_redis(&pipeline.redis, &[("1", &format!("{user},{no_events}"))]);

    let click = r#"{"user_id": "1", "event": "click", "page": "/home",
                    "event_timestamp": "2024-01-02 03:05:00.25"}"#;
    pipeline.events.send(1, click.to_owned());
    pipeline.send_events(2..3, 3);
    pipeline.assert_right();
    let events =
        r#"[{"page": "/home", "event": "click", "event_timestamp": "2024-01-02T03:05:00.25"}]"#;
    assert_redis(&pipeline.redis, &[("1", &format!("{user},{events}"))]);

    pipeline.send_users(2..3, "example.com");
    pipeline.events.send(1, click.to_owned());
    pipeline.assert_right();
    let counts = "SELECT user_id, jsonb_array_length(events) FROM user_events_mv ORDER BY 1";
    assert_eq!(pipeline.sql.lines(counts), ["1|2", "2|3"]);
    assert_eq!(pipeline.sql.value("SELECT count(*) FROM freshet.errors"), "0");
}

#[test]
fn changes_reach_redis_without_a_flush() {
    let Some(mut pipeline) = Pipeline::start(2) else { return };
    pipeline.create_view();
    pipeline.create_sink();
    for round in 0..2 {
        pipeline.send_users(round * 10..round * 10 + 10, "example.com");
        pipeline.send_events(0..20, 100);
        pipeline.publish();
        let expected = redis_contents(&pipeline.oracle.rows(ORACLE_QUERY));
        wait_until("Redis to catch up", || pipeline.redis.contents() == expected);
        pipeline.restart(workers(3));
    }
}

#[test]
fn the_last_address_wins_in_a_running_sink() {
    let Some(mut pipeline) = Pipeline::start(3) else { return };
    pipeline.create_view();
    pipeline.create_sink();
    // Neither the least nor the greatest address is always the last.
    for domain in ["m.example.com", "z.example.com", "a.example.com"] {
        pipeline.send_users(0..20, domain);
        pipeline.assert_right();
        pipeline.send_events(0..20, 60);
        pipeline.assert_right();
    }
    pipeline.assert_collisions_reported(20);

    pipeline.restart(workers(1));
    pipeline.send_events(0..20, 60);
    pipeline.assert_right();
}

#[test]
fn the_last_address_wins_in_a_sink_created_afterwards() {
    let Some(mut pipeline) = Pipeline::start(4) else { return };
    // The backfill meets two addresses of each user at once; half then get a third.
    pipeline.send_events(0..20, 60);
    pipeline.send_users(0..20, "z.example.com");
    pipeline.send_users(0..20, "a.example.com");
    pipeline.publish();
    pipeline.create_view();
    pipeline.send_users(0..10, "m.example.com");
    pipeline.send_events(0..20, 60);
    pipeline.publish();
    pipeline.sql.execute("FLUSH ALL");

    pipeline.restart(workers(2));
    pipeline.create_sink();
    pipeline.assert_right();
    pipeline.assert_collisions_reported(20);

    pipeline.restart(workers(1));
    pipeline.send_events(0..20, 60);
    pipeline.assert_right();
}

#[test]
fn kills_while_producing_lose_nothing_and_count_nothing_twice() {
    let Some(mut pipeline) = Pipeline::start(5) else { return };
    pipeline.create_view();
    pipeline.create_sink();
    let total = "SELECT coalesce(sum(jsonb_array_length(events)), 0) FROM user_events_mv";
    for round in 0..10 {
        // A quarter of the events are for users yet to come.
        pipeline.send_users(round * 50..round * 50 + 50, "example.com");
        pipeline.send_events(0..(round + 1) * 66, 2_000);
        let delay = Duration::from_millis(pipeline.random.random_range(0..400));
        let Pipeline { users, events, producer, oracle, sql, server, .. } = &mut pipeline;
        let seen: i64 = thread::scope(|scope| {
            scope.spawn(|| [users, events].map(|topic| topic.publish(producer, oracle)));
            thread::sleep(delay);
            let seen = sql.value(total);
            server.kill();
            seen.parse().unwrap()
        });
        let options = workers(pipeline.random.random_range(1..=4));
        let limit = if round % 4 == 3 { TINY_MEMORY } else { "256MiB" };
        pipeline.restart(options.flag("--memory-limit", limit));
        assert!(pipeline.sql.value(total).parse::<i64>().unwrap() >= seen, "a SELECT was undone");
        if round % 3 == 0 {
            pipeline.assert_right();
        }
    }
    assert_eq!(pipeline.sql.value("SELECT count(*) FROM freshet.errors"), "0");
}

#[test]
fn a_backfill_resumes_after_kills() {
    let Some(mut pipeline) = Pipeline::start(6) else { return };
    let small = |count| workers(count).flag("--memory-limit", TINY_MEMORY);
    pipeline.restart(small(2));
    pipeline.send_users(0..1_000, "example.com");
    // A kill counts only if CREATE had not returned. Otherwise it is tried again on more data.
    wait_until("a kill during the backfill", || {
        pipeline.sql.execute("DROP MATERIALIZED VIEW IF EXISTS user_events_mv");
        pipeline.send_events(0..1_100, 20_000);
        pipeline.publish();
        let creator = pipeline.server.client();
        let creating = thread::spawn(move || creator.attempt(CREATE_VIEW));
        wait_until("progress", || creating.is_finished() || pipeline.backfilled_rows() > Some(0));
        pipeline.restart(small(3));
        let outcome = creating.join().unwrap();
        assert_eq!(outcome.as_ref().err().and_then(|error| error.as_db_error()), None);
        outcome.is_err()
    });
    for count in [1, 4, 2] {
        pipeline.send_events(0..1_100, 500);
        pipeline.publish();
        let goal = pipeline.backfilled_rows().unwrap_or(0) + pipeline.random.random_range(1..4_000);
        wait_until("progress", || pipeline.backfilled_rows().is_none_or(|rows| rows >= goal));
        pipeline.restart(small(count));
    }
    assert_eq!(flushed(&pipeline.sql, "SELECT count(*) FROM freshet.jobs"), ["0"]);
    pipeline.create_sink();
    pipeline.assert_right();
}

#[test]
fn a_clean_stop_under_load_loses_nothing() {
    let Some(mut pipeline) = Pipeline::start(8) else { return };
    pipeline.create_view();
    pipeline.create_sink();
    pipeline.send_users(0..300, "example.com");
    for stop in [Server::terminate, Server::interrupt] {
        pipeline.send_events(0..330, 3_000);
        pipeline.publish();
        assert!(stop(&mut pipeline.server).success());
        pipeline.restart(workers(2));
    }
    pipeline.assert_right();
}

#[test]
fn delivery_resumes_after_kills() {
    let Some(mut pipeline) = Pipeline::start(7) else { return };
    pipeline.create_view();
    pipeline.create_sink();
    for round in 0..4 {
        // A Redis that is frozen lets a backlog grow, and leaves a write without its answer.
        pipeline.redis.signal(Signal::Stop);
        pipeline.send_users(round * 800..round * 800 + 800, "example.com");
        pipeline.send_events(0..3_200, 2_000);
        pipeline.publish();
        wait_until("a backlog", || {
            pipeline.sql.value("SELECT backlog >= 800 FROM freshet.sinks") == "t"
        });
        if round % 2 == 0 {
            pipeline.server.kill();
            pipeline.redis.signal(Signal::Continue);
        } else {
            pipeline.redis.signal(Signal::Continue);
            thread::sleep(Duration::from_millis(pipeline.random.random_range(0..40)));
            pipeline.server.kill();
        }
        pipeline.restart(workers(round as usize + 1));
        pipeline.assert_right();
    }
}

fn workers(count: usize) -> ServerOptions {
    Server::options().flag("--workers", count)
}

/// The services, the two sources, and PostgreSQL with a copy of every message.
struct Pipeline {
    server: Server,
    sql: Sql,
    redis: Redis,
    oracle: Sql,
    producer: Producer,
    users: Topic,
    events: Topic,
    random: StdRng,
    clock_ms: u32,
}

impl Pipeline {
    fn start(seed: u64) -> Option<Pipeline> {
        let (kafka, redis, postgres) = (Kafka::shared()?, Redis::start()?, Postgres::shared()?);
        let oracle = postgres.database();
        oracle.execute(ORACLE_TABLES);
        let [users, events] = ["users", "events"].map(|table| Topic {
            name: kafka.create_topic(table, PARTITIONS),
            table,
            unpublished: Vec::new(),
        });
        let server = workers(3).start();
        let (sql, broker) = (server.client(), kafka.bootstrap());
        sql.execute(&format!(
            "CREATE SOURCE kafka_users
               (user_id int, name varchar, email varchar, event_timestamp timestamp)
             WITH (connector = 'kafka', topic = '{}', properties.bootstrap.server = '{broker}',
                   scan.startup.mode = 'earliest')
             FORMAT PLAIN ENCODE JSON;
             CREATE SOURCE kafka_events
               (user_id int, event varchar, page varchar, event_timestamp timestamp)
             WITH (connector = 'kafka', topic = '{}', properties.bootstrap.server = '{broker}')
             FORMAT PLAIN ENCODE JSON;",
            users.name, events.name
        ));
        let variant: u64 = std::env::var("FRESHET_SEED").map_or(0, |text| text.parse().unwrap());
        let (producer, random) = (kafka.producer(), StdRng::seed_from_u64(seed ^ variant));
        Some(Pipeline { server, sql, redis, oracle, producer, users, events, random, clock_ms: 0 })
    }

    fn create_view(&self) {
        self.sql.execute(CREATE_VIEW);
    }

    fn create_sink(&self) {
        self.sql.execute(&format!(
            "CREATE SINK IF NOT EXISTS redis_sink FROM user_events_mv
             WITH (connector = 'redis', primary_key = 'user_id', redis.url = '{}')
             FORMAT PLAIN ENCODE TEMPLATE (force_append_only = 'true', key_format = '{{user_id}}',
                                           value_format = '{{user}},{{events}}')",
            self.redis.url()
        ));
    }

    fn restart(&mut self, options: ServerOptions) {
        self.server.restart_with(options);
        self.sql = self.server.client();
    }

    fn send_users(&mut self, ids: Range<i32>, domain: &str) {
        for id in ids {
            let name = self.pick(&["Ann", "Zoë", "O'Neil", "\"Q\" \\ {x}", "李"]);
            let (email, at) = (format!("user{id}@{domain}"), self.tick());
            let user = json!({"user_id": id, "name": name, "email": email, "event_timestamp": at});
            self.users.send(id, user.to_string());
        }
    }

    fn send_events(&mut self, users: Range<i32>, count: usize) {
        for _ in 0..count {
            let user = self.random.random_range(users.clone());
            let event = json!({
                "user_id": self.pick(&[json!(user), json!(user.to_string())]),
                "event": self.pick(&["click", "view", "buy"]),
                "page": self.pick(&[Some("/home"), Some("/cart?item=1"), Some("/café\n"), None]),
                "event_timestamp": self.tick(),
            });
            self.events.send(user, event.to_string());
        }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())].clone()
    }

    /// A time that no other message has. It jumps about, so that it is no clue to the order.
    fn tick(&mut self) -> String {
        self.clock_ms += 1;
        let (hour, seconds) = (self.random.random_range(0..24), self.clock_ms / 1000);
        let (minute, second, fraction) = (seconds / 60, seconds % 60, self.clock_ms % 1000);
        format!("2024-03-01 {hour:02}:{minute:02}:{second:02}.{fraction:03}")
    }

    fn publish(&mut self) {
        self.users.publish(&self.producer, &self.oracle);
        self.events.publish(&self.producer, &self.oracle);
    }

    /// How far the backfill is, if there is one.
    fn backfilled_rows(&self) -> Option<i64> {
        let jobs = self.sql.lines("SELECT rows_done FROM freshet.jobs");
        jobs.first().map(|rows| rows.parse().unwrap())
    }

    /// Publishes what was sent, and compares the view and Redis with PostgreSQL.
    #[track_caller]
    fn assert_right(&mut self) {
        self.publish();
        self.sql.execute("FLUSH ALL");
        let expected = self.oracle.rows(ORACLE_QUERY);
        let actual = self.sql.rows("SELECT * FROM user_events_mv");
        let by_user = |rows: &[Vec<Option<String>>]| -> BTreeMap<_, _> {
            rows.iter().map(|row| (row[..2].to_vec(), row[2].clone())).collect()
        };
        assert_same("the view", &by_user(&actual), &by_user(&expected));
        assert_eq!(actual.len(), expected.len(), "the view repeats rows");
        assert_same("Redis", &self.redis.contents(), &redis_contents(&expected));
        assert_eq!(self.sql.lines("SELECT status, backlog FROM freshet.sinks"), ["running|0"]);
    }

    #[track_caller]
    fn assert_collisions_reported(&self, users: usize) {
        let keys = self.sql.lines(
            "SELECT location FROM freshet.errors
             WHERE object = 'redis_sink' AND kind = 'collision' GROUP BY location",
        );
        assert_eq!(keys.len(), users, "{keys:?}");
    }
}

/// What the sink writes for these rows. A later row replaces an earlier one with its key.
fn redis_contents(rows: &[Vec<Option<String>>]) -> BTreeMap<String, String> {
    let entry = |row: &Vec<Option<String>>| {
        let [id, user, events] = [0, 1, 2].map(|column| row[column].clone().unwrap());
        (id, format!("{user},{events}"))
    };
    let mut contents = BTreeMap::new();
    contents.extend(rows.iter().map(entry));
    contents
}

/// A topic, and the table in which PostgreSQL has the same messages.
struct Topic {
    name: String,
    table: &'static str,
    /// Each message with its partition.
    unpublished: Vec<(i32, String)>,
}

impl Topic {
    fn send(&mut self, user: i32, message: String) {
        self.unpublished.push((user % PARTITIONS, message));
    }

    fn publish(&mut self, producer: &Producer, oracle: &Sql) {
        for chunk in std::mem::take(&mut self.unpublished).chunks(100) {
            for (partition, message) in chunk {
                producer.send(&self.name, Message::new(*partition, message));
            }
            producer.flush();
            let literal = |index: i32| format!("$json${}$json$", chunk[index as usize].1);
            let rows = values(0..chunk.len() as i32, literal);
            oracle.execute(&format!("INSERT INTO {} (message) VALUES {rows}", self.table));
        }
    }
}
