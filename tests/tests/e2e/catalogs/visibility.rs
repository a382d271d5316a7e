//! What a user, and a session in another database, may learn.

use freshet_tests::{Server, Sql};

use super::Pair;
use crate::support::{NOTHING, refused, start};

fn connect(server: &Server, user: &str, database: &str) -> Sql {
    Sql::connect(server.config().user(user).dbname(database)).unwrap()
}

#[test]
fn information_schema_shows_a_user_what_postgresql_shows() {
    let Some(pair) = Pair::start() else { return };
    let ours = connect(&pair.server, "catalog_reader", "dev");
    let theirs = Sql::connect(pair.theirs.config().clone().user("catalog_reader")).unwrap();
    for (columns, relation) in [
        ("table_name", "tables"),
        ("table_name, column_name", "columns"),
        ("table_name", "views"),
        ("table_name, column_name", "key_column_usage"),
        ("table_name, grantee, privilege_type, is_grantable", "table_privileges"),
        ("table_name, grantee, privilege_type", "role_table_grants"),
    ] {
        let query = format!(
            "SELECT {columns} FROM information_schema.{relation} \
             WHERE table_schema IN ('public', 'shop') AND table_name <> 'feed'"
        );
        assert_eq!(ours.sorted_rows(&query), theirs.sorted_rows(&query), "{query}");
    }
    for query in [
        "SELECT * FROM information_schema.enabled_roles",
        "SELECT routine_definition FROM information_schema.routines WHERE routine_name = 'twice'",
        "SELECT relname FROM pg_class WHERE relnamespace = 2200",
    ] {
        assert_eq!(ours.sorted_rows(query), theirs.sorted_rows(query), "{query}");
    }
    for sql in [&ours, &theirs] {
        refused(sql, "SELECT * FROM pg_authid", "42501");
        refused(sql, "SELECT * FROM pg_shadow", "42501");
    }
    let feed = "SELECT table_type FROM information_schema.tables WHERE table_name = 'feed'";
    assert_eq!(ours.value(feed), "MATERIALIZED VIEW");
}

#[test]
fn no_catalog_tells_of_another_database() {
    let (server, sql) = start();
    sql.execute("CREATE DATABASE other");
    sql.execute("CREATE SCHEMA unseen");
    sql.execute("CREATE TABLE unseen.unseen (unseen int PRIMARY KEY)");
    sql.execute("CREATE MATERIALIZED VIEW unseen AS SELECT * FROM unseen.unseen");
    let table = sql.value("SELECT 'unseen.unseen'::regclass::oid");
    let other = connect(&server, "root", "other");
    for relation in other.lines("SELECT oid::regclass FROM pg_class") {
        let all = other.lines(&format!("SELECT * FROM {relation}")).concat();
        assert!(!all.contains("unseen"), "{relation}: {all}");
    }
    assert_eq!(other.value(&format!("SELECT {table}::regclass")), table);
    assert_eq!(other.lines("SELECT 1 FROM pg_depend"), NOTHING);
    assert_eq!(other.lines("SELECT datname FROM pg_database ORDER BY 1"), ["dev", "other"]);
}
