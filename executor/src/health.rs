//! How the connections of sources and sinks are doing.

use std::ops::Range;
use std::time::Instant;

use freshet_catalog::{Object, ObjectId};
use freshet_connectors::Offsets;
use freshet_storage::Epoch;
use freshet_types::{Error, SqlState, error};

use crate::idleness::Census;
use crate::snapshot::Snapshot;

/// What a reader or a sink's delivery knows of the other system. It is not stored.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// Why it is not working at the moment.
    pub trouble: Option<Trouble>,
    /// The most recent error, even if it has passed.
    pub last_error: Option<Error>,
    /// For a reader: the ends of the partitions, as last heard.
    pub ends: Offsets,
    /// For the shared reader of a source with a watermark, while it is in touch with the log.
    pub census: Option<Census>,
    /// For a sink: everything up to this epoch has been delivered.
    pub(crate) delivered: Epoch,
    /// For a sink: the nodes that deliver it.
    pub deliverers: Range<usize>,
}

/// An unbroken run of failures.
#[derive(Clone, Debug)]
pub struct Trouble {
    /// The latest cause.
    pub error: Error,
    /// Whether it has given up.
    pub is_fatal: bool,
    pub(crate) since: Instant,
}

impl Health {
    /// Records the outcome of an attempt, and logs when the state changes.
    pub(crate) fn report(&mut self, object: &Object, error: Option<Error>, is_fatal: bool) {
        match (&self.trouble, &error) {
            (Some(_), None) => tracing::info!("{object} is working again"),
            (_, Some(error)) if is_fatal => {
                tracing::error!("{object} has stopped: {:#}", with_remedy(object, error));
            }
            (None, Some(error)) => tracing::warn!("{object} is retrying: {error:#}"),
            _ => {}
        }
        let since = self.trouble.as_ref().map_or_else(Instant::now, |trouble| trouble.since);
        self.last_error = error.clone().or(self.last_error.take());
        self.trouble = error.map(|error| Trouble { error, is_fatal, since });
    }
}

impl Snapshot {
    /// Why a reader of `source` has stopped, if it has. `owner` is the source itself, or a view
    /// that reads it for itself.
    pub fn stop(&self, source: &Object, owner: ObjectId) -> Option<Error> {
        self.progress(owner).stops.get(&source.id).map(|cause| with_remedy(source, cause))
    }

    /// The source on which a view or sink has stopped while reading for itself, and why.
    pub fn own_stop(&self, owner: ObjectId) -> Option<Error> {
        let source = self.catalog().get(*self.progress(owner).stops.keys().next()?)?;
        self.stop(source, owner).map(|cause| cause.context(format_args!("could not read {source}")))
    }
}

/// The cause of a stop, with the statement that ends it. That is not stored, as names change.
pub(crate) fn with_remedy(source: &Object, cause: &Error) -> Error {
    let alter = alter(source);
    if source.slot_owner().is_some() {
        let advice = cause.hint.as_ref().map_or(String::new(), |hint| format!("{hint} "));
        return cause.clone().with_hint(match cause.state {
            SqlState::UndefinedObject => {
                format!("{advice}To copy the rows again, run {alter} RESYNC.")
            }
            _ => format!("{advice}To go on, run {alter} RESUME."),
        });
    }
    cause.clone().with_hint(match cause.state {
        SqlState::ObjectNotInPrerequisiteState => {
            format!("To go on with what the topic has now, run {alter} ACCEPT GAP.")
        }
        SqlState::UndefinedObject => {
            format!("Once the topic exists, go on with what it has by running {alter} ACCEPT GAP.")
        }
        _ => format!("To try again, run {alter} RESUME."),
    })
}

/// The error of whatever would have to wait for a paused object.
pub(crate) fn paused(object: &Object) -> Error {
    error!(ObjectNotInPrerequisiteState, "{object} is paused")
        .with_hint(format!("Run {} RESUME.", alter(object)))
}

/// The first words of a statement that alters `object`.
pub(crate) fn alter(object: &Object) -> String {
    let name = |name: &str| {
        let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|next| matches!(next, 'a'..='z' | '0'..='9' | '_'));
        if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
    };
    format!("{} {}.{}", object.kind().tag("ALTER"), name(&object.schema), name(&object.name))
}
