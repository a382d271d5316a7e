//! What can go wrong in storage. An error about a file names that file.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{FORMAT_VERSION, MAX_KEY_BYTES, MAX_VALUE_BYTES};

/// The result of a storage operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed storage operation.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Another store has the directory open.
    #[error(
        "data directory \"{}\" is locked by another process; stop that process or use another \
         directory",
        path.display()
    )]
    Locked {
        /// The data directory.
        path: PathBuf,
    },
    /// The directory was written in a format that this build does not read.
    #[error(
        "file \"{}\" states unknown format version {found}; this Freshet reads version \
         {FORMAT_VERSION}, so use the release that wrote the directory",
        path.display()
    )]
    UnknownVersion {
        /// The file that states the version.
        path: PathBuf,
        /// The version it states.
        found: u64,
    },
    /// A file is missing or does not hold what was written to it.
    #[error(
        "file \"{}\" is damaged: {reason}; restore the data directory from a backup",
        path.display()
    )]
    Damaged {
        /// The damaged file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The directory holds somebody else's files.
    #[error(
        "directory \"{}\" is not empty and is not a Freshet data directory; use a new or empty one",
        path.display()
    )]
    NotFreshet {
        /// The directory.
        path: PathBuf,
    },
    /// A [`Loader`](crate::Loader) was given a directory with something in it.
    #[error("directory \"{}\" is not empty; restore into a new or empty one", path.display())]
    NotEmpty {
        /// The directory.
        path: PathBuf,
    },
    /// A [`Loader`](crate::Loader) failed in the directory, or was killed.
    #[error(
        "a restore into directory \"{}\" did not finish; run freshet restore again",
        path.display()
    )]
    Unfinished {
        /// The directory.
        path: PathBuf,
    },
    /// The operating system refused an operation. See also [`Error::is_disk_full`].
    #[error("could not {action} \"{}\": {cause}", path.display())]
    Io {
        /// What was attempted, such as "write to file".
        action: &'static str,
        /// The file or directory concerned.
        path: PathBuf,
        /// The operating system's answer.
        cause: Arc<io::Error>,
    },
    /// A key is over [`MAX_KEY_BYTES`]. Nothing was staged, and the store remains usable.
    #[error("key of {bytes} bytes exceeds the maximum of {MAX_KEY_BYTES}")]
    KeyTooLong {
        /// The key's length.
        bytes: usize,
    },
    /// A value is over [`MAX_VALUE_BYTES`]. Nothing was staged, and the store remains usable.
    #[error("value of {bytes} bytes exceeds the maximum of {MAX_VALUE_BYTES}")]
    ValueTooLong {
        /// The value's length.
        bytes: usize,
    },
    /// The work was overtaken by [`Store::recover`](crate::Store::recover).
    #[error("write was abandoned because storage had to recover")]
    Abandoned,
    /// The store has been closed.
    #[error("storage is closed")]
    Closed,
    /// A bug, in this crate or in its caller.
    #[error("internal storage error: {0}")]
    Internal(&'static str),
}

impl Error {
    /// Whether the cause is a full disk or an exhausted quota.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Error::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }

    pub(crate) fn io(action: &'static str, path: &Path, cause: io::Error) -> Error {
        Error::Io { action, path: path.to_owned(), cause: Arc::new(cause) }
    }

    pub(crate) fn damaged(path: &Path, reason: impl Into<String>) -> Error {
        Error::Damaged { path: path.to_owned(), reason: reason.into() }
    }

    /// For a file that must exist and whose length is known, absence and shortness are damage.
    pub(crate) fn reading(path: &Path, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::NotFound => Error::damaged(path, "it is missing"),
            io::ErrorKind::UnexpectedEof => Error::damaged(path, "it is truncated"),
            _ => Error::io("read file", path, cause),
        }
    }
}
