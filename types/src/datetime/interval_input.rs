//! Reading intervals, in PostgreSQL's own form and in ISO 8601.
//!
//! A fraction of a unit spills into the smaller fields; a fraction of a year stops at months.

use super::lexer::{self, Clock, Fault, Parsed, Shape, Token, fraction, split_digits};
use super::{
    DAYS_PER_MONTH, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, Unit,
};
use crate::{Interval, Result, error};

/// Reads an interval.
pub fn parse_interval(input: &str) -> Result<Interval> {
    let sum = match lexer::tokens(input).as_deref() {
        Ok([only]) if only.text.eq_ignore_ascii_case("infinity") => {
            return Ok(Interval::infinity(only.negative));
        }
        Ok(tokens) => read_words(tokens),
        Err(_) => Err(Fault::Syntax),
    };
    match sum.or_else(|fault| if fault == Fault::Syntax { read_iso(input) } else { Err(fault) }) {
        Ok(sum) => {
            let months = i128::from(sum.years) * 12 + i128::from(sum.months);
            Interval::finite(months, sum.days.into(), sum.micros.into())
        }
        Err(Fault::Overflow) => {
            Err(error!(IntervalFieldOverflow, "interval field value out of range: \"{input}\""))
        }
        Err(fault) => Err(fault.into_error("interval", input)),
    }
}

const SECOND_UNITS: u32 = Unit::Second.bit() | Unit::Millisecond.bit() | Unit::Microsecond.bit();
const CLOCK_UNITS: u32 = Unit::Hour.bit() | Unit::Minute.bit() | SECOND_UNITS;

/// A count of some unit. Both parts have the same sign.
#[derive(Clone, Copy)]
struct Amount {
    whole: i64,
    fraction: f64,
}

#[derive(Default)]
struct Sum {
    years: i32,
    months: i32,
    days: i32,
    micros: i64,
}

fn accumulate<T: Copy + Into<i128> + TryFrom<i128>>(field: &mut T, amount: i128) -> Parsed<()> {
    let fit = |value| T::try_from(value).or(Err(Fault::Overflow));
    *field = fit((*field).into() + fit(amount)?.into())?;
    Ok(())
}

impl Sum {
    fn add(&mut self, amount: Amount, unit: Unit) -> Parsed<()> {
        match unit {
            Unit::Microsecond => self.add_micros(amount, 1),
            Unit::Millisecond => self.add_micros(amount, 1000),
            Unit::Second => self.add_micros(amount, MICROS_PER_SECOND),
            Unit::Minute => self.add_micros(amount, MICROS_PER_MINUTE),
            Unit::Hour => self.add_micros(amount, MICROS_PER_HOUR),
            Unit::Day => self.add_days(amount, 1),
            Unit::Week => self.add_days(amount, 7),
            Unit::Month => {
                accumulate(&mut self.months, amount.whole.into())?;
                self.add_days(Amount { whole: 0, ..amount }, DAYS_PER_MONTH)
            }
            Unit::Year => self.add_years(amount, 1),
            Unit::Decade => self.add_years(amount, 10),
            Unit::Century => self.add_years(amount, 100),
            Unit::Millennium => self.add_years(amount, 1000),
            _ => Err(Fault::Syntax),
        }
    }

    fn add_micros(&mut self, amount: Amount, size: i64) -> Parsed<()> {
        accumulate(&mut self.micros, i128::from(amount.whole) * i128::from(size))?;
        let part = amount.fraction * size as f64;
        // Exactly half a microsecond rounds toward zero.
        let rounded = part.trunc() + part.fract().round_ties_even();
        accumulate(&mut self.micros, rounded as i128)
    }

    fn add_days(&mut self, amount: Amount, size: i64) -> Parsed<()> {
        accumulate(&mut self.days, i128::from(amount.whole) * i128::from(size))?;
        let part = amount.fraction * size as f64;
        accumulate(&mut self.days, part as i128)?;
        self.add_micros(Amount { whole: 0, fraction: part.fract() }, MICROS_PER_DAY)
    }

    fn add_years(&mut self, amount: Amount, size: i64) -> Parsed<()> {
        accumulate(&mut self.years, i128::from(amount.whole) * i128::from(size))?;
        let months = (amount.fraction * size as f64 * 12.0).round_ties_even();
        accumulate(&mut self.months, months as i128)
    }

    fn negated(self) -> Option<Sum> {
        Some(Sum {
            years: self.years.checked_neg()?,
            months: self.months.checked_neg()?,
            days: self.days.checked_neg()?,
            micros: self.micros.checked_neg()?,
        })
    }
}

/// Reads `1 year 2 days 03:04:05 ago` from the right, since each unit follows its number.
fn read_words(tokens: &[Token<'_>]) -> Parsed<Sum> {
    let ago = tokens
        .last()
        .is_some_and(|last| last.shape == Shape::Word && last.text.eq_ignore_ascii_case("ago"));
    let mut sum = Sum::default();
    // The unit of the next number to the left, and whether a word has just named it.
    let (mut unit, mut named) = ((!ago).then_some(Unit::Second), false);
    let mut seen = 0;
    for &token in tokens.iter().rev().skip(ago.into()) {
        let given = match token.shape {
            Shape::Word if !named => {
                (unit, named) = (Some(Unit::named(token.text).ok_or(Fault::Syntax)?), true);
                continue;
            }
            Shape::Word | Shape::SignedWord => return Err(Fault::Syntax),
            shape if shape == Shape::Clock || Clock::read(token.text).is_ok() => {
                let size = Clock::read(token.text)?.total_micros();
                let size = i64::try_from(size).or(Err(Fault::Overflow))?;
                sum.micros = if token.negative { -size } else { size };
                unit = Some(Unit::Day);
                CLOCK_UNITS
            }
            _ => {
                let (amount, own_unit) = read_amount(token)?;
                let used = own_unit.or(unit).ok_or(Fault::Syntax)?;
                sum.add(amount, used)?;
                unit = Some(if used == Unit::Hour { Unit::Day } else { used });
                if used == Unit::Second && amount.fraction != 0.0 {
                    SECOND_UNITS
                } else {
                    used.bit()
                }
            }
        };
        if seen & given != 0 {
            return Err(Fault::Syntax);
        }
        seen |= given;
        named = false;
    }
    if seen == 0 || named {
        return Err(Fault::Syntax);
    }
    if ago { sum.negated().ok_or(Fault::Overflow) } else { Ok(sum) }
}

/// Reads `1`, `1.5`, or `1-6`, which is years and months and so brings its own unit.
fn read_amount(token: Token<'_>) -> Parsed<(Amount, Option<Unit>)> {
    let sign = if token.negative { -1 } else { 1 };
    let signed = |size: i128| i64::try_from(size * i128::from(sign)).or(Err(Fault::Overflow));
    let (size, rest) = lexer::integer::<u64>(token.text)?;
    let whole = signed(size.into())?;
    let Some(months) = rest.strip_prefix('-') else {
        return Ok((Amount { whole, fraction: fraction(rest)? * f64::from(sign) }, None));
    };
    match lexer::integer::<u64>(months)? {
        (12.., _) => Err(Fault::Overflow),
        (months, "") => {
            let whole = signed(i128::from(size) * 12 + i128::from(months))?;
            Ok((Amount { whole, fraction: 0.0 }, Some(Unit::Month)))
        }
        _ => Err(Fault::Syntax),
    }
}

/// One half of an ISO 8601 duration: before the `T` or after it.
struct IsoPart {
    designators: &'static [(char, Unit)],
    separator: char,
    /// How many digits the form without separators has.
    compact_digits: usize,
}

const ISO_DATE: IsoPart = IsoPart {
    designators: &[('Y', Unit::Year), ('M', Unit::Month), ('D', Unit::Day), ('W', Unit::Week)],
    separator: '-',
    compact_digits: 8,
};

const ISO_TIME: IsoPart = IsoPart {
    designators: &[('H', Unit::Hour), ('M', Unit::Minute), ('S', Unit::Second)],
    separator: ':',
    compact_digits: 6,
};

/// Reads `P1Y2M3DT4H5M6S`, `P0001-02-03T04:05:06` or `P00010203T040506`.
fn read_iso(input: &str) -> Parsed<Sum> {
    let body = input.strip_prefix('P').filter(|body| !body.is_empty()).ok_or(Fault::Syntax)?;
    let mut sum = Sum::default();
    let (date, time) = body.split_once('T').unwrap_or((body, ""));
    read_iso_part(date, &ISO_DATE, &mut sum)?;
    read_iso_part(time, &ISO_TIME, &mut sum)?;
    Ok(sum)
}

fn read_iso_part(text: &str, part: &IsoPart, sum: &mut Sum) -> Parsed<()> {
    if text.is_empty() {
        return Ok(());
    }
    let (mut amount, mut rest) = iso_number(text)?;
    let [first, second, third] = [0, 1, 2].map(|index| part.designators[index].1);
    let digits = split_digits(text.strip_prefix('-').unwrap_or(text)).0;
    if rest.is_empty() && digits.len() == part.compact_digits {
        let whole = |whole| Amount { whole, fraction: 0.0 };
        sum.add(whole(amount.whole / 10_000), first)?;
        sum.add(whole(amount.whole / 100 % 100), second)?;
        sum.add(whole(amount.whole % 100), third)?;
        // PostgreSQL takes the fraction of a compact time as one of a microsecond.
        let unit = if third == Unit::Second { Unit::Microsecond } else { third };
        return sum.add(Amount { whole: 0, ..amount }, unit);
    }
    if rest.is_empty() || rest.starts_with(part.separator) {
        sum.add(amount, first)?;
        for unit in [second, third] {
            let Some(next) = rest.strip_prefix(part.separator) else { break };
            (amount, rest) = iso_number(next)?;
            sum.add(amount, unit)?;
        }
        return if rest.is_empty() { Ok(()) } else { Err(Fault::Syntax) };
    }
    loop {
        let designator = part.designators.iter().find(|(letter, _)| rest.starts_with(*letter));
        sum.add(amount, designator.ok_or(Fault::Syntax)?.1)?;
        if rest.len() == 1 {
            return Ok(());
        }
        (amount, rest) = iso_number(&rest[1..])?;
    }
}

/// The decimal number that `text` opens with, and the rest.
fn iso_number(text: &str) -> Parsed<(Amount, &str)> {
    let mut rest = split_digits(text.strip_prefix('-').unwrap_or(text)).1;
    if let Some(after) = rest.strip_prefix('.') {
        rest = split_digits(after).1;
    }
    if let Some(after) = rest.strip_prefix(['e', 'E']) {
        rest = split_digits(after.strip_prefix(['+', '-']).unwrap_or(after)).1;
    }
    match text[..text.len() - rest.len()].parse::<f64>() {
        Ok(value) if value.abs() <= 1e15 => {
            Ok((Amount { whole: value as i64, fraction: value.fract() }, rest))
        }
        Ok(value) if value.is_finite() => Err(Fault::Overflow),
        _ => Err(Fault::Syntax),
    }
}
