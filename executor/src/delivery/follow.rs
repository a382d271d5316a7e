//! Keeps a delivery in step with a sink whose view is replaced.
//!
//! The thread goes on, so nothing is sent twice. It reads each snapshot in the shape that the sink
//! has in that very snapshot.

use std::sync::Arc;

use freshet_catalog::{Body, Object};
use freshet_connectors::{Change, Queueing, Transactor};
use freshet_types::{Result, row};

use super::{Reached, Task, list_columns};
use crate::connect;
use crate::problems::Problems;
use crate::snapshot::Snapshot;

impl Task {
    /// As [`Task::deliver`]. While the sink is partway through a difference, a keyed queue names
    /// rows of both versions, and waits.
    pub(super) fn follow_and_deliver(&mut self, snapshot: &Snapshot) -> Result<Reached> {
        self.follow(snapshot)?;
        if !self.reads_difference(snapshot) {
            return self.deliver(snapshot);
        }
        match self.sink.queueing() {
            Queueing::Keyed => Ok(Reached::AllInReach),
            _ => self.deliver(snapshot).map(|reached| match reached {
                Reached::All => Reached::AllInReach,
                other => other,
            }),
        }
    }

    pub(super) fn reads_difference(&self, snapshot: &Snapshot) -> bool {
        snapshot.catalog().get(self.from).is_some_and(|from| from.is_released())
    }

    fn follow(&mut self, snapshot: &Snapshot) -> Result<()> {
        let Some(latest) = snapshot.catalog().get(self.object.id) else { return Ok(()) };
        let from = match latest.body {
            Body::Sink { from, .. } if from != self.from => snapshot.catalog().require(from)?,
            _ => return Ok(()),
        };
        // Other options get another thread.
        let (relation, later_rank) = (latest.relation.clone(), latest.later_rank);
        let object = Object { relation, later_rank, ..Object::clone(&self.object) };
        if object.relation.visible_fields() != self.object.relation.visible_fields() {
            let Some(sink) = connect::sink(&object)? else { return Ok(()) };
            (self.sink, self.writer, self.link) = (sink, None, None);
        }
        self.list_columns = list_columns(from, &*self.sink);
        (self.object, self.from) = (Arc::new(object), from.id);
        Ok(())
    }

    /// Whether the backlog may have rows from before the sink gained a column.
    fn may_have_narrow_rows(&self) -> bool {
        self.object.later_rank.is_some()
    }

    /// Appends a row of the backlog, with NULL in the columns that the sink has gained since.
    pub(super) fn widen(&self, row: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(row);
        if self.may_have_narrow_rows() {
            let width = self.object.relation.visible().count();
            out.extend((row::datums(row).count()..width).map(|_| row::NULL));
        }
    }

    /// As [`Task::write_changes`], for those of a journal.
    pub(super) fn write_widened(
        &self,
        target: &mut dyn Transactor,
        changes: &[Change<'_>],
        problems: &mut Problems,
    ) -> Result<()> {
        if !self.may_have_narrow_rows() {
            return self.write_changes(target, changes, problems);
        }
        let widened = |row: &[u8]| {
            let mut out = Vec::new();
            self.widen(row, &mut out);
            out
        };
        let rows = Vec::from_iter(
            changes.iter().map(|it| (it.before.map(widened), it.after.map(widened))),
        );
        let changes = changes.iter().zip(&rows).map(|(change, (before, after))| Change {
            before: before.as_deref(),
            after: after.as_deref(),
            ..*change
        });
        self.write_changes(target, &Vec::from_iter(changes), problems)
    }
}
