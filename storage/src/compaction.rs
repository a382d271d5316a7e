//! The compaction thread: merges a space's tables, so that reads meet few of them and overwritten
//! or deleted values leave the disk.
//!
//! Only neighbouring tables are merged, which keeps their order, and only those of similar size,
//! so that an entry is rewritten a logarithmic number of times. What a reader sees never changes.
//!
//! A large merge is put off while it would gain little: the longer it waits, the more tables it takes
//! at once, and the fewer times state that is written fast and seldom read is rewritten.
//!
//! A table that a committed floor hides is deleted unread, and one that is half hidden is
//! rewritten. Neither waits for a fold, or for more writes to its space.

use std::collections::HashMap;
use std::ops::{Bound, Range};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::floor::{self, Floor};
use crate::merge::{Merge, Source};
use crate::shared::{Shared, contain_panic, give_way};
use crate::table::{Table, Tables};
use crate::version::Version;
use crate::{Result, Space};

/// Bloom filters make a table cheap to pass over, so merging can wait for this many.
const DUE_INPUTS: usize = 8;
/// This many are merged as soon as passing over them has cost readers as much as merging would.
const MIN_INPUTS: usize = 4;
/// Each input takes a buffer. A merge is not put off once it has this many.
const MAX_INPUTS: usize = 32;
/// With this many tables in a space that can be merged, folds wait.
const MAX_TABLES: usize = 128;
/// A merge of no more than this is too cheap to put off.
const SMALL_BYTES: u64 = 16 << 20;
/// The longest that a merge is put off, which bounds the room that overwritten values take.
const MAX_DELAY: Duration = Duration::from_secs(60);
/// How often a merge that is put off is considered again.
const DELAY_STEP: Duration = Duration::from_secs(1);
/// What merging an entry costs, and what a reader's visit to a table does, in bytes merged.
const ENTRY_COST: u64 = 64;
const VISIT_COST: u64 = 200;
/// A merge gives way to all other work, unless its space has this many tables. On busy cores it
/// would otherwise fall ever further behind, and make every read dearer.
const URGENT_TABLES: usize = 12;
const NICENESS: i32 = 10;
/// How long a space whose merge failed is passed over.
const RETRY_DELAY: Duration = Duration::from_secs(60);

struct Job {
    space: Space,
    /// Oldest first.
    inputs: Vec<Arc<Table>>,
    /// Whether the inputs include the space's oldest table.
    complete: bool,
    floor: Floor,
    is_urgent: bool,
}

/// Compacts until told to stop.
pub(crate) fn run(shared: &Shared) {
    let mut failed: HashMap<Space, Instant> = HashMap::new();
    while let Some(job) = wait_for_job(shared, &mut failed) {
        if let Err(error) = compact_in_turn(shared, &job)
            && !shared.is_stopping()
        {
            tracing::warn!("could not merge table files: {error}");
            failed.insert(job.space, Instant::now());
        }
    }
}

/// A thread cannot regain its priority, so a merge that gives way has one of its own.
fn compact_in_turn(shared: &Shared, job: &Job) -> Result<()> {
    let work = || contain_panic(|| compact(shared, job));
    let humbly = || {
        give_way(NICENESS);
        work()
    };
    thread::scope(|scope| {
        let spawn = || thread::Builder::new().name("merge".to_owned()).spawn_scoped(scope, humbly);
        match (!job.is_urgent).then(spawn) {
            Some(Ok(thread)) => thread.join().expect("its panics are contained"),
            _ => work(),
        }
    })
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
                floor: version.stack(space).floor.cloned(),
                is_urgent: all.len() >= URGENT_TABLES,
            });
        let was_busy = std::mem::replace(&mut state.compacting, job.is_some());
        if was_busy {
            shared.changed.notify_all();
        }
        if job.is_some() {
            return job;
        }
        let is_put_off = |tables: &Vec<_>| groups(tables).any(|group| group.len() >= DUE_INPUTS);
        if state.committed.tables.values().any(is_put_off) {
            shared.changed.wait_for(&mut state, DELAY_STEP);
        } else {
            shared.changed.wait(&mut state);
        }
    }
    None
}

/// The position of a table of which the floor of its space hides enough to be worth reclaiming.
pub(crate) fn expired_table(version: &Version, space: Space) -> Option<usize> {
    let floor = version.stack(space).floor?;
    version.tables.get(&space)?.iter().position(|table| table.is_mostly_below(floor))
}

fn choose_inputs(tables: &[Arc<Table>]) -> Option<Range<usize>> {
    // Deletes are small, so by size alone they would seldom meet what they delete.
    let deletes: u64 = tables.iter().map(|table| table.deletes()).sum();
    let entries: u64 = tables.iter().map(|table| table.entries()).sum();
    if 3 * deletes >= entries && tables.len() <= MAX_INPUTS {
        return Some(0..tables.len());
    }
    groups(tables).find(|group| is_worth_merging(&tables[group.clone()]))
}

/// Stretches of tables of similar size, newest first. They may overlap.
fn groups(tables: &[Arc<Table>]) -> impl Iterator<Item = Range<usize>> {
    (MIN_INPUTS..=tables.len()).rev().map(|end| {
        let mut start = end - 1;
        let mut largest = tables[start].record.bytes;
        while start > 0 && end - start < MAX_INPUTS && tables[start - 1].record.bytes <= 4 * largest
        {
            start -= 1;
            largest = largest.max(tables[start].record.bytes);
        }
        start..end
    })
}

fn is_worth_merging(inputs: &[Arc<Table>]) -> bool {
    let sum = |measure: fn(&Table) -> u64| inputs.iter().map(|table| measure(table)).sum::<u64>();
    let bytes = sum(|table| table.record.bytes);
    // The table that the merge leaves would have had about the visits of the oldest.
    let spared_visits = sum(Table::visits).saturating_sub(inputs[0].visits());
    let is_paid_for = spared_visits * VISIT_COST >= bytes + sum(Table::entries) * ENTRY_COST;
    let due_since = inputs.get(DUE_INPUTS - 1).map(|table| table.opened_at);
    (is_paid_for && inputs.len() >= MIN_INPUTS)
        || inputs.len() >= if bytes <= SMALL_BYTES { DUE_INPUTS } else { MAX_INPUTS }
        || due_since.is_some_and(|since| since.elapsed() >= MAX_DELAY)
}

fn compact(shared: &Shared, job: &Job) -> Result<()> {
    let from = floor::start(Bound::Unbounded, job.floor.as_deref());
    let sources = job.inputs.iter().rev().map(|table| Source::Table(table.uncached_cursor(from)));
    let merge = Merge::new(sources.collect(), job.complete);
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
