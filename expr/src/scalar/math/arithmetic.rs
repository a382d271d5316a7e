//! Arithmetic on integers and floating-point numbers.
//!
//! Nothing wraps, and finite operands never give an infinity: both are errors, as in PostgreSQL.

use freshet_types::DataType::{self, Float4, Float8, Int2, Int4, Int8};
use freshet_types::{Datum, Error, Result, error};

use crate::function::Table;
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    for t in &[Int2, Int4, Int8] {
        table.add("+", [t, t], t, move |a, _| checked(a[0].int().checked_add(a[1].int()), t));
        table.add("-", [t, t], t, move |a, _| checked(a[0].int().checked_sub(a[1].int()), t));
        table.add("*", [t, t], t, move |a, _| checked(a[0].int().checked_mul(a[1].int()), t));
        table.add("/", [t, t], t, move |a, _| checked(a[0].int().checked_div(divisor(a[1])?), t));
        for name in ["%", "mod"] {
            table.add(name, [t, t], t, |a, _| {
                Ok(Datum::Int(a[0].int().wrapping_rem(divisor(a[1])?)))
            });
        }
        table.add("+", [t], t, |a, _| Ok(a[0])).infallible();
        table.add("-", [t], t, move |a, _| checked(a[0].int().checked_neg(), t));
        for name in ["abs", "@"] {
            table.add(name, [t], t, move |a, _| checked(a[0].int().checked_abs(), t));
        }
    }
    // A double has over twice the digits of a real, so computing in it and then rounding gives
    // exactly the result of the operation on reals.
    for t in &[Float4, Float8] {
        table.add("+", [t, t], t, move |a, _| float(add(a[0].float(), a[1].float())?, t));
        table.add("-", [t, t], t, move |a, _| float(add(a[0].float(), -a[1].float())?, t));
        table.add("*", [t, t], t, move |a, _| float(multiply(a[0].float(), a[1].float())?, t));
        table.add("/", [t, t], t, move |a, _| float(divide(a[0].float(), a[1].float())?, t));
        table.add("+", [t], t, |a, _| Ok(a[0])).infallible();
        table.add("-", [t], t, move |a, _| float(-a[0].float(), t)).infallible();
        for name in ["abs", "@"] {
            table.add(name, [t], t, move |a, _| float(a[0].float().abs(), t)).infallible();
        }
    }
}

#[inline]
pub(super) fn checked(value: Option<i64>, data_type: &DataType) -> Result<Datum<'static>> {
    fit_integer(value.ok_or_else(|| out_of_range(data_type))?, data_type)
}

/// The value as an integer of this type.
#[inline]
pub(crate) fn fit_integer(value: i64, data_type: &DataType) -> Result<Datum<'static>> {
    let fits = match data_type {
        Int2 => i16::try_from(value).is_ok(),
        Int4 => i32::try_from(value).is_ok(),
        _ => true,
    };
    if fits { Ok(Datum::Int(value)) } else { Err(out_of_range(data_type)) }
}

pub(crate) fn out_of_range(data_type: &DataType) -> Error {
    error!(NumericValueOutOfRange, "{data_type} out of range")
}

fn division_by_zero() -> Error {
    error!(DivisionByZero, "division by zero")
}

#[inline]
fn divisor(value: Datum<'_>) -> Result<i64> {
    Some(value.int()).filter(|&value| value != 0).ok_or_else(division_by_zero)
}

#[inline]
fn float(value: f64, data_type: &DataType) -> Result<Datum<'static>> {
    if *data_type == Float4 { narrow_float(value) } else { Ok(Datum::Float8(value)) }
}

/// A double as a real.
pub(crate) fn narrow_float(value: f64) -> Result<Datum<'static>> {
    let narrow = value as f32;
    in_range(narrow.into(), value.is_infinite(), value == 0.0).map(|_| Datum::Float4(narrow))
}

fn add(a: f64, b: f64) -> Result<f64> {
    in_range(a + b, a.is_infinite() || b.is_infinite(), true)
}

pub(super) fn multiply(a: f64, b: f64) -> Result<f64> {
    in_range(a * b, a.is_infinite() || b.is_infinite(), a == 0.0 || b == 0.0)
}

pub(super) fn divide(a: f64, b: f64) -> Result<f64> {
    if b == 0.0 && !a.is_nan() {
        return Err(division_by_zero());
    }
    in_range(a / b, a.is_infinite(), a == 0.0 || b.is_infinite())
}

#[inline]
pub(super) fn in_range(result: f64, may_be_infinite: bool, may_be_zero: bool) -> Result<f64> {
    if result.is_infinite() && !may_be_infinite {
        Err(float_overflow())
    } else if result == 0.0 && !may_be_zero {
        Err(error!(NumericValueOutOfRange, "value out of range: underflow"))
    } else {
        Ok(result)
    }
}

pub(crate) fn float_overflow() -> Error {
    error!(NumericValueOutOfRange, "value out of range: overflow")
}
