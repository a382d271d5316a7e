//! Operators and functions that look inside jsonb. A part of a document borrows its text.

use freshet_types::DataType::{Bool, Int4, Jsonb, Text};
use freshet_types::jsonb::{self, Kind};
use freshet_types::{Datum, Result, error};

use crate::function::Table;
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    for selector in &[Text, Int4] {
        table
            .add("->", [&Jsonb, selector], Jsonb, |a, _| {
                Ok(select(a).map_or(Datum::Null, Datum::Jsonb))
            })
            .infallible();
        table
            .add("->>", [&Jsonb, selector], Text, |a, context| {
                let text = select(a).and_then(|part| jsonb::scalar_text(part, context.arena));
                Ok(text.map_or(Datum::Null, Datum::Text))
            })
            .infallible();
    }
    table.add("||", [Jsonb, Jsonb], Jsonb, |a, context| {
        context.jsonb(|out| {
            jsonb::concat(out, a[0].bytes(), a[1].bytes());
            Ok(())
        })
    });
    table.add("@>", [Jsonb, Jsonb], Bool, |a, _| {
        jsonb::contains(a[0].bytes(), a[1].bytes()).map(Datum::Bool)
    });
    table.add("<@", [Jsonb, Jsonb], Bool, |a, _| {
        jsonb::contains(a[1].bytes(), a[0].bytes()).map(Datum::Bool)
    });
    table
        .add("?", [Jsonb, Text], Bool, |a, _| Ok(Datum::Bool(has(a[0].bytes(), a[1].bytes()))))
        .infallible();
    table.add("jsonb_array_length", [Jsonb], Int4, |a, _| array_length(a[0].bytes()));
    table
        .add("jsonb_typeof", [Jsonb], Text, |a, _| {
            Ok(Datum::text(jsonb::kind(a[0].bytes()).name()))
        })
        .infallible();
}

/// The part of a document that a key or an index picks.
fn select<'a>(a: &[Datum<'a>]) -> Option<&'a [u8]> {
    let document = a[0].bytes();
    match a[1] {
        // PostgreSQL stores a scalar as an array of one element, and lets that show here.
        Datum::Int(0 | -1) if jsonb::kind(document).is_scalar() => Some(document),
        Datum::Int(index) => jsonb::element(document, index),
        key => jsonb::field(document, key.bytes()),
    }
}

/// Whether the text is a key of an object, an element of an array, or the document itself.
fn has(document: &[u8], text: &[u8]) -> bool {
    let is_text = |value: &[u8]| {
        jsonb::kind(value) == Kind::String && jsonb::string_bytes(value).eq(text.iter().copied())
    };
    match jsonb::kind(document) {
        Kind::Object => jsonb::field(document, text).is_some(),
        Kind::Array => jsonb::elements(document).any(is_text),
        _ => is_text(document),
    }
}

fn array_length(document: &[u8]) -> Result<Datum<'static>> {
    let found = match jsonb::kind(document) {
        Kind::Array => return Ok(Datum::Int(jsonb::elements(document).count() as i64)),
        Kind::Object => "non-array",
        _ => "scalar",
    };
    Err(error!(InvalidParameterValue, "cannot get array length of a {found}"))
}
