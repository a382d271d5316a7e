//! Sessions: runs of rows in which each is a peer of the one before, or less than a gap after it.

use freshet_plan::SortKey;
use freshet_types::datetime::TimeZone;
use freshet_types::{Datum, Result};

use super::distance::{Cut, Distance};
use super::frame::Side;
use crate::operators::ordered::record::{order_key, row_of};
use crate::operators::ordered::sequence::{Position, Sequence};

/// The pause that ends a session.
#[derive(Clone)]
pub struct Gap(Distance);

impl Gap {
    pub fn new(length: Datum, order: SortKey, zone: TimeZone) -> Gap {
        Gap(Distance::new(length, true, order, zone))
    }

    /// Sets `cut` to where a session ends if `record` is its last.
    pub fn limit(&self, record: &[u8], cut: &mut Cut) -> Result<()> {
        self.0.cut(row_of(record), Side::Start, cut)?;
        cut.pass(order_key(record));
        Ok(())
    }

    /// The first position of the session of the row at `position`, or `least` if that is later.
    pub fn start(
        &self,
        rows: &mut dyn Sequence,
        mut position: Position,
        least: Position,
    ) -> Result<Position> {
        let cut = &mut Cut::default();
        while position > least && self.continues(rows, position, cut)? {
            position -= 1;
        }
        Ok(position)
    }

    /// The position after the session of the row at `position`.
    pub fn end(&self, rows: &mut dyn Sequence, position: Position) -> Result<Position> {
        let (cut, mut end) = (&mut Cut::default(), position + 1);
        while end < rows.len() && self.continues(rows, end, cut)? {
            end += 1;
        }
        Ok(end)
    }

    /// Whether the row at `position` is in the session of the one before. A row that has no limit
    /// ends its session, and its own calls fail.
    fn continues(
        &self,
        rows: &mut dyn Sequence,
        position: Position,
        cut: &mut Cut,
    ) -> Result<bool> {
        let has_limit = self.limit(rows.get(position - 1)?, cut).is_ok();
        Ok(has_limit && cut.is_after(order_key(rows.get(position)?)))
    }
}
