//! The limit on what one view holds during one epoch.
//!
//! Operators keep an epoch's changes until it ends, and a join or a set-returning function can make
//! any number of them from a few rows. Such a view must fail before the server runs out of memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use freshet_types::{Result, error};

/// Counts what a view has taken in an epoch. Its workers share it through clones.
#[derive(Clone)]
pub struct Allowance {
    limit_bytes: usize,
    used_bytes: Arc<AtomicUsize>,
}

impl Allowance {
    pub fn new(limit_bytes: usize) -> Allowance {
        Allowance { limit_bytes, used_bytes: Arc::default() }
    }

    /// Records that something which held `before` bytes now holds `after`.
    pub fn charge(&self, before: usize, after: usize) -> Result<()> {
        if after <= before {
            let freed = |used: usize| Some(used.saturating_sub(before - after));
            _ = self.used_bytes.fetch_update(Relaxed, Relaxed, freed);
            return Ok(());
        }
        let added = after - before;
        if self.used_bytes.fetch_add(added, Relaxed) + added <= self.limit_bytes {
            return Ok(());
        }
        let limit = self.limit_bytes >> 20;
        Err(error!(OutOfMemory, "one batch of input made more than {limit} MiB of changes")
            .with_hint(
                "Drop the view. Create it again so that a row of input affects fewer rows, or under \
                 a higher --memory-limit.",
            ))
    }
}
