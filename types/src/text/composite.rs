//! The text of arrays, `{1,NULL,"a b"}`, and of structs, `(1,,"a b")`.
//!
//! Reading recurses on the type and never on the input, so its depth is bounded by the type's.

use super::{Style, is_space};
use crate::{Arena, DataType, Datum, Error, Field, Result, check_size, error, row};

/// Each level of nesting can double the quotes within it, so a small value may have a vast text.
const MAX_TEXT_BYTES: usize = 2 * crate::MAX_VALUE_BYTES;

pub(super) fn write_array(out: &mut Vec<u8>, elements: &[u8], style: &Style) -> Result<()> {
    let start = out.len();
    out.push(b'{');
    for (position, element) in row::datums(elements).enumerate() {
        if position > 0 {
            out.push(b',');
        }
        let item = out.len();
        super::try_write(out, element, style)?;
        let is_special = |&byte: &u8| is_space(byte) || b"\"\\{},".contains(&byte);
        match (element, &out[item..]) {
            (Datum::Null, _) => out.extend_from_slice(b"NULL"),
            (Datum::Array(_), _) => {}
            (_, text)
                if text.is_empty()
                    || text.eq_ignore_ascii_case(b"NULL")
                    || text.iter().any(is_special) =>
            {
                quote(out, item, |_| b'\\');
            }
            _ => {}
        }
        check_text_size(out.len() - start)?;
    }
    out.push(b'}');
    Ok(())
}

pub(super) fn write_struct(out: &mut Vec<u8>, fields: &[u8], style: &Style) -> Result<()> {
    let start = out.len();
    out.push(b'(');
    for (position, field) in row::datums(fields).enumerate() {
        if position > 0 {
            out.push(b',');
        }
        let item = out.len();
        super::try_write(out, field, style)?;
        let is_special = |&byte: &u8| is_space(byte) || b"\"\\(),".contains(&byte);
        if !field.is_null() && (out.len() == item || out[item..].iter().any(is_special)) {
            quote(out, item, |byte| byte);
        }
        check_text_size(out.len() - start)?;
    }
    out.push(b')');
    Ok(())
}

/// Quotes `out[start..]` in place, putting `escape` of each quote and backslash before it.
fn quote(out: &mut Vec<u8>, start: usize, escape: impl Fn(u8) -> u8) {
    let is_escaped = |byte: u8| byte == b'"' || byte == b'\\';
    let end = out.len();
    let escapes = out[start..].iter().filter(|&&byte| is_escaped(byte)).count();
    out.resize(end + escapes + 2, b'"');
    let mut to = out.len() - 1;
    for from in (start..end).rev() {
        let byte = out[from];
        to -= 1;
        out[to] = byte;
        if is_escaped(byte) {
            to -= 1;
            out[to] = escape(byte);
        }
    }
    out[start] = b'"';
}

fn check_text_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_TEXT_BYTES {
        return Ok(());
    }
    Err(error!(ProgramLimitExceeded, "text of an array or struct is too large")
        .with_detail(format!("The limit is {} MiB.", MAX_TEXT_BYTES >> 20)))
}

pub(super) fn parse_array<'a>(
    element: &DataType,
    input: &str,
    style: &Style,
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    let mut reader = Reader::new("array", input, style, arena);
    let lengths = reader.bounds()?;
    if !reader.eat('{') {
        return Err(reader.malformed("Array value must start with \"{\" or dimension information."));
    }
    let mut packed = Vec::new();
    reader.elements(element, &mut packed)?;
    if !reader.skip_spaces().is_empty() {
        return Err(reader.malformed("Junk after closing right brace."));
    }
    if !lengths.is_empty() && !row::lengths(&packed).eq(lengths) {
        return Err(reader.malformed("Specified array dimensions do not match array contents."));
    }
    Ok(Datum::Array(arena.alloc_slice_copy(&packed)))
}

pub(super) fn parse_struct<'a>(
    fields: &[Field],
    input: &str,
    style: &Style,
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    let mut reader = Reader::new("record", input, style, arena);
    if !reader.eat('(') {
        return Err(reader.malformed("Missing left parenthesis."));
    }
    let mut packed = Vec::new();
    for (position, field) in fields.iter().enumerate() {
        if position > 0 && !reader.eat(',') {
            return Err(reader.malformed("Too few columns."));
        }
        let is_present = reader.field()?;
        reader.push_item(is_present, &field.data_type, &mut packed)?;
    }
    if !reader.eat(')') {
        return Err(reader.malformed("Too many columns."));
    }
    if !reader.skip_spaces().is_empty() {
        return Err(reader.malformed("Junk after right parenthesis."));
    }
    Ok(Datum::Struct(arena.alloc_slice_copy(&packed)))
}

struct Reader<'r> {
    /// What messages call the literal.
    kind: &'static str,
    input: &'r str,
    rest: &'r str,
    /// The element or field last read, without its quotes and escapes.
    item: String,
    style: &'r Style,
    arena: &'r Arena,
}

impl<'r> Reader<'r> {
    fn new(kind: &'static str, input: &'r str, style: &'r Style, arena: &'r Arena) -> Reader<'r> {
        Reader { kind, input, rest: input, item: String::new(), style, arena }
    }

    fn skip_spaces(&mut self) -> &'r str {
        self.rest = self.rest.trim_start_matches(is_blank);
        self.rest
    }

    /// Takes `expected` if it is next, after any spaces.
    fn eat(&mut self, expected: char) -> bool {
        self.skip_spaces().strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Result<char> {
        let next = self.rest.chars().next();
        let next = next.ok_or_else(|| self.malformed("Unexpected end of input."))?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    /// The lengths that a prefix such as `[1:2][1:3]=` declares.
    fn bounds(&mut self) -> Result<Vec<usize>> {
        let mut lengths = Vec::new();
        while self.eat('[') {
            let Some((bounds, rest)) = self.rest.split_once(']') else {
                return Err(self.malformed("Missing \"]\" after array dimensions."));
            };
            let (lower, upper) = bounds.split_once(':').unwrap_or(("1", bounds));
            match (lower.parse::<i32>(), upper.parse::<i32>()) {
                (Ok(lower), Ok(upper)) if upper < lower => {
                    return Err(error!(
                        ArraySubscriptError,
                        "upper bound cannot be less than lower bound"
                    ));
                }
                (Ok(1), Ok(upper)) => lengths.push(upper as usize),
                (Ok(_), Ok(_)) => return Err(crate::data_type::other_lower_bound()),
                _ => return Err(self.malformed("Missing array dimension value.")),
            }
            self.rest = rest;
        }
        if !lengths.is_empty() && !self.eat('=') {
            return Err(self.malformed("Missing \"=\" after array dimensions."));
        }
        Ok(lengths)
    }

    /// Reads from after an opening brace to after its closing one.
    fn elements(&mut self, element: &DataType, out: &mut Vec<u8>) -> Result<()> {
        if self.eat('}') {
            return Ok(());
        }
        loop {
            match (self.eat('{'), element.element()) {
                (true, Some(inner)) => row::push_array(out, |out| self.elements(inner, out))?,
                (true, None) => return Err(self.other_depth()),
                (false, inner) => {
                    let is_present = self.element()?;
                    if is_present && inner.is_some() {
                        return Err(self.other_depth());
                    }
                    self.push_item(is_present, element, out)?;
                }
            }
            self.skip_spaces();
            match self.next()? {
                ',' => {}
                '}' => return Ok(()),
                _ => return Err(self.malformed("Incorrectly quoted array element.")),
            }
        }
    }

    /// Reads one element into `item`, and tells whether it is other than NULL.
    fn element(&mut self) -> Result<bool> {
        self.item.clear();
        if self.eat('"') {
            loop {
                let next = match self.next()? {
                    '"' => return Ok(true),
                    '\\' => self.next()?,
                    other => other,
                };
                self.item.push(next);
            }
        }
        // Spaces at the end are dropped unless they are escaped.
        let (mut kept, mut has_escapes) = (0, false);
        while !self.rest.starts_with([',', '}']) {
            let (next, is_escaped) = match self.next()? {
                '"' => return Err(self.malformed("Incorrectly quoted array element.")),
                '{' => return Err(self.malformed("Unexpected \"{\" character.")),
                '\\' => (self.next()?, true),
                other => (other, false),
            };
            self.item.push(next);
            has_escapes |= is_escaped;
            if is_escaped || !is_blank(next) {
                kept = self.item.len();
            }
        }
        if kept == 0 {
            return Err(self.malformed(&format!("Unexpected \"{}\" character.", &self.rest[..1])));
        }
        self.item.truncate(kept);
        Ok(has_escapes || !self.item.eq_ignore_ascii_case("NULL"))
    }

    /// Reads one field into `item`, and tells whether it is other than NULL.
    fn field(&mut self) -> Result<bool> {
        self.item.clear();
        let (mut is_present, mut is_quoted) = (false, false);
        while is_quoted || !self.rest.starts_with([',', ')']) {
            is_present = true;
            let next = match self.next()? {
                '\\' => self.next()?,
                '"' if is_quoted && self.rest.starts_with('"') => self.next()?,
                '"' => {
                    is_quoted = !is_quoted;
                    continue;
                }
                other => other,
            };
            self.item.push(next);
        }
        Ok(is_present)
    }

    fn push_item(&self, is_present: bool, data_type: &DataType, out: &mut Vec<u8>) -> Result<()> {
        match is_present {
            true => row::push(out, super::parse(data_type, &self.item, self.style, self.arena)?),
            false => out.push(row::NULL),
        }
        check_size(out.len())
    }

    fn malformed(&self, detail: &str) -> Error {
        error!(InvalidTextRepresentation, "malformed {} literal: \"{}\"", self.kind, self.input)
            .with_detail(detail)
    }

    fn other_depth(&self) -> Error {
        self.malformed("The braces do not nest as deeply as the type does.")
            .with_hint("Write one pair of brackets in the type for each dimension, as in int[][].")
    }
}

fn is_blank(character: char) -> bool {
    u8::try_from(character).is_ok_and(is_space)
}
