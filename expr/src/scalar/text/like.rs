//! LIKE and ILIKE.
//!
//! Matching backtracks only to the latest `%`, so its time is at most the product of the lengths
//! of the string and the pattern, and it takes no memory.

use freshet_types::DataType::{Bool, Text};
use freshet_types::{Datum, Result, error};

use super::string::{lower, push_char};
use crate::function::Table;
use crate::kernel::{Context, Value};

pub(super) fn register(table: &mut Table) {
    for (name, name_ignoring_case, when_matched) in [("~~", "~~*", true), ("!~~", "!~~*", false)] {
        table.add(name, [Text, Text], Bool, move |a, _| {
            Ok(Datum::Bool(like(a[0].str(), a[1].str(), |c| c)? == when_matched))
        });
        table.add(name_ignoring_case, [Text, Text], Bool, move |a, _| {
            Ok(Datum::Bool(like(a[0].str(), a[1].str(), lower)? == when_matched))
        });
    }
    table.add("like_escape", [Text, Text], Text, like_escape);
}

fn like(text: &str, pattern: &str, fold: impl Fn(char) -> char) -> Result<bool> {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    // Where to resume if the latest `%` has to swallow one more character.
    let mut retry = None;
    loop {
        let matched = match pattern.next() {
            Some('%') if pattern.as_str().is_empty() => return Ok(true),
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                continue;
            }
            None if text.as_str().is_empty() => return Ok(true),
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
    let mut escapes = a[1].str().chars();
    let escape = escapes.next();
    if escapes.next().is_some() {
        return Err(error!(InvalidEscapeSequence, "invalid escape string")
            .with_hint("Escape string must be empty or one character."));
    }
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
