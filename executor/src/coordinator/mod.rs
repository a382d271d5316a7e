//! The one thread that decides what each epoch contains.
//!
//! An epoch takes the waiting DDL, DML, source chunks and backfill chunks, has the workers
//! compute their consequences, and stages everything as one atomic commit. One epoch computes at
//! a time, reading the *working* version of storage; only its commit overlaps the next.
//!
//! Start-up and recovery from a failed commit are the same path: a new coordinator is built from
//! the last committed snapshot, and nothing else carries over.

mod backfill;
mod commit;
mod ddl;
mod epoch;
mod ingest;
mod pace;
mod request;
mod runtime;
mod schedule;
mod sources;
mod tables;
mod writes;

use std::sync::Arc;
use std::time::{Duration, Instant};

use commit::Committer;
use crossbeam_channel::select;
pub use ddl::{Creation, Definition};
use epoch::Draft;
use freshet_types::Result;
use pace::Pace;
pub use request::{Reply, Request};
use runtime::Runtime;
pub use writes::{WriteSet, check_not_null};

use crate::hub::{Hub, Inbox};
use crate::panics;
use crate::snapshot::State;
use crate::state::layout::OrSqlError;

/// How often an idle coordinator wakes, to free memory that a fold has made needless.
const IDLE_TICK: Duration = Duration::from_secs(1);
/// How long writes are refused after a failure before storage is tried again.
const RECOVERY_DELAY: Duration = Duration::from_secs(1);

/// Coordinates until the engine closes, recovering from any failure of storage.
pub fn supervise(hub: &Arc<Hub>, inbox: &Inbox) {
    let mut outcome = panics::contain(|| Coordinator::start(hub)?.run(inbox));
    while let Err(error) = outcome
        && !hub.closing.is_cancelled()
    {
        tracing::error!("writes are refused until storage recovers: {error:#}");
        *hub.failure.lock() = Some(error);
        // Dropping a request tells its sender of the failure.
        let deadline = Instant::now() + RECOVERY_DELAY;
        while inbox.requests.recv_deadline(deadline).is_ok() {}
        if hub.closing.is_cancelled() {
            return;
        }
        outcome = panics::contain(|| {
            hub.store.recover().or_sql_error()?;
            *hub.failure.lock() = None;
            tracing::info!("storage has recovered");
            Coordinator::start(hub)?.run(inbox)
        });
    }
}

struct Coordinator {
    hub: Arc<Hub>,
    /// As of the working version, and then of the epoch being drafted.
    state: State,
    runtime: Runtime,
    committer: Committer,
    pace: Pace,
    requests: Vec<Request>,
}

impl Coordinator {
    fn start(hub: &Arc<Hub>) -> Result<Coordinator> {
        let state = hub.snapshot().state;
        let mut runtime = Runtime::new(hub)?;
        let unstartable = runtime.reconcile(&state, &[])?;
        let mut coordinator = Coordinator {
            hub: Arc::clone(hub),
            state,
            runtime,
            committer: Committer::start(hub)?,
            pace: Pace::new(hub.limits.epoch_bytes),
            requests: Vec::new(),
        };
        if !unstartable.is_empty() {
            let mut draft = Draft::new(hub.store.working(), &coordinator.state);
            unstartable.into_iter().for_each(|(object, cause)| draft.fail(object, &cause));
            coordinator.commit(draft)?;
        }
        Ok(coordinator)
    }

    fn run(mut self, inbox: &Inbox) -> Result<()> {
        while !self.hub.closing.is_cancelled() {
            self.committer.check()?;
            // An epoch may have put some off, and those count towards the bound.
            let room = Hub::MAX_REQUESTS.saturating_sub(self.requests.len());
            self.requests.extend(inbox.requests.try_iter().take(inbox.requests.len().min(room)));
            let wait = self.pace.wait(self.demand());
            if wait == Some(Duration::ZERO) {
                self.run_epoch()?;
                continue;
            }
            select! {
                recv(inbox.requests) -> request => self.requests.extend(request),
                recv(inbox.wake) -> _ => {}
                default(wait.unwrap_or(IDLE_TICK)) => self.hub.refresh(),
            }
        }
        Ok(())
    }
}
