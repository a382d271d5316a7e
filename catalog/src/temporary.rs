//! Temporary objects. They are ordinary ones in a schema that goes when its session ends.

use crate::{Body, Object};

/// What each session calls its own temporary schema.
pub const TEMPORARY_SCHEMA: &str = "pg_temp";

const PREFIX: &str = "pg_temp_";

/// The name of the temporary schema of the session with this number.
pub fn temporary_schema(session: u64) -> String {
    format!("{PREFIX}{session}")
}

/// The number of the session whose temporary schema has this name, if it is such a name.
pub fn session_of_schema(name: &str) -> Option<u64> {
    name.strip_prefix(PREFIX)?.parse().ok()
}

impl Object {
    /// Whether it is a temporary schema, or is in one.
    pub fn is_temporary(&self) -> bool {
        let schema = if self.body == Body::Schema { &self.name } else { &self.schema };
        session_of_schema(schema).is_some()
    }
}
