//! Puts a top-N under an `array_agg` of which only the first elements are read.
//!
//! `(array_agg(x ORDER BY t))[1:50]` would otherwise keep every row of its group, and join them all
//! up at each change. It runs after pruning, so every call that it meets is read.

use freshet_expr::Expr;
use freshet_types::Datum;

use super::predicate::{self, operands, same};
use crate::edit::remapped;
use crate::{Aggregate, AggregateCall, JoinKind, Plan, TopN};

/// Other calls of the same aggregate need a copy of its input, which may be no larger than this.
const MAX_COPIED_OPERATORS: usize = 8;

/// How many elements of a column are read, if it is an array, counting from its first.
type Reach = u64;
const WHOLE: Reach = Reach::MAX;

pub(super) fn run(plan: &mut Plan) {
    visit(plan, vec![WHOLE; plan.width()]);
}

fn visit(plan: &mut Plan, mut reaches: Vec<Reach>) {
    match plan {
        Plan::Project { input, outputs } => {
            let mut below = vec![0; input.width()];
            outputs.iter().zip(reaches).for_each(|(output, reach)| read(output, reach, &mut below));
            visit(input, below);
        }
        Plan::Filter { input, predicate } => {
            read(predicate, WHOLE, &mut reaches);
            visit(input, reaches);
        }
        Plan::Join(join) if join.kind.gives_pairs() => {
            join.residual.iter().for_each(|residual| read(residual, WHOLE, &mut reaches));
            visit(&mut join.right, reaches.split_off(join.left.width()));
            visit(&mut join.left, reaches);
        }
        _ => {
            plan.inputs_mut().into_iter().for_each(run);
            limit_lists(plan, &reaches);
        }
    }
}

/// Notes how far `expr` reads each column, given how far its own value is read.
fn read(expr: &Expr, reach: Reach, reaches: &mut [Reach]) {
    if let Some(column) = expr.as_column() {
        reaches[column] = reaches[column].max(reach);
        return;
    }
    let last = match (operands(expr, "subscript"), operands(expr, "slice")) {
        (Some([_, last]), _) | (_, Some([_, _, last, ..])) => last.as_constant(),
        _ => None,
    };
    let mut reach = match last {
        // A slice without an end has the greatest integer for one.
        Some(Datum::Int(last)) if last < i32::MAX.into() => last.max(1).unsigned_abs(),
        _ => WHOLE,
    };
    expr.children().for_each(|child| read(child, std::mem::replace(&mut reach, WHOLE), reaches));
}

/// Limits the rows of the lists that are read in part, and in the order of the first such list.
fn limit_lists(plan: &mut Plan, reaches: &[Reach]) {
    let Plan::Aggregate(Aggregate { input, group, calls }) = &*plan else { return };
    let reaches = &reaches[group.len()..];
    let is_partial = |&at: &usize| reaches[at] != WHOLE && has_an_element_for_each_row(&calls[at]);
    let Some(order) = (0..calls.len()).find(is_partial).map(|at| &calls[at].order) else { return };
    let (limited, others): (Vec<usize>, Vec<usize>) =
        (0..calls.len()).partition(|at| is_partial(at) && calls[*at].order == *order);
    if !others.is_empty() && !is_copyable(input) {
        return;
    }
    let computing = |rows: Plan, chosen: &[usize]| {
        rows.aggregate(group.clone(), chosen.iter().map(|&at| calls[at].clone()).collect())
    };
    let first_rows = Plan::TopN(TopN {
        input: input.clone(),
        partition: group.clone(),
        order: order.clone(),
        ties: Vec::new(),
        limit: limited.iter().map(|&at| reaches[at].max(1)).max(),
        offset: 0,
        with_ties: false,
    });
    let lists = computing(first_rows, &limited);
    if others.is_empty() {
        *plan = lists;
        return;
    }

    let (rest, boundary) = (computing(Plan::clone(input), &others), lists.width());
    let groups = lists.columns().into_iter().take(group.len());
    let on = groups.map(|own| same(own.clone(), remapped(own, |c| boundary + c))).collect();
    let mut columns: Vec<usize> = (0..plan.width()).collect();
    for (chosen, first) in [(limited, group.len()), (others, boundary + group.len())] {
        chosen.into_iter().zip(first..).for_each(|(at, column)| columns[group.len() + at] = column);
    }
    *plan = lists.join(JoinKind::Inner, rest, predicate::residual(on)).select(columns);
}

/// Whether a copy would keep no state of its own, and be sure to give the same rows.
fn is_copyable(plan: &Plan) -> bool {
    use Plan::{Filter, Project, ProjectSet, Scan, Union};
    let is_stateless = |plan: &Plan| {
        matches!(plan, Scan(_) | Filter { .. } | Project { .. } | ProjectSet { .. } | Union(_))
    };
    plan.operators() <= MAX_COPIED_OPERATORS && !plan.any(&|plan| !is_stateless(plan))
}

fn has_an_element_for_each_row(call: &AggregateCall) -> bool {
    let takes_all = !call.distinct && call.filter.is_none();
    call.function.name() == "array_agg" && takes_all && !call.order.is_empty()
}
