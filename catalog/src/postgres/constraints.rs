//! What `information_schema` says of primary keys, and of NOT NULL, which it calls a check.
//!
//! PostgreSQL hides constraints from a user who may only read. Here any privilege shows them, so
//! that a dashboard's login finds the keys.

use super::indexes::Index;
use super::information::table_values;
use super::reader::columns;
use super::{Reader, Rows, Values};
use crate::{Object, values};

fn tables(reader: Reader<'_>) -> impl Iterator<Item = &Object> {
    let all = reader.user_classes().filter(|(_, kind)| matches!(kind, 'r' | 'f'));
    all.map(|(table, _)| table).filter(move |table| reader.may_use(table))
}

fn constraint_values<'a>(reader: Reader<'a>, table: &'a Object, name: String) -> Values<'a> {
    Vec::from(values![
        constraint_catalog: reader.catalog.database_name(),
        constraint_schema: &table.schema,
        constraint_name: name,
    ])
}

/// The name of each NOT NULL constraint, and of its column.
fn not_nulls<'a>(reader: Reader, table: &'a Object) -> impl Iterator<Item = (String, &'a str)> {
    let prefix = format!("{}_{}", reader.namespace(table), table.id.0);
    let required = columns(table).filter(|(.., column)| column.not_null);
    required.map(move |(number, _, column)| (format!("{prefix}_{number}_not_null"), &*column.name))
}

pub(super) fn table_constraints(reader: Reader, rows: &mut Rows) {
    for table in tables(reader) {
        let key = Index::of_key(table).map(|key| (key.name, "PRIMARY KEY"));
        let checks = not_nulls(reader, table).map(|(name, _)| (name, "CHECK"));
        for (name, kind) in key.into_iter().chain(checks) {
            let mut values = constraint_values(reader, table, name);
            values.extend(table_values(reader, table));
            values.extend(values![
                constraint_type: kind,
                is_deferrable: false,
                initially_deferred: false,
                enforced: true,
            ]);
            rows.add(values);
        }
    }
}

pub(super) fn check_constraints(reader: Reader, rows: &mut Rows) {
    for table in tables(reader) {
        for (name, column) in not_nulls(reader, table) {
            let clause = values![check_clause: format!("{column} IS NOT NULL")];
            rows.add(constraint_values(reader, table, name).into_iter().chain(clause));
        }
    }
}

pub(super) fn constraint_table_usage(reader: Reader, rows: &mut Rows) {
    for key in tables(reader).filter_map(Index::of_key) {
        let values = constraint_values(reader, key.on, key.name);
        rows.add(table_values(reader, key.on).into_iter().chain(values));
    }
}

/// `constraint_column_usage`, and `key_column_usage`, which also numbers the columns.
pub(super) fn column_usage(reader: Reader, rows: &mut Rows) {
    let is_numbered = rows.name() == "key_column_usage";
    for key in tables(reader).filter_map(Index::of_key) {
        for ((_, column), position) in key.columns.iter().zip(1..) {
            let mut values = constraint_values(reader, key.on, key.name.clone());
            values.extend(table_values(reader, key.on));
            values.extend(values![column_name: &column.name]);
            if is_numbered {
                values.extend(values![ordinal_position: position]);
            }
            rows.add(values);
        }
    }
}
