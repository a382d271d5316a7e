//! Reads of another node's store, as of a snapshot's epoch.
//!
//! Each is answered whole and leaves nothing behind, so a scan is a series of them. A row's lists
//! are on the row's node, which joins up those that the reader wants.

use std::ops::Bound;

use freshet_storage::{Epoch, Snapshot as Version, Space};
use freshet_types::{Batch, Result};
use serde::{Deserialize, Serialize};

use super::Lease;
use super::line::out_of_turn;
use super::protocol::SpaceName;
use super::requests::Question;
use super::wire::{Bytes, Rows};
use crate::dataflow::AllWork;
use crate::operators::lists::ListReader;
use crate::state::layout::{self, OrSqlError};

/// An answer stops growing at this size.
pub const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub enum Read {
    /// About so many bytes of entries. `lists` are the columns to join up, if they are rows.
    Scan { space: SpaceName, lists: Vec<usize>, from: Bound<Vec<u8>>, bytes: usize },
    /// The rows of as many of the keys as fit in an answer, and at least of the first.
    Get { space: SpaceName, lists: Vec<usize>, keys: Rows },
}

#[derive(Serialize, Deserialize)]
pub enum Found {
    Nothing,
    /// Keys and values by turns, and whether they are the last.
    Entries(Rows, bool),
    /// A value for each key, of weight 0 where there is none.
    Values(Rows),
    /// Part of a backup, and how many keys it has.
    Records(Bytes, u64),
    /// A request has had its effect by this epoch.
    Committed(Epoch),
    Work(AllWork),
}

impl Read {
    pub fn run(&self, version: &Version) -> Result<Found> {
        Ok(match self {
            Read::Scan { space, lists, from, bytes } => {
                let (entries, is_last) = scan(version, (*space).into(), lists, from, *bytes)?;
                Found::Entries(Rows::pack(&entries), is_last)
            }
            Read::Get { space, lists, keys } => {
                Found::Values(Rows::pack(&get(version, (*space).into(), lists, &keys.unpack())?))
            }
        })
    }
}

/// As [`Read::Scan`].
pub fn scan(
    version: &Version,
    space: Space,
    lists: &[usize],
    from: &Bound<Vec<u8>>,
    bytes: usize,
) -> Result<(Batch, bool)> {
    let mut cursor = version.scan(space, from.as_ref().map(Vec::as_slice));
    let (mut entries, mut reader) = (Batch::new(), ListReader::default());
    while entries.size_bytes() < bytes {
        let Some((key, value)) = cursor.advance().or_sql_error()? else {
            return Ok((entries, true));
        };
        entries.push(key, 1);
        push_value(&mut entries, value, lists, version, &mut reader)?;
    }
    Ok((entries, false))
}

fn get(version: &Version, space: Space, lists: &[usize], keys: &Batch) -> Result<Batch> {
    let (mut values, mut reader, mut stored) = (Batch::new(), ListReader::default(), Vec::new());
    for (key, _) in keys.iter() {
        stored.clear();
        match version.get(space, key, &mut stored).or_sql_error()? {
            true => push_value(&mut values, &stored, lists, version, &mut reader)?,
            false => values.push(&[], 0),
        }
        if values.size_bytes() >= MAX_ANSWER_BYTES {
            break;
        }
    }
    Ok(values)
}

fn push_value(
    values: &mut Batch,
    value: &[u8],
    lists: &[usize],
    version: &Version,
    reader: &mut ListReader,
) -> Result<()> {
    if lists.is_empty() {
        values.push(value, 1);
        return Ok(());
    }
    let (stamp, row) = layout::split_row(value);
    values.try_push_with(1, |out| {
        stamp.put(out);
        reader.resolve_row(row, lists, [version; 2], out)
    })
}

impl Lease {
    pub(super) fn read(&self, node: usize, read: Read) -> Result<Found> {
        self.check()?;
        let (epoch, term) = (self.epoch, self.membership.term);
        self.node.ask(node, &Question::Read { epoch, term, read })
    }

    /// As [`Read::Get`].
    pub fn get(&self, node: usize, space: Space, lists: &[usize], keys: &Batch) -> Result<Batch> {
        let read = Read::Get { space: space.into(), lists: lists.to_vec(), keys: Rows::pack(keys) };
        let Found::Values(values) = self.read(node, read)? else { return Err(out_of_turn()) };
        Ok(values.unpack())
    }
}
