//! Operators and functions that look inside a document.

use std::collections::HashSet;

use freshet_types::DataType::{self, Bool, Bytea, Int4, Json, Jsonb, Text};
use freshet_types::jsonb::{self, Kind, raw};
use freshet_types::{Arena, Datum, Result, SqlState, error};

use super::{FEW_KEYS_BYTES, Form, both, contents, element, is_string, keys, kind, parse_index};
use crate::function::Table;
use crate::kernel::{Context, Value};

pub(super) fn register(table: &mut Table) {
    let texts = &DataType::array(Text);
    for selector in &[Text, Int4] {
        table
            .add("->", [&Jsonb, selector], Jsonb, |a, c| select(Form::Jsonb, false, a, c))
            .infallible();
        table
            .add("->>", [&Jsonb, selector], Text, |a, c| select(Form::Jsonb, true, a, c))
            .infallible();
        table.add("->", [&Json, selector], Json, |a, c| select(Form::Json, false, a, c));
        table.add("->>", [&Json, selector], Text, |a, c| select(Form::Json, true, a, c));
    }
    for (names, symbol, as_text) in
        [(both!("extract_path"), "#>", false), (both!("extract_path_text"), "#>>", true)]
    {
        for (form, name) in names {
            let t = &form.data_type();
            let result = if as_text { &Text } else { t };
            table.add(symbol, [t, texts], result, move |a, context| {
                let part = follow(form, a[0].bytes(), a[1].elements(), context.arena)?;
                part.map_or(Ok(Datum::Null), |part| form.present(part, as_text, context.arena))
            });
            table
                .add(name, [t, &Text], result, move |a, context| {
                    let part = follow(form, a[0].bytes(), a[1..].iter().copied(), context.arena)?;
                    part.map_or(Ok(Datum::Null), |part| form.present(part, as_text, context.arena))
                })
                .variadic();
        }
    }
    for (form, name) in both!("array_length") {
        table.add(name, [form.data_type()], Int4, |a, _| array_length(a[0].bytes()));
    }
    for (form, name) in both!("typeof") {
        table
            .add(name, [form.data_type()], Text, |a, _| Ok(Datum::text(kind(a[0].bytes()).name())))
            .infallible();
    }
    for t in [Text, Bytea, Json, Jsonb] {
        table.add("is_json", [t, Text, Bool], Bool, |a, _| is_json(a).map(Datum::Bool));
    }
    register_containment(table, texts);
}

fn register_containment(table: &mut Table, texts: &DataType) {
    for name in ["@>", "jsonb_contains"] {
        table.add(name, [Jsonb, Jsonb], Bool, |a, _| {
            jsonb::contains(a[0].bytes(), a[1].bytes()).map(Datum::Bool)
        });
    }
    for name in ["<@", "jsonb_contained"] {
        table.add(name, [Jsonb, Jsonb], Bool, |a, _| {
            jsonb::contains(a[1].bytes(), a[0].bytes()).map(Datum::Bool)
        });
    }
    for name in ["?", "jsonb_exists"] {
        table
            .add(name, [Jsonb, Text], Bool, |a, _| Ok(Datum::Bool(has(a[0].bytes(), a[1].bytes()))))
            .infallible();
    }
    for (name, all) in
        [("?|", false), ("jsonb_exists_any", false), ("?&", true), ("jsonb_exists_all", true)]
    {
        table
            .add(name, [&Jsonb, texts], Bool, move |a, _| {
                Ok(Datum::Bool(has_keys(a[0].bytes(), a[1], all)))
            })
            .infallible();
    }
}

/// The part of a document that a key or an index picks.
#[inline]
fn select<'a>(
    form: Form,
    as_text: bool,
    a: &[Datum<'a>],
    context: &Context<'a>,
) -> Result<Datum<'a>> {
    let document = a[0].bytes();
    let part = match a[1] {
        Datum::Int(index) if form == Form::Jsonb => jsonb::element(document, index),
        Datum::Int(index) => element(document, index),
        key => form.field(document, key.bytes(), context.arena)?,
    };
    part.map_or(Ok(Datum::Null), |part| form.present(part, as_text, context.arena))
}

/// The part of a document at the end of a path of keys and indexes.
fn follow<'a>(
    form: Form,
    document: &'a [u8],
    path: impl Iterator<Item = Datum<'a>>,
    arena: &Arena,
) -> Result<Option<&'a [u8]>> {
    let mut part = document.trim_ascii();
    for step in path {
        let next = match kind(part) {
            _ if step.is_null() => None,
            Kind::Array => parse_index(step.str()).and_then(|index| element(part, index)),
            _ => form.field(part, step.bytes(), arena)?,
        };
        let Some(next) = next else { return Ok(None) };
        part = next;
    }
    Ok(Some(part))
}

/// Where `?` looks: at an object's keys, an array's elements, or else the document itself.
fn names(document: &[u8]) -> impl Iterator<Item = &[u8]> {
    let keys = jsonb::members(document).map(|(key, _)| key);
    keys.chain(jsonb::elements(document)).chain([document])
}

fn has(document: &[u8], key: &[u8]) -> bool {
    names(document).any(|name| is_string(name, key))
}

/// Whether the document has all the keys, or else any of them.
fn has_keys(document: &[u8], wanted: Datum<'_>, all: bool) -> bool {
    let many: Option<HashSet<Vec<u8>>> = (wanted.bytes().len() > FEW_KEYS_BYTES)
        .then(|| names(document).filter_map(contents).collect());
    let is_there = |key| many.as_ref().map_or_else(|| has(document, key), |set| set.contains(key));
    if all { keys(wanted).all(is_there) } else { keys(wanted).any(is_there) }
}

fn array_length(document: &[u8]) -> Result<Datum<'static>> {
    let found = match kind(document) {
        Kind::Array => return Ok(Datum::Int(raw::elements(document).count() as i64)),
        Kind::Object => "non-array",
        _ => "scalar",
    };
    Err(error!(InvalidParameterValue, "cannot get array length of a {found}"))
}

/// IS JSON, given the kind that it asks for and whether keys must be unique.
fn is_json(a: &[Datum<'_>]) -> Result<bool> {
    let input = a[0].bytes();
    let is_of_kind = match a[1].str() {
        "value" => true,
        "scalar" => kind(input).is_scalar(),
        name @ ("array" | "object") => kind(input).name() == name,
        other => return Err(error!(InvalidParameterValue, "\"{other}\" is not a kind of JSON")),
    };
    if !is_of_kind || matches!(a[0], Datum::Jsonb(_)) {
        return Ok(is_of_kind);
    }
    match if a[2].bool() {
        raw::has_unique_keys(input)
    } else {
        raw::validate(input).map(|()| true)
    } {
        Err(error) if error.state == SqlState::InvalidTextRepresentation => Ok(false),
        outcome => outcome,
    }
}
