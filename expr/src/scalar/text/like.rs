//! LIKE and ILIKE.
//!
//! A pattern of only plain text and `%` is matched by searching for its pieces, in linear time.
//! Any other backtracks only to the latest `%`, so it takes no memory, and its steps are bounded.

use freshet_types::DataType::{Bool, Bytea, Char, Text};
use freshet_types::{Datum, Result, error};
use memchr::memmem;

use super::string::{lower, push_char};
use crate::function::Table;
use crate::kernel::{Context, Value};

/// A few seconds' work. Only a long pattern that almost matches all along a long text needs more.
const MAX_STEPS: u32 = 1 << 30;

pub(super) fn register(table: &mut Table) {
    for (name, name_ignoring_case, when_matched) in [("~~", "~~*", true), ("!~~", "!~~*", false)] {
        // The padding of a char(n) is matched too.
        for t in &[Text, Char] {
            table.add(name, [t, &Text], Bool, move |a, _| {
                let general = || like(a[0].str().chars(), a[1].str().chars(), |c| c);
                let matched = by_pieces(a[0].bytes(), a[1].bytes()).map_or_else(general, Ok)?;
                Ok(Datum::Bool(matched == when_matched))
            });
            table.add(name_ignoring_case, [t, &Text], Bool, move |a, _| {
                Ok(Datum::Bool(
                    like(a[0].str().chars(), a[1].str().chars(), lower)? == when_matched,
                ))
            });
        }
        table.add(name, [Bytea, Bytea], Bool, move |a, _| {
            let [bytes, pattern] = [a[0], a[1]].map(|a| a.bytes().iter().map(|&b| char::from(b)));
            Ok(Datum::Bool(like(bytes, pattern, |c| c)? == when_matched))
        });
    }
    table.add("like_escape", [Text, Text], Text, like_escape);
}

/// The answer, unless the pattern has `_` or an escape.
fn by_pieces(text: &[u8], pattern: &[u8]) -> Option<bool> {
    if memchr::memchr2(b'_', b'\\', pattern).is_some() {
        return None;
    }
    let mut pieces = pattern.split(|&byte| byte == b'%');
    let (Some(first), Some(last)) = (pieces.next(), pieces.next_back()) else {
        return Some(text == pattern);
    };
    let middle = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let unmatched = middle.and_then(|middle| {
        pieces
            .try_fold(middle, |rest, piece| Some(&rest[memmem::find(rest, piece)? + piece.len()..]))
    });
    Some(unmatched.is_some())
}

fn like<I: Iterator<Item = char> + Clone>(
    mut text: I,
    mut pattern: I,
    fold: impl Fn(char) -> char,
) -> Result<bool> {
    // Where to resume if the latest `%` has to swallow one more character.
    let mut retry = None;
    for _ in 0..MAX_STEPS {
        let matched = match pattern.next() {
            Some('%') if pattern.clone().next().is_none() => return Ok(true),
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                continue;
            }
            None if text.clone().next().is_none() => return Ok(true),
            None => false,
            Some(wanted) => match (wanted, text.next()) {
                (_, None) => return Ok(false),
                ('_', _) => true,
                ('\\', Some(found)) => {
                    let escaped = pattern.next().ok_or_else(|| {
                        error!(
                            InvalidEscapeSequence,
                            "LIKE pattern must not end with escape character"
                        )
                    })?;
                    fold(escaped) == fold(found)
                }
                (_, Some(found)) => fold(wanted) == fold(found),
            },
        };
        if !matched {
            let Some((later_text, after_percent)) = &mut retry else { return Ok(false) };
            later_text.next();
            (text, pattern) = (later_text.clone(), after_percent.clone());
        }
    }
    Err(error!(ProgramLimitExceeded, "LIKE pattern takes too long to match"))
}

/// Rewrites a pattern that has another escape character, or none, to use the backslash.
fn like_escape<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let escape = escape_character(a[1].str())?;
    context.text(|out| {
        let mut escaped = false;
        for c in a[0].str().chars() {
            let escapes = !escaped && Some(c) == escape;
            if escapes || (c == '\\' && !escaped) {
                out.push(b'\\');
            }
            if !escapes {
                push_char(out, c);
            }
            escaped = escapes;
        }
        Ok(())
    })
}

/// The character that an ESCAPE clause names, if any.
pub(super) fn escape_character(escape: &str) -> Result<Option<char>> {
    if escape.chars().nth(1).is_some() {
        return Err(error!(InvalidEscapeSequence, "invalid escape string")
            .with_hint("Escape string must be empty or one character."));
    }
    Ok(escape.chars().next())
}
