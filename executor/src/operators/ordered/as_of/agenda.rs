//! The keys of an ASOF join that hold rows which a watermark will release, by when it will.
//!
//! Rows are stored by key and then by time, and each key may have to keep one old row, so no range
//! of storage can be released at once. This finds the keys to visit, those that have gone quiet too.

use std::ops::Bound;

use freshet_plan::Watermark;
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Datum, Result, key};

use crate::dataflow::owner;
use crate::operators::{Context, Setup};
use crate::placement::Locator;
use crate::state::layout::{OrSqlError, stored_key};

/// One worker's view of the entries, each a key under a time and that key.
pub struct Agenda {
    watermark: Watermark,
    space: Space,
    /// This worker, and how many there are.
    worker: (usize, usize),
    /// The key of the watermark as the epoch will leave it; empty while there is none.
    reached: Vec<u8>,
    /// The keys to visit in this epoch.
    due: Batch,
    writes: RunBuilder,
    entry: Vec<u8>,
}

impl Agenda {
    pub fn new(watermark: Watermark, setup: &mut Setup) -> Agenda {
        let space = setup.spaces.plain(Locator::Value);
        Agenda {
            watermark,
            space,
            worker: (setup.worker, setup.workers),
            reached: Vec::new(),
            due: Batch::new(),
            writes: RunBuilder::new(space),
            entry: Vec::new(),
        }
    }

    /// Takes this worker's entries that the watermark has passed, and returns the watermark.
    pub fn advance(&mut self, context: &Context) -> Result<Option<i64>> {
        let Some(watermark) = self.watermark.value(&context.watermarks) else { return Ok(None) };
        let earlier = std::mem::take(&mut self.reached);
        key::push(&mut self.reached, Datum::Int(watermark));
        if earlier < self.reached {
            // Starting there skips what storage still keeps of the entries that were deleted.
            let mut cursor = context.before.scan(self.space, Bound::Included(&earlier));
            while let Some((entry, key)) = cursor.advance().or_sql_error()?
                && *entry < *self.reached
            {
                if owner(key, self.worker.1) == self.worker.0 {
                    self.writes.delete(entry);
                    self.due.push(key, 1);
                }
            }
        }
        Ok(Some(watermark))
    }

    /// Notes that `key` has been given rows, from the earliest to the latest of these times.
    pub fn note(&mut self, key: &[u8], [earliest, latest]: [Datum; 2]) {
        if self.is_passed(earliest) {
            self.due.push(key, 1);
        }
        if !self.is_passed(latest) {
            self.entry.extend_from_slice(&stored_key(key));
            self.writes.put(&self.entry, key);
        }
    }

    /// Leaves the key of `time` in `entry`.
    fn is_passed(&mut self, time: Datum) -> bool {
        self.entry.clear();
        key::push(&mut self.entry, time);
        self.entry < self.reached
    }

    /// Ends the epoch, and returns the keys to visit, some perhaps more than once.
    pub fn finish(&mut self, context: &mut Context) -> Batch {
        context.save(std::mem::replace(&mut self.writes, RunBuilder::new(self.space)));
        std::mem::take(&mut self.due)
    }
}
