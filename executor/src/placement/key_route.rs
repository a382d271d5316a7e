//! Finds, among the columns of a stored key, those by which its rows are exchanged.
//!
//! Nothing is decoded. It is enough to see where each column of a [`key`](freshet_types::key) ends.

use freshet_types::DataType;
use smallvec::SmallVec;

use super::{HASHED_BYTES, bucket};
use crate::state::layout::KEY_PREFIX_BYTES;

const NULL: u8 = 0xff;
const END: u8 = 0x00;

/// The most that a column takes whose type has a bounded size. That is an interval.
const MAX_BOUNDED_BYTES: usize = 18;

/// Some of a key's columns, in the order in which they are hashed.
pub struct KeyRoute {
    /// Those of the key's columns, up to the last that is hashed.
    types: Vec<DataType>,
    positions: Vec<usize>,
}

impl KeyRoute {
    /// `key` and `route` are columns of one row, and each of the latter is among the former.
    pub fn new<'t>(
        key: &[usize],
        route: &[usize],
        type_of: impl Fn(usize) -> &'t DataType,
    ) -> KeyRoute {
        let position = |column: &usize| key.iter().position(|other| other == column);
        // A column may be in a key twice.
        let positions: Vec<usize> = match key.starts_with(route) {
            true => (0..route.len()).collect(),
            false => route.iter().filter_map(position).collect(),
        };
        debug_assert_eq!(positions.len(), route.len());
        let read = positions.iter().max().map_or(0, |last| last + 1);
        KeyRoute { types: key[..read].iter().map(|&at| type_of(at).clone()).collect(), positions }
    }

    /// Whether all that is hashed lies in the part of a key that is stored, however long the key.
    /// It does if whatever precedes a column is hashed before it, or else is short.
    pub fn is_always_stored(&self) -> bool {
        self.positions.iter().enumerate().all(|(nth, &position)| {
            let mut skipped = (0..position).filter(|at| !self.positions[..nth].contains(at));
            HASHED_BYTES + skipped.clone().count() * MAX_BOUNDED_BYTES <= KEY_PREFIX_BYTES
                && skipped.all(|at| is_bounded(&self.types[at]))
        })
    }

    /// The bucket of a stored key, or of the start of one. `None` if it has too little to tell.
    pub fn bucket(&self, key: &[u8]) -> Option<u64> {
        let mut rest = &key[..key.len().min(KEY_PREFIX_BYTES)];
        let mut columns = SmallVec::<[&[u8]; 8]>::new();
        for data_type in &self.types {
            let Some(after) = skip(rest, data_type) else { break };
            columns.push(&rest[..rest.len() - after.len()]);
            rest = after;
        }
        let whole = columns.len();
        columns.push(rest);
        let mut hashed = SmallVec::<[u8; 64]>::new();
        for &position in &self.positions {
            hashed.extend_from_slice(columns.get(position)?);
            if hashed.len() >= HASHED_BYTES {
                break;
            } else if position == whole {
                return None;
            }
        }
        Some(bucket(&hashed))
    }
}

fn is_integer(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Bool | Int2 | Int4 | Int8 | Oid | Xid | Reg(_))
        || matches!(data_type, Date | Time | Timestamp | Timestamptz)
}

fn is_bounded(data_type: &DataType) -> bool {
    use DataType::{Float4, Float8, Interval, Uuid};
    is_integer(data_type) || matches!(data_type, Float4 | Float8 | Interval | Uuid)
}

/// What follows the first column of `key`. `None` if the key ends within it.
fn skip<'k>(key: &'k [u8], data_type: &DataType) -> Option<&'k [u8]> {
    let (&first, mut rest) = key.split_first()?;
    match data_type {
        _ if first == NULL => Some(rest),
        _ if is_integer(data_type) => skip_integer(key),
        DataType::Float4 | DataType::Float8 => rest.get(8..),
        DataType::Uuid => rest.get(16..),
        DataType::Interval => skip_integer(skip_integer(key)?),
        DataType::Numeric => skip_number(key),
        DataType::Jsonb => skip_document(key),
        DataType::Bytea => loop {
            // Each of the two least bytes is escaped by the second of them.
            match *rest.first()? {
                END => return rest.get(1..),
                byte => rest = rest.get(if byte == END + 1 { 2 } else { 1 }..)?,
            }
        },
        DataType::Array(element) => {
            while *rest.first()? != END {
                rest = skip(rest, element)?;
            }
            rest.get(1..)
        }
        DataType::Struct(fields) => {
            fields.iter().try_fold(rest, |rest, field| skip(rest, &field.data_type))?.get(1..)
        }
        // Every other type is held as text.
        _ => skip_through(rest, END),
    }
}

fn skip_through(key: &[u8], end: u8) -> Option<&[u8]> {
    key.get(key.iter().position(|&byte| byte == end)? + 1..)
}

/// The first byte gives the length, and is inverted if the value is negative.
fn skip_integer(key: &[u8]) -> Option<&[u8]> {
    let (&first, rest) = key.split_first()?;
    rest.get(usize::from(first.max(!first) & 0x7f)..)
}

/// A class and, if that has digits, the position of the point and then those digits.
fn skip_number(key: &[u8]) -> Option<&[u8]> {
    const NEGATIVE: u8 = 2;
    const POSITIVE: u8 = 4;
    match key.split_first()? {
        (&NEGATIVE, rest) => skip_through(skip_integer(rest)?, !END),
        (&POSITIVE, rest) => skip_through(skip_integer(rest)?, END),
        (_, rest) => Some(rest),
    }
}

/// Each value is a class, which for a container is followed by the number of its items.
fn skip_document(mut key: &[u8]) -> Option<&[u8]> {
    const STRING: u8 = 3;
    const NUMBER: u8 = 4;
    const ARRAY: u8 = 7;
    const OBJECT: u8 = 8;
    let mut owed = 1_u64;
    while owed > 0 {
        owed -= 1;
        key = match key.split_first()? {
            (&STRING, rest) => skip_through(rest, END)?,
            (&NUMBER, rest) => skip_number(rest)?,
            (&ARRAY | &OBJECT, rest) => {
                let (count, rest) = rest.split_first_chunk()?;
                owed += u64::from(u32::from_be_bytes(*count));
                rest
            }
            (_, rest) => rest,
        };
    }
    Some(key)
}
