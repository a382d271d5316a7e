//! The last fragments of a view, which store its rows.

use freshet_catalog::Object;
use freshet_plan::Plan;

use super::{Builder, Flow};
use crate::connect::{self, Upkeep};
use crate::operators::Materializer;
use crate::operators::sequence::{Announcer, Sequencer};
use crate::operators::sink_log::Discarder;
use crate::placement::Distribution;
use crate::placement::routing::{is_subset, placements};
use crate::state::layout;

impl Builder<'_> {
    /// `flow` gives the rows of the view's `plan`.
    pub(super) fn store(&mut self, mut flow: Flow, view: &Object, plan: &Plan) -> Flow {
        let (key, upkeep) = (&view.relation.key, connect::upkeep(view, self.catalog));
        if upkeep == Upkeep::Discarded {
            flow.add_named("Discard", Discarder);
            return flow;
        }
        let distribution = Distribution::of(view);
        self.setup.spaces.locate_rows(distribution.locator());
        // A stored row may refer to a list only if any cluster would have both on one node.
        if !placements(plan).contains(&distribution.columns) {
            flow.resolve_lists();
        }
        // A retraction must meet its insertion. Without retractions, rows are stored where they are.
        let is_whole = plan.append_only() || flow.is_placed_by(|by| is_subset(by, key));
        if !flow.lists.to_vec().is_empty() {
            // Any earlier operator's lists were read on their way to the last that writes some.
            flow.fragment.operators.iter_mut().rev().any(|operator| operator.keep_lists());
        } else if !is_whole {
            flow =
                flow.placed_by(if self.setup.is_clustered() { &distribution.columns } else { key });
        } else if self.setup.is_clustered()
            && upkeep == Upkeep::Stored
            && !flow.is_placed_by(|by| by == distribution.columns)
        {
            return self.store_elsewhere(flow, view, plan, &distribution.columns);
        }
        if upkeep == Upkeep::Stored {
            flow.materialize(
                view,
                Materializer::new(layout::rows(view.id), key.clone(), self.setup),
            );
        }
        flow
    }

    /// For rows whose changes are whole on each worker, but which belong where `columns` say.
    fn store_elsewhere(
        &mut self,
        mut flow: Flow,
        view: &Object,
        plan: &Plan,
        columns: &[usize],
    ) -> Flow {
        flow.add_named("Put in Order", Sequencer::new(plan.append_only()));
        let [mut announced, sent] = self.fork(flow);
        announced.add_named("Pass On", Announcer);
        let mut stored = sent.placed_by(&Vec::from_iter(columns.iter().map(|column| column + 1)));
        let (space, key) = (layout::rows(view.id), view.relation.key.clone());
        stored.materialize(view, Materializer::after_sequencer(space, key, self.setup));
        Flow::after([announced.fragment, stored.fragment])
    }
}

impl Flow {
    fn materialize(&mut self, view: &Object, materializer: Materializer) {
        self.add(materializer);
        self.name(format!("Materialize {}", view.name), [layout::rows(view.id)]);
    }
}
