//! A message as a transport hands it to a format, and the columns that INCLUDE takes from it.

use freshet_types::{DataType, Datum, Result, datetime, error, row};

use super::input::message_text;
use super::json::Converter;
use crate::{MessagePart, Offset, Partition};

/// One message of a log.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub offset: Offset,
    /// `None` in a tombstone.
    pub payload: Option<&'a [u8]>,
    pub metadata: &'a dyn Metadata,
}

/// What else a message carries. It is asked for only by a column that is used.
pub(crate) trait Metadata {
    fn key(&self) -> Option<&[u8]>;

    /// Milliseconds since 1970.
    fn timestamp_ms(&self) -> Option<i64> {
        None
    }

    /// The headers, in the order in which they were written.
    fn visit_headers(&self, _visit: &mut dyn FnMut(Header<'_>)) {}
}

/// A header of a message.
pub(crate) struct Header<'a> {
    /// `None` if it is not UTF-8.
    pub name: Option<&'a str>,
    pub value: Option<&'a [u8]>,
}

/// The key and the value of a message, kept beyond its fetch.
#[derive(Default)]
pub(crate) struct Sample {
    pub key: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
}

impl Sample {
    pub fn of(message: &Message<'_>) -> Sample {
        Sample {
            key: message.metadata.key().map(<[u8]>::to_vec),
            payload: message.payload.map(<[u8]>::to_vec),
        }
    }

    /// It as a message at `offset`.
    pub fn at(&self, offset: Offset) -> Message<'_> {
        Message { offset, payload: self.payload.as_deref(), metadata: self }
    }

    pub fn size_bytes(&self) -> usize {
        self.key.iter().chain(&self.payload).map(Vec::len).sum()
    }
}

impl Metadata for Sample {
    fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }
}

impl MessagePart {
    /// Appends this part of a message. An error appends nothing.
    pub(super) fn push(
        &self,
        message: &Message<'_>,
        partition: Partition,
        data_type: &DataType,
        converter: &Converter,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (metadata, mut digits) = (message.metadata, itoa::Buffer::new());
        let datum = match self {
            MessagePart::Key => metadata.key().map_or(Datum::Null, Datum::Bytea),
            MessagePart::Partition => Datum::text(digits.format(partition)),
            MessagePart::Offset => Datum::text(digits.format(message.offset)),
            MessagePart::Timestamp => match metadata.timestamp_ms() {
                Some(time_ms) => {
                    Datum::Timestamptz(datetime::from_unix_micros(time_ms.saturating_mul(1000))?)
                }
                None => Datum::Null,
            },
            MessagePart::Payload => match message_text(message.payload) {
                Ok(json) => converter.parse(json, data_type)?,
                Err(_) => Datum::Null,
            },
            MessagePart::Headers => return push_headers(metadata, out),
            MessagePart::Header(name) => {
                return push_header(metadata, name, data_type, converter, out);
            }
        };
        row::push(out, datum);
        Ok(())
    }
}

fn push_headers(metadata: &dyn Metadata, out: &mut Vec<u8>) -> Result<()> {
    row::push_array(out, |out| {
        let mut outcome = Ok(());
        metadata.visit_headers(&mut |Header { name, value }| {
            let pushed = row::push_struct(out, |out| {
                let not_text = || error!(CharacterNotInRepertoire, "a header's name is not UTF-8");
                row::push(out, Datum::text(name.ok_or_else(not_text)?));
                row::push(out, value.map_or(Datum::Null, Datum::Bytea));
                Ok(())
            });
            if pushed.is_err() {
                outcome = pushed;
            }
        });
        outcome
    })
}

/// Of several headers with one name the last counts, as it does for Kafka's own clients.
fn push_header(
    metadata: &dyn Metadata,
    wanted: &str,
    data_type: &DataType,
    converter: &Converter,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (start, mut outcome) = (out.len(), Ok(()));
    out.push(row::NULL);
    metadata.visit_headers(&mut |Header { name, value }| {
        if name != Some(wanted) {
            return;
        }
        out.truncate(start);
        outcome = match (value, value.map(str::from_utf8), data_type) {
            (None, ..) | (_, _, DataType::Bytea) => {
                row::push(out, value.map_or(Datum::Null, Datum::Bytea));
                Ok(())
            }
            (_, Some(Ok(text)), _) => converter.push_text(text, data_type, out),
            _ => Err(error!(CharacterNotInRepertoire, "header \"{wanted}\" is not UTF-8")
                .with_hint("Include it as bytea.")),
        };
    });
    outcome
}
