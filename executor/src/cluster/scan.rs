//! A scan in key order of a space whose entries may be on several nodes.

use std::ops::{Bound, Range};
use std::sync::Arc;

use freshet_storage::{Cursor, Snapshot as Version, Space};
use freshet_types::{Batch, Result};

use super::Lease;
use super::line::out_of_turn;
use super::reads::{self, Found, MAX_ANSWER_BYTES, Read};
use crate::state::layout::OrSqlError;

/// Each node is first asked for little, since a LIMIT or a short range may need no more.
const FIRST_BYTES: usize = 8 << 10;

/// Stored entries, in key order.
pub enum Stored {
    Here(Cursor),
    Spread(Box<Spread>),
}

pub struct Spread {
    lease: Arc<Lease>,
    /// This node's own store.
    version: Version,
    space: Space,
    lists: Vec<usize>,
    parts: Vec<Part>,
}

/// How far the scan has got on one node.
struct Part {
    node: usize,
    /// Keys and values by turns.
    entries: Batch,
    /// The place there of the next key.
    next: usize,
    /// Where the entries that have not been fetched begin, unless there are none.
    rest: Option<Bound<Vec<u8>>>,
    bytes: usize,
}

impl Stored {
    /// The entries of `nodes`. In the rows that come from other nodes, `lists` are joined up.
    pub fn spread(
        (lease, version): (&Arc<Lease>, &Version),
        nodes: Range<usize>,
        space: Space,
        from: Bound<&[u8]>,
        lists: Vec<usize>,
    ) -> Stored {
        let part = |node| {
            let rest = Some(from.map(<[u8]>::to_vec));
            Part { node, entries: Batch::new(), next: 0, rest, bytes: FIRST_BYTES }
        };
        let (lease, version) = (Arc::clone(lease), version.clone());
        let parts = nodes.map(part).collect();
        Stored::Spread(Box::new(Spread { lease, version, space, lists, parts }))
    }

    /// The next key and its value, or `None` at the end.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        match self {
            Stored::Here(cursor) => cursor.advance().or_sql_error(),
            Stored::Spread(spread) => spread.advance(),
        }
    }
}

impl Spread {
    fn advance(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        for at in 0..self.parts.len() {
            let part = &self.parts[at];
            if let Some(from) = part.rest.as_ref().filter(|_| part.key().is_none()) {
                let (entries, is_last) = self.fetch(part.node, from, part.bytes)?;
                self.parts[at].refill(entries, is_last);
            }
        }
        let keys = self.parts.iter().enumerate().filter_map(|(at, part)| Some((part.key()?, at)));
        let Some((_, least)) = keys.min() else { return Ok(None) };
        let part = &mut self.parts[least];
        part.next += 2;
        Ok(Some((part.entries.get(part.next - 2).0, part.entries.get(part.next - 1).0)))
    }

    fn fetch(&self, node: usize, from: &Bound<Vec<u8>>, bytes: usize) -> Result<(Batch, bool)> {
        if node == self.lease.here() {
            self.lease.check()?;
            return reads::scan(&self.version, self.space, &[], from, bytes);
        }
        let (space, lists, from) = (self.space.into(), self.lists.clone(), from.clone());
        match self.lease.read(node, Read::Scan { space, lists, from, bytes })? {
            Found::Entries(entries, is_last) => Ok((entries.unpack(), is_last)),
            _ => Err(out_of_turn()),
        }
    }
}

impl Part {
    fn key(&self) -> Option<&[u8]> {
        (self.next < self.entries.len()).then(|| self.entries.get(self.next).0)
    }

    fn refill(&mut self, entries: Batch, is_last: bool) {
        self.rest = (!is_last).then(|| Bound::Excluded(entries.get(entries.len() - 2).0.to_vec()));
        (self.entries, self.next) = (entries, 0);
        self.bytes = MAX_ANSWER_BYTES.min(self.bytes * 2);
    }
}
