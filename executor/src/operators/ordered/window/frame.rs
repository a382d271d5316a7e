//! Frames: which rows a call sees from each row.

use std::cmp::Ordering;
use std::ops::Range;

use freshet_expr::OnError;
use freshet_plan::{FrameBound, FrameExclusion, FrameUnits, SortKey};
use freshet_types::{Datum, Result, error, row};

use super::Fault;
use super::distance::{Cut, Distance};
use super::session::Gap;
use crate::operators::ordered::record::{order_key, row_of};
use crate::operators::ordered::sequence::{Peers, Position, Sequence, peers, search};

/// A frame's rows in order: those before what is excluded, the current row if it is spared, and
/// those after. Any may be empty.
pub type Pieces = [Range<Position>; 3];

/// A frame whose offsets are values.
pub struct Frame {
    pub start: Edge,
    pub end: Edge,
    pub exclusion: FrameExclusion,
}

/// One end of a frame. A negative count is before the current row.
#[derive(Clone)]
pub enum Edge {
    Unbounded,
    Rows(i64),
    /// Of peers. With RANGE, the current row stands for its group too.
    Groups(i64),
    Value(Distance),
    /// That of the row's session.
    Session(Gap),
}

/// Which end of a frame.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Start,
    End,
}

impl Frame {
    pub fn new(plan: &freshet_plan::Frame, order: &[SortKey]) -> Result<Frame> {
        let start = Edge::new(plan, Side::Start, order)?;
        Ok(Frame { start, end: Edge::new(plan, Side::End, order)?, exclusion: plan.exclusion })
    }
}

impl Edge {
    fn new(frame: &freshet_plan::Frame, side: Side, order: &[SortKey]) -> Result<Edge> {
        let (bound, name) = match side {
            Side::Start => (&frame.start, "starting"),
            Side::End => (&frame.end, "ending"),
        };
        let counted = if frame.units == FrameUnits::Rows { Edge::Rows } else { Edge::Groups };
        let (offset, follows) = match bound {
            FrameBound::UnboundedPreceding | FrameBound::UnboundedFollowing => {
                return Ok(Edge::Unbounded);
            }
            FrameBound::CurrentRow => return Ok(counted(0)),
            FrameBound::Preceding(offset) => (offset, false),
            FrameBound::Following(offset) => (offset, true),
        };
        let mut packed = Vec::new();
        freshet_expr::evaluate(std::slice::from_ref(offset), &mut packed, &mut OnError::Raise)?;
        match row::datum(&packed, 0) {
            Datum::Null => Err(error!(NullValueNotAllowed, "frame {name} offset must not be null")),
            offset if frame.units == FrameUnits::Range => {
                Ok(Edge::Value(Distance::new(offset, follows, order[0], frame.zone.clone())))
            }
            gap if frame.units == FrameUnits::Session => {
                Ok(Edge::Session(Gap::new(gap, order[0], frame.zone.clone())))
            }
            Datum::Int(count @ 0..) => Ok(counted(if follows { count } else { -count })),
            _ => Err(error!(
                InvalidPrecedingOrFollowingSize,
                "frame {name} offset must not be negative"
            )),
        }
    }
}

/// Finds the frames of rows that come in order, each from the one before.
#[derive(Default)]
pub struct Framer {
    start: Cursor,
    end: Cursor,
    peers: Peers,
}

impl Framer {
    pub fn pieces(
        &mut self,
        frame: &Frame,
        rows: &mut dyn Sequence,
        position: Position,
    ) -> Result<Pieces, Fault> {
        let start = self.start.find(&frame.start, Side::Start, rows, position)?;
        let end = self.end.find(&frame.end, Side::End, rows, position)?.max(start);
        let clip =
            |range: Range<Position>| range.start.clamp(start, end)..range.end.clamp(start, end);
        let current = position..position + 1;
        let (excluded, spared) = match frame.exclusion {
            FrameExclusion::NoOthers => return Ok([start..end, 0..0, 0..0]),
            FrameExclusion::CurrentRow => (clip(current), 0..0),
            FrameExclusion::Group => (clip(self.peers.of(rows, position)?), 0..0),
            FrameExclusion::Ties => (clip(self.peers.of(rows, position)?), clip(current)),
        };
        Ok([start..excluded.start, spared, excluded.end..end])
    }
}

/// Where one edge was for the row before.
#[derive(Default)]
struct Cursor {
    /// For a count of groups: the peers of that row, the group that the edge had reached, and how
    /// many groups after the first that one is. For a session, `current` is that of the row.
    current: Range<Position>,
    reached: Range<Position>,
    groups: i64,
    /// For a distance.
    cut: Cut,
    hint: Option<Position>,
}

impl Cursor {
    /// How many rows come before the edge of the frame of the row at `position`.
    fn find(
        &mut self,
        edge: &Edge,
        side: Side,
        rows: &mut dyn Sequence,
        position: Position,
    ) -> Result<Position, Fault> {
        let is_end = side == Side::End;
        Ok(match edge {
            Edge::Unbounded if is_end => rows.len(),
            Edge::Unbounded => 0,
            Edge::Rows(count) => {
                (position + i64::from(is_end)).saturating_add(*count).clamp(0, rows.len())
            }
            Edge::Groups(count) => {
                self.reach_group(*count, rows, position)?;
                match self.groups.cmp(count) {
                    Ordering::Less => rows.len(),
                    Ordering::Greater => 0,
                    Ordering::Equal if is_end => self.reached.end,
                    Ordering::Equal => self.reached.start,
                }
            }
            Edge::Value(distance) => {
                let row = row_of(rows.get(position)?);
                distance.cut(row, side, &mut self.cut).map_err(Fault::Call)?;
                let hint = self.hint.unwrap_or(position);
                let found = search(rows, hint, |record| self.cut.is_after(order_key(record)))?;
                *self.hint.insert(found)
            }
            Edge::Session(gap) => {
                gap.limit(rows.get(position)?, &mut self.cut).map_err(Fault::Call)?;
                if !self.current.contains(&position) {
                    self.current = gap.start(rows, position, 0)?..gap.end(rows, position)?;
                }
                if is_end { self.current.end } else { self.current.start }
            }
        })
    }

    /// Moves to the group that is `count` after the current one, or as near as there is one.
    fn reach_group(
        &mut self,
        count: i64,
        rows: &mut dyn Sequence,
        position: Position,
    ) -> Result<()> {
        if self.current.is_empty() {
            self.current = peers(rows, position)?;
            self.reached = self.current.clone();
        }
        while self.current.end <= position {
            self.current = peers(rows, self.current.end)?;
            self.groups -= 1;
        }
        if count == 0 {
            (self.reached, self.groups) = (self.current.clone(), 0);
        }
        while self.groups < count && self.reached.end < rows.len() {
            self.reached = peers(rows, self.reached.end)?;
            self.groups += 1;
        }
        while self.groups > count && self.reached.start > 0 {
            self.reached = peers(rows, self.reached.start - 1)?;
            self.groups -= 1;
        }
        Ok(())
    }
}
