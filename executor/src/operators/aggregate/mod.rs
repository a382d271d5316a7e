//! GROUP BY. Changes update each group's state as they arrive; at the end of the epoch each
//! group that changed retracts its old row and gives its new one.
//!
//! A group's own entry holds only what its output row is made from. Whatever grows with the group
//! (a list's elements, the counts of its values) is stored under keys of its own, and only the
//! part that a change touches is read or written.

mod call;
mod closing;
mod counts;
mod distinct;
mod extreme;
mod list;
mod percentile;
mod spellings;
#[cfg(test)]
mod tests;

use call::{Call, CallState};
use freshet_expr::Failure;
use freshet_plan::Aggregate;
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Arena, Batch, DataType, Datum, Error, Result, Weight, error, row};
use smallvec::SmallVec;
use spellings::{Spellings, has_spellings};

use super::close::Share;
use super::lists::ListColumns;
use super::{Context, Expiry, OUTPUT_BYTES, Operator, Setup};
use crate::problems::show_row;
use crate::state::cache::{Cache, Entry, Lookups, SlotId};
use crate::state::layout::stored_key;

/// Computes an [`Aggregate`].
pub struct Aggregator {
    space: Space,
    columns: Vec<usize>,
    calls: Vec<Call>,
    cache: Cache<Group>,
    expiry: Expiry,
    /// If it gives only the rows of groups that close: which of those are this worker's.
    closing: Option<Share>,
    lookups: Lookups,
    /// The rows that this epoch's groups had before it.
    old_rows: Batch,
    arena: Arena,
    /// With no grouping columns there is a row even before any input.
    owes_first_row: bool,
    durable: bool,
    /// Whether a group may have to change how it shows its grouping columns.
    follows_spellings: bool,
    /// The memory that this epoch's new groups began with.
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
    /// Left empty if the input is append-only.
    types: Vec<DataType>,
}

impl Input {
    /// Whether rows may leave that have these columns equal to others', but not identical.
    fn may_lose_spellings(&self, columns: &[usize]) -> bool {
        !self.append_only && columns.iter().any(|&at| has_spellings(&self.types[at]))
    }
}

/// A group, to the calls that store state of their own under its key.
#[derive(Clone, Copy)]
struct GroupKey<'a> {
    key: &'a [u8],
    /// Whether the previous epoch may have left any such state.
    is_stored: bool,
}

#[derive(Default)]
struct Group {
    /// The grouping columns, and how many rows have them.
    values: Spellings,
    states: SmallVec<[CallState; 1]>,
    /// Where `old_rows` has the group's row, once the epoch has touched it.
    old_row: Option<u32>,
    /// Whether the previous epoch left a row for this group.
    exists: bool,
    changed: bool,
}

impl Entry for Group {
    fn heap_bytes(&self) -> usize {
        let spilled_bytes = if self.states.spilled() { size_of_val(&*self.states) } else { 0 };
        let state_bytes: usize = self.states.iter().map(CallState::heap_bytes).sum();
        self.values.heap_bytes() + spilled_bytes + state_bytes
    }
}

impl Aggregator {
    pub fn new(plan: &Aggregate, setup: &mut Setup) -> Aggregator {
        let append_only = !setup.durable || plan.input.append_only();
        let types = if append_only { Vec::new() } else { plan.input.types() };
        let expiry = Expiry::new(|| plan.expiry(), setup);
        let input = Input { append_only, expires: expiry.applies(), types };
        Aggregator {
            space: setup.spaces.plain(),
            columns: plan.group.clone(),
            calls: plan.calls.iter().map(|call| Call::new(call, &input, setup)).collect(),
            cache: setup.cache(),
            expiry,
            closing: None,
            lookups: Lookups::default(),
            old_rows: Batch::new(),
            arena: Arena::new(),
            owes_first_row: plan.group.is_empty() && setup.fresh && setup.worker == 0,
            durable: setup.durable,
            follows_spellings: input.may_lose_spellings(&plan.group),
            added_bytes: 0,
            max_row_bytes: setup.max_output_bytes(),
            scratch: Vec::new(),
        }
    }

    /// The output columns that hold references to lists.
    pub fn list_columns(&self) -> ListColumns {
        let calls = (self.columns.len()..).zip(&self.calls);
        calls.filter(|(_, call)| call.gives_references()).map(|(column, _)| column).collect()
    }

    /// The group of `key`, ready to change. `input` is a row of that group.
    #[inline]
    fn open(
        &mut self,
        key: &[u8],
        found: Option<SlotId>,
        input: &[Datum],
        context: &Context,
    ) -> Result<SlotId> {
        let slot = self.cache.open(key, found, || load(self.space, key, &self.calls, context))?;
        let group = &mut self.cache[slot];
        if !std::mem::replace(&mut group.changed, true) {
            if !group.exists {
                group.values = Spellings::new(pack(&mut self.scratch, input, &self.columns));
                group.states = self.calls.iter().map(Call::new_state).collect();
                self.added_bytes += key.len() + group.heap_bytes();
            } else if self.closing.is_none() {
                group.old_row = Some(self.old_rows.len() as u32);
                // Its errors were reported when it was new.
                let write =
                    |out: &mut _| write_row(out, group, &self.calls, &self.arena, |_, _| ());
                self.old_rows.push_with(-1, write);
            }
        }
        Ok(slot)
    }

    /// Each call may keep a copy of a row, so a wide one is watched call by call, and is the last
    /// before memory is counted again.
    #[cold]
    fn add_wide_row(
        &mut self,
        slot: SlotId,
        key: &[u8],
        change: (&[Datum], Weight),
        context: &Context,
    ) -> Result<()> {
        let mut added_bytes = 0;
        for (call, state) in self.calls.iter_mut().zip(&mut self.cache[slot].states) {
            let bytes = call.held_bytes();
            call.add(state, key, change, context)?;
            added_bytes += call.held_bytes().saturating_sub(bytes);
            if added_bytes > self.max_row_bytes {
                let limit = self.max_row_bytes >> 20;
                return Err(error!(
                    OutOfMemory,
                    "aggregates keep more than {limit} MiB of one row"
                )
                .with_hint("Apply fewer aggregates to large values."));
            }
        }
        Ok(())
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
        let mut datums = Vec::new();
        for index in rows.clone() {
            let ((row, weight), (key, found)) = (input.get(index), lookups.get(index - from));
            datums.clear();
            datums.extend(row::datums(row));
            let slot = self.open(key, found, &datums, context)?;
            let group = &mut self.cache[slot];
            if self.follows_spellings {
                group.values.add(pack(&mut self.scratch, &datums, &self.columns), weight);
            } else {
                group.values.add_alike(weight);
            }
            if row.len() * self.calls.len() >= OUTPUT_BYTES {
                self.add_wide_row(slot, key, (&datums, weight), context)?;
                rows.end = index + 1;
                break;
            }
            for (call, state) in self.calls.iter_mut().zip(&mut group.states) {
                call.add(state, key, (&datums, weight), context)?;
            }
        }
        self.lookups = lookups;
        self.arena.reset();
        Ok(rows.end)
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        if std::mem::take(&mut self.owes_first_row) {
            self.open(&[], None, &[], context)?;
        }
        let floor = self.expiry.advance(context);
        if let Some(floor) = &floor {
            self.close_stored(floor, output, context)?;
            self.cache.expire(floor.key());
            floor.release(self.space, context);
            self.calls.iter_mut().for_each(|call| call.expire(floor, context));
        }
        let old_rows = std::mem::take(&mut self.old_rows);
        let mut writes = RunBuilder::new(self.space);
        let mut new_row = Vec::new();
        self.cache.finish(|key, group| {
            let is_closed = floor.as_ref().is_some_and(|floor| key < floor.key());
            let key = stored_key(key);
            let group_key = GroupKey { key: &key, is_stored: group.exists };
            for (call, state) in self.calls.iter_mut().zip(&mut group.states) {
                call.settle(state, group_key, context).map_err(|error| {
                    error.context(format_args!("in group {}", show_row(group.values.shown())))
                })?;
            }
            let old_row = group.old_row.take().map(|at| old_rows.get(at as usize).0);
            group.exists = group.values.rows() != 0 || self.columns.is_empty();
            group.changed = false;
            new_row.clear();
            let is_shown = group.exists && (is_closed || self.closing.is_none());
            if is_shown {
                give_row(&mut new_row, group, &self.calls, &mut self.arena, context)?;
            }
            let new_row = is_shown.then_some(new_row.as_slice());
            if old_row != new_row {
                old_row.inspect(|row| output.push(row, -1));
                new_row.inspect(|row| output.push(row, 1));
            }
            let is_kept = self.durable && group.exists && !is_closed;
            if is_kept {
                writes.put_with(&key, |out| encode(out, group));
            } else if group_key.is_stored && !is_closed {
                writes.delete(&key);
            }
            Ok(is_kept)
        })?;
        context.save(writes);
        self.added_bytes = 0;
        self.calls.iter_mut().try_for_each(|call| call.save(context))
    }

    fn held_bytes(&self) -> usize {
        let call_bytes: usize = self.calls.iter().map(Call::held_bytes).sum();
        self.cache.table_bytes() + self.added_bytes + call_bytes
    }

    fn keep_lists(&mut self) -> bool {
        self.calls.iter_mut().for_each(Call::keep_lists);
        self.calls.iter().any(Call::gives_references)
    }
}

/// Replaces `out` with some columns of a row.
fn pack<'o>(out: &'o mut Vec<u8>, input: &[Datum], columns: &[usize]) -> &'o [u8] {
    out.clear();
    columns.iter().for_each(|&at| row::push(out, input[at]));
    out
}

/// Appends the group's output row. A call that fails gives NULL.
fn write_row(
    out: &mut Vec<u8>,
    group: &Group,
    calls: &[Call],
    arena: &Arena,
    mut failed: impl FnMut(&Call, Error),
) {
    out.extend_from_slice(group.values.shown());
    for (call, state) in calls.iter().zip(&group.states) {
        if let Err(error) = call.write_result(state, arena, out) {
            row::push(out, Datum::Null);
            failed(call, error);
        }
    }
}

/// As [`write_row`], for a row that is new, so that its failures are reported.
fn give_row(
    out: &mut Vec<u8>,
    group: &Group,
    calls: &[Call],
    arena: &mut Arena,
    context: &mut Context,
) -> Result<()> {
    let mut failures = Vec::new();
    arena.reset();
    write_row(out, group, calls, arena, |call, error| {
        let input = show_row(group.values.shown());
        failures.push(Failure { error, expression: call.name().to_owned(), input });
    });
    failures.into_iter().try_for_each(|failure| context.tolerate(failure))
}

fn encode(out: &mut Vec<u8>, group: &Group) {
    group.values.encode(out);
    group.states.iter().for_each(|state| state.encode(out));
}

fn load(space: Space, key: &[u8], calls: &[Call], context: &Context) -> Result<Group> {
    let mut stored = Vec::new();
    let is_stored = context.load(space, key, &mut stored)?;
    Ok(if is_stored { decode(&stored, calls) } else { Group::default() })
}

fn decode(mut stored: &[u8], calls: &[Call]) -> Group {
    let input = &mut stored;
    Group {
        values: Spellings::decode(input),
        states: calls.iter().map(|call| call.decode(input)).collect(),
        exists: true,
        ..Group::default()
    }
}
