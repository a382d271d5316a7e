//! The binary forms of PostgreSQL's wire protocol.
//!
//! [`read`] trusts nothing: it yields only datums that the text form could also have given.

mod composite;

use crate::datetime::{self, MICROS_PER_DAY};
use crate::numeric::MAX_SCALE;
use crate::{Arena, DataType, Datum, Error, Interval, Numeric, Result, error, text};

/// The byte before the text of a jsonb or a jsonpath.
const VERSION: u8 = 1;

// A numeric is four 16-bit fields (count, weight, sign, scale) and then digits in base 10000.
const POSITIVE: u16 = 0x0000;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xc000;
const INFINITY: u16 = 0xd000;
const NEGATIVE_INFINITY: u16 = 0xf000;
/// PostgreSQL sends this scale with an infinity, and ignores it on receipt.
const INFINITY_SCALE: u16 = 32;

/// Reads a value of the type, which must fill `input`.
pub fn read<'a>(data_type: &DataType, mut input: &'a [u8], arena: &'a Arena) -> Result<Datum<'a>> {
    let rest = &mut input;
    let datum = match data_type {
        DataType::Bool => Datum::Bool(take(rest)? != [0]),
        DataType::Int2 => Datum::Int(i16::from_be_bytes(take(rest)?).into()),
        DataType::Int4 => Datum::Int(i32::from_be_bytes(take(rest)?).into()),
        DataType::Int8 => Datum::Int(i64::from_be_bytes(take(rest)?)),
        DataType::Float4 => Datum::Float4(f32::from_be_bytes(take(rest)?)),
        DataType::Float8 => Datum::Float8(f64::from_be_bytes(take(rest)?)),
        DataType::Numeric => take_numeric(rest)?.to_datum(arena),
        DataType::Text | DataType::Varchar | DataType::Char | DataType::Json => {
            return from_text(data_type, input, arena);
        }
        DataType::Bytea => return Ok(Datum::Bytea(input)),
        DataType::Date => match i32::from_be_bytes(take(rest)?) {
            days if datetime::is_infinite_date(days) => Datum::Date(days),
            days => Datum::Date(datetime::check_date(days.into())?),
        },
        DataType::Time => match i64::from_be_bytes(take(rest)?) {
            micros @ 0..=MICROS_PER_DAY => Datum::Time(micros),
            _ => return Err(error!(DatetimeFieldOverflow, "time out of range")),
        },
        DataType::Timestamp => Datum::Timestamp(take_timestamp(rest)?),
        DataType::Timestamptz => Datum::Timestamptz(take_timestamp(rest)?),
        DataType::Interval => Datum::Interval(Interval {
            micros: i64::from_be_bytes(take(rest)?),
            days: i32::from_be_bytes(take(rest)?),
            months: i32::from_be_bytes(take(rest)?),
        }),
        DataType::Uuid => Datum::Uuid(take(rest)?),
        DataType::Jsonb | DataType::JsonPath => {
            return match take(rest)? {
                [VERSION] => from_text(data_type, rest, arena),
                [n] => Err(invalid(format_args!("unsupported {data_type} version number {n}"))),
            };
        }
        DataType::Array(_) => composite::read_array(data_type, rest, arena)?,
        DataType::Struct(fields) => composite::read_struct(fields, rest, arena)?,
        DataType::Oid | DataType::Xid => Datum::Int(u32::from_be_bytes(take(rest)?).into()),
        DataType::Reg(_) => {
            let oid = u32::from_be_bytes(take(rest)?);
            Datum::reg(oid, &oid.to_string(), arena)
        }
        DataType::InternalChar => text::internal_char(u8::from_be_bytes(take(rest)?), arena),
        DataType::Int2Vector => composite::read_vector(DataType::Int2, rest, arena)?,
        DataType::OidVector => composite::read_vector(DataType::Oid, rest, arena)?,
        DataType::Name | DataType::NodeTree | DataType::AclItem | DataType::Void => {
            return from_text(data_type, input, arena);
        }
    };
    if input.is_empty() { Ok(datum) } else { Err(invalid("incorrect binary data format")) }
}

fn from_text<'a>(data_type: &DataType, input: &'a [u8], arena: &'a Arena) -> Result<Datum<'a>> {
    text::parse(data_type, text::from_utf8(input)?, &text::Style::default(), arena)
}

/// Appends a datum of the type, without a length. NULL has no bytes. A ragged array is an error.
pub fn write(out: &mut Vec<u8>, data_type: &DataType, datum: Datum<'_>) -> Result<()> {
    if matches!(data_type, DataType::Jsonb | DataType::JsonPath) && !datum.is_null() {
        out.push(VERSION);
    }
    match datum {
        Datum::Null => {}
        Datum::Bool(value) => out.push(value.into()),
        Datum::Int(value) => match data_type {
            DataType::Int2 => out.extend((value as i16).to_be_bytes()),
            DataType::Int4 | DataType::Oid | DataType::Xid => {
                out.extend((value as i32).to_be_bytes())
            }
            _ => out.extend(value.to_be_bytes()),
        },
        Datum::Float4(value) => out.extend(value.to_be_bytes()),
        Datum::Float8(value) => out.extend(value.to_be_bytes()),
        Datum::Numeric(packed) => write_numeric(out, &Numeric::unpack(packed)),
        Datum::Array(elements) => composite::write_array(out, data_type, elements)?,
        Datum::Struct(values) => {
            composite::write_struct(out, data_type.fields().unwrap_or_default(), values)?;
        }
        Datum::Reg(named) => out.extend(named.oid().to_be_bytes()),
        Datum::Text(text) if matches!(data_type, DataType::InternalChar) => {
            out.push(text::internal_char_byte(text));
        }
        Datum::Text(text) if let Some(element) = data_type.vector_element() => {
            composite::write_vector(out, element, text)?;
        }
        Datum::Text(bytes) | Datum::Char(bytes) | Datum::Json(bytes) | Datum::Bytea(bytes) => {
            out.extend_from_slice(bytes)
        }
        Datum::Date(days) => out.extend(days.to_be_bytes()),
        Datum::Time(micros) | Datum::Timestamp(micros) | Datum::Timestamptz(micros) => {
            out.extend(micros.to_be_bytes());
        }
        Datum::Interval(interval) => {
            out.extend(interval.micros.to_be_bytes());
            out.extend(interval.days.to_be_bytes());
            out.extend(interval.months.to_be_bytes());
        }
        Datum::Uuid(bytes) => out.extend(bytes),
        Datum::Jsonb(document) => out.extend_from_slice(document),
        Datum::ListRef(_) => unreachable!("the executor resolves a list before it is read"),
    }
    Ok(())
}

fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    let (bytes, rest) = input.split_first_chunk().ok_or_else(too_short)?;
    *input = rest;
    Ok(*bytes)
}

fn take_timestamp(input: &mut &[u8]) -> Result<i64> {
    let micros = i64::from_be_bytes(take(input)?);
    if datetime::is_infinite(micros) {
        Ok(micros)
    } else {
        datetime::check_timestamp(micros.into())
    }
}

fn take_numeric(input: &mut &[u8]) -> Result<Numeric> {
    let count = usize::from(u16::from_be_bytes(take(input)?));
    let weight = i64::from(i16::from_be_bytes(take(input)?));
    let sign = u16::from_be_bytes(take(input)?);
    let scale = u16::from_be_bytes(take(input)?);
    let bad = |part| invalid(format_args!("invalid {part} in external \"numeric\" value"));
    let special = match sign {
        POSITIVE | NEGATIVE => None,
        NAN => Some(Numeric::NAN),
        INFINITY => Some(Numeric::INFINITY),
        NEGATIVE_INFINITY => Some(Numeric::NEGATIVE_INFINITY),
        _ => return Err(bad("sign")),
    };
    if u32::from(scale) > MAX_SCALE {
        return Err(bad("scale"));
    }
    let groups = input.split_off(..2 * count).ok_or_else(too_short)?;
    let groups = groups.as_chunks().0.iter().map(|&group| u16::from_be_bytes(group));
    if groups.clone().any(|group| group > 9999) {
        return Err(bad("digit"));
    }
    if let Some(special) = special {
        return Ok(special);
    }
    // Digits beyond the scale are cut off, and missing ones are zeros.
    let wanted = ((weight + 1) * 4 + i64::from(scale)).max(0) as usize;
    let digits = groups.flat_map(|group| [1000, 100, 10, 1].map(|unit| (group / unit % 10) as u8));
    let digits = digits.chain(std::iter::repeat(0)).take(wanted);
    Numeric::from_digits(sign == NEGATIVE, digits, scale.into())
}

fn write_numeric(out: &mut Vec<u8>, value: &Numeric) {
    let (sign, scale) = match (value.is_finite(), value.is_negative()) {
        _ if value.is_nan() => (NAN, 0),
        (true, false) => (POSITIVE, value.scale() as u16),
        (true, true) => (NEGATIVE, value.scale() as u16),
        (false, false) => (INFINITY, INFINITY_SCALE),
        (false, true) => (NEGATIVE_INFINITY, INFINITY_SCALE),
    };
    value.with_digits(|digits| {
        let Some(last) = digits.iter().rposition(|&digit| digit != b'0') else {
            return out.extend([0, 0, sign, scale].into_iter().flat_map(u16::to_be_bytes));
        };
        let exponent = digits.len() as i64 - i64::from(scale) - 1;
        let padding = 3 - exponent.rem_euclid(4) as usize;
        let count = (padding + last) / 4 + 1;
        let header = [count as u16, exponent.div_euclid(4) as u16, sign, scale];
        out.extend(header.into_iter().flat_map(u16::to_be_bytes));
        let mut padded = b"000"[..padding].iter().chain(digits).chain(b"000");
        for _ in 0..count {
            let group =
                padded.by_ref().take(4).fold(0, |n, digit| n * 10 + u16::from(digit - b'0'));
            out.extend(group.to_be_bytes());
        }
    });
}

fn too_short() -> Error {
    error!(ProtocolViolation, "insufficient data left in message")
}

fn invalid(message: impl std::fmt::Display) -> Error {
    error!(InvalidBinaryRepresentation, "{message}")
}
