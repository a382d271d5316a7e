//! Between arrays and delimited strings.

use freshet_types::DataType::{self, Text};
use freshet_types::{Datum, Result, row, text};

use crate::function::Parameter::{Array, Of};
use crate::function::Table;
use crate::kernel::{Context, Value, check_size};

pub(super) fn register(table: &mut Table) {
    for name in ["array_to_string", "array_join"] {
        table.add(name, [Array, Of(Text)], Text, join).zoned();
        table.add(name, [Array, Of(Text), Of(Text)], Text, join).sees_nulls().zoned();
    }
    table.add("string_to_array", [Text, Text], DataType::array(Text), split).sees_nulls();
    table.add("string_to_array", [Text, Text, Text], DataType::array(Text), split).sees_nulls();
}

/// A NULL element is left out, unless a third argument stands for it.
fn join<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[0].is_null() || a[1].is_null() {
        return Ok(Datum::Null);
    }
    let (style, stand_in) = (context.style, a.get(2).copied().unwrap_or(Datum::Null));
    let parts = row::leaves(a[0].bytes()).map(|part| if part.is_null() { stand_in } else { part });
    context.text(|out| {
        for (position, part) in parts.filter(|part| !part.is_null()).enumerate() {
            if position > 0 {
                out.extend_from_slice(a[1].bytes());
            }
            text::write(out, part, style);
            check_size(out.len())?;
        }
        Ok(())
    })
}

/// A NULL delimiter parts every character. A part that equals the third argument becomes NULL.
fn split<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[0].is_null() {
        return Ok(Datum::Null);
    }
    let element = |part: &'a str| match Datum::text(part) {
        part if a.get(2) == Some(&part) => Datum::Null,
        part => part,
    };
    match (a[0].str(), a[1]) {
        ("", _) => Ok(Datum::Array(&[])),
        (string, Datum::Null) => context.array_of(string.split_inclusive(|_| true).map(element)),
        (string, Datum::Text([])) => context.array_of([element(string)]),
        (string, delimiter) => context.array_of(string.split(delimiter.str()).map(element)),
    }
}
