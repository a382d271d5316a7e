//! What is known of each node. A follower reports with every beat, and node 0 keeps the latest.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use freshet_catalog::ObjectId;
use freshet_storage::Epoch;
use freshet_types::{Error, SqlState, error};
use serde::{Deserialize, Serialize};

use super::line::SILENCE;
use super::pins::Needs;
use super::{Lease, Node};
use crate::activity::Tally;
use crate::health::{Health, Trouble};
use crate::hub::Hub;
use crate::placement::{BUCKETS, holder};

/// How a node is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeState {
    /// It works with the others.
    Running,
    /// It waits for them.
    #[default]
    Joining,
    /// Buckets are moving.
    Moving,
    /// It holds nothing, and may be stopped.
    Spare,
    /// It answers, but its disk does not, and every write waits for that.
    Stalled,
    /// It does not answer.
    Unreachable,
    /// It has the wrong secret, version or directory.
    Refused,
}

impl NodeState {
    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            NodeState::Running => "running",
            NodeState::Joining => "joining",
            NodeState::Moving => "moving",
            NodeState::Spare => "spare",
            NodeState::Stalled => "stalled",
            NodeState::Unreachable => "unreachable",
            NodeState::Refused => "refused",
        }
    }
}

/// One node, as last heard of.
#[derive(Clone, Debug)]
pub struct NodeStatus {
    /// Its number.
    pub node: usize,
    /// Where it listens for the others; empty for a server that is no cluster.
    pub address: String,
    /// How it is doing.
    pub state: NodeState,
    /// How many it holds.
    pub buckets: usize,
    /// How many it runs.
    pub workers: usize,
    /// Its last commit.
    pub epoch: u64,
    /// What it has resident.
    pub memory_bytes: u64,
    /// What its store takes.
    pub disk_bytes: u64,
    /// What it has sent to other nodes since it started.
    pub sent_bytes: u64,
    /// When it last answered, as a `timestamptz`.
    pub last_seen: Option<i64>,
    /// What last went wrong with it, even if that has passed.
    pub last_error: Option<Error>,
}

/// What the other nodes have cost node 0 since it started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coordination {
    /// How many epochs they have committed together.
    pub epochs: u64,
    /// How long it has waited for their answers and votes, once its own work was done.
    pub micros: u64,
}

/// What a node says of itself.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Status {
    pub needs: Needs,
    /// Tells one of its processes from the next.
    started_at: i64,
    workers: usize,
    epoch: Epoch,
    memory_bytes: u64,
    sent_bytes: u64,
    /// Why its disk counts as full.
    shortage: Option<Error>,
    /// Whether its disk has been at one commit for longer than a node may be silent.
    is_stalled: bool,
    /// The look-ups that it has answered itself.
    queries: Vec<Tally>,
    /// What it stores of each object.
    sizes: BTreeMap<ObjectId, u64>,
    connections: BTreeMap<(ObjectId, ObjectId), Connection>,
}

/// The part of a [`Health`] that node 0's own does not tell.
#[derive(Clone, Serialize, Deserialize)]
struct Connection {
    /// With how long it has lasted.
    trouble: Option<(Error, Duration)>,
    last_error: Option<Error>,
    delivered: Epoch,
}

#[derive(Clone, Default)]
pub struct Peer {
    state: NodeState,
    last_seen: Option<i64>,
    last_error: Option<Error>,
    /// Of this node alone: the last failure that was logged.
    logged: Option<Error>,
    pub status: Status,
    /// Those of its processes that have ended, without which the counts would fall.
    earlier_queries: Vec<Tally>,
}

fn add(all: &mut Vec<Tally>, more: &[Tally]) {
    for (ours, (_, count, total)) in all.iter_mut().zip(more) {
        *ours = (ours.0, ours.1 + count, ours.2 + *total);
    }
    all.extend(more.iter().skip(all.len()));
}

impl Status {
    fn of(hub: &Hub) -> Status {
        let (data, mut sizes) = (hub.store.committed(), BTreeMap::new());
        for space in data.spaces() {
            *sizes.entry(crate::state::layout::object_of(space)).or_default() += data.bytes(space);
        }
        let connections = hub.health.iter().map(|entry| {
            let Health { trouble, last_error, delivered, .. } = entry.value().lock().clone();
            let trouble = trouble.map(|trouble| (trouble.error, trouble.since.elapsed()));
            (*entry.key(), Connection { trouble, last_error, delivered })
        });
        Status {
            workers: hub.limits.workers(),
            epoch: data.epoch(),
            memory_bytes: hub.limits.usage().resident_bytes.unwrap_or(0) as u64,
            shortage: hub.own_shortage(),
            sizes,
            connections: connections.collect(),
            ..Status::default()
        }
    }
}

impl NodeStatus {
    /// That of a server which is no cluster.
    pub(crate) fn alone(hub: &Hub) -> NodeStatus {
        let (status, last_seen) = (Status::of(hub), Some(crate::now()));
        let peer = Peer { state: NodeState::Running, last_seen, status, ..Peer::default() };
        NodeStatus::new(0, "", 1, &peer)
    }

    fn new(node: usize, address: &str, nodes: usize, peer: &Peer) -> NodeStatus {
        let Status { workers, epoch, memory_bytes, sent_bytes, .. } = peer.status;
        NodeStatus {
            node,
            address: address.to_owned(),
            state: match peer.state {
                NodeState::Running if peer.status.is_stalled => NodeState::Stalled,
                state => state,
            },
            buckets: (0..BUCKETS).filter(|&bucket| holder(bucket, nodes) == node).count(),
            workers,
            epoch,
            memory_bytes,
            disk_bytes: peer.status.sizes.values().sum(),
            sent_bytes,
            last_seen: peer.last_seen,
            last_error: peer.last_error.clone(),
        }
    }
}

impl Node {
    pub(super) fn status(&self, hub: &Hub) -> Status {
        let sent_bytes = self.secret.sent_bytes.load(Relaxed);
        let is_stalled = self.writing_since.lock().is_some_and(|since| since.elapsed() >= SILENCE);
        let queries = hub.activity.queries.buckets().collect();
        let (needs, started_at) = (self.pins.needs(), self.started_at);
        Status { needs, started_at, sent_bytes, is_stalled, queries, ..Status::of(hub) }
    }

    /// Runs `write`, which waits for this node's disk.
    pub(super) fn on_disk<T>(&self, write: impl FnOnce() -> T) -> T {
        *self.writing_since.lock() = Some(Instant::now());
        let outcome = write();
        *self.writing_since.lock() = None;
        outcome
    }

    /// Adds to node 0's `queries` those that the others have answered.
    pub fn add_queries(&self, queries: &mut Vec<Tally>) {
        for peer in &self.peers.lock()[1..] {
            add(queries, &peer.status.queries);
            add(queries, &peer.earlier_queries);
        }
    }

    /// Every listed node. Only node 0 knows of others than itself.
    pub fn statuses(&self, hub: &Hub) -> Vec<NodeStatus> {
        self.note_status(self.number(), self.status(hub));
        let (nodes, peers) = (hub.snapshot().state.membership.nodes, self.peers.lock());
        let listed = self.config.addresses.iter().zip(&*peers).enumerate();
        let status = |(node, (address, peer)): (usize, (&String, &Peer))| {
            let mut status = NodeStatus::new(node, address, nodes, peer);
            let is_spare = node >= nodes.max(self.config.holders) && self.number() == 0;
            if is_spare && peers[0].state == NodeState::Running {
                // That it has been stopped is no fault.
                (status.state, status.workers, status.last_error) = (NodeState::Spare, 0, None);
            }
            status
        };
        listed.map(status).collect()
    }

    pub(super) fn running_followers(&self) -> Vec<usize> {
        let peers = self.peers.lock();
        (1..peers.len()).filter(|&node| peers[node].state == NodeState::Running).collect()
    }

    pub fn coordination(&self) -> Coordination {
        Coordination { epochs: self.epochs.load(Relaxed), micros: self.waited_micros.load(Relaxed) }
    }

    pub(super) fn note_status(&self, node: usize, status: Status) {
        let peer = &mut self.peers.lock()[node];
        if status.is_stalled && !peer.status.is_stalled {
            let cause = error!(IoError, "the disk of {} does not answer", self.name(node));
            tracing::error!("writes are waiting: {cause}");
            peer.last_error = Some(cause);
        }
        if status.started_at != peer.status.started_at {
            add(&mut peer.earlier_queries, &peer.status.queries);
        }
        (peer.status, peer.last_seen) = (status, Some(crate::now()));
    }

    /// Notes that a node has answered a call, or why it has not or cannot be worked with.
    pub(super) fn note_call(&self, node: usize, failure: Option<&Error>) {
        let peer = &mut self.peers.lock()[node];
        peer.state = match failure.map(|failure| failure.state) {
            // It is judged only once all have answered, and must not seem well until then.
            None if peer.state == NodeState::Refused => NodeState::Refused,
            None => NodeState::Joining,
            Some(SqlState::IoError) => NodeState::Unreachable,
            Some(_) => NodeState::Refused,
        };
        match failure {
            Some(failure) => peer.last_error = Some(failure.clone()),
            None => peer.last_seen = Some(crate::now()),
        }
    }

    pub(super) fn set_states(&self, nodes: Range<usize>, state: NodeState) {
        self.peers.lock()[nodes].iter_mut().for_each(|peer| peer.state = state);
    }

    /// Notes that so many nodes work together.
    pub fn note_running(&self, nodes: usize) {
        tracing::info!("the cluster has formed, with {nodes} nodes");
        self.set_states(0..nodes.min(self.config.addresses.len()), NodeState::Running);
        // One to a machine that has vanished would fail its next question, and only after a wait.
        self.idle_links.iter().for_each(|idle| idle.lock().clear());
    }

    /// Why the disk of one of so many nodes other than the first counts as full.
    pub fn shortage(&self, nodes: usize) -> Option<Error> {
        self.peers.lock().iter().enumerate().take(nodes).skip(1).find_map(|(node, peer)| {
            Some(peer.status.shortage.clone()?.context(format_args!("on {}", self.name(node))))
        })
    }

    /// Notes why a term has ended or could not begin, and logs that unless it is as the last time.
    pub fn note_failure(&self, cause: &Error) {
        let mut peers = self.peers.lock();
        let own = &mut peers[self.number()];
        let is_news = own.logged.replace(cause.clone()).as_ref() != Some(cause);
        if own.state == NodeState::Running || is_news {
            tracing::error!("writes are refused until the cluster has formed: {cause:#}");
        }
        for (node, peer) in peers.iter_mut().enumerate() {
            if cause.message.contains(&format!("{} is unreachable", self.name(node))) {
                (peer.state, peer.last_error) = (NodeState::Unreachable, Some(cause.clone()));
            } else if matches!(peer.state, NodeState::Running | NodeState::Moving) {
                peer.state = NodeState::Joining;
            }
        }
        peers[self.number()].last_error = Some(cause.clone());
    }

    /// Notes that a caller was turned away.
    pub(super) fn note_refusal(&self, cause: &Error) {
        let own = &mut self.peers.lock()[self.number()];
        if own.last_error.replace(cause.clone()).as_ref() != Some(cause) {
            tracing::warn!("refused a connection: {cause:#}");
        }
    }

    pub(super) fn note_release(&self) {
        let own = &mut self.peers.lock()[self.number()];
        if std::mem::replace(&mut own.state, NodeState::Spare) != NodeState::Spare {
            tracing::info!("this node is spare: it holds no buckets, and may be stopped");
        }
    }

    /// Why the cluster has not formed.
    pub fn obstacle(&self) -> Error {
        let last = self.peers.lock()[self.number()].last_error.clone();
        last.unwrap_or_else(|| match self.number() {
            0 => error!(IoError, "the cluster has not formed yet"),
            _ => error!(IoError, "the cluster has not formed: {} has not called", self.name(0)),
        })
    }

    /// What the others are told when this node closes.
    pub fn stopping(&self) -> Error {
        error!(IoError, "{} is unreachable: it has been stopped", self.name(self.number()))
    }

    /// Lets go of the versions that none of so many nodes needs, and says which they do.
    pub(super) fn release(&self, nodes: usize) -> Needs {
        let own = self.pins.needs();
        let all = self.peers.lock()[1..nodes].iter().fold(own, |all, it| all.and(&it.status.needs));
        self.pins.keep(&all);
        all
    }

    /// Adds to node 0's `health` of a connection that of the same on the others of so many nodes.
    pub fn add_health(&self, name: (ObjectId, ObjectId), nodes: usize, health: &mut Health) {
        for (node, peer) in self.peers.lock().iter().enumerate().take(nodes).skip(1) {
            let theirs = peer.status.connections.get(&name);
            if health.deliverers.contains(&node) {
                health.delivered = health.delivered.min(theirs.map_or(0, |it| it.delivered));
            }
            let Some(Connection { trouble, last_error, .. }) = theirs.cloned() else { continue };
            let there = |error: Error| error.context(format_args!("on {}", self.name(node)));
            health.last_error = health.last_error.take().or(last_error.map(there));
            if let Some((error, age)) = trouble.filter(|_| health.trouble.is_none()) {
                let since = Instant::now().checked_sub(age).unwrap_or_else(Instant::now);
                health.last_error = Some(there(error.clone()));
                health.trouble = Some(Trouble { error: there(error), is_fatal: false, since });
            }
        }
    }
}

impl Lease {
    /// What the other nodes have last said that they store of an object.
    pub fn bytes_elsewhere(&self, object: ObjectId) -> u64 {
        let peers = self.node.peers.lock();
        let others = peers.iter().take(self.membership.nodes).skip(1);
        others.filter_map(|peer| peer.status.sizes.get(&object)).sum()
    }
}
