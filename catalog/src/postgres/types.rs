//! What `pg_type` says of each type: ours, and the pseudo-types that signatures mention.

use std::sync::LazyLock;

use freshet_types::{DataType, Modifier};

use crate::Column;

/// The OID and the name of a function; 0 and `-` for none.
pub type Routine = (u32, &'static str);

/// The input, output, receive and send functions of every array.
const ARRAY_ROUTINES: [Routine; 4] =
    [(750, "array_in"), (751, "array_out"), (2400, "array_recv"), (2401, "array_send")];
const ARRAY_CLASS: u32 = 10_000;

/// A row of `pg_type`.
#[derive(Clone, Debug)]
pub struct PgType {
    /// Its name, such as `int4` or `_int4`.
    pub name: String,
    /// Its OID.
    pub oid: u32,
    /// The OID of its arrays, or 0.
    pub array_oid: u32,
    /// The OID of its elements, or 0.
    pub element_oid: u32,
    /// Its size in bytes; negative if that varies.
    pub length: i16,
    /// `b` for a base type and `p` for a pseudo-type.
    pub kind: char,
    /// The letter of its category.
    pub category: char,
    /// Whether implicit casts within the category lead to it.
    pub is_preferred: bool,
    /// Its `typalign`.
    pub alignment: char,
    /// Its `typstorage`.
    pub storage: char,
    /// The OID of its collation, or 0.
    pub collation: u32,
    /// The OID of the operator class that orders it, or 0.
    pub class: u32,
    /// That class's family, if the class is this type's own, or 0.
    pub family: u32,
    /// Its input, output, receive and send functions.
    pub routines: [Routine; 4],
}

/// In the order of their OIDs.
static TYPES: LazyLock<Vec<PgType>> = LazyLock::new(|| {
    let lines = include_str!("declared/types.txt").lines();
    let mut all: Vec<_> = lines.map(|line| PgType::parse(line).expect("sixteen fields")).collect();
    let arrays: Vec<_> = all.iter().filter(|t| t.array_oid != 0).map(PgType::array).collect();
    all.extend(arrays);
    all.sort_by_key(|known| known.oid);
    all
});

/// Every type.
pub fn all() -> &'static [PgType] {
    &TYPES
}

/// The type with this OID.
pub fn by_oid(oid: u32) -> Option<&'static PgType> {
    TYPES.binary_search_by_key(&oid, |known| known.oid).ok().map(|position| &TYPES[position])
}

/// The type that `pg_type` calls so.
pub fn by_name(name: &str) -> Option<&'static PgType> {
    TYPES.iter().find(|known| known.name == name)
}

/// The type as which a column is described. One that PostgreSQL lacks is sent as text.
pub fn of(data_type: &DataType) -> &'static PgType {
    by_oid(data_type.oid()).or_else(|| by_name("text")).expect("text is listed")
}

/// A column's limit as `atttypmod` encodes it; -1 for none.
pub fn typmod(column: &Column) -> i32 {
    const HEADER_BYTES: i32 = 4;
    const ALL_FIELDS: i32 = 0x7fff << 16;
    match column.modifier {
        None => -1,
        Some(Modifier::Length(length)) => length as i32 + HEADER_BYTES,
        Some(Modifier::Numeric { precision, scale }) => {
            ((precision as i32) << 16 | scale & 0x7ff) + HEADER_BYTES
        }
        Some(Modifier::Precision(digits)) => match column.data_type.innermost() {
            DataType::Interval => ALL_FIELDS | i32::from(digits),
            _ => digits.into(),
        },
    }
}

impl PgType {
    /// Reads the fields in the order of the struct. A `*` after the category means preferred.
    fn parse(line: &'static str) -> Option<PgType> {
        let fields: [&str; 16] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let number = |at: usize| fields[at].parse::<u32>().ok();
        let letter = |at: usize| fields[at].chars().next();
        let routine = |at: usize| {
            let (oid, name) = fields[at].split_once(':')?;
            Some((oid.parse::<u32>().ok()?, name))
        };
        Some(PgType {
            name: fields[0].to_owned(),
            oid: number(1)?,
            array_oid: number(2)?,
            element_oid: number(3)?,
            length: fields[4].parse().ok()?,
            kind: letter(5)?,
            category: letter(6)?,
            is_preferred: fields[6].ends_with('*'),
            alignment: letter(7)?,
            storage: letter(8)?,
            collation: number(9)?,
            class: number(10)?,
            family: number(11)?,
            routines: [routine(12)?, routine(13)?, routine(14)?, routine(15)?],
        })
    }

    fn array(&self) -> PgType {
        let is_record = self.name == "record";
        PgType {
            name: format!("_{}", self.name),
            oid: self.array_oid,
            array_oid: 0,
            element_oid: self.oid,
            length: -1,
            kind: if is_record { 'p' } else { 'b' },
            category: if is_record { 'P' } else { 'A' },
            is_preferred: false,
            alignment: if self.alignment == 'd' { 'd' } else { 'i' },
            storage: 'x',
            collation: self.collation,
            class: ARRAY_CLASS,
            family: 0,
            routines: ARRAY_ROUTINES,
        }
    }

    /// Whether PostgreSQL passes it by value.
    pub fn is_by_value(&self) -> bool {
        (1..=8).contains(&self.length)
    }
}
