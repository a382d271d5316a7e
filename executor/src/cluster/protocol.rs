//! What the leader and a follower say to each other during a term.
//!
//! An epoch is `Take` (if the follower has input), a `Run` for each stage, `Prepare` and
//! `Committed`. The leader waits for each answer before it goes on, so little is ever queued.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_catalog::{Object, ObjectId};
use freshet_connectors::Chunk;
use freshet_storage::{Epoch, Space};
use freshet_types::Error;
use serde::{Deserialize, Serialize};

use super::Membership;
use super::pins::Needs;
use super::status::Status;
use super::wire::{Bytes, Json, Rows};
use crate::activity::Flow;
use crate::coordinator::Demand;
use crate::new_fields::Sighting;
use crate::problems::Problems;
use crate::progress::Progress;
use crate::snapshot::State;

/// From the leader.
#[derive(Serialize, Deserialize)]
pub enum Command {
    /// Go on from this epoch. A node that `is_new` does so with an empty store.
    Join { epoch: Epoch, is_new: bool },
    /// Give up some entries that belong elsewhere in a cluster of so many nodes.
    Move { nodes: usize },
    /// Connect to the other nodes, and start so many workers.
    Begin { workers: usize },
    /// The catalog or the progress has changed.
    Learn(Delta),
    /// Start and stop what the state calls for. These objects have nothing stored yet.
    Reconcile { created: Vec<ObjectId> },
    /// Replace a dataflow by one that has nothing in memory.
    Rebuild(ObjectId),
    /// End the readers of a source, whose offsets have been moved.
    Forget(ObjectId),
    /// Take what the readers have queued into the epoch.
    Take { budget_bytes: usize },
    /// Run a stage of the epoch.
    Run { tasks: Vec<Assignment>, is_followed: bool },
    /// Stop a dataflow in mid-work.
    Cancel(ObjectId),
    /// Make the epoch durable, with these spaces dropped and these moved entries added.
    Prepare { delta: Delta, dropped: Vec<SpaceName>, parcels: Vec<Bytes> },
    /// The prepared epoch counts.
    Committed(Needs),
    /// No node needs any other snapshots than these.
    Keep(Needs),
}

/// From a follower.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// What its directory holds: the last commit, and then the prepared epoch if there is one.
    Hello(Vec<Holding>),
    Joined,
    /// A parcel for each node, and whether nothing is left to look at.
    Moved(Vec<Bytes>, bool),
    /// The objects that cannot start, and how many dataflows it has installed in this term.
    Reconciled(Vec<(ObjectId, Error)>, u64),
    Taken(Taken),
    /// The stage that it is running takes it too far past its memory limit. Unasked.
    Overloaded,
    Ran(Ran),
    /// Its vote.
    Prepared(Needs),
    /// What its readers have queued. Unasked, as is the next.
    News(Demand),
    Status(Status),
}

/// One version of a follower's store.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Holding {
    pub epoch: Epoch,
    pub membership: Membership,
    /// Whether nothing at all is stored.
    pub is_blank: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SpaceName(u64, bool);

impl From<Space> for SpaceName {
    fn from(space: Space) -> SpaceName {
        SpaceName(space.id(), space.is_appendable())
    }
}

impl From<SpaceName> for Space {
    fn from(SpaceName(id, is_appendable): SpaceName) -> Space {
        if is_appendable { Space::appendable(id) } else { Space::plain(id) }
    }
}

/// What a follower has taken into an epoch. The rows for its own dataflows stay with it.
#[derive(Serialize, Deserialize)]
pub struct Taken {
    /// The dataflows that it has rows for.
    pub inputs: Vec<ObjectId>,
    /// The messages of tables, which the leader writes.
    pub chunks: Vec<TableChunk>,
    /// The objects whose progress it has changed, in its own partitions.
    pub progress: Json<Changed<Progress>>,
    pub problems: BTreeMap<ObjectId, Problems>,
    pub new_fields: Vec<Sighting>,
    pub flows: BTreeMap<ObjectId, Flow>,
    pub failures: Vec<(ObjectId, Error)>,
    pub largest_input_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct TableChunk {
    pub table: ObjectId,
    pub rows: Rows,
    /// All of it but the rows.
    pub rest: Chunk,
}

impl TableChunk {
    pub fn new(table: ObjectId, mut rest: Chunk) -> TableChunk {
        TableChunk { table, rows: Rows::pack(&std::mem::take(&mut rest.rows)), rest }
    }
}

/// Watermarks by relation and column.
type Marks = BTreeMap<(ObjectId, usize), i64>;

/// A [`Task`](crate::dataflow::Task) without its rows.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub object: ObjectId,
    /// The views that it reads, each with the last key that gets through if not all do.
    pub subscriptions: Vec<(ObjectId, Option<Vec<u8>>)>,
    /// The watermarks and the clock as this epoch leaves them, and as the last one did.
    pub watermarks: [(Marks, i64); 2],
    pub has_subscribers: bool,
    pub feeds_table: bool,
}

/// What a follower's workers have done in a stage. What they have written stays with it.
#[derive(Serialize, Deserialize)]
pub struct Ran {
    pub outcomes: Vec<Outcome>,
    pub held_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub object: ObjectId,
    pub problems: Problems,
    pub flow: Flow,
    pub backlog_change: i64,
    pub output: Vec<Rows>,
    pub failure: Option<Error>,
}

/// Records by their object. `None` stands for one that has gone.
pub type Changed<T> = Vec<(ObjectId, Option<Arc<T>>)>;

/// How one [`State`] differs from another.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delta {
    objects: Json<Changed<Object>>,
    progress: Json<Changed<Progress>>,
    clock: i64,
    membership: Membership,
}

impl Delta {
    /// `None` if they are the same.
    pub fn between(old: &State, new: &State) -> Option<Delta> {
        let is_same = Arc::ptr_eq(&old.catalog, &new.catalog)
            && Arc::ptr_eq(&old.progress, &new.progress)
            && (old.clock, old.membership) == (new.clock, new.membership);
        (!is_same).then(|| Delta::new(old, new))
    }

    pub fn new(old: &State, new: &State) -> Delta {
        let objects = |state: &State| {
            state.catalog.objects().map(|object| (object.id, Arc::clone(object))).collect()
        };
        let objects = match Arc::ptr_eq(&old.catalog, &new.catalog) {
            true => Vec::new(),
            false => changed(&objects(old), &objects(new)),
        };
        let progress = Json(changed(&old.progress, &new.progress));
        Delta { objects: Json(objects), progress, clock: new.clock, membership: new.membership }
    }

    pub fn apply(self, state: &mut State) {
        for (id, object) in self.objects.0 {
            let catalog = Arc::make_mut(&mut state.catalog);
            match object {
                Some(object) => catalog.put(Arc::unwrap_or_clone(object)),
                None => catalog.remove(id),
            }
        }
        for (id, progress) in self.progress.0 {
            let all = Arc::make_mut(&mut state.progress);
            match progress {
                Some(progress) => all.insert(id, progress),
                None => all.remove(&id),
            };
        }
        (state.clock, state.membership) = (self.clock, self.membership);
    }
}

/// Records are copied before they are changed, so one that is shared is the same.
pub fn changed<T>(
    old: &BTreeMap<ObjectId, Arc<T>>,
    new: &BTreeMap<ObjectId, Arc<T>>,
) -> Changed<T> {
    let gone = old.keys().filter(|id| !new.contains_key(id)).map(|&id| (id, None));
    let put = new.iter().filter(|(id, new)| old.get(id).is_none_or(|old| !Arc::ptr_eq(old, new)));
    gone.chain(put.map(|(&id, new)| (id, Some(Arc::clone(new))))).collect()
}
