//! Dates, times and intervals from numbers, and from the clock.

use std::time::{SystemTime, UNIX_EPOCH};

use freshet_types::DataType::{self, Date, Float8, Int4, Text, Time, Timestamp, Timestamptz};
use freshet_types::datetime::{
    CivilDate, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, TimeZone,
    UNIX_EPOCH_MICROS, check_date, check_timestamp, from_unix_micros,
};
use freshet_types::{Datum, Interval, Result, error};

use super::zone::named_zone;
use super::{SPAN, six_digits, with_constant};
use crate::function::Table;
use crate::kernel::Value;
use crate::scalar::float_overflow;

pub(super) fn register(table: &mut Table) {
    const FIELDS: [DataType; 6] = [Int4, Int4, Int4, Int4, Int4, Float8];
    table.add("make_date", [Int4, Int4, Int4], Date, |a, _| date(a).map(Datum::Date));
    table.add("make_time", [Int4, Int4, Float8], Time, |a, _| time(a).map(Datum::Time));
    table.add("make_timestamp", FIELDS, Timestamp, |a, _| timestamp(a).map(Datum::Timestamp));
    table
        .add("make_timestamptz", FIELDS, Timestamptz, |a, context| {
            instant(&context.style.time_zone, a)
        })
        .zoned();
    table
        .add(
            "make_timestamptz",
            [Int4, Int4, Int4, Int4, Int4, Float8, Text],
            Timestamptz,
            |a, _| {
                let local = timestamp(a)?;
                offset_or_zone(a[6].str())?.from_local(local).map(Datum::Timestamptz)
            },
        )
        .specialized(|a| with_constant(a, 6, offset_or_zone, |zone, a, _| instant(zone, a)));

    add_interval::<0>(table);
    add_interval::<1>(table);
    add_interval::<2>(table);
    add_interval::<3>(table);
    add_interval::<4>(table);
    add_interval::<5>(table);
    add_interval::<6>(table);
    add_interval::<7>(table);

    table.add("to_timestamp", [Float8], Timestamptz, |a, _| {
        from_unix_seconds(a[0].float()).map(Datum::Timestamptz)
    });
    table.add("clock_timestamp", [] as [DataType; 0], Timestamptz, |_, _| clock()).volatile();
}

/// From a year, which is BC if negative, a month and a day.
fn date(a: &[Datum<'_>]) -> Result<i32> {
    let (given, month, day) = (a[0].int(), a[1].int(), a[2].int());
    let year = given + i64::from(given < 0);
    let out_of_range =
        |what| error!(DatetimeFieldOverflow, "{what} out of range: {given}-{month:02}-{day:02}");
    let narrow = |field: i64| u8::try_from(field).unwrap_or(0);
    let date = CivilDate { year: year as i32, month: narrow(month), day: narrow(day) };
    if given == 0 || !date.is_valid() {
        return Err(out_of_range("date field value"));
    }
    check_date(date.to_days()).map_err(|_| out_of_range("date"))
}

/// From an hour, a minute and a second, which may be a leap second.
fn time(a: &[Datum<'_>]) -> Result<i64> {
    let (hour, minute) = (a[0].int(), a[1].int());
    let micros = (a[2].float() * 1e6).round_ties_even();
    if (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60e6).contains(&micros) {
        let time = hour * MICROS_PER_HOUR + minute * MICROS_PER_MINUTE + micros as i64;
        if time <= MICROS_PER_DAY {
            return Ok(time);
        }
    }
    Err(error!(DatetimeFieldOverflow, "time field value out of range: {}", quote_time(a)))
}

fn quote_time(a: &[Datum<'_>]) -> String {
    format!("{}:{:02}:{:0>2}", a[0].int(), a[1].int(), six_digits(a[2].float()))
}

fn timestamp(a: &[Datum<'_>]) -> Result<i64> {
    let (date, time) = (date(a)?, time(&a[3..])?);
    check_timestamp(i128::from(date) * i128::from(MICROS_PER_DAY) + i128::from(time)).map_err(
        |_| {
            let CivilDate { year, month, day } = CivilDate::from_days(date);
            let time = quote_time(&a[3..]);
            error!(
                DatetimeFieldOverflow,
                "timestamp out of range: {year}-{month:02}-{day:02} {time}"
            )
        },
    )
}

fn instant(zone: &TimeZone, a: &[Datum<'_>]) -> Result<Datum<'static>> {
    zone.from_local(timestamp(a)?).map(Datum::Timestamptz)
}

/// Unlike AT TIME ZONE, `make_timestamptz` reads `+02` as ISO 8601 does: east of Greenwich.
fn offset_or_zone(name: &str) -> Result<TimeZone> {
    if name.starts_with(|first: char| first.is_ascii_digit()) {
        return Err(error!(
            InvalidParameterValue,
            "invalid input syntax for type numeric time zone: \"{name}\""
        )
        .with_hint("Numeric time zones must have \"-\" or \"+\" as first character."));
    }
    let parts = name.strip_prefix(['+', '-']).and_then(|offset| {
        offset.split(':').map(|part| part.parse().ok()).take(4).collect::<Option<Vec<u32>>>()
    });
    let (hours, minutes, seconds) = match parts.as_deref() {
        Some(&[both]) if name.len() > 3 => (both / 100, both % 100, 0),
        Some(&[hours]) => (hours, 0, 0),
        Some(&[hours, minutes]) => (hours, minutes, 0),
        Some(&[hours, minutes, seconds]) => (hours, minutes, seconds),
        _ => return named_zone(name),
    };
    let sign = if name.starts_with('-') { -1 } else { 1 };
    (hours <= 15 && minutes < 60 && seconds < 60)
        .then(|| sign * (hours * 3600 + minutes * 60 + seconds) as i32)
        .and_then(TimeZone::fixed)
        .ok_or_else(|| error!(InvalidParameterValue, "numeric time zone \"{name}\" out of range"))
}

/// `make_interval` with the first `N` of years, months, weeks, days, hours, minutes and seconds.
fn add_interval<const N: usize>(table: &mut Table) {
    let parameters: [DataType; N] = std::array::from_fn(|at| if at < 6 { Int4 } else { Float8 });
    table.add("make_interval", parameters, SPAN, |a, _| {
        let count = |at: usize| a.get(at).map_or(0, |count| i128::from(count.int()));
        let (months, days) = (count(0) * 12 + count(1), count(2) * 7 + count(3));
        let seconds = a.get(6).map_or(0.0, |seconds| seconds.float());
        let micros = (seconds * 1e6).round_ties_even();
        if seconds.is_finite() && micros.is_infinite() {
            return Interval::finite(months, days, 0).and(Err(float_overflow()));
        }
        // NaN goes to a bound, and any bound is out of range.
        let micros = if micros.abs() < 1e30 { micros as i128 } else { 1 << 100 };
        let minutes = count(4) * 60 + count(5);
        let micros = minutes * i128::from(MICROS_PER_MINUTE) + micros;
        Interval::finite(months, days, micros).map(Datum::Interval)
    });
}

fn from_unix_seconds(seconds: f64) -> Result<i64> {
    if seconds.is_nan() {
        return Err(error!(DatetimeFieldOverflow, "timestamp cannot be NaN"));
    }
    if seconds.is_infinite() {
        return Ok(if seconds < 0.0 { i64::MIN } else { i64::MAX });
    }
    let micros = (seconds + (UNIX_EPOCH_MICROS / MICROS_PER_SECOND) as f64) * 1e6;
    check_timestamp(micros.round_ties_even() as i128).map_err(|_| {
        error!(DatetimeFieldOverflow, "timestamp out of range: \"{}\"", six_digits(seconds))
    })
}

fn clock() -> Result<Datum<'static>> {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    from_unix_micros(elapsed.as_micros() as i64).map(Datum::Timestamptz)
}
