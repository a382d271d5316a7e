//! CREATE: what must be asked of other systems first, and the wait for the existing data.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_catalog::{Body, Object, ObjectId, Status};
use freshet_connectors::Offsets;
use freshet_types::{Error, Result, error};

use super::Engine;
use super::replace::lost_messages;
use crate::connect;
use crate::coordinator::{Creation, Definition, Request};
use crate::health::paused;
use crate::snapshot::Snapshot;
use crate::threads::Cancel;

/// How long a CREATE runs before its client is first told how far it has got, and then again.
const FIRST_NOTICE: Duration = Duration::from_secs(2);
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);

/// Says when the next notice is due.
struct NoticeTimer(Instant);

impl NoticeTimer {
    fn start() -> NoticeTimer {
        NoticeTimer(Instant::now() + FIRST_NOTICE)
    }

    fn take_due(&mut self) -> bool {
        let is_due = Instant::now() >= self.0;
        if is_due {
            self.0 = Instant::now() + NOTICE_INTERVAL;
        }
        is_due
    }
}

impl Engine {
    /// Checks the objects' connections, creates them, and returns the id of the last. It may
    /// still have the existing data to read, and `will_wait` says whether the caller waits for that.
    /// `notify` hears at once if the commit takes long.
    pub fn create(
        &self,
        mut definition: Definition,
        will_wait: bool,
        cancel: &Cancel,
        notices: &mut Vec<String>,
        notify: &mut dyn FnMut(&str),
    ) -> Result<ObjectId> {
        self.wait_for_looked_up(&definition, cancel)?;
        definition.objects.iter_mut().for_each(|object| object.created_at = crate::now());
        let mut creation =
            Creation { definition, start: Offsets::new(), identity: None, ranges: BTreeMap::new() };
        self.consult_connectors(&mut creation, cancel, notices)?;
        for (&source, ranges) in &creation.ranges {
            if self.snapshot().progress(source).is_paused && !ranges.values().all(|r| r.is_empty())
            {
                let refusal = paused(creation.definition.bound.require(source)?);
                if will_wait {
                    return Err(refusal.with_detail("Its messages are needed for the creation."));
                }
                notices.push(format!("{refusal}, so the creation waits until it is resumed"));
            }
        }
        let name = creation.definition.objects.last().map(Object::to_string).unwrap_or_default();
        let mut timer = NoticeTimer::start();
        let mut meanwhile = || {
            if timer.take_due() {
                notify(&format!("creating {name}: waiting for its first commit"));
            }
        };
        self.hub.request_while(cancel, &mut meanwhile, |reply| Request::Create(creation, reply))
    }

    /// Waits until a new object holds the data that existed at its creation, and now and then has
    /// `notify` say how far it has got. If that fails or is cancelled, it is dropped again.
    pub fn finish_creating(
        &self,
        id: ObjectId,
        cancel: &Cancel,
        notify: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let _awaited = self.jobs.await_job(id);
        let mut timer = NoticeTimer::start();
        let outcome = self.wait(cancel, |snapshot| {
            let Some(object) = snapshot.catalog().get(id) else { return Err(job_ended()) };
            if timer.take_due() {
                self.job(snapshot, object)
                    .inspect(|job| notify(&format!("creating {object}: {job}")));
            }
            is_backfilled(snapshot, object)
        });
        outcome.map_err(|error| {
            if self.check().is_err() {
                return error
                    .with_detail("The creation goes on once the server takes writes again.");
            }
            // Someone else may have dropped it already.
            let _ =
                self.hub.request(|reply| Request::Drop { objects: vec![id], cascade: true, reply });
            error
        })
    }

    /// A row is looked up only once, so what it is looked up in must be whole from the start.
    fn wait_for_looked_up(&self, definition: &Definition, cancel: &Cancel) -> Result<()> {
        for id in definition.objects.iter().flat_map(Object::looked_up) {
            // If it has been dropped, the creation is refused.
            self.wait(cancel, |snapshot| match snapshot.catalog().get(id) {
                Some(object) => is_backfilled(snapshot, object),
                None => Ok(true),
            })?;
        }
        Ok(())
    }

    fn consult_connectors(
        &self,
        creation: &mut Creation,
        cancel: &Cancel,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        let Definition { objects, bound, .. } = &creation.definition;
        for object in objects {
            if let Some(source) = connect::source(object)? {
                let (start, inspection) =
                    self.ask(cancel, move || Ok((source.start_offsets()?, source.inspect()?)))?;
                (creation.start, creation.identity) = (start, inspection.identity);
                notices.extend(inspection.warnings);
            } else if object.slot_owner().is_some() {
                let (identity, notice) = self.prepare_replication(object, cancel)?;
                creation.identity = Some(identity);
                notices.extend(notice);
            } else {
                self.check_stages(object, cancel)?;
            }
            for input in object.inputs().into_iter().filter_map(|id| bound.get(id)) {
                if !matches!(input.body, Body::Source(_)) {
                    continue;
                }
                let Some(source) = connect::source(input)? else { continue };
                let progress = self.snapshot().progress(input.id).clone();
                let (name, read) = (input.to_string(), progress.offsets.clone());
                let mut ranges = self.ask(cancel, move || {
                    source.bounds_to_await(&read).map_err(|error| error.context(name))
                })?;
                let lost = lost_messages(&self.snapshot(), object, input, &ranges);
                let mut has_lost = false;
                for (partition, range) in &mut ranges {
                    let start = progress.start.get(partition).copied().unwrap_or(0);
                    has_lost |= range.start > start && progress.offsets.contains_key(partition);
                    range.start = range.start.max(start).min(range.end);
                }
                if let Some(warning) = lost {
                    notices.push(warning);
                } else if has_lost {
                    notices.push(format!(
                        "the topic of {input} no longer has its oldest messages, so {object} \
                         starts after them"
                    ));
                }
                creation.ranges.insert(input.id, ranges);
            }
        }
        Ok(())
    }
}

pub(super) fn job_ended() -> Error {
    error!(QueryCanceled, "canceling statement because its job was ended")
        .with_detail("Another session cancelled it, or dropped what it was creating.")
}

/// Whether `object` has the data that existed at its creation. Fails if a reader that it needs has
/// stopped. An outage is waited out, as the backfill itself will.
pub(super) fn is_backfilled(snapshot: &Snapshot, object: &Object) -> Result<bool> {
    if object.status != Status::Backfilling {
        return object.check_readable().map(|()| true);
    }
    super::replication::check_can_join(snapshot, object)?;
    for (source, reader) in needed_sources(snapshot, object) {
        if let Some(cause) = snapshot.stop(source, source.id) {
            return Err(cause.context(format_args!("{source} has failed")));
        }
        snapshot.own_stop(reader).map_or(Ok(()), Err)?;
    }
    Ok(false)
}

/// Each source that the creation of `object` reads, with the view that reads it.
pub(super) fn needed_sources<'a>(
    snapshot: &'a Snapshot,
    object: &'a Object,
) -> impl Iterator<Item = (&'a Object, ObjectId)> {
    let catalog = snapshot.catalog();
    let readers = catalog.own_view(object).map(|view| view.id).into_iter().chain([object.id]);
    readers.flat_map(move |reader| {
        let inputs = snapshot.progress(reader).cursors.keys().filter_map(|&id| catalog.get(id));
        let sources = inputs.filter(|input| matches!(input.body, Body::Source(_)));
        sources.map(move |source| (&**source, reader))
    })
}
