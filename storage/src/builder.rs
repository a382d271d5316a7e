//! Turns operations in any order into a [`Run`], with no allocation per entry.
//!
//! The run has the same effect as the operations applied one by one.

use crate::floor::Floor;
use crate::run::{ENTRY_HEADER_BYTES, Entry, Kind, common_prefix_bytes, key_prefix};
use crate::{Error, MAX_KEY_BYTES, MAX_VALUE_BYTES, Run, Space};

/// Keys too long to stage still work in [`Snapshot::with`](crate::Snapshot::with), up to this.
const MAX_ENCODED_KEY_BYTES: usize = (1 << 30) - 1;

/// Collects operations on one space. Later operations on a key apply after earlier ones.
///
/// No method fails: an oversized key or value is reported when the run is staged.
pub struct RunBuilder {
    space: Space,
    data: Vec<u8>,
    offsets: Vec<usize>,
    /// Whether the keys so far strictly ascend, so that `data` is a run already.
    ascending: bool,
    floor: Floor,
    refusal: Option<Error>,
}

/// Sorting these touches the entries only to tell apart keys that agree in `prefix`.
struct SortKey {
    prefix: (u64, u64),
    offset: usize,
}

impl RunBuilder {
    /// An empty builder. It allocates nothing until it is used.
    pub fn new(space: Space) -> RunBuilder {
        let (data, offsets) = (Vec::new(), Vec::new());
        RunBuilder { space, data, offsets, ascending: true, floor: None, refusal: None }
    }

    /// The space being changed.
    pub fn space(&self) -> Space {
        self.space
    }

    /// The number of operations recorded, before netting.
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    /// Whether no operation has been recorded.
    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty() && self.floor.is_none() && self.refusal.is_none()
    }

    /// The size of the operations recorded, before netting.
    pub fn bytes(&self) -> usize {
        self.data.len()
    }

    /// Sets the value of `key`.
    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        self.put_with(key, |buffer| buffer.extend_from_slice(value));
    }

    /// Sets the value of `key` to what `write` adds to the end of the buffer.
    /// The buffer is not empty, and `write` must leave its earlier bytes alone.
    pub fn put_with(&mut self, key: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
        self.record(Kind::Put, key, write);
    }

    /// Removes `key`, if it is present.
    pub fn delete(&mut self, key: &[u8]) {
        self.record(Kind::Delete, key, |_| {});
    }

    /// Extends the value of `key`, which is created if absent. For appendable spaces only.
    pub fn append(&mut self, key: &[u8], bytes: &[u8]) {
        if !self.space.is_appendable() {
            self.refusal = Some(Error::Internal("cannot append in a plain space"));
        }
        self.record(Kind::Append, key, |buffer| buffer.extend_from_slice(bytes));
    }

    /// Removes every key below `key` for good: one that is written there later is ignored.
    pub fn raise_floor(&mut self, key: &[u8]) {
        if key.len() > MAX_KEY_BYTES {
            self.refusal = Some(Error::KeyTooLong { bytes: key.len() });
        }
        self.floor = self.floor.take().max(Some(key.into()));
    }

    #[inline]
    fn record(&mut self, kind: Kind, key: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
        if key.len() > MAX_ENCODED_KEY_BYTES {
            self.refusal = Some(Error::KeyTooLong { bytes: key.len() });
            return;
        }
        if self.ascending
            && let Some(&last) = self.offsets.last()
        {
            self.ascending = Entry::at(&self.data, last).key < key;
        }
        let offset = self.data.len();
        self.data.extend_from_slice(&[0; ENTRY_HEADER_BYTES]);
        self.data.extend_from_slice(key);
        write(&mut self.data);
        self.seal(offset, kind, key.len());
    }

    /// Fills in the header of the entry that starts at `offset` and ends with `data`.
    #[inline]
    fn seal(&mut self, offset: usize, kind: Kind, key_bytes: usize) {
        let value_bytes = (self.data.len().checked_sub(offset + ENTRY_HEADER_BYTES + key_bytes))
            .expect("a value's writer only adds to the buffer");
        if value_bytes > MAX_VALUE_BYTES {
            self.refusal = Some(Error::ValueTooLong { bytes: value_bytes });
            self.data.truncate(offset);
            return;
        }
        let header = Entry::header(kind, key_bytes, value_bytes);
        self.data[offset..][..ENTRY_HEADER_BYTES].copy_from_slice(&header);
        self.offsets.push(offset);
    }

    /// Sorts the operations by key and nets those on the same key.
    pub fn finish(self) -> Run {
        let sorted = if self.ascending { self } else { self.netted() };
        Run::new(sorted.space, sorted.data, &sorted.offsets, sorted.floor, sorted.refusal)
    }

    fn netted(mut self) -> RunBuilder {
        let order = self.sort_keys();
        let capacity = self.data.len();
        let data = std::mem::replace(&mut self.data, Vec::with_capacity(capacity));
        let entry = |sort_key: &SortKey| Entry::at(&data, sort_key.offset);
        self.offsets.clear();
        for group in order.chunk_by(|a, b| a.prefix == b.prefix && entry(a).key == entry(b).key) {
            let start = group.iter().rposition(|it| entry(it).kind != Kind::Append).unwrap_or(0);
            let (base, appends) = (entry(&group[start]), &group[start + 1..]);
            let offset = self.data.len();
            base.write(&mut self.data);
            for append in appends {
                self.data.extend_from_slice(entry(append).value);
            }
            let kind = if appends.is_empty() { base.kind } else { base.kind.then_append() };
            self.seal(offset, kind, base.key.len());
        }
        self
    }

    /// The operations by key, and within a key in the order they were recorded.
    fn sort_keys(&self) -> Vec<SortKey> {
        let key = |offset: usize| Entry::at(&self.data, offset).key;
        let mut common = self.offsets.first().map_or(&[][..], |&offset| key(offset));
        for &offset in &self.offsets {
            if common.is_empty() {
                break;
            }
            common = &common[..common_prefix_bytes(common, key(offset))];
        }
        let sort_key = |&offset: &usize| {
            let prefix = key_prefix(&key(offset)[common.len()..]);
            SortKey { prefix: ((prefix >> 64) as u64, prefix as u64), offset }
        };
        let mut order: Vec<SortKey> = self.offsets.iter().map(sort_key).collect();
        // Two passes keep the comparison of the first, which does nearly all the work, branchless.
        order.sort_unstable_by_key(|it| u128::from(it.prefix.0) << 64 | u128::from(it.prefix.1));
        for ties in order.chunk_by_mut(|a, b| a.prefix == b.prefix) {
            ties.sort_unstable_by_key(|it| (key(it.offset), it.offset));
        }
        order
    }
}
