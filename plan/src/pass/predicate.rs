//! The shapes of predicates, and the form in which filters are best moved.
//!
//! A filter does not tell false from NULL, so the rewrites here need not either.

use freshet_expr::{Comparison, Expr};
use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Datum};

/// Comparing conjuncts with each other takes quadratic time, so longer lists are left alone.
pub(super) const MAX_COMPARED_CONJUNCTS: usize = 64;

/// The operands of an AND, or else the expression alone.
pub(super) fn conjuncts(predicate: &Expr) -> &[Expr] {
    match predicate {
        Expr::And(operands) => operands,
        only => std::slice::from_ref(only),
    }
}

/// The conjuncts of a join's residual.
pub(super) fn conditions(residual: &Option<Expr>) -> &[Expr] {
    residual.as_ref().map_or(&[], conjuncts)
}

/// The residual that holds these conjuncts.
pub(super) fn residual(conditions: Vec<Expr>) -> Option<Expr> {
    (!conditions.is_empty()).then(|| Expr::and(conditions))
}

/// The two sides of `=` or of IS NOT DISTINCT FROM: what a hash join can test.
pub(super) fn equated(predicate: &Expr) -> Option<[&Expr; 2]> {
    predicate.as_equality().or_else(|| predicate.as_null_safe_equality()).map(Into::into)
}

/// An inequality, read from the left and from the right.
pub(crate) fn compared(predicate: &Expr) -> impl Iterator<Item = (&Expr, Comparison, &Expr)> {
    predicate.as_comparison().into_iter().flat_map(|(a, comparison, b)| {
        let mirrored = match comparison {
            Comparison::Less => Comparison::Greater,
            Comparison::LessOrEqual => Comparison::GreaterOrEqual,
            Comparison::Greater => Comparison::Less,
            Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        };
        [(a, comparison, b), (b, mirrored, a)]
    })
}

/// A call with one of its operands replaced by another that is packed alike.
pub(super) fn with_operand(mut call: Expr, position: usize, operand: Expr) -> Expr {
    *call.children_mut().nth(position).expect("the call has that operand") = operand;
    call
}

/// The operands, if `expr` calls the function or operator of this name.
pub(super) fn operands<'e>(expr: &'e Expr, name: &str) -> Option<&'e [Expr]> {
    match expr {
        Expr::Call { function, arguments, .. } if function.name() == name => Some(arguments),
        _ => None,
    }
}

/// `a IS NOT DISTINCT FROM b`, for two values of one type that has an equality.
pub(super) fn same(a: Expr, b: Expr) -> Expr {
    Expr::operator("IS NOT DISTINCT FROM", vec![a, b], &TimeZone::UTC)
        .expect("a type that identifies rows has an equality")
}

/// Whether equal values of this type are identical. 1.0 and 1.00 are not, nor 1 day and 24 hours.
pub(super) fn has_one_spelling(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Bool | Int2 | Int4 | Int8 | Text | Varchar | Bytea | Uuid)
        || matches!(data_type, Date | Time | Timestamp | Timestamptz)
}

/// Whether `predicate` gives one answer for all rows that are equal in the columns it reads.
pub(super) fn respects_equality(predicate: &Expr) -> bool {
    let is_comparison = equated(predicate).is_some() || predicate.as_comparison().is_some();
    match predicate {
        Expr::Column { data_type, .. } => has_one_spelling(data_type),
        _ => predicate.children().all(|child| {
            (is_comparison && child.as_column().is_some()) || respects_equality(child)
        }),
    }
}

/// Splits a filter into as many conjuncts as it can.
pub(super) fn split(predicate: Expr) -> Vec<Expr> {
    lower_negations(predicate, false).into_conjuncts().into_iter().flat_map(factor).collect()
}

/// Moves each NOT below the ANDs and ORs, among which NULL then counts as false.
fn lower_negations(mut expr: Expr, negated: bool) -> Expr {
    let is_and = matches!(expr, Expr::And(_)) != negated;
    match &mut expr {
        Expr::And(operands) | Expr::Or(operands) => {
            let lowered = operands.drain(..).map(|operand| lower_negations(operand, negated));
            let mut lowered: Vec<Expr> = lowered.collect();
            lowered.retain(|operand| operand.as_constant() != Some(Datum::Bool(is_and)));
            match lowered.iter().any(|operand| operand.as_constant().is_some()) {
                true => Expr::boolean(!is_and),
                false if is_and => Expr::and(lowered),
                false => Expr::or(lowered),
            }
        }
        Expr::Constant { .. } => Expr::boolean(expr.as_constant() == Some(Datum::Bool(!negated))),
        Expr::Call { function, arguments, zone, .. } => match (function.name(), negated) {
            ("NOT", _) => lower_negations(arguments.remove(0), !negated),
            ("IS TRUE", false) | ("IS NOT TRUE", true) => {
                lower_negations(arguments.remove(0), false)
            }
            ("<>", true) if zone.is_none() => {
                Expr::operator("=", arguments.clone(), &TimeZone::UTC).unwrap_or(expr.negate())
            }
            (_, true) => expr.negate(),
            (_, false) => expr,
        },
        _ if negated => expr.negate(),
        _ => expr,
    }
}

/// Turns `(a AND b) OR (a AND c)` into `a` and `b OR c`.
fn factor(predicate: Expr) -> Vec<Expr> {
    let Expr::Or(arms) = predicate else { return vec![predicate] };
    let is_common = |candidate: &&Expr| {
        // What stands before a conjunct may be what keeps it from failing.
        let is_safe = |arm: &Expr| !candidate.can_fail() || conjuncts(arm)[0] == **candidate;
        arms.iter().all(|arm| conjuncts(arm).contains(candidate) && is_safe(arm))
            && candidate.is_immutable()
    };
    let candidates = conjuncts(&arms[0]).iter().take(MAX_COMPARED_CONJUNCTS);
    let mut common: Vec<Expr> = candidates.filter(is_common).cloned().collect();
    if common.is_empty() {
        return vec![Expr::Or(arms)];
    }
    let rest =
        |arm: Expr| Expr::and(arm.into_conjuncts().into_iter().filter(|c| !common.contains(c)));
    let rests: Vec<Expr> = arms.into_iter().map(rest).collect();
    if !rests.contains(&Expr::boolean(true)) {
        common.push(Expr::or(rests));
    }
    common
}
