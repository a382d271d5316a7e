//! Finds columns that identify each row of a view, and carries them to its output.
//!
//! A view's rows are stored by blind writes, so two rows with one key would lose one of them.
//! An aggregate makes its own key, so nothing is carried through the operators below it. A top-N
//! and a window break ties by the key of their input, so that a retraction finds its row.

use freshet_expr::Expr;
use freshet_types::{DataType, Datum};

use crate::edit::Columns;
use crate::{AsOfJoin, Clock, DynamicFilter, Join, JoinKind, Plan, TemporalJoin, TopN, Window};

/// Returns the key, having added after the plan's columns those of the key that it lacked.
pub(super) fn run(plan: &mut Plan) -> Vec<usize> {
    plan.rewrite(&mut break_ties);
    // The topmost projection is what leaves out the columns that proved unnecessary.
    let columns = plan.columns();
    *plan = plan.take().project(columns);
    expose(plan)
}

fn break_ties(plan: &mut Plan) {
    let (input, ties) = match plan {
        Plan::TopN(TopN { input, ties, .. }) | Plan::Window(Window { input, ties, .. }) => {
            (input, ties)
        }
        Plan::TemporalJoin(TemporalJoin { input, ties, .. }) if !input.append_only() => {
            (input, ties)
        }
        Plan::AsOfJoin(AsOfJoin { left, right, ties, .. }) => {
            let width = left.width() + right.width();
            *ties = expose(right);
            *plan = plan.take().select(0..width);
            return;
        }
        _ => return,
    };
    let width = input.width();
    *ties = expose(input);
    let results = input.width()..plan.width();
    *plan = plan.take().select((0..width).chain(results));
}

/// Returns a key of `plan`, which may gain columns at its end.
fn expose(plan: &mut Plan) -> Vec<usize> {
    match plan {
        Plan::Scan(scan) => scan.key.clone(),
        Plan::Clock(Clock::Now) => Vec::new(),
        Plan::Clock(Clock::Series { .. }) => vec![0],
        Plan::Values { rows, .. } if rows.len() <= 1 => Vec::new(),
        Plan::Values { rows, types } => {
            rows.iter_mut().zip(1..).for_each(|(row, number)| row.push(bigint(number)));
            types.push(DataType::Int8);
            vec![types.len() - 1]
        }
        Plan::Filter { input, .. } | Plan::DynamicFilter(DynamicFilter { input, .. }) => {
            expose(input)
        }
        Plan::Project { input, outputs } => {
            let key = expose(input);
            carry(input, outputs, key)
        }
        Plan::Aggregate(aggregate) => (0..aggregate.group.len()).collect(),
        Plan::TopN(TopN { partition, limit: Some(1), with_ties: false, .. }) => {
            without_repeats(partition.clone())
        }
        Plan::TopN(TopN { ties, .. }) | Plan::Window(Window { ties, .. }) => ties.clone(),
        Plan::Union(inputs) => expose_union(inputs),
        Plan::Join(_) | Plan::AsOfJoin(_) | Plan::TemporalJoin(_) | Plan::ProjectSet { .. } => {
            expose_and_reorder(plan)
        }
        Plan::Close(_) | Plan::ClosingWindow(_) => unreachable!("a later pass adds these"),
        Plan::Sort { .. }
        | Plan::Limit { .. }
        | Plan::Apply(_)
        | Plan::With { .. }
        | Plan::Recursive { .. }
        | Plan::Shared { .. } => unreachable!("earlier passes leave none in a view"),
    }
}

/// Where a projection gives these columns of its input, to which it adds those that it lacks.
pub(super) fn carry(
    input: &Plan,
    outputs: &mut Vec<Expr>,
    columns: impl IntoIterator<Item = usize>,
) -> Vec<usize> {
    let all = input.columns();
    let place = |column: usize| {
        let found = outputs.iter().position(|output| output.as_column() == Some(column));
        found.unwrap_or_else(|| {
            outputs.push(all[column].clone());
            outputs.len() - 1
        })
    };
    columns.into_iter().map(place).collect()
}

fn without_repeats(mut columns: Vec<usize>) -> Vec<usize> {
    let mut seen = Columns::new();
    columns.retain(|&column| seen.insert(column));
    columns
}

/// The number of the branch, then its key. Branches share the columns whose types agree.
fn expose_union(inputs: &mut [Plan]) -> Vec<usize> {
    let width = inputs[0].width();
    let mut slots: Vec<DataType> = Vec::new();
    let mut filled = Vec::new();
    for input in inputs.iter_mut() {
        let key = expose(input);
        let columns = input.columns();
        let mut values: Vec<Option<Expr>> = vec![None; slots.len()];
        for column in key.into_iter().map(|column| columns[column].clone()) {
            let fits = |at: &usize| values[*at].is_none() && slots[*at] == *column.data_type();
            match (0..slots.len()).find(fits) {
                Some(free) => values[free] = Some(column),
                None => {
                    slots.push(column.data_type().clone());
                    values.push(Some(column));
                }
            }
        }
        filled.push(values);
    }
    for ((input, mut values), number) in inputs.iter_mut().zip(filled).zip(1..) {
        let mut outputs = input.columns();
        outputs.truncate(width);
        outputs.push(bigint(number));
        values.resize(slots.len(), None);
        let values = values.into_iter().zip(&slots);
        outputs
            .extend(values.map(|(value, slot)| value.unwrap_or_else(|| Expr::null(slot.clone()))));
        *input = input.take().project(outputs);
    }
    (width..=width + slots.len()).collect()
}

/// For an operator whose first input's new columns appear in the middle of its own.
fn expose_and_reorder(plan: &mut Plan) -> Vec<usize> {
    let (width, first) = (plan.width(), plan.first_input().width());
    let key = match plan {
        Plan::Join(join) => expose_join(join),
        Plan::AsOfJoin(join) => expose(&mut join.left),
        Plan::TemporalJoin(join) => expose_temporal_join(join),
        _ => [expose(plan.first_input()), vec![plan.width() - 1]].concat(),
    };
    let boundary = plan.first_input().width();
    let end = boundary + width - first;
    let former = (0..first).chain(boundary..end);
    let order: Vec<usize> = former.chain(first..boundary).chain(end..plan.width()).collect();
    let position = |column| order.iter().position(|&placed| placed == column);
    let key = key.into_iter().filter_map(position).collect();
    *plan = plan.take().select(order);
    key
}

fn expose_join(join: &mut Join) -> Vec<usize> {
    let left_width = join.left.width();
    let mut left_key = expose(&mut join.left);
    // Where a side is joined on its whole key, a row of the other side has at most one partner.
    let left_is_unique = left_key.iter().all(|&c| join.keys.iter().any(|key| key.0 == c));
    if join.kind == JoinKind::Full {
        // A key of NULLs, or of no columns, looks like padding. This column tells them apart.
        left_key.extend(join.left.compute([Expr::boolean(true)]));
    }
    let boundary = join.left.width();
    if let Some(residual) = &mut join.residual {
        residual.remap_columns(|c| if c < left_width { c } else { c - left_width + boundary });
    }
    if !join.kind.gives_pairs() {
        return left_key;
    }
    let right_key = expose(&mut join.right);
    let right_is_unique = right_key.iter().all(|&c| join.keys.iter().any(|key| key.1 == c));
    let right_key = right_key.into_iter().map(|column| boundary + column);
    // One side's key serves alone only if that side is never padding.
    let [keeps_left, keeps_right] = join.kind.preserves();
    if right_is_unique && !keeps_right {
        left_key
    } else if left_is_unique && !keeps_left {
        right_key.collect()
    } else {
        left_key.into_iter().chain(right_key).collect()
    }
}

fn expose_temporal_join(join: &mut TemporalJoin) -> Vec<usize> {
    let mut key = if join.ties.is_empty() { expose(&mut join.input) } else { join.ties.clone() };
    if !join.finds_one() {
        let stored = Plan::Scan(*join.relation.clone());
        let added = carry(&stored, &mut join.outputs, join.relation.key.iter().copied());
        key.extend(added.into_iter().map(|column| join.input.width() + column));
    }
    key
}

fn bigint(value: i64) -> Expr {
    Expr::constant(Datum::Int(value), DataType::Int8)
}
