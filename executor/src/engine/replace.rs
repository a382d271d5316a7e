//! CREATE OR REPLACE MATERIALIZED VIEW, as its statement sees it, and the wait of those who read
//! what it has not finished changing.

use std::collections::BTreeMap;
use std::ops::Range;

use freshet_catalog::{
    Body, Object, ObjectId, Relation, Replacement, Text, Transition, UNASSIGNED,
};
use freshet_connectors::{Offset, Partition};
use freshet_types::{Result, error};

use super::Engine;
use super::create::job_ended;
use crate::coordinator::Definition;
use crate::replacement::{self, Succession};
use crate::snapshot::Snapshot;
use crate::threads::Cancel;

impl Engine {
    /// Starts to replace a view by the one object of `definition`. Gives the new version's id, and
    /// the warnings for which a user might want to cancel.
    pub fn replace(
        &self,
        mut definition: Definition,
        old: ObjectId,
        will_wait: bool,
        cancel: &Cancel,
        notify: &mut dyn FnMut(&str),
    ) -> Result<(ObjectId, Vec<String>)> {
        let (job, mut warnings) = prepare(&definition, old, will_wait)?;
        definition.objects.push(job);
        let new = self.create(definition, will_wait, cancel, &mut warnings, notify)?;
        Ok((new, warnings))
    }

    /// Waits until `new` has taken over. If that fails, the old version is as it was.
    pub fn finish_replacing(
        &self,
        old: ObjectId,
        new: ObjectId,
        cancel: &Cancel,
        notify: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let is_own = |job: &Object| job.replacement().is_some_and(|it| it.new == new);
        let job =
            self.snapshot().catalog().job_replacing(old).filter(|it| is_own(it)).map(|it| it.id);
        // A job ends by going away, also when it succeeds, and a cancel may have come too late.
        let outcome =
            job.map_or_else(|| Err(job_ended()), |job| self.finish_creating(job, cancel, notify));
        if self.snapshot().catalog().get(new).is_none_or(|new| new.transition.is_some()) {
            return outcome;
        }
        // A sink goes at the pace of its target, which FLUSH ALL waits for.
        let settled = self.wait(cancel, |snapshot| {
            let readers = snapshot.catalog().readers(new);
            let mut views =
                readers.iter().filter(|it| it.plan().is_some() && it.difference().is_none());
            Ok(views.all(|view| snapshot.state.is_settled(view.id)))
        });
        if settled.is_err() {
            notify("the new version has taken over already, and its dependents go on catching up");
        }
        Ok(())
    }

    /// Waits until none of `relations` is partway through a difference, and gives that snapshot.
    pub fn await_settled(&self, relations: &[ObjectId], cancel: &Cancel) -> Result<Snapshot> {
        let mut settled = self.snapshot();
        self.wait(cancel, |snapshot| {
            settled = snapshot.clone();
            Ok(relations.iter().all(|&relation| snapshot.state.is_settled(relation)))
        })?;
        Ok(settled)
    }
}

impl Snapshot {
    /// Fails if its rows of `relation` may be partway through the difference of a replacement.
    pub fn check_settled(&self, relation: ObjectId) -> Result<()> {
        if self.progress(relation).settled_at <= self.epoch() {
            return Ok(());
        }
        let object = self.catalog().require(relation)?;
        Err(error!(
            SerializationFailure,
            "could not serialize access due to a concurrent replacement"
        )
        .with_detail(format!("A view that {object} depends on has been replaced.")))
    }
}

/// Refuses a new version that would break a dependent. Gives its job, and what to tell the user.
fn prepare(
    definition: &Definition,
    old: ObjectId,
    is_awaited: bool,
) -> Result<(Object, Vec<String>)> {
    let (catalog, new) = (&*definition.bound, &definition.objects[0]);
    let old = catalog.require(old)?;
    let columns = replacement::match_columns(&old.relation, &new.relation);
    let heirs = Succession { catalog, old, new, columns: &columns }.heirs(UNASSIGNED)?;
    let mut notices = Vec::new();
    for sink in heirs.iter().map(|heir| &heir.object) {
        if matches!(sink.body, Body::Sink { from, .. } if from == new.id)
            && sink.relation.visible().count() < new.relation.visible().count()
        {
            notices.push(format!(
                "{sink} keeps the columns that it has, since its target has a schema"
            ));
        }
    }
    for table in new.inputs().intersection(&old.inputs()).filter_map(|&id| catalog.get(id)) {
        if table.relation.expires_rows() {
            notices.push(format!(
                "{table} does not keep its rows for ever, so the new version of {old} lacks \
                 whatever the old one made of those that have expired"
            ));
        }
    }
    let awaited_in = is_awaited.then(replacement::this_process);
    let replacement = Replacement { old: old.id, new: UNASSIGNED, columns, awaited_in };
    let body = Body::PlainView(Text { sql: String::new(), style: Default::default() });
    let job = Object {
        database: old.database,
        owner: old.owner,
        definition: new.definition.clone(),
        internal: true,
        transition: Some(Box::new(Transition::Job(replacement))),
        ..Object::new(&old.schema, &old.name, Relation::default(), body)
    };
    Ok((job, notices))
}

/// The warning that `source` has lost messages which the view that `new` replaces had read.
/// `ranges` are the offsets that it still has.
pub(super) fn lost_messages(
    snapshot: &Snapshot,
    new: &Object,
    source: &Object,
    ranges: &BTreeMap<Partition, Range<Offset>>,
) -> Option<String> {
    let began = snapshot.progress(new.replaces()?).began.get(&source.id)?;
    let shared = snapshot.progress(source.id);
    let lost = |(partition, range): (&Partition, &Range<Offset>)| {
        let first = began.get(partition).copied().unwrap_or(0);
        (range.start.min(shared.offset(*partition)) - first).max(0)
    };
    let lost: i64 = ranges.iter().map(lost).sum();
    (lost > 0).then(|| {
        format!(
            "the topic of {source} no longer has {lost} of its oldest messages, which the old \
             version of {new} had read, so the new version lacks whatever came of them"
        )
    })
}
