//! The catalogs whose rows no statement changes: types, operators, casts and their like.

use freshet_expr::{Coercion, SignatureKind, signatures};

use super::oids::PG_CATALOG;
use super::routines::{built_ins, type_oid};
use super::{Reader, Rows, types};
use crate::{ROOT, add};

pub(super) const HEAP: u32 = 2;
pub(super) const BTREE: u32 = 403;
pub(super) const UTF8: i32 = 6;
pub(super) const DEFAULT_TABLESPACE: u32 = 1663;
pub(super) const INTERNAL_LANGUAGE: u32 = 12;
pub(super) const SQL_LANGUAGE: u32 = 14;

/// The OID, name and provider of each collation that COLLATE accepts.
pub(super) const COLLATIONS: [(u32, &str, char); 4] =
    [(100, "default", 'd'), (950, "C", 'c'), (951, "POSIX", 'c'), (962, "ucs_basic", 'b')];

pub(super) fn pg_type(_: Reader, rows: &mut Rows) {
    for known in types::all() {
        let [input, output, receive, send] = known.routines;
        add!(rows;
            oid: known.oid,
            typname: &known.name,
            typnamespace: PG_CATALOG,
            typowner: ROOT,
            typlen: known.length,
            typbyval: known.is_by_value(),
            typtype: known.kind,
            typcategory: known.category,
            typispreferred: known.is_preferred,
            typisdefined: true,
            typdelim: ',',
            typelem: known.element_oid,
            typarray: known.array_oid,
            typinput: input,
            typoutput: output,
            typreceive: receive,
            typsend: send,
            typalign: known.alignment,
            typstorage: known.storage,
            typtypmod: -1,
            typcollation: known.collation,
        );
    }
}

pub(super) fn pg_opclass(_: Reader, rows: &mut Rows) {
    for known in types::all().iter().filter(|known| known.family != 0) {
        add!(rows;
            oid: known.class,
            opcmethod: BTREE,
            opcname: format!("{}_ops", known.name.trim_start_matches("any")),
            opcnamespace: PG_CATALOG,
            opcowner: ROOT,
            opcfamily: known.family,
            opcintype: known.oid,
            opcdefault: true,
        );
    }
}

pub(super) fn pg_aggregate(_: Reader, rows: &mut Rows) {
    for function in built_ins().iter().filter(|function| function.kind == 'a') {
        add!(rows;
            aggfnoid: (function.oid, function.name.as_str()),
            aggkind: 'n',
            aggfinalmodify: 'r',
            aggmfinalmodify: 'r',
            aggtranstype: type_oid("internal"),
        );
    }
}

pub(super) fn pg_operator(_: Reader, rows: &mut Rows) {
    let operators = signatures().into_iter().filter(|one| one.kind == SignatureKind::Operator);
    for (operator, oid) in operators.zip(1..) {
        let mut operands = operator.parameters.iter().rev().map(|operand| type_oid(operand));
        let (right, left) = (operands.next(), operands.next());
        add!(rows;
            oid: oid,
            oprname: &operator.name,
            oprnamespace: PG_CATALOG,
            oprowner: ROOT,
            oprkind: if left.is_some() { 'b' } else { 'l' },
            oprleft: left.unwrap_or(0),
            oprright: right.unwrap_or(0),
            oprresult: type_oid(&operator.result),
        );
    }
}

pub(super) fn pg_cast(_: Reader, rows: &mut Rows) {
    let casts = signatures().into_iter().filter_map(|one| match one.kind {
        SignatureKind::Cast(Coercion::Implicit) => Some((one, 'i')),
        SignatureKind::Cast(Coercion::Assignment) => Some((one, 'a')),
        SignatureKind::Cast(Coercion::Explicit) => Some((one, 'e')),
        _ => None,
    });
    for ((cast, context), oid) in casts.zip(1..) {
        add!(rows;
            oid: oid,
            castsource: type_oid(&cast.parameters[0]),
            casttarget: type_oid(&cast.result),
            castcontext: context,
            castmethod: 'i',
        );
    }
}

/// Tools expect these names for the one way of storing a table and the one kind of index.
pub(super) fn pg_am(_: Reader, rows: &mut Rows) {
    add!(rows; oid: HEAP, amname: "heap", amtype: 't');
    add!(rows; oid: BTREE, amname: "btree", amtype: 'i');
}

pub(super) fn pg_collation(_: Reader, rows: &mut Rows) {
    for (oid, name, provider) in COLLATIONS {
        let locale = (provider == 'c').then_some(name);
        add!(rows;
            oid: oid,
            collname: name,
            collnamespace: PG_CATALOG,
            collowner: ROOT,
            collprovider: provider,
            collisdeterministic: true,
            collencoding: if provider == 'b' { UTF8 } else { -1 },
            collcollate: locale,
            collctype: locale,
            colllocale: (provider == 'b').then_some("C"),
        );
    }
}

pub(super) fn pg_language(_: Reader, rows: &mut Rows) {
    add!(rows; oid: INTERNAL_LANGUAGE, lanname: "internal", lanowner: ROOT);
    add!(rows; oid: SQL_LANGUAGE, lanname: "sql", lanowner: ROOT, lanpltrusted: true);
}

pub(super) fn pg_tablespace(_: Reader, rows: &mut Rows) {
    add!(rows; oid: DEFAULT_TABLESPACE, spcname: "pg_default", spcowner: ROOT);
}
