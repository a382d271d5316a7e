//! Arithmetic and conversions. A result out of range is an error, never an infinity.

use super::{
    CivilDate, DAYS_PER_MONTH, MICROS_PER_DAY, MICROS_PER_SECOND, TimeZone, check_date,
    check_timestamp, days_in_month, is_infinite, is_infinite_date, out_of_range,
};
use crate::{Interval, Result, error};

const SECONDS_PER_DAY: f64 = (MICROS_PER_DAY / MICROS_PER_SECOND) as f64;

/// The midnight that starts a date.
pub fn date_to_timestamp(date: i32) -> Result<i64> {
    match date {
        i32::MIN => Ok(i64::MIN),
        i32::MAX => Ok(i64::MAX),
        _ => check_timestamp(i128::from(date) * i128::from(MICROS_PER_DAY))
            .map_err(|_| error!(DatetimeFieldOverflow, "date out of range for timestamp")),
    }
}

/// The date of a timestamp.
pub fn timestamp_to_date(timestamp: i64) -> i32 {
    match timestamp {
        i64::MIN => i32::MIN,
        i64::MAX => i32::MAX,
        _ => timestamp.div_euclid(MICROS_PER_DAY) as i32,
    }
}

/// The time of day of a timestamp. An infinite one has none.
pub fn timestamp_to_time(timestamp: i64) -> Option<i64> {
    (!is_infinite(timestamp)).then(|| timestamp.rem_euclid(MICROS_PER_DAY))
}

/// `date + integer`.
pub fn date_add_days(date: i32, days: i64) -> Result<i32> {
    if is_infinite_date(date) { Ok(date) } else { check_date(days.saturating_add(date.into())) }
}

/// `date - date`, in days.
pub fn date_difference(left: i32, right: i32) -> Result<i32> {
    if is_infinite_date(left) || is_infinite_date(right) {
        return Err(error!(DatetimeFieldOverflow, "cannot subtract infinite dates"));
    }
    left.checked_sub(right).ok_or_else(|| out_of_range("date"))
}

/// `time + interval`, which wraps around midnight.
pub fn time_add(time: i64, interval: Interval) -> Result<i64> {
    if interval.is_infinite() {
        return Err(error!(DatetimeFieldOverflow, "cannot add infinite interval to time"));
    }
    Ok((time + interval.micros % MICROS_PER_DAY).rem_euclid(MICROS_PER_DAY))
}

/// `timestamp + interval`. To subtract, add [`Interval::neg`].
pub fn timestamp_add(timestamp: i64, interval: Interval) -> Result<i64> {
    timestamptz_add(timestamp, interval, &TimeZone::UTC)
}

/// `timestamptz + interval`: months and then days move the zone's calendar, and the rest elapses.
pub fn timestamptz_add(mut timestamp: i64, interval: Interval, zone: &TimeZone) -> Result<i64> {
    if interval.is_infinite() {
        let infinity = interval.micros;
        let opposed = is_infinite(timestamp) && timestamp != infinity;
        return if opposed { Err(out_of_range("timestamp")) } else { Ok(infinity) };
    }
    if is_infinite(timestamp) {
        return Ok(timestamp);
    }
    if interval.months != 0 {
        timestamp = move_date(timestamp, zone, |days| add_months(days, interval.months))?;
    }
    if interval.days != 0 {
        timestamp = move_date(timestamp, zone, |days| i64::from(days) + i64::from(interval.days))?;
    }
    check_timestamp(i128::from(timestamp) + i128::from(interval.micros))
}

/// Changes the local date and keeps the local time.
fn move_date(timestamp: i64, zone: &TimeZone, change: impl Fn(i32) -> i64) -> Result<i64> {
    let local = timestamp.saturating_add(i64::from(zone.offset_at(timestamp)) * MICROS_PER_SECOND);
    let days = change(local.div_euclid(MICROS_PER_DAY) as i32);
    let time = local.rem_euclid(MICROS_PER_DAY);
    zone.resolve(i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(time))
}

/// A day that the new month lacks becomes its last.
fn add_months(days: i32, months: i32) -> i64 {
    let date = CivilDate::from_days(days);
    let months = i64::from(date.year) * 12 + i64::from(date.month) - 1 + i64::from(months);
    let (year, month) = (months.div_euclid(12) as i32, months.rem_euclid(12) as u8 + 1);
    CivilDate { year, month, day: date.day.min(days_in_month(year, month)) }.to_days()
}

/// `timestamp - timestamp`, with or without a zone, in days of 24 hours and a remainder.
pub fn timestamp_difference(left: i64, right: i64) -> Result<Interval> {
    if is_infinite(left) || is_infinite(right) {
        return if left == right {
            Err(out_of_range("interval"))
        } else {
            Ok(Interval::infinity(left < right))
        };
    }
    let micros = left.checked_sub(right).ok_or_else(|| out_of_range("interval"))?;
    let days = (micros / MICROS_PER_DAY) as i32;
    Ok(Interval { months: 0, days, micros: micros % MICROS_PER_DAY })
}

impl Interval {
    /// Longer than any other interval.
    pub const INFINITY: Interval = Interval { months: i32::MAX, days: i32::MAX, micros: i64::MAX };
    /// Less than any other interval.
    pub const NEGATIVE_INFINITY: Interval =
        Interval { months: i32::MIN, days: i32::MIN, micros: i64::MIN };

    /// Whether this is `infinity` or `-infinity`.
    pub fn is_infinite(&self) -> bool {
        matches!(*self, Interval::INFINITY | Interval::NEGATIVE_INFINITY)
    }

    /// The length by which intervals compare, taking a month as 30 days and a day as 24 hours.
    pub fn span_micros(&self) -> i128 {
        let days = i64::from(self.months) * DAYS_PER_MONTH + i64::from(self.days);
        i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(self.micros)
    }

    /// The interval with the opposite sign.
    pub fn neg(&self) -> Result<Interval> {
        Interval::default().sub(*self)
    }

    /// The sum, field by field.
    pub fn add(&self, other: Interval) -> Result<Interval> {
        self.add_signed(other, 1)
    }

    /// The difference, field by field.
    pub fn sub(&self, other: Interval) -> Result<Interval> {
        self.add_signed(other, -1)
    }

    fn add_signed(&self, other: Interval, sign: i128) -> Result<Interval> {
        if other.is_infinite() {
            let infinity = Interval::infinity((other.months < 0) != (sign < 0));
            let opposed = self.is_infinite() && *self != infinity;
            return if opposed { Err(out_of_range("interval")) } else { Ok(infinity) };
        }
        if self.is_infinite() {
            return Ok(*self);
        }
        Interval::finite(
            i128::from(self.months) + sign * i128::from(other.months),
            i128::from(self.days) + sign * i128::from(other.days),
            i128::from(self.micros) + sign * i128::from(other.micros),
        )
    }

    /// `interval * double precision`.
    pub fn mul(&self, factor: f64) -> Result<Interval> {
        if !self.is_infinite() && !factor.is_infinite() {
            return self.scale(|field| field * factor);
        }
        let span = self.span_micros();
        if factor.is_nan() || factor == 0.0 || span == 0 {
            return Err(out_of_range("interval"));
        }
        Ok(Interval::infinity((span < 0) != (factor < 0.0)))
    }

    /// `interval / double precision`.
    pub fn div(&self, divisor: f64) -> Result<Interval> {
        if divisor == 0.0 {
            Err(error!(DivisionByZero, "division by zero"))
        } else if !self.is_infinite() {
            self.scale(|field| field / divisor)
        } else if divisor.is_finite() {
            Ok(Interval::infinity((self.months < 0) != (divisor < 0.0)))
        } else {
            Err(out_of_range("interval"))
        }
    }

    /// Scales each field. Fractions of months spill into days and those of days into time, each
    /// rounded to six places so that a third of three months is whole.
    fn scale(&self, apply: impl Fn(f64) -> f64) -> Result<Interval> {
        let six_places = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (apply(self.months.into()), apply(self.days.into()));
        let spilled_days = six_places(months.fract() * DAYS_PER_MONTH as f64);
        let part_days = days.fract() + spilled_days - spilled_days.trunc();
        let seconds = six_places(part_days * SECONDS_PER_DAY);
        let carried_days = (seconds / SECONDS_PER_DAY).trunc();
        let seconds = seconds - carried_days * SECONDS_PER_DAY;
        let micros = (apply(self.micros as f64) + seconds * 1e6).round_ties_even();
        if !micros.is_finite() {
            return Err(out_of_range("interval"));
        }
        let days = days.trunc() + carried_days + spilled_days.trunc();
        Interval::finite(months as i128, days as i128, micros as i128)
    }

    pub(super) fn infinity(negative: bool) -> Interval {
        if negative { Interval::NEGATIVE_INFINITY } else { Interval::INFINITY }
    }

    /// The interval with these fields, if they are in range.
    pub fn finite(months: i128, days: i128, micros: i128) -> Result<Interval> {
        if let (Ok(months), Ok(days), Ok(micros)) =
            (months.try_into(), days.try_into(), micros.try_into())
            && let interval = (Interval { months, days, micros })
            && !interval.is_infinite()
        {
            return Ok(interval);
        }
        Err(out_of_range("interval"))
    }
}
