//! The table of casts: PostgreSQL's, for the types that exist here.
//!
//! Besides the listed pairs, every type converts to and from the string types through its text.

use std::collections::HashMap;
use std::sync::LazyLock;

use freshet_types::DataType::{self, *};
use freshet_types::datetime::{date_to_timestamp, time_add, timestamp_to_date, timestamp_to_time};
use freshet_types::jsonb::{self, Kind};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, Datum, Error, Result, error};

use self::Coercion::{Assignment, Explicit, Implicit};
use crate::kernel::{Kernel, RowFunction, Value, rowwise};
use crate::scalar::{fit_integer, narrow_float, out_of_range};

/// Where a conversion is asked for. Each place allows the casts of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    /// Inside an expression, unasked.
    Implicit,
    /// When a value is stored in a column.
    Assignment,
    /// By CAST or `::`.
    Explicit,
}

/// Whether a value of `source` may be converted to `target` in such a place.
pub fn can_cast(source: &DataType, target: &DataType, coercion: Coercion) -> bool {
    source == target || find(source, target).is_some_and(|cast| cast.coercion <= coercion)
}

/// Whether every value of `source` is already a value of `target`.
pub(crate) fn is_relabeling(source: &DataType, target: &DataType) -> bool {
    source == target
        || matches!(
            (source, target),
            (Int2, Int4) | (Int2 | Int4, Int8) | (Text | Varchar, Text | Varchar)
        )
}

pub(crate) fn uses_zone(source: &DataType, target: &DataType) -> bool {
    *source == Timestamptz || *target == Timestamptz
}

pub(crate) fn can_fail(source: &DataType, target: &DataType) -> bool {
    let is_total = matches!(
        (source, target),
        (Int2 | Int4 | Int8, Float4 | Float8 | Numeric)
            | (Float4, Float8)
            | (Float4 | Float8, Numeric)
            | (Bool, Int4)
            | (Int4, Bool)
            | (Timestamp, Date | Time)
            | (Time, Interval)
    );
    // Only the text of a bytea or a jsonb can pass the limit on size.
    let is_printing = matches!(target, Text | Varchar) && !matches!(source, Bytea | Jsonb);
    !(is_total || is_printing || is_relabeling(source, target))
}

pub(crate) fn kernel(source: &DataType, target: &DataType) -> Option<&'static dyn Kernel> {
    find(source, target).map(|cast| &*cast.kernel)
}

pub(crate) fn impossible(source: &DataType, target: &DataType) -> Error {
    error!(CannotCoerce, "cannot cast type {source} to {target}")
}

/// Appends what a cast to text gives, which spells a boolean out.
pub(crate) fn write_as_text(out: &mut Vec<u8>, value: Datum<'_>, style: &Style) {
    match value {
        Datum::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        _ => text::write(out, value, style),
    }
}

struct Cast {
    coercion: Coercion,
    kernel: Box<dyn Kernel>,
}

#[derive(Default)]
struct Table(HashMap<(DataType, DataType), Cast>);

impl Table {
    fn add(
        &mut self,
        source: &DataType,
        target: &DataType,
        coercion: Coercion,
        body: impl RowFunction,
    ) {
        self.0.insert((source.clone(), target.clone()), Cast { coercion, kernel: rowwise(body) });
    }
}

fn find(source: &DataType, target: &DataType) -> Option<&'static Cast> {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        let mut table = Table::default();
        register_strings(&mut table);
        register_numbers(&mut table);
        register_datetimes(&mut table);
        table
    });
    TABLE.0.get(&(source.clone(), target.clone()))
}

fn register_strings(table: &mut Table) {
    table.add(&Text, &Varchar, Implicit, |a, _| Ok(a[0]));
    table.add(&Varchar, &Text, Implicit, |a, _| Ok(a[0]));
    for string in &[Text, Varchar] {
        for other in DataType::all().filter(|other| !matches!(other, Text | Varchar)) {
            table.add(string, other, Explicit, move |a, context| match other {
                // Exponents can make a document far larger than its input.
                Jsonb => context.jsonb(|out| jsonb::parse(a[0].bytes(), out)),
                _ => text::parse(other, a[0].str(), context.style, context.arena),
            });
            table.add(other, string, Assignment, |a, context| {
                let style = context.style;
                context.text(|out| {
                    write_as_text(out, a[0], style);
                    Ok(())
                })
            });
        }
    }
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
            let text = jsonb_scalar(a[0], Kind::Number, target)?;
            let number = text::parse(&Numeric, text, context.style, context.arena)?;
            convert_number(number, target, context.arena)
        });
    }
    table.add(&Int4, &Bool, Explicit, |a, _| Ok(Datum::Bool(a[0].int() != 0)));
    table.add(&Bool, &Int4, Explicit, |a, _| Ok(Datum::Int(a[0].bool().into())));
    table.add(&Jsonb, &Bool, Explicit, |a, _| {
        Ok(Datum::Bool(jsonb_scalar(a[0], Kind::Boolean, &Bool)? == "true"))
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

/// The text of a document that must be of the kind `wanted`.
fn jsonb_scalar<'a>(document: Datum<'a>, wanted: Kind, target: &DataType) -> Result<&'a str> {
    let found = match jsonb::kind(document.bytes()) {
        kind if kind == wanted => return Ok(document.str()),
        Kind::Number => "numeric",
        kind => kind.name(),
    };
    Err(error!(InvalidParameterValue, "cannot cast jsonb {found} to type {target}"))
}
