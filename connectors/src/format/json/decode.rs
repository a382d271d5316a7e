//! From a JSON message to a row.
//!
//! One pass checks the whole message and notes where each used column's value lies; then those
//! values are converted, in column order, straight into the batch. A fault found by the pass costs
//! the message, and one found by a conversion costs the field. Neither step allocates.

use std::ops::Range;

use freshet_types::row;
use jiter::{Jiter, JiterError, JiterErrorType, Peek};

use super::convert::{Converter, Rules};
use crate::format::input::{Decoder, InputColumn, Report, message_text, row_id};
use crate::{Chunk, Offset};

/// How many members of a message are remembered, and how long their names may be.
const REMEMBERED_MEMBERS: usize = 1024;
const REMEMBERED_NAME_BYTES: usize = 256;

pub(in crate::format) struct JsonDecoder {
    columns: Vec<Column>,
    /// The members of the last message, in order. The next one most likely has the same.
    members: Vec<Member>,
    converter: Converter,
    /// Holds a value until its column's modifier has been applied.
    unfitted: Vec<u8>,
}

struct Column {
    declared: InputColumn,
    /// Where its value lies in the current message; empty if nowhere.
    value: Range<usize>,
}

/// A member's name as the message spells it, and the columns that it may fill.
#[derive(Default)]
struct Member {
    name: Vec<u8>,
    /// Each with whether the names agree in case too.
    columns: Vec<(usize, bool)>,
}

impl Decoder for JsonDecoder {
    fn decode(&mut self, offset: Offset, payload: Option<&[u8]>, chunk: &mut Chunk) -> usize {
        let Chunk { partition, rows, problems, .. } = chunk;
        let mut report = Report::new(offset, payload, problems);
        let before = rows.size_bytes();
        match self.locate(payload) {
            Err(cause) => report.message(&cause),
            Ok(json) => rows.push_with(1, |out| {
                self.converter.start_message(json);
                for (index, Column { declared, value }) in self.columns.iter().enumerate() {
                    let outcome = declared.push(&mut self.unfitted, out, |out| {
                        self.converter.push(&json[value.clone()], &declared.data_type, out)
                    });
                    if let Err(error) = outcome {
                        out.push(row::NULL);
                        report.field(index, declared, &error);
                    }
                }
                row::push(out, row_id(*partition, offset));
            }),
        }
        report.bytes + rows.size_bytes() - before
    }
}

impl JsonDecoder {
    pub fn new(columns: Vec<InputColumn>, rules: &Rules) -> JsonDecoder {
        JsonDecoder {
            columns: columns.into_iter().map(|declared| Column { declared, value: 0..0 }).collect(),
            members: Vec::new(),
            converter: Converter::new(rules),
            unfitted: Vec::new(),
        }
    }

    /// Finds each column's value in the text that it returns.
    fn locate<'a>(&mut self, payload: Option<&'a [u8]>) -> Result<&'a str, String> {
        let json = message_text(payload)?;
        self.scan(json.as_bytes()).map(|()| json).map_err(|error| describe(json, error))
    }

    fn scan(&mut self, json: &[u8]) -> Result<(), JiterError> {
        self.columns.iter_mut().for_each(|column| column.value = 0..0);
        let mut jiter = Jiter::new(json);
        let mut position = 0;
        let mut next = jiter.next_object_bytes()?;
        while let Some(name) = next {
            if position == self.members.len() {
                self.members.push(Member::default());
                self.members[position].resolve(name, &self.columns);
            } else if self.members[position].name != name || name.is_empty() {
                self.members[position].resolve(name, &self.columns);
            }
            let peek = jiter.peek()?;
            let start = jiter.current_index();
            jiter.known_skip(peek)?;
            for &(column, is_exact) in &self.members[position].columns {
                // As in jsonb, the last of a repeated name counts. Another case is a last resort.
                let value = &mut self.columns[column].value;
                if is_exact || value.end == 0 {
                    *value = start..jiter.current_index();
                }
            }
            position = (position + 1).min(REMEMBERED_MEMBERS);
            next = jiter.next_key_bytes()?;
        }
        jiter.finish()
    }
}

impl Member {
    /// A name too long to remember is kept as the empty one, which is never trusted.
    #[cold]
    fn resolve(&mut self, spelling: &[u8], columns: &[Column]) {
        self.name.clear();
        if spelling.len() <= REMEMBERED_NAME_BYTES {
            self.name.extend_from_slice(spelling);
        }
        self.columns.clear();
        if !spelling.contains(&b'\\') {
            return self.match_columns(spelling, columns);
        }
        if let Ok(name) = Jiter::new(&[b"\"", spelling, b"\""].concat()).next_str() {
            self.match_columns(name.as_bytes(), columns);
        }
    }

    fn match_columns(&mut self, name: &[u8], columns: &[Column]) {
        for (index, Column { declared: column, .. }) in columns.iter().enumerate() {
            if column.is_used && column.name.as_bytes().eq_ignore_ascii_case(name) {
                self.columns.push((index, column.name.as_bytes() == name));
            }
        }
    }
}

#[cold]
fn describe(json: &str, mut error: JiterError) -> String {
    if let JiterErrorType::WrongType { .. } = error.error_type {
        // Only the first character has been looked at.
        let mut jiter = Jiter::new(json.as_bytes());
        let first = jiter.peek().unwrap_or(Peek::Null);
        match jiter.next_skip().and_then(|()| jiter.finish()) {
            Ok(()) => return format!("message is {}, not an object", super::convert::kind(first)),
            Err(cause) => error = cause,
        }
    }
    let rest = json.get(error.index..).unwrap_or_default().trim_start_matches('-');
    if let Some(word) = ["NaN", "Infinity"].into_iter().find(|word| rest.starts_with(word)) {
        return format!("message is not valid JSON: {word} at byte {} needs quotes", error.index);
    }
    format!("message is not valid JSON: {} at byte {}", error.error_type, error.index)
}
