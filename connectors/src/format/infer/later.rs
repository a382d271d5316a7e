//! Notices the fields that were not in the sample.
//!
//! A message that is spelt like the last costs one test of a flag. Only one with a name that the
//! decoder has never met is read a second time, here.

use std::collections::BTreeSet;

use freshet_types::Result;

use super::kinds::Kinds;
use super::{Unwrapper, is_usable, members};
use crate::format::input::{Changes, Decoder, InputFormat, message_text};
use crate::format::json::{Converter, Members, Rules, logical_types};
use crate::format::message::Message;
use crate::format::rows::excerpt;
use crate::{Chunk, NewField};

/// How much of a name, and of a message, is reported.
const NAME_BYTES: usize = 64;
const PAYLOAD_BYTES: usize = 1024;
/// How many fields one decoder reports. Whoever gets them keeps fewer.
const MAX_REPORTED: usize = 256;

/// A decoder of JSON.
pub(in crate::format) trait Watchable: Decoder + 'static {
    /// What finds the columns in a message's rows.
    fn members(&mut self) -> &mut Members;
}

/// A decoder that also reports each field that no column takes, once.
pub(in crate::format) struct Watching<D> {
    inner: D,
    unwrapper: Unwrapper,
    columns: Vec<String>,
    /// The names that were in the sample, or have been reported.
    known: BTreeSet<String>,
    reported: usize,
}

impl<D: Watchable> Watching<D> {
    /// `inner` as it is, unless the columns of `format` were inferred.
    pub fn if_inferred(mut inner: D, format: &InputFormat) -> Box<dyn Decoder> {
        let (Some(sampled), Some(unwrapper)) = (&format.sampled, format.unwrapper()) else {
            return Box::new(inner);
        };
        inner.members().watch_names();
        let fields = format.columns.iter().filter(|column| column.part.is_none());
        let columns = fields.map(|column| column.name.clone()).collect();
        let known = sampled.fields.iter().cloned().collect();
        Box::new(Watching { inner, unwrapper, columns, known, reported: 0 })
    }

    #[cold]
    fn report(&mut self, message: &Message<'_>, chunk: &mut Chunk) {
        let Ok(json) = message_text(message.payload) else { return };
        let Ok(content) = self.unwrapper.content(json) else { return };
        let is_debezium = matches!(self.unwrapper.changes, Some(Changes::Debezium { .. }));
        let mut converter = Converter::new(&Rules::default());
        for row in content.rows.map(members) {
            for (name, value) in &row {
                // A column takes a name in another case only if its own is not there.
                let takes = |own: &String| {
                    own == name
                        || own.eq_ignore_ascii_case(name) && row.iter().all(|(n, _)| n != own)
                };
                let shown = excerpt(name.as_bytes(), NAME_BYTES);
                if self.reported == MAX_REPORTED
                    || self.known.contains(&name[..name.ceil_char_boundary(NAME_BYTES + 1)])
                    || self.columns.iter().any(takes)
                {
                    continue;
                }
                self.known.insert(name[..name.ceil_char_boundary(NAME_BYTES + 1)].to_owned());
                self.reported += 1;
                let declared = logical_types(content.schema).remove(name);
                let guessed = || Kinds::of(value, &mut converter).data_type(is_debezium);
                chunk.new_fields.push(NewField {
                    offset: message.offset,
                    name: shown,
                    data_type: is_usable(name).then(|| declared.unwrap_or_else(guessed)),
                    payload: excerpt(json.as_bytes(), PAYLOAD_BYTES),
                });
            }
        }
    }
}

impl<D: Watchable> Decoder for Watching<D> {
    fn prepare(&mut self, message: &Message<'_>) -> Result<()> {
        self.inner.prepare(message)
    }

    fn decode(&mut self, message: &Message<'_>, chunk: &mut Chunk) -> usize {
        let bytes = self.inner.decode(message, chunk);
        if self.inner.members().take_has_new_name() {
            self.report(message, chunk);
        }
        bytes
    }
}
