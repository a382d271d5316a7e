//! Constant folding. A constant that fails stays as it is, to fail only if a row reaches it.

use freshet_expr::Expr;

use crate::Plan;

pub(super) fn run(plan: &mut Plan) {
    plan.visit_expressions(&mut Expr::fold_constants);
    plan.rewrite(&mut |plan| match plan {
        Plan::Filter { input, predicate } if *predicate == Expr::boolean(true) => {
            *plan = input.take();
        }
        Plan::Join(join) => _ = join.residual.take_if(|residual| *residual == Expr::boolean(true)),
        _ => {}
    });
}

/// Spares a query the input of a filter that no row passes. A view still depends on that input.
pub(super) fn drop_unread(plan: &mut Plan) {
    plan.rewrite(&mut |plan| {
        if matches!(plan, Plan::Filter { predicate, .. } if *predicate == Expr::boolean(false)) {
            *plan = Plan::Values { rows: Vec::new(), types: plan.types() };
        }
    });
}
