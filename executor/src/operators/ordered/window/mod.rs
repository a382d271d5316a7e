//! Window functions.
//!
//! A call's result depends on the partition's rows and on nothing else, so a view stores no
//! results. It finds the stretches of a partition that an epoch's changes can [`reach`], evaluates
//! them before and after the changes, and gives the difference. A query evaluates each partition
//! as one stretch.

mod aggregate;
mod alarms;
mod call;
mod checkpoint;
mod closing;
mod distance;
mod frame;
mod needs;
mod past;
mod present;
mod reach;
mod session;
mod tally;

use std::ops::Range;

use call::{Call, Evaluator};
use checkpoint::{Checkpoints, Resume};
pub use closing::ClosingWindower;
use freshet_expr::Failure;
use freshet_plan::Window;
use freshet_types::{Arena, Batch, Datum, Error, Result, Weight, error, row};
use hashbrown::HashSet;
use past::Past;
use reach::Reach;
pub use tally::SessionTally;

use super::limit::RowLimit;
use super::record::{Arrivals, Change, row_of};
use super::sequence::{Position, Sequence};
use super::tree::Forest;
use crate::operators::{Context, Expiry, OUTPUT_BYTES, Operator, Setup};
use crate::placement::Locator;
use crate::state::bag;
use crate::threads::Cancel;

/// Computes a [`Window`].
pub struct Windower {
    calls: Vec<Call>,
    arrivals: Arrivals,
    max_result_bytes: usize,
    /// `None` if each partition arrives whole, as in a query.
    state: Option<State>,
}

/// What only a view needs.
struct State {
    forest: Forest,
    checkpoints: Checkpoints,
    reach: Reach,
    expiry: Expiry,
    limit: RowLimit,
}

/// Why a call has no result for a row.
enum Fault {
    /// The call failed, which a view outlives.
    Call(Error),
    /// The work cannot go on.
    Fatal(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault::Fatal(error)
    }
}

/// What a call is evaluated over.
struct Partition<'a> {
    rows: &'a mut dyn Sequence,
    /// `None` in a query.
    resume: Option<&'a Resume<'a>>,
    past: &'a Past,
    cancel: &'a Cancel,
}

impl Partition<'_> {
    fn datum(&mut self, position: Position, column: usize) -> Result<Datum<'_>> {
        Ok(row::datum(row_of(self.rows.get(position)?), column))
    }
}

impl Windower {
    pub fn new(plan: &Window, setup: &mut Setup) -> Windower {
        let windower = Windower::of_whole_partitions(plan, setup);
        let locator = setup.locator(|| Locator::partitioned(&plan.input, &plan.partition));
        let state = setup.durable.then(|| State {
            forest: Forest::new(locator.clone(), setup),
            checkpoints: Checkpoints::new(locator, setup),
            reach: Reach::new(&windower.calls, &plan.input),
            expiry: Expiry::new(|| plan.expiry(), setup),
            limit: RowLimit::new(&plan.partition),
        });
        Windower { state, ..windower }
    }

    /// For rows that are never retracted, and of which each partition arrives in one epoch.
    pub fn of_whole_partitions(plan: &Window, setup: &Setup) -> Windower {
        Windower {
            calls: (0..plan.calls.len()).map(|index| Call::new(plan, index)).collect(),
            arrivals: Arrivals::new(&plan.partition, &plan.order, &plan.ties),
            max_result_bytes: setup.max_output_bytes(),
            state: None,
        }
    }
}

impl Operator for Windower {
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
        let mut pass = Pass {
            calls: &self.calls,
            arena: Arena::new(),
            result_bytes: 0,
            max_result_bytes: self.max_result_bytes,
        };
        let Some(state) = &mut self.state else {
            // PostgreSQL checks the offsets even if there are no rows.
            for call in &self.calls {
                if let Err(error) = &call.frame {
                    context.tolerate(call.failure(&[], error.clone()))?;
                }
            }
            return self.arrivals.drain(|_, rows| pass.answer(rows, output, context));
        };
        let mut charged_bytes = 0;
        self.arrivals.drain(|key, changes| {
            let failures = state.maintain(&mut pass, key, changes, output, context)?;
            // Partitions that each stay within the limit may still be too much together.
            if output.size_bytes() > charged_bytes + OUTPUT_BYTES {
                context.charge(charged_bytes, output.size_bytes())?;
                charged_bytes = output.size_bytes();
            }
            failures.into_iter().try_for_each(|failure| context.tolerate(failure))
        })?;
        context.charge(charged_bytes, 0)?;
        if let Some(floor) = state.expiry.advance(context) {
            state.checkpoints.expire(&floor);
            state.forest.expire(&floor);
        }
        state.checkpoints.save(context);
        state.forest.save(context)
    }

    fn held_bytes(&self) -> usize {
        // The output holds every row again.
        2 * self.arrivals.size_bytes()
    }
}

impl State {
    /// Applies a partition's changes, gives the rows that they alter, and returns the failures that
    /// are new.
    fn maintain(
        &mut self,
        pass: &mut Pass,
        key: &[u8],
        changes: &[Change],
        output: &mut Batch,
        context: &Context,
    ) -> Result<Vec<Failure>> {
        let (mut tree, cancel) = (self.forest.open(key, context)?, &context.cancel);
        let (old_len, past) = (tree.len(), &Past::default());
        let (unchanged, stretches) = self.reach.stretches(&mut tree, changes)?;
        let reached = stretches.iter().flat_map(|stretch| [&stretch.old, &stretch.new]);
        let reached = reached.map(|rows| rows.end - rows.start).sum();
        self.limit.check_changes(reached, changes, context)?;
        let resume = self.checkpoints.resume(key, unchanged, context);
        let (mut rows, mut known, mut failures) = (Batch::new(), HashSet::new(), Vec::new());

        let mut partition = Partition { rows: &mut tree, resume: Some(&resume), past, cancel };
        for stretch in &stretches {
            pass.evaluate(&mut partition, stretch.old.clone(), -1, &mut rows, |call, input, _| {
                known.insert((call.index, input.to_vec()));
                Ok(())
            })?;
        }
        tree.apply(changes)?;
        let mut partition = Partition { rows: &mut tree, resume: Some(&resume), past, cancel };
        for stretch in stretches {
            pass.evaluate(&mut partition, stretch.new, 1, &mut rows, |call, input, error| {
                if !known.contains(&(call.index, input.to_vec())) {
                    failures.push(call.failure(input, error));
                }
                Ok(())
            })?;
        }
        bag::net(rows.iter(), |row, weight| output.push(row, weight));
        self.checkpoints.refresh(pass.calls, &resume, old_len, &mut partition)?;
        Ok(failures)
    }
}

/// The evaluation of one epoch or query.
struct Pass<'a> {
    calls: &'a [Call],
    arena: Arena,
    result_bytes: usize,
    /// A list over a growing frame makes the results quadratic in the input, and they are all in
    /// memory at once.
    max_result_bytes: usize,
}

impl Pass<'_> {
    /// Gives the rows of a query's partition.
    fn answer(&mut self, rows: &[Change], output: &mut Batch, context: &mut Context) -> Result<()> {
        let copies = rows.iter().map(|&(record, copies)| std::iter::repeat_n(record, copies as _));
        let rows = &mut copies.flatten().collect::<Vec<_>>();
        let (past, cancel) = (&Past::default(), &context.cancel.clone());
        let mut partition = Partition { rows, resume: None, past, cancel };
        let all = 0..partition.rows.len();
        self.evaluate(&mut partition, all, 1, output, |call, input, error| {
            context.tolerate(call.failure(input, error))
        })
    }

    /// Gives the rows at `positions`, each followed by its results. A call that fails gives NULL,
    /// and `failed` is told of it and of the input row.
    fn evaluate(
        &mut self,
        partition: &mut Partition,
        positions: Range<Position>,
        weight: Weight,
        output: &mut Batch,
        mut failed: impl FnMut(&Call, &[u8], Error) -> Result<()>,
    ) -> Result<()> {
        if positions.is_empty() {
            return Ok(());
        }
        let mut evaluators: Vec<_> = self.calls.iter().map(Evaluator::new).collect();
        for position in positions {
            partition.cancel.check()?;
            output.try_push_with(weight, |out| {
                let start = out.len();
                out.extend_from_slice(row_of(partition.rows.get(position)?));
                let input = start..out.len();
                for (call, evaluator) in self.calls.iter().zip(&mut evaluators) {
                    match evaluator.write(partition, position, &self.arena, out) {
                        Ok(()) => {}
                        Err(Fault::Fatal(error)) => return Err(error),
                        Err(Fault::Call(error)) => {
                            failed(call, &out[input.clone()], error)?;
                            row::push(out, Datum::Null);
                        }
                    }
                }
                self.result_bytes += out.len() - input.end;
                Ok(())
            })?;
            self.arena.reset();
            if self.result_bytes > self.max_result_bytes {
                let limit = self.max_result_bytes >> 20;
                return Err(error!(OutOfMemory, "window function results exceed {limit} MiB")
                    .with_hint("Use smaller partitions or frames."));
            }
        }
        Ok(())
    }
}
