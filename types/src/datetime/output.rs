//! Printing, in PostgreSQL's `ISO` date style and `postgres` interval style.

use super::{
    CivilDate, CivilTime, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_SECOND, TimeZone,
    is_infinite, is_infinite_date,
};
use crate::Interval;
use crate::text::number::{write_integer, write_padded};

/// Appends a date.
pub fn write_date(out: &mut Vec<u8>, days: i32) {
    if is_infinite_date(days) {
        return write_infinity(out, days < 0);
    }
    let date = CivilDate::from_days(days);
    write_day(out, date);
    write_era(out, date);
}

/// Appends a time of day.
#[inline]
pub fn write_time(out: &mut Vec<u8>, micros: i64) {
    let time = CivilTime::from_micros(micros);
    out.extend_from_slice(&pair(time.hour));
    write_after_hour(out, time);
}

/// Appends a timestamp.
pub fn write_timestamp(out: &mut Vec<u8>, timestamp: i64) {
    write_moment(out, timestamp, None, false);
}

/// Appends an instant as the clocks of a zone show it, with their offset.
pub fn write_timestamptz(out: &mut Vec<u8>, timestamp: i64, zone: &TimeZone) {
    write_moment(out, timestamp, Some(zone), false);
}

/// Appends a timestamp as it stands in JSON: with a `T`, and any offset with its minutes.
pub fn write_json_timestamp(out: &mut Vec<u8>, timestamp: i64, zone: Option<&TimeZone>) {
    write_moment(out, timestamp, zone, true);
}

#[inline]
fn write_moment(out: &mut Vec<u8>, timestamp: i64, zone: Option<&TimeZone>, json: bool) {
    if is_infinite(timestamp) {
        return write_infinity(out, timestamp < 0);
    }
    let offset = zone.map(|zone| zone.offset_at(timestamp));
    let local = timestamp.saturating_add(i64::from(offset.unwrap_or(0)) * MICROS_PER_SECOND);
    let date = CivilDate::from_days(local.div_euclid(MICROS_PER_DAY) as i32);
    write_day(out, date);
    out.push(if json { b'T' } else { b' ' });
    write_time(out, local.rem_euclid(MICROS_PER_DAY));
    if let Some(offset) = offset {
        write_offset(out, offset, json);
    }
    write_era(out, date);
}

pub(super) fn write_offset(out: &mut Vec<u8>, seconds_east: i32, with_minutes: bool) {
    let size = CivilTime::from_micros(i64::from(seconds_east.abs()) * MICROS_PER_SECOND);
    out.push(if seconds_east < 0 { b'-' } else { b'+' });
    out.extend_from_slice(&pair(size.hour));
    if size.second != 0 {
        write_after_hour(out, size);
    } else if size.minute != 0 || with_minutes {
        out.push(b':');
        out.extend_from_slice(&pair(size.minute));
    }
}

/// Appends an interval.
pub fn write_interval(out: &mut Vec<u8>, interval: Interval) {
    if interval.is_infinite() {
        return write_infinity(out, interval.months < 0);
    }
    let start = out.len();
    let mut after_negative = false;
    let Interval { months, days, micros } = interval;
    for (count, unit) in [(months / 12, " year"), (months % 12, " mon"), (days, " day")] {
        if count == 0 {
            continue;
        }
        if after_negative && count > 0 {
            out.push(b'+');
        }
        write_integer(out, count.into());
        out.extend_from_slice(unit.as_bytes());
        out.extend_from_slice(if count == 1 { b" " } else { b"s " });
        after_negative = count < 0;
    }
    if micros == 0 && out.len() > start {
        out.pop();
        return;
    }
    if micros < 0 || after_negative {
        out.push(if micros < 0 { b'-' } else { b'+' });
    }
    write_padded(out, (micros / MICROS_PER_HOUR).unsigned_abs(), 2);
    write_after_hour(out, CivilTime::from_micros((micros % MICROS_PER_HOUR).abs()));
}

#[inline]
fn write_day(out: &mut Vec<u8>, date: CivilDate) {
    let year = if date.year > 0 { date.year } else { 1 - date.year };
    if year > 9999 {
        write_integer(out, (year / 10_000).into());
    }
    let ([a, b], [c, d]) = (pair((year / 100 % 100) as u8), pair((year % 100) as u8));
    let ([e, f], [g, h]) = (pair(date.month), pair(date.day));
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
}

#[inline]
fn write_after_hour(out: &mut Vec<u8>, time: CivilTime) {
    let ([a, b], [c, d]) = (pair(time.minute), pair(time.second));
    out.extend_from_slice(&[b':', a, b, b':', c, d]);
    if time.micros != 0 {
        let [[a, b], [c, d], [e, f]] =
            [10_000, 100, 1].map(|unit| pair((time.micros / unit % 100) as u8));
        out.extend_from_slice(&[b'.', a, b, c, d, e, f]);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

#[inline]
fn write_era(out: &mut Vec<u8>, date: CivilDate) {
    if date.year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

fn write_infinity(out: &mut Vec<u8>, negative: bool) {
    out.extend_from_slice(if negative { b"-infinity" } else { b"infinity" });
}

#[inline]
fn pair(value: u8) -> [u8; 2] {
    [b'0' + value / 10, b'0' + value % 10]
}
