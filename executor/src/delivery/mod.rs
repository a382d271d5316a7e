//! A thread that writes a sink's queue to its target. It never holds back an epoch.
//!
//! It reads only committed snapshots, so the target never sees what a crash could undo. An entry
//! leaves the queue only after the target has confirmed it, so delivery is at least once.
//! A target that takes [`transactions`] can have each change exactly once.

mod fetch;
mod follow;
mod keyed_transaction;
mod refill;
mod resend;
mod room;
mod transactions;

use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Object, ObjectId};
use freshet_connectors::{Queueing, Sink, Write, Writer, Written};
use freshet_storage::{Cursor, Epoch};
use freshet_types::{Batch, Datum, Error, Result, error};

use self::fetch::Fetched;
use self::refill::RecentDeletes;
pub use self::resend::can_resync;
pub use self::room::has_room;
use self::transactions::Link;
use crate::cluster::Membership;
use crate::coordinator::Request;
use crate::hub::{Background, Hub, SharedHealth};
use crate::operators::lists::{ListColumns, ListReader};
use crate::operators::sink_queue::{Action, Queued};
use crate::panics;
use crate::placement::Home;
use crate::problems::{Problem, ProblemKind, Problems};
use crate::progress::{Position, Refill};
use crate::snapshot::Snapshot;
use crate::state::layout::{self, OrSqlError};
use crate::threads::{self, Backoff, Cancel};

/// One write to the target holds at most this many keys, and stops growing at this size.
const BATCH_KEYS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;
/// How long the thread waits before it checks whether it should stop.
const POLL: Duration = Duration::from_secs(1);

/// Starts delivering this node's part, if it has one, of the sink `object`, which reads `from`.
pub fn start(
    hub: &Arc<Hub>,
    object: &Arc<Object>,
    from: &Object,
    sink: Arc<dyn Sink>,
    membership: Membership,
) -> Result<Background> {
    let background = Background::register(hub, (object.id, object.id));
    let deliverers = Home::of(object.id, &*sink).nodes(membership.nodes);
    background.health.lock().deliverers = deliverers.clone();
    if !deliverers.contains(&hub.number()) {
        background.health.lock().delivered = Epoch::MAX;
        return Ok(background);
    }
    let task = Task {
        hub: Arc::clone(hub),
        object: Arc::clone(object),
        from: from.id,
        list_columns: list_columns(from, &*sink),
        sink,
        writer: None,
        link: None,
        position: Position::default(),
        owes_position: false,
        term: membership.term,
        is_new_connection: false,
        watched_at: Instant::now(),
        last_delivered: None,
        last_offered: None,
        refilled: None,
        deleted: RecentDeletes::default(),
        identity: None,
        agreed_at: None,
        may_have_gone_back: false,
        false_witnesses: Batch::new(),
        health: Arc::clone(&background.health),
        stop: background.stop.clone(),
    };
    threads::spawn(format!("sink-{}", object.id.0), move || task.run())?;
    Ok(background)
}

/// The columns that a sink reads, and in which a row of `from` may refer to a list.
fn list_columns(from: &Object, sink: &dyn Sink) -> Vec<usize> {
    let is_read =
        |at: usize| sink.value_columns().contains(&at) || sink.key_columns().contains(&at);
    ListColumns::of_object(from, is_read).to_vec()
}

struct Task {
    hub: Arc<Hub>,
    object: Arc<Object>,
    from: ObjectId,
    list_columns: Vec<usize>,
    sink: Arc<dyn Sink>,
    writer: Option<Box<dyn Writer>>,
    /// In place of `writer`, where the target takes transactions.
    link: Option<Link>,
    /// How far those have got, which is ahead of what is stored.
    position: Position,
    /// The last try to tell the coordinator of `position` has failed.
    owes_position: bool,
    /// The cluster's term in which the thread was started.
    term: u64,
    /// Nobody has yet looked whether the target of `writer` has lost anything.
    is_new_connection: bool,
    watched_at: Instant,
    /// The queue's key of the last entry that the target has confirmed.
    last_delivered: Option<Vec<u8>>,
    /// While a part of the target is out of reach: how far the other parts have been served.
    last_offered: Option<Vec<u8>>,
    /// How far this thread has taken the latest refill.
    refilled: Option<Refill>,
    deleted: RecentDeletes,
    /// That of the target, as this thread last saw it.
    identity: Option<String>,
    /// When that was last also the one on record.
    agreed_at: Option<Instant>,
    /// The target has lost writes, and the recent deletes have not been repeated since.
    may_have_gone_back: bool,
    /// Keys that the target lacked even after a refill, so that their absence says nothing.
    false_witnesses: Batch,
    health: SharedHealth,
    stop: Cancel,
}

/// How near to a snapshot the target has been brought.
#[derive(Clone, Copy, PartialEq)]
enum Reached {
    All,
    /// All but a part of the target that is out of reach.
    AllInReach,
    /// There is more to do at once.
    Partway,
}

/// The entries of one write to the target.
#[derive(Default)]
struct Outgoing {
    keys: Batch,
    /// One for each key; a weight of -1 stands for a delete.
    rows: Batch,
    acks: Batch,
    /// If it may have more than [`BATCH_KEYS`].
    max_keys: Option<usize>,
    problems: Problems,
    last_queue_key: Vec<u8>,
    fetched: Fetched,
    lists: ListReader,
    stored: Vec<u8>,
    padded: Vec<u8>,
}

impl Outgoing {
    fn clear(&mut self) {
        self.keys.clear();
        self.rows.clear();
    }

    fn is_full(&self) -> bool {
        self.keys.len() >= self.max_keys.unwrap_or(BATCH_KEYS)
            || self.rows.size_bytes() >= BATCH_BYTES
    }
}

impl Task {
    fn run(mut self) {
        let turn = Arc::clone(&self.hub.delivery_turns.entry(self.object.id).or_default());
        let held = turn.lock();
        // Only now is it sure that the last thread will commit nothing more.
        self.position = self.hub.snapshot().progress(self.object.id).position.clone();
        self.deliver_until_stopped();
        drop(held);
        drop(turn);
        self.hub.delivery_turns.remove_if(&self.object.id, |_, turn| Arc::strong_count(turn) == 1);
    }

    fn deliver_until_stopped(&mut self) {
        let (mut seen, mut backoff) = (0, Backoff::default());
        while !self.stop.is_cancelled() {
            let snapshot = self.hub.snapshot_after(seen, POLL);
            let outcome = panics::contain(|| self.follow_and_deliver(&snapshot));
            if let Ok(reached) = outcome
                && !self.stop.is_cancelled()
            {
                seen = if reached == Reached::Partway { 0 } else { snapshot.epoch() };
                backoff = Backoff::default();
                self.health.lock().delivered = if reached == Reached::All { seen } else { 0 };
            }
            drop(snapshot);
            if let Some(error) = outcome.err().filter(|_| !self.stop.is_cancelled()) {
                self.writer = None;
                self.health.lock().report(&self.object, Some(error), false);
                backoff.wait();
            }
        }
    }

    /// Brings the target up to `snapshot`, or towards it.
    fn deliver(&mut self, snapshot: &Snapshot) -> Result<Reached> {
        // The thread starts before the sink's creation is committed.
        if snapshot.catalog().get(self.object.id).is_none() {
            return Ok(Reached::All);
        }
        if self.watched_at.elapsed() >= POLL {
            self.watched_at = Instant::now();
            // Servers close idle connections, so only a failure to connect again is trouble.
            self.writer.take_if(|writer| writer.watch().is_err());
            self.link.take_if(|link| link.target.watch().is_err());
        }
        if self.sink.takes_transactions() {
            return self.deliver_in_transactions(snapshot);
        }
        if self.writer.is_none() && self.last_offered.take().is_some() {
            // The queue is walked again, and should by then lack what has been delivered.
            self.hub.request(Request::Barrier)?;
            return Ok(Reached::Partway);
        }
        let is_in_reach = self.writer()?.outage().is_none();
        if self.notice_loss(snapshot)? {
            return Ok(Reached::Partway);
        }
        let started = Instant::now();
        self.deliver_queue(snapshot)?;
        let reached = match is_in_reach {
            true if self.refill(snapshot, started.elapsed())? => Reached::All,
            true => Reached::Partway,
            // A refill has one position for all keys, so it waits.
            false => Reached::AllInReach,
        };
        self.report_progress();
        // The writes may have been sent on to another server.
        Ok(if self.notice_loss(snapshot)? { Reached::Partway } else { reached })
    }

    /// Notes that the target takes writes, or as much of it as can be reached.
    fn report_progress(&self) {
        let outage = self.writer.as_ref().and_then(|writer| writer.outage());
        self.health.lock().report(&self.object, outage.cloned(), false);
    }

    /// Delivers all that one snapshot has queued. Taking a newer snapshot midway would starve the
    /// keys at the back whenever changes come faster than the target takes them.
    fn deliver_queue(&mut self, snapshot: &Snapshot) -> Result<()> {
        if snapshot.progress(self.object.id).backlog == 0 {
            return Ok(());
        }
        let last = self.last_offered.as_deref().or(self.last_delivered.as_deref());
        let from = last.map_or(Bound::Unbounded, Bound::Excluded);
        let mut queue = snapshot.data.scan(layout::rows(self.object.id), from);
        let mut outgoing = Outgoing::default();
        while self.gather(snapshot, &mut queue, |_| true, &mut outgoing)?
            && !self.stop.is_cancelled()
        {
            if let Some(cause) = self.write_queued(&mut outgoing)? {
                // A target that is full still takes deletes, and they may make room.
                while self.sink.deletes()
                    && self.gather(snapshot, &mut queue, |it| it.is_delete(), &mut outgoing)?
                    && self.write_queued(&mut outgoing)?.is_none()
                {}
                return Err(cause);
            }
            let last = Some(outgoing.last_queue_key.clone());
            match self.writer()?.outage() {
                None => self.last_delivered = last,
                Some(_) => self.last_offered = last,
            }
            self.report_progress();
        }
        Ok(())
    }

    /// Writes entries of the queue, and confirms those that the target took, so that they are not
    /// sent again with the others. Gives the reason if it put some off.
    fn write_queued(&mut self, outgoing: &mut Outgoing) -> Result<Option<Error>> {
        let written = self.offer(outgoing)?;
        if written.put_off.is_some() || !written.skipped.is_empty() {
            let acks = std::mem::take(&mut outgoing.acks);
            let taken = acks.iter().enumerate().filter(|(at, _)| !written.is_owed(*at));
            taken.for_each(|(_, (ack, weight))| outgoing.acks.push(ack, weight));
        }
        let entries = outgoing.keys.iter().zip(outgoing.rows.iter());
        for ((key, _), _) in entries.filter(|(_, (_, weight))| *weight < 0) {
            self.deleted.push(key);
        }
        if !outgoing.acks.is_empty() {
            self.confirm(outgoing, None)?;
        }
        Ok(written.put_off.map(|(_, cause)| cause))
    }

    /// Tells the coordinator what the target has taken.
    fn confirm(&self, outgoing: &mut Outgoing, refill: Option<Refill>) -> Result<()> {
        self.hub.send(Request::Delivered {
            sink: self.object.id,
            node: self.hub.number(),
            acks: std::mem::take(&mut outgoing.acks),
            problems: std::mem::take(&mut outgoing.problems),
            refill,
        })
    }

    /// Fills `outgoing` with the next entries that are `wanted`, and says whether there were any.
    fn gather(
        &self,
        snapshot: &Snapshot,
        queue: &mut Cursor,
        wanted: impl Fn(&Action) -> bool,
        outgoing: &mut Outgoing,
    ) -> Result<bool> {
        outgoing.clear();
        while !outgoing.is_full()
            && let Some((queue_key, value)) = queue.advance().or_sql_error()?
        {
            let entry = Queued::parse(value);
            if !wanted(&entry.action) {
                continue;
            }
            if let Some(wanted) = entry.action.row_key() {
                let rest = (layout::rows(self.object.id), queue_key);
                let row_key: fn(&[u8]) -> Option<&[u8]> = |it| Queued::parse(it).action.row_key();
                self.fetch(snapshot, wanted, rest, row_key, &mut outgoing.fetched)?;
            }
            self.push_row(snapshot, &entry.action, outgoing)?;
            outgoing.keys.push(entry.key, 1);
            match self.sink.queueing() {
                Queueing::Ordered => outgoing.acks.push_datums([Datum::Bytea(queue_key)], 1),
                _ => entry.acknowledge(queue_key, &mut outgoing.acks),
            }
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
        let Outgoing { rows, fetched, stored, .. } = outgoing;
        match *action {
            Action::Delete => rows.push(&[], -1),
            Action::WriteRow(row) => rows.push_with(1, |out| self.widen(row, out)),
            Action::WriteStored(key) => {
                stored.clear();
                let from = snapshot.catalog().require(self.from)?;
                if !fetched.take(snapshot, (from, &self.list_columns), key, stored)? {
                    return Err(missing_row(&self.object));
                }
                self.push_stored(snapshot, outgoing)?;
            }
        }
        Ok(())
    }

    /// Adds the row that `outgoing` has in its stored form.
    fn push_stored(&self, snapshot: &Snapshot, outgoing: &mut Outgoing) -> Result<()> {
        let Outgoing { rows, lists, stored, padded, .. } = outgoing;
        let (mut row, versions) = (layout::split_row(stored).1, [&snapshot.data; 2]);
        let relation = &snapshot.catalog().require(self.from)?.relation;
        if !relation.added.is_empty() {
            padded.clear();
            relation.pad(row, padded);
            row = padded;
        }
        rows.try_push_with(1, |out| lists.resolve_row(row, &self.list_columns, versions, out))
    }

    /// The connection, which is made if there is none.
    fn writer(&mut self) -> Result<&mut dyn Writer> {
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => {
                let (mut writer, stop) = (self.sink.connect()?, self.stop.clone());
                // Connecting may take long, and another sink may have these keys by then.
                writer.ask_before_sending(Box::new(move || stop.check()));
                self.is_new_connection = true;
                writer
            }
        };
        Ok(&mut **self.writer.insert(writer))
    }

    /// Fails unless the target, all of which is in reach, takes every write or refuses it for good.
    fn write(&mut self, outgoing: &mut Outgoing) -> Result<()> {
        self.offer(outgoing)?.put_off.map_or(Ok(()), |(_, cause)| Err(cause))
    }

    /// Sends the writes, and makes problems of the refusals.
    fn offer(&mut self, outgoing: &mut Outgoing) -> Result<Written> {
        self.stop.check()?;
        let entries = outgoing.keys.iter().zip(outgoing.rows.iter());
        let writes: Vec<_> = entries
            .map(|((key, _), (row, weight))| Write { key, row: (weight > 0).then_some(row) })
            .collect();
        let mut written = self.writer()?.write(&writes)?;
        for refused in written.refusals.drain(..) {
            outgoing.problems.push(refusal(writes[refused.index].key, refused.message));
        }
        Ok(written)
    }
}

fn refusal(key: &[u8], message: String) -> Problem {
    let location = Problem::key_location(key);
    Problem { kind: ProblemKind::Refused, location, message, payload: String::new() }
}

fn missing_row(sink: &Object) -> Error {
    error!(InternalError, "the queue of {sink} names a row that does not exist")
}
