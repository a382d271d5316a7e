//! What a plan's shape proves about its rows. When in doubt, nothing is proven.
//!
//! Inside a subquery a fact holds for one run of it, during which its arguments are constants.

use freshet_expr::Expr;
use freshet_types::Datum;

use super::predicate::{conditions, conjuncts, equated};
use crate::edit::{Columns, reads_no_column, reads_only};
use crate::{Apply, ApplyKind, Join, JoinKind, Plan};

/// Keys multiply through joins, so only this many are remembered.
const MAX_KEYS: usize = 4;

pub(super) fn has_at_most_one_row(plan: &Plan) -> bool {
    keys(plan).iter().any(Columns::is_empty)
}

pub(super) fn has_exactly_one_row(plan: &Plan) -> bool {
    never_empty(plan) && has_at_most_one_row(plan)
}

/// Columns in which no two rows agree; none if there are none.
pub(crate) fn any_key(plan: &Plan) -> Vec<usize> {
    match plan {
        Plan::Scan(scan) => scan.key.clone(),
        _ => keys(plan).into_iter().next().map_or(Vec::new(), Vec::from_iter),
    }
}

fn never_empty(plan: &Plan) -> bool {
    match plan {
        Plan::Values { rows, .. } => !rows.is_empty(),
        Plan::Aggregate(aggregate) => aggregate.group.is_empty(),
        Plan::Project { input, .. } | Plan::Sort { input, .. } => never_empty(input),
        Plan::Join(Join { kind: JoinKind::Left | JoinKind::Mark, left, .. }) => never_empty(left),
        Plan::Join(Join { kind: JoinKind::Inner, left, right, residual: None, keys, .. }) => {
            keys.is_empty() && never_empty(left) && never_empty(right)
        }
        _ => false,
    }
}

/// Sets of columns in which no two rows agree, NULL agreeing with NULL.
fn keys(plan: &Plan) -> Vec<Columns> {
    let varying = |key: Columns| key.into_iter().filter(|&c| fixed(plan, c).is_none()).collect();
    let mut found: Vec<Columns> = match plan {
        // A system table has no key, however many rows it has.
        Plan::Scan(scan) if !scan.key.is_empty() => vec![scan.key.iter().copied().collect()],
        Plan::Values { rows, .. } if rows.len() <= 1 => vec![Columns::new()],
        Plan::Filter { input, .. } => keys(input).into_iter().map(varying).collect(),
        Plan::Project { input, outputs } => {
            let place =
                |&column: &usize| outputs.iter().position(|o| o.as_column() == Some(column));
            keys(input).iter().filter_map(|key| key.iter().map(place).collect()).collect()
        }
        Plan::Aggregate(aggregate) => vec![varying((0..aggregate.group.len()).collect())],
        Plan::Join(join) => join_keys(join),
        Plan::TopN(top) if top.limit.is_some_and(|limit| limit <= 1) && !top.with_ties => {
            [vec![varying(top.partition.iter().copied().collect())], keys(&top.input)].concat()
        }
        Plan::Limit { limit: Some(limit), ties, .. }
            if ties.is_empty() && matches!(limit.as_constant(), Some(Datum::Int(0 | 1))) =>
        {
            vec![Columns::new()]
        }
        Plan::Sort { .. }
        | Plan::Limit { .. }
        | Plan::TopN(_)
        | Plan::Window(_)
        | Plan::DynamicFilter(_)
        | Plan::AsOfJoin(_)
        | Plan::Apply(Apply {
            kind: ApplyKind::Scalar | ApplyKind::Exists | ApplyKind::Any, ..
        }) => keys(plan.inputs()[0]),
        _ => Vec::new(),
    };
    found.sort_by_key(Columns::len);
    found.truncate(MAX_KEYS);
    found
}

fn join_keys(join: &Join) -> Vec<Columns> {
    let left = keys(&join.left);
    if !join.kind.gives_pairs() {
        return left;
    }
    let boundary = join.left.width();
    let shift = |key: &Columns| key.iter().map(|column| boundary + column).collect();
    let sides = [left, keys(&join.right).iter().map(shift).collect()];
    let is_determined = |&column: &usize| {
        let equalities = conditions(&join.residual).iter().filter_map(equated);
        equalities.flat_map(|[a, b]| [(a, b), (b, a)]).any(|(own, other)| {
            own.as_column() == Some(column)
                && reads_only(other, |c| (c < boundary) != (column < boundary))
        })
    };
    let mut found = Vec::new();
    for (side, other) in [(0, 1), (1, 0)] {
        // A row has at most one partner, and its own columns are never padding.
        if !join.kind.preserves()[other] && sides[other].iter().any(|k| k.iter().all(is_determined))
        {
            found.extend(sides[side].iter().cloned());
        }
    }
    if join.kind != JoinKind::Full {
        found.extend(
            sides[0].iter().flat_map(|left| sides[1].iter().map(move |right| left | right)),
        );
    }
    found
}

/// What a column equals in every row, as an expression that reads no column.
pub(super) fn fixed(plan: &Plan, column: usize) -> Option<&Expr> {
    match plan {
        Plan::Filter { input, predicate } => {
            fixed_by(conjuncts(predicate), column).or_else(|| fixed(input, column))
        }
        Plan::Project { input, outputs } => fixed(input, outputs[column].as_column()?),
        Plan::Aggregate(aggregate) => fixed(&aggregate.input, *aggregate.group.get(column)?),
        Plan::Join(join) => match column.checked_sub(join.left.width()) {
            None if !join.kind.preserves()[1] => fixed(&join.left, column),
            Some(column) if !join.kind.preserves()[0] => fixed(&join.right, column),
            _ => None,
        },
        Plan::Sort { .. }
        | Plan::Limit { .. }
        | Plan::TopN(_)
        | Plan::Window(_)
        | Plan::ProjectSet { .. }
        | Plan::Apply(_) => {
            let input = plan.inputs()[0];
            (column < input.width()).then(|| fixed(input, column))?
        }
        _ => None,
    }
}

/// What one of these predicates equates a column with, if that is the same for every row.
pub(super) fn fixed_by(predicates: &[Expr], column: usize) -> Option<&Expr> {
    let equalities = predicates.iter().filter_map(Expr::as_equality);
    equalities.flat_map(|(a, b)| [(a, b), (b, a)]).find_map(|(own, value)| {
        let is_fixed = own.as_column() == Some(column) && reads_no_column(value);
        (is_fixed && value.is_immutable()).then_some(value)
    })
}

/// Whether running it could raise an error, or never end.
pub(super) fn can_fail(plan: &Plan) -> bool {
    plan.any(&|plan| match plan {
        Plan::ProjectSet { .. } | Plan::Recursive { .. } | Plan::Shared { .. } => true,
        Plan::Apply(Apply { kind: ApplyKind::Scalar, right, .. })
            if !has_at_most_one_row(right) =>
        {
            true
        }
        _ => plan.own_expressions().any(Expr::can_fail),
    })
}
