//! The writes of an open transaction, which lie over the rows of its snapshot.
//!
//! They are kept in persistent maps, so a savepoint or a cursor holds them as they were for the
//! price of a pointer, and each write costs log n however many came before.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use freshet_catalog::ObjectId;
use freshet_types::{Result, error};
use parking_lot::Mutex;
use rpds::RedBlackTreeMapSync;

use crate::cluster::Stored;
use crate::query::{Account, Charge, QueryMemory};
use crate::state::layout;

/// The most that a transaction may write, even if memory allows more.
const MAX_BYTES: usize = 1 << 30;
/// What the map spends on an entry, besides its key and its row.
const ENTRY_BYTES: usize = 192;
/// Rows without a key are numbered from here until they are committed, and so follow all others.
const FIRST_ROW_ID: i64 = 1 << 62;

/// What has been written under each key of one table or index.
pub type Writes = RedBlackTreeMapSync<Arc<[u8]>, Written>;

#[derive(Clone)]
pub struct Written {
    /// `None` if it was deleted.
    pub row: Option<Arc<[u8]>>,
    /// Later writes have larger ones.
    pub sequence: usize,
}

/// How a transaction's view differs from the commit that it started from.
#[derive(Clone, Default)]
pub struct Pending {
    relations: RedBlackTreeMapSync<ObjectId, Writes>,
    /// The relations among those that are tables.
    pub tables: BTreeSet<ObjectId>,
    row_ids: i64,
    /// How many writes there have been.
    count: usize,
    /// The size of every write, replaced ones too, since a savepoint or a cursor may still hold them.
    bytes: usize,
    charge: Option<Arc<Mutex<Charge>>>,
}

impl Pending {
    pub fn of(&self, relation: ObjectId) -> Option<&Writes> {
        self.relations.get(&relation)
    }

    /// The last provisional row id that was given out.
    pub fn last_row_id(&self) -> i64 {
        FIRST_ROW_ID + self.row_ids
    }

    pub fn take_row_ids(&mut self, last: i64) {
        self.row_ids = last - FIRST_ROW_ID;
    }

    /// Counts this many more entries against the memory that queries share.
    pub fn reserve(&mut self, count: usize, bytes: usize, memory: &Arc<QueryMemory>) -> Result<()> {
        let open = || Arc::new(Mutex::new(Charge::new(&Account::open(Arc::clone(memory)))));
        let total = self.bytes + bytes + count * ENTRY_BYTES;
        let mut charge = self.charge.get_or_insert_with(open).lock();
        if total > MAX_BYTES || charge.set(total).is_err() {
            charge.set(self.bytes)?;
            return Err(error!(OutOfMemory, "transaction has written too much")
                .with_detail(
                    "Its rows are held in memory until COMMIT, and may take a quarter of \
                     --memory-limit, up to 1 GiB.",
                )
                .with_hint("Commit more often."));
        }
        self.bytes = total;
        Ok(())
    }

    pub fn put(&mut self, relation: ObjectId, key: &[u8], row: Option<&[u8]>) {
        self.count += 1;
        let written = Written { row: row.map(Arc::from), sequence: self.count };
        match self.relations.get_mut(&relation) {
            Some(writes) => writes.insert_mut(key.into(), written),
            None => {
                self.relations.insert_mut(relation, Writes::default().insert(key.into(), written));
            }
        }
    }
}

/// A key, and its row unless the transaction has deleted it.
pub type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

/// Reads a relation's rows in key order, with a transaction's writes in place of the stored ones.
pub struct RowCursor {
    stored: Stored,
    merge: Option<Box<Merge>>,
}

struct Merge {
    writes: Writes,
    /// The next entry of each side, if it has one. The stored one is a key and a value.
    written: Option<(Arc<[u8]>, Written)>,
    stored: Option<(Vec<u8>, Vec<u8>)>,
    /// How the stored key compared with the written one, and so which were given last.
    last: Option<Ordering>,
}

impl RowCursor {
    pub fn new(stored: Stored, writes: Option<&Writes>, first: &[u8]) -> RowCursor {
        let merge = writes.map(|writes| Merge {
            writes: writes.clone(),
            written: seek(writes, Bound::Included(first)),
            stored: Some(Default::default()),
            last: Some(Ordering::Less),
        });
        RowCursor { stored, merge: merge.map(Box::new) }
    }

    #[inline]
    pub fn advance(&mut self) -> Result<Option<Entry<'_>>> {
        if let Some(merge) = &mut self.merge {
            return merge.advance(&mut self.stored);
        }
        let entry = self.stored.advance()?;
        Ok(entry.map(|(key, value)| (key, Some(layout::split_row(value).1))))
    }
}

impl Merge {
    fn advance(&mut self, cursor: &mut Stored) -> Result<Option<Entry<'_>>> {
        if self.last.is_some_and(Ordering::is_le) {
            match (cursor.advance()?, &mut self.stored) {
                (Some((key, value)), Some(held)) => {
                    key.clone_into(&mut held.0);
                    value.clone_into(&mut held.1);
                }
                _ => self.stored = None,
            }
        }
        if self.last.is_some_and(Ordering::is_ge) {
            let given = self.written.take();
            self.written = given.and_then(|(key, _)| seek(&self.writes, Bound::Excluded(&key)));
        }
        self.last = match (&self.stored, &self.written) {
            (None, None) => None,
            (Some(_), None) => Some(Ordering::Less),
            (None, Some(_)) => Some(Ordering::Greater),
            (Some((stored, _)), Some((written, _))) => Some(stored.as_slice().cmp(written)),
        };
        Ok(match self.last {
            Some(Ordering::Less) => {
                self.stored.as_ref().map(|(key, value)| (&**key, Some(layout::split_row(value).1)))
            }
            _ => self.written.as_ref().map(|(key, written)| (&**key, written.row.as_deref())),
        })
    }
}

fn seek(writes: &Writes, from: Bound<&[u8]>) -> Option<(Arc<[u8]>, Written)> {
    let next = writes.range::<[u8], _>((from, Bound::Unbounded)).next();
    next.map(|(key, written)| (Arc::clone(key), written.clone()))
}
