//! The stored rows of a relation, on whichever nodes they are.

use std::ops::{Bound, Range};
use std::sync::Arc;

use freshet_catalog::{Body, Object, ObjectId};
use freshet_storage::Space;
use freshet_types::{Batch, Result};

use super::Snapshot;
use crate::cluster::{Lease, Stored};
use crate::operators::lists::ListColumns;
use crate::placement::node_of_row;
use crate::state::layout::{self, OrSqlError};

/// Which of a relation's columns will be looked at. A row from another node has the values of those
/// lists, and in place of the others a reference that is of no use here.
pub type Used<'a> = &'a dyn Fn(usize) -> bool;

pub const ALL_COLUMNS: Used<'static> = &|_| true;

impl Snapshot {
    /// Fails on a cluster whose other nodes have yet to bear it out, or whose buckets are moving.
    pub fn check_current(&self) -> Result<()> {
        self.lease.iter().try_for_each(|lease| lease.check())
    }

    /// The lease under which `relation` is read, on a cluster.
    pub(crate) fn lease(&self, relation: ObjectId) -> Option<&Arc<Lease>> {
        let late = self.late_leases.iter().find(|(object, _)| *object == relation);
        late.map(|(_, lease)| lease).or(self.lease.as_ref())
    }

    /// Appends to `out` the value that a relation stores under `key`, and says if there is one.
    pub(crate) fn get_stored(
        &self,
        object: &Object,
        key: &[u8],
        used: Used,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let space = layout::rows(object.id);
        let Some(lease) = self.lease(object.id) else {
            return self.data.get(space, key, out).or_sql_error();
        };
        lease.check()?;
        let lists = || ListColumns::of_object(object, used).to_vec();
        for node in holders(object, key, lease) {
            if self.get_on(node, space, key, lists, out)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Appends to `out` the value that `node` has under `key`, and says if there is one. Another node
    /// joins up the `lists` of a row.
    pub(crate) fn get_on(
        &self,
        node: usize,
        space: Space,
        key: &[u8],
        lists: impl FnOnce() -> Vec<usize>,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let Some(lease) = self.lease(layout::object_of(space)).filter(|it| it.here() != node)
        else {
            return self.data.get(space, key, out).or_sql_error();
        };
        let mut keys = Batch::new();
        keys.push(key, 1);
        let values = lease.get(node, space, &lists(), &keys)?;
        let (value, weight) = values.get(0);
        out.extend_from_slice(value);
        Ok(weight > 0)
    }

    /// A relation's entries from a key on. Only those that begin with `prefix` are sure to be given.
    pub(crate) fn scan_stored(
        &self,
        object: &Object,
        (prefix, from): (&[u8], Bound<&[u8]>),
        used: Used,
    ) -> Stored {
        let space = layout::rows(object.id);
        let is_elsewhere = |lease: &&Arc<Lease>| {
            matches!(object.body, Body::View(_)) || lease.here() != 0 || lease.check().is_err()
        };
        match self.lease(object.id).filter(is_elsewhere) {
            None => Stored::Here(self.data.scan(space, from)),
            Some(lease) => {
                let lists = ListColumns::of_object(object, used).to_vec();
                let nodes = holders(object, prefix, lease);
                Stored::spread((lease, &self.data), nodes, space, from, lists)
            }
        }
    }
}

/// The nodes that may have rows whose keys begin with `prefix`.
fn holders(object: &Object, prefix: &[u8], lease: &Lease) -> Range<usize> {
    let nodes = lease.membership.nodes;
    node_of_row(object, prefix, nodes).map_or(0..nodes, |node| node..node + 1)
}
