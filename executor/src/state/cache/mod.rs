//! An operator's hash table: a cache of the state it has stored.
//!
//! An entry used in an epoch stays until the epoch ends and its changes are written. After that
//! the working version of storage has it, so it may be evicted at any time.

mod budget;
mod evicted;
mod lookups;
mod need;
mod slots;
mod table;
#[cfg(test)]
mod tests;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use freshet_types::Result;
use xxhash_rust::xxh3::xxh3_64;

use self::budget::Activity;
pub use self::budget::{Budget, Pool};
use self::evicted::Evicted;
pub use self::lookups::{Lookups, fetch_ends};
use self::need::Need;
use self::slots::{Slot, Slots};
use self::table::Table;

/// How many passes of the eviction hand an entry survives, if it was used in as many epochs.
const MAX_CHANCES: u8 = 3;

/// What an operator keeps for one key.
pub trait Entry: Default {
    /// The memory it owns beyond its own size.
    fn heap_bytes(&self) -> usize;

    /// Reads the part of that which a row will need first, and gives a value that means nothing.
    #[inline]
    fn fetch(&self) -> u8 {
        0
    }
}

/// The place of an entry, valid until the epoch ends.
#[derive(Clone, Copy)]
pub struct SlotId(u32);

/// Entries by key. Those that were used least, and least lately, are evicted first.
pub struct Cache<T> {
    table: Table,
    slots: Slots<T>,
    /// In order of first use, which keeps an operator's output in order of arrival.
    touched: Vec<SlotId>,
    /// How many of them have been saved, and how many of those an earlier epoch had saved too.
    saved: usize,
    reused: usize,
    hand: u32,
    /// What the entries take.
    bytes: usize,
    /// What the budget knows of.
    charged_bytes: usize,
    /// The keys that storage may have and the cache does not. `None` if that may be any.
    evicted: Option<Evicted>,
    need: Need,
    /// Entries below this key will never be used again, and have not been swept out yet.
    floor: Option<Vec<u8>>,
    /// How many slots the work since the last sweep has paid for looking at.
    sweep_credit: usize,
    budget: Arc<Budget>,
}

/// Rows reach an operator chosen and ordered by some bits of the plain hash, so those are spread
/// over the high half, which is what the table uses.
#[inline]
fn hash(key: &[u8]) -> u64 {
    xxh3_64(key).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl<T: Entry> Cache<T> {
    pub fn new(budget: &Arc<Budget>, began_empty: bool) -> Cache<T> {
        Cache {
            table: Table::default(),
            slots: Slots::default(),
            touched: Vec::new(),
            saved: 0,
            reused: 0,
            hand: 0,
            bytes: 0,
            charged_bytes: 0,
            evicted: began_empty.then(Evicted::default),
            need: Need::default(),
            floor: None,
            sweep_credit: 0,
            budget: Arc::clone(budget),
        }
    }

    /// How many entries are in memory.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The memory of the table itself, without what its entries own.
    pub fn table_bytes(&self) -> usize {
        self.table.bytes() + self.slots.bytes()
    }

    /// The entry for `key`, if it is in memory.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<SlotId> {
        self.find_hashed(hash(key), key)
    }

    #[inline]
    fn find_hashed(&self, hash: u64, key: &[u8]) -> Option<SlotId> {
        self.table.find(hash, |id| *self.slots[id].key == *key).map(SlotId)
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
        let id = match found {
            Some(id) => id,
            None => self.find_or_insert(key, load)?,
        };
        self.need.note_use();
        let slot = &mut self.slots[id.0];
        if !slot.touched {
            slot.touched = true;
            self.touched.push(id);
        }
        Ok(id)
    }

    fn find_or_insert(&mut self, key: &[u8], load: impl FnOnce() -> Result<T>) -> Result<SlotId> {
        let hash = hash(key);
        if let Some(id) = self.find_hashed(hash, key) {
            return Ok(id);
        }
        let entry = if self.evicted.as_ref().is_none_or(|evicted| evicted.may_have(hash, key)) {
            self.need.note_miss(hash);
            load()?
        } else {
            T::default()
        };
        let id = self.slots.insert(Slot::new(key, entry));
        self.table.insert(hash, id);
        Ok(SlotId(id))
    }

    fn remove(&mut self, id: u32) -> (u64, Slot<T>) {
        let slot = self.slots.remove(id);
        let hash = hash(&slot.key);
        self.table.remove(hash, id);
        self.bytes -= slot.bytes as usize;
        (hash, slot)
    }

    /// Has the entries below `floor` dropped, as this epoch or one soon after it ends.
    pub fn expire(&mut self, floor: &[u8]) {
        self.floor = Some(floor.to_vec());
    }

    /// A floor may rise in every epoch, so a large cache is swept only when that costs little
    /// beside the work that was done meanwhile.
    fn sweep(&mut self, used_entries: usize) {
        self.sweep_credit = self.sweep_credit.saturating_add(4 * used_entries + 4096);
        let is_due = self.sweep_credit >= self.slots.end() as usize;
        let Some(floor) = self.floor.take_if(|_| is_due) else { return };
        self.sweep_credit = 0;
        for id in 0..self.slots.end() {
            if self.slots[id].is_taken() && *self.slots[id].key < *floor {
                self.remove(id);
            }
        }
    }

    /// Has `save` write the next entry that was used, and say whether its key still has any state.
    /// False if none is left. No entry may be opened from then until [`Cache::finish`].
    #[inline]
    pub fn save_next(&mut self, save: impl FnOnce(&[u8], &mut T) -> Result<bool>) -> Result<bool> {
        let Some(&SlotId(id)) = self.touched.get(self.saved) else { return Ok(false) };
        let slot = &mut self.slots[id];
        slot.touched = false;
        self.saved += 1;
        self.reused += usize::from(slot.is_taken());
        if save(&slot.key, &mut slot.entry)? {
            let bytes = size_of::<Slot<T>>() + Table::ENTRY_BYTES + slot.key.heap_bytes();
            let bytes = u32::try_from(bytes + slot.entry.heap_bytes()).unwrap_or(u32::MAX);
            self.bytes -= std::mem::replace(&mut slot.bytes, bytes) as usize;
            self.bytes += bytes as usize;
            slot.chances = MAX_CHANCES.min(slot.chances + 1);
            self.need.note_kept(&mut slot.period, bytes as usize);
        } else {
            self.remove(id);
        }
        Ok(true)
    }

    /// Ends an epoch: saves the entries that are still unsaved, and evicts down to the budget.
    pub fn finish(&mut self, mut save: impl FnMut(&[u8], &mut T) -> Result<bool>) -> Result<()> {
        while self.save_next(&mut save)? {}
        let (used, reused) = (std::mem::take(&mut self.saved), std::mem::take(&mut self.reused));
        self.touched = Vec::new();
        self.sweep(used);
        self.charge();
        let (needed_bytes, read_backs) = self.need.end_epoch(self.bytes, self.len());
        let evictions = self.evict_to(self.budget.target_bytes(self.bytes, needed_bytes));
        self.budget.record(Activity { used, reused, evictions, read_backs });
        self.charge();
        // Free slots are worth keeping only for an epoch like this one to fill.
        if self.slots.free() > used + self.len() / 4 {
            let table = &mut self.table;
            self.slots.compact(|key, from, to| table.relocate(hash(key), from, to));
            self.table.shrink();
        }
        Ok(())
    }

    /// Says how many entries had to go.
    fn evict_to(&mut self, target_bytes: usize) -> usize {
        let entries = self.len();
        while self.bytes > target_bytes {
            self.hand = if self.hand + 1 < self.slots.end() { self.hand + 1 } else { 0 };
            let slot = &mut self.slots[self.hand];
            if slot.chances > 0 {
                slot.chances -= 1;
            } else if slot.is_taken() {
                let (hash, slot) = self.remove(self.hand);
                self.need.note_eviction(hash, entries);
                if let Some(evicted) = &mut self.evicted {
                    evicted.add(hash, &slot.key, entries, self.budget.max_filter_bytes());
                }
            }
        }
        entries - self.len()
    }

    fn charge(&mut self) {
        let bytes = self.bytes + self.evicted.as_ref().map_or(0, Evicted::bytes);
        self.budget.charge(std::mem::replace(&mut self.charged_bytes, bytes), bytes);
    }
}

impl<T> Index<SlotId> for Cache<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: SlotId) -> &T {
        &self.slots[id.0].entry
    }
}

impl<T> IndexMut<SlotId> for Cache<T> {
    #[inline]
    fn index_mut(&mut self, id: SlotId) -> &mut T {
        &mut self.slots[id.0].entry
    }
}

impl<T> Drop for Cache<T> {
    fn drop(&mut self) {
        self.budget.charge(self.charged_bytes, 0);
    }
}
