//! Money moves between ten accounts, so their balances sum to zero: on every read and in every
//! value sent to Redis, while transfers arrive out of order and the server is killed.
//!
//! The workload is that of Jamie Brandon's "Internal consistency in streaming systems" (2021).
//! `TRANSFERS` sets how many there are.

use std::thread;

use freshet_tests::{Kafka, Message, Redis, Server, Sql};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{assert_redis, from_topic, restart};

const ACCOUNTS: u64 = 10;
const PARTITIONS: u64 = 4;
const KILLS: u64 = 3;

const VIEWS: &str = "
CREATE MATERIALIZED VIEW credits AS
    SELECT to_account AS account, sum(amount) AS credits FROM transfers GROUP BY to_account;
CREATE MATERIALIZED VIEW debits AS
    SELECT from_account AS account, sum(amount) AS debits FROM transfers GROUP BY from_account;
CREATE MATERIALIZED VIEW balance AS
    SELECT account, credits - debits AS balance FROM credits JOIN debits USING (account);
CREATE MATERIALIZED VIEW total AS SELECT sum(balance) AS total FROM balance;
CREATE MATERIALIZED VIEW paired AS
    SELECT a.id, b.id AS other FROM transfers a LEFT JOIN transfers b ON a.id = b.id;
CREATE MATERIALIZED VIEW counts AS
    SELECT count(*) AS pairs, count(*) FILTER (WHERE other IS NULL) AS unmatched FROM paired";

/// All but the last column must be zero.
const CHECK: &str = "
SELECT total, unmatched, (SELECT sum(balance) FROM balance),
       (SELECT sum(credits) FROM credits) - (SELECT sum(debits) FROM debits),
       (SELECT sum(credits) FROM credits) - pairs, pairs
FROM total, counts";

#[test]
fn the_total_is_zero_on_every_read() {
    let (Some(kafka), Some(redis)) = (Kafka::shared(), Redis::start()) else { return };
    let count = std::env::var("TRANSFERS").map_or(40_000, |count| count.parse().unwrap());
    let topic = kafka.create_topic("transfers", PARTITIONS as i32);
    // The inner join needs every account to have sent and received.
    let ring = (0..ACCOUNTS).map(|id| message(id, count, [id, (id + 1) % ACCOUNTS]));
    kafka.produce(&topic, 0, ring.collect::<Vec<_>>());

    let mut server = Server::start();
    let mut sql = server.client();
    sql.execute(&format!(
        "CREATE SOURCE transfers (id bigint, from_account int, to_account int, amount float8, \
         ts timestamp) {}; {VIEWS}; FLUSH ALL",
        from_topic(kafka, &topic, "")
    ));
    // The value is the key and no key is deleted, so a wrong value would stay in Redis.
    sql.execute(&format!(
        "CREATE SINK seen AS SELECT total, unmatched FROM total, counts WITH (connector = 'redis', \
         redis.url = '{}', primary_key = 'total, unmatched') FORMAT PLAIN ENCODE TEMPLATE \
         (force_append_only = 'true', key_format = '{{total}} {{unmatched}}', value_format = '{{total}}')",
        redis.url()
    ));

    let (mut reads, mut states, mut seen, mut kills) = (0, 0, 0, 0);
    thread::scope(|scope| {
        scope.spawn(|| send(kafka, &topic, count));
        while seen < count {
            let now = checked_count(&sql);
            assert!(now >= seen, "{seen} transfers were shown, and then only {now}");
            (reads, states, seen) = (reads + 1, states + u64::from(now > seen), now);
            if kills < KILLS && seen > count * (kills + 1) / (KILLS + 2) {
                kills += 1;
                sql = restart(&mut server, 1 + kills as usize % 3);
            }
        }
    });
    sql.execute("FLUSH ALL");
    assert_eq!(checked_count(&sql), count);
    assert_redis(&redis, &[("0 0", "0")]);
    println!("{count} transfers, {kills} kills, {reads} reads of {states} different states");
}

/// The number of transfers in the views, having checked them.
fn checked_count(sql: &Sql) -> u64 {
    let line = sql.lines(CHECK).join("\n");
    let count = line.strip_prefix("0|0|0|0|0|");
    count.unwrap_or_else(|| panic!("a read is inconsistent: {line}")).parse().unwrap()
}

/// Sends the transfers in the order of their time plus a delay of up to ten seconds.
fn send(kafka: &Kafka, topic: &str, count: u64) {
    let mut random = StdRng::seed_from_u64(42);
    let delayed = |id| (60_000 * id / count + random.random_range(0..10_000), id);
    let mut order: Vec<(u64, u64)> = (ACCOUNTS..count).map(delayed).collect();
    order.sort_unstable();
    let producer = kafka.producer();
    for part in order.chunks(order.len().div_ceil(200)) {
        for &(_, id) in part {
            let payload = message(id, count, [0, 1].map(|_| random.random_range(0..ACCOUNTS)));
            producer.send(topic, Message::new((id % PARTITIONS) as i32, &payload));
        }
        producer.flush();
    }
}

fn message(id: u64, count: u64, [from, to]: [u64; 2]) -> String {
    let second = 60 * id / count;
    format!(
        r#"{{"id": {id}, "from_account": {from}, "to_account": {to}, "amount": 1,
            "ts": "2021-01-01 00:00:{second:02}"}}"#
    )
}
