//! The SQL types, with PostgreSQL's names and identifiers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A SQL type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants are PostgreSQL's type names")]
pub enum DataType {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric,
    Text,
    Varchar,
    Bytea,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Uuid,
    Jsonb,
}

/// Each type with its OID, its name in `pg_type`, its name in SQL and its size in bytes.
static TYPES: [(DataType, u32, &str, &str, i16); 17] = [
    (DataType::Bool, 16, "bool", "boolean", 1),
    (DataType::Int2, 21, "int2", "smallint", 2),
    (DataType::Int4, 23, "int4", "integer", 4),
    (DataType::Int8, 20, "int8", "bigint", 8),
    (DataType::Float4, 700, "float4", "real", 4),
    (DataType::Float8, 701, "float8", "double precision", 8),
    (DataType::Numeric, 1700, "numeric", "numeric", -1),
    (DataType::Text, 25, "text", "text", -1),
    (DataType::Varchar, 1043, "varchar", "character varying", -1),
    (DataType::Bytea, 17, "bytea", "bytea", -1),
    (DataType::Date, 1082, "date", "date", 4),
    (DataType::Time, 1083, "time", "time without time zone", 8),
    (DataType::Timestamp, 1114, "timestamp", "timestamp without time zone", 8),
    (DataType::Timestamptz, 1184, "timestamptz", "timestamp with time zone", 8),
    (DataType::Interval, 1186, "interval", "interval", 16),
    (DataType::Uuid, 2950, "uuid", "uuid", 16),
    (DataType::Jsonb, 3802, "jsonb", "jsonb", -1),
];

impl DataType {
    /// Every type.
    pub fn all() -> impl Iterator<Item = &'static DataType> {
        TYPES.iter().map(|entry| &entry.0)
    }

    /// The type that PostgreSQL knows by this OID.
    pub fn from_oid(oid: u32) -> Option<DataType> {
        DataType::all().find(|data_type| data_type.oid() == oid).cloned()
    }

    /// PostgreSQL's OID for the type.
    pub fn oid(&self) -> u32 {
        self.entry().1
    }

    /// The name in `pg_type`, such as `int4`.
    pub fn short_name(&self) -> &'static str {
        self.entry().2
    }

    /// The size that a row description reports: -1 for a type of variable length.
    pub fn size(&self) -> i16 {
        self.entry().4
    }

    fn entry(&self) -> &'static (DataType, u32, &'static str, &'static str, i16) {
        TYPES.iter().find(|entry| entry.0 == *self).expect("the table lists every type")
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.entry().3)
    }
}

/// A named, typed column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// The column's name.
    pub name: String,
    /// The column's type.
    pub data_type: DataType,
}

impl Field {
    /// A column of this name and type.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Field {
        Field { name: name.into(), data_type }
    }
}
