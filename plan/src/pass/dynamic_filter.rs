//! Turns a comparison with a single row into a dynamic filter.
//!
//! As a join, each change of that row would retract and add again every row that passes. A dynamic
//! filter touches only the rows between the old bound and the new.

use freshet_expr::Expr;

use super::facts::has_at_most_one_row;
use super::predicate::{compared, conditions};
use crate::edit::{Columns, reads_only, remapped};
use crate::{DynamicFilter, Join, JoinKind, Plan};

/// Each comparison takes a copy of the plan of the single row. BETWEEN has two.
const MAX_COMPARISONS: usize = 2;

/// Gives what may replace `join` if only the `needed` columns are read. The others become NULL.
pub(super) fn replace(join: &mut Join, needed: &Columns) -> Option<Plan> {
    match join.kind {
        JoinKind::Inner => filter_side(join, 0, needed).or_else(|| filter_side(join, 1, needed)),
        JoinKind::Semi => filter_side(join, 0, needed),
        _ => None,
    }
}

fn filter_side(join: &mut Join, side: usize, needed: &Columns) -> Option<Plan> {
    let boundary = join.left.width();
    let is_own = |column: usize| usize::from(column >= boundary) == side;
    let localize = |expr: &Expr| remapped(expr.clone(), |c| c.checked_sub(boundary).unwrap_or(c));
    let as_test = |condition| {
        let mut readings = compared(condition);
        let (own, comparison, bound) = readings
            .find(|(own, _, bound)| reads_only(own, is_own) && reads_only(bound, |c| !is_own(c)))?;
        Some((localize(own), comparison, localize(bound)))
    };
    let tests: Vec<_> = conditions(&join.residual).iter().map(as_test).collect::<Option<_>>()?;
    let mut inputs = [&mut *join.left, &mut *join.right];
    inputs.rotate_left(side);
    let [rows, single] = inputs;
    let suits = join.keys.is_empty() && (1..=MAX_COMPARISONS).contains(&tests.len());
    if !suits || !needed.iter().all(|&column| is_own(column)) || !has_at_most_one_row(single) {
        return None;
    }

    let mut outputs = [rows.columns(), Vec::new()];
    if join.kind.gives_pairs() {
        outputs[1].extend(single.types().into_iter().map(Expr::null));
    }
    outputs.rotate_left(side);
    let mut plan = rows.take();
    for (own, comparison, bound) in tests {
        let column = plan.compute([own])[0];
        let bound = Box::new(single.clone().project(vec![bound]));
        plan =
            Plan::DynamicFilter(DynamicFilter { input: Box::new(plan), bound, column, comparison });
    }
    Some(plan.project(outputs.concat()))
}
