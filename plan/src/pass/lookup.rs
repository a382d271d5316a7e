//! Tells a scan which leading columns of its key the filter above it fixes.

use freshet_expr::Expr;

use crate::Plan;

pub(super) fn run(plan: &mut Plan) {
    plan.rewrite(&mut |plan| {
        let Plan::Filter { input, predicate } = plan else { return };
        let Plan::Scan(scan) = &mut **input else { return };
        let conjuncts = match &*predicate {
            Expr::And(conjuncts) => conjuncts.as_slice(),
            only => std::slice::from_ref(only),
        };
        let value_of = |key: &usize| {
            let mut fixed = conjuncts.iter().filter_map(fixed_column);
            fixed.find(|(column, _)| column == key).map(|(_, value)| value.clone())
        };
        scan.lookup = scan.key.iter().map_while(value_of).collect();
    });
}

/// The column and the value, if `predicate` equates a column with what is the same for every row.
pub(super) fn fixed_column(predicate: &Expr) -> Option<(usize, &Expr)> {
    let (a, b) = predicate.as_equality()?;
    [(a, b), (b, a)].into_iter().find_map(|(column, value)| {
        let column = column.as_column()?;
        (value.columns().is_empty() && value.is_immutable()).then_some((column, value))
    })
}
