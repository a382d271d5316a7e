//! Messages that replace or delete the row with their key: FORMAT UPSERT and FORMAT DEBEZIUM.
//!
//! A deletion is a row of weight -1 that holds only the key. A message changes nothing unless every
//! column of its key has a value, since it could otherwise change the wrong row.

use std::cmp::Ordering;

use freshet_types::text::{self, Style};
use freshet_types::{DataType, Datum, Result, key, row};

use super::infer::Watchable;
use super::input::{Changes, Decoder, InputColumn, message_text};
use super::json::{Converter, Members, Rules, Schema, is_json_string};
use super::message::Message;
use super::rows::{Output, RowWriter, decode_into, excerpt};
use crate::{Chunk, MessagePart, ProblemKind};

/// How much of a key an error shows.
const SHOWN_KEY_BYTES: usize = 100;

pub(super) struct ChangeDecoder {
    changes: Changes,
    rows: RowWriter,
    envelope: Envelope,
    in_key: Object,
    in_value: Object,
    /// Whether the primary key has the message's key in it as it is.
    has_raw_key: bool,
    /// Whether an upsert's key and value are taken out of Kafka Connect's wrapper.
    unwraps: bool,
    /// The positions of the fields in the primary key.
    key_fields: Vec<usize>,
    /// Their packed values, and those of another version of the key to compare them with.
    key: Vec<u8>,
    other_key: Vec<u8>,
}

/// Reads the columns from one kind of JSON object.
struct Object {
    members: Members,
    /// For Debezium, which has its own ways to write values.
    schema: Option<Schema>,
}

impl Object {
    /// What gives the fields of `json`, which has just been scanned.
    fn fields<'a>(
        &'a self,
        json: &'a str,
    ) -> impl FnMut(&mut Converter, usize, &DataType, &mut Vec<u8>) -> Result<()> + 'a {
        move |converter, index, data_type, out| {
            let value = self.members.get(json, index);
            match &self.schema {
                Some(schema) => converter.push_debezium(value, data_type, schema.of(index), out),
                None => converter.push(value, data_type, out),
            }
        }
    }

    /// Finds the columns in `json`, and packs those of the key into `key`.
    fn key(&mut self, json: &str, rows: &mut RowWriter, key: &mut Vec<u8>) -> Result<(), String> {
        self.members.scan(json)?;
        rows.converter.start_message(json);
        rows.key(key, self.fields(json))
    }

    /// Whether the object last scanned has a value for each of these fields.
    fn has_all(&self, json: &str, fields: &[usize]) -> bool {
        fields.iter().all(|&index| !is_absent(self.members.get(json, index)))
    }
}

impl Decoder for ChangeDecoder {
    fn decode(&mut self, message: &Message<'_>, chunk: &mut Chunk) -> usize {
        decode_into(message, chunk, |output| {
            let message = output.message;
            self.check_raw_key(&message)?;
            if message.payload.is_none_or(<[u8]>::is_empty) {
                return self.tombstone(output);
            }
            let json = message_text(message.payload)?;
            match self.changes {
                Changes::Upsert => self.upsert(json, output),
                Changes::Debezium { .. } => self.event(json, output),
            }
        })
    }
}

impl Watchable for ChangeDecoder {
    fn members(&mut self) -> &mut Members {
        &mut self.in_value.members
    }
}

impl ChangeDecoder {
    pub fn new(columns: Vec<InputColumn>, rules: &Rules, changes: Changes) -> ChangeDecoder {
        let object = |wanted: fn(&InputColumn) -> bool| Object {
            members: Members::new(columns.iter().map(|c| wanted(c).then_some(&*c.name))),
            schema: (changes != Changes::Upsert).then(Schema::default),
        };
        ChangeDecoder {
            changes,
            envelope: Envelope::new(),
            in_key: object(InputColumn::is_key_field),
            in_value: object(|column| column.is_used_field() || column.is_key_field()),
            has_raw_key: columns.iter().any(|c| c.is_key && c.part == Some(MessagePart::Key)),
            unwraps: changes == Changes::Upsert && !Envelope::is_declared(&columns),
            key_fields: (0..columns.len()).filter(|&at| columns[at].is_key_field()).collect(),
            key: Vec::new(),
            other_key: Vec::new(),
            rows: RowWriter::new(columns, rules),
        }
    }

    /// Refuses a message without a key, if the primary key has that in it as it is.
    pub fn check_raw_key(&self, message: &Message<'_>) -> Result<(), String> {
        match self.has_raw_key && message.metadata.key().is_none() {
            true => Err("message has no key".to_owned()),
            false => Ok(()),
        }
    }

    /// The packed fields of the primary key, if the message has a key.
    pub fn key_of(&mut self, message: &Message<'_>) -> Result<Option<&[u8]>, String> {
        Ok(self.read_key(message)?.then_some(&self.key))
    }

    fn tombstone(&mut self, output: &mut Output<'_>) -> Result<(), String> {
        // The event before it has deleted the row.
        if self.changes == (Changes::Debezium { ignores_key: true }) {
            return Ok(());
        }
        if !self.read_key(&output.message)? {
            return Err("message has neither a key nor a value".to_owned());
        }
        self.rows.delete(output, &self.key);
        Ok(())
    }

    fn upsert(&mut self, json: &str, output: &mut Output<'_>) -> Result<(), String> {
        let json = match self.unwraps.then(|| self.envelope.content(json)).flatten() {
            Some("null") => return self.tombstone(output),
            content => content.unwrap_or(json),
        };
        let has_key = self.read_key(&output.message)?;
        self.in_value.members.scan(json)?;
        self.rows.converter.start_message(json);
        if !has_key {
            let found = self.rows.key(&mut self.key, self.in_value.fields(json));
            found.map_err(|cause| format!("message has no key, and in its value {cause}"))?;
        } else if self.in_value.has_all(json, &self.key_fields) {
            let found = self.rows.key(&mut self.other_key, self.in_value.fields(json));
            if let Some(cause) = found.err().or_else(|| self.disagreement()) {
                let cause = format!("the key is used, but the value differs from it: {cause}");
                output.report.add(ProblemKind::Field, None, &cause);
            }
        }
        self.rows.insert(output, &self.key, self.in_value.fields(json));
        Ok(())
    }

    /// The first field in which `key` and `other_key` differ.
    fn difference(&self) -> Option<(usize, (Datum<'_>, Datum<'_>))> {
        let pairs = row::datums(&self.key).zip(row::datums(&self.other_key));
        let mut fields = self.key_fields.iter().copied().zip(pairs);
        fields.find(|&(_, (own, other))| key::compare(own, other) != Ordering::Equal)
    }

    fn disagreement(&self) -> Option<String> {
        let (index, (own, other)) = self.difference()?;
        let [own, other] = [own, other].map(|datum| text::to_string(datum, &Style::default()));
        let name = &self.rows.columns[index].name;
        Some(format!("column \"{name}\" is \"{own}\" in the key and \"{other}\" in the value"))
    }

    /// Applies one of Debezium's change events.
    fn event(&mut self, json: &str, output: &mut Output<'_>) -> Result<(), String> {
        let Some(Event { schema, operation, before, after }) = self.envelope.event(json)? else {
            return self.tombstone(output);
        };
        if let Some(known) = &mut self.in_value.schema {
            known.describe_event(schema, &self.rows.columns);
        }
        match operation.trim_matches('"') {
            "c" | "r" => self.replace(after, "", output),
            "u" => self.replace(after, before, output),
            "d" => self.delete(before, output),
            "" => Err("message is not a change event, as it has no \"op\". If Debezium flattens \
                       its events, use FORMAT UPSERT"
                .to_owned()),
            _ => Err(unknown_operation(operation)),
        }
    }

    /// Writes the row `after`, and deletes the row `before` if that shows another key.
    fn replace(
        &mut self,
        after: &str,
        before: &str,
        output: &mut Output<'_>,
    ) -> Result<(), String> {
        if !after.starts_with('{') {
            return Err("\"after\" is not an object".to_owned());
        }
        let had_key = before.starts_with('{')
            && self.in_value.key(before, &mut self.rows, &mut self.other_key).is_ok();
        let found = self.in_value.key(after, &mut self.rows, &mut self.key);
        found.map_err(|cause| format!("\"after\" has no usable key: {cause}"))?;
        if had_key && !same_key(&self.key, &self.other_key) {
            self.rows.delete(output, &self.other_key);
        }
        self.rows.insert(output, &self.key, self.in_value.fields(after));
        Ok(())
    }

    fn delete(&mut self, before: &str, output: &mut Output<'_>) -> Result<(), String> {
        let found = match before.starts_with('{') {
            true => self.in_value.key(before, &mut self.rows, &mut self.key),
            false => Err("it is not an object".to_owned()),
        };
        if let Err(cause) = found
            && (self.changes == (Changes::Debezium { ignores_key: true })
                || self.read_key(&output.message) != Ok(true))
        {
            return Err(format!("\"before\" has no usable key: {cause}"));
        }
        self.rows.delete(output, &self.key);
        Ok(())
    }

    /// Fills `self.key` from the message's key, and says whether there is one.
    fn read_key(&mut self, message: &Message<'_>) -> Result<bool, String> {
        if self.key_fields.is_empty() {
            return Ok(true);
        }
        let Some(bytes) = message.metadata.key().filter(|key| !key.is_empty()) else {
            return Ok(false);
        };
        self.parse_key(bytes).map(|()| true).map_err(|cause| {
            let fix = match self.changes {
                Changes::Upsert => "To take it as it is, use INCLUDE KEY AS k and PRIMARY KEY (k).",
                Changes::Debezium { .. } => "To go by the events alone, set ignore_key = 'true'.",
            };
            let (shown, cause) = (excerpt(bytes, SHOWN_KEY_BYTES), cause.trim_end_matches('.'));
            format!("key \"{shown}\" is not usable: {cause}. {fix}")
        })
    }

    fn parse_key(&mut self, bytes: &[u8]) -> Result<(), String> {
        let columns = &self.rows.columns;
        let is_bytea =
            matches!(self.key_fields[..], [only] if columns[only].data_type == DataType::Bytea);
        let text = str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}'));
        let is_object = text.is_ok_and(|text| text.trim_start().starts_with('{'));
        if is_bytea && !is_object {
            return self.rows.key(&mut self.key, |_, _, _, out| {
                row::push(out, Datum::Bytea(bytes));
                Ok(())
            });
        }
        let mut text = text.ok().filter(|text| !text.contains('\0')).ok_or("it is not text")?;
        if let Some(known) = &mut self.in_key.schema {
            let mut schema = "";
            if is_object {
                let has_payload = self.key_fields.iter().any(|&at| columns[at].name == "payload");
                (schema, text) = self.envelope.key(text, has_payload).map_err(about_key)?;
            }
            known.describe_key(schema, columns);
        } else if self.unwraps {
            text = self.envelope.content(text).unwrap_or(text);
            if text == "null" && is_object {
                return Err("its payload is null".to_owned());
            }
        }
        if text.trim_start().starts_with('{') {
            return self.in_key.key(text, &mut self.rows, &mut self.key).map_err(about_key);
        }
        if self.key_fields.len() > 1 {
            return Err("a primary key of several columns needs a JSON object".to_owned());
        }
        self.rows.converter.start_message(text);
        self.rows.key(&mut self.key, |converter, _, data_type, out| match is_json_string(text) {
            true => converter.push(text, data_type, out),
            false => converter.push_text(text, data_type, out),
        })
    }
}

/// Whether two versions of a packed key are equal in SQL.
pub(super) fn same_key(a: &[u8], b: &[u8]) -> bool {
    row::datums(a).zip(row::datums(b)).all(|(a, b)| key::compare(a, b) == Ordering::Equal)
}

/// The cause for which an event is skipped whose "op" is this JSON value.
pub(super) fn unknown_operation(operation: &str) -> String {
    match operation {
        "\"t\"" => "the table was truncated upstream, which is not applied here".to_owned(),
        _ => format!("\"op\" is {operation}, rather than \"c\", \"r\", \"u\" or \"d\""),
    }
}

/// The cause for which some JSON is refused, said of a key.
fn about_key(cause: String) -> String {
    cause.strip_prefix("message ").map_or(cause.clone(), |rest| format!("it {rest}"))
}

fn is_absent(json: &str) -> bool {
    matches!(json, "" | "null")
}

/// Takes apart what Debezium and Kafka Connect put around a row.
pub(super) struct Envelope(Members);

/// The parts of a change event, as JSON. One that is missing is empty.
pub(super) struct Event<'a> {
    pub schema: &'a str,
    operation: &'a str,
    pub before: &'a str,
    pub after: &'a str,
}

impl Envelope {
    const NAMES: [&str; 5] = ["schema", "payload", "op", "before", "after"];

    pub fn new() -> Envelope {
        Envelope(Members::new(Envelope::NAMES.map(Some)))
    }

    fn parts<'a>(&mut self, json: &'a str) -> Result<[&'a str; 5], String> {
        self.0.scan(json).map(|()| std::array::from_fn(|index| self.0.get(json, index)))
    }

    /// Whether a column is named like a part of the wrapper, which is then the row itself.
    pub fn is_declared(columns: &[InputColumn]) -> bool {
        let is_part = |name: &str| Self::NAMES[..2].iter().any(|n| n.eq_ignore_ascii_case(name));
        columns.iter().any(|column| column.part.is_none() && is_part(&column.name))
    }

    /// What Kafka Connect has wrapped, if it has. It writes the schema first, so no other message
    /// is scanned.
    pub fn content<'a>(&mut self, json: &'a str) -> Option<&'a str> {
        json.trim_start().strip_prefix('{')?.trim_start().strip_prefix("\"schema\"")?;
        let [schema, payload, ..] = self.parts(json).ok()?;
        ((schema.starts_with('{') || schema == "null") && !payload.is_empty()).then_some(payload)
    }

    /// `None` for a tombstone, which some converters write as a JSON null.
    pub fn event<'a>(&mut self, json: &'a str) -> Result<Option<Event<'a>>, String> {
        if json.trim() == "null" {
            return Ok(None);
        }
        let [schema, payload, mut operation, mut before, mut after] = self.parts(json)?;
        if operation.is_empty() && payload == "null" && !schema.is_empty() {
            return Ok(None);
        }
        if operation.is_empty() && payload.starts_with('{') {
            [_, _, operation, before, after] = self.parts(payload)?;
        }
        Ok(Some(Event { schema, operation, before, after }))
    }

    /// A key's schema and content. `has_payload` says that a column of the key has that name.
    pub fn key<'a>(
        &mut self,
        json: &'a str,
        has_payload: bool,
    ) -> Result<(&'a str, &'a str), String> {
        match self.parts(json)? {
            [_, "" | "null", ..] => Ok(("", json)),
            ["", ..] if has_payload => Ok(("", json)),
            [schema, payload, ..] => Ok((schema, payload)),
        }
    }
}
