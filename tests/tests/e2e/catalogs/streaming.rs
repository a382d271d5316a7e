//! How the objects that PostgreSQL lacks are listed.

use freshet_tests::{Kafka, Redis};

use crate::support::{NOTHING, from_topic, refused, restart, start};

#[test]
fn table_pickers_find_views_and_sources_and_nothing_internal() {
    let Some(kafka) = Kafka::shared() else { return };
    let (_server, sql) = start();
    let clauses =
        from_topic(kafka, &kafka.create_topic("clicks", 1), "scan.startup.mode = 'earliest'");
    sql.execute(&format!("CREATE SOURCE clicks (id int, url text) {clauses}"));
    sql.execute("CREATE MATERIALIZED VIEW urls AS SELECT url FROM clicks");
    sql.execute("CREATE TABLE copies (id int)");
    sql.execute("CREATE SINK copier INTO copies AS SELECT id + 1 FROM clicks");
    assert_eq!(
        sql.lines(
            "SELECT table_name, table_type, string_agg(column_name, ',' ORDER BY ordinal_position)
             FROM information_schema.tables JOIN information_schema.columns
             USING (table_schema, table_name) WHERE table_schema = 'public' GROUP BY 1, 2 ORDER BY 1"
        ),
        ["clicks|FOREIGN|id,url", "copies|BASE TABLE|id", "urls|MATERIALIZED VIEW|url"]
    );
    assert_eq!(
        sql.lines("SELECT relname, relkind FROM pg_class WHERE relnamespace = 2200 ORDER BY 1"),
        ["clicks|f", "copies|r", "urls|m"]
    );
    assert_eq!(
        sql.lines(
            "SELECT a.name, a.relation_type, b.name FROM rw_depend
             JOIN rw_relations a ON a.id = objid JOIN rw_relations b ON b.id = refobjid
             WHERE b.name = 'clicks' ORDER BY 1"
        ),
        ["copier|sink|clicks", "urls|materialized view|clicks"]
    );
    assert_eq!(
        sql.lines("SELECT name, connector, columns, format, row_encode FROM rw_sources"),
        ["clicks|KAFKA|{id,url}|PLAIN|JSON"]
    );
    assert_eq!(sql.lines("SELECT name, target_table_name FROM rw_sinks"), ["copier|copies"]);
    assert_eq!(
        sql.lines(
            "SELECT c.name, is_hidden FROM rw_catalog.rw_columns c
             JOIN rw_tables t ON t.id = relation_id ORDER BY position"
        ),
        ["id|f", "_row_id|t"]
    );
}

#[test]
fn no_catalog_shows_a_credential() {
    let Some(redis) = Redis::start() else { return };
    let (_server, sql) = start();
    let (url, password) = (redis.url(), Redis::PASSWORD);
    sql.execute(&format!("CREATE USER ann PASSWORD '{password}'"));
    sql.execute("CREATE TABLE t (id int PRIMARY KEY)");
    sql.execute(&format!(
        "CREATE SINK cache FROM t WITH (connector = 'redis', primary_key = 'id', \
         redis.url = '{url}') FORMAT UPSERT ENCODE JSON"
    ));
    sql.execute(&format!("CREATE SECRET address AS '{url}'"));
    sql.execute(
        "CREATE SINK copy FROM t WITH (connector = 'redis', primary_key = 'id', \
         redis.url = SECRET address) FORMAT UPSERT ENCODE JSON",
    );
    assert_eq!(
        sql.value(
            "SELECT connector_props #>> '{redis.url,value}' FROM rw_sinks WHERE name = 'copy'"
        ),
        "SECRET public.address"
    );
    let relations = "SELECT oid::regclass FROM pg_class WHERE oid < 16384 AND relkind <> 'i'";
    for relation in sql.lines(relations) {
        let all = sql.lines(&format!("SELECT * FROM {relation}")).concat();
        assert!(!all.contains(password) && !all.contains("SCRAM-SHA-256$"), "{relation}: {all}");
    }
}

#[test]
fn a_view_of_the_catalogs_and_every_oid_survive_a_restart() {
    let (mut server, sql) = start();
    sql.execute("CREATE TABLE t (id int PRIMARY KEY)");
    sql.execute("CREATE VIEW mine AS SELECT oid, relname FROM pg_class WHERE relname LIKE 't%key'");
    let before = sql.lines("SELECT * FROM mine");
    assert_eq!(before.len(), 1);
    assert_eq!(restart(&mut server, 1).lines("SELECT * FROM mine"), before);
}

#[test]
fn the_catalogs_cannot_be_changed() {
    let (_server, sql) = start();
    for statement in [
        "CREATE TABLE pg_catalog.t (id int)",
        "CREATE VIEW information_schema.v AS SELECT 1 AS one",
        "DROP TABLE pg_class",
        "DROP SCHEMA rw_catalog CASCADE",
        "ALTER TABLE pg_class RENAME TO mine",
        "COMMENT ON TABLE pg_class IS 'mine'",
        "DELETE FROM pg_class",
        "CREATE INDEX ON pg_class (relname)",
    ] {
        let state = sql.error(statement).code().code().to_owned();
        assert!(matches!(&*state, "42501" | "42809" | "2BP01"), "{statement}: {state}");
    }
    refused(&sql, "GRANT SELECT ON pg_authid TO PUBLIC", "0A000");
    refused(&sql, "CREATE MATERIALIZED VIEW v AS SELECT relname FROM pg_class", "0A000");
    assert_eq!(sql.lines("SELECT relname FROM pg_class WHERE oid >= 16384"), NOTHING);
}

#[test]
fn a_primary_key_and_a_relation_never_share_a_name() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE t (a int PRIMARY KEY); CREATE TABLE u_pkey (a int);
         CREATE TABLE named (a int CONSTRAINT key PRIMARY KEY); CREATE INDEX i ON t (a);
         CREATE SCHEMA s; CREATE TABLE s.t_pkey (a int); CREATE TABLE s.v (a int);
         CREATE INDEX key ON s.v (a)",
    );
    for statement in [
        "CREATE TABLE t_pkey (a int)",
        "CREATE VIEW t_pkey AS SELECT 1",
        "CREATE INDEX t_pkey ON t (a)",
        "CREATE TABLE u (a int PRIMARY KEY)",
        "CREATE TABLE w (a int CONSTRAINT key PRIMARY KEY)",
        "CREATE TABLE w (a int CONSTRAINT w PRIMARY KEY)",
        "ALTER INDEX i RENAME TO t_pkey",
        "ALTER TABLE t RENAME TO u",
        "ALTER TABLE t SET SCHEMA s",
        "ALTER TABLE s.v SET SCHEMA public",
    ] {
        refused(&sql, statement, "42P07");
    }
    sql.execute("CREATE TABLE u (a int CONSTRAINT other PRIMARY KEY)");
    sql.execute("ALTER TABLE t SWAP WITH named; ALTER TABLE named RENAME TO old");
    sql.execute("CREATE TABLE named (a int PRIMARY KEY)");
}
