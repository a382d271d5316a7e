//! The functions of the catalog and the session, in what a script on one connection cannot show.

use std::error::Error;
use std::thread;

use freshet_tests::{Postgres, Sql, wait_until};
use tokio_postgres::types::{FromSql, Type};

use crate::support::{assert_mentions, refused, start};

/// A value of any type in binary format.
#[derive(Debug, PartialEq)]
struct Binary(u32, Vec<u8>);

impl FromSql<'_> for Binary {
    fn from_sql(of: &Type, raw: &[u8]) -> Result<Binary, Box<dyn Error + Sync + Send>> {
        Ok(Binary(of.oid(), raw.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

#[test]
fn the_binary_forms_are_postgresql_s() {
    let Some(postgres) = Postgres::shared() else { return };
    let ((_server, ours), theirs) = (start(), postgres.database());
    let query = r#"SELECT 4000000000::oid, '7'::xid, 'a'::name, 'é'::"char", ''::"char",
        '1 -2'::int2vector, ''::int2vector, '23 25'::oidvector, 'int8'::regtype, pg_sleep(0),
        'pg_catalog'::regnamespace, '{int,text}'::regtype[], '{a,b}'::name[], '{r}'::"char"[]"#;
    let values = |sql: &Sql| -> Vec<Binary> {
        let row = sql.block_on(sql.client().query_one(query, &[])).unwrap();
        (0..row.len()).map(|column| row.get(column)).collect()
    };
    assert_eq!(values(&ours), values(&theirs));
}

#[test]
fn a_parameter_is_looked_up_each_time_that_its_statement_runs() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE first (a int)");
    let query = "SELECT $1::text::regclass::oid, $2::oid::regclass::text";
    let prepared = sql.block_on(sql.client().prepare(query)).unwrap();
    let oid: u32 = sql.value("SELECT 'first'::regclass::oid").parse().unwrap();
    let run = |name: &str| {
        let row = sql.block_on(sql.client().query_one(&prepared, &[&name, &oid])).unwrap();
        (row.get::<_, u32>(0), row.get::<_, String>(1))
    };
    assert_eq!(run("first"), (oid, "first".to_owned()));
    sql.execute("ALTER TABLE first RENAME TO second");
    assert_eq!(run("second"), (oid, "second".to_owned()));
    sql.execute("SET search_path = ''");
    assert_eq!(run("public.second"), (oid, "public.second".to_owned()));
}

#[test]
fn nothing_stored_or_maintained_may_read_the_catalog() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE t (id oid, label text)");
    sql.execute("CREATE VIEW named AS SELECT id::regclass AS name, format_type(id, NULL) FROM t");
    sql.execute(
        "CREATE FUNCTION who(oid) RETURNS text LANGUAGE sql AS 'SELECT pg_get_userbyid($1)'",
    );
    for (statement, culprit) in [
        ("CREATE MATERIALIZED VIEW v AS SELECT format_type(id, 1) FROM t", "format_type"),
        ("CREATE MATERIALIZED VIEW v AS SELECT label::regclass::oid FROM t", "regclass"),
        ("CREATE MATERIALIZED VIEW v AS SELECT 1 FROM t WHERE id = 't'::regclass", "regclass"),
        ("CREATE MATERIALIZED VIEW v AS SELECT format_type FROM named", "regclass"),
        ("CREATE MATERIALIZED VIEW v AS SELECT who(id) FROM t", "pg_get_userbyid"),
        ("CREATE INDEX ON t (current_setting(label))", "current_setting"),
        ("CREATE TABLE u (a int DEFAULT pg_backend_pid())", "pg_backend_pid"),
        ("CREATE TABLE u (a text DEFAULT who(10))", "pg_get_userbyid"),
        ("CREATE TABLE u (a regclass[])", "regclass"),
        ("CREATE TABLE u (a regtype)", "regtype"),
        ("CREATE TABLE u AS SELECT name FROM named", "regclass"),
        ("ALTER TABLE t ADD COLUMN owner regrole", "regrole"),
    ] {
        assert_mentions(refused(&sql, statement, "0A000").message(), culprit);
    }
    sql.execute("INSERT INTO t VALUES ('t'::regclass, who(10))");
    assert_eq!(sql.lines("SELECT name, label FROM named, t"), ["t|root"]);
}

#[test]
fn sizes_follow_what_is_stored() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, body text); CREATE INDEX ON t (body)");
    assert_eq!(sql.value("SELECT pg_total_relation_size('t')"), "0");
    sql.execute("INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 1000) n");
    let holds = "SELECT pg_table_size('t') > 16000, pg_indexes_size('t') > 16000,
        pg_total_relation_size('t') = pg_table_size('t') + pg_indexes_size('t'),
        pg_database_size('dev') = pg_total_relation_size('t')";
    assert_eq!(sql.lines(holds), ["t|t|t|t"]);
}

#[test]
fn a_view_s_definition_has_the_names_that_things_have_now() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE t (a int); CREATE MATERIALIZED VIEW \"as\" (b) AS SELECT a FROM t");
    assert_eq!(sql.value("SELECT pg_get_viewdef('\"as\"')"), " SELECT a FROM t;");
    sql.execute("ALTER TABLE t RENAME TO u");
    assert_mentions(sql.value("SELECT pg_get_viewdef('\"as\"')"), "FROM public.u");
}

#[test]
fn a_sleep_ends_with_its_statement_s_time() {
    let (_server, sql) = start();
    sql.execute("SET statement_timeout = 50");
    for sleep in [
        "SELECT pg_sleep('infinity')",
        "SELECT count(*) FROM pg_sleep(3600)",
        "SELECT 1 FROM (SELECT pg_sleep(n) FROM generate_series(1, 9) n) s",
    ] {
        refused(&sql, sleep, "57014");
    }
}

#[test]
fn an_advisory_lock_keeps_others_out_until_it_is_released() {
    let (server, first) = start();
    let second = server.client();
    let is_free =
        |key: &str| second.value(&format!("SELECT pg_try_advisory_xact_lock({key})")) == "t";
    first.execute("SELECT pg_advisory_lock(1), pg_advisory_lock(1), pg_advisory_lock_shared(2)");
    assert_eq!([is_free("1"), is_free("2"), is_free("0, 1")], [false, false, true]);
    assert_eq!(second.value("SELECT pg_try_advisory_xact_lock_shared(2)"), "t");
    for is_last in [false, true] {
        assert_eq!(first.value("SELECT pg_advisory_unlock(1)"), "t");
        assert_eq!(is_free("1"), is_last);
    }
    first.execute("DISCARD ALL");
    assert!(is_free("2"));

    first.execute("BEGIN; SELECT pg_advisory_xact_lock(3), pg_advisory_lock(4)");
    second.execute("SET lock_timeout = 10");
    refused(&second, "SELECT pg_advisory_lock(3)", "55P03");
    first.execute("ROLLBACK");
    assert_eq!([is_free("3"), is_free("4")], [true, false]);
    drop(first);
    wait_until("the lock of a closed session is free", || is_free("4"));
}

#[test]
fn one_of_two_sessions_that_wait_for_each_other_is_refused() {
    let (server, _) = start();
    let sessions = [(1, 2), (2, 1)].map(|(held, wanted)| {
        let sql = server.client();
        sql.execute(&format!("SELECT pg_advisory_lock({held})"));
        (sql, wanted)
    });
    let waits = sessions.map(|(sql, wanted)| {
        thread::spawn(move || {
            let outcome = sql.try_execute(&format!("SELECT pg_advisory_lock({wanted})"));
            sql.execute("SELECT pg_advisory_unlock_all()");
            outcome.err().map(|error| error.code().code().to_owned())
        })
    });
    let states: Vec<_> = waits.into_iter().filter_map(|wait| wait.join().unwrap()).collect();
    assert_eq!(states, ["40P01"]);
}
