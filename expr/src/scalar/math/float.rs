//! Rounding, roots, powers and logarithms of `double precision`.
//!
//! Like PostgreSQL, these call the system's mathematical library, so on one machine the two agree
//! to the last digit. Rust has its own `cbrt`, `erf` and inverse hyperbolic functions, whose last
//! digit may differ. An argument outside a function's domain is an error, not NaN.

use freshet_types::DataType::Float8;
use freshet_types::numeric::{complex_power, negative_root, no_logarithm, zero_to_negative_power};
use freshet_types::{Datum, Result};

use super::arithmetic::in_range;
use crate::function::Table;
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    total(table, "round", f64::round_ties_even);
    total(table, "trunc", f64::trunc);
    total(table, "ceil", f64::ceil);
    total(table, "ceiling", f64::ceil);
    total(table, "floor", f64::floor);
    total(table, "sign", |x| if x == 0.0 || x.is_nan() { 0.0 } else { x.signum() });
    total(table, "cbrt", f64::cbrt);
    total(table, "||/", f64::cbrt);
    total(table, "erf", libm::erf);
    total(table, "erfc", libm::erfc);
    for name in ["sqrt", "|/"] {
        partial(table, name, |x| if x < 0.0 { Err(negative_root()) } else { Ok(x.sqrt()) });
    }
    partial(table, "exp", |x| in_range(x.exp(), x.is_infinite(), x.is_infinite()));
    partial(table, "ln", |x| positive(x).map(f64::ln));
    for name in ["log", "log10"] {
        partial(table, name, |x| positive(x).map(f64::log10));
    }
    for name in ["^", "pow", "power"] {
        table.add(name, [Float8, Float8], Float8, |a, _| {
            power(a[0].float(), a[1].float()).map(Datum::Float8)
        });
    }
}

/// Adds a function that has a value for every argument.
pub(super) fn total(table: &mut Table, name: &'static str, apply: fn(f64) -> f64) {
    table
        .add(name, [Float8], Float8, move |a, _| Ok(Datum::Float8(apply(a[0].float()))))
        .infallible();
}

/// Adds a function that may fail.
pub(super) fn partial(table: &mut Table, name: &'static str, apply: fn(f64) -> Result<f64>) {
    table.add(name, [Float8], Float8, move |a, _| apply(a[0].float()).map(Datum::Float8));
}

fn positive(x: f64) -> Result<f64> {
    if x <= 0.0 { Err(no_logarithm(x == 0.0)) } else { Ok(x) }
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    if base == 0.0 && exponent < 0.0 {
        return Err(zero_to_negative_power());
    }
    if base < 0.0 && exponent.floor() < exponent {
        return Err(complex_power());
    }
    let is_limit = base.is_infinite() || exponent.is_infinite();
    in_range(base.powf(exponent), is_limit, is_limit || base == 0.0)
}
