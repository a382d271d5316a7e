//! What a sample of messages says about a source's definition, as warnings that name the fix.
//!
//! The sample goes through the real decoder, so a warning is never about something that would work.

use std::collections::BTreeMap;

use freshet_types::DataType;
use jiter::{Jiter, JiterError, Peek};

use super::changes::Envelope;
use super::input::{Changes, Encoding, InputFormat, message_text};
use super::message::Sample;
use crate::options::nearest;
use crate::{Chunk, Problem, ProblemKind};

/// How many of the sample's member names are kept, how long they may be, and how deep they may lie.
const MAX_NAMES: usize = 4096;
const MAX_NAME_BYTES: usize = 256;
const MAX_DEPTH: usize = 16;

impl InputFormat {
    /// A warning if messages are skipped, and one for each column that stays or becomes NULL.
    pub fn review(&self, messages: &[Sample]) -> Vec<String> {
        let (total, problems) = (messages.len(), self.problems(messages, &[]));
        let of = |kind, column| {
            let mut matching =
                problems.iter().filter(move |p| (p.kind, p.column) == (kind, column));
            matching.next().map(|first| (matching.count() + 1, &first.message))
        };
        let mut warnings = Vec::new();
        if let Some((count, cause)) = of(ProblemKind::Message, None) {
            warnings.push(format!("{count} of {total} sampled messages would be skipped: {cause}"));
        }
        if let Some((count, cause)) = of(ProblemKind::Field, None) {
            warnings.push(format!("in {count} of {total} sampled messages {cause}"));
        }
        if let Encoding::Schema(format) = &self.encoding {
            warnings.extend(format.unmatched(&self.columns));
        }
        let names = self.names(messages);
        let fields = self.columns.iter().enumerate().filter(|(_, column)| column.part.is_none());
        let taken: Vec<&str> = fields.clone().map(|(_, column)| &*column.name).collect();
        for (index, column) in fields {
            let name = &column.name;
            if let Some((count, message)) = of(ProblemKind::Field, Some(index)) {
                let cause =
                    message.strip_prefix(&format!("column \"{name}\": ")).unwrap_or(message);
                let fix = self.fix(index, cause, messages);
                let cause = cause.trim_end_matches('.');
                warnings.push(format!(
                    "column \"{name}\" would be NULL in {count} of {total} sampled messages: \
                     {cause}.{fix}"
                ));
            } else if !column.is_key && !self.was_sampled(name) {
                let subject = format!("column \"{name}\"");
                names.check(&subject, name, &column.data_type, &taken, &mut warnings);
            }
        }
        warnings
    }

    fn problems(&self, messages: &[Sample], used: &[bool]) -> Vec<Problem> {
        let (mut decoder, mut chunk) = (self.decoder(used), Chunk::default());
        for message in messages.iter().map(|sample| sample.at(0)) {
            if decoder.prepare(&message).is_err() {
                break;
            }
            decoder.decode(&message, &mut chunk);
            chunk.rows.truncate(0);
        }
        chunk.problems
    }

    /// Names the first likely type under which all of the column's sampled values convert.
    fn fix(&self, index: usize, cause: &str, messages: &[Sample]) -> String {
        use DataType::{Bool, Date, Int8, Jsonb, Numeric, Time, Timestamp, Timestamptz, Varchar};
        // These name their own fix.
        if ["datestyle", "Kafka Connect", "Debezium"].iter().any(|word| cause.contains(word)) {
            return String::new();
        }
        let is_nested =
            ["a JSON object", "a JSON array", "Avro type", "convert message", "repeated"]
                .iter()
                .any(|kind| cause.contains(kind));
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

    /// The names in the sample's rows. There are none if they are not JSON, or are too many.
    fn names(&self, messages: &[Sample]) -> Names {
        let (mut names, mut room, mut envelope) = (Names::default(), MAX_NAMES, Envelope::new());
        for json in messages.iter().filter_map(|m| message_text(m.payload.as_deref()).ok()) {
            let row = match self.encoding {
                Encoding::Changes(Changes::Upsert) if !Envelope::is_declared(&self.columns) => {
                    envelope.content(json).unwrap_or(json)
                }
                Encoding::Json | Encoding::Changes(Changes::Upsert) => json,
                Encoding::Changes(Changes::Debezium { .. }) => {
                    envelope.event(json).ok().flatten().map_or("", |event| event.after)
                }
                Encoding::Csv { .. } | Encoding::Bytes | Encoding::Schema(_) => "",
            };
            // The decoder has reported what is not an object.
            if row.trim_start().starts_with('{') {
                let _ = names.add(&mut Jiter::new(row.as_bytes()), MAX_DEPTH, &mut room);
            }
        }
        if room == 0 { Names::default() } else { names }
    }
}

/// The names of the members of some JSON objects, each with the names in its own values. An array
/// has those of its elements.
#[derive(Default)]
struct Names(BTreeMap<String, Names>);

impl Names {
    fn add(
        &mut self,
        jiter: &mut Jiter<'_>,
        depth: usize,
        room: &mut usize,
    ) -> Result<(), JiterError> {
        match jiter.peek()? {
            Peek::Object if depth > 0 => {
                let mut next = jiter.next_object()?.map(str::to_owned);
                while let Some(name) = next {
                    let is_new = !self.0.contains_key(&name);
                    if name.len() > MAX_NAME_BYTES || is_new && *room == 0 {
                        jiter.next_skip()?;
                    } else {
                        *room -= usize::from(is_new);
                        self.0.entry(name).or_default().add(jiter, depth - 1, room)?;
                    }
                    next = jiter.next_key()?.map(str::to_owned);
                }
            }
            Peek::Array if depth > 0 => {
                let mut next = jiter.next_array()?;
                while next.is_some() {
                    self.add(jiter, depth - 1, room)?;
                    next = jiter.array_step()?;
                }
            }
            other => jiter.known_skip(other)?,
        }
        Ok(())
    }

    /// Warns if no member fills the column or struct field `name`, or one of the fields within it.
    /// `taken` are its name and those of its siblings.
    fn check(
        &self,
        subject: &str,
        name: &str,
        data_type: &DataType,
        taken: &[&str],
        warnings: &mut Vec<String>,
    ) {
        let any_case = || self.0.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        match self.0.get_key_value(name).or_else(any_case) {
            None if self.0.is_empty() => {}
            None => {
                let advice = self.advice(name, taken);
                warnings
                    .push(format!("{subject} matches no field in the sampled messages.{advice}"));
            }
            Some((_, inner)) => {
                let fields = data_type.innermost().fields().unwrap_or_default();
                let taken: Vec<&str> = fields.iter().map(|field| &*field.name).collect();
                for field in fields {
                    let subject = format!("member \"{}\" of {subject}", field.name);
                    inner.check(&subject, &field.name, &field.data_type, &taken, warnings);
                }
            }
        }
    }

    fn advice(&self, column: &str, taken: &[&str]) -> String {
        const LISTED: usize = 8;
        let is_taken = |name: &str| taken.iter().any(|own| own.eq_ignore_ascii_case(name));
        let free: Vec<&str> = self.0.keys().map(|n| &**n).filter(|n| !is_taken(n)).collect();
        let (wanted, folded) = (fold(column), Vec::from_iter(free.iter().map(|name| fold(name))));
        let position = |found: &str| folded.iter().position(|name| name == found);
        let close = position(&wanted)
            .or_else(|| position(nearest(&wanted, folded.iter().map(String::as_str))?));
        if let Some(close) = close {
            return format!(" Perhaps you meant \"{}\".", free[close]);
        }
        let event = self.0.get("payload").unwrap_or(self);
        if ["op", "after"].iter().all(|name| event.0.contains_key(*name)) {
            return " They look like change events: use a table with FORMAT DEBEZIUM.".to_owned();
        }
        let mut nested =
            self.0.iter().flat_map(|(own, in_it)| in_it.0.keys().map(move |n| (own, n)));
        if let Some((parent, name)) = nested.find(|(_, name)| fold(name) == wanted) {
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
