//! Trigonometric and hyperbolic functions.
//!
//! The forms in degrees are exact at the angles whose sine, cosine or tangent is 0, 1/2 or 1:
//! each is scaled by its own value at such an angle, as in PostgreSQL.

use std::f64::consts::PI;

use freshet_types::DataType::{self, Float8};
use freshet_types::{Datum, Result, error};

use super::arithmetic::{divide, multiply};
use super::float::{partial, total};
use crate::function::Table;
use crate::kernel::Value;

const RADIANS_PER_DEGREE: f64 = PI / 180.0;

pub(super) fn register(table: &mut Table) {
    table.add("pi", [] as [DataType; 0], Float8, |_, _| Ok(Datum::Float8(PI))).infallible();
    partial(table, "degrees", |x| divide(x, RADIANS_PER_DEGREE));
    partial(table, "radians", |x| multiply(x, RADIANS_PER_DEGREE));

    partial(table, "sin", |x| angle(x).map(f64::sin));
    partial(table, "cos", |x| angle(x).map(f64::cos));
    partial(table, "tan", |x| angle(x).map(f64::tan));
    partial(table, "cot", |x| Ok(angle(x)?.tan().recip()));
    partial(table, "asin", |x| within_one(x).map(f64::asin));
    partial(table, "acos", |x| within_one(x).map(f64::acos));
    total(table, "atan", f64::atan);

    partial(table, "sind", |x| Ok(sine_and_cosine(angle(x)?).0));
    partial(table, "cosd", |x| Ok(sine_and_cosine(angle(x)?).1));
    partial(table, "tand", |x| Ok(tangent(angle(x)?, |(sine, cosine)| sine / cosine)));
    partial(table, "cotd", |x| Ok(tangent(angle(x)?, |(sine, cosine)| cosine / sine)));
    partial(table, "asind", |x| Ok(arcs(within_one(x)?.abs()).0.copysign(x)));
    partial(table, "acosd", |x| {
        let (arcsine, arccosine) = arcs(within_one(x)?.abs());
        Ok(if x < 0.0 { 90.0 + arcsine } else { arccosine })
    });
    total(table, "atand", |x| arctangent_in_degrees(x.atan()));
    for (name, in_degrees) in [("atan2", false), ("atan2d", true)] {
        table
            .add(name, [Float8, Float8], Float8, move |a, _| {
                let arc = a[0].float().atan2(a[1].float());
                Ok(Datum::Float8(if in_degrees { arctangent_in_degrees(arc) } else { arc }))
            })
            .infallible();
    }

    total(table, "sinh", f64::sinh);
    total(table, "cosh", f64::cosh);
    total(table, "tanh", f64::tanh);
    total(table, "coth", |x| x.tanh().recip());
    total(table, "asinh", libm::asinh);
    partial(table, "acosh", |x| unless(x < 1.0, x).map(libm::acosh));
    partial(table, "atanh", |x| within_one(x).map(libm::atanh));
}

fn angle(x: f64) -> Result<f64> {
    unless(x.is_infinite(), x)
}

fn within_one(x: f64) -> Result<f64> {
    unless(x.abs() > 1.0, x)
}

fn unless(is_outside: bool, x: f64) -> Result<f64> {
    if is_outside { Err(error!(NumericValueOutOfRange, "input is out of range")) } else { Ok(x) }
}

/// Of any angle in degrees, by reflecting it into the first quadrant.
fn sine_and_cosine(degrees: f64) -> (f64, f64) {
    let (mut x, mut sine_sign, mut cosine_sign) = (degrees % 360.0, 1.0, 1.0);
    if x < 0.0 {
        (x, sine_sign) = (-x, -sine_sign);
    }
    if x > 180.0 {
        (x, sine_sign) = (360.0 - x, -sine_sign);
    }
    if x > 90.0 {
        (x, cosine_sign) = (180.0 - x, -cosine_sign);
    }
    let sine = if x <= 30.0 { sine_to_30(x) } else { cosine_to_60(90.0 - x) };
    let cosine = if x <= 60.0 { cosine_to_60(x) } else { sine_to_30(90.0 - x) };
    (sine_sign * sine, cosine_sign * cosine)
}

fn sine_to_30(degrees: f64) -> f64 {
    let sine = |degrees: f64| (degrees * RADIANS_PER_DEGREE).sin();
    sine(degrees) / sine(30.0) / 2.0
}

fn cosine_to_60(degrees: f64) -> f64 {
    let versine = |degrees: f64| 1.0 - (degrees * RADIANS_PER_DEGREE).cos();
    1.0 - versine(degrees) / versine(60.0) / 2.0
}

/// The tangent or the cotangent. Adding zero turns a negative zero positive.
fn tangent(degrees: f64, ratio: fn((f64, f64)) -> f64) -> f64 {
    ratio(sine_and_cosine(degrees)) / ratio(sine_and_cosine(45.0)) + 0.0
}

/// The arcsine and the arccosine in degrees, of a number from 0 to 1.
fn arcs(x: f64) -> (f64, f64) {
    if x <= 0.5 {
        let arcsine = x.asin() / 0.5_f64.asin() * 30.0;
        (arcsine, 90.0 - arcsine)
    } else {
        let arccosine = x.acos() / 0.5_f64.acos() * 60.0;
        (90.0 - arccosine, arccosine)
    }
}

fn arctangent_in_degrees(radians: f64) -> f64 {
    radians / 1_f64.atan() * 45.0
}
