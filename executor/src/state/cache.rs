//! An operator's hash table: a cache of the state it has stored.
//!
//! An entry used in an epoch stays until the epoch ends and its changes are written. After that
//! the working version of storage has it, so it may be evicted at any time.

use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use freshet_types::{Batch, Result, key};
use hashbrown::HashTable;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

/// The memory that all caches share.
#[derive(Debug)]
pub struct Budget {
    pub limit_bytes: usize,
    used_bytes: AtomicUsize,
    caches: AtomicUsize,
}

impl Budget {
    pub fn new(limit_bytes: usize) -> Arc<Budget> {
        Arc::new(Budget { limit_bytes, used_bytes: 0.into(), caches: 0.into() })
    }

    /// What a cache of this size should shrink to. Only a cache in use evicts, so it may keep an
    /// equal share: otherwise idle ones could starve it.
    fn target_bytes(&self, own_bytes: usize) -> usize {
        let excess = self.used_bytes.load(Relaxed).saturating_sub(self.limit_bytes);
        let share = self.limit_bytes / self.caches.load(Relaxed).max(1);
        own_bytes.saturating_sub(excess).max(share)
    }
}

/// What an operator keeps for one key.
pub trait Entry: Default {
    /// The memory it owns beyond its own size.
    fn heap_bytes(&self) -> usize;
}

/// The place of an entry, valid until the epoch ends.
#[derive(Clone, Copy)]
pub struct SlotId(u32);

#[derive(Default)]
struct Slot<T> {
    key: SmallVec<[u8; 16]>,
    entry: T,
    /// What the budget was charged; 0 for a slot that is free or new.
    bytes: usize,
    /// Used in this epoch.
    touched: bool,
    /// Used since the eviction hand last passed.
    recent: bool,
}

/// Entries by key, with second-chance eviction.
pub struct Cache<T> {
    index: HashTable<u32>,
    slots: Vec<Slot<T>>,
    free: Vec<u32>,
    /// In order of first use, which keeps an operator's output in order of arrival.
    touched: Vec<SlotId>,
    hand: usize,
    bytes: usize,
    /// The part of `bytes` that the shared budget knows of.
    charged_bytes: usize,
    /// Storage has nothing that is not here: the state began empty and none was evicted.
    complete: bool,
    /// Entries below this key will never be used again, and have not been swept out yet.
    floor: Option<Vec<u8>>,
    /// How many slots the work since the last sweep has paid for looking at.
    sweep_credit: usize,
    budget: Arc<Budget>,
}

impl<T: Entry> Cache<T> {
    pub fn new(budget: &Arc<Budget>, began_empty: bool) -> Cache<T> {
        budget.caches.fetch_add(1, Relaxed);
        Cache {
            index: HashTable::new(),
            slots: Vec::new(),
            free: Vec::new(),
            touched: Vec::new(),
            hand: 0,
            bytes: 0,
            charged_bytes: 0,
            complete: began_empty,
            floor: None,
            sweep_credit: 0,
            budget: Arc::clone(budget),
        }
    }

    /// The memory of the table itself, without what its entries own.
    pub fn table_bytes(&self) -> usize {
        self.index.allocation_size() + self.slots.capacity() * size_of::<Slot<T>>()
    }

    /// The entry for `key`, if it is in memory.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<SlotId> {
        let slots = &self.slots;
        self.index.find(xxh3_64(key), |&id| *slots[id as usize].key == *key).copied().map(SlotId)
    }

    /// The entry for `key`. `found` is what [`Cache::find`] gave earlier in this epoch. On a miss
    /// the entry is the default if storage cannot have the key, and otherwise what `load` makes.
    #[inline]
    pub fn open(
        &mut self,
        key: &[u8],
        found: Option<SlotId>,
        load: impl FnOnce() -> Result<T>,
    ) -> Result<SlotId> {
        let id = match found.or_else(|| self.find(key)) {
            Some(id) => id,
            None if self.complete => self.insert(key, T::default()),
            None => self.insert(key, load()?),
        };
        let slot = &mut self.slots[id.0 as usize];
        if !slot.touched {
            (slot.touched, slot.recent) = (true, true);
            self.touched.push(id);
        }
        Ok(id)
    }

    fn insert(&mut self, key: &[u8], entry: T) -> SlotId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot::default());
            (self.slots.len() - 1) as u32
        });
        self.slots[id as usize] = Slot { key: SmallVec::from_slice(key), entry, ..Slot::default() };
        let slots = &self.slots;
        self.index.insert_unique(xxh3_64(key), id, |&id| xxh3_64(&slots[id as usize].key));
        SlotId(id)
    }

    fn remove(&mut self, id: u32) {
        let slot = std::mem::take(&mut self.slots[id as usize]);
        if let Ok(found) = self.index.find_entry(xxh3_64(&slot.key), |&other| other == id) {
            found.remove();
        }
        self.bytes -= slot.bytes;
        self.free.push(id);
    }

    /// Has the entries below `floor` dropped, as this epoch or one soon after it ends.
    pub fn expire(&mut self, floor: &[u8]) {
        self.floor = Some(floor.to_vec());
    }

    /// A floor may rise in every epoch, so a large cache is swept only when that costs little
    /// beside the work that was done meanwhile.
    fn sweep(&mut self, used_entries: usize) {
        self.sweep_credit = self.sweep_credit.saturating_add(4 * used_entries + 4096);
        let is_due = self.sweep_credit >= self.slots.len();
        let Some(floor) = self.floor.take_if(|_| is_due) else { return };
        self.sweep_credit = 0;
        for id in 0..self.slots.len() {
            if self.slots[id].bytes > 0 && *self.slots[id].key < *floor {
                self.remove(id as u32);
            }
        }
    }

    /// Ends an epoch. `save` writes each entry that was used and says whether its key still has
    /// any state; then the cache evicts down to its budget.
    pub fn finish(&mut self, mut save: impl FnMut(&[u8], &mut T) -> Result<bool>) -> Result<()> {
        let used_entries = self.touched.len();
        for SlotId(id) in std::mem::take(&mut self.touched) {
            let slot = &mut self.slots[id as usize];
            slot.touched = false;
            if save(&slot.key, &mut slot.entry)? {
                let spilled_bytes = if slot.key.spilled() { slot.key.len() } else { 0 };
                let bytes = size_of::<Slot<T>>() + spilled_bytes + slot.entry.heap_bytes();
                self.bytes = self.bytes + bytes - std::mem::replace(&mut slot.bytes, bytes);
            } else {
                self.remove(id);
            }
        }
        self.sweep(used_entries);
        self.charge();
        self.evict_to(self.budget.target_bytes(self.bytes));
        self.charge();
        Ok(())
    }

    fn evict_to(&mut self, target_bytes: usize) {
        while self.bytes > target_bytes {
            self.hand = (self.hand + 1) % self.slots.len();
            let slot = &mut self.slots[self.hand];
            if slot.bytes > 0 && !std::mem::take(&mut slot.recent) {
                self.remove(self.hand as u32);
                self.complete = false;
            }
        }
    }

    fn charge(&mut self) {
        // Wrapping addition subtracts when the cache has shrunk.
        self.budget.used_bytes.fetch_add(self.bytes.wrapping_sub(self.charged_bytes), Relaxed);
        self.charged_bytes = self.bytes;
    }
}

impl<T> Index<SlotId> for Cache<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: SlotId) -> &T {
        &self.slots[id.0 as usize].entry
    }
}

impl<T> IndexMut<SlotId> for Cache<T> {
    #[inline]
    fn index_mut(&mut self, id: SlotId) -> &mut T {
        &mut self.slots[id.0 as usize].entry
    }
}

impl<T> Drop for Cache<T> {
    fn drop(&mut self) {
        self.budget.used_bytes.fetch_sub(self.charged_bytes, Relaxed);
        self.budget.caches.fetch_sub(1, Relaxed);
    }
}

/// The keys of some rows, looked up together. The work is bound by cache misses, and in a loop
/// that does nothing else the processor overlaps them.
#[derive(Default)]
pub struct Lookups {
    keys: Batch,
    found: Vec<Option<SlotId>>,
}

impl Lookups {
    /// Few enough that the entries found are still in the processor's cache when they are used.
    const ROWS: usize = 256;

    /// Looks up the next few rows from `from` on, and says which rows those were.
    pub fn fill<T: Entry>(
        &mut self,
        cache: &Cache<T>,
        batch: &Batch,
        from: usize,
        columns: &[usize],
    ) -> Range<usize> {
        let rows = from..batch.len().min(from + Self::ROWS);
        self.keys.clear();
        for index in rows.clone() {
            self.keys.push_with(1, |out| key::push_columns(out, batch.get(index).0, columns));
        }
        self.found.clear();
        self.found.extend(self.keys.iter().map(|(key, _)| cache.find(key)));
        rows
    }

    /// The key of the `nth` row that was looked up, and its entry if it had one.
    #[inline]
    pub fn get(&self, nth: usize) -> (&[u8], Option<SlotId>) {
        (self.keys.get(nth).0, self.found[nth])
    }
}
