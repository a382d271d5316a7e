//! How far each object has got. It is committed with the epoch that moved it, so the names in
//! this file are part of the data format.

mod ascent;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use freshet_catalog::ObjectId;
use freshet_connectors::{Offset, Offsets, Partition};
use freshet_storage::Epoch;
use freshet_types::Error;
use serde::{Deserialize, Serialize};

use self::ascent::Ascent;
use crate::replication::{Replica, SlotProgress};
use crate::snapshot::State;

/// The [`Progress::settled_at`] of what is partway through the difference of a replacement.
pub(crate) const UNSETTLED: Epoch = Epoch::MAX;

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
    /// For a source: what is added to each partition's offsets to make row ids. It is not zero
    /// once the log has begun again, and so gives offsets that older rows have had.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub id_bases: Offsets,
    /// For a source with inferred columns: the fields that have been reported as new.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub new_fields: BTreeSet<String>,
    /// For the owner of a replication slot: how far its stream has got.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<SlotProgress>,
    /// For a table that follows PostgreSQL: how far its copy has got.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) replica: Option<Replica>,
    /// Whether a user has paused its connector.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_paused: bool,
    /// The sources that it has stopped reading, and why. A source lists itself here for its shared
    /// reader.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stops: BTreeMap<ObjectId, Error>,
    /// For a table without a primary key: how many row ids it has given out.
    pub row_ids: i64,
    /// For a view or sink: the inputs that it has not caught up with.
    pub cursors: BTreeMap<ObjectId, Cursor>,
    /// For a view: the offsets at which it began to read each source.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub began: BTreeMap<ObjectId, Offsets>,
    /// The last epoch of the last difference that it took in several. Earlier rows may be partway.
    pub settled_at: Epoch,
    /// How many rows of tables and views its backfill has read.
    pub backfilled: i64,
    /// How many offsets of sources its backfill had to pass at its creation.
    pub backfill_offsets: i64,
    /// How fast its backfill has lately been, once it has run in this process.
    #[serde(skip)]
    pub(crate) speed: Option<Speed>,
    /// How many storage spaces its operators have.
    pub spaces: u32,
    /// For a sink: how many keys or messages are waiting to be delivered.
    pub backlog: i64,
    /// For a keyed sink: the identity of the target that has been written to.
    pub target: Option<String>,
    /// For a keyed sink: the writing of every key again, if that is under way.
    pub refill: Option<Refill>,
    /// How far each other node of a cluster has got with its keys. `refill` has that of node 0.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub refill_parts: BTreeMap<usize, Refill>,
    /// For a sink with a journal: how much of that its target has.
    #[serde(skip_serializing_if = "Position::is_start")]
    pub position: Position,
    /// How many problems it has ever had.
    pub errors: u64,
    /// How many of those were late rows.
    pub late_rows: u64,
    /// How far it has got in event time.
    #[serde(skip_serializing_if = "Marks::is_empty")]
    pub marks: Marks,
    /// For a table with a retention: when its rows expire, the oldest first.
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    pub expiries: VecDeque<Expiry>,
}

/// An object's watermarks, in the unit of their column. A partition has none until it has a row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// For a source or table: no row that is yet to come is below this.
    pub watermark: Option<i64>,
    /// That of each partition, where the shared reader is.
    pub partitions: BTreeMap<Partition, i64>,
    /// For a table without a connector: what the rows written to it allow.
    pub written: Option<i64>,
    /// For a view: those of the partitions of each source that it reads for itself.
    pub own: BTreeMap<ObjectId, BTreeMap<Partition, i64>>,
    /// For a new view: how far it has come in the times of what it has scanned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ascent: Option<Ascent>,
}

impl Marks {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Marks::default()
    }

    /// The watermark of the partition that is ahead of all others.
    pub(crate) fn furthest(&self) -> Option<i64> {
        self.partitions.values().max().copied()
    }
}

/// When a stretch of a table's rows expires.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expiry {
    /// The time, as a timestamptz.
    pub at: i64,
    /// The id of the newest of them.
    pub last_row_id: i64,
}

/// Two recent readings of a count, each with its time, the older first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Speed([(Instant, i64); 2]);

impl Speed {
    /// The least time between the two readings, once there are two.
    const WINDOW: Duration = Duration::from_secs(5);

    /// `speed` with a reading of `count`, if one is due.
    pub fn with_reading(speed: Option<Speed>, count: i64) -> Option<Speed> {
        let reading = (Instant::now(), count);
        match speed {
            None => Some(Speed([reading; 2])),
            Some(Speed([_, newer])) if newer.0.elapsed() >= Self::WINDOW => {
                Some(Speed([newer, reading]))
            }
            Some(_) => None,
        }
    }

    /// The growth per second of a count that is now `count`.
    pub fn per_second(self, count: i64) -> i64 {
        let Speed([older, newer]) = self;
        // Readings are taken only in epochs, and a count that stands still causes none.
        let (at, then) = if newer.0.elapsed() >= Self::WINDOW { newer } else { older };
        ((count - then) as f64 / at.elapsed().as_secs_f64().max(0.001)) as i64
    }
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

/// How far the transactions of a sink have got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The target has committed every epoch through this one.
    pub delivered: Epoch,
    /// The next transaction, if the target may have committed that too.
    pub attempt: Option<Attempt>,
}

impl Position {
    fn is_start(&self) -> bool {
        *self == Position::default()
    }
}

/// A transaction that has begun in a sink's target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// Its last epoch.
    pub through: Epoch,
    /// What the target knows it by.
    pub receipt: String,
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
        if let Some(asked) = asked {
            self.refill = Some(Refill { asked, ..Refill::default() });
            self.refill_parts.clear();
        }
    }

    /// How far `node` has got with the refill that is due.
    pub(crate) fn refill_of(&self, node: usize) -> Option<Refill> {
        let due = self.refill.as_ref()?;
        let unbegun = || Refill { asked: due.asked, ..Refill::default() };
        let part = if node == 0 { Some(due) } else { self.refill_parts.get(&node) };
        Some(part.cloned().unwrap_or_else(unbegun))
    }

    /// Notes how far one of the `nodes` that have keys has got with a refill, unless a later one has
    /// replaced it.
    pub(crate) fn advance_refill(&mut self, reached: Refill, node: usize, nodes: usize) {
        if self.refill.as_ref().is_none_or(|due| due.asked != reached.asked) {
            return;
        }
        match node {
            0 => self.refill.replace(reached),
            _ => self.refill_parts.insert(node, reached),
        };
        if (0..nodes).all(|node| self.refill_of(node).is_some_and(|part| part.is_done)) {
            (self.refill, self.refill_parts) = Default::default();
        }
    }

    /// What a source's shared reader reads next in `partition`.
    pub fn offset(&self, partition: Partition) -> Offset {
        self.offsets.get(&partition).copied().unwrap_or(0)
    }

    /// Whether its backfill has yet to read some of a table or a view.
    pub fn is_scanning(&self) -> bool {
        self.cursors.values().any(|at| matches!(at, Cursor::Key(_)))
    }

    /// The partitions of `source` that this object reads for itself.
    pub fn behind(&self, source: ObjectId) -> Option<&Offsets> {
        match self.cursors.get(&source)? {
            Cursor::Offsets { behind, .. } => Some(behind).filter(|behind| !behind.is_empty()),
            Cursor::Key(_) => None,
        }
    }
}

impl State {
    /// Whether an object has had all the difference of any replacement that has taken over.
    pub(crate) fn is_settled(&self, object: ObjectId) -> bool {
        self.progress(object).settled_at != UNSETTLED
    }

    /// How many offsets of its sources an object's backfill has yet to pass.
    pub fn offsets_left(&self, object: ObjectId) -> i64 {
        let left = |(&source, cursor): (&ObjectId, &Cursor)| {
            let Cursor::Offsets { behind, target } = cursor else { return 0 };
            let position =
                |at| behind.get(&at).copied().unwrap_or(self.progress(source).offset(at));
            target.iter().map(|(&partition, end)| (end - position(partition)).max(0)).sum()
        };
        self.progress(object).cursors.iter().map(left).sum()
    }

    /// How many rows and offsets an object's backfill has passed.
    pub fn rows_done(&self, object: ObjectId) -> i64 {
        let progress = self.progress(object);
        progress.backfilled + (progress.backfill_offsets - self.offsets_left(object)).max(0)
    }
}
