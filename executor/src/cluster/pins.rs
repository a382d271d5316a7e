//! Keeps each epoch's version for as long as any node has a snapshot of that epoch.
//!
//! A snapshot holds a [`Lease`]. Every node tells the leader which leases it has, and the leader
//! tells them all what to keep, so taking a snapshot sends no message.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use freshet_storage::{Epoch, Snapshot as Version};
use freshet_types::{Result, error};
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use super::{Membership, Node};

/// The right to read the other nodes as of one epoch.
pub struct Lease {
    pub(super) node: Arc<Node>,
    pub(super) epoch: Epoch,
    pub membership: Membership,
    /// Whether the other nodes have borne out that this directory is the latest.
    is_confirmed: bool,
}

impl Lease {
    /// Fails if no row may be read.
    pub fn check(&self) -> Result<()> {
        match (self.is_confirmed, self.membership.is_moving) {
            (true, false) => Ok(()),
            (true, true) => Err(error!(IoError, "buckets are moving between the nodes")),
            (false, _) => Err(self.node.obstacle()),
        }
    }

    /// The node that holds it.
    pub fn here(&self) -> usize {
        self.node.number()
    }
}

/// The epochs that may yet be read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Needs {
    /// This one and all later ones.
    from: Epoch,
    older: BTreeSet<Epoch>,
}

impl Needs {
    pub fn and(mut self, other: &Needs) -> Needs {
        self.from = self.from.min(other.from);
        self.older.extend(&other.older);
        self
    }
}

#[derive(Default)]
pub struct Pins {
    /// Each with its term.
    versions: Mutex<BTreeMap<Epoch, (Version, u64)>>,
    added: Condvar,
    leases: Mutex<Vec<Weak<Lease>>>,
    /// The epoch of the latest snapshot, from which any new lease is.
    published: AtomicU64,
}

impl Pins {
    /// Pins a version as soon as it is staged. Any later one was of a term that has failed.
    pub fn pin(&self, version: Version, term: u64) {
        let mut versions = self.versions.lock();
        let _freed_outside_the_lock = versions.split_off(&version.epoch());
        versions.insert(version.epoch(), (version, term));
        drop(versions);
        self.added.notify_all();
    }

    /// Moves a pin onto the latest fold, which frees the memory that it held.
    pub fn refresh(&self, mut version: Version) {
        if let Some((pinned, _)) = self.versions.lock().get_mut(&version.epoch()) {
            std::mem::swap(pinned, &mut version);
        }
    }

    /// The version of an epoch, or `None` if it is not staged here after `patience`.
    pub fn version(&self, epoch: Epoch, term: u64, patience: Duration) -> Result<Option<Version>> {
        let mut versions = self.versions.lock();
        let is_ahead = |all: &mut BTreeMap<Epoch, _>| {
            all.last_key_value().is_some_and(|(&last, _)| last + 1 == epoch)
        };
        if self.added.wait_while_for(&mut versions, is_ahead, patience).timed_out() {
            return Ok(None);
        }
        match versions.get(&epoch) {
            Some((version, of)) if *of == term => Ok(Some(version.clone())),
            _ => Err(error!(IoError, "it has restarted since the snapshot was taken")),
        }
    }

    /// What this node may yet read.
    pub fn needs(&self) -> Needs {
        let from = self.published.load(Relaxed);
        let mut leases = self.leases.lock();
        leases.retain(|lease| lease.strong_count() > 0);
        let epochs = leases.iter().filter_map(|lease| Some(lease.upgrade()?.epoch));
        Needs { from, older: epochs.filter(|&epoch| epoch < from).collect() }
    }

    /// Lets go of everything, as no other node is left.
    pub fn clear(&self) {
        self.keep(&Needs { from: Epoch::MAX, ..Needs::default() });
    }

    /// Lets go of all but what the whole cluster `needs`.
    pub fn keep(&self, needs: &Needs) {
        let is_needless = |epoch: &Epoch, _: &mut _| !needs.older.contains(epoch);
        let _freed_outside_the_lock: Vec<_> =
            self.versions.lock().extract_if(..needs.from, is_needless).collect();
    }
}

impl Node {
    /// A lease on an epoch that is no older than the latest snapshot. There is none for a database
    /// that is, and is to stay, on one node.
    pub fn lease(self: &Arc<Node>, epoch: Epoch, membership: Membership) -> Option<Arc<Lease>> {
        if self.is_alone(membership) {
            return None;
        }
        let is_confirmed = self.pins.versions.lock().contains_key(&epoch);
        let lease = Arc::new(Lease { node: Arc::clone(self), epoch, membership, is_confirmed });
        self.pins.leases.lock().push(Arc::downgrade(&lease));
        Some(lease)
    }

    /// As [`Node::lease`], for what becomes the latest snapshot.
    pub fn publish(self: &Arc<Node>, epoch: Epoch, membership: Membership) -> Option<Arc<Lease>> {
        self.cluster.store(membership.cluster, Relaxed);
        self.pins.published.store(epoch, Relaxed);
        self.lease(epoch, membership)
    }

    pub fn is_alone(&self, membership: Membership) -> bool {
        self.number() == 0 && membership.nodes.max(self.config.holders) == 1
    }
}
