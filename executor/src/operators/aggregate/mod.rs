//! GROUP BY. Changes update each group's state as they arrive; at the end of the epoch each
//! group that changed retracts its old row and gives its new one.

mod call;
mod extreme;
mod list;

use call::{Call, CallState};
use freshet_expr::Failure;
use freshet_plan::Aggregate;
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Arena, Batch, Datum, Error, Result, Weight, row, varint};
use smallvec::SmallVec;

use super::lists::ListColumns;
use super::{Context, Operator, Setup};
use crate::problems::show_row;
use crate::state::cache::{Cache, Entry, Lookups, SlotId};
use crate::state::layout::stored_key;

/// Computes an [`Aggregate`].
pub struct Aggregator {
    space: Space,
    columns: Vec<usize>,
    calls: Vec<Call>,
    cache: Cache<Group>,
    lookups: Lookups,
    /// The rows that this epoch's groups had before it.
    old_rows: Batch,
    arena: Arena,
    /// With no grouping columns there is a row even before any input.
    owes_first_row: bool,
    durable: bool,
}

#[derive(Default)]
struct Group {
    /// The grouping columns as first seen. The key cannot stand in: it makes 1.0 and 1.00 alike.
    values: Box<[u8]>,
    rows: Weight,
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
        self.values.len() + spilled_bytes + state_bytes
    }
}

impl Aggregator {
    pub fn new(plan: &Aggregate, setup: &mut Setup) -> Aggregator {
        let append_only = !setup.durable || plan.input.append_only();
        Aggregator {
            space: setup.spaces.plain(),
            columns: plan.group.clone(),
            calls: plan.calls.iter().map(|call| Call::new(call, append_only, setup)).collect(),
            cache: setup.cache(),
            lookups: Lookups::default(),
            old_rows: Batch::new(),
            arena: Arena::new(),
            owes_first_row: plan.group.is_empty() && setup.fresh && setup.worker == 0,
            durable: setup.durable,
        }
    }

    /// The output columns that hold references to lists.
    pub fn list_columns(&self) -> ListColumns {
        let calls = (self.columns.len()..).zip(&self.calls);
        calls.filter(|(_, call)| call.is_list()).map(|(column, _)| column).collect()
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
            if group.exists {
                group.old_row = Some(self.old_rows.len() as u32);
                // Its errors were reported when it was new.
                let write =
                    |out: &mut _| write_row(out, group, &self.calls, &self.arena, |_, _| ());
                self.old_rows.push_with(-1, write);
            } else {
                group.values = row::Row::pack(self.columns.iter().map(|&at| input[at])).0.into();
                group.states = self.calls.iter().map(Call::new_state).collect();
            }
        }
        Ok(slot)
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
        let rows = lookups.fill(&self.cache, input, from, &self.columns);
        let mut datums = Vec::new();
        for index in rows.clone() {
            let ((row, weight), (key, found)) = (input.get(index), lookups.get(index - from));
            datums.clear();
            datums.extend(row::datums(row));
            let slot = self.open(key, found, &datums, context)?;
            let group = &mut self.cache[slot];
            group.rows += weight;
            for (call, state) in self.calls.iter_mut().zip(&mut group.states) {
                call.add(state, &datums, weight);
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
        let old_rows = std::mem::take(&mut self.old_rows);
        let mut writes = RunBuilder::new(self.space);
        let (mut new_row, mut failures) = (Vec::new(), Vec::new());
        self.cache.finish(|key, group| {
            let key = stored_key(key);
            for (call, state) in self.calls.iter_mut().zip(&mut group.states) {
                call.settle(state, &key, group.exists, context).map_err(|error| {
                    error.context(format_args!("in group {}", show_row(&group.values)))
                })?;
            }
            let old_row = group.old_row.take().map(|at| old_rows.get(at as usize).0);
            (group.exists, group.changed) = (group.rows != 0 || self.columns.is_empty(), false);
            new_row.clear();
            if group.exists {
                self.arena.reset();
                write_row(&mut new_row, group, &self.calls, &self.arena, |call, error| {
                    let input = show_row(&group.values);
                    failures.push(Failure { error, expression: call.name().to_owned(), input });
                });
                failures.drain(..).try_for_each(|failure| context.tolerate(failure))?;
            }
            let new_row = group.exists.then_some(new_row.as_slice());
            if old_row != new_row {
                old_row.inspect(|row| output.push(row, -1));
                new_row.inspect(|row| output.push(row, 1));
            }
            if self.durable && group.exists {
                writes.put_with(&key, |out| encode(out, group));
            } else if old_row.is_some() {
                writes.delete(&key);
            }
            Ok(group.exists && self.durable)
        })?;
        context.save(writes);
        self.calls.iter_mut().for_each(|call| call.save(context));
        Ok(())
    }
}

/// Appends the group's output row. A call that fails gives NULL.
fn write_row(
    out: &mut Vec<u8>,
    group: &Group,
    calls: &[Call],
    arena: &Arena,
    mut failed: impl FnMut(&Call, Error),
) {
    out.extend_from_slice(&group.values);
    for (call, state) in calls.iter().zip(&group.states) {
        if let Err(error) = call.write_result(state, arena, out) {
            row::push(out, Datum::Null);
            failed(call, error);
        }
    }
}

fn encode(out: &mut Vec<u8>, group: &Group) {
    varint::put_signed(out, group.rows);
    varint::put_bytes(out, &group.values);
    group.states.iter().for_each(|state| state.encode(out));
}

fn load(space: Space, key: &[u8], calls: &[Call], context: &Context) -> Result<Group> {
    let mut stored = Vec::new();
    if !context.load(space, key, &mut stored)? {
        return Ok(Group::default());
    }
    let input = &mut stored.as_slice();
    Ok(Group {
        rows: varint::take_signed(input),
        values: varint::take_bytes(input).into(),
        states: calls.iter().map(|call| call.decode(input)).collect(),
        exists: true,
        ..Group::default()
    })
}
