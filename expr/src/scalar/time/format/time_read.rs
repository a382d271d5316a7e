//! `to_date` and `to_timestamp` of text.
//!
//! The template's fields are collected first and combined afterwards. Those that come after the end
//! of the input are absent.

use freshet_types::datetime::{
    MICROS_PER_DAY, MICROS_PER_SECOND, TimeZone, check_date, check_timestamp,
};
use freshet_types::{Datum, Error, Result, error};

use super::skip_character;
use super::time_fields::{Fields, Reading};
use super::time_template::{
    Field, Keyword, MONTHS, Number, Piece, ROMAN_MONTHS, SHORT, TimeTemplate, WEEKDAYS,
    is_separator,
};
use crate::kernel::{Context, Value};

/// The length of the longest abbreviation of a zone.
const ABBREVIATION_BYTES: usize = 5;

pub(super) fn to_date<'a>(
    template: &TimeTemplate,
    a: &[Datum<'a>],
    _: &mut Context<'a>,
) -> Result<Datum<'a>> {
    let input = a[0].str();
    let days = check_date(read(template, input)?.combine(input)?.days);
    days.map(Datum::Date)
        .map_err(|_| error!(DatetimeFieldOverflow, "date out of range: \"{input}\""))
}

pub(super) fn to_timestamp<'a>(
    template: &TimeTemplate,
    a: &[Datum<'a>],
    context: &mut Context<'a>,
) -> Result<Datum<'a>> {
    let input = a[0].str();
    let fields = read(template, input)?;
    let Reading { days, micros, offset_seconds } = fields.combine(input)?;
    let local = i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(micros);
    let instant = match offset_seconds {
        Some(offset) => check_timestamp(local - i128::from(offset * MICROS_PER_SECOND))?,
        None => context.style.time_zone.resolve(local)?,
    };
    let unit = 10_i64.pow(6 - u32::from(fields.precision.unwrap_or(6)));
    check_timestamp(((instant + instant.signum() * (unit / 2)) / unit * unit).into())
        .map(Datum::Timestamptz)
}

fn read(template: &TimeTemplate, input: &str) -> Result<Fields> {
    let input = input.as_bytes();
    let mut reader = Reader { input, rest: input, spare: 0, fields: Fields::default() };
    let mut is_exact = false;
    for (position, piece) in template.0.iter().enumerate() {
        if reader.rest.is_empty() {
            break;
        }
        match piece {
            Piece::Keyword(keyword) if keyword.field == Field::Exact => is_exact = true,
            Piece::Keyword(keyword) if is_exact => {
                reader.keyword(keyword, template.0.get(position + 1))?;
            }
            _ if is_exact => skip_character(&mut reader.rest),
            Piece::Keyword(keyword) => {
                reader.spare += reader.skip_space();
                reader.keyword(keyword, template.0.get(position + 1))?;
                reader.spare = reader.skip_space();
            }
            _ => {
                if position == 0 {
                    reader.spare += reader.skip_space();
                }
                reader.literal(piece);
            }
        }
    }
    Ok(reader.fields)
}

struct Reader<'a> {
    input: &'a [u8],
    rest: &'a [u8],
    /// How many more characters were skipped since the last field than the template had.
    spare: isize,
    fields: Fields,
}

impl Reader<'_> {
    fn skip_space(&mut self) -> isize {
        let before = self.rest.len();
        self.rest = self.rest.trim_ascii_start();
        (before - self.rest.len()) as isize
    }

    /// A separator stands for any separator or none. Other text stands for any character.
    fn literal(&mut self, piece: &Piece) {
        match (piece, self.rest) {
            (Piece::Separator(_), [first, rest @ ..]) if is_separator(*first) => self.rest = rest,
            (Piece::Separator(_), _) => self.spare -= 1,
            _ if self.spare > 0 => self.spare -= 1,
            _ => skip_character(&mut self.rest),
        }
    }

    fn keyword(&mut self, keyword: &Keyword, next: Option<&Piece>) -> Result<()> {
        if let Some(is_iso) = is_iso(keyword.field)
            && *self.fields.is_iso.get_or_insert(is_iso) != is_iso
        {
            return Err(error!(InvalidDatetimeFormat, "invalid combination of date conventions")
                .with_hint(
                    "Do not mix Gregorian and ISO week date conventions in a formatting template.",
                ));
        }
        let is_fixed = !keyword.is_filled && keyword.ordinal.is_none() && starts_with_digit(next);
        let (value, slot) = match keyword.field {
            Field::Number(number) => return self.number(keyword, number, is_fixed),
            Field::Era(names) => (self.name(keyword, names, false)?, &mut self.fields.is_bc),
            Field::Meridiem(names) => {
                self.fields.has_twelve_hours = true;
                (self.name(keyword, names, false)?, &mut self.fields.is_pm)
            }
            Field::MonthName { is_short } => {
                (self.name(keyword, &MONTHS, is_short)? + 1, &mut self.fields.month)
            }
            Field::RomanMonth => {
                (self.name(keyword, &ROMAN_MONTHS, false)? + 1, &mut self.fields.month)
            }
            Field::DayName { is_short } => {
                let day = self.name(keyword, &WEEKDAYS, is_short)?;
                set(&mut self.fields.day_of_week, day, keyword)?;
                self.fields.day_of_week += 1;
                return Ok(());
            }
            Field::YearWithComma => (self.year_with_comma(keyword)?, &mut self.fields.year),
            Field::ZoneName if self.rest.first().is_some_and(u8::is_ascii_alphabetic) => {
                return self.abbreviation(keyword);
            }
            Field::ZoneName | Field::ZoneOffset | Field::ZoneHours => {
                return self.offset(keyword, is_fixed);
            }
            Field::ZoneMinutes => {
                self.fields.offset_sign = if self.fields.offset_sign < 0 { -1 } else { 1 };
                (self.integer(keyword, 2, is_fixed)?, &mut self.fields.offset_minutes)
            }
            Field::Exact => return Ok(()),
        };
        set(slot, value, keyword)
    }

    fn number(&mut self, keyword: &Keyword, number: Number, is_fixed: bool) -> Result<()> {
        let width = match number {
            Number::Hour12 | Number::Hour24 => 2,
            Number::Millisecond | Number::IsoDayOfYear => 3,
            Number::Microsecond => 6,
            Number::Fraction(digits) => digits.into(),
            Number::IsoDayOfWeek => 1,
            _ => keyword.name.len(),
        };
        let before = self.rest.len();
        let value = self.integer(keyword, width, is_fixed)?;
        let length = (before - self.rest.len()) as u32;
        self.skip_ordinal(keyword);
        let fields = &mut self.fields;
        let scaled = |digits: u32| value * 10_i64.pow(digits.saturating_sub(length));
        let (slot, meant) = match number {
            Number::Quarter => return Ok(()),
            Number::Century => (&mut fields.century, value),
            Number::Year(digits) | Number::IsoYear(digits) => {
                fields.year_digits = digits;
                (&mut fields.year, if digits < 4 && length < 4 { near_2020(value) } else { value })
            }
            Number::Month => (&mut fields.month, value),
            Number::WeekOfYear | Number::IsoWeek => (&mut fields.week_of_year, value),
            Number::WeekOfMonth => (&mut fields.week_of_month, value),
            Number::DayOfYear | Number::IsoDayOfYear => (&mut fields.day_of_year, value),
            Number::Day => (&mut fields.day, value),
            Number::DayOfWeek => (&mut fields.day_of_week, value),
            Number::IsoDayOfWeek => {
                (&mut fields.day_of_week, if value < 7 { value + 1 } else { 1 })
            }
            Number::Julian => (&mut fields.julian, value),
            Number::Hour12 | Number::Hour24 => {
                fields.has_twelve_hours |= number == Number::Hour12;
                (&mut fields.hour, value)
            }
            Number::Minute => (&mut fields.minute, value),
            Number::Second => (&mut fields.second, value),
            Number::SecondOfDay => (&mut fields.second_of_day, value),
            Number::Millisecond => (&mut fields.millisecond, scaled(3)),
            Number::Microsecond => (&mut fields.microsecond, scaled(6)),
            Number::Fraction(digits) => {
                fields.precision = Some(digits);
                (&mut fields.microsecond, scaled(6))
            }
        };
        set(slot, value, keyword)?;
        *slot = meant;
        Ok(())
    }

    fn skip_ordinal(&mut self, keyword: &Keyword) {
        if keyword.ordinal.is_some() {
            skip_character(&mut self.rest);
            skip_character(&mut self.rest);
        }
    }

    /// An integer of any length, or of exactly `width` characters if digits are to follow it.
    fn integer(&mut self, keyword: &Keyword, width: usize, is_fixed: bool) -> Result<i64> {
        let text = self.rest.trim_ascii_start();
        let window = &text[..width.min(text.len())];
        let length = integer_length(if is_fixed { window } else { text });
        let short = |error: Error, found: &str| {
            error
                .with_detail(format!("Field requires {width} characters, but only {found}."))
                .with_hint(
                    "If your source string is not fixed-width, try using the \"FM\" modifier.",
                )
        };
        if is_fixed && window.len() < width {
            let name = keyword.written();
            let error = error!(
                InvalidDatetimeFormat,
                "source string too short for \"{name}\" formatting field"
            );
            return Err(short(error, &format!("{} remain", window.len())));
        } else if length == 0 {
            return Err(invalid(window, keyword).with_detail("Value must be an integer."));
        } else if is_fixed && length < width {
            return Err(short(invalid(window, keyword), &format!("{length} could be parsed")));
        }
        let (digits, rest) = text.split_at(length);
        self.rest = rest;
        parse_integer(digits).ok_or_else(|| too_large(keyword))
    }

    fn year_with_comma(&mut self, keyword: &Keyword) -> Result<i64> {
        let (thousands, rest) = self.rest.split_at(integer_length(self.rest));
        let rest = rest.strip_prefix(b",").unwrap_or_default();
        let (units, rest) = rest.split_at(integer_length(&rest[..rest.len().min(3)]));
        let (Some(thousands), Some(units)) = (parse_integer(thousands), parse_integer(units))
        else {
            return Err(invalid(self.rest, keyword));
        };
        self.rest = rest;
        self.skip_ordinal(keyword);
        self.fields.year_digits = 4;
        i32::try_from(thousands * 1000 + units).map(i64::from).map_err(|_| too_large(keyword))
    }

    /// The position of the longest name that the input goes on with.
    fn name(&mut self, keyword: &Keyword, names: &[&str], is_short: bool) -> Result<i64> {
        let found = names.iter().zip(0..).filter_map(|(name, position)| {
            let name = if is_short { &name[..SHORT] } else { name };
            let matches = self.rest.get(..name.len())?.eq_ignore_ascii_case(name.as_bytes());
            matches.then_some((name.len(), position))
        });
        let (length, position) = found.max().ok_or_else(|| {
            let word = self.rest.split(u8::is_ascii_whitespace).next().unwrap_or_default();
            invalid(word, keyword).with_detail(
                "The given value did not match any of the allowed values for this field.",
            )
        })?;
        self.rest = &self.rest[length..];
        Ok(position)
    }

    fn abbreviation(&mut self, keyword: &Keyword) -> Result<()> {
        let found = (1..=ABBREVIATION_BYTES).rev().find_map(|length| {
            let name = str::from_utf8(self.rest.get(..length)?).ok()?;
            Some((length, TimeZone::abbreviation_offset(name)?))
        });
        let (length, offset) = found.ok_or_else(|| {
            invalid(self.rest, keyword).with_detail("Time zone abbreviation is not recognized.")
        })?;
        self.rest = &self.rest[length..];
        (self.fields.named_offset_seconds, self.fields.offset_sign) = (Some(offset.into()), 0);
        Ok(())
    }

    fn offset(&mut self, keyword: &Keyword, is_fixed: bool) -> Result<()> {
        let is_negative = if let [sign @ (b'+' | b'-' | b' '), rest @ ..] = self.rest {
            self.rest = rest;
            *sign == b'-'
        } else {
            // A minus sign may have been skipped as a separator.
            self.spare > 0 && self.input[..self.input.len() - self.rest.len()].ends_with(b"-")
        };
        self.fields.offset_sign = if is_negative { -1 } else { 1 };
        let hours = self.integer(keyword, 2, is_fixed)?;
        set(&mut self.fields.offset_hours, hours, keyword)?;
        if let (Field::ZoneName | Field::ZoneOffset, [b':', rest @ ..]) = (keyword.field, self.rest)
        {
            self.rest = rest;
            let minutes = self.integer(keyword, 2, is_fixed)?;
            set(&mut self.fields.offset_minutes, minutes, keyword)?;
        }
        Ok(())
    }
}

/// Which calendar a field belongs to, if only to one.
fn is_iso(field: Field) -> Option<bool> {
    use Number::*;
    match field {
        Field::Number(IsoYear(_) | IsoWeek | IsoDayOfYear | IsoDayOfWeek) => Some(true),
        Field::Number(Year(_) | Month | WeekOfYear | WeekOfMonth | DayOfYear | Day | DayOfWeek)
        | Field::MonthName { .. }
        | Field::RomanMonth
        | Field::YearWithComma => Some(false),
        _ => None,
    }
}

fn starts_with_digit(piece: Option<&Piece>) -> bool {
    match piece {
        Some(Piece::Keyword(Keyword { field, .. })) => {
            matches!(field, Field::Number(_) | Field::YearWithComma | Field::ZoneMinutes)
        }
        Some(Piece::Literal(c)) => c.is_ascii_digit(),
        _ => false,
    }
}

/// The length of the sign and digits that `text` opens with; zero if there is no digit.
fn integer_length(text: &[u8]) -> usize {
    let sign = usize::from(matches!(text.first(), Some(b'+' | b'-')));
    match text[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => 0,
        digits => sign + digits,
    }
}

fn parse_integer(digits: &[u8]) -> Option<i64> {
    str::from_utf8(digits).ok()?.parse::<i32>().ok().map(i64::from)
}

/// The year nearest to 2020 that ends in these digits.
fn near_2020(year: i64) -> i64 {
    match year {
        ..70 | 100..520 => year + 2000,
        70..100 => year + 1900,
        _ => year + 1000,
    }
}

fn set(slot: &mut i64, value: i64, keyword: &Keyword) -> Result<()> {
    if *slot != 0 && *slot != value {
        let name = keyword.written();
        return Err(error!(
            InvalidDatetimeFormat,
            "conflicting values for \"{name}\" field in formatting string"
        )
        .with_detail("This value contradicts a previous setting for the same field type."));
    }
    *slot = value;
    Ok(())
}

fn invalid(text: &[u8], keyword: &Keyword) -> Error {
    // The field's width may cut a character in two.
    let text = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let name = keyword.written();
    error!(InvalidDatetimeFormat, "invalid value \"{text}\" for \"{name}\"")
}

fn too_large(keyword: &Keyword) -> Error {
    let name = keyword.written();
    error!(DatetimeFieldOverflow, "value for \"{name}\" in source string is out of range")
}
