//! Finds the values of some names in a JSON object, in one pass that checks all of it and does not
//! allocate.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, Peek};

/// How many members of a message are remembered, and how long their names may be.
const REMEMBERED_MEMBERS: usize = 1024;
const REMEMBERED_NAME_BYTES: usize = 256;

pub(in crate::format) struct Members {
    columns: Vec<Column>,
    /// The members of the last message, in order. The next one most likely has the same.
    members: Vec<Member>,
}

struct Column {
    /// `None` if it is not looked for.
    name: Option<String>,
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

impl Members {
    pub fn new<'a>(names: impl IntoIterator<Item = Option<&'a str>>) -> Members {
        let column = |name: Option<&str>| Column { name: name.map(str::to_owned), value: 0..0 };
        Members { columns: names.into_iter().map(column).collect(), members: Vec::new() }
    }

    /// Notes where each value lies, or says why `json` is not an object.
    #[inline]
    pub fn scan(&mut self, json: &str) -> Result<(), String> {
        self.find(json.as_bytes()).map_err(|error| describe(json, error))
    }

    /// The value of the name at `index` in `json`, which was scanned last. Empty if it has none.
    #[inline]
    pub fn get<'a>(&self, json: &'a str, index: usize) -> &'a str {
        &json[self.columns[index].value.clone()]
    }

    fn find(&mut self, json: &[u8]) -> Result<(), JiterError> {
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
            if let Some(own) = &column.name
                && own.as_bytes().eq_ignore_ascii_case(name)
            {
                self.columns.push((index, own.as_bytes() == name));
            }
        }
    }
}

/// Whether `text` is one JSON string, from quote to quote.
pub(in crate::format) fn is_json_string(text: &str) -> bool {
    let mut jiter = Jiter::new(text.as_bytes());
    text.starts_with('"') && jiter.next_skip().is_ok() && jiter.current_index() == text.len()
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
