//! Combines the rows of a group where they are, so that fewer go on to the [`Aggregator`].
//!
//! Rows are combined only if they are identical in the *key* columns, which are all those that
//! anything reads but the calls that merge. A combined row is the first of them, with one more
//! column: their total weight, and the state of each call that merges. Any other row has NULL there.
//! Nothing is kept past the epoch, so whether a row was combined changes no result.
//!
//! [`Aggregator`]: super::Aggregator

use freshet_expr::AggregateKind;
use freshet_plan::{Aggregate, AggregateCall};
use freshet_types::{Batch, Datum, Result, Weight, row, varint};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use xxhash_rust::xxh3::xxh3_64;

use super::call::{self, Call};
use super::{Change, Input, release, unpack};
use crate::operators::{Context, OUTPUT_BYTES, Operator, Setup};
use crate::placement::Locator;

/// The most that is held, so that it stays in the processor's cache.
const MAX_BYTES: usize = 1 << 20;
/// How many rows are taken at once.
const CHUNK_ROWS: usize = 256;
/// A row of which the calls might keep more than this is not combined.
const MAX_KEPT_BYTES: usize = 16 << 10;
/// When combining has not paid, this many rows pass untouched for each that was tried.
const REST_FACTOR: usize = 32;
/// With fewer rows to a group than this, it costs more than it saves of an exchange.
const ROWS_WORTH_AN_EXCHANGE: f64 = 3.0;

/// Gives rows one column wider than it takes, unless another has added that column already.
pub struct Combiner {
    /// Ascending.
    key_columns: Vec<usize>,
    /// Those that merge.
    calls: Vec<Call>,
    /// How many of a row's first columns they read.
    width: usize,
    /// Where a row has what an earlier combiner added.
    partial_column: Option<usize>,
    /// The number of each group, by its key.
    index: HashTable<u32>,
    keys: Batch,
    first_rows: Batch,
    weights: Vec<Weight>,
    /// How many rows the groups have had.
    taken_rows: usize,
    /// With fewer rows to a group, it rests.
    worthwhile_rows: f64,
    /// How many more rows will pass untouched.
    resting_rows: usize,
    scratch: Vec<u8>,
}

impl Combiner {
    /// Whether the rows of `plan` may be combined. A list would lose their order.
    pub fn suits(plan: &Aggregate) -> bool {
        plan.calls.iter().all(|call| call.function.kind() != AggregateKind::List)
    }

    /// For the input of `plan`, before it is exchanged.
    pub fn new(plan: &Aggregate) -> Combiner {
        let (key_columns, merging) = divide(plan);
        Combiner::of_parts(key_columns, &merging, ROWS_WORTH_AN_EXCHANGE)
    }

    pub(super) fn of_parts(
        mut key_columns: Vec<usize>,
        merging: &[AggregateCall],
        worthwhile_rows: f64,
    ) -> Combiner {
        key_columns.sort_unstable();
        key_columns.dedup();
        // A pick merges only over append-only rows, and a sum is the same over any.
        let input =
            Input { append_only: true, expires: false, types: Vec::new(), locator: Locator::FIRST };
        let setup = &mut Setup::one_shot();
        Combiner {
            key_columns,
            calls: merging.iter().map(|call| Call::new(call, &input, setup)).collect(),
            width: merging.iter().flat_map(call::columns).max().map_or(0, |last| last + 1),
            partial_column: None,
            index: HashTable::new(),
            keys: Batch::new(),
            first_rows: Batch::new(),
            weights: Vec::new(),
            taken_rows: 0,
            worthwhile_rows,
            resting_rows: 0,
            scratch: Vec::new(),
        }
    }

    /// The same, for rows that come from another, whose added column is this one.
    pub(super) fn taking_partials(self, column: usize) -> Combiner {
        Combiner { partial_column: Some(column), ..self }
    }

    /// The number of a row's group, which it opens if need be.
    #[inline]
    fn open(&mut self, row: &[u8]) -> usize {
        let Combiner { keys, index, .. } = self;
        let key = select(row, &self.key_columns, &mut self.scratch);
        let key_of = |&group: &u32| keys.get(group as usize).0;
        match index.entry(xxh3_64(key), |it| key_of(it) == key, |it| xxh3_64(key_of(it))) {
            Entry::Occupied(found) => return *found.get() as usize,
            Entry::Vacant(place) => _ = place.insert(keys.len() as u32),
        }
        keys.push(key, 1);
        self.first_rows.push(row, 1);
        self.weights.push(0);
        self.calls.iter_mut().for_each(Call::open_empty);
        keys.len() - 1
    }

    /// Gives a row for each group, and forgets them.
    fn flush(&mut self, output: &mut Batch) {
        for (group, &weight) in self.weights.iter().enumerate() {
            self.scratch.clear();
            varint::put_signed(&mut self.scratch, weight);
            self.calls.iter().for_each(|call| call.encode(group, &mut self.scratch));
            // The operators on the way report errors only for insertions.
            output.push_with(if weight > 0 { 1 } else { -1 }, |out| {
                out.extend_from_slice(self.first_rows.get(group).0);
                row::push(out, Datum::Bytea(&self.scratch));
            });
        }
        if (self.taken_rows as f64) < self.worthwhile_rows * self.weights.len() as f64 {
            self.resting_rows = REST_FACTOR * self.taken_rows;
        }
        self.taken_rows = 0;
        self.index.clear();
        self.keys.clear();
        self.first_rows.clear();
        release(&mut self.weights, 0);
        self.calls.iter_mut().for_each(|call| call.close_from(0));
    }
}

impl Operator for Combiner {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        let (mut end, width) = (input.len().min(from + CHUNK_ROWS), self.width);
        let is_resting = self.resting_rows > 0;
        let room = if is_resting { 0 } else { end - from };
        let (mut datums, mut taken) = (Vec::with_capacity(room * width), Vec::with_capacity(room));
        for index in from..end {
            let (row, weight) = input.get(index);
            if !is_resting && row.len() * (self.calls.len() + 2) <= MAX_KEPT_BYTES {
                let (row, added) = self
                    .partial_column
                    .map_or((row, &[row::NULL][..]), |at| row::split_at(row, at));
                let group = self.open(row);
                self.taken_rows += 1;
                if let Datum::Bytea(mut partial) = row::datum(added, 0) {
                    self.weights[group] += varint::take_signed(&mut partial);
                    self.calls.iter_mut().for_each(|call| call.merge(group, &mut partial));
                    continue;
                }
                self.weights[group] += weight;
                unpack(&mut datums, row, width);
                taken.push((group, weight));
                continue;
            }
            output.push_with(weight, |out| {
                out.extend_from_slice(row);
                out.extend(self.partial_column.is_none().then_some(row::NULL));
            });
            if output.size_bytes() >= OUTPUT_BYTES {
                end = index + 1;
                break;
            }
        }
        if is_resting {
            self.resting_rows = self.resting_rows.saturating_sub(end - from);
            return Ok(end);
        }
        let changes = taken.iter().enumerate().map(|(nth, &(group, weight))| {
            let row = &datums[nth * width..][..width];
            Change { group, key: &[], row, weight, is_partial: false }
        });
        let changes: Vec<Change> = changes.collect();
        self.calls.iter_mut().try_for_each(|call| call.add(&changes, context))?;
        if self.held_bytes() >= MAX_BYTES {
            self.flush(output);
        }
        Ok(end)
    }

    fn finish(&mut self, output: &mut Batch, _context: &mut Context) -> Result<()> {
        self.flush(output);
        (self.index, self.keys, self.first_rows) = Default::default();
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        let call_bytes: usize = self.calls.iter().map(Call::held_bytes).sum();
        self.keys.size_bytes() + self.first_rows.size_bytes() + call_bytes
    }
}

/// The key columns of the input of `plan`, and the calls that merge.
pub(super) fn divide(plan: &Aggregate) -> (Vec<usize>, Vec<AggregateCall>) {
    let append_only = plan.input.append_only();
    let (merging, others): (Vec<_>, Vec<_>) =
        plan.calls.iter().cloned().partition(|call| call::merges(call, append_only));
    (plan.group.iter().copied().chain(others.iter().flat_map(call::columns)).collect(), merging)
}

/// Some of a row's columns, which ascend. They are copied to `scratch` unless they are its first.
#[inline]
fn select<'a>(mut row: &'a [u8], columns: &[usize], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    if columns.last().is_none_or(|&last| last + 1 == columns.len()) {
        return row::split_at(row, columns.len()).0;
    }
    scratch.clear();
    let mut next = 0;
    for &column in columns {
        row = row::split_at(row, column - next).1;
        scratch.extend_from_slice(row::take_packed(&mut row));
        next = column + 1;
    }
    scratch
}
