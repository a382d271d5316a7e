//! The steps of an epoch in which the leader of a cluster has its followers take part.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use freshet_catalog::ObjectId;
use freshet_connectors::Chunk;
use freshet_plan::Watermarks;
use freshet_types::Result;

use super::Coordinator;
use super::epoch::Draft;
use crate::cluster::protocol::{Answer, Assignment, Command, Outcome, TableChunk, Taken};
use crate::cluster::{Crew, out_of_turn};
use crate::dataflow::{Gate, Report, Round, Task};
use crate::operators::Effects;
use crate::progress::{Cursor, Progress};
use crate::snapshot::State;

impl Coordinator {
    /// Takes in what the readers of every node have queued.
    pub(super) fn read_everywhere(&self, draft: &mut Draft) -> Result<()> {
        let Some(crew) = self.runtime.role.crew() else { return self.read_sources(draft) };
        let asked = Vec::from_iter(crew.followers().filter(|&it| crew.demand(it).has_input()));
        if asked.is_empty() {
            return self.read_sources(draft);
        }
        let base = draft.state.clone();
        crew.share(&base);
        let take = Command::Take { budget_bytes: self.pace.budget_bytes };
        asked.iter().for_each(|&follower| crew.tell(follower, &take));
        self.read_sources(draft)?;
        asked.into_iter().try_for_each(|follower| match crew.answer(follower)? {
            Answer::Taken(taken) => draft.merge(taken, &base),
            _ => Err(out_of_turn()),
        })
    }
}

impl Draft {
    /// Adds what a follower has taken, starting from `base`.
    fn merge(&mut self, taken: Taken, base: &State) -> Result<()> {
        taken.inputs.into_iter().for_each(|object| _ = self.inputs.entry(object).or_default());
        self.largest_input_bytes = self.largest_input_bytes.max(taken.largest_input_bytes);
        for (id, theirs) in taken.progress.0 {
            let Some(theirs) = theirs else { continue };
            self.needs_reconciling |= merge(self.progress_mut(id), base.progress(id), &theirs);
        }
        for (object, problems) in taken.problems {
            self.problems.entry(object).or_default().append(problems);
        }
        self.new_fields.extend(taken.new_fields);
        for (object, flow) in taken.flows {
            *self.flows.entry(object).or_default() += flow;
        }
        taken.failures.iter().for_each(|(object, cause)| self.fail(*object, cause));
        for TableChunk { table, rows, rest } in taken.chunks {
            let object = Arc::clone(self.state.catalog.require(table)?);
            if !object.has_failed() {
                let taken = self.take_shared(&object, Chunk { rows: rows.unpack(), ..rest }, &[]);
                self.contain(table, taken)?;
            }
        }
        Ok(())
    }
}

/// Makes in `ours` the changes that lead from `base` to `theirs`. Each partition is read by one node,
/// so they never meet ours. Says whether a reader has to end.
fn merge(ours: &mut Progress, base: &Progress, theirs: &Progress) -> bool {
    merge_map(&mut ours.offsets, Some(&base.offsets), &theirs.offsets);
    merge_map(&mut ours.marks.partitions, Some(&base.marks.partitions), &theirs.marks.partitions);
    merge_map(&mut ours.stops, Some(&base.stops), &theirs.stops);
    ours.late_rows += theirs.late_rows - base.late_rows;
    for (source, marks) in &theirs.marks.own {
        merge_map(ours.marks.own.entry(*source).or_default(), base.marks.own.get(source), marks);
    }
    let mut ends_reader = theirs.stops != base.stops;
    for (&source, cursor) in &mut ours.cursors {
        if let (Cursor::Offsets { behind, .. }, Some(was)) = (cursor, base.behind(source)) {
            merge_map(behind, Some(was), theirs.behind(source).unwrap_or(&BTreeMap::new()));
            if behind.is_empty() {
                ours.marks.own.remove(&source);
                ends_reader = true;
            }
        }
    }
    ends_reader
}

fn merge_map<K: Ord + Copy, V: PartialEq + Clone>(
    ours: &mut BTreeMap<K, V>,
    base: Option<&BTreeMap<K, V>>,
    theirs: &BTreeMap<K, V>,
) {
    let was = |key: &K| base.and_then(|base| base.get(key));
    ours.retain(|key, _| theirs.contains_key(key) || was(key).is_none());
    let changed = theirs.iter().filter(|(key, value)| was(key) != Some(value));
    ours.extend(changed.map(|(&key, value)| (key, value.clone())));
}

/// A round as the followers run it. There are none on a single machine.
pub(super) struct Elsewhere {
    crew: Option<Arc<Crew>>,
    /// How many of them have reported.
    reported: usize,
    pub report: Report,
    /// The most that the views of any one have held.
    pub held_bytes: usize,
}

impl Elsewhere {
    pub fn begin(crew: Option<&Arc<Crew>>, round: &Round) -> Elsewhere {
        if let Some(crew) = crew {
            let tasks = round.tasks.iter().map(assignment).collect();
            crew.is_overloaded.store(false, Relaxed);
            crew.tell_all(&Command::Run { tasks, is_followed: round.is_followed });
        }
        Elsewhere { crew: crew.cloned(), reported: 0, report: Report::new(), held_bytes: 0 }
    }

    /// Whether the round takes any of them too far past its memory limit.
    pub fn is_unbearable(&self) -> bool {
        self.crew.as_ref().is_some_and(|crew| crew.is_overloaded.load(Relaxed))
    }

    pub fn cancel(&self, object: ObjectId) {
        self.crew.iter().for_each(|crew| crew.tell_all(&Command::Cancel(object)));
    }

    /// Whether they have all reported or the term has ended, after waiting up to `patience` for each.
    pub fn wait(&mut self, patience: Duration) -> bool {
        let Some(crew) = &self.crew else { return true };
        for follower in crew.followers().skip(self.reported) {
            match crew.answer_within(follower, patience) {
                Some(Answer::Ran(ran)) => {
                    self.report.extend(ran.outcomes.into_iter().map(effects));
                    self.held_bytes = self.held_bytes.max(ran.held_bytes);
                    self.reported += 1;
                }
                Some(_) => drop(crew.term.end(out_of_turn())),
                None => return crew.term.check().is_err(),
            }
        }
        true
    }
}

fn assignment(task: &Task) -> Assignment {
    let subscriptions = task.subscriptions.iter().map(|read| match &read.gate {
        Gate::Open => (read.relation.id, None),
        Gate::UpTo(last) => (read.relation.id, Some(last.clone())),
    });
    let parts = |marks: &Arc<Watermarks>| (marks.inputs.clone(), marks.clock);
    Assignment {
        object: task.object,
        subscriptions: subscriptions.collect(),
        watermarks: [&task.watermarks, &task.watermarks_before].map(parts),
        has_subscribers: task.has_subscribers,
        feeds_table: task.feeds_table,
    }
}

fn effects(outcome: Outcome) -> (ObjectId, Effects) {
    let Outcome { object, problems, flow, backlog_change, output, failure } = outcome;
    let output = output.iter().map(|rows| Arc::new(rows.unpack())).collect();
    (object, Effects { problems, flow, backlog_change, output, failure, ..Effects::default() })
}
