//! Functions: `pg_proc`, and what `information_schema` says of those that users wrote.

use super::fixed::{INTERNAL_LANGUAGE, SQL_LANGUAGE};
use super::information::type_values;
use super::oids::{INFORMATION_SCHEMA, PG_CATALOG};
use super::routines::built_ins;
use super::{Reader, Rows, types};
use crate::{EVERYONE, Function, Object, ROOT, add, values};

fn written(reader: Reader<'_>) -> impl Iterator<Item = (&Object, &Function)> {
    reader.objects().filter_map(|object| Some((object, object.function()?)))
}

fn specific_name(function: &Object) -> String {
    format!("{}_{}", function.name, function.id.0)
}

pub(super) fn pg_proc(reader: Reader, rows: &mut Rows) {
    for function in built_ins() {
        let repeated = function.parameters.last().filter(|_| function.is_variadic);
        let (schema, name) = match function.name.strip_prefix("information_schema.") {
            Some(name) => (INFORMATION_SCHEMA, name),
            None => (PG_CATALOG, &*function.name),
        };
        add!(rows;
            oid: function.oid,
            proname: name,
            pronamespace: schema,
            proowner: ROOT,
            prolang: INTERNAL_LANGUAGE,
            procost: 1,
            prorows: if function.returns_set { 1000 } else { 0 },
            provariadic: repeated.copied().unwrap_or(0),
            prokind: function.kind,
            proretset: function.returns_set,
            provolatile: if function.is_volatile { 'v' } else { 'i' },
            proparallel: 's',
            pronargs: function.parameters.len(),
            prorettype: function.result,
            proargtypes: function.parameters.clone(),
            prosrc: name,
        );
    }
    for (object, function) in written(reader) {
        let names: Vec<&String> = function.parameters.iter().map(|field| &field.name).collect();
        add!(rows;
            oid: object.id,
            proname: &object.name,
            pronamespace: reader.namespace(object),
            proowner: object.owner,
            prolang: SQL_LANGUAGE,
            procost: 100,
            prokind: 'f',
            proisstrict: function.is_strict,
            provolatile: 'v',
            proparallel: 'u',
            pronargs: function.parameters.len(),
            prorettype: types::of(&function.result).oid,
            proargtypes: function.types().map(|t| types::of(t).oid).collect::<Vec<_>>(),
            proargnames: Some(names).filter(|names| names.iter().any(|name| !name.is_empty())),
            prosrc: &function.text.sql,
            proacl: reader.acl(object),
        );
    }
}

pub(super) fn routines(reader: Reader, rows: &mut Rows) {
    let database = reader.catalog.database_name();
    for (object, function) in written(reader).filter(|(object, _)| reader.may_use(object)) {
        let is_owner = reader.catalog.owns(reader.user, object);
        let [data_type, (_, catalog), (_, schema), (_, name)] =
            type_values(reader, &function.result);
        let values = values![
            specific_catalog: database,
            specific_schema: &object.schema,
            specific_name: specific_name(object),
            routine_catalog: database,
            routine_schema: &object.schema,
            routine_name: &object.name,
            routine_type: "FUNCTION",
            type_udt_catalog: catalog,
            type_udt_schema: schema,
            type_udt_name: name,
            dtd_identifier: "0",
            routine_body: "SQL",
            routine_definition: is_owner.then_some(&function.text.sql),
            external_language: "SQL",
            parameter_style: "GENERAL",
            is_deterministic: false,
            sql_data_access: "MODIFIES",
            is_null_call: function.is_strict,
            schema_level_routine: true,
            max_dynamic_result_sets: 0,
            security_type: "INVOKER",
            as_locator: false,
            is_udt_dependent: false,
        ];
        rows.add(values.into_iter().chain([data_type]));
    }
}

pub(super) fn parameters(reader: Reader, rows: &mut Rows) {
    for (object, function) in written(reader).filter(|(object, _)| reader.may_use(object)) {
        for (parameter, position) in function.parameters.iter().zip(1..) {
            let values = values![
                specific_catalog: reader.catalog.database_name(),
                specific_schema: &object.schema,
                specific_name: specific_name(object),
                ordinal_position: position,
                parameter_mode: "IN",
                is_result: false,
                as_locator: false,
                parameter_name: Some(&parameter.name).filter(|name| !name.is_empty()),
                dtd_identifier: format!("{position}"),
            ];
            rows.add(values.into_iter().chain(type_values(reader, &parameter.data_type)));
        }
    }
}

/// `routine_privileges`, and `role_routine_grants`, which leaves out grants to everyone.
pub(super) fn routine_privileges(reader: Reader, rows: &mut Rows) {
    let database = reader.catalog.database_name();
    let shows_public = rows.name() == "routine_privileges";
    for (object, _) in written(reader) {
        for (grantee, privilege) in reader.visible_grants(object, shows_public) {
            add!(rows;
                grantor: reader.role_name(object.owner),
                grantee: reader.role_name(grantee),
                specific_catalog: database,
                specific_schema: &object.schema,
                specific_name: specific_name(object),
                routine_catalog: database,
                routine_schema: &object.schema,
                routine_name: &object.name,
                privilege_type: privilege.name(),
                is_grantable: grantee != EVERYONE && reader.catalog.owns(grantee, object),
            );
        }
    }
}
