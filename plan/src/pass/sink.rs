//! Moves what concerns one side of an inner join to that side.
//!
//! A semi or anti join is a filter, and is best applied before rows are multiplied. A subquery
//! moves only below a product, where it meets the same rows, so that a condition on its result can
//! make a proper join of that product.

use crate::edit::Columns;
use crate::{Join, JoinKind, Plan};

pub(super) fn run(plan: &mut Plan) {
    plan.rewrite(&mut |plan| {
        if matches!(
            plan,
            Plan::Apply(_) | Plan::Join(Join { kind: JoinKind::Semi | JoinKind::Anti, .. })
        ) {
            sink(plan);
        }
    });
}

fn sink(plan: &mut Plan) {
    let only_products = matches!(plan, Plan::Apply(_));
    let width = plan.first_input().width();
    let read = plan.own_expressions().flat_map(|expr| expr.columns());
    let read: Columns = read.filter(|&column| column < width).collect();
    if read.is_empty() || !leads_to_side(plan.first_input(), &read, only_products) {
        return;
    }
    if !plan.own_expressions().all(|expr| expr.is_immutable()) || !plan.inputs()[1].is_immutable() {
        return;
    }
    let added = plan.width() - width;
    match plan.first_input().take() {
        Plan::Project { input, mut outputs } => {
            let own = input.width();
            attach(plan, *input, width, |c| outputs[c].as_column().expect("it reads bare columns"));
            outputs.extend(plan.columns().drain(own..));
            *plan = plan.take().project(outputs);
        }
        Plan::Join(mut join) => {
            let boundary = join.left.width();
            if read.iter().all(|&column| column >= boundary) {
                attach(plan, join.right.take(), width, |column| column - boundary);
                *join.right = plan.take();
                *plan = Plan::Join(join);
                return;
            }
            attach(plan, join.left.take(), width, |column| column);
            *join.left = plan.take();
            if let Some(residual) = &mut join.residual {
                residual.remap_columns(|c| if c < boundary { c } else { c + added });
            }
            let former = (0..boundary).chain(boundary + added..width + added);
            *plan = Plan::Join(join).select(former.chain(boundary..boundary + added));
        }
        _ => unreachable!("nothing else leads to a side"),
    }
}

/// Whether the columns all come from one side of an inner join at the top of `plan`.
fn leads_to_side(plan: &Plan, read: &Columns, only_products: bool) -> bool {
    match plan {
        Plan::Project { input, outputs } => {
            let below: Option<Columns> = read.iter().map(|&c| outputs[c].as_column()).collect();
            outputs.iter().all(|output| output.is_immutable())
                && below.is_some_and(|below| leads_to_side(input, &below, only_products))
        }
        Plan::Join(Join { kind: JoinKind::Inner, left, residual, .. }) => {
            let on_left = read.range(..left.width()).count();
            residual.iter().all(|residual| !only_products && residual.is_immutable())
                && (on_left == 0 || on_left == read.len())
        }
        _ => false,
    }
}

/// Gives `plan` a new left input, in place of one of `width` columns, and sinks it further.
fn attach(plan: &mut Plan, left: Plan, width: usize, moved: impl Fn(usize) -> usize) {
    let new_width = left.width();
    plan.visit_own_expressions(&mut |expr| {
        expr.remap_columns(|c| if c < width { moved(c) } else { c - width + new_width });
    });
    *plan.first_input() = left;
    sink(plan);
}
