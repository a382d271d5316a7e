//! Random values. They are volatile, so they are never folded and no view may compute them.

use std::f64::consts::TAU;

use freshet_types::DataType::{self, Float8, Int4, Int8, Numeric as Decimal, Uuid};
use freshet_types::{Datum, Error, Numeric, Result, error};

use crate::function::Table;
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    const NONE: [DataType; 0] = [];
    table.add("random", NONE, Float8, |_, _| Ok(Datum::Float8(rand::random()))).volatile();
    for t in &[Int4, Int8] {
        table.add("random", [t, t], t, |a, _| integer(a[0].int(), a[1].int())).volatile();
    }
    table
        .add("random", [Decimal, Decimal], Decimal, |a, context| {
            context.numeric(numeric(&a[0].numeric(), &a[1].numeric())?)
        })
        .volatile();
    table.add("random_normal", NONE, Float8, |a, _| Ok(normal(a))).volatile();
    table.add("random_normal", [Float8], Float8, |a, _| Ok(normal(a))).volatile();
    table.add("random_normal", [Float8, Float8], Float8, |a, _| Ok(normal(a))).volatile();
    table.add("gen_random_uuid", NONE, Uuid, |_, _| Ok(uuid())).volatile();
}

fn integer(low: i64, high: i64) -> Result<Datum<'static>> {
    if low > high { Err(reversed()) } else { Ok(Datum::Int(rand::random_range(low..=high))) }
}

/// Draws as many digits as the width of the range has, until they lie within it. At least one
/// draw in ten does.
fn numeric(low: &Numeric, high: &Numeric) -> Result<Numeric> {
    for (name, bound) in [("lower", low), ("upper", high)] {
        if !bound.is_finite() {
            let what = if bound.is_nan() { "NaN" } else { "infinity" };
            return Err(error!(InvalidParameterValue, "{name} bound cannot be {what}"));
        }
    }
    if low > high {
        return Err(reversed());
    }
    let width = high.sub(low)?;
    let shape = width.to_string();
    let (zeros, digits) = shape.split_at(shape.len() - shape.trim_start_matches(['0', '.']).len());
    loop {
        let drawn =
            digits.chars().map(|c| if c == '.' { c } else { rand::random_range('0'..='9') });
        let offset = Numeric::parse(&zeros.chars().chain(drawn).collect::<String>())?;
        if offset <= width {
            return low.add(&offset);
        }
    }
}

fn reversed() -> Error {
    error!(InvalidParameterValue, "lower bound must be less than or equal to upper bound")
}

/// The Box-Muller transform, given an optional mean and standard deviation.
fn normal(a: &[Datum]) -> Datum<'static> {
    let mean = a.first().map_or(0.0, |mean| mean.float());
    let deviation = a.get(1).map_or(1.0, |deviation| deviation.float());
    let radius = (-2.0 * (1.0 - rand::random::<f64>()).ln()).sqrt();
    Datum::Float8(mean + deviation * radius * (TAU * rand::random::<f64>()).sin())
}

/// Version 4 of RFC 9562.
fn uuid() -> Datum<'static> {
    let mut bytes: [u8; 16] = rand::random();
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    Datum::Uuid(bytes)
}
