//! The table of casts between scalar types: PostgreSQL's, for the types that exist here.

use std::collections::HashMap;
use std::sync::LazyLock;

use freshet_types::DataType::{self, *};
use freshet_types::datetime::{date_to_timestamp, time_add, timestamp_to_date, timestamp_to_time};
use freshet_types::jsonb::{self, Kind};
use freshet_types::{Arena, Datum, Result, error, text};

use super::Coercion::{self, Assignment, Explicit, Implicit};
use crate::kernel::{Kernel, RowFunction, Value, rowwise};
use crate::scalar::{fit_integer, narrow_float, out_of_range};

pub(super) struct Cast {
    pub coercion: Coercion,
    pub kernel: Box<dyn Kernel>,
}

#[derive(Default)]
pub(super) struct Table(HashMap<(DataType, DataType), Cast>);

impl Table {
    pub(super) fn add(
        &mut self,
        source: &DataType,
        target: &DataType,
        coercion: Coercion,
        body: impl RowFunction,
    ) {
        self.0.insert(
            (source.clone(), target.clone()),
            Cast { coercion, kernel: rowwise::<1>(body) },
        );
    }
}

pub(super) fn find(source: &DataType, target: &DataType) -> Option<&'static Cast> {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        let mut table = Table::default();
        register_strings(&mut table);
        register_numbers(&mut table);
        register_datetimes(&mut table);
        super::system::register(&mut table);
        table
    });
    TABLE.0.get(&(source.clone(), target.clone()))
}

fn register_strings(table: &mut Table) {
    for string in &[Text, Varchar] {
        table.add(string, &Char, Implicit, |a, _| Ok(Datum::Char(a[0].bytes())));
        table.add(&Char, string, Implicit, |a, _| Ok(Datum::Text(text::unpadded(a[0].bytes()))));
    }
    table.add(&Text, &Varchar, Implicit, |a, _| Ok(a[0]));
    table.add(&Varchar, &Text, Implicit, |a, _| Ok(a[0]));
    table.add(&Jsonb, &Json, Assignment, |a, _| Ok(Datum::Json(a[0].bytes())));
    table.add(&Json, &Jsonb, Assignment, |a, context| {
        context.jsonb(|out| jsonb::parse(a[0].bytes(), out))
    });
}

fn register_numbers(table: &mut Table) {
    // A number converts implicitly to each type that follows its own.
    let numbers = &[Int2, Int4, Int8, Numeric, Float4, Float8];
    for (to, target) in numbers.iter().enumerate() {
        for (from, source) in numbers.iter().enumerate().filter(|&(from, _)| from != to) {
            let coercion = if from < to { Implicit } else { Assignment };
            table.add(source, target, coercion, move |a, context| {
                convert_number(a[0], target, context.arena)
            });
        }
        table.add(&Jsonb, target, Explicit, move |a, context| {
            let Some(text) = jsonb_scalar(a[0], Kind::Number, target)? else {
                return Ok(Datum::Null);
            };
            let number = text::parse(&Numeric, text, context.style, context.arena)?;
            convert_number(number, target, context.arena)
        });
    }
    table.add(&Int4, &Bool, Explicit, |a, _| Ok(Datum::Bool(a[0].int() != 0)));
    table.add(&Bool, &Int4, Explicit, |a, _| Ok(Datum::Int(a[0].bool().into())));
    table.add(&Jsonb, &Bool, Explicit, |a, _| {
        let text = jsonb_scalar(a[0], Kind::Boolean, &Bool)?;
        Ok(text.map_or(Datum::Null, |text| Datum::Bool(text == "true")))
    });
}

fn register_datetimes(table: &mut Table) {
    let time_of = |timestamp| timestamp_to_time(timestamp).map_or(Datum::Null, Datum::Time);
    table.add(&Date, &Timestamp, Implicit, |a, _| {
        date_to_timestamp(a[0].days()).map(Datum::Timestamp)
    });
    table.add(&Date, &Timestamptz, Implicit, |a, context| {
        context.style.time_zone.from_local(date_to_timestamp(a[0].days())?).map(Datum::Timestamptz)
    });
    table.add(&Timestamp, &Date, Assignment, |a, _| {
        Ok(Datum::Date(timestamp_to_date(a[0].micros())))
    });
    table.add(&Timestamp, &Time, Assignment, move |a, _| Ok(time_of(a[0].micros())));
    table.add(&Timestamp, &Timestamptz, Implicit, |a, context| {
        context.style.time_zone.from_local(a[0].micros()).map(Datum::Timestamptz)
    });
    table.add(&Timestamptz, &Date, Assignment, |a, context| {
        Ok(Datum::Date(timestamp_to_date(context.style.time_zone.to_local(a[0].micros())?)))
    });
    table.add(&Timestamptz, &Time, Assignment, move |a, context| {
        context.style.time_zone.to_local(a[0].micros()).map(time_of)
    });
    table.add(&Timestamptz, &Timestamp, Assignment, |a, context| {
        context.style.time_zone.to_local(a[0].micros()).map(Datum::Timestamp)
    });
    table.add(&Time, &Interval, Implicit, |a, _| {
        Ok(Datum::Interval(freshet_types::Interval { months: 0, days: 0, micros: a[0].micros() }))
    });
    table.add(&Interval, &Time, Assignment, |a, _| {
        if a[0].interval().is_infinite() {
            return Err(error!(DatetimeFieldOverflow, "cannot convert infinite interval to time"));
        }
        time_add(0, a[0].interval()).map(Datum::Time)
    });
}

#[inline]
fn convert_number<'a>(value: Datum<'a>, target: &DataType, arena: &'a Arena) -> Result<Datum<'a>> {
    use freshet_types::Numeric as Decimal;
    Ok(match (value, target) {
        (Datum::Int(value), Numeric) => Decimal::from(value).to_datum(arena),
        (Datum::Int(value), Float4) => Datum::Float4(value as f32),
        (Datum::Int(value), Float8) => Datum::Float8(value as f64),
        (Datum::Int(value), _) => fit_integer(value, target)?,
        (Datum::Numeric(_), Numeric) => value,
        (Datum::Numeric(_), Float4) => Datum::Float4(value.numeric().to_f32()?),
        (Datum::Numeric(_), Float8) => Datum::Float8(value.numeric().to_f64()?),
        (Datum::Numeric(_), _) => Datum::Int(value.numeric().to_integer(target)?),
        (Datum::Float4(value), Numeric) => Decimal::from_f32(value).to_datum(arena),
        (_, Numeric) => Decimal::from_f64(value.float()).to_datum(arena),
        (_, Float4) => narrow_float(value.float())?,
        (_, Float8) => Datum::Float8(value.float()),
        _ => {
            let rounded = value.float().round_ties_even();
            if !(i64::MIN as f64..i64::MAX as f64).contains(&rounded) {
                return Err(out_of_range(target));
            }
            fit_integer(rounded as i64, target)?
        }
    })
}

/// The text of a document that must be of the kind `wanted`, or else null.
fn jsonb_scalar<'a>(
    document: Datum<'a>,
    wanted: Kind,
    target: &DataType,
) -> Result<Option<&'a str>> {
    let found = match jsonb::kind(document.bytes()) {
        kind if kind == wanted => return Ok(Some(document.str())),
        Kind::Null => return Ok(None),
        Kind::Number => "numeric",
        kind => kind.name(),
    };
    Err(error!(InvalidParameterValue, "cannot cast jsonb {found} to type {target}"))
}
