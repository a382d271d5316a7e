//! The one path by which a store starts, both when it is opened and after a failure.
//!
//! Everything is read and verified before anything is written, so a damaged directory is left
//! exactly as it was found.

use std::sync::Arc;

use crate::layer::Layer;
use crate::log::Tail;
use crate::manifest::Manifest;
use crate::shared::{Doubt, Shared, State};
use crate::table::Table;
use crate::version::Version;
use crate::{Epoch, Error, Result, directory, log};

/// How much of the tables is read in full at start, smallest first. That bounds the time a start
/// takes; damage in the rest is found by the checksum of the block, when that is read.
const VERIFY_BYTES: u64 = 256 << 20;
/// Each start adds a log file, so their number must trigger a fold too.
const MAX_LOG_FILES: usize = 16;

/// The log, read back into memory.
struct Replayed {
    version: Version,
    /// That of the last file.
    tail: Tail,
    fold_wanted: bool,
}

/// Starts from what the directory holds.
pub(crate) fn open(shared: &Shared) -> Result<()> {
    let (manifest, replayed) = load(shared)?;
    resume(shared, &manifest, replayed)
}

/// As [`open`], but a last commit that nothing shows to have been confirmed is only prepared.
pub(crate) fn open_in_doubt(shared: &Shared) -> Result<()> {
    let (manifest, replayed) = load(shared)?;
    let is_open = manifest.logs.last().is_some_and(|log| log.closed_bytes.is_none());
    if !is_open || replayed.tail.has_sequel || replayed.tail.last_commit.is_empty() {
        return resume(shared, &manifest, replayed);
    }
    let bytes = replayed.tail.last_commit;
    let committed = replay(shared, &manifest, Some(bytes.start))?.version;
    let doubt = Doubt { version: replayed.version, bytes, is_kept: false };
    let (doubt, failure) = (Some(doubt), Some(Error::Abandoned));
    *shared.state.lock() = State { committed, doubt, failure, ..State::default() };
    Ok(())
}

fn load(shared: &Shared) -> Result<(Manifest, Replayed)> {
    let manifest = Manifest::load(&shared.files, &shared.cache)?;
    verify_tables(&manifest)?;
    let strays = directory::strays(&shared.files, &manifest)?;
    let replayed = replay(shared, &manifest, None)?;
    // The manifest just read may be one whose rename a crash left unsynced.
    shared.files.sync_directory(&shared.files.root)?;
    strays.iter().for_each(|path| shared.files.discard(path));
    *shared.manifest.lock() = manifest.clone();
    Ok((manifest, replayed))
}

/// Starts again from the last commit that was acknowledged. No background thread may be running.
pub(crate) fn reopen(shared: &Shared) -> Result<()> {
    let logged_bytes = shared.log.lock().as_ref().map(|log| log.committed_bytes);
    let end = |doubt: &Doubt| if doubt.is_kept { doubt.bytes.end } else { doubt.bytes.start };
    let committed_bytes = shared.state.lock().doubt.as_ref().map(end).or(logged_bytes);
    let manifest = shared.manifest.lock().clone();
    let replayed = replay(shared, &manifest, committed_bytes)?;
    resume(shared, &manifest, replayed)
}

/// Starts again with nothing, at `epoch`. No background thread may be running.
pub(crate) fn clear(shared: &Shared, epoch: Epoch) -> Result<()> {
    shared
        .edit_manifest(|manifest| *manifest = Manifest { folded: epoch, ..Manifest::default() })?;
    *shared.log.lock() = None;
    shared.state.lock().doubt = None;
    reopen(shared)
}

fn verify_tables(manifest: &Manifest) -> Result<()> {
    let mut tables: Vec<&Table> = manifest.tables.values().flatten().map(Arc::as_ref).collect();
    tables.sort_by_key(|table| table.record.bytes);
    let mut total = 0;
    let mut within_budget = tables.into_iter().take_while(|table| {
        total += table.record.bytes;
        total <= VERIFY_BYTES
    });
    within_budget.try_for_each(Table::verify)
}

/// `committed_bytes` is where the open log file is known to end. Past it may lie a commit that
/// reads back whole although its sync failed.
fn replay(shared: &Shared, manifest: &Manifest, committed_bytes: Option<u64>) -> Result<Replayed> {
    let mut active = Layer::default();
    let mut epoch = manifest.folded;
    let mut tail = Tail::default();
    let mut fold_wanted = manifest.logs.len() >= MAX_LOG_FILES;
    for mut record in manifest.logs.iter().copied() {
        let path = shared.files.log_path(record.number);
        if record.first_epoch != epoch + 1 {
            return Err(Error::damaged(&path, format!("it does not follow epoch {epoch}")));
        }
        record.closed_bytes = record.closed_bytes.or(committed_bytes);
        tail = log::replay(&path, record, |changes| {
            fold_wanted |= changes.dropped.iter().any(|space| manifest.tables.contains_key(space));
            active.apply(&changes);
            epoch += 1;
        })?;
    }
    let (tables, floors) = (manifest.tables.clone(), manifest.floors.clone());
    let version = Version { epoch, active: Arc::new(active), frozen: None, tables, floors };
    Ok(Replayed { version, tail, fold_wanted })
}

/// Accepts writes again, even on a full disk.
fn resume(shared: &Shared, manifest: &Manifest, replayed: Replayed) -> Result<()> {
    shared.with_reserve(|| restart_log(shared, manifest, replayed))?;
    shared.fold_if_short();
    Ok(())
}

/// Cuts the log to its last commit, and starts a fresh file.
fn restart_log(shared: &Shared, manifest: &Manifest, replayed: Replayed) -> Result<()> {
    let Replayed { version, tail: Tail { last_commit, .. }, fold_wanted } = replayed;
    let mut log = shared.log.lock();
    if let Some(open) = manifest.logs.last().filter(|log| log.closed_bytes.is_none()) {
        // A killed process may have written its last commit whole, and not have synced it or have
        // failed to. That commit must be durable before anyone sees it.
        let path = shared.files.log_path(open.number);
        if log.is_none() {
            shared.files.rewrite(&path, last_commit.clone())?;
        }
        shared.files.cut(&path, last_commit.end)?;
    }
    *log = Some(shared.start_log(last_commit.end, version.epoch + 1)?);
    let mut state = shared.state.lock();
    let resumed = State {
        committed: version,
        frozen_epoch: manifest.folded,
        folded_epoch: manifest.folded,
        fold_wanted,
        generation: state.generation + 1,
        ..State::default()
    };
    let old = std::mem::replace(&mut *state, resumed);
    drop(state);
    drop(old);
    Ok(())
}
