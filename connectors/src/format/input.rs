//! A source's format, and what its decoders share: the checks on a message as a whole, and the
//! problems that they report.

use freshet_types::{
    DataType, Datum, Error, Field, FormatSpec, MAX_VALUE_BYTES, Modifier, Result, error, row,
};

use super::csv::{CsvDecoder, take_delimiter};
use super::json::{JsonDecoder, Rules};
use crate::options::OptionList;
use crate::source::OFFSET_BITS;
use crate::{Chunk, Offset, Partition, Problem, ProblemKind};

/// A message may become one value, so it is no larger than one.
const MAX_MESSAGE_BYTES: usize = MAX_VALUE_BYTES;

/// How much of a message, and of the cause, a problem keeps.
const EXCERPT_BYTES: usize = 1024;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A source's format, with its options checked.
#[derive(Clone)]
pub(crate) struct InputFormat {
    pub(super) encoding: Encoding,
    pub(super) columns: Vec<InputColumn>,
}

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Json(Rules),
    Csv { rules: Rules, delimiter: u8 },
    Bytes,
}

#[derive(Clone)]
pub(super) struct InputColumn {
    pub name: String,
    pub data_type: DataType,
    pub modifier: Option<Modifier>,
    pub is_used: bool,
}

/// Makes rows of messages. Which messages give a row does not depend on which fields are used, so
/// all readers of a source agree on its rows.
pub(crate) trait Decoder: Send {
    /// Adds the message's row or its problems to `chunk`, and gives about how many bytes that took.
    fn decode(&mut self, offset: Offset, payload: Option<&[u8]>, chunk: &mut Chunk) -> usize;
}

/// The input format that `spec` names. Takes its options from both lists.
pub(crate) fn input(
    spec: &FormatSpec,
    fields: &[Field],
    modifiers: &[Option<Modifier>],
    with: &mut OptionList<'_>,
    encode: &mut OptionList<'_>,
) -> Result<InputFormat> {
    let refuse = |clause: &str, word: &str| {
        Err(Error::unsupported(format_args!("{clause} {word} in a source"))
            .with_hint("Use FORMAT PLAIN with ENCODE JSON, CSV or BYTES."))
    };
    let encoding = match (&*spec.format, &*spec.encode, &spec.key_encode) {
        ("PLAIN", "JSON", None) => Encoding::Json(Rules::parse(with, encode)?),
        ("PLAIN", "CSV", None) => {
            Encoding::Csv { rules: Rules::parse(with, encode)?, delimiter: take_delimiter(encode)? }
        }
        ("PLAIN", "BYTES", None) => match fields {
            [Field { data_type: DataType::Bytea, .. }] => Encoding::Bytes,
            _ => {
                return Err(error!(
                    InvalidTableDefinition,
                    "ENCODE BYTES needs exactly one column, of type bytea"
                )
                .with_hint("Compute other columns from it, in a view or as generated columns."));
            }
        },
        ("PLAIN", "JSON" | "CSV" | "BYTES", Some(key)) => return refuse("KEY ENCODE", key),
        ("PLAIN", encoding, _) => return refuse("ENCODE", encoding),
        (format, ..) => return refuse("FORMAT", format),
    };
    let columns = fields.iter().enumerate().map(|(index, field)| InputColumn {
        name: field.name.clone(),
        data_type: field.data_type.clone(),
        modifier: modifiers.get(index).copied().flatten(),
        is_used: true,
    });
    Ok(InputFormat { encoding, columns: columns.collect() })
}

impl InputFormat {
    /// A decoder that gives NULL for each field that is not `used`.
    pub fn decoder(&self, used: &[bool]) -> Box<dyn Decoder> {
        let mut columns = self.columns.clone();
        columns.iter_mut().zip(used).for_each(|(column, &used)| column.is_used = used);
        match self.encoding {
            Encoding::Json(rules) => Box::new(JsonDecoder::new(columns, &rules)),
            Encoding::Csv { rules, delimiter } => {
                Box::new(CsvDecoder::new(columns, &rules, delimiter))
            }
            Encoding::Bytes => Box::new(BytesDecoder { is_used: columns[0].is_used }),
        }
    }
}

impl InputColumn {
    /// Appends the value that `convert` appends, fitted to the modifier. An error appends nothing.
    #[inline]
    pub fn push(
        &self,
        unfitted: &mut Vec<u8>,
        out: &mut Vec<u8>,
        convert: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let Some(modifier) = &self.modifier else { return convert(out) };
        unfitted.clear();
        convert(unfitted)?;
        modifier.fit(row::datum(unfitted, 0), false, out)
    }
}

struct BytesDecoder {
    is_used: bool,
}

impl Decoder for BytesDecoder {
    fn decode(&mut self, offset: Offset, payload: Option<&[u8]>, chunk: &mut Chunk) -> usize {
        let Chunk { partition, rows, problems, .. } = chunk;
        let mut report = Report::new(offset, payload, problems);
        let before = rows.size_bytes();
        match message_bytes(payload) {
            Err(cause) => report.message(&cause),
            Ok(bytes) => rows.push_with(1, |out| {
                row::push(out, if self.is_used { Datum::Bytea(bytes) } else { Datum::Null });
                row::push(out, row_id(*partition, offset));
            }),
        }
        report.bytes + rows.size_bytes() - before
    }
}

/// The last datum of a message's row.
#[inline]
pub(super) fn row_id(partition: Partition, offset: Offset) -> Datum<'static> {
    Datum::Int(i64::from(partition) << OFFSET_BITS | offset)
}

#[inline]
fn message_bytes(payload: Option<&[u8]>) -> Result<&[u8], String> {
    match payload {
        None => Err("message has no value".to_owned()),
        Some(bytes) if bytes.len() > MAX_MESSAGE_BYTES => Err(format!(
            "message of {} bytes exceeds the limit of {} MiB",
            bytes.len(),
            MAX_MESSAGE_BYTES >> 20
        )),
        Some(bytes) => Ok(bytes),
    }
}

/// A message as text without a byte-order mark, or why it is skipped.
#[inline]
pub(super) fn message_text(payload: Option<&[u8]>) -> Result<&str, String> {
    let cause = match message_bytes(payload)? {
        [] => "message is empty".to_owned(),
        // A zero, then a schema's id of four bytes, which starts with another.
        [0, 0, _, _, _, ..] => "message starts with a schema registry's header; have the \
                                producer write it without one"
            .to_owned(),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "message is UTF-16, not UTF-8".to_owned(),
        [0x1f, 0x8b, ..] => "message is a gzip file, not UTF-8; use the producer's \
                             compression.type instead"
            .to_owned(),
        bytes => match str::from_utf8(bytes) {
            Ok(text) => return Ok(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)),
            Err(error) => format!("message is not valid UTF-8 at byte {}", error.valid_up_to()),
        },
    };
    Err(cause)
}

/// Adds the problems of one message to a chunk's.
pub(super) struct Report<'a> {
    offset: Offset,
    payload: &'a [u8],
    problems: &'a mut Vec<Problem>,
    /// About how much memory they take.
    pub bytes: usize,
}

impl<'a> Report<'a> {
    #[inline]
    pub fn new(offset: Offset, payload: Option<&'a [u8]>, problems: &'a mut Vec<Problem>) -> Self {
        Report { offset, payload: payload.unwrap_or_default(), problems, bytes: 0 }
    }

    /// The message is skipped.
    #[cold]
    pub fn message(&mut self, cause: &str) {
        self.add(ProblemKind::Message, None, cause);
    }

    /// The column at `index` is NULL.
    #[cold]
    pub fn field(&mut self, index: usize, column: &InputColumn, error: &Error) {
        self.add(
            ProblemKind::Field,
            Some(index),
            &format!("column \"{}\": {error:#}", column.name),
        );
    }

    fn add(&mut self, kind: ProblemKind, column: Option<usize>, cause: &str) {
        let (message, payload) = (excerpt(cause.as_bytes()), excerpt(self.payload));
        self.bytes += size_of::<Problem>() + message.len() + payload.len();
        self.problems.push(Problem { offset: self.offset, kind, column, message, payload });
    }
}

/// The start of `bytes`, as a text value.
fn excerpt(bytes: &[u8]) -> String {
    let kept = &bytes[..bytes.len().min(EXCERPT_BYTES)];
    let text = String::from_utf8_lossy(kept).replace('\0', "\u{fffd}");
    if kept.len() < bytes.len() { text + "..." } else { text }
}
