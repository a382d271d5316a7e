//! Each group's rows in order, with a count of each, kept in storage and read from any point.
//!
//! A row's *entry* is its sort key followed by the packed row, so entries sort as the rows do and
//! equal rows that print differently are counted apart. The stored key is the group and the entry.
//! Storage scans only forwards, so to be read backwards the rows are stored again, under inverted
//! entries.

use std::cmp::Ordering;
use std::ops::{Bound, ControlFlow};

use freshet_plan::SortKey;
use freshet_storage::{Cursor, RunBuilder};
use freshet_types::{Datum, Result, Weight, key, row, varint};

use super::{GroupKey, Input};
use crate::operators::{Context, Floor, Setup};
use crate::state::bag;
use crate::state::layout::{KEY_PREFIX_BYTES, OrSqlError, stored_key};

/// The counts of all the groups of one call.
pub struct Counts {
    order: Vec<SortKey>,
    /// One for each [`Direction`] in which the rows can be read; none in a query.
    writes: Vec<RunBuilder>,
    scratch: [Vec<u8>; 2],
}

/// Which way to read.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forwards,
    Backwards,
}

/// What an epoch did to the count of one row.
pub struct Change<'a> {
    pub entry: &'a [u8],
    pub packed: &'a [u8],
    pub difference: Weight,
    /// The count at the end of the epoch.
    pub count: Weight,
}

impl Counts {
    pub fn new(
        order: Vec<SortKey>,
        directions: &[Direction],
        input: &Input,
        setup: &mut Setup,
    ) -> Counts {
        let stored = if setup.durable { directions } else { &[] };
        let spaces = stored.iter().map(|_| setup.spaces.plain(input.locator.clone()));
        let writes = spaces.map(RunBuilder::new).collect();
        Counts { order, writes, scratch: Default::default() }
    }

    pub fn order(&self) -> &[SortKey] {
        &self.order
    }

    /// Adds a change to those that a group has `pending`.
    pub fn push(&mut self, pending: &mut Vec<u8>, values: &[Datum], weight: Weight) {
        let [sort_key, item] = &mut self.scratch;
        sort_key.clear();
        SortKey::push_all(&self.order, sort_key, |column| values[column]);
        item.clear();
        varint::put_bytes(item, sort_key);
        values.iter().for_each(|&value| row::push(item, value));
        bag::push(pending, item, weight);
    }

    /// The entry of a packed row.
    pub fn entry(&self, packed: &[u8]) -> Vec<u8> {
        let mut entry = Vec::with_capacity(2 * packed.len() + 8);
        for by in &self.order {
            let value = row::datum(packed, by.column);
            key::push_ordered(&mut entry, value, by.descending, by.nulls_first);
        }
        entry.extend_from_slice(packed);
        entry
    }

    /// Writes a group's new counts, and returns its net changes in order.
    pub fn apply<'p>(
        &mut self,
        pending: &'p [u8],
        group: GroupKey,
        context: &Context,
    ) -> Result<Vec<Change<'p>>> {
        let change = |(mut entry, difference): (&'p [u8], Weight)| {
            let sort_key_bytes = varint::take(&mut entry) as usize;
            Change { entry, packed: &entry[sort_key_bytes..], difference, count: 0 }
        };
        let mut changes: Vec<Change> = bag::entries(pending).map(change).collect();
        changes.sort_unstable_by_key(|change| change.entry);
        changes.dedup_by(|next, kept| {
            let is_same = next.entry == kept.entry;
            kept.difference += if is_same { next.difference } else { 0 };
            is_same
        });
        changes.retain(|change| change.difference != 0);
        for change in &mut changes {
            change.count = change.difference;
            self.store(change, group, context)?;
        }
        Ok(changes)
    }

    /// Adds the stored count to the change's, and writes the sum.
    fn store(&mut self, change: &mut Change, group: GroupKey, context: &Context) -> Result<()> {
        let [key, stored] = &mut self.scratch;
        let directions = [Direction::Forwards, Direction::Backwards];
        for (writes, direction) in self.writes.iter_mut().zip(directions) {
            let entry_at = write_key(key, group, change.entry, direction);
            if change.entry.len() > KEY_PREFIX_BYTES {
                let shortened = stored_key(&key[entry_at..]).into_owned();
                key.splice(entry_at.., shortened);
            }
            stored.clear();
            if direction == Direction::Forwards
                && group.is_stored
                && context.before.get(writes.space(), key, stored).or_sql_error()?
            {
                change.count += varint::take_signed(&mut stored.as_slice());
            }
            if change.count == 0 {
                writes.delete(key);
            } else {
                writes.put_with(key, |out| {
                    varint::put_signed(out, change.count);
                    out.extend_from_slice(change.packed);
                });
            }
        }
        Ok(())
    }

    /// Gives `visit` a group's packed rows and their counts as they are after `changes`, until it
    /// breaks: forwards those at or after the entry `from`, or backwards those before it.
    pub fn walk<T>(
        &self,
        (from, direction): (&[u8], Direction),
        changes: &[Change],
        group: GroupKey,
        context: &Context,
        mut visit: impl FnMut(&[u8], Weight) -> ControlFlow<T>,
    ) -> Result<Option<T>> {
        let (earlier, later) = changes.split_at(changes.partition_point(|it| it.entry < from));
        let (mut earlier, mut later) = (earlier.iter().rev(), later.iter());
        let mut next_change =
            || if direction == Direction::Forwards { later.next() } else { earlier.next() };
        let mut reader = Reader::new(self, (from, direction), group, context);
        let (mut change, mut stored) = (next_change(), reader.next()?);
        loop {
            let ordering = match (change, &stored) {
                (Some(change), Some(stored)) => direction.compare(change.entry, &stored.entry),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let (packed, count) = match (change.filter(|_| ordering.is_le()), &stored) {
                (Some(change), _) => (change.packed, change.count),
                (None, Some(stored)) => (&stored.entry[stored.packed_at..], stored.count),
                (None, None) => return Ok(None),
            };
            if count > 0
                && let ControlFlow::Break(found) = visit(packed, count)
            {
                return Ok(Some(found));
            }
            if ordering.is_le() {
                change = next_change();
            }
            if ordering.is_ge() {
                stored = reader.next()?;
            }
        }
    }

    /// Lets go of the groups below `floor`, when the epoch ends.
    pub fn expire(&mut self, floor: &Floor) {
        self.writes.iter_mut().for_each(|writes| writes.raise_floor(floor.key()));
    }

    /// Adds what [`Counts::apply`] wrote to the epoch's commit.
    pub fn save(&mut self, context: &mut Context) {
        for writes in &mut self.writes {
            context.save(std::mem::replace(writes, RunBuilder::new(writes.space())));
        }
    }
}

impl Direction {
    fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        if self == Direction::Forwards { a.cmp(b) } else { b.cmp(a) }
    }
}

/// Replaces `out` with the group and the entry, and says where the entry starts. No group's key is
/// a prefix of another's.
fn write_key(out: &mut Vec<u8>, group: GroupKey, entry: &[u8], direction: Direction) -> usize {
    out.clear();
    out.extend_from_slice(group.key);
    let entry_at = out.len();
    let mask = if direction == Direction::Forwards { 0 } else { u8::MAX };
    out.extend(entry.iter().map(|byte| byte ^ mask));
    entry_at
}

struct StoredRow {
    entry: Vec<u8>,
    packed_at: usize,
    count: Weight,
}

/// Reads what the previous epoch left of one group, in the order of its entries.
struct Reader<'a> {
    counts: &'a Counts,
    from: &'a [u8],
    direction: Direction,
    /// `None` at the end.
    cursor: Option<Cursor>,
    group_prefix: Vec<u8>,
    /// Rows that have been read and sorted; the next is last.
    ready: Vec<StoredRow>,
    /// The row that ended those in `ready`.
    ahead: Option<StoredRow>,
}

impl<'a> Reader<'a> {
    fn new(
        counts: &'a Counts,
        (from, direction): (&'a [u8], Direction),
        group: GroupKey,
        context: &Context,
    ) -> Reader<'a> {
        let mut key = Vec::new();
        let cursor = group.is_stored.then(|| {
            let prefix = &from[..from.len().min(KEY_PREFIX_BYTES)];
            let entry_at = write_key(&mut key, group, prefix, direction);
            let space = counts.writes[direction as usize].space();
            let cursor = context.before.scan(space, Bound::Included(&key));
            key.truncate(entry_at);
            cursor
        });
        Reader { counts, from, direction, cursor, group_prefix: key, ready: vec![], ahead: None }
    }

    fn next(&mut self) -> Result<Option<StoredRow>> {
        if let Some(row) = self.ready.pop() {
            return Ok(Some(row));
        }
        let first = match self.read()? {
            Some(first) if first.entry.len() > KEY_PREFIX_BYTES => first,
            short => return Ok(short),
        };
        // Shortened keys are in order only up to their prefix, so read all that share it.
        while let Some(row) = self.read()? {
            if !row.entry.starts_with(&first.entry[..KEY_PREFIX_BYTES]) {
                self.ahead = Some(row);
                break;
            }
            self.ready.push(row);
        }
        self.ready.push(first);
        let direction = self.direction;
        self.ready.sort_unstable_by(|a, b| direction.compare(&b.entry, &a.entry));
        Ok(self.ready.pop())
    }

    /// The next row in the order of the stored keys.
    fn read(&mut self) -> Result<Option<StoredRow>> {
        if let Some(row) = self.ahead.take() {
            return Ok(Some(row));
        }
        while let Some(cursor) = &mut self.cursor {
            let found = cursor.advance().or_sql_error()?;
            let Some((_, mut value)) = found.filter(|it| it.0.starts_with(&self.group_prefix))
            else {
                break;
            };
            let count = varint::take_signed(&mut value);
            let entry = self.counts.entry(value);
            if (*entry >= *self.from) == (self.direction == Direction::Forwards) {
                return Ok(Some(StoredRow { packed_at: entry.len() - value.len(), entry, count }));
            }
        }
        self.cursor = None;
        Ok(None)
    }
}
