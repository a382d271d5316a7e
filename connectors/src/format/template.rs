//! Templates such as `user:{id}`: literal text, with columns' text in it, unquoted and unescaped.
//!
//! A template is parsed once, so a value that contains braces is never substituted again.

use freshet_types::text::{self, Style};
use freshet_types::{Datum, Field, Result, check_size, error, row};

use crate::options::nearest;

pub(super) struct Template {
    /// Literal text, and the column that follows it.
    pieces: Vec<(String, usize)>,
    /// The literal text after the last column.
    tail: String,
    style: Style,
}

impl Template {
    /// `option` names the template in messages.
    pub fn parse(option: &str, template: &str, fields: &[Field]) -> Result<Template> {
        let (mut pieces, mut literal) = (Vec::new(), String::new());
        let mut rest = template;
        while let Some(first) = rest.chars().next() {
            rest = &rest[first.len_utf8()..];
            if first == '\\' && rest.starts_with(['{', '}']) {
                literal.push_str(&rest[..1]);
                rest = &rest[1..];
            } else if first == '{'
                && let Some((name, after)) = rest.split_once('}')
            {
                pieces.push((std::mem::take(&mut literal), find_column(option, name, fields)?));
                rest = after;
            } else {
                literal.push(first);
            }
        }
        Ok(Template { pieces, tail: literal, style: Style::default() })
    }

    /// Fixed text.
    pub fn constant(text: &str) -> Template {
        Template { pieces: Vec::new(), tail: text.to_owned(), style: Style::default() }
    }

    /// The text of one column.
    pub fn column(column: usize) -> Template {
        Template { pieces: vec![(String::new(), column)], ..Template::constant("") }
    }

    /// Whether it was parsed from `source` and has neither a placeholder nor an escaped brace.
    pub fn is_verbatim(&self, source: &str) -> bool {
        self.pieces.is_empty() && self.tail == source
    }

    /// The columns named, in order of appearance.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.pieces.iter().map(|&(_, column)| column)
    }

    pub fn write(&self, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<()> {
        for (literal, column) in &self.pieces {
            out.extend_from_slice(literal.as_bytes());
            self.write_value(row[*column], out)?;
        }
        out.extend_from_slice(self.tail.as_bytes());
        Ok(())
    }

    #[inline]
    fn write_value(&self, datum: Datum<'_>, out: &mut Vec<u8>) -> Result<()> {
        match datum {
            Datum::Null => out.extend_from_slice(b"NULL"),
            Datum::Text(bytes) | Datum::Jsonb(bytes) => out.extend_from_slice(bytes),
            Datum::Time(_) | Datum::Timestamp(_) => {
                write_with_fraction(datum, &self.style, 0, b"", out);
            }
            Datum::Timestamptz(micros) => {
                write_with_fraction(Datum::Timestamp(micros), &self.style, 0, b"+00:00", out);
            }
            Datum::Array(_) | Datum::Struct(_) if has_times(datum) => {
                let mut spelled = Vec::new();
                self.spell_times(datum, &mut Vec::new(), &mut spelled)?;
                text::try_write(out, row::datum(&spelled, 0), &self.style)?;
            }
            _ => text::try_write(out, datum, &self.style)?,
        }
        Ok(())
    }

    /// Appends `datum` to a packed row, with each time in it replaced by a template's text for it.
    fn spell_times(&self, datum: Datum<'_>, text: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        let mut spell_all = |items, out: &mut Vec<u8>| {
            row::datums(items).try_for_each(|item| self.spell_times(item, text, out))
        };
        match datum {
            Datum::Array(items) => row::push_array(out, |out| spell_all(items, out))?,
            Datum::Struct(items) => row::push_struct(out, |out| spell_all(items, out))?,
            _ if has_times(datum) => {
                text.clear();
                self.write_value(datum, text)?;
                row::push(out, Datum::Text(text));
            }
            _ => row::push(out, datum),
        }
        check_size(out.len())
    }
}

fn has_times(datum: Datum<'_>) -> bool {
    match datum {
        Datum::Array(items) | Datum::Struct(items) => row::datums(items).any(has_times),
        _ => matches!(datum, Datum::Time(_) | Datum::Timestamp(_) | Datum::Timestamptz(_)),
    }
}

/// The position of the column that `option` names.
pub(crate) fn find_column(option: &str, name: &str, fields: &[Field]) -> Result<usize> {
    fields.iter().position(|field| field.name == name).ok_or_else(|| {
        let error = error!(UndefinedColumn, "column \"{name}\" named in {option} does not exist")
            .in_option(option);
        match nearest(name, fields.iter().map(|field| &*field.name)) {
            _ if name.contains(['{', '"']) => {
                error.with_hint(r"Write a literal brace as \{ or \}.")
            }
            Some(column) => error.with_hint(format!("Perhaps you meant \"{column}\".")),
            None => error,
        }
    })
}

/// Writes a time or timestamp with 0, 3 or 6 fractional digits, at least `min_digits`, and then
/// `zone`. An era stays last, and an infinity has neither fraction nor zone.
pub(super) fn write_with_fraction(
    datum: Datum<'_>,
    style: &Style,
    min_digits: usize,
    zone: &[u8],
    out: &mut Vec<u8>,
) {
    const ERA: &[u8] = b" BC";
    let start = out.len();
    text::write(out, datum, style);
    if matches!(datum, Datum::Timestamp(i64::MIN | i64::MAX)) {
        return;
    }
    let era = if out[start..].ends_with(ERA) { ERA } else { b"" };
    out.truncate(out.len() - era.len());
    let digits = out[start..].iter().rev().position(|&byte| byte == b'.').unwrap_or(0);
    let padding = digits.next_multiple_of(3).max(min_digits) - digits;
    if digits == 0 && padding > 0 {
        out.push(b'.');
    }
    out.resize(out.len() + padding, b'0');
    out.extend_from_slice(zone);
    out.extend_from_slice(era);
}
