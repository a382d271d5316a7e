//! Times and expiry, on a server whose system clock the test sets.

use std::fs;
use std::path::Path;

use freshet_tests::wait_until;

use super::{TABLE, changes, since, times};
use crate::support::{NOTHING, assert_mentions, refused};
use crate::time::clock::{Clock, HOUR, START};

pub fn bytes_under(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) if path.ends_with("reserve") => 0,
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}

#[test]
fn times_rise_while_the_clock_stands_still_or_goes_back() {
    let Some(clock) = Clock::new() else { return };
    let mut server = clock.options(2).start();
    server.client().execute(TABLE);
    for (id, seconds) in (0..).zip([60, 60, 10, -600, 61]) {
        clock.set(seconds);
        if seconds < 0 {
            server.restart();
        }
        server.client().execute(&format!("INSERT INTO t VALUES ({id})"));
    }
    let sql = server.client();
    sql.execute("DECLARE c SUBSCRIPTION CURSOR FOR s SINCE begin()");
    let expected = [60_000, 60_001, 60_002, 60_003, 61_000].map(|ms| START * 1000 + ms);
    assert_eq!(times(&sql, "FETCH ALL c"), expected);

    sql.execute(&format!("DECLARE early SUBSCRIPTION CURSOR FOR s SINCE {}", START * 1000 - 1));
    assert_mentions(&sql.take_notices()[0], "no changes from before it was created");
}

#[test]
fn old_changes_leave_the_disk_and_only_those_who_missed_them_fail() {
    let Some(clock) = Clock::new() else { return };
    let mut server = clock.options(2).flag("--memory-limit", "128MiB").start();
    let (sql, slow) = (server.client(), server.client());
    sql.execute(TABLE);
    sql.execute("DECLARE c SUBSCRIPTION CURSOR FOR s");
    slow.execute("DECLARE c SUBSCRIPTION CURSOR FOR s");
    sql.execute("INSERT INTO t VALUES (1, '')");
    for round in 0..40 {
        clock.set(round);
        sql.execute(&format!("UPDATE t SET v = '{round}' || repeat('x', 400000)"));
    }
    sql.execute("DELETE FROM t");
    assert_eq!(sql.execute("MOVE ALL c"), 82);
    let (missed, caught_up) = (since(&slow), since(&sql));
    assert!(bytes_under(&server.data_dir()) > 30 << 20);
    clock.set(HOUR);
    sql.execute("INSERT INTO t VALUES (2, 'recent')");

    clock.set(HOUR + HOUR / 2);
    let declare = |since| format!("DECLARE d SUBSCRIPTION CURSOR FOR s SINCE {since}");
    refused(&sql, &declare(missed), "55000");
    wait_until("the disk to be freed", || bytes_under(&server.data_dir()) < 15 << 20);
    assert_mentions(refused(&slow, "FETCH c", "55000"), "outside the retention of subscription");
    assert_eq!(changes(&sql, "FETCH ALL c"), ["2|recent|Insert"]);

    // A longer retention brings nothing back.
    sql.execute("ALTER SUBSCRIPTION s SET RETENTION TO '1 day'");
    server.restart();
    let sql = server.client();
    refused(&sql, &declare(caught_up - 1), "55000");
    sql.execute(&declare(caught_up));
    sql.execute("DECLARE oldest SUBSCRIPTION CURSOR FOR s SINCE begin()");
    for name in ["d", "oldest"] {
        assert_eq!(changes(&sql, &format!("FETCH ALL {name}")), ["2|recent|Insert"]);
    }
    clock.set(100 * HOUR);
    sql.execute("DECLARE none SUBSCRIPTION CURSOR FOR s SINCE begin()");
    assert_eq!(sql.lines("FETCH ALL none"), NOTHING);
}
