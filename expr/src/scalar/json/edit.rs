//! Operators and functions that give a changed copy of a jsonb document.
//!
//! A change at a path rewrites only the innermost container, and copies the text around it.

use std::cmp::Ordering;
use std::collections::HashSet;

use freshet_types::DataType::{self, Bool, Int4, Jsonb, Text};
use freshet_types::jsonb::{self, Kind};
use freshet_types::{Datum, Result, error};

use super::convert::Writer;
use super::{
    FEW_KEYS_BYTES, Form, OBJECT, contents, element, is_string, keys, kind, offset_of, parse_index,
    write_array, write_list,
};
use crate::function::Table;
use crate::kernel::{Context, Value};

pub(super) fn register(table: &mut Table) {
    let texts = &DataType::array(Text);
    for name in ["||", "jsonb_concat"] {
        table.add(name, [Jsonb, Jsonb], Jsonb, |a, context| {
            context.jsonb(|out| {
                jsonb::concat(out, a[0].bytes(), a[1].bytes());
                Ok(())
            })
        });
    }
    for name in ["-", "jsonb_delete"] {
        table.add(name, [Jsonb, Text], Jsonb, |a, context| {
            without(a[0].bytes(), |name| is_string(name, a[1].bytes()), context)
        });
    }
    table.add("-", [&Jsonb, texts], Jsonb, |a, context| {
        if a[1].bytes().len() <= FEW_KEYS_BYTES {
            return without(
                a[0].bytes(),
                |name| keys(a[1]).any(|key| is_string(name, key)),
                context,
            );
        }
        let unwanted: HashSet<&[u8]> = keys(a[1]).collect();
        let is_unwanted =
            |name: &[u8]| contents(name).is_some_and(|name| unwanted.contains(&*name));
        without(a[0].bytes(), is_unwanted, context)
    });
    for name in ["-", "jsonb_delete"] {
        table.add(name, [Jsonb, Int4], Jsonb, |a, context| match kind(a[0].bytes()) {
            Kind::Array => {
                context.jsonb(|out| change_element(out, a[0].bytes(), a[1].int(), Change::Delete))
            }
            Kind::Object => {
                Err(error!(InvalidParameterValue, "cannot delete from object using integer index"))
            }
            _ => Err(error!(InvalidParameterValue, "cannot delete from scalar")),
        });
    }
    for name in ["#-", "jsonb_delete_path"] {
        table.add(name, [&Jsonb, texts], Jsonb, |a, context| at_path(a, Change::Delete, context));
    }
    table.add("jsonb_set", [&Jsonb, texts, &Jsonb], Jsonb, set);
    table.add("jsonb_set", [&Jsonb, texts, &Jsonb, &Bool], Jsonb, set);
    table.add("jsonb_set_lax", [&Jsonb, texts, &Jsonb], Jsonb, set).sees_nulls();
    table.add("jsonb_set_lax", [&Jsonb, texts, &Jsonb, &Bool], Jsonb, set).sees_nulls();
    table.add("jsonb_set_lax", [&Jsonb, texts, &Jsonb, &Bool, &Text], Jsonb, set).sees_nulls();
    table.add("jsonb_insert", [&Jsonb, texts, &Jsonb], Jsonb, insert);
    table.add("jsonb_insert", [&Jsonb, texts, &Jsonb, &Bool], Jsonb, insert);
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Delete,
    Set { value: &'a [u8], creates: bool },
    Insert { value: &'a [u8], after: bool },
}

impl<'a> Change<'a> {
    /// What to add if the key or index is not there.
    fn addition(self) -> Option<&'a [u8]> {
        match self {
            Change::Set { value, creates: true } | Change::Insert { value, .. } => Some(value),
            _ => None,
        }
    }
}

/// Also `jsonb_set_lax`, whose fifth argument says what a NULL value means.
fn set<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let creates = a.get(3).copied().unwrap_or(Datum::Bool(true));
    if a[0].is_null() || a[1].is_null() || creates.is_null() {
        return Ok(Datum::Null);
    }
    let value: &[u8] = match (a[2], a.get(4)) {
        (Datum::Jsonb(value), None | Some(Datum::Text(_))) => value,
        (_, None | Some(Datum::Text(b"use_json_null"))) => b"null",
        (_, Some(Datum::Text(b"delete_key"))) => return at_path(a, Change::Delete, context),
        (_, Some(Datum::Text(b"return_target"))) => return Ok(a[0]),
        (_, Some(Datum::Text(b"raise_exception"))) => {
            return Err(error!(NullValueNotAllowed, "JSON value must not be null").with_detail(
                "Exception was raised because null_value_treatment is \"raise_exception\".",
            ));
        }
        _ => {
            return Err(error!(
                InvalidParameterValue,
                "null_value_treatment must be \"delete_key\", \"return_target\", \
                 \"use_json_null\", or \"raise_exception\""
            ));
        }
    };
    at_path(a, Change::Set { value, creates: creates.bool() }, context)
}

fn insert<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let after = a.get(3).is_some_and(|after| after.bool());
    at_path(a, Change::Insert { value: a[2].bytes(), after }, context)
}

/// Drops the members whose keys, or the elements that, are `unwanted`.
fn without<'a>(
    document: &[u8],
    unwanted: impl Fn(&[u8]) -> bool,
    context: &mut Context<'a>,
) -> Result<Datum<'a>> {
    context.jsonb(|out| match kind(document) {
        Kind::Array => write_array(out, jsonb::elements(document).filter(|value| !unwanted(value))),
        Kind::Object => {
            write_object(out, jsonb::members(document).filter(|(key, _)| !unwanted(key)))
        }
        _ => Err(error!(InvalidParameterValue, "cannot delete from scalar")),
    })
}

/// Changes the document `a[0]` at the path `a[1]`. A path that leads nowhere changes nothing.
fn at_path<'a>(
    a: &[Datum<'a>],
    change: Change<'_>,
    context: &mut Context<'a>,
) -> Result<Datum<'a>> {
    let document = a[0].bytes();
    if kind(document).is_scalar() {
        let verb = if let Change::Delete = change { "delete" } else { "set" };
        return Err(error!(InvalidParameterValue, "cannot {verb} path in scalar"));
    }
    if matches!(document, b"[]" | b"{}") && change.addition().is_none() {
        return Ok(a[0]);
    }
    let (mut part, mut steps) = (document, a[1].elements().zip(1..).peekable());
    while let Some((step, position)) = steps.next() {
        if step.is_null() {
            return Err(error!(NullValueNotAllowed, "path element at position {position} is null"));
        }
        let index = match kind(part) {
            Kind::Array => Some(parse_index(step.str()).ok_or_else(|| {
                error!(
                    InvalidTextRepresentation,
                    "path element at position {position} is not an integer: \"{}\"",
                    step.str()
                )
            })?),
            Kind::Object => None,
            _ => break,
        };
        if steps.peek().is_none() {
            let start = offset_of(part, document).expect("a part lies within its document");
            let writer = Writer::new(Form::Jsonb, context);
            let key = context.build(|out| writer.key(out, step))?;
            return context.jsonb(|out| {
                out.extend_from_slice(&document[..start]);
                match index {
                    Some(index) => change_element(out, part, index, change)?,
                    None => change_member(out, part, key, change)?,
                }
                out.extend_from_slice(&document[start + part.len()..]);
                Ok(())
            });
        }
        match index.map_or_else(|| jsonb::field(part, step.bytes()), |index| element(part, index)) {
            Some(next) => part = next,
            None => break,
        }
    }
    Ok(a[0])
}

fn change_element(out: &mut Vec<u8>, array: &[u8], index: i64, change: Change<'_>) -> Result<()> {
    let elements = jsonb::elements(array);
    let count = elements.clone().count() as i64;
    let index = if index < 0 { index + count } else { index };
    let (kept, added, dropped) = match change {
        _ if !(0..count).contains(&index) => (index.clamp(0, count), change.addition(), 0),
        Change::Delete => (index, None, 1),
        Change::Set { value, .. } => (index, Some(value), 1),
        Change::Insert { value, after } => (index + i64::from(after), Some(value), 0),
    };
    let before = elements.clone().take(kept as usize);
    write_array(out, before.chain(added).chain(elements.skip(kept as usize + dropped)))
}

/// `key` is in its quotes.
fn change_member(out: &mut Vec<u8>, object: &[u8], key: &[u8], change: Change<'_>) -> Result<()> {
    let added = match change {
        _ if jsonb::members(object).all(|(other, _)| other != key) => change.addition(),
        Change::Delete => None,
        Change::Set { value, .. } => Some(value),
        Change::Insert { .. } => {
            return Err(error!(InvalidParameterValue, "cannot replace existing key")
                .with_hint("Try using the function jsonb_set to replace key value."));
        }
    };
    let side = |wanted: Ordering| {
        jsonb::members(object)
            .filter(move |(other, _)| jsonb::quoted_key_order(other, key) == wanted)
    };
    let added = added.map(|value| (key, value));
    write_object(out, side(Ordering::Less).chain(added).chain(side(Ordering::Greater)))
}

fn write_object<'v>(
    out: &mut Vec<u8>,
    members: impl Iterator<Item = (&'v [u8], &'v [u8])>,
) -> Result<()> {
    write_list(out, OBJECT, members, |out, (key, value)| {
        [key, b": ", value].iter().for_each(|text| out.extend_from_slice(text));
        Ok(())
    })
}
