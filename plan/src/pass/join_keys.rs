//! Turns the equalities between the sides of each join into its keys.

use freshet_expr::Expr;

use super::Target;
use super::predicate::{self, equated};
use crate::edit::{reads_no_column, reads_only, remapped};
use crate::{JoinKind, Plan};

pub(super) fn run(plan: &mut Plan, target: Target) {
    plan.rewrite(&mut |plan| add_keys(plan, target));
}

/// The operands over the left input and over the right, if `condition` can be a key.
pub(super) fn as_key(condition: &Expr, boundary: usize) -> Option<[&Expr; 2]> {
    let [a, b] = equated(condition)?;
    let is_left = |expr| reads_only(expr, |column| column < boundary) && !reads_no_column(expr);
    let is_right = |expr| reads_only(expr, |column| column >= boundary) && !reads_no_column(expr);
    [[a, b], [b, a]].into_iter().find(|[left, right]| is_left(left) && is_right(right))
}

/// Computes the keys below the join, and hides them again above it.
fn add_keys(plan: &mut Plan, target: Target) {
    let width = if matches!(plan, Plan::Join(_)) { plan.width() } else { return };
    let Plan::Join(join) = plan else { return };
    let boundary = join.left.width();
    let (mut left, mut right, mut null_safe) = (Vec::new(), Vec::new(), Vec::new());
    let mut rest = join.residual.take().map_or(Vec::new(), Expr::into_conjuncts);
    rest.retain(|condition| {
        let Some([a, b]) = as_key(condition, boundary) else { return true };
        left.push(a.clone());
        right.push(remapped(b.clone(), |column| column - boundary));
        null_safe.push(condition.as_equality().is_none());
        false
    });
    let keys = join.left.compute(left).into_iter().zip(join.right.compute(right));
    for (key, null_safe) in keys.zip(null_safe) {
        match join.keys.iter().position(|known| *known == key) {
            Some(known) => join.null_safe[known] &= null_safe,
            None => {
                join.keys.push(key);
                join.null_safe.push(null_safe);
            }
        }
    }

    let added = join.left.width() - boundary;
    let moved = |column: usize| if column < boundary { column } else { column + added };
    rest.iter_mut().for_each(|condition| condition.remap_columns(moved));
    // A view bounds what one key of a join may give. Without keys that would be every pair.
    let tests_pairs = target == Target::View && join.keys.is_empty();
    if join.kind == JoinKind::Inner && !tests_pairs {
        *plan = plan.take().filter(rest);
    } else {
        join.residual = predicate::residual(rest);
    }
    if plan.width() > width {
        *plan = plan.take().select((0..width).map(moved));
    }
}
