//! Every catalog of PostgreSQL exists, with its columns in order and their types.

use std::collections::BTreeMap;

use freshet_tests::{Postgres, Sql};

use crate::support::{assert_same, start};

/// The oracle is PostgreSQL 18, and Freshet announces 17. These are what 18 added.
const NEWER_RELATIONS: [&str; 2] = ["pg_aios", "pg_shmem_allocations_numa"];
const NEWER_COLUMNS: &str = "relallfrozen conenforced conperiod pubgencols two_phase_at \
    total_vacuum_time total_autovacuum_time total_analyze_time total_autoanalyze_time num_done \
    slru_written parallel_workers_to_launch parallel_workers_launched delay_time";
/// Views of statistics that 18 rearranged.
const REARRANGED: [&str; 4] =
    ["pg_backend_memory_contexts", "pg_stat_io", "pg_stat_subscription_stats", "pg_stat_wal"];
/// Types that only columns of empty relations have, and that are text here.
const ABSENT_TYPES: [&str; 6] =
    ["anyarray", "inet", "pg_dependencies", "pg_lsn", "pg_mcv_list", "pg_ndistinct"];

/// Each relation's columns, as `name type`. A domain counts as its base type, as on the wire.
fn declared(sql: &Sql) -> BTreeMap<String, Vec<String>> {
    let rows = sql.rows(
        "SELECT nspname, relname, attname, coalesce(base.typname, own.typname)
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
         JOIN pg_type own ON own.oid = atttypid LEFT JOIN pg_type base ON base.oid = own.typbasetype
         WHERE nspname IN ('pg_catalog', 'information_schema') AND relkind IN ('r', 'v')
             AND relname !~ '^_' AND attname <> 'attcacheoff'
         ORDER BY attnum",
    );
    let mut all: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for row in rows {
        let [schema, relation, column, data_type] = [0, 1, 2, 3].map(|at| row[at].clone().unwrap());
        if NEWER_RELATIONS.contains(&&*relation) || NEWER_COLUMNS.split(' ').any(|c| c == column) {
            continue;
        }
        let data_type = match &*data_type {
            "_pg_statistic" => "_text",
            name if ABSENT_TYPES.contains(&name) => "text",
            name => name,
        };
        let columns = all.entry(format!("{schema}.{relation}")).or_default();
        if !REARRANGED.contains(&&*relation) {
            columns.push(format!("{column} {data_type}"));
        }
    }
    all
}

#[test]
fn every_catalog_has_postgresqls_columns() {
    let Some(postgres) = Postgres::shared() else { return };
    let (_server, sql) = start();
    assert_same("columns", &declared(&sql), &declared(&postgres.database()));
}

#[test]
fn every_catalog_can_be_read_in_binary_and_in_text() {
    let Some(pair) = super::Pair::start() else { return };
    let sql = &pair.ours;
    let relations = sql.lines(
        "SELECT table_schema || '.' || table_name FROM information_schema.tables
         WHERE table_schema IN ('pg_catalog', 'information_schema', 'rw_catalog')",
    );
    assert!(relations.len() > 200, "only {} relations", relations.len());
    for relation in relations {
        let query = format!("SELECT * FROM {relation}");
        let binary = sql.block_on(sql.client().query(&query, &[]));
        let binary = binary.unwrap_or_else(|error| panic!("{relation}: {error:?}"));
        assert_eq!(binary.len(), sql.rows(&query).len(), "{relation}");
    }
}

#[test]
fn every_oid_that_a_row_names_is_listed() {
    let Some(pair) = super::Pair::start() else { return };
    for (column, from, to) in [
        ("atttypid", "pg_attribute", "pg_type"),
        ("attrelid", "pg_attribute", "pg_class"),
        ("relnamespace", "pg_class", "pg_namespace"),
        ("relowner", "pg_class", "pg_roles"),
        ("prorettype", "pg_proc", "pg_type"),
        ("typinput::oid", "pg_type", "pg_proc"),
        ("typarray", "pg_type", "pg_type"),
        ("indexrelid", "pg_index", "pg_class"),
        ("indclass[0]", "pg_index", "pg_opclass"),
    ] {
        let dangling = format!(
            "SELECT {column} FROM {from} WHERE {column} <> 0 EXCEPT SELECT oid FROM {to} \
             UNION ALL SELECT oid FROM {to} GROUP BY oid HAVING count(*) > 1"
        );
        assert_eq!(pair.ours.lines(&dangling), crate::support::NOTHING, "{dangling}");
    }
}
