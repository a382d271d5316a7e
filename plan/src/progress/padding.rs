//! Times that an outer join leaves NULL. No watermark passes NULL, so a row or a group that waits
//! for such a time is never closed, and its state is never released.

use freshet_expr::Expr;

use crate::Plan;

/// The place among `columns` of the first that has a watermark. A padded one is the last resort.
pub(crate) fn time_among(input: &Plan, columns: &[usize]) -> Option<usize> {
    let marks = input.watermarks();
    let places = (0..columns.len()).filter(|&place| marks[columns[place]].is_some());
    places.min_by_key(|&place| is_padded(input, columns[place]))
}

/// Whether an outer join leaves `column` NULL in its unmatched rows.
pub(crate) fn is_padded(plan: &Plan, column: usize) -> bool {
    match plan {
        Plan::Project { input, outputs } => match &outputs[column] {
            Expr::Coalesce(_) => false,
            output => output.columns().into_iter().any(|column| is_padded(input, column)),
        },
        Plan::Aggregate(it) => it.group.get(column).is_some_and(|&at| is_padded(&it.input, at)),
        Plan::Union(inputs) => inputs.iter().any(|input| is_padded(input, column)),
        Plan::Join(join) => match column.checked_sub(join.left.width()) {
            None => join.kind.preserves()[1] || is_padded(&join.left, column),
            Some(column) => join.kind.preserves()[0] || is_padded(&join.right, column),
        },
        _ => plan.inputs().first().is_some_and(|it| column < it.width() && is_padded(it, column)),
    }
}
