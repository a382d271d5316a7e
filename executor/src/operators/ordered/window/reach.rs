//! Which rows a change can affect.
//!
//! Each row's results depend on the rows within some distance of it, and perhaps on its position
//! and on the partition's size. If none of those has changed then neither have the results, so all
//! of this can be decided on the partition as it was. Erring on the wide side only costs time.

use std::ops::Range;

use freshet_plan::{FrameExclusion, Plan, WindowCall, WindowFunction};
use freshet_types::{Datum, Result, Weight};
use smallvec::SmallVec;

use super::call::Call;
use super::distance::Cut;
use super::frame::{Edge, Frame, Side};
use crate::operators::ordered::record::{Change, order_key, row_of};
use crate::operators::ordered::sequence::{Position, Sequence, peers, search, with_key};
use crate::operators::ordered::tree::Tree;

/// What a row's results depend on, over all the calls.
#[derive(Default)]
pub struct Reach {
    /// How far a row may look back, and how far ahead. No count is negative.
    back: Vec<Edge>,
    ahead: Vec<Edge>,
    position: bool,
    size: bool,
}

/// Rows to evaluate again: their positions before an epoch's changes, and after them.
pub struct Stretch {
    pub old: Range<Position>,
    pub new: Range<Position>,
}

impl Reach {
    pub fn new(calls: &[Call], input: &Plan) -> Reach {
        let mut reach = Reach::default();
        for call in calls {
            // With a bad frame, a call fails whatever the rows are.
            if let Ok(frame) = &call.frame {
                reach.add_call(&call.plan, frame, input);
            }
        }
        reach
    }

    fn add_call(&mut self, call: &WindowCall, frame: &Frame, input: &Plan) {
        use WindowFunction::*;
        self.position |= matches!(call.function, RowNumber | Rank | PercentRank | CumeDist | Ntile);
        self.size |= matches!(call.function, PercentRank | CumeDist | Ntile);
        let argument = |index: usize| match input.constant(call.arguments[index]) {
            Some(Datum::Int(value)) => Some(value),
            _ => None,
        };
        match call.function {
            RowNumber => {}
            Rank | PercentRank => self.back.push(Edge::Groups(0)),
            CumeDist => self.ahead.push(Edge::Groups(0)),
            Ntile if argument(0).is_some() => {}
            Ntile | DenseRank => self.back.push(Edge::Unbounded),
            Lag | Lead => {
                let Some(offset) = (if call.arguments.len() > 1 { argument(1) } else { Some(1) })
                else {
                    self.back.push(Edge::Unbounded);
                    return self.ahead.push(Edge::Unbounded);
                };
                let rows = Edge::Rows(offset.saturating_abs());
                let edges = self.towards((call.function == Lead) == (offset > 0));
                edges.push(if call.ignore_nulls { Edge::Unbounded } else { rows });
            }
            FirstValue | LastValue | NthValue | Aggregate(_) => self.add_frame(frame),
        }
    }

    fn add_frame(&mut self, frame: &Frame) {
        let mut sees_peers =
            matches!(frame.exclusion, FrameExclusion::Group | FrameExclusion::Ties);
        for (edge, is_end) in [(&frame.start, false), (&frame.end, true)] {
            sees_peers |= matches!(edge, Edge::Groups(_) | Edge::Value(_));
            match edge {
                Edge::Unbounded => self.towards(is_end).push(Edge::Unbounded),
                Edge::Rows(count) => self.towards(*count > 0).push(Edge::Rows(count.abs())),
                Edge::Groups(count) => self.towards(*count > 0).push(Edge::Groups(count.abs())),
                Edge::Session(_) => self.towards(is_end).push(edge.clone()),
                Edge::Value(distance) => {
                    self.back.extend(distance.envelope(false).map(Edge::Value));
                    self.ahead.extend(distance.envelope(true).map(Edge::Value));
                }
            }
        }
        if sees_peers {
            self.back.push(Edge::Groups(0));
            self.ahead.push(Edge::Groups(0));
        }
    }

    fn towards(&mut self, ahead: bool) -> &mut Vec<Edge> {
        if ahead { &mut self.ahead } else { &mut self.back }
    }

    /// How many rows come before the first of `changes`, and the stretches that they affect, in
    /// order. `tree` does not have the changes yet.
    pub fn stretches(
        &self,
        tree: &mut Tree,
        changes: &[Change],
    ) -> Result<(Position, SmallVec<[Stretch; 2]>)> {
        let (len, growth) = (tree.len(), changes.iter().map(|change| change.1).sum::<Weight>());
        let (mut unchanged, mut shift) = (len, 0);
        let mut stretches = SmallVec::<[Stretch; 2]>::new();
        for &(record, weight) in changes {
            // Copies come and go after the others.
            let end = tree.locate(record)?.end;
            let changed = end + weight.min(0)..end;
            unchanged = unchanged.min(changed.start);
            let old = match self.size && growth != 0 {
                true => 0..len,
                false => self.affected(tree, order_key(record), changed)?,
            };
            let continues =
                |last: &Stretch| old.start <= last.old.end || self.position && shift != 0;
            let (old_start, new_start, old_end) = match stretches.pop() {
                Some(last) if continues(&last) => {
                    (last.old.start, last.new.start, last.old.end.max(old.end))
                }
                last => {
                    stretches.extend(last);
                    (old.start, old.start + shift, old.end)
                }
            };
            shift += weight;
            stretches.push(Stretch { old: old_start..old_end, new: new_start..old_end + shift });
            if old_end == len {
                break;
            }
        }
        if let Some(last) = stretches.last_mut()
            && (last.old.end == len || self.position && growth != 0)
        {
            (last.old.end, last.new.end) = (len, len + growth);
        }
        Ok((unchanged, stretches))
    }

    /// The rows that can see a change at these positions to a row with this order key.
    fn affected(
        &self,
        tree: &mut Tree,
        key: &[u8],
        at: Range<Position>,
    ) -> Result<Range<Position>> {
        let mut affected = at.clone();
        for edge in &self.ahead {
            affected.start = affected.start.min(match edge {
                Edge::Unbounded => 0,
                Edge::Rows(count) => (at.start - count).max(0),
                Edge::Session(_) if at.start == 0 => 0,
                Edge::Session(gap) => gap.start(tree, at.start - 1, 0)?,
                Edge::Groups(count) => {
                    let mut start = with_key(tree, key, at.start)?.start;
                    for _ in 0..*count {
                        if start == 0 {
                            break;
                        }
                        start = peers(tree, start - 1)?.start;
                    }
                    start
                }
                Edge::Value(distance) => {
                    let cut = &mut Cut::default();
                    search(tree, at.start, |record| {
                        distance.cut(row_of(record), Side::End, cut).is_ok() && !cut.is_after(key)
                    })?
                }
            });
        }
        for edge in &self.back {
            affected.end = affected.end.max(match edge {
                Edge::Unbounded => tree.len(),
                Edge::Rows(count) => at.end.saturating_add(*count).min(tree.len()),
                Edge::Session(_) if at.end == tree.len() => at.end,
                Edge::Session(gap) => gap.end(tree, at.end)?,
                Edge::Groups(count) => {
                    let mut end = with_key(tree, key, at.end)?.end;
                    for _ in 0..*count {
                        if end == tree.len() {
                            break;
                        }
                        end = peers(tree, end)?.end;
                    }
                    end
                }
                Edge::Value(distance) => {
                    let cut = &mut Cut::default();
                    search(tree, at.end, |record| {
                        distance.cut(row_of(record), Side::Start, cut).is_err()
                            || !cut.is_after(key)
                    })?
                }
            });
        }
        Ok(affected)
    }
}
