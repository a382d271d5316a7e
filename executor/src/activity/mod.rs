//! How much has flowed through each object, how late it is, and the last few minutes of both.
//!
//! None of it is stored. Rows count when their epoch commits. The coordinator takes the samples as
//! it goes round, so they wake no thread.

mod latency;
mod wait;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Body, Object, ObjectId};
use freshet_storage::Snapshot as Version;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::latency::{Latencies, Tally};
use self::wait::Wait;
use crate::dataflow::{AllWork, Diagram};
use crate::hub::Hub;
use crate::snapshot::State;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
/// Five minutes' worth.
const KEPT_SAMPLES: usize = 150;

/// Counts of rows. An update is two: the old row and the new.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    /// What it has taken from its inputs, or from its connector.
    pub rows_in: u64,
    /// What it has given to those that read it.
    pub rows_out: u64,
    /// What a sink's target has confirmed.
    pub delivered: u64,
}

impl std::ops::AddAssign for Flow {
    fn add_assign(&mut self, more: Flow) {
        self.rows_in += more.rows_in;
        self.rows_out += more.rows_out;
        self.delivered += more.delivered;
    }
}

/// One object at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// Since the server started.
    pub flow: Flow,
    /// How many problems it has ever had.
    pub errors: u64,
    /// A source's lag or a sink's backlog, if it is known.
    pub waiting: Option<i64>,
    /// The longest that input has lately taken, or is still waiting, to get through the object.
    /// Waiting in the sources upstream counts.
    pub delay: Duration,
}

/// Every object at one moment.
#[derive(Clone)]
pub struct Sample {
    /// When, as a `timestamptz`.
    pub at: i64,
    /// The same by a clock that is never set.
    pub taken: Instant,
    /// By id. It is shared with the sample before if nothing has changed.
    readings: Arc<[(ObjectId, Reading)]>,
}

impl Sample {
    /// That of one object, if it existed then.
    pub fn reading(&self, object: ObjectId) -> Option<Reading> {
        let found = self.readings.binary_search_by_key(&object, |&(id, _)| id).ok();
        found.map(|at| self.readings[at].1)
    }
}

/// What the engine has been doing since it started.
#[derive(Default)]
pub struct Activity {
    /// From the opening of each epoch until it is durable.
    pub commits: Arc<Latencies>,
    /// From the start of each SELECT to its last row. Whoever runs it counts it.
    pub queries: Arc<Latencies>,
    /// The same for each INSERT, UPDATE and DELETE.
    pub writes: Arc<Latencies>,
    ledger: Mutex<Ledger>,
    /// Oldest first.
    samples: Mutex<VecDeque<Sample>>,
    diagrams: Mutex<BTreeMap<ObjectId, Arc<Diagram>>>,
}

type Ledger = BTreeMap<ObjectId, Account>;

#[derive(Default)]
struct Account {
    flow: Flow,
    /// Of a source's unread offsets, or a sink's backlog.
    wait: Wait,
    /// The longest that anything has taken to get through since the last sample.
    slowest: Duration,
    /// Since when it has been stopped, or out of touch with its log.
    cut_off: Option<Instant>,
    /// How long input is waiting further up.
    upstream: Duration,
}

impl Activity {
    /// What has flowed through an object up to the latest commit.
    pub fn flow(&self, object: ObjectId) -> Flow {
        self.ledger.lock().get(&object).map(|account| account.flow).unwrap_or_default()
    }

    /// The recent samples, oldest first.
    pub fn samples(&self) -> Vec<Sample> {
        self.samples.lock().iter().cloned().collect()
    }

    /// The operators of a view or sink, if it is running.
    pub fn diagram(&self, object: ObjectId) -> Option<Arc<Diagram>> {
        self.diagrams.lock().get(&object).cloned()
    }

    /// What this node's operators have done, and what they store in `data`.
    pub(crate) fn work(&self, data: &Version) -> AllWork {
        let of = |diagram: &Diagram| diagram.operators.iter().map(|it| it.work(data)).collect();
        self.diagrams.lock().iter().map(|(&object, diagram)| (object, of(diagram))).collect()
    }

    pub(crate) fn set_diagram(&self, object: ObjectId, diagram: Option<Diagram>) {
        let mut diagrams = self.diagrams.lock();
        let earlier = diagrams.remove(&object);
        if let Some(diagram) = diagram {
            earlier.inspect(|earlier| diagram.continue_from(earlier));
            diagrams.insert(object, Arc::new(diagram));
        }
    }

    /// Takes in an epoch that has become durable, and that leaves `state`.
    pub(crate) fn commit(&self, opened: Instant, flows: &BTreeMap<ObjectId, Flow>, state: &State) {
        let took = opened.elapsed();
        self.commits.observe(took);
        let mut ledger = self.ledger.lock();
        for (&object, &flow) in flows {
            let account = ledger.entry(object).or_default();
            account.flow += flow;
            if flow.rows_in > 0 {
                account.slowest = account.slowest.max(took);
            }
            let backlog = state.progress(object).backlog;
            if (backlog > 0 || flow.delivered > 0)
                && let Some(came) =
                    account.wait.observe(opened, account.flow.delivered as i64, backlog)
            {
                account.slowest = account.slowest.max(came.elapsed());
            }
        }
    }
}

/// Whether rows flow through an object.
pub fn has_flow(object: &Object) -> bool {
    object.is_maintained() || matches!(object.body, Body::Source(_) | Body::Table(_))
}

impl Hub {
    /// Takes a sample if one is due. `readers` gives the objects that follow an object's changes.
    pub fn sample<I: Iterator<Item = ObjectId>>(&self, readers: impl Fn(ObjectId) -> I) {
        let last = self.activity.samples.lock().back().cloned();
        if last.as_ref().is_some_and(|last| last.taken.elapsed() < SAMPLE_INTERVAL) {
            return;
        }
        // A commit is entered in the ledger before it is published, so this is no newer.
        let (state, now) = (self.snapshot().state, Instant::now());
        let mut ledger = self.activity.ledger.lock();
        // The ids above the catalog's may be those of a commit that is about to be published.
        let newest = state.catalog.user_objects().map(|object| object.id).max();
        ledger.retain(|&id, _| state.catalog.get(id).is_some() || Some(id) > newest);
        let mut readings = Vec::new();
        // An object follows its inputs, but a table may come before a sink into it, and then hears
        // of its delay one sample later.
        for object in state.catalog.user_objects().filter(|object| has_flow(object)) {
            let account = ledger.entry(object.id).or_default();
            let (waiting, own) = self.waiting(object, &state, account, now);
            let behind = own + std::mem::take(&mut account.upstream);
            let delay = behind.max(std::mem::take(&mut account.slowest));
            let errors = state.progress(object.id).errors;
            readings.push((object.id, Reading { flow: account.flow, errors, waiting, delay }));
            for next in readers(object.id).chain(object.target()).filter(|_| !behind.is_zero()) {
                let next = ledger.entry(next).or_default();
                next.upstream = next.upstream.max(behind);
            }
        }
        drop(ledger);
        let unchanged = last.map(|last| last.readings).filter(|last| **last == *readings);
        let readings = unchanged.unwrap_or_else(|| readings.into());
        let mut samples = self.activity.samples.lock();
        if samples.len() == KEPT_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(Sample { at: crate::now(), taken: now, readings });
    }

    /// How much waits in a source or sink, and for how long the oldest of it has.
    fn waiting(
        &self,
        object: &Object,
        state: &State,
        account: &mut Account,
        now: Instant,
    ) -> (Option<i64>, Duration) {
        // A table that is `FROM` a source waits in that source's log.
        let reader = object.slot_owner().unwrap_or(object.id);
        let progress = state.progress(reader);
        let has_failed = object.has_failed()
            || state.catalog.get(reader).is_some_and(|reader| reader.has_failed());
        if object.source_connector().is_none() && !has_failed {
            // A backlog from before the server started has been in no commit since.
            if account.flow == Flow::default() {
                account.wait.observe(now, 0, progress.backlog);
            }
            return (object.connector().map(|_| progress.backlog), account.wait.longest(now));
        }
        let health = self.health.get(&(reader, reader)).map(|it| Arc::clone(&it));
        let health = health.as_ref().map(|health| health.lock());
        let trouble = health.as_ref().and_then(|health| health.trouble.as_ref());
        let has_stopped =
            [object.id, reader].iter().any(|&id| !state.progress(id).stops.is_empty());
        if trouble.is_some() || has_stopped || has_failed {
            // Anything may have been written since it lost touch.
            let since = *account.cut_off.get_or_insert(trouble.map_or(now, |it| it.since));
            return (None, account.wait.longest(now).max(now - since));
        }
        // What it finds after an outage may have been there for all of it.
        let came = account.cut_off.take().unwrap_or(now);
        let Some(ends) = health.as_ref().map(|it| &it.ends).filter(|ends| !ends.is_empty()) else {
            account.wait = Wait::default();
            return (None, Duration::ZERO);
        };
        let behind = ends.iter().map(|(&partition, end)| (end - progress.offset(partition)).max(0));
        let lag = behind.fold(0, i64::saturating_add);
        let done = progress.offsets.values().copied().fold(0, i64::saturating_add);
        account.wait.observe(came, done, lag);
        (Some(lag), account.wait.longest(now))
    }
}
