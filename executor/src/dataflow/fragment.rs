//! A chain of operators that runs on one worker with no exchange inside it.

use std::collections::VecDeque;
use std::time::Duration;

use freshet_catalog::ObjectId;
use freshet_types::{Batch, Result};

use super::cluster::Clusters;
use super::exchange::Parcel;
use super::meter::{Meter, Metered};
use crate::operators::Context;

/// Where a dataflow's rows come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// The changes of a source, table or view.
    Relation(ObjectId),
    /// What a sink has delivered.
    Acks,
    /// No rows, only the ends of epochs.
    Clock,
}

/// One worker's part of a dataflow, as a tree whose root is its last operator.
pub struct Fragment {
    pub inlets: Inlets,
    /// For each port, the key by which the first operator would like its rows clustered.
    pub cluster_by: Vec<Vec<usize>>,
    /// Counts the rows that arrive, where a scan or a union stands for that.
    pub head: Option<Meter>,
    pub operators: Vec<Metered>,
    /// With `None` its output stays on this worker.
    pub route: Option<Route>,
}

/// What chooses the worker for a row.
#[derive(Clone)]
pub enum Route {
    /// These columns, of which there is at least one.
    Columns(Vec<usize>),
    /// Every row goes to the worker that has this bucket.
    Bucket(u64),
}

impl Route {
    /// With no columns every row goes to the first worker.
    pub fn by(columns: &[usize]) -> Route {
        if columns.is_empty() { Route::Bucket(0) } else { Route::Columns(columns.to_vec()) }
    }
}

impl Fragment {
    /// Whether any operator in this tree looks inside a list.
    pub fn reads_lists(&self) -> bool {
        self.operators.iter().any(|operator| operator.reads_lists())
            || matches!(&self.inlets, Inlets::Fragments(all) if all.iter().any(Self::reads_lists))
            || matches!(&self.inlets, Inlets::Shared(_, Some(shared)) if shared.reads_lists())
    }
}

/// What feeds a fragment's first operator.
pub enum Inlets {
    Input(Input),
    /// One for each port.
    Fragments(Vec<Fragment>),
    /// The output of a fragment that several read, by its number. The leftmost reader holds it.
    Shared(usize, Option<Box<Fragment>>),
}

/// A fragment's operators at work. Rows are driven through to the end before more are taken in,
/// so little is ever queued between two of them.
pub struct Chain {
    head: Option<Meter>,
    operators: Vec<Metered>,
    /// Parcels that have not been looked at, with their ports.
    arrivals: VecDeque<(usize, Parcel)>,
    clusters: Clusters,
    /// The input of each operator, and then the chain's output.
    queues: Vec<VecDeque<Waiting>>,
    /// How many operators have ended the current epoch.
    finished: usize,
}

struct Waiting {
    port: usize,
    parcel: Parcel,
    next_row: usize,
}

/// What a [`Chain`] did when asked to work.
pub enum Step {
    Output(Parcel),
    NeedsInput,
    EpochEnded,
}

impl Chain {
    pub fn new(head: Option<Meter>, operators: Vec<Metered>, cluster_by: Vec<Vec<usize>>) -> Chain {
        let queues = (0..=operators.len()).map(|_| VecDeque::new()).collect();
        let clusters = Clusters::new(cluster_by);
        Chain { head, operators, arrivals: VecDeque::new(), clusters, queues, finished: 0 }
    }

    pub fn accept(&mut self, port: usize, parcel: Parcel) {
        if let Some(head) = &self.head {
            head.count(parcel.rows.len(), parcel.rows.len(), Duration::ZERO);
        }
        self.arrivals.push_back((port, parcel));
    }

    /// Moves some more input towards the first operator, and says whether there was any.
    fn admit(&mut self, input_ended: bool, context: &Context) -> bool {
        if self.clusters.is_due(input_ended && self.arrivals.is_empty(), context) {
            for (port, rows) in self.clusters.release() {
                self.enqueue(0, port, Parcel::new(rows.into()));
            }
            return true;
        }
        let Some((port, parcel)) = self.arrivals.pop_front() else { return false };
        if !self.clusters.hold(port, &parcel.rows) {
            self.enqueue(0, port, parcel);
        }
        true
    }

    fn enqueue(&mut self, stage: usize, port: usize, parcel: Parcel) {
        if !parcel.rows.is_empty() {
            self.queues[stage].push_back(Waiting { port, parcel, next_row: 0 });
        }
    }

    /// Works until there is some output. Once `input_ended`, it goes on to end the epoch.
    pub fn step(&mut self, input_ended: bool, context: &mut Context) -> Result<Step> {
        loop {
            if let Some(output) = self.queues[self.operators.len()].pop_front() {
                return Ok(Step::Output(output.parcel));
            }
            let mut output = Batch::new();
            let stage = match self.queues.iter().rposition(|queue| !queue.is_empty()) {
                Some(stage) => {
                    self.advance(stage, &mut output, context)?;
                    stage
                }
                None if self.admit(input_ended, context) => continue,
                None if !input_ended => return Ok(Step::NeedsInput),
                None if self.finished == self.operators.len() => {
                    self.finished = 0;
                    self.clusters.end_epoch();
                    return Ok(Step::EpochEnded);
                }
                None => {
                    context.cancel.check()?;
                    let (stage, operator) = (self.finished, &mut self.operators[self.finished]);
                    if !operator.drain(&mut output, context)? {
                        let mut rest = Batch::new();
                        operator.finish(&mut rest, context)?;
                        output.take_all(rest);
                        self.finished += 1;
                    }
                    stage
                }
            };
            self.enqueue(stage + 1, 0, Parcel::new(output.into()));
        }
    }

    /// Feeds one operator until it has a fair amount of output or no more input.
    fn advance(&mut self, stage: usize, output: &mut Batch, context: &mut Context) -> Result<()> {
        const ENOUGH_BYTES: usize = 64 << 10;
        let (operator, queue) = (&mut self.operators[stage], &mut self.queues[stage]);
        while let Some(Waiting { port, parcel, next_row }) = queue.front_mut() {
            context.cancel.check()?;
            let held_bytes = operator.held_bytes();
            *next_row = operator.push(*port, &parcel.rows, *next_row, output, context)?;
            context.charge(held_bytes, operator.held_bytes())?;
            if *next_row == parcel.rows.len() {
                queue.pop_front();
            }
            if output.size_bytes() >= ENOUGH_BYTES {
                break;
            }
        }
        Ok(())
    }

    /// Drops the operators and their input, after a failure. Later input passes straight through.
    pub fn abandon(&mut self) {
        *self = Chain::new(None, Vec::new(), Vec::new());
    }
}
