//! Holds rows back until a watermark has passed them, and then gives each once.
//!
//! Rows are stored with their time first in the key. So those that close are a range of keys, which
//! is read once and released by raising the floor, in the commit that also has them as output.

use std::ops::Bound;

use freshet_plan::{Close, Watermark};
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Result, Weight, error, key, row, varint};
use hashbrown::HashMap;

use super::{Context, Expiry, Operator, Setup};
use crate::dataflow::owner;
use crate::placement::Locator;
use crate::state::layout::{OrSqlError, stored_key};

/// Computes a [`Close`].
pub struct Closer {
    space: Space,
    column: usize,
    watermark: Watermark,
    expiry: Expiry,
    /// `None` if no row is ever retracted. Rows are then stored without reading, on any worker.
    share: Option<Share>,
    worker: usize,
    /// How many workers read the same store.
    neighbours: usize,
    /// The epoch's changes that have not been passed on.
    held: Batch,
    /// The watermark, once this epoch has asked for it.
    current: Option<Option<i64>>,
}

/// The rows that an exchange sends to one worker. Every worker sees all that its node stores, and
/// takes only these.
pub struct Share {
    columns: Vec<usize>,
    worker: usize,
    workers: usize,
    key: Vec<u8>,
}

impl Share {
    /// For an exchange by `columns`.
    pub fn new(columns: Vec<usize>, setup: &Setup) -> Share {
        Share { columns, worker: setup.worker, workers: setup.workers, key: Vec::new() }
    }

    pub fn has_row(&mut self, row: &[u8]) -> bool {
        self.key.clear();
        key::push_columns(&mut self.key, row, &self.columns);
        self.has_key(&self.key)
    }

    pub fn has_key(&self, key: &[u8]) -> bool {
        owner(key, self.workers) == self.worker
    }
}

/// Gives `visit` each value that earlier epochs left in `space` under a key below `end`.
pub fn for_each_below(
    end: &[u8],
    space: Space,
    context: &mut Context,
    mut visit: impl FnMut(&[u8], &mut Context) -> Result<()>,
) -> Result<()> {
    if end.is_empty() {
        return Ok(());
    }
    let mut cursor = context.before.scan(space, Bound::Unbounded);
    while let Some((key, value)) = cursor.advance().or_sql_error()?
        && key < end
    {
        context.cancel.check()?;
        visit(value, context)?;
    }
    Ok(())
}

impl Closer {
    /// Unless the input is append-only, `share` says how its rows are spread over the workers.
    pub fn new(plan: &Close, share: Option<Share>, setup: &mut Setup) -> Closer {
        let watermark = plan.watermark();
        let locator = share.as_ref().map_or(Locator::Anywhere, |share| Locator::Row {
            varints: 1,
            columns: share.columns.clone(),
        });
        Closer {
            space: setup.spaces.plain(locator),
            column: plan.column,
            expiry: Expiry::new(|| Some(watermark.clone()), setup),
            watermark,
            share,
            worker: setup.worker,
            neighbours: setup.workers_per_node(),
            held: Batch::new(),
            current: None,
        }
    }

    /// Each row gets a key that no other has had.
    fn finish_insertions(
        &self,
        floor: &[u8],
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<RunBuilder> {
        let (mut writes, mut key) = (RunBuilder::new(self.space), Vec::new());
        let mut turns = (0..self.neighbours).cycle();
        for_each_below(floor, self.space, context, |value, _| {
            if turns.next() == Some(self.worker % self.neighbours) {
                let (row, copies) = decode(value);
                output.push(row, copies);
            }
            Ok(())
        })?;
        for (sequence, (row, copies)) in (0..).zip(self.held.iter()) {
            key.clear();
            key::push(&mut key, row::datum(row, self.column));
            for part in [context.epoch(), self.worker as u64, sequence] {
                varint::put(&mut key, part);
            }
            writes.put_with(&key, |out| encode(out, row, copies));
        }
        Ok(writes)
    }

    /// Each row is its own key, so that a retraction finds it.
    fn finish_changes(
        &self,
        share: &mut Share,
        floor: &[u8],
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<RunBuilder> {
        let mut changes: HashMap<&[u8], Weight> = HashMap::new();
        self.held.iter().for_each(|(row, weight)| *changes.entry(row).or_default() += weight);
        let mut writes = RunBuilder::new(self.space);
        for_each_below(floor, self.space, context, |value, _| match decode(value) {
            (row, copies) if share.has_row(row) => {
                give(row, copies + changes.remove(row).unwrap_or(0), output)
            }
            _ => Ok(()),
        })?;
        let (mut key, mut stored) = (Vec::new(), Vec::new());
        for (row, _) in self.held.iter() {
            let Some(mut copies) = changes.remove(row).filter(|&net| net != 0) else { continue };
            key.clear();
            key::push(&mut key, row::datum(row, self.column));
            if *key < *floor {
                give(row, copies, output)?;
                continue;
            }
            key.extend_from_slice(row);
            stored.clear();
            if context.load(self.space, &key, &mut stored)? {
                copies += decode(&stored).1;
            }
            match copies {
                0 => writes.delete(&stored_key(&key)),
                _ => writes.put_with(&stored_key(&key), |out| encode(out, row, copies)),
            }
        }
        Ok(writes)
    }
}

impl Operator for Closer {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        let current = self.current.get_or_insert_with(|| self.watermark.value(&context.watermarks));
        let Some(watermark) = current.filter(|_| self.share.is_none()) else {
            self.held.append(input);
            return Ok(input.len());
        };
        for (row, weight) in input.iter() {
            match Watermark::units(row::datum(row, self.column)) {
                Some(time) if time < watermark => output.push(row, weight),
                _ => self.held.push(row, weight),
            }
        }
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let (floor, mut share) = (self.expiry.advance(context), self.share.take());
        // Unless the watermark has risen, nothing closes.
        let end = floor.as_ref().map_or(&[][..], |floor| floor.key());
        let writes = match &mut share {
            Some(share) => self.finish_changes(share, end, output, context)?,
            None => self.finish_insertions(end, output, context)?,
        };
        (self.share, self.held, self.current) = (share, Batch::new(), None);
        context.save(writes);
        floor.inspect(|floor| floor.release(self.space, context));
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.held.size_bytes()
    }
}

fn give(row: &[u8], copies: Weight, output: &mut Batch) -> Result<()> {
    match copies {
        ..0 => return Err(error!(InternalError, "a row was retracted after its window closed")),
        0 => {}
        _ => output.push(row, copies),
    }
    Ok(())
}

/// Writes the stored value of a row, which is part of the data format.
fn encode(out: &mut Vec<u8>, row: &[u8], copies: Weight) {
    varint::put_signed(out, copies);
    out.extend_from_slice(row);
}

fn decode(mut value: &[u8]) -> (&[u8], Weight) {
    let copies = varint::take_signed(&mut value);
    (value, copies)
}
