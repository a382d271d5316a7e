//! `rw_catalog`: the streaming objects, under the names that RisingWave's tools ask for.

use freshet_types::{ConnectorSpec, Options, jsonb};

use super::indexes::Index;
use super::{Reader, Rows, Values, oids, roles, types};
use crate::{Body, FIRST_USER_ID, Kind, Object, add, values};

/// The sources, tables, views, indexes, sinks and subscriptions that users made.
fn relations(reader: Reader<'_>) -> impl Iterator<Item = &Object> {
    let made = reader.objects().filter(|object| object.id >= FIRST_USER_ID);
    made.filter(|object| {
        matches!(object.kind(), Kind::Sink | Kind::Subscription) || oids::relkind(object).is_some()
    })
}

fn of_kind(reader: Reader<'_>, kind: Kind) -> impl Iterator<Item = &Object> {
    relations(reader).filter(move |object| object.kind() == kind)
}

fn named<'a>(reader: Reader, object: &'a Object) -> Values<'a> {
    let acl = reader.acl_items(&reader.grants(object), object.owner);
    Vec::from(values![id: object.id, name: &object.name, owner: object.owner, acl: acl])
}

/// A definition may name other systems' addresses, so it is shown to those who may use it.
fn defined<'a>(reader: Reader, object: &'a Object) -> Values<'a> {
    let mut values = named(reader, object);
    let definition = reader.may_use(object).then(|| (reader.reprint)(object, reader.catalog));
    values.extend(values![schema_id: reader.namespace(object), definition: definition]);
    values
}

fn connected<'a>(reader: Reader, object: &'a Object, spec: &'a ConnectorSpec) -> Values<'a> {
    let mut values = defined(reader, object);
    values.extend(values![connector: spec.options.get("connector").map(str::to_uppercase)]);
    if reader.may_use(object) {
        values.extend(values![
            connector_props: document(&Options(reader.catalog.shown_options(spec))),
            format_encode_options: spec.format.as_ref().map(|format| document(&format.options)),
        ]);
    }
    values
}

/// Options as the text of a jsonb object, with no credential in it.
fn document(options: &Options) -> String {
    let mut members = Vec::from_iter(&options.0);
    members.sort_by(|a, b| jsonb::key_order(a.0.as_bytes(), b.0.as_bytes()));
    let members = members.into_iter().map(|(name, value)| {
        let mut member = Vec::new();
        jsonb::write_string(&mut member, name.as_bytes());
        member.extend_from_slice(br#": {"type": "plaintext", "value": "#);
        jsonb::write_string(&mut member, Options::redact(name, value).as_bytes());
        String::from_utf8_lossy(&member).into_owned() + "}"
    });
    format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
}

pub(super) fn databases(reader: Reader, rows: &mut Rows) {
    reader.catalog.databases().for_each(|database| rows.add(named(reader, database)));
}

pub(super) fn schemas(reader: Reader, rows: &mut Rows) {
    reader.schemas().for_each(|schema| rows.add(named(reader, schema)));
}

pub(super) fn users(reader: Reader, rows: &mut Rows) {
    for (object, role) in roles::all(reader) {
        add!(rows;
            id: object.id,
            name: &object.name,
            is_super: role.is_superuser,
            create_db: role.creates_databases,
            create_user: role.creates_roles,
            can_login: role.can_login,
        );
    }
}

pub(super) fn all_relations(reader: Reader, rows: &mut Rows) {
    for object in relations(reader) {
        let kind = values![relation_type: object.kind_name()];
        rows.add(defined(reader, object).into_iter().chain(kind));
    }
}

/// `rw_tables` and `rw_materialized_views`.
pub(super) fn stored(reader: Reader, rows: &mut Rows) {
    let kind = if rows.name() == "rw_tables" { Kind::Table } else { Kind::MaterializedView };
    for object in of_kind(reader, kind) {
        let append_only = values![append_only: object.relation.append_only];
        rows.add(defined(reader, object).into_iter().chain(append_only));
    }
}

pub(super) fn views(reader: Reader, rows: &mut Rows) {
    of_kind(reader, Kind::View).for_each(|view| rows.add(defined(reader, view)));
}

/// A table with a connector is listed too, as its own associated table.
pub(super) fn sources(reader: Reader, rows: &mut Rows) {
    for object in relations(reader) {
        let Some(spec) = object.source_connector() else { continue };
        let is_table = object.kind() == Kind::Table;
        let names: Vec<_> = object.relation.visible().map(|(_, column)| &column.name).collect();
        let values = values![
            append_only: object.relation.append_only,
            columns: names,
            format: spec.format.as_ref().map(|format| &format.format),
            row_encode: spec.format.as_ref().map(|format| &format.encode),
            associated_table_id: is_table.then_some(object.id),
            is_shared: !is_table,
        ];
        rows.add(connected(reader, object, spec).into_iter().chain(values));
    }
}

pub(super) fn sinks(reader: Reader, rows: &mut Rows) {
    for sink in of_kind(reader, Kind::Sink) {
        let (mut values, upserts) = match &sink.body {
            Body::Sink { connector, .. } => {
                let is_plain = connector.format.as_ref().is_some_and(|f| f.format == "PLAIN");
                (connected(reader, sink, connector), !is_plain)
            }
            Body::TableSink { into, deletes, .. } => {
                let table = reader.catalog.get(*into).map(|table| &table.name);
                let mut values = defined(reader, sink);
                values.extend(values![connector: "TABLE", target_table_name: table]);
                (values, *deletes)
            }
            _ => continue,
        };
        let kind = if upserts { "SINK_TYPE_UPSERT" } else { "SINK_TYPE_APPEND_ONLY" };
        values.extend(values![sink_type: kind]);
        rows.add(values);
    }
}

pub(super) fn subscriptions(reader: Reader, rows: &mut Rows) {
    for object in relations(reader) {
        let Body::Subscription { retention_seconds, .. } = object.body else { continue };
        let retention = values![retention_seconds: retention_seconds];
        rows.add(defined(reader, object).into_iter().chain(retention));
    }
}

pub(super) fn indexes(reader: Reader, rows: &mut Rows) {
    for object in of_kind(reader, Kind::Index) {
        let Some(index) = Index::created(reader, object) else { continue };
        let mut keys = index.attnums();
        let included = keys.split_off(index.keys);
        let values =
            values![primary_table_id: index.on.id, key_columns: keys, include_columns: included];
        rows.add(defined(reader, object).into_iter().chain(values));
    }
}

pub(super) fn columns(reader: Reader, rows: &mut Rows) {
    for object in relations(reader) {
        let all = object.relation.columns.iter().enumerate();
        for (position, column) in all.filter(|(_, column)| !column.is_dropped()) {
            let known = types::of(&column.data_type);
            add!(rows;
                relation_id: object.id,
                name: &column.name,
                position: position + 1,
                is_hidden: column.hidden,
                is_primary_key: object.relation.key.contains(&position),
                is_generated: column.generated.is_some(),
                is_nullable: !column.not_null,
                generation_expression: column.generated.as_ref().and(column.declared_value.as_ref()),
                data_type: column.type_name(),
                type_oid: known.oid,
                type_len: known.length,
                udt_type: &known.name,
            );
        }
    }
}

pub(super) fn depend(reader: Reader, rows: &mut Rows) {
    for object in relations(reader) {
        // To its user, a sink and its internal view are one object.
        let view = reader.catalog.own_view(object);
        let mut needed = object.dependencies();
        needed.extend(view.into_iter().flat_map(|view| view.dependencies()));
        for other in needed.into_iter().filter(|&id| view.is_none_or(|view| view.id != id)) {
            add!(rows; objid: object.id, refobjid: other);
        }
    }
}
