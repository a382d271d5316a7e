//! State that does not fit is evicted and read back, and the process stays within its limit.

use freshet_tests::{Server, wait_until};

use super::gauge;
use crate::support::assert_mentions;

#[test]
#[cfg(target_os = "linux")]
fn the_limit_holds_through_writes_a_backfill_a_sort_and_a_restart() {
    const LIMIT_BYTES: usize = 128 << 20;
    let assert_held = |server: &Server, phase: &str| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        let peak_bytes = peak.parse::<usize>().unwrap() * 1024;
        assert!(peak_bytes <= LIMIT_BYTES / 4 * 5, "{} MiB after {phase}", peak_bytes >> 20);
    };
    let mut server = Server::options().flag("--memory-limit", LIMIT_BYTES).start();
    let sql = server.client();
    // A row of 1 kB becomes 16 kB of state, so each view has as much as the limit.
    let view = |name: &str| {
        format!(
            "CREATE MATERIALIZED VIEW {name} AS SELECT sum(n) AS n, sum(octet_length(s)) AS bytes
             FROM (SELECT k, count(*) AS n, max(repeat('x', 16000) || k) AS s FROM t GROUP BY k) g"
        )
    };
    sql.execute(&format!("CREATE TABLE t (k int, filler text) APPEND ONLY; {}", view("live")));
    let insert = |from: i32, rows: i32| {
        let keys = format!("generate_series({from}, {from} + {rows} - 1)");
        format!("INSERT INTO t SELECT {keys}, repeat('x', 1000)")
    };
    (10_000..18_000).step_by(250).for_each(|from| _ = sql.execute(&insert(from, 250)));
    assert_held(&server, "the writes");
    sql.execute(&view("later"));
    assert_held(&server, "the backfill");
    let sorted = "SELECT k, repeat('x', 16000) || k AS s FROM t ORDER BY s DESC OFFSET 7999";
    assert_eq!(sql.value(&format!("SELECT k FROM ({sorted}) last")), "10000");
    assert_held(&server, "the sort");
    assert!(gauge(&sql, "evictions") > 8000 && gauge(&sql, "spilled_bytes") > 100 << 20);

    server.restart();
    let sql = server.client();
    // With two views, half as many rows change as much state as before.
    (10_000..18_000).step_by(400).for_each(|from| _ = sql.execute(&insert(from, 125)));
    let expected = format!("10500|{}", 8000 * 16_005);
    assert_eq!(sql.lines("TABLE live UNION ALL TABLE later"), [&*expected; 2]);
    assert!(gauge(&sql, "read_backs") >= 2000);
    assert_held(&server, "the restart");
}

#[test]
fn an_idle_view_gives_up_its_cache_when_that_is_short_and_goes_on_later() {
    let server = Server::options().flag("--cache-limit", "256KiB").start();
    let sql = server.client();
    sql.execute(
        "CREATE TABLE t (k int);
         CREATE MATERIALIZED VIEW counts AS SELECT k, count(*) AS n FROM t GROUP BY k;
         CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n, max(k) FROM t",
    );
    for round in 1..=2 {
        sql.execute("INSERT INTO t SELECT generate_series(1, 20000)");
        wait_until("the caches are freed", || gauge(&sql, "cache_bytes") < 128 << 10);
        assert_eq!(sql.value(&format!("SELECT count(*) FROM counts WHERE n = {round}")), "20000");
        assert_eq!(sql.lines("TABLE total"), [format!("{}|20000", round * 20_000)]);
    }
}

#[test]
fn a_limit_that_is_too_low_to_hold_is_warned_of() {
    let server = Server::options().flag("--memory-limit", "64MiB").start();
    assert_mentions(server.log(), "under 128MiB does not hold");
}
