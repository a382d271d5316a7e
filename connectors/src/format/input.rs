//! A source's format: its options, the choice of a decoder, and the checks on a message as a whole.

use std::sync::Arc;

use freshet_types::{
    DataType, Datum, Error, FormatSpec, MAX_VALUE_BYTES, Modifier, OutsideSchema, Result, error,
    row,
};

use super::changes::ChangeDecoder;
use super::csv::{CsvDecoder, take_delimiter};
use super::infer::{Sampled, Watching};
use super::json::{JsonDecoder, Rules};
use super::message::Message;
use super::rows::{RowWriter, decode_into};
use super::schema::{Language, Registry, SchemaDecoder, SchemaFormat, SchemaOptions};
use crate::options::OptionList;
use crate::{Chunk, MessagePart, SourceField, SourceShape};

/// A message may become one value, so it is no larger than one.
const MAX_MESSAGE_BYTES: usize = MAX_VALUE_BYTES;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A source's format, with its options checked.
#[derive(Clone)]
pub(crate) struct InputFormat {
    pub(super) encoding: Encoding,
    rules: Rules,
    pub(super) columns: Vec<InputColumn>,
    /// What is kept of the sample, if the columns were inferred.
    pub(super) sampled: Option<Arc<Sampled>>,
}

#[derive(Clone)]
pub(super) enum Encoding {
    Json,
    Csv {
        delimiter: u8,
    },
    Bytes,
    Changes(Changes),
    /// Avro or Protobuf, in any format.
    Schema(Arc<SchemaFormat>),
}

/// The formats in which a message replaces or deletes a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Changes {
    Upsert,
    Debezium { ignores_key: bool },
}

#[derive(Clone)]
pub(super) struct InputColumn {
    pub name: String,
    pub data_type: DataType,
    pub modifier: Option<Modifier>,
    /// `None` for a field of the message's value.
    pub part: Option<MessagePart>,
    /// Whether it tells which row a message changes.
    pub is_key: bool,
    pub is_used: bool,
    /// Whether it is a date or a timestamp by inference, and not by its user's choice.
    pub is_guessed_time: bool,
    /// Its position among the source's fields; `None` for a gap.
    pub field: Option<usize>,
}

/// Makes rows of messages. Which messages give a row does not depend on which fields are used, so
/// all readers of a source agree on its rows.
pub(crate) trait Decoder: Send {
    /// Fetches whatever it takes to decode this message, which must be the next. An error says
    /// why the message has to wait: it is no fault of the message.
    fn prepare(&mut self, _message: &Message<'_>) -> Result<()> {
        Ok(())
    }

    /// Adds the message's rows or its problems to `chunk`, and gives about how many bytes that took.
    fn decode(&mut self, message: &Message<'_>, chunk: &mut Chunk) -> usize;
}

/// The input format that `spec` names. Takes its options from both lists. `kept` is what
/// [`describe`] has given.
pub(crate) fn input(
    spec: &FormatSpec,
    kept: Option<&str>,
    shape: &SourceShape,
    with: &mut OptionList<'_>,
    encode: &mut OptionList<'_>,
) -> Result<InputFormat> {
    let encoding = encoding(spec, kept, with, encode)?;
    let has_payload = shape.fields.iter().any(|field| field.part == Some(MessagePart::Payload));
    if has_payload && spec.encode != "JSON" {
        return Err(error!(InvalidTableDefinition, "INCLUDE payload needs ENCODE JSON"));
    }
    let rules = match encoding {
        Encoding::Bytes => check_bytes(shape).map(|()| Rules::default())?,
        _ => Rules::parse(with, encode)?,
    };
    let has_changes = spec.format != "PLAIN";
    if has_changes {
        check_key(&spec.format, shape)?;
    }
    let sampled = kept.filter(|_| spec.encode == "JSON");
    let sampled = sampled.and_then(|text| serde_json::from_str::<Sampled>(text).ok());
    let column =
        |(at, SourceField { field, modifier, part, is_key }): (_, &SourceField)| InputColumn {
            name: field.name.clone(),
            data_type: field.data_type.clone(),
            modifier: *modifier,
            part: part.clone(),
            is_key: *is_key && has_changes,
            is_used: true,
            is_guessed_time: sampled.as_ref().is_some_and(|it| it.times.contains(&field.name)),
            field: Some(at),
        };
    let columns = shape.fields.iter().enumerate().map(column).collect();
    Ok(InputFormat { encoding, sampled: sampled.map(Arc::new), rules, columns })
}

/// Fetches the schema of the messages in `topic`, if the encoding has one, and gives its columns.
pub(crate) fn describe(
    spec: &FormatSpec,
    kept: Option<&str>,
    topic: &str,
    with: &mut OptionList<'_>,
) -> Result<Option<OutsideSchema>> {
    let mut encode = OptionList::new("ENCODE", &spec.options);
    let Encoding::Schema(format) = encoding(spec, kept, with, &mut encode)? else {
        return Ok(None);
    };
    // A misspelt option is a better thing to report than the schema that is missed for it.
    Rules::parse(with, &mut encode)?;
    encode.finish()?;
    format.describe(topic).map(Some)
}

fn encoding(
    spec: &FormatSpec,
    kept: Option<&str>,
    with: &mut OptionList<'_>,
    encode: &mut OptionList<'_>,
) -> Result<Encoding> {
    let refuse = |clause: String| {
        Err(Error::unsupported(format_args!("{clause} in a source")).with_hint(
            "Use FORMAT PLAIN with ENCODE JSON, AVRO, PROTOBUF, CSV or BYTES, FORMAT UPSERT with \
             one of the first three, or FORMAT DEBEZIUM with JSON or AVRO.",
        ))
    };
    let changes = match (&*spec.format, &spec.key_encode) {
        (_, Some(key)) => return refuse(format!("KEY ENCODE {key}")),
        ("PLAIN", _) => None,
        ("UPSERT", _) => Some(Changes::Upsert),
        ("DEBEZIUM", _) => {
            let ignores_key = encode.take_bool(&["ignore_key"])?.unwrap_or(false);
            Some(Changes::Debezium { ignores_key })
        }
        (format, _) => return refuse(format!("FORMAT {format}")),
    };
    if !matches!(&*spec.encode, "AVRO" | "PROTOBUF") && Registry::parse(with)?.is_some() {
        return Err(Error::unsupported(format_args!(
            "ENCODE {} with a schema registry",
            spec.encode
        ))
        .with_hint("Only ENCODE AVRO and ENCODE PROTOBUF use one."));
    }
    let language = match (changes, &*spec.encode) {
        (None, "JSON") => return Ok(Encoding::Json),
        (None, "CSV") => return Ok(Encoding::Csv { delimiter: take_delimiter(encode)? }),
        (None, "BYTES") => return Ok(Encoding::Bytes),
        (Some(changes), "JSON") => return Ok(Encoding::Changes(changes)),
        (_, "AVRO") => Language::Avro,
        (None | Some(Changes::Upsert), "PROTOBUF") => Language::Protobuf,
        (None, encoding) => return refuse(format!("ENCODE {encoding}")),
        (_, encoding) => return refuse(format!("FORMAT {} ENCODE {encoding}", spec.format)),
    };
    let mut options = SchemaOptions::parse(language, with, encode)?;
    options.take_mapping(encode)?;
    Ok(Encoding::Schema(Arc::new(SchemaFormat::new(options, changes, kept.map(str::to_owned)))))
}

fn check_bytes(shape: &SourceShape) -> Result<()> {
    let fields = shape.fields.iter().filter(|field| field.part.is_none());
    if fields.map(|field| &field.field.data_type).eq([&DataType::Bytea]) {
        return Ok(());
    }
    Err(error!(InvalidTableDefinition, "ENCODE BYTES needs exactly one column, of type bytea")
        .with_hint("Compute other columns from it, in a view or as generated columns."))
}

/// Every message about one row must give the same key, tombstones included.
fn check_key(format: &str, shape: &SourceShape) -> Result<()> {
    if !shape.replaces_rows {
        return Err(error!(
            InvalidTableDefinition,
            "FORMAT {format} needs a table with a primary key"
        )
        .with_detail("Its messages replace and delete rows.")
        .with_hint("Use CREATE TABLE with a PRIMARY KEY, and without APPEND ONLY."));
    }
    let varies = |field: &&SourceField| {
        use MessagePart::{Headers, Offset, Payload, Timestamp};
        field.is_key && matches!(field.part, Some(Offset | Timestamp | Payload | Headers))
    };
    match shape.fields.iter().find(varies) {
        Some(SourceField { field, .. }) => Err(error!(
            InvalidTableDefinition,
            "column \"{}\" cannot be in the primary key with FORMAT {format}", field.name
        )
        .with_detail("It differs between the messages about one row.")),
        None => Ok(()),
    }
}

impl InputFormat {
    /// The same, for rows that hold NULL and no field at these ascending positions.
    pub fn with_gaps(&self, gaps: &[usize]) -> InputFormat {
        let mut format = self.clone();
        for &position in gaps {
            // Like a part of the message that nothing reads, it is never looked for in the value.
            let gap = InputColumn {
                is_guessed_time: false,
                name: String::new(),
                data_type: DataType::Bytea,
                modifier: None,
                part: Some(MessagePart::Key),
                is_key: false,
                is_used: false,
                field: None,
            };
            format.columns.insert(position, gap);
        }
        format
    }

    /// A decoder that gives NULL for each field that is not `used`.
    pub fn decoder(&self, used: &[bool]) -> Box<dyn Decoder> {
        let (mut columns, rules) = (self.columns.clone(), &self.rules);
        let fields = columns.iter_mut().filter(|column| column.field.is_some());
        fields.zip(used).for_each(|(column, &used)| column.is_used = used);
        match self.encoding {
            Encoding::Json => Watching::if_inferred(JsonDecoder::new(columns, rules), self),
            Encoding::Csv { delimiter } => Box::new(CsvDecoder::new(columns, rules, delimiter)),
            Encoding::Bytes => Box::new(BytesDecoder(RowWriter::new(columns, rules))),
            Encoding::Changes(changes) => {
                Watching::if_inferred(ChangeDecoder::new(columns, rules, changes), self)
            }
            Encoding::Schema(ref format) => Box::new(SchemaDecoder::new(format, columns, rules)),
        }
    }

    /// Checks that any other system which it needs answers.
    pub fn check(&self) -> Result<()> {
        if let Encoding::Schema(format) = &self.encoding { format.check() } else { Ok(()) }
    }
}

impl InputColumn {
    /// Whether it must be looked for in the message's value.
    pub fn is_used_field(&self) -> bool {
        self.is_used && self.part.is_none()
    }

    /// Whether it is in the key, and is found by its name.
    #[inline]
    pub fn is_key_field(&self) -> bool {
        self.is_key && self.part.is_none()
    }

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

struct BytesDecoder(RowWriter);

impl Decoder for BytesDecoder {
    fn decode(&mut self, message: &Message<'_>, chunk: &mut Chunk) -> usize {
        decode_into(message, chunk, |output| {
            let bytes = message_bytes(message.payload)?;
            self.0.converter.start_message("");
            self.0.insert(output, &[], |_, _, _, out| {
                row::push(out, Datum::Bytea(bytes));
                Ok(())
            });
            Ok(())
        })
    }
}

#[inline]
pub(super) fn message_bytes(payload: Option<&[u8]>) -> Result<&[u8], String> {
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
        [0, 0, _, _, _, ..] => "message starts with a schema registry's header; if it is Avro or \
                                Protobuf, use that ENCODE with schema.registry"
            .to_owned(),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "message is UTF-16, not UTF-8".to_owned(),
        [0x1f, 0x8b, ..] => "message is a gzip file, not UTF-8; use the producer's \
                             compression.type instead"
            .to_owned(),
        bytes => match simdutf8::basic::from_utf8(bytes).or_else(|_| str::from_utf8(bytes)) {
            Ok(text) => return Ok(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)),
            Err(error) => format!("message is not valid UTF-8 at byte {}", error.valid_up_to()),
        },
    };
    Err(cause)
}
