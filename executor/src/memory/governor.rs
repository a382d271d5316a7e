//! Keeps the whole process within the limit, by measuring it.
//!
//! No count of ours knows what the allocator retains or what libraries hold. The resident size shows
//! all of it, and two things can yield to it: the caches and the size of an epoch. The allocator keeps
//! freed pages for a moment, so a measure taken just after an epoch is close to that epoch's peak.
//!
//! How much work a byte of input makes is known only afterwards. So an epoch is sized by what the
//! last one held, and one that takes the process too far all the same is given up.

use std::time::{Duration, Instant};

use super::Limits;
use super::growth::Growth;

/// The process is measured at most this often.
const INTERVAL: Duration = Duration::from_millis(10);
/// A server that has made no epoch for this long has no use for the pages that it has freed.
const REST: Duration = Duration::from_secs(2);

// In hundredths of the limit. The process may pass it by 25, and an epoch's peak is missed by a few.
/// Below this, an epoch twice as large still fits.
const AMPLE: usize = 55;
/// Caches grow until the process is this large, and epochs then grow only slowly.
const FULL: usize = 86;
/// From here on caches shrink, free pages are given back, and epochs shrink to a modest size.
const OVER: usize = 98;
/// From here on epochs shrink whatever that costs in speed.
const CRITICAL: usize = 108;
/// From here on an epoch that holds more than its share is given up.
const UNBEARABLE: usize = 114;

// In hundredths of what the program's code leaves of the limit.
/// What an epoch's views should hold and write.
const EPOCH: usize = 25;
/// What caches and statements may hold together.
const ELASTIC: usize = 60;
/// What the caches may keep however large the rest is, unless statements have it.
const LEAST_CACHE: usize = 20;

/// An epoch is modest if it takes at most this part of the limit from each input.
const MODEST_DIVISOR: usize = 256;
const MIN_EPOCH_BYTES: usize = 16 << 10;
/// Enough to make the fixed cost of a commit negligible. A larger epoch gains only by meeting keys
/// more than once, and so is allowed only while keys recur from one epoch to the next.
const EFFICIENT_EPOCH_BYTES: usize = 4 << 20;

pub struct Governor {
    measured_at: Instant,
    /// The highest of the latest measures, if the process can be measured.
    resident_bytes: usize,
    worked_at: Instant,
    /// The most that the next epoch may take from one input.
    epoch_bytes: usize,
    growth: Growth,
    /// In the last epoch, so that a larger one may be worth more of the memory.
    keys_recur: bool,
    /// The input for which the last epoch would have held little, if it held more.
    harmless_bytes: Option<usize>,
}

impl Governor {
    pub fn new(limits: &Limits) -> Governor {
        let now = Instant::now();
        let mut governor = Governor {
            measured_at: now,
            resident_bytes: 0,
            worked_at: now,
            epoch_bytes: usize::MAX,
            growth: Growth::default(),
            keys_recur: false,
            harmless_bytes: None,
        };
        governor.start_small(limits);
        governor
    }

    /// For work of which it is not known how much memory it takes by the byte.
    pub fn start_small(&mut self, limits: &Limits) {
        self.epoch_bytes = self.epoch_bytes.min(Governor::first_bytes(limits));
        self.growth = Growth::default();
    }

    /// What an epoch may take of input of which that is not known.
    pub fn first_bytes(limits: &Limits) -> usize {
        (limits.bound_bytes() / 2048).min(EFFICIENT_EPOCH_BYTES)
    }

    /// Lowers the size that is `wanted` for the next epoch to what memory allows.
    pub fn limit_epoch(&mut self, wanted: usize, limits: &Limits) -> usize {
        self.epoch_bytes = self.epoch_bytes.min(wanted).min(limits.busy_queue_bytes());
        self.epoch_bytes
    }

    /// Notes what an epoch's views held for its input, and says whether that bears on the next.
    pub fn observe(
        &mut self,
        wanted: usize,
        input_bytes: usize,
        held_bytes: usize,
        limits: &Limits,
    ) -> bool {
        // With little input, what was held may have been for a statement or a closing window.
        let little_bytes = epoch_room_bytes(limits) / 4;
        let is_telling = held_bytes >= little_bytes && input_bytes >= wanted / 8;
        match is_telling {
            true => self.growth.observe(input_bytes, held_bytes),
            false => self.growth = Growth::default(),
        }
        self.harmless_bytes = is_telling.then(|| scaled(input_bytes, little_bytes, held_bytes));
        is_telling
    }

    /// Lowers the size that is `wanted` for the next epoch to what fits, if views take `held_bytes`
    /// for every `input_bytes`.
    pub fn fit_epoch(
        &mut self,
        wanted: usize,
        input_bytes: usize,
        held_bytes: usize,
        limits: &Limits,
    ) -> usize {
        if !self.observe(wanted, input_bytes, held_bytes, limits) || self.growth.is_level {
            return wanted;
        }
        let fitting = scaled(input_bytes, epoch_room_bytes(limits), held_bytes);
        // Only trying a larger epoch shows whether it holds more.
        let may_try = self.percent_resident(limits) < if self.keys_recur { OVER } else { FULL };
        let trial = if may_try { input_bytes + input_bytes / 4 } else { 0 };
        wanted.min(fitting.max(trial).max(MIN_EPOCH_BYTES))
    }

    /// Whether an epoch that is under way, and holds this much, would take the process too far even
    /// without the allocator's free pages, which are given back if it comes near that.
    pub fn is_unbearable(held_bytes: usize, limits: &Limits) -> bool {
        let Some(gauge) = &limits.gauge else { return false };
        let percent = |share: usize| limits.bound_bytes() / 100 * share;
        let critical = gauge.measure().filter(|&resident| resident > percent(CRITICAL));
        critical.is_some_and(|resident| gauge.release(resident) > percent(UNBEARABLE))
            && held_bytes > epoch_room_bytes(limits)
    }

    /// Whether the process is large enough that a query's growth would need room made for it.
    pub fn is_crowded(&self, limits: &Limits) -> bool {
        self.percent_resident(limits) >= AMPLE
    }

    /// Notes an epoch, after which one of the size `wanted` would suit the pace.
    pub fn note_epoch(&mut self, wanted: usize, limits: &Limits) {
        self.worked_at = Instant::now();
        self.adjust(limits);
        let keys_recur = limits.caches.take_keys_recur();
        self.keys_recur = keys_recur == Some(true);
        let (size, is_modest) = (self.epoch_bytes, self.epoch_bytes < self.modest_bytes(limits));
        let mut most = match self.percent_resident(limits) {
            ..AMPLE => usize::MAX,
            AMPLE..OVER if self.growth.is_level => 2 * size,
            OVER..CRITICAL if self.growth.is_level => size + size / 2,
            percent @ AMPLE..OVER if percent < FULL || self.keys_recur => size + size / 4,
            FULL..CRITICAL if is_modest => size + size / 8,
            FULL..OVER => size + size / 32,
            _ => size,
        };
        if keys_recur == Some(false) {
            most = most.min(EFFICIENT_EPOCH_BYTES.max(size / 2));
        }
        self.epoch_bytes = wanted.min(most.max(MIN_EPOCH_BYTES));
    }

    /// The size below which an epoch is not what makes the process large.
    fn modest_bytes(&self, limits: &Limits) -> usize {
        // Where keys recur, a smaller epoch would hold nearly as much.
        let harmless = self.harmless_bytes.filter(|_| !self.keys_recur).unwrap_or(usize::MAX);
        // What was held may have been for statements or other nodes, which no cut lessens.
        harmless.max(Governor::first_bytes(limits)).min(limits.bound_bytes() / MODEST_DIVISOR)
    }

    fn percent_resident(&self, limits: &Limits) -> usize {
        self.resident_bytes / (limits.bound_bytes() / 100)
    }

    /// Measures the process, unless that has just been done, and says what the caches may hold.
    pub fn adjust(&mut self, limits: &Limits) {
        if self.measured_at.elapsed() < INTERVAL {
            return;
        }
        self.measured_at = Instant::now();
        let percent = |share: usize| limits.bound_bytes() / 100 * share;
        let (used, mut allowed) = (limits.caches.used_bytes(), usize::MAX);
        if let Some(gauge) = &limits.gauge
            && let Some(resident) = gauge.take_peak_bytes()
        {
            self.resident_bytes = resident;
            let is_over = self.percent_resident(limits) >= OVER;
            allowed = match percent(FULL).checked_sub(resident) {
                Some(room) => used + room / 2,
                None if is_over => used - (resident - percent(FULL)).min(used / 4),
                None => limits.caches.allowed_bytes().min(used),
            };
            let is_critical = self.percent_resident(limits) >= CRITICAL;
            let is_too_large = is_critical || is_over && !self.growth.is_level;
            if is_too_large && self.worked_at.elapsed() < REST {
                let least = if is_critical { MIN_EPOCH_BYTES } else { self.modest_bytes(limits) };
                self.epoch_bytes = (self.epoch_bytes / 3 * 2).max(least).min(self.epoch_bytes);
            }
            if is_over || self.worked_at.elapsed() >= REST {
                gauge.release(resident);
            }
        }
        let [least, elastic] =
            [LEAST_CACHE, ELASTIC].map(|share| limits.data_bytes() / 100 * share);
        let beside_statements = elastic.saturating_sub(limits.statements.used_bytes());
        limits.caches.allow(allowed.max(least).min(beside_statements));
    }
}

/// The input for which an epoch would hold `wanted_bytes`, if it holds `held_bytes` for `input_bytes`.
fn scaled(input_bytes: usize, wanted_bytes: usize, held_bytes: usize) -> usize {
    (input_bytes as u128 * wanted_bytes as u128 / held_bytes as u128) as usize
}

fn epoch_room_bytes(limits: &Limits) -> usize {
    limits.data_bytes() / 100 * EPOCH
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::{Config, Footprint, Memory, Process};

    static RESIDENT_MIB: AtomicUsize = AtomicUsize::new(0);
    static CODE_MIB: AtomicUsize = AtomicUsize::new(0);
    static RELEASES: AtomicUsize = AtomicUsize::new(0);

    #[test]
    fn epochs_and_caches_yield_as_the_process_grows_and_recover_when_it_shrinks() {
        let process = Process {
            measure: || {
                Some(Footprint {
                    resident_bytes: RESIDENT_MIB.load(Relaxed) << 20,
                    code_bytes: CODE_MIB.load(Relaxed) << 20,
                })
            },
            release: || _ = RELEASES.fetch_add(1, Relaxed),
        };
        let memory = Memory { process: Some(process), ..Memory::limited_to(200 << 20) };
        let limits =
            Limits::new(&Config { data_dir: ".".into(), workers: 1, memory, cluster: None });
        let mut governor = Governor::new(&limits);
        // The size of an epoch in KiB, and what caches may hold in MiB, after many epochs.
        let mut settle = |resident_mib| {
            RESIDENT_MIB.store(resident_mib, Relaxed);
            let mut size = 0;
            for _ in 0..100 {
                size = governor.limit_epoch(usize::MAX, &limits);
                governor.measured_at = Instant::now() - INTERVAL;
                governor.note_epoch(2 * size, &limits);
            }
            (size >> 10, limits.caches.allowed_bytes() >> 20)
        };
        assert_eq!(settle(28), (6400, 72));
        assert_eq!((settle(190), RELEASES.load(Relaxed)), ((6400, 40), 0));
        assert_eq!((settle(210), RELEASES.load(Relaxed)), ((800, 40), 1));
        assert_eq!(settle(230), (16, 40));
        assert_eq!(settle(28), (6400, 72));
        CODE_MIB.store(50, Relaxed);
        assert_eq!(settle(230), (16, 30));
    }

    #[test]
    fn a_process_at_its_limit_cuts_small_epochs_too_if_they_hold_much() {
        let measure = || Some(Footprint { resident_bytes: 210 << 20, code_bytes: 0 });
        let process = Some(Process { measure, release: || () });
        let memory = Memory { process, ..Memory::limited_to(200 << 20) };
        let limits =
            Limits::new(&Config { data_dir: ".".into(), workers: 1, memory, cluster: None });
        let settled_kib = |held_bytes: fn(usize) -> usize| {
            let mut governor = Governor::new(&limits);
            let mut size = governor.limit_epoch(usize::MAX, &limits);
            for _ in 0..100 {
                let wanted = governor.fit_epoch(2 * size, size, held_bytes(size), &limits);
                governor.note_epoch(wanted, &limits);
                for _ in 0..20 {
                    governor.measured_at = Instant::now() - INTERVAL;
                    governor.adjust(&limits);
                }
                size = governor.limit_epoch(wanted, &limits);
            }
            size >> 10
        };
        assert_eq!(settled_kib(|input| input), 800);
        // A sixteenth of the limit is held for 256 KiB.
        assert_eq!(settled_kib(|input| 50 * input), 256);
        assert_eq!(settled_kib(|_| 40 << 20), 100);
    }

    #[test]
    fn an_epoch_is_sized_by_what_the_last_one_held() {
        let memory = Memory::limited_to(200 << 20);
        let limits =
            Limits::new(&Config { data_dir: ".".into(), workers: 1, memory, cluster: None });
        let mut governor = Governor::new(&limits);
        let mut next_kib = |resident_mib: usize, input_kib: usize, held_mib: usize| {
            (governor.resident_bytes, governor.growth) = (resident_mib << 20, Growth::default());
            governor.fit_epoch(2 << 20, input_kib << 10, held_mib << 20, &limits) >> 10
        };
        assert_eq!([10, 40, 100].map(|held| next_kib(200, 1024, held)), [2048, 1280, 512]);
        assert_eq!([100, 180].map(|resident| next_kib(resident, 1024, 100)), [1280, 512]);
        assert_eq!(next_kib(200, 1, 100), 2048);
        (governor.resident_bytes, governor.keys_recur) = (180 << 20, true);
        assert_eq!(governor.fit_epoch(2 << 20, 1 << 20, 100 << 20, &limits) >> 10, 1280);
    }

    #[test]
    fn epochs_grow_in_a_full_process_only_if_they_then_hold_no_more() {
        let settled_kib = |held_bytes: fn(usize) -> usize| {
            let memory = Memory::limited_to(200 << 20);
            let limits =
                Limits::new(&Config { data_dir: ".".into(), workers: 1, memory, cluster: None });
            let mut governor = Governor::new(&limits);
            governor.resident_bytes = 160 << 20;
            let mut size = governor.limit_epoch(usize::MAX, &limits);
            for _ in 0..100 {
                let wanted = governor.fit_epoch(2 * size, size, held_bytes(size), &limits);
                // One larger epoch has been tried by now, and the process is full.
                if size > 100 << 10 {
                    governor.resident_bytes = 190 << 20;
                }
                governor.note_epoch(wanted, &limits);
                size = governor.limit_epoch(wanted, &limits);
            }
            size >> 10
        };
        assert_eq!(settled_kib(|input| (1000 * input).min(70 << 20)), 6400);
        assert_eq!(settled_kib(|input| 1000 * input), 51);
    }
}
