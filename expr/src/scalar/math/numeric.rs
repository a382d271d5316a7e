//! Arithmetic and rounding of `numeric`.

use freshet_types::DataType::{Int4, Numeric as Decimal};
use freshet_types::{Numeric, Result};

use crate::function::{Syntax, Table};
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    binary(table, "+", Numeric::add);
    binary(table, "-", Numeric::sub);
    binary(table, "*", Numeric::mul);
    binary(table, "/", Numeric::div);
    binary(table, "%", Numeric::rem);
    binary(table, "mod", Numeric::rem);
    unary(table, "round", |value| value.round(0));
    unary(table, "trunc", |value| value.trunc(0));
    unary(table, "ceil", |value| value.ceil(0));
    unary(table, "ceiling", |value| value.ceil(0));
    unary(table, "floor", |value| value.floor(0));
    table.add("+", [Decimal], Decimal, |a, _| Ok(a[0])).infallible();
    table
        .add("-", [Decimal], Decimal, |a, context| context.numeric(a[0].numeric().neg()))
        .infallible();
    table
        .add("abs", [Decimal], Decimal, |a, context| context.numeric(a[0].numeric().abs()))
        .infallible();
    table.add("round", [Decimal, Int4], Decimal, |a, context| {
        context.numeric(a[0].numeric().round(a[1].int() as i32)?)
    });
    table.add("trunc", [Decimal, Int4], Decimal, |a, context| {
        context.numeric(a[0].numeric().trunc(a[1].int() as i32)?)
    });
    table
        .add("numeric", [Decimal, Int4, Int4], Decimal, |a, context| {
            context.numeric(a[0].numeric().fit(a[1].int() as u32, a[2].int() as i32)?)
        })
        .written(Syntax::Internal);
}

fn unary(table: &mut Table, name: &'static str, apply: fn(&Numeric) -> Result<Numeric>) {
    table.add(name, [Decimal], Decimal, move |a, context| context.numeric(apply(&a[0].numeric())?));
}

fn binary(table: &mut Table, name: &'static str, apply: fn(&Numeric, &Numeric) -> Result<Numeric>) {
    table.add(name, [Decimal, Decimal], Decimal, move |a, context| {
        context.numeric(apply(&a[0].numeric(), &a[1].numeric())?)
    });
}
