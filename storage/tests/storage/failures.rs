//! Crashes and failed file operations, at every step: no acknowledged commit is lost, no failed
//! one comes back, and nothing is applied twice.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use freshet_storage::{Changes, Error, FaultHook, FileOperation, Options, Space, Store};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::oracle::{Image, NEVER_FOLD, Oracle, TINY, commit, get, one_run, wait_until};

/// A store whose disk is full, for the operations that `matches`, while the flag is set.
fn faulty_store(
    directory: &Path,
    options: Options,
    matches: impl Fn(FileOperation, &Path) -> bool + Send + Sync + 'static,
) -> (Store, Arc<AtomicBool>) {
    let failing = Arc::new(AtomicBool::new(false));
    let flag = failing.clone();
    let hook: FaultHook = Arc::new(move |operation, path| {
        let fails = flag.load(SeqCst) && matches(operation, path);
        if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    });
    (Store::open_with_faults(directory, options, hook).unwrap(), failing)
}

/// Covers creation, commits, new log files, folds, a compaction, a recovery and the close.
#[test]
fn a_crash_at_any_step_loses_nothing_and_repeats_nothing() {
    let parent = tempfile::tempdir().unwrap();
    let root = parent.path().join("data");
    let images = Arc::new(Mutex::new(Vec::new()));
    let acknowledged = Arc::new(AtomicU64::new(0));
    let hook: FaultHook = {
        let (root, images, acknowledged) = (root.clone(), images.clone(), acknowledged.clone());
        Arc::new(move |_, _| {
            // The lock stops the other threads at their next step while the copy is made.
            let mut images = images.lock().unwrap();
            images.push((acknowledged.load(SeqCst), Image::of(&root)));
            Ok(())
        })
    };
    let store = Store::open_with_faults(&root, NEVER_FOLD, hook).unwrap();
    let (tally, dropped) = (Space::appendable(1), Space::plain(2));
    for epoch in 1..=18 {
        let mut changes = one_run(tally, |run| run.append(b"epochs", &[epoch]));
        match epoch {
            1 => changes.add(put_run(dropped)),
            5 => changes.drop_space(dropped),
            _ => {}
        }
        acknowledged.store(commit(&store, changes).epoch(), SeqCst);
        if epoch % 2 == 0 {
            store.fold().unwrap();
        }
    }
    wait_until(|| Image::of(&root).files_in("tables").len() <= 3);
    store.recover().unwrap();
    store.close().unwrap();

    let mut images = images.lock().unwrap();
    images.dedup();
    assert!(images.len() > 100);
    for (acknowledged, image) in images.iter() {
        let directory = image.restore();
        let store = Store::open(directory.path(), NEVER_FOLD).unwrap();
        store.fold().unwrap();
        let snapshot = store.committed();
        assert!([*acknowledged, acknowledged + 1].contains(&snapshot.epoch()));
        let expected: Vec<u8> = (1..=snapshot.epoch() as u8).collect();
        assert_eq!(get(&snapshot, tally, b"epochs").unwrap_or_default(), expected);
        assert_eq!(get(&snapshot, dropped, b"key").is_some(), (1..5).contains(&snapshot.epoch()));
        assert_eq!(Image::of(directory.path()).files_in("log").len(), 1);
    }
}

fn put_run(space: Space) -> freshet_storage::Run {
    let mut run = freshet_storage::RunBuilder::new(space);
    run.put(b"key", b"value");
    run.finish()
}

#[test]
fn any_operation_may_fail_and_recovery_keeps_exactly_the_acknowledged_commits() {
    for first_failure in 0..70 {
        let random = &mut StdRng::seed_from_u64(1);
        let directory = tempfile::tempdir().unwrap();
        let failures = first_failure..first_failure + 1 + first_failure % 3;
        let count = AtomicUsize::new(0);
        let (store, failing) = faulty_store(directory.path(), TINY, move |_, _| {
            failures.contains(&count.fetch_add(1, SeqCst))
        });
        failing.store(true, SeqCst);
        let mut oracle = Oracle::new();
        for _ in 0..10 {
            let mut next = oracle.clone();
            match store.stage(next.random_epoch(random, 8)).and_then(|it| store.commit(it)) {
                Ok(_) => oracle = next,
                Err(error) => {
                    assert!(error.is_disk_full(), "{error}");
                    oracle.check(&store.committed());
                    assert!((0..4).any(|_| store.recover().is_ok()));
                    oracle.check(&store.working());
                }
            }
        }
        drop(store);
        oracle.check(&Store::open(directory.path(), TINY).unwrap().committed());
    }
}

#[test]
fn a_failed_commit_stops_writes_until_recovery_and_never_returns() {
    for failed in [FileOperation::Write, FileOperation::Sync] {
        let directory = tempfile::tempdir().unwrap();
        let (store, failing) = faulty_store(directory.path(), NEVER_FOLD, move |operation, _| {
            operation == failed || operation == FileOperation::Truncate
        });
        let space = Space::appendable(1);
        let append = |bytes: &[u8]| one_run(space, |run| run.append(b"key", bytes));
        let before = commit(&store, append(b"kept"));
        let first_log = Image::of(directory.path()).files_in("log").remove(0);
        let kept_bytes = Image::of(directory.path()).bytes(&first_log);

        let lost = store.stage(append(b" lost")).unwrap();
        let (follower, stale) = (store.stage(append(b"1")), store.stage(append(b"2")));
        failing.store(true, SeqCst);
        let error = store.commit(lost).unwrap_err();
        assert!(error.is_disk_full() && error.to_string().contains(first_log.to_str().unwrap()));
        assert!(Image::of(directory.path()).bytes(&first_log) > kept_bytes);
        assert!(store.recover().is_err());
        failing.store(false, SeqCst);
        assert!(store.commit(follower.unwrap()).unwrap_err().is_disk_full());
        assert!(store.stage(Changes::default()).unwrap_err().is_disk_full());

        store.recover().unwrap();
        assert!(matches!(store.commit(stale.unwrap()), Err(Error::Abandoned)));
        assert_eq!(commit(&store, append(b" again")).epoch(), 2);
        assert_eq!(get(&before, space, b"key").unwrap(), b"kept");
        let image = Image::of(directory.path());
        assert_eq!(image.bytes(&first_log), kept_bytes);
        let copy = image.restore();
        let reopened = Store::open(copy.path(), NEVER_FOLD).unwrap();
        assert_eq!(get(&reopened.committed(), space, b"key").unwrap(), b"kept again");
    }
}

#[test]
fn staging_fails_rather_than_hangs_when_folds_keep_failing() {
    let random = &mut StdRng::seed_from_u64(5);
    let directory = tempfile::tempdir().unwrap();
    let (store, failing) = faulty_store(directory.path(), TINY, |operation, path| {
        operation == FileOperation::Sync && path.extension().is_some_and(|it| it == "table")
    });
    failing.store(true, SeqCst);
    let mut oracle = Oracle::new();
    let error = loop {
        let mut next = oracle.clone();
        match store.stage(next.random_epoch(random, 5)) {
            Ok(staged) => drop(store.commit(staged).unwrap()),
            Err(error) => break error,
        }
        oracle = next;
        assert!(store.unfolded_bytes() < 5 * TINY.fold_bytes);
    };
    assert!(error.is_disk_full());
    oracle.check(&store.committed());
    wait_until(|| Image::of(directory.path()).files_in("tables").is_empty());
    // Recovering must not let in yet more that cannot be folded.
    assert!(store.recover().unwrap_err().is_disk_full());
    assert!(store.stage(oracle.clone().random_epoch(random, 5)).is_err());

    failing.store(false, SeqCst);
    store.recover().unwrap();
    commit(&store, oracle.random_epoch(random, 5));
    store.fold().unwrap();
    oracle.check(&store.committed());
}
