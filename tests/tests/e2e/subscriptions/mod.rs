//! Subscriptions, their cursors, and `COPY (SUBSCRIBE TO ...)`.

mod cursors;
mod definitions;
mod resuming;
mod retention;
mod watching;

use freshet_tests::Sql;

pub const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text);
    CREATE SUBSCRIPTION s FROM t WITH (retention = '1 hour')";

/// The rows of a FETCH, without their times.
#[track_caller]
pub fn changes(sql: &Sql, fetch: &str) -> Vec<String> {
    sql.lines(fetch).iter().map(|line| line.rsplit_once('|').unwrap().0.to_owned()).collect()
}

/// The times of the rows of a FETCH.
#[track_caller]
fn times(sql: &Sql, fetch: &str) -> Vec<i64> {
    sql.rows(fetch)
        .iter()
        .map(|row| row.last().unwrap().as_ref().unwrap().parse().unwrap())
        .collect()
}

/// The time from which the session's first subscription cursor would be declared again.
#[track_caller]
pub fn since(sql: &Sql) -> i64 {
    times(sql, "SHOW SUBSCRIPTION CURSORS")[0]
}
