//! The names of types, both ways.

use freshet_types::text::quote_identifier;
use freshet_types::{DataType, Result, error};

use super::names::split_name;
use crate::postgres::types;

/// What PostgreSQL adds to the modifier of a type of variable length.
const HEADER_BYTES: i32 = 4;

/// The words of SQL's grammar for a type, besides those that it is printed as.
const ALIASES: [(&str, DataType); 9] = [
    ("int", DataType::Int4),
    ("float", DataType::Float8),
    ("dec", DataType::Numeric),
    ("decimal", DataType::Numeric),
    ("char", DataType::Char),
    ("nchar", DataType::Char),
    ("char varying", DataType::Varchar),
    ("national character varying", DataType::Varchar),
    ("national character", DataType::Char),
];

/// A type as SQL writes it. `modifier` is an `atttypmod`, if one is known; -1 says there is none.
pub fn format_type(oid: u32, modifier: Option<i32>) -> String {
    let Some(known) = types::by_oid(oid) else { return if oid == 0 { "-" } else { "???" }.into() };
    if known.name.starts_with('_') {
        return format_type(known.element_oid, modifier) + "[]";
    }
    let Some(data_type) = DataType::from_oid(oid) else {
        return quote_identifier(&known.name).into_owned();
    };
    let mut name = data_type.to_string();
    let limit = match (data_type, modifier) {
        // `character` alone would mean `character(1)`.
        (DataType::Char, Some(..0)) => return known.name.clone(),
        (DataType::Char | DataType::Varchar, Some(length)) if length > HEADER_BYTES => {
            format!("({})", length - HEADER_BYTES)
        }
        (DataType::Numeric, Some(packed @ HEADER_BYTES..)) => {
            let packed = packed - HEADER_BYTES;
            format!("({},{})", packed >> 16, ((packed & 0x7ff) ^ 0x400) - 0x400)
        }
        (DataType::Time | DataType::Timestamp | DataType::Timestamptz, Some(digits @ 0..)) => {
            format!("({digits})")
        }
        (DataType::Interval, Some(packed @ 0..)) if packed & 0xffff != 0xffff => {
            format!("({})", packed & 0xffff)
        }
        _ => return name,
    };
    name.insert_str(name.find(" with").unwrap_or(name.len()), &limit);
    name
}

/// The OID of a type that is written as in a cast.
pub(super) fn find(input: &str) -> Result<u32> {
    let (written, is_array) = match input.trim_ascii_end().ends_with(']') {
        true => (input.split('[').next().unwrap_or_default(), true),
        false => (input, false),
    };
    let written = match written.split_once('(').zip(written.rsplit_once(')')) {
        Some(((before, _), (_, after))) => format!("{before} {after}"),
        None => written.to_owned(),
    };
    let words = written.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
    let is_meant = |name: &str| name.eq_ignore_ascii_case(&words) && !name.starts_with('"');
    let by_grammar = DataType::all().find(|data_type| is_meant(&data_type.to_string())).cloned();
    let by_grammar = by_grammar.or(ALIASES.into_iter().find(|a| is_meant(a.0)).map(|a| a.1));
    let (found, name) = match by_grammar {
        Some(data_type) => (types::by_oid(data_type.oid()), words),
        None => {
            let parts = split_name(&words)
                .map_err(|_| error!(SyntaxError, "invalid type name \"{input}\""))?;
            let found = match &parts[..] {
                [name] => types::by_name(name),
                [schema, name] if schema == "pg_catalog" => types::by_name(name),
                _ => None,
            };
            (found, parts.join("."))
        }
    };
    let oid = found.map(|known| if is_array { known.array_oid } else { known.oid });
    oid.filter(|&oid| oid != 0).ok_or_else(|| {
        let brackets = if is_array { "[]" } else { "" };
        error!(UndefinedObject, "type \"{name}{brackets}\" does not exist")
    })
}
