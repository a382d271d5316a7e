//! The coordinator of a node that follows. It decides nothing: it takes the steps of each epoch as
//! the leader tells it, and keeps the rows that its readers give and the writes of its workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::select_biased;
use freshet_catalog::{ObjectId, Status};
use freshet_plan::Watermarks;
use freshet_storage::{Changes, Run};
use freshet_types::{Batch, Result};

use super::commit::Commit;
use super::epoch::Draft;
use super::runtime::Runtime;
use super::watch::POLL;
use super::{Coordinator, Demand, IDLE_TICK, ROOM_TICK};
use crate::cluster::protocol::{
    self, Answer, Assignment, Command, Delta, Outcome, Ran, SpaceName, Taken,
};
use crate::cluster::wire::{Json, Rows};
use crate::cluster::{Leader, Mesh, Role, out_of_turn};
use crate::dataflow::{Gate, Input, Round, Subscription, Task};
use crate::hub::{Hub, Inbox};
use crate::memory::Governor;
use crate::operators::{Allowance, Effects};
use crate::state::layout;

struct Following<'a> {
    coordinator: Coordinator,
    leader: &'a Leader,
    /// What the leader was last told of the readers.
    told: Demand,
    /// This epoch's rows for each dataflow.
    inputs: BTreeMap<ObjectId, Vec<(Input, usize, Arc<Batch>)>>,
    /// And what the workers have written in it.
    runs: Vec<Run>,
    /// The most that the views of its finished stages have held.
    held_bytes: usize,
    /// The most that one of its readers has given.
    input_bytes: usize,
    /// How much the leader last let a reader give.
    wanted_bytes: usize,
}

/// Follows until the term ends or the node closes.
pub fn follow(hub: &Arc<Hub>, inbox: &Inbox, leader: &Arc<Leader>, mesh: &Arc<Mesh>) -> Result<()> {
    let runtime = Runtime::new(hub, Role::Follower(Arc::clone(leader)), Some(mesh))?;
    let coordinator = Coordinator::new(hub, inbox, runtime)?;
    let (told, inputs, runs, held_bytes, input_bytes) = Default::default();
    let wanted_bytes = coordinator.pace.budget_bytes;
    let mut following = Following {
        coordinator,
        leader,
        told,
        inputs,
        runs,
        held_bytes,
        input_bytes,
        wanted_bytes,
    };
    let outcome = crate::panics::contain(|| following.run());
    // Before the coordinator goes, since its commit may be waiting for the leader.
    Err(match outcome {
        Ok(()) => leader.term.end(leader.node.stopping()),
        Err(error) => leader.fail(error),
    })
}

impl Following<'_> {
    fn run(&mut self) -> Result<()> {
        let (hub, wake) = (Arc::clone(&self.coordinator.hub), self.coordinator.inbox.wake.clone());
        while !hub.closing.is_cancelled() {
            self.leader.term.check()?;
            self.coordinator.committer.check()?;
            self.coordinator.govern_memory()?;
            self.tell_news();
            let tick = if self.coordinator.is_disk_full() { ROOM_TICK } else { IDLE_TICK };
            select_biased! {
                recv(self.leader.commands) -> command => {
                    self.obey(command.map_err(|_| self.leader.term.dissolve())?)?;
                }
                recv(wake) -> _ => {}
                default(tick) => hub.refresh(),
            }
        }
        Ok(())
    }

    fn tell_news(&mut self) {
        let demand = self.coordinator.readers_demand().roughly(self.coordinator.pace.budget_bytes);
        if std::mem::replace(&mut self.told, demand) != demand {
            self.leader.answer(&Answer::News(demand));
        }
    }

    fn obey(&mut self, command: Command) -> Result<()> {
        let Coordinator { state, runtime, .. } = &mut self.coordinator;
        match command {
            Command::Learn(delta) => delta.apply(state),
            Command::Reconcile { created } => {
                let unstartable = runtime.reconcile(state, &created)?;
                self.leader.answer(&Answer::Reconciled(unstartable, runtime.workers.installed()));
            }
            Command::Rebuild(object) => runtime.rebuild(object, state)?,
            Command::Forget(source) => runtime.forget_readers(source),
            Command::Take { budget_bytes } => {
                let taken = self.take(budget_bytes)?;
                // So that the leader does not open another epoch for what this one has taken.
                self.tell_news();
                self.leader.answer(&Answer::Taken(taken));
            }
            Command::Run { tasks, is_followed } => {
                let ran = self.run_round(tasks, is_followed)?;
                self.leader.answer(&Answer::Ran(ran));
            }
            // Its round has ended meanwhile.
            Command::Cancel(_) => {}
            Command::Prepare { delta, dropped, .. } => self.prepare(delta, dropped)?,
            _ => return Err(out_of_turn()),
        }
        Ok(())
    }

    fn take(&mut self, budget_bytes: usize) -> Result<Taken> {
        let coordinator = &mut self.coordinator;
        self.wanted_bytes = budget_bytes;
        coordinator.pace.budget_bytes =
            coordinator.governor.limit_epoch(budget_bytes, &coordinator.hub.limits);
        let base = &coordinator.state;
        let mut draft = Draft::new(coordinator.hub.store.working(), base);
        coordinator.read_sources(&mut draft)?;
        self.input_bytes = draft.largest_input_bytes;
        let mut failures = Vec::new();
        if !Arc::ptr_eq(&draft.state.catalog, &base.catalog) {
            for object in draft.state.catalog.user_objects() {
                if let Status::Failed(cause) = &object.status {
                    failures.push((object.id, cause.clone()));
                }
            }
        }
        self.inputs = draft.inputs;
        Ok(Taken {
            inputs: self.inputs.keys().copied().collect(),
            chunks: draft.for_leader,
            progress: Json(protocol::changed(&base.progress, &draft.state.progress)),
            problems: draft.problems,
            new_fields: draft.new_fields,
            flows: draft.flows,
            failures,
            largest_input_bytes: draft.largest_input_bytes,
        })
    }

    fn run_round(&mut self, tasks: Vec<Assignment>, is_followed: bool) -> Result<Ran> {
        let tasks = tasks.into_iter().map(|it| self.task(it)).collect::<Result<Vec<_>>>()?;
        let handles = tasks.iter().map(|it| (it.object, (it.cancel.clone(), it.allowance.clone())));
        let handles: BTreeMap<_, _> = handles.collect();
        let Coordinator { hub, runtime, .. } = &self.coordinator;
        let mut running =
            runtime.workers.begin(Round { before: hub.store.working(), tasks, is_followed });
        let held_bytes = || handles.values().map(|(_, it)| it.peak_bytes()).sum::<usize>();
        let mut has_told = false;
        while !runtime.workers.wait(&mut running, POLL) {
            if !has_told && Governor::is_unbearable(self.held_bytes + held_bytes(), &hub.limits) {
                has_told = true;
                self.leader.answer(&Answer::Overloaded);
            }
            if self.leader.term.check().is_err() {
                handles.values().for_each(|(cancel, _)| cancel.cancel());
            }
            for command in self.leader.commands.try_iter() {
                let Command::Cancel(object) = command else { return Err(out_of_turn()) };
                handles.get(&object).inspect(|(cancel, _)| cancel.cancel());
            }
        }
        self.leader.term.check()?;
        self.held_bytes += held_bytes();
        let outcomes = running.report.into_iter().map(|(object, effects)| {
            let Effects { runs, problems, flow, backlog_change, output, failure, .. } = effects;
            self.runs.extend(runs);
            let output = output.iter().map(|rows| Rows::pack(rows)).collect();
            Outcome { object, problems, flow, backlog_change, output, failure }
        });
        Ok(Ran { outcomes: outcomes.collect(), held_bytes: held_bytes() })
    }

    fn task(&mut self, assignment: Assignment) -> Result<Task> {
        let Assignment { object, subscriptions, watermarks, has_subscribers, feeds_table } =
            assignment;
        let Coordinator { hub, state, runtime, .. } = &self.coordinator;
        let subscriptions = subscriptions.into_iter().map(|(view, last)| {
            let relation = Arc::clone(state.catalog.require(view)?);
            Ok(Subscription { relation, gate: last.map_or(Gate::Open, Gate::UpTo) })
        });
        let [watermarks, watermarks_before] =
            watermarks.map(|(inputs, clock)| Arc::new(Watermarks { inputs, clock }));
        Ok(Task {
            object,
            rows: self.inputs.remove(&object).unwrap_or_default(),
            subscriptions: subscriptions.collect::<Result<_>>()?,
            looked_up: runtime.stages.changes_seen_by(object, &self.runs),
            watermarks,
            watermarks_before,
            has_subscribers,
            feeds_table,
            allowance: Allowance::new(hub.limits.max_held_bytes),
            cancel: hub.closing.child(),
        })
    }

    /// Stages what the workers have written for the objects that are still alive.
    fn prepare(&mut self, delta: Delta, dropped: Vec<SpaceName>) -> Result<()> {
        let Coordinator { hub, state, runtime, committer, governor, pace, .. } =
            &mut self.coordinator;
        let mut changes = Changes::default();
        self.leader.conclude(state, &mut changes, delta, dropped);
        for run in self.runs.drain(..) {
            let object = state.catalog.get(layout::object_of(run.space()));
            if object.is_some_and(|object| !object.has_failed()) {
                changes.add(run);
            }
        }
        self.inputs.clear();
        let [input_bytes, held_bytes] =
            [&mut self.input_bytes, &mut self.held_bytes].map(std::mem::take);
        let held_bytes = held_bytes + changes.run_bytes();
        governor.observe(pace.budget_bytes, input_bytes, held_bytes, &hub.limits);
        let staged = runtime.role.stage(hub, changes, state)?;
        let (state, opened, (answers, flows)) = (state.clone(), Instant::now(), Default::default());
        committer.submit(Commit { staged, state, answers, flows, opened })?;
        governor.note_epoch(self.wanted_bytes, &hub.limits);
        pace.budget_bytes = self.wanted_bytes;
        Ok(())
    }
}
