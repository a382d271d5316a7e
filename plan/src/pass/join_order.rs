//! Orders inner joins so that no cross product is formed where an equality could avoid it.
//!
//! There are no statistics, so the written order is kept otherwise: the next relation is the first
//! that an equality ties to those already joined. When there is none, another group is begun, and
//! the groups are joined last.

use std::collections::{BTreeMap, BTreeSet};

use freshet_expr::Expr;

use super::inline;
use super::predicate::{self, equated};
use crate::edit::{remapped, substituted};
use crate::{Join, JoinKind, Plan};

/// A projection with a larger expression keeps the joins below it apart from those above.
const MAX_LIFTED_NODES: usize = 32;

pub(super) fn run(plan: &mut Plan) {
    if matches!(plan, Plan::Project { .. }) || !is_cluster(plan, true) {
        return plan.inputs_mut().into_iter().for_each(run);
    }
    let mut cluster = Cluster::default();
    let outputs = cluster.absorb(plan.take(), true);
    cluster.relations.iter_mut().for_each(run);
    *plan = cluster.into_plan(outputs);
}

/// Whether there is an inner join below filters and projections that may all move above it.
///
/// A projection that computes something moves only if that may remove a product, and then no
/// second one below it does, which bounds the growth of expressions.
fn is_cluster(plan: &Plan, may_compute: bool) -> bool {
    match plan {
        Plan::Join(Join { kind: JoinKind::Inner, residual, .. }) => {
            residual.iter().all(Expr::is_immutable)
        }
        Plan::Filter { input, predicate } => {
            predicate.is_immutable() && is_cluster(input, may_compute)
        }
        Plan::Project { input, outputs } if !computes(outputs) => is_cluster(input, may_compute),
        Plan::Project { input, outputs } => {
            let is_small = |output| inline::nodes(output) <= MAX_LIFTED_NODES;
            may_compute
                && outputs.iter().all(|output| is_small(output) && output.is_immutable())
                && is_cluster(input, false)
                && has_product(input)
        }
        _ => false,
    }
}

fn computes(outputs: &[Expr]) -> bool {
    outputs.iter().any(|output| output.as_column().is_none())
}

fn has_product(plan: &Plan) -> bool {
    let is_product = matches!(plan, Plan::Join(Join { residual: None, .. }));
    is_cluster(plan, false) && (is_product || plan.inputs().into_iter().any(has_product))
}

type Relations = BTreeSet<usize>;
/// For each relation that is not yet joined, the part that it will be joined with.
type Waiting = BTreeMap<usize, usize>;

/// Adjacent inner joins and their filters, as a product of relations and its conditions.
#[derive(Default)]
struct Cluster {
    relations: Vec<Plan>,
    /// The relation that each column of the product comes from.
    owners: Vec<usize>,
    conditions: Vec<Expr>,
}

/// The relations that a cluster's conditions read.
struct Ties {
    /// Those of one operand of an equality and those of the other, both ways round.
    equalities: Vec<(Relations, Relations)>,
    conditions: Vec<Relations>,
}

impl Ties {
    /// The first of the waiting parts that an equality ties to the joined relations.
    fn by_equality(&self, joined: &Relations, waiting: &Waiting) -> Option<usize> {
        let ready = self.equalities.iter().filter(|(from, _)| from.is_subset(joined));
        let parts = ready.filter_map(|(_, to)| {
            let part = waiting.get(to.first()?)?;
            to.iter().all(|relation| waiting.get(relation) == Some(part)).then_some(*part)
        });
        parts.min()
    }

    fn by_any_condition(&self, joined: &Relations, waiting: &Waiting) -> Option<usize> {
        let ready = self.conditions.iter().filter(|read| !read.is_disjoint(joined));
        ready.flatten().filter_map(|relation| waiting.get(relation)).min().copied()
    }
}

impl Cluster {
    /// Returns the columns of `plan` as expressions over the product.
    fn absorb(&mut self, plan: Plan, may_compute: bool) -> Vec<Expr> {
        let (outputs, condition) = match (is_cluster(&plan, may_compute), plan) {
            (true, Plan::Filter { input, predicate }) => {
                (self.absorb(*input, may_compute), Some(predicate))
            }
            (true, Plan::Project { input, outputs }) => {
                let below = self.absorb(*input, may_compute && !computes(&outputs));
                (outputs.into_iter().map(|output| substituted(output, &below)).collect(), None)
            }
            (true, Plan::Join(join)) => {
                let mut outputs = self.absorb(*join.left, may_compute);
                outputs.extend(self.absorb(*join.right, may_compute));
                (outputs, join.residual)
            }
            (_, relation) => {
                let (start, columns) = (self.owners.len(), relation.columns());
                self.owners.resize(start + columns.len(), self.relations.len());
                self.relations.push(relation);
                (columns.into_iter().map(|own| remapped(own, |c| start + c)).collect(), None)
            }
        };
        if let Some(condition) = condition {
            self.conditions.extend(predicate::split(substituted(condition, &outputs)));
        }
        outputs
    }

    fn ties(&self) -> Ties {
        let reads = |expr: &Expr| -> Relations {
            expr.columns().into_iter().map(|column| self.owners[column]).collect()
        };
        let equalities = self.conditions.iter().filter_map(equated);
        let equalities: BTreeSet<_> = equalities
            .flat_map(|[a, b]| [(reads(a), reads(b)), (reads(b), reads(a))])
            .filter(|(from, to)| !from.is_empty() && !to.is_empty())
            .collect();
        let conditions: BTreeSet<_> = self.conditions.iter().map(reads).collect();
        Ties { equalities: Vec::from_iter(equalities), conditions: Vec::from_iter(conditions) }
    }

    /// The groups in the order in which they are joined, each with its relations in theirs.
    fn order(&self) -> Vec<Vec<usize>> {
        let ties = self.ties();
        let mut waiting: Waiting = (0..self.relations.len()).map(|each| (each, each)).collect();
        let mut groups: Vec<Vec<usize>> = Vec::new();
        while let Some((first, _)) = waiting.pop_first() {
            let (mut group, mut joined) = (vec![first], Relations::from([first]));
            while let Some(next) = ties.by_equality(&joined, &waiting) {
                waiting.remove(&next);
                joined.insert(next);
                group.push(next);
            }
            groups.push(group);
        }

        for (part, group) in groups.iter().enumerate() {
            waiting.extend(group.iter().map(|&relation| (relation, part)));
        }
        let (mut order, mut joined) = (Vec::new(), Relations::new());
        while let Some(&first) = waiting.values().next() {
            let tied = ties.by_equality(&joined, &waiting);
            let next = tied.or_else(|| ties.by_any_condition(&joined, &waiting)).unwrap_or(first);
            waiting.retain(|_, part| *part != next);
            joined.extend(&groups[next]);
            order.push(std::mem::take(&mut groups[next]));
        }
        order
    }

    /// Products in the chosen order, under a filter for pushdown to take apart.
    fn into_plan(mut self, mut outputs: Vec<Expr>) -> Plan {
        let order = self.order();
        let mut moved_to = vec![0; self.owners.len()];
        let columns = order.iter().flatten().flat_map(|relation| {
            let first = self.owners.partition_point(|owner| owner < relation);
            first..self.owners.partition_point(|owner| owner <= relation)
        });
        columns.enumerate().for_each(|(new, old)| moved_to[old] = new);
        for expr in self.conditions.iter_mut().chain(&mut outputs) {
            expr.remap_columns(|column| moved_to[column]);
        }
        let product = |left: Plan, right| left.join(JoinKind::Inner, right, None);
        let groups = order.iter().filter_map(|group| {
            group.iter().map(|&relation| self.relations[relation].take()).reduce(product)
        });
        let joined = groups.reduce(product).expect("a cluster holds a join");
        joined.filter(self.conditions).project(outputs)
    }
}
