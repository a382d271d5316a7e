//! Tallies the fields of sampled messages, none of which is kept, and chooses columns for them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use freshet_types::{DataType, Field, OutsideSchema, Result, error};

use super::kinds::Kinds;
use super::{Sampled, Unwrapper, is_usable, members};
use crate::format::input::{Changes, message_text};
use crate::format::json::{Converter, Members, Rules, logical_types};
use crate::format::message::Message;
use crate::format::rows::excerpt;
use crate::{Description, Offset, Partition};

/// Past so many names, they are more likely data than a schema.
const MAX_FIELDS: usize = 1000;
/// How many names a notice lists, and how much of each.
const LISTED_NAMES: usize = 16;
const SHOWN_NAME_BYTES: usize = 64;

/// The partition, the offset and the place in that message. It orders the columns, whichever
/// partition happens to be fetched first.
type Place = (Partition, Offset, usize);

pub(crate) struct Survey {
    unwrapper: Unwrapper,
    converter: Converter,
    /// By name in lower case, since a column takes a field in any case.
    groups: BTreeMap<String, Group>,
    names: usize,
    messages: usize,
    rows: usize,
    /// Why the first message that gave no row gave none.
    first_fault: Option<String>,
    /// Whether Kafka Connect has wrapped an upsert.
    has_wrapper: bool,
    /// The last schema of a change event, and the types that any has declared.
    schema: String,
    declared: BTreeMap<String, DataType>,
    /// The names in every message's key; none if they differ, or a key is no object.
    key: Option<Vec<String>>,
    /// [`Sampled::times`] of an earlier sample.
    times: Vec<String>,
}

/// The fields whose names differ only in case.
#[derive(Default)]
struct Group {
    spellings: BTreeMap<String, Tally>,
    /// How many rows had any of them, and the number of the last.
    rows: usize,
    last_row: usize,
    /// Whether one row had several, which are then different things.
    is_split: bool,
}

#[derive(Clone, Copy)]
struct Tally {
    kinds: Kinds,
    rows: usize,
    last_row: usize,
    first: Place,
}

impl Survey {
    pub(super) fn new(unwrapper: Unwrapper, times: Vec<String>) -> Survey {
        Survey {
            unwrapper,
            converter: Converter::new(&Rules::default()),
            groups: BTreeMap::new(),
            names: 0,
            messages: 0,
            rows: 0,
            first_fault: None,
            has_wrapper: false,
            schema: String::new(),
            declared: BTreeMap::new(),
            key: None,
            times,
        }
    }

    /// Whether no message has given a row.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Takes in a message, and says whether it held a row.
    pub fn add(&mut self, partition: Partition, message: &Message<'_>) -> bool {
        self.messages += 1;
        let outcome = self.add_rows(partition, message);
        if let Err(cause) = &outcome {
            self.first_fault.get_or_insert_with(|| cause.clone());
        } else if self.unwrapper.changes.is_some() {
            let names = self.key_names(message);
            let agrees = self.key.as_ref().is_none_or(|known| *known == names);
            self.key = Some(if agrees { names } else { Vec::new() });
        }
        outcome.is_ok()
    }

    fn add_rows(&mut self, partition: Partition, message: &Message<'_>) -> Result<(), String> {
        let json = message_text(message.payload)?;
        let content = self.unwrapper.content(json)?;
        if content.rows == [""; 2] {
            return Err("message is not a change event with a row".to_owned());
        }
        for row in content.rows.into_iter().filter(|row| !row.is_empty()) {
            Members::default().scan(row)?;
            self.rows += 1;
            for (index, (name, value)) in members(row).into_iter().enumerate() {
                self.add_member(&name, value, (partition, message.offset, index));
            }
        }
        self.has_wrapper |=
            self.unwrapper.changes == Some(Changes::Upsert) && content.rows[0].len() < json.len();
        if content.schema != self.schema {
            content.schema.clone_into(&mut self.schema);
            let room = MAX_FIELDS.saturating_sub(self.declared.len());
            self.declared.extend(logical_types(content.schema).into_iter().take(room));
        }
        Ok(())
    }

    fn add_member(&mut self, name: &str, value: &str, place: Place) {
        if self.names > MAX_FIELDS {
            return;
        }
        let name = if is_usable(name) { name.to_owned() } else { shown(name) };
        let group = self.groups.entry(name.to_ascii_lowercase()).or_default();
        let tally = group.spellings.entry(name).or_insert_with(|| {
            self.names += 1;
            Tally { kinds: Kinds::default(), rows: 0, last_row: 0, first: place }
        });
        tally.kinds = tally.kinds.and(Kinds::of(value, &mut self.converter));
        tally.first = tally.first.min(place);
        if std::mem::replace(&mut tally.last_row, self.rows) != self.rows {
            tally.rows += 1;
            let has_another = std::mem::replace(&mut group.last_row, self.rows) == self.rows;
            group.is_split |= has_another;
            group.rows += usize::from(!has_another);
        }
    }

    fn key_names(&mut self, message: &Message<'_>) -> Vec<String> {
        let json = message_text(message.metadata.key()).unwrap_or_default();
        let Unwrapper { changes, envelope } = &mut self.unwrapper;
        let bare = match changes {
            Some(Changes::Debezium { .. }) => envelope.key(json, false).ok().map(|(_, key)| key),
            _ => envelope.content(json),
        };
        members(bare.unwrap_or(json)).into_iter().map(|(name, _)| name).collect()
    }

    /// The columns for what was found in `topic`. A field that one of the `listed` columns takes
    /// gets that column's name.
    pub fn finish(&self, topic: &str, listed: &[String]) -> Result<Description> {
        self.check(topic)?;
        let is_debezium = matches!(self.unwrapper.changes, Some(Changes::Debezium { .. }));
        let mut found = Vec::from_iter(self.groups.values().flat_map(Group::columns));
        found.sort_by_key(|(_, tally)| tally.first);
        let (mut fields, mut caveats) = (Vec::new(), BTreeMap::<&str, Vec<&str>>::new());
        let mut times = Vec::from_iter(self.times.iter().filter(|it| listed.contains(it)).cloned());
        for (name, Tally { kinds, .. }) in found {
            // With such a column, the wrapper would be taken for the row.
            let is_wrapper_part =
                ["schema", "payload"].iter().any(|n| n.eq_ignore_ascii_case(name));
            if !is_usable(name) || self.has_wrapper && is_wrapper_part {
                let caveat = "no column can have the name, so only INCLUDE payload gives the value";
                caveats.entry(caveat).or_default().push(name);
                continue;
            }
            let group = &self.groups[&name.to_ascii_lowercase()];
            let any_case = || listed.iter().find(|own| own.eq_ignore_ascii_case(name));
            let own = listed.iter().find(|own| *own == name);
            let own = own.or_else(|| any_case().filter(|_| !group.is_split));
            let declared = self.declared.get(name).cloned();
            if own.is_none() && declared.is_none() {
                let is_merged = group.spellings.len() > 1 && !group.is_split;
                let merged = is_merged.then_some("the name was found in other cases too");
                for caveat in kinds.caveat().into_iter().chain(merged) {
                    caveats.entry(caveat).or_default().push(name);
                }
                if matches!(kinds.data_type(is_debezium), DataType::Date | DataType::Timestamp) {
                    times.push(name.to_owned());
                }
            }
            let data_type = declared.unwrap_or_else(|| kinds.data_type(is_debezium));
            fields.push(Field::new(own.map_or(name, String::as_str), data_type));
        }
        if fields.is_empty() {
            return Err(unfit(topic, "its messages have no field that a column can take")
                .with_hint(WHOLE_MESSAGES));
        }
        let plural = if self.messages == 1 { "" } else { "s" };
        let size = format!("sampled {} message{plural} of topic \"{topic}\"", self.messages);
        let caveats = caveats.iter().map(|(caveat, names)| format!("{}: {caveat}", list(names)));
        let names = self.groups.values().flat_map(|group| group.spellings.keys());
        let kept = serde_json::to_string(&Sampled { fields: names.cloned().collect(), times }).ok();
        let key = self.key_columns(&fields).unwrap_or_default();
        let columns = fields.into_iter().map(Into::into).collect();
        let notices = [size].into_iter().chain(caveats).collect();
        Ok(Description { schema: OutsideSchema { columns, key, kept }, notices })
    }

    fn check(&self, topic: &str) -> Result<()> {
        if self.names > MAX_FIELDS {
            let cause = format!("its messages have over {MAX_FIELDS} different fields");
            return Err(unfit(topic, &cause).with_hint(WHOLE_MESSAGES));
        }
        match &self.first_fault {
            _ if !self.is_empty() => Ok(()),
            None => Err(unfit(topic, "it is empty")
                .with_detail("Only committed messages are sampled.")
                .with_hint("Send it a message first, or list the columns and their types.")),
            Some(cause) => Err(unfit(topic, "no sampled message holds a row")
                .with_detail(format!("The first of {} was skipped: {cause}.", self.messages))
                .with_hint("Check FORMAT and ENCODE. ENCODE BYTES shows messages as they are.")),
        }
    }

    /// The columns that the messages' keys name, if the values have them all.
    fn key_columns(&self, fields: &[Field]) -> Option<Vec<String>> {
        let column = |name: &String| {
            let exact = fields.iter().find(|field| field.name == *name);
            let found = exact.or_else(|| fields.iter().find(|f| f.name.eq_ignore_ascii_case(name)));
            found.map(|field| field.name.clone())
        };
        self.key.iter().flatten().map(column).collect()
    }
}

const WHOLE_MESSAGES: &str = "List the columns that you need, or use INCLUDE payload for all of a \
                              message as jsonb.";

impl Group {
    /// One column under the commonest spelling, unless the group is split. Even then a column takes
    /// the others' values in a row that lacks its own.
    fn columns(&self) -> Vec<(&str, Tally)> {
        let all = self.spellings.values().fold(Kinds::default(), |all, one| all.and(one.kinds));
        let mut columns = Vec::from_iter(self.spellings.iter().map(|(name, &tally)| {
            let kinds = if tally.rows == self.rows { tally.kinds } else { all };
            (&**name, Tally { kinds, ..tally })
        }));
        if !self.is_split {
            columns.sort_by_key(|(_, tally)| (Reverse(tally.rows), tally.first));
            columns.truncate(1);
        }
        columns
    }
}

fn unfit(topic: &str, cause: &str) -> freshet_types::Error {
    error!(ObjectNotInPrerequisiteState, "cannot infer columns from topic \"{topic}\": {cause}")
}

/// A name that no column can have, in a form that is bounded and still unusable.
fn shown(name: &str) -> String {
    name[..name.ceil_char_boundary(SHOWN_NAME_BYTES + 1)].to_owned()
}

fn list(names: &[&str]) -> String {
    let quoted = |name: &&str| format!("\"{}\"", excerpt(name.as_bytes(), SHOWN_NAME_BYTES));
    let listed = Vec::from_iter(names.iter().take(LISTED_NAMES).map(quoted)).join(", ");
    match names.len() {
        1 => format!("field {listed}"),
        ..=LISTED_NAMES => format!("fields {listed}"),
        count => format!("fields {listed} and {} more", count - LISTED_NAMES),
    }
}
