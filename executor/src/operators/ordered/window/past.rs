//! What a partition remembers of the rows that it has dropped.
//!
//! The dropped rows come before every row that is kept. A call either cannot reach them, or sees all
//! of them from every later row, and then a summary takes their place. Summaries are stored, so
//! their bytes are part of the data format.

use freshet_types::{Datum, Result, row, varint};

use super::Partition;
use super::call::{Call, Evaluator};
use crate::operators::ordered::sequence::Position;

/// The dropped rows of one partition.
#[derive(Default)]
pub struct Past {
    /// How many they are, if any call numbers rows.
    pub rows: i64,
    /// For each call, its summary or nothing. Empty until rows are dropped.
    summaries: Vec<Vec<u8>>,
}

/// What one call needs of the dropped rows.
#[derive(Clone, Copy)]
pub enum Summary {
    Nothing,
    Count,
    /// What [`Evaluator::checkpoint`] writes.
    Accumulated,
    /// So many of the first values that the call does not ignore, as a packed row.
    First(usize),
    /// So many of the last.
    Last(usize),
}

impl Past {
    pub fn summary(&self, call: &Call) -> &[u8] {
        self.summaries.get(call.index).map_or(&[], Vec::as_slice)
    }

    /// The `nth` of a call's values, counted from 1 or backwards from -1. If there are too few, it
    /// gives how many there are.
    pub fn value(&self, call: &Call, nth: i64) -> Result<Datum<'_>, i64> {
        let values = || row::datums(self.summary(call));
        let count = values().count() as i64;
        let index = usize::try_from(if nth > 0 { nth - 1 } else { count + nth });
        index.ok().and_then(|index| values().nth(index)).ok_or(count)
    }

    /// The past of `partition` once its first `rows` rows are dropped too.
    pub fn of<'c>(
        partition: &mut Partition,
        rows: Position,
        calls: impl Iterator<Item = (&'c Call, &'c Summary)>,
    ) -> Result<Past> {
        let mut past = Past::default();
        for (call, summary) in calls {
            let mut bytes = Vec::new();
            match *summary {
                Summary::Nothing => {}
                Summary::Count => past.rows = partition.past.rows + rows,
                Summary::Accumulated => {
                    Evaluator::new(call).checkpoint(partition, rows, &mut bytes)?;
                }
                Summary::First(wanted) => {
                    let count = values(call, partition, rows, &mut bytes)?;
                    bytes = row::split_at(&bytes, wanted.min(count)).0.to_vec();
                }
                Summary::Last(wanted) => {
                    let count = values(call, partition, rows, &mut bytes)?;
                    bytes = row::split_at(&bytes, count.saturating_sub(wanted)).1.to_vec();
                }
            }
            past.summaries.push(bytes);
        }
        Ok(past)
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0 && self.summaries.iter().all(Vec::is_empty)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.summaries) + self.summaries.iter().map(Vec::capacity).sum::<usize>()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        varint::put_signed(out, self.rows);
        varint::put(out, self.summaries.len() as u64);
        self.summaries.iter().for_each(|summary| varint::put_bytes(out, summary));
    }

    pub fn decode(input: &mut &[u8]) -> Past {
        let (rows, calls) = (varint::take_signed(input), varint::take(input));
        Past { rows, summaries: (0..calls).map(|_| varint::take_bytes(input).to_vec()).collect() }
    }
}

/// Packs the values that a call remembers and those of the first `rows` rows, and counts them.
fn values(
    call: &Call,
    partition: &mut Partition,
    rows: Position,
    out: &mut Vec<u8>,
) -> Result<usize> {
    out.extend_from_slice(partition.past.summary(call));
    for position in 0..rows {
        let value = partition.datum(position, call.plan.arguments[0])?;
        if !(call.plan.ignore_nulls && value.is_null()) {
            row::push(out, value);
        }
    }
    Ok(row::datums(out).count())
}
