//! One value from all the elements of an array.
//!
//! As with aggregates, NULLs take no part, and without any other element the result is NULL.

use freshet_types::DataType::{self, Float4, Float8, Int2, Int4, Int8};
use freshet_types::{Datum, Interval, Numeric, Result, key};

use crate::function::Parameter::{Array, Element};
use crate::function::Table;
use crate::kernel::{Context, Value};
use crate::scalar::{float_overflow, narrow_float};

pub(super) fn register(table: &mut Table) {
    table
        .add("array_min", [Array], Element, |a, _| {
            Ok(present(a[0]).min_by(|a, b| key::compare(*a, *b)).unwrap_or(Datum::Null))
        })
        .compares()
        .infallible();
    table
        .add("array_max", [Array], Element, |a, _| {
            Ok(present(a[0]).max_by(|a, b| key::compare(*a, *b)).unwrap_or(Datum::Null))
        })
        .compares()
        .infallible();
    for (element, result) in [
        (Int2, Int8),
        (Int4, Int8),
        (Int8, DataType::Numeric),
        (Float4, Float4),
        (Float8, Float8),
        (DataType::Numeric, DataType::Numeric),
        (DataType::Interval, DataType::Interval),
    ] {
        table.add("array_sum", [DataType::array(element.clone())], result, move |a, context| {
            sum(a[0], &element, context)
        });
    }
}

fn present(array: Datum<'_>) -> impl Iterator<Item = Datum<'_>> {
    array.elements().filter(|element| !element.is_null())
}

fn sum<'a>(array: Datum<'a>, element: &DataType, context: &mut Context<'a>) -> Result<Datum<'a>> {
    let mut values = present(array).peekable();
    if values.peek().is_none() {
        return Ok(Datum::Null);
    }
    let zero = Numeric::from(0i64);
    match element {
        // An array has too few elements for this to overflow.
        Int2 | Int4 => Ok(Datum::Int(values.map(Value::int).sum())),
        Int8 => context.numeric(values.try_fold(zero, |sum, v| sum.add(&v.int().into()))?),
        DataType::Numeric => {
            context.numeric(values.try_fold(zero, |sum, v| sum.add(&v.numeric()))?)
        }
        DataType::Interval => values
            .try_fold(Interval::default(), |sum, v| sum.add(v.interval()))
            .map(Datum::Interval),
        _ => match values.map(Value::float).sum::<f64>() {
            sum if sum.is_infinite() && present(array).all(|v| v.float().is_finite()) => {
                Err(float_overflow())
            }
            sum if *element == Float4 => narrow_float(sum),
            sum => Ok(Datum::Float8(sum)),
        },
    }
}
