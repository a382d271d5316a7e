//! AT TIME ZONE, and the functions that are told a zone in place of the captured one.

use freshet_types::DataType::{Text, Timestamp, Timestamptz};
use freshet_types::datetime::{
    MICROS_PER_SECOND, TimeZone, check_timestamp, is_infinite, timestamptz_add,
};
use freshet_types::{Datum, Result, error, text};

use super::{SPAN, field, with_constant};
use crate::function::Table;
use crate::kernel::{Context, Value};

pub(super) fn register(table: &mut Table) {
    for (from, to) in &[(Timestamp, Timestamptz), (Timestamptz, Timestamp)] {
        table
            .add("timezone", [&Text, from], to, |a, _| match is_infinite(a[1].micros()) {
                true => convert(a[1], &TimeZone::UTC),
                false => convert(a[1], &named_zone(a[0].str())?),
            })
            .specialized(|a| with_constant(a, 0, named_zone, |zone, a, _| convert(a[1], zone)));
        table.add("timezone", [&SPAN, from], to, at_offset);
        table
            .add("timezone", [from], to, |a, context| convert(a[0], &context.style.time_zone))
            .zoned();
    }
    table
        .add("date_trunc", [Text, Timestamptz, Text], Timestamptz, |a, _| {
            field::truncate_in(&named_zone(a[2].str())?, a)
        })
        .specialized(|a| with_constant(a, 2, named_zone, |zone, a, _| field::truncate_in(zone, a)));
    register_shift::<false>(table, "date_add");
    register_shift::<true>(table, "date_subtract");
}

fn register_shift<const BACK: bool>(table: &mut Table, name: &'static str) {
    table
        .add(name, [Timestamptz, SPAN], Timestamptz, |a, context| {
            shift(&context.style.time_zone, a, BACK)
        })
        .zoned();
    table
        .add(name, [Timestamptz, SPAN, Text], Timestamptz, |a, _| {
            shift(&named_zone(a[2].str())?, a, BACK)
        })
        .specialized(|a| with_constant(a, 2, named_zone, |zone, a, _| shift(zone, a, BACK)));
}

fn shift(zone: &TimeZone, a: &[Datum<'_>], is_back: bool) -> Result<Datum<'static>> {
    let by = if is_back { a[1].interval().neg()? } else { a[1].interval() };
    timestamptz_add(a[0].micros(), by, zone).map(Datum::Timestamptz)
}

/// The zone that AT TIME ZONE means by a name: an abbreviation first, and never a bare number.
pub(crate) fn named_zone(name: &str) -> Result<TimeZone> {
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

fn convert(moment: Datum<'_>, zone: &TimeZone) -> Result<Datum<'static>> {
    match moment {
        Datum::Timestamptz(instant) => zone.to_local(instant).map(Datum::Timestamp),
        _ => zone.from_local(moment.micros()).map(Datum::Timestamptz),
    }
}

/// AT TIME ZONE with an interval, which counts eastward.
fn at_offset<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let (offset, moment) = (a[0].interval(), a[1].micros());
    if is_infinite(moment) {
        return convert(a[1], &TimeZone::UTC);
    }
    if offset.months != 0 || offset.days != 0 {
        let rule = if offset.is_infinite() { "be finite" } else { "not include months or days" };
        let zone = text::to_string(a[0], context.style);
        return Err(error!(InvalidParameterValue, "interval time zone \"{zone}\" must {rule}"));
    }
    let offset = i128::from(offset.micros - offset.micros % MICROS_PER_SECOND);
    match a[1] {
        Datum::Timestamptz(_) => check_timestamp(i128::from(moment) + offset).map(Datum::Timestamp),
        _ => check_timestamp(i128::from(moment) - offset).map(Datum::Timestamptz),
    }
}
