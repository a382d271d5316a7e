//! Merges adjacent unions, and adjacent projections, dropping those that change nothing.
//!
//! Each projection packs a row. Two stay apart only if merging would compute something costly
//! twice, lose a call that has an effect, or nest too deeply.

use freshet_expr::Expr;

use super::inline;
use crate::Plan;

/// Merging adds depths up, and everything that walks an expression recurses.
const MAX_MERGED_DEPTH: usize = 64;

pub(super) fn run(plan: &mut Plan) {
    plan.rewrite(&mut |plan| {
        if let Plan::Union(inputs) = plan {
            let branches = |input| if let Plan::Union(inner) = input { inner } else { vec![input] };
            *inputs = inputs.drain(..).flat_map(branches).collect();
        }
        let Plan::Project { input, outputs } = plan else { return };
        while let Plan::Project { input: below, outputs: inner } = &mut **input
            && may_merge(outputs, inner)
        {
            outputs.iter_mut().for_each(|output| output.substitute_columns(inner));
            **input = below.take();
        }
        if outputs.iter().map(Expr::as_column).eq((0..input.width()).map(Some)) {
            *plan = input.take();
        }
    });
}

fn may_merge(outer: &[Expr], inner: &[Expr]) -> bool {
    let mut uses = vec![0; inner.len()];
    outer.iter().for_each(|output| output.visit_columns(|column| uses[column] += 1));
    if inner.iter().zip(&uses).any(|(output, &uses)| uses == 0 && inline::has_effect(output)) {
        return false;
    }
    let depths: Vec<usize> = inner.iter().map(Expr::depth).collect();
    outer.iter().all(|output| {
        let (nodes, depth) = (inline::nodes(output), output.depth());
        output.columns().into_iter().all(|column| {
            let is_shallow =
                depth == 1 || depths[column] == 1 || depth + depths[column] <= MAX_MERGED_DEPTH;
            is_shallow && (uses[column] == 1 || inline::may_copy(&inner[column], nodes))
        })
    })
}
