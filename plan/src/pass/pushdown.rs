//! Moves each predicate as close to the scans as it may go, and turns equalities into join keys.
//!
//! Predicates that end up together keep their order, inner ones first. As in PostgreSQL, one that
//! moves below a join is tested on rows that have no partner, and may raise an error for them.

use freshet_expr::Expr;

use super::inline;
use crate::{Join, JoinKind, Plan};

pub(super) fn run(plan: &mut Plan) {
    push(plan, Vec::new());
}

/// Makes `plan` give only its rows that satisfy `predicates`.
fn push(plan: &mut Plan, mut predicates: Vec<Expr>) {
    match plan {
        Plan::Filter { input, predicate } => {
            let own = std::mem::replace(predicate, Expr::boolean(true)).into_conjuncts();
            predicates.splice(..0, own);
            *plan = input.take();
            return push(plan, predicates);
        }
        Plan::Join(_) => return push_into_join(plan, predicates),
        Plan::Project { input, outputs } => {
            let mut below = extract(&mut predicates, |predicate| {
                let nodes = inline::nodes(predicate);
                reads_only(predicate, |column| inline::may_copy(&outputs[column], nodes))
            });
            below.iter_mut().for_each(|predicate| predicate.substitute_columns(outputs));
            push(input, below.into_iter().flat_map(Expr::into_conjuncts).collect());
        }
        Plan::Aggregate(aggregate) => {
            // Without grouping columns there is a row even when the input is empty.
            let group = &aggregate.group;
            let mut below = extract(&mut predicates, |predicate| {
                !group.is_empty() && reads_only(predicate, |column| column < group.len())
            });
            below.iter_mut().for_each(|predicate| predicate.remap_columns(|column| group[column]));
            push(&mut aggregate.input, below);
        }
        Plan::Sort { input, .. } => push(input, std::mem::take(&mut predicates)),
        Plan::Limit { input, .. } => push(input, Vec::new()),
        _ => {}
    }
    *plan = plan.take().filter(predicates);
}

/// Where the predicates at one join go.
struct Division {
    /// Filters on the left input and on the right, each over its own columns.
    sides: [Vec<Expr>; 2],
    /// Expressions over the left input and over the right that must be equal.
    keys: Vec<[Expr; 2]>,
    residual: Vec<Expr>,
    above: Vec<Expr>,
}

fn push_into_join(plan: &mut Plan, predicates: Vec<Expr>) {
    let Plan::Join(join) = plan else { return };
    let mut division = divide(join, predicates);
    copy_constants(&mut division, join.kind);
    let [left, right] = std::mem::take(&mut division.sides);
    push(&mut join.left, left);
    push(&mut join.right, right);
    add_keys(plan, division);
}

fn divide(join: &mut Join, mut above: Vec<Expr>) -> Division {
    let boundary = join.left.width();
    let side_of = |column: usize| usize::from(column >= boundary);
    let within = |side: usize| move |expr: &Expr| reads_only(expr, |c| side_of(c) == side);
    let localize = |mut expr: Expr| {
        expr.remap_columns(|column| column - side_of(column) * boundary);
        expr
    };

    // A side's unmatched rows need not be kept if a filter would drop them for their padding.
    let preserves = [0, 1].map(|side| {
        let is_padding = |column| side_of(column) != side;
        join.kind.preserves()[side] && !above.iter().any(|p| p.rejects_nulls(&is_padding))
    });
    join.kind = match preserves {
        [false, false] => JoinKind::Inner,
        [true, false] => JoinKind::Left,
        [false, true] => JoinKind::Right,
        [true, true] => JoinKind::Full,
    };

    let mut residual = join.residual.take().map_or(Vec::new(), Expr::into_conjuncts);
    if join.kind == JoinKind::Inner {
        residual.append(&mut above);
    }
    // ON may filter a side whose unmatched rows are dropped; WHERE, one that is never padded.
    let sides = [0, 1].map(|side| {
        let on = extract(&mut residual, |p| !preserves[side] && within(side)(p));
        let filters = extract(&mut above, |p| !preserves[1 - side] && within(side)(p));
        on.into_iter().chain(filters).map(localize).collect()
    });
    let mut keys = Vec::new();
    residual.retain(|condition| {
        let Some((a, b)) = condition.as_equality() else { return true };
        let key = [[a, b], [b, a]].into_iter().find(|pair| {
            (0..2).all(|side| within(side)(pair[side]) && !pair[side].columns().is_empty())
        });
        keys.extend(key.map(|pair| pair.map(|expr| localize(expr.clone()))));
        key.is_none()
    });
    Division { sides, keys, residual, above }
}

/// From `a = b` and `a = 1` follows `b = 1`, which may spare a whole scan.
fn copy_constants(division: &mut Division, kind: JoinKind) {
    for (from, to) in [(0, 1), (1, 0)].into_iter().filter(|&(_, to)| !kind.preserves()[to]) {
        for key in division.keys.iter().filter(|key| key.iter().all(|k| k.as_column().is_some())) {
            let fixes_key = |predicate: &&Expr| {
                super::lookup::fixed_column(predicate)
                    .is_some_and(|(column, _)| key[from].as_column() == Some(column))
            };
            let Some(mut copy) = division.sides[from].iter().find(fixes_key).cloned() else {
                continue;
            };
            for operand in copy.children_mut().filter(|operand| operand.as_column().is_some()) {
                *operand = key[to].clone();
            }
            if !division.sides[to].contains(&copy) {
                division.sides[to].push(copy);
            }
        }
    }
}

/// Computes the keys below the join, and hides them again above it.
fn add_keys(plan: &mut Plan, division: Division) {
    let Division { keys, mut residual, mut above, sides: _ } = division;
    let Plan::Join(join) = plan else { return };
    let mut outputs = [join.left.columns(), join.right.columns()];
    let widths = [outputs[0].len(), outputs[1].len()];
    for key in keys {
        let [left, right] = [0, 1].map(|side| {
            key[side].as_column().unwrap_or_else(|| {
                outputs[side].push(key[side].clone());
                outputs[side].len() - 1
            })
        });
        if !join.keys.contains(&(left, right)) {
            join.keys.push((left, right));
            join.null_safe.push(false);
        }
    }
    let added = [0, 1].map(|side| outputs[side].len() - widths[side]);
    for (side, (input, outputs)) in
        [&mut join.left, &mut join.right].into_iter().zip(outputs).enumerate()
    {
        if added[side] > 0 {
            **input = input.take().project(outputs);
        }
    }

    let moved = |column: usize| if column < widths[0] { column } else { column + added[0] };
    residual.iter_mut().chain(&mut above).for_each(|predicate| predicate.remap_columns(moved));
    if join.kind == JoinKind::Inner {
        above = residual;
    } else if !residual.is_empty() {
        join.residual = Some(Expr::and(residual));
    }
    *plan = plan.take().filter(above);
    if added != [0, 0] {
        *plan = plan.take().select((0..widths[0] + widths[1]).map(moved));
    }
}

fn extract(predicates: &mut Vec<Expr>, movable: impl Fn(&Expr) -> bool) -> Vec<Expr> {
    predicates.extract_if(.., |predicate| movable(predicate)).collect()
}

/// Whether the value of `expr` is decided by the columns that `allowed` picks.
fn reads_only(expr: &Expr, allowed: impl Fn(usize) -> bool) -> bool {
    expr.is_immutable() && !expr.any(&|node| node.as_column().is_some_and(|c| !allowed(c)))
}
