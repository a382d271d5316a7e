//! What all decoders share: putting a row together from a message's fields and other parts, and
//! reporting what was lost on the way.
//!
//! A column that nothing uses is NULL, and no work is done for it.

use freshet_types::text::{self, Style};
use freshet_types::{Batch, DataType, Datum, Error, Result, row};

use super::input::InputColumn;
use super::json::{Converter, Rules};
use super::message::Message;
use crate::source::OFFSET_BITS;
use crate::{Chunk, Partition, Problem, ProblemKind};

/// How much of a message, and of the cause, a problem keeps.
const EXCERPT_BYTES: usize = 1024;

/// Where one message's rows and problems go.
pub(super) struct Output<'a> {
    pub message: Message<'a>,
    partition: Partition,
    rows: &'a mut Batch,
    pub report: Report<'a>,
}

/// Adds to `chunk` what `decode` makes of a message, or else the cause for which it is skipped.
/// Gives about how many bytes that took.
#[inline]
pub(super) fn decode_into(
    message: &Message<'_>,
    chunk: &mut Chunk,
    decode: impl FnOnce(&mut Output<'_>) -> Result<(), String>,
) -> usize {
    let Chunk { partition, rows, problems, .. } = chunk;
    let (message, before) = (*message, rows.size_bytes());
    let report = Report { message, problems, bytes: 0, is_binary: false };
    let mut output = Output { message, partition: *partition, rows, report };
    if let Err(cause) = decode(&mut output) {
        output.report.add(ProblemKind::Message, None, &cause);
    }
    output.report.bytes + output.rows.size_bytes() - before
}

/// Writes the rows of a decoder.
pub(super) struct RowWriter {
    pub columns: Vec<InputColumn>,
    pub converter: Converter,
    /// Holds a value until its column's modifier has been applied.
    unfitted: Vec<u8>,
}

impl RowWriter {
    pub fn new(columns: Vec<InputColumn>, rules: &Rules) -> RowWriter {
        RowWriter { columns, converter: Converter::new(rules), unfitted: Vec::new() }
    }

    /// Adds the message's row. `key` is empty, or holds what [`RowWriter::key`] has found.
    /// `fields` appends the value of the field at a position, and nothing if it fails.
    #[inline]
    pub fn insert(
        &mut self,
        output: &mut Output<'_>,
        key: &[u8],
        fields: impl FnMut(&mut Converter, usize, &DataType, &mut Vec<u8>) -> Result<()>,
    ) {
        self.write(output, key, false, fields);
    }

    /// Adds the deletion of the row with this key.
    pub fn delete(&mut self, output: &mut Output<'_>, key: &[u8]) {
        self.write(output, key, true, |_, _, _, out| {
            out.push(row::NULL);
            Ok(())
        });
    }

    #[inline]
    fn write(
        &mut self,
        output: &mut Output<'_>,
        mut key: &[u8],
        is_deletion: bool,
        mut fields: impl FnMut(&mut Converter, usize, &DataType, &mut Vec<u8>) -> Result<()>,
    ) {
        let Output { message, partition, rows, report } = output;
        let RowWriter { columns, converter, unfitted } = self;
        rows.push_with(if is_deletion { -1 } else { 1 }, |out| {
            for (index, column) in columns.iter().enumerate() {
                if !key.is_empty() && column.is_key_field() {
                    out.extend_from_slice(row::take_packed(&mut key));
                    continue;
                }
                if !column.is_used || is_deletion && !column.is_key {
                    out.push(row::NULL);
                    continue;
                }
                let data_type = &column.data_type;
                converter.cuts_no_time = column.is_guessed_time;
                let outcome = column.push(unfitted, out, |out| match &column.part {
                    None => fields(converter, index, data_type, out),
                    Some(part) => part.push(message, *partition, data_type, converter, out),
                });
                if let Err(error) = outcome {
                    out.push(row::NULL);
                    report.field(column, &error);
                }
            }
            row::push_int(out, i64::from(*partition) << OFFSET_BITS | message.offset);
        });
    }

    /// Packs the key's fields into `key`, or says which of them has no usable value.
    pub fn key(
        &mut self,
        key: &mut Vec<u8>,
        mut fields: impl FnMut(&mut Converter, usize, &DataType, &mut Vec<u8>) -> Result<()>,
    ) -> Result<(), String> {
        key.clear();
        let RowWriter { columns, converter, unfitted } = self;
        for (index, column) in columns.iter().enumerate().filter(|(_, c)| c.is_key_field()) {
            let (name, start) = (&column.name, key.len());
            converter.cuts_no_time = column.is_guessed_time;
            column
                .push(unfitted, key, |out| fields(converter, index, &column.data_type, out))
                .map_err(|error| format!("column \"{name}\": {error:#}"))?;
            if key[start..] == [row::NULL] {
                return Err(format!("column \"{name}\" is missing or null"));
            }
        }
        Ok(())
    }
}

/// Adds the problems of one message to a chunk's.
pub(super) struct Report<'a> {
    message: Message<'a>,
    problems: &'a mut Vec<Problem>,
    /// About how much memory they take.
    bytes: usize,
    /// Whether the message is shown in hexadecimal.
    pub is_binary: bool,
}

impl Report<'_> {
    /// The column is NULL.
    #[cold]
    fn field(&mut self, column: &InputColumn, error: &Error) {
        let cause = format!("column \"{}\": {error:#}", column.name);
        self.add(ProblemKind::Field, column.field, &cause);
    }

    #[cold]
    pub fn add(&mut self, kind: ProblemKind, column: Option<usize>, cause: &str) {
        let Message { offset, payload, .. } = self.message;
        let message = excerpt(cause.as_bytes(), EXCERPT_BYTES);
        let payload = match payload {
            Some(bytes) if self.is_binary => {
                let shown = Datum::Bytea(&bytes[..bytes.len().min(EXCERPT_BYTES / 2)]);
                excerpt(text::to_string(shown, &Style::default()).as_bytes(), EXCERPT_BYTES)
            }
            _ => excerpt(payload.unwrap_or_default(), EXCERPT_BYTES),
        };
        self.bytes += size_of::<Problem>() + message.len() + payload.len();
        self.problems.push(Problem { offset, kind, column, message, payload });
    }
}

/// The start of `bytes`, as a text value.
pub(crate) fn excerpt(bytes: &[u8], most_bytes: usize) -> String {
    let kept = &bytes[..bytes.len().min(most_bytes)];
    let text = String::from_utf8_lossy(kept).replace('\0', "\u{fffd}");
    if kept.len() < bytes.len() { text + "..." } else { text }
}
