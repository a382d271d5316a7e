//! A run: immutable changes to one space, in strictly ascending key order.
//!
//! The entries lie end to end in one buffer, which is also the run's form in the log. An entry is
//! `key length << 2 | kind` and the value's length, both as little-endian `u32`, then the key, then
//! the value.

use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use crate::floor::Floor;
use crate::{Error, MAX_KEY_BYTES, MAX_VALUE_BYTES, Result, Space};

pub(crate) const ENTRY_HEADER_BYTES: usize = 8;

/// What an entry does to its key.
#[derive(Copy, Clone, PartialEq, Eq, Debug)]
pub(crate) enum Kind {
    Put = 0,
    Delete = 1,
    Append = 2,
}

impl Kind {
    /// The one entry that has the effect of this one followed by an append.
    pub fn then_append(self) -> Kind {
        if self == Kind::Append { Kind::Append } else { Kind::Put }
    }
}

/// One change to one key. A delete has an empty value.
#[derive(Copy, Clone)]
pub(crate) struct Entry<'a> {
    pub kind: Kind,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Decodes the entry at `offset`, or returns `None` if there is no whole one.
    #[inline]
    pub fn parse(data: &'a [u8], offset: usize) -> Option<Entry<'a>> {
        let (header, rest) = data.get(offset..)?.split_first_chunk::<ENTRY_HEADER_BYTES>()?;
        let header = u64::from_le_bytes(*header);
        let kind = match header & 3 {
            0 => Kind::Put,
            1 => Kind::Delete,
            2 => Kind::Append,
            _ => return None,
        };
        let (key, rest) = rest.split_at_checked((header as u32 >> 2) as usize)?;
        Some(Entry { kind, key, value: rest.get(..(header >> 32) as usize)? })
    }

    /// Decodes an entry whose offset was recorded when it was written or parsed.
    #[inline]
    pub fn at(data: &'a [u8], offset: usize) -> Entry<'a> {
        Entry::parse(data, offset).expect("a recorded offset is the start of an entry")
    }

    #[inline]
    pub fn header(kind: Kind, key_bytes: usize, value_bytes: usize) -> [u8; ENTRY_HEADER_BYTES] {
        ((value_bytes as u64) << 32 | (key_bytes as u64) << 2 | kind as u64).to_le_bytes()
    }

    #[inline]
    pub fn write(self, data: &mut Vec<u8>) {
        data.extend_from_slice(&Entry::header(self.kind, self.key.len(), self.value.len()));
        data.extend_from_slice(self.key);
        data.extend_from_slice(self.value);
    }

    #[inline]
    pub fn encoded_bytes(self) -> usize {
        ENTRY_HEADER_BYTES + self.key.len() + self.value.len()
    }
}

/// A key's first 16 bytes, padded with zeros. Keys whose prefixes differ order as those do.
#[inline]
pub(crate) fn key_prefix(key: &[u8]) -> u128 {
    if let Some(bytes) = key.first_chunk() {
        return u128::from_be_bytes(*bytes);
    }
    let mut bytes = [0; 16];
    bytes[..key.len()].copy_from_slice(key);
    u128::from_be_bytes(bytes)
}

pub(crate) fn common_prefix_bytes(left: &[u8], right: &[u8]) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

/// Sorted, netted changes to one space, made by a [`RunBuilder`](crate::RunBuilder).
/// Clones share one buffer.
#[derive(Clone)]
pub struct Run(Arc<Contents>);

struct Contents {
    space: Space,
    data: Vec<u8>,
    slots: Vec<Slot>,
    /// How many leading bytes all keys share.
    common_bytes: usize,
    floor: Floor,
    /// Why this run may not be staged. Building never fails, so that hot loops need no checks.
    refusal: Option<Error>,
}

/// Lets a binary search stay out of `data` until its last steps.
struct Slot {
    /// The eight bytes of the key that follow the common ones.
    prefix: u64,
    offset: usize,
}

fn slot_prefix(key: &[u8], common_bytes: usize) -> u64 {
    (key_prefix(&key[common_bytes..]) >> 64) as u64
}

impl Run {
    /// Indexes the entries of `data` that start at `offsets`, whose keys must strictly ascend.
    pub(crate) fn new(
        space: Space,
        mut data: Vec<u8>,
        offsets: &[usize],
        floor: Floor,
        mut refusal: Option<Error>,
    ) -> Run {
        data.shrink_to_fit();
        let key = |offset: &usize| Entry::at(&data, *offset).key;
        let ends = offsets.first().zip(offsets.last());
        let common_bytes = ends.map_or(0, |(a, z)| common_prefix_bytes(key(a), key(z)));
        let slots = offsets.iter().map(|&offset| {
            let entry = Entry::at(&data, offset);
            if entry.key.len() > MAX_KEY_BYTES {
                refusal = Some(Error::KeyTooLong { bytes: entry.key.len() });
            } else if entry.value.len() > MAX_VALUE_BYTES {
                refusal = Some(Error::ValueTooLong { bytes: entry.value.len() });
            }
            Slot { prefix: slot_prefix(entry.key, common_bytes), offset }
        });
        let slots = slots.collect();
        Run(Arc::new(Contents { space, data, slots, common_bytes, floor, refusal }))
    }

    /// The inverse of [`Run::encoded`]; `None` if `data` is not a run.
    pub(crate) fn decode(space: Space, data: Vec<u8>) -> Option<Run> {
        let mut offsets = Vec::new();
        let mut offset = 0;
        let mut previous = None;
        while offset < data.len() {
            let entry = Entry::parse(&data, offset)?;
            if previous.replace(entry.key) >= Some(entry.key) {
                return None;
            }
            offsets.push(offset);
            offset += entry.encoded_bytes();
        }
        Some(Run::new(space, data, &offsets, None, None)).filter(|run| run.check().is_ok())
    }

    /// The space that this run changes.
    pub fn space(&self) -> Space {
        self.0.space
    }

    /// The number of keys changed.
    pub fn len(&self) -> usize {
        self.0.slots.len()
    }

    /// Whether this run changes nothing.
    pub fn is_empty(&self) -> bool {
        self.0.slots.is_empty() && self.0.floor.is_none() && self.0.refusal.is_none()
    }

    /// The memory that the entries and their index take.
    pub fn bytes(&self) -> usize {
        self.0.data.len() + self.len() * size_of::<Slot>()
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.0.refusal.clone().map_or(Ok(()), Err)
    }

    /// What it raises the floor of its space to.
    pub(crate) fn floor(&self) -> Option<&Arc<[u8]>> {
        self.0.floor.as_ref()
    }

    /// Whether it has an entry that `floor` does not hide.
    pub(crate) fn reaches(&self, floor: Option<&[u8]>) -> bool {
        let last = self.len().checked_sub(1).and_then(|last| self.entry(last));
        last.is_some_and(|last| Some(last.key) >= floor)
    }

    pub(crate) fn encoded(&self) -> &[u8] {
        &self.0.data
    }

    #[inline]
    pub(crate) fn entry(&self, position: usize) -> Option<Entry<'_>> {
        self.0.slots.get(position).map(|slot| Entry::at(&self.0.data, slot.offset))
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<Entry<'_>> {
        self.entry(self.search(key).ok()?)
    }

    /// The position of the first entry that `from` admits.
    pub(crate) fn seek(&self, from: Bound<&[u8]>) -> usize {
        match from {
            Bound::Unbounded => 0,
            Bound::Included(key) => self.search(key).unwrap_or_else(|next| next),
            Bound::Excluded(key) => self.search(key).map_or_else(|next| next, |found| found + 1),
        }
    }

    /// Answers as [`slice::binary_search`] does.
    fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let Contents { data, slots, common_bytes, .. } = &*self.0;
        let common = &self.entry(0).ok_or(0_usize)?.key[..*common_bytes];
        if !key.starts_with(common) {
            return Err(if key < common { 0 } else { slots.len() });
        }
        let prefix = slot_prefix(key, *common_bytes);
        slots.binary_search_by(|slot| {
            slot.prefix.cmp(&prefix).then_with(|| Entry::at(data, slot.offset).key.cmp(key))
        })
    }
}

/// Shows no contents, which may hold credentials.
impl fmt::Debug for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Run({:?}, {} keys)", self.space(), self.len())
    }
}
