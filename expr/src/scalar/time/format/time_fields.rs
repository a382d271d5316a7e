//! The fields that a template read, and the date and time that they add up to.
//!
//! As in PostgreSQL, a field that is zero counts as absent.

use freshet_types::datetime::{
    CivilDate, FIRST_DAY, MICROS_PER_SECOND, days_in_month, iso_year_start,
};
use freshet_types::{Error, Result, error};

/// What the input said. Each number fits in 32 bits, so combining them cannot overflow.
#[derive(Default)]
pub(super) struct Fields {
    /// Whether the date is given by ISO weeks, once a field has shown it.
    pub is_iso: Option<bool>,
    pub century: i64,
    pub year: i64,
    pub year_digits: u8,
    pub is_bc: i64,
    pub month: i64,
    pub week_of_year: i64,
    pub week_of_month: i64,
    pub day_of_year: i64,
    pub day: i64,
    /// From 1 for Sunday.
    pub day_of_week: i64,
    pub julian: i64,
    pub hour: i64,
    pub has_twelve_hours: bool,
    pub is_pm: i64,
    pub minute: i64,
    pub second: i64,
    pub second_of_day: i64,
    pub millisecond: i64,
    pub microsecond: i64,
    pub precision: Option<u8>,
    pub offset_sign: i64,
    pub offset_hours: i64,
    pub offset_minutes: i64,
    pub named_offset_seconds: Option<i64>,
}

/// A reading of the calendar and the clock.
pub(super) struct Reading {
    pub days: i64,
    pub micros: i64,
    pub offset_seconds: Option<i64>,
}

impl Fields {
    /// `input` is for messages.
    pub(super) fn combine(&self, input: &str) -> Result<Reading> {
        let or = |given: i64, otherwise: i64| if given == 0 { otherwise } else { given };
        let mut hour = or(self.hour, self.second_of_day / 3600);
        if self.has_twelve_hours {
            if !(1..=12).contains(&hour) {
                return Err(error!(
                    InvalidDatetimeFormat,
                    "hour \"{hour}\" is invalid for the 12-hour clock"
                )
                .with_hint("Use the 24-hour clock, or give an hour between 1 and 12."));
            }
            hour = hour % 12 + 12 * self.is_pm;
        }
        let days = self.days(input)?;
        let mut micros = 0;
        for (value, limit) in [
            (hour, 24),
            (or(self.minute, self.second_of_day / 60 % 60), 60),
            (or(self.second, self.second_of_day % 60), 60),
            (self.millisecond * 1000 + self.microsecond, MICROS_PER_SECOND),
        ] {
            if !(0..limit).contains(&value) {
                return Err(out_of_range(input));
            }
            micros = micros * limit + value;
        }
        Ok(Reading { days, micros, offset_seconds: self.offset_seconds(input)? })
    }

    /// Where 0 is 1 BC.
    fn year(&self) -> i64 {
        let sign = if self.is_bc == 0 { 1 } else { -1 };
        let (century, year) = (sign * self.century, sign * self.year);
        match (century, self.year % 100) {
            _ if year != 0 && (century == 0 || self.year_digits > 2) => year + i64::from(year < 0),
            (0, _) => 0,
            (1.., _) if year == 0 => (century - 1) * 100 + 1,
            (1.., 0) => century * 100,
            (1.., within) => (century - 1) * 100 + within,
            (_, 0) => century * 100 + 1,
            (_, within) => (century + 1) * 100 - within + 1,
        }
    }

    /// Each way of giving a date overrides parts of the ones before it.
    fn days(&self, input: &str) -> Result<i64> {
        let narrow = |value: i64| i32::try_from(value).map_err(|_| out_of_range(input));
        let split = |days: i64| {
            let date = CivilDate::from_days(narrow(days)?);
            Ok::<_, Error>((date.year, i64::from(date.month), i64::from(date.day)))
        };
        let is_iso = self.is_iso == Some(true);
        let (mut year, mut month, mut day) = (narrow(self.year())?, 1, 1);
        let mut day_of_year = self.day_of_year;
        if self.julian != 0 {
            (year, month, day) = split(self.julian + FIRST_DAY)?;
        }
        if self.week_of_year != 0 && is_iso {
            let weekday = match self.day_of_week {
                0 => 0,
                2.. => self.day_of_week - 2,
                _ => 6,
            };
            (year, month, day) =
                split(iso_year_start(year) + (self.week_of_year - 1) * 7 + weekday)?;
        } else if self.week_of_year != 0 {
            day_of_year = (self.week_of_year - 1) * 7 + 1;
        }
        if self.week_of_month != 0 {
            day = (self.week_of_month - 1) * 7 + 1;
        } else if self.day != 0 {
            day = self.day;
        }
        if self.month != 0 {
            month = self.month;
        }
        if day_of_year != 0 && (month <= 1 || day <= 1) {
            if year == 0 && self.is_bc == 0 {
                return Err(error!(
                    InvalidDatetimeFormat,
                    "cannot calculate day of year without year information"
                ));
            } else if is_iso {
                (year, month, day) = split(iso_year_start(year) + day_of_year - 1)?;
            } else {
                let (its_month, its_day) = month_and_day(year, day_of_year);
                month = if month <= 1 { its_month.into() } else { month };
                day = if day <= 1 { its_day } else { day };
            }
        }
        let [month, day] = [month, day].map(|field| u8::try_from(field).unwrap_or(0));
        let date = CivilDate { year, month, day };
        if date.is_valid() { Ok(date.to_days()) } else { Err(out_of_range(input)) }
    }

    fn offset_seconds(&self, input: &str) -> Result<Option<i64>> {
        if self.offset_sign == 0 {
            return Ok(self.named_offset_seconds);
        }
        if !(0..=15).contains(&self.offset_hours) || !(0..60).contains(&self.offset_minutes) {
            return Err(error!(
                InvalidTimeZoneDisplacementValue,
                "time zone displacement out of range: \"{input}\""
            ));
        }
        Ok(Some(self.offset_sign * (self.offset_hours * 60 + self.offset_minutes) * 60))
    }
}

/// A day past the end of the year falls in month 13.
fn month_and_day(year: i32, mut day: i64) -> (u8, i64) {
    let mut month = 1;
    while month <= 12 && day > days_in_month(year, month).into() {
        day -= i64::from(days_in_month(year, month));
        month += 1;
    }
    (month, day)
}

fn out_of_range(input: &str) -> Error {
    error!(DatetimeFieldOverflow, "date/time field value out of range: \"{input}\"")
}
