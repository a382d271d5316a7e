//! Arithmetic on dates, times, timestamps and intervals, and changes of time zone.
//!
//! Only an operation on a `timestamptz` and an interval reads the captured zone, since there a day
//! is not always 24 hours.

use std::time::{SystemTime, UNIX_EPOCH};

use freshet_types::DataType::{self, Date, Float8, Int4, Text, Time, Timestamp, Timestamptz};
use freshet_types::datetime::{
    TimeZone, date_add_days, date_difference, date_to_timestamp, from_unix_micros, time_add,
    timestamp_add, timestamp_difference, timestamptz_add,
};
use freshet_types::{Datum, Interval, Result, error};

use crate::Expr;
use crate::function::{Specialized, Table};
use crate::kernel::{Value, rowwise};

const SPAN: DataType = DataType::Interval;

pub(super) fn register(table: &mut Table) {
    for moment in &[Date, Time, Timestamp, Timestamptz] {
        let result = if *moment == Date { &Timestamp } else { moment };
        let zoned = *moment == Timestamptz;
        table
            .add("+", [moment, &SPAN], result, |a, context| {
                shift(a[0], a[1].interval(), &context.style.time_zone)
            })
            .zoned_if(zoned);
        table
            .add("+", [&SPAN, moment], result, |a, context| {
                shift(a[1], a[0].interval(), &context.style.time_zone)
            })
            .zoned_if(zoned);
        table
            .add("-", [moment, &SPAN], result, |a, context| {
                shift(a[0], a[1].interval().neg()?, &context.style.time_zone)
            })
            .zoned_if(zoned);
    }
    table.add("+", [Date, Int4], Date, |a, _| add_days(a[0], a[1].int()));
    table.add("+", [Int4, Date], Date, |a, _| add_days(a[1], a[0].int()));
    table.add("-", [Date, Int4], Date, |a, _| add_days(a[0], -a[1].int()));
    table
        .add("+", [Date, Time], Timestamp, |a, _| shift(a[0], span(a[1].micros()), &TimeZone::UTC));
    table
        .add("+", [Time, Date], Timestamp, |a, _| shift(a[1], span(a[0].micros()), &TimeZone::UTC));

    table.add("-", [Date, Date], Int4, |a, _| {
        Ok(Datum::Int(date_difference(a[0].days(), a[1].days())?.into()))
    });
    table
        .add("-", [Time, Time], SPAN, |a, _| {
            Ok(Datum::Interval(span(a[0].micros() - a[1].micros())))
        })
        .infallible();
    for t in &[Timestamp, Timestamptz] {
        table.add("-", [t, t], SPAN, |a, _| {
            timestamp_difference(a[0].micros(), a[1].micros()).map(Datum::Interval)
        });
    }

    table.add("-", [SPAN], SPAN, |a, _| a[0].interval().neg().map(Datum::Interval));
    table.add("+", [SPAN, SPAN], SPAN, |a, _| {
        a[0].interval().add(a[1].interval()).map(Datum::Interval)
    });
    table.add("-", [SPAN, SPAN], SPAN, |a, _| {
        a[0].interval().sub(a[1].interval()).map(Datum::Interval)
    });
    table.add("*", [SPAN, Float8], SPAN, |a, _| {
        a[0].interval().mul(a[1].float()).map(Datum::Interval)
    });
    table.add("*", [Float8, SPAN], SPAN, |a, _| {
        a[1].interval().mul(a[0].float()).map(Datum::Interval)
    });
    table.add("/", [SPAN, Float8], SPAN, |a, _| {
        a[0].interval().div(a[1].float()).map(Datum::Interval)
    });

    table
        .add("timezone", [Text, Timestamp], Timestamptz, |a, _| {
            at_time_zone(a[1], &named_zone(a[0])?)
        })
        .specialized(at_constant_zone);
    table
        .add("timezone", [Text, Timestamptz], Timestamp, |a, _| {
            at_time_zone(a[1], &named_zone(a[0])?)
        })
        .specialized(at_constant_zone);
    table.add("clock_timestamp", [] as [DataType; 0], Timestamptz, |_, _| clock()).volatile();
}

fn span(micros: i64) -> Interval {
    Interval { months: 0, days: 0, micros }
}

fn add_days(date: Datum<'_>, days: i64) -> Result<Datum<'static>> {
    date_add_days(date.days(), days).map(Datum::Date)
}

fn shift(moment: Datum<'_>, by: Interval, zone: &TimeZone) -> Result<Datum<'static>> {
    match moment {
        Datum::Date(days) => timestamp_add(date_to_timestamp(days)?, by).map(Datum::Timestamp),
        Datum::Time(micros) => time_add(micros, by).map(Datum::Time),
        Datum::Timestamptz(micros) => timestamptz_add(micros, by, zone).map(Datum::Timestamptz),
        _ => timestamp_add(moment.micros(), by).map(Datum::Timestamp),
    }
}

/// The zone that AT TIME ZONE means by a name: an abbreviation first, and never a bare number.
fn named_zone(name: Datum<'_>) -> Result<TimeZone> {
    let name = name.str();
    if let Some(zone) = TimeZone::abbreviation_offset(name).and_then(TimeZone::fixed) {
        return Ok(zone);
    }
    // Here a number is a POSIX offset, which counts westward.
    match name.parse::<i8>() {
        Ok(hours) => TimeZone::fixed(i32::from(hours) * -3600),
        Err(_) if name.parse::<f64>().is_ok() => None,
        Err(_) => return TimeZone::parse(name),
    }
    .ok_or_else(|| error!(InvalidParameterValue, "time zone \"{name}\" not recognized"))
}

fn at_time_zone(moment: Datum<'_>, zone: &TimeZone) -> Result<Datum<'static>> {
    match moment {
        Datum::Timestamptz(instant) => zone.to_local(instant).map(Datum::Timestamp),
        _ => zone.from_local(moment.micros()).map(Datum::Timestamptz),
    }
}

/// Looks a constant zone up once.
fn at_constant_zone(arguments: &[Expr]) -> Option<Specialized> {
    let name = arguments[0].as_constant().filter(|name| !name.is_null())?;
    let zone = named_zone(name).ok()?;
    Some(Specialized { kernel: rowwise(move |a, _| at_time_zone(a[0], &zone)), arguments: vec![1] })
}

fn clock() -> Result<Datum<'static>> {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    from_unix_micros(elapsed.as_micros() as i64).map(Datum::Timestamptz)
}
