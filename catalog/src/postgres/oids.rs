//! How PostgreSQL's catalogs number and classify things.
//!
//! An object's OID is its id. What is only a part of an object, such as a primary key's index,
//! takes an OID that is computed from that id, so it is the same in every session and after a
//! restart, and nothing is stored for it. All stay below 2^31, as some clients read them as signed.

use crate::{Body, Kind, Object, ObjectId, Relation};

/// The schema `pg_catalog`.
pub const PG_CATALOG: ObjectId = ObjectId(11);
/// The schema `information_schema`.
pub const INFORMATION_SCHEMA: ObjectId = ObjectId(13_000);
/// The schema `rw_catalog`.
pub const RW_CATALOG: ObjectId = ObjectId(14_000);

/// `pg_type`, as `classoid` and `classid` name it.
pub const PG_TYPE: u32 = 1247;
/// `pg_proc`.
pub const PG_PROC: u32 = 1255;
/// `pg_class`.
pub const PG_CLASS: u32 = 1259;
/// `pg_authid`.
pub const PG_AUTHID: u32 = 1260;
/// `pg_database`.
pub const PG_DATABASE: u32 = 1262;
/// `pg_attrdef`.
pub const PG_ATTRDEF: u32 = 2604;
/// `pg_constraint`.
pub const PG_CONSTRAINT: u32 = 2606;
/// `pg_namespace`.
pub const PG_NAMESPACE: u32 = 2615;
/// `pg_rewrite`.
pub const PG_REWRITE: u32 = 2618;

const ID_BITS: u32 = 27;
const COLUMN_BITS: u32 = 11;
const FIRST_DEFAULT: u32 = 1 << 30;

/// Something that PostgreSQL gives an OID, and that here is a part of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The index of a table's primary key, in `pg_class` and `pg_index`.
    KeyIndex = 1,
    /// A table's primary key, in `pg_constraint`.
    KeyConstraint,
    /// The query of a view or a materialized view, in `pg_rewrite`.
    Rule,
}

impl Part {
    /// The OID of this part of an object.
    pub fn oid(self, of: ObjectId) -> u32 {
        (self as u32) << ID_BITS | of.0
    }

    /// The part that has this OID, and whose it is. The caller checks that the object has it.
    pub fn from_oid(oid: u32) -> Option<(Part, ObjectId)> {
        let all = [Part::KeyIndex, Part::KeyConstraint, Part::Rule];
        let part = all.into_iter().find(|&part| part as u32 == oid >> ID_BITS)?;
        Some((part, ObjectId(oid % (1 << ID_BITS))))
    }
}

/// The OID of a column's default in `pg_attrdef`. No function takes one.
pub fn default_oid(table: ObjectId, attnum: i16) -> u32 {
    FIRST_DEFAULT + (table.0 << COLUMN_BITS | attnum as u32) % FIRST_DEFAULT
}

/// The `relkind` of an object, if it is in `pg_class`. A source is a foreign table: its rows are
/// kept elsewhere.
pub fn relkind(object: &Object) -> Option<char> {
    match object.kind() {
        _ if object.body == Body::System && object.id.0 >= 12_000 => Some('v'),
        Kind::Table => Some('r'),
        Kind::Source => Some('f'),
        Kind::View => Some('v'),
        Kind::MaterializedView => Some('m'),
        Kind::Index => Some('i'),
        _ => None,
    }
}

/// The positions of the columns of a table's or a source's declared primary key, if it has one.
pub fn primary_key(object: &Object) -> Option<&[usize]> {
    let relation = &object.relation;
    let is_declared = matches!(object.body, Body::Table(_) | Body::Source(_))
        && !relation.key.is_empty()
        && relation.row_id().is_none();
    is_declared.then_some(&relation.key)
}

/// The `attnum` and the position of each column in `pg_attribute`. A dropped column keeps its
/// number, and a hidden one has none.
pub fn attnums(relation: &Relation) -> impl Iterator<Item = (i16, usize)> {
    let columns = relation.columns.iter().enumerate();
    let numbered = columns.filter(|(_, column)| !column.hidden || column.is_dropped());
    (1..=i16::MAX).zip(numbered.map(|(position, _)| position))
}

/// The `attnum` of the column at a position; 0 for a hidden one.
pub fn attnum(relation: &Relation, position: usize) -> i16 {
    attnums(relation).find(|&(_, at)| at == position).map_or(0, |(number, _)| number)
}
