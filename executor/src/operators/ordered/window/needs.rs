//! For a partition that only grows at its end: when a row's results are final, and which earlier
//! rows they are made from.

use freshet_plan::{FrameExclusion, Window, WindowCall, WindowFunction};
use freshet_types::{Datum, Result};

use super::Partition;
use super::call::Call;
use super::distance::Cut;
use super::frame::{Edge, Frame, Side};
use super::past::Summary;
use super::present::Present;
use crate::operators::ordered::record::{order_key, row_of};
use crate::operators::ordered::sequence::{Position, Sequence, peers, search};

const REFUSED: &str = "the planner refuses a call that any later row could change";

/// What all the calls of a window need.
#[derive(Default)]
pub struct Needs {
    /// What must have arrived before a row is given.
    pub ahead: Vec<Ahead>,
    /// From where rows must be kept for it.
    back: Vec<Edge>,
    /// For each call.
    pub summaries: Vec<Summary>,
    /// Peers must be dropped together.
    counts_groups: bool,
}

/// How far a call looks ahead.
pub enum Ahead {
    Edge(Edge),
    /// To so many values of a column that are not NULL.
    Values {
        column: usize,
        count: i64,
    },
}

/// The watermark. The partition has every row before it, and none at it or after.
pub struct Now<'a> {
    pub time: Datum<'a>,
    pub key: &'a [u8],
    /// The least alarm that is not due.
    pub pending: &'a [u8],
    /// The earliest later watermark at which the partition has work, even with no new rows.
    pub alarm: Option<Vec<u8>>,
}

impl Now<'_> {
    /// Whether a row may yet come before `cut`. If so, the alarm is set for when none can.
    fn awaits(&mut self, cut: &Cut) -> bool {
        let is_open = cut.is_after(self.key);
        if is_open {
            self.alarm = self.alarm.take().into_iter().chain([cut.to_bytes()]).min();
        }
        is_open
    }
}

impl Needs {
    pub fn new(calls: &[Call], plan: &Window) -> Needs {
        let mut needs = Needs::default();
        for call in calls {
            // With a bad frame, a call fails whatever the rows are.
            let summary = call.frame.as_ref().map(|frame| needs.add_call(&call.plan, frame, plan));
            needs.summaries.push(summary.unwrap_or(Summary::Nothing));
        }
        needs
    }

    fn add_call(&mut self, call: &WindowCall, frame: &Frame, plan: &Window) -> Summary {
        use WindowFunction::*;
        self.counts_groups |= matches!(call.function, Rank | DenseRank);
        let summary = match call.function {
            RowNumber | Rank => return Summary::Count,
            DenseRank => return Summary::Accumulated,
            PercentRank | CumeDist | Ntile => unreachable!("{REFUSED}"),
            Lag | Lead => return self.add_neighbour(call, plan.offset(call).expect(REFUSED)),
            FirstValue => Summary::First(1),
            NthValue => Summary::First(plan.count(call).expect(REFUSED).max(0) as usize),
            LastValue => Summary::Last(1),
            Aggregate(_) => Summary::Accumulated,
        };
        self.ahead.push(Ahead::Edge(frame.end.clone()));
        if !matches!(frame.start, Edge::Unbounded) {
            self.back.push(frame.start.clone());
            return Summary::Nothing;
        }
        // Only the rows that are in every later frame may go into a summary.
        self.back.push(frame.end.clone());
        if matches!(frame.exclusion, FrameExclusion::Group | FrameExclusion::Ties) {
            self.back.push(Edge::Groups(0));
        }
        summary
    }

    fn add_neighbour(&mut self, call: &WindowCall, offset: i64) -> Summary {
        match (offset, call.ignore_nulls) {
            (..0, true) => return Summary::Last(offset.unsigned_abs() as usize),
            (..=0, _) => self.back.push(Edge::Rows(offset)),
            (count, true) => self.ahead.push(Ahead::Values { column: call.arguments[0], count }),
            (_, false) => self.ahead.push(Ahead::Edge(Edge::Rows(offset))),
        }
        Summary::Nothing
    }

    /// How many rows may be dropped once the first `given` have been given.
    pub fn unneeded(
        &self,
        rows: &mut dyn Sequence,
        given: Position,
        now: &mut Now,
    ) -> Result<Position> {
        let (mut unneeded, cut) = (given, &mut Cut::default());
        let is_waiting = given < rows.len();
        for edge in &self.back {
            unneeded = unneeded.min(match edge {
                Edge::Unbounded => 0,
                Edge::Rows(count) => given.saturating_add(*count).max(0),
                Edge::Groups(count) => groups_before(rows, given, -count)?,
                Edge::Session(gap) if is_waiting => gap.start(rows, given, 0)?,
                Edge::Session(_) => given,
                Edge::Value(distance) => {
                    let Some(back) = distance.envelope(false) else { continue };
                    let placed = match is_waiting {
                        true => back.cut(row_of(rows.get(given)?), Side::Start, cut),
                        false => back.cut_from(now.time, Side::Start, cut),
                    };
                    let start = search(rows, 0, |record| {
                        placed.is_ok() && cut.is_after(order_key(record))
                    })?;
                    if start < given
                        && back.reversed().cut(row_of(rows.get(given - 1)?), Side::End, cut).is_ok()
                    {
                        now.awaits(cut);
                    }
                    start
                }
            });
        }
        if self.counts_groups { groups_before(rows, unneeded, 0) } else { Ok(unneeded) }
    }
}

impl Ahead {
    /// How many rows have all that they look ahead to. `known` was the answer when the partition had
    /// `old_len` rows.
    pub fn satisfied(
        &self,
        partition: &mut Partition,
        [mut known, old_len]: [Position; 2],
        now: &mut Now,
    ) -> Result<Position> {
        let (len, cut) = (partition.rows.len(), &mut Cut::default());
        Ok(match self {
            _ if known == len => len,
            Ahead::Values { column, count } => {
                Present::new(*column).nth(partition, known..len, -count)?.unwrap_or(known)
            }
            Ahead::Edge(Edge::Unbounded) => 0,
            Ahead::Edge(Edge::Rows(count)) => (len - count.max(&0)).max(known),
            Ahead::Edge(Edge::Groups(count)) => groups_before(partition.rows, len, *count)?,
            Ahead::Edge(Edge::Value(distance)) => {
                while known < len {
                    let row = row_of(partition.rows.get(known)?);
                    if distance.cut(row, Side::End, cut).is_ok() && now.awaits(cut) {
                        break;
                    }
                    known += 1;
                }
                known
            }
            Ahead::Edge(Edge::Session(gap)) => {
                if gap.limit(partition.rows.get(len - 1)?, cut).is_err() || !now.awaits(cut) {
                    return Ok(len);
                }
                let examined = known.max(old_len - 1);
                let start = gap.start(partition.rows, len - 1, examined)?;
                if start > examined { start } else { known }
            }
        })
    }
}

/// The start of the group of peers that is `count` before that of `position`, which may be the end.
fn groups_before(rows: &mut dyn Sequence, position: Position, count: i64) -> Result<Position> {
    let mut start = if position < rows.len() { peers(rows, position)?.start } else { position };
    for _ in 0..count {
        if start == 0 {
            break;
        }
        start = peers(rows, start - 1)?.start;
    }
    Ok(start)
}
