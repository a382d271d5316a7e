//! Reads text and CSV.
//!
//! Beyond what PostgreSQL reads, it takes what a spreadsheet adds where that can mean nothing
//! else: a byte-order mark, and blank lines at the end. It guesses at nothing.

use freshet_catalog::Column;
use freshet_sql::copy::{Header, Options};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, Datum, Error, Result, error, row};

use super::advice;
use super::fields::{Field, Fields, MAX_FIELDS};
use super::input::{Chunk, Decoder, Destination, push_fitted, showing};
use super::lines::{END_MARKER, LineFinder};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Enough of the input to tell what kind of file it is.
const OPENING_BYTES: usize = 16;

pub struct DelimitedDecoder<'a> {
    to: Destination<'a>,
    options: &'a Options,
    style: Style,
    finder: LineFinder,
    fields: Fields,
    arena: Arena,
    /// The number of the next line; 0 until the opening has been looked at.
    line: u64,
    /// The first of the blank lines since the last row, which are an error if another follows.
    blank_line: Option<u64>,
    /// The line of the end marker.
    marked_line: Option<u64>,
}

impl Decoder for DelimitedDecoder<'_> {
    fn decode(&mut self, input: &[u8], is_last: bool, chunk: &mut Chunk) -> Result<Option<usize>> {
        if self.line == 0 {
            if input.len() < OPENING_BYTES && !is_last {
                return Ok(None);
            }
            self.line = 1;
            advice::check_opening(input).map_err(|error| error.during(self.to.line(1)))?;
            let has_mark = input.starts_with(BYTE_ORDER_MARK);
            return Ok(Some(if has_mark { BYTE_ORDER_MARK.len() } else { 0 }));
        }
        let found = self.finder.find(input, is_last);
        let Some(line) = found.map_err(|error| self.in_line(error, self.line, input))? else {
            return Ok(None);
        };
        self.read_line(line.text, chunk)?;
        if line.height > 1 && chunk.notices.is_empty() {
            let fields = self.fields.of(line.text).map(|field| field.written);
            chunk.notices.extend(advice::for_joined_lines(fields, self.line, self.options));
        }
        self.line += line.height;
        Ok(Some(line.length))
    }

    fn line(&self) -> u64 {
        self.line.max(1)
    }
}

impl<'a> DelimitedDecoder<'a> {
    pub fn new(to: Destination<'a>, options: &'a Options, style: Style) -> DelimitedDecoder<'a> {
        let (finder, fields, arena) = (LineFinder::new(options), Fields::default(), Arena::new());
        let (line, blank_line, marked_line) = (0, None, None);
        DelimitedDecoder {
            to,
            options,
            style,
            finder,
            fields,
            arena,
            line,
            blank_line,
            marked_line,
        }
    }

    fn read_line(&mut self, line: &[u8], chunk: &mut Chunk) -> Result<()> {
        let is_header = self.line == 1 && self.options.header != Header::Absent;
        // With one column, a blank line is how COPY TO writes a NULL or an empty string.
        let is_row = self.to.columns.len() == 1 && self.marked_line.is_none();
        if !is_header
            && !is_row
            && line.iter().all(|&byte| byte == b' ' && byte != self.options.delimiter)
        {
            self.blank_line.get_or_insert(self.line);
            return Ok(());
        }
        if let Some(marked) = self.marked_line {
            let error = error!(BadCopyFileFormat, "data follows the end-of-copy marker")
                .with_hint("Remove the line \\., or quote it if it is a value in CSV.");
            return Err(self.in_line(error, marked, END_MARKER));
        }
        if line == END_MARKER {
            self.marked_line = Some(self.line);
            return Ok(());
        }
        if let Some(blank) = self.blank_line {
            let error = self.miscount(1).with_detail("The line is blank.");
            let error = error.with_hint("Remove it. Blank lines may come only at the end.");
            return Err(self.in_line(error, blank, b""));
        }
        let count = self.fields.split(line, self.options, self.options.delimiter);
        if self.line == 1 {
            let names = self.fields.of(line).map(|field| field.value);
            chunk.notices.extend(advice::for_first_line(names, self.to.columns, self.options));
        }
        let advise =
            |error| advice::for_line(error, line, self.line, self.to.columns, self.options);
        if is_header {
            let checked = self.check_header(line, count);
            return checked.map_err(|error| self.in_line(advise(error), 1, line));
        }
        if count != self.to.columns.len() {
            return Err(self.in_line(advise(self.miscount(count)), self.line, line));
        }
        self.arena.reset();
        chunk.rows.try_push_with(1, |out| {
            let mut fields = self.fields.of(line).zip(self.to.columns).enumerate();
            fields.try_for_each(|(index, (field, column))| {
                self.push_field(out, field, index)
                    .map_err(|error| self.in_field(error, field, column))
            })
        })?;
        chunk.lines.push(self.line);
        Ok(())
    }

    fn push_field(&self, out: &mut Vec<u8>, field: Field<'_>, index: usize) -> Result<()> {
        let Options { null, default, force_null, force_not_null, .. } = self.options;
        let column = &self.to.columns[index];
        let is_default = default.as_ref().is_some_and(|marker| marker.as_bytes() == field.written);
        let is_null = match field.written == null.as_bytes() {
            true => !force_not_null[index],
            false => force_null[index] && field.value == null.as_bytes(),
        };
        if is_default && column.default.is_none() {
            return Err(error!(BadCopyFileFormat, "unexpected default marker in COPY data")
                .with_detail(format!("Column \"{}\" has no default value.", column.name))
                .with_hint("Give it a value, or NULL."));
        }
        if is_null || is_default {
            row::push(out, Datum::Null);
        } else {
            let value = text::from_utf8(field.value)?;
            push_fitted(
                out,
                column,
                text::parse(&column.data_type, value, &self.style, &self.arena)?,
            )?;
        }
        if default.is_some() {
            row::push(out, Datum::Bool(is_default));
        }
        Ok(())
    }

    fn check_header(&self, line: &[u8], count: usize) -> Result<()> {
        text::from_utf8(line)?;
        if self.options.header != Header::Matched {
            return Ok(());
        }
        let expected = self.to.columns.len();
        if count != expected {
            let message = "wrong number of fields in header line";
            return Err(error!(BadCopyFileFormat, "{message}: got {count}, expected {expected}"));
        }
        for ((field, column), number) in self.fields.of(line).zip(self.to.columns).zip(1..) {
            let (found, name) = (String::from_utf8_lossy(field.value), &column.name);
            if found != *name {
                return Err(error!(
                    BadCopyFileFormat,
                    "column name mismatch in header line field {number}: \
                     got \"{found}\", expected \"{name}\""
                )
                .with_hint("List the columns after the table's name, in the file's order."));
            }
        }
        Ok(())
    }

    fn miscount(&self, count: usize) -> Error {
        let error = match self.to.columns.get(count) {
            Some(column) => {
                error!(BadCopyFileFormat, "missing data for column \"{}\"", column.name)
            }
            None => error!(BadCopyFileFormat, "extra data after last expected column"),
        };
        let (expected, more) =
            (self.to.columns.len(), if count == MAX_FIELDS { " or more" } else { "" });
        error.with_detail(format!("Expected {expected} fields, and found {count}{more}."))
    }

    fn in_line(&self, error: Error, number: u64, line: &[u8]) -> Error {
        error.during(showing(self.to.line(number), line))
    }

    fn in_field(&self, error: Error, field: Field<'_>, column: &Column) -> Error {
        let is_first = self.line == 1;
        advice::for_value(error, field.value, column, is_first, self.options)
            .during(showing(self.to.column(self.line, column), field.value))
    }
}
