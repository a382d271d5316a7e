//! Gives each token of a date or time its meaning, which depends on the fields already seen.
//!
//! No field may be given twice.

use std::mem;

use super::lexer::{
    self, Clock, Fault, Keyword, Parsed, Shape, Token, fraction, fraction_micros, integer,
};
use super::{CivilDate, DateOrder, FIRST_DAY, MICROS_PER_DAY, TimeZone};

const MAX_OFFSET_HOURS: i32 = 15;

/// What a date or timestamp input says.
pub(super) enum Moment {
    Local { days: i64, micros: i64, zone: Option<Zone> },
    Epoch,
    Infinity { negative: bool },
}

pub(super) enum Zone {
    SecondsEast(i32),
    Named(TimeZone),
}

/// What a keyword has said of the next token.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Announced {
    Time,
    JulianDay,
}

#[derive(Default)]
struct Fields {
    order: Option<DateOrder>,
    /// Whether a bare number can only be a time.
    time_only: bool,
    year: Option<i32>,
    month: Option<i32>,
    day: Option<i32>,
    day_of_year: Option<i32>,
    clock: Option<Clock>,
    zone: Option<Zone>,
    afternoon: Option<bool>,
    before_christ: Option<bool>,
    weekday: Option<()>,
    special: Option<Moment>,
    announced: Option<Announced>,
    named_month: bool,
    two_digit_year: bool,
    julian: bool,
    /// Whether `order` decided what the first number is.
    order_mattered: bool,
}

pub(super) fn read_moment(input: &str, order: Option<DateOrder>) -> Parsed<Moment> {
    let mut fields = Fields { order, ..Fields::default() };
    let tokens = lexer::tokens(input)?;
    for &token in &tokens {
        fields.token(token)?;
    }
    if let Some(special) = fields.special.take() {
        return if tokens.len() == 1 { Ok(special) } else { Err(Fault::Syntax) };
    }
    let days = fields.days()?;
    let micros = fields.clock()?.total_micros() as i64;
    Ok(Moment::Local { days: days.ok_or(Fault::Syntax)?, micros, zone: fields.zone })
}

/// Reads a time of day. A date and a zone beside it are checked and then dropped.
pub(super) fn read_time(input: &str, order: Option<DateOrder>) -> Parsed<i64> {
    let mut fields = Fields { order, ..Fields::default() };
    let tokens = lexer::tokens(input)?;
    let mut rest = &tokens[..];
    if let [first, second, ..] = rest {
        let ends_in_compound = rest.last().is_some_and(|last| last.shape == Shape::Compound);
        let dated = match first.shape {
            Shape::Compound => ends_in_compound || second.shape == Shape::Clock,
            Shape::Number => ends_in_compound && first.text.contains('.'),
            _ => false,
        };
        if dated {
            fields.whole_date(first.text)?;
            rest = &rest[1..];
        }
    }
    fields.time_only = true;
    for &token in rest {
        fields.token(token)?;
    }
    let dated = fields.days()?.is_some();
    let clock = check_clock(fields.clock()?)?;
    let needs_date = matches!(&fields.zone, Some(Zone::Named(zone)) if !zone.is_fixed());
    if fields.clock.is_none() || (needs_date && !dated) {
        return Err(Fault::Syntax);
    }
    Ok(clock.total_micros() as i64)
}

fn set<T>(field: &mut Option<T>, value: T) -> Parsed<()> {
    if field.replace(value).is_some() { Err(Fault::Syntax) } else { Ok(()) }
}

fn check_clock(clock: Clock) -> Parsed<Clock> {
    let fits = clock.minute < 60 && clock.second <= 60;
    if fits && clock.total_micros() <= MICROS_PER_DAY.into() {
        Ok(clock)
    } else {
        Err(Fault::Overflow)
    }
}

impl Fields {
    fn token(&mut self, token: Token<'_>) -> Parsed<()> {
        match token.shape {
            Shape::Number => self.number(token.text),
            Shape::Compound => self.compound(token.text),
            Shape::Clock if self.announced.take() == Some(Announced::JulianDay) => {
                Err(Fault::Syntax)
            }
            Shape::Clock if self.time_only => set(&mut self.clock, Clock::read(token.text)?),
            Shape::Clock => set(&mut self.clock, check_clock(Clock::read(token.text)?)?),
            Shape::SignedNumber => set(&mut self.zone, offset(token.negative, token.text)?),
            Shape::Word => self.word(token.text),
            Shape::SignedWord if !self.time_only && token.text.eq_ignore_ascii_case("infinity") => {
                set(&mut self.special, Moment::Infinity { negative: token.negative })
            }
            Shape::SignedWord => Err(Fault::Syntax),
        }
    }

    fn date_is_empty(&self) -> bool {
        self.year.is_none() && self.month.is_none() && self.day.is_none()
    }

    fn date_is_full(&self) -> bool {
        self.year.is_some() && self.month.is_some() && self.day.is_some()
    }

    fn word(&mut self, word: &str) -> Parsed<()> {
        let Some(keyword) = lexer::keyword(word) else {
            let zone = TimeZone::abbreviation_offset(word).map(Zone::SecondsEast);
            let zone = zone.or_else(|| TimeZone::find(word).map(Zone::Named));
            return set(&mut self.zone, zone.ok_or(Fault::Syntax)?);
        };
        match keyword {
            Keyword::Noise => Ok(()),
            Keyword::Relative => Err(Fault::Relative),
            Keyword::Meridiem { afternoon } => set(&mut self.afternoon, afternoon),
            Keyword::Era { before_christ } => set(&mut self.before_christ, before_christ),
            Keyword::JulianDayFollows => set(&mut self.announced, Announced::JulianDay),
            Keyword::TimeFollows if self.time_only || self.date_is_full() => {
                set(&mut self.announced, Announced::Time)
            }
            Keyword::Midnight => {
                set(&mut self.clock, Clock::default())?;
                set(&mut self.zone, Zone::SecondsEast(0))
            }
            _ if self.time_only => Err(Fault::Syntax),
            Keyword::TimeFollows | Keyword::Unit => Err(Fault::Syntax),
            Keyword::Weekday => set(&mut self.weekday, ()),
            Keyword::Epoch => set(&mut self.special, Moment::Epoch),
            Keyword::Infinity => set(&mut self.special, Moment::Infinity { negative: false }),
            Keyword::Month(month) => {
                // In `8 January`, the number that passed for a month was the day.
                if !self.named_month && self.day.is_none() {
                    self.day = self.month.take_if(|number| (1..=31).contains(number));
                }
                self.named_month = true;
                set(&mut self.month, month)
            }
        }
    }

    fn compound(&mut self, text: &str) -> Parsed<()> {
        let announced = self.announced.take();
        if announced == Some(Announced::JulianDay) {
            let (day, rest) = integer(text)?;
            self.julian_day(day)?;
            set(&mut self.clock, Clock::default())?;
            return set(
                &mut self.zone,
                offset(true, rest.strip_prefix('-').ok_or(Fault::Syntax)?)?,
            );
        }
        if announced.is_none() && !self.time_only && (self.month.is_none() || self.day.is_none()) {
            return self.whole_date(text);
        }
        if announced.is_none() && !text.starts_with(|c: char| c.is_ascii_digit()) {
            let unknown = || Fault::UnknownZone(text.to_ascii_lowercase());
            return set(&mut self.zone, Zone::Named(TimeZone::find(text).ok_or_else(unknown)?));
        }
        // A compact time with a western offset, as in `040506-08`.
        let (time, west) =
            text.split_once('-').filter(|_| self.clock.is_none()).ok_or(Fault::Syntax)?;
        let zone = offset(true, west)?;
        self.compact(time)?;
        set(&mut self.zone, zone)
    }

    fn number(&mut self, text: &str) -> Parsed<()> {
        match (self.announced.take(), text.find('.')) {
            (Some(Announced::Time), _) => self.compact_time(text),
            (Some(Announced::JulianDay), point) => {
                let (day, rest) = integer(text)?;
                self.julian_day(day)?;
                let micros = (fraction(rest)? * MICROS_PER_DAY as f64) as i64;
                point.map_or(Ok(()), |_| set(&mut self.clock, Clock { micros, ..Clock::default() }))
            }
            _ if self.time_only => self.compact_time(text),
            (_, Some(_)) if self.date_is_empty() => self.whole_date(text),
            (_, Some(3..)) => self.compact_time(text),
            _ if text.len() >= 6 && (self.date_is_empty() || self.clock.is_none()) => {
                self.compact(text)
            }
            _ => self.date_part(text, self.named_month),
        }
    }

    fn julian_day(&mut self, day: i32) -> Parsed<()> {
        let date = CivilDate::from_days((i64::from(day) + FIRST_DAY) as i32);
        self.julian = true;
        self.set_date(date.year, date.month.into(), date.day.into())
    }

    fn set_date(&mut self, year: i32, month: i32, day: i32) -> Parsed<()> {
        set(&mut self.year, year)?;
        set(&mut self.month, month)?;
        set(&mut self.day, day)
    }

    /// Reads `yyyymmdd` or `yymmdd` while the date is missing, and otherwise a compact time.
    fn compact(&mut self, text: &str) -> Parsed<()> {
        if self.time_only || self.date_is_full() || text.len() < 6 || text.contains('.') {
            return self.compact_time(text);
        }
        let (year, rest) = text.split_at(text.len() - 4);
        self.two_digit_year = year.len() == 2;
        self.set_date(integer(year)?.0, integer(&rest[..2])?.0, integer(&rest[2..])?.0)
    }

    /// Reads `hhmm` or `hhmmss`, with any fraction of a second.
    fn compact_time(&mut self, text: &str) -> Parsed<()> {
        let (digits, rest) = lexer::split_digits(text);
        if !matches!(digits.len(), 4 | 6) {
            return Err(Fault::Syntax);
        }
        let clock = Clock {
            hour: integer(&digits[..2])?.0,
            minute: integer(&digits[2..4])?.0,
            second: integer(&digits[4..])?.0,
            micros: fraction_micros(rest)?,
        };
        set(&mut self.clock, clock)
    }

    /// Reads a token that completes the date, such as `2024-01-02` or `2-Jan-2024`.
    fn whole_date(&mut self, text: &str) -> Parsed<()> {
        let mut named_month = false;
        for part in date_parts(text) {
            let part = part?;
            if part.starts_with(|c: char| c.is_ascii_alphabetic()) {
                let Some(Keyword::Month(month)) = lexer::keyword(part) else {
                    return Err(Fault::Syntax);
                };
                set(&mut self.month, month)?;
                named_month = true;
            }
        }
        for part in date_parts(text).flatten() {
            if part.starts_with(|c: char| c.is_ascii_digit()) {
                self.date_part(part, named_month)?;
            }
        }
        let follows_other_fields = self.clock.is_some()
            || self.weekday.is_some()
            || self.afternoon.is_some()
            || self.before_christ.is_some();
        if self.date_is_full() && !follows_other_fields { Ok(()) } else { Err(Fault::Syntax) }
    }

    /// Reads a number as the next field of the date.
    fn date_part(&mut self, text: &str, named_month: bool) -> Parsed<()> {
        let (value, rest) = integer(text)?;
        if self.date_is_full() {
            return self.compact_time(text);
        }
        if !rest.is_empty() {
            return Err(Fault::Syntax);
        }
        let long = text.len() >= 3;
        let year_first = long || self.order == Some(DateOrder::Ymd);
        match (self.year, self.month, self.day) {
            (Some(_), None, None) if text.len() == 3 && (1..=366).contains(&value) => {
                (self.day_of_year, self.month, self.day) = (Some(value), Some(1), Some(1));
            }
            (None, None, None) if !year_first => {
                self.order_mattered = true;
                let day_first = self.order == Some(DateOrder::Dmy);
                *(if day_first { &mut self.day } else { &mut self.month }) = Some(value);
            }
            (Some(_), None, None) | (None, None, Some(_)) => self.month = Some(value),
            (None, Some(_), None) if !(named_month && year_first) => self.day = Some(value),
            (None, _, _) => (self.year, self.two_digit_year) = (Some(value), !long),
            // In `08-Jan-1999`, the number that passed for a year was the day.
            (Some(day), Some(_), None) if named_month && long && self.two_digit_year => {
                (self.year, self.day, self.two_digit_year) = (Some(value), Some(day), false);
            }
            (Some(_), Some(_), None) => self.day = Some(value),
            (Some(_), _, Some(_)) => return Err(Fault::Syntax),
        }
        Ok(())
    }

    /// The date, if all of it was given.
    fn days(&self) -> Parsed<Option<i64>> {
        if self.announced.is_some() {
            return Err(Fault::Syntax);
        }
        if self.order.is_none() && self.order_mattered && !self.named_month && self.date_is_full() {
            return Err(Fault::NoDateOrder);
        }
        let before_christ = self.before_christ == Some(true);
        let year = match self.year {
            None => None,
            Some(year) if self.julian => Some(year),
            Some(year) if self.two_digit_year && !before_christ => {
                Some(year + if year < 70 { 2000 } else { 1900 })
            }
            Some(0) => return Err(Fault::Overflow),
            Some(year) => Some(if before_christ { 1 - year } else { year }),
        };
        if self.month.is_some_and(|month| !(1..=12).contains(&month))
            || self.day.is_some_and(|day| !(1..=31).contains(&day))
        {
            return Err(Fault::MonthOrDay);
        }
        let (Some(year), Some(month), Some(day)) = (year, self.month, self.day) else {
            return Ok(None);
        };
        let date = CivilDate { year, month: month as u8, day: day as u8 };
        if !date.is_valid() {
            return Err(Fault::Overflow);
        }
        Ok(Some(date.to_days() + i64::from(self.day_of_year.unwrap_or(1)) - 1))
    }

    /// The time on a 24-hour clock; midnight if none was given.
    fn clock(&self) -> Parsed<Clock> {
        let clock = self.clock.unwrap_or_default();
        match self.afternoon {
            None => Ok(clock),
            Some(_) if clock.hour > 12 => Err(Fault::Overflow),
            Some(afternoon) => {
                Ok(Clock { hour: clock.hour % 12 + 12 * i64::from(afternoon), ..clock })
            }
        }
    }
}

/// The runs of digits and of letters in a date. The byte after each run is its separator.
fn date_parts(mut rest: &str) -> impl Iterator<Item = Parsed<&str>> {
    std::iter::from_fn(move || {
        let text = mem::take(&mut rest);
        text.bytes().next()?;
        let text = text.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
        let letters = text.bytes().take_while(u8::is_ascii_alphabetic).count();
        let part = if letters > 0 { &text[..letters] } else { lexer::split_digits(text).0 };
        rest = text.get(part.len() + 1..).unwrap_or_default();
        Some(if part.is_empty() { Err(Fault::Syntax) } else { Ok(part) })
    })
}

/// Reads what follows the sign of an offset: `h`, `hhmm`, `h:m` or `h:m:s`.
fn offset(west: bool, text: &str) -> Parsed<Zone> {
    let part = |text| integer::<i32>(text).or(Err(Fault::Offset));
    let (mut hours, mut rest) = part(text)?;
    let (mut minutes, mut seconds) = (0, 0);
    if let Some(after) = rest.strip_prefix(':') {
        (minutes, rest) = part(after)?;
        if let Some(after) = rest.strip_prefix(':') {
            (seconds, rest) = part(after)?;
        }
    } else if rest.is_empty() && text.len() > 2 {
        (hours, minutes) = (hours / 100, hours % 100);
    }
    if hours > MAX_OFFSET_HOURS || minutes > 59 || seconds > 59 {
        return Err(Fault::Offset);
    }
    let size = hours * 3600 + minutes * 60 + seconds;
    if rest.is_empty() {
        Ok(Zone::SecondsEast(if west { -size } else { size }))
    } else {
        Err(Fault::Syntax)
    }
}
