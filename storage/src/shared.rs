//! What the callers of a store and its two background threads share.
//!
//! Locks are taken in the order `log`, `manifest`, `state`. No I/O happens under `state`, so
//! taking a snapshot never waits for the disk.

use std::collections::{HashSet, VecDeque};
use std::mem;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex};

use crate::files::Files;
use crate::layer::Layer;
use crate::log::LogWriter;
use crate::manifest::Manifest;
use crate::reserve::Reserve;
use crate::spill::Readers;
use crate::table::{Table, TableCache};
use crate::version::Version;
use crate::{Epoch, Error, Options, Result, Snapshot};

pub(crate) struct Shared {
    pub options: Options,
    pub files: Files,
    pub cache: Arc<TableCache>,
    pub reserve: Reserve,
    pub readers: Arc<Readers>,
    pub log: Mutex<Option<LogWriter>>,
    /// The last manifest known to be durable.
    pub manifest: Mutex<Manifest>,
    pub state: Mutex<State>,
    /// Signalled when something that a thread may wait for has changed in `state`.
    pub changed: Condvar,
    /// Tells the background threads to give up their work and end.
    pub stop: AtomicBool,
}

#[derive(Default)]
pub(crate) struct State {
    pub committed: Version,
    /// The versions after `committed`, one per epoch.
    pub staged: VecDeque<Version>,
    /// The last epoch of the layer frozen last. The next epoch starts a new log file.
    pub frozen_epoch: Epoch,
    /// The last epoch that is in the tables.
    pub folded_epoch: Epoch,
    /// Whether to fold the active layer however small it is.
    pub fold_wanted: bool,
    /// Counts recoveries, so that an epoch staged before one cannot be committed after it.
    pub generation: u64,
    /// Why no write is accepted.
    pub failure: Option<Error>,
    /// Why the frozen layer is still there after several tries.
    pub fold_failure: Option<Error>,
    /// Whether a compaction is under way.
    pub compacting: bool,
    /// The epoch after `committed`, if it is in the log and may yet be cut off.
    pub doubt: Option<Doubt>,
}

/// An epoch that is prepared. It is the last of the open log file, and is never folded.
pub(crate) struct Doubt {
    pub version: Version,
    /// Where in that file it lies.
    pub bytes: Range<u64>,
    /// Whether the next recovery keeps it.
    pub is_kept: bool,
}

impl State {
    pub fn working(&self) -> &Version {
        self.staged.back().unwrap_or(&self.committed)
    }

    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The frozen layer, once all of it is committed.
    pub fn foldable(&self) -> Option<&Arc<Layer>> {
        self.committed.frozen.as_ref()
    }

    /// Freezes the active layer if it is due and the last one is folded. Says whether it did.
    pub fn freeze_if_due(&mut self, fold_bytes: u64) -> bool {
        let working = self.staged.back_mut().unwrap_or(&mut self.committed);
        let due = |layer: &Layer| layer.bytes >= fold_bytes || layer.has_mostly_expired();
        if working.frozen.is_some() || !(self.fold_wanted || due(&working.active)) {
            return false;
        }
        self.fold_wanted = false;
        if working.active.bytes == 0 {
            return false;
        }
        working.frozen = Some(mem::take(&mut working.active));
        self.frozen_epoch = working.epoch;
        true
    }

    /// Puts every version on the manifest's tables, and lets go of the frozen layer if those hold
    /// it. Returns the old versions, whose drop may free much memory and delete files.
    fn rebase(&mut self, manifest: &Manifest) -> Vec<Version> {
        let folded = manifest.folded == self.frozen_epoch;
        if self.folded_epoch < manifest.folded {
            self.folded_epoch = manifest.folded;
            self.fold_failure = None;
        }
        let versions = std::iter::once(&mut self.committed).chain(&mut self.staged);
        let rebase = |version: &mut Version| {
            let old = version.clone();
            version.tables = manifest.tables.clone();
            version.floors = manifest.floors.clone();
            version.frozen.take_if(|_| folded);
            old
        };
        versions.map(rebase).collect()
    }
}

impl Shared {
    pub fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub fn snapshot(&self, version: Version) -> Snapshot {
        Snapshot::new(version, Arc::downgrade(&self.readers))
    }

    pub fn unfolded_bytes(&self) -> u64 {
        let state = self.state.lock();
        let working = state.working();
        working.active.bytes + working.frozen.as_ref().map_or(0, |layer| layer.bytes)
    }

    /// Runs `work` with the room of the reserve.
    pub fn with_reserve(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.reserve.lend();
        let outcome = contain_panic(work);
        self.reserve.take_back(self.unfolded_bytes());
        outcome
    }

    /// During a shortage, has the log folded, which nets it and frees what has been dropped.
    pub fn fold_if_short(&self) {
        if self.reserve.shortage().is_some() {
            self.state.lock().fold_wanted = true;
            self.changed.notify_all();
        }
    }

    /// Starts a new log file unless the current one begins after `epoch`, which must be the last
    /// epoch in it otherwise. A fold can then delete whole files.
    pub fn end_log_at(&self, log: &mut LogWriter, epoch: Epoch) -> Result<()> {
        if log.record.first_epoch <= epoch {
            *log = self.start_log(log.committed_bytes, epoch + 1)?;
        }
        Ok(())
    }

    /// Closes the open log file, if any, after `closed_bytes`, and starts the next.
    pub fn start_log(&self, closed_bytes: u64, first_epoch: Epoch) -> Result<LogWriter> {
        let log = LogWriter::create(&self.files, first_epoch)?;
        self.edit_manifest(|manifest| {
            manifest.close_log(closed_bytes);
            manifest.logs.push(log.record);
        })?;
        Ok(log)
    }

    /// Durably changes the manifest, shows readers the result, and deletes the files it no longer
    /// names. After an error the store goes on from the old manifest.
    pub fn edit_manifest(&self, edit: impl FnOnce(&mut Manifest)) -> Result<()> {
        let mut current = self.manifest.lock();
        let mut next = current.clone();
        edit(&mut next);
        if let Err(error) = next.write_draft(&self.files) {
            self.delete_difference(&next, &current);
            return Err(error);
        }
        // If this fails, a crash may bring back either manifest, so the files of both must stay.
        Manifest::adopt_draft(&self.files)?;
        let previous = mem::replace(&mut *current, next.clone());
        let old_versions = self.state.lock().rebase(&next);
        drop(current);
        self.delete_difference(&previous, &next);
        drop((previous, old_versions));
        self.changed.notify_all();
        Ok(())
    }

    /// Deletes the files that `obsolete` names and `live` does not.
    fn delete_difference(&self, obsolete: &Manifest, live: &Manifest) {
        let tables = live.tables.values().flatten().map(|table| table.record.number);
        let live: HashSet<u64> = tables.chain(live.logs.iter().map(|log| log.number)).collect();
        for log in obsolete.logs.iter().filter(|log| !live.contains(&log.number)) {
            self.files.discard(&self.files.log_path(log.number));
        }
        let tables = obsolete.tables.values().flatten().map(Arc::as_ref);
        tables.filter(|table| !live.contains(&table.record.number)).for_each(Table::retire);
    }
}

/// Lowers this thread's priority for good, so that on busy cores its bursts of work do not delay
/// commits.
pub(crate) fn give_way(niceness: i32) {
    // Elsewhere this would be for the whole process.
    if cfg!(target_os = "linux") {
        _ = rustix::process::nice(niceness);
    }
}

/// Turns a panic of background work into an error, so that nobody waits for a dead thread.
pub(crate) fn contain_panic(work: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Error::Internal("background work panicked")))
}
