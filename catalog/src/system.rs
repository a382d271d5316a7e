//! The names and columns of the system tables. The database makes their rows.

use freshet_plan::ObjectId;
use freshet_types::DataType::{self, Int4, Int8, Text, Timestamptz};

use crate::{Body, Column, Object, Relation, Status};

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
}

impl SystemTable {
    /// Every system table.
    pub const ALL: [SystemTable; 6] =
        [Self::Sources, Self::Partitions, Self::Views, Self::Sinks, Self::Errors, Self::Jobs];

    /// The system table with this id.
    pub fn from_id(id: ObjectId) -> Option<SystemTable> {
        Self::ALL.into_iter().find(|&table| table as u32 == id.0)
    }

    fn shape(self) -> (&'static str, &'static [(&'static str, DataType)]) {
        match self {
            Self::Sources => ("sources", &SOURCES),
            Self::Partitions => ("partitions", &PARTITIONS),
            Self::Views => ("views", &VIEWS),
            Self::Sinks => ("sinks", &SINKS),
            Self::Errors => ("errors", &ERRORS),
            Self::Jobs => ("jobs", &JOBS),
        }
    }

    pub(crate) fn object(self) -> Object {
        let (name, columns) = self.shape();
        let columns = columns.iter().map(|(name, data_type)| Column {
            name: (*name).to_owned(),
            data_type: data_type.clone(),
            hidden: false,
            not_null: false,
        });
        Object {
            id: ObjectId(self as u32),
            schema: SYSTEM_SCHEMA.to_owned(),
            name: name.to_owned(),
            definition: String::new(),
            status: Status::Ready,
            internal: false,
            relation: Relation { columns: columns.collect(), key: Vec::new(), append_only: false },
            body: Body::System,
        }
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
