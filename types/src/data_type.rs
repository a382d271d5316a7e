//! The SQL types, with PostgreSQL's names and identifiers.

use std::fmt;
use std::sync::Arc;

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
    /// `char(n)`, whose trailing spaces do not count.
    Char,
    Json,
    JsonPath,
    /// A list of any length, whose first element is number 1.
    Array(Arc<DataType>),
    Struct(Arc<[Field]>),
}

/// Each type with its OID, its name in `pg_type`, its name in SQL and its size in bytes.
static TYPES: [(DataType, u32, &str, &str, i16); 20] = [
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
    (DataType::Char, 1042, "bpchar", "character", -1),
    (DataType::Json, 114, "json", "json", -1),
    (DataType::JsonPath, 4072, "jsonpath", "jsonpath", -1),
];

impl DataType {
    /// The type of arrays of `element`.
    pub fn array(element: DataType) -> DataType {
        DataType::Array(Arc::new(element))
    }

    /// The type of structs with these fields.
    pub fn structure(fields: Vec<Field>) -> DataType {
        DataType::Struct(fields.into())
    }

    /// The type of the elements, if this is an array.
    pub fn element(&self) -> Option<&DataType> {
        if let DataType::Array(element) = self { Some(element) } else { None }
    }

    /// The fields, if this is a struct.
    pub fn fields(&self) -> Option<&[Field]> {
        if let DataType::Struct(fields) = self { Some(fields) } else { None }
    }

    /// Every type that holds no other.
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
        static RECORD: (DataType, u32, &str, &str, i16) =
            (DataType::Text, 2249, "record", "record", -1);
        TYPES.iter().find(|entry| entry.0 == *self).unwrap_or(&RECORD)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.entry().3)
    }
}

/// What stands in parentheses after a type's name. It bounds the values stored in a column or
/// given by a cast, and is no part of their type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Modifier {
    /// The characters of a `varchar(n)` or `char(n)`.
    Length(u32),
    /// That of `numeric(p, s)`.
    Numeric {
        /// The most digits in all.
        precision: u32,
        /// The digits after the point.
        scale: i32,
    },
    /// The digits in a fraction of a second.
    Precision(u8),
}

/// A named, typed column.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
