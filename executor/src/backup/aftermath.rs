//! What a restore means for the systems around the database, which have not gone back in time.
//!
//! A restored source reads its messages again, but in other epochs. So no sink can tell which of its
//! changes the target has had. Where repeating them is harmless it does so, and where it is not, it
//! waits to be told. Either way `freshet.errors` keeps a row that says so.

use freshet_catalog::{Body, Object};
use freshet_connectors::Queueing;
use freshet_storage::{Changes, Epoch, RunBuilder};
use freshet_types::Result;

use super::Manifest;
use crate::health::alter;
use crate::operators::journal::change_log;
use crate::problems::{Problem, ProblemKind, Problems};
use crate::progress::Progress;
use crate::snapshot::Snapshot;
use crate::state::layout;
use crate::{connect, delivery};

/// Which connectors of a restored database are paused, besides those that were before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connectors {
    /// The sinks that would repeat rows.
    PauseRepeating,
    /// All that reach another system, as beside an original that still runs.
    PauseAll,
    /// None.
    Run,
}

/// The changes that ready the objects for their new life in `epoch`, and a note on each.
pub fn prepare(
    restored: &Snapshot,
    manifest: &Manifest,
    epoch: Epoch,
    connectors: Connectors,
) -> Result<(Changes, Vec<String>)> {
    let (mut changes, mut notes) = (Changes::default(), Vec::new());
    let mut records = RunBuilder::new(layout::PROGRESS);
    let catalog = restored.catalog();
    for object in catalog.user_objects().filter(|object| !object.has_failed()) {
        if object.subscribed().is_some() {
            changes.add(change_log::mark_restored(&restored.data, object)?);
        }
        let mut progress = restored.progress(object.id).clone();
        progress.is_paused |= connectors == Connectors::PauseAll && reaches_outside(object);
        let message = match object.body {
            Body::Sink { from, .. } => (catalog.get(from))
                .and_then(|from| sink(object, from, &mut progress, epoch, connectors)),
            _ if object.slot_owner() == Some(object.id) => Some(format!(
                "if its replication slot has moved on since the backup, it stops until {} RESYNC",
                alter(object)
            )),
            _ => None,
        };
        if let Some(message) = message {
            let database = catalog.get(object.database).map_or("", |database| &database.name);
            notes.push(format!("{object} of database \"{database}\": {message}"));
            let (location, mut problems) = (manifest.time(), Problems::default());
            let kind = ProblemKind::Restore;
            problems.push(Problem { kind, location, message, payload: String::new() });
            changes.add(problems.to_run(object.id, progress.errors, crate::now()));
            progress.errors += 1;
        }
        if progress != *restored.progress(object.id) {
            let record = serde_json::to_vec(&progress).expect("progress is plain data");
            records.put(&object.id.0.to_be_bytes(), &record);
        }
    }
    // The original may have made another slot of that name since.
    for (&id, progress) in restored.state.progress.iter() {
        if let Some(slot) = progress.slot.as_ref().filter(|_| progress.has_abandoned_slot())
            && connectors == Connectors::PauseAll
        {
            let name = &slot.name;
            notes.push(format!("replication slot \"{name}\" of a dropped source is left as it is"));
            records.delete(&id.0.to_be_bytes());
        }
    }
    changes.add(records.finish());
    Ok((changes, notes))
}

/// A table that is `FROM` a source goes by that.
fn reaches_outside(object: &Object) -> bool {
    matches!(object.body, Body::Sink { .. })
        || object.source_connector().is_some_and(|spec| !spec.has_source())
}

/// Has a sink of `from` write every key again, or else wait, and says what that means.
fn sink(
    object: &Object,
    from: &Object,
    progress: &mut Progress,
    epoch: Epoch,
    connectors: Connectors,
) -> Option<String> {
    let target = connect::sink(object).ok()??;
    if target.queueing() == Queueing::Discarded {
        return None;
    }
    if delivery::can_resync(&*target, from) {
        progress.resync(None, Some(epoch));
        let repeats = match target.queueing() {
            Queueing::Keyed => "",
            _ => " and repeats the changes since the backup",
        };
        return Some(format!(
            "it writes every key again{repeats}, but deletes no key that was first written after \
             the backup"
        ));
    }
    progress.is_paused |= connectors != Connectors::Run;
    let repeats = "may send again rows that its target has had since the backup";
    Some(match progress.is_paused {
        true => format!(
            "it is paused, because it {repeats}; to allow that, run {} RESUME",
            alter(object)
        ),
        false => format!("it {repeats}"),
    })
}
