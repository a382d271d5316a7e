//! An aggregate over a frame that moves.
//!
//! Each row is added when the frame's end passes it and removed when its start does. Only the rows
//! after an excluded one are added afresh for each frame.

use std::ops::Range;

use freshet_expr::{AggregateFunction, Running};
use freshet_types::{Arena, Datum, Result, row};
use smallvec::SmallVec;

use super::call::Call;
use super::frame::Pieces;
use super::{Fault, Partition};
use crate::operators::ordered::record::row_of;
use crate::operators::ordered::sequence::Position;

/// One aggregate call on its way through one stretch.
pub struct Slider<'a> {
    call: &'a Call,
    function: &'a AggregateFunction,
    running: Running,
    /// The rows that are in `running`.
    held: Range<Position>,
    /// The last frame that had a result, and that result, packed. Peers often share it.
    last: Option<Pieces>,
    result: SmallVec<[u8; 32]>,
}

impl<'a> Slider<'a> {
    pub fn new(call: &'a Call, function: &'a AggregateFunction) -> Slider<'a> {
        let (running, result) = (function.running(), SmallVec::new());
        Slider { call, function, running, held: 0..0, last: None, result }
    }

    /// Appends the aggregate of a frame, or else nothing.
    pub fn write(
        &mut self,
        partition: &mut Partition,
        pieces: Pieces,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        if self.last.as_ref() == Some(&pieces) {
            out.extend_from_slice(&self.result);
            return Ok(());
        }
        let mut filled = pieces.iter().filter(|piece| !piece.is_empty()).cloned();
        // Dropped rows come before the first piece, even if that is empty.
        let is_first = !pieces[0].is_empty() || partition.past.summary(self.call).is_empty();
        let first = if is_first { filled.next() } else { None };
        self.slide(partition, first.unwrap_or(pieces[0].clone()))?;
        let mut extended = None;
        for piece in filled {
            let running = extended.get_or_insert_with(|| self.running.clone());
            feed(self.call, partition, piece, |arguments| running.add(arguments))?;
        }
        let start = out.len();
        let running = extended.as_ref().unwrap_or(&self.running);
        row::push(out, running.value(arena).map_err(Fault::Call)?);
        self.last = Some(pieces);
        self.result.clear();
        self.result.extend_from_slice(&out[start..]);
        Ok(())
    }

    /// Appends the state of the aggregate of the first `rows` rows.
    pub fn checkpoint(
        &mut self,
        partition: &mut Partition,
        rows: Position,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.slide(partition, 0..rows)?;
        self.running.encode(out);
        Ok(())
    }

    /// Makes `running` hold these rows.
    fn slide(&mut self, partition: &mut Partition, to: Range<Position>) -> Result<()> {
        let Range { start, end } = self.held;
        let can_start = start == to.start || (start..end).contains(&to.start);
        if !can_start || to.end < end {
            (self.running, self.held) = (self.function.running(), to.start..to.start);
        }
        if self.held == (0..0)
            && self.call.is_cumulative()
            && let Some(resume) = partition.resume
            && let Some((rows, stored)) = resume.latest(self.call, to.end)?
        {
            (self.running, self.held) = (self.function.resume(&mut stored.as_slice()), 0..rows);
        }
        if let (Range { start: 0, end: 0 }, mut past @ [_, ..]) =
            (&self.held, partition.past.summary(self.call))
        {
            self.running = self.function.resume(&mut past);
        }
        let (held, running) = (std::mem::replace(&mut self.held, to.clone()), &mut self.running);
        feed(self.call, partition, held.start..to.start, |arguments| running.remove(arguments))?;
        feed(self.call, partition, held.end..to.end, |arguments| running.add(arguments))
    }
}

/// Gives `take` the arguments of each of these rows that passes the call's filter.
fn feed(
    call: &Call,
    partition: &mut Partition,
    positions: Range<Position>,
    mut take: impl FnMut(&[Datum]),
) -> Result<()> {
    for position in positions {
        partition.cancel.check()?;
        let row = row_of(partition.rows.get(position)?);
        if call.plan.filter.is_none_or(|column| row::datum(row, column) == Datum::Bool(true)) {
            let arguments = call.plan.arguments.iter().map(|&column| row::datum(row, column));
            take(&arguments.collect::<SmallVec<[Datum; 4]>>());
        }
    }
    Ok(())
}
