//! What each user may do. Wherever PostgreSQL has the statement, it gives the expected outcome.

use std::collections::BTreeMap;

use freshet_tests::{Postgres, Redis, Sql};

use super::as_user;
use crate::support::{assert_mentions, into_redis, refused, restart, start};

/// Each line is a user and a statement. `admin` is the superuser.
const SCRIPT: &str = "
admin CREATE USER p_ann
admin CREATE USER p_bob
admin CREATE USER p_eve CREATEROLE
admin CREATE ROLE p_readers
admin CREATE TABLE t (k int PRIMARY KEY, v int)
admin INSERT INTO t VALUES (1, 10), (2, 20)
admin CREATE VIEW plain AS SELECT k FROM t
admin CREATE MATERIALIZED VIEW kept AS SELECT sum(v) FROM t
admin CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT sum(v) FROM t'
admin CREATE VIEW through AS SELECT total()
admin CREATE INDEX ON t (v)
p_ann SELECT * FROM t
p_ann SELECT count(*) FROM t
p_ann SELECT k FROM t WHERE v = 10
p_ann SELECT (SELECT max(v) FROM t)
p_ann WITH w AS (SELECT * FROM t) SELECT * FROM w
p_ann SELECT 1 WHERE EXISTS (SELECT FROM t)
p_ann EXPLAIN SELECT * FROM t
p_ann EXPLAIN DELETE FROM t
p_ann COPY t TO STDOUT
p_ann COPY (SELECT * FROM t) TO STDOUT
p_ann COPY t FROM STDIN
p_ann DECLARE c CURSOR WITH HOLD FOR SELECT * FROM t
p_ann SELECT * FROM plain
p_ann SELECT * FROM kept
p_ann SELECT total()
p_ann INSERT INTO t VALUES (3, 30)
p_ann UPDATE t SET v = 0
p_ann DELETE FROM t
p_ann TRUNCATE t
p_ann DROP TABLE t
p_ann DROP TABLE IF EXISTS t CASCADE
p_ann ALTER TABLE t ADD COLUMN w int
p_ann ALTER TABLE t RENAME TO u
p_ann ALTER TABLE t OWNER TO p_ann
p_ann COMMENT ON TABLE t IS 'mine'
p_ann CREATE INDEX ON t (v, k)
p_ann CREATE TABLE mine (a int)
p_ann CREATE SCHEMA mine
p_ann CREATE DATABASE p_mine
p_ann CREATE USER p_friend
p_ann GRANT SELECT ON t TO p_ann
p_ann GRANT p_readers TO p_ann
p_ann ALTER USER p_ann SUPERUSER
p_ann ALTER USER p_ann CREATEDB
p_ann ALTER USER p_bob PASSWORD 'taken'
p_ann DROP USER p_bob
admin GRANT SELECT ON plain, through TO p_ann
p_ann SELECT * FROM plain ORDER BY k
p_ann SELECT * FROM through
p_ann SELECT * FROM t
admin GRANT SELECT ON ALL TABLES IN SCHEMA public TO p_readers
admin GRANT p_readers TO p_ann
admin GRANT p_ann TO p_readers
p_ann SELECT * FROM kept
p_ann SELECT total()
p_ann PREPARE again AS SELECT v FROM t WHERE k = 1
p_ann EXECUTE again
admin REVOKE EXECUTE ON FUNCTION total() FROM PUBLIC
p_ann SELECT total()
admin CREATE TABLE later (a int)
p_ann SELECT * FROM later
admin ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO p_readers
admin CREATE MATERIALIZED VIEW latest AS SELECT count(*) FROM t
p_ann SELECT * FROM latest
admin REVOKE p_readers FROM p_ann
p_ann EXECUTE again
p_ann SELECT * FROM latest
admin GRANT INSERT ON t TO p_bob
p_bob INSERT INTO t VALUES (3, 30)
p_bob INSERT INTO t VALUES (1, 0)
p_bob INSERT INTO t VALUES (7, 0), (7, 1)
p_bob INSERT INTO t VALUES (1, 0) ON CONFLICT DO NOTHING
p_bob INSERT INTO t VALUES (1, 0) ON CONFLICT (k) DO UPDATE SET v = 0
p_bob INSERT INTO t VALUES (4, 40) RETURNING v
p_bob INSERT INTO t SELECT k + 10, v FROM t
admin GRANT UPDATE, DELETE ON t TO p_bob
p_bob UPDATE t SET v = v + 1
p_bob UPDATE t SET v = 5 WHERE v = 10
p_bob DELETE FROM t WHERE v = 10
p_bob DELETE FROM t RETURNING *
admin SELECT * FROM t ORDER BY k
p_bob UPDATE t SET v = -v
p_bob UPDATE t SET v = DEFAULT
p_bob UPDATE t SET v = (-1)::int
p_bob UPDATE t SET v = 5
p_bob TRUNCATE t
admin GRANT SELECT ON t TO PUBLIC
p_bob SELECT * FROM t ORDER BY k
admin REVOKE ALL ON t FROM PUBLIC, p_bob
p_bob DELETE FROM t
admin GRANT USAGE ON t TO p_bob
admin GRANT SELECT ON t TO p_nobody
admin CREATE SCHEMA s
admin CREATE TABLE s.t (a int)
admin GRANT SELECT ON s.t TO p_bob
p_bob SELECT * FROM s.t
p_bob SET search_path = s, public
p_bob SELECT 't'::regclass = 'public.t'::regclass, to_regclass('t') = 'public.t'::regclass
p_bob RESET search_path
admin GRANT USAGE, CREATE ON SCHEMA s TO p_bob
p_bob SELECT * FROM s.t
p_bob CREATE TABLE s.copy AS SELECT * FROM public.t
p_bob CREATE MATERIALIZED VIEW s.spy AS SELECT * FROM public.t
p_bob CREATE TABLE s.own (a int)
p_bob INSERT INTO s.own VALUES (1)
p_bob CREATE VIEW s.peek AS SELECT * FROM s.t
p_bob ALTER TABLE s.own SET SCHEMA public
p_bob ALTER TABLE s.own OWNER TO p_ann
p_bob CREATE OR REPLACE VIEW public.plain AS SELECT 1 AS k
admin REVOKE SELECT ON s.t FROM p_bob
p_bob SELECT * FROM s.peek
admin DROP USER p_bob
admin ALTER TABLE later OWNER TO p_ann
p_ann INSERT INTO later VALUES (1) RETURNING a
p_ann DROP TABLE later
admin ALTER SCHEMA s OWNER TO p_bob
admin REASSIGN OWNED BY p_bob TO p_ann
admin DROP OWNED BY p_bob
admin DROP USER p_bob
p_ann SELECT * FROM s.own
p_ann DROP TABLE s.t CASCADE
admin CREATE SCHEMA AUTHORIZATION p_eve
p_eve CREATE TABLE home (a int)
p_eve SELECT * FROM p_eve.home
admin CREATE SCHEMA given AUTHORIZATION p_ann
p_ann DROP SCHEMA given
p_eve CREATE USER p_friend PASSWORD 'secret'
p_eve CREATE USER p_boss SUPERUSER
p_eve CREATE USER p_boss CREATEDB
p_eve CREATE USER p_boss IN ROLE p_readers
p_eve GRANT p_readers TO p_eve
p_eve GRANT pg_read_all_data TO p_eve
p_eve ALTER USER p_ann PASSWORD 'taken'
p_eve ALTER USER p_friend NOLOGIN
p_eve DROP USER p_friend
admin GRANT pg_read_all_data TO p_eve
p_eve SELECT * FROM s.own
p_eve DELETE FROM s.own
admin CREATE USER p_ann
admin CREATE USER pg_mine
admin DROP USER p_nobody
admin DROP USER IF EXISTS p_nobody
";

#[test]
fn each_statement_is_allowed_or_refused_as_in_postgresql() {
    let Some(postgres) = Postgres::shared() else { return };
    let (_server, ours) = start();
    let mut sides = [postgres.database(), ours].map(|admin| BTreeMap::from([("admin", admin)]));
    let mut differences = Vec::new();
    for (user, statement) in SCRIPT.trim().lines().map(|line| line.split_once(' ').unwrap()) {
        let [expected, actual] = sides.each_mut().map(|clients| {
            let mut config = clients["admin"].config().clone();
            let connect = || Sql::connect(config.user(user)).unwrap();
            let outcome = clients.entry(user).or_insert_with(connect).try_rows(statement);
            outcome.map_err(|error| error.code().code().to_owned())
        });
        if expected != actual {
            differences.push(format!("{user}: {statement}: {actual:?}, not {expected:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn indexes_sinks_and_error_rows_are_no_way_round() {
    let (mut server, root) = start();
    root.execute(
        "CREATE USER ann; GRANT CREATE ON SCHEMA public TO ann;
         CREATE TABLE t (k int PRIMARY KEY, v int); CREATE INDEX by_v ON t (v);
         CREATE MATERIALIZED VIEW ratio AS SELECT k, 1 / v AS r FROM t;
         CREATE TABLE copy (k int PRIMARY KEY, v int); CREATE SINK copier INTO copy FROM t",
    );
    root.execute("INSERT INTO t VALUES (1, 0)");
    let root = restart(&mut server, 1);
    let ann = as_user(&server, "ann");
    ann.execute("CREATE TABLE own (k int PRIMARY KEY, v int)");
    for statement in [
        "SELECT * FROM by_v",
        "DROP INDEX by_v",
        "CREATE SINK s INTO own FROM t",
        "CREATE SINK s INTO own AS SELECT * FROM by_v",
        "CREATE SINK s INTO t FROM own",
        "DROP SINK copier",
        "ALTER TABLE own SWAP WITH t",
        "EXPLAIN CREATE MATERIALIZED VIEW m AS SELECT * FROM t",
    ] {
        refused(&ann, statement, "42501");
    }
    root.execute("GRANT INSERT ON t TO ann");
    refused(&ann, "CREATE SINK s INTO t FROM own", "42501");
    assert_eq!(ann.value("SELECT count(*) FROM freshet.errors"), "0");

    root.execute("GRANT SELECT ON MATERIALIZED VIEW ratio TO ann");
    assert_eq!(ann.value("SELECT count(*) FROM freshet.errors"), "0");

    root.execute("GRANT ALL ON t TO ann");
    assert_eq!(ann.value("SELECT count(*) FROM by_v"), "1");
    assert_eq!(ann.value("SELECT count(*) FROM freshet.errors"), "1");
    ann.execute("CREATE SINK s INTO t FROM own");
}

#[test]
fn a_refused_update_quotes_its_row_only_to_those_who_may_read_it() {
    let (server, root) = start();
    root.execute(
        "CREATE TABLE t (a int, b text, c int NOT NULL, PRIMARY KEY (a, b));
         INSERT INTO t VALUES (1, 'private', 0), (2, 'private', 0);
         CREATE USER ann; GRANT UPDATE ON t TO ann",
    );
    let ann = as_user(&server, "ann");
    for (update, state) in [("UPDATE t SET c = NULL", "23502"), ("UPDATE t SET a = 3", "23505")] {
        assert_mentions(refused(&root, update, state).detail().unwrap(), "private");
        for statement in [update, &format!("{update}; SELECT 1")] {
            assert_eq!(refused(&ann, statement, state).detail(), None);
        }
    }
}

#[test]
fn connectors_files_and_credentials_each_take_a_privilege() {
    let Some(redis) = Redis::start() else { return };
    let (server, root) = start();
    root.execute("CREATE USER ann; GRANT CREATE ON SCHEMA public TO ann");
    root.execute(&format!("CREATE SECRET url WITH (backend = 'meta') AS '{}'", redis.url()));
    let ann = as_user(&server, "ann");
    ann.execute("CREATE TABLE t (id int PRIMARY KEY)");
    let format = "FORMAT UPSERT ENCODE JSON";
    root.execute(&format!("CREATE SINK roots FROM t {} {format}", into_redis(&redis)));
    for action in ["ALTER SINK roots PAUSE", "ALTER SINK roots RESYNC", "VALIDATE SINK roots"] {
        refused(&ann, action, "42501");
    }
    let sink = format!("CREATE SINK s FROM t {} {format}", into_redis(&redis));
    let closed = freshet_tests::Port::reserve();
    let kafka = format!("properties.bootstrap.server = '127.0.0.1:{}'", closed.number());
    let source = |more: &str| {
        format!(
            "(a int) WITH (connector = 'kafka', topic = 't', {kafka} {more}) FORMAT PLAIN ENCODE JSON"
        )
    };
    refused(&ann, &sink, "42501");
    refused(&ann, &format!("CREATE SOURCE s {}", source("")), "42501");
    refused(&ann, &format!("CREATE TABLE s {}", source("")), "42501");
    refused(&ann, &format!("CREATE CONNECTION c WITH (type = 'kafka', {kafka})"), "42501");

    root.execute("ALTER USER ann CREATECONNECTOR");
    ann.execute(&sink);
    let from_file = source(", properties.ssl.ca.location = 'ca.pem'");
    refused(&ann, &format!("CREATE SOURCE f {from_file}"), "42501");
    let by_secret = "CREATE SINK u FROM t WITH (connector = 'redis', redis.url = SECRET url)";
    refused(&ann, &format!("{by_secret} {format}"), "42501");
    refused(&ann, "ALTER SINK s CONNECTOR WITH (redis.url = SECRET url)", "42501");
    refused(&ann, "ALTER SECRET url WITH (backend = 'meta') AS 'mine'", "42501");

    root.execute("GRANT USAGE ON SECRET url TO ann");
    ann.execute(&format!("{by_secret} {format}"));
    root.execute("ALTER USER ann NOCREATECONNECTOR");
    refused(&ann, &format!("ALTER SINK s CONNECTOR WITH (redis.url = '{}')", redis.url()), "42501");
}
