//! Which cluster a directory belongs to, and whether it may be believed.
//!
//! The record is committed like any other change, on every node, and is part of the data format.

use std::hash::{BuildHasher, RandomState};

use freshet_storage::{Epoch, Run, RunBuilder, Snapshot as Version};
use freshet_types::{Error, Result, error};
use serde::{Deserialize, Serialize};

use super::Cluster;
use super::door::refusal;
use super::protocol::Holding;
use crate::state::layout::{self, OrSqlError};

const KEY: &[u8] = b"membership";

/// The same on all the nodes of a cluster at one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    /// Drawn at random when the cluster first forms, and 0 until then.
    pub cluster: u64,
    /// Drawn whenever it forms. Two histories may give an epoch the same number, but not this.
    pub term: u64,
    /// How many nodes, from the first on, may have data.
    pub nodes: usize,
    /// Some entries may not be on the nodes that they belong to.
    pub is_moving: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    membership: Membership,
    node: usize,
}

impl Membership {
    pub const ALONE: Membership = Membership { cluster: 0, term: 0, nodes: 1, is_moving: false };

    pub fn load(data: &Version) -> Result<Membership> {
        Ok(load(data)?.membership)
    }

    /// The write that stores it on `node`.
    pub fn to_run(self, node: usize) -> Run {
        let mut writes = RunBuilder::new(layout::COUNTERS);
        writes.put_with(KEY, |out| {
            let record = Record { membership: self, node };
            serde_json::to_writer(out, &record).expect("the record is plain data");
        });
        writes.finish()
    }

    /// That of a new term, in which so many nodes are to hold the buckets.
    pub(super) fn next(self, holders: usize) -> Membership {
        let draw = || RandomState::new().hash_one(crate::now()).max(1);
        Membership {
            cluster: if self.cluster == 0 { draw() } else { self.cluster },
            term: draw(),
            nodes: self.nodes.max(holders),
            is_moving: self.is_moving || self.nodes != holders,
        }
    }

    /// Refuses to open a directory as another node than it was, or without the rest of its cluster.
    pub fn check_flags(data: &Version, cluster: Option<&Cluster>) -> Result<()> {
        let Record { membership: Membership { nodes, cluster: id, .. }, node } = load(data)?;
        let (given, listed) = cluster.map_or((0, 1), |it| (it.node, it.addresses.len()));
        if id != 0 && node != given {
            let error = refusal(format!("the data directory is that of node {node} of a cluster"));
            return Err(error.with_hint(format!("Start it with --cluster and --node {node}.")));
        }
        if listed < nodes {
            let error = refusal(format!("the database is spread over {nodes} nodes"));
            return Err(error.with_hint(format!(
                "List them all in --cluster. To shrink it, add --nodes {listed}, and wait until \
                 freshet.nodes shows the others as spare."
            )));
        }
        Ok(())
    }

    /// Whether `node`, which is called `name`, can go on from node 0's `epoch`. If not, says which
    /// of the two is at fault.
    pub(super) fn judge(
        self,
        epoch: Epoch,
        (node, name): (usize, &str),
        holdings: &[Holding],
    ) -> Result<(), (usize, Error)> {
        let is_vacant =
            |it: &Holding| it.is_blank || it.membership.cluster != 0 && node >= it.membership.nodes;
        let fits = |it: &Holding| match node < self.nodes {
            true => (it.epoch, it.membership) == (epoch, self),
            false => is_vacant(it),
        };
        // The last commit of a server that ran alone looks as if it were only prepared.
        let own = holdings.iter().find(|it| !it.is_blank && it.membership.cluster == 0);
        let Some(held) = own.or(holdings.first().filter(|_| !holdings.iter().any(fits))) else {
            return Ok(());
        };
        let (theirs, at) = (held.membership.cluster, held.epoch);
        let (culprit, message) = match () {
            _ if held.is_blank => (node, format!("{name} has an empty data directory")),
            _ if theirs == 0 => (node, format!("{name} has a database of its own")),
            _ if self.cluster == 0 => {
                (0, format!("node 0 has an empty or stale data directory, unknown to {name}"))
            }
            _ if theirs != self.cluster => (node, format!("{name} belongs to another cluster")),
            _ if at > epoch || node >= self.nodes => (
                0,
                format!(
                    "node 0 has a stale data directory: it is at epoch {epoch}, {name} at {at}"
                ),
            ),
            _ => (
                node,
                format!(
                    "{name} has a stale data directory: it is at epoch {at}, node 0 at {epoch}"
                ),
            ),
        };
        let hint = "Start it on the directory that it had last, or restore a backup on every node.";
        Err((culprit, refusal(message).with_hint(hint)))
    }
}

fn load(data: &Version) -> Result<Record> {
    let mut stored = Vec::new();
    if !data.get(layout::COUNTERS, KEY, &mut stored).or_sql_error()? {
        return Ok(Record { membership: Membership::ALONE, node: 0 });
    }
    serde_json::from_slice(&stored).map_err(|cause| {
        error!(DataCorrupted, "could not understand the cluster's record: {cause}")
    })
}

/// The write that makes a restored store `node` of so many. It must follow the restored entries.
/// `id` tells the backup from any other, and is the same on every node.
pub fn mark_restored(id: u64, node: usize, nodes: usize) -> Run {
    let cluster = (id ^ nodes as u64).max(1);
    Membership { cluster, term: 0, nodes, is_moving: false }.to_run(node)
}
