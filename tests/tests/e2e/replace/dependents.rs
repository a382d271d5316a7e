//! What a replacement means for views, indexes and names.

use freshet_tests::{Postgres, Sql};

use super::{REPLACE, assert_breaks, notices};
use crate::support::{NOTHING, assert_mentions, refused, restart, start};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, kind text, n int);
    INSERT INTO t SELECT i, 'k' || i % 3, i * 10 FROM generate_series(1, 30) i";

fn rows_in(sql: &Sql, name: &str) -> i64 {
    sql.value(&format!("SELECT rows_in FROM freshet.objects WHERE name = '{name}'"))
        .parse()
        .unwrap()
}

#[test]
fn dependents_of_every_kind_equal_their_queries_on_each_version() {
    const READERS: [(&str, &str); 6] = [
        ("copied", "SELECT * FROM v WHERE n > 50"),
        ("totals", "SELECT kind, sum(n) AS total, max(n) AS most FROM v GROUP BY kind"),
        ("pairs", "SELECT a.n, b.kind FROM v a JOIN v b ON a.n = b.n + 10"),
        ("best", "SELECT kind, n FROM v ORDER BY n DESC LIMIT 3"),
        ("further", "SELECT total, t.id FROM totals JOIN t ON t.n = most"),
        ("counted", "SELECT count(*) AS rows FROM v"),
    ];
    let Some(postgres) = Postgres::shared() else { return };
    let ((mut server, mut sql), oracle) = (start(), postgres.database());
    let both = |sql: &Sql, statement: &str| [sql, &oracle].map(|it| it.execute(statement));
    both(&sql, TABLE);
    sql.execute("CREATE MATERIALIZED VIEW v AS SELECT kind, n FROM t");
    for (name, query) in READERS {
        sql.execute(&format!("CREATE MATERIALIZED VIEW {name} AS {query}"));
    }
    sql.execute(
        "CREATE INDEX by_n ON v (n); CREATE VIEW plain AS SELECT * FROM v;
         CREATE FUNCTION least_n() RETURNS int RETURN (SELECT min(n) FROM v);
         CREATE TABLE fed (n int PRIMARY KEY, kind text);
         CREATE SINK feed INTO fed AS SELECT n, kind FROM v;
         CREATE MATERIALIZED VIEW newer AS SELECT * FROM t WHERE id % 4 <> 0",
    );
    oracle.execute("CREATE VIEW newer AS SELECT * FROM t WHERE id % 4 <> 0");
    let versions = [
        "SELECT kind, n FROM t WHERE id > 7",
        // The hidden key moves, and the input is newer than any dependent.
        "SELECT id * 2 AS first, kind, n + 10 AS n, 'x' AS last FROM newer",
        "SELECT upper(kind) AS kind, id, n FROM t",
    ];
    for (round, version) in (1..).zip(versions) {
        sql.execute(&format!("{REPLACE} v AS {version}"));
        oracle.execute(&format!(
            "DROP VIEW IF EXISTS v, whole CASCADE; CREATE VIEW whole AS {version};
             CREATE VIEW v AS SELECT kind, n FROM whole"
        ));
        READERS.iter().for_each(|(name, query)| {
            _ = oracle.execute(&format!("CREATE VIEW {name} AS {query}"))
        });
        for step in 0..3 {
            let same = |ours: &str, theirs: &str| {
                assert_eq!(
                    sql.sorted_rows(ours),
                    oracle.sorted_rows(theirs),
                    "{ours} on {version}"
                );
            };
            READERS.map(|(name, _)| format!("TABLE {name}")).iter().for_each(|it| same(it, it));
            same("TABLE v", "TABLE whole");
            same("TABLE plain", "TABLE v");
            same("SELECT kind, n FROM fed", "TABLE v");
            same("SELECT kind, n FROM by_n", "TABLE v");
            same("SELECT * FROM v WHERE n = 110", "SELECT * FROM whole WHERE n = 110");
            same("SELECT least_n()", "SELECT min(n) FROM v");
            if step == 1 {
                sql = restart(&mut server, round);
            }
            let id = round * 7 + step;
            both(
                &sql,
                &format!(
                    "UPDATE t SET n = n + 1000, kind = 'k9' WHERE id = {id}; DELETE FROM t WHERE id = {id} + 3"
                ),
            );
        }
    }
    assert_mentions(sql.lines("EXPLAIN SELECT * FROM v WHERE n = 110").concat(), "by_n");
    assert_mentions(refused(&sql, "DROP MATERIALIZED VIEW v", "2BP01").detail().unwrap(), "totals");
    sql.execute("DROP TABLE t CASCADE");
    assert_eq!(sql.lines("SELECT name FROM freshet.objects"), ["fed"]);
}

#[test]
fn a_dependent_takes_only_the_difference_in_the_columns_that_it_reads() {
    let (_server, sql) = start();
    sql.execute(TABLE);
    sql.execute(
        "CREATE MATERIALIZED VIEW v AS SELECT id, kind, n FROM t;
         CREATE MATERIALIZED VIEW kinds AS SELECT id, kind FROM v;
         CREATE MATERIALIZED VIEW numbers AS SELECT id, n FROM v;
         CREATE TABLE asks (id int) APPEND ONLY;
         CREATE MATERIALIZED VIEW answers AS SELECT asks.id, v.n FROM asks
             JOIN v FOR SYSTEM_TIME AS OF PROCTIME() ON v.id = asks.id AND v.n > asks.id;
         INSERT INTO asks VALUES (1)",
    );
    let taken = || ["kinds", "numbers"].map(|name| rows_in(&sql, name));
    assert_eq!(taken(), [30, 30]);
    sql.execute(&format!(
        "{REPLACE} v AS SELECT -id AS added, id, kind, CASE WHEN id < 3 THEN 7 ELSE n END AS n
         FROM t WHERE id <> 30"
    ));
    assert_eq!(taken(), [31, 35]);
    sql.execute("INSERT INTO asks VALUES (2), (3), (30)");
    assert_eq!(sql.lines("SELECT * FROM answers ORDER BY id"), ["1|10", "2|7", "3|30"]);
}

#[test]
fn a_change_that_would_break_a_dependent_is_refused_by_its_name() {
    let (_server, sql) = start();
    sql.execute(TABLE);
    sql.execute("CREATE MATERIALIZED VIEW v AS SELECT id, kind, n FROM t");
    let view = "materialized view \"d\"";
    let cases = [
        ("MATERIALIZED VIEW d AS SELECT n FROM v", "SELECT id, kind FROM t", view, "\"n\", which"),
        (
            "MATERIALIZED VIEW d AS SELECT n FROM v",
            "SELECT id, n::text FROM t",
            view,
            "integer to text",
        ),
        (
            "MATERIALIZED VIEW d AS SELECT n FROM v",
            "SELECT t.id, t.n FROM t JOIN t u USING (kind)",
            view,
            "key, which would change",
        ),
        ("VIEW d AS SELECT kind FROM v", "SELECT id, n FROM t", "view \"d\"", "\"kind\""),
        ("VIEW d AS SELECT * FROM v", "SELECT id, n, kind FROM t", "view \"d\"", "order"),
        ("INDEX d ON v (n)", "SELECT id, n FROM t", "index \"d\"", "\"kind\""),
    ];
    for (dependent, query, named, reason) in cases {
        sql.execute(&format!("CREATE {dependent}"));
        assert_breaks(&sql, query, named, reason);
        sql.execute(&format!("DROP {} d", dependent.split(" d ").next().unwrap()));
    }
    sql.execute("CREATE MATERIALIZED VIEW d AS SELECT sum(n)::int AS n FROM v");
    refused(&sql, &format!("{REPLACE} v AS SELECT * FROM v"), "42P17");
    refused(&sql, &format!("{REPLACE} v AS SELECT n FROM d"), "42P17");
    refused(&sql, &format!("{REPLACE} t AS SELECT 1"), "42809");
    // What no dependent needs may change, the key included.
    sql.execute(&format!("{REPLACE} v AS SELECT kind, count(*)::int AS n FROM t GROUP BY kind"));
    assert_eq!(sql.lines("TABLE d"), ["30"]);
}

#[test]
fn what_relies_on_an_unchanging_past_takes_only_what_it_can() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE t (at int, n int, WATERMARK FOR at AS at - 1) APPEND ONLY;
         INSERT INTO t SELECT i, i FROM generate_series(1, 10) i;
         CREATE MATERIALIZED VIEW v AS SELECT at, n FROM t WHERE n > 5;
         CREATE MATERIALIZED VIEW part AS SELECT n FROM v WHERE n < 9;
         CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM part;
         CREATE MATERIALIZED VIEW smallest AS SELECT min(n) FROM part",
    );
    let part = "materialized view \"part\"";
    assert_breaks(&sql, "SELECT at, n FROM t WHERE n > 7", part, "take back 2 of its rows");
    assert_breaks(&sql, "SELECT DISTINCT ON (at) at, n FROM t", part, "");
    sql.execute(&format!("{REPLACE} v AS SELECT at, n FROM t WHERE n > 3"));
    assert_eq!(sql.lines("SELECT * FROM total, smallest"), ["30|4"]);
    sql.execute("DROP MATERIALIZED VIEW smallest");
    sql.execute(&format!("{REPLACE} v AS SELECT at, n FROM t WHERE n > 6"));
    assert_eq!(sql.lines("TABLE total"), ["15"]);

    sql.execute(
        "CREATE MATERIALIZED VIEW closed AS SELECT at, sum(n) FROM v GROUP BY at EMIT ON WINDOW CLOSE;
         CREATE MATERIALIZED VIEW newer AS SELECT * FROM t",
    );
    let closed = "materialized view \"closed\"";
    assert_breaks(&sql, "SELECT at, n FROM t", closed, "would make 6 changes");
    assert_breaks(&sql, "SELECT at + 0 * n AS at, n FROM t WHERE n > 6", closed, "watermark");
    sql.execute(&format!("{REPLACE} v AS SELECT -n AS added, at, n FROM t WHERE n > 6"));
    sql.execute("INSERT INTO t VALUES (20, 20)");
    assert_eq!(sql.lines("SELECT at FROM closed ORDER BY at"), ["7", "8", "9", "10"]);
}

#[test]
fn the_view_keeps_its_owner_grants_and_comments_and_an_unchanged_one_all_else() {
    let (server, sql) = start();
    sql.execute(TABLE);
    let create = format!("{REPLACE} v AS SELECT id, n FROM t WHERE n > 100");
    sql.execute(&create);
    sql.execute(
        "CREATE USER ann; CREATE USER bob; ALTER MATERIALIZED VIEW v OWNER TO ann;
         GRANT SELECT ON v TO bob; GRANT SELECT ON t TO bob; GRANT CREATE ON SCHEMA public TO bob;
         COMMENT ON MATERIALIZED VIEW v IS 'big'; COMMENT ON COLUMN v.n IS 'size';
         ALTER TABLE t ADD COLUMN later int",
    );
    let oid = || sql.value("SELECT 'v'::regclass::oid");
    let first = oid();
    sql.execute(&create.replace("SELECT id,", "select\n ID , -- the key\n"));
    assert_mentions(notices(&sql), "materialized view \"v\" is unchanged");
    assert_eq!(oid(), first);

    let bob = Sql::connect(server.config().user("bob")).unwrap();
    refused(&bob, &format!("{REPLACE} v AS SELECT 1 AS id"), "42501");
    // A transaction that began earlier reads the new version as it would any new view.
    sql.execute("CREATE INDEX ON v (n)");
    bob.execute("BEGIN; SELECT * FROM v");
    sql.execute(&format!("{REPLACE} v AS SELECT id, kind, n FROM t"));
    assert_eq!(bob.lines("SELECT id, n FROM v WHERE n = 10"), ["1|10"]);
    let kept = "SELECT pg_get_userbyid(relowner), obj_description(oid), col_description(oid, 3)
                FROM pg_class WHERE relname = 'v'";
    assert_eq!(sql.lines(kept), ["ann|big|size"]);
    assert_eq!(sql.lines("SELECT name FROM freshet.views WHERE name = 'v'"), ["v"]);
    assert_mentions(sql.lines("SHOW CREATE MATERIALIZED VIEW v").concat(), "id, kind, n FROM t");
}

#[test]
fn a_swap_exchanges_names_and_dependents_stay_with_their_objects() {
    let (mut server, sql) = start();
    let kinds = [
        ("TABLE", "# (n int PRIMARY KEY DEFAULT @)"),
        ("MATERIALIZED VIEW", "# AS SELECT @ AS n"),
        ("VIEW", "# AS SELECT @ AS n"),
        ("SOURCE", "# (n@ int) WITH (connector = 'datagen')"),
        ("SINK", "# AS SELECT @ AS n WITH (connector = 'blackhole')"),
        ("SUBSCRIPTION", "# FROM a0 WITH (retention = '@ seconds')"),
    ];
    for (number, (kind, rest)) in kinds.into_iter().enumerate() {
        for (name, mark) in [("a", "111"), ("b", "222")] {
            let rest = rest.replace('#', &format!("{name}{number}")).replace('@', mark);
            sql.execute(&format!("CREATE {kind} {rest}"));
        }
    }
    sql.execute("CREATE MATERIALIZED VIEW reader AS SELECT a0.n + a1.n + a2.n FROM a0, a1, a2");
    for (number, (kind, _)) in kinds.into_iter().enumerate() {
        sql.execute(&format!("ALTER {kind} a{number} SWAP WITH b{number}"));
        refused(&sql, &format!("ALTER {kind} a{number} SWAP WITH a{number}"), "42P17");
        refused(&sql, &format!("ALTER {kind} a{number} SWAP WITH a{}", (number + 3) % 6), "42809");
    }
    let sql = restart(&mut server, 2);
    for (number, (kind, _)) in kinds.into_iter().enumerate() {
        for (name, mark) in [("a", "222"), ("b", "111")] {
            assert_mentions(
                sql.lines(&format!("SHOW CREATE {kind} {name}{number}")).concat(),
                mark,
            );
        }
    }
    sql.execute("INSERT INTO a0 VALUES (1)");
    assert_eq!(sql.lines("TABLE reader"), NOTHING);
    sql.execute("INSERT INTO b0 VALUES (1)");
    assert_eq!(sql.lines("TABLE reader"), ["223"]);
}
