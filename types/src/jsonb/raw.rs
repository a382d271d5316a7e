//! Documents of type `json`, whose text is kept as it was given.
//!
//! Such *raw text* may have space between its tokens, repeated keys and any escapes. Only
//! [`validate`] and [`has_unique_keys`] take text from outside. The readers expect valid text, and
//! give each value without the space around it.

use std::collections::HashSet;
use std::iter;

use jiter::{Jiter, Peek};

use super::parse::{Failure, refuse_nul};
use super::read::value_length;
use super::{MAX_DEPTH, too_deep};
use crate::{Arena, Result};

/// Checks that the input is one JSON document.
///
/// Unlike PostgreSQL, this refuses half of a surrogate pair, which no operator could read.
pub fn validate(input: &[u8]) -> Result<()> {
    check(input, false).map(|_| ())
}

/// As [`validate`], and whether no object in the document has a key twice.
pub fn has_unique_keys(input: &[u8]) -> Result<bool> {
    check(input, true)
}

fn check(input: &[u8], compares_keys: bool) -> Result<bool> {
    let mut checker = Checker { reader: Jiter::new(input), compares_keys, is_unique: true };
    checker.document().map_err(|failure| failure.into_error(input))?;
    Ok(checker.is_unique)
}

struct Checker<'a> {
    reader: Jiter<'a>,
    compares_keys: bool,
    is_unique: bool,
}

impl Checker<'_> {
    fn document(&mut self) -> Result<(), Failure> {
        let first = self.reader.peek()?;
        self.value(first, 0)?;
        Ok(self.reader.finish()?)
    }

    fn value(&mut self, peek: Peek, depth: usize) -> Result<(), Failure> {
        match peek {
            Peek::Null => self.reader.known_null()?,
            Peek::True | Peek::False => _ = self.reader.known_bool(peek)?,
            Peek::String => _ = self.reader.known_str()?,
            Peek::Array | Peek::Object if depth == MAX_DEPTH => return Err(too_deep().into()),
            Peek::Array => {
                let mut next = self.reader.known_array()?;
                while let Some(peek) = next {
                    self.value(peek, depth + 1)?;
                    next = self.reader.array_step()?;
                }
            }
            Peek::Object => {
                let mut seen = self.compares_keys.then(HashSet::new);
                let mut next = self.reader.known_object()?;
                while let Some(key) = next {
                    self.is_unique &= seen.as_mut().is_none_or(|seen| seen.insert(key.to_owned()));
                    let peek = self.reader.peek()?;
                    self.value(peek, depth + 1)?;
                    next = self.reader.next_key()?;
                }
            }
            _ => _ = self.reader.known_number_bytes(peek)?,
        }
        Ok(())
    }
}

/// An object's keys, in their quotes, and values; nothing for any other kind.
pub fn members(document: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
    let inner = if let [b'{', inner @ .., b'}'] = document.trim_ascii() { inner } else { &[] };
    let mut items = items(inner);
    iter::from_fn(move || items.next().zip(items.next()))
}

/// An array's elements; nothing for any other kind.
pub fn elements(document: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    items(if let [b'[', inner @ .., b']'] = document.trim_ascii() { inner } else { &[] })
}

/// The contents of a JSON string. Only one with escapes takes room in the arena.
pub fn unquote<'a>(string: &'a [u8], arena: &'a Arena) -> Result<&'a [u8]> {
    if let [b'"', inner @ .., b'"'] = string
        && !inner.contains(&b'\\')
    {
        return Ok(inner);
    }
    let mut reader = Jiter::new(string);
    let text = reader.next_str().map_err(|error| Failure::from(error).into_error(string))?;
    refuse_nul(text)?;
    Ok(arena.alloc_slice_copy(text.as_bytes()))
}

/// The punctuation marks and scalars of a document, in order. Canonical text is read too.
pub fn lexemes(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.first()? {
            b'[' | b']' | b'{' | b'}' | b',' | b':' => 1,
            _ => value_length(rest),
        };
        let (lexeme, after) = rest.split_at(length);
        rest = after;
        Some(lexeme.trim_ascii_end())
    })
}

fn items(rest: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let mut rest = rest.trim_ascii();
    iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (item, after) = rest.split_at(value_length(rest));
        rest = after.get(1..).unwrap_or_default();
        Some(item.trim_ascii())
    })
}
