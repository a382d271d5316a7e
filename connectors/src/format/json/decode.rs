//! From a JSON message to a row.
//!
//! One pass checks the whole message and notes where each used column's value lies; then those
//! values are converted, in column order, straight into the batch. A fault found by the pass costs
//! the message, and one found by a conversion costs the field. Neither step allocates.

use std::ops::Range;

use freshet_types::{DataType, Datum, Field, Modifier, Result, row};
use jiter::{Jiter, JiterError, JiterErrorType, Peek};

use super::convert::{Converter, Rules};
use crate::format::{Decoder, InputFormat};
use crate::options::OptionList;
use crate::source::OFFSET_BITS;
use crate::{Chunk, Offset, Problem, ProblemKind};

/// How much of a message, and of the cause, a problem keeps.
const EXCERPT_BYTES: usize = 1024;

/// How many members of a message are remembered, and how long their names may be.
const REMEMBERED_MEMBERS: usize = 1024;
const REMEMBERED_NAME_BYTES: usize = 256;

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(in crate::format) struct JsonInput {
    fields: Vec<Field>,
    modifiers: Vec<Option<Modifier>>,
    rules: Rules,
}

impl JsonInput {
    pub fn new(
        fields: &[Field],
        modifiers: &[Option<Modifier>],
        with: &mut OptionList<'_>,
        encode: &mut OptionList<'_>,
    ) -> Result<JsonInput> {
        let rules = Rules::parse(with, encode)?;
        Ok(JsonInput { fields: fields.to_vec(), modifiers: modifiers.to_vec(), rules })
    }
}

impl InputFormat for JsonInput {
    fn decoder(&self, used: &[bool]) -> Box<dyn Decoder> {
        let columns = self.fields.iter().enumerate().map(|(index, field)| Column {
            name: field.name.clone(),
            data_type: field.data_type.clone(),
            modifier: self.modifiers.get(index).copied().flatten(),
            is_used: used.get(index).is_none_or(|&used| used),
            value: 0..0,
        });
        Box::new(JsonDecoder {
            columns: columns.collect(),
            members: Vec::new(),
            converter: Converter::new(&self.rules),
            unfitted: Vec::new(),
        })
    }
}

struct JsonDecoder {
    columns: Vec<Column>,
    /// The members of the last message, in order. The next one most likely has the same.
    members: Vec<Member>,
    converter: Converter,
    /// Holds a value until its column's modifier has been applied.
    unfitted: Vec<u8>,
}

struct Column {
    name: String,
    data_type: DataType,
    modifier: Option<Modifier>,
    is_used: bool,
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
        let mut bytes = 0;
        let mut report = |column: Option<usize>, message: String| {
            let problem = problem(offset, column, &message, payload.unwrap_or_default());
            bytes += size_of::<Problem>() + problem.message.len() + problem.payload.len();
            problems.push(problem);
        };
        let before = rows.size_bytes();
        match self.locate(payload) {
            Err(message) => report(None, message),
            Ok(json) => rows.push_with(1, |out| {
                self.converter.start_message(json);
                for (index, column) in self.columns.iter().enumerate() {
                    let value = &json[column.value.clone()];
                    let outcome = match &column.modifier {
                        None => self.converter.push(value, &column.data_type, out),
                        Some(modifier) => {
                            self.unfitted.clear();
                            (self.converter.push(value, &column.data_type, &mut self.unfitted))
                                .and_then(|()| {
                                    modifier.fit(row::datum(&self.unfitted, 0), false, out)
                                })
                        }
                    };
                    if let Err(error) = outcome {
                        out.push(row::NULL);
                        report(Some(index), format!("column \"{}\": {error:#}", column.name));
                    }
                }
                row::push(out, Datum::Int(i64::from(*partition) << OFFSET_BITS | offset));
            }),
        }
        bytes + rows.size_bytes() - before
    }
}

impl JsonDecoder {
    /// Finds each column's value in the text that it returns.
    fn locate<'a>(&mut self, payload: Option<&'a [u8]>) -> Result<&'a str, String> {
        let json = match payload.map(str::from_utf8) {
            None => return Err("message has no value".to_owned()),
            Some(Ok("")) => return Err("message is empty".to_owned()),
            Some(Ok(json)) => json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json),
            Some(Err(error)) => {
                return Err(format!("message is not valid UTF-8 at byte {}", error.valid_up_to()));
            }
        };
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
        for (index, column) in columns.iter().enumerate() {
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
    format!("message is not valid JSON: {} at byte {}", error.error_type, error.index)
}

#[cold]
fn problem(offset: Offset, column: Option<usize>, message: &str, payload: &[u8]) -> Problem {
    let kind = if column.is_some() { ProblemKind::Field } else { ProblemKind::Message };
    Problem {
        offset,
        kind,
        column,
        message: excerpt(message.as_bytes()),
        payload: excerpt(payload),
    }
}

/// The start of `bytes`, as a text value.
fn excerpt(bytes: &[u8]) -> String {
    let kept = &bytes[..bytes.len().min(EXCERPT_BYTES)];
    let text = String::from_utf8_lossy(kept).replace('\0', "\u{fffd}");
    if kept.len() < bytes.len() { text + "..." } else { text }
}
