//! A fused filter and projection over batches.
//!
//! A batch is cut into slices that fit in the cache. For each, the columns that the filter reads
//! are unpacked, then those that the outputs read, for the rows that passed. A row's result never
//! depends on the rows around it, so a retraction gives what the insertion gave.

mod failure;
mod node;
mod stage;

use std::ops::Range;

use freshet_types::{Arena, Batch, Datum, Result, Weight};

use self::failure::Reporter;
pub use self::failure::{Failure, OnError};
use self::node::{Evaluator, Fault};
use self::stage::Stage;
use crate::Expr;
use crate::kernel::RowIndex;

const MAX_SLICE_ROWS: usize = 256;
const MIN_SLICE_ROWS: usize = 8;
/// Each node has one value for each row of a slice, so a large program takes fewer rows at once.
const SLICE_VALUES: usize = 32 << 10;
const SLICE_INPUT_BYTES: usize = 256 << 10;
/// Scratch memory beyond this is given back after a run.
const KEPT_SCRATCH_BYTES: usize = 2 << 20;

/// Compiled expressions with their scratch memory. Rows keep their order and their weights.
pub struct Program {
    filter: Option<Stage>,
    outputs: Option<Stage>,
    slice_rows: usize,
    reporter: Reporter,
    arena: Arena,
    buffer: Vec<u8>,
}

/// Where the rows that pass the filter go.
enum Target<'t> {
    Rows(&'t mut Batch),
    Positions(&'t mut Vec<usize>),
}

impl Program {
    /// Compiles a boolean filter and a list of outputs. Without outputs, a row passes as it is.
    /// The names of the input's columns are used only to describe a [`Failure`], and may be empty.
    pub fn new(
        filter: Option<&Expr>,
        outputs: Option<&[Expr]>,
        column_names: &[String],
    ) -> Program {
        let mut exprs: Vec<Expr> =
            filter.into_iter().chain(outputs.into_iter().flatten()).cloned().collect();
        exprs.iter_mut().for_each(Expr::fold_constants);
        Program::compile(exprs, filter.is_some(), outputs.is_some(), column_names)
    }

    /// `exprs` is the filter, if there is one, and then the outputs.
    fn compile(exprs: Vec<Expr>, filters: bool, projects: bool, names: &[String]) -> Program {
        let (filter, outputs) = exprs.split_at(filters.into());
        let mut nodes = 0;
        let filter = filters.then(|| Stage::filter(&filter[0], &mut nodes));
        let outputs = projects.then(|| Stage::projection(outputs, &mut nodes));
        Program {
            filter,
            outputs,
            slice_rows: (SLICE_VALUES / nodes.max(1)).clamp(MIN_SLICE_ROWS, MAX_SLICE_ROWS),
            reporter: Reporter::new(exprs, names),
            arena: Arena::new(),
            buffer: Vec::new(),
        }
    }

    /// Appends the outputs of the rows that pass the filter. An error leaves `output` as it was.
    pub fn run(&mut self, input: &Batch, output: &mut Batch, on_error: &mut OnError) -> Result<()> {
        if self.filter.is_none() && self.outputs.is_none() {
            output.append(input);
            return Ok(());
        }
        let before = output.len();
        self.drive(input, Target::Rows(output), on_error).inspect_err(|_| output.truncate(before))
    }

    /// Replaces `selected` with the positions of the rows that pass the filter.
    pub fn select(
        &mut self,
        input: &Batch,
        selected: &mut Vec<usize>,
        on_error: &mut OnError,
    ) -> Result<()> {
        selected.clear();
        self.drive(input, Target::Positions(selected), on_error)
    }

    fn drive(&mut self, input: &Batch, mut target: Target, on_error: &mut OnError) -> Result<()> {
        let raise = matches!(on_error, OnError::Raise);
        let (mut start, mut most_rows) = (0, self.slice_rows);
        let mut outcome = Ok(());
        while start < input.len() && outcome.is_ok() {
            let slice = next_slice(input, start, most_rows);
            match self.run_slice(input, slice.clone(), &mut target, raise) {
                Ok(faults) => {
                    self.reporter.report(faults, |row| input.get(start + row), on_error);
                    start = slice.end;
                }
                Err(Stop::Crowded) => most_rows = slice.len() / 2,
                Err(Stop::Raised(error)) => outcome = Err(error),
            }
            self.arena.reset();
        }
        if self.arena.allocated_bytes() + self.buffer.capacity() > KEPT_SCRATCH_BYTES {
            (self.arena, self.buffer) = (Arena::new(), Vec::new());
        }
        outcome
    }

    /// Writes to `target` only once nothing can stop the slice.
    fn run_slice(
        &mut self,
        input: &Batch,
        slice: Range<usize>,
        target: &mut Target,
        raise: bool,
    ) -> Result<Vec<Fault>, Stop> {
        let arena = &self.arena;
        let rows: &[(&[u8], Weight)] =
            arena.alloc_slice_fill_iter(slice.clone().map(|position| input.get(position)));
        let mut selected = arena.alloc_slice_fill_with(rows.len(), |row| row as RowIndex);
        let mut evaluator = Evaluator::new(arena, &mut self.buffer, rows.len(), raise);

        if let Some(filter) = &self.filter {
            let passes = filter.evaluate(rows, selected, &mut evaluator)?.only_value();
            node::retain(&mut selected, |row| matches!(passes.get(row), Datum::Bool(true)));
        }
        match (target, &self.outputs) {
            (Target::Positions(positions), _) => {
                positions.extend(selected.iter().map(|&row| slice.start + usize::from(row)));
            }
            (Target::Rows(output), None) => {
                for (row, weight) in selected.iter().map(|&row| rows[usize::from(row)]) {
                    output.push(row, weight);
                }
            }
            (Target::Rows(output), Some(outputs)) => {
                let results = outputs.evaluate(rows, selected, &mut evaluator)?;
                for &row in &*selected {
                    output.push_with(rows[usize::from(row)].1, |bytes| results.write(row, bytes));
                }
            }
        }
        Ok(evaluator.into_faults())
    }
}

/// Why a slice was abandoned.
enum Stop {
    Raised(freshet_types::Error),
    /// Its rows together need too much memory, so it is to be run again in smaller slices.
    Crowded,
}

fn next_slice(input: &Batch, start: usize, most_rows: usize) -> Range<usize> {
    let (mut end, mut bytes) = (start, 0);
    while end < input.len().min(start + most_rows) && bytes < SLICE_INPUT_BYTES {
        bytes += input.get(end).0.len();
        end += 1;
    }
    start..end
}

/// Appends one packed row: the values of expressions that read no columns.
/// An error leaves `output` as it was.
pub fn evaluate(exprs: &[Expr], output: &mut Vec<u8>, on_error: &mut OnError) -> Result<()> {
    if exprs.iter().all(|expr| matches!(expr, Expr::Constant { .. })) {
        for expr in exprs {
            if let Expr::Constant { value, .. } = expr {
                output.extend_from_slice(value);
            }
        }
        return Ok(());
    }
    let (mut one_empty_row, mut result) = (Batch::new(), Batch::new());
    one_empty_row.push(&[], 1);
    Program::compile(exprs.to_vec(), false, true, &[]).run(
        &one_empty_row,
        &mut result,
        on_error,
    )?;
    output.extend_from_slice(result.get(0).0);
    Ok(())
}
