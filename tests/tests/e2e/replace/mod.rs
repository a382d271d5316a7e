//! CREATE OR REPLACE MATERIALIZED VIEW, and ALTER ... SWAP WITH.

mod dependents;
mod jobs;
mod random;
mod sinks;
mod subscribers;

use std::collections::BTreeSet;

use freshet_tests::{Redis, Sql};

use crate::support::{assert_mentions, refused};

const REPLACE: &str = "CREATE OR REPLACE MATERIALIZED VIEW";

/// The messages of the notices since the last call, a line each.
fn notices(sql: &Sql) -> String {
    Vec::from_iter(sql.take_notices().iter().map(|notice| notice.message().to_owned())).join("\n")
}

/// Asserts that replacing `v` is refused for the sake of `dependent`, and changes nothing.
#[track_caller]
fn assert_breaks(sql: &Sql, query: &str, dependent: &str, reason: &str) {
    let state = || ["SHOW CREATE MATERIALIZED VIEW v", "TABLE v"].map(|it| sql.sorted_rows(it));
    let before = state();
    let error = refused(sql, &format!("{REPLACE} v AS {query}"), "2BP01");
    assert_mentions(error.message(), format!("would break {dependent}"));
    assert_mentions(error.detail().unwrap(), reason);
    assert_eq!(state(), before);
    assert!(sql.lines("SHOW JOBS").is_empty());
}

/// Gives every key a time to live, which a write takes away again.
fn mark_keys(redis: &Redis) {
    let mut marks = redis::pipe();
    redis.contents().keys().for_each(|key| _ = marks.expire(key, 100_000).ignore());
    marks.exec(&mut redis.connection()).unwrap();
}

/// The keys that have been written since [`mark_keys`].
fn written_keys(redis: &Redis) -> BTreeSet<String> {
    let (keys, mut asked) = (Vec::from_iter(redis.contents().into_keys()), redis::pipe());
    keys.iter().for_each(|key| _ = asked.ttl(key));
    let lives: Vec<i64> = asked.query(&mut redis.connection()).unwrap();
    keys.into_iter().zip(lives).filter(|(_, life)| *life < 0).map(|(key, _)| key).collect()
}
