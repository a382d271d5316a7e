//! Delivery to a target that takes transactions, each of which holds whole epochs.
//!
//! A journal's epochs go exactly once. Before the target is told to commit, the sink's [`Position`]
//! durably names the transaction, so whoever comes after a failure can ask the target about it.
//! A keyed queue goes [another way](super::keyed_transaction).

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use freshet_connectors::{Change, Epochs, Origin, Queueing, Transactor, Verdict};
use freshet_storage::Epoch;
use freshet_types::{Result, error, row};

use super::{POLL, Reached, Task};
use crate::cluster::wire::Json;
use crate::coordinator::{Reply, Request, Transacted};
use crate::operators::journal::Blocks;
use crate::problems::{Problem, ProblemKind, Problems, show_columns, show_row};
use crate::progress::{Attempt, Position};
use crate::snapshot::Snapshot;

/// A transaction takes no further epoch once it has this much of the journal. It starts small on
/// each connection, in case the last one was lost to a transaction that took too long.
const FIRST_TRANSACTION_BYTES: usize = 1 << 20;
const MAX_TRANSACTION_BYTES: usize = 16 << 20;

/// A connection, and what has been learnt of it.
pub(super) struct Link {
    pub target: Box<dyn Transactor>,
    transaction_bytes: usize,
}

impl Task {
    /// Brings the target up to `snapshot`. After an error there is no connection.
    pub(super) fn deliver_in_transactions(&mut self, snapshot: &Snapshot) -> Result<Reached> {
        let mut link = match self.link.take() {
            Some(link) => link,
            None => self.open(snapshot)?,
        };
        let reached = match self.sink.queueing() {
            Queueing::Keyed => self.commit_keys(&mut *link.target, snapshot)?,
            _ => {
                self.commit_journal(&mut link, snapshot)?;
                self.resend(&mut *link.target, snapshot)?
            }
        };
        self.link = Some(link);
        self.report_progress();
        Ok(reached)
    }

    fn open(&self, snapshot: &Snapshot) -> Result<Link> {
        // Connecting fences, and a thread that has been replaced must not.
        self.stop.check()?;
        let name = |id| snapshot.catalog().get(id).map(|it| it.name.clone()).unwrap_or_default();
        let target = self.sink.open(&Origin {
            id: format!("{:x}-{}", self.object.created_at, self.object.id.0),
            database: name(self.object.database),
            relation: name(self.from),
        })?;
        Ok(Link { target, transaction_bytes: FIRST_TRANSACTION_BYTES })
    }

    fn commit_journal(&mut self, link: &mut Link, snapshot: &Snapshot) -> Result<()> {
        self.resolve_doubt(&mut *link.target)?;
        if self.owes_position {
            self.report_position(Problems::default(), None)?;
        }
        while let Some(epochs) = self.next_epochs(snapshot, link.transaction_bytes)? {
            self.commit_epochs(&mut *link.target, snapshot, &epochs)?;
            link.transaction_bytes = MAX_TRANSACTION_BYTES.min(2 * link.transaction_bytes);
            self.report_progress();
        }
        Ok(())
    }

    /// Finds out what became of a transaction whose commit was never answered.
    fn resolve_doubt(&mut self, target: &mut dyn Transactor) -> Result<()> {
        let Some(Attempt { through, receipt }) = &self.position.attempt else { return Ok(()) };
        let (mut delivered, mut problems) = (self.position.delivered, Problems::default());
        match target.verdict(receipt, *through)? {
            Verdict::Committed => delivered = *through,
            Verdict::Aborted => {}
            Verdict::Unknown(reason) => {
                let cause = error!(
                    ConnectionFailure,
                    "a transaction that may have been committed is sent again: {reason}"
                );
                tracing::warn!("{}: {cause}", self.object);
                problems.push(Problem {
                    kind: ProblemKind::Repeat,
                    location: format!("epochs {} to {through}", delivered + 1),
                    message: cause.to_string(),
                    payload: String::new(),
                });
                self.health.lock().last_error = Some(cause);
            }
        }
        self.position = Position { delivered, attempt: None };
        let recorded = self.record_position(problems)?;
        self.await_record(&recorded)
    }

    /// The undelivered epochs that come to about `max_bytes`, or the first alone if that is larger.
    fn next_epochs(&self, snapshot: &Snapshot, max_bytes: usize) -> Result<Option<Epochs>> {
        if snapshot.progress(self.object.id).backlog == 0 {
            return Ok(None);
        }
        let first = self.position.delivered + 1;
        let mut blocks = Blocks::starting_at(&snapshot.data, self.object.id, first);
        let (mut last, mut bytes) = (None, 0);
        while bytes < max_bytes
            && let Some(block) = blocks.next_through(Epoch::MAX)?
        {
            (last, bytes) = (Some(block.epoch), bytes + block.bytes);
        }
        Ok(last.map(|last| first..=last))
    }

    fn commit_epochs(
        &mut self,
        target: &mut dyn Transactor,
        snapshot: &Snapshot,
        epochs: &Epochs,
    ) -> Result<()> {
        self.stop.check()?;
        let (through, mut problems) = (*epochs.end(), Problems::default());
        self.position.attempt = target.begin(epochs)?.map(|receipt| Attempt { through, receipt });
        // That may have taken long, and a thread that has been replaced must record nothing.
        self.stop.check()?;
        // On node 0, that commit runs while the changes are sent.
        let mut recorded = self.record_position(Problems::default())?;
        let mut blocks = Blocks::starting_at(&snapshot.data, self.object.id, *epochs.start());
        while let Some(block) = blocks.next_through(through)? {
            self.write_widened(target, &Vec::from_iter(block.changes()), &mut problems)?;
        }
        target.flush()?;
        if problems.count() > 0 {
            // Once the target has committed, these rows are never tried again.
            self.await_record(&recorded)?;
            recorded = self.record_position(problems)?;
        }
        self.await_record(&recorded)?;
        target.commit()?;
        self.advance(through)
    }

    /// Has the position made durable, and gives the way to hear of that.
    fn record_position(&mut self, problems: Problems) -> Result<Receiver<Result<()>>> {
        let (reply, recorded) = crossbeam_channel::bounded(1);
        self.report_position(problems, Some(reply)).map(|()| recorded)
    }

    fn report_position(&mut self, problems: Problems, reply: Option<Reply>) -> Result<()> {
        static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);
        let (sink, position, term) = (self.object.id, self.position.clone(), self.term);
        let number = LAST_NUMBER.fetch_add(1, Relaxed) + 1;
        let report = Transacted { sink, position: Json(position), problems, term, number };
        let outcome = self.hub.send(Request::Transacted(report, reply));
        self.owes_position = outcome.is_err();
        outcome
    }

    fn await_record(&self, recorded: &Receiver<Result<()>>) -> Result<()> {
        loop {
            let outcome = recorded.recv_timeout(POLL / 10);
            self.stop.check()?;
            match outcome {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(self.hub.interruption()),
            }
        }
    }

    /// Notes that the target has every epoch through `delivered`, and no later one. Should that be
    /// lost, the attempt that is stored leads to the same conclusion.
    fn advance(&mut self, delivered: Epoch) -> Result<()> {
        self.position = Position { delivered, attempt: None };
        self.report_position(Problems::default(), None)
    }

    /// Adds changes to the open transaction, and makes problems of the refusals.
    pub(super) fn write_changes(
        &self,
        target: &mut dyn Transactor,
        changes: &[Change<'_>],
        problems: &mut Problems,
    ) -> Result<()> {
        self.stop.check()?;
        for refusal in target.write(changes)? {
            problems.push(self.refused(changes[refusal.index], refusal.message));
        }
        Ok(())
    }

    pub(super) fn refused(&self, change: Change<'_>, message: String) -> Problem {
        let Change { key, before, after, .. } = change;
        let (row, columns) = (after.or(before), self.sink.key_columns());
        let location = match row {
            _ if self.sink.queueing() == Queueing::Keyed => Problem::key_location(key),
            Some(row) if !columns.is_empty() => format!("key {}", show_columns(row, columns)),
            _ => String::new(),
        };
        let visible = self.object.relation.visible().count();
        let payload = row.map(|row| show_row(row::split_at(row, visible).0)).unwrap_or_default();
        Problem { kind: ProblemKind::Refused, location, message, payload }
    }
}
