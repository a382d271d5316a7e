//! Rows that a delivery needs from other nodes. A sink's keys are spread by their own hash, so most
//! of its rows are elsewhere, and asking for each alone would cost a round trip apiece.

use std::ops::Bound;

use freshet_catalog::Object;
use freshet_storage::Space;
use freshet_types::{Batch, Result};
use hashbrown::HashMap;

use super::{BATCH_KEYS, Task};
use crate::placement::Distribution;
use crate::snapshot::Snapshot;
use crate::state::layout::{self, OrSqlError};

/// Stored rows by key, from one snapshot. It has at most one answer of each node, because a node is
/// asked again only once the rows that it gave have been used.
#[derive(Default)]
pub(super) struct Fetched {
    rows: HashMap<Vec<u8>, Vec<u8>>,
    /// That of the sink's relation, which takes a walk through its plan to find.
    distribution: Option<Distribution>,
}

impl Task {
    /// If the row `wanted` is on another node, gets it together with that node's next rows. They are
    /// those that `row_key` finds in the values of a space, after a key.
    pub(super) fn fetch(
        &self,
        snapshot: &Snapshot,
        wanted: &[u8],
        (space, after): (Space, &[u8]),
        row_key: fn(&[u8]) -> Option<&[u8]>,
        fetched: &mut Fetched,
    ) -> Result<()> {
        let Some(lease) = snapshot.lease(self.from).filter(|_| !fetched.rows.contains_key(wanted))
        else {
            return Ok(());
        };
        let from = snapshot.catalog().require(self.from)?;
        let distribution = fetched.distribution.get_or_insert_with(|| Distribution::of(from));
        let node_of = |key: &[u8]| distribution.node_of(key, lease.membership.nodes);
        let Some(node) = node_of(wanted).filter(|&node| node != lease.here()) else {
            return Ok(());
        };
        let (mut keys, mut upcoming) =
            (Batch::new(), snapshot.data.scan(space, Bound::Excluded(after)));
        keys.push(wanted, 1);
        for _ in 0..BATCH_KEYS {
            let Some((_, value)) = upcoming.advance().or_sql_error()? else { break };
            row_key(value)
                .filter(|key| node_of(key) == Some(node))
                .inspect(|key| keys.push(key, 1));
        }
        let values = lease.get(node, layout::rows(self.from), &self.list_columns, &keys)?;
        let found = keys.iter().zip(values.iter()).filter(|(_, (_, weight))| *weight > 0);
        fetched.rows.extend(found.map(|((key, _), (value, _))| (key.to_vec(), value.to_vec())));
        Ok(())
    }
}

impl Fetched {
    /// Appends to `out` the stored row of a key, wherever it is, and says if there is one.
    pub fn take(
        &mut self,
        snapshot: &Snapshot,
        (from, lists): (&Object, &[usize]),
        key: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        if let Some(value) = self.rows.remove(key) {
            out.extend_from_slice(&value);
            return Ok(true);
        }
        if snapshot.data.get(layout::rows(from.id), key, out).or_sql_error()? {
            return Ok(true);
        }
        snapshot.get_stored(from, key, &|at| lists.contains(&at), out)
    }
}
