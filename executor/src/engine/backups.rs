//! BACKUP, and the backups that are being taken.
//!
//! Each runs on a thread of its own, so that its statement can end while a write hangs.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use freshet_catalog::{FIRST_USER_ID, ObjectId};
use freshet_connectors::archive::{self, MAX_FILE_BYTES};
use freshet_types::{Options, Result, error};
use parking_lot::Mutex;

use super::{Engine, POLL};
use crate::backup::{Manifest, Tally, Writer};
use crate::panics;
use crate::threads::{self, Cancel};

/// How many may be under way at once, cancelled ones included.
const MAX_BACKUPS: usize = 4;
const MIN_FILE_BYTES: usize = 64 << 10;
/// How long a cancelled statement waits for its files to be removed.
const STOP_PATIENCE: Duration = Duration::from_secs(2);
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);

/// A backup that is being taken. It displays as a phrase about its progress.
#[derive(Clone)]
pub struct BackupJob {
    /// Below the id of every object of a user's.
    pub id: ObjectId,
    /// Where it goes.
    pub location: String,
    started: Instant,
    tally: Arc<Tally>,
    stop: Cancel,
}

impl BackupJob {
    /// How many stored keys it has read.
    pub fn entries(&self) -> i64 {
        self.tally.entries.load(Relaxed) as i64
    }

    /// How many it has read in a second.
    pub fn rate(&self) -> i64 {
        (self.entries() as f64 / self.started.elapsed().as_secs_f64().max(0.001)) as i64
    }

    /// What a cancelled one still waits for.
    pub fn waiting_for(&self) -> Option<&'static str> {
        self.stop.is_cancelled().then_some("its last writes to end, as it has been cancelled")
    }
}

impl fmt::Display for BackupJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let megabytes = self.tally.bytes.load(Relaxed) >> 20;
        write!(f, "{} entries read, {megabytes} MiB written", self.entries())
    }
}

#[derive(Default)]
pub(super) struct Backups {
    running: BTreeMap<ObjectId, BackupJob>,
    last_id: u32,
}

/// Keeps a job listed until it is dropped.
struct Listed(Arc<Mutex<Backups>>, ObjectId);

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.lock().running.remove(&self.1);
    }
}

impl Engine {
    /// Writes the latest commit to `location`, and tells `notify` now and then how far it has got.
    pub fn back_up(
        &self,
        location: &str,
        options: &Options,
        cancel: &Cancel,
        notify: &mut dyn FnMut(&str),
    ) -> Result<Manifest> {
        let archive = archive::open(location, options)?;
        let (job, listed) = self.list_backup(location)?;
        let writer = Writer {
            location: location.to_owned(),
            archive,
            file_bytes: (self.hub.limits.epoch_bytes / 2).clamp(MIN_FILE_BYTES, MAX_FILE_BYTES / 2),
            tally: Arc::clone(&job.tally),
            stop: job.stop.clone(),
        };
        let (snapshot, (sender, outcome)) = (self.snapshot(), crossbeam_channel::bounded(1));
        let data_dir = self.data_dir.clone();
        threads::spawn("backup".to_owned(), move || {
            let location = &writer.location;
            let outcome = check_outside(Path::new(location), &data_dir)
                .and_then(|()| panics::contain(|| writer.run(snapshot)));
            match &outcome {
                Ok(it) => tracing::info!("backed up epoch {} to \"{location}\"", it.epoch),
                Err(error) => tracing::warn!("the backup to \"{location}\" failed: {error:#}"),
            }
            drop(listed);
            // The statement may have gone.
            let _ = sender.send(outcome);
        })?;
        await_backup(&job, &outcome, cancel, notify)
    }

    fn list_backup(&self, location: &str) -> Result<(BackupJob, Listed)> {
        let mut backups = self.backups.lock();
        if backups.running.len() >= MAX_BACKUPS {
            return Err(error!(
                ProgramLimitExceeded,
                "{MAX_BACKUPS} backups are being taken already"
            )
            .with_hint("SHOW JOBS lists them."));
        }
        let id = loop {
            backups.last_id = backups.last_id % (FIRST_USER_ID.0 - 1) + 1;
            if !backups.running.contains_key(&ObjectId(backups.last_id)) {
                break ObjectId(backups.last_id);
            }
        };
        let (location, started) = (location.to_owned(), Instant::now());
        let job =
            BackupJob { id, location, started, tally: Arc::default(), stop: self.new_cancel() };
        backups.running.insert(id, job.clone());
        Ok((job, Listed(Arc::clone(&self.backups), id)))
    }

    /// The backups that are being taken.
    pub fn backups(&self) -> Vec<BackupJob> {
        self.backups.lock().running.values().cloned().collect()
    }

    /// Tells backups to stop, if all of them are being taken.
    pub fn cancel_backups(&self, ids: &[ObjectId]) -> Result<()> {
        let backups = self.backups.lock();
        if let Some(id) = ids.iter().find(|id| !backups.running.contains_key(id)) {
            return Err(error!(UndefinedObject, "job {} does not exist", id.0)
                .with_hint("SHOW JOBS lists those that have not ended."));
        }
        ids.iter().for_each(|id| backups.running[id].stop.cancel());
        Ok(())
    }
}

/// A restore begins with emptying the data directory, and the store owns every name in it.
fn check_outside(location: &Path, data_dir: &Path) -> Result<()> {
    let mut ancestors = location.ancestors().filter(|path| path.is_absolute());
    let existing = ancestors.find_map(|path| path.canonicalize().ok());
    match existing.zip(data_dir.canonicalize().ok()) {
        Some((existing, data_dir)) if existing.starts_with(&data_dir) => Err(error!(
            InvalidParameterValue,
            "cannot back up to \"{}\", which is inside the data directory",
            location.display()
        )
        .with_hint("Choose a place that would outlast it, such as another disk or S3.")),
        _ => Ok(()),
    }
}

/// A cancel that comes too late is ignored.
fn await_backup(
    job: &BackupJob,
    outcome: &Receiver<Result<Manifest>>,
    cancel: &Cancel,
    notify: &mut dyn FnMut(&str),
) -> Result<Manifest> {
    let mut notified_at = Instant::now();
    let reason = loop {
        match outcome.recv_timeout(POLL) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(error!(InternalError, "a backup ended without an answer"));
            }
        }
        if let Err(reason) = cancel.check().and_then(|()| job.stop.check()) {
            break reason;
        }
        if notified_at.elapsed() >= NOTICE_INTERVAL {
            notify(&format!("backing up to \"{}\": {job}", job.location));
            notified_at = Instant::now();
        }
    };
    job.stop.cancel();
    match outcome.recv_timeout(STOP_PATIENCE) {
        Ok(Ok(manifest)) => Ok(manifest),
        Ok(Err(error)) => {
            Err(error.detail.iter().fold(reason, |it, detail| it.with_detail(detail)))
        }
        Err(_) => Err(reason.with_detail(format!(
            "A write to \"{}\" is still under way, and files may be left there.",
            job.location
        ))),
    }
}
