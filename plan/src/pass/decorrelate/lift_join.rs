//! Lifts what reads a subquery's arguments through a join.
//!
//! The conditions of a side that is never padded rise above the join. Those of any other side
//! decide which rows match, so they go into the join, whose left side must then supply the
//! arguments.

use std::collections::BTreeMap;

use freshet_expr::Expr;
use freshet_types::{DataType, Result};

use super::Subquery;
use super::lifted::{Lifted, arguments, identical};
use crate::edit::{is_correlated, remapped, substituted};
use crate::pass::predicate::{self, residual};
use crate::{Join, JoinKind};

impl Subquery<'_> {
    pub(super) fn lift_join(&self, join: Join) -> Result<Lifted> {
        let (left, right) = (self.lift_small(*join.left)?, self.lift_small(*join.right)?);
        match join.kind {
            JoinKind::Inner => {
                let mut lifted = product(left, right);
                join.residual.into_iter().for_each(|on| lifted.filter(on, self.target));
                Ok(lifted)
            }
            JoinKind::Right => {
                let (first, second) = (left.outputs.len(), right.outputs.len());
                let swap = |column| if column < first { column + second } else { column - first };
                let condition = join.residual.map(|on| remapped(on, swap));
                let mut lifted = self.join_lifted(JoinKind::Left, right, left, condition)?;
                lifted.outputs.rotate_left(second);
                Ok(lifted)
            }
            JoinKind::Full => self.full_join(left, right, join.residual),
            kind => self.join_lifted(kind, left, right, join.residual),
        }
    }

    /// A left, semi, anti or mark join.
    pub(super) fn join_lifted(
        &self,
        kind: JoinKind,
        mut left: Lifted,
        mut right: Lifted,
        condition: Option<Expr>,
    ) -> Result<Lifted> {
        if kind == JoinKind::Left {
            right.allow_padding();
        }
        let paired = |left: &Lifted| {
            let (outputs, width) = (left.outputs.clone(), left.plan.width());
            let (on, outputs) = pair(kind, outputs, width, &right, condition.clone());
            (on.into_iter().map(|on| left.localize(on)).collect::<Vec<Expr>>(), outputs)
        };
        let (mut on, mut outputs) = paired(&left);
        if on.iter().any(|on| is_correlated(on) || left.must_wait(on, self.target)) {
            left = self.bind(left, arguments(right.conditions.iter().chain(&on)))?;
            (on, outputs) = paired(&left);
        }
        Ok(Lifted { plan: left.plan.join(kind, right.plan, residual(on)), outputs, ..left })
    }

    /// Either side may be padding, so both say for which arguments their rows are.
    fn full_join(&self, left: Lifted, right: Lifted, condition: Option<Expr>) -> Result<Lifted> {
        let wanted = &(&left.arguments() | &right.arguments()) | &arguments(&condition);
        let (left, mut right) = (self.bind(left, wanted.clone())?, self.bind(right, wanted)?);
        let width = left.plan.width();
        right.conditions.clear();
        let (on, outputs) = pair(JoinKind::Full, left.outputs.clone(), width, &right, condition);
        let mut on: Vec<Expr> = on.into_iter().map(|on| left.with_bound(on)).collect();
        let mut either = Vec::new();
        for (own, other) in left.bound.values().zip(right.bound.into_values()) {
            let other = remapped(other, |column| width + column);
            on.push(identical(own.clone(), other.clone()));
            either.push(Expr::Coalesce(vec![own.clone(), other]));
        }
        let mut plan = left.plan.join(JoinKind::Full, right.plan, residual(on));
        let bound: BTreeMap<_, _> = left.bound.into_keys().zip(plan.hold(either)).collect();
        Ok(Lifted::bound(plan, outputs, bound))
    }
}

fn product(mut left: Lifted, right: Lifted) -> Lifted {
    let width = left.plan.width();
    let (conditions, outputs) = pair(JoinKind::Inner, left.outputs.clone(), width, &right, None);
    let conditions = conditions.into_iter().map(|condition| left.localize(condition));
    let (lifted, on): (Vec<Expr>, Vec<Expr>) = conditions.partition(is_correlated);
    left.conditions.extend(lifted);
    for (argument, column) in right.bound {
        left.bound.entry(argument).or_insert(remapped(column, |column| width + column));
    }
    let plan = left.plan.join(JoinKind::Inner, right.plan, residual(on));
    Lifted { plan, outputs, open: left.open || right.open, ..left }
}

/// The conditions and the outputs of a join whose left plan has `width` columns and these outputs.
/// `condition` is over the outputs of both sides.
pub(super) fn pair(
    kind: JoinKind,
    mut outputs: Vec<Expr>,
    width: usize,
    right: &Lifted,
    condition: Option<Expr>,
) -> (Vec<Expr>, Vec<Expr>) {
    let shifted = |expr: &Expr| remapped(expr.clone(), |column| width + column);
    let own = outputs.len();
    outputs.extend(right.outputs.iter().map(shifted));
    let mut on: Vec<Expr> = right.conditions.iter().map(shifted).collect();
    on.extend(condition.into_iter().flat_map(|on| predicate::split(substituted(on, &outputs))));
    if !kind.gives_pairs() {
        outputs.truncate(own);
        outputs.extend((kind == JoinKind::Mark).then(|| Expr::column(width, DataType::Bool)));
    }
    (on, outputs)
}
