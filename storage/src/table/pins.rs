//! The filters and index blocks just below a table's root, kept with the table once they are read.
//!
//! A look-up passes through them in every table of its space, mostly to learn that the key is not
//! there. Finding them in the shared cache would take a lock each time, and cost more than the rest.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::cache::{Part, TableCache};

/// What one entry of the root points to.
#[derive(Default)]
pub(super) struct Child {
    pub filter: OnceLock<Part>,
    pub block: OnceLock<Part>,
}

#[derive(Default)]
pub(super) struct Pins {
    children: OnceLock<Box<[Child]>>,
    /// What they have taken of the cache's room for pins.
    bytes: AtomicU64,
}

impl Pins {
    /// The child at `position` of a root that has `count`, if there is room for pins.
    #[inline]
    pub fn child(&self, position: usize, count: usize, cache: &TableCache) -> Option<&Child> {
        if self.children.get().is_none() {
            let children = || std::iter::repeat_with(Child::default).take(count).collect();
            self.fill(&self.children, count * size_of::<Child>(), cache, children);
        }
        self.children.get()?.get(position)
    }

    /// Fills `pin` with something of so many `bytes`, if there is room, and says whether there was.
    pub fn fill<T>(
        &self,
        pin: &OnceLock<T>,
        bytes: usize,
        cache: &TableCache,
        value: impl FnOnce() -> T,
    ) -> bool {
        let bytes = bytes as u64;
        if cache.pin_room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes)).is_err() {
            return false;
        }
        // Another thread may have been first.
        let account = if pin.set(value()).is_ok() { &self.bytes } else { &cache.pin_room };
        account.fetch_add(bytes, Relaxed);
        true
    }

    /// Gives back their room, as their table goes.
    pub fn release(&mut self, cache: &TableCache) {
        cache.pin_room.fetch_add(std::mem::take(self.bytes.get_mut()), Relaxed);
    }
}
