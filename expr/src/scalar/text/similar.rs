//! SQL's own patterns, those of SIMILAR TO, which are rewritten as regular expressions.

use freshet_types::DataType::Text;
use freshet_types::{Datum, Result, error};

use super::compile_pattern;
use super::like::escape_character;
use super::regexp::first_group;
use super::string::push_char;
use crate::function::Table;
use crate::kernel::{Context, Value};

/// What the two escaped double quotes become. The part before them takes as little as it can, and
/// the part between them, the only group that captures, as much.
const SEPARATORS: [&str; 2] = ["){1,1}?(", "){1,1}(?:"];

pub(super) fn register(table: &mut Table) {
    table.add("similar_to_escape", [Text], Text, rewrite);
    table.add("similar_to_escape", [Text, Text], Text, rewrite);
    table.add("substring", [Text, Text, Text], Text, |a, context| {
        let pattern = compile_pattern(rewrite(&a[1..], context)?.str(), "")?;
        first_group(&pattern, a[0].str())
    });
}

fn rewrite<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let escape = a.get(1).map_or(Ok(Some('\\')), |escape| escape_character(escape.str()))?;
    let (mut chars, mut separators) = (a[0].str().chars(), SEPARATORS.iter());
    let (mut brackets, mut opening) = (0_usize, Opening::Past);
    context.text(|out| {
        out.extend_from_slice(b"^(?:");
        while let Some(c) = chars.next() {
            let was = std::mem::replace(&mut opening, Opening::Past);
            match c {
                _ if Some(c) == escape => match chars.next() {
                    Some('"') if brackets == 0 => {
                        let separator = separators.next().ok_or_else(|| {
                            error!(
                                InvalidUseOfEscapeCharacter,
                                "SQL regular expression may not contain more than two \
                                 escape-double-quote separators"
                            )
                        })?;
                        out.extend_from_slice(separator.as_bytes());
                    }
                    Some(escaped) => ['\\', escaped].into_iter().for_each(|c| push_char(out, c)),
                    None => {}
                },
                '\\' => out.extend_from_slice(b"\\\\"),
                '%' if brackets == 0 => out.extend_from_slice(b".*"),
                '_' if brackets == 0 => out.push(b'.'),
                '(' if brackets == 0 => out.extend_from_slice(b"(?:"),
                '.' | '^' | '$' if brackets == 0 => out.extend_from_slice(&[b'\\', c as u8]),
                _ => {
                    match (c, was) {
                        ('[', _) if brackets == 0 => (brackets, opening) = (1, Opening::Bracket),
                        ('[', _) => brackets += 1,
                        ('^', Opening::Bracket) => opening = Opening::Negation,
                        (']', Opening::Past) => brackets = brackets.saturating_sub(1),
                        _ => {}
                    }
                    push_char(out, c);
                }
            }
        }
        out.extend_from_slice(b")$");
        Ok(())
    })
}

/// The last thing read of a bracket expression's opening, right after which `]` closes nothing.
#[derive(Clone, Copy)]
enum Opening {
    Bracket,
    Negation,
    Past,
}
