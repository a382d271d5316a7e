//! The one thread that decides what each epoch contains.
//!
//! An epoch takes the waiting DDL, DML, source chunks and backfill chunks, has the workers
//! compute their consequences, and stages everything as one atomic commit. One epoch computes at
//! a time, reading the *working* version of storage; only its commit overlaps the next.
//!
//! Start-up and recovery from a failed commit are the same path: a new coordinator is built from
//! the last committed snapshot, and nothing but waiting requests carries over.
//!
//! While a disk is full, epochs take no new data. Drops and deliveries go on, in the room that
//! storage has reserved.

mod backfill;
mod commit;
mod ddl;
mod epoch;
mod follow;
mod ingest;
mod lead;
mod line;
mod memory;
mod pace;
mod rekey;
mod replace;
mod replicas;
mod request;
mod runtime;
mod schedule;
mod sources;
mod tables;
mod time;
mod watch;
mod writes;

use std::sync::Arc;
use std::time::{Duration, Instant};

use commit::Committer;
use crossbeam_channel::select;
pub use ddl::{Creation, Definition};
pub use epoch::write_records;
use epoch::{Draft, Scope};
pub use follow::follow;
use freshet_types::{Error, Result, SqlState};
pub use line::{Queued, Ticket};
pub use pace::Demand;
use pace::Pace;
pub use request::{Reply, Request, Transacted};
use runtime::Runtime;
pub use writes::{WriteSet, check_not_null};

use crate::cluster;
use crate::hub::{Hub, Inbox};
use crate::memory::Governor;
use crate::panics;
use crate::snapshot::State;
use crate::state::layout::OrSqlError;

/// How often an idle coordinator wakes, to free memory that a fold has made needless.
const IDLE_TICK: Duration = Duration::from_secs(1);
/// How often a full disk is tried, or memory is looked for.
const ROOM_TICK: Duration = Duration::from_millis(250);
/// How long writes are refused after a failure before storage is tried again.
const RECOVERY_DELAY: Duration = Duration::from_secs(1);
/// The same in a cluster, where a node that is missing may be back at any moment. It doubles.
const FIRST_CALL_DELAY: Duration = Duration::from_millis(25);

/// Coordinates until the engine closes, recovering from any failure of storage or of another node.
pub fn supervise(hub: &Arc<Hub>, inbox: &Inbox) {
    let first_delay = if hub.node.is_some() { FIRST_CALL_DELAY } else { RECOVERY_DELAY };
    let (mut delay, mut tried_at) = (first_delay, Instant::now());
    let mut outcome = panics::contain(|| Coordinator::start(hub, inbox)?.run());
    while let Err(error) = outcome
        && !hub.closing.is_cancelled()
    {
        match &hub.node {
            Some(node) => node.note_failure(&error),
            None => tracing::error!("writes are refused until storage recovers: {error:#}"),
        }
        let is_disk_full = error.state == SqlState::DiskFull;
        *hub.failure.lock() = Some(error);
        let has_lasted = tried_at.elapsed() >= RECOVERY_DELAY && !is_disk_full;
        delay = if has_lasted { first_delay } else { RECOVERY_DELAY.min(delay * 2) };
        // Dropping a request tells its sender of the failure. A drop may be the cure, so it waits.
        let deadline = Instant::now() + delay;
        let arrivals = std::iter::from_fn(|| inbox.requests.recv_deadline(deadline).ok());
        let drops = arrivals.filter(|queued| is_disk_full && queued.is_drop());
        let drops = drops.take(Hub::MAX_REQUESTS).collect();
        if hub.closing.is_cancelled() {
            return;
        }
        tried_at = Instant::now();
        outcome = panics::contain(|| {
            if hub.node.is_none() || !hub.store.is_settled() {
                hub.store.recover().or_sql_error()?;
                tracing::info!("storage has recovered");
            }
            Coordinator::resume(hub, inbox, drops)?.run()
        });
    }
}

struct Coordinator {
    hub: Arc<Hub>,
    inbox: Inbox,
    /// As of the working version, and then of the epoch being drafted.
    state: State,
    /// Before the runtime, which a commit in progress may need.
    committer: Committer,
    runtime: Runtime,
    pace: Pace,
    governor: Governor,
    requests: Vec<Queued>,
    /// The next epoch is for the waiting drops, since what else it would take has gone wrong before.
    drops_go_first: bool,
    /// How long an epoch may hold up a drop or a cancel.
    patience: Duration,
    looked_for_room_at: Instant,
    looked_for_idle_at: Instant,
    ticked_at: Instant,
}

impl Coordinator {
    fn new(hub: &Arc<Hub>, inbox: &Inbox, runtime: Runtime) -> Result<Coordinator> {
        *hub.failure.lock() = None;
        let state = hub.snapshot().state;
        hub.node.as_ref().inspect(|node| node.note_running(state.membership.nodes));
        Ok(Coordinator {
            hub: Arc::clone(hub),
            inbox: inbox.clone(),
            state,
            committer: Committer::start(hub, runtime.role.clone())?,
            runtime,
            pace: Pace::new(hub.limits.epoch_bytes),
            governor: Governor::new(&hub.limits),
            requests: Vec::new(),
            drops_go_first: false,
            patience: watch::FIRST_PATIENCE,
            looked_for_room_at: Instant::now(),
            looked_for_idle_at: Instant::now(),
            ticked_at: Instant::now(),
        })
    }

    fn start(hub: &Arc<Hub>, inbox: &Inbox) -> Result<Coordinator> {
        let role = cluster::form(hub)?;
        let mesh = role.crew().map(|crew| crew.connect(hub.limits.workers())).transpose()?;
        let mut runtime = Runtime::new(hub, role, mesh.as_ref())?;
        let unstartable = runtime.reconcile(&hub.snapshot().state, &[])?;
        let mut coordinator = Coordinator::new(hub, inbox, runtime)?;
        if !unstartable.is_empty() {
            let mut draft = Draft::new(hub.store.working(), &coordinator.state);
            unstartable.into_iter().for_each(|(object, cause)| draft.fail(object, &cause));
            coordinator.commit(draft)?;
        }
        Ok(coordinator)
    }

    /// Starts after an epoch that failed or was abandoned, perhaps for its size.
    fn resume(hub: &Arc<Hub>, inbox: &Inbox, requests: Vec<Queued>) -> Result<Coordinator> {
        // The senders of the requests look for the reason as soon as those are dropped.
        let note = |error: &Error| *hub.failure.lock() = Some(error.clone());
        let mut coordinator = Coordinator::start(hub, inbox).inspect_err(note)?;
        coordinator.pace.start_small();
        coordinator.drops_go_first = requests.iter().any(Queued::is_drop);
        coordinator.requests = requests;
        Ok(coordinator)
    }

    fn run(mut self) -> Result<()> {
        while !self.hub.closing.is_cancelled() {
            self.committer.note_failure(self.runtime.role.check())?;
            self.committer.check()?;
            self.receive();
            self.runtime.sample();
            self.govern_memory()?;
            let is_disk_full = self.is_disk_full();
            if is_disk_full {
                self.requests.retain(Queued::is_essential);
            }
            let scope = match std::mem::take(&mut self.drops_go_first) || is_disk_full {
                true => Scope::Essentials,
                false => Scope::Everything,
            };
            let for_time = (scope == Scope::Everything).then(|| self.time_to_wait()).flatten();
            match self.pace.wait(self.demand(scope)).into_iter().chain(for_time).min() {
                Some(Duration::ZERO) => {
                    if !self.run_epoch(scope)? {
                        self = self.start_over()?;
                    }
                    self.governor.note_epoch(self.pace.budget_bytes, &self.hub.limits);
                }
                Some(wait) => self.idle(wait),
                None if is_disk_full || self.governor.is_crowded(&self.hub.limits) => {
                    self.idle(ROOM_TICK)
                }
                None => self.idle(IDLE_TICK),
            }
        }
        self.committer.finish();
        self.leave();
        Ok(())
    }

    /// Tells the other nodes that this one is closing.
    fn leave(&self) {
        if let Some((crew, node)) = self.runtime.role.crew().zip(self.hub.node.as_ref()) {
            crew.term.end(node.stopping());
        }
    }

    /// Takes the requests that have arrived, and forgets those whose senders have given up.
    fn receive(&mut self) {
        self.requests.retain(|queued| !queued.ticket.is_cancelled());
        // An epoch may have put some off, and those count towards the bound.
        let room = Hub::MAX_REQUESTS.saturating_sub(self.requests.len());
        let arrivals = &self.inbox.requests;
        self.requests.extend(arrivals.try_iter().take(arrivals.len().min(room)));
    }

    fn idle(&mut self, wait: Duration) {
        select! {
            recv(self.inbox.requests) -> request => self.requests.extend(request),
            recv(self.inbox.wake) -> _ => {}
            default(wait) => self.hub.refresh(),
        }
    }

    fn is_disk_full(&mut self) -> bool {
        if self.hub.store.shortage().is_some() && self.looked_for_room_at.elapsed() >= ROOM_TICK {
            self.looked_for_room_at = Instant::now();
            // The latest snapshot may be all that keeps dropped files on the disk.
            self.hub.refresh();
            self.hub.store.look_for_room();
        }
        self.hub.shortage().is_some()
    }

    /// Replaces a coordinator whose dataflows have taken in part of an abandoned epoch.
    fn start_over(self) -> Result<Coordinator> {
        let Coordinator { hub, inbox, runtime, committer, requests, patience, pace, .. } = self;
        // This waits for the epoch before to be committed.
        drop((committer, runtime));
        hub.failure.lock().clone().map_or(Ok(()), Err)?;
        let mut coordinator = Coordinator::resume(&hub, &inbox, requests)?;
        coordinator.patience = patience.saturating_mul(2);
        coordinator.pace.ceiling = pace.ceiling;
        Ok(coordinator)
    }
}
