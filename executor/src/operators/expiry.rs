//! Lets go of the state that lies behind a watermark.
//!
//! An operator whose keys all start with a watermarked column asks its [`Expiry`], as an epoch
//! ends, for a new [`Floor`], and applies that to each of its spaces and caches. The epoch itself
//! can still read what is below. No later change has a key there, so nothing is ever missed.

use freshet_plan::Watermark;
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Datum, key};

use super::{Context, Setup};

/// Follows the watermark of the column that an operator's keys start with.
pub struct Expiry {
    watermark: Option<Watermark>,
    /// The value that was given out last.
    reached: Option<i64>,
}

/// The key below which state is no longer needed.
pub struct Floor(Vec<u8>);

impl Expiry {
    /// `watermark` is not asked for in a query, whose state ends with it.
    pub fn new(watermark: impl FnOnce() -> Option<Watermark>, setup: &Setup) -> Expiry {
        Expiry { watermark: setup.durable.then(watermark).flatten(), reached: None }
    }

    /// Whether there is a watermark to follow.
    pub fn applies(&self) -> bool {
        self.watermark.is_some()
    }

    /// The floor, if this epoch raises it.
    pub fn advance(&mut self, context: &Context) -> Option<Floor> {
        let value = self.watermark.as_ref()?.value(&context.watermarks)?;
        if self.reached >= Some(value) {
            return None;
        }
        self.reached = Some(value);
        // Integers, dates and timestamps have keys of one form, and NULL's sorts after them all.
        let mut floor = Vec::new();
        key::push(&mut floor, Datum::Int(value));
        Some(Floor(floor))
    }
}

impl Floor {
    /// The most that a watermarked column takes of a key.
    pub const MAX_BYTES: usize = 1 + size_of::<i64>();

    pub fn key(&self) -> &[u8] {
        &self.0
    }

    /// Deletes what is below it in `space`, with this epoch's commit.
    pub fn release(&self, space: Space, context: &mut Context) {
        let mut writes = RunBuilder::new(space);
        writes.raise_floor(&self.0);
        context.save(writes);
    }
}
