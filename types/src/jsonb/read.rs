//! Readers of canonical text. They borrow from it, and neither allocate nor recurse.

use std::iter;

use crate::Arena;

/// The length of both `", "` and `": "`.
const SEPARATOR_BYTES: usize = 2;

/// What a JSON value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are JSON's own names")]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    /// The name that `jsonb_typeof` gives.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Null => "null",
            Kind::Boolean => "boolean",
            Kind::Number => "number",
            Kind::String => "string",
            Kind::Array => "array",
            Kind::Object => "object",
        }
    }

    /// Whether this is neither an array nor an object.
    pub fn is_scalar(self) -> bool {
        !matches!(self, Kind::Array | Kind::Object)
    }
}

/// What the document is.
#[inline]
pub fn kind(document: &[u8]) -> Kind {
    match document.first() {
        Some(b'{') => Kind::Object,
        Some(b'[') => Kind::Array,
        Some(b'"') => Kind::String,
        Some(b't' | b'f') => Kind::Boolean,
        Some(b'n') | None => Kind::Null,
        Some(_) => Kind::Number,
    }
}

/// An object's keys and values; nothing for any other kind. A key is a JSON string, in its quotes.
pub fn members(document: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
    let mut items = items(if let [b'{', inner @ .., b'}'] = document { inner } else { &[] });
    iter::from_fn(move || items.next().zip(items.next()))
}

/// An array's elements; nothing for any other kind.
pub fn elements(document: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    items(if let [b'[', inner @ .., b']'] = document { inner } else { &[] })
}

/// An object's value for a key, which is given unquoted.
pub fn field<'a>(document: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    members(document)
        .find(|(key, _)| key.len() >= name.len() + 2 && string_bytes(key).eq(name.iter().copied()))
        .map(|(_, value)| value)
}

/// An array's element, counted from 0, or from the end if `index` is negative. As with
/// PostgreSQL's `->`, a scalar counts as an array of itself.
pub fn element(document: &[u8], index: i64) -> Option<&[u8]> {
    if kind(document).is_scalar() {
        return matches!(index, 0 | -1).then_some(document);
    }
    let index = if index < 0 { index + elements(document).count() as i64 } else { index };
    elements(document).nth(usize::try_from(index).ok()?)
}

/// A value as `->>` gives it: a string's contents, `None` for null, and otherwise its own text.
/// Only a string with escapes takes room in the arena.
pub fn scalar_text<'a>(document: &'a [u8], arena: &'a Arena) -> Option<&'a [u8]> {
    match document {
        b"null" => None,
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => Some(inner),
        [b'"', ..] => {
            let mut text = bumpalo::collections::Vec::with_capacity_in(document.len(), arena);
            text.extend(string_bytes(document));
            Some(text.into_bump_slice())
        }
        _ => Some(document),
    }
}

/// The bytes that a JSON string stands for; nothing for any other kind.
pub fn string_bytes(string: &[u8]) -> impl Iterator<Item = u8> + Clone {
    let mut rest = if let [b'"', inner @ .., b'"'] = string { inner } else { &[] };
    iter::from_fn(move || {
        let (byte, length) = match *rest {
            [] => return None,
            // Only control characters are written this way.
            [b'\\', b'u', _, _, high, low, ..] => {
                ((high & 1) << 4 | char::from(low).to_digit(16)? as u8, 6)
            }
            [b'\\', b'b', ..] => (0x08, 2),
            [b'\\', b'f', ..] => (0x0c, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        rest = &rest[length..];
        Some(byte)
    })
}

/// A step of a walk through a whole document. An object's keys appear as scalars.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    Open(Kind),
    Close,
    Scalar(&'a [u8]),
}

pub(crate) fn tokens(mut rest: &[u8]) -> impl Iterator<Item = Token<'_>> {
    iter::from_fn(move || {
        if let [b',' | b':', _, after @ ..] = rest {
            rest = after;
        }
        let (token, length) = match rest.first()? {
            b'[' | b'{' => (Token::Open(kind(rest)), 1),
            b']' | b'}' => (Token::Close, 1),
            _ => {
                let length = value_length(rest);
                (Token::Scalar(&rest[..length]), length)
            }
        };
        rest = &rest[length..];
        Some(token)
    })
}

/// The values between a container's brackets.
fn items(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (item, after) = rest.split_at(value_length(rest));
        rest = after.get(SEPARATOR_BYTES..).unwrap_or_default();
        Some(item)
    })
}

/// The length of the value that `text` opens with.
pub(super) fn value_length(text: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = text.get(at) {
        match byte {
            b',' | b':' | b']' | b'}' if depth == 0 => return at.max(1),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' => loop {
                at += 1;
                match text.get(at) {
                    Some(b'"') | None => break,
                    Some(b'\\') => at += 1,
                    Some(_) => {}
                }
            },
            _ => {}
        }
        at += 1;
    }
    text.len()
}
