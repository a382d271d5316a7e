//! `pg_catalog`, `information_schema` and `rw_catalog`, as rows made from a [`crate::Catalog`].
//!
//! They are ordinary relations, whose rows are made once for each statement that reads them. Each
//! has all the columns that it has in PostgreSQL 17, and one that describes a feature which does
//! not exist here is empty. No row tells of another database's objects, or holds a credential.

mod classes;
mod constraints;
mod declared;
mod depend;
mod fixed;
mod functions;
mod indexes;
mod information;
pub mod oids;
mod reader;
mod roles;
pub mod routines;
mod rows;
mod streaming;
pub mod types;

pub use self::declared::{find, relation, relations};
pub use self::reader::Reader;
pub use self::rows::{Rows, Value, Values};
use crate::ObjectId;

/// The id and the name of each schema.
pub(crate) const SCHEMAS: [(ObjectId, &str); 3] = [
    (oids::PG_CATALOG, "pg_catalog"),
    (oids::INFORMATION_SCHEMA, "information_schema"),
    (oids::RW_CATALOG, "rw_catalog"),
];

/// Adds the rows of a relation, if they follow from the catalog alone.
pub fn fill(reader: Reader, rows: &mut Rows) {
    let name = rows.name();
    let filler = pg_catalog(name).or(information_schema(name)).or(rw_catalog(name));
    if let Some(filler) = filler {
        filler(reader, rows);
    }
}

type Filler = fn(Reader, &mut Rows);

fn pg_catalog(name: &str) -> Option<Filler> {
    Some(match name {
        "pg_aggregate" => fixed::pg_aggregate,
        "pg_am" => fixed::pg_am,
        "pg_attrdef" => classes::pg_attrdef,
        "pg_attribute" => classes::pg_attribute,
        "pg_auth_members" => roles::pg_auth_members,
        "pg_authid" | "pg_roles" => roles::pg_roles,
        "pg_cast" => fixed::pg_cast,
        "pg_class" => classes::pg_class,
        "pg_collation" => fixed::pg_collation,
        "pg_constraint" => indexes::pg_constraint,
        "pg_database" => roles::pg_database,
        "pg_default_acl" => roles::pg_default_acl,
        "pg_depend" => depend::pg_depend,
        "pg_description" => classes::pg_description,
        "pg_foreign_data_wrapper" => classes::pg_foreign_data_wrapper,
        "pg_foreign_server" => classes::pg_foreign_server,
        "pg_foreign_table" => classes::pg_foreign_table,
        "pg_group" => roles::pg_group,
        "pg_index" => indexes::pg_index,
        "pg_indexes" => indexes::pg_indexes,
        "pg_language" => fixed::pg_language,
        "pg_matviews" => classes::pg_matviews,
        "pg_namespace" => classes::pg_namespace,
        "pg_opclass" => fixed::pg_opclass,
        "pg_operator" => fixed::pg_operator,
        "pg_proc" => functions::pg_proc,
        "pg_rewrite" => classes::pg_rewrite,
        "pg_shadow" | "pg_user" => roles::pg_user,
        "pg_shdescription" => roles::pg_shdescription,
        "pg_stat_all_indexes" | "pg_stat_user_indexes" => indexes::statistics,
        "pg_stat_all_tables" | "pg_stat_user_tables" => classes::statistics,
        "pg_stat_database" => roles::pg_stat_database,
        "pg_tables" => classes::pg_tables,
        "pg_tablespace" => fixed::pg_tablespace,
        "pg_type" => fixed::pg_type,
        "pg_views" => classes::pg_views,
        _ => return None,
    })
}

fn information_schema(name: &str) -> Option<Filler> {
    Some(match name {
        "applicable_roles" => information::applicable_roles,
        "character_sets" => information::character_sets,
        "check_constraints" => constraints::check_constraints,
        "collations" => information::collations,
        "column_privileges" | "role_column_grants" => information::privileges,
        "column_udt_usage" => information::column_udt_usage,
        "columns" => information::columns,
        "constraint_column_usage" | "key_column_usage" => constraints::column_usage,
        "constraint_table_usage" => constraints::constraint_table_usage,
        "element_types" => information::element_types,
        "enabled_roles" => information::enabled_roles,
        "foreign_tables" => information::foreign_tables,
        "information_schema_catalog_name" => information::catalog_name,
        "parameters" => functions::parameters,
        "routine_privileges" | "role_routine_grants" => functions::routine_privileges,
        "routines" => functions::routines,
        "schemata" => information::schemata,
        "table_constraints" => constraints::table_constraints,
        "table_privileges" | "role_table_grants" => information::privileges,
        "tables" => information::tables,
        "view_column_usage" | "view_table_usage" => information::view_usage,
        "views" => information::views,
        _ => return None,
    })
}

fn rw_catalog(name: &str) -> Option<Filler> {
    Some(match name {
        "rw_columns" => streaming::columns,
        "rw_databases" => streaming::databases,
        "rw_depend" => streaming::depend,
        "rw_indexes" => streaming::indexes,
        "rw_materialized_views" | "rw_tables" => streaming::stored,
        "rw_relations" => streaming::all_relations,
        "rw_schemas" => streaming::schemas,
        "rw_sinks" => streaming::sinks,
        "rw_sources" => streaming::sources,
        "rw_subscriptions" => streaming::subscriptions,
        "rw_users" => streaming::users,
        "rw_views" => streaming::views,
        _ => return None,
    })
}
