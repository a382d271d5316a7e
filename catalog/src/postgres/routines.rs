//! The built-in functions, operators and casts, numbered as `pg_proc` and its kin list them.
//!
//! They come from the tables that resolve calls, so the lists say what really exists. Their OIDs
//! are not PostgreSQL's, and may change with a release.

use std::sync::LazyLock;

use freshet_expr::{AggregateFunction, Signature, SignatureKind, signatures};

use super::types;

const FIRST_OID: u32 = 7_000;
const RECORD: u32 = 2249;
const CSTRING: u32 = 2275;
const INTERNAL: u32 = 2281;
const ANY_ARRAY: u32 = 2277;
const BYTEA: u32 = 17;

/// The name, parameters and result of each window function that is no aggregate.
pub const WINDOW_FUNCTIONS: [(&str, &str, &str); 15] = [
    ("cume_dist", "", "float8"),
    ("dense_rank", "", "int8"),
    ("first_value", "anyelement", "anyelement"),
    ("lag", "anyelement", "anyelement"),
    ("lag", "anyelement, int4", "anyelement"),
    ("lag", "anycompatible, int4, anycompatible", "anycompatible"),
    ("last_value", "anyelement", "anyelement"),
    ("lead", "anyelement", "anyelement"),
    ("lead", "anyelement, int4", "anyelement"),
    ("lead", "anycompatible, int4, anycompatible", "anycompatible"),
    ("nth_value", "anyelement, int4", "anyelement"),
    ("ntile", "int4", "int4"),
    ("percent_rank", "", "float8"),
    ("rank", "", "int8"),
    ("row_number", "", "int8"),
];

/// One overload of a built-in function.
#[derive(Clone, Debug)]
pub struct BuiltIn {
    /// Its OID.
    pub oid: u32,
    /// Its name.
    pub name: String,
    /// Its `prokind`: `f` for a function, `a` for an aggregate, `w` for a window function.
    pub kind: char,
    /// The OIDs of its parameters' types.
    pub parameters: Vec<u32>,
    /// The OID of its result's type.
    pub result: u32,
    /// Whether it returns rows.
    pub returns_set: bool,
    /// Whether its last parameter may be repeated.
    pub is_variadic: bool,
    /// Whether the same arguments may give different results.
    pub is_volatile: bool,
}

/// In the order of their OIDs.
static BUILT_INS: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
    let mut all: Vec<BuiltIn> = signatures().iter().filter_map(BuiltIn::function).collect();
    for (name, parameters, result) in AggregateFunction::overloads() {
        all.push(BuiltIn::new(name, 'a', parameters.iter().map(String::as_str), &result));
    }
    for (name, parameters, result) in WINDOW_FUNCTIONS {
        all.push(BuiltIn::new(name, 'w', parameters.split_terminator(", "), result));
    }
    all.sort_by(|a, b| (&a.name, &a.parameters).cmp(&(&b.name, &b.parameters)));
    all.dedup_by(|a, b| (&a.name, &a.parameters) == (&b.name, &b.parameters));
    all.iter_mut().zip(FIRST_OID..).for_each(|(function, oid)| function.oid = oid);
    all.extend(types::all().iter().flat_map(conversions));
    all.sort_by_key(|function| function.oid);
    all.dedup_by_key(|function| function.oid);
    all
});

/// Every overload of every built-in function.
pub fn built_ins() -> &'static [BuiltIn] {
    &BUILT_INS
}

/// The one with this OID.
pub fn built_in(oid: u32) -> Option<&'static BuiltIn> {
    let position = BUILT_INS.binary_search_by_key(&oid, |function| function.oid).ok()?;
    Some(&BUILT_INS[position])
}

/// The OID of a type as a [`Signature`] writes it. Several columns make a record.
pub fn type_oid(written: &str) -> u32 {
    let written = written.trim_end_matches("...");
    let scalar = written.trim_end_matches("[]");
    let known = types::by_name(scalar.trim_matches('"')).or_else(|| types::by_oid(RECORD));
    known.map_or(RECORD, |known| if scalar == written { known.oid } else { known.array_oid })
}

/// The functions that `pg_type` names for a type. Drivers join on them to learn what it is.
fn conversions(of: &types::PgType) -> impl Iterator<Item = BuiltIn> {
    let own = if of.name.starts_with('_') { ANY_ARRAY } else { of.oid };
    let shapes = [(CSTRING, own), (own, CSTRING), (INTERNAL, own), (own, BYTEA)];
    let named = of.routines.into_iter().zip(shapes).filter(|((oid, _), _)| *oid != 0);
    named.map(|((oid, name), (parameter, result))| BuiltIn {
        oid,
        parameters: vec![parameter],
        result,
        ..BuiltIn::new(name, 'f', std::iter::empty(), "void")
    })
}

impl BuiltIn {
    fn new<'p>(
        name: &str,
        kind: char,
        parameters: impl Iterator<Item = &'p str>,
        result: &str,
    ) -> BuiltIn {
        BuiltIn {
            oid: 0,
            name: name.to_owned(),
            kind,
            parameters: parameters.map(type_oid).collect(),
            result: type_oid(result),
            returns_set: false,
            is_variadic: false,
            is_volatile: false,
        }
    }

    fn function(signature: &Signature) -> Option<BuiltIn> {
        let Signature { kind, name, parameters, result, volatile, .. } = signature;
        matches!(kind, SignatureKind::Function | SignatureKind::SetFunction).then(|| BuiltIn {
            returns_set: *kind == SignatureKind::SetFunction,
            is_variadic: parameters.last().is_some_and(|last| last.ends_with("...")),
            is_volatile: *volatile,
            ..BuiltIn::new(name, 'f', parameters.iter().map(String::as_str), result)
        })
    }
}
