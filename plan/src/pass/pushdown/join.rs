//! Divides predicates among the sides of a join, its condition, and a filter above it.

use freshet_expr::Expr;

use super::{Stage, extract};
use crate::edit::{is_correlated, reads_no_column, reads_only, remapped};
use crate::pass::predicate::{self, conditions, conjuncts, operands, with_operand};
use crate::pass::{facts, inline};
use crate::{Join, JoinKind, Plan};

/// No filter on one side is derived from a larger OR.
const MAX_WEAKENED_NODES: usize = 256;

impl Stage {
    pub(super) fn push_into_join(self, plan: &mut Plan, mut above: Vec<Expr>) {
        if settle_mark(plan, &mut above) {
            return self.push(plan, above);
        }
        let Plan::Join(join) = plan else { return };
        drop_padding(join, &above);
        let [mut left, mut right] = self.divide(join, &mut above);
        self.copy_constants(join, 0, &right, &mut left);
        self.push(&mut join.left, left);
        self.copy_constants(join, 1, &[], &mut right);
        self.push(&mut join.right, right);
        *plan = plan.take().filter(above);
    }

    /// Takes the filters for the left input and for the right, each over its own columns.
    fn divide(self, join: &mut Join, above: &mut Vec<Expr>) -> [Vec<Expr>; 2] {
        let boundary = join.left.width();
        let side_of = |column: usize| usize::from(column >= boundary);
        let preserves = join.kind.preserves();
        let mut on = join.residual.take().map_or(Vec::new(), predicate::split);
        if join.kind == JoinKind::Inner {
            on.append(above);
        }
        // ON may filter a side whose unmatched rows are dropped; WHERE, one that is never padded.
        let sides = [0, 1].map(|side| {
            let within = |expr: &Expr| reads_only(expr, |column| side_of(column) == side);
            let mut filters = extract(&mut on, |p| !preserves[side] && within(p));
            filters.extend(extract(above, |p| !preserves[1 - side] && within(p)));
            if self == Stage::Last && !preserves[side] {
                let spanning = on.iter().filter(|p| !reads_only(p, |c| side_of(c) != side));
                filters.extend(spanning.filter_map(|condition| weaken(condition, &within)));
            }
            filters.into_iter().map(|filter| remapped(filter, |c| c - side * boundary)).collect()
        });
        join.residual = predicate::residual(on);
        sides
    }

    /// From `a = b` and `a = 1` follows `b = 1`, which may spare a whole scan of side `to`.
    fn copy_constants(self, join: &Join, to: usize, others: &[Expr], filters: &mut Vec<Expr>) {
        if join.kind.preserves()[to] {
            return;
        }
        let (inputs, boundary) = ([&*join.left, &*join.right], join.left.width());
        let local = |expr: &Expr, side: usize| {
            let column = expr.as_column().filter(|&c| usize::from(c >= boundary) == side)?;
            Some(column - side * boundary)
        };
        for condition in conditions(&join.residual).iter().take(predicate::MAX_COMPARED_CONJUNCTS) {
            let Some((a, b)) = condition.as_equality() else { continue };
            for (other, own) in [(a, b), (b, a)] {
                let Some((source, target)) = local(other, 1 - to).zip(local(own, to)) else {
                    continue;
                };
                let known = facts::fixed_by(filters, target).or(facts::fixed(inputs[to], target));
                let value =
                    facts::fixed_by(others, source).or(facts::fixed(inputs[1 - to], source));
                if let (None, Some(value)) = (known, value)
                    && inline::may_copy(value, 0)
                    && !value.can_fail()
                    && (self == Stage::Last || !is_correlated(value))
                {
                    let copy =
                        with_operand(condition.clone(), 0, remapped(own.clone(), |_| target));
                    filters.push(with_operand(copy, 1, value.clone()));
                }
            }
        }
    }
}

/// Turns a mark join whose mark must be true into a semi join, and one whose mark must be false
/// into an anti join. Says whether it did.
fn settle_mark(plan: &mut Plan, above: &mut Vec<Expr>) -> bool {
    let Plan::Join(join @ Join { kind: JoinKind::Mark, .. }) = plan else { return false };
    let mark = Some(join.left.width());
    let demand = |predicate: &Expr| match operands(predicate, "NOT") {
        Some([operand]) => (operand.as_column() == mark).then_some(false),
        _ => (predicate.as_column() == mark).then_some(true),
    };
    let Some(value) = above.iter().find_map(demand) else { return false };
    above.retain(|predicate| demand(predicate) != Some(value));
    join.kind = if value { JoinKind::Semi } else { JoinKind::Anti };
    plan.compute([Expr::boolean(value)]);
    true
}

/// A side's unmatched rows need not be kept if a filter would drop them for their padding.
fn drop_padding(join: &mut Join, above: &[Expr]) {
    if !join.kind.gives_pairs() {
        return;
    }
    let boundary = join.left.width();
    // Below an inner join a filter would meet unmatched rows. One that can fail may hold the select
    // list of a subquery, which must see only the rows that were asked for.
    let counts = |predicate: &&Expr| join.residual.is_none() || !predicate.can_fail();
    let preserves = [0, 1].map(|side| {
        let is_padding = |column: usize| usize::from(column >= boundary) != side;
        join.kind.preserves()[side]
            && !above.iter().filter(counts).any(|predicate| predicate.rejects_nulls(&is_padding))
    });
    join.kind = match preserves {
        [false, false] => JoinKind::Inner,
        [true, false] => JoinKind::Left,
        [false, true] => JoinKind::Right,
        [true, true] => JoinKind::Full,
    };
}

/// What an OR over both sides demands of one: `(a AND x) OR (b AND y)` implies `a OR b`.
fn weaken(condition: &Expr, within: &impl Fn(&Expr) -> bool) -> Option<Expr> {
    let Expr::Or(arms) = condition else { return None };
    if inline::nodes(condition) > MAX_WEAKENED_NODES {
        return None;
    }
    let demand = |arm: &Expr| {
        let parts = conjuncts(arm).iter();
        let parts = parts.filter(|part| within(part) && !part.can_fail() && !reads_no_column(part));
        predicate::residual(parts.cloned().collect())
    };
    arms.iter().map(demand).collect::<Option<Vec<Expr>>>().map(Expr::or)
}
