//! The fragments of an aggregate: its rows are combined where they are, exchanged, and grouped.

use freshet_plan::Aggregate;
use freshet_types::Result;

use super::{Builder, Flow};
use crate::operators::Expander;
use crate::operators::aggregate::{Aggregator, Combiner, Slices};
use crate::operators::close::Share;
use crate::placement::routing;

const COMBINE: &str = "Combine on each worker";

impl Builder<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate, closes: bool) -> Result<Flow> {
        let group = &aggregate.group;
        let route = self.setup.is_clustered().then(|| routing::of_aggregate(aggregate));
        let (flow, is_combined) = self.combined(aggregate, route.as_deref())?;
        let mut flow = match &route {
            Some(route) => flow.routed_to_group(route, group),
            None => flow.grouped_by(group),
        };
        flow.move_columns(|at| group.iter().position(|&column| column == at));
        let mut aggregator = if closes {
            let share = Share::new(flow.placements[0].clone(), self.setup);
            Aggregator::closing(aggregate, share, self.setup)
        } else {
            Aggregator::new(aggregate, self.setup)
        };
        if is_combined {
            aggregator.take_partials(aggregate.input.width());
        }
        flow.lists = aggregator.list_columns();
        flow.add(aggregator);
        Ok(flow)
    }

    /// The aggregate's input, and whether that has been through a [`Combiner`]. A cluster will
    /// exchange it by `route`.
    fn combined(&mut self, aggregate: &Aggregate, route: Option<&[usize]>) -> Result<(Flow, bool)> {
        if let Some(slices) = Slices::of(aggregate) {
            let mut flow = self.build(&slices.input)?;
            flow.resolve_lists();
            flow.add_named(COMBINE, slices.combiner);
            if !slices.route.is_empty() && !flow.is_grouped_by(&slices.route) {
                flow = flow.placed_by(&slices.route);
                flow.add_named(COMBINE, slices.recombiner);
            }
            flow.add_named("Expand into windows", Expander::new(&[slices.series], self.setup));
            flow.map(&slices.projection);
            return Ok((flow, true));
        }
        let mut flow = self.build(&aggregate.input)?;
        flow.resolve_lists();
        let is_exchanged = match route {
            Some(route) => !flow.is_placed_by(|by| by == route),
            None => self.setup.workers > 1 && !flow.is_grouped_by(&aggregate.group),
        };
        let combines = is_exchanged && Combiner::suits(aggregate);
        if combines {
            flow.add_named(COMBINE, Combiner::new(aggregate));
        }
        Ok((flow, combines))
    }
}
