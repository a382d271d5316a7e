//! What the executor asks of a source: a partitioned log that can be read again from any offset.
//!
//! The executor stores the offsets, so a reader keeps nothing between runs. Within a partition a
//! reader's chunks are in order and leave nothing out: each message below a chunk's `next_offset`
//! is a row or a problem of that chunk or an earlier one, or was never meant to be read (a
//! transaction marker, an aborted write, a compacted message).

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use freshet_types::{Batch, DataType, Datum, Error, Field, Modifier, OutsideSchema, Result, row};
use serde::{Deserialize, Serialize};

/// The number of a partition.
pub type Partition = i32;

/// The position of a message in its partition.
pub type Offset = i64;

/// The next offset to read in each partition.
pub type Offsets = BTreeMap<Partition, Offset>;

/// A row's id is its partition, followed by this many bits of its offset.
pub(crate) const OFFSET_BITS: u32 = 48;

/// The rows that a source is to give.
#[derive(Clone, Debug, Default)]
pub struct SourceShape {
    /// The columns that messages fill.
    pub fields: Vec<SourceField>,
    /// Whether the rows go to a table in which they can be replaced and deleted by key.
    pub replaces_rows: bool,
    /// When the source was created, as a timestamp.
    pub created_at: i64,
}

/// A column that messages fill.
#[derive(Clone, Debug)]
pub struct SourceField {
    /// Its name and type.
    pub field: Field,
    /// The limit to which its values are fitted.
    pub modifier: Option<Modifier>,
    /// What it holds, unless that is a field of the message's value.
    pub part: Option<MessagePart>,
    /// Whether the primary key is made of it.
    pub is_key: bool,
}

impl From<Field> for SourceField {
    fn from(field: Field) -> SourceField {
        SourceField { field, modifier: None, part: None, is_key: false }
    }
}

/// A part of a message that a column can hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MessagePart {
    /// Its key, as bytea.
    Key,
    /// The digits of its partition.
    Partition,
    /// The digits of its offset.
    Offset,
    /// Its time, as a timestamptz.
    Timestamp,
    /// Its whole value, as jsonb.
    Payload,
    /// All its headers, as an array of structs of a name and bytea.
    Headers,
    /// The header of this name, as bytea or as text.
    Header(String),
}

/// A log outside the database, and the way to make rows of its messages.
pub trait Source: Send + Sync {
    /// Checks that the log can be read, and resolves `latest` or a timestamp to the offsets of this
    /// moment. A partition that is left out starts at its oldest message.
    fn start_offsets(&self) -> Result<Offsets>;

    /// Reads a few of the newest messages, and compares them with the columns. Being refused them
    /// is an error; any other failure to read them is only a warning.
    fn inspect(&self) -> Result<Inspection>;

    /// Every partition, from its oldest retained offset to the end of its committed messages, as
    /// of some moment during this call.
    fn bounds(&self) -> Result<BTreeMap<Partition, Range<Offset>>>;

    /// The bounds for a statement that waits until they are read, when the shared reader is at
    /// `read`. They are less than the whole only in a log that may outgrow every reader.
    fn bounds_to_await(&self, _read: &Offsets) -> Result<BTreeMap<Partition, Range<Offset>>> {
        self.bounds()
    }

    /// The offset of each partition's first message from this time on, in milliseconds since 1970.
    /// A partition that has none is left out.
    fn offsets_at(&self, time_ms: i64) -> Result<Offsets>;

    /// The consumer group that the options name, or else their prefix joined to `suffix`. It is
    /// empty if the log has no groups.
    fn consumer_group(&self, suffix: &str) -> String;

    /// Whether its readers heed [`ReadRequest::gaps`].
    fn leaves_gaps(&self) -> bool {
        false
    }

    /// Whether its readers heed [`ReadRequest::share`].
    fn is_divisible(&self) -> bool {
        false
    }

    /// Starts a reader. It does not wait for a connection: see [`Reader::trouble`].
    fn open(&self, request: ReadRequest) -> Result<Box<dyn Reader>>;
}

/// What [`Source::inspect`] found.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// What tells this log from a later one of the same name, if the other system has such a thing.
    pub identity: Option<String>,
    /// What is likely to be wrong with the source's definition.
    pub warnings: Vec<String>,
    /// Whether the other system answered a request for messages, which shows that they may be read.
    pub may_read: bool,
}

/// What [`crate::describe`] found.
#[derive(Clone, Debug)]
pub struct Description {
    /// The columns.
    pub schema: OutsideSchema,
    /// What the user should know of how they were chosen.
    pub notices: Vec<String>,
}

/// What a reader is to read.
#[derive(Clone, Debug, Default)]
pub struct ReadRequest {
    /// Where to start.
    pub from: Offsets,
    /// The log that those offsets are in. Without it, the one that the reader finds first.
    pub identity: Option<String>,
    /// For each field, whether anything reads it. The others are NULL, and never decoded.
    pub used: Vec<bool>,
    /// The ascending positions in a row that hold NULL and no field, if [`Source::leaves_gaps`].
    pub gaps: Vec<usize>,
    /// Whether to read the partitions that `from` lacks too, from their oldest message, including
    /// those that are added later.
    pub follow: bool,
    /// Which of those are this reader's, if [`Source::is_divisible`].
    pub share: Share,
    /// The consumer group that [`Reader::commit`] writes to.
    pub group: String,
    /// About how much may be fetched ahead of [`Reader::poll`].
    pub buffer_bytes: usize,
}

/// Every so many partitions of a log.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// The first.
    pub first: usize,
    /// The step to the next.
    pub step: usize,
}

impl Default for Share {
    fn default() -> Share {
        Share { first: 0, step: 1 }
    }
}

impl Share {
    /// Whether `partition` is one of them.
    pub fn has(self, partition: Partition) -> bool {
        partition.unsigned_abs() as usize % self.step == self.first
    }
}

/// A position in each of a source's partitions. Dropping it never waits for the network.
pub trait Reader: Send {
    /// Waits up to `wait` for the first message, then takes what has already been fetched, up to
    /// about a megabyte for each of its threads. After an error the reader is of no further use.
    fn poll(&mut self, wait: Duration) -> Result<Vec<Chunk>, ReadError>;

    /// Lets it keep so many threads busy while it has a backlog.
    fn spread(&mut self, _threads: usize) {}

    /// Asks it to leave these partitions, and no others, unread for now. It need not comply.
    fn hold(&mut self, _partitions: &BTreeSet<Partition>) -> Result<(), ReadError> {
        Ok(())
    }

    /// Why the log cannot be reached at present. The reader keeps trying by itself.
    fn trouble(&self) -> Option<Error>;

    /// The latest known end of each partition, without a round trip.
    fn ends(&self) -> Offsets;

    /// Publishes offsets for outside lag monitors, without waiting. A refusal is only logged.
    fn commit(&mut self, offsets: &Offsets);
}

/// Why a reader stopped.
#[derive(Clone, Debug)]
pub enum ReadError {
    /// A new reader at the same offsets may succeed.
    Retry(Error),
    /// The log no longer holds the offsets, so reading on would lose or repeat messages.
    Fatal(Error),
}

/// Consecutive messages of one partition. It may have no rows and only move the offset on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    /// The partition.
    pub partition: Partition,
    /// The source's fields, then the row's id: the integer `partition << 48 | offset`. A row of
    /// weight -1 has values only in its key, and deletes the row with that key.
    pub rows: Batch,
    /// Where reading resumes after this chunk.
    pub next_offset: Offset,
    /// What could not be decoded, in order of offset.
    pub problems: Vec<Problem>,
    /// If the columns were inferred, the fields that this reader has met for the first time.
    pub new_fields: Vec<NewField>,
}

impl Chunk {
    /// Drops the rows and problems at or past `end`, and resumes there at the latest.
    pub fn truncate(&mut self, end: Offset) {
        if end >= self.next_offset {
            return;
        }
        let kept = (0..self.rows.len()).rfind(|&index| self.offset_of(index) < end);
        self.rows.truncate(kept.map_or(0, |last| last + 1));
        self.problems.retain(|problem| problem.offset < end);
        self.next_offset = end;
    }

    /// Takes off its first messages, as many as have `bytes` of rows, unless that is all of them.
    pub fn split_first(&mut self, bytes: usize) -> Option<Chunk> {
        let mut first = Chunk { partition: self.partition, ..Chunk::default() };
        let end = (0..self.rows.len()).find(|&index| {
            let is_end = first.rows.size_bytes() >= bytes.max(1)
                && self.offset_of(index) > self.offset_of(index - 1);
            if !is_end {
                let (row, weight) = self.rows.get(index);
                first.rows.push(row, weight);
            }
            is_end
        })?;
        first.next_offset = self.offset_of(end);
        let problems = self.problems.partition_point(|problem| problem.offset < first.next_offset);
        first.problems = self.problems.drain(..problems).collect();
        let mut rest = Batch::with_capacity(self.rows.len() - end, self.rows.size_bytes());
        self.rows.iter().skip(end).for_each(|(row, weight)| rest.push(row, weight));
        self.rows = rest;
        Some(first)
    }

    /// The offset of the message that gave the row at `index`.
    pub fn offset_of(&self, index: usize) -> Offset {
        match row::datums(self.rows.get(index).0).last() {
            Some(Datum::Int(id)) => id & ((1 << OFFSET_BITS) - 1),
            _ => unreachable!("a chunk's rows end with their id"),
        }
    }
}

/// A message or field that could not be decoded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// The message's offset.
    pub offset: Offset,
    /// What was lost.
    pub kind: ProblemKind,
    /// The field's position, for [`ProblemKind::Field`].
    pub column: Option<usize>,
    /// The cause.
    pub message: String,
    /// The start of the message, as text without NUL.
    pub payload: String,
}

/// A field that no column takes, and that was not in the sample from which they were inferred.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewField {
    /// The offset of a message that has it.
    pub offset: Offset,
    /// Its name, or the start of a long one.
    pub name: String,
    /// The type for the value in that message; `None` if no column can have the name.
    pub data_type: Option<DataType>,
    /// The start of the message, as text without NUL.
    pub payload: String,
}

/// What a [`Problem`] cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProblemKind {
    /// The message was skipped.
    Message,
    /// The row was kept without one of its values.
    Field,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A row for each of `offsets`, and a problem for each of `bad`.
    fn chunk(offsets: &[Offset], bad: &[Offset], next_offset: Offset) -> Chunk {
        let mut rows = Batch::new();
        offsets.iter().for_each(|&offset| rows.push_datums([Datum::Int(offset)], 1));
        let problem = |&offset| Problem {
            offset,
            kind: ProblemKind::Message,
            column: None,
            message: String::new(),
            payload: String::new(),
        };
        Chunk { rows, next_offset, problems: bad.iter().map(problem).collect(), ..Chunk::default() }
    }

    #[test]
    fn a_chunk_is_split_only_between_messages() {
        let mut rest = chunk(&[3, 3, 3, 5, 7, 7], &[4, 6], 9);
        assert_eq!(rest.split_first(1), Some(chunk(&[3, 3, 3], &[4], 5)));
        assert_eq!(rest.split_first(1), Some(chunk(&[5], &[6], 7)));
        assert_eq!(rest.split_first(1), None);
        assert_eq!(rest, chunk(&[7, 7], &[], 9));
    }
}
