//! Writes the elements of `jsonb_agg`; [`lists`](crate::operators::lists) reads them.

use freshet_plan::SortKey;
use freshet_storage::{Epoch, RunBuilder, Space};
use freshet_types::{Arena, Datum, Result, Weight, error, key, varint};
use smallvec::SmallVec;

use crate::operators::lists::{ListRef, MAX_LIST_BYTES};
use crate::operators::{Context, Setup};
use crate::state::bag;

/// What one group knows of its list. The elements themselves are only in storage.
#[derive(Default)]
pub struct List {
    /// Where the elements are stored; empty while there are none.
    key: SmallVec<[u8; 16]>,
    epoch: Epoch,
    live: Weight,
    /// How many entries storage has, the cancelled ones included.
    entries: i64,
    /// The entries that this epoch adds.
    pending: Vec<u8>,
}

impl List {
    pub fn encode(&self, out: &mut Vec<u8>) {
        varint::put_bytes(out, &self.key);
        varint::put(out, self.epoch);
        varint::put_signed(out, self.live);
        varint::put_signed(out, self.entries);
    }

    pub fn decode(input: &mut &[u8]) -> List {
        List {
            key: varint::take_bytes(input).into(),
            epoch: varint::take(input),
            live: varint::take_signed(input),
            entries: varint::take_signed(input),
            pending: Vec::new(),
        }
    }
}

/// The state that all groups of one call share.
pub struct Lists {
    space: Space,
    order: Vec<SortKey>,
    worker: usize,
    /// How many lists this epoch has begun.
    begun: u64,
    writes: RunBuilder,
    scratch: [Vec<u8>; 2],
}

impl Lists {
    pub fn new(order: Vec<SortKey>, setup: &mut Setup) -> Lists {
        let space = setup.spaces.appendable();
        let writes = RunBuilder::new(space);
        Lists { space, order, worker: setup.worker, begun: 0, writes, scratch: Default::default() }
    }

    #[inline]
    pub fn add(&mut self, list: &mut List, value: Datum, input: &[Datum], weight: Weight) {
        let element: &[u8] = if let Datum::Jsonb(text) = value { text } else { b"null" };
        list.live += weight;
        list.entries += 1;
        if self.order.is_empty() {
            return bag::push(&mut list.pending, element, weight);
        }
        let [sort_key, item] = &mut self.scratch;
        sort_key.clear();
        for by in &self.order {
            key::push_ordered(sort_key, input[by.column], by.descending, by.nulls_first);
        }
        item.clear();
        varint::put_bytes(item, sort_key);
        item.extend_from_slice(element);
        bag::push(&mut list.pending, item, weight);
    }

    /// Writes the epoch's entries: as an append, unless the list is better off rewritten.
    pub fn settle(&mut self, list: &mut List, context: &Context) -> Result<()> {
        let pending = std::mem::take(&mut list.pending);
        let added = bag::compact(&pending);
        if added.len() < pending.len() {
            list.entries -= (bag::entries(&pending).count() - bag::entries(&added).count()) as i64;
        }
        if added.is_empty() {
            return Ok(());
        }
        list.epoch = context.epoch();
        if list.live == 0 {
            self.writes.delete(&list.key);
            *list = List::default();
        } else if list.key.is_empty() {
            list.key = self.new_key(list.epoch);
            self.writes.put(&list.key, within_limit(&added)?);
        } else if bag::is_wasteful(list.entries, list.live) {
            let mut log = Vec::new();
            context.load(self.space, &list.key, &mut log)?;
            log.extend_from_slice(&added);
            let log = bag::compact(&log);
            list.entries = bag::entries(&log).count() as i64;
            self.writes.put(&list.key, within_limit(&log)?);
        } else {
            self.writes.append(&list.key, within_limit(&added)?);
        }
        Ok(())
    }

    /// A key that no other list has had. It is much shorter than most groups' keys.
    fn new_key(&mut self, epoch: Epoch) -> SmallVec<[u8; 16]> {
        let key = &mut self.scratch[0];
        key.clear();
        for part in [epoch, self.worker as u64, self.begun] {
            key::push(key, Datum::Int(part as i64));
        }
        self.begun += 1;
        SmallVec::from_slice(key)
    }

    /// The list's value in a row: NULL if it has no elements.
    pub fn reference<'a>(&self, list: &List, arena: &'a Arena) -> Datum<'a> {
        if list.key.is_empty() {
            return Datum::Null;
        }
        let sorted = !self.order.is_empty();
        ListRef { space: self.space, sorted, epoch: list.epoch, key: &list.key }.to_datum(arena)
    }

    pub fn save(&mut self, context: &mut Context) {
        self.begun = 0;
        context.save_lists(std::mem::replace(&mut self.writes, RunBuilder::new(self.space)));
    }
}

fn within_limit(log: &[u8]) -> Result<&[u8]> {
    if log.len() > MAX_LIST_BYTES {
        return Err(error!(ProgramLimitExceeded, "jsonb_agg exceeds {MAX_LIST_BYTES} bytes"));
    }
    Ok(log)
}
