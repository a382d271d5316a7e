//! Writes the elements of `jsonb_agg`; [`lists`](crate::operators::lists) reads them.

use freshet_plan::SortKey;
use freshet_storage::{Epoch, RunBuilder, Space};
use freshet_types::{Arena, Datum, Result, Weight, error, key, varint};
use smallvec::SmallVec;

use crate::operators::lists::ListRef;
use crate::operators::{Context, Setup};
use crate::state::bag;

/// The largest value of a list, which is PostgreSQL's limit for jsonb.
const MAX_LIST_BYTES: i64 = (1 << 28) - 1;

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
    }

    pub fn decode(input: &mut &[u8]) -> List {
        List {
            key: varint::take_bytes(input).into(),
            epoch: varint::take(input),
            live: varint::take_signed(input),
            bytes: varint::take_signed(input),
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
        if self.order.is_empty() {
            return list.push(element, weight);
        }
        let [sort_key, item] = &mut self.scratch;
        sort_key.clear();
        for by in &self.order {
            key::push_ordered(sort_key, input[by.column], by.descending, by.nulls_first);
        }
        item.clear();
        varint::put_bytes(item, sort_key);
        item.extend_from_slice(element);
        list.push(item, weight);
    }

    /// Writes the epoch's entries: as an append, unless the list is better off rewritten.
    pub fn settle(&mut self, list: &mut List, context: &Context) -> Result<()> {
        if list.bytes > MAX_LIST_BYTES {
            return Err(error!(ProgramLimitExceeded, "jsonb_agg exceeds {MAX_LIST_BYTES} bytes"));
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
            *list = List::default();
        } else if list.key.is_empty() {
            list.key = self.new_key(context.epoch());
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
