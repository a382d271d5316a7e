//! How much of a difference each dependent can take.
//!
//! A view may have promised that its rows are never taken back, or that none is below a watermark.
//! Its readers may have dropped state on the strength of that, and have made promises in turn.

use std::collections::BTreeMap;

use freshet_catalog::{Body, Catalog, Object, ObjectId, Tolerance};
use freshet_expr::AggregateKind;
use freshet_plan::{AggregateCall, Plan};

use super::sinks::{has_keys, takes_retractions};
use crate::connect;

/// What the readers of a view can take, be they direct or not.
pub struct Tolerances<'a> {
    catalog: &'a Catalog,
    /// For each of them, the least that its own readers can take.
    downstream: BTreeMap<ObjectId, Tolerance>,
}

/// Where a retraction from an append-only scan has got on its way up a plan.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Retraction {
    /// To operators that expect retractions, or there is none.
    Expected,
    /// Through operators without state, so it is still beside the insertion that goes with it.
    Passing,
    /// Through a join, which may have sent the two to different workers.
    Parted,
    /// To an operator that has not kept what it would need.
    Fatal,
}

impl<'a> Tolerances<'a> {
    pub fn new(catalog: &'a Catalog, view: ObjectId) -> Tolerances<'a> {
        let mut all = Tolerances { catalog, downstream: BTreeMap::new() };
        for reader in catalog.readers(view).into_iter().rev().filter(|it| !it.has_failed()) {
            for input in reader.inputs() {
                let own = all.of(reader, input);
                let least = all.downstream.entry(input).or_insert(own);
                *least = own.min(*least);
            }
        }
        all
    }

    /// What `reader` can take from `input`.
    pub fn of(&self, reader: &Object, input: ObjectId) -> Tolerance {
        let downstream = match &reader.body {
            Body::Sink { .. } => return of_sink(reader),
            Body::TableSink { .. } => self.of_table_sink(reader),
            _ => self.downstream.get(&reader.id).copied().unwrap_or(Tolerance::Anything),
        };
        let Some(plan) = reader.plan() else { return Tolerance::Anything };
        let mut scans = plan.scans().into_iter().filter(|scan| scan.relation == input);
        let reads_time = scans.any(|scan| scan.watermarked.iter().any(|&at| scan.used[at]));
        let passes_time_on =
            downstream == Tolerance::Nothing && !reader.relation.watermarked.is_empty();
        if reads_time && (plan.awaits_time() || passes_time_on) {
            return Tolerance::Nothing;
        }
        match retraction(plan, input) {
            Retraction::Expected if downstream == Tolerance::Anything => downstream,
            Retraction::Expected if self.leads_to_table(reader) => Tolerance::OneEpoch,
            Retraction::Expected => Tolerance::Anything,
            Retraction::Passing if downstream >= Tolerance::OneEpoch => downstream,
            _ => Tolerance::Insertions,
        }
    }

    /// A sink into a table deletes by the table's key. Unless that is a key of its query too, a
    /// new row and the old one that it replaces must come in one epoch.
    fn of_table_sink(&self, sink: &Object) -> Tolerance {
        let Body::TableSink { into, columns, deletes, .. } = &sink.body else {
            return Tolerance::Anything;
        };
        let table_key = self.catalog.get(*into).map_or(&[][..], |table| &table.relation.key);
        let is_in_key = |&at: &usize| columns.get(at).is_some_and(|it| table_key.contains(it));
        if sink.relation.append_only {
            Tolerance::Insertions
        } else if *deletes && !sink.relation.key.iter().all(is_in_key) {
            Tolerance::OneEpoch
        } else {
            Tolerance::Anything
        }
    }

    fn leads_to_table(&self, reader: &Object) -> bool {
        let further = self.catalog.readers(reader.id).into_iter().map(|it| &**it);
        further.chain([reader]).any(|it| self.of_table_sink(it) == Tolerance::OneEpoch)
    }
}

fn of_sink(object: &Object) -> Tolerance {
    if !object.relation.append_only || takes_retractions(object) {
        return Tolerance::Anything;
    }
    match connect::sink(object) {
        Ok(Some(sink)) if has_keys(&*sink) => Tolerance::Updates,
        _ => Tolerance::Insertions,
    }
}

fn retraction(plan: &Plan, input: ObjectId) -> Retraction {
    let below = plan.inputs().into_iter().map(|below| retraction(below, input)).max();
    let below = match (plan, below) {
        (Plan::Scan(scan), _) if scan.relation == input && scan.append_only => {
            return Retraction::Passing;
        }
        (_, None | Some(Retraction::Expected)) => return Retraction::Expected,
        (_, Some(Retraction::Fatal)) => return Retraction::Fatal,
        (_, Some(below)) => below,
    };
    match plan {
        Plan::Join(_) | Plan::Union(_) if !plan.append_only() => Retraction::Expected,
        Plan::Join(_) => Retraction::Parted,
        Plan::Filter { .. } | Plan::Project { .. } | Plan::ProjectSet { .. } | Plan::Union(_) => {
            below
        }
        Plan::Aggregate(aggregate) if aggregate.calls.iter().all(can_retract) => {
            Retraction::Expected
        }
        _ => Retraction::Fatal,
    }
}

/// Whether a call keeps the same state over append-only rows as over any others.
fn can_retract(call: &AggregateCall) -> bool {
    matches!(call.function.kind(), AggregateKind::Sum | AggregateKind::List)
        && !call.distinct
        && !call.function.implies_distinct()
}
