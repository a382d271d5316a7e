//! A short top-N of rows that are never retracted, such as a deduplication.
//!
//! A row that falls past the end can never return, so a partition is one entry with its first few
//! records, its *leaders*. Most rows lose to the last of those by their order key alone. The others
//! are ranked among themselves in [`Heats`], which meet the leaders once, when the epoch ends.
//!
//! A stored entry is records in any order, each after its length, and the leaders are the first of
//! them. New leaders are appended, until rewriting the entry would halve it.

mod heats;

use std::cmp::Ordering;

use freshet_plan::{Plan, TopN, Window, WindowFunction};
use freshet_storage::{MAX_VALUE_BYTES, RunBuilder, Space};
use freshet_types::{Batch, Datum, Result, Weight, error, row, varint};
use heats::Heats;
use smallvec::SmallVec;

use super::record::{Recorder, order_key, row_of};
use crate::operators::{Context, Expiry, Operator, Setup};
use crate::placement::Locator;
use crate::problems::show_columns;
use crate::state::cache::{Cache, Entry, Lookups};
use crate::state::layout::stored_key;

/// A change copies all of a partition's leaders, so beyond this many a tree is the cheaper.
const MAX_PLACES: u64 = 128;
/// What is stored of a partition can be twice its leaders.
const MAX_LEADERS_BYTES: usize = MAX_VALUE_BYTES / 2;

/// Computes a [`TopN`] that [suits](Leaderboard::suits) it.
pub struct Leaderboard {
    partition: Vec<usize>,
    recorder: Recorder,
    places: Places,
    space: Space,
    cache: Cache<Leaders>,
    lookups: Lookups,
    expiry: Expiry,
    heats: Heats,
    /// The record of the row at hand.
    record: Vec<u8>,
}

/// Which leaders are shown, and how.
struct Places {
    offset: usize,
    /// The offset and the limit together.
    end: usize,
    /// How many columns with its place follow each row.
    numbers: usize,
}

/// One partition, as the previous epoch left it.
#[derive(Default)]
struct Leaders {
    /// In order, and in their stored form.
    records: Box<[u8]>,
    /// Where the last record is, if every place is taken.
    last: Option<u32>,
    /// The size of what storage has.
    stored_bytes: u32,
    /// Which of this epoch's heats is the partition's.
    heat: Option<u32>,
}

type Records<'a> = SmallVec<[&'a [u8]; 16]>;

impl Leaderboard {
    /// Whether the plan proves that each partition needs only a few rows.
    pub fn suits(plan: &TopN) -> bool {
        let is_short = |limit: u64| limit > 0 && limit.saturating_add(plan.offset) <= MAX_PLACES;
        plan.limit.is_some_and(is_short) && !plan.with_ties && plan.input.append_only()
    }

    /// The input of `window`, if that suits and the window only gives each row its place in it.
    pub fn numbered_by(window: &Window) -> Option<&TopN> {
        let Plan::TopN(top) = &*window.input else { return None };
        let is_alike = (&top.partition, &top.order, &top.ties)
            == (&window.partition, &window.order, &window.ties);
        let numbers = window.calls.iter().all(|call| call.function == WindowFunction::RowNumber);
        (is_alike && numbers && Leaderboard::suits(top)).then_some(top)
    }

    /// Each row is followed by `numbers` columns with its place, counted from 1 after the offset.
    pub fn new(plan: &TopN, numbers: usize, setup: &mut Setup) -> Leaderboard {
        let offset = plan.offset as usize;
        let end = offset + plan.limit.expect("a plan that suits has a limit") as usize;
        Leaderboard {
            partition: plan.partition.clone(),
            recorder: Recorder::new(&plan.order, &plan.ties),
            places: Places { offset, end, numbers },
            space: setup.spaces.appendable(Locator::partitioned(&plan.input, &plan.partition)),
            cache: setup.cache(),
            lookups: Lookups::default(),
            expiry: Expiry::new(|| plan.expiry(), setup),
            heats: Heats::default(),
            record: Vec::new(),
        }
    }

    fn check_size(&self, records: &[&[u8]]) -> Result<()> {
        if records.iter().map(|record| record.len()).sum::<usize>() <= MAX_LEADERS_BYTES {
            return Ok(());
        }
        let key = show_columns(row_of(records[0]), &self.partition);
        let limit = MAX_LEADERS_BYTES >> 20;
        Err(error!(ProgramLimitExceeded, "the first rows of partition {key} exceed {limit} MiB")
            .with_hint("Select fewer rows or columns."))
    }
}

impl Operator for Leaderboard {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        from: usize,
        _output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        let rows = self.lookups.fill(&self.cache, input, from, &self.partition);
        let (end, record) = (self.places.end, &mut self.record);
        for index in rows.clone() {
            let ((row, copies), (key, found)) = (input.get(index), self.lookups.get(index - from));
            let Ok(copies) = usize::try_from(copies) else {
                return Err(error!(InternalError, "an append-only row was retracted"));
            };
            let load = || Leaders::load(self.space, key, end, context);
            let slot = self.cache.open(key, found, load)?;
            let leaders = &mut self.cache[slot];
            let bar = self.heats.last(leaders.heat, end).or_else(|| leaders.last());
            record.clear();
            self.recorder.push_order_key(record, row);
            if bar.is_some_and(|bar| **record > *order_key(bar)) {
                continue;
            }
            self.recorder.complete(record, 0, row);
            if bar.is_none_or(|bar| **record < *bar) {
                let heat = *leaders.heat.get_or_insert_with(|| self.heats.begin(key, slot));
                (0..copies.min(end)).for_each(|_| self.heats.enter(heat, record, end));
            }
        }
        self.heats.tidy();
        Ok(rows.end)
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let (heats, mut writes) = (std::mem::take(&mut self.heats), RunBuilder::new(self.space));
        let floor = self.expiry.advance(context);
        if let Some(floor) = &floor {
            self.cache.expire(floor.key());
            writes.raise_floor(floor.key());
        }
        let is_kept = |key: &[u8]| floor.as_ref().is_none_or(|floor| key >= floor.key());
        if output.is_empty() {
            *output = Batch::with_capacity(heats.entrants(), heats.live_bytes());
        }
        let mut added = Vec::new();
        for (key, slot, entrants) in heats.by_key() {
            context.cancel.check()?;
            let (leaders, end) = (&self.cache[slot], self.places.end);
            let old: Records = records(&leaders.records).collect();
            // Only an entry that keeps some of its records is worth appending to.
            let may_append = !old.is_empty() && end > 1;
            added.clear();
            let new = merge(&old, entrants, end, |record| {
                if may_append {
                    varint::put_bytes(&mut added, record);
                }
            });
            self.places.give_difference(&old, &new, output);
            self.check_size(&new)?;
            let mut next = Leaders::new(&new, end);
            let appended_bytes = leaders.stored_bytes as usize + added.len();
            match is_kept(key) {
                true if may_append && appended_bytes < 2 * next.records.len() => {
                    next.stored_bytes = appended_bytes as u32;
                    writes.append(&stored_key(key), &added);
                }
                true => writes.put(&stored_key(key), &next.records),
                false => {}
            }
            drop((old, new));
            self.cache[slot] = next;
        }
        drop(heats);
        context.save(writes);
        self.cache.finish(|key, leaders| Ok(is_kept(key) && !leaders.records.is_empty()))
    }

    fn held_bytes(&self) -> usize {
        // The leaders and the writes each hold the entrants again.
        self.heats.size_bytes() + 2 * self.heats.live_bytes()
    }
}

impl Leaders {
    /// `records` are in order, and no more than `end`.
    fn new(records: &[&[u8]], end: usize) -> Leaders {
        let length_bytes = |length: usize| (length | 1).ilog2() as usize / 7 + 1;
        let bytes = records.iter().map(|record| length_bytes(record.len()) + record.len()).sum();
        let (mut packed, mut last) = (Vec::with_capacity(bytes), 0);
        for record in records {
            last = packed.len() as u32;
            varint::put_bytes(&mut packed, record);
        }
        let last = (records.len() == end).then_some(last);
        Leaders { stored_bytes: packed.len() as u32, records: packed.into(), last, heat: None }
    }

    fn load(space: Space, key: &[u8], end: usize, context: &Context) -> Result<Leaders> {
        let mut stored = Vec::new();
        context.load(space, key, &mut stored)?;
        let mut all: Records = records(&stored).collect();
        all.sort_unstable();
        all.truncate(end);
        Ok(Leaders { stored_bytes: stored.len() as u32, ..Leaders::new(&all, end) })
    }

    /// The record that another must beat to get a place.
    #[inline]
    fn last(&self) -> Option<&[u8]> {
        Some(varint::take_bytes(&mut &self.records[self.last? as usize..]))
    }
}

impl Entry for Leaders {
    fn heap_bytes(&self) -> usize {
        self.records.len()
    }

    #[inline]
    fn fetch(&self) -> u8 {
        *self.records.get(self.last.unwrap_or(0) as usize).unwrap_or(&0)
    }
}

impl Places {
    /// Gives the changes that turn the rows shown of `old` into those of `new`.
    fn give_difference(&self, old: &[&[u8]], new: &[&[u8]], output: &mut Batch) {
        let (mut old_place, mut new_place) = (self.offset, self.offset);
        loop {
            let order = match (old.get(old_place), new.get(new_place)) {
                (None, None) => return,
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                // A row is another row once its number changes.
                _ if self.numbers > 0 && old_place != new_place => old_place.cmp(&new_place),
                (Some(old), Some(new)) if std::ptr::eq(*old, *new) => Ordering::Equal,
                (Some(old), Some(new)) => old.cmp(new),
            };
            match order {
                Ordering::Less => self.give(old[old_place], old_place, -1, output),
                Ordering::Greater => self.give(new[new_place], new_place, 1, output),
                Ordering::Equal => {}
            }
            old_place += usize::from(order.is_le());
            new_place += usize::from(order.is_ge());
        }
    }

    fn give(&self, record: &[u8], place: usize, weight: Weight, output: &mut Batch) {
        output.push_with(weight, |out| {
            out.extend_from_slice(row_of(record));
            let number = Datum::Int((place - self.offset + 1) as i64);
            (0..self.numbers).for_each(|_| row::push(out, number));
        });
    }
}

/// The first `end` records of two lists that are in order. `placed` is told of the entrants among
/// them.
fn merge<'a, 'e: 'a>(
    mut leaders: &[&'a [u8]],
    entrants: impl Iterator<Item = &'e [u8]>,
    end: usize,
    mut placed: impl FnMut(&[u8]),
) -> Records<'a> {
    let mut merged = Records::new();
    for entrant in entrants {
        let (ahead, behind) = leaders.split_at(leaders.partition_point(|own| *own <= entrant));
        merged.extend_from_slice(ahead);
        leaders = behind;
        if merged.len() >= end {
            break;
        }
        placed(entrant);
        merged.push(entrant);
    }
    merged.extend_from_slice(leaders);
    merged.truncate(end);
    merged
}

fn records(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || (!packed.is_empty()).then(|| varint::take_bytes(&mut packed)))
}
