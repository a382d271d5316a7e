//! The store: stages epochs in memory, commits them to the log, and owns the background threads.
//!
//! An epoch is visible in [`Store::committed`] only after it is durable. Once a commit has failed,
//! no write is accepted until [`Store::recover`] succeeds; reads go on throughout.

mod phases;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::directory::{self, Lock};
use crate::files::{FaultHook, Files};
use crate::layer::Layer;
use crate::log::LogWriter;
use crate::reserve::{DROP_BYTES, Reserve};
use crate::shared::{Shared, State};
use crate::table::TableCache;
use crate::version::Version;
use crate::{Changes, Epoch, Error, Result, Snapshot, compaction, fold, recovery};

/// Far more than a caller that commits what it stages will ever have outstanding.
const MAX_STAGED_EPOCHS: usize = 1024;

/// The sizes of a store's memory.
#[derive(Copy, Clone, Debug)]
pub struct Options {
    /// The size of the cache of the tables' blocks, indexes and filters.
    pub cache_bytes: u64,
    /// How many bytes of changes start a fold. Staging waits when as many again have gathered, so
    /// memory and log each hold about twice this at most, plus the epochs that crossed the lines.
    /// Old snapshots may keep as much again in memory.
    pub fold_bytes: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options { cache_bytes: 64 << 20, fold_bytes: 64 << 20 }
    }
}

/// An epoch that is in the working version but not yet durable.
#[derive(Debug)]
#[must_use = "later epochs cannot be committed until this one is"]
pub struct Staged {
    epoch: Epoch,
    generation: u64,
    changes: Changes,
}

impl Staged {
    /// The epoch's number.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }
}

/// An open data directory.
pub struct Store {
    shared: Arc<Shared>,
    /// `None` once closed. Held throughout a recovery or a close, before any other lock.
    running: Mutex<Option<Running>>,
}

struct Running {
    threads: Vec<JoinHandle<()>>,
    _lock: Lock,
}

impl Store {
    /// Opens the store in `dir`, creating one if the directory is absent or empty.
    ///
    /// A directory that is locked, foreign, of an unknown version or damaged is left untouched.
    pub fn open(dir: &Path, options: Options) -> Result<Store> {
        Store::start(dir, options, None, recovery::open)
    }

    /// Like [`Store::open`], for tests of failure: `hook` can fail each change to a file.
    pub fn open_with_faults(dir: &Path, options: Options, hook: FaultHook) -> Result<Store> {
        Store::start(dir, options, Some(hook), recovery::open)
    }

    fn start(
        dir: &Path,
        options: Options,
        hook: Option<FaultHook>,
        load: fn(&Shared) -> Result<()>,
    ) -> Result<Store> {
        let root = std::path::absolute(dir).map_err(|cause| Error::io("find", dir, cause))?;
        let files = Files::new(root, hook);
        let lock = directory::claim(&files)?;
        let shared = Arc::new(Shared {
            options,
            reserve: Reserve::new(&files.root),
            readers: Arc::default(),
            files,
            cache: TableCache::new(options.cache_bytes),
            log: Mutex::default(),
            manifest: Mutex::default(),
            state: Mutex::default(),
            changed: Condvar::new(),
            stop: AtomicBool::new(false),
        });
        load(&shared)?;
        let mut running = Running { threads: Vec::new(), _lock: lock };
        running.spawn(&shared)?;
        Ok(Store { shared, running: Mutex::new(Some(running)) })
    }

    /// The latest durable version.
    pub fn committed(&self) -> Snapshot {
        let version = self.shared.state.lock().committed.clone();
        self.shared.snapshot(version)
    }

    /// The latest version, including epochs that are staged but not committed.
    pub fn working(&self) -> Snapshot {
        let version = self.shared.state.lock().working().clone();
        self.shared.snapshot(version)
    }

    /// A bound on the memory, and on the log, that changes not yet folded take.
    pub fn unfolded_bytes(&self) -> u64 {
        self.shared.unfolded_bytes()
    }

    /// Why the disk counts as full. Until that ends, only commits that drop a space, and a few
    /// small ones, succeed; any other fails and calls for [`Store::recover`].
    pub fn shortage(&self) -> Option<Error> {
        self.shared.reserve.shortage()
    }

    /// Ends the shortage if the disk has room again.
    pub fn look_for_room(&self) {
        self.shared.reserve.replenish(self.unfolded_bytes());
    }

    /// Makes `changes` the next epoch of the working version, in memory only.
    ///
    /// Waits while the fold is too far behind, and fails instead if folds keep failing.
    pub fn stage(&self, changes: Changes) -> Result<Staged> {
        changes.check()?;
        let fold_bytes = self.shared.options.fold_bytes;
        let mut state = self.shared.state.lock();
        let (base, active) = loop {
            self.wait_for_room(&mut state)?;
            let base = state.working().active.clone();
            let active = MutexGuard::unlocked(&mut state, || {
                let mut active = Layer::clone(&base);
                active.apply(&changes);
                Arc::new(active)
            });
            state.check()?;
            // The fold thread may have frozen the layer meanwhile.
            if Arc::ptr_eq(&base, &state.working().active) {
                break (base, active);
            }
        };
        let became_sizeable =
            fold::is_sizeable(&active, fold_bytes) && !fold::is_sizeable(&base, fold_bytes);
        let epoch = state.working().epoch + 1;
        let version = Version { epoch, active, ..state.working().clone() };
        // A dropped space leaves the disk at the next fold, so that should come soon.
        state.fold_wanted |= changes.dropped.iter().any(|space| {
            let frozen = version.frozen.as_ref().and_then(|layer| layer.get(*space));
            frozen.is_some() || version.tables.contains_key(space)
        });
        state.staged.push_back(version);
        if state.freeze_if_due(fold_bytes) || became_sizeable {
            self.shared.changed.notify_all();
        }
        Ok(Staged { epoch, generation: state.generation, changes })
    }

    fn wait_for_room(&self, state: &mut MutexGuard<'_, State>) -> Result<()> {
        let fold_bytes = self.shared.options.fold_bytes;
        loop {
            state.check()?;
            if state.staged.len() >= MAX_STAGED_EPOCHS {
                return Err(Error::Internal("too many epochs are staged and not committed"));
            }
            if state.freeze_if_due(fold_bytes) {
                self.shared.changed.notify_all();
            }
            // A fold that still waits for a commit may be waiting for this very thread.
            if state.working().active.bytes < fold_bytes || state.foldable().is_none() {
                return Ok(());
            }
            state.fold_failure.clone().map_or(Ok(()), Err)?;
            self.shared.changed.wait(state);
        }
    }

    /// Makes a staged epoch durable and returns the new committed version. Epochs must be
    /// committed in the order they were staged.
    pub fn commit(&self, staged: Staged) -> Result<Snapshot> {
        let mut log = self.shared.log.lock();
        self.write(&mut log, &staged)?;
        self.show(&staged)
    }

    /// Logs and syncs an epoch, and says where in the open log file it lies.
    fn write(&self, log: &mut Option<LogWriter>, staged: &Staged) -> Result<Range<u64>> {
        let shared = &*self.shared;
        let state = shared.state.lock();
        state.check()?;
        if staged.generation != state.generation {
            return Err(Error::Abandoned);
        }
        if staged.epoch != state.committed.epoch + 1 || state.staged.is_empty() {
            return Err(Error::Internal("epochs were committed out of order"));
        }
        let frozen_epoch = state.frozen_epoch;
        drop(state);

        let (log, mut start) = (log.as_mut().ok_or(Error::Closed)?, 0);
        let write = || {
            if frozen_epoch < staged.epoch {
                shared.end_log_at(log, frozen_epoch)?;
            }
            start = log.committed_bytes;
            log.commit(&shared.files, staged.epoch, &staged.changes)
        };
        self.find_room(&staged.changes, write).map_err(|error| self.fail(error))?;
        Ok(start..log.committed_bytes)
    }

    /// Notes that the log could not be written, after which it must not be until a recovery.
    fn fail(&self, error: Error) -> Error {
        self.shared.state.lock().failure.get_or_insert(error.clone());
        self.shared.changed.notify_all();
        error
    }

    /// Makes an epoch that has been written the committed version. The log must be locked.
    fn show(&self, staged: &Staged) -> Result<Snapshot> {
        let shared = &*self.shared;
        let mut state = shared.state.lock();
        let version = state.staged.pop_front().ok_or(Error::Abandoned)?;
        let previous = std::mem::replace(&mut state.committed, version.clone());
        let doubt = state.doubt.take();
        let mut raised = staged.changes.runs.iter().filter(|run| run.floor().is_some());
        if state.frozen_epoch == staged.epoch
            || raised.any(|run| compaction::expired_table(&version, run.space()).is_some())
        {
            shared.changed.notify_all();
        }
        drop(state);
        drop((previous, doubt));
        if !staged.changes.dropped.is_empty() {
            shared.fold_if_short();
        }
        Ok(shared.snapshot(version))
    }

    /// Runs `write`, which logs `changes`, in the room that they are entitled to.
    fn find_room(&self, changes: &Changes, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let (reserve, unfolded_bytes) = (&self.shared.reserve, self.unfolded_bytes());
        // A drop may be the first to meet a full disk, so it does not wait for a shortage.
        let may_make_room = changes.precedes_drops || !changes.dropped.is_empty();
        if may_make_room && changes.bytes() <= DROP_BYTES {
            return self.shared.with_reserve(write);
        }
        match reserve.shortage() {
            None => reserve.cover(unfolded_bytes).and_then(|()| write()),
            Some(_) if reserve.can_spare(changes.bytes(), unfolded_bytes) => {
                self.shared.with_reserve(write)
            }
            Some(shortage) => Err(shortage),
        }
    }

    /// Folds everything committed so far, and waits for that. Staged epochs must be on their way
    /// to a commit on another thread.
    pub fn fold(&self) -> Result<()> {
        let mut state = self.shared.state.lock();
        let target = state.committed.epoch;
        loop {
            state.check()?;
            if state.frozen_epoch < target {
                state.fold_wanted = true;
                if state.freeze_if_due(self.shared.options.fold_bytes) {
                    self.shared.changed.notify_all();
                }
            }
            if state.folded_epoch >= target {
                return Ok(());
            }
            state.fold_failure.clone().map_or(Ok(()), Err)?;
            self.shared.changed.wait(&mut state);
        }
    }

    /// Forgets the staged epochs, cuts the log to the last commit, and accepts writes again.
    ///
    /// Snapshots keep reading. If this fails, it can be called again.
    pub fn recover(&self) -> Result<()> {
        self.restart(recovery::reopen)?;
        // Otherwise, while folds keep failing, each recovery would let the log grow further.
        if self.unfolded_bytes() / 2 >= self.shared.options.fold_bytes {
            self.fold().inspect_err(|error| self.refuse_writes(error.clone()))?;
        }
        Ok(())
    }

    fn restart(&self, load: impl FnOnce(&Shared) -> Result<()>) -> Result<()> {
        let mut running = self.running.lock();
        let running = running.as_mut().ok_or(Error::Closed)?;
        self.refuse_writes(Error::Abandoned);
        running.stop(&self.shared);
        load(&self.shared)
            .and_then(|()| running.spawn(&self.shared))
            .inspect_err(|error| self.refuse_writes(error.clone()))
    }

    /// Abandons staged epochs and background work, records where the log ends, and releases the
    /// directory. Snapshots keep reading until it is opened again.
    pub fn close(&self) -> Result<()> {
        let mut guard = self.running.lock();
        let Some(mut running) = guard.take() else { return Ok(()) };
        self.refuse_writes(Error::Closed);
        running.stop(&self.shared);
        let Some(log) = self.shared.log.lock().take() else { return Ok(()) };
        if self.shared.state.lock().doubt.is_some() {
            return Ok(());
        }
        // With its end on record, damage to the last commit cannot pass for a torn write.
        let end = || self.shared.edit_manifest(|manifest| manifest.close_log(log.committed_bytes));
        self.shared.with_reserve(end)
    }

    /// Lets a commit that is under way finish, and fails all later writes with `reason`.
    fn refuse_writes(&self, reason: Error) {
        let _log = self.shared.log.lock();
        let mut state = self.shared.state.lock();
        state.failure = Some(reason);
        let forgotten = std::mem::take(&mut state.staged);
        drop(state);
        self.shared.changed.notify_all();
        drop(forgotten);
    }
}

impl Running {
    fn spawn(&mut self, shared: &Arc<Shared>) -> Result<()> {
        shared.stop.store(false, Ordering::Relaxed);
        let tasks = [("fold", fold::run as fn(&Shared)), ("compaction", compaction::run)];
        for (name, run) in tasks {
            let own = shared.clone();
            match thread::Builder::new().name(name.to_owned()).spawn(move || run(&own)) {
                Ok(thread) => self.threads.push(thread),
                Err(cause) => {
                    self.stop(shared);
                    return Err(Error::io("start a thread for", &shared.files.root, cause));
                }
            }
        }
        Ok(())
    }

    fn stop(&mut self, shared: &Shared) {
        // Under the lock, so that no thread is between its check and its wait.
        let state = shared.state.lock();
        shared.stop.store(true, Ordering::Relaxed);
        drop(state);
        shared.changed.notify_all();
        for thread in self.threads.drain(..) {
            if thread.join().is_err() {
                tracing::error!("a storage thread panicked");
            }
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!("could not close storage cleanly: {error}");
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Store({:?})", self.shared.files.root)
    }
}
