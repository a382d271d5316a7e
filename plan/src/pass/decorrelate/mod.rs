//! Turns subqueries into joins, innermost first.
//!
//! Whatever in a subquery reads its arguments is [lifted](lift) to its top, where it becomes the
//! condition of a join with the outer rows. Equalities pass through aggregates, top-N and windows
//! by becoming grouping columns. Where nothing else helps, the rows are joined with the distinct
//! values of the arguments, their [domain], which leaves only equalities to lift.
//!
//! A view keeps no subquery. A query keeps those that are better run for each row, and those that
//! as a join could raise an error for a row that PostgreSQL would never look at.

mod arrival;
mod domain;
mod exists;
mod lift;
mod lift_join;
mod lifted;

use freshet_expr::{AggregateFunction, Coercion, Expr};
use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Error, Result, error};

use self::arrival::Arrival;
use self::domain::Domain;
use self::lift_join::pair;
use self::lifted::Lifted;
use super::facts::{self, has_at_most_one_row, has_exactly_one_row};
use super::{Target, inline, predicate};
use crate::edit::{only_if, reads_no_column, remapped};
use crate::{Aggregate, AggregateCall, Apply, ApplyKind, Join, JoinKind, Plan};

/// Operators in a plan, once its subqueries are joins.
const MAX_OPERATORS: usize = 10_000;
/// Operators above one another. Every walk of a plan recurses.
const MAX_DEPTH: usize = 1_500;
/// Nodes of the expressions that a plan may gain by copies of its parts.
const MAX_COPIED_NODES: usize = 1_000_000;

pub(super) fn run(plan: &mut Plan, target: Target) -> Result<()> {
    let operators = MAX_OPERATORS.saturating_sub(plan.operators());
    Pass { target, operators, nodes: MAX_COPIED_NODES }.visit(plan, 0).map(drop)
}

#[derive(Clone, Copy)]
struct Size {
    operators: usize,
    nodes: usize,
    depth: usize,
}

impl Size {
    fn of(plan: &Plan) -> Size {
        let nodes = plan.own_expressions().map(inline::nodes).sum();
        let own = Size { operators: 1, nodes, depth: 1 };
        plan.inputs().into_iter().map(Size::of).fold(own, |sum, input| Size {
            operators: sum.operators + input.operators,
            nodes: sum.nodes + input.nodes,
            depth: sum.depth.max(1 + input.depth),
        })
    }
}

fn too_complex() -> Error {
    error!(StatementTooComplex, "statement is too complex")
        .with_detail(format!(
            "With its subqueries as joins, a view may have {MAX_OPERATORS} operators, \
             {MAX_DEPTH} deep, and copy {MAX_COPIED_NODES} parts of expressions."
        ))
        .with_hint("Move part of the query into a materialized view of its own.")
}

/// Tells the pass to leave a query's subquery as it is. No user sees it.
fn better_per_row() -> Error {
    error!(InternalError, "the subquery is better run for each row")
}

struct Pass {
    target: Target,
    /// How many operators the plan may still gain.
    operators: usize,
    /// How many nodes its expressions may still gain.
    nodes: usize,
}

impl Pass {
    /// Returns a bound on the depth of `plan`, which has `above` operators over it.
    fn visit(&mut self, plan: &mut Plan, above: usize) -> Result<usize> {
        let depths = plan.inputs_mut().into_iter().map(|input| self.visit(input, above + 1));
        let depths: Vec<usize> = depths.collect::<Result<_>>()?;
        let depth = 1 + depths.iter().max().unwrap_or(&0);
        let Plan::Apply(apply) = plan else { return Ok(depth) };
        if self.target == Target::Query && runs_per_row(apply) {
            return Ok(depth);
        }
        match self.replace(apply, above, depths[0]) {
            Ok((joined, depth)) => {
                *plan = joined;
                Ok(depth)
            }
            Err(_) if self.target == Target::Query => Ok(depth),
            Err(error) => Err(error),
        }
    }

    /// Gives the joins and their depth. Takes the outer plan from `apply` only if it succeeds.
    fn replace(
        &mut self,
        apply: &mut Apply,
        above: usize,
        mut below: usize,
    ) -> Result<(Plan, usize)> {
        let (mut joined, arrival) = as_join(apply, self.target)?;
        if arrival != Arrival::default() {
            arrival.remove(&mut apply.left);
            below = Size::of(&apply.left).depth;
            joined = as_join(apply, self.target)?.0;
        }
        let (before, after) = (Size::of(&apply.right), Size::of(&joined));
        let (mut hole, mut depth) = (&mut joined, below);
        while !matches!(hole, Plan::Shared { .. }) {
            hole = match hole {
                Plan::With { body, .. } => body,
                _ => hole.first_input(),
            };
            depth += 1;
        }
        let depth = depth.max(after.depth);
        let operators = (self.operators + before.operators).checked_sub(after.operators);
        let nodes = (self.nodes + before.nodes).checked_sub(after.nodes);
        let fits = operators.zip(nodes).filter(|_| above + depth <= MAX_DEPTH);
        (self.operators, self.nodes) = fits.ok_or_else(too_complex)?;
        *hole = apply.left.take();
        Ok((joined, depth))
    }
}

/// Whether a query is to run this subquery as it is written.
fn runs_per_row(Apply { kind, left, right, guard, .. }: &Apply) -> bool {
    let is_lateral = matches!(kind, ApplyKind::Inner | ApplyKind::Left);
    let runs_once = !is_lateral && (!right.is_correlated() || has_at_most_one_row(left));
    // A limit stops the subquery before it reaches the rows that would fail.
    let stops_early = right.any(&|plan| match plan {
        Plan::Limit { input, .. } => {
            input.is_correlated() && !input.any(&|plan| matches!(plan, Plan::Sort { .. }))
        }
        _ => false,
    });
    runs_once
        || !right.is_immutable()
        || ((guard.is_some() || stops_early) && facts::can_fail(right))
}

/// One subquery on its way to being a join.
struct Subquery<'a> {
    target: Target,
    /// The value of each argument, over the outer rows.
    arguments: Vec<Expr>,
    /// A column of the outer rows.
    guard: Option<Expr>,
    domain: Domain<'a>,
}

/// The joins that do the work of `apply`. Their leftmost leaf stands for its outer plan. Also
/// says how a view's copies of that plan could disagree with it.
fn as_join(apply: &Apply, target: Target) -> Result<(Plan, Arrival)> {
    let mut left = Plan::Shared { id: 0, name: String::new(), types: apply.left.types() };
    let width = left.width();
    let mut arguments: Vec<Expr> =
        apply.arguments.iter().map(|argument| under(&apply.guard, argument.clone())).collect();
    let domain = Domain::new(apply, arguments.clone(), target);
    let guard = apply.guard.clone().map(|guard| left.hold([guard]).remove(0));
    let is_constant = |expr: &Expr| reads_no_column(expr) && inline::may_copy(expr, 0);
    let computed = arguments.iter_mut().filter(|value| !is_constant(value) || value.can_fail());
    let computed: Vec<&mut Expr> = computed.collect();
    let held = left.hold(computed.iter().map(|argument| Expr::clone(argument)));
    computed.into_iter().zip(held).for_each(|(argument, column)| *argument = column);
    let added = left.width();

    let subquery = Subquery { target, arguments, guard, domain };
    let right = Plan::clone(&apply.right);
    let plan = match apply.kind {
        ApplyKind::Exists => subquery.exists(left, right)?,
        ApplyKind::Inner => subquery.each_row(left, right)?,
        _ if has_exactly_one_row(&right) => subquery.each_row(left, right)?,
        ApplyKind::Any => subquery.any(left, right)?,
        ApplyKind::Scalar if !has_at_most_one_row(&right) => {
            subquery.each_row(left, checked_single_row(right)?)?
        }
        ApplyKind::Scalar | ApplyKind::Left => {
            subquery.join(left, JoinKind::Left, subquery.lift(right)?, None)
        }
    };
    let results = added..plan.width();
    let plan = if added > width { plan.select((0..width).chain(results)) } else { plan };
    Ok((plan, subquery.domain.arrival.get()))
}

/// `expr`, kept from failing for the rows that the guard excludes.
fn under(guard: &Option<Expr>, expr: Expr) -> Expr {
    match guard {
        Some(guard) if expr.can_fail() => only_if(guard.clone(), expr),
        _ => expr,
    }
}

fn call(name: &str, arguments: Vec<usize>, types: &[DataType]) -> Result<AggregateCall> {
    let given: Vec<_> = arguments.iter().map(|&column| Some(types[column].clone())).collect();
    let function = AggregateFunction::resolve(name, &given)?;
    Ok(AggregateCall { function, arguments, distinct: false, filter: None, order: Vec::new() })
}

/// Exactly one row: that of `plan`, or NULLs if it has none, or an error if it has more.
fn checked_single_row(plan: Plan) -> Result<Plan> {
    let types = plan.types();
    let values = (0..types.len()).map(|column| call("any_value", vec![column], &types));
    let calls = values.chain([call("count", Vec::new(), &types)]).collect::<Result<_>>()?;
    let counted = plan.aggregate(Vec::new(), calls);
    let mut values = counted.columns();
    let count = values.pop().expect("the count is last");
    let outputs = values.into_iter().zip(&types).map(|(value, data_type)| {
        // An aggregate may relabel what it takes, as text for varchar.
        let value = value.cast(data_type, Coercion::Explicit, &TimeZone::UTC)?;
        Ok(value.only_row(count.clone()))
    });
    Ok(counted.project(outputs.collect::<Result<_>>()?))
}

impl Subquery<'_> {
    /// Each outer row beside each row of `right`. The operators at the top of `right` that work
    /// row by row move above the outer rows, where the arguments are at hand.
    fn each_row(&self, left: Plan, mut right: Plan) -> Result<Plan> {
        let is_guarded = self.guard.is_some() && matches!(right, Plan::Project { .. });
        if !right.is_correlated() && !is_guarded {
            let is_unit = right == Plan::unit();
            return Ok(if is_unit { left } else { left.join(JoinKind::Inner, right, None) });
        }
        let width = left.width();
        let raised = |expr: Expr| self.resolve(remapped(expr, |column| width + column));
        match right {
            Plan::Values { mut rows, .. } if rows.len() == 1 => {
                self.each_row(left, Plan::unit().project(rows.remove(0)))
            }
            Plan::Project { input, outputs } => {
                let mut all = left.columns();
                all.extend(outputs.into_iter().map(|output| under(&self.guard, raised(output))));
                Ok(self.each_row(left, *input)?.reshape(all))
            }
            Plan::Filter { input, predicate } => {
                Ok(self.each_row(left, *input)?.filter([raised(predicate)]))
            }
            Plan::ProjectSet { .. } => {
                right.own_columns().into_iter().for_each(|column| *column += width);
                *right.first_input() = self.each_row(left, right.first_input().take())?;
                Ok(right)
            }
            Plan::Join(Join { kind, left: first, right: second, residual, .. })
                if !kind.preserves()[1] =>
            {
                let left = self.each_row(left, *first)?;
                if kind == JoinKind::Inner {
                    return Ok(self.each_row(left, *second)?.filter(residual.map(raised)));
                }
                let condition = residual.map(|residual| remapped(residual, |c| width + c));
                Ok(self.join(left, kind, self.lift(*second)?, condition))
            }
            Plan::Aggregate(Aggregate { ref group, .. }) if group.is_empty() => {
                let (groups, defaults) = self.lift_groups(right)?;
                let plan = self.join(left, JoinKind::Left, groups, None);
                let mut outputs = plan.columns();
                lift::fill_in(&mut outputs[width..], defaults);
                Ok(plan.reshape(outputs))
            }
            _ => Ok(self.join(left, JoinKind::Inner, self.lift(right)?, None)),
        }
    }

    /// Joins the outer rows with a lifted plan, on its conditions and on one over the outputs.
    fn join(&self, left: Plan, kind: JoinKind, mut right: Lifted, condition: Option<Expr>) -> Plan {
        if kind == JoinKind::Left {
            right.allow_padding();
        }
        let (on, outputs) = pair(kind, left.columns(), left.width(), &right, condition);
        let on = predicate::residual(on.into_iter().map(|expr| self.resolve(expr)).collect());
        let outputs = outputs.into_iter().map(|expr| under(&self.guard, self.resolve(expr)));
        left.join(kind, right.plan, on).reshape(outputs.collect())
    }

    /// Replaces the references to arguments by their values.
    fn resolve(&self, mut expr: Expr) -> Expr {
        expr.rewrite(&mut |node| {
            if let Expr::Outer { index, .. } = node {
                *node = self.arguments[*index].clone();
            }
        });
        expr
    }
}
