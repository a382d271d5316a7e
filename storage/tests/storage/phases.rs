//! Commits in two phases: a prepared epoch outlasts anything, and can still go either way.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use freshet_storage::{Changes, Epoch, FaultHook, Snapshot, Space, Store};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::oracle::{Image, NEVER_FOLD, Oracle, TINY, commit, get, one_run};

const TALLY: Space = Space::appendable(1);

fn tally(epoch: Epoch) -> Changes {
    one_run(TALLY, |run| run.append(b"epochs", &[epoch as u8]))
}

#[track_caller]
fn assert_tally(snapshot: &Snapshot, last: Epoch) {
    let epochs = get(snapshot, TALLY, b"epochs").unwrap_or_default();
    assert_eq!((snapshot.epoch(), epochs), (last, Vec::from_iter(1..=last as u8)));
}

/// Covers prepares, confirmations, folds, settling either way, and a close while in doubt.
#[test]
fn after_a_crash_at_any_step_the_store_can_go_on_from_whatever_was_decided() {
    let parent = tempfile::tempdir().unwrap();
    let (root, images) = (parent.path().join("data"), Arc::new(Mutex::new(Vec::new())));
    // The last epoch that may count, and the last that is known to.
    let (voted, decided) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let hook: FaultHook = {
        let (root, images, epochs) = (root.clone(), images.clone(), [&decided, &voted]);
        let epochs = epochs.map(Arc::clone);
        Arc::new(move |_, _| {
            // The lock stops the other threads at their next step while the copy is made.
            let mut images = images.lock().unwrap();
            let image = Image::of(&root);
            images.push((epochs.each_ref().map(|epoch| epoch.load(SeqCst)), image));
            Ok(())
        })
    };
    let store = Store::open_with_faults(&root, NEVER_FOLD, hook).unwrap();
    let vote = |epoch| {
        let staged = store.stage(tally(epoch)).unwrap();
        store.prepare(&staged).unwrap();
        voted.store(epoch, SeqCst);
        staged
    };
    for epoch in 1..=6 {
        if epoch % 3 == 0 {
            drop(vote(epoch));
            voted.store(epoch - 1, SeqCst);
            store.settle(epoch - 1).unwrap();
        }
        let staged = vote(epoch);
        assert_tally(&store.committed(), epoch - 1);
        decided.store(epoch, SeqCst);
        match epoch % 2 {
            0 => store.confirm(staged).and_then(|_| store.fold()).unwrap(),
            _ => store.settle(epoch).unwrap(),
        }
    }
    drop(vote(7));
    store.close().unwrap();

    let mut images = images.lock().unwrap();
    images.push(([6, 7], Image::of(&root)));
    images.dedup();
    assert!(images.len() > 40);
    for ([decided, voted], image) in images.iter() {
        for last in *decided..=*voted {
            let directory = image.restore();
            let store = Store::open_in_doubt(directory.path(), NEVER_FOLD).unwrap();
            store.settle(last).unwrap();
            assert_tally(&store.committed(), last);
            commit(&store, tally(last + 1));
            drop(store);
            let store = Store::open(directory.path(), NEVER_FOLD).unwrap();
            assert_tally(&store.committed(), last + 1);
        }
    }
}

#[test]
fn any_operation_may_fail_and_settling_keeps_exactly_the_decided_epochs() {
    for first_failure in 0..60 {
        let random = &mut StdRng::seed_from_u64(first_failure as u64);
        let directory = tempfile::tempdir().unwrap();
        let failures = first_failure..first_failure + 1 + first_failure % 3;
        let (count, is_open) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
        let may_fail = Arc::clone(&is_open);
        let hook: FaultHook = Arc::new(move |_, _| {
            let fails = may_fail.load(SeqCst) && failures.contains(&count.fetch_add(1, SeqCst));
            if fails { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
        });
        let store = Store::open_with_faults(directory.path(), TINY, hook).unwrap();
        is_open.store(true, SeqCst);
        let mut oracle = Oracle::new();
        for _ in 0..10 {
            let mut next = oracle.clone();
            let staged = store.stage(next.random_epoch(random, 8));
            let prepared = staged.and_then(|staged| store.prepare(&staged).map(|()| staged));
            oracle.check(&store.committed());
            if let Ok(staged) = prepared
                && random.random_ratio(3, 4)
            {
                oracle = next;
                if random.random_ratio(2, 3) {
                    oracle.check(&store.confirm(staged).unwrap());
                    continue;
                }
            }
            assert!((0..4).any(|_| store.settle(oracle.epoch).is_ok()));
            oracle.check(&store.working());
        }
        drop(store);
        let store = Store::open_in_doubt(directory.path(), TINY).unwrap();
        store.settle(oracle.epoch).unwrap();
        oracle.check(&store.committed());
    }
}

#[test]
fn an_epoch_that_was_confirmed_is_not_in_doubt_after_a_kill() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path(), NEVER_FOLD).unwrap();
    for epoch in 1..=2 {
        let staged = store.stage(tally(epoch)).unwrap();
        store.prepare(&staged).unwrap();
        let prepared = Image::of(directory.path());
        store.confirm(staged).unwrap();
        for (image, sure) in [(prepared, epoch - 1), (Image::of(directory.path()), epoch)] {
            let copy = image.restore();
            let killed = Store::open_in_doubt(copy.path(), NEVER_FOLD).unwrap();
            assert_tally(&killed.committed(), sure);
            assert_eq!(killed.prepared().is_some(), sure < epoch);
        }
    }
}

#[test]
fn a_store_in_doubt_shows_both_versions_takes_no_write_and_can_be_cleared() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path(), NEVER_FOLD).unwrap();
    commit(&store, tally(1));
    store.fold().unwrap();
    store.prepare(&store.stage(tally(2)).unwrap()).unwrap();
    drop(store);

    let store = Store::open_in_doubt(directory.path(), NEVER_FOLD).unwrap();
    assert_tally(&store.committed(), 1);
    assert_tally(&store.prepared().unwrap(), 2);
    assert!(store.stage(tally(2)).is_err());
    store.clear(40).unwrap();
    assert!(store.committed().spaces().is_empty() && store.prepared().is_none());
    commit(&store, tally(41));
    drop(store);
    let last = Store::open(directory.path(), NEVER_FOLD).unwrap().committed();
    assert_eq!((last.epoch(), get(&last, TALLY, b"epochs")), (41, Some(vec![41])));
}
