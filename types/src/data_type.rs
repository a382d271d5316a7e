//! The SQL types, with PostgreSQL's names and identifiers.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, error};

/// How deeply arrays and structs may nest. Values nest no deeper than their types, so this also
/// bounds every recursion over a value.
const MAX_DEPTH: usize = 32;
/// The most types within one type. They are shared, so a short query could describe billions.
const MAX_PARTS: usize = 10_000;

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
    /// This and those that follow are the types that the catalogs are made of.
    Oid,
    Xid,
    Name,
    /// `"char"`: one byte.
    InternalChar,
    /// An OID that prints as the name of its object.
    Reg(Reg),
    /// A list whose first element is number 0, held as its text.
    Int2Vector,
    OidVector,
    /// `pg_node_tree`, which holds the text of an expression.
    NodeTree,
    AclItem,
    Void,
}

/// What the OIDs of a `reg*` type identify.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants are PostgreSQL's type names")]
pub enum Reg {
    Class,
    Type,
    Proc,
    Procedure,
    Namespace,
    Role,
}

/// The OIDs of a type and of its arrays, the name of the latter in `pg_type`, the type's name in
/// SQL, and its size in bytes.
struct Entry([u32; 2], &'static str, &'static str, i16);

/// In place of the OID of an array type that PostgreSQL lacks.
const NO_ARRAY: u32 = 0;

static RECORD: Entry = Entry([2249, 2287], "_record", "record", -1);

static TYPES: [(DataType, Entry); 35] = [
    (DataType::Bool, Entry([16, 1000], "_bool", "boolean", 1)),
    (DataType::Int2, Entry([21, 1005], "_int2", "smallint", 2)),
    (DataType::Int4, Entry([23, 1007], "_int4", "integer", 4)),
    (DataType::Int8, Entry([20, 1016], "_int8", "bigint", 8)),
    (DataType::Float4, Entry([700, 1021], "_float4", "real", 4)),
    (DataType::Float8, Entry([701, 1022], "_float8", "double precision", 8)),
    (DataType::Numeric, Entry([1700, 1231], "_numeric", "numeric", -1)),
    (DataType::Text, Entry([25, 1009], "_text", "text", -1)),
    (DataType::Varchar, Entry([1043, 1015], "_varchar", "character varying", -1)),
    (DataType::Bytea, Entry([17, 1001], "_bytea", "bytea", -1)),
    (DataType::Date, Entry([1082, 1182], "_date", "date", 4)),
    (DataType::Time, Entry([1083, 1183], "_time", "time without time zone", 8)),
    (DataType::Timestamp, Entry([1114, 1115], "_timestamp", "timestamp without time zone", 8)),
    (DataType::Timestamptz, Entry([1184, 1185], "_timestamptz", "timestamp with time zone", 8)),
    (DataType::Interval, Entry([1186, 1187], "_interval", "interval", 16)),
    (DataType::Uuid, Entry([2950, 2951], "_uuid", "uuid", 16)),
    (DataType::Jsonb, Entry([3802, 3807], "_jsonb", "jsonb", -1)),
    (DataType::Char, Entry([1042, 1014], "_bpchar", "character", -1)),
    (DataType::Json, Entry([114, 199], "_json", "json", -1)),
    (DataType::JsonPath, Entry([4072, 4073], "_jsonpath", "jsonpath", -1)),
    (DataType::Oid, Entry([26, 1028], "_oid", "oid", 4)),
    (DataType::Xid, Entry([28, 1011], "_xid", "xid", 4)),
    (DataType::Name, Entry([19, 1003], "_name", "name", 64)),
    (DataType::InternalChar, Entry([18, 1002], "_char", "\"char\"", 1)),
    (DataType::Reg(Reg::Class), Entry([2205, 2210], "_regclass", "regclass", 4)),
    (DataType::Reg(Reg::Type), Entry([2206, 2211], "_regtype", "regtype", 4)),
    (DataType::Reg(Reg::Proc), Entry([24, 1008], "_regproc", "regproc", 4)),
    (DataType::Reg(Reg::Procedure), Entry([2202, 2207], "_regprocedure", "regprocedure", 4)),
    (DataType::Reg(Reg::Namespace), Entry([4089, 4090], "_regnamespace", "regnamespace", 4)),
    (DataType::Reg(Reg::Role), Entry([4096, 4097], "_regrole", "regrole", 4)),
    (DataType::Int2Vector, Entry([22, 1006], "_int2vector", "int2vector", -1)),
    (DataType::OidVector, Entry([30, 1013], "_oidvector", "oidvector", -1)),
    (DataType::NodeTree, Entry([194, NO_ARRAY], "_pg_node_tree", "pg_node_tree", -1)),
    (DataType::AclItem, Entry([1033, 1034], "_aclitem", "aclitem", 16)),
    (DataType::Void, Entry([2278, NO_ARRAY], "_void", "void", 4)),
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

    /// The type of the elements, if this is `int2vector` or `oidvector`.
    pub fn vector_element(&self) -> Option<&'static DataType> {
        match self {
            DataType::Int2Vector => Some(&DataType::Int2),
            DataType::OidVector => Some(&DataType::Oid),
            _ => None,
        }
    }

    /// Whether it is a `reg*` type or has one within.
    pub fn has_reg(&self) -> bool {
        self.find(&|part| matches!(part, DataType::Reg(_))).is_some()
    }

    /// What is within all the dimensions of an array. Any other type is its own.
    pub fn innermost(&self) -> &DataType {
        self.element().map_or(self, DataType::innermost)
    }

    /// How many pairs of brackets follow the type's name.
    pub fn dimensions(&self) -> usize {
        self.element().map_or(0, |element| 1 + element.dimensions())
    }

    /// This type with so many more pairs of brackets.
    pub fn nested(self, dimensions: usize) -> DataType {
        (0..dimensions).fold(self, |inner, _| DataType::array(inner))
    }

    /// The first that satisfies `predicate` among this type and those within it.
    pub fn find(&self, predicate: &impl Fn(&DataType) -> bool) -> Option<&DataType> {
        if predicate(self) {
            Some(self)
        } else {
            self.parts().find_map(|part| part.find(predicate))
        }
    }

    /// Whether this is `other` or has it within.
    pub fn contains(&self, other: &DataType) -> bool {
        self.find(&|part| part == other).is_some()
    }

    /// Whether SQL gives its values an equality and an order.
    pub fn is_comparable(&self) -> bool {
        !self.contains(&DataType::Json) && !self.contains(&DataType::JsonPath)
    }

    /// Refuses a type that is too deep or too wide, and an array of what has none. Whoever builds
    /// one from users' input calls it.
    pub fn check_size(&self) -> Result<()> {
        fn fits(data_type: &DataType, depth: usize, parts: &mut usize) -> bool {
            *parts += 1;
            depth <= MAX_DEPTH
                && *parts <= MAX_PARTS
                && data_type.parts().all(|part| fits(part, depth + 1, parts))
        }
        if fits(self, 0, &mut 0) {
            return match self.oid() {
                NO_ARRAY => Err(error!(
                    UndefinedObject,
                    "could not find array type for data type {}",
                    self.innermost()
                )),
                _ => Ok(()),
            };
        }
        Err(error!(ProgramLimitExceeded, "type is too complex").with_detail(format!(
            "Arrays and structs may nest {MAX_DEPTH} deep and have {MAX_PARTS} parts in all."
        )))
    }

    fn parts(&self) -> impl Iterator<Item = &DataType> {
        let fields = self.fields().unwrap_or_default().iter().map(|field| &field.data_type);
        self.element().into_iter().chain(fields)
    }

    /// The scalar type, or the array of one dimension, that PostgreSQL knows by this OID.
    pub fn from_oid(oid: u32) -> Option<DataType> {
        let (scalar, _) =
            TYPES.iter().find(|(_, entry)| oid != NO_ARRAY && entry.0.contains(&oid))?;
        Some(if scalar.oid() == oid { scalar.clone() } else { DataType::array(scalar.clone()) })
    }

    /// PostgreSQL's OID for the type. Every struct is a `record`, and an array's OID does not tell
    /// its dimensions.
    pub fn oid(&self) -> u32 {
        self.entry().0[usize::from(self.element().is_some())]
    }

    /// The name in `pg_type`, such as `int4`, or `_int4` for an array.
    pub fn short_name(&self) -> &'static str {
        &self.entry().1[usize::from(self.element().is_none())..]
    }

    /// The type as it can be written most briefly, such as `int4[]`.
    pub fn brief(&self) -> impl fmt::Display {
        Spelled(self, |scalar| match scalar {
            // Without its quotes it would be `char(1)`.
            DataType::InternalChar => scalar.entry().2,
            _ => scalar.short_name(),
        })
    }

    /// The size that a row description reports: -1 for a type of variable length.
    pub fn size(&self) -> i16 {
        if self.element().is_some() { -1 } else { self.entry().3 }
    }

    fn entry(&self) -> &'static Entry {
        let innermost = self.innermost();
        TYPES.iter().find(|(scalar, _)| scalar == innermost).map_or(&RECORD, |(_, entry)| entry)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Spelled(self, |scalar| scalar.entry().2).fmt(f)
    }
}

/// A type, with a way to name the scalars in it.
struct Spelled<'t>(&'t DataType, fn(&DataType) -> &'static str);

impl fmt::Display for Spelled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            DataType::Array(element) => write!(f, "{}[]", Spelled(element, self.1)),
            DataType::Struct(fields) => {
                f.write_str("struct<")?;
                for (position, Field { name, data_type }) in fields.iter().enumerate() {
                    let separator = if position == 0 { "" } else { ", " };
                    let name = crate::text::quote_identifier(name);
                    write!(f, "{separator}{name} {}", Spelled(data_type, self.1))?;
                }
                f.write_str(">")
            }
            scalar => f.write_str(self.1(scalar)),
        }
    }
}

/// The refusal of an array that does not start at 1.
pub fn other_lower_bound() -> Error {
    Error::unsupported("an array with a lower bound other than 1")
        .with_hint("Leave the bounds out, and count from 1.")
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
