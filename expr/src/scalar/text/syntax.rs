//! Functions that read pieces of SQL's own syntax: Unicode escapes and qualified names.

use freshet_types::DataType::{self, Bool, Text};
use freshet_types::{Datum, Error, Result, error, row};

use super::string::push_char;
use crate::function::Table;
use crate::kernel::{Context, Value, check_size};

const SPACES: [char; 6] = [' ', '\t', '\n', '\r', '\x0b', '\x0c'];

pub(super) fn register(table: &mut Table) {
    table.add("unistr", [Text], Text, unistr);
    table.add("parse_ident", [Text], DataType::array(Text), parse_ident);
    table.add("parse_ident", [Text, Bool], DataType::array(Text), parse_ident);
}

fn unistr<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let unpaired = || error!(SyntaxError, "invalid Unicode surrogate pair");
    let mut rest = a[0].str();
    context.text(|out| {
        while let Some((plain, escaped)) = rest.split_once('\\') {
            out.extend_from_slice(plain.as_bytes());
            rest = escaped;
            let mut code = take_escape(&mut rest)?;
            if let high @ 0xD800..0xDC00 = code {
                rest = rest.strip_prefix('\\').ok_or_else(unpaired)?;
                let low @ 0xDC00..0xE000 = take_escape(&mut rest)? else { return Err(unpaired()) };
                code = 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF);
            }
            push_char(out, char::from_u32(code).ok_or_else(unpaired)?);
        }
        out.extend_from_slice(rest.as_bytes());
        Ok(())
    })
}

/// Takes what follows a backslash, and gives the code point that it stands for.
fn take_escape(rest: &mut &str) -> Result<u32> {
    let (start, end) = match rest.as_bytes().first() {
        Some(b'\\') => {
            *rest = &rest[1..];
            return Ok('\\'.into());
        }
        Some(b'u') => (1, 5),
        Some(b'+') => (1, 7),
        Some(b'U') => (1, 9),
        _ => (0, 4),
    };
    let digits = rest.get(start..end).filter(|digits| !digits.starts_with('+'));
    let code = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()).ok_or_else(|| {
        error!(SyntaxError, "invalid Unicode escape")
            .with_hint(r"Unicode escapes must be \XXXX, \+XXXXXX, \uXXXX, or \UXXXXXXXX.")
    })?;
    if code == 0 || code > char::MAX.into() {
        return Err(error!(InvalidParameterValue, "invalid Unicode code point: {code:04X}"));
    }
    *rest = &rest[end..];
    Ok(code)
}

/// Unless the second argument is false, nothing may follow the last name.
fn parse_ident<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let (whole, is_strict) = (a[0].str(), a.get(1).is_none_or(|strict| strict.bool()));
    let invalid = || -> Error {
        error!(InvalidParameterValue, "string is not a valid identifier: \"{whole}\"")
    };
    let (mut rest, mut name) = (whole, Vec::new());
    context.array(|out| {
        loop {
            name.clear();
            rest = take_name(rest.trim_start_matches(SPACES), &mut name).ok_or_else(invalid)?;
            row::push(out, Datum::Text(&name));
            check_size(out.len())?;
            rest = rest.trim_start_matches(SPACES);
            match rest.strip_prefix('.') {
                Some(after) => rest = after,
                None if is_strict && !rest.is_empty() => return Err(invalid()),
                None => return Ok(()),
            }
        }
    })
}

/// Writes the name that starts the text, and gives what follows it.
fn take_name<'t>(mut text: &'t str, name: &mut Vec<u8>) -> Option<&'t str> {
    if text.starts_with('"') {
        while let Some(quoted) = text.strip_prefix('"') {
            let (part, after) = quoted.split_once('"')?;
            name.extend(part.bytes().chain(after.starts_with('"').then_some(b'"')));
            text = after;
        }
    } else if !text.starts_with(|first: char| first.is_ascii_digit() || first == '$') {
        let is_part = |b: &u8| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'$' | 0x80..);
        name.extend(text.bytes().take_while(is_part).map(|byte| byte.to_ascii_lowercase()));
        text = &text[name.len()..];
    }
    (!name.is_empty()).then_some(text)
}
