//! Functions that print values of any type into text: `format`, `concat_ws` and SQL quoting.

use freshet_types::DataType::{Int4, Text};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, Datum, Error, Result, error};

use super::reshape::push_repeated;
use crate::cast::write_as_text;
use crate::function::{Parameter, Table};
use crate::kernel::{Context, Value, check_size};

pub(super) fn register(table: &mut Table) {
    table.add("format", [Text], Text, format);
    for (name, body) in [("format", format as Body), ("concat_ws", concat_ws)] {
        table.add(name, [Text.into(), Parameter::Any], Text, body).variadic().sees_nulls().zoned();
    }
    table.add("quote_ident", [Text], Text, |a, context| {
        context.text(|out| {
            out.extend_from_slice(text::quote_identifier(a[0].str()).as_bytes());
            Ok(())
        })
    });
    table.add("quote_literal", [Text], Text, quote);
    table.add("quote_literal", [Parameter::Any], Text, quote).zoned();
    table.add("quote_nullable", [Text], Text, quote).sees_nulls();
    table.add("quote_nullable", [Parameter::Any], Text, quote).sees_nulls().zoned();
}

type Body = for<'a> fn(&[Datum<'a>], &mut Context<'a>) -> Result<Datum<'a>>;

fn concat_ws<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[0].is_null() {
        return Ok(Datum::Null);
    }
    let style = context.style;
    context.text(|out| {
        for (index, &part) in a[1..].iter().filter(|part| !part.is_null()).enumerate() {
            if index > 0 {
                out.extend_from_slice(a[0].bytes());
            }
            text::write(out, part, style);
            check_size(out.len())?;
        }
        Ok(())
    })
}

fn quote<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[0].is_null() {
        return Ok(Datum::text("NULL"));
    }
    let style = context.style;
    context.text(|out| {
        write_as_text(out, a[0], style);
        rewrite(out, 0, text::quote_literal);
        Ok(())
    })
}

/// Replaces the text that has been written from `start` on.
fn rewrite(out: &mut Vec<u8>, start: usize, change: impl FnOnce(&str) -> String) {
    let changed = change(&String::from_utf8_lossy(&out[start..]));
    out.truncate(start);
    out.extend_from_slice(changed.as_bytes());
}

fn format<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[0].is_null() {
        return Ok(Datum::Null);
    }
    let (style, arena) = (context.style, context.arena);
    let mut template = Template { rest: a[0].str(), arguments: a, next: 1 };
    context.text(|out| {
        while let Some((literal, rest)) = template.rest.split_once('%') {
            out.extend_from_slice(literal.as_bytes());
            template.rest = rest;
            if template.take('%') {
                out.push(b'%');
            } else {
                template.specifier(style, arena)?.write(out, style)?;
            }
        }
        out.extend_from_slice(template.rest.as_bytes());
        Ok(())
    })
}

/// What is left of a format string and of its arguments.
struct Template<'t, 'a> {
    rest: &'a str,
    /// The format string and then the values, so that positions count from 1.
    arguments: &'t [Datum<'a>],
    next: usize,
}

/// One `%[position$][-][width]type`, with the values that it refers to.
struct Specifier<'a> {
    kind: char,
    value: Datum<'a>,
    width: usize,
    aligns_left: bool,
}

impl<'a> Template<'_, 'a> {
    /// Reads what follows a percent sign.
    fn specifier(&mut self, style: &Style, arena: &Arena) -> Result<Specifier<'a>> {
        let (mut position, mut width, mut aligns_left) = (None, self.number()?, false);
        if let Some(number) = width
            && self.take('$')
        {
            (position, width) = (Some(argument_position(number)?), None);
        }
        // The position of the argument that gives the width; `Some(None)` is the next one.
        let mut width_from = None;
        if width.is_none() {
            while self.take('-') {
                aligns_left = true;
            }
            match self.take('*') {
                true => width_from = Some(self.width_position()?),
                false => width = self.number()?,
            }
        }
        let kind = self.rest.chars().next().ok_or_else(unterminated)?;
        if !matches!(kind, 's' | 'I' | 'L') {
            return Err(invalid(format!("unrecognized format() type specifier \"{kind}\"")));
        }
        self.rest = &self.rest[1..];
        let width = match width_from.map(|position| self.argument(position)).transpose()? {
            None | Some(Datum::Null) => width.unwrap_or(0),
            Some(Datum::Int(width)) if i32::try_from(width).is_ok() => width as i32,
            Some(other) => {
                text::parse(&Int4, &text::to_string(other, style), style, arena)?.int() as i32
            }
        };
        let value = self.argument(position)?;
        let size = width.checked_abs().ok_or_else(out_of_range)?;
        Ok(Specifier { kind, value, width: size as usize, aligns_left: aligns_left || width < 0 })
    }

    fn width_position(&mut self) -> Result<Option<usize>> {
        let Some(number) = self.number()? else { return Ok(None) };
        if !self.take('$') {
            return Err(error!(
                InvalidParameterValue,
                "width argument position must be ended by \"$\""
            ));
        }
        argument_position(number).map(Some)
    }

    fn take(&mut self, wanted: char) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Result<Option<i32>> {
        let (digits, rest) =
            self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        let number = (!digits.is_empty()).then(|| digits.parse().map_err(|_| out_of_range()));
        self.rest = rest;
        let number = number.transpose()?;
        if rest.is_empty() { Err(unterminated()) } else { Ok(number) }
    }

    /// The argument at a position, or else the one after the last that was used.
    fn argument(&mut self, position: Option<usize>) -> Result<Datum<'a>> {
        let position = position.unwrap_or(self.next);
        self.next = position + 1;
        let argument = self.arguments.get(position).copied();
        argument.ok_or_else(|| error!(InvalidParameterValue, "too few arguments for format()"))
    }
}

impl Specifier<'_> {
    fn write(&self, out: &mut Vec<u8>, style: &Style) -> Result<()> {
        let start = out.len();
        text::write(out, self.value, style);
        match (self.kind, self.value.is_null()) {
            ('I', true) => {
                return Err(error!(
                    NullValueNotAllowed,
                    "null values cannot be formatted as an SQL identifier"
                ));
            }
            ('I', false) => rewrite(out, start, |name| text::quote_identifier(name).into_owned()),
            ('L', true) => out.extend_from_slice(b"NULL"),
            ('L', false) => rewrite(out, start, text::quote_literal),
            _ => {}
        }
        if self.width > 0 {
            let length = String::from_utf8_lossy(&out[start..]).chars().count();
            let missing = self.width.saturating_sub(length);
            push_repeated(out, b" ", missing)?;
            if !self.aligns_left {
                out[start..].rotate_right(missing);
            }
        }
        check_size(out.len())
    }
}

fn argument_position(number: i32) -> Result<usize> {
    if number > 0 {
        return Ok(number as usize);
    }
    Err(error!(
        InvalidParameterValue,
        "format specifies argument 0, but arguments are numbered from 1"
    ))
}

fn unterminated() -> Error {
    invalid("unterminated format() type specifier".to_owned())
}

fn invalid(message: String) -> Error {
    error!(InvalidParameterValue, "{message}").with_hint("For a single \"%\" use \"%%\".")
}

fn out_of_range() -> Error {
    error!(NumericValueOutOfRange, "number is out of range")
}
