//! A place in a subscription's changes, from which they are read as a cursor's rows.

use freshet_catalog::{Object, ObjectId, Relation};
use freshet_storage::Epoch;
use freshet_types::{Batch, Datum, Result, row};

use crate::operators::journal::Blocks;
use crate::snapshot::Snapshot;

/// A read ends with the block that brings it to this size.
const READ_BYTES: usize = 256 << 10;

/// What a row of a subscription stands for. An update is its old row, and then its new one.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the variants are the values of the column `op`")]
pub enum Operation {
    Insert,
    Delete,
    UpdateDelete,
    UpdateInsert,
}

impl Operation {
    /// Adds to `rows` a row of `values`, which are packed, then the operation, and then its time.
    pub fn push(self, values: &[u8], time_ms: Option<u64>, rows: &mut Batch) {
        let name = match self {
            Operation::Insert => "Insert",
            Operation::Delete => "Delete",
            Operation::UpdateDelete => "UpdateDelete",
            Operation::UpdateInsert => "UpdateInsert",
        };
        rows.push_with(1, |out| {
            out.extend_from_slice(values);
            row::push(out, Datum::text(name));
            row::push(out, time_ms.map_or(Datum::Null, |time_ms| Datum::Int(time_ms as i64)));
        });
    }
}

/// Reads a subscription's changes in order. Between reads it holds no snapshot.
pub struct ChangeReader {
    pub(crate) subscription: ObjectId,
    /// For each of the relation's columns that it gives, the value in a row from before that was added.
    columns: Vec<Option<Vec<u8>>>,
    /// The time of what it reads next, and how many changes of that time it has passed.
    time_ms: u64,
    passed: u64,
    /// The last commit that it has looked at.
    pub(crate) seen: Epoch,
}

impl ChangeReader {
    /// Gives the changes from `since_ms` on, with the columns that are visible in `relation`.
    pub fn new(subscription: ObjectId, relation: &Relation, since_ms: u64) -> ChangeReader {
        let first_added = relation.columns.len() - relation.added.len();
        let columns = relation.columns.iter().enumerate().map(|(position, column)| {
            let added = position.checked_sub(first_added).map(|at| relation.added[at].to_vec());
            (!column.hidden).then(|| added.unwrap_or_else(|| vec![row::NULL]))
        });
        let columns = columns.collect();
        ChangeReader { subscription, columns, time_ms: since_ms, passed: 0, seen: 0 }
    }

    /// The earliest time of which it has not given every change.
    pub fn time_ms(&self) -> u64 {
        self.time_ms
    }

    /// The next rows of a time before `end_ms`. They are none only if there are no more.
    pub fn read(
        &mut self,
        snapshot: &Snapshot,
        subscription: &Object,
        end_ms: u64,
    ) -> Result<Batch> {
        let (log, mut rows) = (snapshot.change_log(subscription), Batch::new());
        self.seen = snapshot.epoch();
        if self.time_ms >= end_ms {
            return Ok(rows);
        }
        if self.time_ms < log.floor_ms() {
            return Err(log.expired(self.time_ms));
        }
        let mut blocks = Blocks::resuming(log.version, log.id(), self.time_ms, self.passed);
        let (mut old, mut new) = (Vec::new(), Vec::new());
        while let Some(block) = blocks.next_through(end_ms - 1)? {
            if rows.size_bytes() >= READ_BYTES {
                (self.time_ms, self.passed) = (block.epoch, block.first);
                return Ok(rows);
            }
            let mut push = |operation: Operation, values: &[u8]| {
                operation.push(values, Some(block.epoch), &mut rows);
            };
            for change in block.changes() {
                match (self.values(change.before, &mut old), self.values(change.after, &mut new)) {
                    (None, Some(new)) => push(Operation::Insert, new),
                    (Some(old), None) => push(Operation::Delete, old),
                    (Some(old), Some(new)) if old != new => {
                        push(Operation::UpdateDelete, old);
                        push(Operation::UpdateInsert, new);
                    }
                    // It changed only columns that this reader does not give.
                    _ => {}
                }
            }
        }
        (self.time_ms, self.passed) = (end_ms, 0);
        Ok(rows)
    }

    fn values<'a>(&self, logged: Option<&[u8]>, out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let mut rest = logged?;
        out.clear();
        for column in &self.columns {
            let value = (!rest.is_empty()).then(|| row::take_packed(&mut rest));
            if let Some(absent) = column {
                out.extend_from_slice(value.unwrap_or(absent));
            }
        }
        Some(out)
    }
}
