//! Orders inner joins so that no cross product is formed where an equality could avoid it.
//!
//! There are no statistics, so the written order is kept otherwise: the next relation is the
//! first that an equality ties to those already joined.

use std::collections::BTreeSet;

use freshet_expr::Expr;

use crate::{JoinKind, Plan};

pub(super) fn run(plan: &mut Plan) {
    if !is_cluster(plan) {
        return plan.inputs_mut().into_iter().for_each(run);
    }
    let mut cluster = Cluster::default();
    cluster.absorb(plan.take());
    cluster.relations.iter_mut().for_each(run);
    *plan = cluster.into_plan();
}

fn is_cluster(plan: &Plan) -> bool {
    match plan {
        Plan::Join(join) => join.kind == JoinKind::Inner && join.keys.is_empty(),
        Plan::Filter { input, .. } => is_cluster(input),
        _ => false,
    }
}

/// Adjacent inner joins and their filters, as a product of relations and its conditions.
#[derive(Default)]
struct Cluster {
    relations: Vec<Plan>,
    /// The relation that each column of the product comes from.
    owners: Vec<usize>,
    conditions: Vec<Expr>,
}

impl Cluster {
    fn absorb(&mut self, plan: Plan) {
        let start = self.owners.len();
        let condition = match (is_cluster(&plan), plan) {
            (true, Plan::Filter { input, predicate }) => {
                self.absorb(*input);
                Some(predicate)
            }
            (true, Plan::Join(join)) => {
                self.absorb(*join.left);
                self.absorb(*join.right);
                join.residual
            }
            (_, relation) => {
                self.owners.resize(start + relation.width(), self.relations.len());
                self.relations.push(relation);
                None
            }
        };
        if let Some(mut condition) = condition {
            condition.remap_columns(|column| start + column);
            self.conditions.extend(condition.into_conjuncts());
        }
    }

    fn order(&self) -> Vec<usize> {
        let reads = |side: &Expr| -> BTreeSet<usize> {
            side.columns().into_iter().map(|column| self.owners[column]).collect()
        };
        let equalities = self.conditions.iter().filter_map(Expr::as_equality);
        let ties: Vec<_> = equalities
            .flat_map(|(a, b)| [(reads(a), reads(b)), (reads(b), reads(a))])
            .filter(|(from, to)| !from.is_empty() && to.len() == 1)
            .collect();
        let mut order = Vec::new();
        let mut waiting: BTreeSet<usize> = (0..self.relations.len()).collect();
        while let Some(&first) = waiting.first() {
            let ready = ties.iter().filter(|(from, _)| from.is_disjoint(&waiting));
            let tied = ready.flat_map(|(_, to)| to).filter(|to| waiting.contains(to)).min();
            let next = tied.copied().unwrap_or(first);
            waiting.remove(&next);
            order.push(next);
        }
        order
    }

    /// A chain of products in the chosen order, with the columns put back in the written one.
    fn into_plan(mut self) -> Plan {
        let order = self.order();
        let mut moved_to = vec![0; self.owners.len()];
        let columns = order.iter().flat_map(|relation| {
            let first = self.owners.partition_point(|owner| owner < relation);
            first..self.owners.partition_point(|owner| owner <= relation)
        });
        columns.enumerate().for_each(|(new, old)| moved_to[old] = new);
        for condition in &mut self.conditions {
            condition.remap_columns(|column| moved_to[column]);
        }
        let relations = order.iter().map(|&relation| self.relations[relation].take());
        let product = relations.reduce(|left, right| left.join(JoinKind::Inner, right, None));
        product.expect("a cluster holds a join").filter(self.conditions).select(moved_to)
    }
}
