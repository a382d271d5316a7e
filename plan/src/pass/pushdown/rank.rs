//! Puts a top-N under a window whose row number or rank a filter bounds.

use freshet_expr::{Comparison, Expr};
use freshet_types::{DataType, Datum};

use crate::pass::predicate::compared;
use crate::{Plan, TopN, Window, WindowFunction};

/// Drops from `predicates` those that the top-N makes true.
pub(super) fn limit_window(plan: &mut Plan, predicates: &mut Vec<Expr>) {
    use WindowFunction::{DenseRank, Rank, RowNumber};
    let Plan::Window(Window { input, partition, order, calls, .. }) = plan else { return };
    // Only these are sure to give the first rows the same values without the later ones.
    if !calls.iter().all(|call| matches!(call.function, RowNumber | Rank | DenseRank)) {
        return;
    }
    let width = input.width();
    let bounded = calls.iter().zip(width..).filter_map(|(call, column)| {
        let highest =
            predicates.iter().filter_map(|p| allowed(p, column)).map(|[_, to]| to).min()?;
        let usable =
            (1..i64::MAX).contains(&highest) && (call.function != DenseRank || highest == 1);
        usable.then_some((highest, call.function != RowNumber, column))
    });
    let Some((limit, with_ties, column)) = bounded.min() else { return };
    // Without an order all rows are peers, and all have the first rank.
    if with_ties && order.is_empty() {
        return;
    }
    predicates.retain(|p| allowed(p, column).is_none_or(|[from, to]| from > 1 || to < limit));
    **input = Plan::TopN(TopN {
        input: Box::new(input.take()),
        partition: partition.clone(),
        order: order.clone(),
        ties: Vec::new(),
        limit: Some(limit.unsigned_abs()),
        offset: 0,
        with_ties,
    });
    if limit == 1 && !(with_ties && calls.iter().any(|call| call.function == RowNumber)) {
        let ones = vec![Expr::constant(Datum::Int(1), DataType::Int8); calls.len()];
        *plan = input.take();
        plan.compute(ones);
    }
}

/// The least and the greatest value that `predicate` allows `column`, if it is no more than that.
fn allowed(predicate: &Expr, column: usize) -> Option<[i64; 2]> {
    let bound = |own: &Expr, other: &Expr| match other.as_constant()? {
        Datum::Int(bound) if own.as_column() == Some(column) => Some(bound),
        _ => None,
    };
    if let Some((a, b)) = predicate.as_equality() {
        return bound(a, b).or(bound(b, a)).map(|only| [only, only]);
    }
    compared(predicate).find_map(|(own, comparison, other)| {
        let bound = bound(own, other)?;
        Some(match comparison {
            Comparison::Less => [i64::MIN, bound.saturating_sub(1)],
            Comparison::LessOrEqual => [i64::MIN, bound],
            Comparison::Greater => [bound.saturating_add(1), i64::MAX],
            Comparison::GreaterOrEqual => [bound, i64::MAX],
        })
    })
}
