//! The running engine, as statements use it. Every call here blocks its caller and no one else.

mod backups;
mod checks;
mod control;
mod create;
mod flush;
mod jobs;
mod nodes;
mod replace;
mod replication;
mod subscriptions;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use freshet_catalog::{Alteration, Catalog, ObjectId};
use freshet_network::Listener;
use freshet_storage::{FaultHook, Store};
use freshet_types::Result;
use parking_lot::Mutex;

pub use self::backups::BackupJob;
use self::backups::Backups;
pub use self::jobs::Job;
use self::jobs::Jobs;
use crate::activity::Activity;
use crate::cluster::{self, Cluster};
use crate::connect;
use crate::coordinator::{self, Request, WriteSet};
use crate::health::Health;
use crate::hub::Hub;
pub use crate::memory::Limits;
use crate::memory::{Memory, MemoryUse};
use crate::query::{QueryOptions, WriteRoom};
use crate::snapshot::Snapshot;
use crate::state::layout::OrSqlError;
use crate::threads::{self, Cancel};

/// How to run a database.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where its data is.
    pub data_dir: PathBuf,
    /// How many threads maintain views.
    pub workers: usize,
    /// How much memory it may take.
    pub memory: Memory,
    /// The other nodes, if it is on several.
    pub cluster: Option<Cluster>,
}

/// How often a waiting statement looks for a cancel or for trouble.
const POLL: Duration = Duration::from_millis(20);

/// Runs sources, views and sinks over a data directory.
pub struct Engine {
    hub: Arc<Hub>,
    coordinator: Mutex<Option<JoinHandle<()>>>,
    /// Where the other nodes call.
    _door: Option<Listener>,
    jobs: Jobs,
    backups: Arc<Mutex<Backups>>,
    data_dir: PathBuf,
    /// Held by each thread that is asking another system something for a statement.
    questions: Arc<()>,
}

impl Engine {
    /// Opens the directory and resumes everything in it. It needs no other system to be up.
    pub fn open(config: &Config) -> Result<Engine> {
        let limits = Limits::new(config);
        Engine::start(Store::open(&config.data_dir, limits.storage).or_sql_error()?, limits, config)
    }

    /// As [`Engine::open`], with a hook that can make any file operation fail.
    pub fn open_with_faults(config: &Config, hook: FaultHook) -> Result<Engine> {
        let limits = Limits::new(config);
        let store = Store::open_with_faults(&config.data_dir, limits.storage, hook);
        Engine::start(store.or_sql_error()?, limits, config)
    }

    fn start(store: Store, limits: Limits, config: &Config) -> Result<Engine> {
        let (hub, inbox) = Hub::new(store, limits, config.cluster.as_ref())?;
        let _door = cluster::open_door(&hub)?;
        // So that the caches make room at once, even if the coordinator is idle.
        let weak = Arc::downgrade(&hub);
        hub.limits.statements.on_growth(move || weak.upgrade().iter().for_each(|hub| hub.wake()));
        crate::subscription::expiry::start(&hub)?;
        let shared = Arc::clone(&hub);
        let thread = threads::spawn("coordinator".to_owned(), move || {
            coordinator::supervise(&shared, &inbox);
            shared.closed.cancel();
        })?;
        let (jobs, backups, questions) = Default::default();
        let (coordinator, data_dir) = (Mutex::new(Some(thread)), config.data_dir.clone());
        Ok(Engine { hub, coordinator, _door, jobs, backups, data_dir, questions })
    }

    /// Abandons the epoch being computed, finishes the one being committed, and releases the directory.
    pub fn close(&self) -> Result<()> {
        self.hub.closing.cancel();
        self.hub.wake();
        // The supervisor contains its own panics.
        let _ = self.coordinator.lock().take().map(JoinHandle::join);
        self.hub.store.close().or_sql_error()
    }

    /// Fails while writes are being refused.
    pub fn check(&self) -> Result<()> {
        self.hub.check()
    }

    /// A handle for cancelling statements, which closing the engine cancels too.
    pub fn new_cancel(&self) -> Cancel {
        self.hub.closing.child()
    }

    /// How to run a query within the memory that all queries share.
    pub fn query_options(&self, cancel: Cancel, strict: bool) -> QueryOptions {
        QueryOptions { cancel, memory: Arc::clone(&self.hub.limits.statements), strict }
    }

    /// Room for the rows of one write.
    pub fn write_room(&self) -> WriteRoom {
        WriteRoom::new(&self.hub.limits.statements)
    }

    /// How memory is being used now.
    pub fn memory_use(&self) -> MemoryUse {
        self.hub.limits.usage()
    }

    /// What has been flowing through it.
    pub fn activity(&self) -> &Activity {
        &self.hub.activity
    }

    /// The latest commit.
    pub fn snapshot(&self) -> Snapshot {
        self.hub.snapshot()
    }

    /// How a connection of `object` is doing, if it is open. `owner` is the object itself, or a
    /// view that reads that source for itself.
    pub fn health(&self, object: ObjectId, owner: ObjectId) -> Option<Health> {
        let mut health = self.hub.health.get(&(object, owner))?.lock().clone();
        if let Some(node) = &self.hub.node {
            node.add_health((object, owner), self.snapshot().state.membership.nodes, &mut health);
        }
        Some(health)
    }

    /// Applies a statement's changes, and returns once they are durable and in every view. Like the
    /// next two, it has no effect if it reports a cancel. Gives notices of the rows that were late.
    pub fn write_unless(&self, write_sets: Vec<WriteSet>, cancel: &Cancel) -> Result<Vec<String>> {
        self.hub.request_unless(cancel, |reply| Request::Write(write_sets, reply))
    }

    /// Drops objects, and describes the dependents that went with them.
    pub fn drop_unless(
        &self,
        objects: Vec<ObjectId>,
        cascade: bool,
        cancel: &Cancel,
    ) -> Result<Vec<String>> {
        self.hub.request_unless(cancel, |reply| Request::Drop { objects, cascade, reply })
    }

    /// Applies an alteration that was bound against `bound`, and describes what it dropped.
    pub fn alter_unless(
        &self,
        alteration: Alteration,
        bound: Arc<Catalog>,
        cancel: &Cancel,
    ) -> Result<Vec<String>> {
        // A connector must be able to read the columns as they will be.
        alteration.objects.iter().try_for_each(|object| match object.slot_owner() {
            Some(_) => self.check_replica(object, &bound, cancel),
            None => connect::source(object).map(drop),
        })?;
        self.hub.request_unless(cancel, |reply| Request::Alter { alteration, bound, reply })
    }

    fn wait(
        &self,
        cancel: &Cancel,
        mut is_done: impl FnMut(&Snapshot) -> Result<bool>,
    ) -> Result<()> {
        let mut snapshot = self.snapshot();
        while !is_done(&snapshot)? {
            cancel.check()?;
            self.check()?;
            snapshot = self.hub.snapshot_after(snapshot.epoch(), POLL);
        }
        Ok(())
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("could not close the data directory: {error:#}");
        }
    }
}
