//! A disk that fails: writes are refused with the cause, reads go on, and all recovers by itself.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use freshet_database::{Database, FaultHook, FileOperation};
use tempfile::TempDir;

use crate::harness::{Harness, ROOMY, config, run, wait_until};

fn check_recovery(failing: FileOperation, cause: io::ErrorKind, code: &str) {
    let is_broken = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_broken);
    let hook: FaultHook =
        Arc::new(move |operation, _| match operation == failing && flag.load(Relaxed) {
            true => Err(cause.into()),
            false => Ok(()),
        });
    let directory = TempDir::new().unwrap();
    let database = Database::open_with_faults(config(&directory, 2, ROOMY), hook).unwrap();
    let mut harness = Harness::around(database, directory);
    harness.rows(
        "CREATE TABLE t (n int);
         CREATE MATERIALIZED VIEW v AS SELECT sum(n) || ' ' || jsonb_agg(n)::text s FROM t;
         INSERT INTO t VALUES (1)",
    );

    is_broken.store(true, Relaxed);
    for refused in ["INSERT INTO t VALUES (20)", "DROP MATERIALIZED VIEW v"] {
        assert_eq!(run(&mut harness.session, refused).unwrap_err().state.code(), code);
    }
    assert!(harness.database.health().is_err());
    assert_eq!(harness.value("SELECT s FROM v"), "1 [1]");

    is_broken.store(false, Relaxed);
    wait_until("storage has recovered", || harness.database.health().is_ok());
    harness.rows("INSERT INTO t VALUES (300)");
    assert_eq!(harness.value("SELECT s FROM v"), "301 [1, 300]");
    harness.restart(1, ROOMY);
    assert_eq!(harness.value("SELECT s FROM v"), "301 [1, 300]");
}

#[test]
fn a_failed_sync_leaves_no_trace() {
    check_recovery(FileOperation::Sync, io::ErrorKind::Other, "58030");
}

#[test]
fn a_full_disk_refuses_writes_until_there_is_room() {
    check_recovery(FileOperation::Write, io::ErrorKind::StorageFull, "53100");
}
