//! When to open an epoch, and how much to put in it.
//!
//! Live input opens one at once, so a server that keeps up makes epochs of a few milliseconds.
//! A backlog is gathered into large ones instead: each key that an epoch touches is written once,
//! however many rows touched it. Where little is written anyway, that would only cost memory.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::epoch::Scope;
use super::{Coordinator, Request};

/// An epoch should take no longer than this.
const BACKLOG_EPOCH: Duration = Duration::from_millis(1000);
/// And no longer than this when someone is waiting for live input beside a backlog.
const MIXED_EPOCH: Duration = Duration::from_millis(200);
/// How long a backlog is gathered at most.
const BACKLOG_WAIT: Duration = Duration::from_millis(500);
/// How long acknowledgements wait for an epoch to ride in.
const ACK_WAIT: Duration = Duration::from_millis(50);
const MIN_BUDGET_BYTES: usize = 4 << 10;
/// Enough to make the fixed cost of a commit negligible.
const FIRST_BUDGET_BYTES: usize = 4 << 20;
/// The budget stays above that while epochs write at least one byte for this many of input.
const INPUT_PER_WRITTEN_BYTE: usize = 32;
/// How long epochs stay well below one that was too large for memory. This doubles each time that
/// another is, unless none has been for a good while.
const FIRST_CEILING: Duration = Duration::from_secs(2);
const CEILING_MEMORY: Duration = Duration::from_secs(600);

/// The work that is waiting.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    /// Someone is waiting for it.
    live: bool,
    /// A table or view is to be scanned.
    scan: bool,
    /// The most that any one reader has queued of its backlog.
    backlog_bytes: usize,
    acks: bool,
}

impl Demand {
    pub fn has_input(self) -> bool {
        self.live || self.backlog_bytes > 0
    }

    /// With only so much of its backlog's size as decides when an epoch opens.
    pub fn roughly(self, budget_bytes: usize) -> Demand {
        let is_enough = self.backlog_bytes >= budget_bytes;
        let backlog_bytes = if is_enough { usize::MAX } else { self.backlog_bytes.min(1) };
        Demand { backlog_bytes, ..self }
    }
}

/// A bound on the budget. Without it, cheap input would raise the budget again before the costly
/// input came back, and the same epoch would be abandoned for ever.
#[derive(Clone, Copy)]
pub struct Ceiling {
    bytes: usize,
    since: Instant,
    lasts: Duration,
}

pub struct Pace {
    /// How much an epoch takes from each reader or scan.
    pub budget_bytes: usize,
    max_budget_bytes: usize,
    /// The budget to go back to, while one epoch has another.
    usual_bytes: Option<usize>,
    pub ceiling: Option<Ceiling>,
    /// When work that may wait was first seen.
    gathering_since: Option<Instant>,
    /// When an epoch last had live input.
    live_at: Option<Instant>,
}

impl Pace {
    pub fn new(max_budget_bytes: usize) -> Pace {
        let budget_bytes = FIRST_BUDGET_BYTES.min(max_budget_bytes);
        Pace {
            budget_bytes,
            max_budget_bytes,
            usual_bytes: None,
            ceiling: None,
            gathering_since: None,
            live_at: None,
        }
    }

    /// How long to wait before the next epoch; `None` if there is no work.
    pub fn wait(&mut self, demand: Demand) -> Option<Duration> {
        if demand.live {
            self.live_at = Some(Instant::now());
        }
        let patience = if demand.live || demand.scan || demand.backlog_bytes >= self.budget_bytes {
            Duration::ZERO
        } else if demand.backlog_bytes > 0 {
            BACKLOG_WAIT
        } else if demand.acks {
            ACK_WAIT
        } else {
            return None;
        };
        Some(
            patience
                .saturating_sub(self.gathering_since.get_or_insert_with(Instant::now).elapsed()),
        )
    }

    /// For work that may cost far more by the byte. The budget grows again as it proves cheap.
    pub fn start_small(&mut self) {
        self.take_smallest();
        self.usual_bytes = None;
    }

    /// The least budget, for this epoch alone.
    pub fn take_smallest(&mut self) {
        self.usual_bytes.get_or_insert(self.budget_bytes);
        self.budget_bytes = MIN_BUDGET_BYTES.min(self.max_budget_bytes);
    }

    /// Takes at least one of so many parts of the largest budget, however long that makes this epoch,
    /// unless one has lately been too large for memory.
    pub fn take_at_least(&mut self, parts: usize) {
        if self.ceiling.is_none_or(|it| it.since.elapsed() >= it.lasts) {
            self.usual_bytes.get_or_insert(self.budget_bytes);
            self.budget_bytes = self.budget_bytes.max(self.max_budget_bytes / parts);
        }
    }

    /// Goes back to the usual budget, if the epoch that has ended had another.
    pub fn end_exception(&mut self) {
        self.budget_bytes = self.usual_bytes.take().unwrap_or(self.budget_bytes);
    }

    /// Notes that an epoch of the present budget was too large for memory.
    pub fn lower_ceiling(&mut self) {
        let is_recent = |it: &Ceiling| it.since.elapsed().saturating_sub(it.lasts) < CEILING_MEMORY;
        let last = self.ceiling.filter(is_recent);
        let lasts = last.map_or(FIRST_CEILING, |last| last.lasts.saturating_mul(2));
        self.ceiling = Some(Ceiling { bytes: self.budget_bytes / 8, since: Instant::now(), lasts });
    }

    pub fn is_smallest(&self) -> bool {
        self.budget_bytes <= MIN_BUDGET_BYTES
    }

    /// Adapts the budget to an epoch that took `bytes` from its largest input.
    pub fn observe(&mut self, bytes: usize, written_bytes: usize, took: Duration) {
        self.gathering_since = None;
        let is_mixed = self.live_at.is_some_and(|at| at.elapsed() < took + MIXED_EPOCH);
        let target = if is_mixed { MIXED_EPOCH } else { BACKLOG_EPOCH };
        // An epoch well under its budget was slow, or quick, for other reasons.
        if bytes >= self.budget_bytes / 2 {
            let factor = target.div_duration_f64(took).clamp(0.25, 2.0);
            let worthwhile = FIRST_BUDGET_BYTES.max(written_bytes * INPUT_PER_WRITTEN_BYTE);
            let budget_bytes = worthwhile.min((self.budget_bytes as f64 * factor) as usize);
            let ceiling = self.ceiling.filter(|it| it.since.elapsed() < it.lasts);
            let budget_bytes = ceiling.map_or(budget_bytes, |it| budget_bytes.min(it.bytes));
            self.budget_bytes = budget_bytes.max(MIN_BUDGET_BYTES).min(self.max_budget_bytes);
        }
    }
}

impl Coordinator {
    pub(super) fn demand(&self, scope: Scope) -> Demand {
        let mut demand = Demand::default();
        for queued in &self.requests {
            match queued.request {
                Request::Delivered { .. } | Request::Expire { .. } => demand.acks = true,
                _ => demand.live = true,
            }
        }
        if scope == Scope::Essentials {
            return demand;
        }
        demand.scan = self.has_scans() || self.has_replacement_work();
        demand.live |= self.runtime.replication.has_news();
        let crew = self.runtime.role.crew();
        let others = crew.iter().flat_map(|crew| crew.followers().map(|node| crew.demand(node)));
        for readers in others.chain([self.readers_demand()]) {
            demand.live |= readers.live;
            demand.backlog_bytes = demand.backlog_bytes.max(readers.backlog_bytes);
        }
        demand
    }

    /// What this node's readers have queued.
    pub(super) fn readers_demand(&self) -> Demand {
        let mut demand = Demand::default();
        for reader in self.runtime.readers.values() {
            let waiting = reader.waiting();
            if waiting.is_backlog {
                demand.backlog_bytes = demand.backlog_bytes.max(waiting.bytes);
            }
            demand.live |= !waiting.is_backlog && waiting.bytes > 0;
            demand.live |= reader.fatal_error().is_some();
        }
        demand
    }
}
