//! The columns of JSON messages that come with no schema: chosen from a sample, and then fixed.
//!
//! A column gets the narrowest type that holds every sampled value exactly, so choosing loses
//! nothing of the sample. The names that it had are kept with the definition, which tells a field
//! that appears later from one that was left out on purpose.

mod kinds;
mod later;
mod survey;

use jiter::{Jiter, JiterError};
use serde::{Deserialize, Serialize};

pub(super) use self::later::{Watchable, Watching};
pub(crate) use self::survey::Survey;
use super::changes::Envelope;
use super::input::{Changes, Encoding, InputFormat};
use super::schema::column_name;

/// How many members of one object are looked at.
const MAX_MEMBERS: usize = 4096;

/// What a definition keeps of the sample from which its columns were chosen.
#[derive(Serialize, Deserialize)]
pub(super) struct Sampled {
    /// The names of all its fields.
    pub fields: Vec<String>,
    /// The columns that it made dates or timestamps, to which a later value is not cut down.
    pub times: Vec<String>,
}

impl InputFormat {
    /// An empty survey of its messages, if they are JSON.
    pub fn survey(&self) -> Option<Survey> {
        let times = self.sampled.as_ref().map(|it| it.times.clone()).unwrap_or_default();
        Some(Survey::new(self.unwrapper()?, times))
    }

    fn unwrapper(&self) -> Option<Unwrapper> {
        let changes = match self.encoding {
            Encoding::Json => None,
            Encoding::Changes(Changes::Upsert) if Envelope::is_declared(&self.columns) => None,
            Encoding::Changes(changes) => Some(changes),
            Encoding::Csv { .. } | Encoding::Bytes | Encoding::Schema(_) => return None,
        };
        Some(Unwrapper { changes, envelope: Envelope::new() })
    }

    /// Whether the sample from which the columns were chosen had a field of this name.
    pub(super) fn was_sampled(&self, name: &str) -> bool {
        self.sampled.iter().flat_map(|it| &it.fields).any(|own| own.eq_ignore_ascii_case(name))
    }
}

/// Finds the rows in a message, as its decoder does.
struct Unwrapper {
    changes: Option<Changes>,
    envelope: Envelope,
}

/// The JSON of a message's parts. One that it lacks is empty.
#[derive(Default)]
struct Content<'a> {
    rows: [&'a str; 2],
    /// That of a change event.
    schema: &'a str,
}

impl Unwrapper {
    fn content<'a>(&mut self, json: &'a str) -> Result<Content<'a>, String> {
        let row = match self.changes {
            None => json,
            Some(Changes::Upsert) => self.envelope.content(json).unwrap_or(json),
            Some(Changes::Debezium { .. }) => {
                return Ok(self.envelope.event(json)?.map_or_else(Content::default, |event| {
                    let object = |row: &'a str| if row.starts_with('{') { row } else { "" };
                    Content { rows: [event.after, event.before].map(object), schema: event.schema }
                }));
            }
        };
        Ok(Content { rows: [row, ""], schema: "" })
    }
}

/// The names and values of an object's members, up to its first fault.
fn members(json: &str) -> Vec<(String, &str)> {
    let (mut found, mut jiter) = (Vec::new(), Jiter::new(json.as_bytes()));
    let mut read = || -> Result<(), JiterError> {
        let mut next = jiter.next_object()?.map(str::to_owned);
        while let Some(name) = next.filter(|_| found.len() < MAX_MEMBERS) {
            let (peek, start) = (jiter.peek()?, jiter.current_index());
            jiter.known_skip(peek)?;
            found.push((name, &json[start..jiter.current_index()]));
            next = jiter.next_key()?.map(str::to_owned);
        }
        Ok(())
    };
    // Saying what is wrong with it is the decoder's job.
    let _ = read();
    found
}

/// Whether a column can have this name, and so take the field.
fn is_usable(name: &str) -> bool {
    let is_reserved = name == "_row_id" || name.starts_with("_rw_kafka_");
    !name.is_empty() && !name.contains('\0') && column_name(name) == name && !is_reserved
}
