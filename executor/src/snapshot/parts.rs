//! All that a snapshot stores, as a stream of records. Their bytes are part of a backup's format.
//!
//! A record is a tag, the lengths of a key and of a value as little-endian `u16` and `u32`, the key
//! and the value. A long value takes several records, so no reader needs it whole.

use std::ops::{Bound, Range};

use freshet_storage::{Cursor, Snapshot as Version, Space};
use freshet_types::Result;

use super::Snapshot;
use crate::cluster::Records;
use crate::state::layout::OrSqlError;

/// The most of a value that one record holds.
const PIECE_BYTES: u64 = 256 << 10;

const PLAIN: u8 = b'P';
const APPENDABLE: u8 = b'A';
const FLOOR: u8 = b'F';
const ENTRY: u8 = b'E';
const MORE: u8 = b'M';

/// One step of the stream.
pub(crate) enum Record<'a> {
    /// What follows is in this space.
    Space(Space),
    /// The key below which the space holds nothing.
    Floor(&'a [u8]),
    /// A key, and its value or the start of that.
    Entry(&'a [u8], &'a [u8]),
    /// More of the last value.
    More(&'a [u8]),
}

impl<'a> Record<'a> {
    /// Takes one off the front of `input`, or gives `None` if that starts with none.
    pub fn take(input: &mut &'a [u8]) -> Option<Record<'a>> {
        let (&[tag, k0, k1, v0, v1, v2, v3], rest) = input.split_first_chunk::<7>()?;
        let (key, rest) = rest.split_at_checked(u16::from_le_bytes([k0, k1]).into())?;
        let (value, rest) = rest.split_at_checked(u32::from_le_bytes([v0, v1, v2, v3]) as usize)?;
        *input = rest;
        let id = || key.try_into().ok().map(u64::from_le_bytes);
        match tag {
            PLAIN => id().map(Space::plain).map(Record::Space),
            APPENDABLE => id().map(Space::appendable).map(Record::Space),
            FLOOR => Some(Record::Floor(key)),
            ENTRY => Some(Record::Entry(key, value)),
            MORE => Some(Record::More(value)),
            _ => None,
        }
    }
}

/// Appends all of a record but its value.
fn put_head(out: &mut Vec<u8>, tag: u8, key: &[u8], value_bytes: u64) {
    out.push(tag);
    out.extend_from_slice(&(key.len() as u16).to_le_bytes());
    out.extend_from_slice(&(value_bytes as u32).to_le_bytes());
    out.extend_from_slice(key);
}

impl Snapshot {
    /// How many stores hold it. A key is in only one of them.
    pub(crate) fn parts(&self) -> usize {
        self.state.membership.nodes
    }

    /// What one of those holds, by space and then by key. Part 0 starts with the catalog.
    pub(crate) fn entries(&self, part: usize) -> Result<Part> {
        self.check_current()?;
        match self.lease.as_ref().filter(|lease| lease.here() != part) {
            None => Ok(Part::Here(Box::new(Entries::new(self.data.clone())))),
            Some(lease) => Records::open(lease, part).map(Box::new).map(Part::Elsewhere),
        }
    }
}

/// The records of one store, on whichever node that is.
pub(crate) enum Part {
    Here(Box<Entries>),
    Elsewhere(Box<Records>),
}

impl Part {
    /// As [`Entries::fill`].
    pub fn fill(&mut self, out: &mut Vec<u8>, bytes: usize) -> Result<u64> {
        match self {
            Part::Here(entries) => entries.fill(out, bytes),
            Part::Elsewhere(records) => records.fill(out, bytes),
        }
    }
}

/// The records of one store.
pub(crate) struct Entries {
    version: Version,
    spaces: std::vec::IntoIter<Space>,
    cursor: Option<Cursor>,
    /// What is left of the value at the cursor.
    unread: Range<u64>,
}

impl Entries {
    pub fn new(version: Version) -> Entries {
        Entries { spaces: version.spaces().into_iter(), version, cursor: None, unread: 0..0 }
    }

    /// Appends whole records until `out` has `bytes` or more, or none is left. Gives the number of
    /// keys among them.
    pub fn fill(&mut self, out: &mut Vec<u8>, bytes: usize) -> Result<u64> {
        let mut keys = 0;
        while out.len() < bytes {
            let Some(cursor) = &mut self.cursor else {
                let Some(space) = self.spaces.next() else { break };
                self.begin(space, out);
                continue;
            };
            let is_new = self.unread.is_empty();
            if is_new {
                let Some(length) = cursor.skim().or_sql_error()? else {
                    self.cursor = None;
                    continue;
                };
                (self.unread, keys) = (0..length, keys + 1);
            }
            let piece = self.unread.start..self.unread.end.min(self.unread.start + PIECE_BYTES);
            self.unread.start = piece.end;
            let (tag, key) = if is_new { (ENTRY, cursor.key()) } else { (MORE, &[][..]) };
            put_head(out, tag, key, piece.end - piece.start);
            cursor.read(piece, out).or_sql_error()?;
        }
        Ok(keys)
    }

    fn begin(&mut self, space: Space, out: &mut Vec<u8>) {
        let tag = if space.is_appendable() { APPENDABLE } else { PLAIN };
        put_head(out, tag, &space.id().to_le_bytes(), 0);
        if let Some(floor) = self.version.floor(space) {
            put_head(out, FLOOR, &floor, 0);
        }
        self.cursor = Some(self.version.scan(space, Bound::Unbounded));
    }
}
