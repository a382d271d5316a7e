//! One epoch, from the waiting input to its staged commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use freshet_catalog::{Catalog, Object, ObjectId, Status};
use freshet_storage::{Changes, RunBuilder, Snapshot as Version, Space};
use freshet_types::{Batch, Error, Result};
use serde::Serialize;

use super::commit::{Answer, Commit};
use super::line::{Queued, Ticket};
use super::tables::TableWriter;
use super::watch::FIRST_PATIENCE;
use super::{Coordinator, Reply, Request, WriteSet};
use crate::activity::Flow;
use crate::cluster::protocol::TableChunk;
use crate::dataflow::Input;
use crate::new_fields::Sighting;
use crate::operators::Effects;
use crate::panics;
use crate::problems::Problems;
use crate::progress::Progress;
use crate::snapshot::State;
use crate::state::layout;

/// What an epoch takes in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Everything,
    /// No new data: only the requests that are [`Queued::is_essential`].
    Essentials,
}

/// An epoch being put together.
pub struct Draft {
    /// Storage as the previous epoch left it.
    pub before: Version,
    pub state: State,
    pub changes: Changes,
    pub tables: BTreeMap<ObjectId, TableWriter>,
    /// What each dataflow is given directly. Being listed here is enough to make it run.
    pub inputs: BTreeMap<ObjectId, Vec<(Input, usize, Arc<Batch>)>>,
    /// On a follower: the messages of tables.
    pub for_leader: Vec<TableChunk>,
    pub problems: BTreeMap<ObjectId, Problems>,
    /// Those that have yet to be reported, which only the leader does.
    pub new_fields: Vec<Sighting>,
    /// The rows that have gone through each object.
    pub flows: BTreeMap<ObjectId, Flow>,
    opened: Instant,
    /// The most that any one reader or scan gave.
    pub largest_input_bytes: usize,
    /// The most that its views have held, each at its worst.
    pub held_bytes: usize,
    /// The runtime no longer matches `state`.
    pub needs_reconciling: bool,
    /// How many objects this epoch has created.
    pub ids_taken: u32,
    /// Nothing of it will be committed.
    pub is_abandoned: bool,
    /// It has been abandoned for the memory that it took.
    is_too_large: bool,
    /// Those of the requests that it has taken, in order.
    pub tickets: Vec<Ticket>,
    /// The writes, drops and barriers among them, which go back in line if it is abandoned.
    repeatable: Vec<Queued>,
    answers: Vec<Answer>,
    changed_objects: BTreeSet<ObjectId>,
    changed_progress: BTreeSet<ObjectId>,
}

impl Draft {
    pub fn new(before: Version, state: &State) -> Draft {
        Draft {
            before,
            state: state.clone(),
            changes: Changes::default(),
            tables: BTreeMap::new(),
            inputs: BTreeMap::new(),
            for_leader: Vec::new(),
            problems: BTreeMap::new(),
            new_fields: Vec::new(),
            flows: BTreeMap::new(),
            opened: Instant::now(),
            largest_input_bytes: 0,
            held_bytes: 0,
            needs_reconciling: false,
            ids_taken: 0,
            is_abandoned: false,
            is_too_large: false,
            tickets: Vec::new(),
            repeatable: Vec::new(),
            answers: Vec::new(),
            changed_objects: BTreeSet::new(),
            changed_progress: BTreeSet::new(),
        }
    }

    pub fn progress_mut(&mut self, object: ObjectId) -> &mut Progress {
        self.changed_progress.insert(object);
        Arc::make_mut(Arc::make_mut(&mut self.state.progress).entry(object).or_default())
    }

    /// The catalog, in order to change `object` in it.
    pub fn catalog_mut(&mut self, object: ObjectId) -> &mut Catalog {
        self.changed_objects.insert(object);
        self.needs_reconciling = true;
        Arc::make_mut(&mut self.state.catalog)
    }

    pub fn set_status(&mut self, object: &Object, status: Status) {
        self.catalog_mut(object.id).put(Object { status, ..object.clone() });
    }

    /// Stops an object and its dependents for good.
    pub fn fail(&mut self, id: ObjectId, cause: &Error) {
        let catalog = Arc::clone(&self.state.catalog);
        let Some(object) = catalog.get(id).filter(|object| !object.has_failed()) else { return };
        tracing::error!("{object} has failed: {cause:#}");
        self.set_status(object, Status::Failed(cause.clone()));
        for dependent in catalog.readers(id).into_iter().filter(|object| !object.has_failed()) {
            self.set_status(
                dependent,
                Status::Failed(cause.clone().context(format_args!("in {object}"))),
            );
        }
    }

    /// Fails `object` alone if its work has gone wrong, unless the epoch should be tried again.
    pub fn contain(&mut self, object: ObjectId, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(cause) if !layout::is_transient(&cause) => self.fail(object, &cause),
            other => return other,
        }
        Ok(())
    }

    /// Gives rows to a dataflow. Those with the same lane keep their order.
    pub fn give(&mut self, object: ObjectId, input: Input, lane: usize, rows: Arc<Batch>) {
        if !rows.is_empty() {
            self.inputs.entry(object).or_default().push((input, lane, rows));
        }
    }

    /// Answers a request once this epoch is durable. A refusal waits too, so that whoever tries
    /// again sees what caused it.
    pub fn answer<T: Send + 'static>(&mut self, reply: Reply<T>, outcome: Result<T>) {
        // The sender may have gone, which changes nothing.
        self.answers.push(Box::new(move || drop(reply.send(outcome))));
    }

    /// Applies and answers a [`Request::Write`].
    pub(super) fn take_write(&mut self, write_sets: Vec<WriteSet>, reply: Reply<Vec<String>>) {
        let outcome = self.write(&write_sets);
        self.answer(reply.clone(), outcome);
        self.keep(Request::Write(write_sets, reply));
    }

    /// Applies and answers a [`Request::Drop`].
    pub(super) fn take_drop(
        &mut self,
        objects: Vec<ObjectId>,
        cascade: bool,
        reply: Reply<Vec<String>>,
    ) {
        let outcome = self.drop_objects(&objects, cascade);
        self.answer(reply.clone(), outcome);
        self.keep(Request::Drop { objects, cascade, reply });
    }

    /// Answers a [`Request::Barrier`].
    pub(super) fn take_barrier(&mut self, reply: Reply) {
        self.answer(reply.clone(), Ok(()));
        self.keep(Request::Barrier(reply));
    }

    fn keep(&mut self, request: Request) {
        let ticket = self.tickets.last().expect("a request is taken after its ticket").clone();
        self.repeatable.push(Queued { request, ticket });
    }

    pub(super) fn abandon_as_too_large(&mut self) {
        tracing::warn!("an epoch was too large for memory, and is made again smaller");
        (self.is_abandoned, self.is_too_large) = (true, true);
    }

    /// Whether a drop, or a statement that has been cancelled, waits for this epoch.
    pub(super) fn holds_someone_up(&self) -> bool {
        self.repeatable.iter().any(Queued::is_drop) || self.tickets.iter().any(Ticket::is_cancelled)
    }

    pub(super) fn is_live(&self, object: ObjectId) -> bool {
        self.state.catalog.get(object).is_some_and(|object| !object.has_failed())
    }

    /// Takes in what the workers did, except for the views that failed and their dependents.
    pub(super) fn absorb(&mut self, report: Vec<(ObjectId, Effects)>) -> Result<()> {
        let mut failures: Vec<_> = report
            .iter()
            .filter_map(|(id, effects)| Some((*id, effects.failure.as_ref()?)))
            .collect();
        // A view's failure may cause its dependents', so the first is the one to report.
        failures.sort_by_key(|(object, _)| self.state.catalog.get(*object).map(|it| it.rank()));
        for (object, cause) in failures {
            self.contain(object, Err(cause.clone()))?;
        }
        let mut outputs: BTreeMap<ObjectId, Vec<Arc<Batch>>> = BTreeMap::new();
        for (object, effects) in report {
            if self.is_live(object) {
                if !effects.output.is_empty() {
                    outputs.entry(object).or_default().extend(effects.output);
                }
                effects.runs.into_iter().for_each(|run| self.changes.add(run));
                self.problems.entry(object).or_default().append(effects.problems);
                *self.flows.entry(object).or_default() += effects.flow;
                if effects.backlog_change != 0 {
                    self.progress_mut(object).backlog += effects.backlog_change;
                }
            }
        }
        for (id, output) in outputs {
            let sink = Arc::clone(self.state.catalog.require(id)?);
            let delivered = self.deliver(&sink, &output);
            self.contain(id, delivered)?;
        }
        Ok(())
    }

    /// Adds the error rows, and the changed objects and progress, to the commit.
    fn write_state(&mut self) {
        for (object, problems) in std::mem::take(&mut self.problems) {
            if problems.count() > 0 && self.state.catalog.get(object).is_some() {
                let earlier = self.state.progress(object).errors;
                self.changes.add(problems.to_run(object, earlier, crate::now()));
                self.progress_mut(object).errors += problems.count();
            }
        }
        let catalog = Arc::clone(&self.state.catalog);
        for &dropped in self.changed_objects.iter().filter(|&&id| catalog.get(id).is_none()) {
            if !self.state.progress(dropped).has_abandoned_slot() {
                Arc::make_mut(&mut self.state.progress).remove(&dropped);
            }
            self.changed_progress.insert(dropped);
        }
        let objects = self.changed_objects.iter().map(|&id| (id, catalog.get(id)));
        write_records(&mut self.changes, layout::OBJECTS, objects);
        let progress = self.changed_progress.iter().map(|&id| (id, self.state.progress.get(&id)));
        write_records(&mut self.changes, layout::PROGRESS, progress);
    }
}

pub fn write_records<T: Serialize>(
    changes: &mut Changes,
    space: Space,
    records: impl Iterator<Item = (ObjectId, Option<T>)>,
) {
    let mut writes = RunBuilder::new(space);
    for (id, record) in records {
        match record {
            Some(record) => writes.put_with(&id.0.to_be_bytes(), |out| {
                serde_json::to_writer(out, &record).expect("catalog records are plain data");
            }),
            None => writes.delete(&id.0.to_be_bytes()),
        }
    }
    changes.add(writes.finish());
}

impl Coordinator {
    /// Says whether the epoch is on its way to a commit. If it was abandoned instead, the runtime
    /// is of no more use.
    pub(super) fn run_epoch(&mut self, scope: Scope) -> Result<bool> {
        let started = Instant::now();
        let mut draft = Draft::new(self.hub.store.working(), &self.state);
        let outcome = panics::contain(|| self.compute(scope, &mut draft));
        self.pace.end_exception();
        self.committer.note_failure(self.runtime.role.check().and(outcome))?;
        if draft.is_abandoned {
            tracing::warn!("abandoned an epoch after {:?}", started.elapsed());
            if draft.is_too_large {
                self.pace.lower_ceiling();
            }
            draft.tickets.iter().for_each(Ticket::release);
            self.requests.splice(..0, draft.repeatable);
            return Ok(false);
        }
        if scope == Scope::Everything {
            self.patience = FIRST_PATIENCE;
        }
        let written_bytes = draft.changes.run_bytes();
        self.pace.observe(draft.largest_input_bytes, written_bytes, started.elapsed());
        let (input_bytes, held_bytes) =
            (draft.largest_input_bytes, draft.held_bytes + written_bytes);
        self.pace.budget_bytes = self.governor.fit_epoch(
            self.pace.budget_bytes,
            input_bytes,
            held_bytes,
            &self.hub.limits,
        );
        self.commit(draft).map(|()| true)
    }

    fn compute(&mut self, scope: Scope, draft: &mut Draft) -> Result<()> {
        let is_taken = |queued: &mut Queued| scope == Scope::Everything || queued.is_essential();
        let taken: Vec<_> = self.requests.extract_if(.., is_taken).collect();
        let is_awaited = taken.iter().any(|it| !matches!(it.request, Request::Delivered { .. }));
        let mut taken = taken.into_iter().peekable();
        while let Some(queued) = taken.next_if(|queued| !draft.must_put_off(&queued.request)) {
            if !queued.ticket.is_cancelled() && queued.ticket.claim() {
                if !queued.outlives_abandonment() {
                    // This epoch cannot be made again, so it must not turn out too large.
                    self.pace.take_smallest();
                }
                draft.tickets.push(queued.ticket);
                self.apply(queued.request, draft)?;
            }
        }
        self.requests.extend(taken);
        if scope == Scope::Everything {
            let is_takeover = self.advance_replacement(draft)?;
            self.read_everywhere(draft)?;
            draft.report_new_fields();
            self.read_replicas(draft)?;
            self.scan_for_backfills(draft)?;
            self.release_differences(is_takeover, draft);
        }
        self.reconcile(draft, &[])?;
        if scope == Scope::Everything {
            self.raise_watermarks(draft);
            self.expire_rows(draft);
            self.tick(draft, is_awaited);
        }
        self.propagate(draft)?;
        if !draft.is_abandoned {
            draft.finish_backfills();
            draft.settle_differences(&self.state)?;
        }
        Ok(())
    }

    /// Makes the runtime match the draft. An object that cannot start fails, which may in turn
    /// leave a source unread.
    pub(super) fn reconcile(&mut self, draft: &mut Draft, created: &[ObjectId]) -> Result<()> {
        while std::mem::take(&mut draft.needs_reconciling) {
            for (object, cause) in self.runtime.reconcile(&draft.state, created)? {
                draft.fail(object, &cause);
            }
            self.forget_unread_watermarks(draft);
        }
        Ok(())
    }

    pub(super) fn commit(&mut self, mut draft: Draft) -> Result<()> {
        let reconciled = self.reconcile(&mut draft, &[]);
        draft.write_state();
        let Draft { state, changes, answers, flows, opened, .. } = draft;
        let staged = reconciled.and_then(|()| {
            let role = &self.runtime.role;
            role.crew().inspect(|crew| crew.prepare(&state, &changes, Vec::new()));
            role.stage(&self.hub, changes, &state)
        });
        let staged = self.committer.note_failure(staged)?;
        self.state = state.clone();
        self.committer.submit(Commit { staged, state, answers, flows, opened })
    }
}
