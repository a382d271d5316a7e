//! From a row to a compact JSON object whose members are sorted by name.
//!
//! Programs outside read these bytes, so the form of a type never changes.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_types::datetime::UNIX_EPOCH_MICROS;
use freshet_types::text::{self, Style};
use freshet_types::{Datum, Error, Field, Interval, Result, jsonb, row};
use smallvec::SmallVec;

use super::TIMESTAMPTZ_MODE;
use crate::format::output::check_encoded_size;
use crate::format::template::write_with_fraction;
use crate::options::OptionList;

/// The number of 2000-01-01, where 0001-01-01 is day 1.
const COMMON_ERA_DAYS: i64 = 730_120;
/// The same, where 1970-01-01 is day 0.
const UNIX_DAYS: i64 = 10_957;

#[derive(Clone, Copy)]
enum TimestamptzForm {
    UtcString,
    UtcWithoutSuffix,
    Milliseconds,
    Microseconds,
}

/// The options that choose between forms.
#[derive(Clone, Copy)]
pub(in crate::format) struct JsonStyle {
    timestamptz: TimestamptzForm,
    embeds_jsonb: bool,
    /// Whether dates, times and timestamps are text rather than numbers.
    spells_times: bool,
    /// The number that 2000-01-01 is written as.
    day_base: i64,
}

impl JsonStyle {
    /// That of a search engine's documents.
    pub const DOCUMENT: JsonStyle = JsonStyle {
        timestamptz: TimestamptzForm::UtcWithoutSuffix,
        embeds_jsonb: true,
        spells_times: true,
        day_base: COMMON_ERA_DAYS,
    };

    pub fn parse(encode: &mut OptionList<'_>) -> Result<JsonStyle> {
        if encode.take_bool(&["schemas.enable"])? == Some(true) {
            return Err(Error::unsupported("schemas.enable = 'true'"));
        }
        let forms = [
            ("utc_string", TimestamptzForm::UtcString),
            ("utc_without_suffix", TimestamptzForm::UtcWithoutSuffix),
            ("milli", TimestamptzForm::Milliseconds),
            ("micro", TimestamptzForm::Microseconds),
        ];
        let timestamptz = encode.take_choice(&[TIMESTAMPTZ_MODE], &forms)?;
        let embeds = encode
            .take_choice(&["jsonb.handling.mode"], &[("string", false), ("dynamic", true)])?;
        Ok(JsonStyle {
            timestamptz: timestamptz.unwrap_or(TimestamptzForm::UtcString),
            embeds_jsonb: embeds.unwrap_or(false),
            spells_times: false,
            day_base: COMMON_ERA_DAYS,
        })
    }

    pub fn with_days_since_1970(self) -> JsonStyle {
        JsonStyle { day_base: UNIX_DAYS, ..self }
    }

    pub fn embeds_jsonb(self) -> bool {
        self.embeds_jsonb
    }

    /// Whether a timestamptz is a number.
    pub fn counts_timestamptz(self) -> bool {
        matches!(self.timestamptz, TimestamptzForm::Milliseconds | TimestamptzForm::Microseconds)
    }
}

/// Writes some columns as an object.
pub(in crate::format) struct JsonObject {
    members: Vec<Member>,
    style: JsonStyle,
    text_style: Style,
}

struct Member {
    /// What comes before the value, such as `,"name":`.
    label: Vec<u8>,
    column: usize,
    /// How to write the structs that the column holds, directly or in arrays.
    structs: Option<JsonObject>,
}

impl JsonObject {
    pub fn new(fields: &[Field], columns: &[usize], style: JsonStyle) -> JsonObject {
        let mut columns = columns.to_vec();
        columns.sort_by_key(|&column| &fields[column].name);
        let members = columns.iter().enumerate().map(|(position, &column)| {
            let mut label = if position == 0 { Vec::new() } else { vec![b','] };
            jsonb::write_string(&mut label, fields[column].name.as_bytes());
            label.push(b':');
            let structs = fields[column].data_type.innermost().fields().map(|fields| {
                JsonObject::new(fields, &(0..fields.len()).collect::<Vec<_>>(), style)
            });
            Member { label, column, structs }
        });
        JsonObject { members: members.collect(), style, text_style: Style::default() }
    }

    pub fn write(&self, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<()> {
        out.push(b'{');
        for member in &self.members {
            out.extend_from_slice(&member.label);
            self.write_value(row[member.column], member, out)?;
        }
        out.push(b'}');
        Ok(())
    }

    fn write_array(&self, elements: &[u8], member: &Member, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'[');
        for (position, element) in row::datums(elements).enumerate() {
            if position > 0 {
                out.push(b',');
            }
            self.write_value(element, member, out)?;
            // The names of a struct's fields are repeated for every element.
            check_encoded_size(out.len())?;
        }
        out.push(b']');
        Ok(())
    }

    fn write_value(&self, datum: Datum<'_>, member: &Member, out: &mut Vec<u8>) -> Result<()> {
        match datum {
            Datum::Array(elements) => self.write_array(elements, member, out)?,
            Datum::Struct(fields) => {
                let object = member.structs.as_ref().expect("a value has its column's type");
                object.write(&row::datums(fields).collect::<SmallVec<[_; 16]>>(), out)?;
            }
            Datum::Null => out.extend_from_slice(b"null"),
            Datum::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Datum::Int(value) => write_integer(value, out),
            Datum::Float4(value) => write_float(value.into(), out),
            Datum::Float8(value) => write_float(value, out),
            Datum::Jsonb(json) | Datum::Json(json) if self.style.embeds_jsonb => {
                write_compact(json, out)
            }
            Datum::Text(string)
            | Datum::Char(string)
            | Datum::Jsonb(string)
            | Datum::Json(string) => jsonb::write_string(out, string),
            Datum::Bytea(bytes) => quoted(out, |out| out.extend(STANDARD.encode(bytes).bytes())),
            Datum::Interval(interval) if !interval.is_infinite() => {
                quoted(out, |out| write_interval(interval, out))
            }
            // The infinities have no number.
            Datum::Date(i32::MIN | i32::MAX)
            | Datum::Timestamp(i64::MIN | i64::MAX)
            | Datum::Timestamptz(i64::MIN | i64::MAX)
            | Datum::Interval(_)
            | Datum::Numeric(_)
            | Datum::Uuid(_)
            | Datum::Reg(_)
            | Datum::ListRef(_) => quoted(out, |out| text::write(out, datum, &self.text_style)),
            Datum::Date(_) if self.style.spells_times => {
                quoted(out, |out| text::write(out, datum, &self.text_style))
            }
            Datum::Time(_) | Datum::Timestamp(_) if self.style.spells_times => {
                quoted(out, |out| write_with_fraction(datum, &self.text_style, 6, b"", out))
            }
            Datum::Date(days) => write_integer(i64::from(days) + self.style.day_base, out),
            Datum::Time(micros) => write_integer(micros / 1_000_000 * 1000, out),
            Datum::Timestamp(micros) => write_integer(since_1970(micros).div_euclid(1000), out),
            Datum::Timestamptz(micros) => self.write_timestamptz(micros, out),
        }
        Ok(())
    }

    fn write_timestamptz(&self, micros: i64, out: &mut Vec<u8>) {
        let write = |suffix: &[u8], out: &mut Vec<u8>| {
            write_with_fraction(Datum::Timestamp(micros), &self.text_style, 6, suffix, out);
        };
        match self.style.timestamptz {
            TimestamptzForm::Milliseconds => {
                write_integer(since_1970(micros).div_euclid(1000), out)
            }
            TimestamptzForm::Microseconds => write_integer(since_1970(micros), out),
            TimestamptzForm::UtcWithoutSuffix => quoted(out, |out| write(b"", out)),
            TimestamptzForm::UtcString => quoted(out, |out| {
                let start = out.len();
                write(b"Z", out);
                if let Some(space) = out[start..].iter_mut().find(|byte| **byte == b' ') {
                    *space = b'T';
                }
            }),
        }
    }
}

fn since_1970(micros: i64) -> i128 {
    i128::from(micros) - i128::from(UNIX_EPOCH_MICROS)
}

fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn write_float(value: f64, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let written = if value.is_finite() { buffer.format_finite(value) } else { "null" };
    out.extend_from_slice(written.as_bytes());
}

/// Copies a document without the spaces between its tokens.
fn write_compact(json: &[u8], out: &mut Vec<u8>) {
    let (mut in_string, mut is_escaped) = (false, false);
    out.reserve(json.len());
    for &byte in json {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        if in_string || !byte.is_ascii_whitespace() {
            out.push(byte);
        }
    }
}

/// ISO 8601 with all six parts, each with its own sign.
fn write_interval(Interval { months, days, micros }: Interval, out: &mut Vec<u8>) {
    let (years, months) = (months / 12, months % 12);
    let (hours, minutes) = (micros / 3_600_000_000, micros / 60_000_000 % 60);
    let seconds = (micros % 60_000_000) as f64 / 1e6;
    write!(out, "P{years}Y{months}M{days}DT{hours}H{minutes}M{seconds}S")
        .expect("writing to a vector cannot fail");
}
