//! Takes a backup. One thread reads the snapshot while a few others write the files.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender};
use freshet_connectors::archive::Archive;
use freshet_storage::FORMAT_VERSION;
use freshet_types::{Error, Result, SqlState, error};

use super::format::{self, MANIFEST, Manifest, STARTED};
use crate::snapshot::Snapshot;
use crate::threads::Cancel;

/// How many files are being written at once. One more is being filled.
const UPLOADS: usize = 2;
/// Room for the record that takes a file past its size, so that the buffer need not grow.
const SLACK_BYTES: usize = 320 << 10;

/// How far a backup has got.
#[derive(Default)]
pub struct Tally {
    pub entries: AtomicU64,
    /// Of the files that have been written.
    pub bytes: AtomicU64,
}

/// A data file's number and records.
type File = (u64, Vec<u8>);

pub struct Writer {
    pub location: String,
    pub archive: Arc<dyn Archive>,
    /// About how large each file is.
    pub file_bytes: usize,
    pub tally: Arc<Tally>,
    pub stop: Cancel,
}

impl Writer {
    /// After a failure, it removes what it has written if it can.
    pub fn run(&self, snapshot: Snapshot) -> Result<Manifest> {
        let (epoch, taken_at) = (snapshot.epoch(), crate::now());
        let id = [0, 1].map(|_| format!("{:016x}", RandomState::new().hash_one(taken_at))).concat();
        self.claim(&id)?;
        let mut files = 0;
        let written = self.write_files(&id, &snapshot, &mut files).and_then(|()| self.stop.check());
        drop(snapshot);
        written.map_err(|error| self.withdraw(files, error))?;
        let manifest = Manifest {
            id,
            release: env!("CARGO_PKG_VERSION").to_owned(),
            data_format: FORMAT_VERSION,
            epoch,
            taken_at,
            files,
            bytes: self.tally.bytes.load(Relaxed),
            entries: self.tally.entries.load(Relaxed),
        };
        // From here on nothing is removed: a manifest whose write failed may yet arrive.
        match self.archive.conclude(MANIFEST, manifest.encode().as_bytes(), &|| self.stop.check()) {
            Ok(true) => Ok(manifest),
            Ok(false) => Err(self.intruded(MANIFEST)),
            Err(error) => Err(error.with_detail(
                "Only the manifest was left to write, and freshet restore --verify-only tells \
                 whether it arrived.",
            )),
        }
    }

    /// Of two backups that find the same place empty, only one can create its first file.
    fn claim(&self, id: &str) -> Result<()> {
        let (location, patience) = (&self.location, &|| self.stop.check());
        let note =
            format!("Freshet backup {id}. It is whole only if it has a file \"{MANIFEST}\".\n");
        if self.archive.is_empty(patience)? {
            self.stop.check()?;
            if self.archive.create(STARTED, note.as_bytes(), patience)? {
                return Ok(());
            }
        }
        let has = |name| self.archive.read(name, patience).map(|found| found.is_some());
        let error = error!(DuplicateObject, "cannot back up to \"{location}\", which is not empty")
            .with_hint("Give each backup a directory or a prefix of its own.");
        Err(match (has(STARTED)?, has(MANIFEST)?) {
            (true, true) => error.with_detail("It holds another backup."),
            (true, false) => {
                error.with_detail("Another backup is under way there, or was cut short.")
            }
            (false, _) => error,
        })
    }

    /// Counts in `files` those that may have been written.
    fn write_files(&self, id: &str, snapshot: &Snapshot, files: &mut u64) -> Result<()> {
        let failed = Cancel::default();
        std::thread::scope(|scope| {
            let (sender, receiver) = crossbeam_channel::bounded(0);
            let mut uploads = Vec::new();
            for receiver in vec![receiver; UPLOADS] {
                let failed = &failed;
                let upload = move || self.upload(id, &receiver, failed);
                let thread = std::thread::Builder::new().name("backup-write".to_owned());
                let started = thread.spawn_scoped(scope, upload);
                uploads
                    .push(started.map_err(|it| error!(IoError, "could not start a thread: {it}"))?);
            }
            let mut outcome = self.produce(snapshot, sender, &failed, files);
            if outcome.is_err() {
                failed.cancel();
            }
            for upload in uploads {
                let uploaded = upload.join().unwrap_or_else(|bug| std::panic::resume_unwind(bug));
                outcome = outcome.and(uploaded);
            }
            outcome
        })
    }

    /// Ends early, and without an error of its own, if an upload has `failed`.
    fn produce(
        &self,
        snapshot: &Snapshot,
        sender: Sender<File>,
        failed: &Cancel,
        files: &mut u64,
    ) -> Result<()> {
        for part in 0..snapshot.parts() {
            let mut entries = snapshot.entries(part)?;
            loop {
                self.stop.check()?;
                let mut records = Vec::with_capacity(self.file_bytes + SLACK_BYTES);
                self.tally.entries.fetch_add(entries.fill(&mut records, self.file_bytes)?, Relaxed);
                if records.is_empty() {
                    break;
                }
                if failed.is_cancelled() || sender.send((*files + 1, records)).is_err() {
                    return Ok(());
                }
                *files += 1;
            }
        }
        Ok(())
    }

    /// Only the thread that was first to fail gives an error.
    fn upload(&self, id: &str, files: &Receiver<File>, failed: &Cancel) -> Result<()> {
        let patience = || self.stop.check().and_then(|()| failed.check());
        for (number, mut contents) in files {
            format::seal(id, number, &mut contents);
            let name = format::data_file(number);
            let error = match self.archive.create(&name, &contents, &patience) {
                Ok(true) => {
                    self.tally.bytes.fetch_add(contents.len() as u64, Relaxed);
                    continue;
                }
                _ if failed.is_cancelled() => break,
                Ok(false) => self.intruded(&name),
                Err(error) => error,
            };
            failed.cancel();
            return Err(error);
        }
        Ok(())
    }

    fn intruded(&self, name: &str) -> Error {
        error!(ObjectInUse, "something else has written file \"{name}\" in \"{}\"", self.location)
    }

    /// Removes the files, so that the place can be used again, and gives `error` back.
    fn withdraw(&self, files: u64, error: Error) -> Error {
        // Whose files they are is no longer sure.
        if error.state == SqlState::ObjectInUse {
            return error;
        }
        let mut names = (1..=files).map(format::data_file).chain([STARTED.to_owned()]);
        match names.try_for_each(|name| self.archive.remove(&name, &|| Err(error.clone()))) {
            Ok(()) => error,
            Err(_) => error.with_detail(format!(
                "The files that are left in \"{}\" are no backup, and can be removed.",
                self.location
            )),
        }
    }
}
