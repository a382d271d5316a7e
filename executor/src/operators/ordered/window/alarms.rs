//! Has a partition visited when the watermark gets to a time, even if no row of it arrives.
//!
//! An alarm is stored under its time and its partition's key, and has that key for its value. Those
//! that ring are one range of keys, released by raising the floor. None is ever cancelled: a visit
//! that finds nothing to do is harmless.

use freshet_storage::RunBuilder;
use freshet_types::Result;

use crate::operators::close::{Share, for_each_below};
use crate::operators::{Context, Setup};
use crate::placement::Locator;
use crate::state::layout::stored_key;

/// The alarms of one operator, whose rows have been exchanged by their partition.
pub struct Alarms {
    writes: RunBuilder,
    share: Share,
    key: Vec<u8>,
}

impl Alarms {
    pub fn new(partition: &[usize], setup: &mut Setup) -> Alarms {
        Alarms {
            writes: RunBuilder::new(setup.spaces.plain(Locator::Value)),
            share: Share::new(partition.to_vec(), setup),
            key: Vec::new(),
        }
    }

    /// `time` must not be below any end that [`Alarms::ring`] has been given.
    pub fn set(&mut self, time: &[u8], partition: &[u8]) {
        self.key.clear();
        self.key.extend_from_slice(time);
        self.key.extend_from_slice(partition);
        self.writes.put(&stored_key(&self.key), partition);
    }

    /// Gives `visit` this worker's partition for each alarm below `end`, and forgets those alarms.
    pub fn ring(
        &mut self,
        end: &[u8],
        context: &mut Context,
        mut visit: impl FnMut(&[u8], &Context) -> Result<()>,
    ) -> Result<()> {
        self.writes.raise_floor(end);
        for_each_below(end, self.writes.space(), context, |partition, context| {
            if self.share.has_key(partition) { visit(partition, context) } else { Ok(()) }
        })
    }

    /// Ends the epoch.
    pub fn save(&mut self, context: &mut Context) {
        let empty = RunBuilder::new(self.writes.space());
        context.save(std::mem::replace(&mut self.writes, empty));
    }
}
