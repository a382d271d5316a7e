//! Splits date, time and interval input into tokens, and reads the pieces that all of them share.
//!
//! Every token is ASCII, so it can be cut at any byte.

use smallvec::SmallVec;

use super::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::text::is_space;
use crate::{Error, error};

const MAX_TOKENS: usize = 25;

/// Why input was refused. It becomes an [`Error`] where the type and the whole input are known.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Syntax,
    Overflow,
    /// A month or day that no date has, which suggests the wrong order.
    MonthOrDay,
    Offset,
    UnknownZone(String),
    NoDateOrder,
    /// A word such as `now`, whose meaning changes with the clock.
    Relative,
}

pub(super) type Parsed<T> = Result<T, Fault>;

impl Fault {
    #[cold]
    pub fn into_error(self, type_name: &str, input: &str) -> Error {
        let overflow =
            || error!(DatetimeFieldOverflow, "date/time field value out of range: \"{input}\"");
        match self {
            Fault::Syntax => {
                error!(
                    InvalidDatetimeFormat,
                    "invalid input syntax for type {type_name}: \"{input}\""
                )
            }
            Fault::Overflow => overflow(),
            Fault::MonthOrDay => {
                overflow().with_hint("Perhaps you need a different \"datestyle\" setting.")
            }
            Fault::Offset => error!(
                InvalidTimeZoneDisplacementValue,
                "time zone displacement out of range: \"{input}\""
            ),
            Fault::UnknownZone(name) => {
                error!(InvalidParameterValue, "time zone \"{name}\" not recognized")
            }
            Fault::NoDateOrder => {
                error!(InvalidDatetimeFormat, "order of day and month is not known: \"{input}\"")
                    .with_hint(
                        "Set the option datestyle to 'DMY' if the day comes first, \
                         or to 'MDY' if the month does.",
                    )
            }
            Fault::Relative => Error::unsupported(format_args!("relative {type_name} \"{input}\""))
                .with_hint("Use now() or current_date."),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// `12` or `12.5`.
    Number,
    /// `12:30:00.5`.
    Clock,
    /// Parts joined by punctuation: `2024-01-02`, `2-jan-2024` or `Europe/Paris`.
    Compound,
    /// Letters.
    Word,
    /// A sign and then a digit: `+02:00` or `-1.5`.
    SignedNumber,
    /// A sign and then letters: `-infinity`.
    SignedWord,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub shape: Shape,
    pub negative: bool,
    /// Without the sign.
    pub text: &'a str,
}

pub(super) fn tokens(input: &str) -> Parsed<SmallVec<[Token<'_>; 8]>> {
    let mut tokens = SmallVec::new();
    let mut scanner = Scanner { bytes: input.as_bytes(), at: 0 };
    while let Some(first) = scanner.peek() {
        let mut start = scanner.at;
        scanner.at += 1;
        let shape = match first {
            b'0'..=b'9' => scanner.after_digit(),
            b'.' => scanner.finish(Shape::Number, b""),
            b'a'..=b'z' | b'A'..=b'Z' => {
                scanner.skip(|byte| byte.is_ascii_alphabetic());
                scanner.after_letters(&input[start..scanner.at])
            }
            b'+' | b'-' => {
                scanner.skip(is_space);
                start = scanner.at;
                scanner.after_sign()?
            }
            _ if is_space(first) || first.is_ascii_punctuation() => continue,
            _ => return Err(Fault::Syntax),
        };
        if tokens.len() == MAX_TOKENS {
            return Err(Fault::Syntax);
        }
        tokens.push(Token { shape, negative: first == b'-', text: &input[start..scanner.at] });
    }
    Ok(tokens)
}

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    fn peek(&self) -> Option<u8> {
        self.bytes.get(self.at).copied()
    }

    fn skip(&mut self, wanted: impl Fn(u8) -> bool) {
        while self.peek().is_some_and(&wanted) {
            self.at += 1;
        }
    }

    /// Ends a token that runs on through digits and these other bytes.
    fn finish(&mut self, shape: Shape, others: &[u8]) -> Shape {
        self.skip(|byte| byte.is_ascii_digit() || others.contains(&byte));
        shape
    }

    fn after_digit(&mut self) -> Shape {
        self.skip(|byte| byte.is_ascii_digit());
        let separator = match self.peek() {
            Some(b':') => return self.finish(Shape::Clock, b":."),
            Some(separator @ (b'-' | b'/' | b'.')) => separator,
            _ => return Shape::Number,
        };
        self.at += 1;
        if !self.peek().is_some_and(|byte| byte.is_ascii_digit()) {
            self.skip(|byte| byte.is_ascii_alphanumeric() || byte == separator);
            return Shape::Compound;
        }
        self.skip(|byte| byte.is_ascii_digit());
        if self.peek() == Some(separator) {
            return self.finish(Shape::Compound, &[separator]);
        }
        if separator == b'.' { Shape::Number } else { Shape::Compound }
    }

    fn after_letters(&mut self, letters: &str) -> Shape {
        match self.peek() {
            Some(b'-' | b'/' | b'.') => {}
            Some(b'+' | b'0'..=b'9') if keyword(letters).is_none() => {}
            _ => return Shape::Word,
        }
        self.skip(|byte| byte.is_ascii_alphanumeric() || b"+-/_.:".contains(&byte));
        Shape::Compound
    }

    fn after_sign(&mut self) -> Parsed<Shape> {
        match self.peek() {
            Some(b'0'..=b'9') => Ok(self.finish(Shape::SignedNumber, b":.-")),
            Some(b'a'..=b'z' | b'A'..=b'Z') => {
                self.skip(|byte| byte.is_ascii_alphabetic());
                Ok(Shape::SignedWord)
            }
            _ => Err(Fault::Syntax),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keyword {
    Month(i32),
    Weekday,
    Meridiem {
        afternoon: bool,
    },
    Era {
        before_christ: bool,
    },
    /// The `T` before a time.
    TimeFollows,
    JulianDayFollows,
    Midnight,
    Epoch,
    Infinity,
    Relative,
    Noise,
    /// A letter that only an interval gives a meaning to, as in `1h30m`.
    Unit,
}

pub(super) fn keyword(word: &str) -> Option<Keyword> {
    Some(match lower_case(word, &mut [0; WORD_BYTES]) {
        b"t" => Keyword::TimeFollows,
        b"jan" | b"january" => Keyword::Month(1),
        b"feb" | b"february" => Keyword::Month(2),
        b"mar" | b"march" => Keyword::Month(3),
        b"apr" | b"april" => Keyword::Month(4),
        b"may" => Keyword::Month(5),
        b"jun" | b"june" => Keyword::Month(6),
        b"jul" | b"july" => Keyword::Month(7),
        b"aug" | b"august" => Keyword::Month(8),
        b"sep" | b"sept" | b"september" => Keyword::Month(9),
        b"oct" | b"october" => Keyword::Month(10),
        b"nov" | b"november" => Keyword::Month(11),
        b"dec" | b"december" => Keyword::Month(12),
        b"sun" | b"sunday" | b"mon" | b"monday" | b"tue" | b"tues" | b"tuesday" | b"wed"
        | b"weds" | b"wednesday" | b"thu" | b"thur" | b"thurs" | b"thursday" | b"fri"
        | b"friday" | b"sat" | b"saturday" => Keyword::Weekday,
        b"am" => Keyword::Meridiem { afternoon: false },
        b"pm" => Keyword::Meridiem { afternoon: true },
        b"ad" => Keyword::Era { before_christ: false },
        b"bc" => Keyword::Era { before_christ: true },
        b"j" | b"jd" | b"julian" => Keyword::JulianDayFollows,
        b"allballs" => Keyword::Midnight,
        b"epoch" => Keyword::Epoch,
        b"infinity" => Keyword::Infinity,
        b"now" | b"today" | b"tomorrow" | b"yesterday" => Keyword::Relative,
        b"at" | b"on" => Keyword::Noise,
        b"y" | b"m" | b"d" | b"h" | b"mm" | b"s" => Keyword::Unit,
        _ => return None,
    })
}

/// PostgreSQL tells words apart by their first ten letters.
pub(super) const WORD_BYTES: usize = 10;

pub(super) fn lower_case<'a>(word: &str, buffer: &'a mut [u8; WORD_BYTES]) -> &'a [u8] {
    let length = word.len().min(WORD_BYTES);
    buffer[..length].copy_from_slice(&word.as_bytes()[..length]);
    buffer.make_ascii_lowercase();
    &buffer[..length]
}

/// Splits text after the digits that it opens with.
pub(super) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The number that `text` opens with, which is zero if it has no digits, and the rest.
pub(super) fn integer<T: std::str::FromStr + Default>(text: &str) -> Parsed<(T, &str)> {
    match split_digits(text) {
        ("", rest) => Ok((T::default(), rest)),
        (digits, rest) => Ok((digits.parse().map_err(|_| Fault::Overflow)?, rest)),
    }
}

/// The value of nothing, or of a point and the digits after it.
pub(super) fn fraction(text: &str) -> Parsed<f64> {
    match text.strip_prefix('.').map(split_digits) {
        None if text.is_empty() => Ok(0.0),
        Some(("", "")) => Ok(0.0),
        Some((_, "")) => text.parse().map_err(|_| Fault::Syntax),
        _ => Err(Fault::Syntax),
    }
}

/// As [`fraction`], for a part of a second.
pub(super) fn fraction_micros(text: &str) -> Parsed<i64> {
    Ok((fraction(text)? * 1e6).round_ties_even() as i64)
}

/// The fields of a clock. An interval's may show any number of hours.
#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    pub hour: i64,
    pub minute: i32,
    pub second: i32,
    pub micros: i64,
}

impl Clock {
    /// Reads `h:m`, `h:m:s`, `h:m:s.f` or `m:s.f`.
    pub fn read(text: &str) -> Parsed<Clock> {
        let (first, rest) = integer::<i64>(text)?;
        let (second, rest) = integer(rest.strip_prefix(':').ok_or(Fault::Syntax)?)?;
        let clock = if let Some(rest) = rest.strip_prefix(':') {
            let (third, rest) = integer(rest)?;
            Clock { hour: first, minute: second, second: third, micros: fraction_micros(rest)? }
        } else if rest.is_empty() {
            Clock { hour: first, minute: second, ..Clock::default() }
        } else {
            let micros = fraction_micros(rest)?;
            Clock { hour: 0, minute: first.try_into().or(Err(Fault::Overflow))?, second, micros }
        };
        if clock.minute > 59 || clock.second > 60 { Err(Fault::Overflow) } else { Ok(clock) }
    }

    pub fn total_micros(self) -> i128 {
        let below_hour = i64::from(self.minute) * MICROS_PER_MINUTE
            + i64::from(self.second) * MICROS_PER_SECOND
            + self.micros;
        i128::from(self.hour) * i128::from(MICROS_PER_HOUR) + i128::from(below_hour)
    }
}
