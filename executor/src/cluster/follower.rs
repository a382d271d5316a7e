//! A node other than the first. It waits for node 0 to call, and follows it until the term ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use freshet_network::{Link, Listener};
use freshet_storage::{Changes, Snapshot as Version, Store};
use freshet_types::{Result, error};
use parking_lot::Mutex;

use super::door::Purpose;
use super::line::{Term, out_of_turn, unreachable};
use super::protocol::{Answer, Command, Holding};
use super::wire::Bytes;
use super::{Leader, Membership, Mesh, Node, NodeState, NodeStatus, Role, formation, open_door};
use crate::engine::{Config, Limits};
use crate::hub::{Hub, Inbox};
use crate::memory::MemoryUse;
use crate::placement::{Mover, Placement};
use crate::query::QueryOptions;
use crate::snapshot::{Snapshot, State};
use crate::state::layout::OrSqlError;
use crate::{coordinator, panics, threads};

/// How often a follower without a leader looks whether it should stop.
const POLL: Duration = Duration::from_millis(100);
/// How long a read waits to hear whether the epoch that this node has voted for counts.
const DECISION_PATIENCE: Duration = Duration::from_secs(1);

/// Runs a node's share of a cluster over its data directory.
pub struct Follower {
    hub: Arc<Hub>,
    node: Arc<Node>,
    running: Mutex<Option<(JoinHandle<()>, Option<Listener>)>>,
    /// An epoch that a read has waited for in vain, so that the next need not.
    overdue: AtomicU64,
}

impl Follower {
    /// Opens the directory, and listens for the other nodes. It needs none of them to be up.
    pub fn open(config: &Config) -> Result<Follower> {
        let limits = Limits::new(config);
        let store = Store::open_in_doubt(&config.data_dir, limits.storage).or_sql_error()?;
        let (hub, inbox) = Hub::new(store, limits, config.cluster.as_ref())?;
        let node = hub.node.clone().filter(|node| node.number() > 0);
        let node = node.ok_or_else(|| error!(InternalError, "node 0 follows no other"))?;
        let door = open_door(&hub)?;
        let (shared, own) = (Arc::clone(&hub), Arc::clone(&node));
        let thread = threads::spawn("coordinator".to_owned(), move || {
            supervise(&shared, &own, &inbox);
            shared.closed.cancel();
        })?;
        Ok(Follower { hub, node, running: Mutex::new(Some((thread, door))), overdue: 0.into() })
    }

    /// Fails unless it is working with the other nodes, or is not needed.
    pub fn check(&self) -> Result<()> {
        match self.status().state {
            NodeState::Spare => Ok(()),
            _ => self.hub.check(),
        }
    }

    /// This node, as it sees itself.
    pub fn status(&self) -> NodeStatus {
        self.node.statuses(&self.hub).swap_remove(self.node.number())
    }

    /// How memory is being used now.
    pub fn memory_use(&self) -> MemoryUse {
        self.hub.limits.usage()
    }

    /// The last commit that it has heard of.
    pub fn latest_snapshot(&self) -> Snapshot {
        self.hub.snapshot()
    }

    /// A snapshot with all that any client has been told or shown, found without asking another node:
    /// no epoch is committed without this one's vote. `None` while the cluster is in trouble.
    pub fn current_snapshot(&self) -> Option<Snapshot> {
        let voted = self.node.voted.load(SeqCst);
        if self.hub.failure.lock().is_some() {
            return None;
        }
        let is_overdue = self.overdue.load(SeqCst) == voted;
        let patience = if is_overdue { Duration::ZERO } else { DECISION_PATIENCE };
        let latest = self.hub.snapshot_after(voted.checked_sub(1)?, patience);
        if latest.epoch() < voted {
            self.overdue.store(voted, SeqCst);
            return None;
        }
        (self.node.number() < latest.state.membership.nodes).then_some(latest)
    }

    /// How to run a query that fails after `timeout`, or when this node closes.
    pub fn query_options(&self, timeout: Duration, strict: bool) -> QueryOptions {
        let cancel = self.hub.closing.child();
        cancel.reset(Some(timeout));
        QueryOptions { cancel, memory: Arc::clone(&self.hub.limits.statements), strict }
    }

    /// Counts a query that this node has answered.
    pub fn note_query(&self, took: Duration) {
        self.hub.activity.queries.observe(took);
    }

    /// A link over which to relay a client to node 0.
    pub fn tunnel(&self) -> Result<Link> {
        let link = self.node.dial(0, Purpose::Tunnel)?;
        link.set_timeout(None).map_err(|cause| unreachable(&self.node.name(0), &cause))?;
        Ok(link)
    }

    /// Leaves the cluster, and releases the directory.
    pub fn close(&self) -> Result<()> {
        self.hub.closing.cancel();
        self.node.term.lock().as_ref().inspect(|term| drop(term.end(self.node.stopping())));
        // The supervisor contains its own panics.
        let _ = self.running.lock().take().map(|(thread, _door)| thread.join());
        self.hub.store.close().or_sql_error()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("could not close the data directory: {error:#}");
        }
    }
}

fn supervise(hub: &Arc<Hub>, node: &Arc<Node>, inbox: &Inbox) {
    while !hub.closing.is_cancelled() {
        let Ok(link) = node.leads.1.recv_timeout(POLL) else { continue };
        let term = Term::begin(hub);
        *node.term.lock() = Some(Arc::clone(&term));
        let outcome = Leader::new(hub, node, &term, link).map(Arc::new).and_then(|leader| {
            panics::contain(|| follow(hub, inbox, &leader)).map_err(|error| leader.fail(error))
        });
        let cause = term.end(outcome.err().unwrap_or_else(|| node.stopping()));
        if !hub.closing.is_cancelled() {
            node.note_failure(&cause);
            *hub.failure.lock() = Some(cause);
        }
    }
}

/// Returns only once the term has ended, or this node is closing.
fn follow(hub: &Arc<Hub>, inbox: &Inbox, leader: &Arc<Leader>) -> Result<()> {
    let versions = std::iter::once(hub.store.committed()).chain(hub.store.prepared());
    leader.answer(&Answer::Hello(versions.map(|it| holding(&it)).collect::<Result<_>>()?));
    let mesh = join(hub, leader)?;
    coordinator::follow(hub, inbox, leader, &mesh)
}

fn holding(version: &Version) -> Result<Holding> {
    let (epoch, is_blank) = (version.epoch(), version.spaces().is_empty());
    Ok(Holding { epoch, membership: Membership::load(version)?, is_blank })
}

/// Obeys the commands that come before there are any workers.
fn join(hub: &Hub, leader: &Arc<Leader>) -> Result<Arc<Mesh>> {
    let (node, role) = (&leader.node, Role::Follower(Arc::clone(leader)));
    let (mut state, mut changes, mut mover) = (State::empty(), Changes::default(), None);
    loop {
        hub.closing.check()?;
        match leader.term.wait(&leader.commands)? {
            Command::Join { epoch, is_new } => {
                let settled = if is_new { hub.store.clear(epoch) } else { hub.store.settle(epoch) };
                settled.or_sql_error()?;
                let data = hub.store.committed();
                node.pins.pin(data.clone(), Membership::load(&data)?.term);
                // The leader must know of a full disk before it lets a write in.
                leader.answer(&Answer::Status(node.status(hub)));
                leader.answer(&Answer::Joined);
            }
            Command::Move { nodes } => {
                node.set_states(node.number()..node.number() + 1, NodeState::Moving);
                let mover = match &mut mover {
                    Some(mover) => mover,
                    None => mover.insert(Mover::new(Placement::new(&state.catalog)?)),
                };
                let bytes = formation::step_bytes(hub, &state);
                let step = mover.step(&hub.store.working(), node.number(), nodes, bytes)?;
                let parcels = step.parcels.into_iter().map(Bytes).collect();
                leader.answer(&Answer::Moved(parcels, step.is_done));
                changes = step.changes;
            }
            Command::Prepare { delta, dropped, parcels } => {
                leader.conclude(&mut state, &mut changes, delta, dropped);
                formation::unpack(parcels, &mut changes)?;
                role.commit_now(hub, std::mem::take(&mut changes), &state)?;
            }
            Command::Begin { workers } => return leader.connect(&state, workers),
            _ => return Err(out_of_turn()),
        }
    }
}
