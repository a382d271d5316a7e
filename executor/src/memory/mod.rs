//! The memory limit, shared out.
//!
//! Queues, epochs and storage have small fixed shares. Statements share a half, and spill or fail
//! beyond it. The operators' caches take what is left, which the coordinator finds out by measuring
//! the whole process.

mod gauge;
mod governor;
mod growth;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use freshet_storage::Options;

use self::gauge::Gauge;
pub use self::gauge::{Footprint, Process};
pub use self::governor::Governor;
use crate::engine::Config;
use crate::query::{QueryMemory, SpillRoom};
use crate::state::cache::Pool;

/// The least limit that holds. A lower one only makes caches, queues and epochs smaller.
pub const MIN_MEMORY_LIMIT_BYTES: usize = 128 << 20;
/// What a query may hold under any limit, since even a small one holds a few batches.
const MIN_QUERY_BYTES: usize = 8 << 20;
/// What a view may hold under any limit: room for the changes of the largest write.
const MIN_HELD_BYTES: usize = 96 << 20;
/// What a reader may queue however many readers there are.
const MIN_QUEUE_BYTES: usize = 64 << 10;

/// The settings of a database's memory.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// What the whole process may have resident.
    pub limit_bytes: u64,
    /// The most that operators may cache, if that is to be less than the limit leaves them.
    pub cache_limit_bytes: Option<u64>,
    /// The most that queries may have in temporary files, besides the room on the disk.
    pub spill_limit_bytes: Option<u64>,
    /// Without this, only the fixed shares of the limit are kept to.
    pub process: Option<Process>,
}

impl Memory {
    /// A limit, for a database that is not alone in its process.
    pub fn limited_to(limit_bytes: u64) -> Memory {
        Memory { limit_bytes, cache_limit_bytes: None, spill_limit_bytes: None, process: None }
    }
}

/// How memory is being used at one moment.
#[derive(Clone, Copy, Debug)]
pub struct MemoryUse {
    /// The memory limit.
    pub limit_bytes: usize,
    /// The whole process, if it can be measured.
    pub resident_bytes: Option<usize>,
    /// What the operators' caches hold.
    pub cache_bytes: usize,
    /// What they may hold at present.
    pub cache_allowed_bytes: usize,
    /// What queries, writes and open transactions hold.
    pub statement_bytes: usize,
    /// How many entries the caches have evicted.
    pub evictions: usize,
    /// How many they have had to look for in storage.
    pub read_backs: usize,
    /// How much queries have written to temporary files.
    pub spilled_bytes: usize,
}

/// The shares of the limit, and the pools that are drawn from.
pub struct Limits {
    /// On a cluster, node 0's number.
    workers: AtomicUsize,
    /// The most that one reader or scan ever gives to one epoch.
    pub epoch_bytes: usize,
    /// For each reader's undecoded messages.
    pub prefetch_bytes: usize,
    /// The most changes that one key of a join may produce in one epoch, for which every
    /// other view waits.
    pub max_fan_out: usize,
    /// The most that one view may hold during one epoch. Past it the view fails.
    pub max_held_bytes: usize,
    pub storage: Options,
    pub caches: Arc<Pool>,
    pub statements: Arc<QueryMemory>,
    limit_bytes: usize,
    gauge: Option<Gauge>,
    readers: AtomicUsize,
    /// Those among them that have a backlog.
    busy_readers: AtomicUsize,
}

impl Limits {
    /// Only caches and statements gain from ever more memory; the other shares have a ceiling.
    pub fn new(config: &Config) -> Limits {
        let Memory { limit_bytes, cache_limit_bytes, spill_limit_bytes, process } = config.memory;
        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
        let limit_bytes = size(limit_bytes);
        let share = |divisor: usize, most: usize| (limit_bytes / divisor).clamp(1, most);
        let gauge = process.and_then(Gauge::new);
        let cache_bytes = if gauge.is_some() { limit_bytes / 5 * 3 } else { limit_bytes / 3 };
        let [block_bytes, fold_bytes] = [128 << 20, 32 << 20].map(|most| share(16, most) as u64);
        let statements = QueryMemory::new(
            limit_bytes.max(MIN_MEMORY_LIMIT_BYTES) / 2,
            (limit_bytes / 4).max(MIN_QUERY_BYTES),
            SpillRoom::new(&config.data_dir, spill_limit_bytes),
        );
        Limits {
            workers: config.workers.max(1).into(),
            epoch_bytes: share(32, 32 << 20),
            prefetch_bytes: share(64, 8 << 20),
            max_fan_out: share(64, 50_000_000).max(100_000),
            max_held_bytes: (limit_bytes / 2).max(MIN_HELD_BYTES),
            storage: Options { cache_bytes: block_bytes, fold_bytes },
            caches: Pool::new(cache_limit_bytes.map_or(cache_bytes, size).min(cache_bytes)),
            statements,
            limit_bytes,
            gauge,
            readers: 0.into(),
            busy_readers: 0.into(),
        }
    }

    /// How many threads maintain views here.
    pub fn workers(&self) -> usize {
        self.workers.load(Relaxed)
    }

    pub fn set_workers(&self, workers: usize) {
        self.workers.store(workers, Relaxed);
    }

    /// What the process is kept within.
    fn bound_bytes(&self) -> usize {
        self.limit_bytes.max(MIN_MEMORY_LIMIT_BYTES)
    }

    /// What the program's own code leaves of that, which under a small limit is markedly less.
    fn data_bytes(&self) -> usize {
        let code_bytes = self.gauge.as_ref().map_or(0, Gauge::code_bytes);
        self.bound_bytes() - code_bytes.min(self.bound_bytes() / 2)
    }

    /// What any reader may queue now.
    pub fn queue_bytes(&self) -> usize {
        self.queue_share(self.readers.load(Relaxed))
    }

    /// What a reader that was counted as busy may queue, so that idle ones do not keep its epochs small.
    pub fn busy_queue_bytes(&self) -> usize {
        match self.busy_readers.load(Relaxed) {
            0 => self.queue_bytes(),
            readers => self.queue_share(readers),
        }
    }

    fn queue_share(&self, readers: usize) -> usize {
        let share = self.bound_bytes() / 16 / readers.max(1);
        share.max(MIN_QUEUE_BYTES).min(self.epoch_bytes)
    }

    /// The most that the rows of one replicated transaction may take, as it cannot be divided.
    pub fn transaction_bytes(&self) -> usize {
        self.bound_bytes() / 16
    }

    /// Says how many readers there are, or are about to be.
    pub fn count_readers(&self, readers: usize) {
        self.readers.store(readers, Relaxed);
    }

    /// Says how many of them have a backlog.
    pub fn count_busy_readers(&self, readers: usize) {
        self.busy_readers.store(readers, Relaxed);
    }

    pub fn usage(&self) -> MemoryUse {
        MemoryUse {
            limit_bytes: self.limit_bytes,
            resident_bytes: self.gauge.as_ref().and_then(Gauge::measure),
            cache_bytes: self.caches.used_bytes(),
            cache_allowed_bytes: self.caches.allowed_bytes(),
            statement_bytes: self.statements.used_bytes(),
            evictions: self.caches.evictions(),
            read_backs: self.caches.read_backs(),
            spilled_bytes: self.statements.spill.written_bytes(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_readers_leave_a_busy_one_its_whole_queue() {
        let memory = Memory::limited_to(256 << 20);
        let limits =
            Limits::new(&Config { data_dir: ".".into(), workers: 1, memory, cluster: None });
        limits.count_readers(32);
        let queues_kib = [0, 1, 4, 32].map(|busy| {
            limits.count_busy_readers(busy);
            (limits.queue_bytes() >> 10, limits.busy_queue_bytes() >> 10)
        });
        assert_eq!(queues_kib, [(512, 512), (512, 8192), (512, 4096), (512, 512)]);
    }
}
