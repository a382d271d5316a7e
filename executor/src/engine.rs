//! The running engine, as statements use it. Every call here blocks its caller and no one else.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use freshet_catalog::{Alteration, Body, Catalog, Object, ObjectId, Status};
use freshet_connectors::{Offsets, Queueing};
use freshet_storage::{FaultHook, Options, Store};
use freshet_types::{Error, Result};
use parking_lot::Mutex;

use crate::connect;
use crate::coordinator::{self, Creation, Definition, Reply, Request, WriteSet};
use crate::health::Health;
use crate::hub::Hub;
use crate::query::{QueryMemory, QueryOptions};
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
    /// What its caches and queues are sized from.
    pub memory_limit_bytes: u64,
}

/// The memory limit, shared out.
pub struct Limits {
    pub workers: usize,
    /// For all operators' caches together.
    pub cache_bytes: usize,
    /// The most that one reader or scan gives to one epoch, and that a reader queues.
    pub epoch_bytes: usize,
    /// For each reader's undecoded messages.
    pub prefetch_bytes: usize,
    /// The most changes that one key of a join may produce in one epoch. The view may have to
    /// hold them all until the epoch ends.
    pub max_fan_out: usize,
    /// The most that one view may hold during one epoch. Past it the view fails.
    pub max_held_bytes: usize,
    /// For all one-shot queries together.
    query_bytes: u64,
    storage: Options,
}

impl Limits {
    /// Only the operators' caches gain from ever more memory; the other shares have a ceiling.
    fn new(config: &Config) -> Limits {
        let share = |divisor: u64, most: u64| (config.memory_limit_bytes / divisor).clamp(1, most);
        Limits {
            workers: config.workers.max(1),
            cache_bytes: share(3, isize::MAX as u64) as usize,
            epoch_bytes: share(64, 32 << 20) as usize,
            prefetch_bytes: share(64, 16 << 20) as usize,
            max_fan_out: share(256, isize::MAX as u64).max(100_000) as usize,
            max_held_bytes: share(1, isize::MAX as u64).max(512 << 20) as usize,
            query_bytes: share(2, u64::MAX).max(MIN_QUERY_BYTES),
            storage: Options { cache_bytes: share(8, 256 << 20), fold_bytes: share(16, 64 << 20) },
        }
    }
}

/// What queries may hold under any limit, since even a small one holds a few batches.
const MIN_QUERY_BYTES: u64 = 16 << 20;
/// How often a waiting statement looks for a cancel or for trouble.
const POLL: Duration = Duration::from_millis(20);
/// How long `FLUSH ALL` lets a connection fail before it gives up.
const PATIENCE: Duration = Duration::from_secs(5);

/// Runs sources, views and sinks over a data directory.
pub struct Engine {
    hub: Arc<Hub>,
    query_memory: Arc<QueryMemory>,
    coordinator: Mutex<Option<JoinHandle<()>>>,
}

impl Engine {
    /// Opens the directory and resumes everything in it. It needs no other system to be up.
    pub fn open(config: &Config) -> Result<Engine> {
        let limits = Limits::new(config);
        Engine::start(Store::open(&config.data_dir, limits.storage).or_sql_error()?, limits)
    }

    /// As [`Engine::open`], with a hook that can make any file operation fail.
    pub fn open_with_faults(config: &Config, hook: FaultHook) -> Result<Engine> {
        let limits = Limits::new(config);
        let store = Store::open_with_faults(&config.data_dir, limits.storage, hook);
        Engine::start(store.or_sql_error()?, limits)
    }

    fn start(store: Store, limits: Limits) -> Result<Engine> {
        let query_memory = QueryMemory::new(limits.query_bytes);
        let (hub, inbox) = Hub::new(store, limits)?;
        let shared = Arc::clone(&hub);
        let thread = threads::spawn("coordinator".to_owned(), move || {
            coordinator::supervise(&shared, &inbox);
            shared.closed.cancel();
        })?;
        Ok(Engine { hub, query_memory, coordinator: Mutex::new(Some(thread)) })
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
        if self.hub.closing.is_cancelled() || self.hub.failure.lock().is_some() {
            return Err(self.hub.interruption());
        }
        Ok(())
    }

    /// A handle for cancelling statements, which closing the engine cancels too.
    pub fn new_cancel(&self) -> Cancel {
        self.hub.closing.child()
    }

    /// How to run a query within the memory that all queries share.
    pub fn query_options(&self, cancel: Cancel, strict: bool) -> QueryOptions {
        QueryOptions { cancel, memory: Arc::clone(&self.query_memory), strict }
    }

    /// The latest commit.
    pub fn snapshot(&self) -> Snapshot {
        self.hub.snapshot()
    }

    /// How the connection of a source, table or sink is doing, if it has one open.
    pub fn health(&self, object: ObjectId) -> Option<Health> {
        self.hub.health.get(&(object, object)).map(|health| health.lock().clone())
    }

    /// Applies a statement's changes, and returns once they are durable and in every view.
    pub fn write(&self, write_sets: Vec<WriteSet>) -> Result<()> {
        self.request(|reply| Request::Write(write_sets, reply))
    }

    /// As [`Engine::write`], unless it is cancelled before it has any effect.
    pub fn write_unless(&self, write_sets: Vec<WriteSet>, cancel: &Cancel) -> Result<()> {
        self.hub.request_unless(cancel, |reply| Request::Write(write_sets, reply))
    }

    /// As [`Engine::drop_objects`], unless it is cancelled before it has any effect.
    pub fn drop_unless(
        &self,
        objects: Vec<ObjectId>,
        cascade: bool,
        cancel: &Cancel,
    ) -> Result<Vec<String>> {
        self.hub.request_unless(cancel, |reply| Request::Drop { objects, cascade, reply })
    }

    /// As [`Engine::alter`], unless it is cancelled before it has any effect.
    pub fn alter_unless(
        &self,
        alteration: Alteration,
        bound: Arc<Catalog>,
        cancel: &Cancel,
    ) -> Result<Vec<String>> {
        // A connector must be able to read the columns as they will be.
        alteration.objects.iter().try_for_each(|object| connect::source(object).map(drop))?;
        self.hub.request_unless(cancel, |reply| Request::Alter { alteration, bound, reply })
    }

    /// Drops objects, and describes the dependents that went with them.
    pub fn drop_objects(&self, objects: Vec<ObjectId>, cascade: bool) -> Result<Vec<String>> {
        self.request(|reply| Request::Drop { objects, cascade, reply })
    }

    /// Applies an alteration that was bound against `bound`, and describes what it dropped.
    pub fn alter(&self, alteration: Alteration, bound: Arc<Catalog>) -> Result<Vec<String>> {
        // A connector must be able to read the columns as they will be.
        alteration.objects.iter().try_for_each(|object| connect::source(object).map(drop))?;
        self.request(|reply| Request::Alter { alteration, bound, reply })
    }

    /// Checks the objects' connections, creates them, and returns the id of the last. It may
    /// still have the existing data to read.
    pub fn create(
        &self,
        definition: Definition,
        cancel: &Cancel,
        notices: &mut Vec<String>,
    ) -> Result<ObjectId> {
        let mut creation =
            Creation { definition, start: Offsets::new(), identity: None, ranges: BTreeMap::new() };
        self.consult_connectors(&mut creation, notices)?;
        cancel.check()?;
        self.request(|reply| Request::Create(creation, reply))
    }

    /// Waits until a new object holds the data that existed at its creation. If that fails or is
    /// cancelled, it is dropped again.
    pub fn finish_creating(&self, id: ObjectId, cancel: &Cancel) -> Result<()> {
        let outcome = self.wait(cancel, |snapshot| self.is_backfilled(snapshot, id));
        outcome.map_err(|error| {
            if self.check().is_err() {
                return error
                    .with_detail("The creation goes on once the server takes writes again.");
            }
            // Someone else may have dropped it already.
            let _ = self.drop_objects(vec![id], true);
            error
        })
    }

    fn consult_connectors(&self, creation: &mut Creation, notices: &mut Vec<String>) -> Result<()> {
        let snapshot = self.snapshot();
        for object in &creation.definition.objects {
            if let Some(source) = connect::source(object)? {
                creation.start = source.start_offsets()?;
                let inspection = source.inspect()?;
                creation.identity = inspection.identity;
                notices.extend(inspection.warnings);
            }
            if let Some(sink) = connect::sink(object)? {
                sink.check()?;
            }
            for input in object.inputs().into_iter().filter_map(|id| snapshot.catalog().get(id)) {
                if !matches!(input.body, Body::Source(_)) {
                    continue;
                }
                let Some(source) = connect::source(input)? else { continue };
                let progress = snapshot.progress(input.id);
                let mut ranges = source.bounds().map_err(|error| error.context(input))?;
                let mut has_lost = false;
                for (partition, range) in &mut ranges {
                    let start = progress.start.get(partition).copied().unwrap_or(0);
                    has_lost |= range.start > start && progress.offsets.contains_key(partition);
                    range.start = range.start.max(start).min(range.end);
                }
                if has_lost {
                    notices.push(format!(
                        "the topic of {input} no longer has its oldest messages, so {object} \
                         starts after them"
                    ));
                }
                creation.ranges.insert(input.id, ranges);
            }
        }
        Ok(())
    }

    fn is_backfilled(&self, snapshot: &Snapshot, id: ObjectId) -> Result<bool> {
        let catalog = snapshot.catalog();
        let object = catalog.require(id)?;
        if object.status != Status::Backfilling {
            return object.check_readable().map(|()| true);
        }
        for reader in catalog.own_view(object).into_iter().chain([object]) {
            for source in
                snapshot.progress(reader.id).cursors.keys().filter_map(|&id| catalog.get(id))
            {
                // An outage is waited out, as the backfill itself will.
                self.check_connection(source, source.id, None)?;
            }
        }
        Ok(false)
    }

    /// Returns when the objects that are being created now have read the existing data.
    pub fn wait_for_backfills(&self, cancel: &Cancel) -> Result<()> {
        let catalog = Arc::clone(self.snapshot().catalog());
        self.wait_until_ready(
            catalog.user_objects().filter(|o| o.status == Status::Backfilling),
            cancel,
        )
    }

    fn wait_until_ready<'a>(
        &self,
        mut objects: impl Iterator<Item = &'a Arc<Object>>,
        cancel: &Cancel,
    ) -> Result<()> {
        objects.try_for_each(|object| {
            self.wait(cancel, |snapshot| match snapshot.catalog().get(object.id) {
                Some(_) => self.is_backfilled(snapshot, object.id),
                None => Ok(true),
            })
        })
    }

    /// Has a keyed sink write every key again, and returns once that is sure to happen.
    pub fn resync(&self, sink: &Object) -> Result<()> {
        sink.check_readable()?;
        if connect::sink(sink)?.is_none_or(|target| target.queueing() != Queueing::Keyed) {
            return Err(freshet_types::error!(
                WrongObjectType,
                "{sink} has no keys to write again"
            ));
        }
        self.request(|reply| Request::Resync { sink: sink.id, target: None, refills: true, reply })
    }

    /// Returns when every message that is in a source now is in every view, and has been
    /// delivered by every sink.
    pub fn flush_all(&self, cancel: &Cancel) -> Result<()> {
        let (started, catalog) = (Instant::now(), Arc::clone(self.snapshot().catalog()));
        let mut ends = Vec::new();
        for object in catalog.user_objects() {
            if let Some(source) = connect::source(object)?.filter(|_| is_read(object, &catalog)) {
                let bounds = source.bounds().map_err(|error| unflushable(object, error))?;
                let bounds = bounds.into_iter().filter(|(_, range)| !range.is_empty());
                ends.push((object, bounds.map(|(at, range)| (at, range.end)).collect::<Offsets>()));
            }
        }
        for (source, ends) in &ends {
            self.wait(cancel, |snapshot| self.has_read(snapshot, source, ends, started))?;
        }
        self.wait_until_ready(catalog.user_objects(), cancel)?;
        let epoch = self.snapshot().epoch();
        for sink in catalog.user_objects().filter(|object| matches!(object.body, Body::Sink { .. }))
        {
            self.wait(cancel, |snapshot| {
                let Some(sink) = snapshot.catalog().get(sink.id) else { return Ok(true) };
                sink.check_readable()?;
                self.check_connection(sink, sink.id, Some(started))?;
                Ok(self.health(sink.id).is_some_and(|health| health.delivered >= epoch))
            })?;
        }
        // So that the backlog which the caller sees next is what the sinks have acknowledged.
        self.request(Request::Barrier)
    }

    /// Whether everything that reads `source` has passed `ends`.
    fn has_read(
        &self,
        snapshot: &Snapshot,
        source: &Object,
        ends: &Offsets,
        since: Instant,
    ) -> Result<bool> {
        let catalog = snapshot.catalog();
        if catalog.get(source.id).is_none() || !is_read(source, catalog) {
            return Ok(true);
        }
        let shared = snapshot.progress(source.id);
        let mut has_read = ends.iter().all(|(&partition, &end)| shared.offset(partition) >= end);
        self.check_connection(source, source.id, Some(since).filter(|_| !has_read))?;
        for view in catalog.readers(source.id) {
            if view.has_failed() {
                view.check_readable()?;
            }
            if let Some(behind) = snapshot.progress(view.id).behind(source.id) {
                self.check_connection(source, view.id, Some(since))?;
                has_read &= behind.iter().all(|(partition, at)| ends.get(partition) <= Some(at));
            }
        }
        Ok(has_read)
    }

    /// Fails if a connection has given up, or has been failing for too long of a wait that began
    /// at `waiting_since`.
    fn check_connection(
        &self,
        object: &Object,
        owner: ObjectId,
        waiting_since: Option<Instant>,
    ) -> Result<()> {
        let health = self.hub.health.get(&(object.id, owner));
        let Some(trouble) = health.and_then(|health| health.lock().trouble.clone()) else {
            return Ok(());
        };
        if trouble.is_fatal {
            return Err(trouble.error.context(format_args!("{object} has failed")));
        }
        match waiting_since.is_some_and(|since| since.max(trouble.since).elapsed() >= PATIENCE) {
            true => Err(unflushable(object, trouble.error)),
            false => Ok(()),
        }
    }

    fn wait(&self, cancel: &Cancel, is_done: impl Fn(&Snapshot) -> Result<bool>) -> Result<()> {
        let mut snapshot = self.snapshot();
        while !is_done(&snapshot)? {
            cancel.check()?;
            self.check()?;
            snapshot = self.hub.snapshot_after(snapshot.epoch(), POLL);
        }
        Ok(())
    }

    fn request<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T> {
        self.hub.request(request)
    }
}

/// Whether anything takes the messages of a source or of a table's connector.
fn is_read(source: &Object, catalog: &Catalog) -> bool {
    matches!(source.body, Body::Table(_)) || !catalog.readers(source.id).is_empty()
}

fn unflushable(object: &Object, cause: Error) -> Error {
    cause.context(format_args!("could not flush {object}"))
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("could not close the data directory: {error:#}");
        }
    }
}
