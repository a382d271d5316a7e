//! CREATE OR REPLACE MATERIALIZED VIEW, from the statement to the last row of the difference.
//!
//! 1. The new version is created as a hidden view, and backfills.
//! 2. A difference is created for each dependent, backfills from both versions, and follows both.
//! 3. The *takeover* is the start of an epoch: the new version gets the name, the old one goes, and
//!    each dependent is turned to its difference, which is released.
//! 4. The end of the epoch that empties a difference turns its dependent to the new version. That
//!    is the same epoch, unless the difference is larger than one. Until then the dependent and
//!    its readers are *unsettled*, and whoever reads them waits.
//!
//! Nothing that users have is touched before the takeover, and each step follows from what is
//! committed, so a kill or an abandoned epoch only has it taken again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_catalog::{
    Catalog, Object, ObjectId, Replacement, Status, Tolerance, Transition, concurrent_change,
};
use freshet_connectors::Offsets;
use freshet_types::{Batch, Datum, Error, Result};

use super::epoch::Draft;
use super::{Coordinator, Creation, Definition};
use crate::dataflow::Input;
use crate::delivery;
use crate::problems::{Problem, ProblemKind};
use crate::progress::UNSETTLED;
use crate::replacement::{self, Heir, Succession};
use crate::snapshot::State;

/// A difference that cannot be divided may be as large as the input of this many epochs.
const INDIVISIBLE_EPOCHS: usize = 4;
/// Readers wait for the rest of a difference, so no epoch of it is below this part of the largest.
const LATER_PARTS: usize = 8;

fn released(catalog: &Catalog) -> impl Iterator<Item = &Arc<Object>> {
    catalog.user_objects().filter(|object| object.is_released())
}

/// The jobs whose statements ended with an earlier process, and so never heard of a success.
fn orphans(catalog: &Catalog) -> impl Iterator<Item = ObjectId> {
    let is_orphan =
        |it: &Replacement| it.awaited_in.is_some_and(|it| it != replacement::this_process());
    catalog
        .user_objects()
        .filter(move |job| job.replacement().is_some_and(is_orphan))
        .map(|job| job.id)
}

/// The first job that has failed, or has nothing left to wait for.
fn due_job(state: &State) -> Option<(&Arc<Object>, &Replacement)> {
    let jobs = state.catalog.user_objects().filter_map(|job| Some((job, job.replacement()?)));
    jobs.filter(|(job, _)| !job.has_failed()).find(|(job, replacement)| {
        failure(&state.catalog, job.id, replacement).is_some()
            || is_level(state, job.id, replacement)
    })
}

/// Why the new version has failed, or a difference that someone still needs.
fn failure(catalog: &Catalog, job: ObjectId, replacement: &Replacement) -> Option<Error> {
    let is_live = |id| catalog.get(id).is_some_and(|object| !object.has_failed());
    let is_needed = |it: &&Arc<Object>| it.difference().is_some_and(|it| is_live(it.dependent));
    let parts = catalog.get(replacement.new).into_iter();
    parts.chain(catalog.differences_of(job).filter(is_needed)).find_map(|part| match &part.status {
        Status::Failed(cause) => {
            Some(cause.clone().context(format_args!("could not replace {part}")))
        }
        _ => None,
    })
}

/// Whether all that takes part is up to date, with no earlier replacement still on its way.
fn is_level(state: &State, job: ObjectId, &Replacement { old, new, .. }: &Replacement) -> bool {
    let catalog = &state.catalog;
    let progress = state.progress(new);
    catalog.get(new).is_some_and(|new| new.status == Status::Ready)
        && progress.cursors.keys().all(|&input| progress.behind(input).is_none())
        && catalog.differences_of(job).all(|it| it.status != Status::Backfilling)
        && state.is_settled(old)
        && state.is_settled(new)
        && catalog
            .readers(old)
            .iter()
            .all(|it| it.status != Status::Backfilling && state.is_settled(it.id))
}

impl Coordinator {
    /// Creates a new version and its job, in the place of any earlier attempt, and gives the
    /// version's id. The outer error stops the epoch; the inner one refuses this request alone.
    pub(super) fn begin_replacement(
        &mut self,
        mut creation: Creation,
        draft: &mut Draft,
    ) -> Result<Result<ObjectId>> {
        let Definition { objects, bound, .. } = &mut creation.definition;
        let mut job = objects.pop().expect("the job comes last");
        let Some(Transition::Job(replacement)) = job.transition.as_deref_mut() else {
            unreachable!("the job comes last")
        };
        let (old, catalog) = (replacement.old, Arc::clone(&draft.state.catalog));
        // Its columns were matched by their names.
        if catalog.get(old).map(|it| &it.relation) != bound.get(old).map(|it| &it.relation) {
            return Ok(Err(concurrent_change()));
        }
        let id = draft.next_id()?;
        objects[0].transition = Some(Box::new(Transition::Successor { old, job: id }));
        replacement.new = match self.create(creation, draft)? {
            Ok(new) => new,
            refusal => return Ok(refusal),
        };
        let new = replacement.new;
        if let Some(earlier) = catalog.job_replacing(old) {
            draft.drop_objects(&[earlier.id], true)?;
        }
        draft.catalog_mut(id).put(Object { id, status: Status::Backfilling, ..job });
        self.reconcile(draft, &[]).map(|()| Ok(new))
    }

    /// Whether a replacement calls for an epoch.
    pub(super) fn has_replacement_work(&self) -> bool {
        let state = &self.state;
        orphans(&state.catalog).next().is_some()
            || due_job(state).is_some()
            || released(&state.catalog).any(|it| self.has_room_for(it, state))
    }

    fn has_room_for(&self, difference: &Object, state: &State) -> bool {
        let dependent = difference.difference().and_then(|it| state.catalog.get(it.dependent));
        dependent.is_none_or(|it| it.has_failed() || delivery::has_room(&self.hub, state, it))
    }

    /// Takes the next step of one job. It must come before the epoch reads its sources, since the
    /// old version may go. Says whether there has been a takeover.
    pub(super) fn advance_replacement(&mut self, draft: &mut Draft) -> Result<bool> {
        let orphans = Vec::from_iter(orphans(&draft.state.catalog));
        if !orphans.is_empty() {
            draft.drop_objects(&orphans, true)?;
            self.reconcile(draft, &[])?;
        }
        let state = draft.state.clone();
        let Some((job, replacement)) = due_job(&state) else { return Ok(false) };
        let catalog = &*state.catalog;
        let (old, new) = (catalog.require(replacement.old)?, catalog.require(replacement.new)?);
        let succession = Succession { catalog, old, new, columns: &replacement.columns };
        let heirs =
            failure(catalog, job.id, replacement).map_or_else(|| succession.heirs(job.id), Err);
        let outcome = match heirs {
            Ok(heirs) => self.provide_for(heirs, &succession, job.id, draft)?,
            Err(cause) => Err(cause),
        };
        if let Err(cause) = &outcome {
            draft.give_up(job, replacement, cause)?;
        }
        self.reconcile(draft, &[])?;
        Ok(outcome.unwrap_or(false))
    }

    /// Creates the differences that are missing, or else takes over, and says whether it did.
    fn provide_for(
        &mut self,
        heirs: Vec<Heir>,
        succession: &Succession,
        job: ObjectId,
        draft: &mut Draft,
    ) -> Result<Result<bool>> {
        let is_for = |it: &&Arc<Object>, heir: &Heir| {
            let is_same =
                |wanted: &Object| wanted.transition == it.transition && wanted.body == it.body;
            heir.difference.as_ref().is_some_and(is_same)
        };
        let existing =
            |heir: &Heir| succession.catalog.differences_of(job).find(|it| is_for(it, heir));
        let missing = heirs.iter().filter(|heir| existing(heir).is_none());
        let missing = Vec::from_iter(missing.filter_map(|heir| heir.difference.clone()));
        if !missing.is_empty() {
            let outdated = succession.catalog.differences_of(job);
            let outdated = outdated.filter(|it| !heirs.iter().any(|heir| is_for(it, heir)));
            draft.drop_objects(&Vec::from_iter(outdated.map(|it| it.id)), true)?;
            // A row may stand for a list of any size.
            self.pace.start_small();
            let bound = Arc::clone(&draft.state.catalog);
            for difference in missing {
                let (objects, bound) = (vec![difference], Arc::clone(&bound));
                let definition = Definition { objects, bound, rows: Batch::new() };
                let (start, ranges) = (Offsets::new(), BTreeMap::new());
                let creation = Creation { definition, start, identity: None, ranges };
                if let Err(refusal) = self.create(creation, draft)? {
                    return Ok(Err(refusal));
                }
            }
            return Ok(Ok(false));
        }
        let heirs = Vec::from_iter(heirs.into_iter().map(|heir| (existing(&heir), heir.object)));
        for (view, dependent) in &heirs {
            let Some((view, it)) = view.and_then(|view| Some((view, view.difference()?))) else {
                continue;
            };
            let allowed = match it.tolerance {
                Tolerance::OneEpoch => (INDIVISIBLE_EPOCHS * self.hub.limits.epoch_bytes) as i64,
                _ => 0,
            };
            let excess = draft.state.progress(view.id).backlog;
            if excess > allowed {
                let why = replacement::intolerable(it.tolerance, excess);
                return Ok(Err(succession.refusal(dependent, why)));
            }
        }
        draft.take_over(succession, heirs).map(|()| Ok(true))
    }

    /// Tells each released difference how much to give. The epoch of a takeover is as large as any
    /// may be, so that dependents seldom need another.
    pub(super) fn release_differences(&mut self, is_takeover: bool, draft: &mut Draft) {
        let state = draft.state.clone();
        for difference in released(&state.catalog) {
            self.pace.take_at_least(if is_takeover { 1 } else { LATER_PARTS });
            let has_room = is_takeover || self.has_room_for(difference, &state);
            let bytes = if has_room { self.pace.budget_bytes } else { 0 };
            let mut budget = Batch::new();
            budget.push_datums([Datum::Int(bytes as i64)], 1);
            draft.give(difference.id, Input::Acks, 0, Arc::new(budget));
            draft.largest_input_bytes = draft.largest_input_bytes.max(bytes);
        }
    }
}

impl Draft {
    /// Drops all that a job has made. Its statement hears why, or else the view's error rows tell.
    fn give_up(&mut self, job: &Object, replacement: &Replacement, cause: &Error) -> Result<()> {
        tracing::warn!("{job} keeps its old version: {cause:#}");
        self.set_status(job, Status::Failed(cause.clone()));
        let gone = if replacement.awaited_in.is_some() { replacement.new } else { job.id };
        self.drop_objects(&[gone], true)?;
        if replacement.awaited_in.is_none() {
            self.problems.entry(replacement.old).or_default().push(Problem {
                kind: ProblemKind::Replacement,
                location: format!("job {}", job.id.0),
                message: format!("{cause:#}"),
                payload: job.definition.clone(),
            });
        }
        Ok(())
    }

    fn take_over(
        &mut self,
        succession: &Succession,
        heirs: Vec<(Option<&Arc<Object>>, Object)>,
    ) -> Result<()> {
        let (old, new) = (succession.old.id, succession.new.id);
        self.catalog_mut(new).put(succession.successor());
        for (difference, mut dependent) in heirs {
            if let Some(difference) = difference {
                replacement::redirect(&mut dependent, new, difference);
                self.catalog_mut(difference.id).put(replacement::released(difference));
                self.progress_mut(difference.id).backlog = 1;
            }
            self.catalog_mut(dependent.id).put(dependent);
        }
        let readers = succession.catalog.readers(old);
        self.drop_objects(&[old], false)?;
        // They now read objects that are newer than they are. This job's differences do not.
        for reader in readers.iter().filter(|it| it.difference().is_none_or(|it| it.new != new)) {
            if let Some(reader) = self.state.catalog.get(reader.id).cloned() {
                let later_rank = Some(self.next_id()?);
                self.catalog_mut(reader.id).put(Object { later_rank, ..Object::clone(&reader) });
            }
        }
        tracing::info!("{} has been replaced", succession.old);
        Ok(())
    }

    /// Turns to the new version each dependent that has had all its difference, and notes what is
    /// still unsettled. `before` is the state in which the epoch began.
    pub(super) fn settle_differences(&mut self, before: &State) -> Result<()> {
        let state = self.state.clone();
        if released(&state.catalog).chain(released(&before.catalog)).next().is_none() {
            return Ok(());
        }
        let mut unsettled = BTreeSet::new();
        for view in released(&state.catalog) {
            let Some(difference) = view.difference() else { continue };
            let mut dependent = Object::clone(self.state.catalog.require(difference.dependent)?);
            if state.progress(view.id).backlog > 0 && !dependent.has_failed() {
                unsettled.extend(state.catalog.readers(view.id).iter().map(|reader| reader.id));
                unsettled.insert(view.id);
                continue;
            }
            replacement::redirect(&mut dependent, view.id, state.catalog.require(difference.new)?);
            self.catalog_mut(dependent.id).put(dependent);
            self.drop_objects(&[view.id], false)?;
        }
        let (catalog, epoch) = (Arc::clone(&self.state.catalog), self.before.epoch() + 1);
        for object in catalog.user_objects() {
            match (state.is_settled(object.id), unsettled.contains(&object.id)) {
                (true, true) => self.progress_mut(object.id).settled_at = UNSETTLED,
                (false, false) => self.progress_mut(object.id).settled_at = epoch,
                _ => {}
            }
        }
        Ok(())
    }
}
