//! Dates, times, timestamps and intervals, in the proleptic Gregorian calendar.
//!
//! A date is days and a timestamp is microseconds since 2000-01-01, as on the wire. Each is either
//! within PostgreSQL's range or one of its integer's extremes, which stand for the infinities.
//! Nothing here reads the clock.

mod arithmetic;
mod civil;
mod fields;
mod input;
mod interval_input;
mod lexer;
mod output;
mod unit;
mod zone;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use arithmetic::{
    date_add_days, date_difference, date_to_timestamp, time_add, timestamp_add,
    timestamp_difference, timestamp_to_date, timestamp_to_time, timestamptz_add,
};
pub use civil::{
    CivilDate, CivilTime, days_in_month, days_since_monday, iso_year_and_day, iso_year_start,
};
pub use input::{parse_date, parse_time, parse_timestamp, parse_timestamptz};
pub use interval_input::parse_interval;
pub use output::{
    write_date, write_interval, write_json_timestamp, write_time, write_timestamp,
    write_timestamptz,
};
pub use unit::Unit;
pub use zone::TimeZone;

use crate::{Error, Result, error};

/// Microseconds in a second.
pub const MICROS_PER_SECOND: i64 = 1_000_000;
/// Microseconds in a minute.
pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
/// Microseconds in an hour.
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
/// Microseconds in a day.
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;
/// The date 1970-01-01.
pub const UNIX_EPOCH_DAYS: i32 = -10_957;
/// The timestamp 1970-01-01 00:00:00.
pub const UNIX_EPOCH_MICROS: i64 = UNIX_EPOCH_DAYS as i64 * MICROS_PER_DAY;

/// What a month counts for where no date says otherwise.
pub const DAYS_PER_MONTH: i64 = 30;
/// Julian day 0, which is 4714-11-24 BC.
pub const FIRST_DAY: i64 = -2_451_545;
/// Up to the end of the year 5874897.
const DATES: Range<i64> = FIRST_DAY..2_145_031_949;
/// Up to the end of the year 294276.
const TIMESTAMPS: Range<i64> = FIRST_DAY * MICROS_PER_DAY..106_751_983 * MICROS_PER_DAY;

/// The order of the fields in a date like `01/02/03`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    /// Month, day, year.
    Mdy,
    /// Day, month, year.
    Dmy,
    /// Year, month, day.
    Ymd,
}

/// Whether a timestamp is `infinity` or `-infinity`.
#[inline]
pub fn is_infinite(timestamp: i64) -> bool {
    matches!(timestamp, i64::MIN | i64::MAX)
}

/// Whether a date is `infinity` or `-infinity`.
#[inline]
pub fn is_infinite_date(date: i32) -> bool {
    matches!(date, i32::MIN | i32::MAX)
}

/// A computed number of days as a finite date, if it is in range.
#[inline]
pub fn check_date(days: i64) -> Result<i32> {
    if DATES.contains(&days) { Ok(days as i32) } else { Err(out_of_range("date")) }
}

/// A computed number of microseconds as a finite timestamp, if it is in range.
#[inline]
pub fn check_timestamp(micros: i128) -> Result<i64> {
    let micros = i64::try_from(micros).ok().filter(|micros| TIMESTAMPS.contains(micros));
    micros.ok_or_else(|| out_of_range("timestamp"))
}

/// The timestamp that is this many microseconds after 1970 began.
#[inline]
pub fn from_unix_micros(micros: i64) -> Result<i64> {
    check_timestamp(i128::from(micros) + i128::from(UNIX_EPOCH_MICROS))
}

/// Microseconds since 1970 began. The infinities stay the extremes of `i64`, and the last thirty
/// years of the range, which do not fit, join the upper one.
#[inline]
pub fn to_unix_micros(timestamp: i64) -> i64 {
    if is_infinite(timestamp) { timestamp } else { timestamp.saturating_sub(UNIX_EPOCH_MICROS) }
}

fn out_of_range(type_name: &str) -> Error {
    error!(DatetimeFieldOverflow, "{type_name} out of range")
}
