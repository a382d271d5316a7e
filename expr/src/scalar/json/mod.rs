//! The functions and operators of `json` and `jsonb`.
//!
//! Both are held as text: a `json` as it was given, and a `jsonb` in canonical form. A part of a
//! document borrows its text, and has the same type.

mod build;
mod convert;
mod edit;
mod expand;
mod inspect;
mod path;
mod populate;
mod rewrite;

use freshet_types::jsonb::{self, Kind, raw};
use freshet_types::{Arena, DataType, Datum, Result};

use crate::function::Table;
use crate::kernel::{Value, check_size};

/// Past this size, an array of keys is matched through a hash table and not pair by pair.
const FEW_KEYS_BYTES: usize = 256;

pub(super) fn register(table: &mut Table) {
    build::register(table);
    convert::register(table);
    edit::register(table);
    expand::register(table);
    inspect::register(table);
    path::register(table);
    populate::register(table);
    rewrite::register(table);
}

/// Which of the two types a document has.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Json,
    Jsonb,
}

/// Both forms, each with its name for a function: `json_each` and `jsonb_each` for `"each"`.
macro_rules! both {
    ($name:literal) => {
        [(Form::Json, concat!("json_", $name)), (Form::Jsonb, concat!("jsonb_", $name))]
    };
}
use both;

impl Form {
    fn data_type(self) -> DataType {
        match self {
            Form::Json => DataType::Json,
            Form::Jsonb => DataType::Jsonb,
        }
    }

    #[inline]
    fn datum(self, document: &[u8]) -> Datum<'_> {
        match self {
            Form::Json => Datum::Json(document),
            Form::Jsonb => Datum::Jsonb(document),
        }
    }

    /// A value as `->>` gives it: a string's contents, NULL for null, and otherwise its own text.
    #[inline]
    fn text<'a>(self, value: &'a [u8], arena: &'a Arena) -> Result<Datum<'a>> {
        match (self, value) {
            (Form::Json, [b'"', ..]) => raw::unquote(value, arena).map(Datum::Text),
            _ => Ok(jsonb::scalar_text(value, arena).map_or(Datum::Null, Datum::Text)),
        }
    }

    /// A value as text, or else as a document.
    #[inline]
    fn present<'a>(self, value: &'a [u8], as_text: bool, arena: &'a Arena) -> Result<Datum<'a>> {
        if as_text { self.text(value, arena) } else { Ok(self.datum(value)) }
    }

    /// An object's value for a key. Of repeated keys the last counts.
    #[inline]
    fn field<'a>(self, document: &'a [u8], name: &[u8], arena: &Arena) -> Result<Option<&'a [u8]>> {
        if self == Form::Jsonb {
            return Ok(jsonb::field(document, name));
        }
        raw::members(document).try_fold(None, |found, (key, value)| {
            Ok(if raw::unquote(key, arena)? == name { Some(value) } else { found })
        })
    }
}

/// What a document of either form is.
fn kind(document: &[u8]) -> Kind {
    jsonb::kind(document.trim_ascii_start())
}

/// Whether a value in canonical text is the string `text`.
fn is_string(value: &[u8], text: &[u8]) -> bool {
    jsonb::kind(value) == Kind::String && jsonb::string_bytes(value).eq(text.iter().copied())
}

/// What a value in canonical text says, if it is a string.
fn contents(value: &[u8]) -> Option<Vec<u8>> {
    (jsonb::kind(value) == Kind::String).then(|| jsonb::string_bytes(value).collect())
}

/// The keys of a `text[]`, without its NULLs.
fn keys(array: Datum<'_>) -> impl Iterator<Item = &[u8]> {
    array.elements().filter(|key| !key.is_null()).map(Value::bytes)
}

/// An array's element, counted from 0, or from the end if `index` is negative.
fn element(document: &[u8], index: i64) -> Option<&[u8]> {
    let index = if index < 0 { index + raw::elements(document).count() as i64 } else { index };
    raw::elements(document).nth(usize::try_from(index).ok()?)
}

/// A step of a path, as an index of an array.
fn parse_index(step: &str) -> Option<i64> {
    step.trim_ascii_start().parse::<i32>().ok().map(i64::from)
}

/// Where a part starts in the document that it borrows from, if it does.
fn offset_of(part: &[u8], document: &[u8]) -> Option<usize> {
    document.element_offset(part.first()?)
}

/// Appends items between two brackets, with a separator between them.
fn write_list<T>(
    out: &mut Vec<u8>,
    [open, separator, close]: [&str; 3],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T) -> Result<()>,
) -> Result<()> {
    out.extend_from_slice(open.as_bytes());
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.extend_from_slice(separator.as_bytes());
        }
        write(out, item)?;
        check_size(out.len())?;
    }
    out.extend_from_slice(close.as_bytes());
    Ok(())
}

/// The punctuation of canonical text, for [`write_list`].
const ARRAY: [&str; 3] = ["[", ", ", "]"];
const OBJECT: [&str; 3] = ["{", ", ", "}"];

/// Appends an array of values that are already text.
fn write_array<'v>(out: &mut Vec<u8>, values: impl Iterator<Item = &'v [u8]>) -> Result<()> {
    write_list(out, ARRAY, values, |out, value| {
        out.extend_from_slice(value);
        Ok(())
    })
}
