//! A keyed sink's backlog: the target's keys that have changed and are not yet delivered.
//!
//! The queue is stored by the epoch of each key's latest change. A further change moves the key
//! to the back, so the queue never outgrows the number of keys, and acknowledging the old entry
//! cannot clear the new one. An entry names the row to write rather than holding it.
//!
//! Several rows may give the same key. All are remembered as its *owners*, and the one that
//! appeared last is the one delivered. A key with one owner is not queued by a change that leaves
//! the written columns as they were.

use std::sync::Arc;

use freshet_catalog::{Object, ObjectId};
use freshet_connectors::Sink;
use freshet_storage::{Epoch, RunBuilder, Space};
use freshet_types::{Batch, Datum, Result, Weight, error, row, varint};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::difference::{RowShape, pack_columns};
use super::lists::{ListColumns, ListReader};
use super::{Context, Operator, Setup};
use crate::placement::Home;
use crate::problems::{Problem, ProblemKind};
use crate::state::cache::{Cache, Entry, Lookups};
use crate::state::layout::{self, Spaces, Stamp, stored_key};

/// The most rows that may share a key. Each change to the key costs time in proportion to them.
const MAX_OWNERS: usize = 100_000;

/// One entry of the queue. Its bytes are part of the data format.
pub struct Queued<'a> {
    /// The target's key.
    pub key: &'a [u8],
    pub action: Action<'a>,
}

/// What to do to a key of the target.
pub enum Action<'a> {
    /// Write the row that the relation stores under this key.
    WriteStored(&'a [u8]),
    /// Write this row, which the relation no longer has.
    WriteRow(&'a [u8]),
    Delete,
}

impl<'a> Action<'a> {
    /// The relation's key of the row to write, if that is read from there.
    pub fn row_key(&self) -> Option<&'a [u8]> {
        match *self {
            Action::WriteStored(key) => Some(key),
            _ => None,
        }
    }

    pub fn is_delete(&self) -> bool {
        matches!(self, Action::Delete)
    }
}

impl<'a> Queued<'a> {
    pub fn put(&self, out: &mut Vec<u8>) {
        varint::put_bytes(out, self.key);
        let (tag, bytes): (u8, &[u8]) = match self.action {
            Action::WriteStored(row_key) => (0, row_key),
            Action::WriteRow(row) => (1, row),
            Action::Delete => (2, &[]),
        };
        out.push(tag);
        out.extend_from_slice(bytes);
    }

    pub fn parse(mut value: &'a [u8]) -> Queued<'a> {
        let key = varint::take_bytes(&mut value);
        let action = match value[0] {
            0 => Action::WriteStored(&value[1..]),
            1 => Action::WriteRow(&value[1..]),
            _ => Action::Delete,
        };
        Queued { key, action }
    }

    /// Adds to `acks` the row which tells the operator that this entry was delivered.
    pub fn acknowledge(&self, queue_key: &[u8], acks: &mut Batch) {
        let epoch = i64::from_be_bytes(std::array::from_fn(|at| queue_key[at]));
        acks.push_datums([Datum::Bytea(self.key), Datum::Int(epoch)], 1);
    }
}

/// Where a keyed sink stores the state of each of the target's keys.
pub fn key_space(sink: ObjectId) -> Space {
    Spaces::nth_plain(sink, 0)
}

/// What delivery needs of a value in a [`key_space`].
pub struct StoredKey<'a> {
    pub is_queued: bool,
    /// The relation's key of the row that the target should hold.
    pub winner: Option<&'a [u8]>,
}

impl<'a> StoredKey<'a> {
    pub fn parse(mut value: &'a [u8]) -> StoredKey<'a> {
        let mut stored = StoredKey { is_queued: varint::take(&mut value) != 0, winner: None };
        while !value.is_empty() {
            Stamp::take(&mut value);
            stored.winner = Some(varint::take_bytes(&mut value));
        }
        stored
    }
}

fn queue_key(out: &mut Vec<u8>, epoch: Epoch, key: &[u8]) {
    out.clear();
    out.extend_from_slice(&epoch.to_be_bytes());
    out.extend_from_slice(&stored_key(key));
}

/// Puts the target's key before each row, so that rows can be routed by it.
pub struct SinkKeyer {
    sink: Arc<dyn Sink>,
    key: Vec<u8>,
}

impl SinkKeyer {
    pub fn new(sink: Arc<dyn Sink>) -> SinkKeyer {
        SinkKeyer { sink, key: Vec::new() }
    }
}

impl Operator for SinkKeyer {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        for (row, weight) in input.iter() {
            self.key.clear();
            self.sink.encode_key(row, &mut self.key);
            output.push_with(weight, |out| {
                row::push(out, Datum::Bytea(&self.key));
                out.extend_from_slice(row);
            });
        }
        Ok(input.len())
    }
}

/// Port 0 takes the output of a [`SinkKeyer`], where a row read by a backfill has its [`Stamp`]
/// after its columns. Port 1 takes acknowledgements.
pub struct SinkQueue {
    space: Space,
    cache: Cache<KeyState>,
    lookups: Lookups,
    queue: QueueWriter,
    width: usize,
    shape: RowShape,
    value_columns: Vec<usize>,
    sequence: u64,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct KeyState {
    /// Oldest first. During an epoch its changes follow them.
    owners: SmallVec<[Owner; 1]>,
    /// How many of `owners` the previous epoch left.
    settled: usize,
    /// The epoch under which the key is in the queue.
    queued: Option<Epoch>,
    /// Where `QueueWriter::retracted` has the winner's row, if this epoch retracted it.
    retracted: Option<u32>,
    /// The weighted sum of the hashes of the values that this epoch has given it, if it had one owner.
    value_change: u64,
}

struct Owner {
    row_key: SmallVec<[u8; 16]>,
    stamp: Stamp,
    weight: Weight,
}

impl Entry for KeyState {
    fn heap_bytes(&self) -> usize {
        self.owners.iter().map(|owner| size_of::<Owner>() + owner.row_key.len()).sum()
    }
}

impl SinkQueue {
    pub fn new(id: ObjectId, from: &Object, sink: &dyn Sink, setup: &mut Setup) -> SinkQueue {
        let home = Home::of(id, sink);
        setup.spaces.locate_rows(home.locator(size_of::<Epoch>()));
        let space = setup.spaces.plain(home.locator(0));
        assert_eq!(space.id(), key_space(id).id(), "a refill reads the sink's first space");
        SinkQueue {
            space,
            cache: setup.cache(),
            lookups: Lookups::default(),
            queue: QueueWriter {
                writes: RunBuilder::new(layout::rows(id)),
                deletes: sink.deletes(),
                append_only: from.relation.append_only,
                list_columns: ListColumns::of_object(from, |at| sink.value_columns().contains(&at))
                    .to_vec(),
                visible: from.relation.visible().count(),
                retracted: Batch::new(),
                scratch: Vec::new(),
            },
            width: from.relation.columns.len(),
            shape: RowShape::of(from),
            value_columns: sink.value_columns().to_vec(),
            sequence: 0,
            scratch: Vec::new(),
        }
    }
}

impl Operator for SinkQueue {
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        from: usize,
        _output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        let rows = self.lookups.fill_with(&self.cache, from..input.len(), |index, out| {
            out.extend_from_slice(split_key(input.get(index).0).0)
        });
        for index in rows.clone() {
            let ((keyed, weight), found) = (input.get(index), self.lookups.found(index - from));
            let (key, rest) = split_key(keyed);
            let slot = self.cache.open(key, found, || load(self.space, key, context))?;
            let state = &mut self.cache[slot];
            if port == 1 {
                context.effects.flow.delivered += 1;
                if state.queued.is_some_and(|at| row::datum(rest, 0) == Datum::Int(at as i64)) {
                    self.queue.remove(key, state, context);
                }
                continue;
            }
            let (row, mut stamp) = row::split_at(rest, self.width);
            self.sequence += 1;
            let stamp = match stamp.is_empty() {
                true => Stamp { epoch: context.epoch(), sequence: self.sequence },
                false => Stamp::take(&mut stamp),
            };
            if state.settled == 1 {
                self.scratch.clear();
                pack_columns(&mut self.scratch, row, &self.value_columns);
                let hash = xxh3_64_with_seed(&self.scratch, self.shape.is_outdated(row).into());
                state.value_change =
                    state.value_change.wrapping_add(hash.wrapping_mul(weight as u64));
            }
            self.shape.row_key(&mut self.scratch, row);
            let owner = Owner { row_key: SmallVec::from_slice(&self.scratch), stamp, weight };
            self.queue.keep_if_undelivered(state, &owner, row);
            state.owners.push(owner);
        }
        Ok(rows.end)
    }

    fn finish(&mut self, _output: &mut Batch, context: &mut Context) -> Result<()> {
        let mut writes = RunBuilder::new(self.space);
        self.cache.finish(|key, state| {
            if state.owners.len() > state.settled {
                self.queue.settle(key, state, context)?;
            }
            let exists = !state.owners.is_empty() || state.queued.is_some();
            match exists {
                true => writes.put_with(&stored_key(key), |out| encode(out, state)),
                false => writes.delete(&stored_key(key)),
            }
            Ok(exists)
        })?;
        context.save(writes);
        let next_writes = RunBuilder::new(self.queue.writes.space());
        context.save(std::mem::replace(&mut self.queue.writes, next_writes));
        (self.sequence, self.queue.retracted) = (0, Batch::new());
        Ok(())
    }
}

/// The target's key, with which the rows of both inputs start, and the rest.
#[inline]
fn split_key(mut row: &[u8]) -> (&[u8], &[u8]) {
    let Datum::Bytea(key) = row::take(&mut row) else { unreachable!("a row starts with its key") };
    (key, row)
}

struct QueueWriter {
    writes: RunBuilder,
    deletes: bool,
    append_only: bool,
    list_columns: Vec<usize>,
    visible: usize,
    retracted: Batch,
    scratch: Vec<u8>,
}

impl QueueWriter {
    /// A sink that ignores deletes still owes the target a row that goes before it is delivered.
    fn keep_if_undelivered(&mut self, state: &mut KeyState, change: &Owner, row: &[u8]) {
        let winner = state.owners[..state.settled].last();
        let retracts_winner =
            change.weight < 0 && winner.is_some_and(|w| w.row_key == change.row_key);
        if !self.deletes && state.queued.is_some() && retracts_winner {
            state.retracted = Some(self.retracted.len() as u32);
            self.retracted.push(row, 1);
        }
    }

    /// Applies the epoch's changes to the owners, and queues the key if its value has changed.
    fn settle(&mut self, key: &[u8], state: &mut KeyState, context: &mut Context) -> Result<()> {
        let (settled, changes) = state.owners.split_at(state.settled);
        let old_winner = settled.last().map(|owner| owner.row_key.clone());
        let winner_changed = changes.iter().any(|row| Some(&row.row_key) == old_winner.as_ref());
        let has_same_value = std::mem::take(&mut state.value_change) == 0 && state.settled == 1;
        let newcomers = net_owners(state);
        let has_same_value = has_same_value && state.owners.len() == 1;
        for _ in 0..newcomers.min(state.owners.len().saturating_sub(1)) {
            context.effects.problems.push(collision(Problem::key_location(key)));
        }
        if self.append_only {
            // No row ever goes, so the losers can never win again.
            state.owners.drain(..state.owners.len().saturating_sub(1));
        }
        if state.owners.len() > MAX_OWNERS {
            let key = Problem::key_location(key);
            return Err(error!(
                ProgramLimitExceeded,
                "more than {MAX_OWNERS} rows share the {key}"
            )
            .with_hint("Choose a primary_key that tells the rows apart."));
        }
        state.owners.shrink_to_fit();
        state.settled = state.owners.len();
        let retracted = state.retracted.take().filter(|_| state.queued.is_some());
        let winner = state.owners.last().map(|owner| owner.row_key.clone());
        let is_unchanged = match winner == old_winner {
            true => has_same_value || !winner_changed,
            // An entry of the queue names the row, and must follow it.
            false => has_same_value && state.queued.is_none(),
        };
        if is_unchanged {
            return Ok(());
        }
        let mut last_row = Vec::new();
        let action = match (&winner, retracted) {
            (Some(row_key), _) => Action::WriteStored(row_key),
            (None, _) if self.deletes => Action::Delete,
            (None, None) => return Ok(()),
            (None, Some(at)) => {
                let (row, versions) = (self.retracted.get(at as usize).0, [&context.before; 2]);
                ListReader::default().resolve_row(
                    row,
                    &self.list_columns,
                    versions,
                    &mut last_row,
                )?;
                Action::WriteRow(row::split_at(&last_row, self.visible).0)
            }
        };
        self.remove(key, state, context);
        state.queued = Some(context.epoch());
        context.effects.backlog_change += 1;
        queue_key(&mut self.scratch, context.epoch(), key);
        self.writes.put_with(&self.scratch, |out| Queued { key, action }.put(out));
        Ok(())
    }

    fn remove(&mut self, key: &[u8], state: &mut KeyState, context: &mut Context) {
        if let Some(epoch) = state.queued.take() {
            queue_key(&mut self.scratch, epoch, key);
            self.writes.delete(&self.scratch);
            context.effects.backlog_change -= 1;
        }
    }
}

/// Leaves one owner for each row that exists, oldest first, and counts those that are new.
fn net_owners(state: &mut KeyState) -> usize {
    let mut changes: SmallVec<[(Owner, bool); 4]> =
        state.owners.drain(..).enumerate().map(|(at, owner)| (owner, at < state.settled)).collect();
    changes.sort_unstable_by(|(a, _), (b, _)| a.row_key.cmp(&b.row_key));
    let mut newcomers = 0;
    for same in changes.chunk_by_mut(|(a, _), (b, _)| a.row_key == b.row_key) {
        let weight = same.iter().map(|(owner, _)| owner.weight).sum();
        // An updated row keeps the place that it had.
        let insertions = same.iter().filter(|(owner, _)| owner.weight > 0);
        if let Some(stamp) = insertions.map(|(owner, _)| owner.stamp).min().filter(|_| weight > 0) {
            newcomers += usize::from(!same.iter().any(|(_, settled)| *settled));
            let row_key = std::mem::take(&mut same[0].0.row_key);
            state.owners.push(Owner { row_key, stamp, weight });
        }
    }
    state.owners.sort_by_key(|owner| owner.stamp);
    newcomers
}

/// The problem of a row that has come to share the key at `location`.
pub fn collision(location: String) -> Problem {
    Problem {
        kind: ProblemKind::Collision,
        location,
        message: "several rows have this key; the one that appeared last is written".to_owned(),
        payload: String::new(),
    }
}

fn encode(out: &mut Vec<u8>, state: &KeyState) {
    varint::put(out, state.queued.unwrap_or(0));
    for owner in &state.owners {
        owner.stamp.put(out);
        varint::put_bytes(out, &owner.row_key);
    }
}

fn load(space: Space, key: &[u8], context: &Context) -> Result<KeyState> {
    let (mut state, mut stored) = (KeyState::default(), Vec::new());
    if context.load(space, key, &mut stored)? {
        let input = &mut stored.as_slice();
        state.queued = Some(varint::take(input)).filter(|&epoch| epoch != 0);
        while !input.is_empty() {
            let stamp = Stamp::take(input);
            state.owners.push(Owner {
                stamp,
                row_key: varint::take_bytes(input).into(),
                weight: 1,
            });
        }
        state.settled = state.owners.len();
    }
    Ok(state)
}
