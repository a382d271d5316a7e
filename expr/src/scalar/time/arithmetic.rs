//! Arithmetic on dates, times, timestamps and intervals.
//!
//! Only an operation on a `timestamptz` and an interval reads the captured zone, since there a day
//! is not always 24 hours.

use freshet_types::DataType::{Date, Float8, Int4, Time, Timestamp, Timestamptz};
use freshet_types::datetime::{
    TimeZone, date_add_days, date_difference, date_to_timestamp, time_add, timestamp_add,
    timestamp_difference, timestamptz_add,
};
use freshet_types::{Datum, Interval, Result};

use super::SPAN;
use crate::function::Table;
use crate::kernel::Value;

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
}

fn span(micros: i64) -> Interval {
    Interval { months: 0, days: 0, micros }
}

fn add_days(date: Datum<'_>, days: i64) -> Result<Datum<'static>> {
    date_add_days(date.days(), days).map(Datum::Date)
}

pub(super) fn shift(moment: Datum<'_>, by: Interval, zone: &TimeZone) -> Result<Datum<'static>> {
    match moment {
        Datum::Date(days) => timestamp_add(date_to_timestamp(days)?, by).map(Datum::Timestamp),
        Datum::Time(micros) => time_add(micros, by).map(Datum::Time),
        Datum::Timestamptz(micros) => timestamptz_add(micros, by, zone).map(Datum::Timestamptz),
        _ => timestamp_add(moment.micros(), by).map(Datum::Timestamp),
    }
}
