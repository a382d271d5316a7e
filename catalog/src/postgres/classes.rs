//! Relations, their columns, and the schemas that hold them.

use std::collections::BTreeSet;

use super::fixed::{BTREE, HEAP};
use super::oids::{self, PG_CLASS, PG_NAMESPACE, PG_PROC, Part};
use super::reader::columns;
use super::{Reader, Rows, Values, indexes, types};
use crate::{Body, Column, Object, ROOT, Status, add, describe, values};

const CONNECTOR_WRAPPER: u32 = 15_000;
/// The catalogs whose rows are the same in every database.
const SHARED: [&str; 5] =
    ["pg_auth_members", "pg_authid", "pg_database", "pg_shdescription", "pg_tablespace"];

pub(super) fn pg_namespace(reader: Reader, rows: &mut Rows) {
    for schema in reader.schemas() {
        let acl = reader.acl(schema);
        add!(rows; oid: schema.id, nspname: &schema.name, nspowner: schema.owner, nspacl: acl);
    }
}

pub(super) fn pg_class(reader: Reader, rows: &mut Rows) {
    for (object, kind) in reader.classes().filter(|&(_, kind)| kind != 'i') {
        let is_stored = matches!(kind, 'r' | 'm');
        add!(rows;
            oid: object.id,
            relname: &object.name,
            relnamespace: reader.namespace(object),
            relowner: object.owner,
            relam: if is_stored { HEAP } else { 0 },
            reltuples: -1,
            relhasindex: has_index(reader, object),
            relisshared: object.body == Body::System && SHARED.contains(&&*object.name),
            relpersistence: persistence(object),
            relkind: kind,
            relnatts: oids::attnums(&object.relation).count(),
            relhasrules: has_rule(object),
            relispopulated: object.status != Status::Backfilling,
            relreplident: if is_stored { 'd' } else { 'n' },
            relacl: reader.acl(object),
        );
    }
    for index in indexes::all(reader) {
        add!(rows;
            oid: index.oid,
            relname: &index.name,
            relnamespace: reader.namespace(index.on),
            relowner: index.on.owner,
            relam: BTREE,
            relpersistence: persistence(index.on),
            relkind: 'i',
            relnatts: index.columns.len(),
            relispopulated: true,
            relreplident: 'n',
        );
    }
}

fn persistence(object: &Object) -> char {
    if object.is_temporary() { 't' } else { 'p' }
}

fn has_index(reader: Reader, object: &Object) -> bool {
    oids::primary_key(object).is_some() || reader.catalog.indexes(object.id).next().is_some()
}

pub(super) fn has_rule(object: &Object) -> bool {
    object.body != Body::System && matches!(oids::relkind(object), Some('v' | 'm'))
}

pub(super) fn pg_attribute(reader: Reader, rows: &mut Rows) {
    for (object, _) in reader.classes().filter(|&(_, kind)| kind != 'i') {
        let first_added = object.relation.columns.len() - object.relation.added.len();
        for (number, position) in oids::attnums(&object.relation) {
            let column = &object.relation.columns[position];
            let mut values = attribute(object.id.0, number, column);
            values.extend(values![
                attnotnull: column.not_null,
                atthasdef: column.default.is_some() || column.generated.is_some(),
                atthasmissing: position >= first_added && column.default.is_some(),
                attgenerated: if column.generated.is_some() { "s" } else { "" },
            ]);
            if column.is_dropped() {
                let name = format!("........pg.dropped.{number}........");
                values.extend(values![attname: name, atttypid: 0, attisdropped: true]);
            }
            rows.add(values);
        }
    }
    for index in indexes::all(reader) {
        for (number, (_, column)) in (1..).zip(&index.columns) {
            let mut values = attribute(index.oid, number, column);
            if number as usize > index.keys {
                values.extend(values![attcollation: 0]);
            }
            rows.add(values);
        }
    }
}

fn attribute(relation: u32, number: i16, column: &Column) -> Values<'_> {
    let known = types::of(&column.data_type);
    Vec::from(values![
        attrelid: relation,
        attname: &column.name,
        atttypid: known.oid,
        attlen: known.length,
        attnum: number,
        attcacheoff: -1,
        atttypmod: types::typmod(column),
        attndims: column.data_type.dimensions(),
        attbyval: known.is_by_value(),
        attalign: known.alignment,
        attstorage: known.storage,
        attislocal: true,
        attcollation: known.collation,
    ])
}

pub(super) fn pg_attrdef(reader: Reader, rows: &mut Rows) {
    for (object, _) in reader.user_classes() {
        for (number, _, column) in columns(object) {
            if let Some(text) = describe::column_value(column, &object.relation) {
                let oid = oids::default_oid(object.id, number);
                add!(rows; oid: oid, adrelid: object.id, adnum: number, adbin: text);
            }
        }
    }
}

pub(super) fn pg_rewrite(reader: Reader, rows: &mut Rows) {
    for view in reader.objects().filter(|object| has_rule(object)) {
        add!(rows;
            oid: Part::Rule.oid(view.id),
            rulename: "_RETURN",
            ev_class: view.id,
            ev_type: '1',
            ev_enabled: 'O',
            is_instead: true,
            ev_qual: "<>",
            ev_action: reader.query(view).unwrap_or_default(),
        );
    }
}

pub(super) fn pg_description(reader: Reader, rows: &mut Rows) {
    for object in reader.objects() {
        let class = match object.body {
            Body::Schema => PG_NAMESPACE,
            Body::Function(_) => PG_PROC,
            _ if oids::relkind(object).is_some() => PG_CLASS,
            _ => continue,
        };
        let of_columns = columns(object).map(|(number, _, column)| (number, &column.comment));
        for (number, comment) in [(0, &object.comment)].into_iter().chain(of_columns) {
            if let Some(text) = comment {
                add!(rows; objoid: object.id, classoid: class, objsubid: number, description: text);
            }
        }
    }
}

pub(super) fn pg_tables(reader: Reader, rows: &mut Rows) {
    for (table, _) in reader.classes().filter(|&(_, kind)| kind == 'r') {
        add!(rows;
            schemaname: &table.schema,
            tablename: &table.name,
            tableowner: reader.role_name(table.owner),
            hasindexes: has_index(reader, table),
            hasrules: false,
            hastriggers: false,
            rowsecurity: false,
        );
    }
}

pub(super) fn pg_views(reader: Reader, rows: &mut Rows) {
    for (view, _) in reader.classes().filter(|&(_, kind)| kind == 'v') {
        add!(rows;
            schemaname: &view.schema,
            viewname: &view.name,
            viewowner: reader.role_name(view.owner),
            definition: reader.query(view),
        );
    }
}

pub(super) fn pg_matviews(reader: Reader, rows: &mut Rows) {
    for (view, _) in reader.user_classes().filter(|&(_, kind)| kind == 'm') {
        add!(rows;
            schemaname: &view.schema,
            matviewname: &view.name,
            matviewowner: reader.role_name(view.owner),
            hasindexes: has_index(reader, view),
            ispopulated: view.status != Status::Backfilling,
            definition: reader.query(view),
        );
    }
}

/// No use is counted, so the counters are NULL.
pub(super) fn statistics(reader: Reader, rows: &mut Rows) {
    for (table, _) in reader.user_classes().filter(|(_, kind)| matches!(kind, 'r' | 'm')) {
        add!(rows; relid: table.id, schemaname: &table.schema, relname: &table.name);
    }
}

/// Each source, and the name of its connector, which is listed as its foreign server.
pub(super) fn sources(reader: Reader<'_>) -> impl Iterator<Item = (&Object, &str)> {
    reader.objects().filter_map(|object| match &object.body {
        Body::Source(spec) => Some((object, spec.options.get("connector")?)),
        _ => None,
    })
}

fn servers(reader: Reader<'_>) -> Vec<(&str, u32)> {
    let names: BTreeSet<&str> = sources(reader).map(|(_, connector)| connector).collect();
    names.into_iter().zip(CONNECTOR_WRAPPER + 1..).collect()
}

pub(super) fn pg_foreign_data_wrapper(_: Reader, rows: &mut Rows) {
    add!(rows; oid: CONNECTOR_WRAPPER, fdwname: "connector", fdwowner: ROOT);
}

pub(super) fn pg_foreign_server(reader: Reader, rows: &mut Rows) {
    for (name, oid) in servers(reader) {
        add!(rows; oid: oid, srvname: name, srvowner: ROOT, srvfdw: CONNECTOR_WRAPPER);
    }
}

pub(super) fn pg_foreign_table(reader: Reader, rows: &mut Rows) {
    for (server, oid) in servers(reader) {
        for (source, _) in sources(reader).filter(|&(_, connector)| connector == server) {
            add!(rows; ftrelid: source.id, ftserver: oid);
        }
    }
}
