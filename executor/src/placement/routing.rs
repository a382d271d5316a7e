//! The columns by which a cluster exchanges the rows of an operator that has a choice.
//!
//! The rows of a group may stay where a part of its columns has put them. One machine decides that
//! as it builds a dataflow. A cluster's choice says where entries are stored, so it follows from the
//! plan alone, and takes such a part only if every stored key will tell it.

use freshet_expr::Expr;
use freshet_plan::{Aggregate, Close, Join, JoinKind, Plan, TopN, Window};

use super::key_route::KeyRoute;
use crate::operators::aggregate::Slices;

/// For the input of a top-N or a window.
pub fn of_partition(input: &Plan, partition: &[usize]) -> Vec<usize> {
    choose(input, partition, placements(input))
}

/// For the input of an aggregate.
pub fn of_aggregate(aggregate: &Aggregate) -> Vec<usize> {
    let mut choices = placements(&aggregate.input);
    choices.extend(Slices::of(aggregate).map(|slices| slices.route_after_series));
    choose(&aggregate.input, &aggregate.group, choices)
}

/// For rows that are held until they close, and may be retracted before.
pub fn of_close(close: &Close) -> Vec<usize> {
    let whole_row = || (0..close.input.width()).collect();
    placements(&close.input).into_iter().next().unwrap_or_else(whole_row)
}

fn choose(input: &Plan, group: &[usize], choices: Vec<Vec<usize>>) -> Vec<usize> {
    let suits = |by: &Vec<usize>| {
        !by.is_empty() && is_subset(by, group) && {
            let types = input.types();
            KeyRoute::new(group, by, |column| &types[column]).is_always_stored()
        }
    };
    choices.into_iter().find(suits).unwrap_or_else(|| group.to_vec())
}

/// Lists of output columns that each determine where a cluster computes a row of `plan`.
pub fn placements(plan: &Plan) -> Vec<Vec<usize>> {
    match plan {
        Plan::Values { .. } | Plan::Clock(_) | Plan::DynamicFilter(_) => vec![Vec::new()],
        Plan::Filter { input, .. } | Plan::ProjectSet { input, .. } => placements(input),
        Plan::Project { input, outputs } => moved(&placements(input), |at| position(outputs, at)),
        Plan::Join(join) => of_join(join),
        Plan::AsOfJoin(join) => vec![join.keys[0].clone()],
        Plan::Aggregate(aggregate) => {
            let position = |at| aggregate.group.iter().position(|&column| column == at);
            moved(&[of_aggregate(aggregate)], position)
        }
        Plan::TopN(TopN { input, partition, .. })
        | Plan::Window(Window { input, partition, .. }) => vec![of_partition(input, partition)],
        Plan::ClosingWindow(window) => vec![window.partition.clone()],
        Plan::Close(close) if close.aggregate().is_some() => placements(&close.input),
        Plan::Close(close) if !close.input.append_only() => vec![of_close(close)],
        _ => Vec::new(),
    }
}

/// The [`placements`] of a join. A padded row is placed by its own side's key, not by the NULLs of
/// the other.
pub fn of_join(join: &Join) -> Vec<Vec<usize>> {
    let boundary = join.left.width();
    let (left, right) = join.keys.iter().map(|&(left, right)| (left, boundary + right)).unzip();
    match join.kind {
        JoinKind::Inner => vec![left, right],
        JoinKind::Right => vec![right],
        JoinKind::Full => Vec::new(),
        _ => vec![left],
    }
}

/// Those of `placements` that outlast an operator which moves each column to `position(column)`.
pub fn moved(
    placements: &[Vec<usize>],
    position: impl Fn(usize) -> Option<usize>,
) -> Vec<Vec<usize>> {
    let moved = |columns: &Vec<usize>| columns.iter().map(|&at| position(at)).collect();
    placements.iter().filter_map(moved).collect()
}

/// Where a projection first gives a column of its input.
pub fn position(outputs: &[Expr], column: usize) -> Option<usize> {
    outputs.iter().position(|output| output.as_column() == Some(column))
}

pub fn is_subset(some: &[usize], all: &[usize]) -> bool {
    some.iter().all(|column| all.contains(column))
}
