//! What the engine's threads share: the store, the latest snapshot and the way to the coordinator.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, SendTimeoutError, Sender};
use dashmap::DashMap;
use freshet_catalog::ObjectId;
use freshet_storage::{Epoch, Snapshot as Version, Store};
use freshet_types::{Error, Result, error};
use parking_lot::{Condvar, Mutex};

use crate::activity::Activity;
use crate::cluster::{Cluster, Membership, Node};
use crate::coordinator::{Queued, Reply, Request, Ticket};
use crate::engine::Limits;
use crate::health::Health;
use crate::snapshot::{Snapshot, State};
use crate::state::layout::OrSqlError;
use crate::threads::{Cancel, shutting_down};

/// How often the sender of a request looks for a cancel.
const POLL: Duration = Duration::from_millis(100);

/// The health of a reader or a delivery, which its thread keeps up to date.
pub type SharedHealth = Arc<Mutex<Health>>;

pub struct Hub {
    pub store: Store,
    pub limits: Limits,
    /// Unless the server is no part of a cluster.
    pub node: Option<Arc<Node>>,
    pub activity: Activity,
    /// By source and reading object: a source's own id names its shared reader, and a sink has
    /// its own id twice.
    pub health: DashMap<(ObjectId, ObjectId), SharedHealth>,
    /// Why the coordinator has stopped, until storage recovers.
    pub failure: Mutex<Option<Error>>,
    pub closing: Cancel,
    /// The coordinator has ended, and will answer nothing more.
    pub closed: Cancel,
    /// Held by a sink's delivery thread while it lives, so that after a recovery the old thread
    /// cannot overwrite what the new one has written. Likewise by whichever uses a replication slot.
    pub delivery_turns: DashMap<ObjectId, Arc<Mutex<()>>>,
    latest: Mutex<Snapshot>,
    published: Condvar,
    requests: Sender<Queued>,
    wake: Sender<()>,
}

/// The coordinator's ends of the hub's channels.
#[derive(Clone)]
pub struct Inbox {
    pub requests: Receiver<Queued>,
    /// Rung when something other than a request needs attention.
    pub wake: Receiver<()>,
}

impl Hub {
    /// Senders wait when this many requests are queued.
    pub const MAX_REQUESTS: usize = 1024;

    pub fn new(
        store: Store,
        limits: Limits,
        cluster: Option<&Cluster>,
    ) -> Result<(Arc<Hub>, Inbox)> {
        Membership::check_flags(&store.committed(), cluster)?;
        let (latest, node) = (Snapshot::load(store.committed())?, cluster.map(Node::new));
        let awaits_others = |node: &&Arc<Node>| !node.is_alone(latest.state.membership);
        let failure = node.as_ref().filter(awaits_others).map(|node| node.obstacle());
        let (requests, request_receiver) = crossbeam_channel::bounded(Self::MAX_REQUESTS);
        let (wake, wake_receiver) = crossbeam_channel::bounded(1);
        let hub = Hub {
            latest: Mutex::new(latest.clone()),
            store,
            limits,
            node,
            activity: Activity::default(),
            health: DashMap::new(),
            failure: Mutex::new(failure),
            closing: Cancel::default(),
            closed: Cancel::default(),
            delivery_turns: DashMap::new(),
            published: Condvar::new(),
            requests,
            wake,
        };
        hub.publish(latest);
        Ok((Arc::new(hub), Inbox { requests: request_receiver, wake: wake_receiver }))
    }

    pub fn snapshot(&self) -> Snapshot {
        self.latest.lock().clone()
    }

    /// The latest snapshot, once it is newer than `epoch` or `patience` has passed.
    pub fn snapshot_after(&self, epoch: Epoch, patience: Duration) -> Snapshot {
        let mut latest = self.latest.lock();
        self.published.wait_while_for(&mut latest, |latest| latest.epoch() <= epoch, patience);
        latest.clone()
    }

    /// Which node of a cluster this is. A single server is the first.
    pub fn number(&self) -> usize {
        self.node.as_ref().map_or(0, |node| node.number())
    }

    /// A snapshot of the working version, which reaches the other nodes.
    pub fn leased(&self, working: Version, state: State) -> Snapshot {
        let mut snapshot = Snapshot::new(working, state);
        let (epoch, membership) = (snapshot.epoch(), snapshot.state.membership);
        snapshot.lease = self.node.as_ref().and_then(|node| node.lease(epoch, membership));
        snapshot
    }

    pub fn publish(&self, mut snapshot: Snapshot) {
        let (epoch, membership) = (snapshot.epoch(), snapshot.state.membership);
        snapshot.lease = self.node.as_ref().and_then(|node| node.publish(epoch, membership));
        let _freed_outside_the_lock = std::mem::replace(&mut *self.latest.lock(), snapshot);
        self.published.notify_all();
    }

    /// Moves the latest snapshot onto the latest fold, which frees the memory that it pinned.
    pub fn refresh(&self) {
        let mut data = self.store.committed();
        self.node.as_ref().inspect(|node| node.pins.refresh(data.clone()));
        let mut latest = self.latest.lock();
        if latest.epoch() == data.epoch() {
            std::mem::swap(&mut latest.data, &mut data);
        }
    }

    pub fn send(&self, request: Request) -> Result<()> {
        self.enqueue(Queued { request, ticket: Ticket::default() })
    }

    fn enqueue(&self, mut queued: Queued) -> Result<()> {
        if let Some(follower) = self.node.as_ref().filter(|node| node.number() > 0) {
            return follower.forward(self, queued.request);
        }
        loop {
            queued.ticket.check()?;
            match self.requests.send_timeout(queued, POLL) {
                Ok(()) => return Ok(()),
                Err(SendTimeoutError::Timeout(unsent)) => queued = unsent,
                Err(SendTimeoutError::Disconnected(_)) => return Err(self.interruption()),
            }
        }
    }

    /// Sends a request and waits for its answer.
    pub fn request<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T> {
        self.exchange(&Ticket::default(), &mut || {}, request)
    }

    /// As [`Hub::request`]. It fails with the cancel's error only if the request has no effect.
    pub fn request_unless<T>(
        &self,
        cancel: &Cancel,
        request: impl FnOnce(Reply<T>) -> Request,
    ) -> Result<T> {
        self.request_while(cancel, &mut || {}, request)
    }

    /// As [`Hub::request_unless`], and calls `meanwhile` now and then until there is an answer.
    pub fn request_while<T>(
        &self,
        cancel: &Cancel,
        meanwhile: &mut dyn FnMut(),
        request: impl FnOnce(Reply<T>) -> Request,
    ) -> Result<T> {
        self.exchange(&Ticket::cancelled_by(cancel), meanwhile, request)
    }

    fn exchange<T>(
        &self,
        ticket: &Ticket,
        meanwhile: &mut dyn FnMut(),
        request: impl FnOnce(Reply<T>) -> Request,
    ) -> Result<T> {
        let (reply, outcome) = crossbeam_channel::bounded(1);
        self.enqueue(Queued { request: request(reply), ticket: ticket.clone() })?;
        loop {
            // A request that the coordinator never took stays queued, with its way to reply.
            let is_closed = self.closed.is_cancelled();
            let is_dropped = match outcome.recv_timeout(POLL) {
                Ok(outcome) => return outcome,
                Err(cause) => is_closed || cause == RecvTimeoutError::Disconnected,
            };
            if (is_dropped || ticket.is_cancelled()) && ticket.claim() {
                ticket.check()?;
                self.check()?;
                return Err(error!(
                    SerializationFailure,
                    "could not serialize access due to a concurrent drop or cancel"
                ));
            }
            if is_dropped {
                return Err(self.interruption());
            }
            meanwhile();
        }
    }

    /// Fails while writes are being refused.
    pub fn check(&self) -> Result<()> {
        if self.closing.is_cancelled() || self.failure.lock().is_some() {
            return Err(self.interruption());
        }
        self.shortage().map_or(Ok(()), Err).map_err(|error| {
            error
                .with_hint("Make room on the disk, or drop something. Writes resume by themselves.")
        })
    }

    /// Why a disk counts as full. Node 0 answers for those of all nodes.
    pub fn shortage(&self) -> Option<Error> {
        self.own_shortage().or_else(|| {
            let leader = self.node.as_ref().filter(|node| node.number() == 0)?;
            let nodes = self.latest.lock().state.membership.nodes;
            leader.shortage(nodes)
        })
    }

    pub fn own_shortage(&self) -> Option<Error> {
        self.store.shortage().map_or(Ok(()), Err).or_sql_error().err()
    }

    pub fn wake(&self) {
        // A full channel means that the coordinator has been rung already.
        let _ = self.wake.try_send(());
    }

    /// Why a request was dropped without an answer.
    pub fn interruption(&self) -> Error {
        match self.failure.lock().clone() {
            Some(failure) if !self.closing.is_cancelled() => failure,
            _ => shutting_down(),
        }
    }
}

/// A thread that talks to another system. Dropping this tells it to stop but does not wait, since
/// it may be stuck in a call to that system until its deadline.
pub struct Background {
    pub health: SharedHealth,
    pub stop: Cancel,
    hub: Arc<Hub>,
    name: (ObjectId, ObjectId),
}

impl Background {
    pub fn register(hub: &Arc<Hub>, name: (ObjectId, ObjectId)) -> Background {
        let health = SharedHealth::default();
        hub.health.insert(name, Arc::clone(&health));
        Background { health, stop: Cancel::default(), hub: Arc::clone(hub), name }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop.cancel();
        self.hub.health.remove_if(&self.name, |_, health| Arc::ptr_eq(health, &self.health));
    }
}
