//! Functions that copy a whole document token by token: `strip_nulls` and `jsonb_pretty`.

use freshet_types::DataType::{Jsonb, Text};
use freshet_types::jsonb::{self, raw};
use freshet_types::{Arena, Result};

use super::{Form, both};
use crate::function::Table;
use crate::kernel::{Value, check_size};

const INDENT: usize = 4;

pub(super) fn register(table: &mut Table) {
    for (form, name) in both!("strip_nulls") {
        table.add(name, [form.data_type()], form.data_type(), move |a, context| {
            let arena = context.arena;
            Ok(form.datum(context.build(|out| strip_nulls(out, form, a[0].bytes(), arena))?))
        });
    }
    table.add("jsonb_pretty", [Jsonb], Text, |a, context| {
        context.text(|out| pretty(out, a[0].bytes()))
    });
}

/// Drops the members whose value is null. A `json` also loses its spaces and needless escapes.
fn strip_nulls(out: &mut Vec<u8>, form: Form, document: &[u8], arena: &Arena) -> Result<()> {
    let space: &[u8] = if form == Form::Jsonb { b" " } else { b"" };
    let mut lexemes = raw::lexemes(document).peekable();
    // Where the latest key or element starts, with the comma before it.
    let mut item_start = 0;
    while let Some(lexeme) = lexemes.next() {
        match lexeme {
            b":" if lexemes.next_if(|value| *value == b"null").is_some() => {
                out.truncate(item_start)
            }
            b"," if out.ends_with(b"{") => {}
            b"," | b":" => {
                item_start = out.len();
                out.extend_from_slice(lexeme);
                out.extend_from_slice(space);
            }
            b"{" => {
                out.push(b'{');
                item_start = out.len();
            }
            [b'"', ..] if form == Form::Json => {
                jsonb::write_string(out, raw::unquote(lexeme, arena)?)
            }
            _ => out.extend_from_slice(lexeme),
        }
    }
    Ok(())
}

fn pretty(out: &mut Vec<u8>, document: &[u8]) -> Result<()> {
    let (mut depth, mut starts_line) = (0, false);
    for lexeme in raw::lexemes(document) {
        let (opens, closes) = (matches!(lexeme, b"[" | b"{"), matches!(lexeme, b"]" | b"}"));
        depth -= usize::from(closes);
        if starts_line || closes {
            out.push(b'\n');
            out.resize(out.len() + depth * INDENT, b' ');
        }
        out.extend_from_slice(if lexeme == b":" { b": " } else { lexeme });
        depth += usize::from(opens);
        starts_line = opens || lexeme == b",";
        check_size(out.len())?;
    }
    Ok(())
}
