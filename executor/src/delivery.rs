//! A thread that writes a sink's queue to its target. It never holds back an epoch.
//!
//! It reads only committed snapshots, so the target never sees what a crash could undo. An entry
//! leaves the queue only after the target has confirmed it, so delivery is at least once, and
//! writing a key again is harmless.

use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use freshet_catalog::{Object, ObjectId};
use freshet_connectors::{Sink, Write, Writer};
use freshet_storage::Cursor;
use freshet_types::{Batch, Error, Result, error};

use crate::coordinator::Request;
use crate::hub::{Background, Hub, SharedHealth};
use crate::operators::lists::{ListColumns, ListReader};
use crate::operators::sink_queue::{Action, Queued};
use crate::panics;
use crate::problems::{Problem, ProblemKind, Problems};
use crate::snapshot::Snapshot;
use crate::state::layout::{self, OrSqlError};
use crate::threads::{self, Backoff, Cancel};

/// One write to the target holds at most this many keys, and stops growing at this size.
const BATCH_KEYS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;
/// How long the thread waits before it checks whether it should stop.
const POLL: Duration = Duration::from_secs(1);

/// Starts delivering the sink `object`, which reads `from`.
pub fn start(
    hub: &Arc<Hub>,
    object: &Arc<Object>,
    from: &Object,
    sink: Arc<dyn Sink>,
) -> Result<Background> {
    let background = Background::register(hub, (object.id, object.id));
    let lists = ListColumns::of_object(from, |column| sink.value_columns().contains(&column));
    let task = Task {
        hub: Arc::clone(hub),
        object: Arc::clone(object),
        from: from.id,
        list_columns: lists.to_vec(),
        sink,
        writer: None,
        last_delivered: None,
        health: Arc::clone(&background.health),
        stop: background.stop.clone(),
    };
    threads::spawn(format!("sink-{}", object.id.0), move || task.run())?;
    Ok(background)
}

struct Task {
    hub: Arc<Hub>,
    object: Arc<Object>,
    from: ObjectId,
    list_columns: Vec<usize>,
    sink: Arc<dyn Sink>,
    writer: Option<Box<dyn Writer>>,
    /// The queue's key of the last entry that the target has confirmed.
    last_delivered: Option<Vec<u8>>,
    health: SharedHealth,
    stop: Cancel,
}

/// The entries of one write to the target.
#[derive(Default)]
struct Outgoing {
    keys: Batch,
    /// One for each key; a weight of -1 stands for a delete.
    rows: Batch,
    acks: Batch,
    problems: Problems,
    last_queue_key: Vec<u8>,
    lists: ListReader,
    stored: Vec<u8>,
    padded: Vec<u8>,
}

impl Task {
    fn run(mut self) {
        let turn = Arc::clone(&self.hub.delivery_turns.entry(self.object.id).or_default());
        let held = turn.lock();
        self.deliver_until_stopped();
        drop(held);
        drop(turn);
        self.hub.delivery_turns.remove_if(&self.object.id, |_, turn| Arc::strong_count(turn) == 1);
    }

    fn deliver_until_stopped(&mut self) {
        let (mut delivered, mut backoff) = (0, Backoff::default());
        while !self.stop.is_cancelled() {
            let snapshot = self.hub.snapshot_after(delivered, POLL);
            let outcome = panics::contain(|| self.deliver(&snapshot));
            if outcome.is_ok() && !self.stop.is_cancelled() {
                (delivered, backoff) = (snapshot.epoch(), Backoff::default());
                self.health.lock().delivered = delivered;
            }
            drop(snapshot);
            if let Some(error) = outcome.err().filter(|_| !self.stop.is_cancelled()) {
                self.writer = None;
                self.health.lock().report(&self.object, Some(error), false);
                backoff.wait();
            }
        }
    }

    /// Delivers all that one snapshot has queued. Taking a newer snapshot midway would starve the
    /// keys at the back whenever changes come faster than the target takes them.
    fn deliver(&mut self, snapshot: &Snapshot) -> Result<()> {
        if snapshot.progress(self.object.id).backlog == 0 {
            return Ok(());
        }
        let from = self.last_delivered.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut queue = snapshot.data.scan(layout::rows(self.object.id), from);
        let mut outgoing = Outgoing::default();
        while self.gather(snapshot, &mut queue, &mut outgoing)? && !self.stop.is_cancelled() {
            self.write(&mut outgoing)?;
            self.health.lock().report(&self.object, None, false);
            self.last_delivered = Some(outgoing.last_queue_key.clone());
            self.hub.send(Request::Delivered {
                sink: self.object.id,
                acks: std::mem::take(&mut outgoing.acks),
                problems: std::mem::take(&mut outgoing.problems),
            })?;
        }
        Ok(())
    }

    /// Fills `outgoing` with the next entries, and says whether there were any.
    fn gather(
        &self,
        snapshot: &Snapshot,
        queue: &mut Cursor,
        outgoing: &mut Outgoing,
    ) -> Result<bool> {
        outgoing.keys.clear();
        outgoing.rows.clear();
        while outgoing.acks.len() < BATCH_KEYS
            && outgoing.rows.size_bytes() < BATCH_BYTES
            && let Some((queue_key, value)) = queue.advance().or_sql_error()?
        {
            let entry = Queued::parse(value);
            self.push_row(snapshot, &entry.action, outgoing)?;
            outgoing.keys.push(entry.key, 1);
            entry.acknowledge(queue_key, &mut outgoing.acks);
            queue_key.clone_into(&mut outgoing.last_queue_key);
        }
        Ok(!outgoing.acks.is_empty())
    }

    fn push_row(
        &self,
        snapshot: &Snapshot,
        action: &Action,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        let Outgoing { rows, lists, stored, padded, .. } = outgoing;
        match *action {
            Action::Delete => rows.push(&[], -1),
            Action::WriteRow(row) => rows.push(row, 1),
            Action::WriteStored(key) => {
                stored.clear();
                if !snapshot.data.get(layout::rows(self.from), key, stored).or_sql_error()? {
                    return Err(missing_row(&self.object));
                }
                let (mut row, versions) = (layout::split_row(stored).1, [&snapshot.data; 2]);
                let relation = &snapshot.catalog().require(self.from)?.relation;
                if !relation.added.is_empty() {
                    padded.clear();
                    relation.pad(row, padded);
                    row = padded;
                }
                rows.try_push_with(1, |out| {
                    lists.resolve_row(row, &self.list_columns, versions, out)
                })?;
            }
        }
        Ok(())
    }

    fn write(&mut self, outgoing: &mut Outgoing) -> Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(self.sink.connect()?),
        };
        // Connecting may have taken long, and another sink may have these keys by now.
        self.stop.check()?;
        let entries = outgoing.keys.iter().zip(outgoing.rows.iter());
        let writes: Vec<_> = entries
            .map(|((key, _), (row, weight))| Write { key, row: (weight > 0).then_some(row) })
            .collect();
        for refused in writer.write(&writes)? {
            outgoing.problems.push(refusal(writes[refused.index].key, refused.message));
        }
        Ok(())
    }
}

fn refusal(key: &[u8], message: String) -> Problem {
    let location = Problem::key_location(key);
    Problem { kind: ProblemKind::Refused, location, message, payload: String::new() }
}

fn missing_row(sink: &Object) -> Error {
    error!(InternalError, "the queue of {sink} names a row that does not exist")
}
