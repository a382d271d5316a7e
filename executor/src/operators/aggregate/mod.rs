//! GROUP BY. Changes update each group's state as they arrive; at the end of the epoch each
//! group that changed retracts its old row and gives its new one.
//!
//! A group's own entry holds only what its output row is made from. Whatever grows with the group
//! (a list's elements, the counts of its values) is stored under keys of its own, and only the
//! part that a change touches is read or written.

mod call;
mod closing;
mod combiner;
mod counts;
mod distinct;
mod extreme;
mod groups;
mod list;
mod old_rows;
mod percentile;
mod seen;
mod slices;
mod spellings;
#[cfg(test)]
mod tests;
mod values;

use call::Call;
pub use combiner::Combiner;
use freshet_plan::Aggregate;
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, DataType, Datum, Result, Weight, error, row, varint};
use groups::Groups;
use old_rows::OldRows;
pub use slices::Slices;
use smallvec::SmallVec;
pub use spellings::has_spellings;

use super::close::Share;
use super::lists::ListColumns;
use super::{Context, Expiry, Floor, OUTPUT_BYTES, Operator, Setup};
use crate::placement::{Locator, routing};
use crate::state::cache::{Cache, Entry, Lookups, SlotId, fetch_ends};
use crate::state::layout::stored_key;

/// Computes an [`Aggregate`].
pub struct Aggregator {
    space: Space,
    /// The groups that this epoch has settled.
    writes: RunBuilder,
    columns: Vec<usize>,
    /// How many of a row's first columns are read.
    width: usize,
    /// Where a row has what a [`Combiner`] added.
    partial_column: Option<usize>,
    cache: Cache<Cached>,
    groups: Groups,
    expiry: Expiry,
    /// If it gives only the rows of groups that close: which of those are this worker's.
    closing: Option<Share>,
    /// Once the epoch's input has ended: the floor that it raises, if any.
    ending: Option<Option<Floor>>,
    lookups: Lookups,
    old_rows: OldRows,
    /// With no grouping columns there is a row even before any input.
    owes_first_row: bool,
    durable: bool,
    /// The size of the open groups' keys and stored states.
    added_bytes: usize,
    /// The most that one row may add to the calls' states.
    max_row_bytes: usize,
    scratch: Vec<u8>,
}

/// What the plan proves of the rows to come.
struct Input {
    append_only: bool,
    /// Whether the first grouping column has a watermark.
    expires: bool,
    types: Vec<DataType>,
    /// For whatever is stored under a key that starts with a group's.
    locator: Locator,
}

impl Input {
    /// Whether rows may have these columns equal to others', but not identical.
    fn have_spellings(&self, columns: &[usize]) -> bool {
        columns.iter().any(|&at| has_spellings(&self.types[at]))
    }
}

/// A row of input, with the open group that it belongs to.
#[derive(Clone, Copy)]
struct Change<'a> {
    group: usize,
    key: &'a [u8],
    row: &'a [Datum<'a>],
    weight: Weight,
    /// It stands for several, which the calls that merge have been given as one state.
    is_partial: bool,
}

/// A group, to the calls that store state of their own under its key.
#[derive(Clone, Copy)]
struct GroupKey<'a> {
    key: &'a [u8],
    /// Whether the previous epoch may have left any such state.
    is_stored: bool,
}

#[derive(Default)]
struct Cached {
    /// What the previous epoch left in storage; empty if nothing.
    stored: SmallVec<[u8; 24]>,
    /// The group's number while it is open.
    group: Option<u32>,
}

impl Entry for Cached {
    fn heap_bytes(&self) -> usize {
        if self.stored.spilled() { self.stored.capacity() } else { 0 }
    }

    #[inline]
    fn fetch(&self) -> u8 {
        fetch_ends(&self.stored)
    }
}

impl Aggregator {
    pub fn new(plan: &Aggregate, setup: &mut Setup) -> Aggregator {
        let append_only = !setup.durable || plan.input.append_only();
        let expiry = Expiry::new(|| plan.expiry(), setup);
        let locator = setup
            .locator(|| Locator::routed(&plan.input, &plan.group, &routing::of_aggregate(plan)));
        let input =
            Input { append_only, expires: expiry.applies(), types: plan.input.types(), locator };
        let read = plan.calls.iter().flat_map(call::columns).chain(plan.group.iter().copied());
        let space = setup.spaces.plain(input.locator.clone());
        Aggregator {
            space,
            writes: RunBuilder::new(space),
            columns: plan.group.clone(),
            width: read.max().map_or(0, |last| last + 1),
            partial_column: None,
            cache: setup.cache(),
            groups: Groups::new(plan, &input, setup),
            expiry,
            closing: None,
            ending: None,
            lookups: Lookups::default(),
            old_rows: OldRows::default(),
            owes_first_row: plan.group.is_empty() && setup.fresh && setup.worker == 0,
            durable: setup.durable,
            added_bytes: 0,
            max_row_bytes: setup.max_output_bytes(),
            scratch: Vec::new(),
        }
    }

    /// Tells it that its rows come from a [`Combiner`], whose added column is this one.
    pub fn take_partials(&mut self, column: usize) {
        (self.partial_column, self.width) = (Some(column), column + 1);
    }

    /// The output columns that hold references to lists.
    pub fn list_columns(&self) -> ListColumns {
        let calls = (self.columns.len()..).zip(&self.groups.calls);
        calls.filter(|(_, call)| call.gives_references()).map(|(column, _)| column).collect()
    }

    /// The number of the group of `key`, which it opens if need be. `input` is a row of that group.
    #[inline]
    fn open(
        &mut self,
        key: &[u8],
        found: Option<SlotId>,
        input: &[Datum],
        context: &Context,
    ) -> Result<usize> {
        let slot = self.cache.open(key, found, || {
            self.scratch.clear();
            context.load(self.space, key, &mut self.scratch)?;
            Ok(Cached { stored: SmallVec::from_slice(&self.scratch), group: None })
        })?;
        let cached = &mut self.cache[slot];
        if let Some(group) = cached.group {
            return Ok(group as usize);
        }
        let group = self.groups.open(&cached.stored, |out| pack(out, input, &self.columns));
        cached.group = Some(group as u32);
        self.added_bytes += key.len() + cached.stored.len();
        if cached.stored.is_empty() || self.closing.is_some() {
            self.old_rows.push_none();
        } else {
            // Its errors were reported when it was new.
            self.old_rows.push_with(|out| self.groups.write_row(group, out, |_, _| ()));
        }
        Ok(group)
    }

    /// Counts a row in its group, and merges the states that it carries.
    #[inline]
    fn count(&mut self, change: &mut Change) {
        if let Some(Datum::Bytea(mut partial)) = self.partial_column.map(|at| change.row[at]) {
            (change.weight, change.is_partial) = (varint::take_signed(&mut partial), true);
            self.groups.calls.iter_mut().for_each(|call| call.merge(change.group, &mut partial));
        }
        let scratch = &mut self.scratch;
        self.groups.values.add(change.group, change.weight, || {
            scratch.clear();
            pack(scratch, change.row, &self.columns);
            scratch
        });
    }

    /// Opens the last group, if one is owed, and gives the floor that the epoch raises.
    fn end_input(&mut self, context: &mut Context) -> Result<Option<Floor>> {
        if let Some(floor) = self.ending.take() {
            return Ok(floor);
        }
        if std::mem::take(&mut self.owes_first_row) {
            self.open(&[], None, &[], context)?;
        }
        let floor = self.expiry.advance(context);
        if let Some(floor) = &floor {
            self.cache.expire(floor.key());
            floor.release(self.space, context);
            self.groups.expire(floor, context);
        }
        Ok(floor)
    }

    /// Gives the change of the next open group's row, and stores the group if it remains. False if
    /// none is left. The key of a stored group that closes is added to `closed`.
    #[inline]
    fn settle_next(
        &mut self,
        floor: Option<&Floor>,
        closed: &mut Batch,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<bool> {
        let Aggregator { groups, scratch, old_rows, writes, .. } = self;
        self.cache.save_next(|key, cached| {
            let group = cached.group.take().expect("a group is opened when it is used") as usize;
            let is_closed = floor.is_some_and(|floor| key < floor.key());
            let is_stored = !cached.stored.is_empty();
            if is_closed && is_stored && self.closing.is_some() {
                closed.push(key, 1);
            }
            let key = stored_key(key);
            groups.settle(group, GroupKey { key: &key, is_stored }, context)?;
            let exists = groups.values.rows(group) != 0 || self.columns.is_empty();
            let is_shown = exists && (is_closed || self.closing.is_none());
            scratch.clear();
            if is_shown {
                groups.give_row(group, scratch, context)?;
            }
            let old_row = old_rows.take();
            let new_row = is_shown.then_some(scratch.as_slice());
            if old_row != new_row {
                old_row.inspect(|row| output.push(row, -1));
                new_row.inspect(|row| output.push(row, 1));
            }
            if !(self.durable && exists && !is_closed) {
                if is_stored && !is_closed {
                    writes.delete(&key);
                }
                return Ok(false);
            }
            scratch.clear();
            groups.encode(group, scratch);
            writes.put(&key, scratch);
            match scratch.len() == cached.stored.len() {
                true => cached.stored.copy_from_slice(scratch),
                false => cached.stored = SmallVec::from_slice(scratch),
            }
            Ok(true)
        })
    }
}

impl Operator for Aggregator {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        from: usize,
        _output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        let mut lookups = std::mem::take(&mut self.lookups);
        let mut rows = lookups.fill(&self.cache, input, from, &self.columns);
        // Each call may keep a copy of a row, so a wide one is watched call by call, and is the
        // last before memory is counted again.
        let is_wide = |&at: &usize| input.get(at).0.len() * self.groups.calls.len() >= OUTPUT_BYTES;
        let wide = rows.clone().find(is_wide);
        rows.end = wide.map_or(rows.end, |at| at + 1);
        let (width, mut datums) = (self.width, Vec::with_capacity(rows.len() * self.width));
        rows.clone().for_each(|at| unpack(&mut datums, input.get(at).0, width));
        let mut changes = Vec::with_capacity(rows.len());
        for nth in 0..rows.len() {
            let ((key, found), row) = (lookups.get(nth), &datums[nth * width..][..width]);
            let (group, weight) = (self.open(key, found, row, context)?, input.get(from + nth).1);
            self.count(changes.push_mut(Change { group, key, row, weight, is_partial: false }));
        }
        let max_bytes = if wide.is_some() { self.max_row_bytes } else { usize::MAX };
        if !self.groups.add(&changes, max_bytes, context)? {
            let limit = max_bytes >> 20;
            return Err(error!(OutOfMemory, "aggregates keep more than {limit} MiB of one row")
                .with_hint("Apply fewer aggregates to large values."));
        }
        self.lookups = lookups;
        Ok(rows.end)
    }

    fn drain(&mut self, output: &mut Batch, context: &mut Context) -> Result<bool> {
        // Lists cannot be read until they are saved, and closing groups go in order of age.
        if self.closing.is_some() || self.groups.calls.iter().any(Call::gives_references) {
            return Ok(false);
        }
        let (floor, mut has_more) = (self.end_input(context)?, true);
        while has_more && output.size_bytes() < OUTPUT_BYTES / 2 {
            has_more = self.settle_next(floor.as_ref(), &mut Batch::new(), output, context)?;
        }
        self.ending = Some(floor);
        Ok(has_more)
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let floor = self.end_input(context)?;
        let (mut closed, mut changes) = (Batch::new(), Batch::new());
        while self.settle_next(floor.as_ref(), &mut closed, &mut changes, context)? {}
        self.old_rows = OldRows::default();
        self.cache.finish(|_, _| unreachable!("every group has been settled"))?;
        if let (Some(floor), Some(_)) = (&floor, &self.closing) {
            // The groups that this epoch has left alone are the older, and so are given first.
            self.close_stored(floor, &closed, output, context)?;
        }
        output.take_all(changes);
        self.added_bytes = 0;
        self.groups.save(context)?;
        context.save(std::mem::replace(&mut self.writes, RunBuilder::new(self.space)));
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        let group_bytes = self.groups.held_bytes() + self.old_rows.bytes();
        self.cache.table_bytes() + self.added_bytes + group_bytes
    }

    fn keep_lists(&mut self) -> bool {
        self.groups.calls.iter_mut().for_each(Call::keep_lists);
        self.groups.calls.iter().any(Call::gives_references)
    }
}

/// Appends the first `width` datums of a row.
#[inline]
fn unpack<'a>(datums: &mut Vec<Datum<'a>>, mut row: &'a [u8], width: usize) {
    datums.extend((0..width).map(|_| row::take(&mut row)));
}

/// Appends some columns of a row.
#[inline]
fn pack(out: &mut Vec<u8>, input: &[Datum], columns: &[usize]) {
    columns.iter().for_each(|&at| row::push(out, input[at]));
}

/// Drops the states of the groups from number `first` on. The room that a large epoch took is
/// given back with the last of them.
fn release<T>(states: &mut Vec<T>, first: usize) {
    const KEPT_GROUPS: usize = 64;
    states.truncate(first);
    if first == 0 {
        states.shrink_to(KEPT_GROUPS);
    }
}
