//! From a CSV message to a row: one record, whose fields are the columns in order.
//!
//! As in PostgreSQL's COPY, an empty field is NULL unless it is quoted. A record whose fields may
//! have shifted, by an extra one, a stray quote or another delimiter, is skipped.

use std::ops::Range;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use freshet_types::{Result, error, row};

use super::input::{Decoder, InputColumn, message_text};
use super::json::Rules;
use super::message::Message;
use super::rows::{RowWriter, decode_into};
use crate::Chunk;
use crate::options::{OptionList, invalid};

/// The scratch memory that one message may leave to the next.
const RETAINED_BYTES: usize = 1 << 20;

const DELIMITER_HINT: &str = "If the fields are not separated by commas, give the option, as in ENCODE CSV (delimiter = ';').";

/// Takes the options of `ENCODE CSV`, and gives the delimiter.
pub(super) fn take_delimiter(encode: &mut OptionList<'_>) -> Result<u8> {
    if encode.take_bool(&["without_header"])? == Some(false) {
        return Err(invalid("without_header", "false")
            .with_hint("Each message is one record, so there is no header."));
    }
    let delimiter = encode.take(&["delimiter"])?.unwrap_or(",");
    match delimiter.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(invalid("delimiter", delimiter)
            .with_hint("Give one ASCII character other than a quote or a line break.")),
    }
}

pub(super) struct CsvDecoder {
    rows: RowWriter,
    /// The positions of the columns that fields fill.
    columns: Vec<usize>,
    reader: Reader,
    delimiter: u8,
    /// The current record's fields without their quotes, and where each lies unless it is NULL.
    text: Vec<u8>,
    fields: Vec<Option<Range<usize>>>,
}

impl CsvDecoder {
    pub fn new(columns: Vec<InputColumn>, rules: &Rules, delimiter: u8) -> CsvDecoder {
        CsvDecoder {
            columns: (0..columns.len()).filter(|&at| columns[at].part.is_none()).collect(),
            rows: RowWriter::new(columns, rules),
            reader: ReaderBuilder::new().delimiter(delimiter).build(),
            delimiter,
            text: Vec::new(),
            fields: Vec::new(),
        }
    }

    /// Fills `text` and `fields`, or says why the message is skipped.
    fn split(&mut self, record: &str) -> Result<(), String> {
        let mut rest = record.trim_matches(['\r', '\n']).as_bytes();
        if rest.is_empty() {
            return Err("message is empty".to_owned());
        }
        self.reader.reset();
        self.fields.clear();
        // The reader wants room to write even when it has nothing to write.
        self.text.resize(rest.len() + 1, 0);
        self.text.shrink_to(RETAINED_BYTES);
        let (mut length, mut number) = (0, 0);
        loop {
            let (outcome, read, written) = self.reader.read_field(rest, &mut self.text[length..]);
            let (raw, is_last) = match outcome {
                ReadFieldResult::Field { record_end: true } if read > 0 => {
                    return Err("message has more than one line; send each as its own".to_owned());
                }
                ReadFieldResult::Field { record_end: false } => (&rest[..read - 1], false),
                _ => (rest, true),
            };
            number += 1;
            let quotes = || raw.iter().filter(|&&byte| byte == b'"').count();
            if raw.starts_with(b"\"") && !(raw.ends_with(b"\"") && quotes() % 2 == 0) {
                let cause = format!("field {number} does not end with its closing quote");
                return Err(self.with_advice(cause));
            }
            if number <= self.columns.len() {
                self.fields.push((!raw.is_empty()).then_some(length..length + written));
            } else if !raw.is_empty() {
                let count = self.columns.len();
                return Err(format!("message has more fields than the {count} columns"));
            }
            if is_last {
                break;
            }
            (rest, length) = (&rest[read..], length + written);
        }
        if number < self.columns.len()
            && let Some(other) = self.likelier_delimiter(record)
        {
            let other = other.escape_ascii();
            return Err(format!(
                "message seems to have another delimiter; use ENCODE CSV (delimiter = '{other}')"
            ));
        }
        if number == 1 && self.columns.len() > 1 {
            let count = self.columns.len();
            return Err(self.with_advice(format!("message has one field for {count} columns")));
        }
        Ok(())
    }

    /// Another usual delimiter, by which the record would have one field for each column.
    fn likelier_delimiter(&self, record: &str) -> Option<u8> {
        let fields = |delimiter| record.bytes().filter(|&byte| byte == delimiter).count() + 1;
        let mut others = b",;\t|".iter().copied().filter(|&other| other != self.delimiter);
        others.find(|&other| fields(other) == self.columns.len())
    }

    fn with_advice(&self, cause: String) -> String {
        if self.delimiter == b',' { format!("{cause}. {DELIMITER_HINT}") } else { cause }
    }
}

impl Decoder for CsvDecoder {
    fn decode(&mut self, message: &Message<'_>, chunk: &mut Chunk) -> usize {
        decode_into(message, chunk, |output| {
            self.split(message_text(message.payload)?)?;
            self.rows.converter.start_message("");
            self.rows.insert(output, &[], |converter, index, data_type, out| {
                match self.fields.get(self.columns.partition_point(|&column| column < index)) {
                    Some(Some(range)) => {
                        // Only ASCII was taken out, so this is still UTF-8 and is not copied.
                        let text = String::from_utf8_lossy(&self.text[range.clone()]);
                        converter.push_text(&text, data_type, out)
                    }
                    Some(None) => {
                        out.push(row::NULL);
                        Ok(())
                    }
                    None => Err(error!(
                        DataException,
                        "missing data: the message has only {} fields",
                        self.fields.len()
                    )),
                }
            });
            Ok(())
        })
    }
}
