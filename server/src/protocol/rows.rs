//! Result rows, encoded straight from their batch into the socket's buffer.
//!
//! One batch is held at a time, and the next is asked for only when the socket has taken this one.

use std::time::Instant;

use freshet_database::{Origin, Rows, Session};
use freshet_types::text::{self, Style};
use freshet_types::{Field, Result, binary, error, row};
use pgwire::messages::data::{FieldDescription, MESSAGE_TYPE_BYTE_DATA_ROW, RowDescription};

use super::Failure;
use super::formats::Formats;
use super::wire::Wire;

const NULL_LENGTH: i32 = -1;

/// Sends all of `rows`, and tells how many they were.
pub fn send(
    wire: &mut Wire<'_>,
    rows: &mut Rows,
    formats: &Formats,
    style: &Style,
) -> Result<u64, Failure> {
    let mut sent = 0;
    while let Some(batch) = rows.next_batch()? {
        wire.transport().set_deadline(Some(Instant::now() + Session::MAX_IDLE_WITH_SNAPSHOT));
        let outcome = batch.iter().try_for_each(|(row, _)| {
            wire.send_with(|out| write_row(out, row, rows.fields(), formats, style))
        });
        wire.transport().set_deadline(None);
        outcome?;
        sent += batch.len() as u64;
    }
    Ok(sent)
}

pub fn description(fields: &[Field], origins: &[Origin], formats: &Formats) -> RowDescription {
    let describe = |(index, Field { name, data_type }): (usize, &Field)| {
        let (oid, size, format) = (data_type.oid(), data_type.size(), formats.code(index));
        let Origin { relation, column, modifier } = origins.get(index).copied().unwrap_or_default();
        FieldDescription::new(name.clone(), relation as i32, column, oid, size, modifier, format)
    };
    RowDescription::new(fields.iter().enumerate().map(describe).collect())
}

pub fn write_row(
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
