//! Bit operators and common divisors of integers.

use freshet_types::DataType::{self, Int2, Int4, Int8};
use freshet_types::{Datum, Result};
use num_integer::Integer;

use super::arithmetic::checked;
use crate::function::Table;
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    for t in &[Int2, Int4, Int8] {
        table.add("&", [t, t], t, |a, _| Ok(Datum::Int(a[0].int() & a[1].int()))).infallible();
        table.add("|", [t, t], t, |a, _| Ok(Datum::Int(a[0].int() | a[1].int()))).infallible();
        table.add("#", [t, t], t, |a, _| Ok(Datum::Int(a[0].int() ^ a[1].int()))).infallible();
        table.add("~", [t], t, |a, _| Ok(Datum::Int(!a[0].int()))).infallible();
        table.add("<<", [t, &Int4], t, move |a, _| shift(a, t, |x, by| x << by)).infallible();
        table.add(">>", [t, &Int4], t, move |a, _| shift(a, t, |x, by| x >> by)).infallible();
    }
    for t in &[Int4, Int8] {
        table.add("gcd", [t, t], t, move |a, _| of_magnitudes(a, t, u128::gcd));
        table.add("lcm", [t, t], t, move |a, _| of_magnitudes(a, t, u128::lcm));
    }
}

/// PostgreSQL shifts as the processor does: the distance wraps around at the width of a register,
/// and bits that leave the type are lost.
fn shift(a: &[Datum], data_type: &DataType, apply: fn(i64, i64) -> i64) -> Result<Datum<'static>> {
    let (value, distance) = (a[0].int(), a[1].int());
    Ok(Datum::Int(match data_type {
        Int2 => (apply(value, distance & 31) as i16).into(),
        Int4 => (apply(value, distance & 31) as i32).into(),
        _ => apply(value, distance & 63),
    }))
}

fn of_magnitudes(
    a: &[Datum],
    data_type: &DataType,
    apply: fn(&u128, &u128) -> u128,
) -> Result<Datum<'static>> {
    let result = apply(&a[0].int().unsigned_abs().into(), &a[1].int().unsigned_abs().into());
    checked(result.try_into().ok(), data_type)
}
