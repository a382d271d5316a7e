//! The frame of a window.

use freshet_expr::{Coercion, Expr, can_cast};
use freshet_plan::{Frame, FrameBound, FrameExclusion, FrameUnits};
use freshet_types::{DataType, Result, error};
use sqlparser::ast::{self, WindowFrameBound, WindowFrameUnits};

use crate::bind::Binder;
use crate::bind::expression::Site;
use crate::bind::locate::WindowText;
use crate::bind::scope::Scope;

const RANGE_OFFSET: &str = "RANGE with offset PRECEDING/FOLLOWING";

impl<'a> Binder<'a> {
    /// From the start of the partition to the last peer of the current row.
    pub(super) fn default_frame(&self) -> Frame {
        Frame {
            units: FrameUnits::Range,
            start: FrameBound::UnboundedPreceding,
            end: FrameBound::CurrentRow,
            exclusion: FrameExclusion::NoOthers,
            zone: self.zone().clone(),
        }
    }

    /// `keys` are the types of the window's order.
    pub(super) fn frame(
        &mut self,
        written: &'a ast::WindowFrame,
        text: WindowText,
        keys: &[&DataType],
        scope: &Scope,
    ) -> Result<Frame> {
        if text.is_session {
            return self.session_frame(written, keys, scope);
        }
        let ast::WindowFrame { units, start_bound, end_bound } = written;
        let end_bound = end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        check_bounds(start_bound, end_bound, text)?;
        let (units, clause) = match units {
            WindowFrameUnits::Rows => (FrameUnits::Rows, "window ROWS"),
            WindowFrameUnits::Range => (FrameUnits::Range, "window RANGE"),
            WindowFrameUnits::Groups => (FrameUnits::Groups, "window GROUPS"),
        };
        if units == FrameUnits::Groups && keys.is_empty() {
            return Err(error!(WindowingError, "GROUPS mode requires an ORDER BY clause"));
        }
        let site = Site::new(scope, clause);
        let mut bound = |bound: &'a WindowFrameBound| -> Result<FrameBound> {
            Ok(match bound {
                WindowFrameBound::Preceding(None) => FrameBound::UnboundedPreceding,
                WindowFrameBound::Preceding(Some(offset)) => {
                    FrameBound::Preceding(self.frame_offset(offset, units, keys, &site)?)
                }
                WindowFrameBound::CurrentRow => FrameBound::CurrentRow,
                WindowFrameBound::Following(Some(offset)) => {
                    FrameBound::Following(self.frame_offset(offset, units, keys, &site)?)
                }
                WindowFrameBound::Following(None) => FrameBound::UnboundedFollowing,
            })
        };
        let (start, end) = (bound(start_bound)?, bound(end_bound)?);
        let exclusion = match text.exclusion {
            Some("row") => FrameExclusion::CurrentRow,
            Some("group") => FrameExclusion::Group,
            Some("ties") => FrameExclusion::Ties,
            _ => FrameExclusion::NoOthers,
        };
        Ok(Frame { units, start, end, exclusion, zone: self.zone().clone() })
    }

    fn session_frame(
        &mut self,
        written: &'a ast::WindowFrame,
        keys: &[&DataType],
        scope: &Scope,
    ) -> Result<Frame> {
        let (WindowFrameBound::Preceding(Some(gap)), None) =
            (&written.start_bound, &written.end_bound)
        else {
            return Err(error!(SyntaxError, "SESSION WITH GAP must be followed by one value"));
        };
        let units = FrameUnits::Session;
        let gap = self.frame_offset(gap, units, keys, &Site::new(scope, "window SESSION"))?;
        let (start, end) = (FrameBound::Preceding(gap.clone()), FrameBound::Following(gap));
        Ok(Frame { units, start, end, ..self.default_frame() })
    }

    fn frame_offset(
        &mut self,
        written: &'a ast::Expr,
        units: FrameUnits,
        keys: &[&DataType],
        site: &Site,
    ) -> Result<Expr> {
        let start = self.locate.start(written);
        let construct = site.clause.trim_start_matches("window ");
        let operand = self.operand(written, site)?;
        let offset = if matches!(units, FrameUnits::Range | FrameUnits::Session) {
            let frame = if units == FrameUnits::Range { RANGE_OFFSET } else { "SESSION WITH GAP" };
            let [key] = keys else {
                return Err(error!(WindowingError, "{frame} requires exactly one ORDER BY column"));
            };
            let wanted = distance(frame, key, self.type_of(&operand)).map_err(|e| e.at(start))?;
            self.coerce(operand, &wanted, Coercion::Implicit)?
        } else {
            self.argument_of(construct, operand, &DataType::Int8)?
        };
        if !offset.columns().is_empty() {
            let message = format!("argument of {construct} must not contain variables");
            return Err(error!(InvalidColumnReference, "{message}").at(start));
        }
        Ok(offset)
    }
}

/// The type of a distance between values of type `key`, to which `given` must convert.
fn distance(frame: &str, key: &DataType, given: Option<DataType>) -> Result<DataType> {
    use DataType::*;
    let refused = format!("{frame} is not supported for column type {key}");
    let wanted = match key {
        Int2 | Int4 | Int8 => Int8,
        Float4 | Float8 => Float8,
        Numeric => Numeric,
        Date | Time | Timestamp | Timestamptz | Interval => Interval,
        _ => return Err(error!(FeatureNotSupported, "{refused}")),
    };
    match given {
        Some(given) if !can_cast(&given, &wanted, Coercion::Implicit) => {
            Err(error!(FeatureNotSupported, "{refused} and offset type {given}")
                .with_hint("Cast the offset value to an appropriate type."))
        }
        _ => Ok(wanted),
    }
}

fn check_bounds(start: &WindowFrameBound, end: &WindowFrameBound, text: WindowText) -> Result<()> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let problem = match (start, end) {
        (Following(None), _) => "frame start cannot be UNBOUNDED FOLLOWING",
        (_, Preceding(None)) => "frame end cannot be UNBOUNDED PRECEDING",
        (CurrentRow, Preceding(_)) => "frame starting from current row cannot have preceding rows",
        (Following(_), Preceding(_) | CurrentRow) => {
            "frame starting from following row cannot have preceding rows"
        }
        _ => return Ok(()),
    };
    Err(error!(WindowingError, "{problem}").at(text.bounds[usize::from(*start != Following(None))]))
}
