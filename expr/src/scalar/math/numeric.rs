//! Arithmetic, rounding, powers and logarithms of `numeric`.

use freshet_types::DataType::{Int4, Int8, Numeric as Decimal};
use freshet_types::{Datum, Numeric, Result};

use crate::function::Table;
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    binary(table, "+", Numeric::add);
    binary(table, "-", Numeric::sub);
    binary(table, "*", Numeric::mul);
    binary(table, "/", Numeric::div);
    binary(table, "%", Numeric::rem);
    binary(table, "mod", Numeric::rem);
    binary(table, "div", Numeric::div_trunc);
    binary(table, "gcd", Numeric::gcd);
    binary(table, "lcm", Numeric::lcm);
    for name in ["^", "pow", "power"] {
        binary(table, name, Numeric::pow);
    }
    binary(table, "log", |base, value| value.log(base));
    for name in ["log", "log10"] {
        unary(table, name, |value| value.log(&Numeric::new(10, 0)));
    }
    unary(table, "ln", Numeric::ln);
    unary(table, "exp", Numeric::exp);
    unary(table, "sqrt", Numeric::sqrt);
    table.add("factorial", [Int8], Decimal, |a, context| {
        context.numeric(Numeric::factorial(a[0].int())?)
    });
    for (name, scale) in
        [("scale", Numeric::scale as fn(&Numeric) -> u32), ("min_scale", Numeric::min_scale)]
    {
        table
            .add(name, [Decimal], Int4, move |a, _| {
                let value = a[0].numeric();
                Ok(if value.is_finite() { Datum::Int(scale(&value).into()) } else { Datum::Null })
            })
            .infallible();
    }
    unary(table, "trim_scale", |value| value.trunc(value.min_scale() as i32));
    unary(table, "round", |value| value.round(0));
    unary(table, "trunc", |value| value.trunc(0));
    unary(table, "ceil", |value| value.ceil(0));
    unary(table, "ceiling", |value| value.ceil(0));
    unary(table, "floor", |value| value.floor(0));
    table.add("+", [Decimal], Decimal, |a, _| Ok(a[0])).infallible();
    table
        .add("-", [Decimal], Decimal, |a, context| context.numeric(a[0].numeric().neg()))
        .infallible();
    for name in ["abs", "@"] {
        table
            .add(name, [Decimal], Decimal, |a, context| context.numeric(a[0].numeric().abs()))
            .infallible();
    }
    table
        .add("sign", [Decimal], Decimal, |a, context| context.numeric(a[0].numeric().signum()))
        .infallible();
    table.add("round", [Decimal, Int4], Decimal, |a, context| {
        context.numeric(a[0].numeric().round(a[1].int() as i32)?)
    });
    table.add("trunc", [Decimal, Int4], Decimal, |a, context| {
        context.numeric(a[0].numeric().trunc(a[1].int() as i32)?)
    });
}

fn unary(table: &mut Table, name: &'static str, apply: fn(&Numeric) -> Result<Numeric>) {
    table.add(name, [Decimal], Decimal, move |a, context| context.numeric(apply(&a[0].numeric())?));
}

fn binary(table: &mut Table, name: &'static str, apply: fn(&Numeric, &Numeric) -> Result<Numeric>) {
    table.add(name, [Decimal, Decimal], Decimal, move |a, context| {
        context.numeric(apply(&a[0].numeric(), &a[1].numeric())?)
    });
}
