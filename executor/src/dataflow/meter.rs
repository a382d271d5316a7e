//! What each operator has done so far, and the diagram in which other threads read that.
//!
//! Counts are added a batch at a time, each by one worker, so they cost next to nothing.

use std::collections::{BTreeMap, HashMap};
use std::ops::{AddAssign, Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use freshet_catalog::ObjectId;
use freshet_storage::{Snapshot as Version, Space};
use freshet_types::{Batch, Result};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::fragment::{Fragment, Inlets};
use crate::operators::{Context, Operator};

/// One step of a dataflow on one worker: what it is called, and its counts.
#[derive(Clone, Default)]
pub struct Meter {
    pub label: String,
    /// Where its state is stored.
    pub spaces: Vec<Space>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    rows_in: AtomicU64,
    rows_out: AtomicU64,
    busy_nanos: AtomicU64,
}

impl Meter {
    pub fn new(label: impl Into<String>) -> Meter {
        Meter { label: label.into(), ..Meter::default() }
    }

    pub fn count(&self, rows_in: usize, rows_out: usize, busy: Duration) {
        self.counts.rows_in.fetch_add(rows_in as u64, Relaxed);
        self.counts.rows_out.fetch_add(rows_out as u64, Relaxed);
        self.counts.busy_nanos.fetch_add(busy.as_nanos() as u64, Relaxed);
    }
}

/// What this thread has used, which leaves out its waits for the disk and for a core.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// An operator whose work is counted.
pub struct Metered {
    pub operator: Box<dyn Operator>,
    pub meter: Meter,
}

impl Metered {
    /// As [`Operator::push`].
    pub fn push(
        &mut self,
        port: usize,
        input: &Batch,
        from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        let (started, earlier) = (cpu_time(), output.len());
        let next = self.operator.push(port, input, from, output, context)?;
        self.meter.count(
            next - from,
            output.len().saturating_sub(earlier),
            cpu_time().saturating_sub(started),
        );
        Ok(next)
    }

    /// As [`Operator::drain`].
    pub fn drain(&mut self, output: &mut Batch, context: &mut Context) -> Result<bool> {
        let (started, earlier) = (cpu_time(), output.len());
        let has_more = self.operator.drain(output, context)?;
        self.meter.count(0, output.len() - earlier, cpu_time().saturating_sub(started));
        Ok(has_more)
    }

    /// As [`Operator::finish`].
    pub fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let (started, earlier) = (cpu_time(), output.len());
        let unread = context.effects.flow.rows_out;
        self.operator.finish(output, context)?;
        // The rows of a view that nothing reads are only counted.
        let unread = (context.effects.flow.rows_out - unread) as usize;
        self.meter.count(
            0,
            output.len().saturating_sub(earlier) + unread,
            cpu_time().saturating_sub(started),
        );
        Ok(())
    }
}

impl Deref for Metered {
    type Target = dyn Operator;

    fn deref(&self) -> &Self::Target {
        &*self.operator
    }
}

impl DerefMut for Metered {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.operator
    }
}

/// The operators of a running view or sink, each after those that feed it.
#[derive(Default)]
pub struct Diagram {
    /// An operator's place here is its number.
    pub operators: Vec<Part>,
    fragments: usize,
}

/// One operator, over all workers.
pub struct Part {
    /// The number of the chain that it is in.
    pub fragment: usize,
    /// The operators that feed it.
    pub inputs: Vec<usize>,
    /// Whether rows move between workers on their way to it.
    pub follows_exchange: bool,
    /// One for each worker.
    meters: Vec<Meter>,
}

/// What an operator has done so far.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Work {
    /// The changes that it has taken.
    pub rows_in: u64,
    /// The changes that it has given.
    pub rows_out: u64,
    /// How long the workers have spent in it, all together.
    pub busy: Duration,
    /// The size of what it stores, old versions included; `None` if it keeps no state.
    pub state_bytes: Option<u64>,
}

/// That of each operator of each dataflow, in the order of its diagram.
pub type AllWork = BTreeMap<ObjectId, Vec<Work>>;

impl AddAssign for Work {
    fn add_assign(&mut self, other: Work) {
        self.rows_in += other.rows_in;
        self.rows_out += other.rows_out;
        self.busy += other.busy;
        self.state_bytes = self.state_bytes.map(|bytes| bytes + other.state_bytes.unwrap_or(0));
    }
}

/// An operator whose output leaves its fragment, and whether that is for another worker.
type Exit = (usize, bool);

impl Diagram {
    /// `roots` has the same tree for each worker.
    pub(crate) fn new(roots: &[Fragment]) -> Diagram {
        let each = roots.iter().map(|root| {
            let mut diagram = Diagram::default();
            diagram.draw(root, &mut HashMap::new());
            diagram
        });
        let merge = |mut all: Diagram, one: Diagram| {
            let pairs = all.operators.iter_mut().zip(one.operators);
            pairs.for_each(|(part, other)| part.meters.extend(other.meters));
            all
        };
        each.reduce(merge).unwrap_or_default()
    }

    /// Goes on from the counts of the dataflow that this one replaces, such as an idle one that
    /// has given its memory back.
    pub(crate) fn continue_from(&self, earlier: &Diagram) {
        if self.operators.len() == earlier.operators.len() {
            for (part, old) in self.operators.iter().zip(&earlier.operators) {
                let Work { rows_in, rows_out, busy, .. } = old.work(&Version::empty());
                part.meters[0].count(rows_in as usize, rows_out as usize, busy);
            }
        }
    }

    /// A fragment that only passes rows on is left out, and so is an operator without a name.
    fn draw(&mut self, fragment: &Fragment, shared: &mut HashMap<usize, Vec<Exit>>) -> Vec<Exit> {
        let mut exits = match &fragment.inlets {
            Inlets::Input(_) => Vec::new(),
            Inlets::Fragments(all) => all.iter().flat_map(|it| self.draw(it, shared)).collect(),
            Inlets::Shared(number, first) => {
                if let Some(first) = first {
                    let exits = self.draw(first, shared);
                    shared.insert(*number, exits);
                }
                shared[number].clone()
            }
        };
        let earlier = self.operators.len();
        let meters = fragment.head.iter().chain(fragment.operators.iter().map(|it| &it.meter));
        for meter in meters.filter(|meter| !meter.label.is_empty()) {
            self.operators.push(Part {
                fragment: self.fragments,
                inputs: exits.iter().map(|&(number, _)| number).collect(),
                follows_exchange: exits.iter().any(|&(_, is_routed)| is_routed),
                meters: vec![meter.clone()],
            });
            exits = vec![(self.operators.len() - 1, false)];
        }
        self.fragments += usize::from(self.operators.len() > earlier);
        exits.iter_mut().for_each(|(_, is_routed)| *is_routed |= fragment.route.is_some());
        exits
    }
}

impl Part {
    /// What it does, in the words of EXPLAIN where that has any.
    pub fn label(&self) -> &str {
        &self.meters[0].label
    }

    /// What it has done on this node, and what it stores in `data`.
    pub(crate) fn work(&self, data: &Version) -> Work {
        let sizes = self.meters[0].spaces.iter().map(|&space| data.bytes(space));
        Work {
            rows_in: self.total(|counts| &counts.rows_in),
            rows_out: self.total(|counts| &counts.rows_out),
            busy: Duration::from_nanos(self.total(|counts| &counts.busy_nanos)),
            state_bytes: sizes.reduce(|sum, bytes| sum + bytes),
        }
    }

    fn total(&self, counter: impl Fn(&Counts) -> &AtomicU64) -> u64 {
        self.meters.iter().map(|meter| counter(&meter.counts).load(Relaxed)).sum()
    }
}
