//! The whole database at one commit: its catalog, its rows and its objects' progress.

mod lookup;
pub(crate) mod parts;
mod pending;
mod spread;
mod transaction;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, LazyLock};

use freshet_catalog::{Catalog, Object, ObjectId};
use freshet_storage::{Epoch, Snapshot as Version, Space};
use freshet_types::{Batch, Result, error};
use serde::de::DeserializeOwned;

pub use self::lookup::view_of_look_up;
use self::pending::Pending;
pub(crate) use self::pending::{RowCursor, Writes};
pub(crate) use self::spread::{ALL_COLUMNS, Used};
use crate::cluster::{Lease, Membership};
use crate::progress::Progress;
use crate::state::layout::{self, OrSqlError};

/// Every table and view at one instant. Cloning it is cheap.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) data: Version,
    pub(crate) state: State,
    /// The writes of the transaction that reads this, if it has any.
    pending: Option<Arc<Pending>>,
    late_indexes: Vec<ObjectId>,
    /// On a cluster: for reading the other nodes as of the same commit.
    pub(crate) lease: Option<Arc<Lease>>,
    /// And as of later ones, for the objects that a transaction has seen appear.
    late_leases: Vec<(ObjectId, Arc<Lease>)>,
}

/// The catalog and the progress of its objects. The coordinator changes its own copy, and shares
/// with each snapshot whatever it has not changed.
#[derive(Clone)]
pub struct State {
    pub catalog: Arc<Catalog>,
    pub progress: Arc<BTreeMap<ObjectId, Arc<Progress>>>,
    /// The time as views know it. It moves only while one needs it, and never back.
    pub clock: i64,
    pub membership: Membership,
}

impl Snapshot {
    pub(crate) fn new(data: Version, state: State) -> Snapshot {
        let (late_indexes, late_leases) = Default::default();
        Snapshot { data, state, pending: None, late_indexes, lease: None, late_leases }
    }

    pub(crate) fn load(data: Version) -> Result<Snapshot> {
        let (mut catalog, mut progress) = (Catalog::default(), BTreeMap::new());
        for_each_record(&data, layout::OBJECTS, |_, object: Object| catalog.put(object))?;
        for_each_record(&data, layout::PROGRESS, |id, value| drop(progress.insert(id, value)))?;
        let mut clock = Vec::new();
        data.get(layout::COUNTERS, layout::CLOCK, &mut clock).or_sql_error()?;
        let clock = clock.try_into().map_or(i64::MIN, i64::from_be_bytes);
        let (catalog, progress, membership) =
            (catalog.into(), progress.into(), Membership::load(&data)?);
        Ok(Snapshot::new(data, State { catalog, progress, clock, membership }))
    }

    /// The objects that exist.
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.state.catalog
    }

    /// How far an object has got.
    pub fn progress(&self, object: ObjectId) -> &Progress {
        self.state.progress(object)
    }

    /// An object's newest problems, oldest first. Each row is the time, the kind, the location,
    /// the message and the payload.
    pub fn problems(&self, object: ObjectId) -> Result<Batch> {
        crate::problems::read(&self.data, object)
    }

    /// Appends to `out` the row of a table that has the key of `row`, and says if there is one.
    pub fn find_row(&self, table: &Object, row: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        let mut key = Vec::new();
        layout::row_key(&mut key, row, &table.relation.key);
        self.get_row(table, &key, ALL_COLUMNS, out)
    }

    /// Appends to `out` the row that is stored under `key`, and says if there is one.
    pub(crate) fn get_row(
        &self,
        object: &Object,
        key: &[u8],
        used: Used,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        if let Some(written) = self.writes(object.id).and_then(|writes| writes.get(key)) {
            written.row.iter().for_each(|row| object.relation.pad(row, out));
            return Ok(written.row.is_some());
        }
        let mut stored = Vec::new();
        let exists = self.get_stored(object, key, used, &mut stored)?;
        if exists {
            object.relation.pad(layout::split_row(&stored).1, out);
        }
        Ok(exists)
    }

    /// The rows of a relation from the key `first` on, or at least those that begin with `prefix`.
    pub(crate) fn rows_from(
        &self,
        object: &Object,
        prefix: &[u8],
        first: &[u8],
        used: Used,
    ) -> RowCursor {
        let stored = self.scan_stored(object, (prefix, Bound::Included(first)), used);
        RowCursor::new(stored, self.writes(object.id), first)
    }

    fn writes(&self, relation: ObjectId) -> Option<&Writes> {
        self.pending.as_ref()?.of(relation)
    }

    pub(crate) fn epoch(&self) -> Epoch {
        self.data.epoch()
    }
}

impl State {
    /// That of a database in which nothing has happened.
    pub fn empty() -> State {
        let (catalog, progress) = Default::default();
        State { catalog, progress, clock: i64::MIN, membership: Membership::ALONE }
    }

    pub fn progress(&self, object: ObjectId) -> &Progress {
        static NONE: LazyLock<Progress> = LazyLock::new(Progress::default);
        self.progress.get(&object).map_or(&NONE, Arc::as_ref)
    }
}

/// Reads a space of JSON values keyed by object id.
fn for_each_record<T: DeserializeOwned>(
    data: &Version,
    space: Space,
    mut visit: impl FnMut(ObjectId, T),
) -> Result<()> {
    let mut cursor = data.scan(space, Bound::Unbounded);
    while let Some((key, value)) = cursor.advance().or_sql_error()? {
        let id = ObjectId(key.iter().fold(0, |id, &byte| id << 8 | u32::from(byte)));
        let mut json = serde_json::Deserializer::from_slice(value);
        // The binder has bounded the depth of every stored plan.
        json.disable_recursion_limit();
        // The cause is left out because it may quote a credential.
        let record = T::deserialize(&mut json).map_err(|_| {
            error!(DataCorrupted, "could not understand the catalog record of object {}", id.0)
        })?;
        visit(id, record);
    }
    Ok(())
}
