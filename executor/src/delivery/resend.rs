//! RESYNC of a sink with a journal: the row of every key is sent once more.
//!
//! Each part is read from a snapshot whose epochs the target has, all and no others, so it repeats
//! the last change of its keys and never undoes one. That is harmless, and needs no receipt.

use std::ops::Bound;

use freshet_catalog::{Kind, Object, Status};
use freshet_connectors::{Change, Journal, Queueing, Sink, Transactor};
use freshet_types::{Result, row};

use super::{BATCH_BYTES, Outgoing, Reached, Task};
use crate::cluster::Stored;
use crate::operators::journal::{self, pairing};
use crate::progress::Refill;
use crate::snapshot::Snapshot;

/// About how much one transaction sends again, before the journal has its turn.
const PART_BYTES: usize = 4 * BATCH_BYTES;

/// Whether a sink of `from` has keys, and the row of each is stored.
pub fn can_resync(sink: &dyn Sink, from: &Object) -> bool {
    match sink.queueing() {
        Queueing::Keyed => true,
        Queueing::Epochs(journal) if journal != Journal::Appends && sink.deletes() => {
            let only_passes =
                from.kind() == Kind::Source || from.internal && from.relation.append_only;
            !only_passes || !pairing::is_unique(&from.relation, sink.key_columns())
        }
        _ => false,
    }
}

impl Task {
    /// Sends the next part of a refill, if one is due. The target has all of `snapshot`'s journal.
    pub(super) fn resend(
        &mut self,
        target: &mut dyn Transactor,
        snapshot: &Snapshot,
    ) -> Result<Reached> {
        let Some(due) = &snapshot.progress(self.object.id).refill else { return Ok(Reached::All) };
        // A row that the backfill has yet to read could be deleted without the target hearing of it.
        if snapshot.catalog().require(self.object.id)?.status == Status::Backfilling
            || self.reads_difference(snapshot)
        {
            return Ok(Reached::AllInReach);
        }
        // The snapshot lags behind what this thread has done.
        let own = self.refilled.clone().filter(|own| own.asked == due.asked);
        let mut refill = own.unwrap_or_else(|| due.clone());
        if !refill.is_done {
            let mut outgoing = Outgoing::default();
            self.gather_part(snapshot, &mut refill, &mut outgoing)?;
            let (width, time_ms) = (self.sink.value_columns().len(), journal::now_ms());
            let changes = Vec::from_iter(outgoing.rows.iter().map(|(row, _)| Change {
                after: Some(row::split_at(row, width).0),
                time_ms,
                ..Change::default()
            }));
            // It has no epoch of its own, and so records the position that the target has.
            target.begin(&(self.position.delivered + 1..=self.position.delivered))?;
            self.write_changes(target, &changes, &mut outgoing.problems)?;
            target.flush()?;
            self.stop.check()?;
            target.commit()?;
            self.confirm(&mut outgoing, Some(refill.clone()))?;
        }
        Ok(if self.refilled.insert(refill).is_done { Reached::All } else { Reached::Partway })
    }

    /// Fills `outgoing` with the rows of the next keys, and moves `refill` past them.
    fn gather_part(
        &self,
        snapshot: &Snapshot,
        refill: &mut Refill,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        let input = snapshot.catalog().require(self.from)?;
        let is_unique = pairing::is_unique(&input.relation, self.sink.key_columns());
        let from = refill.after.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut keys = match is_unique {
            true => snapshot.scan_stored(input, (&[], from), &|at| self.list_columns.contains(&at)),
            false => Stored::Here(snapshot.data.scan(journal::owner_space(self.object.id), from)),
        };
        while outgoing.rows.size_bytes() < PART_BYTES {
            let Some((key, value)) = keys.advance()? else {
                refill.is_done = true;
                break;
            };
            key.clone_into(refill.after.get_or_insert_default());
            if is_unique {
                value.clone_into(&mut outgoing.stored);
                self.push_stored(snapshot, outgoing)?;
            } else if let Some(row) = pairing::winner(value) {
                outgoing.rows.push(row, 1);
            }
        }
        Ok(())
    }
}
