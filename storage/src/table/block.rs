//! The parts of a table's file. Each ends in a CRC-32 that also covers where it belongs.
//!
//! A *block* is entries in key order, a [`Slot`] for each, the number of leading bytes that all its
//! keys share, and the number of entries. Numbers are little-endian `u32`. In a block of the index,
//! an entry is the last key of a block below and a [`Pointer`] to it.

use crate::entry::{Entry, common_prefix_bytes, key_prefix};

pub(crate) const CHECKSUM_BYTES: usize = 4;
/// A value that lies outside the blocks is stored in pieces of this size.
pub(super) const CHUNK_BYTES: u64 = 32 << 10;

/// Seeded, so that a part which the disk put in the wrong file or place does not pass.
pub(super) fn checksum(table: u64, offset: u64, contents: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let seed = (table as u32).wrapping_mul(0x9E37_79B1) ^ offset as u32;
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(contents);
    hasher.finalize().to_le_bytes()
}

/// A part without its checksum.
#[inline]
pub(super) fn contents(part: &[u8]) -> &[u8] {
    &part[..part.len() - CHECKSUM_BYTES]
}

/// Two little-endian `u64`.
fn pair(bytes: &[u8]) -> (u64, u64) {
    let pair =
        u128::from_le_bytes(bytes.try_into().expect("a verified entry is as it was written"));
    (pair as u64, (pair >> 64) as u64)
}

fn encode_pair(low: u64, high: u64) -> [u8; 16] {
    (u128::from(low) | u128::from(high) << 64).to_le_bytes()
}

/// Where a part lies. Lengths include the checksum.
#[derive(Copy, Clone)]
pub(super) struct Pointer {
    pub offset: u64,
    pub bytes: u32,
    /// The length of the filter that lies just before it and has all the keys below it, or 0.
    pub filter_bytes: u32,
}

impl Pointer {
    pub fn encode(self) -> [u8; 16] {
        encode_pair(self.offset, u64::from(self.bytes) | u64::from(self.filter_bytes) << 32)
    }

    #[inline]
    pub fn decode(bytes: &[u8]) -> Pointer {
        let (offset, lengths) = pair(bytes);
        Pointer { offset, bytes: lengths as u32, filter_bytes: (lengths >> 32) as u32 }
    }

    pub fn filter(self) -> Option<Pointer> {
        let (offset, bytes) = (self.offset - u64::from(self.filter_bytes), self.filter_bytes);
        (bytes > 0).then_some(Pointer { offset, bytes, filter_bytes: 0 })
    }
}

/// Where the chunks of a long value lie, end to end.
#[derive(Copy, Clone)]
pub(super) struct Reference {
    pub offset: u64,
    /// Of the value alone.
    pub bytes: u64,
}

impl Reference {
    pub fn encode(self) -> [u8; 16] {
        encode_pair(self.offset, self.bytes)
    }

    pub fn decode(bytes: &[u8]) -> Reference {
        let (offset, bytes) = pair(bytes);
        Reference { offset, bytes }
    }
}

/// An entry's offset, then its [`head`]. It lets a search stay out of the entries until its last step.
type Slot = [[u8; 4]; 2];

/// The four bytes of a key that follow those which its block shares.
#[inline]
fn head(key: &[u8], common_bytes: usize) -> u32 {
    (key_prefix(&key[common_bytes..]) >> 96) as u32
}

/// A block that has been verified. It has at least one entry.
#[derive(Copy, Clone)]
pub(super) struct Block<'a> {
    pub entries: &'a [u8],
    slots: &'a [Slot],
    common_bytes: usize,
}

impl<'a> Block<'a> {
    #[inline]
    pub fn new(part: &'a [u8]) -> Block<'a> {
        let (rest, end) = contents(part).split_last_chunk().expect("a block ends in two numbers");
        let end = u64::from_le_bytes(*end);
        let (common_bytes, count) = (end as u32 as usize, (end >> 32) as usize);
        let (entries, slots) = rest.split_at(rest.len() - count * size_of::<Slot>());
        Block { entries, slots: slots.as_chunks::<4>().0.as_chunks().0, common_bytes }
    }

    /// The offset of the first entry from `key` on, or of the end.
    #[inline]
    pub fn seek(self, key: &[u8]) -> usize {
        self.offset(self.position(key))
    }

    /// How many entries it has.
    pub fn len(self) -> usize {
        self.slots.len()
    }

    /// The offset of the entry at `position`, or of the end.
    #[inline]
    pub fn offset(self, position: usize) -> usize {
        self.slots.get(position).map_or(self.entries.len(), offset)
    }

    /// How many entries lie before `key`.
    #[inline]
    pub fn position(self, key: &[u8]) -> usize {
        let common = &Entry::at(self.entries, 0).key[..self.common_bytes];
        if !key.starts_with(common) {
            return if key < common { 0 } else { self.len() };
        }
        let wanted = head(key, self.common_bytes);
        let head = |slot: &Slot| u32::from_le_bytes(slot[1]);
        let (before, rest) =
            self.slots.split_at(self.slots.partition_point(|it| head(it) < wanted));
        let ties = &rest[..rest.partition_point(|slot| head(slot) == wanted)];
        before.len() + ties.partition_point(|slot| Entry::at(self.entries, offset(slot)).key < key)
    }
}

#[inline]
fn offset(slot: &Slot) -> usize {
    u32::from_le_bytes(slot[0]) as usize
}

#[derive(Default)]
pub(super) struct BlockBuilder {
    entries: Vec<u8>,
    offsets: Vec<u32>,
}

impl BlockBuilder {
    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.offsets.push(self.entries.len() as u32);
        entry.write(&mut self.entries);
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.entries.len() + size_of::<Slot>() * self.offsets.len()
    }

    /// `None` if the block is empty.
    pub fn last_key(&self) -> Option<&[u8]> {
        self.offsets.last().map(|&offset| self.key_at(offset))
    }

    /// Adds the block, which must not be empty, to `out` without a checksum, and starts the next.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let common_bytes = common_prefix_bytes(self.key_at(0), self.last_key().unwrap_or_default());
        out.extend_from_slice(&self.entries);
        let mut put = |low: u32, high: u32| {
            out.extend_from_slice(&(u64::from(low) | u64::from(high) << 32).to_le_bytes());
        };
        self.offsets.iter().for_each(|&at| put(at, head(self.key_at(at), common_bytes)));
        put(common_bytes as u32, self.offsets.len() as u32);
        self.entries.clear();
        self.offsets.clear();
    }

    #[inline]
    fn key_at(&self, offset: u32) -> &[u8] {
        Entry::at(&self.entries, offset as usize).key
    }
}

/// The last part of a file: numbers as little-endian `u64`, then the first and the last key.
#[derive(Default)]
pub(super) struct Summary {
    pub entries: u64,
    pub deletes: u64,
    /// The length of the root block, which lies just before the summary.
    pub root_bytes: u64,
    /// How many levels of blocks lie below the root.
    pub height: u64,
    /// The prefix of the key before which about half of the bytes lie.
    pub middle: u128,
    pub first_key: Vec<u8>,
    pub last_key: Vec<u8>,
}

impl Summary {
    pub fn write(&self, out: &mut Vec<u8>) {
        let Summary { entries, deletes, root_bytes, height, middle, .. } = *self;
        let (low, high) = (middle as u64, (middle >> 64) as u64);
        let words = [entries, deletes, root_bytes, height, low, high, self.first_key.len() as u64];
        out.extend(words.into_iter().flat_map(u64::to_le_bytes));
        out.extend_from_slice(&self.first_key);
        out.extend_from_slice(&self.last_key);
    }

    pub fn parse(bytes: &[u8]) -> Option<Summary> {
        let words: &[[u8; 8]; 7] = bytes.as_chunks().0.first_chunk()?;
        let [entries, deletes, root_bytes, height, low, high, first_bytes] =
            words.map(u64::from_le_bytes);
        let (first, last) = bytes[size_of_val(words)..].split_at_checked(first_bytes as usize)?;
        let middle = u128::from(low) | u128::from(high) << 64;
        let (first_key, last_key) = (first.to_vec(), last.to_vec());
        Some(Summary { entries, deletes, root_bytes, height, middle, first_key, last_key })
    }
}
