//! A database goes on as if nothing had happened when its cluster changes size.
//!
//! An entry that is left on the wrong node shows when its operator next needs it, so each test
//! writes to the same keys before and after every change.

mod keys;
mod stream;
mod time;

use freshet_tests::Sql;

/// Makes a view of each query, named by `prefix` and its number.
fn create_views(sql: &Sql, prefix: &str, queries: &[String]) {
    for (number, query) in queries.iter().enumerate() {
        sql.execute(&format!("CREATE MATERIALIZED VIEW {prefix}{number} AS {query}"));
    }
}
