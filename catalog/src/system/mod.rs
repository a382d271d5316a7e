//! The names and columns of the system tables. The database makes their rows.

mod monitoring;

use freshet_plan::ObjectId;

use crate::{Body, Column, DEFAULT_DATABASE, DEFAULT_SCHEMA, Object, Relation, UNASSIGNED};

/// The schema of the system tables.
pub const SYSTEM_SCHEMA: &str = "freshet";

/// A table that describes the running system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemTable {
    /// Sources, and tables with a connector.
    Sources = 1,
    /// The partitions that they read.
    Partitions,
    /// Materialized views.
    Views,
    /// Sinks.
    Sinks,
    /// The newest bad messages, fields and expressions of each object.
    Errors,
    /// Backfills in progress.
    Jobs,
    /// The built-in functions, operators and casts.
    Functions,
    /// The rows that the statement itself is writing, which only its own plans read. It has no
    /// name, and its columns are the plan's to choose.
    Written,
}

/// The system tables, and the schemas that always exist.
pub(crate) fn objects() -> impl Iterator<Item = Object> {
    let schemas = [(1000, UNASSIGNED, SYSTEM_SCHEMA), (2200, DEFAULT_DATABASE, DEFAULT_SCHEMA)]
        .map(|(id, database, name)| Object {
            id: ObjectId(id),
            database,
            ..Object::new("", name, Relation::default(), Body::Schema)
        });
    SystemTable::ALL.into_iter().filter_map(SystemTable::object).chain(schemas)
}

impl SystemTable {
    const ALL: [SystemTable; 8] = {
        use SystemTable::*;
        [Sources, Partitions, Views, Sinks, Errors, Jobs, Functions, Written]
    };

    /// The system table with this id.
    pub fn from_id(id: ObjectId) -> Option<SystemTable> {
        Self::ALL.into_iter().find(|table| table.id() == id)
    }

    /// Its id.
    pub fn id(self) -> ObjectId {
        ObjectId(self as u32)
    }

    fn object(self) -> Option<Object> {
        let (name, columns): (_, &[_]) = match self {
            Self::Sources => ("sources", monitoring::SOURCES),
            Self::Partitions => ("partitions", monitoring::PARTITIONS),
            Self::Views => ("views", monitoring::VIEWS),
            Self::Sinks => ("sinks", monitoring::SINKS),
            Self::Errors => ("errors", monitoring::ERRORS),
            Self::Jobs => ("jobs", monitoring::JOBS),
            Self::Functions => ("functions", monitoring::FUNCTIONS),
            Self::Written => return None,
        };
        let columns = columns.iter().map(|(name, data_type)| Column::new(*name, data_type.clone()));
        let relation = Relation { columns: columns.collect(), ..Relation::default() };
        let object = Object::new(SYSTEM_SCHEMA, name, relation.keyed_by_row_id(), Body::System);
        Some(Object { id: self.id(), ..object })
    }
}
