//! The keys of some rows, looked up together.
//!
//! The work is bound by the processor's cache misses, and it overlaps them only in a loop whose
//! branches do not wait for them. So the buckets, then the slots, and then what those own, are first
//! read in loops that do nothing else.

use std::hint::black_box;
use std::ops::Range;

use freshet_types::{Batch, key};

use super::{Cache, Entry, SlotId, hash};

/// Few enough that the entries found are still in the processor's cache when they are used.
const ROWS: usize = 256;
/// A table smaller than this is in the processor's cache anyway.
const NEAR_BYTES: usize = 256 << 10;

/// Reads the first and the last of `bytes`, for [`Entry::fetch`].
#[inline]
pub fn fetch_ends(bytes: &[u8]) -> u8 {
    bytes.first().unwrap_or(&0) ^ bytes.last().unwrap_or(&0)
}

#[derive(Default)]
pub struct Lookups {
    keys: Batch,
    hashes: Vec<u64>,
    found: Vec<Option<SlotId>>,
}

impl Lookups {
    /// Looks up the next few rows from `from` on, and says which rows those were.
    pub fn fill<T: Entry>(
        &mut self,
        cache: &Cache<T>,
        batch: &Batch,
        from: usize,
        columns: &[usize],
    ) -> Range<usize> {
        self.fill_with(cache, from..batch.len(), |index, out| {
            key::push_columns(out, batch.get(index).0, columns)
        })
    }

    /// As [`Lookups::fill`], for the first few of `rows`, whose keys `push_key` appends.
    #[inline]
    pub fn fill_with<T: Entry>(
        &mut self,
        cache: &Cache<T>,
        rows: Range<usize>,
        mut push_key: impl FnMut(usize, &mut Vec<u8>),
    ) -> Range<usize> {
        let rows = rows.start..rows.end.min(rows.start + ROWS);
        let mut keys = std::mem::take(&mut self.keys);
        keys.clear();
        rows.clone().for_each(|index| keys.push_with(1, |out| push_key(index, out)));
        self.probe(cache, &keys, 0);
        self.keys = keys;
        rows
    }

    /// As [`Lookups::fill`], for keys that are already made.
    pub fn probe<T: Entry>(&mut self, cache: &Cache<T>, keys: &Batch, from: usize) -> Range<usize> {
        let rows = from..keys.len().min(from + ROWS);
        self.hashes.clear();
        self.hashes.extend(rows.clone().map(|index| hash(keys.get(index).0)));
        if cache.table_bytes() > NEAR_BYTES {
            self.fetch(cache);
        }
        self.found.clear();
        let hashed = self.hashes.iter().zip(rows.clone());
        self.found.extend(hashed.map(|(&hash, index)| cache.find_hashed(hash, keys.get(index).0)));
        rows
    }

    fn fetch<T: Entry>(&mut self, cache: &Cache<T>) {
        black_box(self.hashes.iter().fold(0, |all, &hash| all ^ cache.table.fetch(hash)));
        let (mut likely, mut count) = ([0; ROWS], 0);
        for slot in self.hashes.iter().filter_map(|&hash| cache.table.find(hash, |_| true)) {
            likely[count] = slot;
            count += 1;
        }
        let slots = || likely[..count].iter().map(|&slot| &cache.slots[slot]);
        black_box(slots().fold(0, |all, slot| all ^ slot.fetch()));
        black_box(slots().fold(0, |all, slot| all ^ slot.entry.fetch()));
    }

    /// The entry of the `nth` key that was looked up, if it had one.
    #[inline]
    pub fn found(&self, nth: usize) -> Option<SlotId> {
        self.found[nth]
    }

    /// The key of the `nth` row that [`Lookups::fill`] looked up, and its entry if it had one.
    #[inline]
    pub fn get(&self, nth: usize) -> (&[u8], Option<SlotId>) {
        (self.keys.get(nth).0, self.found(nth))
    }
}
