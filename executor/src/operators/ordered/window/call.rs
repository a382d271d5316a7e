//! The window functions themselves.
//!
//! An [`Evaluator`] may start at any row and then takes the rows in order. What it remembers from
//! one row to the next only saves work.

use freshet_expr::Failure;
use freshet_plan::{Window, WindowCall, WindowFunction};
use freshet_types::{Arena, Datum, Error, Result, error, row, varint};

use super::aggregate::Slider;
use super::frame::{Edge, Frame, Framer, Pieces};
use super::present::Present;
use super::{Fault, Partition};
use crate::operators::ordered::sequence::{Peers, Position};
use crate::problems::show_row;

/// A call, with its frame's offsets evaluated.
pub struct Call {
    /// Its place among the operator's calls.
    pub index: usize,
    pub plan: WindowCall,
    pub frame: Result<Frame>,
}

impl Call {
    pub fn new(window: &Window, index: usize) -> Call {
        let plan = window.calls[index].clone();
        Call { index, frame: Frame::new(&plan.frame, &window.order), plan }
    }

    /// Describes an error of the call for an input row.
    pub fn failure(&self, input: &[u8], error: Error) -> Failure {
        Failure { error, expression: self.name().to_owned(), input: show_row(input) }
    }

    fn name(&self) -> &'static str {
        use WindowFunction::*;
        match &self.plan.function {
            RowNumber => "row_number",
            Rank => "rank",
            DenseRank => "dense_rank",
            PercentRank => "percent_rank",
            CumeDist => "cume_dist",
            Ntile => "ntile",
            Lag => "lag",
            Lead => "lead",
            FirstValue => "first_value",
            LastValue => "last_value",
            NthValue => "nth_value",
            Aggregate(function) => function.name(),
        }
    }

    /// Whether it accumulates from the start of the partition, and so has checkpoints. This decides
    /// what is stored.
    pub fn is_cumulative(&self) -> bool {
        match (&self.plan.function, &self.frame) {
            (WindowFunction::DenseRank, Ok(_)) => true,
            (WindowFunction::Aggregate(_), Ok(frame)) => {
                matches!(frame.start, Edge::Unbounded) && !matches!(frame.end, Edge::Unbounded)
            }
            _ => false,
        }
    }
}

/// One call on its way through one stretch.
pub struct Evaluator<'a> {
    call: &'a Call,
    framer: Framer,
    peers: Peers,
    /// Where the first argument is not NULL.
    present: Present,
    /// For an aggregate.
    slider: Option<Slider<'a>>,
    /// For `dense_rank`: a number of rows, and how many groups of peers start among those.
    groups: (Position, i64),
}

impl<'a> Evaluator<'a> {
    pub fn new(call: &'a Call) -> Evaluator<'a> {
        Evaluator {
            call,
            framer: Framer::default(),
            peers: Peers::default(),
            present: Present::new(call.plan.arguments.first().copied().unwrap_or_default()),
            slider: match &call.plan.function {
                WindowFunction::Aggregate(function) => Some(Slider::new(call, function)),
                _ => None,
            },
            groups: (0, 0),
        }
    }

    /// Appends the result for the row at `position`, or else nothing.
    pub fn write(
        &mut self,
        partition: &mut Partition,
        position: Position,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        use WindowFunction::*;
        let call = self.call;
        let frame = call.frame.as_ref().map_err(|error| Fault::Call(error.clone()))?;
        let (len, dropped) = (partition.rows.len(), partition.past.rows);
        let result = match call.plan.function {
            RowNumber => Datum::Int(dropped + position + 1),
            Rank => Datum::Int(dropped + self.peers.of(partition.rows, position)?.start + 1),
            DenseRank => Datum::Int(self.count_groups(partition, position + 1)?),
            PercentRank => {
                let before = self.peers.of(partition.rows, position)?.start;
                Datum::Float8(before as f64 / (len - 1).max(1) as f64)
            }
            CumeDist => {
                Datum::Float8(self.peers.of(partition.rows, position)?.end as f64 / len as f64)
            }
            Ntile => self.bucket(partition, position)?,
            Lag => self.neighbour(partition, position, -1)?,
            Lead => self.neighbour(partition, position, 1)?,
            FirstValue | LastValue | NthValue | Aggregate(_) => {
                let pieces = self.framer.pieces(frame, partition.rows, position)?;
                if let Some(slider) = &mut self.slider {
                    return slider.write(partition, pieces, arena, out);
                }
                self.value_in_frame(partition, position, pieces)?
            }
        };
        row::push(out, result);
        Ok(())
    }

    /// Appends what a cumulative call has accumulated from the first `rows` rows.
    pub fn checkpoint(
        &mut self,
        partition: &mut Partition,
        rows: Position,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match &mut self.slider {
            Some(slider) => slider.checkpoint(partition, rows, out),
            None => self.count_groups(partition, rows).map(|count| varint::put_signed(out, count)),
        }
    }

    /// How many groups of peers start among the first `rows` rows.
    fn count_groups(&mut self, partition: &mut Partition, rows: Position) -> Result<i64> {
        if self.groups.0 == 0
            && let Some(resume) = partition.resume
            && let Some((counted, stored)) = resume.latest(self.call, rows)?
        {
            self.groups = (counted, varint::take_signed(&mut stored.as_slice()));
        }
        if let (0, mut past @ [_, ..]) = (self.groups.0, partition.past.summary(self.call)) {
            self.groups.1 = varint::take_signed(&mut past);
        }
        let (counted, count) = &mut self.groups;
        while *counted < rows {
            let peers = self.peers.of(partition.rows, *counted)?;
            *count += i64::from(peers.start == *counted);
            *counted = peers.end.min(rows);
        }
        Ok(*count)
    }

    /// `ntile`. As in PostgreSQL, the first argument that is not NULL decides for all later rows.
    fn bucket(
        &mut self,
        partition: &mut Partition,
        position: Position,
    ) -> Result<Datum<'static>, Fault> {
        let Ok(first) = self.present.nth(partition, 0..position + 1, 1)? else {
            return Ok(Datum::Null);
        };
        let buckets = self.integer(partition, first, 0)?.filter(|buckets| *buckets > 0);
        let buckets = buckets.ok_or_else(|| {
            let message = "argument of ntile must be greater than zero";
            Fault::Call(error!(InvalidArgumentForNtileFunction, "{message}"))
        })?;
        let (len, position) = (partition.rows.len(), position - first);
        // The first buckets have one row more than the others.
        let (size, larger) = (len / buckets, len % buckets);
        let in_larger = position < larger * (size + 1);
        Ok(Datum::Int(
            1 + if in_larger { position / (size + 1) } else { (position - larger) / size },
        ))
    }

    /// `lag` or `lead`.
    fn neighbour<'p>(
        &mut self,
        partition: &'p mut Partition,
        position: Position,
        direction: i64,
    ) -> Result<Datum<'p>> {
        let WindowCall { arguments, ignore_nulls, .. } = &self.call.plan;
        let offset =
            if arguments.len() > 1 { self.integer(partition, position, 1)? } else { Some(1) };
        let Some(offset) = offset.map(|offset| offset.saturating_mul(direction)) else {
            return Ok(Datum::Null);
        };
        let len = partition.rows.len();
        let found = if *ignore_nulls && offset != 0 {
            let within = if offset < 0 { 0..position } else { position + 1..len };
            let found = self.present.nth(partition, within, offset)?;
            if let (Err(passed), ..0) = (found, offset)
                && let Ok(value) = partition.past.value(self.call, offset + passed)
            {
                return Ok(value);
            }
            found.ok()
        } else {
            position.checked_add(offset).filter(|found| (0..len).contains(found))
        };
        match (found, arguments.get(2)) {
            (Some(found), _) => partition.datum(found, arguments[0]),
            (None, Some(&default)) => partition.datum(position, default),
            (None, None) => Ok(Datum::Null),
        }
    }

    /// `first_value`, `last_value` or `nth_value`.
    fn value_in_frame<'p>(
        &mut self,
        partition: &'p mut Partition,
        position: Position,
        mut pieces: Pieces,
    ) -> Result<Datum<'p>, Fault> {
        // Counted from 1, or backwards from -1.
        let mut nth = match self.call.plan.function {
            WindowFunction::FirstValue => 1,
            WindowFunction::LastValue => -1,
            _ => match self.integer(partition, position, 1)? {
                None => return Ok(Datum::Null),
                Some(nth @ 1..) => nth,
                Some(_) => {
                    let message = "argument of nth_value must be greater than zero";
                    return Err(Fault::Call(error!(
                        InvalidArgumentForNthValueFunction,
                        "{message}"
                    )));
                }
            },
        };
        if nth < 0 {
            pieces.reverse();
        } else {
            match partition.past.value(self.call, nth) {
                Ok(value) => return Ok(value),
                Err(passed) => nth -= passed,
            }
        }
        for piece in pieces.into_iter().filter(|piece| !piece.is_empty()) {
            let count = piece.end - piece.start;
            let found = match nth {
                _ if self.call.plan.ignore_nulls => self.present.nth(partition, piece, nth)?,
                ..0 => Ok(piece.end + nth),
                _ if nth <= count => Ok(piece.start + nth - 1),
                _ => Err(count),
            };
            match found {
                Ok(found) => return Ok(partition.datum(found, self.call.plan.arguments[0])?),
                Err(passed) => nth -= nth.signum() * passed,
            }
        }
        let earlier = (nth < 0).then(|| partition.past.value(self.call, nth).ok());
        Ok(earlier.flatten().unwrap_or(Datum::Null))
    }

    /// An integer argument of the row at `position`, unless it is NULL.
    fn integer(
        &self,
        partition: &mut Partition,
        position: Position,
        argument: usize,
    ) -> Result<Option<i64>> {
        Ok(match partition.datum(position, self.call.plan.arguments[argument])? {
            Datum::Int(value) => Some(value),
            _ => None,
        })
    }
}
