//! Finds columns that identify each row of a view, and carries them to its output.
//!
//! A view's rows are stored by blind writes, so two rows with one key would lose one of them.
//! An aggregate makes its own key, so nothing is carried through the operators below it.

use freshet_expr::Expr;
use freshet_types::{DataType, Datum, Error, Result};

use crate::{Join, JoinKind, Plan};

/// Returns the key, having added after the plan's columns those of the key that it lacked.
pub(super) fn run(plan: &mut Plan) -> Result<Vec<usize>> {
    refuse_order(plan)?;
    // The topmost projection is what leaves out the columns that proved unnecessary.
    let columns = plan.columns();
    *plan = plan.take().project(columns);
    Ok(expose(plan))
}

fn refuse_order(plan: &Plan) -> Result<()> {
    match plan {
        Plan::Sort { .. } => Err(Error::unsupported("ORDER BY in a materialized view")),
        Plan::Limit { .. } => Err(Error::unsupported("LIMIT in a materialized view")),
        _ => plan.inputs().into_iter().try_for_each(refuse_order),
    }
}

/// Returns a key of `plan`, which may gain columns at its end.
fn expose(plan: &mut Plan) -> Vec<usize> {
    match plan {
        Plan::Scan(scan) => scan.key.clone(),
        Plan::Values { rows, .. } if rows.len() <= 1 => Vec::new(),
        Plan::Values { rows, types } => {
            for (row, number) in rows.iter_mut().zip(1..) {
                row.push(Expr::constant(Datum::Int(number), DataType::Int8));
            }
            types.push(DataType::Int8);
            vec![types.len() - 1]
        }
        Plan::Filter { input, .. } | Plan::Sort { input, .. } | Plan::Limit { input, .. } => {
            expose(input)
        }
        Plan::Project { input, outputs } => {
            let key = expose(input);
            let columns = input.columns();
            let carry = |column: usize| {
                let found = outputs.iter().position(|output| output.as_column() == Some(column));
                found.unwrap_or_else(|| {
                    outputs.push(columns[column].clone());
                    outputs.len() - 1
                })
            };
            key.into_iter().map(carry).collect()
        }
        Plan::Aggregate(aggregate) => (0..aggregate.group.len()).collect(),
        Plan::Join(join) => {
            let (key, order) = expose_join(join);
            let position = |column| order.iter().position(|&placed| placed == column);
            let key = key.into_iter().filter_map(position).collect();
            *plan = plan.take().select(order);
            key
        }
        _ => (0..plan.width()).collect(),
    }
}

/// Returns a key of the join, and its columns in the order that puts the new ones last.
fn expose_join(join: &mut Join) -> (Vec<usize>, Vec<usize>) {
    let (left_width, right_width) = (join.left.width(), join.right.width());
    let (mut left_key, right_key) = (expose(&mut join.left), expose(&mut join.right));
    // Where a side is joined on its whole key, a row of the other side has at most one partner.
    let left_is_unique = left_key.iter().all(|&c| join.keys.iter().any(|key| key.0 == c));
    let right_is_unique = right_key.iter().all(|&c| join.keys.iter().any(|key| key.1 == c));
    if join.kind == JoinKind::Full {
        // A key of NULLs, or of no columns, looks like padding. This column tells them apart.
        let mut outputs = join.left.columns();
        left_key.push(outputs.len());
        outputs.push(Expr::boolean(true));
        *join.left = join.left.take().project(outputs);
    }

    let boundary = join.left.width();
    if let Some(residual) = &mut join.residual {
        residual.remap_columns(|c| if c < left_width { c } else { c - left_width + boundary });
    }
    let right_key = right_key.into_iter().map(|column| boundary + column);
    // One side's key serves alone only if that side is never padding.
    let [keeps_left, keeps_right] = join.kind.preserves();
    let key = if right_is_unique && !keeps_right {
        left_key
    } else if left_is_unique && !keeps_left {
        right_key.collect()
    } else {
        left_key.into_iter().chain(right_key).collect()
    };
    let right_end = boundary + right_width;
    let former = (0..left_width).chain(boundary..right_end);
    let added = (left_width..boundary).chain(right_end..boundary + join.right.width());
    (key, former.chain(added).collect())
}
