//! The order in which an epoch's changes reach tables and dataflows.
//!
//! The coordinator writes the tables and the workers run the dataflows, so a sink into a table
//! divides an epoch into *stages*: a table is in a later stage than the sinks that feed it, and a
//! dataflow in the latest stage of its inputs. Each still runs at most once, on all of the epoch's
//! changes, and all stages share one commit. Without such sinks there is one stage.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_catalog::{Object, ObjectId};
use freshet_types::{Batch, Result, row};

use super::Coordinator;
use super::epoch::Draft;
use crate::dataflow::{Gate, Input, Round, Subscription, Task};
use crate::operators::Allowance;
use crate::progress::Cursor;
use crate::snapshot::State;

/// The stage of each object that is not in the first.
#[derive(Default)]
pub struct Stages(BTreeMap<ObjectId, usize>);

impl Stages {
    /// The catalog has refused any cycle among `objects`, each of which follows its inputs.
    pub fn new(objects: &[&Arc<Object>]) -> Stages {
        let mut stages = Stages::default();
        let mut is_settled = objects.iter().all(|object| object.target().is_none());
        while !std::mem::replace(&mut is_settled, true) {
            for object in objects {
                let stage = object.inputs().into_iter().map(|input| stages.of(input)).max();
                let Some(stage) = stage.or(object.target().map(|_| 0)) else { continue };
                stages.0.insert(object.id, stage);
                if let Some(table) = object.target().filter(|&table| stages.of(table) <= stage) {
                    stages.0.insert(table, stage + 1);
                    is_settled = false;
                }
            }
        }
        stages
    }

    fn of(&self, object: ObjectId) -> usize {
        self.0.get(&object).copied().unwrap_or(0)
    }

    fn last(&self) -> usize {
        self.0.values().copied().max().unwrap_or(0)
    }
}

/// The dataflows that are yet to run, by stage and id, with the views whose changes they take.
type Pending = BTreeMap<(usize, ObjectId), Vec<Subscription>>;

impl Coordinator {
    /// Takes what the draft has been given through every table, view and sink.
    pub(super) fn propagate(&mut self, draft: &mut Draft) -> Result<()> {
        let mut pending = Pending::new();
        for stage in 0..=self.runtime.stages.last() {
            self.finish_tables(stage, draft);
            let tasks = self.tasks(stage, draft, &mut pending);
            if !tasks.is_empty() {
                let before = draft.before.clone();
                let round = Round { before, tasks, is_followed: !pending.is_empty() };
                let Some(report) = self.run_round(round, draft) else { break };
                draft.absorb(report)?;
            }
        }
        Ok(())
    }

    /// Stores the changes of a stage's tables, and gives them to the subscribers. They enter on
    /// the first worker, and so keep their order.
    fn finish_tables(&self, stage: usize, draft: &mut Draft) {
        let due = draft.tables.extract_if(.., |&table, _| self.runtime.stages.of(table) == stage);
        for (id, writer) in due.collect::<Vec<_>>() {
            let table = Arc::clone(writer.table());
            let (run, rows) = writer.finish(draft.before.epoch() + 1);
            draft.changes.add(run);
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

    /// The dataflows of a stage that have input, or are downstream of one that has.
    fn tasks(&self, stage: usize, draft: &mut Draft, pending: &mut Pending) -> Vec<Task> {
        let stages = &self.runtime.stages;
        for &object in draft.inputs.keys() {
            if stages.of(object) == stage && self.runtime.dataflows.contains_key(&object) {
                pending.entry((stage, object)).or_default();
            }
        }
        let mut tasks = Vec::new();
        // An object's id is greater than its inputs', so they have all been seen before it.
        while let Some(next) = pending.first_entry().filter(|next| next.key().0 == stage) {
            let ((_, object), subscriptions) = next.remove_entry();
            let Some(relation) = draft.state.catalog.get(object) else { continue };
            let mut has_subscribers = false;
            for subscriber in self.runtime.subscribers(object) {
                let Some(gate) = gate(&draft.state, subscriber.id, object) else { continue };
                let waiting = pending.entry((stages.of(subscriber.id), subscriber.id)).or_default();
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
    if wanted == width {
        return Arc::clone(rows);
    }
    let mut narrowed = Batch::with_capacity(rows.len(), rows.size_bytes());
    rows.iter().for_each(|(row, weight)| narrowed.push(row::split_at(row, wanted).0, weight));
    Arc::new(narrowed)
}
