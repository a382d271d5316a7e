//! The text form of every type, as PostgreSQL reads and prints it.
//!
//! What [`write()`] prints, [`parse`] reads back as the same value.

mod bytes;
mod composite;
pub(crate) mod number;
mod quote;
pub(crate) mod system;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::bytes::{parse_bytea, parse_hex, write_hex};
pub use self::quote::{quote_identifier, quote_literal};
pub use self::system::{AclItem, internal_char, internal_char_byte, vector_elements};
pub use crate::datetime::{DateOrder, TimeZone};
use crate::{Arena, DataType, Datum, Error, Numeric, Result, datetime, error, jsonb, jsonpath};

/// The settings that text forms depend on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Style {
    /// The zone in which a `timestamptz` is printed, and read if it names none.
    pub time_zone: TimeZone,
    /// How to read a date like `03/04/2024`. With `None`, every all-numeric date that does not
    /// start with its year is refused, so that a feed fails on its first message and not on the
    /// thirteenth of the month.
    pub date_order: Option<DateOrder>,
}

impl Default for Style {
    fn default() -> Style {
        Style { time_zone: TimeZone::UTC, date_order: Some(DateOrder::Mdy) }
    }
}

/// Reads a value of the type.
pub fn parse<'a>(
    data_type: &DataType,
    input: &'a str,
    style: &Style,
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    parse_any(data_type, input, style, arena).map_err(|error| {
        // The error would quote the input, and a NUL cannot be sent in a message.
        if input.contains('\0') { invalid_encoding(&[0]) } else { error }
    })
}

#[inline]
fn parse_any<'a>(
    data_type: &DataType,
    input: &'a str,
    style: &Style,
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    Ok(match data_type {
        DataType::Bool => Datum::Bool(parse_bool(input)?),
        DataType::Int2 | DataType::Int4 | DataType::Int8 => {
            Datum::Int(number::parse_integer(input, data_type)?)
        }
        DataType::Float4 => Datum::Float4(number::parse_float(input, data_type)?),
        DataType::Float8 => Datum::Float8(number::parse_float(input, data_type)?),
        DataType::Numeric => Numeric::parse(input)?.to_datum(arena),
        DataType::Text | DataType::Varchar => Datum::text(refuse_nul(input)?),
        DataType::Bytea => Datum::Bytea(bytes::parse_bytea(refuse_nul(input)?, arena)?),
        DataType::Date => Datum::Date(datetime::parse_date(input, style)?),
        DataType::Time => Datum::Time(datetime::parse_time(input, style)?),
        DataType::Timestamp => Datum::Timestamp(datetime::parse_timestamp(input, style)?),
        DataType::Timestamptz => Datum::Timestamptz(datetime::parse_timestamptz(input, style)?),
        DataType::Interval => Datum::Interval(datetime::parse_interval(input)?),
        DataType::Uuid => {
            Datum::Uuid(bytes::parse_uuid(input).ok_or_else(|| invalid_syntax("uuid", input))?)
        }
        DataType::Jsonb => jsonb::parse_datum(input.as_bytes(), arena)?,
        DataType::Char => Datum::Char(refuse_nul(input)?.as_bytes()),
        DataType::Json => {
            jsonb::validate(input.as_bytes())?;
            Datum::Json(input.as_bytes())
        }
        DataType::JsonPath => {
            Datum::text(arena.alloc_str(&jsonpath::normalize(refuse_nul(input)?)?))
        }
        DataType::Array(element) => composite::parse_array(element, input, style, arena)?,
        DataType::Struct(fields) => composite::parse_struct(fields, input, style, arena)?,
        DataType::Oid | DataType::Xid => {
            Datum::Int(system::parse_unsigned(input, data_type)?.into())
        }
        DataType::Name => Datum::text(system::name(refuse_nul(input)?)),
        DataType::InternalChar => {
            internal_char(internal_char_byte(refuse_nul(input)?.as_bytes()), arena)
        }
        DataType::Reg(_) => Datum::reg(input.parse().unwrap_or(0), refuse_nul(input)?, arena),
        DataType::Int2Vector => system::parse_vector(&DataType::Int2, input, arena)?,
        DataType::OidVector => system::parse_vector(&DataType::Oid, input, arena)?,
        DataType::NodeTree => {
            return Err(error!(FeatureNotSupported, "cannot accept a value of type {data_type}"));
        }
        DataType::AclItem => AclItem::parse(refuse_nul(input)?).map(|_| Datum::text(input))?,
        DataType::Void => refuse_nul(input).and(Ok(Datum::text("")))?,
    })
}

/// As [`try_write`], for a caller that then checks the size of the text or shows only its start.
#[inline]
pub fn write(out: &mut Vec<u8>, datum: Datum<'_>, style: &Style) {
    _ = try_write(out, datum, style);
}

/// Appends the text of a datum. NULL has none. The only error is that the text of an array or a
/// struct has grown far beyond [`crate::MAX_VALUE_BYTES`], and it is then left unfinished.
pub fn try_write(out: &mut Vec<u8>, datum: Datum<'_>, style: &Style) -> Result<()> {
    match datum {
        Datum::Null => {}
        Datum::Bool(value) => out.push(if value { b't' } else { b'f' }),
        Datum::Int(value) => number::write_integer(out, value),
        Datum::Float4(value) => number::write_float(out, value),
        Datum::Float8(value) => number::write_float(out, value),
        Datum::Numeric(packed) => Numeric::unpack(packed).write(out),
        Datum::Array(elements) => composite::write_array(out, elements, style)?,
        Datum::Struct(fields) => composite::write_struct(out, fields, style)?,
        Datum::Text(text) | Datum::Char(text) | Datum::Json(text) | Datum::Jsonb(text) => {
            out.extend_from_slice(text)
        }
        Datum::Reg(named) => out.extend_from_slice(named.name()),
        Datum::Bytea(value) => {
            out.extend_from_slice(b"\\x");
            bytes::write_hex(out, value);
        }
        Datum::Date(days) => datetime::write_date(out, days),
        Datum::Time(micros) => datetime::write_time(out, micros),
        Datum::Timestamp(micros) => datetime::write_timestamp(out, micros),
        Datum::Timestamptz(micros) => datetime::write_timestamptz(out, micros, &style.time_zone),
        Datum::Interval(interval) => datetime::write_interval(out, interval),
        Datum::Uuid(uuid) => bytes::write_uuid(out, &uuid),
        Datum::ListRef(_) => unreachable!("the executor resolves a list before it is read"),
    }
    Ok(())
}

/// A `char(n)` without its trailing spaces.
#[inline]
pub fn unpadded(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}

/// The text of a datum, for messages.
pub fn to_string(datum: Datum<'_>, style: &Style) -> String {
    let mut out = Vec::new();
    write(&mut out, datum, style);
    String::from_utf8_lossy(&out).into_owned()
}

/// Checks that bytes from outside are valid as SQL text: UTF-8, without NUL.
pub fn from_utf8(bytes: &[u8]) -> Result<&str> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let rest = &bytes[error.valid_up_to()..];
        let claimed = match rest[0].leading_ones() {
            length @ 2..=4 => length as usize,
            _ => 1,
        };
        invalid_encoding(&rest[..claimed.min(rest.len())])
    })?;
    refuse_nul(text)
}

#[inline]
fn refuse_nul(text: &str) -> Result<&str> {
    if text.as_bytes().contains(&0) { Err(invalid_encoding(&[0])) } else { Ok(text) }
}

fn invalid_encoding(bytes: &[u8]) -> Error {
    let bytes: Vec<String> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
    let bytes = bytes.join(" ");
    error!(CharacterNotInRepertoire, "invalid byte sequence for encoding \"UTF8\": {bytes}")
}

fn parse_bool(input: &str) -> Result<bool> {
    // Each word, the length of its shortest abbreviation, and its meaning.
    const WORDS: [(&str, usize, bool); 8] = [
        ("true", 1, true),
        ("false", 1, false),
        ("yes", 1, true),
        ("no", 1, false),
        ("on", 2, true),
        ("off", 2, false),
        ("1", 1, true),
        ("0", 1, false),
    ];
    let given = trim(input);
    let abbreviates =
        |word: &str| word.get(..given.len()).is_some_and(|start| start.eq_ignore_ascii_case(given));
    let found = WORDS.iter().find(|(word, least, _)| given.len() >= *least && abbreviates(word));
    found.map(|entry| entry.2).ok_or_else(|| invalid_syntax("boolean", input))
}

/// Whether C's `isspace` holds; unlike Rust's test it includes the vertical tab.
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

pub(crate) fn trim(input: &str) -> &str {
    input.trim_matches(|c| u8::try_from(c).is_ok_and(is_space))
}

pub(crate) fn invalid_syntax(type_name: impl fmt::Display, input: &str) -> Error {
    error!(InvalidTextRepresentation, "invalid input syntax for type {type_name}: \"{input}\"")
}
