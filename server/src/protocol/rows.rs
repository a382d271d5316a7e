//! Result rows, encoded straight from their batch into the socket's buffer.
//!
//! One batch is held at a time, and the next is asked for only when the socket has taken this one.

use freshet_database::Rows;
use freshet_types::text::{self, Style};
use freshet_types::{Batch, Field, Result, binary, error, row};
use pgwire::messages::data::{FieldDescription, MESSAGE_TYPE_BYTE_DATA_ROW, RowDescription};

use super::Failure;
use super::formats::Formats;
use super::wire::Wire;

const NULL_LENGTH: i32 = -1;
const NO_TYPE_MODIFIER: i32 = -1;

/// A result that can be sent in instalments.
pub struct Cursor {
    rows: Rows,
    /// `None` once the rows have ended.
    batch: Option<Batch>,
    /// The first row of `batch` that has not been sent.
    next: usize,
}

impl Cursor {
    pub fn new(rows: Rows) -> Cursor {
        Cursor { rows, batch: Some(Batch::new()), next: 0 }
    }

    /// Sends up to `limit` rows, and tells how many.
    pub fn send(
        &mut self,
        wire: &mut Wire<'_>,
        formats: &Formats,
        style: &Style,
        limit: u64,
    ) -> Result<u64, Failure> {
        let mut sent = 0;
        while sent < limit
            && let Some(batch) = &self.batch
        {
            if self.next == batch.len() {
                (self.batch, self.next) = (self.rows.next_batch()?, 0);
                continue;
            }
            let (row, _) = batch.get(self.next);
            wire.send_with(|out| write_row(out, row, self.rows.fields(), formats, style))?;
            self.next += 1;
            sent += 1;
        }
        Ok(sent)
    }

    pub fn tag(&self, sent: u64) -> String {
        self.rows.tag(sent)
    }
}

pub fn description(fields: &[Field], formats: &Formats) -> RowDescription {
    let describe = |(index, Field { name, data_type }): (usize, &Field)| {
        let (oid, size, format) = (data_type.oid(), data_type.size(), formats.code(index));
        FieldDescription::new(name.clone(), 0, 0, oid, size, NO_TYPE_MODIFIER, format)
    };
    RowDescription::new(fields.iter().enumerate().map(describe).collect())
}

fn write_row(
    out: &mut Vec<u8>,
    row: &[u8],
    fields: &[Field],
    formats: &Formats,
    style: &Style,
) -> Result<()> {
    out.push(MESSAGE_TYPE_BYTE_DATA_ROW);
    let message = reserve_length(out);
    out.extend((fields.len() as u16).to_be_bytes());
    for (index, (field, datum)) in fields.iter().zip(row::datums(row)).enumerate() {
        if datum.is_null() {
            out.extend(NULL_LENGTH.to_be_bytes());
            continue;
        }
        let value = reserve_length(out);
        if formats.is_binary(index) {
            binary::write(out, &field.data_type, datum)?;
        } else {
            text::try_write(out, datum, style)?;
        }
        // A value's length leaves itself out, and a message's counts itself.
        fill_length(out, value, value + 4)?;
    }
    fill_length(out, message, message)
}

#[inline]
fn reserve_length(out: &mut Vec<u8>) -> usize {
    out.extend([0; 4]);
    out.len() - 4
}

#[inline]
fn fill_length(out: &mut [u8], at: usize, counted_from: usize) -> Result<()> {
    let length = i32::try_from(out.len() - counted_from).map_err(|_| {
        error!(ProgramLimitExceeded, "row is too large to send").with_detail("The limit is 2 GiB.")
    })?;
    out[at..at + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}
