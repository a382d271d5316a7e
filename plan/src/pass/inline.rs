//! When an expression may take the place of a reference to it.
//!
//! Copies cost time for each row, and copies of copies grow exponentially with the nesting of
//! subqueries. So only leaves are copied freely.

use freshet_expr::Expr;

const MAX_LEAF_BYTES: usize = 64;
const MAX_CHEAP_NODES: usize = 5;
/// An expression of more nodes takes no further copies.
const MAX_HOST_NODES: usize = 64;

/// Whether a copy of `expr` may stand in `host` while `expr` is also computed elsewhere.
pub(super) fn may_copy(expr: &Expr, host_nodes: usize) -> bool {
    is_leaf(expr) || (host_nodes <= MAX_HOST_NODES && is_cheap(expr))
}

pub(super) fn nodes(expr: &Expr) -> usize {
    1 + expr.children().map(nodes).sum::<usize>()
}

/// Whether it may take a lock or change a setting, and so must run even if nothing reads it.
pub(super) fn has_effect(expr: &Expr) -> bool {
    expr.any(&|node| node.needs_environment() && !node.is_immutable())
}

fn is_leaf(expr: &Expr) -> bool {
    match expr {
        Expr::Column { .. } | Expr::Parameter { .. } | Expr::Outer { .. } => true,
        Expr::Constant { value, .. } => value.0.len() <= MAX_LEAF_BYTES,
        _ => false,
    }
}

/// A few operations on values of fixed size.
fn is_cheap(expr: &Expr) -> bool {
    nodes(expr) <= MAX_CHEAP_NODES
        && expr.is_immutable()
        && !expr.any(&|node| node.data_type().size() < 0)
}
