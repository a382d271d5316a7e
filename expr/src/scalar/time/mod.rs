//! Dates, times and intervals, and the templates that format them and numbers.

mod arithmetic;
mod bucket;
mod field;
mod format;
mod make;
mod span;
mod zone;

use freshet_types::{DataType, Datum, Result};

pub(crate) use self::zone::named_zone;
use crate::Expr;
use crate::function::{Specialized, Table};
use crate::kernel::{Context, Value, rowwise};

const SPAN: DataType = DataType::Interval;

pub(super) fn register(table: &mut Table) {
    arithmetic::register(table);
    bucket::register(table);
    field::register(table);
    format::register(table);
    make::register(table);
    span::register(table);
    zone::register(table);
}

/// A function of one row that is also given what was prepared from one of its text arguments.
type Prepared<P> = for<'a> fn(&P, &[Datum<'a>], &mut Context<'a>) -> Result<Datum<'a>>;

/// Prepares a constant zone or template once. A bad one is left to fail when a row meets it.
fn with_constant<P: Send + Sync + 'static>(
    arguments: &[Expr],
    position: usize,
    prepare: fn(&str) -> Result<P>,
    body: Prepared<P>,
) -> Option<Specialized> {
    let text = arguments[position].as_constant().filter(|text| !text.is_null())?;
    let prepared = prepare(text.str()).ok()?;
    let kernel = rowwise::<2>(move |a, context| body(&prepared, a, context));
    Some(Specialized { kernel, arguments: (0..arguments.len()).collect() })
}

/// A number as C's `%g` prints it, which is how PostgreSQL's messages quote one.
fn six_digits(value: f64) -> String {
    let rounded = format!("{value:.5e}").parse().unwrap_or(value);
    freshet_types::text::to_string(Datum::Float4(rounded as f32), &Default::default())
}
