//! `information_schema`, which shows only what the user owns or has a privilege on.
//!
//! Unlike PostgreSQL's, it lists materialized views: many table pickers look nowhere else.

use freshet_types::{DataType, Modifier};

use super::fixed::COLLATIONS;
use super::oids::PG_CLASS;
use super::reader::columns as numbered_columns;
use super::{Reader, Rows, Value, Values, classes, depend, oids, roles, types};
use crate::{Body, Column, EVERYONE, Object, ObjectId, Privilege, add, describe, values};

const MAX_OCTETS: u32 = 1 << 30;

/// The tables, sources and views that the user may use, with their `relkind`s.
fn usable(reader: Reader<'_>) -> impl Iterator<Item = (&Object, char)> {
    reader.classes().filter(move |&(object, kind)| kind != 'i' && reader.may_use(object))
}

/// The three columns that name a table.
pub(super) fn table_values<'a>(reader: Reader<'a>, table: &'a Object) -> Values<'a> {
    Vec::from(values![
        table_catalog: reader.catalog.database_name(),
        table_schema: &table.schema,
        table_name: &table.name,
    ])
}

/// The four columns that name a type.
pub(super) fn type_values<'a>(
    reader: Reader<'a>,
    data_type: &DataType,
) -> [(&'static str, Value<'a>); 4] {
    let known = types::of(data_type);
    let name = match data_type {
        _ if known.element_oid != 0 && known.length == -1 => "ARRAY".to_owned(),
        DataType::Struct(_) => known.name.clone(),
        scalar => scalar.to_string(),
    };
    values![
        data_type: name,
        udt_catalog: reader.catalog.database_name(),
        udt_schema: "pg_catalog",
        udt_name: &known.name,
    ]
}

fn is_writable(object: &Object) -> bool {
    matches!(object.body, Body::Table(_))
}

pub(super) fn catalog_name(reader: Reader, rows: &mut Rows) {
    add!(rows; catalog_name: reader.catalog.database_name());
}

pub(super) fn schemata(reader: Reader, rows: &mut Rows) {
    for schema in reader.schemas().filter(|schema| reader.may_use(schema)) {
        add!(rows;
            catalog_name: reader.catalog.database_name(),
            schema_name: &schema.name,
            schema_owner: reader.role_name(schema.owner),
        );
    }
}

pub(super) fn tables(reader: Reader, rows: &mut Rows) {
    for (table, kind) in usable(reader) {
        let kind = match kind {
            'v' => "VIEW",
            'm' => "MATERIALIZED VIEW",
            'f' => "FOREIGN",
            _ if table.is_temporary() => "LOCAL TEMPORARY",
            _ => "BASE TABLE",
        };
        let values =
            values![table_type: kind, is_insertable_into: is_writable(table), is_typed: false];
        rows.add(table_values(reader, table).into_iter().chain(values));
    }
}

pub(super) fn views(reader: Reader, rows: &mut Rows) {
    for (view, _) in usable(reader).filter(|&(_, kind)| kind == 'v') {
        let is_owner = reader.catalog.owns(reader.user, view);
        let values = values![
            view_definition: reader.query(view).filter(|_| is_owner),
            check_option: "NONE",
            is_updatable: false,
            is_insertable_into: false,
            is_trigger_updatable: false,
            is_trigger_deletable: false,
            is_trigger_insertable_into: false,
        ];
        rows.add(table_values(reader, view).into_iter().chain(values));
    }
}

pub(super) fn foreign_tables(reader: Reader, rows: &mut Rows) {
    let database = reader.catalog.database_name();
    for (source, server) in classes::sources(reader).filter(|(source, _)| reader.may_use(source)) {
        add!(rows;
            foreign_table_catalog: database,
            foreign_table_schema: &source.schema,
            foreign_table_name: &source.name,
            foreign_server_catalog: database,
            foreign_server_name: server,
        );
    }
}

pub(super) fn columns(reader: Reader, rows: &mut Rows) {
    for (table, _) in usable(reader) {
        for (number, _, column) in numbered_columns(table) {
            let value = describe::column_value(column, &table.relation);
            let (generated, default) =
                if column.generated.is_some() { (value, None) } else { (None, value) };
            let mut values = table_values(reader, table);
            values.extend(values![
                column_name: &column.name,
                ordinal_position: number,
                column_default: default,
                is_nullable: !column.not_null,
            ]);
            values.extend(limits(column));
            values.extend(type_values(reader, &column.data_type));
            values.extend(values![
                dtd_identifier: number.to_string(),
                is_self_referencing: false,
                is_identity: false,
                identity_cycle: false,
                is_generated: if generated.is_some() { "ALWAYS" } else { "NEVER" },
                generation_expression: generated,
                is_updatable: is_writable(table),
            ]);
            rows.add(values);
        }
    }
}

/// The length or the precision of a column's type.
fn limits(column: &Column) -> Values<'static> {
    use DataType::*;
    let number = |precision: Option<u32>, radix: u32, scale: Option<i32>| {
        values![numeric_precision: precision, numeric_precision_radix: radix, numeric_scale: scale]
            .into()
    };
    let seconds = |digits: u8| values![datetime_precision: i32::from(digits)].into();
    match (&column.data_type, column.modifier) {
        (Varchar | Char, Some(Modifier::Length(length))) => {
            values![character_maximum_length: length, character_octet_length: 4 * length].into()
        }
        (Text | Varchar | Char, _) => values![character_octet_length: MAX_OCTETS].into(),
        (Int2, _) => number(Some(16), 2, Some(0)),
        (Int4, _) => number(Some(32), 2, Some(0)),
        (Int8, _) => number(Some(64), 2, Some(0)),
        (Float4, _) => number(Some(24), 2, None),
        (Float8, _) => number(Some(53), 2, None),
        (Numeric, Some(Modifier::Numeric { precision, scale })) => {
            number(Some(precision), 10, Some(scale))
        }
        (Numeric, _) => number(None, 10, None),
        (Date, _) => seconds(0),
        (Time | Timestamp | Timestamptz | Interval, Some(Modifier::Precision(digits))) => {
            seconds(digits)
        }
        (Time | Timestamp | Timestamptz | Interval, _) => seconds(6),
        _ => Vec::new(),
    }
}

pub(super) fn element_types(reader: Reader, rows: &mut Rows) {
    for (table, _) in usable(reader) {
        let arrays = numbered_columns(table).filter(|(.., c)| c.data_type.element().is_some());
        for (number, _, column) in arrays {
            let values = values![
                object_catalog: reader.catalog.database_name(),
                object_schema: &table.schema,
                object_name: &table.name,
                object_type: "TABLE",
                collection_type_identifier: number.to_string(),
                dtd_identifier: format!("a{number}"),
            ];
            rows.add(values.into_iter().chain(type_values(reader, column.data_type.innermost())));
        }
    }
}

pub(super) fn column_udt_usage(reader: Reader, rows: &mut Rows) {
    for (table, _) in usable(reader) {
        for (.., column) in numbered_columns(table) {
            let [_, of_type @ ..] = type_values(reader, &column.data_type);
            let values = table_values(reader, table).into_iter().chain(of_type);
            rows.add(values.chain(values![column_name: &column.name]));
        }
    }
}

/// `view_table_usage`, and `view_column_usage`, which has a row for each column.
pub(super) fn view_usage(reader: Reader, rows: &mut Rows) {
    let by_column = rows.name() == "view_column_usage";
    for view in reader.objects().filter(|object| classes::has_rule(object)) {
        let mut used = Vec::from_iter(depend::used_by(reader, view));
        used.retain(|&(class, ..)| class == PG_CLASS);
        used.dedup_by(|a, b| !by_column && a.1 == b.1);
        for (_, oid, number) in used {
            let table = reader.catalog.get(ObjectId(oid));
            let Some(table) = table.filter(|t| reader.catalog.owns(reader.user, t)) else {
                continue;
            };
            let mut values = table_values(reader, table);
            values.extend(values![
                view_catalog: reader.catalog.database_name(),
                view_schema: &view.schema,
                view_name: &view.name,
            ]);
            if by_column {
                let mut numbers = oids::attnums(&table.relation);
                let Some((_, at)) = numbers.find(|&(other, _)| other == number) else { continue };
                values.extend(values![column_name: &table.relation.columns[at].name]);
            }
            rows.add(values);
        }
    }
}

/// `table_privileges` and `column_privileges`, and their `role_..._grants`, which leave out
/// grants to everyone.
pub(super) fn privileges(reader: Reader, rows: &mut Rows) {
    let (shows_public, by_column) =
        (rows.name().ends_with("_privileges"), rows.name().contains("column"));
    for (table, _) in reader.classes().filter(|&(_, kind)| kind != 'i') {
        for (grantee, privilege) in reader.visible_grants(table, shows_public) {
            let mut values = table_values(reader, table);
            values.extend(values![
                grantor: reader.role_name(table.owner),
                grantee: reader.role_name(grantee),
                privilege_type: privilege.name(),
                is_grantable: grantee != EVERYONE && reader.catalog.owns(grantee, table),
            ]);
            if !by_column {
                values.extend(values![with_hierarchy: privilege == Privilege::Select]);
                rows.add(values);
            } else if !matches!(privilege, Privilege::Delete | Privilege::Truncate) {
                for (.., column) in numbered_columns(table) {
                    rows.add(values.iter().cloned().chain(values![column_name: &column.name]));
                }
            }
        }
    }
}

pub(super) fn enabled_roles(reader: Reader, rows: &mut Rows) {
    for (role, _) in roles::all(reader) {
        if reader.catalog.is_member(reader.user, role.id) {
            add!(rows; role_name: &role.name);
        }
    }
}

pub(super) fn applicable_roles(reader: Reader, rows: &mut Rows) {
    let enabled = roles::all(reader).filter(|(o, _)| reader.catalog.is_member(reader.user, o.id));
    for (member, role) in enabled {
        for &group in &role.member_of {
            let group = reader.role_name(group);
            add!(rows; grantee: &member.name, role_name: group, is_grantable: false);
        }
    }
}

pub(super) fn character_sets(reader: Reader, rows: &mut Rows) {
    add!(rows;
        character_set_name: "UTF8",
        character_repertoire: "UCS",
        form_of_use: "UTF8",
        default_collate_catalog: reader.catalog.database_name(),
        default_collate_schema: "pg_catalog",
        default_collate_name: "C",
    );
}

pub(super) fn collations(reader: Reader, rows: &mut Rows) {
    for (_, name, _) in COLLATIONS {
        add!(rows;
            collation_catalog: reader.catalog.database_name(),
            collation_schema: "pg_catalog",
            collation_name: name,
            pad_attribute: "NO PAD",
        );
    }
}
