//! The names and columns of the system tables. The database makes their rows.

mod monitoring;

use freshet_plan::ObjectId;

use crate::{
    Body, Column, DEFAULT_DATABASE, DEFAULT_SCHEMA, Object, Relation, UNASSIGNED, postgres,
};

/// The schema of the system tables.
pub const SYSTEM_SCHEMA: &str = "freshet";

/// A table that describes the running system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemTable {
    /// Sources, and tables with a connector.
    Sources,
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
    /// Everything that rows flow through, with how many do.
    Objects,
    /// Which of those feeds which.
    Dependencies,
    /// Their last few minutes.
    History,
    /// The operators of views and sinks.
    Operators,
    /// How long commits and statements take.
    Latencies,
    /// How the server's memory is used.
    Memory,
    /// The nodes of the cluster.
    Nodes,
    /// The built-in functions, operators and casts.
    Functions,
    /// The rows that the statement itself is writing, which only its own plans read. It has no
    /// name, and its columns are the plan's to choose.
    Written,
    /// A relation of `pg_catalog`, `information_schema` or `rw_catalog`.
    Postgres(ObjectId),
}

/// The tables of [`SYSTEM_SCHEMA`], and the schemas that always exist.
pub(crate) fn objects() -> impl Iterator<Item = Object> {
    let schema = |id, database, name| Object {
        id,
        database,
        ..Object::new("", name, Relation::default(), Body::Schema)
    };
    let shared = postgres::SCHEMAS.into_iter().chain([(ObjectId(1000), SYSTEM_SCHEMA)]);
    let schemas = shared.map(move |(id, name)| schema(id, UNASSIGNED, name));
    let public = schema(ObjectId(2200), DEFAULT_DATABASE, DEFAULT_SCHEMA);
    let tables = SystemTable::OWN.into_iter().filter_map(|(table, _)| table.object());
    tables.chain(schemas).chain([public])
}

impl SystemTable {
    /// Stored views name a table by its id, which so never changes. 25 to 99 are free.
    const OWN: [(SystemTable, u32); 15] = [
        (Self::Sources, 1),
        (Self::Partitions, 2),
        (Self::Views, 3),
        (Self::Sinks, 4),
        (Self::Errors, 5),
        (Self::Jobs, 6),
        (Self::Functions, 7),
        (Self::Written, 8),
        (Self::Memory, 9),
        (Self::Nodes, 19),
        (Self::Objects, 20),
        (Self::Dependencies, 21),
        (Self::History, 22),
        (Self::Operators, 23),
        (Self::Latencies, 24),
    ];

    /// The system table with this id.
    pub fn from_id(id: ObjectId) -> Option<SystemTable> {
        let own = Self::OWN.into_iter().find_map(|(table, own)| (own == id.0).then_some(table));
        own.or_else(|| postgres::relation(id).map(|_| Self::Postgres(id)))
    }

    /// Its id.
    pub fn id(self) -> ObjectId {
        if let Self::Postgres(id) = self {
            return id;
        }
        let own = Self::OWN.into_iter().find(|&(table, _)| table == self);
        ObjectId(own.expect("every other table is listed").1)
    }

    fn object(self) -> Option<Object> {
        let (name, columns): (_, &[_]) = match self {
            Self::Sources => ("sources", monitoring::SOURCES),
            Self::Partitions => ("partitions", monitoring::PARTITIONS),
            Self::Views => ("views", monitoring::VIEWS),
            Self::Sinks => ("sinks", monitoring::SINKS),
            Self::Errors => ("errors", monitoring::ERRORS),
            Self::Jobs => ("jobs", monitoring::JOBS),
            Self::Objects => ("objects", monitoring::OBJECTS),
            Self::Dependencies => ("dependencies", monitoring::DEPENDENCIES),
            Self::History => ("history", monitoring::HISTORY),
            Self::Operators => ("operators", &*monitoring::OPERATORS),
            Self::Latencies => ("latencies", monitoring::LATENCIES),
            Self::Memory => ("memory", monitoring::MEMORY),
            Self::Nodes => ("nodes", monitoring::NODES),
            Self::Functions => ("functions", monitoring::FUNCTIONS),
            Self::Written | Self::Postgres(_) => return None,
        };
        let columns = columns.iter().map(|(name, data_type)| Column::new(*name, data_type.clone()));
        let relation = Relation { columns: columns.collect(), ..Relation::default() };
        let object = Object::new(SYSTEM_SCHEMA, name, relation.keyed_by_row_id(), Body::System);
        Some(Object { id: self.id(), ..object })
    }
}
