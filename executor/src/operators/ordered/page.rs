//! The pages of a [`tree`](super::tree), and their stored form, which is part of the data format.
//!
//! A stored page is one byte that tells a branch from a leaf, and then a [`bag`] of its items. A
//! change to a leaf is appended to that bag, until rewriting the leaf would halve it.

use std::ops::Range;

use freshet_storage::RunBuilder;
use freshet_types::{Batch, Result, Weight, error};

use super::record::{self, Change};
use super::sequence::Position;
use crate::state::bag;
use crate::state::cache::Entry;
use crate::state::layout::Stamp;

/// A page that outgrows this is split, if it has enough items.
const PAGE_BYTES: usize = 8 << 10;
/// How full a split leaves its pages.
const FILL_BYTES: usize = PAGE_BYTES * 2 / 3;
/// A split gives a page this many items however long they are, which keeps the tree shallow.
const MIN_ITEMS: usize = 2;

/// Items in order. A leaf's are records, weighted by their copies. A branch's are [`Link`]s,
/// weighted by the rows below them.
#[derive(Default)]
pub struct Page {
    pub items: Batch,
    pub is_branch: bool,
    /// The sum of the weights.
    pub rows: Position,
    /// The size of what storage has; 0 if it has nothing.
    stored_bytes: usize,
}

impl Entry for Page {
    fn heap_bytes(&self) -> usize {
        self.items.size_bytes()
    }
}

/// A branch's reference to a child.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    /// When the child was made, which no other page of the partition shares.
    pub name: Stamp,
    /// After every record of the child before, and at or before this one's. It means nothing in a
    /// branch's first link.
    pub separator: &'a [u8],
}

impl Link<'_> {
    pub fn read(mut item: &[u8]) -> Link<'_> {
        Link { name: Stamp::take(&mut item), separator: item }
    }

    pub fn add_to(self, branch: &mut Batch, rows: Position) {
        branch.push_with(rows, |out| {
            self.name.put(out);
            out.extend_from_slice(self.separator);
        });
    }
}

impl Page {
    pub fn new(items: Batch, is_branch: bool) -> Page {
        let rows = items.iter().map(|(_, weight)| weight).sum();
        Page { is_branch: is_branch && rows > 0, items, rows, stored_bytes: 0 }
    }

    pub fn decode(stored: &[u8]) -> Page {
        let Some((&kind, log)) = stored.split_first() else { return Page::default() };
        let (is_branch, mut items) = (kind != 0, Batch::new());
        let add = |(item, weight)| items.push(item, weight);
        if is_branch {
            bag::entries(log).for_each(add);
        } else {
            record::sorted(bag::entries(log)).into_iter().for_each(add);
        }
        // A clone has no spare capacity.
        Page { stored_bytes: stored.len(), ..Page::new(items.clone(), is_branch) }
    }

    /// Becomes `next`, and records that under `key`. If `changes` are given, they are what makes
    /// the difference between two leaves.
    pub fn replace(
        &mut self,
        next: Page,
        changes: Option<&[Change]>,
        key: &[u8],
        writes: &mut RunBuilder,
    ) {
        let stored_bytes = std::mem::replace(self, next).stored_bytes;
        if self.rows == 0 {
            if stored_bytes > 0 {
                writes.delete(key);
            }
            return;
        }
        let whole_bytes = log_bytes(self.items.iter());
        if let Some(changes) = changes.filter(|_| stored_bytes > 0) {
            self.stored_bytes = stored_bytes + log_bytes(changes.iter().copied());
            if self.stored_bytes < 2 * whole_bytes {
                let mut log = Vec::with_capacity(self.stored_bytes - stored_bytes + 4);
                changes.iter().for_each(|&(record, weight)| bag::push(&mut log, record, weight));
                return writes.append(key, &log);
            }
        }
        self.stored_bytes = 1 + whole_bytes;
        writes.put_with(key, |out| {
            out.push(self.is_branch.into());
            self.items.iter().for_each(|(item, weight)| bag::push(out, item, weight));
        });
    }

    /// This leaf after `changes`, which are [`record::sorted`].
    pub fn merged(&self, changes: &[Change]) -> Result<Page> {
        let records = self.items.iter().chain(changes.iter().copied());
        let (count, bytes) = records.fold((0_isize, 0_isize), |(count, bytes), (item, weight)| {
            let sign = weight.signum() as isize;
            (count + sign, bytes + sign * item.len() as isize)
        });
        let mut items = Batch::with_capacity(count.max(0) as usize, bytes.max(0) as usize);
        let mut next = 0;
        for &(record, mut copies) in changes {
            let at = self.first_item(next, |item| item < record);
            self.copy(next..at, &mut items);
            next = at;
            if let Some(held) = self.copies_at(at, record) {
                (copies, next) = (copies + held, at + 1);
            }
            match copies {
                0 => {}
                1.. => items.push(record, copies),
                _ => return Err(error!(InternalError, "a row was retracted but never inserted")),
            }
        }
        self.copy(next..self.items.len(), &mut items);
        Ok(Page::new(items, false))
    }

    fn copy(&self, indexes: Range<usize>, out: &mut Batch) {
        indexes.map(|index| self.items.get(index)).for_each(|(item, rows)| out.push(item, rows));
    }

    /// The weight of the item at `index`, if that is `record`.
    pub fn copies_at(&self, index: usize, record: &[u8]) -> Option<Weight> {
        let (item, copies) = (index < self.items.len()).then(|| self.items.get(index))?;
        (item == record).then_some(copies)
    }

    /// The index of the first item from `low` on that `is_before` is false for.
    pub fn first_item(&self, mut low: usize, is_before: impl Fn(&[u8]) -> bool) -> usize {
        let mut high = self.items.len();
        while low < high {
            let middle = low.midpoint(high);
            if is_before(self.items.get(middle).0) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// The index of the link under which a record belongs.
    pub fn child_for(&self, record: &[u8]) -> usize {
        self.first_item(1, |item| Link::read(item).separator <= record) - 1
    }

    /// How many rows come before the item at `index`.
    pub fn rows_before(&self, index: usize) -> Position {
        if self.has_unit_weights() {
            return index as Position;
        }
        (0..index).map(|earlier| self.items.get(earlier).1).sum()
    }

    /// The index of the item that holds a position, and the first position that it holds.
    #[inline]
    pub fn item_at(&self, position: Position) -> (usize, Position) {
        if self.has_unit_weights() {
            return (position as usize, position);
        }
        let (mut index, mut start) = (0, 0);
        while start + self.items.get(index).1 <= position {
            start += self.items.get(index).1;
            index += 1;
        }
        (index, start)
    }

    fn has_unit_weights(&self) -> bool {
        self.rows == self.items.len() as Position
    }

    pub fn is_oversized(&self) -> bool {
        self.items.size_bytes() > PAGE_BYTES && self.items.len() >= 2 * MIN_ITEMS
    }

    /// Cuts an oversized page into two or more, each with its separator. `first` is the page's own.
    pub fn split<'a>(&'a self, first: &'a [u8]) -> Vec<(&'a [u8], Page)> {
        let (mut pieces, mut separator, mut piece) = (Vec::new(), first, Batch::new());
        for (index, (item, weight)) in self.items.iter().enumerate() {
            if piece.len() >= MIN_ITEMS && piece.size_bytes() + item.len() > FILL_BYTES {
                pieces.push((separator, Page::new(piece.clone(), self.is_branch)));
                piece.clear();
                separator = if self.is_branch {
                    Link::read(item).separator
                } else {
                    let previous = self.items.get(index - 1).0;
                    &item[..=previous.iter().zip(item).take_while(|(a, b)| a == b).count()]
                };
            }
            piece.push(item, weight);
        }
        pieces.push((separator, Page::new(piece.clone(), self.is_branch)));
        pieces
    }
}

/// About the size of a [`bag`] of these entries.
fn log_bytes<'a>(entries: impl Iterator<Item = Change<'a>>) -> usize {
    entries.map(|(item, _)| item.len() + 2).sum()
}
