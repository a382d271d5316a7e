//! A new view or sink first reads what exists, a chunk at a time, inside ordinary epochs.
//!
//! A scan reads the version before the epoch, and the epoch's own changes to the keys that it has
//! passed follow as live changes. Its position is committed with what it produced, so a backfill
//! survives a restart and leaves the other views fresh.

use std::cell::LazyCell;
use std::ops::Bound;
use std::sync::Arc;

use freshet_catalog::{Body, Object, ObjectId, Status};
use freshet_plan::Plan;
use freshet_types::{Batch, Result, row};

use super::Coordinator;
use super::epoch::Draft;
use crate::cluster::Stored;
use crate::connect::{self, Upkeep};
use crate::dataflow::Input;
use crate::delivery;
use crate::progress::{Cursor, Progress, Speed};
use crate::snapshot::State;
use crate::state::layout;

/// A scan's rows go to the workers in batches of about this size.
const BATCH_BYTES: usize = 256 << 10;
/// The part of an epoch's budget that a scan gets while the sources are behind.
const SHARE_WHEN_BEHIND: usize = 8;

/// The views and sinks that are being created.
fn backfilling(state: &State) -> impl Iterator<Item = (&Arc<Object>, &Progress)> {
    let objects =
        state.catalog.user_objects().filter(|object| object.status == Status::Backfilling);
    let objects = objects.filter(|object| object.replacement().is_none());
    objects.map(|object| (object, state.progress(object.id)))
}

/// Each object with a table or view that it can scan now, and the last key that it has read. An
/// input that is itself being created, or is partway through a difference, is left until it is whole.
fn scans(state: &State) -> impl Iterator<Item = (&Arc<Object>, &Arc<Object>, Option<&[u8]>)> {
    backfilling(state).flat_map(move |(object, progress)| {
        progress.cursors.iter().filter_map(move |(&input, cursor)| {
            let Cursor::Key(last) = cursor else { return None };
            let input = state.catalog.get(input).filter(|input| input.status == Status::Ready)?;
            let is_due = state.is_settled(input.id) && !awaits_partners(object, progress, input.id);
            is_due.then_some((object, input, last.as_deref()))
        })
    })
}

/// Whether the scan of `input` waits for that of the right side of an ASOF join. Otherwise each
/// chunk of that could give a new partner to all the left rows so far.
fn awaits_partners(object: &Object, progress: &Progress, input: ObjectId) -> bool {
    let partners = object.plan().map_or(Vec::new(), Plan::as_of_partners);
    let is_unread = |partner| matches!(progress.cursors.get(partner), Some(Cursor::Key(_)));
    !partners.contains(&input) && partners.iter().any(is_unread)
}

/// Whether `object` may look at a column of `input`.
fn is_read(object: &Object, input: ObjectId, column: usize) -> bool {
    let mut scans = object.plan().map_or(Vec::new(), Plan::scans);
    scans.retain(|scan| scan.relation == input);
    scans.is_empty() || scans.iter().any(|scan| scan.used.get(column) == Some(&true))
}

impl Coordinator {
    pub(super) fn has_scans(&self) -> bool {
        scans(&self.state).any(|(object, ..)| delivery::has_room(&self.hub, &self.state, object))
    }

    pub(super) fn scan_for_backfills(&mut self, draft: &mut Draft) -> Result<()> {
        let (state, working) = (draft.state.clone(), draft.before.clone());
        let before = LazyCell::new(|| self.hub.leased(working, state.clone()));
        // Both have one budget, which a slow disk can make too small for the sources to keep up.
        let is_behind = draft.largest_input_bytes >= self.pace.budget_bytes;
        let divisor = if is_behind { SHARE_WHEN_BEHIND } else { 1 };
        for (object, input, last) in scans(&state) {
            if !delivery::has_room(&self.hub, &state, object) {
                continue;
            }
            // An epoch holds up every write, and this one could test the square of its rows.
            if last.is_none() && matches!(&object.body, Body::View(plan) if plan.tests_pairs()) {
                self.pace.start_small();
            }
            let from = last.map_or(Bound::Unbounded, Bound::Excluded);
            let rows = before.scan_stored(input, (&[], from), &|at| is_read(object, input.id, at));
            let scanned = draft.scan(object, input, rows, self.pace.budget_bytes / divisor);
            draft.contain(object.id, scanned)?;
        }
        Ok(())
    }
}

impl Draft {
    fn scan(
        &mut self,
        object: &Object,
        input: &Object,
        mut cursor: Stored,
        budget_bytes: usize,
    ) -> Result<()> {
        let (mut batches, mut bytes) = (vec![Batch::new()], 0);
        let (mut stopped_at, width) = (None, object.input_width(input.id));
        while stopped_at.is_none()
            && let Some((key, value)) = cursor.advance()?
        {
            if batches[batches.len() - 1].size_bytes() >= BATCH_BYTES {
                batches.push(Batch::new());
            }
            let (stamp, row) = layout::split_row(value);
            let last_batch = batches.len() - 1;
            batches[last_batch].push_with(1, |out| {
                let start = out.len();
                input.relation.pad(row, out);
                if width < input.relation.columns.len() {
                    out.truncate(start + row::split_at(&out[start..], width).0.len());
                }
                if matches!(object.body, Body::Sink { .. }) {
                    stamp.put(out);
                }
            });
            bytes += key.len() + value.len();
            stopped_at = (bytes >= budget_bytes).then(|| key.to_vec());
        }
        self.largest_input_bytes = self.largest_input_bytes.max(bytes);
        let progress = self.progress_mut(object.id);
        progress.backfilled += batches.iter().map(|batch| batch.len() as i64).sum::<i64>();
        match stopped_at {
            Some(key) => progress.cursors.insert(input.id, Cursor::Key(Some(key))),
            None => progress.cursors.remove(&input.id),
        };
        self.sample_times(object, input.id, &batches);
        // The first worker, where a table's live changes enter too.
        for batch in batches {
            self.give(object.id, Input::Relation(input.id), 0, Arc::new(batch));
        }
        Ok(())
    }

    /// Makes readable each object that now has all that existed at its creation.
    pub(super) fn finish_backfills(&mut self) {
        let state = self.state.clone();
        for (object, progress) in backfilling(&state) {
            if let Some(speed) = Speed::with_reading(progress.speed, state.rows_done(object.id)) {
                self.progress_mut(object.id).speed = Some(speed);
            }
            if !progress.is_scanning()
                && !progress.is_joining()
                && progress.marks.ascent.is_none()
                && state.offsets_left(object.id) == 0
            {
                // It may still be reading a source for itself, past its target.
                let is_behind =
                    |&input: &ObjectId, _: &mut Cursor| progress.behind(input).is_some();
                self.progress_mut(object.id).cursors.retain(is_behind);
                self.set_status(object, Status::Ready);
                let catalog = &self.state.catalog;
                if let Some(view) = catalog.own_view(object)
                    && connect::upkeep(view, catalog) == Upkeep::PassedOn
                {
                    self.changes.drop_space(layout::rows(view.id));
                }
            }
        }
    }
}
