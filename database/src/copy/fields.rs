//! Splits a line of text or CSV into fields, as PostgreSQL does.
//!
//! A CSV library will not serve: here a quote may open anywhere in a field, and whether a field
//! was quoted decides between NULL and the empty string.

use std::ops::Range;

use freshet_sql::copy::{Format, Options};

/// More than a table has columns. The rest of a line with more is not split.
pub const MAX_FIELDS: usize = 4096;

/// The fields of one line. Its buffers serve for the next.
#[derive(Default)]
pub struct Fields {
    /// Their values, one after another.
    values: Vec<u8>,
    /// Where each is in the line, and in `values`.
    places: Vec<(Range<usize>, Range<usize>)>,
}

/// One field of a line.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// With its quotes and escapes.
    pub written: &'a [u8],
    pub value: &'a [u8],
}

impl Fields {
    /// Splits a line at `delimiter`, and tells into how many fields.
    pub fn split(&mut self, line: &[u8], options: &Options, delimiter: u8) -> usize {
        self.values.clear();
        self.places.clear();
        let mut start = 0;
        while start <= line.len() && self.places.len() < MAX_FIELDS {
            let (rest, value_start) = (&line[start..], self.values.len());
            let length = match options.format {
                Format::Csv => unquote(rest, delimiter, options, &mut self.values),
                _ => unescape(rest, delimiter, &mut self.values),
            };
            self.places.push((start..start + length, value_start..self.values.len()));
            start += length + 1;
        }
        self.places.len()
    }

    /// The fields of `line`, which is the one that was split last.
    pub fn of<'a>(&'a self, line: &'a [u8]) -> impl Iterator<Item = Field<'a>> + Clone {
        self.places.iter().map(|(written, value)| Field {
            written: &line[written.clone()],
            value: &self.values[value.clone()],
        })
    }
}

/// Appends the value of the first field of CSV, and tells the field's length.
fn unquote(input: &[u8], delimiter: u8, options: &Options, out: &mut Vec<u8>) -> usize {
    let Options { quote, escape, .. } = *options;
    let (mut at, mut is_quoted) = (0, false);
    while let Some(&byte) = input.get(at).filter(|&&byte| is_quoted || byte != delimiter) {
        at += 1;
        match input.get(at) {
            Some(&next) if is_quoted && byte == escape && (next == quote || next == escape) => {
                out.push(next);
                at += 1;
            }
            _ if byte == quote => is_quoted = !is_quoted,
            _ => out.push(byte),
        }
    }
    at
}

/// Appends the value of the first field of text, and tells the field's length.
fn unescape(input: &[u8], delimiter: u8, out: &mut Vec<u8>) -> usize {
    let mut at = 0;
    while let Some(&byte) = input.get(at).filter(|&&byte| byte != delimiter) {
        at += 1;
        if byte != b'\\' {
            out.push(byte);
            continue;
        }
        let (byte, length) = match &input[at..] {
            [] => break,
            digits @ [b'0'..=b'7', ..] => number(digits, 8, 3),
            [b'x', digits @ ..] if digits.first().is_some_and(u8::is_ascii_hexdigit) => {
                at += 1;
                number(digits, 16, 2)
            }
            [letter, ..] => match b"btnvfr".iter().position(|known| known == letter) {
                Some(offset) => (0x08 + offset as u8, 1),
                None => (*letter, 1),
            },
        };
        out.push(byte);
        at += length;
    }
    at
}

/// The low byte of the number in up to `most` digits, and how many there are.
fn number(input: &[u8], radix: u32, most: usize) -> (u8, usize) {
    let digits = input.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    let (value, count) =
        digits.fold((0, 0), |(sum, count), digit| (sum * radix + digit, count + 1));
    (value as u8, count)
}
