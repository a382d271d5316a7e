//! Runs a subquery for each outer row, where the optimizer could not make it a join.
//!
//! As in PostgreSQL, it runs only for rows that reach it and only as far as its answer needs.

use std::sync::Arc;

use freshet_expr::{Expr, Program, more_than_one_row};
use freshet_plan::{Apply, ApplyKind, Plan};
use freshet_types::{Batch, Datum, Result, Row, row};
use hashbrown::HashMap;

use super::memory::Charge;
use super::pull::Pull;
use super::{Run, Scope};
use crate::operators::{Context, OUTPUT_BYTES};

/// The most memory that remembered answers take. Past it they are all forgotten.
const MAX_REMEMBERED_BYTES: usize = 4 << 20;
/// Outer rows are taken a few at a time, so that a LIMIT above spares the rest.
const MAX_RUNS_PER_CALL: usize = 64;

/// Computes an [`Apply`].
pub struct Subquery {
    kind: ApplyKind,
    left: Box<dyn Pull>,
    right: Plan,
    scope: Scope,
    /// Gives the guard and then the arguments.
    arguments: Program,
    /// What is added to a row for which the subquery has nothing.
    nothing: Arc<Batch>,
    outer_rows: Batch,
    outer_arguments: Batch,
    next_row: usize,
    /// What is yet to be output for the row before `next_row`, and the first such row of it.
    unsent: (Arc<Batch>, usize),
    /// Gives the rest of a long answer for that row.
    unfinished: Option<Run>,
    /// Answers by their packed arguments, unless the subquery is volatile.
    remembered: Option<HashMap<Vec<u8>, Arc<Batch>>>,
    remembered_bytes: usize,
    charge: Charge,
}

impl Subquery {
    pub fn new(apply: &Apply, left: Box<dyn Pull>, scope: &Scope) -> Subquery {
        let mut right = (*apply.right).clone();
        let mut is_immutable = true;
        right.visit_expressions(&mut |expr| is_immutable &= expr.is_immutable());
        let is_lateral = matches!(apply.kind, ApplyKind::Inner | ApplyKind::Left);
        // PostgreSQL runs an uncorrelated subquery once, even a volatile one.
        let remembers = is_immutable || apply.arguments.is_empty() && !is_lateral;
        let mut nothing = Batch::new();
        match apply.kind {
            ApplyKind::Exists | ApplyKind::Any => nothing.push_datums([Datum::Bool(false)], 1),
            _ => nothing.push(&vec![row::NULL; right.width()], 1),
        }
        Subquery {
            kind: apply.kind,
            left,
            right,
            scope: scope.clone(),
            arguments: Program::new(None, Some(&guarded_arguments(apply)), &[]),
            nothing: nothing.into(),
            outer_rows: Batch::new(),
            outer_arguments: Batch::new(),
            next_row: 0,
            unsent: Default::default(),
            unfinished: None,
            remembered: remembers.then(HashMap::new),
            remembered_bytes: 0,
            charge: scope.charge(),
        }
    }

    /// The answer for the outer row at `index`, or the start of a long one.
    fn answer_row(&mut self, index: usize) -> Result<Arc<Batch>> {
        let mut arguments = self.outer_arguments.get(index).0;
        if row::take(&mut arguments) != Datum::Bool(true) {
            return Ok(Arc::clone(&self.nothing));
        }
        if let Some(answer) = self.remembered.as_ref().and_then(|all| all.get(arguments)) {
            return Ok(Arc::clone(answer));
        }
        let (answer, unfinished) = self.answer(self.start(arguments)?)?;
        let answer = Arc::new(answer);
        self.unfinished = unfinished;
        if let (Some(remembered), None) = (&mut self.remembered, &self.unfinished) {
            if self.remembered_bytes > MAX_REMEMBERED_BYTES {
                remembered.clear();
                self.remembered_bytes = 0;
            }
            self.remembered_bytes +=
                size_of::<(Vec<u8>, Batch)>() + arguments.len() + answer.size_bytes();
            remembered.insert(arguments.to_vec(), Arc::clone(&answer));
        }
        self.charge.set(self.remembered_bytes).map(|()| answer)
    }

    /// Outputs the latest outer row beside unsent rows, and says whether there is room for more.
    fn send(&mut self, output: &mut Batch) -> bool {
        let (added, next) = &mut self.unsent;
        while *next < added.len() && output.size_bytes() < OUTPUT_BYTES {
            output.push_with(1, |out| {
                out.extend_from_slice(self.outer_rows.get(self.next_row - 1).0);
                out.extend_from_slice(added.get(*next).0);
            });
            *next += 1;
        }
        output.size_bytes() < OUTPUT_BYTES
    }

    fn start(&self, mut arguments: &[u8]) -> Result<Run> {
        let packed = std::iter::from_fn(|| {
            (!arguments.is_empty()).then(|| row::take_packed(&mut arguments))
        });
        let packed: Vec<&[u8]> = packed.collect();
        let mut plan = self.right.clone();
        plan.replace_outer(&mut |index, data_type| Expr::Constant {
            value: Row(packed[index].to_vec()),
            data_type: data_type.clone(),
        });
        Run::new(&plan, &self.scope)
    }

    /// The columns to add, once for each output row, and the run if it has more of them.
    fn answer(&self, mut run: Run) -> Result<(Batch, Option<Run>)> {
        let mut answer = Batch::new();
        match self.kind {
            ApplyKind::Exists => answer.push_datums([Datum::Bool(run.next()?.is_some())], 1),
            ApplyKind::Any => answer.push_datums([any(run)?], 1),
            ApplyKind::Scalar | ApplyKind::Inner | ApplyKind::Left => {
                while let Some(rows) = run.next()? {
                    answer.append(&rows);
                    if self.kind != ApplyKind::Scalar && answer.size_bytes() >= OUTPUT_BYTES {
                        return Ok((answer, Some(run)));
                    }
                    if self.kind == ApplyKind::Scalar && answer.len() > 1 {
                        self.refuse_second_row()?;
                        answer.clear();
                        break;
                    }
                }
            }
        }
        if answer.is_empty() && self.kind != ApplyKind::Inner {
            answer.append(&self.nothing);
        }
        Ok((answer, None))
    }

    fn refuse_second_row(&self) -> Result<()> {
        if !self.scope.whole.strict {
            return Ok(());
        }
        Err(more_than_one_row())
    }
}

impl Pull for Subquery {
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>> {
        let mut output = Batch::new();
        self.send(&mut output);
        if !output.is_empty() {
            return Ok(Some(output));
        }
        if let Some(run) = &mut self.unfinished {
            match run.next()? {
                Some(rows) => self.unsent = (rows.into(), 0),
                None => self.unfinished = None,
            }
            return Ok(Some(output));
        }
        if self.next_row == self.outer_rows.len() {
            let Some(rows) = self.left.next(context)? else { return Ok(None) };
            (self.outer_rows, self.next_row) = (rows, 0);
            self.outer_arguments.clear();
            context.evaluate(|on_error| {
                self.arguments.run(&self.outer_rows, &mut self.outer_arguments, on_error)
            })?;
        }
        let end = self.outer_rows.len().min(self.next_row + MAX_RUNS_PER_CALL);
        while self.next_row < end && self.unfinished.is_none() {
            self.unsent = (self.answer_row(self.next_row)?, 0);
            self.next_row += 1;
            if !self.send(&mut output) {
                break;
            }
        }
        Ok(Some(output))
    }
}

/// The guard, then each argument, evaluated only where the guard holds.
fn guarded_arguments(apply: &Apply) -> Vec<Expr> {
    let guard = apply.guard.clone().unwrap_or_else(|| Expr::boolean(true));
    let arguments = apply.arguments.iter().map(|argument| match argument.can_fail() {
        true => Expr::Case {
            branches: vec![(guard.clone(), argument.clone())],
            otherwise: Box::new(Expr::null(argument.data_type().clone())),
        },
        false => argument.clone(),
    });
    [guard.clone()].into_iter().chain(arguments).collect()
}

/// The three-valued OR of a run's only column.
fn any(mut run: Run) -> Result<Datum<'static>> {
    let mut result = Datum::Bool(false);
    while let Some(rows) = run.next()? {
        for (row, _) in rows.iter() {
            match row::datum(row, 0) {
                Datum::Bool(true) => return Ok(Datum::Bool(true)),
                Datum::Null => result = Datum::Null,
                _ => {}
            }
        }
    }
    Ok(result)
}
