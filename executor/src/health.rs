//! How the connections of sources and sinks are doing.

use std::time::Instant;

use freshet_catalog::Object;
use freshet_connectors::Offsets;
use freshet_storage::Epoch;
use freshet_types::Error;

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
