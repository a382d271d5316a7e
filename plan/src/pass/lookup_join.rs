//! Makes a query look rows up by key, instead of reading a whole relation to join it with few rows.
//!
//! The join becomes a subquery that is run for each of those rows. A list of values for a key
//! column is such a join too.

use freshet_expr::{Expr, SetFunction};
use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Datum};

use super::facts::{can_fail, fixed_by, has_at_most_one_row};
use super::predicate::{conditions, conjuncts, operands};
use super::pushdown::{self, Stage};
use crate::edit::{Columns, is_correlated, reads_no_column, remapped};
use crate::{
    Aggregate, Apply, ApplyKind, Join, JoinKind, Plan, Scan, SetCall, SortKey, TopN, Window,
};

/// A look-up costs as much as scanning many rows, and nothing says how many there are.
const MAX_LOOKUPS: usize = 1000;

pub(super) fn run(plan: &mut Plan) {
    plan.rewrite(&mut |plan| {
        let replacement = match plan {
            Plan::Join(join) => replace_join(join),
            Plan::Filter { input, predicate } if is_repeatable(predicate) => match &mut **input {
                Plan::Apply(apply) => replace_scalar(apply, predicate),
                Plan::Scan(_) => replace_list(input, predicate),
                _ => None,
            },
            _ => None,
        };
        if let Some(replacement) = replacement {
            *plan = replacement;
        }
    });
}

fn replace_join(join: &mut Join) -> Option<Plan> {
    let on = conditions(&join.residual);
    if join.kind.preserves()[1] || !on.iter().all(is_repeatable) {
        return None;
    }
    let boundary = join.left.width();
    let pairs = on.iter().filter_map(Expr::as_equality).filter_map(|(a, b)| across(a, b, boundary));
    let (left, right): (Columns, Columns) = pairs.unzip();
    if can_seek(&join.right, &right, &[]) && has_few_rows(&join.left) {
        return Some(look_up(
            join.kind,
            join.left.take(),
            join.right.take(),
            join.residual.take()?,
        ));
    }
    if !can_seek(&join.left, &left, &[]) || !has_few_rows(&join.right) {
        return None;
    }
    match (join.kind, on.len()) {
        (JoinKind::Inner, _) => {
            Some(look_up_left(join.left.take(), join.right.take(), join.residual.take()?))
        }
        // No row equals two distinct values, so none is found twice.
        (JoinKind::Semi, 1) => {
            let values = join.right.take().aggregate(Vec::from_iter(right), Vec::new());
            let on = remapped(join.residual.take()?, |column| column.min(boundary));
            Some(look_up_left(join.left.take(), values, on).select(0..boundary))
        }
        _ => None,
    }
}

/// If these are a bare column of each side of a join: the left one and the right one.
fn across(a: &Expr, b: &Expr, boundary: usize) -> Option<(usize, usize)> {
    let (a, b) = a.as_column().zip(b.as_column())?;
    Some(a.min(b)).filter(|&left| left < boundary).zip(a.max(b).checked_sub(boundary))
}

/// For a filter that compares a key column with the result of a subquery that runs once.
fn replace_scalar(apply: &mut Apply, predicate: &Expr) -> Option<Plan> {
    let boundary = apply.left.width();
    let compared = conjuncts(predicate).iter().filter_map(|conjunct| {
        let (a, b) = conjunct.as_equality().or(conjunct.as_comparison().map(|(a, _, b)| (a, b)))?;
        across(a, b, boundary).map(|(own, _)| own)
    });
    let runs_once = apply.kind == ApplyKind::Scalar && apply.arguments.is_empty();
    // It will now run even if there are no outer rows.
    let is_safe = has_at_most_one_row(&apply.right) && !can_fail(&apply.right);
    if !runs_once || !is_safe || !can_seek(&apply.left, &compared.collect(), &[]) {
        return None;
    }
    let (left, right) = (Box::new(Plan::unit()), Box::new(apply.right.take()));
    let value = Apply { kind: ApplyKind::Scalar, left, right, arguments: Vec::new(), guard: None };
    Some(look_up_left(apply.left.take(), Plan::Apply(value), predicate.clone()))
}

/// For a filter on a scan that holds `column IN (values)` or `column = ANY (array)`.
fn replace_list(input: &mut Plan, predicate: &Expr) -> Option<Plan> {
    let all = conjuncts(predicate);
    let is_key = |own: &Expr| can_seek(input, &own.as_column().into_iter().collect(), all);
    let listed = |(position, conjunct)| Some((position, as_list(conjunct, &is_key)?));
    let (position, (column, values)) = all.iter().enumerate().find_map(listed)?;
    let value = values.columns().remove(0);
    let keys = vec![SortKey { column: 0, descending: false, nulls_first: false }];
    let values = Plan::Sort { input: Box::new(values.distinct([value.clone()])), keys };

    let shifted = |expr: &Expr| remapped(expr.clone(), |column| column + 1);
    let mut on: Vec<Expr> = all.iter().map(shifted).collect();
    on[position] = Expr::operator("=", vec![shifted(column), value], &TimeZone::UTC).ok()?;
    let width = input.width();
    Some(look_up(JoinKind::Inner, values, input.take(), Expr::and(on)).select(1..=width))
}

/// A key column that must equal one of some values, and a plan that gives those.
fn as_list<'e>(predicate: &'e Expr, is_key: &impl Fn(&Expr) -> bool) -> Option<(&'e Expr, Plan)> {
    let is_known = |value: &Expr| reads_no_column(value) && !value.can_fail();
    if let Some([column, array]) = operands(predicate, "= ANY") {
        let given = Some(array.data_type().clone());
        if !is_key(column) || !is_known(array) || array.data_type().dimensions() != 1 {
            return None;
        }
        let function = SetFunction::resolve("unnest", &[given], &TimeZone::UTC).ok()?;
        let input = Box::new(Plan::unit().project(vec![array.clone()]));
        let calls = vec![SetCall { function, arguments: vec![0] }];
        return Some((column, Plan::ProjectSet { input, calls }.select([1])));
    }
    let Expr::Or(arms) = predicate else { return None };
    let (column, first) = arms.first()?.as_equality().filter(|(column, _)| is_key(column))?;
    let rows = arms.iter().map(|arm| {
        let (own, value) = arm.as_equality()?;
        let suits = own == column && is_known(value) && value.data_type() == first.data_type();
        suits.then(|| vec![value.clone()])
    });
    let rows = rows.collect::<Option<_>>()?;
    Some((column, Plan::Values { rows, types: vec![first.data_type().clone()] }))
}

/// An inner join that looks up the rows of `left` for each row of `right`.
fn look_up_left(left: Plan, right: Plan, on: Expr) -> Plan {
    let (boundary, other) = (left.width(), right.width());
    let swap = |column| if column < boundary { column + other } else { column - boundary };
    look_up(JoinKind::Inner, right, left, remapped(on, swap))
        .select((0..boundary + other).map(swap))
}

/// A join that looks up the rows of `right` for each row of `left`.
fn look_up(kind: JoinKind, left: Plan, right: Plan, mut on: Expr) -> Plan {
    let arguments = left.columns();
    let width = arguments.len();
    on.rewrite(&mut |node| {
        if let Expr::Column { index, data_type } = node {
            *node = match index.checked_sub(width) {
                Some(own) => Expr::column(own, data_type.clone()),
                None => Expr::Outer { index: *index, data_type: data_type.clone() },
            };
        }
    });
    let mut right = right.filter([on]);
    pushdown::run(&mut right, Stage::Last);
    let apply = |kind| {
        Plan::Apply(Apply { kind, left: left.into(), right: right.into(), arguments, guard: None })
    };
    let found = Expr::column(width, DataType::Bool);
    match kind {
        JoinKind::Inner => apply(ApplyKind::Inner),
        JoinKind::Semi => apply(ApplyKind::Exists).filter([found]).select(0..width),
        JoinKind::Anti => apply(ApplyKind::Exists).filter([found.negate()]).select(0..width),
        JoinKind::Mark => apply(ApplyKind::Exists),
        _ => apply(ApplyKind::Left),
    }
}

/// Whether `expr` means the same inside a new subquery, however often that runs.
fn is_repeatable(expr: &Expr) -> bool {
    expr.is_immutable() && !is_correlated(expr)
}

/// Whether the rows are few, or were themselves looked up for few.
fn has_few_rows(plan: &Plan) -> bool {
    match plan {
        Plan::Values { rows, .. } => rows.len() <= MAX_LOOKUPS,
        Plan::Limit { limit: Some(limit), .. } => {
            matches!(limit.as_constant(), Some(Datum::Int(count)) if count <= MAX_LOOKUPS as i64)
        }
        Plan::Filter { input, .. }
        | Plan::Project { input, .. }
        | Plan::Sort { input, .. }
        | Plan::Apply(Apply { left: input, .. })
            if has_few_rows(input) =>
        {
            true
        }
        Plan::Aggregate(aggregate) if has_few_rows(&aggregate.input) => true,
        Plan::Project { .. } | Plan::Sort { .. } => false,
        _ => has_at_most_one_row(plan),
    }
}

/// Whether values for these columns would narrow the one scan of `plan`, beyond what `filter` does.
fn can_seek(plan: &Plan, columns: &Columns, filter: &[Expr]) -> bool {
    let below = |input, place: &dyn Fn(usize) -> Option<usize>| {
        can_seek(input, &columns.iter().filter_map(|&column| place(column)).collect(), &[])
    };
    if columns.is_empty() || !plan.own_expressions().all(is_repeatable) {
        return false;
    }
    match plan {
        Plan::Scan(scan) => narrows(scan, columns, filter),
        Plan::Filter { input, predicate } => can_seek(input, columns, conjuncts(predicate)),
        Plan::Project { input, outputs } => below(input, &|column| outputs[column].as_column()),
        Plan::Aggregate(Aggregate { input, group, .. }) => below(input, &|c| group.get(c).copied()),
        Plan::TopN(TopN { input, partition, .. })
        | Plan::Window(Window { input, partition, .. }) => {
            below(input, &|column| partition.contains(&column).then_some(column))
        }
        _ => false,
    }
}

fn narrows(scan: &Scan, columns: &Columns, filter: &[Expr]) -> bool {
    let is_fixed = |column: &Option<usize>| column.is_some_and(|c| fixed_by(filter, c).is_some());
    let own: Vec<Option<usize>> = scan.key.iter().copied().map(Some).collect();
    let known = own.iter().take_while(|column| is_fixed(column)).count();
    let indexes = scan.indexes.iter().map(|index| {
        index.scan.key.iter().map(|&column| index.columns[column].as_column()).collect()
    });
    let extends = |key: Vec<Option<usize>>| {
        let next = key.iter().enumerate().find(|(_, column)| !is_fixed(column));
        next.is_some_and(|(at, column)| at >= known && column.is_some_and(|c| columns.contains(&c)))
    };
    known < own.len() && indexes.chain([own]).any(extends)
}
