//! The watermarks of what each view reads, worked out from those of sources and tables.
//!
//! A view is promised only what holds for the rows that it has yet to get: nothing while it scans
//! in key order, and no more than its own place allows while it reads a topic for itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_catalog::{Body, Object, ObjectId};
use freshet_plan::{Plan, Watermark, Watermarks};

use crate::progress::Cursor;
use crate::snapshot::State;

/// A column of a relation.
type Place = (ObjectId, usize);

/// What the running objects have to do with time.
#[derive(Default)]
pub struct Timing {
    /// The sources and tables that declare a watermark.
    pub declared: Vec<Arc<Object>>,
    /// The tables whose rows expire.
    pub retained: Vec<Arc<Object>>,
    /// Whether the clock can change any view.
    pub needs_clock: bool,
    /// For each of `declared`, the others of its type that some view reads together with it.
    pub rivals: BTreeMap<ObjectId, BTreeSet<ObjectId>>,
    /// The views and sinks that act on watermarks, or pass them on to one that does.
    views: BTreeMap<ObjectId, Timed>,
    /// The same, each before its inputs.
    readers_first: Vec<ObjectId>,
}

struct Timed {
    /// The columns whose watermarks it needs.
    reads: BTreeSet<Place>,
    /// The watermark of each of its columns. Empty unless another view needs one.
    outputs: Vec<Option<Watermark>>,
    /// Whether a watermark alone can change its rows or its state.
    reacts: bool,
    reads_clock: bool,
}

/// The watermarks of each view that needs any, at one moment.
pub type Reckoning = BTreeMap<ObjectId, Arc<Watermarks>>;

/// What a view knows of time before its first epoch.
pub fn no_promises() -> Arc<Watermarks> {
    Arc::new(Watermarks { inputs: BTreeMap::new(), clock: i64::MIN })
}

/// The columns of `input` whose watermarks can change the rows or the state of a view of `plan`.
pub fn awaited_columns(plan: &Plan, input: ObjectId) -> Vec<usize> {
    let reads = Timed::of(plan, false).into_iter().flat_map(|timed| timed.reads);
    reads.filter(|&(relation, _)| relation == input).map(|(_, column)| column).collect()
}

impl Timing {
    /// Each of `objects` follows its inputs.
    pub fn new(objects: &[&Arc<Object>]) -> Timing {
        let (mut timing, mut needed) = (Timing::default(), BTreeSet::<Place>::new());
        for &object in objects.iter().rev() {
            let (id, relation) = (object.id, &object.relation);
            let is_needed = needed.range((id, 0)..=(id, usize::MAX)).next().is_some();
            if let Some(timed) = object.plan().and_then(|plan| Timed::of(plan, is_needed)) {
                needed.extend(&timed.reads);
                timing.needs_clock |= timed.reads_clock;
                timing.views.insert(id, timed);
                timing.readers_first.push(id);
            } else if matches!(object.body, Body::Source(_) | Body::Table(_)) {
                timing.needs_clock |=
                    relation.arrival_columns().any(|at| needed.contains(&(id, at)));
                timing.declared.extend(relation.event_time.is_some().then(|| Arc::clone(object)));
                timing.retained.extend(relation.expires_rows().then(|| Arc::clone(object)));
            }
        }
        timing.find_rivals();
        timing
    }

    fn find_rivals(&mut self) {
        let types = self.declared.iter().filter_map(|object| {
            let declared = object.relation.event_time.as_ref()?;
            Some(((object.id, declared.column), declared.value.data_type()))
        });
        let types: BTreeMap<_, _> = types.collect();
        for timed in self.views.values().filter(|timed| timed.reacts) {
            let reads = || timed.reads.iter().filter_map(|at| Some((at.0, types.get(at)?)));
            for (source, own) in reads() {
                let others = reads().filter(|&(other, theirs)| other != source && theirs == own);
                self.rivals.entry(source).or_default().extend(others.map(|(other, _)| other));
            }
        }
    }

    /// The watermarks of the views that exist in `state`.
    pub fn reckon(&self, state: &State) -> Reckoning {
        let mut all = Reckoning::new();
        for &view in self.readers_first.iter().rev().filter(|id| state.catalog.get(**id).is_some())
        {
            let timed = &self.views[&view];
            let values =
                timed.reads.iter().map(|&at| Some((at, self.promised(view, at, state, &all)?)));
            let watermarks = Watermarks { inputs: values.flatten().collect(), clock: state.clock };
            all.insert(view, Arc::new(watermarks));
        }
        all
    }

    /// Each view that acts on watermarks, or passes them on.
    pub fn views(&self) -> impl Iterator<Item = ObjectId> + '_ {
        self.views.keys().copied()
    }

    /// As [`Timing::seen`], but no higher than a new view has come among the rows that it scanned.
    fn promised(&self, view: ObjectId, at: Place, state: &State, all: &Reckoning) -> Option<i64> {
        let seen = self.seen(view, at, state, all)?;
        match &state.progress(view).marks.ascent {
            Some(ascent) if !matches!(state.catalog.get(at.0)?.body, Body::Source(_)) => {
                Some(seen.min(ascent.height?))
            }
            _ => Some(seen),
        }
    }

    /// The watermark of a column for `view`, given those of all earlier views.
    fn seen(&self, view: ObjectId, at: Place, state: &State, all: &Reckoning) -> Option<i64> {
        let (input, column) = at;
        let progress = state.progress(view);
        if matches!(progress.cursors.get(&input), Some(Cursor::Key(_))) {
            return None;
        }
        if let Some(timed) = self.views.get(&input) {
            return timed.outputs.get(column)?.as_ref()?.value(all.get(&input)?);
        }
        let relation = &state.catalog.get(input)?.relation;
        if relation.event_time.as_ref().is_none_or(|declared| declared.column != column) {
            return relation.arrival_columns().any(|at| at == column).then_some(state.clock);
        }
        let behind = progress.behind(input).into_iter().flat_map(BTreeMap::keys);
        let own = behind.map(|partition| progress.marks.own.get(&input)?.get(partition).copied());
        own.chain([state.progress(input).marks.watermark]).min()?
    }

    /// The views that must run for no other reason than that time has passed.
    pub fn stirred(&self, before: &Reckoning, now: &Reckoning) -> Vec<ObjectId> {
        let has_moved = |view: &ObjectId, timed: &Timed| {
            before.get(view).zip(now.get(view)).is_some_and(|(before, now)| {
                before.inputs != now.inputs || timed.reads_clock && before.clock != now.clock
            })
        };
        let views =
            self.views.iter().filter(|(view, timed)| timed.reacts && has_moved(view, timed));
        views.map(|(&view, _)| view).collect()
    }
}

impl Timed {
    fn of(plan: &Plan, is_needed: bool) -> Option<Timed> {
        let reads = plan.scans().into_iter().flat_map(|scan| {
            scan.watermarked.iter().filter(|&&at| scan.used[at]).map(|&at| (scan.relation, at))
        });
        let (reads, reads_clock) = (BTreeSet::from_iter(reads), plan.reads_clock());
        let reacts = (reads_clock || !reads.is_empty()) && plan.awaits_time();
        (is_needed || reacts).then(|| {
            let outputs = if is_needed { plan.watermarks() } else { Vec::new() };
            Timed { reads, outputs, reacts, reads_clock }
        })
    }
}
