//! The blocks, filters and open files that all the tables of a store share, each within a bound.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use hashbrown::DefaultHashBuilder;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{UnitWeighter, Weighter};

const MAX_OPEN_FILES: usize = 128;
/// The part of the cache's size that is for [`super::pins`].
const PIN_DIVISOR: u64 = 4;
const USUAL_PART_BYTES: u64 = 4 << 10;

/// A block or a filter, with the checksum that it has been found to match.
pub(crate) type Part = Arc<[u8]>;

pub(crate) struct TableCache {
    /// By table number and offset.
    pub(super) parts: Cache<(u64, u64), Part, ByMemory, DefaultHashBuilder>,
    /// By table number.
    pub(super) files: Cache<u64, Arc<File>, UnitWeighter, DefaultHashBuilder>,
    /// How much more the tables may pin.
    pub(super) pin_room: AtomicU64,
}

#[derive(Clone)]
pub(super) struct ByMemory;

impl Weighter<(u64, u64), Part> for ByMemory {
    /// Includes the allocator's rounding and the cache's own records.
    fn weight(&self, _: &(u64, u64), part: &Part) -> u64 {
        (part.len() + part.len() / 8 + 160) as u64
    }
}

impl TableCache {
    pub fn new(bytes: u64) -> Arc<TableCache> {
        let (pin_room, bytes) = (bytes / PIN_DIVISOR, bytes - bytes / PIN_DIVISOR);
        let (parts, files) = ((bytes / USUAL_PART_BYTES) as usize + 1, MAX_OPEN_FILES);
        let hasher = DefaultHashBuilder::default;
        Arc::new(TableCache {
            parts: Cache::with(parts, bytes, ByMemory, hasher(), DefaultLifecycle::default()),
            files: Cache::with(files, files as u64, UnitWeighter, hasher(), Default::default()),
            pin_room: pin_room.into(),
        })
    }
}
