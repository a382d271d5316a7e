//! Whether a dependent relies on a view's key, and whether the new version still has that key.

use freshet_catalog::{Object, ObjectId};
use freshet_plan::{Plan, Scan};

/// The columns of `view` that `plan` may count on to tell its rows apart. A plan cannot count on
/// columns that it does not read, and an aggregate makes a key of its own.
pub fn relied_on(plan: &Plan, view: ObjectId) -> Option<&[usize]> {
    let mut pending = vec![(plan, false)];
    while let Some((plan, is_aggregated)) = pending.pop() {
        let is_aggregated = match plan {
            Plan::Scan(scan) if scan.relation == view && !is_aggregated && reads_key(scan) => {
                return Some(&scan.key);
            }
            Plan::Aggregate(_) => true,
            Plan::Filter { .. } | Plan::Project { .. } => is_aggregated,
            _ => false,
        };
        pending.extend(plan.inputs().into_iter().map(|input| (input, is_aggregated)));
    }
    None
}

fn reads_key(scan: &Scan) -> bool {
    scan.key.iter().all(|&at| scan.used[at])
}

/// Whether no two rows of `view` agree in `columns`. Grouping by one more column of a table whose
/// key is among them lengthens the view's key, but leaves them a key.
pub fn is_key(view: &Object, columns: &[usize]) -> bool {
    let Some(plan) = view.plan() else { return false };
    let origins = Vec::from_iter(columns.iter().filter_map(|&column| origin(plan, column)));
    let has_key_of = |scan: &Scan| {
        let has = |&at: &usize| origins.iter().any(|it| std::ptr::eq(it.0, scan) && it.1 == at);
        scan.key.iter().all(has)
    };
    view.relation.key.iter().all(|column| {
        columns.contains(column) || origin(plan, *column).is_some_and(|(scan, _)| has_key_of(scan))
    })
}

/// The column of a scan that a column of `plan` copies, and that is never padding.
fn origin(plan: &Plan, column: usize) -> Option<(&Scan, usize)> {
    match plan {
        Plan::Scan(scan) => Some((scan, column)),
        Plan::Filter { input, .. } => origin(input, column),
        Plan::Project { input, outputs } => origin(input, outputs[column].as_column()?),
        Plan::Aggregate(aggregate) => origin(&aggregate.input, *aggregate.group.get(column)?),
        Plan::Join(join) => {
            let [keeps_left, keeps_right] = join.kind.preserves();
            match column.checked_sub(join.left.width()) {
                None if !keeps_right => origin(&join.left, column),
                Some(column) if !keeps_left && join.kind.gives_pairs() => {
                    origin(&join.right, column)
                }
                _ => None,
            }
        }
        _ => None,
    }
}
