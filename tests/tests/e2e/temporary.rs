//! Temporary tables and views.

use freshet_tests::{Postgres, Sql};

use crate::support::{refused, start, wait_for_lines};

const TEMPORARY: &str = "SELECT count(*) FROM pg_class WHERE relpersistence = 't'";

/// The rows, or the SQLSTATE, of each line of a script.
pub fn outcomes(sql: &Sql, script: &str) -> Vec<String> {
    let outcome = |line| sql.try_rows(line).map_err(|error| error.code().code().to_owned());
    script.lines().map(|line| format!("{line}: {:?}", outcome(line))).collect()
}

#[test]
fn they_behave_as_in_postgresql() {
    let Some(postgres) = Postgres::shared() else { return };
    let script = "CREATE TABLE t AS SELECT 'lasting' AS a
        SELECT pg_my_temp_schema()
        DROP TABLE IF EXISTS pg_temp.t
        CREATE TEMP TABLE t (a text PRIMARY KEY)
        CREATE TEMP TABLE t (a text)
        CREATE TEMP TABLE public.u (a text)
        INSERT INTO t VALUES ('passing')
        CREATE INDEX ON t (lower(a))
        CREATE LOCAL TEMPORARY VIEW v AS SELECT upper(a) FROM t
        CREATE TABLE pg_temp.u AS SELECT * FROM v
        ALTER TABLE u RENAME TO w
        SELECT * FROM t, public.t p, pg_temp.v, w
        SELECT 't'::regclass, 'public.t'::regclass, current_schema()
        SELECT relname, relpersistence FROM pg_class WHERE relnamespace = pg_my_temp_schema() ORDER BY 1
        SELECT table_type FROM information_schema.tables WHERE table_name = 't' ORDER BY 1
        CREATE MATERIALIZED VIEW m AS SELECT * FROM t
        ALTER TABLE w SET SCHEMA public
        DROP TABLE pg_temp.w
        BEGIN; INSERT INTO t VALUES ('more'); DISCARD TEMP; COMMIT
        SELECT * FROM t
        CREATE TEMP TABLE again (a int)
        DISCARD ALL
        SELECT * FROM again";
    let (_server, sql) = start();
    assert_eq!(outcomes(&sql, script), outcomes(&postgres.database(), script));
}

#[test]
fn they_are_private_and_go_with_their_session_or_a_crash() {
    let (mut server, sql) = start();
    let other = server.client();
    other.execute("CREATE TEMP TABLE t AS SELECT 1 AS a");
    let schema = other.value("SELECT pg_my_temp_schema()::regnamespace");
    refused(&other, "CREATE VIEW v AS SELECT * FROM t", "0A000");
    refused(&sql, "SELECT * FROM t", "42P01");
    refused(&sql, &format!("SELECT * FROM {schema}.t"), "0A000");
    let seen = "SELECT count(*) FROM information_schema.columns WHERE table_name = 't'";
    assert_eq!([sql.value(seen), other.value(seen)], ["0", "1"]);
    sql.execute("CREATE TEMP TABLE t AS SELECT 2 AS a");
    assert_eq!([sql.value("SELECT a FROM t"), other.value("SELECT a FROM t")], ["2", "1"]);

    drop(other);
    wait_for_lines(&sql, TEMPORARY, &["1"]);
    server.kill();
    server.restart();
    assert_eq!(server.client().value(TEMPORARY), "0");
}

#[test]
fn a_read_only_user_cannot_make_them() {
    let (server, sql) = start();
    sql.execute("CREATE USER reader PASSWORD 'secret'");
    let reader = Sql::connect(server.config().user("reader").password("secret")).unwrap();
    refused(&reader, "CREATE TEMP TABLE t (a int)", "42501");
    sql.execute("GRANT CREATE ON SCHEMA public TO reader");
    reader.execute("CREATE TEMP TABLE t (a int); INSERT INTO t VALUES (1)");
    assert_eq!(reader.value("SELECT a FROM t"), "1");
}
