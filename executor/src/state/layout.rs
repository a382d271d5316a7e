//! The storage spaces of each object, and the bytes of its keys and rows.
//!
//! Everything in this file is part of the data format.

use std::borrow::Cow;

use freshet_catalog::ObjectId;
use freshet_storage::Space;
use freshet_types::{Error, Result, SqlState, error, key, varint};
use sha2::{Digest, Sha256};

use crate::placement::Locator;

/// Each object's definition, by id.
pub const OBJECTS: Space = Space::plain(0);
/// Each object's [`Progress`](crate::progress::Progress), by id.
pub const PROGRESS: Space = Space::plain(2);
/// Counters of the whole database, by name.
pub const COUNTERS: Space = Space::plain(4);
/// The counter that holds the clock of views.
pub const CLOCK: &[u8] = b"clock";

/// A longer key is stored as this many of its bytes and a digest of the whole.
pub const KEY_PREFIX_BYTES: usize = 2016;

/// A table's or view's rows by key, or a sink's queue.
pub fn rows(object: ObjectId) -> Space {
    plain(object, 0)
}

/// An object's newest error rows.
pub fn errors(object: ObjectId) -> Space {
    plain(object, 1)
}

/// The object that a space belongs to.
pub fn object_of(space: Space) -> ObjectId {
    ObjectId((space.id() >> 32) as u32)
}

fn plain(object: ObjectId, number: u32) -> Space {
    Space::plain(u64::from(object.0) << 32 | u64::from(number) << 1)
}

fn appendable(object: ObjectId, number: u32) -> Space {
    Space::appendable(plain(object, number).id() | 1)
}

/// Numbers the spaces of an object's operators. A stored plan is always walked in the same
/// order, so each operator finds its own state again.
pub struct Spaces {
    object: ObjectId,
    count: u32,
    /// The spaces that a cluster does not keep on its first node.
    spread: Vec<(Space, Locator)>,
}

impl Spaces {
    const FIRST: u32 = 2;

    pub fn new(object: ObjectId) -> Spaces {
        Spaces { object, count: 0, spread: Vec::new() }
    }

    /// The space that an object's operators get from [`Spaces::plain`] after `earlier` others.
    pub fn nth_plain(object: ObjectId, earlier: u32) -> Space {
        plain(object, Self::FIRST + earlier)
    }

    /// The next space. `locator` says where a cluster has its entries.
    pub fn plain(&mut self, locator: Locator) -> Space {
        self.count += 1;
        self.locate(plain(self.object, Self::FIRST + self.count - 1), locator)
    }

    pub fn appendable(&mut self, locator: Locator) -> Space {
        let reads_value = matches!(locator, Locator::Row { .. } | Locator::Value | Locator::Values);
        debug_assert!(!reads_value, "a restore places a long value before it has read all of it");
        self.count += 1;
        self.locate(appendable(self.object, Self::FIRST + self.count - 1), locator)
    }

    /// Says where a cluster has the object's [`rows`], if not on its first node.
    pub fn locate_rows(&mut self, locator: Locator) {
        self.locate(rows(self.object), locator);
    }

    fn locate(&mut self, space: Space, locator: Locator) -> Space {
        // The first bucket never leaves the first node.
        if !matches!(locator, Locator::Bucket(0)) {
            self.spread.push((space, locator));
        }
        space
    }

    pub fn spread(&self) -> impl Iterator<Item = &(Space, Locator)> {
        self.spread.iter()
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    /// Every space that an object with `count` operator spaces may have written.
    pub fn all(object: ObjectId, count: u32) -> impl Iterator<Item = Space> {
        (0..Self::FIRST + count).flat_map(move |n| [plain(object, n), appendable(object, n)])
    }
}

/// The form in which a key of any length is stored. Keys that differ within their first
/// [`KEY_PREFIX_BYTES`] keep their order.
pub fn stored_key(key: &[u8]) -> Cow<'_, [u8]> {
    if key.len() <= KEY_PREFIX_BYTES {
        return Cow::Borrowed(key);
    }
    Cow::Owned([&key[..KEY_PREFIX_BYTES], &Sha256::digest(key)[..]].concat())
}

/// Replaces `out` with the key under which a table or view stores `row`.
pub fn row_key(out: &mut Vec<u8>, row: &[u8], columns: &[usize]) {
    out.clear();
    push_row_key(out, row, columns);
}

/// As [`row_key`], but appends it.
pub fn push_row_key(out: &mut Vec<u8>, row: &[u8], columns: &[usize]) {
    let start = out.len();
    key::push_columns(out, row, columns);
    if let Cow::Owned(shortened) = stored_key(&out[start..]) {
        out.splice(start.., shortened);
    }
}

/// When a row appeared; an update keeps it. It decides between rows that share a sink's key, also
/// for a sink that is created later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub epoch: u64,
    /// The order of arrival within the epoch, on one worker.
    pub sequence: u64,
}

impl Stamp {
    pub fn put(self, out: &mut Vec<u8>) {
        varint::put(out, self.epoch);
        varint::put(out, self.sequence);
    }

    pub fn take(input: &mut &[u8]) -> Stamp {
        Stamp { epoch: varint::take(input), sequence: varint::take(input) }
    }
}

/// Writes the stored value of a table's or view's row.
pub fn put_row(out: &mut Vec<u8>, stamp: Stamp, row: &[u8]) {
    stamp.put(out);
    out.extend_from_slice(row);
}

/// Splits what [`put_row`] wrote.
pub fn split_row(mut value: &[u8]) -> (Stamp, &[u8]) {
    (Stamp::take(&mut value), value)
}

/// Gives a storage failure its SQLSTATE.
pub trait OrSqlError<T> {
    fn or_sql_error(self) -> Result<T>;
}

impl<T> OrSqlError<T> for freshet_storage::Result<T> {
    fn or_sql_error(self) -> Result<T> {
        use freshet_storage::Error as Storage;
        self.map_err(|cause| match cause {
            _ if cause.is_disk_full() => error!(DiskFull, "{cause}"),
            Storage::Damaged { .. } => error!(DataCorrupted, "{cause}"),
            Storage::Locked { .. } => error!(ObjectInUse, "{cause}"),
            _ => error!(IoError, "{cause}"),
        })
    }
}

/// Whether an error is no fault of the work itself, so that the same work may succeed later.
pub fn is_transient(error: &Error) -> bool {
    matches!(error.state, SqlState::IoError | SqlState::DiskFull | SqlState::AdminShutdown)
}
