//! Claims a data directory: locks it, creates it if new, and checks its format version.
//!
//! Creation begins by writing `format.new` and ends by renaming it to `format`. So a directory
//! with the first is unfinished and holds no data, and one with the second is complete.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::files::{Files, LOG_DIRECTORY, TABLE_DIRECTORY};
use crate::manifest::{MANIFEST, MANIFEST_DRAFT, Manifest};
use crate::{Error, Result};

/// The version of the on-disk format that this build reads and writes.
pub const FORMAT_VERSION: u64 = 1;

pub(crate) const FORMAT: &str = "format";
const FORMAT_DRAFT: &str = "format.new";
/// Present until a [`Loader`](crate::Loader) has finished.
pub(crate) const LOADING: &str = "restore.unfinished";
const FORMAT_LEAD: &str = "Freshet data directory, format version ";
const MAX_FORMAT_BYTES: u64 = 4096;
/// What a file system or a file browser may put in a directory that its owner thinks is empty.
const IGNORED: [&str; 2] = ["lost+found", ".DS_Store"];

/// An exclusive lock on the directory itself, so that taking it writes nothing.
pub(crate) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone would leave the lock with any child process that is between fork and exec.
        if let Err(error) = self.0.unlock() {
            tracing::warn!("could not unlock the data directory: {error}");
        }
    }
}

/// Locks the directory, which is made if it is missing, and lists what it holds.
pub(crate) fn lock(files: &Files) -> Result<(Lock, Vec<OsString>)> {
    let root = &files.root;
    if !root.exists() {
        files.create_directory(root)?;
    }
    let handle = File::open(root).map_err(|cause| Error::io("open directory", root, cause))?;
    let lock = match handle.try_lock() {
        Ok(()) => Lock(handle),
        Err(TryLockError::WouldBlock) => return Err(Error::Locked { path: root.clone() }),
        Err(TryLockError::Error(cause)) => return Err(Error::io("lock directory", root, cause)),
    };
    let mut names = list(root)?;
    names.retain(|name| !IGNORED.iter().any(|ignored| name == ignored));
    Ok((lock, names))
}

/// Locks the directory and makes sure it is ours. An existing store is not written to.
pub(crate) fn claim(files: &Files) -> Result<Lock> {
    let (root, (lock, names)) = (&files.root, lock(files)?);
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    if has(LOADING) {
        return Err(Error::Unfinished { path: root.clone() });
    }
    let resembles_store = has(MANIFEST) && has(LOG_DIRECTORY) && has(TABLE_DIRECTORY);
    let damaged = |reason| Err(Error::damaged(&root.join(FORMAT), reason));
    if has(FORMAT) {
        match read_version(&root.join(FORMAT))? {
            Some(FORMAT_VERSION) => {}
            Some(found) => return Err(Error::UnknownVersion { path: root.join(FORMAT), found }),
            None if resembles_store => return damaged("it does not state a format version"),
            None => return Err(Error::NotFreshet { path: root.clone() }),
        }
    } else if names.is_empty() || (has(FORMAT_DRAFT) && is_unfinished(root, &names)?) {
        create(files)?;
    } else if resembles_store {
        return damaged("it is missing");
    } else {
        return Err(Error::NotFreshet { path: root.clone() });
    }
    Ok(lock)
}

/// The files in the log and table directories that `manifest` does not name: the leavings of
/// work that a crash interrupted.
pub(crate) fn strays(files: &Files, manifest: &Manifest) -> Result<Vec<PathBuf>> {
    let logs = manifest.logs.iter().map(|log| files.log_path(log.number));
    let tables = manifest.tables.values().flatten();
    let live: HashSet<PathBuf> =
        logs.chain(tables.map(|table| files.table_path(table.record.number))).collect();
    let mut strays = Vec::new();
    for (directory, extension) in [(LOG_DIRECTORY, "log"), (TABLE_DIRECTORY, "table")] {
        let directory = files.root.join(directory);
        let paths = list(&directory)?.into_iter().map(|name| directory.join(name));
        let ours = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
        strays.extend(ours.filter(|path| !live.contains(path)));
    }
    Ok(strays)
}

pub(crate) fn list(directory: &Path) -> Result<Vec<OsString>> {
    let names = fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    names.map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => Error::reading(directory, cause),
        _ => Error::io("read directory", directory, cause),
    })
}

fn read_version(path: &Path) -> Result<Option<u64>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FORMAT_BYTES).read_to_end(&mut bytes))
        .map_err(|cause| Error::reading(path, cause))?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.lines().next().and_then(|line| line.strip_prefix(FORMAT_LEAD)?.parse().ok()))
}

/// Whether the directory holds nothing but what [`create`] makes.
fn is_unfinished(root: &Path, names: &[OsString]) -> Result<bool> {
    for name in names {
        let expected = match name.to_str() {
            Some(FORMAT_DRAFT | MANIFEST | MANIFEST_DRAFT) => true,
            Some(LOG_DIRECTORY | TABLE_DIRECTORY) => list(&root.join(name))?.is_empty(),
            _ => false,
        };
        if !expected {
            return Ok(false);
        }
    }
    Ok(true)
}

fn create(files: &Files) -> Result<()> {
    let draft = files.root.join(FORMAT_DRAFT);
    files.write_whole(&draft, format!("{FORMAT_LEAD}{FORMAT_VERSION}\n").as_bytes())?;
    files.sync_directory(&files.root)?;
    files.create_directory(&files.root.join(LOG_DIRECTORY))?;
    files.create_directory(&files.root.join(TABLE_DIRECTORY))?;
    Manifest::default().store(files)?;
    files.rename(&draft, &files.root.join(FORMAT))
}
