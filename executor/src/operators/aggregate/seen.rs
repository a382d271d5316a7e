//! The values that each group has had, for DISTINCT over rows that are never retracted.
//!
//! Calls that compare the same columns share one set, in which a value has a bit for each call that
//! has taken it. A set is stored and cached in pages of about [`PAGE_BYTES`], chosen by linear
//! hashing: as the set grows, one page at a time is split in two. So a new value costs an append of
//! a few bytes rather than a key of its own, and a change reads one page however large the set.
//! The hash and the page size are part of the data format.

use std::hint::black_box;

use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Datum, Result, key, varint};
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use super::call::Call;
use super::{Change, Input, release};
use crate::operators::{Context, Floor, Setup};
use crate::state::cache::{Cache, Entry, SlotId, fetch_ends};
use crate::state::layout::stored_key;

const PAGE_BYTES: u64 = 2048;
/// What an entry takes in a page besides its value, and in the page's index.
const HEADER_BYTES: usize = 2;
const INDEX_BYTES: usize = 8;

/// One bit for each call that shares a set.
type Takers = u8;

/// The sets of all groups, for some calls.
pub struct Seen {
    /// The input columns that tell a value from others.
    compared: Vec<usize>,
    /// The positions of the calls, in the order of their bits.
    calls: Vec<usize>,
    /// Those of the open groups.
    sets: Vec<Set>,
    pages: Pages,
    recent: Recent,
    durable: bool,
    /// The pages below this key end with the epoch.
    floor: Vec<u8>,
    added_bytes: usize,
    value: Vec<u8>,
}

#[derive(Default)]
struct Set {
    /// The size of its values, from which the number of its pages follows.
    bytes: u64,
    /// The page that was used last. Most sets have no other.
    last_page: Option<(u64, SlotId)>,
}

/// Integers that this epoch has had lately, each with its group and some of its takers. Most rows
/// repeat one of them, and then need no page.
#[derive(Default)]
struct Recent(Vec<(i64, u32, Takers)>);

/// Where a value belongs, for as long as its set has so many pages.
#[derive(Clone, Copy)]
struct Place {
    hash: u64,
    slot: SlotId,
    pages: u64,
}

struct Pages {
    space: Space,
    cache: Cache<Page>,
    key: Vec<u8>,
}

#[derive(Default)]
struct Page {
    /// Entries, each the [`Takers`] and a value's key. Of those for one value, the last counts.
    log: Vec<u8>,
    /// Where the entries that count start.
    index: HashTable<u32>,
    /// How much of the log is stored.
    saved_bytes: usize,
    /// Whether it replaces what is stored.
    is_rebuilt: bool,
}

impl Entry for Page {
    fn heap_bytes(&self) -> usize {
        self.log.capacity() + self.index.allocation_size()
    }
}

impl Seen {
    /// As few as will serve those of `calls` that take values once.
    pub fn for_calls(calls: &[Call], input: &Input, setup: &mut Setup) -> Vec<Seen> {
        let mut all: Vec<Seen> = Vec::new();
        for (position, call) in calls.iter().enumerate() {
            let Some(compared) = call.takes_once() else { continue };
            let has_room = |seen: &Seen| seen.calls.len() < Takers::BITS as usize;
            match all.iter_mut().find(|seen| seen.compared == compared && has_room(seen)) {
                Some(seen) => seen.calls.push(position),
                None => all.push(Seen {
                    compared: compared.to_vec(),
                    calls: vec![position],
                    sets: Vec::new(),
                    pages: Pages {
                        space: setup.spaces.appendable(input.locator.clone()),
                        cache: setup.cache(),
                        key: vec![],
                    },
                    recent: Recent::default(),
                    durable: setup.durable,
                    floor: Vec::new(),
                    added_bytes: 0,
                    value: Vec::new(),
                }),
            }
        }
        all
    }

    /// Opens the next group, with no values.
    pub fn open_empty(&mut self) {
        self.sets.push(Set::default());
    }

    /// Opens the next group, taking what [`Seen::encode`] wrote off the front of `input`.
    pub fn open_stored(&mut self, input: &mut &[u8]) {
        self.sets.push(Set { bytes: varint::take(input), last_page: None });
    }

    pub fn encode(&self, group: usize, out: &mut Vec<u8>) {
        varint::put(out, self.sets[group].bytes);
    }

    /// Forgets the groups from number `first` on.
    pub fn close_from(&mut self, first: usize) {
        release(&mut self.sets, first);
    }

    /// Gives each row to those of its calls that admit it and have not had its value.
    pub fn add(&mut self, changes: &[Change], calls: &mut [Call], context: &Context) -> Result<()> {
        self.recent.expect(changes.len());
        let mut unsure = Vec::with_capacity(changes.len());
        let mut values = Batch::with_capacity(changes.len(), 0);
        for change in changes {
            if let takers @ 1.. = self.possible_takers(change, calls) {
                self.value.clear();
                self.compared.iter().for_each(|&at| key::push(&mut self.value, change.row[at]));
                let value = stored_key(&self.value);
                values.push(&value, 1);
                let hash = xxh3_64(&value);
                unsure.push((change, takers, self.locate(change, hash, context)?));
            }
        }
        self.pages.fetch(unsure.iter().map(|(.., place)| place));
        for ((change, takers, place), (value, _)) in unsure.into_iter().zip(values.iter()) {
            let mut new_takers = takers & !self.insert(change, value, takers, place, context)?;
            while new_takers != 0 {
                let call = self.calls[new_takers.trailing_zeros() as usize];
                calls[call].add_row(change.group, change.row, 1);
                new_takers &= new_takers - 1;
            }
        }
        Ok(())
    }

    /// Those that admit a row, unless they have lately had its value.
    #[inline]
    fn possible_takers(&mut self, change: &Change, calls: &[Call]) -> Takers {
        let admits = |takers, &at: &usize| takers << 1 | Takers::from(calls[at].admits(change.row));
        let takers = self.calls.iter().rfold(0, admits);
        match (&self.compared[..], self.compared.first().map(|&at| change.row[at])) {
            ([_], Some(Datum::Int(value))) => self.recent.add(value, change.group, takers),
            _ => takers,
        }
    }

    /// Opens the page that a row's group has for a value of this hash.
    #[inline]
    fn locate(&mut self, change: &Change, hash: u64, context: &Context) -> Result<Place> {
        let set = &mut self.sets[change.group];
        let pages = set.pages();
        let number = page_of(hash, pages);
        let slot = match set.last_page {
            Some((last, slot)) if last == number => slot,
            _ => self.pages.open(change.key, number, set.bytes > 0, context)?,
        };
        set.last_page = Some((number, slot));
        Ok(Place { hash, slot, pages })
    }

    /// Adds to those that have taken a row's value, and says which had before.
    #[inline]
    fn insert(
        &mut self,
        change: &Change,
        value: &[u8],
        takers: Takers,
        mut place: Place,
        context: &Context,
    ) -> Result<Takers> {
        // An earlier row of this batch may have split the page.
        if self.sets[change.group].pages() != place.pages {
            place = self.locate(change, place.hash, context)?;
        }
        let set = &mut self.sets[change.group];
        let before = self.pages.cache[place.slot].insert(place.hash, value, takers);
        if before == 0 {
            set.bytes += (HEADER_BYTES + value.len()) as u64;
            // A growing log has room for up to as much again.
            self.added_bytes += (HEADER_BYTES + value.len()) * 3 / 2 + INDEX_BYTES;
            for added in place.pages..set.pages() {
                self.pages.split(change.key, added, context)?;
            }
        }
        Ok(before)
    }

    pub fn held_bytes(&self) -> usize {
        self.pages.cache.table_bytes() + size_of_val(&self.sets[..]) + self.added_bytes
    }

    /// Lets go of the groups below `floor`, when the epoch ends.
    pub fn expire(&mut self, floor: &Floor, context: &mut Context) {
        floor.key().clone_into(&mut self.floor);
        self.pages.cache.expire(floor.key());
        floor.release(self.pages.space, context);
    }

    /// Adds the new entries to the epoch's commit.
    pub fn save(&mut self, context: &mut Context) -> Result<()> {
        let mut writes = RunBuilder::new(self.pages.space);
        (self.added_bytes, self.recent) = Default::default();
        self.pages.cache.finish(|key, page| {
            if !self.durable || *key < *self.floor {
                return Ok(false);
            }
            let saved_bytes = std::mem::replace(&mut page.saved_bytes, page.log.len());
            match (std::mem::take(&mut page.is_rebuilt), &page.log[saved_bytes..]) {
                (false, []) => {}
                (true, []) => writes.delete(&stored_key(key)),
                (_, whole) if saved_bytes == 0 => writes.put(&stored_key(key), whole),
                (_, added) => writes.append(&stored_key(key), added),
            }
            Ok(!page.log.is_empty())
        })?;
        context.save(writes);
        Ok(())
    }
}

impl Set {
    fn pages(&self) -> u64 {
        self.bytes / PAGE_BYTES + 1
    }
}

impl Recent {
    const BITS: u32 = 11;
    /// Fewer rows at once than this do not pay for the table.
    const MIN_ROWS: usize = 64;

    fn expect(&mut self, rows: usize) {
        if rows >= Self::MIN_ROWS {
            self.0.resize(1 << Self::BITS, (0, 0, 0));
        }
    }

    /// Notes the takers of a value, and gives those of them that it did not know of.
    #[inline]
    fn add(&mut self, value: i64, group: usize, takers: Takers) -> Takers {
        let hash = (value as u64 ^ (group as u64) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let Some(entry) = self.0.get_mut((hash >> (u64::BITS - Self::BITS)) as usize) else {
            return takers;
        };
        let known = if (entry.0, entry.1) == (value, group as u32) { entry.2 } else { 0 };
        *entry = (value, group as u32, known | takers);
        takers & !known
    }
}

/// Which of so many pages has the value with this hash.
#[inline]
fn page_of(hash: u64, pages: u64) -> u64 {
    // Not the bits at either end, by which a page's index places it.
    let (bits, mask) = (hash >> 20, pages.next_power_of_two() - 1);
    if bits & mask < pages { bits & mask } else { bits & mask >> 1 }
}

impl Pages {
    fn open(
        &mut self,
        group_key: &[u8],
        number: u64,
        may_be_stored: bool,
        context: &Context,
    ) -> Result<SlotId> {
        self.key.clear();
        self.key.extend_from_slice(group_key);
        key::push(&mut self.key, Datum::Int(number as i64));
        self.cache.open(&self.key, None, || {
            let mut log = Vec::new();
            if may_be_stored {
                context.load(self.space, &self.key, &mut log)?;
            }
            Ok(Page::of_log(log))
        })
    }

    /// Reads what inserting there will need, in loops that let the processor overlap its misses.
    fn fetch<'p>(&self, places: impl Iterator<Item = &'p Place> + Clone) {
        let pages = places.map(|place| (&self.cache[place.slot], place.hash));
        black_box(pages.clone().fold(0, |all, (page, _)| all ^ fetch_ends(&page.log)));
        let likely = |(page, hash): (&Page, u64)| {
            page.index.find(hash, |_| true).map_or(0, |&at| page.log[at as usize])
        };
        black_box(pages.map(likely).fold(0, |all, byte| all ^ byte));
    }

    /// Makes page number `added`, of the values that it takes over.
    #[cold]
    fn split(&mut self, group_key: &[u8], added: u64, context: &Context) -> Result<()> {
        let source = self.open(group_key, added - (1 << added.ilog2()), true, context)?;
        let target = self.open(group_key, added, false, context)?;
        let rebuilt = Page { is_rebuilt: true, ..Page::default() };
        let former = std::mem::replace(&mut self.cache[source], rebuilt);
        for &at in &former.index {
            let (takers, value) = entry_at(&former.log, at);
            let hash = xxh3_64(value);
            let slot = if page_of(hash, added + 1) == added { target } else { source };
            self.cache[slot].insert(hash, value, takers);
        }
        Ok(())
    }
}

impl Page {
    fn of_log(log: Vec<u8>) -> Page {
        let (mut index, mut rest) = (HashTable::new(), log.as_slice());
        while let [_, tail @ ..] = rest {
            let at = (log.len() - rest.len()) as u32;
            rest = tail;
            let value = varint::take_bytes(&mut rest);
            let is_same = |&other: &u32| entry_at(&log, other).1 == value;
            index.entry(xxh3_64(value), is_same, |&at| xxh3_64(entry_at(&log, at).1)).insert(at);
        }
        Page { saved_bytes: log.len(), log, index, is_rebuilt: false }
    }

    /// Adds to those that have taken a value, and says which had before.
    #[inline]
    fn insert(&mut self, hash: u64, value: &[u8], takers: Takers) -> Takers {
        let Page { log, index, .. } = self;
        let (end, mut before) = (log.len() as u32, 0);
        match index.find_mut(hash, |&at| entry_at(log, at).1 == value) {
            Some(at) => {
                before = log[*at as usize];
                if takers & !before == 0 {
                    return before;
                }
                *at = end;
            }
            None => _ = index.insert_unique(hash, end, |&at| xxh3_64(entry_at(log, at).1)),
        }
        log.push(before | takers);
        varint::put_bytes(log, value);
        before
    }
}

#[inline]
fn entry_at(log: &[u8], at: u32) -> (Takers, &[u8]) {
    (log[at as usize], varint::take_bytes(&mut &log[at as usize + 1..]))
}
