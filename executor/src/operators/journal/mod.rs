//! The backlog of a sink that takes whole epochs: their changes, in order, until they are committed.
//!
//! Changes are stored in blocks, by epoch and arrival, so that a row costs no keyed write and
//! delivery can take an epoch of any size a block at a time. One worker takes all the rows.

pub mod change_log;
pub mod pairing;

use std::ops::Bound;

use freshet_catalog::{Object, ObjectId};
use freshet_connectors::{Change, Journal, Sink};
use freshet_storage::{Cursor, Epoch, RunBuilder, Snapshot as Version, Space};
use freshet_types::datetime::UNIX_EPOCH_MICROS;
use freshet_types::{Batch, Datum, Result, row, varint};

use self::pairing::Pairer;
use super::sink_log::count_backlog_bytes;
use super::{Context, Operator, Setup};
use crate::placement::Home;
use crate::state::layout::{self, OrSqlError, Spaces};

/// A block ends with the change that brings it to this size.
const BLOCK_BYTES: usize = 128 << 10;

const HAS_BEFORE: u8 = 1;
const HAS_AFTER: u8 = 2;

/// The time of a change that is made now.
pub fn now_ms() -> i64 {
    (crate::now() - UNIX_EPOCH_MICROS) / 1000
}

/// Where the rows of each key are stored, if a key can have several: a [`Journaller`]'s second space.
pub fn owner_space(sink: ObjectId) -> Space {
    Spaces::nth_plain(sink, 1)
}

/// Some changes of one epoch. Its bytes are part of the data format.
pub struct Block<'a> {
    pub epoch: Epoch,
    /// How many changes of that epoch come before it.
    pub first: u64,
    pub bytes: usize,
    count: u64,
    time_ms: i64,
    changes: &'a [u8],
}

impl<'a> Block<'a> {
    pub fn changes(&self) -> impl Iterator<Item = Change<'a>> {
        let (mut rest, time_ms) = (self.changes, self.time_ms);
        (0..self.count).map(move |_| {
            let parts = rest[0];
            rest = &rest[1..];
            let mut take = |part| (parts & part != 0).then(|| varint::take_bytes(&mut rest));
            Change { key: &[], before: take(HAS_BEFORE), after: take(HAS_AFTER), time_ms }
        })
    }
}

fn block_key(epoch: Epoch, first: u64) -> [u8; 16] {
    (u128::from(epoch) << 64 | u128::from(first)).to_be_bytes()
}

/// Reads a sink's blocks in order.
pub struct Blocks(Cursor);

impl Blocks {
    /// Those of epoch `first` and later.
    pub fn starting_at(version: &Version, sink: ObjectId, first: Epoch) -> Blocks {
        Blocks::resuming(version, sink, first, 0)
    }

    /// Those that follow the first `passed` changes of `epoch`, which must be whole blocks.
    pub fn resuming(version: &Version, sink: ObjectId, epoch: Epoch, passed: u64) -> Blocks {
        Blocks(version.scan(layout::rows(sink), Bound::Included(&block_key(epoch, passed))))
    }

    /// The next block, unless it is of an epoch after `last`.
    pub fn next_through(&mut self, last: Epoch) -> Result<Option<Block<'_>>> {
        let Some((key, mut value)) = self.0.advance().or_sql_error()? else { return Ok(None) };
        let word = |start: usize| u64::from_be_bytes(std::array::from_fn(|at| key[start + at]));
        let (epoch, first, bytes) = (word(0), word(8), value.len());
        let (count, time_ms) = (varint::take(&mut value), varint::take_signed(&mut value));
        Ok((epoch <= last).then_some(Block { epoch, first, bytes, count, time_ms, changes: value }))
    }
}

/// Port 0 takes the relation's changes, where a row read by a backfill has its stamp after its
/// columns. Port 1 takes acknowledgements, each of which is the last epoch that the target has.
pub struct Journaller {
    sink: ObjectId,
    space: Space,
    journal: Journal,
    deletes: bool,
    visible: usize,
    /// `None` where each new row is a change of its own.
    pairer: Option<Pairer>,
    writer: BlockWriter,
    delivered: Option<Epoch>,
}

impl Journaller {
    pub fn new(
        id: ObjectId,
        from: &Object,
        sink: &dyn Sink,
        journal: Journal,
        setup: &mut Setup,
    ) -> Journaller {
        let locator = Home::of(id, sink).locator(0);
        setup.spaces.locate_rows(locator.clone());
        Journaller {
            sink: id,
            space: setup.spaces.plain(locator.clone()),
            journal,
            deletes: sink.deletes(),
            visible: from.relation.visible().count(),
            pairer: (journal != Journal::Appends)
                .then(|| Pairer::new(from, sink.key_columns(), locator, setup)),
            writer: BlockWriter::new(id),
            delivered: None,
        }
    }

    /// Removes the blocks that have been delivered, and gives their size.
    fn remove_delivered(&mut self, context: &mut Context) -> Result<u64> {
        let Some(delivered) = self.delivered.take() else { return Ok(0) };
        let (mut blocks, mut bytes) = (Blocks::starting_at(&context.before, self.sink, 0), 0);
        while let Some(block) = blocks.next_through(delivered)? {
            context.effects.backlog_change -= block.count as i64;
            context.effects.flow.delivered += block.count;
            bytes += block.bytes as u64;
        }
        if bytes > 0 {
            self.writer.writes.raise_floor(&(delivered + 1).to_be_bytes());
        }
        Ok(bytes)
    }
}

impl Operator for Journaller {
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        if port == 1 {
            for (ack, _) in input.iter() {
                let Datum::Int(epoch) = row::datum(ack, 0) else { unreachable!("it is an epoch") };
                self.delivered = self.delivered.max(Some(epoch as Epoch));
            }
        } else if let Some(pairer) = &mut self.pairer {
            pairer.hold(input);
        } else {
            for (row, weight) in input.iter() {
                let row = row::split_at(row, self.visible).0;
                (0..weight).for_each(|_| self.writer.push(None, Some(row), context.epoch()));
            }
        }
        Ok(input.len())
    }

    fn finish(&mut self, _output: &mut Batch, context: &mut Context) -> Result<()> {
        let epoch = context.epoch();
        if let Some(pairer) = &mut self.pairer {
            pairer.finish(context, &mut |before, after| match after {
                None if !self.deletes => {}
                Some(_) if self.journal == Journal::Upserts => self.writer.push(None, after, epoch),
                _ => self.writer.push(before, after, epoch),
            })?;
        }
        self.writer.end_block(epoch);
        let removed_bytes = self.remove_delivered(context)?;
        let written = std::mem::replace(&mut self.writer, BlockWriter::new(self.sink));
        if written.bytes > 0 || removed_bytes > 0 {
            count_backlog_bytes(self.space, written.bytes, removed_bytes, context)?;
            context.effects.backlog_change += written.count;
            context.save(written.writes);
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.writer.writes.bytes() + self.pairer.as_ref().map_or(0, Pairer::held_bytes)
    }
}

/// The blocks of one epoch.
struct BlockWriter {
    writes: RunBuilder,
    /// How many changes and bytes the blocks in `writes` have.
    count: i64,
    bytes: u64,
    open: Vec<u8>,
    open_count: u64,
}

impl BlockWriter {
    fn new(sink: ObjectId) -> BlockWriter {
        let writes = RunBuilder::new(layout::rows(sink));
        BlockWriter { writes, count: 0, bytes: 0, open: Vec::new(), open_count: 0 }
    }

    fn push(&mut self, before: Option<&[u8]>, after: Option<&[u8]>, epoch: Epoch) {
        self.open.push(before.map_or(0, |_| HAS_BEFORE) | after.map_or(0, |_| HAS_AFTER));
        before.into_iter().chain(after).for_each(|row| varint::put_bytes(&mut self.open, row));
        self.open_count += 1;
        if self.open.len() >= BLOCK_BYTES {
            self.end_block(epoch);
        }
    }

    fn end_block(&mut self, epoch: Epoch) {
        if self.open_count == 0 {
            return;
        }
        self.writes.put_with(&block_key(epoch, self.count as u64), |out| {
            let start = out.len();
            varint::put(out, self.open_count);
            varint::put_signed(out, now_ms());
            out.extend_from_slice(&self.open);
            self.bytes += (out.len() - start) as u64;
        });
        self.count += std::mem::take(&mut self.open_count) as i64;
        self.open.clear();
    }
}
