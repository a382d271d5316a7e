//! From one JSON value to a datum of its column's type.
//!
//! A string goes to the type's input function. A number is read from its digits, never through a
//! float, so it is exact or it is an error.

use freshet_types::datetime::{
    self, DateOrder, MICROS_PER_DAY, UNIX_EPOCH_DAYS, UNIX_EPOCH_MICROS,
};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, DataType, Datum, Error, Result, error, row};
use jiter::{Jiter, Peek};

use super::TIMESTAMPTZ_MODE;
use crate::options::OptionList;

/// The scratch memory that one message may leave to the next.
const RETAINED_BYTES: usize = 1 << 20;

/// What a number means as a timestamp.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum EpochUnit {
    #[default]
    ByMagnitude,
    Millisecond,
    Microsecond,
    Refused,
}

/// The options that bear on conversions.
#[derive(Clone, Copy, Default)]
pub(in crate::format) struct Rules {
    date_order: Option<DateOrder>,
    timestamptz_unit: EpochUnit,
}

impl Rules {
    pub fn parse(with: &mut OptionList<'_>, encode: &mut OptionList<'_>) -> Result<Rules> {
        let orders = [
            ("MDY", DateOrder::Mdy),
            ("DMY", DateOrder::Dmy),
            ("YMD", DateOrder::Ymd),
            ("ISO, MDY", DateOrder::Mdy),
            ("ISO, DMY", DateOrder::Dmy),
            ("ISO, YMD", DateOrder::Ymd),
        ];
        let units = [
            ("guess_number_unit", EpochUnit::ByMagnitude),
            ("milli", EpochUnit::Millisecond),
            ("micro", EpochUnit::Microsecond),
            ("utc_string", EpochUnit::Refused),
            ("utc_without_suffix", EpochUnit::Refused),
        ];
        let unit = encode.take_choice(&[TIMESTAMPTZ_MODE], &units)?;
        Ok(Rules {
            date_order: with.take_choice(&["datestyle"], &orders)?,
            timestamptz_unit: unit.unwrap_or_default(),
        })
    }
}

pub(in crate::format) struct Converter {
    style: Style,
    timestamptz_unit: EpochUnit,
    arena: Arena,
    /// Where jiter unescapes strings.
    tape: Vec<u8>,
    /// Where a value is spelt anew on its way to a datum.
    pub(super) scratch: Vec<u8>,
    message_has_escapes: bool,
    /// Whether a date refuses a time of day, and a timestamp an offset. PostgreSQL drops them.
    pub cuts_no_time: bool,
}

impl Converter {
    pub fn new(rules: &Rules) -> Converter {
        Converter {
            style: Style { date_order: rules.date_order, ..Style::default() },
            timestamptz_unit: rules.timestamptz_unit,
            arena: Arena::new(),
            tape: Vec::new(),
            scratch: Vec::new(),
            message_has_escapes: false,
            cuts_no_time: false,
        }
    }

    /// Holds values until the next message starts.
    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    /// Prepares for the values of one message.
    #[inline]
    pub fn start_message(&mut self, json: &str) {
        self.start(json.contains('\\'));
    }

    /// As [`Converter::start_message`], for one who has looked for backslashes already.
    #[inline]
    pub fn start(&mut self, may_have_escapes: bool) {
        self.message_has_escapes = may_have_escapes;
        if self.arena.allocated_bytes() + self.tape.capacity() + self.scratch.capacity()
            > RETAINED_BYTES
        {
            (self.arena, self.tape, self.scratch) = Default::default();
        }
        self.arena.reset();
    }

    /// Appends the datum for `json`, which is one valid value or else empty. An error appends nothing.
    #[inline(always)]
    pub fn push(&mut self, json: &str, data_type: &DataType, out: &mut Vec<u8>) -> Result<()> {
        // The commonest cases are spared the long function.
        match (json.as_bytes(), data_type) {
            ([b'"', text @ .., _], DataType::Text | DataType::Varchar)
                if !self.message_has_escapes =>
            {
                row::push_text(out, text);
            }
            (digits, DataType::Int8) if let Some(value) = short_integer(digits, 18) => {
                row::push_int(out, value);
            }
            (digits, DataType::Int4) if let Some(value) = short_integer(digits, 9) => {
                row::push_int(out, value);
            }
            ([b'"', _, _, _, _, b'-', ..], DataType::Timestamp)
                if !self.message_has_escapes && !self.cuts_no_time =>
            {
                let micros = datetime::parse_timestamp(&json[1..json.len() - 1], &self.style)?;
                row::push_timestamp(out, micros);
            }
            _ => return self.push_any(json, data_type, out),
        }
        Ok(())
    }

    #[inline(never)]
    fn push_any(&mut self, json: &str, data_type: &DataType, out: &mut Vec<u8>) -> Result<()> {
        let datum = match (json.as_bytes().first(), data_type) {
            (None | Some(b'n'), _) => Datum::Null,
            (_, DataType::Jsonb) => self.parse(json, data_type)?,
            (_, DataType::Json) => Datum::Json(json.as_bytes()),
            (Some(b'['), DataType::Array(element)) => {
                return self.push_array(json, out, |this, json, out| this.push(json, element, out));
            }
            (Some(b'{'), DataType::Struct(fields)) => {
                return self.push_struct(json, fields, out, Converter::push_member);
            }
            (Some(b'"'), DataType::Struct(_)) => {
                return self.push_quoted_struct(json, data_type, out);
            }
            (Some(b'"'), _) if self.message_has_escapes && json.contains('\\') => {
                return self.unquoted(json, |this, string| {
                    this.string(string, data_type).map(|datum| row::push(out, datum))
                });
            }
            (Some(b'"'), _) => self.string(&json[1..json.len() - 1], data_type)?,
            (_, DataType::Text | DataType::Varchar) => Datum::text(json),
            (_, DataType::Char) => Datum::Char(json.as_bytes()),
            (Some(b'-' | b'0'..=b'9'), _) => self.number(json, data_type)?,
            (Some(b't' | b'f'), DataType::Bool) => Datum::Bool(json == "true"),
            (Some(&first), _) => return Err(mismatch(Peek::new(first), data_type)),
        };
        row::push(out, datum);
        Ok(())
    }

    /// Appends the datum for text that does not say whether it is a string or a number.
    pub fn push_text(&self, text: &str, data_type: &DataType, out: &mut Vec<u8>) -> Result<()> {
        if text.contains('\0') {
            return Err(error!(UntranslatableCharacter, "a zero byte cannot be converted to text"));
        }
        let datum = match data_type {
            DataType::Int2 | DataType::Int4 | DataType::Int8 if is_decimal(text) => {
                self.number(text, data_type)
            }
            // A count of days could be from 1970 or, as spreadsheets have it, from 1900.
            DataType::Date => self.parse(text, data_type),
            _ => self.string(text, data_type),
        };
        datum.map(|datum| row::push(out, datum))
    }

    /// Gives `convert` the content of a JSON string.
    pub(super) fn unquoted(
        &mut self,
        json: &str,
        convert: impl FnOnce(&mut Converter, &str) -> Result<()>,
    ) -> Result<()> {
        let mut jiter = Jiter::with_tape(json.as_bytes(), std::mem::take(&mut self.tape));
        let outcome = match jiter.next_str() {
            Ok(string) if string.contains('\0') => {
                Err(error!(UntranslatableCharacter, "\\u0000 cannot be converted to text"))
            }
            Ok(string) => convert(self, string),
            Err(error) => {
                Err(error!(InvalidEscapeSequence, "invalid string: {}", error.error_type))
            }
        };
        self.tape = jiter.into_tape();
        outcome
    }

    #[inline]
    fn string<'a>(&'a self, string: &'a str, data_type: &DataType) -> Result<Datum<'a>> {
        match data_type {
            DataType::Text | DataType::Varchar => Ok(Datum::text(string)),
            DataType::Int2 | DataType::Int4 | DataType::Int8 => match string.parse::<i64>() {
                Ok(value) => integer(value.into(), string, data_type),
                Err(_) => self.parse(string, data_type),
            },
            DataType::Date | DataType::Timestamp | DataType::Timestamptz if is_decimal(string) => {
                self.quoted_epoch(string, data_type)
            }
            DataType::Date | DataType::Timestamp if self.cuts_no_time => {
                self.whole_time(string, data_type)
            }
            DataType::Numeric if string == "POSITIVE_INFINITY" => self.parse("inf", data_type),
            DataType::Numeric if string == "NEGATIVE_INFINITY" => self.parse("-inf", data_type),
            _ => self.parse(string, data_type),
        }
    }

    /// A date or a timestamp, if that is in UTC the very instant that `string` names.
    fn whole_time<'a>(&'a self, string: &'a str, data_type: &DataType) -> Result<Datum<'a>> {
        let datum = self.parse(string, data_type)?;
        // One that is spelt as those of the sample were is not parsed twice.
        let clock = string.get("yyyy-mm-dd ".len()..).unwrap_or_default();
        let has_no_zone = || clock.bytes().all(|byte| matches!(byte, b'0'..=b':' | b'.'));
        let (micros, lost) = match datum {
            Datum::Date(days) if !clock.is_empty() => {
                (i64::from(days).saturating_mul(MICROS_PER_DAY), "time of day")
            }
            Datum::Timestamp(micros) if !has_no_zone() => (micros, "offset"),
            _ => return Ok(datum),
        };
        match self.parse(string, &DataType::Timestamptz) {
            Ok(Datum::Timestamptz(whole)) if whole != micros => Err(error!(
                InvalidTextRepresentation,
                "\"{string}\" would lose its {lost} in the inferred type {data_type}"
            )
            .with_hint("List the column as timestamptz.")),
            _ => Ok(datum),
        }
    }

    /// `20240102` is a date. But PostgreSQL also reads `1700000101` as one, in the year 170000.
    fn quoted_epoch<'a>(&'a self, digits: &'a str, data_type: &DataType) -> Result<Datum<'a>> {
        let may_be_date = match self.epoch_unit(data_type) {
            EpochUnit::ByMagnitude | EpochUnit::Refused => digits.len() <= "yyyymmdd".len(),
            EpochUnit::Millisecond | EpochUnit::Microsecond => false,
        };
        match may_be_date.then(|| self.parse(digits, data_type)) {
            Some(Ok(datum)) => Ok(datum),
            _ => self.number(digits, data_type),
        }
    }

    /// The datum for the digits of a JSON number.
    #[inline]
    pub fn number<'a>(&'a self, number: &'a str, data_type: &DataType) -> Result<Datum<'a>> {
        let overflow = || error!(DatetimeFieldOverflow, "{data_type} out of range: {number}");
        match data_type {
            DataType::Int2 | DataType::Int4 | DataType::Int8 => {
                integer(whole(number, data_type)?, number, data_type)
            }
            DataType::Float4 | DataType::Float8 | DataType::Numeric => {
                self.parse(number, data_type)
            }
            DataType::Date => {
                let days = whole(number, data_type)? + i128::from(UNIX_EPOCH_DAYS);
                let date = days.try_into().ok().and_then(|days| datetime::check_date(days).ok());
                date.map(Datum::Date).ok_or_else(overflow)
            }
            DataType::Time => match whole(number, data_type)?.try_into() {
                Ok(micros @ 0..=MICROS_PER_DAY) => Ok(Datum::Time(micros)),
                _ => Err(overflow()),
            },
            DataType::Timestamp | DataType::Timestamptz => {
                match (datetime::check_timestamp(self.epoch(number, data_type)?), data_type) {
                    (Ok(micros), DataType::Timestamp) => Ok(Datum::Timestamp(micros)),
                    (Ok(micros), _) => Ok(Datum::Timestamptz(micros)),
                    (Err(_), _) => Err(overflow()),
                }
            }
            _ => Err(mismatch(Peek::Minus, data_type)),
        }
    }

    /// A count since 1970, as microseconds since 2000.
    fn epoch(&self, number: &str, data_type: &DataType) -> Result<i128> {
        let exponent = match self.epoch_unit(data_type) {
            EpochUnit::Millisecond => 3,
            EpochUnit::Microsecond => 0,
            EpochUnit::ByMagnitude => match scale(number, 0).0.abs() {
                ..100_000_000_000 => 6,
                100_000_000_000..100_000_000_000_000 => 3,
                100_000_000_000_000..100_000_000_000_000_000 => 0,
                _ => -3,
            },
            EpochUnit::Refused => {
                return Err(mismatch(Peek::Minus, data_type)
                    .with_detail(format!("Option {TIMESTAMPTZ_MODE} allows only strings.")));
            }
        };
        Ok(scale(number, exponent).0 + i128::from(UNIX_EPOCH_MICROS))
    }

    /// Whether no option says what a number means as a timestamp of this type.
    pub(super) fn guesses_unit(&self, data_type: &DataType) -> bool {
        self.epoch_unit(data_type) == EpochUnit::ByMagnitude
    }

    fn epoch_unit(&self, data_type: &DataType) -> EpochUnit {
        match data_type {
            DataType::Timestamptz => self.timestamptz_unit,
            _ => EpochUnit::ByMagnitude,
        }
    }

    #[inline]
    pub fn parse<'a>(&'a self, string: &'a str, data_type: &DataType) -> Result<Datum<'a>> {
        text::parse(data_type, string, &self.style, &self.arena)
    }
}

/// The value of at most so many digits, if there is nothing else.
#[inline]
fn short_integer(digits: &[u8], most_digits: usize) -> Option<i64> {
    (1..=most_digits).contains(&digits.len()).then_some(())?;
    digits.iter().try_fold(0, |value, digit| {
        digit.is_ascii_digit().then(|| value * 10 + i64::from(digit - b'0'))
    })
}

#[inline]
fn integer(value: i128, written: &str, data_type: &DataType) -> Result<Datum<'static>> {
    let narrowed = match data_type {
        DataType::Int2 => i16::try_from(value).map(i64::from),
        DataType::Int4 => i32::try_from(value).map(i64::from),
        _ => i64::try_from(value),
    };
    narrowed.map(Datum::Int).map_err(|_| {
        error!(NumericValueOutOfRange, "value \"{written}\" is out of range for type {data_type}")
    })
}

#[inline]
fn whole(number: &str, data_type: &DataType) -> Result<i128> {
    match scale(number, 0) {
        (value, true) => Ok(value),
        _ => Err(error!(
            InvalidTextRepresentation,
            "cannot convert {number} to type {data_type}: it is not a whole number"
        )),
    }
}

/// A JSON number times ten to the `exponent`, cut to an integer, and whether nothing was cut off.
/// A magnitude beyond the range of every type comes out as some other such magnitude.
#[inline]
fn scale(number: &str, exponent: i32) -> (i128, bool) {
    match number.parse::<i64>() {
        Ok(value) if exponent >= 0 => (i128::from(value) * 10i128.pow(exponent as u32), true),
        _ => scale_digits(number, exponent),
    }
}

fn scale_digits(number: &str, exponent: i32) -> (i128, bool) {
    const HUGE: i128 = 10i128.pow(30);
    let (mantissa, power) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let power = power.parse().unwrap_or(if power.starts_with('-') { i32::MIN } else { i32::MAX });
    let unsigned = mantissa.trim_start_matches('-');
    let point = unsigned.find('.').unwrap_or(unsigned.len());
    let mut whole_digits = point as i64 + i64::from(power) + i64::from(exponent);

    let (mut value, mut is_exact) = (0, true);
    for digit in unsigned.bytes().filter(u8::is_ascii_digit) {
        if whole_digits > 0 {
            value = (value * 10 + i128::from(digit - b'0')).min(HUGE);
        } else {
            is_exact &= digit == b'0';
        }
        whole_digits -= 1;
    }
    for _ in 0..whole_digits.min(30) {
        value = (value * 10).min(HUGE);
    }
    (if mantissa.starts_with('-') { -value } else { value }, is_exact)
}

/// Whether `string` is digits, with at most a minus sign before them and a point among them.
#[inline]
fn is_decimal(string: &str) -> bool {
    let unsigned = string.strip_prefix('-').unwrap_or(string).as_bytes();
    match unsigned.iter().position(|byte| !byte.is_ascii_digit()).map(|at| unsigned.split_at(at)) {
        None => !unsigned.is_empty(),
        Some(([_, ..], [b'.', fraction @ ..])) => fraction.iter().all(u8::is_ascii_digit),
        Some(_) => false,
    }
}

fn mismatch(first: Peek, data_type: &DataType) -> Error {
    error!(DatatypeMismatch, "cannot convert {} to type {data_type}", kind(first))
}

/// What kind of value starts with this character.
pub(super) fn kind(first: Peek) -> &'static str {
    match first {
        Peek::Null => "a JSON null",
        Peek::True | Peek::False => "a JSON boolean",
        Peek::String => "a JSON string",
        Peek::Array => "a JSON array",
        Peek::Object => "a JSON object",
        _ => "a JSON number",
    }
}
