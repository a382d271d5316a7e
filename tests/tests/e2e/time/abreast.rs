//! Inputs of one view that are far apart in event time.

use crate::support::{start, wait_for_lines};

const FAR: i64 = 1 << 40;
const VIEW: &str = "CREATE MATERIALIZED VIEW v AS SELECT t / 1000000 AS part, count(*) AS n
     FROM (SELECT t FROM ahead UNION ALL SELECT t FROM behind) both_sides GROUP BY 1";
const COLUMNS: &str = "(t bigint, WATERMARK FOR t AS t - 1)";

/// The options of a log of these times. It has the first billion at once, and then grows.
fn times(first: i64, last: i64) -> String {
    format!(
        "WITH (connector = 'datagen', datagen.rows.per.second = '1000000000',
               datagen.backlog = '1s', fields.t.kind = 'sequence',
               fields.t.start = {first}, fields.t.end = {last})"
    )
}

#[test]
fn a_table_does_not_wait_for_the_backlog_of_another_input() {
    let (_server, sql) = start();
    // Its backlog shrinks all the time, so a source would wait for the whole of it.
    let (behind, ahead) = (times(1, 1_000_000_000), times(FAR, FAR + 149_999));
    sql.execute(&format!("CREATE SOURCE behind {COLUMNS} {behind}"));
    sql.execute(&format!("CREATE TABLE ahead {COLUMNS} APPEND ONLY {ahead}"));
    for statement in
        ["ALTER TABLE ahead PAUSE", "SET background_ddl = true", VIEW, "ALTER TABLE ahead RESUME"]
    {
        sql.execute(statement);
    }
    wait_for_lines(&sql, "SELECT count(*) FROM ahead", &["150000"]);
}

#[test]
fn a_source_does_not_wait_for_one_that_would_never_catch_up() {
    let (_server, sql) = start();
    let (behind, ahead) = (times(1, FAR / 2), times(FAR, FAR + 99_999));
    sql.execute(&format!("CREATE SOURCE behind {COLUMNS} {behind}"));
    sql.execute(&format!("CREATE SOURCE ahead {COLUMNS} {ahead}"));
    sql.execute("SET statement_timeout = '100s'");
    sql.execute(VIEW);
    wait_for_lines(&sql, "SELECT sum(n) FROM v WHERE part > 1000000", &["100000"]);
}
