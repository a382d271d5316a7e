//! The aggregates whose result has an element for each row.
//!
//! A row becomes an element once, on arrival, in a form that a [`ListWriter`] has little more to
//! do with than copy. Elements are stored, so their forms are part of the data format.

use freshet_types::{DataType, Datum, Error, Result, Weight, error, jsonb, row, varint};

use super::AggregateFunction;
use super::table::Operation;

/// The largest value of a list, which is PostgreSQL's limit for jsonb.
pub const MAX_LIST_BYTES: i64 = (1 << 28) - 1;

/// What a list's elements are joined into. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ListFormat {
    /// An element is a document.
    JsonbArray = 0,
    /// An element is a quoted key, behind its length, and a document.
    JsonbObject = 1,
    /// An element is the separator that precedes it, behind its length, and a document.
    JsonArray = 2,
    /// As [`ListFormat::JsonbObject`].
    JsonObject = 3,
    /// An element is a packed datum.
    Array = 4,
    /// An element is the delimiter that precedes it, behind its length, and a string.
    Text = 5,
    /// As [`ListFormat::Text`].
    Bytea = 6,
}

impl ListFormat {
    /// The format with this number.
    pub fn from_number(number: u8) -> Option<ListFormat> {
        use ListFormat::*;
        let all = [JsonbArray, JsonbObject, JsonArray, JsonObject, Array, Text, Bytea];
        all.into_iter().find(|&format| format as u8 == number)
    }

    pub(super) fn is_object(self) -> bool {
        matches!(self, ListFormat::JsonbObject | ListFormat::JsonObject)
    }

    /// The type of a JSON list, and of its values.
    pub(super) fn json_type(self) -> DataType {
        match self {
            ListFormat::JsonbArray | ListFormat::JsonbObject => DataType::Jsonb,
            _ => DataType::Json,
        }
    }

    /// The value that has these bytes.
    pub(super) fn datum(self, bytes: &[u8]) -> Datum<'_> {
        match self {
            ListFormat::JsonbArray | ListFormat::JsonbObject => Datum::Jsonb(bytes),
            ListFormat::JsonArray | ListFormat::JsonObject => Datum::Json(bytes),
            ListFormat::Array => Datum::Array(bytes),
            ListFormat::Text => Datum::Text(bytes),
            ListFormat::Bytea => Datum::Bytea(bytes),
        }
    }

    /// What stands before the elements and after them.
    fn brackets(self) -> [&'static [u8]; 2] {
        match self {
            ListFormat::JsonbArray | ListFormat::JsonArray => [b"[", b"]"],
            ListFormat::JsonbObject => [b"{", b"}"],
            ListFormat::JsonObject => [b"{ ", b" }"],
            ListFormat::Array | ListFormat::Text | ListFormat::Bytea => [b"", b""],
        }
    }
}

/// What one row gives a list.
pub enum Element<'a> {
    /// An element. An empty one is not shown, but keeps the result from being NULL.
    Bytes(&'a [u8]),
    /// Nothing.
    Ignored,
    /// The list has no value while this row is in it, as the row's key is NULL.
    Invalid,
}

impl AggregateFunction {
    /// What the elements are joined into, if this is a list.
    pub fn list_format(&self) -> Option<ListFormat> {
        match self.definition.operation {
            Operation::List { format, .. } => Some(format),
            _ => None,
        }
    }

    /// What a row with these arguments gives this list.
    #[inline]
    pub fn element<'a>(&self, arguments: &[Datum<'a>], scratch: &'a mut Vec<u8>) -> Element<'a> {
        let Operation::List { format, omits_nulls } = self.definition.operation else {
            return Element::Ignored;
        };
        match (format, arguments) {
            (ListFormat::JsonbArray, [Datum::Jsonb(document)]) => Element::Bytes(document),
            _ => write_element(format, omits_nulls, arguments, scratch),
        }
    }

    /// Fails if a list of this size, with this many [`Element::Invalid`] rows, has no value.
    #[inline]
    pub fn check_list(&self, bytes: i64, invalid: Weight) -> Result<()> {
        if invalid == 0 && bytes <= MAX_LIST_BYTES { Ok(()) } else { Err(self.list_error(invalid)) }
    }

    fn list_error(&self, invalid: Weight) -> Error {
        match self.list_format() {
            _ if invalid == 0 => {
                error!(ProgramLimitExceeded, "{} exceeds {MAX_LIST_BYTES} bytes", self.name())
            }
            Some(ListFormat::JsonObject) => {
                error!(NullValueNotAllowed, "null value not allowed for object key")
            }
            _ => error!(InvalidParameterValue, "field name must not be null"),
        }
    }
}

fn write_element<'a>(
    format: ListFormat,
    omits_nulls: bool,
    arguments: &[Datum<'_>],
    out: &'a mut Vec<u8>,
) -> Element<'a> {
    out.clear();
    let value = arguments[usize::from(format.is_object())];
    match format {
        _ if format.is_object() && arguments[0].is_null() => return Element::Invalid,
        ListFormat::Text | ListFormat::Bytea if value.is_null() => return Element::Ignored,
        _ if omits_nulls && value.is_null() => {}
        ListFormat::Array => row::push(out, value),
        ListFormat::Text | ListFormat::Bytea => {
            varint::put_bytes(out, bytes_or(arguments[1], b""));
            out.extend_from_slice(bytes_or(value, b""));
        }
        ListFormat::JsonbArray => out.extend_from_slice(bytes_or(value, b"null")),
        ListFormat::JsonArray => {
            let starts_line = arguments.len() > 1 && !value.is_null();
            varint::put_bytes(out, if starts_line { b", \n " } else { b", " });
            out.extend_from_slice(bytes_or(value, b"null"));
        }
        ListFormat::JsonbObject | ListFormat::JsonObject => {
            match arguments[0] {
                Datum::Json(quoted @ [b'"', ..]) => out.extend_from_slice(quoted),
                key => jsonb::write_string(out, bytes_or(key, b"")),
            }
            // The length goes before the key, but is known only after it is written.
            let length = out.len();
            varint::put(out, length as u64);
            out.rotate_left(length);
            out.extend_from_slice(bytes_or(value, b"null"));
        }
    }
    Element::Bytes(out)
}

fn bytes_or<'a>(value: Datum<'a>, if_null: &'a [u8]) -> &'a [u8] {
    match value {
        Datum::Text(bytes) | Datum::Bytea(bytes) | Datum::Json(bytes) | Datum::Jsonb(bytes) => {
            bytes
        }
        _ => if_null,
    }
}

/// Joins up a list's elements, which are given in order.
pub struct ListWriter<'e, 'o> {
    format: ListFormat,
    out: &'o mut Vec<u8>,
    is_empty: bool,
    /// A jsonb object's keys and values, which must be sorted before they are written.
    members: Vec<(&'e [u8], &'e [u8])>,
}

impl<'e, 'o> ListWriter<'e, 'o> {
    /// Starts a list that replaces the contents of `out`.
    pub fn new(format: ListFormat, out: &'o mut Vec<u8>) -> ListWriter<'e, 'o> {
        out.clear();
        out.extend_from_slice(format.brackets()[0]);
        ListWriter { format, out, is_empty: true, members: Vec::new() }
    }

    /// Adds copies of an element.
    #[inline]
    pub fn push(&mut self, element: &'e [u8], copies: Weight) {
        if element.is_empty() {
            return;
        }
        let mut rest = element;
        match self.format {
            ListFormat::JsonbArray => (0..copies).for_each(|_| self.write(b", ", element)),
            ListFormat::Array => (0..copies).for_each(|_| self.write(b"", element)),
            ListFormat::JsonArray | ListFormat::Text | ListFormat::Bytea => {
                let separator = varint::take_bytes(&mut rest);
                (0..copies).for_each(|_| self.write(separator, rest));
            }
            ListFormat::JsonObject => {
                let key = varint::take_bytes(&mut rest);
                (0..copies).for_each(|_| self.write_member(key, b" : ", rest));
            }
            ListFormat::JsonbObject => self.members.push((varint::take_bytes(&mut rest), rest)),
        }
    }

    #[inline]
    fn write(&mut self, separator: &[u8], bytes: &[u8]) {
        if !std::mem::take(&mut self.is_empty) {
            self.out.extend_from_slice(separator);
        }
        self.out.extend_from_slice(bytes);
    }

    fn write_member(&mut self, key: &[u8], colon: &[u8], value: &[u8]) {
        self.write(b", ", key);
        self.out.extend_from_slice(colon);
        self.out.extend_from_slice(value);
    }

    /// The list's value.
    pub fn finish(mut self) -> Datum<'o> {
        let mut members = std::mem::take(&mut self.members);
        members.sort_by(|a, b| jsonb::quoted_key_order(a.0, b.0));
        for same_key in members.chunk_by(|a, b| a.0 == b.0) {
            let (key, value) = same_key[same_key.len() - 1];
            self.write_member(key, b": ", value);
        }
        self.out.extend_from_slice(self.format.brackets()[1]);
        self.format.datum(self.out)
    }
}
