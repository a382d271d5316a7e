//! What a sample of messages says about a source's definition, as warnings that name the fix.
//!
//! The sample goes through the real decoder, so a warning is never about something that would work.

use std::collections::BTreeSet;

use freshet_types::DataType;
use jiter::{Jiter, JiterError, Peek};

use super::input::{Encoding, InputFormat, message_text};
use crate::options::nearest;
use crate::{Chunk, Problem};

/// How many of the sample's member names are kept, and how long they may be.
const MAX_NAMES: usize = 4096;
const MAX_NAME_BYTES: usize = 256;

type Message = Option<Vec<u8>>;

impl InputFormat {
    /// A warning if messages are skipped, and one for each column that stays or becomes NULL.
    pub fn review(&self, messages: &[Message]) -> Vec<String> {
        let (total, problems) = (messages.len(), self.problems(messages, &[]));
        let of = |column| {
            let mut matching = problems.iter().filter(move |problem| problem.column == column);
            matching.next().map(|first| (matching.count() + 1, &first.message))
        };
        let mut warnings = Vec::new();
        if let Some((count, cause)) = of(None) {
            warnings.push(format!("{count} of {total} sampled messages would be skipped: {cause}"));
        }
        let names = matches!(self.encoding, Encoding::Json(_)).then(|| Names::of(messages));
        for (index, column) in self.columns.iter().enumerate() {
            let name = &column.name;
            if let Some((count, message)) = of(Some(index)) {
                let cause =
                    message.strip_prefix(&format!("column \"{name}\": ")).unwrap_or(message);
                let fix = self.fix(index, cause, messages);
                let cause = cause.trim_end_matches('.');
                warnings.push(format!(
                    "column \"{name}\" would be NULL in {count} of {total} sampled messages: \
                     {cause}.{fix}"
                ));
            } else if let Some(names) = names.as_ref().filter(|names| names.lack(name)) {
                let advice = names.advice(name, self);
                warnings.push(format!(
                    "column \"{name}\" matches no field in the sampled messages.{advice}"
                ));
            }
        }
        warnings
    }

    fn problems(&self, messages: &[Message], used: &[bool]) -> Vec<Problem> {
        let (mut decoder, mut chunk) = (self.decoder(used), Chunk::default());
        for message in messages {
            decoder.decode(0, message.as_deref(), &mut chunk);
            chunk.rows.truncate(0);
        }
        chunk.problems
    }

    /// Names the first likely type under which all of the column's sampled values convert.
    fn fix(&self, index: usize, cause: &str, messages: &[Message]) -> String {
        use DataType::{Bool, Date, Int8, Jsonb, Numeric, Time, Timestamp, Timestamptz, Varchar};
        if cause.contains("datestyle") {
            return String::new();
        }
        let is_nested = ["a JSON object", "a JSON array"].iter().any(|kind| cause.contains(kind));
        let candidates = match self.columns[index].data_type {
            _ if is_nested => vec![Jsonb],
            DataType::Array(_) | DataType::Struct(_) => vec![Jsonb, Varchar],
            Date | Time | Timestamp | Timestamptz => vec![Timestamptz, Varchar],
            Varchar | DataType::Text | DataType::Char => vec![Varchar],
            _ => vec![Int8, Numeric, Bool, Timestamptz, Varchar],
        };
        let used: Vec<bool> = (0..self.columns.len()).map(|other| other == index).collect();
        let mut trial = self.clone();
        trial.columns[index].modifier = None;
        let fitting = candidates.into_iter().find(|candidate| {
            trial.columns[index].data_type = candidate.clone();
            trial.problems(messages, &used).iter().all(|problem| problem.column.is_none())
        });
        fitting.map_or_else(String::new, |found| format!(" Type {found} takes every value."))
    }
}

/// The names of the members in a sample of JSON messages.
#[derive(Default)]
struct Names {
    top: BTreeSet<String>,
    /// Those one level down, each after its parent's.
    nested: BTreeSet<(String, String)>,
}

impl Names {
    fn of(messages: &[Message]) -> Names {
        let mut names = Names::default();
        for json in messages.iter().filter_map(|message| message_text(message.as_deref()).ok()) {
            // The decoder has reported what is not an object.
            let _ = names.add(&mut Jiter::new(json.as_bytes()), None);
        }
        names
    }

    fn add(&mut self, jiter: &mut Jiter<'_>, parent: Option<&str>) -> Result<(), JiterError> {
        let mut next = jiter.next_object()?.map(str::to_owned);
        while let Some(name) = next {
            match jiter.peek()? {
                Peek::Object if parent.is_none() && name.len() <= MAX_NAME_BYTES => {
                    self.add(jiter, Some(&name))?;
                }
                other => jiter.known_skip(other)?,
            }
            match parent {
                _ if name.len() > MAX_NAME_BYTES => false,
                None => self.top.len() < MAX_NAMES && self.top.insert(name),
                Some(parent) => {
                    self.nested.len() < MAX_NAMES && self.nested.insert((parent.to_owned(), name))
                }
            };
            next = jiter.next_key()?.map(str::to_owned);
        }
        Ok(())
    }

    /// Whether it is certain that no member fills the column.
    fn lack(&self, column: &str) -> bool {
        (1..MAX_NAMES).contains(&self.top.len())
            && !self.top.iter().any(|name| name.eq_ignore_ascii_case(column))
    }

    fn advice(&self, column: &str, format: &InputFormat) -> String {
        const LISTED: usize = 8;
        let is_taken =
            |name: &str| format.columns.iter().any(|c| c.name.eq_ignore_ascii_case(name));
        let free: Vec<&str> = self.top.iter().map(|n| &**n).filter(|n| !is_taken(n)).collect();
        let (wanted, folded) = (fold(column), Vec::from_iter(free.iter().map(|name| fold(name))));
        let position = |found: &str| folded.iter().position(|name| name == found);
        let close = position(&wanted)
            .or_else(|| position(nearest(&wanted, folded.iter().map(String::as_str))?));
        if let Some(close) = close {
            return format!(" Perhaps you meant \"{}\".", free[close]);
        }
        if let Some((parent, name)) = self.nested.iter().find(|(_, name)| fold(name) == wanted) {
            return format!(
                " There is \"{name}\" inside \"{parent}\": declare \"{parent}\" as a struct or as \
                 jsonb."
            );
        }
        if free.is_empty() {
            return String::new();
        }
        let more = if free.len() > LISTED { " and more" } else { "" };
        format!(" No column takes \"{}\"{more}.", free[..free.len().min(LISTED)].join("\", \""))
    }
}

/// A name without what differs between `user_id`, `userId` and `User-ID`.
fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
