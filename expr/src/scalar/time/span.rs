//! Stretches of time: `age`, `date_bin`, OVERLAPS, `isfinite` and the `justify` functions.

use freshet_types::DataType::{Bool, Date, Time, Timestamp, Timestamptz};
use freshet_types::datetime::{
    CivilDate, DAYS_PER_MONTH, MICROS_PER_DAY, MICROS_PER_SECOND, TimeZone, check_timestamp,
    days_in_month, is_infinite, is_infinite_date, timestamp_difference,
};
use freshet_types::{Datum, Interval, Result, error};

use super::SPAN;
use super::arithmetic::shift;
use crate::function::Table;
use crate::kernel::{Context, Value};

pub(super) fn register(table: &mut Table) {
    for t in &[Timestamp, Timestamptz] {
        table.add("date_bin", [&SPAN, t, t], t, |a, _| {
            let start = bin(a[0].interval(), a[1].micros(), a[2].micros())?;
            let is_zoned = matches!(a[1], Datum::Timestamptz(_));
            Ok(if is_zoned { Datum::Timestamptz(start) } else { Datum::Timestamp(start) })
        });
    }
    table.add("age", [Timestamp, Timestamp], SPAN, |a, _| age(a, &TimeZone::UTC));
    table
        .add("age", [Timestamptz, Timestamptz], SPAN, |a, context| age(a, &context.style.time_zone))
        .zoned();
    for t in &[Time, Timestamp, Timestamptz] {
        for (first, second) in [(t, t), (t, &SPAN), (&SPAN, t), (&SPAN, &SPAN)] {
            table
                .add("overlaps", [t, first, t, second], Bool, overlaps)
                .sees_nulls()
                .zoned_if(*t == Timestamptz && [first, second].contains(&&SPAN));
        }
    }
    for t in &[Date, Timestamp, Timestamptz, SPAN] {
        table.add("isfinite", [t], Bool, |a, _| Ok(Datum::Bool(is_finite(a[0])))).infallible();
    }
    for (name, hours, days) in [
        ("justify_hours", true, false),
        ("justify_days", false, true),
        ("justify_interval", true, true),
    ] {
        table.add(name, [SPAN], SPAN, move |a, _| {
            justify(a[0].interval(), hours, days).map(Datum::Interval)
        });
    }
}

fn is_finite(value: Datum<'_>) -> bool {
    !match value {
        Datum::Date(days) => is_infinite_date(days),
        Datum::Interval(interval) => interval.is_infinite(),
        _ => is_infinite(value.micros()),
    }
}

/// The start of the bin that holds `moment`, where one bin starts at `origin`.
fn bin(stride: Interval, moment: i64, origin: i64) -> Result<i64> {
    let refuse = |message: &str| error!(DatetimeFieldOverflow, "{message}");
    if is_infinite(moment) {
        return Ok(moment);
    } else if is_infinite(origin) {
        return Err(refuse("origin out of range"));
    } else if stride.is_infinite() {
        return Err(refuse("timestamps cannot be binned into infinite intervals"));
    } else if stride.months != 0 {
        return Err(error!(
            FeatureNotSupported,
            "timestamps cannot be binned into intervals containing months or years"
        ));
    }
    let stride =
        i64::try_from(stride.span_micros()).map_err(|_| refuse("interval out of range"))?;
    if stride <= 0 {
        return Err(refuse("stride must be greater than zero"));
    }
    let elapsed = moment.checked_sub(origin).ok_or_else(|| refuse("interval out of range"))?;
    check_timestamp(i128::from(moment) - i128::from(elapsed.rem_euclid(stride)))
}

/// Subtracts field by field. A borrowed month is as long as that of the earlier date.
fn age(a: &[Datum<'_>], zone: &TimeZone) -> Result<Datum<'static>> {
    let (left, right) = (a[0].micros(), a[1].micros());
    if is_infinite(left) || is_infinite(right) {
        return timestamp_difference(left, right).map(Datum::Interval);
    }
    let [(early, early_time), (late, late_time)] = [left.min(right), left.max(right)].map(|at| {
        let local = at + i64::from(zone.offset_at(at)) * MICROS_PER_SECOND;
        let date = CivilDate::from_days(local.div_euclid(MICROS_PER_DAY) as i32);
        (date, local.rem_euclid(MICROS_PER_DAY))
    });
    let micros = (late_time - early_time).rem_euclid(MICROS_PER_DAY);
    let mut days = i32::from(late.day) - i32::from(early.day) - i32::from(late_time < early_time);
    let mut months = (late.year - early.year) * 12 + i32::from(late.month) - i32::from(early.month);
    if days < 0 {
        days += i32::from(days_in_month(early.year, early.month));
        months -= 1;
    }
    let age = Interval { months, days, micros };
    Ok(Datum::Interval(if left < right { age.neg()? } else { age }))
}

/// Whether two half-open periods share an instant, or start at the same one.
fn overlaps<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let zone = &context.style.time_zone;
    let (Some(one), Some(other)) = (period(a[0], a[1], zone)?, period(a[2], a[3], zone)?) else {
        return Ok(Datum::Null);
    };
    let ((start, end), (later_start, later_end)) = (one.min(other), one.max(other));
    Ok(match (end, later_end) {
        (Some(end), _) if start < later_start && later_start < end => Datum::Bool(true),
        (Some(_), Some(_)) => Datum::Bool(start == later_start),
        _ => Datum::Null,
    })
}

/// A period's start and end, in order. If only one is known, it counts as the start.
fn period(start: Datum<'_>, end: Datum<'_>, zone: &TimeZone) -> Result<Option<(i64, Option<i64>)>> {
    Ok(match (start, end) {
        (Datum::Null, Datum::Null | Datum::Interval(_)) => None,
        (Datum::Null, only) | (only, Datum::Null) => Some((only.micros(), None)),
        (_, Datum::Interval(length)) => return period(start, shift(start, length, zone)?, zone),
        _ => Some((start.micros().min(end.micros()), Some(start.micros().max(end.micros())))),
    })
}

/// Carries whole days out of the time, or months out of the days, or both. The fields involved
/// end up with one sign.
fn justify(interval: Interval, carries_hours: bool, carries_days: bool) -> Result<Interval> {
    if interval.is_infinite() {
        return Ok(interval);
    }
    let (day, month) = (i128::from(MICROS_PER_DAY), i128::from(DAYS_PER_MONTH));
    let (mut months, mut days, mut micros) =
        (i128::from(interval.months), i128::from(interval.days), i128::from(interval.micros));
    if carries_days {
        (months, days) = (0, months * month + days);
    }
    if carries_hours {
        let total = days * day + micros;
        (days, micros) = (total / day, total % day);
    }
    if carries_days {
        (months, days) = (days / month, days % month);
    }
    Interval::finite(months, days, micros)
}
