//! Window functions over rows that a watermark releases in the order of their time.
//!
//! A partition then only grows at its end. A row is given once, when all that it looks ahead to has
//! arrived, and is dropped when no later row can look back to it: see [`Needs`] and [`Past`].
//! The passing of time alone may close a session or free a frame's rows, for which there are
//! [`Alarms`].

use std::collections::BTreeSet;

use freshet_expr::Failure;
use freshet_plan::{Watermark, Window};
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Arena, Batch, DataType, Result, key, varint};
use smallvec::SmallVec;

use super::alarms::Alarms;
use super::call::Call;
use super::needs::{Needs, Now};
use super::past::Past;
use super::{Partition, Pass};
use crate::operators::ordered::limit::RowLimit;
use crate::operators::ordered::record::{Arrivals, Change, row_of};
use crate::operators::ordered::sequence::{Position, Sequence};
use crate::operators::ordered::tree::Forest;
use crate::operators::{Context, Expiry, Operator, Setup};
use crate::placement::Locator;
use crate::state::cache::{Cache, Entry};
use crate::state::layout::stored_key;

/// Computes a [`freshet_plan::Plan::ClosingWindow`] whose order is by time. Its rows must have been
/// exchanged by the partition's columns.
pub struct ClosingWindower {
    calls: Vec<Call>,
    arrivals: Arrivals,
    watermark: Watermark,
    expiry: Expiry,
    time_type: DataType,
    max_result_bytes: usize,
    state: State,
}

struct State {
    needs: Needs,
    forest: Forest,
    space: Space,
    standings: Cache<Standing>,
    alarms: Alarms,
    limit: RowLimit,
}

/// How far one partition has come. Positions count the rows that it still has.
#[derive(Default)]
struct Standing {
    given: Position,
    /// For each way of looking ahead, how many rows are satisfied.
    satisfied: SmallVec<[Position; 2]>,
    /// The time of the last alarm that it set.
    alarm: Vec<u8>,
    past: Past,
    has_rows: bool,
    is_stored: bool,
}

impl ClosingWindower {
    pub fn new(plan: &Window, watermark: Watermark, setup: &mut Setup) -> ClosingWindower {
        let calls: Vec<_> = (0..plan.calls.len()).map(|index| Call::new(plan, index)).collect();
        let locator = Locator::keyed(&plan.input, &plan.partition);
        let state = State {
            needs: Needs::new(&calls, plan),
            forest: Forest::new(locator.clone(), setup),
            space: setup.spaces.plain(locator),
            standings: setup.cache(),
            alarms: Alarms::new(&plan.partition, setup),
            limit: RowLimit::new(&plan.partition),
        };
        ClosingWindower {
            calls,
            arrivals: Arrivals::new(&plan.partition, &plan.order, &plan.ties),
            expiry: Expiry::new(|| Some(watermark.clone()), setup),
            watermark,
            time_type: plan.input.types().swap_remove(plan.order[0].column),
            max_result_bytes: setup.max_output_bytes(),
            state,
        }
    }
}

impl Operator for ClosingWindower {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        Ok(self.arrivals.add_from(input, from))
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let time = self.watermark.value(&context.watermarks);
        let Some(time) = time.and_then(|time| Watermark::datum(time, &self.time_type)) else {
            return Ok(());
        };
        let (mut due, mut key) = (BTreeSet::new(), Vec::new());
        key::push(&mut key, time);
        // An alarm that is just before the watermark's own time is due, and one just after is not.
        let pending = [&key[..], &[true.into()]].concat();
        if self.expiry.advance(context).is_some() {
            self.state.alarms.ring(&pending, context, |partition, _| {
                due.insert(partition.to_vec());
                Ok(())
            })?;
        }
        let mut pass = Pass {
            calls: &self.calls,
            arena: Arena::new(),
            result_bytes: 0,
            max_result_bytes: self.max_result_bytes,
        };
        let mut visit = |partition: &[u8], rows: &[Change]| {
            let now = Now { time, key: &key, pending: &pending, alarm: None };
            let failures =
                self.state.advance(&mut pass, (partition, rows), now, output, context)?;
            failures.into_iter().try_for_each(|failure| context.tolerate(failure))
        };
        self.arrivals.drain(|partition, rows| {
            due.remove(partition);
            visit(partition, rows)
        })?;
        due.iter().try_for_each(|partition| visit(partition, &[]))?;
        self.state.save(context)
    }

    fn held_bytes(&self) -> usize {
        2 * self.arrivals.size_bytes()
    }
}

impl State {
    /// Appends rows to a partition, gives those that are now final, drops those that nothing needs,
    /// and returns the calls that failed.
    fn advance(
        &mut self,
        pass: &mut Pass,
        (key, arrivals): (&[u8], &[Change]),
        mut now: Now,
        output: &mut Batch,
        context: &Context,
    ) -> Result<Vec<Failure>> {
        let slot = self.standings.open(key, None, || Standing::load(self.space, key, context))?;
        let standing = &mut self.standings[slot];
        let mut tree = self.forest.open(key, context)?;
        let old_len = tree.len();
        tree.apply(arrivals)?;
        let (past, cancel) = (&standing.past, &context.cancel);
        let mut partition = Partition { rows: &mut tree, resume: None, past, cancel };

        let mut ready = partition.rows.len();
        standing.satisfied.resize(self.needs.ahead.len(), 0);
        for (ahead, known) in self.needs.ahead.iter().zip(&mut standing.satisfied) {
            *known = ahead.satisfied(&mut partition, [*known, old_len], &mut now)?;
            ready = ready.min(*known);
        }
        let waited = ready.min(old_len) - standing.given;
        if waited > 0 {
            self.limit.check(waited, row_of(partition.rows.get(standing.given)?), context)?;
        }
        let mut failures = Vec::new();
        pass.evaluate(&mut partition, standing.given..ready, 1, output, |call, input, error| {
            failures.push(call.failure(input, error));
            Ok(())
        })?;

        let unneeded = self.needs.unneeded(partition.rows, ready, &mut now)?;
        if unneeded > 0 {
            let calls = pass.calls.iter().zip(&self.needs.summaries);
            standing.past = Past::of(&mut partition, unneeded, calls)?;
            let mut dropped = Batch::new();
            tree.for_each(0..unneeded, |record, copies| dropped.push(record, -copies))?;
            tree.apply(&dropped.iter().collect::<Vec<_>>())?;
            standing.satisfied.iter_mut().for_each(|known| *known -= unneeded);
        }
        (standing.given, standing.has_rows) = (ready - unneeded, tree.len() > 0);

        // An earlier alarm that has not gone off will do: its visit sets the next.
        let is_pending = *standing.alarm >= *now.pending;
        if let Some(alarm) = now.alarm.filter(|alarm| !is_pending || *alarm < standing.alarm) {
            self.alarms.set(&alarm, key);
            standing.alarm = alarm;
        }
        Ok(failures)
    }

    /// Ends the epoch.
    fn save(&mut self, context: &mut Context) -> Result<()> {
        let mut writes = RunBuilder::new(self.space);
        self.standings.finish(|key, standing| {
            let is_needed = standing.has_rows || !standing.past.is_empty();
            if is_needed {
                writes.put_with(&stored_key(key), |out| standing.encode(out));
            } else if standing.is_stored {
                writes.delete(&stored_key(key));
            }
            standing.is_stored = is_needed;
            Ok(is_needed)
        })?;
        context.save(writes);
        self.alarms.save(context);
        self.forest.save(context)
    }
}

impl Standing {
    fn encode(&self, out: &mut Vec<u8>) {
        varint::put_signed(out, self.given);
        varint::put(out, self.satisfied.len() as u64);
        self.satisfied.iter().for_each(|&known| varint::put_signed(out, known));
        varint::put_bytes(out, &self.alarm);
        self.past.encode(out);
    }

    fn load(space: Space, key: &[u8], context: &Context) -> Result<Standing> {
        let mut stored = Vec::new();
        if !context.load(space, key, &mut stored)? {
            return Ok(Standing::default());
        }
        let input = &mut stored.as_slice();
        Ok(Standing {
            given: varint::take_signed(input),
            satisfied: (0..varint::take(input)).map(|_| varint::take_signed(input)).collect(),
            alarm: varint::take_bytes(input).to_vec(),
            past: Past::decode(input),
            is_stored: true,
            ..Standing::default()
        })
    }
}

impl Entry for Standing {
    fn heap_bytes(&self) -> usize {
        self.alarm.capacity() + self.past.heap_bytes()
    }
}
