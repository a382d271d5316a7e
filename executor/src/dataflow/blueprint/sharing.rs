//! Computes once a part of a plan that occurs several times, as a WITH query that is read twice does.
//!
//! Only parts that keep state are shared: any other costs little more than passing its rows on.
//! Sharing decides how many operators there are, so these rules are part of the data format.

use freshet_plan::Plan;
use freshet_types::Result;

use super::{Builder, Flow};
use crate::dataflow::fragment::Inlets;

/// A part of a plan that occurs more than once.
pub(super) struct Repeated<'a> {
    plan: &'a Plan,
    /// Those of its output, once it has been built.
    placements: Option<Vec<Vec<usize>>>,
}

/// The largest parts of `plan` that occur more than once.
pub(super) fn repeated(plan: &Plan) -> Vec<Repeated<'_>> {
    let (mut waiting, mut met, mut found) = (vec![plan], Vec::new(), Vec::<Repeated>::new());
    while let Some(plan) = waiting.pop() {
        if keeps_state(plan) {
            if met.contains(&plan) && is_immutable(plan) {
                if found.iter().all(|other| other.plan != plan) {
                    found.push(Repeated { plan, placements: None });
                }
                continue;
            }
            met.push(plan);
        }
        waiting.extend(plan.inputs());
    }
    found
}

fn keeps_state(plan: &Plan) -> bool {
    use Plan::{Clock, Filter, Project, ProjectSet, Scan, Union, Values};
    let is_leaf = matches!(plan, Scan(_) | Values { .. } | Clock(_));
    !is_leaf && !matches!(plan, Filter { .. } | Project { .. } | ProjectSet { .. } | Union(_))
}

/// Two calls of `random()` are not one, however alike they look.
fn is_immutable(plan: &Plan) -> bool {
    let mut is_immutable = true;
    plan.clone().visit_expressions(&mut |expr| is_immutable &= expr.is_immutable());
    is_immutable
}

impl Builder<'_> {
    /// The same rows twice, in the same order. The first must be to the left of the second.
    pub(super) fn fork(&mut self, flow: Flow) -> [Flow; 2] {
        let number = self.repeated.len() + self.forks;
        self.forks += 1;
        [Some(Box::new(flow.routed(&[], true))), None]
            .map(|it| Flow::new(Inlets::Shared(number, it)))
    }

    /// The rows of `plan`, from its earlier occurrence if there is one.
    pub(super) fn build(&mut self, plan: &Plan) -> Result<Flow> {
        let Some(number) = self.repeated.iter().position(|it| it.plan == plan) else {
            return self.build_anew(plan);
        };
        let (first, placements) = match self.repeated[number].placements.clone() {
            Some(placements) => (None, placements),
            None => {
                let flow = self.build_anew(plan)?;
                let placements = flow.placements.clone();
                self.repeated[number].placements = Some(placements.clone());
                (Some(Box::new(flow.routed(&[], true))), placements)
            }
        };
        Ok(Flow { placements, ..Flow::new(Inlets::Shared(number, first)) })
    }
}
