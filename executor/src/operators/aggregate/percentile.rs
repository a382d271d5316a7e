//! `percentile_cont` and `percentile_disc`.
//!
//! A group marks the values that its result is made from, each with the number of rows before it.
//! A change moves a percentile by at most one row, so each new mark is a short walk through the
//! stored [`Counts`] from an old one.

use std::ops::ControlFlow;

use freshet_expr::AggregateFunction;
use freshet_plan::SortKey;
use freshet_types::{Arena, Datum, Result, Weight, row, varint};

use super::counts::{Change, Counts, Direction};
use super::spellings::Spellings;
use super::{GroupKey, Input};
use crate::operators::{Context, Floor, Setup};

/// What one group knows of its values.
#[derive(Default)]
pub struct Percentile {
    /// The direct argument, counted once for each value. Between epochs all rows agree on it.
    fractions: Spellings,
    /// In order.
    marks: Vec<Mark>,
    /// The values that this epoch added and retracted.
    pending: Vec<u8>,
}

struct Mark {
    /// How many rows have a value that sorts before this one.
    before: Weight,
    packed: Box<[u8]>,
}

impl Percentile {
    pub fn value<'a>(
        &'a self,
        function: &AggregateFunction,
        arena: &'a Arena,
    ) -> Result<Datum<'a>> {
        if self.fractions.rows() == 0 {
            return Ok(Datum::Null);
        }
        let value_at = |place| {
            let after = self.marks.partition_point(|mark| mark.before <= place);
            row::datum(&self.marks[after - 1].packed, 0)
        };
        let fractions = row::datum(self.fractions.shown(), 0);
        function.percentile(fractions, self.fractions.rows(), value_at, arena)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        self.fractions.encode(out);
        varint::put(out, self.marks.len() as u64);
        for mark in &self.marks {
            varint::put_signed(out, mark.before);
            varint::put_bytes(out, &mark.packed);
        }
    }

    pub fn decode(input: &mut &[u8]) -> Percentile {
        let fractions = Spellings::decode(input);
        let marks = (0..varint::take(input)).map(|_| Mark {
            before: varint::take_signed(input),
            packed: varint::take_bytes(input).into(),
        });
        Percentile { fractions, marks: marks.collect(), pending: Vec::new() }
    }
}

/// The state that all groups of one call share.
pub struct Percentiles {
    append_only: bool,
    counts: Counts,
    scratch: Vec<u8>,
}

impl Percentiles {
    pub fn new(descending: bool, input: &Input, setup: &mut Setup) -> Percentiles {
        let order = vec![SortKey { column: 0, descending, nulls_first: false }];
        let counts = Counts::new(order, &[Direction::Forwards, Direction::Backwards], input, setup);
        Percentiles { append_only: input.append_only, counts, scratch: Vec::new() }
    }

    /// Returns the memory that the row takes until the group is settled.
    pub fn add(
        &mut self,
        state: &mut Percentile,
        fractions: Datum,
        value: Datum,
        weight: Weight,
    ) -> usize {
        if value.is_null() {
            return 0;
        }
        let bytes = state.pending.len() + state.fractions.heap_bytes();
        if self.append_only && state.fractions.rows() > 0 {
            state.fractions.add_alike(weight);
        } else {
            self.scratch.clear();
            row::push(&mut self.scratch, fractions);
            state.fractions.add(&self.scratch, weight);
        }
        self.counts.push(&mut state.pending, &[value], weight);
        let grown = (state.pending.len() + state.fractions.heap_bytes()).saturating_sub(bytes);
        grown + size_of::<Change>()
    }

    /// Updates the stored counts, and moves the marks to the places that the result now needs.
    pub fn settle(
        &mut self,
        state: &mut Percentile,
        function: &AggregateFunction,
        group: GroupKey,
        context: &Context,
    ) -> Result<()> {
        let pending = std::mem::take(&mut state.pending);
        if pending.is_empty() {
            return Ok(());
        }
        let changes = self.counts.apply(&pending, group, context)?;
        let mut old_marks = std::mem::take(&mut state.marks);
        self.recount(&mut old_marks, &changes);
        if state.fractions.rows() == 0 {
            return Ok(());
        }
        let fractions = row::datum(state.fractions.shown(), 0);
        let mut marked_rows = 0;
        for place in function.percentile_places(fractions, state.fractions.rows()) {
            if place < marked_rows {
                continue;
            }
            let after = old_marks.partition_point(|mark| mark.before <= place);
            let around = old_marks[after.saturating_sub(1)..].iter().take(2);
            let nearest =
                around.chain(state.marks.last()).min_by_key(|mark| mark.before.abs_diff(place));
            let (mark, count) = self.find(place, nearest, &changes, group, context)?;
            marked_rows = mark.before + count;
            state.marks.push(mark);
        }
        Ok(())
    }

    /// Corrects the number of rows before each mark, whose own rows may have gone.
    fn recount(&self, marks: &mut [Mark], mut changes: &[Change]) {
        let mut difference = 0;
        for mark in marks {
            let entry = self.counts.entry(&mark.packed);
            let earlier;
            (earlier, changes) = changes.split_at(changes.partition_point(|it| *it.entry < *entry));
            difference += earlier.iter().map(|change| change.difference).sum::<Weight>();
            mark.before += difference;
        }
    }

    /// The mark and the count of the value at `place`, reached from a mark or else from the start.
    fn find(
        &self,
        place: Weight,
        from: Option<&Mark>,
        changes: &[Change],
        group: GroupKey,
        context: &Context,
    ) -> Result<(Mark, Weight)> {
        let entry = from.map_or_else(Vec::new, |mark| self.counts.entry(&mark.packed));
        let mut passed = from.map_or(0, |mark| mark.before);
        let is_ahead = place >= passed;
        let visit = |packed: &[u8], count| {
            let before = if is_ahead { passed } else { passed - count };
            passed = if is_ahead { passed + count } else { before };
            match (before..before + count).contains(&place) {
                true => ControlFlow::Break((Mark { before, packed: packed.into() }, count)),
                false => ControlFlow::Continue(()),
            }
        };
        let direction = if is_ahead { Direction::Forwards } else { Direction::Backwards };
        let found = self.counts.walk((&entry, direction), changes, group, context, visit)?;
        Ok(found.expect("the counts of a group's values add up to its rows"))
    }

    pub fn save(&mut self, context: &mut Context) {
        self.counts.save(context);
    }

    pub fn expire(&mut self, floor: &Floor) {
        self.counts.expire(floor);
    }
}
