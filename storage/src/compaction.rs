//! The compaction thread: merges a space's tables, so that reads meet few of them and overwritten
//! or deleted values leave the disk.
//!
//! Only neighbouring tables are merged, which keeps their order, and only those of similar size,
//! so that an entry is rewritten a logarithmic number of times. What a reader sees never changes.
//!
//! A table that a committed floor hides is deleted unread, and one that is half hidden is
//! rewritten. Neither waits for a fold, or for more writes to its space.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::floor::Floor;
use crate::merge::{Merge, Source};
use crate::shared::{Shared, contain_panic};
use crate::table::{Table, Tables};
use crate::{Result, Snapshot, Space};

/// Bloom filters make a table cheap to pass over, so merging can wait for this many.
const MIN_INPUTS: usize = 8;
/// Each input holds a file open.
const MAX_INPUTS: usize = 32;
/// With this many tables in a space that can be merged, folds wait.
const MAX_TABLES: usize = 64;
/// How long a space whose merge failed is passed over.
const RETRY_DELAY: Duration = Duration::from_secs(60);

struct Job {
    space: Space,
    /// Oldest first.
    inputs: Vec<Arc<Table>>,
    /// Whether the inputs include the space's oldest table.
    complete: bool,
    floor: Floor,
}

/// Compacts until told to stop.
pub(crate) fn run(shared: &Shared) {
    let mut failed: HashMap<Space, Instant> = HashMap::new();
    while let Some(job) = wait_for_job(shared, &mut failed) {
        if let Err(error) = contain_panic(|| compact(shared, &job))
            && !shared.is_stopping()
        {
            tracing::warn!("could not merge table files: {error}");
            failed.insert(job.space, Instant::now());
        }
    }
}

/// Whether a fold should wait, given that compaction is at work and will look again when done.
pub(crate) fn is_behind(tables: &Tables) -> bool {
    tables.values().any(|tables| tables.len() >= MAX_TABLES)
}

fn wait_for_job(shared: &Shared, failed: &mut HashMap<Space, Instant>) -> Option<Job> {
    let mut state = shared.state.lock();
    while !shared.is_stopping() {
        failed.retain(|_, at| at.elapsed() < RETRY_DELAY);
        // A merge needs room before it frees any, and would take what is lent to a fold.
        let has_room = shared.reserve.shortage().is_none();
        let version = &state.committed;
        let choose = |space, tables: &[Arc<Table>]| {
            choose_inputs(tables).or_else(|| expired_table(version, space).map(|at| at..at + 1))
        };
        let candidates = (version.tables.iter())
            .filter(|(space, _)| has_room && !failed.contains_key(space))
            .filter_map(|(space, tables)| Some((*space, tables, choose(*space, tables)?)));
        let job =
            candidates.max_by_key(|(_, tables, _)| tables.len()).map(|(space, all, range)| Job {
                space,
                complete: range.start == 0,
                inputs: all[range].to_vec(),
                floor: version.floor(space).cloned(),
            });
        let was_busy = std::mem::replace(&mut state.compacting, job.is_some());
        if was_busy {
            shared.changed.notify_all();
        }
        if job.is_some() {
            return job;
        }
        shared.changed.wait(&mut state);
    }
    None
}

/// The position of a table of which the floor of its space hides enough to be worth reclaiming.
pub(crate) fn expired_table(version: &Snapshot, space: Space) -> Option<usize> {
    let floor = version.floor(space)?;
    version.tables.get(&space)?.iter().position(|table| table.is_mostly_below(floor))
}

fn choose_inputs(tables: &[Arc<Table>]) -> Option<Range<usize>> {
    // Deletes are small, so by size alone they would seldom meet what they delete.
    let deletes: u64 = tables.iter().map(|table| table.deletes()).sum();
    let entries: u64 = tables.iter().map(|table| table.entries()).sum();
    if 3 * deletes >= entries && tables.len() <= MAX_INPUTS {
        return Some(0..tables.len());
    }
    (MIN_INPUTS..=tables.len()).rev().find_map(|end| {
        let mut start = end - 1;
        let mut total = tables[start].record.bytes;
        while start > 0 && end - start < MAX_INPUTS && tables[start - 1].record.bytes <= 2 * total {
            start -= 1;
            total += tables[start].record.bytes;
        }
        (end - start >= MIN_INPUTS).then_some(start..end)
    })
}

fn compact(shared: &Shared, job: &Job) -> Result<()> {
    let is_hidden = |table: &Table| job.floor.as_ref().is_some_and(|floor| table.is_below(floor));
    let inputs = job.inputs.iter().rev().filter(|table| !is_hidden(table));
    let sources = inputs.map(|table| table.uncached_cursor().map(Source::Table));
    let merge = Merge::new(sources.collect::<Result<_>>()?, job.complete).above(job.floor.clone());
    let output = Table::write(&shared.files, &shared.cache, merge, &shared.stop)?;
    shared.edit_manifest(|manifest| {
        let tables = Arc::make_mut(&mut manifest.tables);
        let list = tables.entry(job.space).or_default();
        // Meanwhile a fold may have added newer tables, or dropped the space.
        match list.iter().position(|table| Arc::ptr_eq(table, &job.inputs[0])) {
            Some(start) => drop(list.splice(start..start + job.inputs.len(), output)),
            None => output.iter().for_each(|table| table.retire()),
        }
        if list.is_empty() {
            tables.remove(&job.space);
        }
    })
}
