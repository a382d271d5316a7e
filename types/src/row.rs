//! Packed rows: each datum is a tag byte and its payload, end to end.
//!
//! A row has no header, so joining two rows is joining their bytes, and a projection copies byte
//! ranges. The bytes are stored on disk, so a tag never changes its meaning. Their order is *not*
//! SQL's order. Readers are given only bytes that [`push`] made, and panic on any others.

use serde::{Deserialize, Serialize};

use crate::{Datum, Interval, NamedOid, Result, varint};

/// The whole packed form of NULL.
pub const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT_1: u8 = 3;
const INT_2: u8 = 4;
const INT_4: u8 = 5;
const INT_8: u8 = 6;
const FLOAT4: u8 = 7;
const FLOAT8: u8 = 8;
const DATE: u8 = 9;
const TIME: u8 = 10;
const TIMESTAMP: u8 = 11;
const TIMESTAMPTZ: u8 = 12;
const INTERVAL: u8 = 13;
const UUID: u8 = 14;
// From this tag on, the payload has its length before it.
pub(crate) const NUMERIC: u8 = 32;
const TEXT: u8 = 33;
const BYTEA: u8 = 34;
const JSONB: u8 = 35;
const LIST_REF: u8 = 36;
pub(crate) const CHAR: u8 = 37;
const JSON: u8 = 38;
const ARRAY: u8 = 39;
const STRUCT: u8 = 40;
const REG: u8 = 41;

/// The size of the payload of each fixed-size tag.
const PAYLOAD_BYTES: [u8; 15] = [0, 0, 0, 1, 2, 4, 8, 4, 8, 4, 8, 8, 8, 16, 16];

/// Appends a datum to a row.
#[inline]
pub fn push(row: &mut Vec<u8>, datum: Datum<'_>) {
    match datum {
        Datum::Null => row.push(NULL),
        Datum::Bool(value) => row.push(if value { TRUE } else { FALSE }),
        Datum::Int(value) => push_int(row, value),
        Datum::Float4(value) => push_fixed(row, FLOAT4, value.to_le_bytes()),
        Datum::Float8(value) => push_fixed(row, FLOAT8, value.to_le_bytes()),
        Datum::Date(days) => push_fixed(row, DATE, days.to_le_bytes()),
        Datum::Time(micros) => push_fixed(row, TIME, micros.to_le_bytes()),
        Datum::Timestamp(micros) => push_fixed(row, TIMESTAMP, micros.to_le_bytes()),
        Datum::Timestamptz(micros) => push_fixed(row, TIMESTAMPTZ, micros.to_le_bytes()),
        Datum::Interval(interval) => {
            push_fixed(row, INTERVAL, interval.months.to_le_bytes());
            row.extend_from_slice(&interval.days.to_le_bytes());
            row.extend_from_slice(&interval.micros.to_le_bytes());
        }
        Datum::Uuid(bytes) => push_fixed(row, UUID, bytes),
        Datum::Numeric(bytes) => push_bytes(row, NUMERIC, bytes),
        Datum::Text(bytes) => push_bytes(row, TEXT, bytes),
        Datum::Bytea(bytes) => push_bytes(row, BYTEA, bytes),
        Datum::Jsonb(bytes) => push_bytes(row, JSONB, bytes),
        Datum::Char(bytes) => push_bytes(row, CHAR, bytes),
        Datum::Json(bytes) => push_bytes(row, JSON, bytes),
        Datum::Array(bytes) => push_bytes(row, ARRAY, bytes),
        Datum::Struct(bytes) => push_bytes(row, STRUCT, bytes),
        Datum::Reg(NamedOid(bytes)) => push_bytes(row, REG, bytes),
        Datum::ListRef(bytes) => push_bytes(row, LIST_REF, bytes),
    }
}

/// Appends the array of the elements that `write` appends. An error appends nothing.
pub fn push_array(row: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    push_built(row, ARRAY, write)
}

/// Appends the struct of the fields that `write` appends. An error appends nothing.
pub fn push_struct(
    row: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    push_built(row, STRUCT, write)
}

pub(crate) fn push_built(
    row: &mut Vec<u8>,
    tag: u8,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let start = row.len();
    write(row).inspect_err(|_| row.truncate(start))?;
    let length = row.len() - start;
    row.push(tag);
    varint::put(row, length as u64);
    row[start..].rotate_left(length);
    Ok(())
}

/// As [`push`] of a [`Datum::Text`]. These few are small enough to be inlined into a decoder.
#[inline]
pub fn push_text(row: &mut Vec<u8>, text: &[u8]) {
    push_bytes(row, TEXT, text);
}

/// As [`push`] of a [`Datum::Timestamp`].
#[inline]
pub fn push_timestamp(row: &mut Vec<u8>, micros: i64) {
    push_fixed(row, TIMESTAMP, micros.to_le_bytes());
}

/// As [`push`] of a [`Datum::Int`].
#[inline]
pub fn push_int(row: &mut Vec<u8>, value: i64) {
    if let Ok(value) = i8::try_from(value) {
        push_fixed(row, INT_1, value.to_le_bytes());
    } else if let Ok(value) = i16::try_from(value) {
        push_fixed(row, INT_2, value.to_le_bytes());
    } else if let Ok(value) = i32::try_from(value) {
        push_fixed(row, INT_4, value.to_le_bytes());
    } else {
        push_fixed(row, INT_8, value.to_le_bytes());
    }
}

#[inline]
fn push_fixed<const N: usize>(row: &mut Vec<u8>, tag: u8, payload: [u8; N]) {
    row.push(tag);
    row.extend_from_slice(&payload);
}

#[inline]
fn push_bytes(row: &mut Vec<u8>, tag: u8, payload: &[u8]) {
    row.push(tag);
    varint::put_bytes(row, payload);
}

/// Takes the first datum off the front of `row`.
// A call would write the datum in parts, and its caller stall on copying it whole, which takes twice
// as long as all the rest.
#[inline(always)]
pub fn take<'a>(row: &mut &'a [u8]) -> Datum<'a> {
    let [tag] = take_fixed(row);
    match tag {
        NULL => Datum::Null,
        FALSE => Datum::Bool(false),
        TRUE => Datum::Bool(true),
        INT_1 => Datum::Int(i8::from_le_bytes(take_fixed(row)).into()),
        INT_2 => Datum::Int(i16::from_le_bytes(take_fixed(row)).into()),
        INT_4 => Datum::Int(i32::from_le_bytes(take_fixed(row)).into()),
        INT_8 => Datum::Int(i64::from_le_bytes(take_fixed(row))),
        FLOAT4 => Datum::Float4(f32::from_le_bytes(take_fixed(row))),
        FLOAT8 => Datum::Float8(f64::from_le_bytes(take_fixed(row))),
        DATE => Datum::Date(i32::from_le_bytes(take_fixed(row))),
        TIME => Datum::Time(i64::from_le_bytes(take_fixed(row))),
        TIMESTAMP => Datum::Timestamp(i64::from_le_bytes(take_fixed(row))),
        TIMESTAMPTZ => Datum::Timestamptz(i64::from_le_bytes(take_fixed(row))),
        INTERVAL => Datum::Interval(Interval {
            months: i32::from_le_bytes(take_fixed(row)),
            days: i32::from_le_bytes(take_fixed(row)),
            micros: i64::from_le_bytes(take_fixed(row)),
        }),
        UUID => Datum::Uuid(take_fixed(row)),
        NUMERIC => Datum::Numeric(varint::take_bytes(row)),
        TEXT => Datum::Text(varint::take_bytes(row)),
        BYTEA => Datum::Bytea(varint::take_bytes(row)),
        JSONB => Datum::Jsonb(varint::take_bytes(row)),
        CHAR => Datum::Char(varint::take_bytes(row)),
        JSON => Datum::Json(varint::take_bytes(row)),
        ARRAY => Datum::Array(varint::take_bytes(row)),
        STRUCT => Datum::Struct(varint::take_bytes(row)),
        REG => Datum::Reg(NamedOid(varint::take_bytes(row))),
        LIST_REF => Datum::ListRef(varint::take_bytes(row)),
        _ => unreachable!("a packed row has only the tags that `push` writes"),
    }
}

#[inline]
fn take_fixed<const N: usize>(row: &mut &[u8]) -> [u8; N] {
    let (payload, rest) = row.split_first_chunk().expect("a packed row holds whole datums");
    *row = rest;
    *payload
}

/// Takes the first datum off the front of `row`, still packed: a row of one column.
#[inline]
pub fn take_packed<'a>(row: &mut &'a [u8]) -> &'a [u8] {
    let (whole, tag) = (*row, row[0]);
    if tag < NUMERIC {
        *row = &row[1 + usize::from(PAYLOAD_BYTES[usize::from(tag)])..];
    } else {
        *row = &row[1..];
        varint::take_bytes(row);
    }
    &whole[..whole.len() - row.len()]
}

/// The datums of a row, in order.
#[inline]
pub fn datums(mut row: &[u8]) -> impl Iterator<Item = Datum<'_>> {
    std::iter::from_fn(move || (!row.is_empty()).then(|| take(&mut row)))
}

/// Takes the first value that is not an array off the front of an array's elements, entering any
/// arrays on the way.
#[inline]
pub fn take_leaf<'a>(elements: &mut &'a [u8]) -> Option<Datum<'a>> {
    // An inner array's elements directly follow its length, and its siblings follow them.
    while *elements.first()? == ARRAY {
        *elements = &elements[1..];
        varint::take(elements);
    }
    Some(take(elements))
}

/// The values within all the dimensions of an array, in order.
#[inline]
pub fn leaves(mut elements: &[u8]) -> impl Iterator<Item = Datum<'_>> {
    std::iter::from_fn(move || take_leaf(&mut elements))
}

/// The length of an array, of its first element if that is an array, and so on, while not zero.
pub fn lengths(mut elements: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let mut all = datums(elements);
        elements = if let Datum::Array(inner) = all.next()? { inner } else { &[] };
        Some(1 + all.count())
    })
}

/// Splits a row after its first `columns` columns.
#[inline]
pub fn split_at(row: &[u8], columns: usize) -> (&[u8], &[u8]) {
    let mut rest = row;
    for _ in 0..columns {
        take_packed(&mut rest);
    }
    row.split_at(row.len() - rest.len())
}

/// One column of a row.
#[inline]
pub fn datum(row: &[u8], column: usize) -> Datum<'_> {
    take(&mut split_at(row, column).1)
}

/// A packed row that owns its bytes, for constants and parameters. Bulk data is in batches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Row(pub Vec<u8>);

impl Row {
    /// Packs the datums.
    pub fn pack<'a>(datums: impl IntoIterator<Item = Datum<'a>>) -> Row {
        let mut row = Vec::new();
        datums.into_iter().for_each(|datum| push(&mut row, datum));
        Row(row)
    }
}

impl std::ops::Deref for Row {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
