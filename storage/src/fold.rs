//! The fold thread: moves the frozen layer into tables, and so frees its memory and its log.
//!
//! Only committed epochs are folded. A fold takes effect in one change of the manifest, so after
//! a crash or a failure it has either happened or left no trace, and no append is applied twice.

use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use crate::layer::Layer;
use crate::merge::Merge;
use crate::shared::{Shared, contain_panic, give_way};
use crate::table::{Table, Tables};
use crate::{Epoch, Error, Result, Space, compaction, floor, spill};

/// After this long without an epoch, a sizeable layer is folded to give its memory back.
const IDLE_DELAY: Duration = Duration::from_secs(5);
/// After this many failures in a row, writers that need the fold get its error.
const PATIENCE: u32 = 3;
/// It cannot starve, since commits wait for it once it is far behind.
const NICENESS: i32 = 5;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(20);
const MAX_RETRY_DOUBLINGS: u32 = 9;

/// Whether an idle store should fold `layer`. If not, the thread sleeps without a timer.
pub(crate) fn is_sizeable(layer: &Layer, fold_bytes: u64) -> bool {
    layer.bytes > fold_bytes / 16
}

/// Folds until told to stop.
pub(crate) fn run(shared: &Shared) {
    give_way(NICENESS);
    let mut failures = 0_u32;
    while let Some((layer, epoch)) = wait_for_layer(shared) {
        let result = match shared.reserve.shortage() {
            None => contain_panic(|| fold(shared, &layer, epoch)),
            Some(_) => shared.with_reserve(|| {
                shed_dropped(shared)?;
                fold(shared, &layer, epoch)
            }),
        };
        drop(layer);
        let Err(error) = result else {
            failures = 0;
            shared.reserve.replenish(shared.unfolded_bytes());
            if shared.reserve.shortage().is_none()
                && let Err(error) = contain_panic(|| spill::run(shared, epoch))
                && !shared.is_stopping()
            {
                tracing::warn!("could not move an old snapshot out of memory: {error}");
            }
            continue;
        };
        shared.reserve.note(&error);
        if shared.is_stopping() {
            return;
        }
        // Each try writes new files, so no failed sync is ever repeated.
        let delay = FIRST_RETRY_DELAY * (1 << failures.min(MAX_RETRY_DOUBLINGS));
        failures = failures.saturating_add(1);
        if failures >= PATIENCE {
            shared.state.lock().fold_failure = Some(error.clone());
            shared.changed.notify_all();
        }
        tracing::warn!("could not fold the log, retrying in {delay:?}: {error}");
        shared.changed.wait_while_for(&mut shared.state.lock(), |_| !shared.is_stopping(), delay);
    }
}

fn wait_for_layer(shared: &Shared) -> Option<(Arc<Layer>, Epoch)> {
    let fold_bytes = shared.options.fold_bytes;
    let mut state = shared.state.lock();
    while !shared.is_stopping() {
        let crowded = state.compacting && compaction::is_behind(&state.committed.tables);
        if crowded || state.failure.is_some() {
            shared.changed.wait(&mut state);
            continue;
        }
        state.freeze_if_due(fold_bytes);
        if let Some(layer) = state.foldable() {
            return Some((layer.clone(), state.frozen_epoch));
        }
        if is_sizeable(&state.working().active, fold_bytes) {
            let epoch = state.working().epoch;
            let timed_out = shared.changed.wait_for(&mut state, IDLE_DELAY).timed_out();
            state.fold_wanted |= timed_out && state.working().epoch == epoch;
        } else {
            shared.changed.wait(&mut state);
        }
    }
    None
}

/// Lets go of the tables of dropped spaces ahead of the fold, which may need their room. No version
/// reads them any more, and the log has the drops.
fn shed_dropped(shared: &Shared) -> Result<()> {
    let committed = shared.state.lock().committed.clone();
    let is_dropped = |space: &Space| {
        committed.layers().any(|layer| layer.get(*space).is_some_and(|overlay| overlay.dropped))
    };
    if !committed.tables.keys().any(is_dropped) {
        return Ok(());
    }
    shared.edit_manifest(|manifest| {
        Arc::make_mut(&mut manifest.tables).retain(|space, _| !is_dropped(space));
    })
}

fn fold(shared: &Shared, layer: &Layer, epoch: Epoch) -> Result<()> {
    shared.end_log_at(shared.log.lock().as_mut().ok_or(Error::Abandoned)?, epoch)?;
    let mut written = Vec::new();
    if let Err(error) = write_tables(shared, layer, &mut written) {
        written.iter().for_each(|(_, table)| table.retire());
        return Err(error);
    }
    shared.edit_manifest(|manifest| {
        manifest.folded = epoch;
        manifest.logs.retain(|log| log.first_epoch > epoch);
        let tables: &mut Tables = Arc::make_mut(&mut manifest.tables);
        tables.retain(|space, _| !layer.get(*space).is_some_and(|overlay| overlay.dropped));
        for (space, table) in written {
            tables.entry(space).or_default().push(table);
        }
        let floors = Arc::make_mut(&mut manifest.floors);
        for (space, overlay) in layer.iter() {
            let former = floors.remove(&space).filter(|_| !overlay.dropped);
            floors.extend(former.max(overlay.floor.clone()).map(|floor| (space, floor)));
        }
    })
}

fn write_tables(
    shared: &Shared,
    layer: &Layer,
    written: &mut Vec<(Space, Arc<Table>)>,
) -> Result<()> {
    for (space, overlay) in layer.iter().filter(|(_, overlay)| !overlay.runs.is_empty()) {
        // Only this thread gives a space its first table, so the answer cannot go stale.
        let complete = overlay.dropped || !shared.manifest.lock().tables.contains_key(&space);
        let floor = shared.state.lock().committed.stack(space).floor.cloned();
        let sources = overlay.sources(floor::start(Bound::Unbounded, floor.as_deref()));
        let merge = Merge::new(sources.collect(), complete);
        let table = Table::write(&shared.files, &shared.cache, merge, &shared.stop)?;
        written.extend(table.map(|table| (space, table)));
    }
    Ok(())
}
