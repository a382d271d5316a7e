//! Writes the elements of list aggregates; [`lists`] reads them. A query stores none, and joins up
//! each list from the group's own memory.

use std::borrow::Cow;

use freshet_expr::{AggregateFunction, Element, ListFormat, MAX_LIST_BYTES};
use freshet_plan::SortKey;
use freshet_storage::{Epoch, RunBuilder, Space};
use freshet_types::{Arena, Datum, Error, Result, Weight, error, key, row, varint};
use smallvec::SmallVec;

use super::{GroupKey, Input};
use crate::operators::lists::{self, ListRef};
use crate::operators::{Context, Floor, Setup};
use crate::placement::Locator;
use crate::state::bag;

/// A view's list may be this large under any memory limit.
const ALWAYS_ALLOWED_BYTES: i64 = 32 << 20;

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
    /// The limit that it exceeded when it last changed, or 0. Its row must be retracted as it was
    /// given, even if the server now has another limit.
    exceeded_bytes: i64,
    /// The entries that this epoch adds.
    pending: Vec<u8>,
    /// Whether any of them is a retraction.
    retracts: bool,
}

/// What an epoch does to one stored list.
struct Write {
    key: SmallVec<[u8; 16]>,
    entries: Vec<u8>,
    /// If not, the entries replace the list, and with none it is deleted.
    appends: bool,
}

impl List {
    #[inline]
    fn push(&mut self, item: &[u8], weight: Weight, usual_bytes: usize) {
        const SEPARATOR_BYTES: usize = 2;
        const MAX_FORESEEN_ITEMS: usize = 6;
        if self.pending.is_empty() {
            self.pending.reserve_exact(usual_bytes.min(MAX_FORESEEN_ITEMS * item.len()));
        }
        self.retracts |= weight < 0;
        self.live += weight;
        self.bytes += weight * (item.len() + SEPARATOR_BYTES) as i64;
        self.entries += 1;
        bag::push(&mut self.pending, item, weight);
    }

    /// Drops those of its entries in `log` that cancel each other.
    fn compact(&mut self, log: &mut Vec<u8>) {
        if let Cow::Owned(compacted) = bag::compact(log) {
            self.entries -= (bag::entries(log).count() - bag::entries(&compacted).count()) as i64;
            *log = compacted;
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        varint::put_bytes(out, &self.key);
        varint::put(out, self.epoch);
        varint::put_signed(out, self.live);
        varint::put_signed(out, self.bytes);
        varint::put_signed(out, self.entries);
        varint::put_signed(out, self.invalid);
        varint::put_signed(out, self.exceeded_bytes);
    }

    pub fn decode(input: &mut &[u8]) -> List {
        List {
            key: varint::take_bytes(input).into(),
            epoch: varint::take(input),
            live: varint::take_signed(input),
            bytes: varint::take_signed(input),
            entries: varint::take_signed(input),
            invalid: varint::take_signed(input),
            exceeded_bytes: varint::take_signed(input),
            ..List::default()
        }
    }
}

/// The state that all groups of one call share.
pub struct Lists {
    space: Space,
    format: ListFormat,
    order: Vec<SortKey>,
    are_stored: bool,
    /// The largest that a stored list may be and have a value. Each reader holds it a few times over.
    max_bytes: i64,
    /// Whether a list goes when its group expires. Its key then starts as the group's does.
    pub expire_with_groups: bool,
    /// A list belongs on the node of its group.
    groups: Locator,
    worker: usize,
    /// How many lists this epoch has begun.
    begun: u64,
    writes: Vec<Write>,
    /// How much the last epoch added to a list, on average.
    usual_bytes: usize,
    scratch: [Vec<u8>; 3],
}

impl Lists {
    pub fn new(format: ListFormat, order: Vec<SortKey>, input: &Input, setup: &mut Setup) -> Lists {
        Lists {
            space: setup.spaces.appendable(Locator::Tagged),
            format,
            order,
            are_stored: setup.durable,
            max_bytes: ((setup.budget.limit_bytes / 7) as i64)
                .clamp(ALWAYS_ALLOWED_BYTES, MAX_LIST_BYTES),
            expire_with_groups: input.expires,
            groups: input.locator.clone(),
            worker: setup.worker,
            begun: 0,
            writes: Vec::new(),
            usual_bytes: 0,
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
        let (bytes, usual_bytes) = (list.pending.capacity(), self.usual_bytes);
        match function.element(&values[..function.argument_types().len()], element) {
            Element::Ignored => {}
            Element::Invalid => list.invalid += weight,
            Element::Bytes(element) if self.order.is_empty() => {
                list.push(element, weight, usual_bytes)
            }
            Element::Bytes(element) => {
                sort_key.clear();
                SortKey::push_all(&self.order, sort_key, |column| values[column]);
                item.clear();
                varint::put_bytes(item, sort_key);
                item.extend_from_slice(element);
                list.push(item, weight, usual_bytes);
            }
        }
        list.pending.capacity() - bytes
    }

    /// Has the epoch's entries written: as an append, unless the list is better off rewritten.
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
        // One that is too large to have a value is still kept for a while, as it may shrink again.
        if list.bytes > 2 * self.max_bytes {
            return Err(too_large(function, 2 * self.max_bytes));
        }
        list.exceeded_bytes = if list.bytes > self.max_bytes { self.max_bytes } else { 0 };
        let mut entries = std::mem::take(&mut list.pending);
        if list.retracts {
            list.compact(&mut entries);
        }
        if entries.is_empty() {
            return Ok(());
        }
        if context.lists_are_watched {
            list.epoch = context.epoch();
        }
        if list.live == 0 {
            let key =
                std::mem::replace(list, List { invalid: list.invalid, ..List::default() }).key;
            self.writes.push(Write { key, entries: Vec::new(), appends: false });
            return Ok(());
        }
        let appends = !list.key.is_empty() && !bag::is_wasteful(list.entries, list.live);
        if list.key.is_empty() {
            list.key = self.new_key(group, context.epoch())?;
        } else if !appends {
            let added = std::mem::take(&mut entries);
            context.load(self.space, &list.key, &mut entries)?;
            entries.extend_from_slice(&added);
            list.compact(&mut entries);
        }
        self.writes.push(Write { key: list.key.clone(), entries, appends });
        Ok(())
    }

    /// A key that no other list has had. It is much shorter than most groups' keys.
    fn new_key(&mut self, group: GroupKey, epoch: Epoch) -> Result<SmallVec<[u8; 16]>> {
        let key = &mut self.scratch[0];
        key.clear();
        if self.expire_with_groups {
            key.extend(group.key.iter().chain(std::iter::repeat(&0)).take(Floor::MAX_BYTES));
        }
        for part in [epoch, self.worker as u64, self.begun] {
            key::push(key, Datum::Int(part as i64));
        }
        key.extend(self.groups.tag(group.key)?);
        self.begun += 1;
        Ok(SmallVec::from_slice(key))
    }

    /// Appends the list's value to a row, or nothing if it fails. With no elements it is NULL.
    pub fn write(
        &self,
        list: &List,
        function: &AggregateFunction,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if list.exceeded_bytes > 0 {
            return Err(too_large(function, list.exceeded_bytes));
        }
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
        let (mut writes, mut run) = (std::mem::take(&mut self.writes), RunBuilder::new(self.space));
        let bytes: usize = writes.iter().map(|write| write.entries.len()).sum();
        (self.begun, self.usual_bytes) = (0, bytes / writes.len().max(1));
        // In order of their keys, the elements need not be copied again to be sorted.
        writes.sort_by_cached_key(|write| {
            u128::from_be_bytes(std::array::from_fn(|at| write.key.get(at).map_or(0, |&it| it)))
        });
        for Write { key, entries, appends } in writes {
            match (appends, entries.is_empty()) {
                (true, _) => run.append(&key, &entries),
                (false, false) => run.put(&key, &entries),
                (false, true) => run.delete(&key),
            }
        }
        context.save_lists(run);
    }
}

#[cold]
fn too_large(function: &AggregateFunction, limit_bytes: i64) -> Error {
    error!(ProgramLimitExceeded, "{} exceeds {limit_bytes} bytes", function.name())
        .with_hint("Keep only the latest rows of each group, or raise --memory-limit.")
}
