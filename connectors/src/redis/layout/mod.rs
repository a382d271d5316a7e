//! What a row is in Redis, and the commands that write and remove it.
//!
//! The sink's key for a member of a set is the set's key, a NUL and the member, so that each
//! member is queued, replaced and deleted by itself.

mod options;

use std::ops::RangeInclusive;
use std::sync::Arc;

use freshet_types::{Datum, Error, Result, error, row};
use smallvec::SmallVec;

use super::commands::Commands;
use crate::format::Encoder;
use crate::{Queueing, Write};

/// Stands for a key that could not be encoded, so that its write is refused. Real keys are UTF-8.
const UNWRITABLE_KEY: &[u8] = b"\xff";

pub(super) struct Layout {
    key: Encoder,
    shape: Shape,
    /// In seconds, as Redis takes it.
    ttl: Option<String>,
    pub key_columns: Vec<usize>,
    pub value_columns: Vec<usize>,
    pub deletes: bool,
}

enum Shape {
    String(Arc<Encoder>),
    /// A field for each column, in order.
    Hash(Vec<Column>),
    /// A member of a sorted set, which the command `add` places by `numbers`.
    Member {
        add: &'static str,
        member: Column,
        numbers: Vec<(Column, RangeInclusive<f64>)>,
    },
    /// An entry of a stream, with one field.
    Entry {
        stream: Option<Column>,
        field: Encoder,
        value: Encoder,
        max_length: Option<String>,
    },
    /// A message to a channel's subscribers.
    Message {
        channel: Option<Column>,
        value: Encoder,
    },
}

/// A column, written as a template would write it.
struct Column {
    name: String,
    position: usize,
    text: Encoder,
}

impl Column {
    fn require(&self, row: &[u8]) -> Result<()> {
        if row::datum(row, self.position).is_null() { Err(self.null_error()) } else { Ok(()) }
    }

    fn null_error(&self) -> Error {
        error!(NullValueNotAllowed, "column \"{}\" is NULL", self.name)
    }
}

impl Layout {
    pub fn queueing(&self) -> Queueing {
        match self.shape {
            Shape::Entry { .. } | Shape::Message { .. } => Queueing::Ordered,
            _ => Queueing::Keyed,
        }
    }

    /// Whether keys go by themselves.
    pub fn expires(&self) -> bool {
        self.ttl.is_some()
    }

    /// Appends the sink's key for a row.
    pub fn encode_key(&self, row: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        let mut outcome = self.key.encode(row, out);
        if let Shape::Member { member, .. } = &self.shape
            && !row::datum(row, member.position).is_null()
        {
            out.push(0);
            outcome = outcome.and_then(|()| member.text.encode(row, out));
        }
        if outcome.is_err() {
            out.truncate(start);
            out.extend_from_slice(UNWRITABLE_KEY);
        }
    }

    /// The Redis key in a sink's key, and the member if it has one.
    pub fn split<'a>(&self, key: &'a [u8]) -> (&'a [u8], Option<&'a [u8]>) {
        if let Shape::Member { .. } = self.shape
            && let Some(at) = key.iter().position(|&byte| byte == 0)
        {
            return (&key[..at], Some(&key[at + 1..]));
        }
        (key, None)
    }

    /// Adds the commands for one write. An error refuses the row for good; whatever was added in
    /// spite of it is to be sent.
    pub fn pack(&self, write: Write<'_>, out: &mut Commands) -> Result<()> {
        if write.key == UNWRITABLE_KEY {
            return Err(error!(ProgramLimitExceeded, "key is too large"));
        }
        let Some(row) = write.row else {
            return out.all_or_none(|out| self.pack_delete(write.key, out));
        };
        let outcome = out.all_or_none(|out| self.pack_row(write.key, row, out));
        if outcome.is_err() && matches!(self.shape, Shape::Member { .. }) {
            // A member that has no place any more must not keep its old one.
            out.all_or_none(|out| self.pack_delete(write.key, out))?;
        }
        outcome
    }

    /// Whether a written key gets its time to live from [`Layout::pack_expiry`].
    pub fn expires_apart(&self) -> bool {
        self.expires() && !matches!(self.shape, Shape::String(_))
    }

    pub fn pack_expiry(&self, write: Write<'_>, out: &mut Commands) -> Result<()> {
        let Some(ttl) = &self.ttl else { return Ok(()) };
        out.all_or_none(|out| {
            out.begin("EXPIRE", self.split(write.key).0, 1)?;
            out.argument(ttl.as_bytes())
        })
    }

    /// Each command that the sink may send, with arguments that could follow its key.
    pub fn specimens(&self) -> Vec<(&'static str, &'static str)> {
        let (write, delete) = match self.shape {
            Shape::String(_) => (("SET", "value"), Some(("DEL", ""))),
            Shape::Hash(_) => (("HSET", "field value"), Some(("HDEL", "field"))),
            Shape::Member { add: "ZADD", .. } => (("ZADD", "0 member"), Some(("ZREM", "member"))),
            Shape::Member { .. } => (("GEOADD", "0 0 member"), Some(("ZREM", "member"))),
            Shape::Entry { .. } => (("XADD", "* field value"), None),
            Shape::Message { .. } => (("PUBLISH", "value"), None),
        };
        // A NULL removes a field or a member, even where deletes are ignored.
        let delete = delete.filter(|_| self.deletes || !matches!(self.shape, Shape::String(_)));
        let expire = self.expires_apart().then_some(("EXPIRE", "1"));
        [write].into_iter().chain(delete).chain(expire).collect()
    }

    fn pack_row(&self, key: &[u8], row: &[u8], out: &mut Commands) -> Result<()> {
        match &self.shape {
            Shape::String(value) => {
                out.begin("SET", key, if self.expires() { 3 } else { 1 })?;
                out.encoded(|out| value.encode(row, out))?;
                let Some(ttl) = &self.ttl else { return Ok(()) };
                out.argument(b"EX")?;
                out.argument(ttl.as_bytes())
            }
            Shape::Hash(fields) => pack_hash(fields, key, row, out),
            Shape::Member { add, member, numbers } => {
                let (key, Some(name)) = self.split(key) else { return Err(member.null_error()) };
                out.begin(add, key, numbers.len() + 1)?;
                for (column, range) in numbers {
                    out.encoded(|out| encode_number(column, range, row, out))?;
                }
                out.argument(name)
            }
            Shape::Entry { stream, field, value, max_length } => {
                stream.iter().try_for_each(|column| column.require(row))?;
                out.begin("XADD", key, if max_length.is_some() { 6 } else { 3 })?;
                if let Some(length) = max_length {
                    ["MAXLEN", "~", length].iter().try_for_each(|a| out.argument(a.as_bytes()))?;
                }
                out.argument(b"*")?;
                out.encoded(|out| field.encode(row, out))?;
                out.encoded(|out| value.encode(row, out))
            }
            Shape::Message { channel, value } => {
                channel.iter().try_for_each(|column| column.require(row))?;
                out.begin("PUBLISH", key, 1)?;
                out.encoded(|out| value.encode(row, out))
            }
        }
    }

    fn pack_delete(&self, key: &[u8], out: &mut Commands) -> Result<()> {
        match (&self.shape, self.split(key)) {
            (Shape::String(_), _) => out.begin("DEL", key, 0),
            // Unlike DEL, this spares the fields of others, and a key of another type.
            (Shape::Hash(fields), _) => {
                out.begin("HDEL", key, fields.len())?;
                fields.iter().try_for_each(|field| out.argument(field.name.as_bytes()))
            }
            (_, (key, Some(member))) => {
                out.begin("ZREM", key, 1)?;
                out.argument(member)
            }
            // A row whose member is NULL was never written.
            (_, (_, None)) => Ok(()),
        }
    }
}

/// Sets fields before it removes any, so that a reader never finds the key missing.
fn pack_hash(fields: &[Column], key: &[u8], row: &[u8], out: &mut Commands) -> Result<()> {
    let row: SmallVec<[Datum<'_>; 32]> = row::datums(row).take(fields.len()).collect();
    let is_null = |field: &&Column| row[field.position].is_null();
    let nulls = fields.iter().filter(is_null).count();
    if nulls < fields.len() {
        out.begin("HSET", key, 2 * (fields.len() - nulls))?;
        for field in fields.iter().filter(|field| !is_null(field)) {
            out.argument(field.name.as_bytes())?;
            out.encoded(|out| field.text.write(&row, out))?;
        }
    }
    if nulls > 0 {
        out.begin("HDEL", key, nulls)?;
        fields.iter().filter(is_null).try_for_each(|field| out.argument(field.name.as_bytes()))?;
    }
    Ok(())
}

/// Writes a score or a coordinate to an empty `out`, if Redis can take it.
fn encode_number(
    column: &Column,
    range: &RangeInclusive<f64>,
    row: &[u8],
    out: &mut Vec<u8>,
) -> Result<()> {
    column.require(row)?;
    column.text.encode(row, out)?;
    let (name, text) = (&column.name, String::from_utf8_lossy(out));
    let Some(number) = text.trim().parse::<f64>().ok().filter(|number| !number.is_nan()) else {
        return Err(error!(InvalidParameterValue, "column \"{name}\" is not a number: {text}"));
    };
    if !range.contains(&number) {
        let (least, most) = (range.start(), range.end());
        return Err(error!(
            InvalidParameterValue,
            "column \"{name}\" is not between {least} and {most}: {text}"
        ));
    }
    out.clear();
    out.extend_from_slice(ryu::Buffer::new().format(number).as_bytes());
    Ok(())
}
