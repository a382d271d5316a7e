//! An ASOF join that is kept up to date. Each key has a tree of left rows and one of right rows.
//!
//! No pair is stored. A right row serves the run of left rows between it and the right row before,
//! so a change reads that run alone, and a left row finds its partner by one descent. In an epoch
//! the right changes meet the left rows as they were, and the left changes the right rows as they
//! have become.

use std::ops::Range;

use freshet_plan::AsOfJoin;
use freshet_types::{Batch, Datum, Result, key, row};
use smallvec::SmallVec;

use super::agenda::Agenda;
use super::{LEFT, RIGHT, Rule};
use crate::operators::join::too_much_fan_out;
use crate::operators::ordered::record::{Arrivals, Change, order_key, row_of, sorted};
use crate::operators::ordered::sequence::{Position, Sequence};
use crate::operators::ordered::tree::{Forest, Tree};
use crate::operators::{Context, Operator, Setup};
use crate::placement::Locator;
use crate::state::bag;

/// Holds an epoch's changes back, and then revises the pairs that they reach.
pub struct Reviser {
    rule: Rule,
    arrivals: [Arrivals; 2],
    /// The changes of the padded rows that have a NULL where they are compared.
    unmatchable: Batch,
    forests: [Forest; 2],
    agenda: Option<Agenda>,
    max_fan_out: usize,
}

impl Reviser {
    pub fn new(plan: &AsOfJoin, setup: &mut Setup) -> Reviser {
        let rule = Rule::new(plan);
        Reviser {
            arrivals: [rule.arrivals(LEFT, &[]), rule.arrivals(RIGHT, &plan.ties)],
            rule,
            unmatchable: Batch::new(),
            forests: [(&plan.left, LEFT), (&plan.right, RIGHT)]
                .map(|(input, side)| Forest::new(Locator::keyed(input, &plan.keys[side]), setup)),
            agenda: plan.expiry().map(|watermark| Agenda::new(watermark, setup)),
            max_fan_out: setup.max_fan_out,
        }
    }

    /// Applies one side's changes, and adds to `moves` the pairs that come and go.
    fn apply(&mut self, side: usize, moves: &mut Batch, context: &Context) -> Result<()> {
        let Reviser { rule, arrivals, forests, agenda, max_fan_out, .. } = self;
        arrivals[side].drain(|key, changes| {
            context.cancel.check()?;
            let (mut trees, before) =
                (Trees::open(rule, forests, key, context)?, moves.size_bytes());
            match side {
                LEFT => trees.change_left(changes, moves)?,
                _ => trees.change_right(changes, *max_fan_out, moves)?,
            }
            if let Some(agenda) = agenda {
                let mut ends = [0, changes.len() - 1]
                    .map(|at| row::datum(row_of(changes[at].0), rule.times[side]));
                ends.rotate_left(rule.looks_back.into());
                agenda.note(key, ends);
            }
            context.charge(before, moves.size_bytes())
        })
    }
}

impl Operator for Reviser {
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        for (row, weight) in input.iter() {
            if self.rule.can_match(port, row) {
                self.arrivals[port].add(row, weight);
            } else if port == LEFT {
                self.rule.give(row, None, weight, &mut self.unmatchable);
            }
        }
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let watermark = self.agenda.as_mut().map_or(Ok(None), |agenda| agenda.advance(context))?;
        let mut moves = std::mem::take(&mut self.unmatchable);
        self.apply(RIGHT, &mut moves, context)?;
        self.apply(LEFT, &mut moves, context)?;
        bag::net(moves.iter(), |row, weight| output.push(row, weight));
        context.charge(moves.size_bytes(), 0)?;
        let due = self.agenda.as_mut().map(|agenda| agenda.finish(context));
        if let Some((due, watermark)) = due.zip(watermark) {
            let mut time = Vec::new();
            key::push_ordered(&mut time, Datum::Int(watermark), self.rule.looks_back, false);
            for (key, _) in sorted(due.iter()) {
                context.cancel.check()?;
                Trees::open(&self.rule, &mut self.forests, key, context)?.release(&time)?;
            }
        }
        self.forests.iter_mut().try_for_each(|forest| forest.save(context))
    }

    fn held_bytes(&self) -> usize {
        self.arrivals.iter().map(Arrivals::size_bytes).sum::<usize>()
            + self.unmatchable.size_bytes()
    }
}

/// The rows of one key. Times are given as their order keys.
struct Trees<'a> {
    rule: &'a Rule,
    left: Tree<'a>,
    right: Tree<'a>,
}

impl<'a> Trees<'a> {
    fn open(
        rule: &'a Rule,
        [left, right]: &'a mut [Forest; 2],
        key: &'a [u8],
        context: &'a Context,
    ) -> Result<Trees<'a>> {
        Ok(Trees { rule, left: left.open(key, context)?, right: right.open(key, context)? })
    }

    fn change_left(&mut self, changes: &[Change], moves: &mut Batch) -> Result<()> {
        for &(record, weight) in changes {
            let position = seek(&mut self.right, order_key(record), self.rule.is_strict)?;
            self.rule.give(row_of(record), row_at(&mut self.right, position)?, weight, moves);
        }
        self.left.apply(changes)
    }

    /// The left rows between a changed time and the right time before it, changed or not, all had
    /// one partner and all get one. No other left row is affected.
    fn change_right(&mut self, changes: &[Change], limit: usize, moves: &mut Batch) -> Result<()> {
        if self.left.len() == 0 {
            return self.right.apply(changes);
        }
        let times = changes.chunk_by(|a, b| order_key(a.0) == order_key(b.0));
        let times = times.map(|peers| order_key(peers[0].0));
        // The weight says whether there was one.
        let mut partners = Batch::new();
        for time in times.clone() {
            let position = seek(&mut self.right, time, false)?;
            let partner = row_at(&mut self.right, position)?;
            partners.push(partner.unwrap_or_default(), partner.is_some().into());
        }
        self.right.apply(changes)?;
        let mut end = 0;
        for (time, (old, had_partner)) in times.zip(partners.iter()) {
            let position = seek(&mut self.right, time, false)?;
            let start = self.served_before(position)?.max(end);
            end = seek(&mut self.left, time, !self.rule.is_strict)?;
            let (old, new) = ((had_partner > 0).then_some(old), row_at(&mut self.right, position)?);
            if old == new {
                continue;
            }
            if (end - start) as usize > limit {
                let row = row_of(changes[0].0);
                return Err(too_much_fan_out(row, &self.rule.keys[RIGHT], limit));
            }
            self.left.for_each(start..end, |record, copies| {
                self.rule.give(row_of(record), old, -copies, moves);
                self.rule.give(row_of(record), new, copies, moves);
            })?;
        }
        Ok(())
    }

    /// How many left rows have their partner among the right rows before `position`.
    fn served_before(&mut self, position: Position) -> Result<Position> {
        match position {
            0 => Ok(0),
            _ => {
                seek(&mut self.left, order_key(self.right.get(position - 1)?), !self.rule.is_strict)
            }
        }
    }

    /// Deletes the rows that no change at or above the watermark can need.
    fn release(&mut self, watermark: &[u8]) -> Result<()> {
        let right = seek(&mut self.right, watermark, self.rule.looks_back)?;
        let (left, right) = match self.rule.looks_back {
            // The latest right row below the watermark may yet be the partner of any later row.
            true => (
                seek(&mut self.left, watermark, true)?..self.left.len(),
                right + 1..self.right.len(),
            ),
            // A left row waits, however old it is, until its partner is below the watermark too.
            false => (0..self.served_before(right)?, 0..right),
        };
        delete(&mut self.left, left)?;
        delete(&mut self.right, right)
    }
}

/// The position of the first record at or after `time`, or of the first one `beyond` it.
fn seek(tree: &mut Tree, time: &[u8], beyond: bool) -> Result<Position> {
    let mut bound = SmallVec::<[u8; 32]>::from_slice(time);
    if beyond {
        // The least bytes that follow all that begin with it. No key of a value opens with 0xff.
        while bound.last() == Some(&u8::MAX) {
            bound.pop();
        }
        bound.last_mut().into_iter().for_each(|last| *last += 1);
    }
    Ok(tree.locate(&bound)?.start)
}

fn row_at<'t>(tree: &'t mut Tree, position: Position) -> Result<Option<&'t [u8]>> {
    if position < tree.len() { tree.get(position).map(row_of).map(Some) } else { Ok(None) }
}

/// Deletes a few pages' worth at a time, since there may be more than fit in memory twice.
fn delete(tree: &mut Tree, Range { start, mut end }: Range<Position>) -> Result<()> {
    const ROWS: Position = 4096;
    let mut doomed = Batch::new();
    while start < end {
        let from = start.max(end - ROWS);
        doomed.clear();
        tree.for_each(from..end, |record, copies| doomed.push(record, -copies))?;
        tree.apply(&doomed.iter().collect::<Vec<_>>())?;
        end = from;
    }
    Ok(())
}
