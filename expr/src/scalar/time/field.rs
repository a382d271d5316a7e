//! `extract`, `date_part` and `date_trunc`.
//!
//! A `timestamptz` is taken apart as the clocks of the captured zone show it. Years are counted
//! as people do, so there is no year 0.

use freshet_types::DataType::{self, Date, Float8, Text, Time, Timestamp, Timestamptz};
use freshet_types::datetime::{
    CivilDate, FIRST_DAY, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND,
    TimeZone, UNIX_EPOCH_DAYS, UNIX_EPOCH_MICROS, Unit, check_timestamp, date_to_timestamp,
    days_since_monday, is_infinite, is_infinite_date, iso_year_and_day,
};
use freshet_types::{Datum, Error, Interval, Numeric, Result, error};

use crate::Expr;
use crate::function::{Specialized, Table};
use crate::kernel::{Context, Value, rowwise};

pub(super) fn register(table: &mut Table) {
    for t in &[Date, Time, Timestamp, Timestamptz, DataType::Interval] {
        add::<Extract>(table, "extract", t, &DataType::Numeric);
        add::<DatePart>(table, "date_part", t, &Float8);
    }
    for t in &[Timestamp, Timestamptz, DataType::Interval] {
        add::<Truncate>(table, "date_trunc", t, t);
    }
}

/// The length of a unit that is at most an hour.
fn micros_in(unit: Unit) -> i64 {
    [1, 1000, MICROS_PER_SECOND, MICROS_PER_MINUTE, MICROS_PER_HOUR][unit as usize]
}

/// The length of a unit from a month to a millennium.
fn months_in(unit: Unit) -> i32 {
    [1, 3, 12, 120, 1200, 12_000][unit as usize - Unit::Month as usize]
}

/// A function of a unit and a value.
trait ByUnit: 'static {
    /// Whether the function knows the unit at all, for any type.
    fn recognizes(_unit: Unit) -> bool {
        true
    }

    /// Fails for a value that is at fault whatever the unit, and is reported before it.
    fn admit(_value: Datum<'_>) -> Result<()> {
        Ok(())
    }

    /// `None` if the value's type has no such unit.
    fn apply<'a>(unit: Unit, value: Datum<'a>, context: &Context<'a>) -> Option<Result<Datum<'a>>>;
}

fn add<F: ByUnit>(table: &mut Table, name: &'static str, t: &'static DataType, result: &DataType) {
    table
        .add(name, [&Text, t], result, move |a, context| {
            let name = a[0].str();
            let unit = recognize::<F>(name, t).or_else(|error| F::admit(a[1]).and(Err(error)))?;
            F::apply(unit, a[1], context).unwrap_or_else(|| Err(unsupported(name, t)))
        })
        .zoned_if(*t == Timestamptz)
        .specialized(with_constant_unit::<F>);
}

fn with_constant_unit<F: ByUnit>(arguments: &[Expr]) -> Option<Specialized> {
    let name = arguments[0].as_constant().filter(|name| !name.is_null())?.str().to_owned();
    let t = arguments[1].data_type().clone();
    let unit = recognize::<F>(&name, &t).ok()?;
    let kernel = rowwise::<1>(move |a, context| {
        F::apply(unit, a[0], context).unwrap_or_else(|| Err(unsupported(&name, &t)))
    });
    Some(Specialized { kernel, arguments: vec![1] })
}

fn recognize<F: ByUnit>(name: &str, t: &DataType) -> Result<Unit> {
    Unit::named(name).filter(|&unit| F::recognizes(unit)).ok_or_else(|| {
        let name = name.to_lowercase();
        error!(InvalidParameterValue, "unit \"{name}\" not recognized for type {t}")
    })
}

fn unsupported(unit: &str, t: &DataType) -> Error {
    error!(FeatureNotSupported, "unit \"{}\" not supported for type {t}", unit.to_lowercase())
}

struct Extract;

impl ByUnit for Extract {
    fn apply<'a>(unit: Unit, value: Datum<'a>, context: &Context<'a>) -> Option<Result<Datum<'a>>> {
        let field = field(unit, value, &context.style.time_zone)?;
        Some(field.map_or(Ok(Datum::Null), |field| context.numeric(field)))
    }
}

struct DatePart;

impl ByUnit for DatePart {
    fn admit(value: Datum<'_>) -> Result<()> {
        if let Datum::Date(days) = value { date_to_timestamp(days).map(drop) } else { Ok(()) }
    }

    fn apply<'a>(unit: Unit, value: Datum<'a>, context: &Context<'a>) -> Option<Result<Datum<'a>>> {
        // Unlike `extract`, this takes a date as its midnight.
        let value = match value {
            Datum::Date(days) => match date_to_timestamp(days) {
                Ok(midnight) => Datum::Timestamp(midnight),
                Err(error) => return Some(Err(error)),
            },
            other => other,
        };
        let field = field(unit, value, &context.style.time_zone)?;
        Some(
            field.map_or(Ok(Datum::Null), |field| to_float(unit, value, &field).map(Datum::Float8)),
        )
    }
}

/// PostgreSQL adds up some fields in floating point, which shows in their last digit.
fn to_float(unit: Unit, value: Datum<'_>, field: &Numeric) -> Result<f64> {
    let nearest = field.to_f64()?;
    Ok(match (unit, value) {
        _ if !nearest.is_finite() => nearest,
        (Unit::Second | Unit::Millisecond, _) => {
            let per_unit = micros_in(unit) as f64;
            let micros = (nearest * per_unit).round();
            (micros / 1e6).trunc() * (1e6 / per_unit) + micros % 1e6 / per_unit
        }
        (Unit::Epoch, Datum::Interval(Interval { months, days, micros })) => {
            let days = [365.25 * f64::from(months / 12), f64::from(months % 12 * 30), days.into()];
            days.iter().fold(micros as f64 / 1e6, |sum, days| sum + days * 86_400.0)
        }
        (Unit::Epoch, Datum::Timestamp(micros) | Datum::Timestamptz(micros)) => {
            (i128::from(micros) - i128::from(UNIX_EPOCH_MICROS)) as f64 / 1e6
        }
        _ => nearest,
    })
}

/// `None` if the type has no such field, and `Some(None)` if an infinite value has none.
fn field(unit: Unit, value: Datum<'_>, zone: &TimeZone) -> Option<Option<Numeric>> {
    let grows = (Unit::Year..=Unit::Epoch).contains(&unit);
    let unbounded = |grows: bool, negative| {
        Some(grows.then_some(if negative { Numeric::NEGATIVE_INFINITY } else { Numeric::INFINITY }))
    };
    let seconds = |micros: i128| Numeric::new(micros, 6);
    let finite = match (value, unit) {
        (Datum::Date(_), _) if unit <= Unit::Hour || unit >= Unit::Zone => return None,
        (Datum::Date(days), _) if is_infinite_date(days) => return unbounded(grows, days < 0),
        (Datum::Date(days), Unit::Epoch) => {
            ((i64::from(days) - i64::from(UNIX_EPOCH_DAYS)) * 86_400).into()
        }
        (Datum::Date(days), _) => calendar_field(unit, days)?.into(),
        (Datum::Time(micros), Unit::Epoch) => seconds(micros.into()),
        (Datum::Time(micros), _) => clock_field(unit, micros)?,
        (Datum::Interval(interval), _) if interval.is_infinite() => {
            interval_field(unit, Interval::default())?;
            return unbounded(grows || matches!(unit, Unit::Hour | Unit::Day), interval.micros < 0);
        }
        (Datum::Interval(interval), _) => interval_field(unit, interval)?,
        _ if is_infinite(value.micros()) => return unbounded(grows, value.micros() < 0),
        (_, Unit::Epoch) => seconds(i128::from(value.micros()) - i128::from(UNIX_EPOCH_MICROS)),
        (Datum::Timestamptz(instant), _) => {
            let offset = i64::from(zone.offset_at(instant));
            match unit {
                Unit::Zone => offset.into(),
                Unit::ZoneHour => (offset / 3600).into(),
                Unit::ZoneMinute => (offset / 60 % 60).into(),
                _ => timestamp_field(unit, instant + offset * MICROS_PER_SECOND)?,
            }
        }
        _ => timestamp_field(unit, value.micros())?,
    };
    Some(Some(finite))
}

fn timestamp_field(unit: Unit, local: i64) -> Option<Numeric> {
    if unit == Unit::Julian {
        let day = Numeric::from(local.div_euclid(MICROS_PER_DAY) - FIRST_DAY);
        let part = Numeric::from(local.rem_euclid(MICROS_PER_DAY)).div(&MICROS_PER_DAY.into());
        return day.add(&part.ok()?).ok();
    }
    clock_field(unit, local.rem_euclid(MICROS_PER_DAY)).or_else(|| {
        calendar_field(unit, local.div_euclid(MICROS_PER_DAY) as i32).map(Numeric::from)
    })
}

fn clock_field(unit: Unit, micros: i64) -> Option<Numeric> {
    let in_minute = i128::from(micros % MICROS_PER_MINUTE);
    Some(match unit {
        Unit::Microsecond => Numeric::new(in_minute, 0),
        Unit::Millisecond => Numeric::new(in_minute, 3),
        Unit::Second => Numeric::new(in_minute, 6),
        Unit::Minute => (micros / MICROS_PER_MINUTE % 60).into(),
        Unit::Hour => (micros / MICROS_PER_HOUR).into(),
        _ => return None,
    })
}

fn calendar_field(unit: Unit, days: i32) -> Option<i64> {
    let date = CivilDate::from_days(days);
    let skip_zero = |count: i32| i64::from(if count > 0 { count } else { count - 1 });
    let ordinal = |years: i32| skip_zero((date.year + years - 1).div_euclid(years));
    let days = i64::from(days);
    let iso = || iso_year_and_day(days, date.year);
    Some(match unit {
        Unit::Day => date.day.into(),
        Unit::Week => iso().1 / 7 + 1,
        Unit::Month => date.month.into(),
        Unit::Quarter => date.month.div_ceil(3).into(),
        Unit::Year => skip_zero(date.year),
        Unit::Decade => date.year.div_euclid(10).into(),
        Unit::Century => ordinal(100),
        Unit::Millennium => ordinal(1000),
        Unit::IsoYear => skip_zero(iso().0),
        Unit::Julian => days - FIRST_DAY,
        Unit::DayOfWeek => days_since_monday(days + 1),
        Unit::IsoDayOfWeek => days_since_monday(days) + 1,
        Unit::DayOfYear => days - CivilDate { month: 1, day: 1, ..date }.to_days() + 1,
        _ => return None,
    })
}

fn interval_field(unit: Unit, interval: Interval) -> Option<Numeric> {
    let Interval { months, days, micros } = interval;
    let count = match unit {
        Unit::Day => days,
        Unit::Month => months % 12,
        Unit::Quarter => months % 12 / 3 + 1,
        Unit::Year | Unit::Decade | Unit::Century | Unit::Millennium => months / months_in(unit),
        Unit::Epoch => {
            // A year counts as 365.25 days, and any other month as 30.
            let (years, months) = (i128::from(months / 12), i128::from(months % 12));
            let quarter_days = years * 1461 + (months * 30 + i128::from(days)) * 4;
            let micros = quarter_days * i128::from(MICROS_PER_DAY / 4) + i128::from(micros);
            return Some(Numeric::new(micros, 6));
        }
        _ => return clock_field(unit, micros),
    };
    Some(i64::from(count).into())
}

struct Truncate;

impl ByUnit for Truncate {
    fn recognizes(unit: Unit) -> bool {
        unit <= Unit::Millennium || unit >= Unit::Zone
    }

    fn apply<'a>(unit: Unit, value: Datum<'a>, context: &Context<'a>) -> Option<Result<Datum<'a>>> {
        Some(match value {
            _ if unit >= Unit::Zone => return None,
            Datum::Interval(interval) => Ok(Datum::Interval(truncate_interval(unit, interval)?)),
            Datum::Timestamptz(instant) => {
                truncate_instant(unit, instant, &context.style.time_zone).map(Datum::Timestamptz)
            }
            _ if is_infinite(value.micros()) => Ok(value),
            _ => check_timestamp(truncate_local(unit, value.micros())).map(Datum::Timestamp),
        })
    }
}

/// `date_trunc` of a unit and an instant, in a zone of the caller's choice.
pub(super) fn truncate_in(zone: &TimeZone, a: &[Datum<'_>]) -> Result<Datum<'static>> {
    let unit = recognize::<Truncate>(a[0].str(), &Timestamptz)?;
    if unit >= Unit::Zone {
        return Err(unsupported(a[0].str(), &Timestamptz));
    }
    truncate_instant(unit, a[1].micros(), zone).map(Datum::Timestamptz)
}

/// Within a day the offset is kept, so the two hours that share a reading stay apart.
fn truncate_instant(unit: Unit, instant: i64, zone: &TimeZone) -> Result<i64> {
    if is_infinite(instant) {
        return Ok(instant);
    }
    let offset = i64::from(zone.offset_at(instant)) * MICROS_PER_SECOND;
    let local = truncate_local(unit, instant + offset);
    if unit <= Unit::Hour {
        check_timestamp(local - i128::from(offset))
    } else {
        zone.from_local(check_timestamp(local)?)
    }
}

fn truncate_local(unit: Unit, local: i64) -> i128 {
    if unit <= Unit::Hour {
        return (local - local.rem_euclid(micros_in(unit))).into();
    }
    let days = local.div_euclid(MICROS_PER_DAY) as i32;
    let first_day = match unit {
        Unit::Day => days.into(),
        Unit::Week => i64::from(days) - days_since_monday(days.into()),
        _ => {
            // Centuries and millennia start in a year that ends in 1.
            let origin = if unit >= Unit::Century { 12 } else { 0 };
            let date = CivilDate::from_days(days);
            let months = date.year * 12 + i32::from(date.month) - 1;
            let months = months - (months - origin).rem_euclid(months_in(unit));
            let (year, month) = (months.div_euclid(12), months.rem_euclid(12) as u8 + 1);
            CivilDate { year, month, day: 1 }.to_days()
        }
    };
    i128::from(first_day) * i128::from(MICROS_PER_DAY)
}

fn truncate_interval(unit: Unit, interval: Interval) -> Option<Interval> {
    let Interval { months, days, micros } = interval;
    Some(match unit {
        Unit::Week => return None,
        _ if interval.is_infinite() => interval,
        _ if unit <= Unit::Hour => {
            Interval { months, days, micros: micros - micros % micros_in(unit) }
        }
        Unit::Day => Interval { months, days, micros: 0 },
        _ => Interval { months: months - months % months_in(unit), days: 0, micros: 0 },
    })
}
