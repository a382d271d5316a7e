//! What the coordinator does about memory between epochs.
//!
//! A cache evicts as its epoch ends, and an idle view has no epochs. So such a view's dataflow is
//! built anew, as after a restart, which frees its caches and every other buffer that it has.

use std::time::{Duration, Instant};

use freshet_types::Result;

use super::{Coordinator, Request};

/// How often the views are looked over.
const INTERVAL: Duration = Duration::from_millis(100);
/// How long a view must have been idle to lose its caches when others need the room, and otherwise.
const IDLE_WHEN_SHORT: Duration = Duration::from_millis(500);
const IDLE: Duration = Duration::from_secs(60);
/// A view that holds less than this part of what all may is not worth the trouble.
const NEGLIGIBLE: usize = 4096;

impl Coordinator {
    /// Fits the caches and the next epoch to the memory that there is.
    pub(super) fn govern_memory(&mut self) -> Result<()> {
        let limits = &self.hub.limits;
        limits.count_readers(self.runtime.readers.len());
        limits.count_busy_readers(self.runtime.readers.values().filter(|it| it.enlist()).count());
        self.governor.adjust(limits);
        if self.requests.iter().any(|queued| matches!(queued.request, Request::Create(..))) {
            self.governor.start_small(limits);
        }
        self.pace.budget_bytes = self.governor.limit_epoch(self.pace.budget_bytes, limits);
        // All nodes must rebuild a dataflow together, so the leader decides for them.
        if self.looked_for_idle_at.elapsed() < INTERVAL || self.runtime.role.is_follower() {
            return Ok(());
        }
        self.looked_for_idle_at = Instant::now();
        self.release_idle_views()
    }

    fn release_idle_views(&mut self) -> Result<()> {
        let (pool, now) = (&self.hub.limits.caches, Instant::now());
        let allowed_bytes = pool.allowed_bytes();
        let mut idle = Vec::new();
        for (&id, running) in &mut self.runtime.dataflows {
            if running.budget.take_was_used() {
                running.used_at = now;
            } else if now - running.used_at >= IDLE_WHEN_SHORT
                && running.budget.used_bytes() > allowed_bytes / NEGLIGIBLE
            {
                idle.push((running.used_at, running.budget.used_bytes(), id));
            }
        }
        idle.sort_unstable();
        let mut used_bytes = pool.used_bytes();
        for (used_at, bytes, id) in idle {
            let is_short = used_bytes > allowed_bytes / 8 * 7;
            if is_short || used_bytes > pool.unquestioned_bytes() && now - used_at >= IDLE {
                self.runtime.rebuild(id, &self.state)?;
                used_bytes = used_bytes.saturating_sub(bytes);
            }
        }
        Ok(())
    }
}
