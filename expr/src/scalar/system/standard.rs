//! The functions in `information_schema`, on which clients build views of their own.

use freshet_types::DataType::{self, *};
use freshet_types::Datum;

use crate::function::{Parameter, Table};
use crate::kernel::Value;
use crate::scalar::fit_integer;

/// What PostgreSQL adds to the modifier of a type of variable length.
const HEADER_BYTES: i64 = 4;

/// A measure of a type with a modifier, which is -1 if there is none.
type Measure = fn(DataType, i64) -> Option<i64>;

pub(super) fn register(table: &mut Table) {
    let measures: [(_, Measure); 6] = [
        ("information_schema._pg_char_max_length", max_length),
        ("information_schema._pg_char_octet_length", octet_length),
        ("information_schema._pg_numeric_precision", precision),
        ("information_schema._pg_numeric_precision_radix", radix),
        ("information_schema._pg_numeric_scale", scale),
        ("information_schema._pg_datetime_precision", datetime_precision),
    ];
    for (name, measure) in measures {
        table.add(name, [Oid, Int4], Int4, move |a, _| {
            let found = DataType::from_oid(a[0].oid()).and_then(|t| measure(t, a[1].int()));
            let Some(found) = found else { return Ok(Datum::Null) };
            fit_integer(found, &Int4)
        });
    }
    let columns = [("x", Parameter::Element), ("n", Int4.into())];
    table.add_set(
        "information_schema._pg_expandarray",
        [Parameter::Array],
        columns,
        |a, _, rows| {
            a[0].elements().zip(1..).for_each(|(x, n)| rows.push_datums([x, Datum::Int(n)], 1));
            Ok(())
        },
    );
}

fn max_length(data_type: DataType, modifier: i64) -> Option<i64> {
    (matches!(data_type, Char | Varchar) && modifier != -1).then_some(modifier - HEADER_BYTES)
}

fn octet_length(data_type: DataType, modifier: i64) -> Option<i64> {
    match data_type {
        Text | Char | Varchar if modifier == -1 => Some(1 << 30),
        _ => max_length(data_type, modifier).map(|length| length * char::MAX.len_utf8() as i64),
    }
}

fn precision(data_type: DataType, modifier: i64) -> Option<i64> {
    match data_type {
        Int2 | Int4 | Int8 => Some(i64::from(data_type.size()) * 8),
        Float4 => Some(f32::MANTISSA_DIGITS.into()),
        Float8 => Some(f64::MANTISSA_DIGITS.into()),
        Numeric if modifier != -1 => Some((modifier - HEADER_BYTES) >> 16 & 0xffff),
        _ => None,
    }
}

fn radix(data_type: DataType, _: i64) -> Option<i64> {
    match data_type {
        Int2 | Int4 | Int8 | Float4 | Float8 => Some(2),
        Numeric => Some(10),
        _ => None,
    }
}

fn scale(data_type: DataType, modifier: i64) -> Option<i64> {
    match data_type {
        Int2 | Int4 | Int8 => Some(0),
        Numeric if modifier != -1 => Some((modifier - HEADER_BYTES) & 0xffff),
        _ => None,
    }
}

fn datetime_precision(data_type: DataType, modifier: i64) -> Option<i64> {
    match data_type {
        Date => Some(0),
        Time | Timestamp | Timestamptz | Interval if modifier < 0 => Some(6),
        Time | Timestamp | Timestamptz => Some(modifier),
        Interval => Some(if modifier & 0xffff == 0xffff { 6 } else { modifier & 0xffff }),
        _ => None,
    }
}
