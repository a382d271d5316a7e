//! LIKE and ILIKE.
//!
//! Matching backtracks only to the latest `%`, so its time is at most the product of the lengths
//! of the string and the pattern, and it takes no memory.

use freshet_types::DataType::{Bool, Bytea, Char, Text};
use freshet_types::{Datum, Result, error};

use super::string::{lower, push_char};
use crate::function::Table;
use crate::kernel::{Context, Value};

pub(super) fn register(table: &mut Table) {
    for (name, name_ignoring_case, when_matched) in [("~~", "~~*", true), ("!~~", "!~~*", false)] {
        // The padding of a char(n) is matched too.
        for t in &[Text, Char] {
            table.add(name, [t, &Text], Bool, move |a, _| {
                Ok(Datum::Bool(
                    like(a[0].str().chars(), a[1].str().chars(), |c| c)? == when_matched,
                ))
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

fn like<I: Iterator<Item = char> + Clone>(
    mut text: I,
    mut pattern: I,
    fold: impl Fn(char) -> char,
) -> Result<bool> {
    // Where to resume if the latest `%` has to swallow one more character.
    let mut retry = None;
    loop {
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
