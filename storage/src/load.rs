//! Fills a new data directory, all or nothing.
//!
//! The store is built in a subdirectory, and its files are moved up when it is whole. Removing that
//! subdirectory is the last step, and no store opens a directory that still has it.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use crate::directory::{self, FORMAT, LOADING, Lock};
use crate::files::{Files, LOG_DIRECTORY, TABLE_DIRECTORY};
use crate::manifest::{MANIFEST, Manifest};
use crate::table::TableCache;
use crate::{Changes, Epoch, Error, Options, Result, RunBuilder, Snapshot, Space, Store};

/// All that a store needs.
const MOVED: [&str; 4] = [TABLE_DIRECTORY, LOG_DIRECTORY, MANIFEST, FORMAT];

/// A data directory that is being filled. Dropping it frees the room, and leaves the directory
/// marked, so that it cannot be taken for an empty database.
pub struct Loader {
    files: Files,
    store: Store,
    run: RunBuilder,
    changes: Changes,
    /// The size of `changes`.
    bytes: usize,
    commit_bytes: usize,
    is_finished: bool,
    _lock: Lock,
}

impl Loader {
    /// Takes a directory that is absent or empty, or in which an earlier loader did not finish.
    pub fn create(dir: &Path, options: Options) -> Result<Loader> {
        let root = std::path::absolute(dir).map_err(|cause| Error::io("find", dir, cause))?;
        let files = Files::new(root, None);
        let (lock, names) = directory::lock(&files)?;
        let is_ours = |name: &OsString| name == LOADING || MOVED.iter().any(|moved| name == moved);
        if names.iter().any(|name| name == LOADING) && names.iter().all(is_ours) {
            clear(&files)?;
        } else if !names.is_empty() {
            return Err(Error::NotEmpty { path: files.root });
        }
        Ok(Loader {
            store: Store::open(&files.root.join(LOADING), options)?,
            files,
            run: RunBuilder::new(Space::plain(0)),
            changes: Changes::default(),
            bytes: 0,
            commit_bytes: (options.fold_bytes / 4) as usize,
            is_finished: false,
            _lock: lock,
        })
    }

    /// Where to record the next change to `space`.
    pub fn writes(&mut self, space: Space) -> Result<&mut RunBuilder> {
        if self.bytes + self.run.bytes() >= self.commit_bytes {
            self.commit()?;
        }
        if self.run.space() != space {
            self.end_run(space);
        }
        Ok(&mut self.run)
    }

    /// Adds changes after those that have been recorded.
    pub fn apply(&mut self, changes: Changes) -> Result<()> {
        self.commit()?;
        self.changes = changes;
        self.commit().map(drop)
    }

    /// All that has been recorded.
    pub fn commit(&mut self) -> Result<Snapshot> {
        self.end_run(self.run.space());
        self.bytes = 0;
        self.store.commit(self.store.stage(std::mem::take(&mut self.changes))?)
    }

    fn end_run(&mut self, next: Space) {
        let run = std::mem::replace(&mut self.run, RunBuilder::new(next));
        self.bytes += run.bytes();
        self.changes.add(run.finish());
    }

    /// Makes the directory a store whose last commit is `epoch`.
    pub fn finish(mut self, epoch: Epoch) -> Result<()> {
        self.commit()?;
        self.store.fold()?;
        self.store.close()?;
        let inner = Files::new(self.files.root.join(LOADING), None);
        // The log is empty, and nothing else names an epoch.
        let loaded = Manifest::load(&inner, &TableCache::new(1 << 20))?;
        Manifest { folded: epoch, logs: Vec::new(), ..loaded }.store(&inner)?;
        for name in MOVED {
            self.files.rename(&inner.root.join(name), &self.files.root.join(name))?;
        }
        remove(&inner.root)?;
        self.is_finished = true;
        self.files.sync_directory(&self.files.root)
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        if !self.is_finished {
            // The error that matters has been reported, and the next loader clears what is left.
            let _ = self.store.close();
            let _ = clear(&self.files);
        }
    }
}

/// Removes what a loader has written, but not its mark.
fn clear(files: &Files) -> Result<()> {
    MOVED.iter().try_for_each(|name| remove(&files.root.join(name)))?;
    let inner = files.root.join(LOADING);
    directory::list(&inner)?.iter().try_for_each(|name| remove(&inner.join(name)))
}

fn remove(path: &Path) -> Result<()> {
    let removed = match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
        Err(cause) => Err(cause),
    };
    removed.map_err(|cause| Error::io("remove", path, cause))
}
