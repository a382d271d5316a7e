//! The fragments of a difference between two versions of a view.

use freshet_catalog::Difference;
use freshet_plan::Plan;
use freshet_types::Result;

use super::{Builder, Flow};
use crate::dataflow::fragment::Input;
use crate::operators::difference::Differ;

impl Builder<'_> {
    /// `plan` gives the new version's rows, in a union with the old one's until the takeover.
    pub(super) fn difference(&mut self, difference: &Difference, plan: &Plan) -> Result<Flow> {
        let sides = if let Plan::Union(sides) = plan { sides } else { std::slice::from_ref(plan) };
        let mut inlets = vec![Flow::of_input(Input::Acks).routed(&[], false)];
        for side in sides {
            inlets.push(self.build(side)?.routed(&[], false));
        }
        let mut flow = Flow::after(inlets);
        flow.add(Differ::new(difference, self.setup));
        self.name(&mut flow, "Keep the Difference".to_owned());
        Ok(flow)
    }
}
