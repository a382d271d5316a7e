//! A generator through kills, pauses and later views, at any rate.

use freshet_tests::{Sql, wait_until};

use super::AT_ONCE;
use crate::support::{flushed, refused, restart, start, wait_for_lines};

#[test]
fn each_row_counts_once_across_kills_and_every_reader_agrees() {
    let (mut server, mut sql) = start();
    let columns = "(id int, word varchar, at timestamptz) WITH (connector = 'datagen',
         datagen.rows.per.second = 1000, datagen.split.num = 3, fields.id.kind = 'sequence',
         fields.id.start = 1, fields.id.end = 5000, fields.at.max_past_mode = 'relative')";
    sql.execute(&format!(
        "CREATE SOURCE s {columns}; CREATE TABLE t {columns};
         CREATE MATERIALIZED VIEW early AS SELECT * FROM s"
    ));
    for (workers, rows) in [(1, 500), (3, 1500), (2, 2500)] {
        wait_for_lines(&sql, &format!("SELECT count(*) >= {rows} FROM early"), &["t"]);
        sql = restart(&mut server, workers);
    }
    sql.execute("CREATE MATERIALIZED VIEW later AS SELECT * FROM s");
    for relation in ["early", "later", "t"] {
        let query = format!("SELECT count(*), count(DISTINCT id), max(id) FROM {relation}");
        wait_for_lines(&sql, &query, &["5000|5000|5000"]);
    }
    let rows = sql.sorted_rows("SELECT * FROM early");
    assert!(rows == sql.sorted_rows("SELECT * FROM later"));
    assert!(rows == sql.sorted_rows("SELECT * FROM s"));
    let status = "SELECT status, lag, connector, consumer_group FROM freshet.sources";
    wait_for_lines(&sql, status, &["running|0|datagen|NULL"; 2]);
}

#[test]
fn no_row_comes_before_its_time_and_a_pause_only_delays_them() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE t (id int) INCLUDE timestamp AS due
         WITH (connector = 'datagen', datagen.rows.per.second = 100, fields.id.kind = 'sequence');
         FLUSH ALL; ALTER TABLE t PAUSE",
    );
    let count = sql.value("SELECT count(*) FROM t");
    wait_for_lines(&sql, "SELECT status, lag > 20 FROM freshet.sources", &["paused|t"]);
    refused(&sql, "FLUSH ALL", "55000");
    assert_eq!(sql.value("SELECT count(*) FROM t"), count);
    sql.execute("ALTER TABLE t RESUME");
    let whole = format!("SELECT count(*) > {count} + 20, count(*) = max(id) + 1 FROM t");
    assert_eq!(flushed(&sql, &whole), ["t|t"]);
    assert_eq!(sql.value("SELECT max(due) <= clock_timestamp() FROM t"), "t");
}

#[test]
fn statements_end_though_rows_come_faster_than_they_can_be_read() {
    let (_server, sql) = start();
    sql.execute(&format!(
        "CREATE SOURCE s (v int) WITH (connector = 'datagen', {AT_ONCE});
         CREATE SOURCE bid (price bigint) WITH (connector = 'nexmark', nexmark.split.num = 4,
             nexmark.table.type = 'Bid', nexmark.min.event.gap.in.ns = 0)"
    ));
    wait_until("a million rows", || sql.value("SELECT count(*) FROM s") == "1000000");
    sql.execute("CREATE MATERIALIZED VIEW n AS SELECT count(*) AS n FROM bid");
    assert_eq!(flushed(&sql, "SELECT n >= 2000000 FROM n"), ["t"]);
    assert_eq!(sql.value("SELECT lag > 0 FROM freshet.sources WHERE name = 'bid'"), "t");
    sql.execute("DROP SOURCE bid CASCADE");
}

#[test]
fn any_user_may_create_and_validate_one() {
    let (server, root) = start();
    root.execute("CREATE USER ann; GRANT CREATE ON SCHEMA public TO ann");
    let ann = Sql::connect(server.config().user("ann")).unwrap();
    ann.execute("CREATE TABLE t (v int) WITH (connector = 'datagen') ROW FORMAT JSON");
    assert_eq!(flushed(&ann, "SELECT count(*) > 0 FROM t"), ["t"]);
    assert!(ann.lines("VALIDATE TABLE t")[0].starts_with("options|"));
    ann.execute("ALTER TABLE t ADD COLUMN w uuid");
    wait_for_lines(&ann, "SELECT count(w) > 0 FROM t", &["t"]);
    refused(&ann, "CREATE SOURCE k (v int) WITH (connector = 'kafka')", "42501");
}
