//! Counts of days and microseconds to and from the fields of a calendar and a clock.
//!
//! The calendar repeats every 400 years. Counting years from March puts the leap day last.

use super::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};

pub(super) const DAYS_PER_CYCLE: i64 = 146_097;
/// From 2000-01-01 to 2000-03-01, where a cycle starts.
const DAYS_TO_CYCLE_START: i64 = 60;

/// A day of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CivilDate {
    /// The year, where 0 is 1 BC.
    pub year: i32,
    /// From 1 to 12.
    pub month: u8,
    /// From 1 to 31.
    pub day: u8,
}

impl CivilDate {
    /// The day that is this many days after 2000-01-01.
    #[inline]
    pub fn from_days(days: i32) -> CivilDate {
        let days = i64::from(days) - DAYS_TO_CYCLE_START;
        let cycle = days.div_euclid(DAYS_PER_CYCLE) as i32;
        let day = days.rem_euclid(DAYS_PER_CYCLE) as u32;
        let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
        let day = day - (365 * year + year / 4 - year / 100);
        let month = (5 * day + 2) / 153;
        CivilDate {
            year: 2000 + cycle * 400 + year as i32 + i32::from(month >= 10),
            month: ((month + 2) % 12 + 1) as u8,
            day: (day - (153 * month + 2) / 5 + 1) as u8,
        }
    }

    /// Days since 2000-01-01, which may be beyond the range of a date.
    #[inline]
    pub fn to_days(self) -> i64 {
        let years = i64::from(self.year) - 2000 - i64::from(self.month <= 2);
        let (cycle, year) = (years.div_euclid(400), years.rem_euclid(400));
        let month = (i64::from(self.month) + 9) % 12;
        let day = (153 * month + 2) / 5 + i64::from(self.day) - 1;
        cycle * DAYS_PER_CYCLE + year * 365 + year / 4 - year / 100 + day + DAYS_TO_CYCLE_START
    }

    /// Whether the calendar has this day.
    #[inline]
    pub fn is_valid(self) -> bool {
        (1..=12).contains(&self.month)
            && (1..=days_in_month(self.year, self.month)).contains(&self.day)
    }
}

/// The day of the week of a date, from 0 for Monday. 2000-01-01 was a Saturday.
#[inline]
pub fn days_since_monday(days: i64) -> i64 {
    (days + 5).rem_euclid(7)
}

/// The Monday that starts week 1 of an ISO year, which is the week of January 4.
pub fn iso_year_start(year: i32) -> i64 {
    let fourth = CivilDate { year, month: 1, day: 4 }.to_days();
    fourth - days_since_monday(fourth)
}

/// The ISO year of a day in the given calendar year, and how many of its days have passed.
pub fn iso_year_and_day(days: i64, year: i32) -> (i32, i64) {
    let year =
        year - i32::from(days < iso_year_start(year)) + i32::from(days >= iso_year_start(year + 1));
    (year, days - iso_year_start(year))
}

/// The length of a month.
#[inline]
pub fn days_in_month(year: i32, month: u8) -> u8 {
    match month {
        2 => 28 + u8::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// A reading of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CivilTime {
    /// From 0 to 24.
    pub hour: u8,
    /// From 0 to 59.
    pub minute: u8,
    /// From 0 to 59.
    pub second: u8,
    /// From 0 to 999999.
    pub micros: u32,
}

impl CivilTime {
    /// The reading this many microseconds after midnight, up to a whole day.
    #[inline]
    pub fn from_micros(micros: i64) -> CivilTime {
        let seconds = (micros / MICROS_PER_SECOND) as u32;
        CivilTime {
            hour: (seconds / 3600) as u8,
            minute: (seconds / 60 % 60) as u8,
            second: (seconds % 60) as u8,
            micros: (micros % MICROS_PER_SECOND) as u32,
        }
    }

    /// Microseconds since midnight.
    #[inline]
    pub fn to_micros(self) -> i64 {
        i64::from(self.hour) * MICROS_PER_HOUR
            + i64::from(self.minute) * MICROS_PER_MINUTE
            + i64::from(self.second) * MICROS_PER_SECOND
            + i64::from(self.micros)
    }
}
