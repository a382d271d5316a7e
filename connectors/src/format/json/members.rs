//! Finds the values of some names in a JSON object, in one pass that checks all of it and does not
//! allocate.
//!
//! A producer writes its messages alike. So each is first read on the guess that all between its
//! values is spelt as in the last, which then needs no parsing. If the guess fails, or anything is
//! amiss, the general parser reads it from the start.

use std::collections::HashSet;
use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, Peek};

use super::skip::skip_value;

/// How many members of a message are remembered, and how long their names may be.
const REMEMBERED_MEMBERS: usize = 1024;
const REMEMBERED_NAME_BYTES: usize = 256;
const REMEMBERED_BETWEEN_BYTES: usize = 64 << 10;
/// How many different names are noticed.
const WATCHED_NAMES: usize = 4096;

#[derive(Default)]
pub(in crate::format) struct Members {
    columns: Vec<Column>,
    /// The members of the last message, in order. The next one most likely has the same.
    members: Vec<Member>,
    /// What lay before each value of that message, end to end, and then what came after the last.
    between: Vec<u8>,
    /// Where each of the former ends. Empty if that message is not to be followed.
    between_ends: Vec<usize>,
    may_have_escapes: bool,
    watch: Option<Watch>,
}

/// The names that have been met in valid messages, as they were spelt.
#[derive(Default)]
struct Watch {
    met: HashSet<Box<[u8]>>,
    /// Those that no message had before the current one.
    new: Vec<Box<[u8]>>,
}

impl Watch {
    #[cold]
    fn meet(&mut self, name: &[u8]) {
        let name = &name[..name.len().min(REMEMBERED_NAME_BYTES)];
        if self.met.len() + self.new.len() < WATCHED_NAMES && !self.met.contains(name) {
            self.new.push(name.into());
        }
    }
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
        Members { columns: names.into_iter().map(column).collect(), ..Members::default() }
    }

    /// Notes where each value lies, or says why `json` is not an object.
    #[inline]
    pub fn scan(&mut self, json: &str) -> Result<(), String> {
        if self.follow(json.as_bytes()).is_some() {
            return Ok(());
        }
        self.find(json.as_bytes()).map_err(|error| {
            self.between_ends.clear();
            if let Some(watch) = self.watch.as_mut().filter(|watch| !watch.new.is_empty()) {
                // They are to be met again, in a message that counts.
                watch.new.clear();
                self.members.clear();
            }
            describe(json, error)
        })
    }

    /// Has it note the names that it meets. That takes nothing from messages that are alike.
    pub fn watch_names(&mut self) {
        self.watch = Some(Watch::default());
    }

    /// Whether it has met a name for the first time since the last call.
    #[inline]
    pub fn take_has_new_name(&mut self) -> bool {
        let Some(watch) = self.watch.as_mut().filter(|watch| !watch.new.is_empty()) else {
            return false;
        };
        watch.met.extend(watch.new.drain(..));
        true
    }

    /// False if no value of the message that was scanned last has a backslash.
    #[inline]
    pub fn may_have_escapes(&self) -> bool {
        self.may_have_escapes
    }

    /// The value of the name at `index` in `json`, which was scanned last. Empty if it has none.
    #[inline]
    pub fn get<'a>(&self, json: &'a str, index: usize) -> &'a str {
        &json[self.columns[index].value.clone()]
    }

    /// Reads a message that differs from the last only in its values.
    #[inline]
    fn follow(&mut self, json: &[u8]) -> Option<()> {
        self.between_ends.first()?;
        self.columns.iter_mut().for_each(|column| column.value = 0..0);
        self.may_have_escapes = false;
        let (mut at, mut from) = (0, 0);
        for (member, &to) in self.members.iter().zip(&self.between_ends) {
            let start = at + (to - from);
            is_same(json.get(at..start)?, &self.between[from..to]).then_some(())?;
            (at, from) = (skip_value(json, start, &mut self.may_have_escapes)?, to);
            member.fill(&mut self.columns, start..at);
        }
        is_same(&json[at..], &self.between[from..]).then_some(())
    }

    fn find(&mut self, json: &[u8]) -> Result<(), JiterError> {
        self.columns.iter_mut().for_each(|column| column.value = 0..0);
        self.may_have_escapes = json.contains(&b'\\');
        self.between.clear();
        self.between_ends.clear();
        let mut jiter = Jiter::new(json);
        let (mut position, mut end, mut is_remembered) = (0, 0, true);
        let mut next = jiter.next_object_bytes()?;
        while let Some(name) = next {
            if position == self.members.len() {
                self.members.push(Member::default());
            }
            if self.members[position].name != name || name.is_empty() {
                self.members[position].resolve(name, &self.columns);
                self.watch.iter_mut().for_each(|watch| watch.meet(name));
            }
            let peek = jiter.peek()?;
            let start = jiter.current_index();
            jiter.known_skip(peek)?;
            is_remembered = is_remembered && self.remember(&json[end..start]);
            end = jiter.current_index();
            self.members[position].fill(&mut self.columns, start..end);
            position = (position + 1).min(REMEMBERED_MEMBERS);
            next = jiter.next_key_bytes()?;
        }
        jiter.finish()?;
        let is_remembered = is_remembered && self.remember(&json[end..]);
        self.between_ends.truncate(if is_remembered { position } else { 0 });
        Ok(())
    }

    /// Adds to `between`, if there is room.
    fn remember(&mut self, bytes: &[u8]) -> bool {
        let fits = self.between_ends.len() < REMEMBERED_MEMBERS
            && self.between.len() + bytes.len() <= REMEMBERED_BETWEEN_BYTES;
        if fits {
            self.between.extend_from_slice(bytes);
            self.between_ends.push(self.between.len());
        }
        fits
    }
}

/// Equality, without a call for the lengths that most names have.
#[inline]
fn is_same(left: &[u8], right: &[u8]) -> bool {
    fn has_same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<N>() == right.first_chunk()
            && left.last_chunk::<N>() == right.last_chunk()
    }
    left.len() == right.len()
        && match left.len() {
            1 => left[0] == right[0],
            4..8 => has_same_ends::<4>(left, right),
            8..16 => has_same_ends::<8>(left, right),
            16..=32 => has_same_ends::<16>(left, right),
            _ => left == right,
        }
}

impl Member {
    #[inline]
    fn fill(&self, columns: &mut [Column], found: Range<usize>) {
        for &(column, is_exact) in &self.columns {
            // As in jsonb, the last of a repeated name counts. Another case is a last resort.
            let value = &mut columns[column].value;
            if is_exact || value.end == 0 {
                *value = found.clone();
            }
        }
    }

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
