//! `generate_series`, which includes its stop, and `range`, which does not.
//!
//! A series of numbers ends where its next value would overflow, since that value is past any stop.
//! One of timestamps, whose stop may be infinite, fails there, as PostgreSQL's does.

use std::cmp::Ordering;

use freshet_types::DataType::{self, Int4, Int8, Text, Timestamp, Timestamptz};
use freshet_types::datetime::{TimeZone, timestamp_add, timestamptz_add};
use freshet_types::{Arena, Datum, Numeric, Result, error, row};

use super::SetRows;
use crate::function::Table;
use crate::kernel::Value;
use crate::scalar::time::named_zone;

pub(crate) fn register(table: &mut Table) {
    const DECIMAL: &DataType = &DataType::Numeric;
    const SPAN: &DataType = &DataType::Interval;
    for (name, inclusive) in [("generate_series", true), ("range", false)] {
        for t in &[Int4, Int8] {
            table.add_lazy_set(name, [t, t], [(name, t)], move |a, _| integers(a, inclusive));
            table.add_lazy_set(name, [t, t, t], [(name, t)], move |a, _| integers(a, inclusive));
        }
        table.add_lazy_set(name, [DECIMAL; 2], [(name, DECIMAL)], move |a, _| {
            numerics(a, inclusive)
        });
        table.add_lazy_set(name, [DECIMAL; 3], [(name, DECIMAL)], move |a, _| {
            numerics(a, inclusive)
        });
        table.add_lazy_set(
            name,
            [&Timestamp, &Timestamp, SPAN],
            [(name, Timestamp)],
            move |a, _| moments(a, inclusive, None),
        );
        let t = &Timestamptz;
        table.add_lazy_set(name, [t, t, SPAN], [(name, t)], move |a, function| {
            moments(a, inclusive, Some(function.style.time_zone.clone()))
        });
        table.add_lazy_set(name, [t, t, SPAN, &Text], [(name, t)], move |a, _| {
            moments(a, inclusive, Some(named_zone(a[3].str())?))
        });
    }
}

/// Where a series stops.
struct End<T> {
    stop: T,
    /// How the values before the stop compare with it.
    before: Ordering,
    inclusive: bool,
}

impl<T: Ord> End<T> {
    /// `step` is how the step compares with zero.
    fn new(stop: T, step: Ordering, inclusive: bool) -> Result<End<T>> {
        if step.is_eq() {
            return Err(error!(InvalidParameterValue, "step size cannot equal zero"));
        }
        Ok(End { stop, before: step.reverse(), inclusive })
    }

    fn admits(&self, value: &T) -> bool {
        let order = value.cmp(&self.stop);
        order == self.before || (self.inclusive && order.is_eq())
    }
}

fn integers(a: &[Datum<'_>], inclusive: bool) -> Result<SetRows> {
    let step = a.get(2).map_or(1, |step| step.int());
    let end = End::new(a[1].int(), step.cmp(&0), inclusive)?;
    let mut next = Some(a[0].int());
    Ok(SetRows::new(move |out| {
        let Some(value) = next.filter(|value| end.admits(value)) else { return Ok(false) };
        row::push(out, Datum::Int(value));
        next = value.checked_add(step);
        Ok(true)
    }))
}

fn numerics(a: &[Datum<'_>], inclusive: bool) -> Result<SetRows> {
    for (value, role) in a.iter().zip(["start value", "stop value", "step size"]) {
        let value = value.numeric();
        if !value.is_finite() {
            let special = if value.is_nan() { "NaN" } else { "infinity" };
            return Err(error!(InvalidParameterValue, "{role} cannot be {special}"));
        }
    }
    let step = a.get(2).map_or(Numeric::from(1i64), |step| step.numeric());
    let end = End::new(a[1].numeric(), step.cmp(&Numeric::from(0i64)), inclusive)?;
    let (mut next, mut arena) = (Some(a[0].numeric()), Arena::new());
    Ok(SetRows::new(move |out| {
        let Some(value) = next.take().filter(|value| end.admits(value)) else { return Ok(false) };
        arena.reset();
        row::push(out, value.to_datum(&arena));
        next = value.add(&step).ok();
        Ok(true)
    }))
}

/// With a zone the values are `timestamptz`.
fn moments(a: &[Datum<'_>], inclusive: bool, zone: Option<TimeZone>) -> Result<SetRows> {
    let step = a[2].interval();
    if step.is_infinite() {
        return Err(error!(InvalidParameterValue, "step size cannot be infinite"));
    }
    let end = End::new(a[1].micros(), step.span_micros().cmp(&0), inclusive)?;
    let mut next = Some(a[0].micros());
    Ok(SetRows::new(move |out| {
        let Some(value) = next.filter(|value| end.admits(value)) else { return Ok(false) };
        let (datum, following) = match &zone {
            Some(zone) => (Datum::Timestamptz(value), timestamptz_add(value, step, zone)),
            None => (Datum::Timestamp(value), timestamp_add(value, step)),
        };
        next = None;
        let following = following?;
        if following == value {
            return Err(error!(InvalidParameterValue, "series would never end")
                .with_detail("Adding the step to one of its values gives the same value."));
        }
        next = Some(following);
        row::push(out, datum);
        Ok(true)
    }))
}
