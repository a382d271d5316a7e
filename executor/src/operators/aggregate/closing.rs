//! An aggregate that gives each group's row once, when the watermark passes the group.
//!
//! Until then a group is only stored. One that closes in an epoch that changed it is given from
//! memory and is not written. The others are read from storage, where they are one range of keys.

use freshet_plan::Aggregate;
use freshet_types::{Batch, Result, key};

use super::{Aggregator, decode, give_row};
use crate::operators::close::{Share, for_each_below};
use crate::operators::{Context, Floor, Setup};

impl Aggregator {
    /// For an aggregate whose first grouping column has a watermark. `share` is by output columns.
    pub fn closing(plan: &Aggregate, share: Share, setup: &mut Setup) -> Aggregator {
        Aggregator { closing: Some(share), ..Aggregator::new(plan, setup) }
    }

    /// Gives the rows of the groups below `floor` that this epoch has not changed.
    pub(super) fn close_stored(
        &mut self,
        floor: &Floor,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<()> {
        let Some(share) = &mut self.closing else { return Ok(()) };
        let (columns, mut key) = (Vec::from_iter(0..self.columns.len()), Vec::new());
        for_each_below(floor.key(), self.space, context, |stored, context| {
            let group = decode(stored, &self.calls);
            if !share.has_row(group.values.shown()) {
                return Ok(());
            }
            key.clear();
            key::push_columns(&mut key, group.values.shown(), &columns);
            if self.cache.find(&key).is_some_and(|slot| self.cache[slot].changed) {
                return Ok(());
            }
            output.try_push_with(1, |out| {
                give_row(out, &group, &self.calls, &mut self.arena, context)
            })
        })
    }
}
