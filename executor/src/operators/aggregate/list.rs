//! Writes the elements of list aggregates; [`lists`] reads them. A query stores none, and joins up
//! each list from the group's own memory.

use freshet_expr::{AggregateFunction, Element, ListFormat, MAX_LIST_BYTES};
use freshet_plan::SortKey;
use freshet_storage::{Epoch, RunBuilder, Space};
use freshet_types::{Arena, Datum, Result, Weight, key, row, varint};
use smallvec::SmallVec;

use super::GroupKey;
use crate::operators::lists::{self, ListRef};
use crate::operators::{Context, Floor, Setup};
use crate::state::bag;

/// A list that is too large to have a value is still kept, as it may shrink again. Past this size
/// it would soon be too large to store, and the view fails.
const MAX_STORED_BYTES: i64 = 2 * MAX_LIST_BYTES;

/// What one group knows of its list. The elements themselves are only in storage.
#[derive(Default)]
pub struct List {
    /// Where the elements are stored; empty while there are none.
    key: SmallVec<[u8; 16]>,
    epoch: Epoch,
    live: Weight,
    /// The size of the live entries.
    bytes: i64,
    /// How many entries storage has, the cancelled ones included.
    entries: i64,
    /// How many rows keep the list from having a value.
    invalid: Weight,
    /// The entries that this epoch adds.
    pending: Vec<u8>,
}

impl List {
    #[inline]
    fn push(&mut self, item: &[u8], weight: Weight) {
        const SEPARATOR_BYTES: usize = 2;
        self.live += weight;
        self.bytes += weight * (item.len() + SEPARATOR_BYTES) as i64;
        self.entries += 1;
        bag::push(&mut self.pending, item, weight);
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        varint::put_bytes(out, &self.key);
        varint::put(out, self.epoch);
        varint::put_signed(out, self.live);
        varint::put_signed(out, self.bytes);
        varint::put_signed(out, self.entries);
        varint::put_signed(out, self.invalid);
    }

    pub fn decode(input: &mut &[u8]) -> List {
        List {
            key: varint::take_bytes(input).into(),
            epoch: varint::take(input),
            live: varint::take_signed(input),
            bytes: varint::take_signed(input),
            entries: varint::take_signed(input),
            invalid: varint::take_signed(input),
            pending: Vec::new(),
        }
    }
}

/// The state that all groups of one call share.
pub struct Lists {
    space: Space,
    format: ListFormat,
    order: Vec<SortKey>,
    are_stored: bool,
    /// Whether a list goes when its group expires. Its key then starts as the group's does.
    pub expire_with_groups: bool,
    worker: usize,
    /// How many lists this epoch has begun.
    begun: u64,
    writes: RunBuilder,
    scratch: [Vec<u8>; 3],
}

impl Lists {
    pub fn new(
        format: ListFormat,
        order: Vec<SortKey>,
        expire_with_groups: bool,
        setup: &mut Setup,
    ) -> Lists {
        let space = setup.spaces.appendable();
        Lists {
            space,
            format,
            order,
            are_stored: setup.durable,
            expire_with_groups,
            worker: setup.worker,
            begun: 0,
            writes: RunBuilder::new(space),
            scratch: Default::default(),
        }
    }

    pub fn are_stored(&self) -> bool {
        self.are_stored
    }

    /// Returns the memory that the row takes until the group is settled.
    #[inline]
    pub fn add(
        &mut self,
        list: &mut List,
        function: &AggregateFunction,
        values: &[Datum],
        weight: Weight,
    ) -> usize {
        let [sort_key, item, element] = &mut self.scratch;
        let bytes = list.pending.len();
        match function.element(&values[..function.argument_types().len()], element) {
            Element::Ignored => {}
            Element::Invalid => list.invalid += weight,
            Element::Bytes(element) if self.order.is_empty() => list.push(element, weight),
            Element::Bytes(element) => {
                sort_key.clear();
                SortKey::push_all(&self.order, sort_key, |column| values[column]);
                item.clear();
                varint::put_bytes(item, sort_key);
                item.extend_from_slice(element);
                list.push(item, weight);
            }
        }
        list.pending.len() - bytes
    }

    /// Writes the epoch's entries: as an append, unless the list is better off rewritten.
    pub fn settle(
        &mut self,
        list: &mut List,
        function: &AggregateFunction,
        group: GroupKey,
        context: &Context,
    ) -> Result<()> {
        if !self.are_stored {
            return Ok(());
        }
        if list.bytes > MAX_STORED_BYTES {
            return function.check_list(list.bytes, 0);
        }
        let pending = std::mem::take(&mut list.pending);
        let added = bag::compact(&pending);
        if added.len() < pending.len() {
            list.entries -= (bag::entries(&pending).count() - bag::entries(&added).count()) as i64;
        }
        if added.is_empty() {
            return Ok(());
        }
        if context.lists_are_watched {
            list.epoch = context.epoch();
        }
        if list.live == 0 {
            self.writes.delete(&list.key);
            *list = List { invalid: list.invalid, ..List::default() };
        } else if list.key.is_empty() {
            list.key = self.new_key(group, context.epoch());
            self.writes.put(&list.key, &added);
        } else if bag::is_wasteful(list.entries, list.live) {
            let mut log = Vec::new();
            context.load(self.space, &list.key, &mut log)?;
            log.extend_from_slice(&added);
            let log = bag::compact(&log);
            list.entries = bag::entries(&log).count() as i64;
            self.writes.put(&list.key, &log);
        } else {
            self.writes.append(&list.key, &added);
        }
        Ok(())
    }

    /// A key that no other list has had. It is much shorter than most groups' keys.
    fn new_key(&mut self, group: GroupKey, epoch: Epoch) -> SmallVec<[u8; 16]> {
        let key = &mut self.scratch[0];
        key.clear();
        if self.expire_with_groups {
            key.extend(group.key.iter().chain(std::iter::repeat(&0)).take(Floor::MAX_BYTES));
        }
        for part in [epoch, self.worker as u64, self.begun] {
            key::push(key, Datum::Int(part as i64));
        }
        self.begun += 1;
        SmallVec::from_slice(key)
    }

    /// Appends the list's value to a row, or nothing if it fails. With no elements it is NULL.
    pub fn write(
        &self,
        list: &List,
        function: &AggregateFunction,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        function.check_list(list.bytes, list.invalid)?;
        let (space, format, sorted) = (self.space, self.format, !self.order.is_empty());
        if list.live == 0 {
            row::push(out, Datum::Null);
        } else if self.are_stored {
            let reference = ListRef { space, format, sorted, epoch: list.epoch, key: &list.key };
            row::push(out, reference.to_datum(arena));
        } else {
            let mut joined = Vec::with_capacity(list.bytes as usize + 2);
            row::push(out, lists::join(&list.pending, format, sorted, &mut joined));
        }
        Ok(())
    }

    /// The floor is kept apart from [`Lists::save`], as this epoch may still read the lists.
    pub fn expire(&self, floor: &Floor, context: &mut Context) {
        if self.expire_with_groups {
            floor.release(self.space, context);
        }
    }

    pub fn save(&mut self, context: &mut Context) {
        self.begun = 0;
        context.save_lists(std::mem::replace(&mut self.writes, RunBuilder::new(self.space)));
    }
}
