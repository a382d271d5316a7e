//! Merges runs and tables of one space into a single stream, in key order.
//!
//! Each key comes out once, as the one entry that has the effect of all its entries applied from
//! the oldest source to the newest.

use std::cmp::Ordering;
use std::ops::Bound;

use crate::floor::Floor;
use crate::run::{Entry, Kind, key_prefix};
use crate::table::TableCursor;
use crate::{Result, Run};

/// Entries in strictly ascending key order. It starts before its first entry.
pub(crate) enum Source {
    Run { run: Run, next: usize },
    Table(TableCursor),
}

impl Source {
    pub fn run(run: &Run, from: Bound<&[u8]>) -> Source {
        Source::Run { next: run.seek(from), run: run.clone() }
    }

    /// Moves to the next entry and says whether there is one.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        match self {
            Source::Run { run, next } => {
                *next += 1;
                Ok(*next <= run.len())
            }
            Source::Table(cursor) => cursor.advance(),
        }
    }

    #[inline]
    fn entry(&self) -> Entry<'_> {
        let entry = match self {
            Source::Run { run, next } => run.entry(next - 1),
            Source::Table(cursor) => cursor.entry(),
        };
        entry.expect("a source is read only after it has advanced to an entry")
    }
}

/// A source's place in the heap, with enough of its key to decide most comparisons.
#[derive(Copy, Clone)]
struct Head {
    prefix: u128,
    key_bytes: usize,
    source: usize,
}

pub(crate) struct Merge {
    /// Newest first.
    sources: Vec<Source>,
    /// A binary min-heap by key, then by source. The standard one cannot compare through `sources`.
    heap: Vec<Head>,
    /// The sources that stand on the current key, newest first. They are not in the heap.
    current: Vec<usize>,
    /// Whether nothing is older than the sources. If so, deletes vanish and appends become puts.
    complete: bool,
    /// Keys below this are passed over. `None` once one has reached it.
    floor: Floor,
    /// The current value, when it has to be joined from several sources.
    joined: Vec<u8>,
}

impl Merge {
    /// Reads nothing yet. `sources` are newest first; `complete` says that none older exist.
    pub fn new(sources: Vec<Source>, complete: bool) -> Merge {
        let current = (0..sources.len()).collect();
        let heap = Vec::with_capacity(sources.len());
        Merge { sources, heap, current, complete, floor: None, joined: Vec::new() }
    }

    /// Leaves out the keys below `floor`, for sources that cannot start there.
    pub fn above(self, floor: Floor) -> Merge {
        Merge { floor, ..self }
    }

    /// The next key's net entry. Not to be called again after an error.
    pub fn advance(&mut self) -> Result<Option<Entry<'_>>> {
        loop {
            if !self.step()? {
                return Ok(None);
            }
            if let Some(floor) = &self.floor {
                if self.sources[self.current[0]].entry().key < &**floor {
                    continue;
                }
                self.floor = None;
            }
            if !self.complete || self.sources[self.current[0]].entry().kind != Kind::Delete {
                return Ok(Some(self.net()));
            }
        }
    }

    fn step(&mut self) -> Result<bool> {
        while let Some(source) = self.current.pop() {
            if self.sources[source].advance()? {
                let key = self.sources[source].entry().key;
                self.push(Head { prefix: key_prefix(key), key_bytes: key.len(), source });
            }
        }
        let Some(&least) = self.heap.first() else { return Ok(false) };
        loop {
            let head = self.pop();
            self.current.push(head.source);
            if self.heap.first().is_none_or(|next| self.compare_keys(next, &least).is_ne()) {
                return Ok(true);
            }
        }
    }

    fn net(&mut self) -> Entry<'_> {
        let entry = |source: &usize| self.sources[*source].entry();
        let mut net = entry(&self.current[0]);
        if net.kind == Kind::Append && self.current.len() > 1 {
            let base = self.current.iter().position(|source| entry(source).kind != Kind::Append);
            self.joined.clear();
            for source in self.current[..=base.unwrap_or(self.current.len() - 1)].iter().rev() {
                self.joined.extend_from_slice(entry(source).value);
            }
            net.value = &self.joined;
            net.kind = if base.is_some() { Kind::Put } else { Kind::Append };
        }
        if self.complete {
            net.kind = Kind::Put;
        }
        net
    }

    #[inline]
    fn compare_keys(&self, left: &Head, right: &Head) -> Ordering {
        left.prefix.cmp(&right.prefix).then_with(|| {
            if left.key_bytes.min(right.key_bytes) <= size_of::<u128>() {
                return left.key_bytes.cmp(&right.key_bytes);
            }
            self.sources[left.source].entry().key.cmp(self.sources[right.source].entry().key)
        })
    }

    #[inline]
    fn precedes(&self, left: usize, right: usize) -> bool {
        let (left, right) = (&self.heap[left], &self.heap[right]);
        self.compare_keys(left, right).then(left.source.cmp(&right.source)).is_lt()
    }

    fn push(&mut self, head: Head) {
        let mut child = self.heap.len();
        self.heap.push(head);
        while child > 0 && self.precedes(child, (child - 1) / 2) {
            self.heap.swap(child, (child - 1) / 2);
            child = (child - 1) / 2;
        }
    }

    fn pop(&mut self) -> Head {
        let least = self.heap.swap_remove(0);
        let mut parent = 0;
        loop {
            let mut child = 2 * parent + 1;
            if child + 1 < self.heap.len() && self.precedes(child + 1, child) {
                child += 1;
            }
            if child >= self.heap.len() || !self.precedes(child, parent) {
                return least;
            }
            self.heap.swap(parent, child);
            parent = child;
        }
    }
}
