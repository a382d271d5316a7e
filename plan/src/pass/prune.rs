//! Removes the columns that nothing reads.
//!
//! Joins, aggregates and sorts keep their input rows, so theirs are cut to exactly what is needed.
//! A scan keeps its width and only learns which columns are used.

use std::collections::BTreeSet;

use freshet_expr::Expr;

use crate::{Aggregate, AggregateCall, Join, Plan};

type Columns = BTreeSet<usize>;

pub(super) fn run(plan: &mut Plan) {
    prune(plan, (0..plan.width()).collect());
}

/// The former positions of the columns that a plan still gives, in ascending order.
struct Kept(Vec<usize>);

impl Kept {
    fn position(&self, former: usize) -> usize {
        self.0.binary_search(&former).expect("a needed column is kept")
    }

    fn renumber(&self, expr: &mut Expr) {
        expr.remap_columns(|column| self.position(column));
    }
}

/// Leaves `plan` with the needed columns and perhaps others.
fn prune(plan: &mut Plan, mut needed: Columns) -> Kept {
    match plan {
        Plan::Scan(scan) => {
            scan.used = (0..scan.fields.len()).map(|column| needed.contains(&column)).collect();
            Kept((0..scan.fields.len()).collect())
        }
        Plan::Values { rows, types } => {
            rows.iter_mut().for_each(|row| retain(row, &needed, 0));
            retain(types, &needed, 0);
            Kept(Vec::from_iter(needed))
        }
        Plan::Filter { input, predicate } => {
            needed.extend(predicate.columns());
            let kept = prune(input, needed);
            kept.renumber(predicate);
            kept
        }
        Plan::Project { input, outputs } => {
            retain(outputs, &needed, 0);
            let kept = prune(input, outputs.iter().flat_map(Expr::columns).collect());
            outputs.iter_mut().for_each(|output| kept.renumber(output));
            Kept(Vec::from_iter(needed))
        }
        Plan::Join(join) => prune_join(join, needed),
        Plan::Aggregate(aggregate) => prune_aggregate(aggregate, needed),
        Plan::Sort { input, keys } => {
            needed.extend(keys.iter().map(|key| key.column));
            let kept = narrow(input, needed);
            keys.iter_mut().for_each(|key| key.column = kept.position(key.column));
            kept
        }
        Plan::Limit { input, .. } => prune(input, needed),
        _ => Kept((0..plan.width()).collect()),
    }
}

/// Leaves `plan` with the needed columns and no others.
fn narrow(plan: &mut Plan, needed: Columns) -> Kept {
    let kept = prune(plan, needed.clone());
    if kept.0.len() > needed.len() {
        *plan = plan.take().select(needed.iter().map(|&column| kept.position(column)));
    }
    Kept(Vec::from_iter(needed))
}

fn prune_join(join: &mut Join, mut needed: Columns) -> Kept {
    let boundary = join.left.width();
    needed.extend(join.keys.iter().flat_map(|&(left, right)| [left, boundary + right]));
    needed.extend(join.residual.iter().flat_map(Expr::columns));
    let left = narrow(&mut join.left, needed.range(..boundary).copied().collect());
    let right = narrow(&mut join.right, needed.range(boundary..).map(|c| c - boundary).collect());
    join.keys.iter_mut().for_each(|key| *key = (left.position(key.0), right.position(key.1)));
    let kept = Kept(Vec::from_iter(needed));
    join.residual.iter_mut().for_each(|residual| kept.renumber(residual));
    kept
}

fn prune_aggregate(aggregate: &mut Aggregate, mut needed: Columns) -> Kept {
    let Aggregate { input, group, calls } = aggregate;
    needed.extend(0..group.len());
    retain(calls, &needed, group.len());
    let mut read: Vec<&mut usize> = group.iter_mut().collect();
    for AggregateCall { function: _, arguments, distinct: _, filter, order } in calls {
        read.extend(arguments.iter_mut().chain(filter));
        read.extend(order.iter_mut().map(|key| &mut key.column));
    }
    let kept = narrow(input, read.iter().map(|column| **column).collect());
    read.into_iter().for_each(|column| *column = kept.position(*column));
    Kept(Vec::from_iter(needed))
}

/// Keeps the items that give needed columns, the first item giving column `first`.
fn retain<T>(items: &mut Vec<T>, needed: &Columns, first: usize) {
    let mut columns = first..;
    items.retain(|_| columns.next().is_some_and(|column| needed.contains(&column)));
}
