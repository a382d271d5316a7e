//! Functions of values of any type: constructors, fields, modifiers and counts of NULLs.

use freshet_types::DataType::{Bool, Int4, Int8};
use freshet_types::{Datum, Error, Modifier, Result, error, row};

use crate::function::Parameter::{self, Any, Element, Of};
use crate::function::{Syntax, Table};
use crate::kernel::{Context, Value, push_all};

pub(super) fn register(table: &mut Table) {
    for (name, nulls) in [("num_nulls", true), ("num_nonnulls", false)] {
        table
            .add(name, [Any], Int4, move |a, _| {
                Ok(Datum::Int(a.iter().filter(|value| value.is_null() == nulls).count() as i64))
            })
            .variadic()
            .sees_nulls()
            .infallible();
    }
    register_internal(table);
}

/// What the constructors of [`crate::Expr`] call. They give the type of the result themselves.
fn register_internal(table: &mut Table) {
    table
        .add("ARRAY", [Any], Any, |a, context| context.array_of(a.iter().copied()))
        .written(Syntax::Internal)
        .variadic()
        .sees_nulls();
    table
        .add("ROW", [Any], Any, |a, context| {
            context.structure(|out| push_all(out, a.iter().copied()))
        })
        .written(Syntax::Internal)
        .variadic()
        .sees_nulls();
    table
        .add("field", [Parameter::Struct, Of(Int4)], Any, |a, _| {
            Ok(row::datum(a[0].bytes(), a[1].int() as usize))
        })
        .written(Syntax::Internal)
        .infallible();
    table
        .add("is_null", [Any], Bool, |a, _| Ok(Datum::Bool(a[0].is_null())))
        .written(Syntax::Internal)
        .sees_nulls()
        .infallible();
    table
        .add("only_row", [Element, Of(Int8)], Element, |a, _| match a[1] {
            Datum::Int(2..) => Err(more_than_one_row()),
            _ => Ok(a[0]),
        })
        .written(Syntax::Internal)
        .sees_nulls();

    table
        .add("fit_length", [Element, Of(Int4), Of(Bool)], Element, |a, context| {
            fit(a[0], Modifier::Length(a[1].int() as u32), a[2].bool(), context)
        })
        .written(Syntax::Internal);
    table
        .add("fit_numeric", [Element, Of(Int4), Of(Int4)], Element, |a, context| {
            let (precision, scale) = (a[1].int() as u32, a[2].int() as i32);
            fit(a[0], Modifier::Numeric { precision, scale }, false, context)
        })
        .written(Syntax::Internal);
    table
        .add("fit_precision", [Element, Of(Int4)], Element, |a, context| {
            fit(a[0], Modifier::Precision(a[1].int() as u8), false, context)
        })
        .written(Syntax::Internal);
}

fn fit<'a>(
    value: Datum<'a>,
    modifier: Modifier,
    may_cut: bool,
    context: &mut Context<'a>,
) -> Result<Datum<'a>> {
    context.build(|out| modifier.fit(value, may_cut, out)).map(|packed| row::datum(packed, 0))
}

/// The error of a subquery that stands for a value and has several rows.
pub fn more_than_one_row() -> Error {
    error!(CardinalityViolation, "more than one row returned by a subquery used as an expression")
}
