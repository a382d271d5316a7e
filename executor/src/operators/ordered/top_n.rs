//! The first rows of each partition.
//!
//! The result is the rows before one position less the rows before another. So a view follows two
//! [`Prefix`]es: a change counts if it falls inside one, and then the rows between the prefix's
//! displaced end and its proper end enter or leave. No other row is read.

use std::ops::Range;

use freshet_plan::TopN;
use freshet_types::{Batch, Result, Weight};

use super::limit::RowLimit;
use super::record::{Arrivals, Change, order_key, row_of};
use super::sequence::{Position, Sequence, peers};
use super::tree::{Forest, Tree};
use crate::operators::{Context, Expiry, Operator, Setup};
use crate::placement::Locator;
use crate::state::bag;

/// Fewer arrivals than this are not worth pruning.
const PRUNE_ROWS: usize = 4096;

/// Computes a [`TopN`].
pub struct Ranker {
    selection: Selection,
    arrivals: Arrivals,
    /// How many arrivals the last pruning left.
    pruned_rows: usize,
    /// `None` in a query.
    forest: Option<Forest>,
    expiry: Expiry,
}

/// Which rows of a partition are wanted.
struct Selection {
    offset: Position,
    /// The offset and the limit together.
    end: Position,
    with_ties: bool,
    /// No row is ever retracted, so one that falls past the end can never return.
    forgets: bool,
    limit: RowLimit,
}

impl Ranker {
    pub fn new(plan: &TopN, setup: &mut Setup) -> Ranker {
        let position = |count: u64| Position::try_from(count).unwrap_or(Position::MAX);
        let offset = position(plan.offset);
        let selection = Selection {
            offset,
            end: offset.saturating_add(plan.limit.map_or(Position::MAX, position)),
            with_ties: plan.with_ties && plan.limit != Some(0),
            forgets: plan.limit.is_some() && (!setup.durable || plan.input.append_only()),
            limit: RowLimit::new(&plan.partition),
        };
        Ranker {
            selection,
            arrivals: Arrivals::new(&plan.partition, &plan.order, &plan.ties),
            pruned_rows: 0,
            forest: setup
                .durable
                .then(|| Forest::new(Locator::partitioned(&plan.input, &plan.partition), setup)),
            expiry: Expiry::new(|| plan.expiry(), setup),
        }
    }
}

impl Operator for Ranker {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        let end = self.arrivals.add_from(input, from);
        if self.selection.forgets && self.arrivals.len() > PRUNE_ROWS.max(4 * self.pruned_rows) {
            self.arrivals.prune(|changes| self.selection.contenders(changes).len())?;
            self.pruned_rows = self.arrivals.len();
        }
        Ok(end)
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        self.pruned_rows = 0;
        let Some(forest) = &mut self.forest else {
            return self.arrivals.drain(|_, rows| {
                self.selection.select(rows, output);
                Ok(())
            });
        };
        let mut moves = Batch::new();
        self.arrivals.drain(|partition, changes| {
            context.cancel.check()?;
            let tree = &mut forest.open(partition, context)?;
            self.selection.maintain(tree, changes, &mut moves, context)
        })?;
        bag::net(moves.iter(), |row, weight| output.push(row, weight));
        if let Some(floor) = self.expiry.advance(context) {
            forest.expire(&floor);
        }
        forest.save(context)
    }

    fn held_bytes(&self) -> usize {
        self.arrivals.size_bytes()
    }
}

impl Selection {
    /// Those of some insertions that the others among them do not push past the end.
    fn contenders<'a, 'b>(&self, changes: &'a [Change<'b>]) -> &'a [Change<'b>] {
        let (mut count, mut rows) = (0, 0);
        while count < changes.len() && rows < self.end {
            rows += changes[count].1;
            count += 1;
        }
        if self.with_ties && count > 0 {
            let last = order_key(changes[count - 1].0);
            count = changes.partition_point(|change| order_key(change.0) <= last);
        }
        &changes[..count]
    }

    /// Gives the wanted rows of a whole partition, one copy at a time.
    fn select(&self, rows: &[Change], output: &mut Batch) {
        let end = if self.with_ties { Position::MAX } else { self.end };
        let mut start = 0;
        for &(record, copies) in self.contenders(rows) {
            for _ in start.max(self.offset)..end.min(start + copies) {
                output.push(row_of(record), 1);
            }
            start += copies;
        }
    }

    /// The positions of the wanted rows.
    fn positions(&self, tree: &mut Tree) -> Result<Range<Position>> {
        let mut end = self.end.min(tree.len());
        if self.with_ties && end < tree.len() {
            end = peers(tree, end - 1)?.end;
        }
        Ok(self.offset.min(end)..end)
    }

    /// Applies a partition's changes, and adds what they do to the result, not yet netted.
    fn maintain(
        &self,
        tree: &mut Tree,
        mut changes: &[Change],
        moves: &mut Batch,
        context: &Context,
    ) -> Result<()> {
        if self.forgets {
            changes = self.admitted(tree, changes)?;
        }
        let old = self.positions(tree)?;
        let mut prefixes = [Prefix::new(old.start, -1), Prefix::new(old.end, 1)];
        for &change in changes {
            let copies = tree.locate(change.0)?;
            if copies.start >= old.end {
                break;
            }
            prefixes.iter_mut().for_each(|prefix| prefix.absorb(change, copies.end, moves));
        }
        tree.apply(changes)?;
        let new = self.positions(tree)?;
        let [skipped, taken] = prefixes;
        // Any number of ties may enter or leave for one change.
        self.limit.check_changes((new.end - taken.end).abs(), changes, context)?;
        skipped.move_to(new.start, tree, moves)?;
        taken.move_to(new.end, tree, moves)?;
        if self.forgets && new.end < tree.len() {
            let mut surplus = Batch::new();
            tree.for_each(new.end..tree.len(), |record, copies| surplus.push(record, -copies))?;
            tree.apply(&surplus.iter().collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// The insertions that may be worth storing in a tree that has nothing past the end.
    fn admitted<'a, 'b>(
        &self,
        tree: &mut Tree,
        changes: &'a [Change<'b>],
    ) -> Result<&'a [Change<'b>]> {
        let changes = self.contenders(changes);
        if changes.is_empty() || tree.len() < self.end {
            return Ok(changes);
        }
        let last = tree.get(self.end - 1)?;
        let count = changes.partition_point(|&(record, _)| {
            record < last || self.with_ties && order_key(record) == order_key(last)
        });
        Ok(&changes[..count])
    }
}

/// A partition's first rows, followed through an epoch's changes.
struct Prefix {
    /// How many they were before the changes.
    old_end: Position,
    /// How many they are with the changes that fell among them.
    end: Position,
    /// Whether they are added to the result or taken from it.
    sign: Weight,
}

impl Prefix {
    fn new(end: Position, sign: Weight) -> Prefix {
        Prefix { old_end: end, end, sign }
    }

    /// Takes in a change to the record whose copies ended at `copies_end`. Copies come and go there.
    fn absorb(&mut self, (record, weight): Change, copies_end: Position, moves: &mut Batch) {
        let inside = match weight {
            ..0 => (copies_end + weight).min(self.old_end) - copies_end.min(self.old_end),
            _ if copies_end < self.old_end => weight,
            _ => 0,
        };
        if inside != 0 {
            moves.push(row_of(record), self.sign * inside);
            self.end += inside;
        }
    }

    /// Grows or shrinks to end at `end` of the changed tree.
    fn move_to(self, end: Position, tree: &mut Tree, moves: &mut Batch) -> Result<()> {
        let sign = self.sign * (end - self.end).signum();
        tree.for_each(end.min(self.end)..end.max(self.end), |record, copies| {
            moves.push(row_of(record), sign * copies);
        })
    }
}
