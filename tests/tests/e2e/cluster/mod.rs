//! One database on several processes.

mod connectors;
mod disks;
mod failures;
mod flags;
mod look_ups;
mod partitions;
mod refusals;
mod relay;
mod sinks;
mod spread;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use freshet_tests::{Cluster, Sql, wait_for};

/// How many groups [`fill`] makes.
const GROUPS: usize = 60;

/// A table, and a view of it whose rows are on every node: the total of group `n` is `2 * n`.
fn fill(sql: &Sql) {
    sql.execute("CREATE TABLE items (grp int, amount int)");
    sql.execute(
        "CREATE MATERIALIZED VIEW totals AS SELECT grp, sum(amount) AS total FROM items GROUP BY grp",
    );
    sql.execute(&format!(
        "INSERT INTO items SELECT n, n FROM generate_series(1, {GROUPS}) n, generate_series(1, 2)"
    ));
}

/// Asserts that the view of [`fill`] is whole, and follows a write.
#[track_caller]
fn assert_sound(sql: &Sql) {
    let right = "SELECT count(*), count(*) FILTER (WHERE total = 2 * grp) FROM totals";
    assert_eq!(sql.lines(right), [format!("{GROUPS}|{GROUPS}")]);
    sql.execute("UPDATE items SET amount = amount + 1");
    assert_eq!(sql.lines(right), [format!("{GROUPS}|0")]);
    sql.execute("UPDATE items SET amount = amount - 1");
}

/// Waits until node 0 gives `node` this status, and returns the cause.
#[track_caller]
fn wait_for_status(cluster: &Cluster, node: usize, status: &str) -> String {
    let query =
        format!("SELECT last_error FROM freshet.nodes WHERE node = {node} AND status = '{status}'");
    let sql = wait_for("node 0 to let a client in", || Sql::connect(&cluster[0].config()).ok());
    wait_for(&format!("node {node} to be {status}"), || sql.lines(&query).pop())
}

/// Sets its flag when it is dropped, so that a failing test ends its threads too.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}
