//! The objects that are being created, and how far each has got.
//!
//! Tables keep no count of their rows. So those that a job has yet to scan are counted when it is
//! first looked at, on a thread of their own: a job that nobody watches pays nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Bound;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use freshet_catalog::{Object, ObjectId, Status};
use freshet_types::Result;
use parking_lot::Mutex;

use super::Engine;
use super::create::needed_sources;
use crate::hub::Hub;
use crate::progress::Cursor;
use crate::snapshot::Snapshot;
use crate::{panics, threads};

/// How long the first look at a job waits for its rows to be counted.
const COUNT_PATIENCE: Duration = Duration::from_millis(200);
/// How many rows are counted between looks at whether the job still runs.
const COUNT_STRIDE: i64 = 1 << 14;

/// How far the creation of one object has got. It displays as a phrase.
pub struct Job {
    /// The rows of tables and views, and the offsets of sources, that it has passed.
    pub rows_done: i64,
    /// How many there are to pass, unless they are still being counted.
    pub rows_total: Option<i64>,
    /// Whether that includes rows of tables or views, which change as it runs.
    pub is_estimate: bool,
    /// How many it has lately passed in a second, if it has run since the server started.
    pub rate: Option<i64>,
    /// The source or target that is not working at present, and why.
    pub waiting_for: Option<String>,
    /// Whether a statement waits for it.
    pub is_awaited: bool,
}

/// What is known of jobs, and not stored.
#[derive(Default)]
pub(super) struct Jobs {
    /// By the view or sink that scans: how many rows it scans in all.
    totals: Mutex<BTreeMap<ObjectId, Arc<OnceLock<i64>>>>,
    awaited: Mutex<BTreeSet<ObjectId>>,
}

/// Marks a job as one that a statement waits for, until it is dropped.
pub(super) struct Awaited<'a>(&'a Jobs, ObjectId);

impl Jobs {
    pub fn await_job(&self, id: ObjectId) -> Awaited<'_> {
        self.awaited.lock().insert(id);
        Awaited(self, id)
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.awaited.lock().remove(&self.1);
    }
}

impl Engine {
    /// The job of `object`, if it is being created. A sink with a query of its own first computes
    /// that, and then reads its result, and each step counts from zero. So it is with the
    /// new version of a view and its differences.
    pub fn job(&self, snapshot: &Snapshot, object: &Object) -> Option<Job> {
        if !object.is_job() {
            return None;
        }
        let query = snapshot.catalog().own_view(object).map(|view| view.id);
        let differences = snapshot.catalog().differences_of(object.id).map(|view| view.id);
        let step = query.into_iter().chain(differences).find(|&view| is_job(snapshot, view));
        let step = step.unwrap_or(object.id);
        let (progress, rows_done) = (snapshot.progress(step), snapshot.state.rows_done(step));
        let is_scanning = progress.cursors.values().any(|at| matches!(at, Cursor::Key(_)));
        let scanned = match is_scanning {
            true => self.rows_to_scan(snapshot, step),
            // PostgreSQL does not say how many rows a copy will have.
            false => object.slot_owner().is_none().then_some(progress.backfilled),
        };
        let obstacle = |(source, reader): (&Object, ObjectId)| {
            if snapshot.progress(source.id).is_paused {
                return Some(format!("{source}, which is paused"));
            }
            let cause = [source.id, reader].into_iter().find_map(|owner| {
                let trouble = || Some(self.health(source.id, owner)?.trouble?.error);
                snapshot.stop(source, owner).or_else(trouble)
            });
            cause.map(|cause| format!("{source}: {cause}"))
        };
        let owner = object.slot_owner().and_then(|id| Some((&**snapshot.catalog().get(id)?, id)));
        let waiting_for = needed_sources(snapshot, object).chain(owner).find_map(obstacle);
        let waiting_for = waiting_for.or_else(|| {
            let trouble = || Some(self.copy_health(object.id)?.trouble?.error);
            snapshot
                .replication_stop(object)
                .or_else(trouble)
                .map(|cause| format!("its copy: {cause}"))
        });
        let waiting_for = waiting_for.or_else(|| {
            let trouble = self.health(object.id, object.id)?.trouble?;
            Some(format!("its target: {}", trouble.error))
        });
        Some(Job {
            rows_done,
            rows_total: scanned.map(|rows| (rows + progress.backfill_offsets).max(rows_done)),
            is_estimate: is_scanning,
            rate: progress.speed.map(|speed| speed.per_second(rows_done)),
            waiting_for,
            is_awaited: self.jobs.awaited.lock().contains(&object.id),
        })
    }

    /// How many rows `scanner` scans from first to last, once they have been counted.
    fn rows_to_scan(&self, snapshot: &Snapshot, scanner: ObjectId) -> Option<i64> {
        let total = {
            let (mut totals, latest) = (self.jobs.totals.lock(), self.snapshot());
            if let Some(total) = totals.get(&scanner) {
                return total.get().copied();
            }
            totals.retain(|&other, _| is_job(&latest, other));
            Arc::clone(totals.entry(scanner).or_default())
        };
        let (hub, snapshot, result) = (Arc::clone(&self.hub), snapshot.clone(), Arc::clone(&total));
        let (done, ended) = crossbeam_channel::bounded::<()>(0);
        threads::spawn(format!("count-{}", scanner.0), move || {
            // If the rows cannot be read, the job itself will say so.
            if let Ok(Some(rows)) = panics::contain(|| count(&hub, &snapshot, scanner)) {
                result.get_or_init(|| rows);
            }
            drop(done);
        })
        .ok()?;
        let _ = ended.recv_timeout(COUNT_PATIENCE);
        total.get().copied()
    }
}

fn is_job(snapshot: &Snapshot, id: ObjectId) -> bool {
    snapshot.catalog().get(id).is_some_and(|object| object.status == Status::Backfilling)
}

/// The rows that `scanner` has scanned and has yet to, or `None` if it has ended meanwhile.
fn count(hub: &Hub, snapshot: &Snapshot, scanner: ObjectId) -> Result<Option<i64>> {
    let progress = snapshot.progress(scanner);
    let mut count = progress.backfilled;
    for (&input, cursor) in &progress.cursors {
        let Cursor::Key(last) = cursor else { continue };
        let from = last.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut rows =
            snapshot.scan_stored(snapshot.catalog().require(input)?, (&[], from), &|_| false);
        while rows.advance()?.is_some() {
            count += 1;
            if count % COUNT_STRIDE == 0
                && (hub.closing.is_cancelled() || !is_job(&hub.snapshot(), scanner))
            {
                return Ok(None);
            }
        }
    }
    Ok(Some(count))
}

/// As in `1200 of about 5000 rows (24%), 300 rows/s`.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (done, about) = (self.rows_done, if self.is_estimate { "about " } else { "" });
        match self.rows_total {
            Some(total) => {
                let percent = (100.0 * done as f64 / total.max(1) as f64).floor();
                write!(f, "{done} of {about}{total} rows ({percent}%)")?;
            }
            None => write!(f, "{done} rows")?,
        }
        self.rate.iter().try_for_each(|rate| write!(f, ", {rate} rows/s"))?;
        self.waiting_for.iter().try_for_each(|cause| write!(f, "; held up by {cause}"))
    }
}
