//! Atomic commits, snapshots and the format version: a redo log in front of sorted table files.
//!
//! The store holds any number of [`Space`]s, each a sorted map from bytes to bytes. One change
//! travels like this:
//!
//! 1. A worker records it in a [`RunBuilder`], which sorts and nets it into an immutable [`Run`].
//! 2. [`Store::stage`] lays an epoch's runs over the working version, in memory.
//! 3. [`Store::commit`] appends the same bytes to the log and syncs. The epoch is now durable.
//! 4. Once enough is logged, a background *fold* nets those runs by key, writes one table file per
//!    space, and swaps the files for that stretch of log in the manifest.
//! 5. A background *compaction* merges a space's table files when they have become many.
//!
//! Runs and table files hold the same three kinds of entry (put, delete, append), so one merge
//! serves scans, folds and compactions. A [`Snapshot`] is a list of both and never changes.
//! [`RunBuilder::raise_floor`] deletes all the keys below one, with no entry for any of them.
//!
//! The manifest alone says which files are live. That makes a fold atomic across spaces, and lets a
//! directory be verified without writing to it.
//!
//! ```
//! use freshet_storage::{Changes, Options, RunBuilder, Space, Store};
//!
//! let directory = tempfile::tempdir()?;
//! let store = Store::open(directory.path(), Options::default())?;
//! let visits = Space::appendable(1);
//! for page in ["/home ", "/cart"] {
//!     let mut run = RunBuilder::new(visits);
//!     run.append(b"ada", page.as_bytes());
//!     let mut changes = Changes::default();
//!     changes.add(run.finish());
//!     store.commit(store.stage(changes)?)?;
//! }
//! let mut value = Vec::new();
//! assert!(store.committed().get(visits, b"ada", &mut value)?);
//! assert_eq!(value, b"/home /cart");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod changes;
mod compaction;
mod directory;
mod entry;
mod error;
mod files;
mod filter;
mod floor;
mod fold;
mod layer;
mod load;
mod log;
mod manifest;
mod merge;
mod recovery;
mod reserve;
mod run;
mod shared;
mod snapshot;
mod spill;
mod store;
mod table;
mod value;
mod version;

pub use builder::RunBuilder;
pub use changes::{Changes, Space};
pub use directory::FORMAT_VERSION;
pub use error::{Error, Result};
pub use files::{FaultHook, FileOperation};
pub use load::Loader;
pub use run::Run;
pub use snapshot::{Cursor, Snapshot};
pub use store::{Options, Staged, Store};
pub use value::Value;

/// The number of a commit. A new store is at epoch 0, and each commit adds one.
pub type Epoch = u64;

/// The longest key that [`Store::stage`] accepts.
pub const MAX_KEY_BYTES: usize = 8192;

/// The longest value, or appended piece, that [`Store::stage`] accepts.
pub const MAX_VALUE_BYTES: usize = 1 << 30;
