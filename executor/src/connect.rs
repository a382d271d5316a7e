//! The connectors of catalog objects, and how their connections are doing.

use std::sync::Arc;
use std::time::Instant;

use freshet_catalog::{Body, Object};
use freshet_connectors::{Offsets, Sink, SinkInput, Source};
use freshet_storage::Epoch;
use freshet_types::{Error, Result};

/// The source that feeds `object`, if it has one. This checks its options and does no I/O.
pub fn source(object: &Object) -> Result<Option<Arc<dyn Source>>> {
    let Some(spec) = object.source_connector() else { return Ok(None) };
    let columns = object.relation.writable().map(|(_, column)| (column.field(), column.modifier));
    let (fields, modifiers): (Vec<_>, Vec<_>) = columns.unzip();
    freshet_connectors::source(spec, &fields, &modifiers).map(Some)
}

/// The target of `object`, if it is a sink. This checks its options and does no I/O.
pub fn sink(object: &Object) -> Result<Option<Arc<dyn Sink>>> {
    let Body::Sink { connector, .. } = &object.body else { return Ok(None) };
    let relation = &object.relation;
    let fields = relation.visible_fields();
    let input =
        SinkInput { fields: &fields, key: &relation.key, append_only: relation.append_only };
    freshet_connectors::sink(connector, input).map(Some)
}

/// The consumer group in which the offsets of a source, or of a table's connector, are shown.
pub fn consumer_group(object: &Object) -> Option<String> {
    Some(source(object).ok()??.consumer_group(&format!("{}-{}", object.name, object.id.0)))
}

/// What a reader or a sink's delivery knows of the other system. It is not stored.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// Why it is not working at the moment.
    pub trouble: Option<Trouble>,
    /// The most recent error, even if it has passed.
    pub last_error: Option<Error>,
    /// For a reader: the ends of the partitions, as last heard.
    pub ends: Offsets,
    /// For a sink: everything up to this epoch has been delivered.
    pub(crate) delivered: Epoch,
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
            (_, Some(error)) if is_fatal => tracing::error!("{object} has stopped: {error:#}"),
            (None, Some(error)) => tracing::warn!("{object} is retrying: {error:#}"),
            _ => {}
        }
        let since = self.trouble.as_ref().map_or_else(Instant::now, |trouble| trouble.since);
        self.last_error = error.clone().or(self.last_error.take());
        self.trouble = error.map(|error| Trouble { error, is_fatal, since });
    }
}
