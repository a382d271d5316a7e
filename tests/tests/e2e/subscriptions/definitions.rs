//! Subscriptions as objects: their DDL, catalogs and privileges.

use freshet_tests::{Scratch, Server, Sql};

use super::{TABLE, changes};
use crate::support::{NOTHING, assert_mentions, refused, restart, start};

#[test]
fn they_are_listed_altered_and_dropped() {
    let (mut server, sql) = start();
    sql.execute(TABLE);
    sql.execute("CREATE SUBSCRIPTION IF NOT EXISTS s FROM t WITH (retention = '1 s')");
    assert_mentions(&sql.take_notices()[0], "already exists, skipping");
    sql.execute("CREATE SUBSCRIPTION other FROM t WITH (retention = '1D')");
    assert_eq!(sql.lines("SHOW SUBSCRIPTIONS"), ["public.other|86400", "public.s|3600"]);
    sql.execute("DECLARE c SUBSCRIPTION CURSOR FOR s");
    sql.execute(
        "ALTER SUBSCRIPTION s SWAP WITH other; DROP SUBSCRIPTION s; CREATE SCHEMA feeds;
         ALTER SUBSCRIPTION other RENAME TO news; ALTER SUBSCRIPTION news SET SCHEMA feeds;
         ALTER SUBSCRIPTION feeds.news SET RETENTION TO '2 hours'; ALTER TABLE t RENAME TO u;
         COMMENT ON SUBSCRIPTION feeds.news IS 'for the shop'; INSERT INTO u VALUES (1, 'a')",
    );
    assert_eq!(changes(&sql, "FETCH ALL c"), ["1|a|Insert"]);
    let objects = "SELECT kind, status, rows_in, rows_out FROM freshet.objects WHERE name = 'news'";
    assert_eq!(sql.lines(objects), ["subscription|running|1|1"]);

    let sql = restart(&mut server, 3);
    assert_eq!(
        sql.lines("SHOW CREATE SUBSCRIPTION feeds.news"),
        ["feeds.news|CREATE SUBSCRIPTION feeds.news FROM public.u WITH (retention = '2 hours')"]
    );
    let listed = "SELECT s.name, retention_seconds, r.name FROM rw_subscriptions s
        JOIN rw_depend ON objid = s.id JOIN rw_relations r ON r.id = refobjid";
    assert_eq!(sql.lines(listed), ["news|7200|u"]);
    assert_mentions(refused(&sql, "DROP TABLE u", "2BP01"), "subscription \"news\" depends");
    sql.execute("DROP TABLE u CASCADE; DROP SUBSCRIPTION IF EXISTS feeds.news");
    assert_eq!(sql.lines("SHOW SUBSCRIPTIONS FROM feeds"), NOTHING);
}

#[test]
fn an_edited_init_file_changes_the_retention_and_keeps_the_changes() {
    let scratch = Scratch::new("init");
    let path = scratch.write("init.sql", TABLE);
    let mut server = Server::options().flag("--init", path.display()).start();
    server.client().execute("INSERT INTO t VALUES (1, 'a')");
    scratch.write("init.sql", TABLE.replace("1 hour", "2 hours"));
    server.restart();
    let sql = server.client();
    assert_eq!(sql.lines("SHOW SUBSCRIPTIONS"), ["public.s|7200"]);
    assert_mentions(&sql.lines("SHOW CREATE SUBSCRIPTION s")[0], "2 hours");
    sql.execute("DECLARE c SUBSCRIPTION CURSOR FOR s SINCE begin()");
    assert_eq!(changes(&sql, "FETCH ALL c"), ["1|a|Insert"]);
    scratch.write(
        "init.sql",
        format!("CREATE TABLE u (a int); {}", TABLE.replace("FROM t", "FROM u")),
    );
    assert_mentions(server.restart_refused().log, "subscription \"s\"");
}

#[test]
fn mistakes_are_refused() {
    let (_server, sql) = start();
    sql.execute(TABLE);
    sql.execute(
        "CREATE VIEW plain AS SELECT 1; CREATE INDEX i ON t (v); CREATE TEMP TABLE tmp (a int)",
    );
    sql.execute("DECLARE c SUBSCRIPTION CURSOR FOR s");
    let (create, declare) = ("CREATE SUBSCRIPTION x FROM", "DECLARE d SUBSCRIPTION CURSOR FOR");
    for (start, rest, state) in [
        (create, "t", "22023"),
        (create, "t WITH (retention = '0 s')", "22023"),
        (create, "t WITH (retention = '-1 day')", "22023"),
        (create, "t WITH (retention = 'infinity')", "22023"),
        (create, "t WITH (retention = 'soon')", "22007"),
        (create, "t WITH (retention = '1h', colour = 'red')", "22023"),
        (create, "nothing WITH (retention = '1h')", "42P01"),
        (create, "plain WITH (retention = '1h')", "42809"),
        (create, "i WITH (retention = '1h')", "42809"),
        (create, "s WITH (retention = '1h')", "42809"),
        (create, "pg_class WITH (retention = '1h')", "42809"),
        (create, "tmp WITH (retention = '1h')", "0A000"),
        ("CREATE SUBSCRIPTION", "t FROM t WITH (retention = '1h')", "42P07"),
        ("CREATE SUBSCRIPTION", "x CONNECTION 'host=a' PUBLICATION p", "0A000"),
        (declare, "t", "42809"),
        (declare, "nothing", "42P01"),
        (declare, "s SINCE 1", "55000"),
        (declare, "s SINCE -5", "55000"),
        (declare, "s SINCE 99999999999999", "22023"),
        (declare, "s SINCE 18446744073709551615", "22003"),
        (declare, "s SINCE NULL", "22004"),
        (declare, "s SINCE soon", "42703"),
        (declare, "s FULL SINCE now()", "42601"),
        ("FETCH c", "WITH (timeout = '-1 s')", "22023"),
        ("FETCH c", "WITH (patience = '1 s')", "22023"),
        ("SELECT * FROM", "s", "42809"),
        ("INSERT INTO", "s DEFAULT VALUES", "42809"),
        ("DROP TABLE", "s", "42809"),
        ("GRANT INSERT ON", "SUBSCRIPTION s TO PUBLIC", "0LP01"),
        ("SUBSCRIBE TO", "t", "0A000"),
        ("COPY (SUBSCRIBE TO", "(SELECT 1)) TO STDOUT", "0A000"),
        ("COPY (SUBSCRIBE TO", "plain) TO STDOUT", "42809"),
        ("COPY (SUBSCRIBE TO", "t WITH (snapshot = 'maybe')) TO STDOUT", "22023"),
    ] {
        refused(&sql, &format!("{start} {rest}"), state);
    }
}

#[test]
fn reading_takes_a_privilege_at_every_fetch() {
    let (server, sql) = start();
    sql.execute(TABLE);
    sql.execute("CREATE USER ann; CREATE USER bob; GRANT CREATE ON SCHEMA public TO ann");
    let [ann, bob] = ["ann", "bob"].map(|user| Sql::connect(server.config().user(user)).unwrap());
    let create = "CREATE SUBSCRIPTION hers FROM t WITH (retention = '1h')";
    for statement in [
        create,
        "DECLARE c SUBSCRIPTION CURSOR FOR s",
        "DROP SUBSCRIPTION s",
        "ALTER SUBSCRIPTION s SET RETENTION = '1 s'",
        "COPY (SUBSCRIBE TO t) TO STDOUT",
    ] {
        refused(&ann, statement, "42501");
    }
    sql.execute("GRANT SELECT ON t TO ann");
    ann.execute(create);
    ann.execute("GRANT SELECT ON SUBSCRIPTION hers TO bob");
    bob.execute("DECLARE c SUBSCRIPTION CURSOR FOR hers");
    sql.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    assert_eq!(changes(&bob, "FETCH c"), ["1|a|Insert"]);
    sql.execute("REVOKE ALL ON ALL SUBSCRIPTIONS IN SCHEMA public FROM bob");
    assert_mentions(refused(&bob, "FETCH c", "42501"), "subscription hers");
    sql.execute("GRANT pg_read_all_data TO bob; REVOKE SELECT ON t FROM ann");
    assert_mentions(refused(&bob, "FETCH c", "42501"), "table t");
    sql.execute("ALTER SUBSCRIPTION hers OWNER TO root");
    assert_eq!(changes(&bob, "FETCH c"), ["2|b|Insert"]);
}
