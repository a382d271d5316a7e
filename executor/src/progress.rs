//! How far each object has got. It is committed with the epoch that moved it, so the names in
//! this file are part of the data format.

use std::collections::BTreeMap;

use freshet_catalog::ObjectId;
use freshet_connectors::{Offset, Offsets, Partition};
use freshet_storage::Epoch;
use serde::{Deserialize, Serialize};

/// The part of an object that changes as it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// For a source: where each view begins. Other partitions begin at their oldest message.
    pub start: Offsets,
    /// For a source: what its shared reader reads next.
    pub offsets: Offsets,
    /// For a source: which log those offsets are in, since another may take its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// For a table without a primary key: how many row ids it has given out.
    pub row_ids: i64,
    /// For a view or sink: the inputs that it has not caught up with.
    pub cursors: BTreeMap<ObjectId, Cursor>,
    /// How many rows, or offsets, its backfill has passed.
    pub backfilled: i64,
    /// How many there are to pass, if that is known.
    pub backfill_total: Option<i64>,
    /// How many storage spaces its operators have.
    pub spaces: u32,
    /// For a sink: how many keys or messages are waiting to be delivered.
    pub backlog: i64,
    /// For a keyed sink: the identity of the target that has been written to.
    pub target: Option<String>,
    /// For a keyed sink: the writing of every key again, if that is under way.
    pub refill: Option<Refill>,
    /// How many problems it has ever had.
    pub errors: u64,
}

/// How far a sink has got with writing every key again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refill {
    /// The epoch that asked for it, which tells it from an earlier one.
    pub asked: Epoch,
    /// The last key that the target has confirmed, as it is stored.
    pub after: Option<Vec<u8>>,
    /// Whether no key is left.
    pub is_done: bool,
}

/// A backfill's place in one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cursor {
    /// In a table or view: the last key that it has read.
    Key(Option<Vec<u8>>),
    /// In a source.
    Offsets {
        /// The partitions that it still reads for itself, being behind the shared reader.
        behind: Offsets,
        /// The ends that the partitions had at its creation.
        target: Offsets,
    },
}

impl Progress {
    /// Notes the identity of a sink's target, if given, and starts a refill if `asked` at an epoch.
    pub(crate) fn resync(&mut self, target: Option<String>, asked: Option<Epoch>) {
        self.target = target.or(self.target.take());
        self.refill =
            asked.map(|asked| Refill { asked, ..Refill::default() }).or(self.refill.take());
    }

    /// Notes how far a refill has got, unless a later one has replaced it.
    pub(crate) fn advance_refill(&mut self, reached: Refill) {
        if self.refill.as_ref().is_some_and(|due| due.asked == reached.asked) {
            self.refill = Some(reached).filter(|reached| !reached.is_done);
        }
    }

    /// What a source's shared reader reads next in `partition`.
    pub fn offset(&self, partition: Partition) -> Offset {
        self.offsets.get(&partition).copied().unwrap_or(0)
    }

    /// The partitions of `source` that this object reads for itself.
    pub fn behind(&self, source: ObjectId) -> Option<&Offsets> {
        match self.cursors.get(&source)? {
            Cursor::Offsets { behind, .. } => Some(behind).filter(|behind| !behind.is_empty()),
            Cursor::Key(_) => None,
        }
    }
}
