//! The distinct values that a subquery's arguments take, from a copy of the outer plan.
//!
//! Further values do no harm to the answer, since the outer rows are joined with the result. So
//! the copy may leave out what only removes rows. It leaves out earlier subqueries in particular,
//! or else each subquery would double the plan.

use std::cell::Cell;

use freshet_expr::Expr;
use freshet_types::{Error, Result};

use super::arrival::Arrival;
use super::lifted::{Arguments, identity};
use super::{MAX_OPERATORS, better_per_row, too_complex};
use crate::edit::{Columns, reads_only};
use crate::pass::predicate::conjuncts;
use crate::pass::{Target, facts, prune};
use crate::{Apply, ApplyKind, Join, JoinKind, Plan};

/// Past this size a copy gives up the filters that it would take other relations to test.
const MAX_EXACT_OPERATORS: usize = 48;

pub(super) struct Domain<'a> {
    outer: &'a Plan,
    arguments: Vec<Expr>,
    /// Set if the subquery should not run for the rows that it excludes.
    guard: Option<Expr>,
    can_fail: bool,
    target: Target,
    /// The operators of all the copies so far.
    copied: Cell<usize>,
    /// What in a view's copies depends on the order in which rows arrive.
    pub arrival: Cell<Arrival>,
}

impl Domain<'_> {
    /// `arguments` are those of `apply`, made safe for the rows that its guard excludes.
    pub fn new(apply: &Apply, arguments: Vec<Expr>, target: Target) -> Domain<'_> {
        let can_fail = facts::can_fail(&apply.right);
        let guard = apply.guard.clone().filter(|_| can_fail);
        let (copied, arrival) = Default::default();
        Domain { outer: &apply.left, arguments, guard, can_fail, target, copied, arrival }
    }

    /// A plan whose first columns are the values of these arguments, each combination once.
    pub fn values(&self, wanted: &Arguments) -> Result<Plan> {
        let exprs: Vec<Expr> = wanted.iter().map(|&index| self.arguments[index].clone()).collect();
        let read: Columns = exprs.iter().flat_map(Expr::columns).collect();
        if read.is_empty() {
            return Ok(Plan::unit().project(exprs));
        }
        let guarded = read.iter().copied().chain(self.guard.iter().flat_map(Expr::columns));
        let mut rows = copy(self.outer, &guarded.collect(), false).plan.filter(self.guard.clone());
        if rows.operators() > MAX_EXACT_OPERATORS {
            if self.target == Target::Query && self.can_fail {
                return Err(better_per_row());
            }
            rows = copy(self.outer, &read, true).plan;
        }
        self.admit(&rows)?;
        if self.target == Target::View {
            let mut needed = rows.clone().select(read);
            prune::run(&mut needed, Target::Query);
            self.arrival.set(self.arrival.get().and(&needed));
        }
        let spellings = exprs.iter().cloned().map(identity).filter(|text| !exprs.contains(text));
        let spellings: Vec<Expr> = spellings.collect();
        Ok(rows.distinct(exprs.into_iter().chain(spellings)))
    }

    /// Checks that a copy is sure to give the rows that the original gives.
    fn admit(&self, rows: &Plan) -> Result<()> {
        self.copied.set(self.copied.get() + rows.operators());
        if self.copied.get() > MAX_OPERATORS {
            return Err(too_complex());
        }
        if !rows.is_immutable() {
            return Err(Error::unsupported("a subquery that depends on a volatile function")
                .with_hint("Store the function's results in a table first."));
        }
        // A view breaks ties by key. A query leaves them to chance, and may read only part of a
        // recursion that never ends.
        let may_differ = |plan: &Plan| match plan {
            Plan::Aggregate(aggregate) => {
                aggregate.calls.iter().any(|call| call.function.is_order_sensitive())
            }
            Plan::Limit { .. } | Plan::TopN(_) | Plan::Window(_) => true,
            Plan::Recursive { .. } | Plan::Shared { .. } => true,
            _ => false,
        };
        if self.target == Target::Query && rows.any(&may_differ) {
            return Err(better_per_row());
        }
        Ok(())
    }
}

/// A plan with the columns of another, of which those that are not `present` are NULL.
struct Partial {
    plan: Plan,
    present: Vec<bool>,
}

/// Copies what gives the `needed` columns, with the same distinct rows, or with more if `loosely`.
fn copy(plan: &Plan, needed: &Columns, loosely: bool) -> Partial {
    match plan {
        Plan::Project { input, outputs } => {
            let read = needed.iter().flat_map(|&column| outputs[column].columns()).collect();
            let below = copy(input, &read, loosely);
            let is_present = |(column, output): (usize, &Expr)| {
                needed.contains(&column) || reads_only(output, |c| below.present[c])
            };
            let present: Vec<bool> = outputs.iter().enumerate().map(is_present).collect();
            let outputs = outputs.iter().zip(&present).map(|(output, &present)| match present {
                true => output.clone(),
                false => Expr::null(output.data_type().clone()),
            });
            Partial { plan: below.plan.project(outputs.collect()), present }
        }
        Plan::Filter { input, predicate } => {
            let read = if loosely { needed.clone() } else { needed | &predicate.columns() };
            let Partial { plan, present } = copy(input, &read, loosely);
            let kept =
                conjuncts(predicate).iter().filter(|c| !loosely || reads_only(c, |c| present[c]));
            Partial { plan: plan.filter(kept.cloned()), present }
        }
        Plan::Join(join) => copy_join(plan, join, needed, loosely),
        Plan::Apply(Apply { kind, left, .. })
            if *kind != ApplyKind::Inner && needed.range(left.width()..).next().is_none() =>
        {
            widen(copy(left, needed, loosely), plan, 0)
        }
        Plan::Sort { input, .. } => copy(input, needed, loosely),
        _ => whole(plan),
    }
}

fn copy_join(plan: &Plan, join: &Join, needed: &Columns, loosely: bool) -> Partial {
    let boundary = join.left.width();
    let [keeps_left, keeps_right] = join.kind.preserves();
    let keeps_all_left = matches!(join.kind, JoinKind::Left | JoinKind::Mark);
    if !keeps_right && (keeps_all_left || loosely) && needed.range(boundary..).next().is_none() {
        return widen(copy(&join.left, needed, loosely), plan, 0);
    }
    if !keeps_left && (keeps_right || loosely) && needed.range(..boundary).next().is_none() {
        let needed = needed.iter().map(|column| column - boundary).collect();
        return widen(copy(&join.right, &needed, loosely), plan, boundary);
    }
    let read = needed.iter().copied().chain(join.residual.iter().flat_map(Expr::columns));
    // More rows on the left would take away the padded rows of the right.
    let left = copy(&join.left, &read.filter(|&c| c < boundary).collect(), loosely && !keeps_right);
    let plan = left.plan.join(join.kind, Plan::clone(&join.right), join.residual.clone());
    let mut present = left.present;
    present.resize(plan.width(), true);
    Partial { plan, present }
}

fn whole(plan: &Plan) -> Partial {
    Partial { plan: plan.clone(), present: vec![true; plan.width()] }
}

/// Gives `part` the columns of `original`, among which its own begin at `first`.
fn widen(part: Partial, original: &Plan, first: usize) -> Partial {
    let own = first..first + part.present.len();
    let mut outputs: Vec<Expr> = original.types().into_iter().map(Expr::null).collect();
    let mut present = vec![false; outputs.len()];
    outputs.splice(own.clone(), part.plan.columns());
    present.splice(own, part.present);
    Partial { plan: part.plan.project(outputs), present }
}
