//! From a JSON message to a row.
//!
//! One pass checks the whole message and notes where each used column's value lies; then those
//! values are converted, in column order, straight into the batch. A fault found by the pass costs
//! the message, and one found by a conversion costs the field. Neither step allocates.

use super::convert::Rules;
use super::members::Members;
use crate::Chunk;
use crate::format::infer::Watchable;
use crate::format::input::{Decoder, InputColumn, message_text};
use crate::format::message::Message;
use crate::format::rows::{RowWriter, decode_into};

pub(in crate::format) struct JsonDecoder {
    members: Members,
    rows: RowWriter,
}

impl JsonDecoder {
    pub fn new(columns: Vec<InputColumn>, rules: &Rules) -> JsonDecoder {
        let names = columns.iter().map(|column| column.is_used_field().then_some(&*column.name));
        JsonDecoder { members: Members::new(names), rows: RowWriter::new(columns, rules) }
    }
}

impl Watchable for JsonDecoder {
    fn members(&mut self) -> &mut Members {
        &mut self.members
    }
}

impl Decoder for JsonDecoder {
    fn decode(&mut self, message: &Message<'_>, chunk: &mut Chunk) -> usize {
        decode_into(message, chunk, |output| {
            let json = message_text(message.payload)?;
            self.members.scan(json)?;
            self.rows.converter.start(self.members.may_have_escapes());
            self.rows.insert(output, &[], |converter, index, data_type, out| {
                converter.push(self.members.get(json, index), data_type, out)
            });
            Ok(())
        })
    }
}
