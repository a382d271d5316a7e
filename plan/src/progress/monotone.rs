//! Which expressions never decrease as their one column rises, and so carry its watermark.
//!
//! Local time runs backwards when summer time ends, so nothing that reads a zone qualifies unless
//! the zone's offset is fixed. Nor does adding months to a timestamp: a month after January 30 at
//! noon is later than a month after January 31 at dawn.

use freshet_expr::Expr;
use freshet_types::DataType::{Date, Float8, Int2, Int4, Int8, Timestamp, Timestamptz};
use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Datum};

use crate::Watermark;

/// The watermark of `expr`, given those of the columns.
pub(super) fn watermark(expr: &Expr, columns: &[Option<Watermark>]) -> Option<Watermark> {
    if let Expr::Coalesce(operands) = expr {
        let all: Option<Vec<_>> = operands.iter().map(|it| watermark(it, columns)).collect();
        return Watermark::least(all?);
    }
    let mut operand = expr;
    while operand.as_column().is_none() {
        operand = rising_operand(operand)?;
    }
    let inner = columns[operand.as_column()?].clone()?;
    if expr.as_column().is_some() {
        return Some(inner);
    }
    let mut map = expr.clone();
    map.remap_columns(|_| 0);
    Watermark::suits(expr.data_type()).then(|| Watermark::Map(Box::new(inner), map))
}

/// The only operand that is not constant, if the result never falls as that rises.
fn rising_operand(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Cast { input, data_type, zone, .. } => {
            let keeps_order = matches!(
                (input.data_type(), data_type),
                (Int2 | Int4 | Int8, Int2 | Int4 | Int8 | Float8)
                    | (Date | Timestamp | Timestamptz, Date | Timestamp | Timestamptz)
            );
            (keeps_order && is_fixed(zone.as_ref())).then_some(input)
        }
        Expr::Call { function, arguments, data_type, zone, .. } => {
            let mut variable = (0..).zip(arguments).filter(|(_, it)| it.as_constant().is_none());
            let (position, operand) = variable.next()?;
            let (operand_type, is_fixed) = (operand.data_type(), is_fixed(zone.as_ref()));
            if variable.next().is_some() || !is_ordered(operand_type) || !is_ordered(data_type) {
                return None;
            }
            let constant = arguments.iter().find_map(Expr::as_constant);
            let rises = match (function.name(), position, arguments.len(), constant) {
                ("+", _, 2, Some(Datum::Interval(by))) | ("-", 0, 2, Some(Datum::Interval(by))) => {
                    (by.months == 0 || *operand_type == Date) && (by.days == 0 || is_fixed)
                }
                ("+", _, 2, _) | ("-", 0, 2, _) => true,
                ("*", _, 2, Some(by)) | ("/", 0, 2, Some(by)) => is_positive(by),
                ("date_bin", 1, 3, _) | ("fit_precision" | "time_bucket", 0, ..) => true,
                ("to_timestamp", 0, 1, _) => true,
                ("date_trunc", 1, 2, _) | ("timezone", 0, 1, _) => is_fixed,
                ("timezone", 1, 2, Some(Datum::Text(zone))) => zone.eq_ignore_ascii_case(b"UTC"),
                ("timezone", 1, 2, Some(Datum::Interval(_))) => true,
                _ => false,
            };
            rises.then_some(operand)
        }
        _ => None,
    }
}

/// A double appears only on the way from a count of seconds to a timestamp.
fn is_ordered(data_type: &DataType) -> bool {
    Watermark::suits(data_type) || *data_type == Float8
}

fn is_positive(value: Datum<'_>) -> bool {
    match value {
        Datum::Int(value) => value > 0,
        Datum::Float8(value) => value > 0.0 && value.is_finite(),
        _ => false,
    }
}

/// Whether an expression reads no zone, or one that is sure never to change its offset.
pub(super) fn is_fixed(zone: Option<&TimeZone>) -> bool {
    zone.map(TimeZone::name).is_none_or(|name| {
        let is_offset = name.starts_with('<') && !name.contains(',');
        is_offset || matches!(name, "UTC" | "GMT") || name.starts_with("Etc/")
    })
}
