//! Noticing that a keyed sink's target has lost writes, and writing every key again.
//!
//! The target's identity is committed before anything is written to it, and a new identity in the
//! same commit as the request for a refill. So no crash can leave a loss unnoticed or a refill
//! forgotten. A refill walks the sink's keys in order, between deliveries of the queue, and always
//! writes what the current snapshot holds, so it never undoes a newer write.

use std::ops::Bound;
use std::time::{Duration, Instant};

use freshet_connectors::Queueing;
use freshet_types::{Batch, Result, error};

use super::{Outgoing, Task};
use crate::coordinator::Request;
use crate::operators::sink_queue::{Action, StoredKey, key_space};
use crate::progress::Refill;
use crate::snapshot::Snapshot;
use crate::state::layout::{KEY_PREFIX_BYTES, OrSqlError, stored_key};

/// How long a refill runs before the queue has its turn, unless that took longer itself.
const TURN: Duration = Duration::from_millis(100);

/// How many keys are looked for in a target that has no identity.
const WITNESSES: usize = 16;

/// How long a node leaves the target to another that has reached a different server.
const DEFERENCE: Duration = Duration::from_secs(30);

/// At least this many bytes of the latest deleted keys are remembered, and at most twice as many.
const DELETED_BYTES: usize = 1 << 20;

/// The keys deleted lately. A target that goes back in time has them again, and the relation
/// cannot tell which they are.
#[derive(Default)]
pub(super) struct RecentDeletes {
    older: Batch,
    newer: Batch,
}

impl RecentDeletes {
    pub fn push(&mut self, key: &[u8]) {
        if self.newer.size_bytes() >= DELETED_BYTES {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.push(key, 1);
    }
}

impl Task {
    /// Commits a change of the target's identity, or a loss of its keys. Says whether it did, in
    /// which case `snapshot` is out of date.
    pub(super) fn notice_loss(&mut self, snapshot: &Snapshot) -> Result<bool> {
        if self.sink.queueing() != Queueing::Keyed {
            return Ok(false);
        }
        let known = snapshot.progress(self.object.id).target.as_deref();
        let is_new_connection =
            std::mem::take(&mut self.is_new_connection) | self.writer()?.take_reconnected();
        let target = self.writer()?.identity().map(str::to_owned);
        // Another node may have been first to notice, and knows only its own deletes.
        let seen = std::mem::replace(&mut self.identity, target.clone());
        self.may_have_gone_back |= seen.is_some() && target.is_some() && seen != target;
        self.agreed_at = self.agreed_at.filter(|_| seen == target);
        if known.is_some() && known == target.as_deref() {
            self.agreed_at = Some(Instant::now());
        } else if self.defers(is_new_connection)? {
            return Ok(true);
        }
        let is_lost = match (known, &target) {
            (Some(known), Some(target)) => known != target,
            _ => {
                is_new_connection
                    && self
                        .missing_witnesses(snapshot)?
                        .is_some_and(|keys| keys != self.false_witnesses)
            }
        };
        if !is_lost && (target.is_none() || known.is_some()) {
            return Ok(false);
        }
        self.change_identity(target, is_lost)?;
        self.agreed_at = self.identity.is_some().then(Instant::now);
        Ok(true)
    }

    /// Gives way if it is the record that has changed, and not this node's target. Otherwise two
    /// nodes would keep undoing each other's record, and neither would deliver.
    fn defers(&mut self, is_new_connection: bool) -> Result<bool> {
        match self.agreed_at {
            Some(_) if !is_new_connection => {
                self.writer = None;
                Ok(true)
            }
            Some(at) if at.elapsed() < DEFERENCE => {
                Err(error!(ConnectionFailure, "another node reaches a different server")
                    .with_hint("The sink's address must lead to one server from every node."))
            }
            _ => Ok(false),
        }
    }

    /// Commits the target's identity and, if it may have lost writes, the request for a refill.
    pub(super) fn change_identity(&mut self, target: Option<String>, is_lost: bool) -> Result<()> {
        if is_lost {
            let cause = error!(
                ConnectionFailure,
                "the target restarted, failed over or was replaced, and may lack writes, so every \
                 key is written again"
            );
            tracing::warn!("{}: {cause}", self.object);
            self.may_have_gone_back = true;
            let mut health = self.health.lock();
            (health.last_error, health.delivered) = (Some(cause), 0);
        }
        let sink = self.object.id;
        self.hub.request(|reply| Request::Resync { sink, target, refills: is_lost, reply })
    }

    /// Some keys that have been delivered, if the target lacks them.
    fn missing_witnesses(&mut self, snapshot: &Snapshot) -> Result<Option<Batch>> {
        let mut keys = snapshot.data.scan(key_space(self.object.id), Bound::Unbounded);
        let mut witnesses = Batch::new();
        while witnesses.len() < WITNESSES
            && let Some((key, state)) = keys.advance().or_sql_error()?
        {
            if !StoredKey::parse(state).is_queued && key.len() <= KEY_PREFIX_BYTES {
                witnesses.push(key, 1);
            }
        }
        let keys: Vec<_> = witnesses.iter().map(|(key, _)| key).collect();
        Ok(self.writer()?.has_lost(&keys)?.then_some(witnesses))
    }

    /// Goes on with the refill that is due, if any, and says whether none is left. `queue_took` is
    /// how long the queue's turn was.
    pub(super) fn refill(&mut self, snapshot: &Snapshot, queue_took: Duration) -> Result<bool> {
        let due = snapshot.progress(self.object.id).refill_of(self.hub.number());
        let Some(due) = due.filter(|due| !due.is_done) else { return Ok(true) };
        // The snapshot lags behind what this thread has done.
        let mut refill = match self.refilled.clone().filter(|own| own.asked == due.asked) {
            Some(own) if own.is_done => return Ok(true),
            Some(own) => own,
            None => self.delete_again(snapshot).map(|()| due.clone())?,
        };
        let deadline = Instant::now() + queue_took.max(TURN);
        let mut outgoing = Outgoing::default();
        while !refill.is_done && Instant::now() < deadline {
            self.gather_keys(snapshot, &mut refill, &mut outgoing)?;
            self.write(&mut outgoing)?;
            self.confirm(&mut outgoing, Some(refill.clone()))?;
            self.report_progress();
            self.refilled = Some(refill.clone());
        }
        if refill.is_done {
            tracing::info!("{} has written every key again", self.object);
            if self.writer()?.identity().is_none() {
                self.false_witnesses = self.missing_witnesses(snapshot)?.unwrap_or_default();
            }
        }
        Ok(refill.is_done)
    }

    /// Fills `outgoing` with the next keys, and moves `refill` past them.
    pub(super) fn gather_keys(
        &self,
        snapshot: &Snapshot,
        refill: &mut Refill,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        let from = refill.after.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut keys = snapshot.data.scan(key_space(self.object.id), from);
        outgoing.clear();
        while !outgoing.is_full() {
            let Some((key, state)) = keys.advance().or_sql_error()? else {
                refill.is_done = true;
                break;
            };
            key.clone_into(refill.after.get_or_insert_default());
            let Some(row_key) = StoredKey::parse(state).winner else { continue };
            let winner: fn(&[u8]) -> Option<&[u8]> = |state| StoredKey::parse(state).winner;
            let rest = (key_space(self.object.id), key);
            self.fetch(snapshot, row_key, rest, winner, &mut outgoing.fetched)?;
            self.push_row(snapshot, &Action::WriteStored(row_key), outgoing)?;
            // A long key is stored in part, so it is made again from the row.
            let row = outgoing.rows.get(outgoing.rows.len() - 1).0;
            outgoing.keys.push_with(1, |out| self.sink.encode_key(row, out));
        }
        Ok(())
    }

    /// Repeats the recent deletes of keys that have not come back. Not without a loss, since
    /// another sink may have those keys by now.
    fn delete_again(&mut self, snapshot: &Snapshot) -> Result<()> {
        if !self.may_have_gone_back {
            return Ok(());
        }
        let mut outgoing = Outgoing::default();
        self.gather_recent_deletes(snapshot, &mut outgoing)?;
        self.write(&mut outgoing)?;
        self.may_have_gone_back = false;
        Ok(())
    }

    /// Adds a delete for each key that was deleted lately and has not come back.
    pub(super) fn gather_recent_deletes(
        &self,
        snapshot: &Snapshot,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        let (space, mut state) = (key_space(self.object.id), Vec::new());
        for (key, _) in self.deleted.older.iter().chain(self.deleted.newer.iter()) {
            state.clear();
            let exists = snapshot.data.get(space, &stored_key(key), &mut state).or_sql_error()?;
            if !exists || StoredKey::parse(&state).winner.is_none() {
                self.push_row(snapshot, &Action::Delete, outgoing)?;
                outgoing.keys.push(key, 1);
            }
        }
        Ok(())
    }
}
