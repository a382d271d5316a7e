//! Keys: bytes that sort as their values do in SQL.
//!
//! Two datums of one type have equal keys exactly when SQL says they are not distinct, and no key
//! is a prefix of another, so the keys of several columns are simply joined. Text is in the C
//! collation. The bytes are stored on disk and never decoded.
//!
//! A key opens with a byte strictly between the two that stand for NULL, which stays true when
//! it is inverted for descending order.

use std::cmp::Ordering;

use smallvec::SmallVec;

use crate::jsonb::{self, Kind, Token};
use crate::{Datum, Interval, Numeric, datetime, row, text};

const NULL_FIRST: u8 = 0x00;
const NULL_LAST: u8 = 0xff;
/// Opens a value whose own first byte could be anything.
const PRESENT: u8 = 0x01;
/// Closes a run of bytes or digits, and sorts before any that could continue it.
const END: u8 = 0x00;
/// An integer opens with this plus its length, or with the inverse of that if it is negative.
const INTEGER: u8 = 0x80;

#[repr(u8)]
enum NumberClass {
    NegativeInfinity = 1,
    Negative,
    Zero,
    Positive,
    Infinity,
    NaN,
}

#[repr(u8)]
enum JsonClass {
    /// PostgreSQL sorts a document that is just `[]` before all others.
    EmptyDocument = 1,
    Null,
    String,
    Number,
    False,
    True,
    Array,
    Object,
}

/// Appends a datum's key: ascending, with NULL last.
#[inline]
pub fn push(out: &mut Vec<u8>, datum: Datum<'_>) {
    match datum {
        Datum::Null => out.push(NULL_LAST),
        Datum::Bool(value) => push_integer(out, value.into()),
        Datum::Int(value)
        | Datum::Time(value)
        | Datum::Timestamp(value)
        | Datum::Timestamptz(value) => push_integer(out, value),
        Datum::Date(days) => push_integer(out, days.into()),
        Datum::Reg(named) => push_integer(out, named.oid().into()),
        Datum::Float4(value) => push_fixed(out, &float_rank(value.into()).to_be_bytes()),
        Datum::Float8(value) => push_fixed(out, &float_rank(value).to_be_bytes()),
        Datum::Numeric(packed) => push_numeric(out, &Numeric::unpack(packed)),
        Datum::Char(text) => push(out, Datum::Text(text::unpadded(text))),
        Datum::Array(items) | Datum::Struct(items) => {
            out.push(PRESENT);
            row::datums(items).for_each(|item| push(out, item));
            out.push(END);
        }
        Datum::Text(text) | Datum::Json(text) => {
            push_fixed(out, text);
            out.push(END);
        }
        Datum::Bytea(bytes) | Datum::ListRef(bytes) => push_bytes(out, bytes),
        Datum::Interval(interval) => push_interval(out, interval),
        Datum::Uuid(bytes) => push_fixed(out, &bytes),
        Datum::Jsonb(document) => push_jsonb(out, document),
    }
}

/// Appends a datum's key for one term of an ORDER BY.
#[inline]
pub fn push_ordered(out: &mut Vec<u8>, datum: Datum<'_>, descending: bool, nulls_first: bool) {
    if datum.is_null() {
        return out.push(if nulls_first { NULL_FIRST } else { NULL_LAST });
    }
    let start = out.len();
    push(out, datum);
    if descending {
        invert(&mut out[start..]);
    }
}

/// Appends the keys of these columns of a packed row. Columns in ascending order cost one walk.
#[inline]
pub fn push_columns(out: &mut Vec<u8>, row: &[u8], columns: &[usize]) {
    let (mut rest, mut next) = (row, 0);
    for &column in columns {
        if column < next {
            (rest, next) = (row, 0);
        }
        rest = row::split_at(rest, column - next).1;
        push(out, row::take(&mut rest));
        next = column + 1;
    }
}

/// Orders two datums of one type as their keys from [`push`] are ordered.
#[inline]
pub fn compare(a: Datum<'_>, b: Datum<'_>) -> Ordering {
    match (a, b) {
        (Datum::Int(a), Datum::Int(b))
        | (Datum::Time(a), Datum::Time(b))
        | (Datum::Timestamp(a), Datum::Timestamp(b))
        | (Datum::Timestamptz(a), Datum::Timestamptz(b)) => a.cmp(&b),
        (Datum::Text(a), Datum::Text(b)) | (Datum::Bytea(a), Datum::Bytea(b)) => a.cmp(b),
        _ => compare_others(a, b),
    }
}

fn compare_others(a: Datum<'_>, b: Datum<'_>) -> Ordering {
    match (a, b) {
        (Datum::Null, _) | (_, Datum::Null) => a.is_null().cmp(&b.is_null()),
        (Datum::Bool(a), Datum::Bool(b)) => a.cmp(&b),
        (Datum::Date(a), Datum::Date(b)) => a.cmp(&b),
        (Datum::Float4(a), Datum::Float4(b)) => float_rank(a.into()).cmp(&float_rank(b.into())),
        (Datum::Float8(a), Datum::Float8(b)) => float_rank(a).cmp(&float_rank(b)),
        (Datum::Numeric(a), Datum::Numeric(b)) => Numeric::compare_packed(a, b),
        (Datum::Interval(a), Datum::Interval(b)) => a.span_micros().cmp(&b.span_micros()),
        (Datum::Uuid(a), Datum::Uuid(b)) => a.cmp(&b),
        (Datum::Char(a), Datum::Char(b)) => text::unpadded(a).cmp(text::unpadded(b)),
        (Datum::Array(a), Datum::Array(b)) | (Datum::Struct(a), Datum::Struct(b)) => {
            compare_items(a, b)
        }
        (Datum::Jsonb(a), Datum::Jsonb(b)) if a == b => Ordering::Equal,
        // Documents order by their sizes first, which takes the same walk as making their keys.
        _ => {
            let mut keys = Vec::new();
            push(&mut keys, a);
            let middle = keys.len();
            push(&mut keys, b);
            keys[..middle].cmp(&keys[middle..])
        }
    }
}

/// The first items that differ decide, and otherwise the shorter list comes first.
fn compare_items(mut a: &[u8], mut b: &[u8]) -> Ordering {
    while !a.is_empty() && !b.is_empty() {
        let order = compare(row::take(&mut a), row::take(&mut b));
        if order.is_ne() {
            return order;
        }
    }
    a.len().cmp(&b.len())
}

#[inline]
fn push_integer(out: &mut Vec<u8>, value: i64) {
    let sign = value >> 63;
    let length = (i64::BITS - (value ^ sign).leading_zeros()).div_ceil(8);
    let end = out.len() + 1 + length as usize;
    // Writing a fixed size and cutting it back is cheaper than a copy of variable length.
    let mut bytes = [(INTEGER + length as u8) ^ sign as u8; 9];
    bytes[1..].copy_from_slice(&value.wrapping_shl(i64::BITS - 8 * length).to_be_bytes());
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

#[inline]
fn push_fixed(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(PRESENT);
    out.extend_from_slice(bytes);
}

fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    const ESCAPE: u8 = END + 1;
    out.push(PRESENT);
    for &byte in bytes {
        if byte <= ESCAPE {
            out.push(ESCAPE);
        }
        out.push(byte);
    }
    out.push(END);
}

fn push_interval(out: &mut Vec<u8>, interval: Interval) {
    let (span, day) = (interval.span_micros(), i128::from(datetime::MICROS_PER_DAY));
    push_integer(out, span.div_euclid(day) as i64);
    push_integer(out, span.rem_euclid(day) as i64);
}

/// A float's place in SQL's order, where the zeros are one value and NaN is the greatest.
#[inline]
fn float_rank(value: f64) -> u64 {
    if value.is_nan() {
        u64::MAX
    } else if value < 0.0 {
        !value.to_bits()
    } else {
        value.to_bits() | 1 << 63
    }
}

fn push_numeric(out: &mut Vec<u8>, value: &Numeric) {
    if value.is_finite() {
        value.with_digits(|digits| {
            let whole_digits = digits.len() as i64 - i64::from(value.scale());
            push_decimal(out, value.is_negative(), whole_digits, digits);
        });
    } else if value.is_nan() {
        out.push(NumberClass::NaN as u8);
    } else if value.is_negative() {
        out.push(NumberClass::NegativeInfinity as u8);
    } else {
        out.push(NumberClass::Infinity as u8);
    }
}

/// Appends the position of the point and then the significant digits, two to a byte. `text` is
/// digits, of which `whole_digits` precede the point, and may show that point.
fn push_decimal(out: &mut Vec<u8>, negative: bool, whole_digits: i64, text: &[u8]) {
    let significant = |byte: &u8| matches!(byte, b'1'..=b'9');
    let (Some(first), Some(last)) =
        (text.iter().position(significant), text.iter().rposition(significant))
    else {
        return out.push(NumberClass::Zero as u8);
    };
    out.push(if negative { NumberClass::Negative } else { NumberClass::Positive } as u8);
    let start = out.len();
    let leading_zeros = text[..first].iter().filter(|&&byte| byte == b'0').count();
    push_integer(out, whole_digits - leading_zeros as i64);
    let mut digits = text[first..=last].iter().filter_map(|byte| byte.checked_sub(b'0'));
    while let Some(tens) = digits.next() {
        out.push(END + 1 + tens * 10 + digits.next().unwrap_or(0));
    }
    out.push(END);
    if negative {
        invert(&mut out[start..]);
    }
}

/// A container is its class, the number of its items, and then those items in stored order.
fn push_jsonb(out: &mut Vec<u8>, document: &[u8]) {
    if document == b"[]" {
        return out.push(JsonClass::EmptyDocument as u8);
    }
    // For each open container: where its count goes, and the count so far.
    let mut open = SmallVec::<[(usize, u32); 16]>::new();
    for token in jsonb::tokens(document) {
        if token != Token::Close
            && let Some((_, count)) = open.last_mut()
        {
            *count += 1;
        }
        match token {
            Token::Open(kind) => {
                out.push(
                    if kind == Kind::Array { JsonClass::Array } else { JsonClass::Object } as u8
                );
                open.push((out.len(), 0));
                out.extend_from_slice(&[0; 4]);
            }
            Token::Close => {
                if let Some((at, count)) = open.pop() {
                    out[at..at + 4].copy_from_slice(&count.to_be_bytes());
                }
            }
            Token::Scalar(scalar) => push_json_scalar(out, scalar),
        }
    }
}

fn push_json_scalar(out: &mut Vec<u8>, scalar: &[u8]) {
    match scalar {
        b"null" => out.push(JsonClass::Null as u8),
        b"false" => out.push(JsonClass::False as u8),
        b"true" => out.push(JsonClass::True as u8),
        [b'"', ..] => {
            out.push(JsonClass::String as u8);
            out.extend(jsonb::string_bytes(scalar));
            out.push(END);
        }
        _ => {
            out.push(JsonClass::Number as u8);
            let digits = scalar.strip_prefix(b"-").unwrap_or(scalar);
            let whole_digits = digits.iter().take_while(|&&byte| byte != b'.').count();
            push_decimal(out, digits.len() < scalar.len(), whole_digits as i64, digits);
        }
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}
