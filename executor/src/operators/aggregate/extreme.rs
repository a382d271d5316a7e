//! The row that comes first in some order: `min`, `max`, `first_value`, `arg_min` and their kin.
//!
//! Over append-only input a group keeps its best row alone. Otherwise storage also has the
//! [`Counts`] of all its rows, best first, so that when the best goes its successor is the next
//! key. Rows that tie are told apart by their bytes, so the choice never depends on their history.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use freshet_expr::Pick;
use freshet_plan::SortKey;
use freshet_types::{Datum, Result, Weight, key, row, varint};
use smallvec::SmallVec;

use super::counts::{Counts, Direction};
use super::{GroupKey, Input};
use crate::operators::{Context, Floor, Setup};

/// One group's best row, whose first column is the result.
#[derive(Default)]
pub struct Extreme {
    /// Packed; empty if the group has no row that takes part.
    best: SmallVec<[u8; 16]>,
    /// The rows that this epoch added and retracted.
    pending: Vec<u8>,
}

impl Extreme {
    pub fn value(&self) -> Datum<'_> {
        row::datums(&self.best).next().unwrap_or(Datum::Null)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        varint::put_bytes(out, &self.best);
    }

    pub fn decode(input: &mut &[u8]) -> Extreme {
        Extreme { best: varint::take_bytes(input).into(), pending: Vec::new() }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        if self.best.spilled() { self.best.capacity() } else { 0 }
    }
}

/// The order in which the row that `pick` chooses comes first, given the call's own order.
pub fn ranking(pick: Pick, order: &[SortKey]) -> Vec<SortKey> {
    let by_argument = |(column, descending)| SortKey { column, descending, nulls_first: false };
    let reverses = pick == Pick::Last;
    let by_order = |by: &SortKey| SortKey {
        column: by.column,
        descending: by.descending != reverses,
        nulls_first: by.nulls_first != reverses,
    };
    pick.ranked_argument().map(by_argument).into_iter().chain(order.iter().map(by_order)).collect()
}

/// Orders two values as one term of an ORDER BY does.
#[inline]
pub fn compare(a: Datum, b: Datum, by: &SortKey) -> Ordering {
    let reverses = if a.is_null() || b.is_null() { by.nulls_first } else { by.descending };
    if reverses { key::compare(b, a) } else { key::compare(a, b) }
}

/// The state that all groups of one call share.
pub struct Extremes {
    append_only: bool,
    counts: Counts,
    scratch: Vec<u8>,
}

impl Extremes {
    pub fn new(ranking: Vec<SortKey>, input: &Input, setup: &mut Setup) -> Extremes {
        let counts = Counts::new(ranking, &[Direction::Forwards], input, setup);
        Extremes { append_only: input.append_only, counts, scratch: Vec::new() }
    }

    /// Over append-only input a retraction is ignored: only `mode` makes one, of a count that it
    /// goes on to raise.
    #[inline]
    pub fn add(&mut self, extreme: &mut Extreme, values: &[Datum], weight: Weight) {
        if !self.append_only {
            return self.counts.push(&mut extreme.pending, values, weight);
        }
        if weight < 0 {
            return;
        }
        let against_best =
            |by: &SortKey| compare(values[by.column], row::datum(&extreme.best, by.column), by);
        let ordering = match extreme.best.is_empty() {
            true => Some(Ordering::Less),
            false => self.counts.order().iter().map(against_best).find(|it| it.is_ne()),
        };
        if ordering == Some(Ordering::Greater) {
            return;
        }
        self.scratch.clear();
        values.iter().for_each(|&value| row::push(&mut self.scratch, value));
        if ordering.is_some() || *self.scratch < *extreme.best {
            extreme.best.clear();
            extreme.best.extend_from_slice(&self.scratch);
        }
    }

    /// Updates the stored counts and the best row.
    pub fn settle(
        &mut self,
        extreme: &mut Extreme,
        group: GroupKey,
        context: &Context,
    ) -> Result<()> {
        let pending = std::mem::take(&mut extreme.pending);
        if pending.is_empty() {
            return Ok(());
        }
        let changes = self.counts.apply(&pending, group, context)?;
        let old = (!extreme.best.is_empty()).then(|| self.counts.entry(&extreme.best));
        if let Some(first) = changes.iter().find(|change| change.count > 0)
            && old.as_ref().is_none_or(|old| first.entry <= old.as_slice())
        {
            extreme.best = SmallVec::from_slice(first.packed);
        } else if let Some(old) = old
            && changes.binary_search_by_key(&old.as_slice(), |change| change.entry).is_ok()
        {
            // Starting at the old best skips the tombstones of all its predecessors.
            let first = |packed: &[u8], _| ControlFlow::Break(SmallVec::from_slice(packed));
            let start = (old.as_slice(), Direction::Forwards);
            extreme.best =
                self.counts.walk(start, &changes, group, context, first)?.unwrap_or_default();
        }
        Ok(())
    }

    pub fn save(&mut self, context: &mut Context) {
        self.counts.save(context);
    }

    pub fn expire(&mut self, floor: &Floor) {
        self.counts.expire(floor);
    }
}
