//! Constant folding.
//!
//! Folding never raises an error. A constant subexpression that fails is left in place, to fail
//! for the rows that reach it, if any do. So is one whose value is far larger than what was
//! written, so that a plan stays in proportion to its statement.

use freshet_types::{DataType, Datum, Row};

use crate::{Expr, OnError, evaluate};

/// A folded value may take this much, plus a multiple of the constants that it was computed from.
const MAX_FREE_BYTES: usize = 1 << 10;
const MAX_GROWTH: usize = 4;

impl Expr {
    /// Computes what depends on no column, and drops the branches that no row can take.
    pub fn fold_constants(&mut self) {
        fold_tree(self);
    }
}

/// Gives the size of the constants that were in the tree before.
fn fold_tree(node: &mut Expr) -> usize {
    if let Expr::Constant { value, .. } = node {
        return value.len();
    }
    let written_bytes: usize = node.children_mut().map(fold_tree).sum();
    if let Some(folded) = fold(node, MAX_FREE_BYTES + MAX_GROWTH * written_bytes) {
        *node = folded;
    }
    written_bytes
}

/// Simplifies a node whose children are folded, in place or by giving its replacement.
fn fold(node: &mut Expr, most_bytes: usize) -> Option<Expr> {
    let data_type = node.data_type().clone();
    match node {
        Expr::Column { .. }
        | Expr::Constant { .. }
        | Expr::Parameter { .. }
        | Expr::Outer { .. } => None,
        Expr::Call { function, .. } if function.0.volatile => None,
        Expr::Call { function, arguments, .. }
            if function.0.strict && arguments.iter().any(is_null) =>
        {
            Some(Expr::null(data_type))
        }
        Expr::Call { .. } | Expr::Cast { .. } => compute(node, data_type, most_bytes),
        Expr::Case { branches, otherwise } => {
            branches.retain(|(condition, _)| !is_null(condition) && !is(condition, false));
            if let Some(certain) = branches.iter().position(|(condition, _)| is(condition, true)) {
                **otherwise = branches.drain(certain..).next()?.1;
            }
            branches.is_empty().then(|| std::mem::replace(&mut **otherwise, Expr::null(data_type)))
        }
        Expr::Coalesce(operands) => {
            operands.retain(|operand| !is_null(operand));
            if let Some(last) = operands.iter().position(|operand| operand.as_constant().is_some())
            {
                operands.truncate(last + 1);
            }
            (operands.len() <= 1).then(|| operands.pop().unwrap_or_else(|| Expr::null(data_type)))
        }
        Expr::And(operands) => {
            Some(decide(operands, false).unwrap_or_else(|| Expr::and(operands.drain(..))))
        }
        Expr::Or(operands) => {
            Some(decide(operands, true).unwrap_or_else(|| Expr::or(operands.drain(..))))
        }
    }
}

fn compute(node: &Expr, data_type: DataType, most_bytes: usize) -> Option<Expr> {
    if !node.children().all(|child| child.as_constant().is_some()) {
        return None;
    }
    let mut value = Vec::new();
    evaluate(std::slice::from_ref(node), &mut value, &mut OnError::Raise).ok()?;
    (value.len() <= most_bytes).then_some(Expr::Constant { value: Row(value), data_type })
}

/// Drops the operands of an AND or OR that cannot matter, and gives its value if that is certain.
fn decide(operands: &mut Vec<Expr>, decided_by: bool) -> Option<Expr> {
    operands.retain(|operand| !is(operand, !decided_by));
    if operands.iter().any(|operand| is(operand, decided_by)) {
        return Some(Expr::boolean(decided_by));
    }
    (!operands.is_empty() && operands.iter().all(is_null)).then(|| Expr::null(DataType::Bool))
}

fn is_null(expr: &Expr) -> bool {
    expr.as_constant() == Some(Datum::Null)
}

fn is(expr: &Expr, value: bool) -> bool {
    expr.as_constant() == Some(Datum::Bool(value))
}
