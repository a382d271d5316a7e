//! The worker threads. All of them obey one ordered stream of commands, so they create and retire
//! dataflows alike and only between epochs. An idle worker sleeps on that stream.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use freshet_catalog::{Object, ObjectId};
use freshet_plan::Watermarks;
use freshet_storage::{Epoch, Run, Snapshot as Version};
use freshet_types::{Batch, Result, error};
use timely::communication::WorkerGuards;
use timely::execute::execute_from;

use super::adapter::Dataflow;
use super::fragment::{Fragment, Input};
use crate::cluster::Mesh;
use crate::operators::{Allowance, Context, Effects};
use crate::panics;
use crate::state::layout;
use crate::threads::{Cancel, STACK_BYTES};

/// The work of one epoch, or of one of its stages.
pub struct Round {
    pub before: Version,
    /// The dataflows to advance, each after those it reads.
    pub tasks: Vec<Task>,
    /// Whether a later round of this epoch reads the changes made so far.
    pub is_followed: bool,
}

/// What one dataflow reads in an epoch.
pub struct Task {
    pub object: ObjectId,
    /// Rows from outside the dataflows. Those with the same lane go to one worker, in order.
    pub rows: Vec<(Input, usize, Arc<Batch>)>,
    /// The views that it reads and that change in this epoch.
    pub subscriptions: Vec<Subscription>,
    /// What this epoch has changed in the relations in which it looks rows up.
    pub looked_up: Vec<Run>,
    /// The watermarks of what it reads as this epoch leaves them, and as the last one did.
    pub watermarks: Arc<Watermarks>,
    pub watermarks_before: Arc<Watermarks>,
    /// Whether any view or sink takes its changes.
    pub has_subscribers: bool,
    /// Whether its changes go back to the coordinator.
    pub feeds_table: bool,
    pub allowance: Allowance,
    /// Stops the operators in mid-work, after which the dataflow must be retired.
    pub cancel: Cancel,
}

/// The changes of a view that a subscriber takes.
pub struct Subscription {
    pub relation: Arc<Object>,
    pub gate: Gate,
}

/// A backfill takes a live change only if its scan has passed that key; it will find the others.
pub enum Gate {
    Open,
    UpTo(Vec<u8>),
}

enum Command {
    Install(ObjectId, Fragment),
    Retire(ObjectId),
    Run(Arc<Round>),
}

/// Each task's effects on each worker.
pub type Report = Vec<(ObjectId, Effects)>;

/// A round that the workers have been given.
#[derive(Default)]
pub struct Underway {
    pub report: Report,
    /// How many workers have added to it.
    reported: usize,
}

/// The coordinator's handle on the workers. Dropping it stops them.
pub struct Workers {
    commands: Vec<Sender<Command>>,
    reports: Vec<Receiver<Report>>,
    /// On a cluster.
    mesh: Option<Arc<Mesh>>,
    installed: u64,
    /// Waits for the threads when dropped, which is after `commands` has told them to end.
    _threads: WorkerGuards<()>,
}

impl Workers {
    /// Starts so many on this node.
    pub fn start(count: usize, mesh: Option<&Arc<Mesh>>) -> Result<Workers> {
        // The coordinator waits for every round, so only DDL can be queued here.
        let (commands, inboxes): (_, Vec<_>) = (0..count).map(|_| unbounded()).unzip();
        let (outboxes, reports): (Vec<_>, _) = (0..count).map(|_| bounded(1)).unzip();
        let shared = mesh.cloned();
        let work = move |timely: &mut timely::worker::Worker| {
            let lane = timely.index() % count;
            let (timely, mesh, dataflows) = (timely.clone(), shared.clone(), BTreeMap::new());
            let worker = Worker { timely, mesh, lane, lanes: count, dataflows, ended: None };
            let serve = || worker.serve(&inboxes[lane], &outboxes[lane]);
            // Operators' panics are contained further in. After any other, the rest of the
            // workers would wait for this one for ever, and a restart loses nothing.
            panics::abort_on_panic(|| stacker::grow(STACK_BYTES, serve));
        };
        let threads = match mesh {
            None => timely::execute(timely::Config::process(count), work),
            Some(mesh) => {
                let (builders, guard) = mesh.start()?;
                execute_from(builders, Box::new(guard), timely::WorkerConfig::default(), work)
            }
        };
        let threads =
            threads.map_err(|cause| error!(IoError, "could not start workers: {cause}"))?;
        Ok(Workers { commands, reports, mesh: mesh.cloned(), installed: 0, _threads: threads })
    }

    /// How many there are on all the nodes.
    pub fn count(&self) -> usize {
        self.commands.len() * self.nodes()
    }

    pub fn nodes(&self) -> usize {
        self.mesh.as_ref().map_or(1, |mesh| mesh.nodes)
    }

    /// The numbers of this node's.
    pub fn here(&self) -> Range<usize> {
        let first = self.mesh.as_ref().map_or(0, |mesh| mesh.node * mesh.workers);
        first..first + self.commands.len()
    }

    /// How many dataflows they have been given.
    pub fn installed(&self) -> u64 {
        self.installed
    }

    /// Creates a dataflow from one fragment tree for each worker of this node.
    pub fn install(&mut self, object: ObjectId, roots: Vec<Fragment>) {
        self.installed += 1;
        self.tell(roots.into_iter().map(|root| Command::Install(object, root)));
    }

    pub fn retire(&self, object: ObjectId) {
        self.tell(std::iter::repeat_with(|| Command::Retire(object)));
    }

    /// Starts a round, which must be waited for to its end.
    pub fn begin(&self, round: Round) -> Underway {
        let round = Arc::new(round);
        self.tell(std::iter::repeat_with(|| Command::Run(Arc::clone(&round))));
        Underway::default()
    }

    /// Whether the round has ended, after waiting up to `patience` for each worker.
    pub fn wait(&self, round: &mut Underway, patience: Duration) -> bool {
        while let Some(reports) = self.reports.get(round.reported) {
            match reports.recv_timeout(patience) {
                Err(RecvTimeoutError::Timeout) => return false,
                report => round.report.extend(report.expect(ALIVE)),
            }
            round.reported += 1;
        }
        true
    }

    fn tell(&self, commands: impl Iterator<Item = Command>) {
        for (worker, command) in self.commands.iter().zip(commands) {
            assert!(worker.send(command).is_ok(), "{ALIVE}");
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // Otherwise they would wait for those of the other nodes.
        self.mesh.as_ref().inspect(|mesh| drop(mesh.term.dissolve()));
    }
}

/// How often a worker that waits for other nodes looks whether they are lost.
const LOSS_POLL: Duration = Duration::from_millis(50);

const ALIVE: &str = "a worker ends only when told to, or with the process";

struct Worker {
    timely: timely::worker::Worker,
    mesh: Option<Arc<Mesh>>,
    /// Which of this node's workers it is, and how many those are.
    lane: usize,
    lanes: usize,
    dataflows: BTreeMap<ObjectId, Dataflow>,
    /// What the earlier rounds of an epoch changed. A drop may call off the round that reads it.
    ended: Option<(Epoch, BTreeMap<ObjectId, Changes>)>,
}

/// This worker's share of a view's changes in one epoch.
struct Changes {
    rows: Vec<Arc<Batch>>,
    list_runs: Vec<Run>,
}

impl Worker {
    fn serve(mut self, commands: &Receiver<Command>, reports: &Sender<Report>) {
        for command in commands {
            match command {
                Command::Install(object, root) => {
                    let dataflow = Dataflow::new(&mut self.timely, root, self.mesh.clone());
                    self.dataflows.insert(object, dataflow);
                }
                Command::Retire(object) => self.retire(object),
                Command::Run(round) => {
                    let report = self.run(&round);
                    drop(round);
                    // The receiver goes only when the workers are being stopped.
                    let _ = reports.send(report);
                }
            }
        }
        while let Some(&object) = self.dataflows.keys().next() {
            self.retire(object);
        }
        // Those that could not end, for want of another node.
        self.timely.installed_dataflows().into_iter().for_each(|it| self.timely.drop_dataflow(it));
    }

    /// Waits for timely to release a dataflow's operators. Every worker must do so.
    fn retire(&mut self, object: ObjectId) {
        let Some(mut dataflow) = self.dataflows.remove(&object) else { return };
        dataflow.close();
        while !dataflow.is_released() && self.step() {}
    }

    /// Works or waits a little. It does neither, and says so, once the other nodes are lost.
    fn step(&mut self) -> bool {
        if self.mesh.as_ref().is_some_and(|mesh| mesh.term.check().is_err()) {
            return false;
        }
        self.timely.step_or_park(self.mesh.as_ref().map(|_| LOSS_POLL));
        true
    }

    fn dataflow(&mut self, task: &Task) -> &mut Dataflow {
        self.dataflows.get_mut(&task.object).expect("tasks are made for installed dataflows")
    }

    /// Feeds each dataflow as soon as those that it reads have ended the epoch.
    fn run(&mut self, round: &Round) -> Report {
        let epoch = round.before.epoch() + 1;
        let earlier = self.ended.take().filter(|(of, _)| *of == epoch);
        let mut ended = earlier.map(|(_, ended)| ended).unwrap_or_default();
        for task in &round.tasks {
            let mut context = Context::for_epoch(round.before.clone(), task.cancel.clone());
            context.looked_up = round.before.with(&task.looked_up);
            context.watermarks = Arc::clone(&task.watermarks);
            context.watermarks_before = Arc::clone(&task.watermarks_before);
            context.allowance = Some(task.allowance.clone());
            self.dataflow(task).begin(context, task.has_subscribers);
        }
        let (mut waiting, mut running): (Vec<_>, Vec<_>) = (round.tasks.iter().collect(), vec![]);
        let mut report = Report::new();
        while report.len() < round.tasks.len() {
            let is_ready = |task: &mut &Task| {
                task.subscriptions.iter().all(|read| ended.contains_key(&read.relation.id))
            };
            for task in waiting.extract_if(.., is_ready) {
                self.feed(task, &ended);
                self.dataflow(task).end_input(epoch);
                running.push(task);
            }
            if !self.step() {
                break;
            }
            running.retain(|task| {
                let Some(work) = self.dataflow(task).take_finished(epoch) else { return true };
                let mut effects = work.context.effects;
                effects.flow.rows_out +=
                    work.output.iter().map(|rows| rows.len() as u64).sum::<u64>();
                let list_runs = std::mem::take(&mut effects.list_runs);
                match task.feeds_table {
                    true => effects.output = work.output,
                    false => {
                        _ = ended.insert(task.object, Changes { rows: work.output, list_runs })
                    }
                }
                report.push((task.object, effects));
                false
            });
        }
        if round.is_followed {
            self.ended = Some((epoch, ended));
        }
        report
    }

    fn feed(&mut self, task: &Task, ended: &BTreeMap<ObjectId, Changes>) {
        let (index, peers) = (self.lane, self.lanes);
        let dataflow = self.dataflow(task);
        for (input, _, rows) in task.rows.iter().filter(|(_, lane, _)| lane % peers == index) {
            dataflow.send(*input, rows);
        }
        for Subscription { relation, gate } in &task.subscriptions {
            let changes = &ended[&relation.id];
            dataflow.show_lists(&changes.list_runs);
            for rows in &changes.rows {
                dataflow
                    .send(Input::Relation(relation.id), &gate.pass(rows, &relation.relation.key));
            }
        }
    }
}

impl Gate {
    /// Those of a relation's changes that get through.
    pub fn pass(&self, rows: &Arc<Batch>, key_columns: &[usize]) -> Arc<Batch> {
        let Gate::UpTo(last_key) = self else { return Arc::clone(rows) };
        let (mut passed, mut key) = (Batch::new(), Vec::new());
        for (row, weight) in rows.iter() {
            layout::row_key(&mut key, row, key_columns);
            if key <= *last_key {
                passed.push(row, weight);
            }
        }
        Arc::new(passed)
    }
}
