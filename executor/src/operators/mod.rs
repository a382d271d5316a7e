//! The relational operators: plain structs that take batches of changes and give batches.
//!
//! They know nothing of timely, and serve views and one-shot queries alike. Within an epoch,
//! changes may reach an operator in any order, even a retraction before its insertion; only the
//! sum of an epoch's changes is promised to be a valid step from one state to the next.

pub mod aggregate;
mod allowance;
pub mod clock;
pub mod close;
mod constants;
mod context;
pub mod departures;
pub mod difference;
mod expand;
mod expiry;
mod join;
pub mod journal;
pub mod lists;
mod map;
mod materialize;
mod net;
pub mod ordered;
pub mod sequence;
pub mod sink_log;
pub mod sink_queue;
pub mod temporal;

use std::sync::Arc;

pub use aggregate::Aggregator;
pub use allowance::Allowance;
pub use constants::Constants;
pub use context::{Context, Effects};
pub use expand::Expander;
use expiry::{Expiry, Floor};
use freshet_catalog::ObjectId;
use freshet_types::{Batch, Result};
pub use join::Joiner;
pub use map::{map_operators, split_map};
pub use materialize::Materializer;
pub use net::Netter;

use crate::placement::Locator;
use crate::state::cache::{Budget, Cache, Entry};
use crate::state::layout::Spaces;

/// An operator stops taking input once it has made this much output, until that is consumed.
pub const OUTPUT_BYTES: usize = 256 << 10;

/// One step of a plan.
pub trait Operator: Send {
    /// Takes rows of `input` from `from` on, and returns the index of the first row that it has
    /// not finished with. It finishes at least one, or else gives some output. `port` says which of the operator's inputs they come from.
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize>;

    /// Gives a part of what was held back, and says whether to ask again before [`Operator::finish`].
    /// It is called once the epoch's input has ended, so that a large output is never held whole.
    fn drain(&mut self, _output: &mut Batch, _context: &mut Context) -> Result<bool> {
        Ok(false)
    }

    /// Ends the epoch: gives what was held back, and saves the state that changed.
    fn finish(&mut self, _output: &mut Batch, _context: &mut Context) -> Result<()> {
        Ok(())
    }

    /// About how much memory it holds until the epoch or the query ends. It is asked at every call.
    fn held_bytes(&self) -> usize {
        0
    }

    /// Whether it looks inside the [`lists`] that its input refers to.
    fn reads_lists(&self) -> bool {
        false
    }

    /// Tells it that stored rows refer to its lists, which must then outlive the rest of its
    /// state. Says whether it writes any.
    fn keep_lists(&mut self) -> bool {
        false
    }
}

/// What operators need in order to keep state.
pub struct Setup {
    pub spaces: Spaces,
    pub budget: Arc<Budget>,
    /// Storage has no state for these operators yet.
    pub fresh: bool,
    /// The state outlives the first epoch. A query's does not.
    pub durable: bool,
    pub worker: usize,
    /// How many workers there are, on all nodes together.
    pub workers: usize,
    /// How many nodes there are. Each has as many workers, and a store that only those can read.
    pub nodes: usize,
    /// The most changes that one key of a join, or one call of a function, may produce in an epoch.
    pub max_fan_out: usize,
}

impl Setup {
    /// For a query, whose state is thrown away.
    pub fn one_shot() -> Setup {
        let spaces = Spaces::new(ObjectId(u32::MAX));
        Setup {
            spaces,
            budget: Budget::new(usize::MAX),
            fresh: true,
            durable: false,
            worker: 0,
            workers: 1,
            nodes: 1,
            max_fan_out: usize::MAX,
        }
    }

    pub fn is_clustered(&self) -> bool {
        self.nodes > 1
    }

    pub fn workers_per_node(&self) -> usize {
        self.workers / self.nodes
    }

    /// A query stores nothing, and is spared the work.
    fn locator(&self, make: impl FnOnce() -> Locator) -> Locator {
        if self.durable { make() } else { Locator::FIRST }
    }

    /// The most output that an operator may make all at once.
    fn max_output_bytes(&self) -> usize {
        if self.durable { 1 << 30 } else { self.budget.limit_bytes }
    }

    fn cache<T: Entry>(&self) -> Cache<T> {
        Cache::new(&self.budget, self.fresh)
    }
}
