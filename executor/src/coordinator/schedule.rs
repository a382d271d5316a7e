//! The order in which an epoch's changes reach tables and dataflows.
//!
//! The coordinator writes the tables and the workers run the dataflows, so a sink into a table
//! divides an epoch into *stages*: a table is in a later stage than the sinks that feed it, and a
//! dataflow in the latest stage of its inputs. Each still runs at most once, on all of the epoch's
//! changes, and all stages share one commit. A temporal join reads a view's stored rows once
//! they are final, so it is a stage after that view. Without either there is one stage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_catalog::{Body, Object, ObjectId};
use freshet_storage::Run;
use freshet_types::{Batch, Result, SqlState, row};

use super::Coordinator;
use super::epoch::Draft;
use super::time::{self, Reckoning};
use crate::dataflow::{Gate, Input, Round, Subscription, Task};
use crate::operators::{Allowance, Effects};
use crate::progress::Cursor;
use crate::snapshot::State;
use crate::state::layout;

/// When in an epoch each object's turn comes.
#[derive(Default)]
pub struct Stages {
    /// The stage of each object that is not in the first.
    later: BTreeMap<ObjectId, usize>,
    /// The [`Object::rank`] of each object for which that is not its id.
    ranks: BTreeMap<ObjectId, ObjectId>,
    /// What each object with a temporal join looks rows up in.
    looked_up: BTreeMap<ObjectId, BTreeSet<ObjectId>>,
}

impl Stages {
    /// The catalog has refused any cycle among `objects`, each of which follows its inputs.
    pub fn new(objects: &[&Arc<Object>]) -> Stages {
        let looked_up = objects.iter().map(|object| (object.id, object.looked_up()));
        let looked_up = looked_up.filter(|(_, relations)| !relations.is_empty()).collect();
        let ranks = objects.iter().filter_map(|it| Some((it.id, it.later_rank?))).collect();
        let mut stages = Stages { looked_up, ranks, ..Stages::default() };
        let views = objects.iter().filter(|object| matches!(object.body, Body::View(_)));
        let views: BTreeSet<ObjectId> = views.map(|view| view.id).collect();
        let mut is_settled =
            stages.looked_up.is_empty() && objects.iter().all(|object| object.target().is_none());
        while !std::mem::replace(&mut is_settled, true) {
            for object in objects {
                let looked_up = stages.looked_up.get(&object.id).into_iter().flatten();
                let after = looked_up.map(|id| stages.of(*id) + usize::from(views.contains(id)));
                let stage = object.inputs().into_iter().map(|id| stages.of(id)).chain(after).max();
                let Some(stage) = stage.or(object.target().map(|_| 0)) else { continue };
                stages.later.insert(object.id, stage);
                if let Some(table) = object.target().filter(|&table| stages.of(table) <= stage) {
                    stages.later.insert(table, stage + 1);
                    is_settled = false;
                }
            }
        }
        stages
    }

    fn of(&self, object: ObjectId) -> usize {
        self.later.get(&object).copied().unwrap_or(0)
    }

    fn turn(&self, object: ObjectId) -> Turn {
        (self.of(object), self.ranks.get(&object).copied().unwrap_or(object), object)
    }

    /// Those of `runs` that change what `object` looks rows up in.
    pub(super) fn changes_seen_by(&self, object: ObjectId, runs: &[Run]) -> Vec<Run> {
        let Some(relations) = self.looked_up.get(&object) else { return Vec::new() };
        let is_seen = |run: &&Run| relations.contains(&layout::object_of(run.space()));
        runs.iter().filter(is_seen).cloned().collect()
    }

    fn last(&self) -> usize {
        self.later.values().copied().max().unwrap_or(0)
    }
}

/// An object's stage, its rank and its id.
type Turn = (usize, ObjectId, ObjectId);

/// The dataflows that are yet to run, with the views whose changes they take.
type Pending = BTreeMap<Turn, Vec<Subscription>>;

impl Coordinator {
    /// Takes what the draft has been given through every table, view and sink.
    pub(super) fn propagate(&mut self, draft: &mut Draft) -> Result<()> {
        let mut pending = Pending::new();
        let before = self.runtime.timing.reckon(&self.state);
        for stage in 0..=self.runtime.stages.last() {
            self.finish_tables(stage, draft);
            let tasks = self.tasks(stage, draft, &mut pending, &before);
            if !tasks.is_empty() {
                let before = draft.before.clone();
                let round = Round { before, tasks, is_followed: !pending.is_empty() };
                let Some(report) = self.run_round(round, draft) else { break };
                if self.may_fit_in_less(&report, draft) {
                    draft.abandon_as_too_large();
                    break;
                }
                draft.absorb(report)?;
            }
        }
        Ok(())
    }

    /// Whether a view ran out of memory on input of which an epoch could take less. The size of an
    /// epoch is a guess from those before it, and no view should fail for a wrong guess.
    fn may_fit_in_less(&self, report: &[(ObjectId, Effects)], draft: &Draft) -> bool {
        let mut failures = report.iter().filter_map(|(_, effects)| effects.failure.as_ref());
        self.is_divisible(draft) && failures.any(|failure| failure.state == SqlState::OutOfMemory)
    }

    /// Whether the epoch would take less input if it were made again.
    pub(super) fn is_divisible(&self, draft: &Draft) -> bool {
        draft.largest_input_bytes > 0 && !self.pace.is_smallest()
    }

    /// Stores the changes of a stage's tables, and gives them to the subscribers. They enter on
    /// the first worker, and so keep their order.
    fn finish_tables(&self, stage: usize, draft: &mut Draft) {
        let due = draft.tables.extract_if(.., |&table, _| self.runtime.stages.of(table) == stage);
        for (id, writer) in due.collect::<Vec<_>>() {
            let table = Arc::clone(writer.table());
            let (run, rows) = writer.finish(draft.before.epoch() + 1);
            draft.changes.add(run);
            if !rows.is_empty() {
                draft.schedule_expiry(&table);
                let flow = draft.flows.entry(id).or_default();
                flow.rows_out += rows.len() as u64;
                // What a connector reads has been counted already.
                if table.source_connector().is_none() {
                    flow.rows_in += rows.len() as u64;
                }
            }
            let (rows, relation) = (Arc::new(rows), &table.relation);
            for subscriber in self.runtime.subscribers(id) {
                if let Some(gate) = gate(&draft.state, subscriber.id, id) {
                    let rows = gate.pass(&rows, &relation.key);
                    let rows = narrow(&rows, relation.columns.len(), subscriber.width);
                    draft.give(subscriber.id, Input::Relation(id), 0, rows);
                }
            }
        }
    }

    /// The dataflows of a stage that have input or a new watermark, or are downstream of those.
    fn tasks(
        &self,
        stage: usize,
        draft: &mut Draft,
        pending: &mut Pending,
        before: &Reckoning,
    ) -> Vec<Task> {
        let stages = &self.runtime.stages;
        let watermarks = self.runtime.timing.reckon(&draft.state);
        let stirred = self.runtime.timing.stirred(before, &watermarks);
        for &object in draft.inputs.keys().chain(&stirred) {
            if stages.of(object) == stage && self.runtime.dataflows.contains_key(&object) {
                pending.entry(stages.turn(object)).or_default();
            }
        }
        let mut tasks = Vec::new();
        // An object's rank is greater than its inputs', so they have all been seen before it.
        while let Some(next) = pending.first_entry().filter(|next| next.key().0 == stage) {
            let ((.., object), subscriptions) = next.remove_entry();
            let Some(relation) = draft.state.catalog.get(object) else { continue };
            let mut has_subscribers = false;
            for subscriber in self.runtime.subscribers(object) {
                let Some(gate) = gate(&draft.state, subscriber.id, object) else { continue };
                let waiting = pending.entry(stages.turn(subscriber.id)).or_default();
                waiting.push(Subscription { relation: Arc::clone(relation), gate });
                has_subscribers = true;
            }
            let feeds_table = relation.target().is_some();
            let rows = draft.inputs.remove(&object).unwrap_or_default();
            let allowance = Allowance::new(self.hub.limits.max_held_bytes);
            tasks.push(Task {
                object,
                rows,
                subscriptions,
                looked_up: stages.changes_seen_by(object, draft.changes.runs()),
                watermarks: watermarks.get(&object).cloned().unwrap_or_default(),
                watermarks_before: before.get(&object).cloned().unwrap_or_else(time::no_promises),
                has_subscribers,
                feeds_table,
                allowance,
                cancel: self.hub.closing.child(),
            });
        }
        tasks
    }
}

/// Which changes of `relation` a subscriber takes, if it takes any.
fn gate(state: &State, subscriber: ObjectId, relation: ObjectId) -> Option<Gate> {
    match state.progress(subscriber).cursors.get(&relation) {
        Some(Cursor::Key(None)) => None,
        Some(Cursor::Key(Some(last))) => Some(Gate::UpTo(last.clone())),
        _ => Some(Gate::Open),
    }
}

/// Rows of `width` columns, for a dataflow that was made when there were only `wanted`.
pub fn narrow(rows: &Arc<Batch>, width: usize, wanted: usize) -> Arc<Batch> {
    if wanted >= width {
        return Arc::clone(rows);
    }
    let mut narrowed = Batch::with_capacity(rows.len(), rows.size_bytes());
    rows.iter().for_each(|(row, weight)| narrowed.push(row::split_at(row, wanted).0, weight));
    Arc::new(narrowed)
}
