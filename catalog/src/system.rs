//! The names and columns of the system tables. The database makes their rows.

use freshet_plan::ObjectId;
use freshet_types::DataType::{self, Bool, Int4, Int8, Text, Timestamptz};

use crate::{Body, Column, DEFAULT_SCHEMA, Object, Relation};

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
    let schemas = [(1000, SYSTEM_SCHEMA), (2200, DEFAULT_SCHEMA)].map(|(id, name)| Object {
        id: ObjectId(id),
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
            Self::Sources => ("sources", &SOURCES),
            Self::Partitions => ("partitions", &PARTITIONS),
            Self::Views => ("views", &VIEWS),
            Self::Sinks => ("sinks", &SINKS),
            Self::Errors => ("errors", &ERRORS),
            Self::Jobs => ("jobs", &JOBS),
            Self::Functions => ("functions", &FUNCTIONS),
            Self::Written => return None,
        };
        let columns = columns.iter().map(|(name, data_type)| Column::new(*name, data_type.clone()));
        let relation = Relation { columns: columns.collect(), ..Relation::default() };
        let object = Object::new(SYSTEM_SCHEMA, name, relation.keyed_by_row_id(), Body::System);
        Some(Object { id: self.id(), ..object })
    }
}

static SOURCES: [(&str, DataType); 8] = [
    ("name", Text),
    ("status", Text),
    ("lag", Int8),
    ("last_error", Text),
    ("schema", Text),
    ("connector", Text),
    ("consumer_group", Text),
    ("errors", Int8),
];

static PARTITIONS: [(&str, DataType); 6] = [
    ("source", Text),
    ("partition", Int4),
    ("next_offset", Int8),
    ("end_offset", Int8),
    ("lag", Int8),
    ("schema", Text),
];

static VIEWS: [(&str, DataType); 5] =
    [("name", Text), ("status", Text), ("last_error", Text), ("schema", Text), ("errors", Int8)];

static SINKS: [(&str, DataType); 7] = [
    ("name", Text),
    ("status", Text),
    ("backlog", Int8),
    ("last_error", Text),
    ("schema", Text),
    ("connector", Text),
    ("errors", Int8),
];

static ERRORS: [(&str, DataType); 7] = [
    ("at", Timestamptz),
    ("object", Text),
    ("kind", Text),
    ("location", Text),
    ("message", Text),
    ("payload", Text),
    ("schema", Text),
];

static JOBS: [(&str, DataType); 5] =
    [("name", Text), ("kind", Text), ("rows_done", Int8), ("rows_total", Int8), ("schema", Text)];

static FUNCTIONS: [(&str, DataType); 6] = [
    ("name", Text),
    ("kind", Text),
    ("parameters", Text),
    ("result", Text),
    ("subject", Text),
    ("volatile", Bool),
];
