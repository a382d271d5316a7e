//! Advisory locks, with which clients keep out of each other's way.
//!
//! They guard nothing of the database's, and none outlives its session.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::ObjectId;
use freshet_executor::Cancel;
use freshet_types::{Result, error};
use parking_lot::{Condvar, Mutex};

/// How often a session that waits looks for a cancel.
const POLL: Duration = Duration::from_millis(50);
const MAX_LOCKS_PER_SESSION: usize = 10_000;

/// A lock, and the way in which it is wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    pub database: ObjectId,
    /// One `bigint` and two integers name different locks.
    pub key: (i64, Option<i64>),
    pub is_shared: bool,
}

/// The locks of all sessions.
#[derive(Default)]
pub struct LockTable {
    sessions: Mutex<Sessions>,
    released: Condvar,
}

#[derive(Default)]
struct Sessions {
    last_number: u64,
    /// Those that have asked for a lock.
    holdings: BTreeMap<u64, Holdings>,
}

#[derive(Default)]
struct Holdings {
    /// How many times each was taken.
    for_session: BTreeMap<Claim, u64>,
    for_transaction: BTreeSet<Claim>,
    awaited: Option<Claim>,
}

impl Holdings {
    fn has(&self, claim: &Claim) -> bool {
        self.for_session.contains_key(claim) || self.for_transaction.contains(claim)
    }
}

impl Sessions {
    /// The other sessions that stand between a session and a claim.
    fn blockers(&self, session: u64, claim: Claim) -> impl Iterator<Item = u64> {
        let blocks = move |held: &Holdings| {
            held.has(&Claim { is_shared: false, ..claim })
                || !claim.is_shared && held.has(&Claim { is_shared: true, ..claim })
        };
        let others = self.holdings.iter().filter(move |(other, _)| **other != session);
        others.filter(move |(_, held)| blocks(held)).map(|(other, _)| *other)
    }

    /// Whether those that a session would wait for are, in the end, waiting for it.
    fn would_deadlock(&self, session: u64, claim: Claim) -> bool {
        let (mut seen, mut open) = (BTreeSet::new(), vec![(session, claim)]);
        while let Some((waiter, claim)) = open.pop() {
            for blocker in self.blockers(waiter, claim).filter(|&blocker| seen.insert(blocker)) {
                open.extend(self.holdings[&blocker].awaited.map(|claim| (blocker, claim)));
            }
        }
        seen.contains(&session)
    }
}

/// One session's locks. They are released when the last clone is dropped.
#[derive(Clone)]
pub struct Locks(Arc<Holder>);

struct Holder {
    table: Arc<LockTable>,
    number: u64,
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.table.sessions.lock().holdings.remove(&self.number);
        self.table.released.notify_all();
    }
}

impl Locks {
    pub fn new(table: &Arc<LockTable>) -> Locks {
        let mut sessions = table.sessions.lock();
        sessions.last_number += 1;
        Locks(Arc::new(Holder { table: Arc::clone(table), number: sessions.last_number }))
    }

    /// Takes a lock and says whether it could. With `patience` it waits, until the statement is
    /// cancelled or the time is up.
    pub(super) fn take(
        &self,
        claim: Claim,
        ends_with_transaction: bool,
        patience: Option<(&Cancel, Option<Duration>)>,
    ) -> Result<bool> {
        let Holder { table, number } = &*self.0;
        let (start, mut sessions) = (Instant::now(), table.sessions.lock());
        while sessions.blockers(*number, claim).next().is_some() {
            let Some((cancel, timeout)) = patience else { return Ok(false) };
            cancel.check()?;
            if timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
                return Err(error!(LockNotAvailable, "canceling statement due to lock timeout"));
            }
            if sessions.would_deadlock(*number, claim) {
                return Err(error!(DeadlockDetected, "deadlock detected").with_detail(
                    "The advisory lock is held by a session that waits for one of this session's.",
                ));
            }
            sessions.holdings.entry(*number).or_default().awaited = Some(claim);
            table.released.wait_for(&mut sessions, POLL);
            sessions.holdings.entry(*number).or_default().awaited = None;
        }
        let own = sessions.holdings.entry(*number).or_default();
        let count = own.for_session.len() + own.for_transaction.len();
        if count >= MAX_LOCKS_PER_SESSION && !own.has(&claim) {
            return Err(error!(OutOfMemory, "too many advisory locks")
                .with_detail(format!("A session may hold {MAX_LOCKS_PER_SESSION}.")));
        }
        match ends_with_transaction {
            true => _ = own.for_transaction.insert(claim),
            false => *own.for_session.entry(claim).or_default() += 1,
        }
        Ok(true)
    }

    /// Undoes one taking of a lock for the session, and says whether there was one.
    pub(super) fn release(&self, claim: Claim) -> bool {
        let mut was_held = false;
        self.give_up(|own| {
            let count = own.for_session.remove(&claim).unwrap_or(0);
            own.for_session.extend((count > 1).then(|| (claim, count - 1)));
            was_held = count > 0;
        });
        was_held
    }

    /// Releases those that were taken for the session.
    pub fn release_all(&self) {
        self.give_up(|own| own.for_session.clear());
    }

    /// Releases those that were taken for the transaction.
    pub fn end_transaction(&self) {
        self.give_up(|own| own.for_transaction.clear());
    }

    fn give_up(&self, release: impl FnOnce(&mut Holdings)) {
        let Holder { table, number } = &*self.0;
        if let Some(own) = table.sessions.lock().holdings.get_mut(number) {
            release(own);
            table.released.notify_all();
        }
    }
}
