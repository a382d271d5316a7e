//! Moves each predicate as close to the scans as it may go.
//!
//! Predicates that end up together keep their order, inner ones first. As in PostgreSQL, one that
//! moves below a join is tested on rows that have no partner, and may raise an error for them.

mod join;
mod rank;

use freshet_expr::Expr;

use super::{inline, predicate};
use crate::edit::{is_correlated, reads_only, remapped, substituted};
use crate::{
    Aggregate, Apply, ApplyKind, AsOfJoin, CLOCK_PARAMETER, Plan, TemporalJoin, TopN, Window,
};

/// A larger predicate is not copied into each branch of a union.
const MAX_COPIED_NODES: usize = 256;

/// Which run of the pass this is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// Predicates on a subquery's arguments stay where decorrelation can easily reach them.
    Early,
    /// Everything moves, and what could be derived again and again is derived once.
    Last,
}

pub(super) fn run(plan: &mut Plan, stage: Stage) {
    stage.push(plan, Vec::new());
}

impl Stage {
    /// Makes `plan` give only its rows that satisfy `predicates`.
    fn push(self, plan: &mut Plan, mut predicates: Vec<Expr>) {
        while let Plan::Filter { input, predicate } = plan {
            let own = std::mem::replace(predicate, Expr::boolean(true));
            predicates.splice(..0, predicate::split(own));
            *plan = input.take();
        }
        match plan {
            Plan::Join(_) => return self.push_into_join(plan, predicates),
            Plan::Union(inputs) => {
                let below = extract(&mut predicates, |predicate| {
                    self.may_bury(predicate) && inline::nodes(predicate) <= MAX_COPIED_NODES
                });
                inputs.iter_mut().for_each(|input| self.push(input, below.clone()));
            }
            Plan::With { value, body, .. } => {
                self.push(value, Vec::new());
                self.push(body, extract(&mut predicates, |predicate| self.may_bury(predicate)));
            }
            _ => {
                let mut below = self.pass_through(plan, &mut predicates);
                if self == Stage::Last {
                    rank::limit_window(plan, &mut predicates);
                }
                for input in plan.inputs_mut() {
                    self.push(input, std::mem::take(&mut below));
                }
            }
        }
        *plan = plan.take().filter(predicates);
    }

    /// Takes the predicates that may be tested on the first input instead, in terms of its columns.
    fn pass_through(self, plan: &mut Plan, predicates: &mut Vec<Expr>) -> Vec<Expr> {
        let is_for_whole_groups = |predicate: &Expr, is_grouped: &dyn Fn(usize) -> bool| {
            self.may_bury(predicate)
                && reads_only(predicate, is_grouped)
                && predicate::respects_equality(predicate)
        };
        match plan {
            Plan::Project { outputs, .. } => self.through_projection(outputs, predicates),
            // Without grouping columns there is a row even when the input is empty.
            Plan::Aggregate(Aggregate { group, .. }) if !group.is_empty() => {
                let below = extract(predicates, |p| is_for_whole_groups(p, &|c| c < group.len()));
                below.into_iter().map(|predicate| remapped(predicate, |c| group[c])).collect()
            }
            Plan::TopN(TopN { partition, .. }) | Plan::Window(Window { partition, .. }) => {
                extract(predicates, |p| is_for_whole_groups(p, &|c| partition.contains(&c)))
            }
            // Below, a condition on the clock would put off the look-up until a row meets it.
            Plan::TemporalJoin(TemporalJoin { input, .. }) => {
                let width = input.width();
                let is_clock =
                    |node: &Expr| matches!(node, Expr::Parameter { index: CLOCK_PARAMETER, .. });
                extract(predicates, |p| {
                    self.may_bury(p) && reads_only(p, |c| c < width) && !p.any(&is_clock)
                })
            }
            Plan::ProjectSet { input, .. } | Plan::AsOfJoin(AsOfJoin { left: input, .. }) => {
                let width = input.width();
                extract(predicates, |p| self.may_bury(p) && reads_only(p, |c| c < width))
            }
            Plan::Apply(apply) => through_apply(apply, predicates),
            Plan::Sort { .. } => std::mem::take(predicates),
            _ => Vec::new(),
        }
    }

    /// Whether `predicate` may move below an operator that it would be hard to lift it out of.
    fn may_bury(self, predicate: &Expr) -> bool {
        predicate.is_immutable() && (self == Stage::Last || !is_correlated(predicate))
    }

    fn through_projection(self, outputs: &[Expr], predicates: &mut Vec<Expr>) -> Vec<Expr> {
        // A predicate that stays may be what keeps a later one from failing.
        let mut any_stays = false;
        let below = extract(predicates, |predicate| {
            let nodes = inline::nodes(predicate);
            let may_copy =
                |c: usize| inline::may_copy(&outputs[c], nodes) && self.may_bury(&outputs[c]);
            let moves = reads_only(predicate, may_copy) && !(any_stays && predicate.can_fail());
            any_stays |= !moves;
            moves
        });
        below.into_iter().flat_map(|below| predicate::split(substituted(below, outputs))).collect()
    }
}

fn through_apply(apply: &mut Apply, predicates: &mut Vec<Expr>) -> Vec<Expr> {
    let width = apply.left.width();
    let below = extract(predicates, |predicate| reads_only(predicate, |column| column < width));
    if let Some(guard) = apply.guard.take() {
        let mut guards = predicate::split(guard);
        if guards.len() <= predicate::MAX_COMPARED_CONJUNCTS {
            guards.retain(|guard| !below.contains(guard));
        }
        apply.guard = predicate::residual(guards);
    }
    match apply.kind {
        // The rows for which ANY is NULL are dropped with those for which it is false.
        ApplyKind::Any if predicates.iter().any(|p| p.as_column() == Some(width)) => {
            let test = apply.right.columns();
            *apply.right = apply.right.take().filter(test);
            apply.kind = ApplyKind::Exists;
        }
        ApplyKind::Left if predicates.iter().any(|p| p.rejects_nulls(&|c| c >= width)) => {
            apply.kind = ApplyKind::Inner;
        }
        _ => {}
    }
    below
}

fn extract(predicates: &mut Vec<Expr>, mut movable: impl FnMut(&Expr) -> bool) -> Vec<Expr> {
    predicates.extract_if(.., |predicate| movable(predicate)).collect()
}
