//! What an expression of the clock will never be below.
//!
//! A month ago, or a local day ago, steps back a little now and then. Read far enough behind the
//! clock, and at moments that are as far apart, it does not.

use freshet_expr::{Comparison, Expr};
use freshet_types::DataType::{Date, Interval as Span, Timestamp, Timestamptz};
use freshet_types::datetime::{MICROS_PER_DAY, TimeZone};
use freshet_types::{Datum, Interval};

use super::monotone;
use crate::{DynamicFilter, Watermark};

/// More than a change of a zone's offset, and than the length of a month, can set a time back.
const ZONE_SLACK: i64 = MICROS_PER_DAY / 8;
const MONTH_SLACK: i64 = 4 * MICROS_PER_DAY;

/// A watermark for an expression whose column 0 is the clock.
pub(crate) fn clock_floor(expr: &Expr) -> Option<Watermark> {
    monotone::watermark(expr, &[Some(Watermark::Clock)]).or_else(|| {
        let micros = slack(expr)?;
        let stride = Expr::constant(Datum::Interval(Interval { months: 0, days: 0, micros }), Span);
        let origin = Expr::constant(Datum::Timestamptz(0), Timestamptz);
        let arguments = vec![stride, Expr::column(0, Timestamptz), origin];
        let mut map = expr.clone();
        map.substitute_columns(&[Expr::function("date_bin", arguments, &TimeZone::UTC).ok()?]);
        Some(Watermark::Map(Box::new(Watermark::Clock.shift(-micros)), map))
    })
}

/// How far apart two readings of the clock must be for the later to give no less.
fn slack(expr: &Expr) -> Option<i64> {
    if !matches!(expr.data_type(), Date | Timestamp | Timestamptz) {
        return None;
    }
    let (operand, has_months) = match expr {
        Expr::Column { .. } => return Some(0),
        Expr::Cast { input, .. } => (&**input, false),
        Expr::Call { function, arguments, .. } => {
            let mut variable = (0..).zip(arguments).filter(|(_, it)| it.as_constant().is_none());
            let (position, operand) = variable.next().filter(|_| variable.next().is_none())?;
            let follows = matches!(
                (function.name(), position),
                ("+" | "timezone", _) | ("-" | "fit_precision", 0) | ("date_trunc" | "date_bin", 1)
            );
            let mut constants = arguments.iter().filter_map(Expr::as_constant);
            let has_months =
                constants.any(|by| matches!(by, Datum::Interval(by) if by.months != 0));
            follows.then_some((operand, has_months))?
        }
        _ => return None,
    };
    Some(slack(operand)? + if has_months { MONTH_SLACK } else { ZONE_SLACK })
}

/// The watermarks of a filter on the clock, which changes no row below its floor by itself.
pub(super) fn of_filter(filter: &DynamicFilter) -> Vec<Option<Watermark>> {
    let mut marks = vec![None; filter.column + 1];
    marks[filter.column] = filter.floor().and_then(|floor| match filter.comparison {
        Comparison::Greater | Comparison::GreaterOrEqual => Some(floor),
        Comparison::Less | Comparison::LessOrEqual => {
            Watermark::least([floor, filter.input.watermarks().swap_remove(filter.column)?])
        }
    });
    marks
}
