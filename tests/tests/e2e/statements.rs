//! Statements whose results a script cannot compare: what they return, what PostgreSQL lacks, and
//! what happens when they race.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::thread;

use freshet_tests::{Kafka, Postgres, Redis, wait_until};

use crate::redis_sink::{UPSERT, with_people};
use crate::support::{
    NOTHING, assert_mentions, assert_redis, flushed, from_topic, into_redis, refused, restart,
    start, values,
};

#[test]
fn returning_and_settings_give_what_postgres_gives() {
    let Some(postgres) = Postgres::shared() else { return };
    let ((_server, sql), postgres) = (start(), postgres.database());
    for statement in [
        "CREATE TABLE t (id int PRIMARY KEY, n numeric(3, 1) DEFAULT 1,
                         twice numeric GENERATED ALWAYS AS (n * 2) STORED)",
        "INSERT INTO t VALUES (2, 2.25), (1, DEFAULT) RETURNING *, id + 1 AS next",
        "INSERT INTO t AS old (id, n) VALUES (5, 5), (2, 7), (4, 4), (1, 0) ON CONFLICT (id)
         DO UPDATE SET n = old.n + excluded.n WHERE excluded.n > 0 RETURNING id, twice",
        "INSERT INTO t (id) VALUES (1), (6) ON CONFLICT DO NOTHING RETURNING id",
        "UPDATE t SET n = 0 WHERE id = 4 RETURNING twice, (SELECT sum(n) FROM t)",
        "UPDATE t SET n = v.n FROM (VALUES (5, 3, 'x')) v (id, n, why) WHERE t.id = v.id RETURNING *",
        "WITH gone AS (SELECT 6 AS id) DELETE FROM t USING gone WHERE t.id = gone.id RETURNING *",
        "WITH seven AS (SELECT 7 + 0 * random() AS id) INSERT INTO t SELECT * FROM seven RETURNING t",
        "WITH low AS (SELECT min(id) FROM t) UPDATE t SET n = 8 WHERE id = (TABLE low) RETURNING n",
        "DELETE FROM t WHERE false RETURNING id",
        "SET statement_timeout = '120s'; SHOW statement_timeout",
        "SET search_path = \"Odd, name\", public; SHOW search_path",
        "SET app.tenant = 7; SELECT current_setting('App.Tenant'), current_schema",
        "RESET ALL; SELECT current_setting('statement_timeout')",
        "SET TIME ZONE INTERVAL '-03:30' HOUR TO MINUTE; SELECT timestamptz '2024-01-01 00:00Z'",
        "CREATE VIEW noon AS SELECT timestamptz '2024-01-01 12:00'::text AS at, now() AS now",
        "SET TIME ZONE 'Asia/Tokyo'; SELECT at, now = now() FROM noon",
    ] {
        assert_eq!(sql.rows(statement), postgres.rows(statement), "{statement}");
    }
    let upsert = "INSERT INTO t (id) VALUES ($1) ON CONFLICT (id) DO UPDATE SET n = $2::int
                  RETURNING n::int + $1";
    let row = sql.block_on(sql.client().query_one(upsert, &[&1, &30])).unwrap();
    assert_eq!(row.get::<_, i32>(0), 31);
}

#[test]
fn settings_change_how_statements_run() {
    let (_server, sql) = with_people();
    sql.execute("SET batch_expr_strict_mode = false");
    assert_eq!(sql.lines("SELECT 2 / (id - 1) FROM people ORDER BY id"), ["NULL", "2"]);
    refused(&sql, "UPDATE people SET id = id / 0", "22012");
    sql.execute("SET statement_timeout = 20");
    let endless = "SELECT count(*) FROM generate_series(1, 1e15::bigint)";
    assert_mentions(refused(&sql, endless, "57014"), "statement timeout");
    sql.execute("RESET ALL; SET RW_IMPLICIT_FLUSH TO on; SET client_min_messages = warning");
    assert_eq!(sql.value("SHOW implicit_flush"), "true");
    refused(&sql, "SET background_ddl = perhaps", "22023");
    sql.execute("DROP TABLE IF EXISTS nothing");
    assert!(sql.take_notices().is_empty());
    sql.execute(
        "SET background_ddl = true; CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM people",
    );
    assert_eq!(sql.lines("WAIT; SELECT * FROM v"), ["2"]);

    // A prepared statement follows the search path.
    sql.execute("CREATE SCHEMA other; CREATE TABLE other.people AS SELECT 9 AS id");
    let highest = sql.block_on(sql.client().prepare("SELECT max(id) FROM people")).unwrap();
    let run = || sql.block_on(sql.client().query_one(&highest, &[])).unwrap().get::<_, i32>(0);
    assert_eq!(run(), 2);
    sql.execute("SET search_path = other");
    assert_eq!(run(), 9);
}

#[test]
fn a_statement_that_ends_late_does_not_time_out_the_next() {
    let (_server, sql) = start();
    // Binding these takes far longer than the timeout, and nothing interrupts it.
    let rows = values(1..=5000, |n| format!("{n} + 1"));
    sql.execute(&format!(
        "SET statement_timeout = 1; PREPARE late AS VALUES {rows}; RESET statement_timeout"
    ));
    assert_eq!(sql.value("SHOW statement_timeout"), "0");
}

#[test]
fn a_table_decides_what_a_repeated_key_does() {
    let (mut server, sql) = start();
    let tables = [
        ("first", "ON CONFLICT DO NOTHING", "1|2|a|NULL"),
        ("merged", "ON CONFLICT DO UPDATE IF NOT NULL", "1|1|c|d"),
        ("newest", "WITH VERSION COLUMN (version)", "1|3|NULL|b"),
        ("both", "ON CONFLICT DO UPDATE IF NOT NULL WITH VERSION COLUMN (version)", "1|3|a|b"),
    ];
    for (name, clause, _) in tables {
        let columns = "id int PRIMARY KEY, version int, x text, y text";
        sql.execute(&format!("CREATE TABLE t_{name} ({columns}) {clause}"));
        sql.execute(&format!("INSERT INTO t_{name} VALUES (1, 2, 'a', NULL), (1, 3, NULL, 'b')"));
    }
    let sql = restart(&mut server, 2);
    for (name, _, expected) in tables {
        sql.execute(&format!(
            "INSERT INTO t_{name} VALUES (1, 1, 'c', NULL), (1, NULL, NULL, 'd')"
        ));
        assert_eq!(sql.lines(&format!("SELECT * FROM t_{name}")), [expected], "{name}");
    }
    refused(&sql, "CREATE TABLE t (id int PRIMARY KEY) APPEND ONLY ON CONFLICT OVERWRITE", "42P16");
}

#[test]
fn concurrent_upserts_lose_nothing() {
    let (server, sql) = start();
    sql.execute("CREATE TABLE counts (id int PRIMARY KEY, n int)");
    let first_writers = AtomicI32::new(0);
    thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| {
                let writer = server.client();
                for id in 0..20 {
                    let n = writer.value(&format!(
                        "INSERT INTO counts VALUES ({id}, 1)
                         ON CONFLICT (id) DO UPDATE SET n = counts.n + 1 RETURNING n"
                    ));
                    first_writers.fetch_add(i32::from(n == "1"), SeqCst);
                }
            });
        }
    });
    assert_eq!(sql.lines("SELECT n, count(*) FROM counts GROUP BY n"), ["5|20"]);
    assert_eq!(first_writers.into_inner(), 20);
}

#[test]
fn columns_and_indexes_come_and_go_under_writes() {
    let (mut server, sql) = start();
    sql.execute(
        "CREATE TABLE t (n int); CREATE MATERIALIZED VIEW total AS SELECT count(*), sum(n) FROM t",
    );
    let (is_done, written) = (AtomicBool::new(false), AtomicI32::new(0));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let writer = server.client();
                while !is_done.load(SeqCst) {
                    let n = written.fetch_add(1, SeqCst) + 10;
                    writer.execute(&format!("INSERT INTO t (n) VALUES ({n})"));
                    assert_eq!(writer.execute(&format!("UPDATE t SET n = 1 WHERE n = {n}")), 1);
                }
            });
        }
        let altering = ["a", "b"].map(|name| {
            let sql = server.client();
            scope.spawn(move || {
                for round in 0..6 {
                    sql.execute(&format!("ALTER TABLE t ADD {name} int DEFAULT {round}"));
                    sql.execute(&format!("CREATE INDEX ON t (n, {name})"));
                    let others =
                        format!("SELECT count(*) FROM t WHERE {name} IS DISTINCT FROM {round}");
                    assert_eq!(sql.value(&others), "0");
                    sql.execute(&format!("ALTER TABLE t DROP {name}"));
                }
            })
        });
        let outcomes = altering.map(|thread| thread.join());
        is_done.store(true, SeqCst);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    let (sql, written) = (restart(&mut server, 3), written.into_inner());
    assert_eq!(sql.lines("SELECT * FROM total"), [format!("{written}|{written}")]);
    assert_eq!(sql.lines("SHOW INDEXES FROM t"), NOTHING);
}

#[test]
fn an_index_is_used_can_be_read_and_goes_with_its_relation() {
    let (mut server, sql) = with_people();
    sql.execute(
        "CREATE MATERIALIZED VIEW lists AS SELECT name, jsonb_agg(id) AS ids, count(*) AS n
         FROM people GROUP BY name;
         CREATE INDEX by_name ON people (lower(name)) INCLUDE (name);
         CREATE INDEX by_size ON lists (n)",
    );
    let sql = restart(&mut server, 3);
    sql.execute("INSERT INTO people VALUES (3, 'Ann')");
    for (query, index, expected) in [
        ("SELECT sum(id) FROM people WHERE lower(name) = 'ann'", "by_name", "4"),
        ("SELECT ids FROM lists WHERE n > 1", "by_size", "[1, 3]"),
    ] {
        assert_mentions(sql.lines(&format!("EXPLAIN {query}")).join("\n"), index);
        assert_eq!(sql.lines(query), [expected]);
    }
    assert_eq!(sql.lines("SELECT * FROM by_name WHERE lower = 'ann'"), ["ann|Ann"; 2]);
    assert_eq!(sql.lines("SHOW INDEXES FROM people"), ["by_name|people|lower|name|lower, id"]);
    sql.execute("DROP MATERIALIZED VIEW lists; DROP TABLE people");
    refused(&sql, "SELECT * FROM by_name", "42P01");
}

#[test]
fn definitions_and_comments_follow_alterations() {
    let (mut server, sql) = start();
    sql.execute(
        "CREATE TABLE t (id int CONSTRAINT one PRIMARY KEY, a varchar(3),
                         b text AS upper( -- loud
                            a), c int);
         CREATE VIEW v AS SELECT t.id FROM t;
         CREATE VIEW w AS SELECT 2 AS id;
         COMMENT ON TABLE t IS 'things'; COMMENT ON COLUMN t.a IS 'short';
         ALTER TABLE t RENAME a TO \"A\"; ALTER TABLE t DROP c, ADD d date DEFAULT '2024-01-01';
         ALTER TABLE t RENAME TO u; ALTER VIEW v SWAP WITH w",
    );
    let sql = restart(&mut server, 2);
    let definitions =
        ["TABLE u", "VIEW w"].map(|o| sql.rows(&format!("SHOW CREATE {o}"))[0][1].clone().unwrap());
    assert_eq!(
        definitions,
        [
            "CREATE TABLE public.u (id int, \"A\" varchar(3), b text AS upper(\"A\"), \
             d date DEFAULT '2024-01-01', CONSTRAINT one PRIMARY KEY (id))",
            "CREATE VIEW public.w AS SELECT t.id FROM public.u AS t"
        ]
    );
    let described = sql.lines("DESCRIBE u");
    assert_eq!(described[1], "A|character varying(3)|false|short");
    assert_eq!(described[described.len() - 1], "table description|u|NULL|things");
    sql.execute("DROP TABLE u CASCADE");
    sql.execute(&definitions.join(";"));
    assert_eq!(sql.lines("SHOW VIEWS"), ["public.v", "public.w"]);

    sql.execute(
        "CREATE TABLE c AS SELECT 'ab'::bpchar a, 'ab'::char(3) b; ALTER TABLE c ADD n int",
    );
    assert_eq!(
        sql.lines("SHOW CREATE TABLE c"),
        ["public.c|CREATE TABLE public.c (a bpchar, b character(3), n int)"]
    );
}

#[test]
fn nothing_can_be_defined_in_terms_of_itself() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE FUNCTION f(int) RETURNS int LANGUAGE SQL RETURN $1;
         CREATE VIEW v AS SELECT f(1) AS n;
         CREATE TABLE a (n int) APPEND ONLY; CREATE TABLE b (n int) APPEND ONLY;
         CREATE MATERIALIZED VIEW m AS SELECT f(n) AS n FROM a;
         CREATE SINK there INTO b FROM m",
    );
    for (statement, state) in [
        ("CREATE FUNCTION g(int) RETURNS int LANGUAGE SQL RETURN g($1)", "42883"),
        ("CREATE OR REPLACE FUNCTION f(int) RETURNS int LANGUAGE SQL AS 'TABLE v'", "42P17"),
        ("CREATE OR REPLACE VIEW v AS SELECT * FROM v", "42P17"),
        ("CREATE SINK back INTO a FROM b", "42P17"),
        ("CREATE OR REPLACE FUNCTION f(int) RETURNS int LANGUAGE SQL RETURN 0", "2BP01"),
    ] {
        refused(&sql, statement, state);
    }
    // Each is twenty times the size of the one before.
    let create = |n: i32| {
        let call = if n == 0 { "f($1)".to_owned() } else { format!("f{}($1)", n - 1) };
        let body = vec![call; 20].join(" + ");
        format!("CREATE FUNCTION f{n}(int) RETURNS int LANGUAGE SQL RETURN {body}")
    };
    let error = (0..10).find_map(|n| sql.try_execute(&create(n)).err()).unwrap();
    assert_eq!(error.code().code(), "54001");
}

#[test]
fn a_replacement_is_judged_by_what_its_names_mean() {
    let (_server, sql) = start();
    let view = "CREATE OR REPLACE VIEW v AS SELECT * FROM t";
    let function = "CREATE OR REPLACE FUNCTION f() RETURNS int RETURN (SELECT max(a) FROM t)";
    sql.execute(&format!(
        "CREATE TABLE t (a int); CREATE TABLE u (a int); {view}; {function};
         CREATE MATERIALIZED VIEW m AS SELECT a, f() FROM v; {view}; {function};
         ALTER TABLE t SWAP WITH u"
    ));
    refused(&sql, view, "2BP01");
    refused(&sql, function, "2BP01");
    sql.execute("DROP MATERIALIZED VIEW m; DROP TABLE t; ALTER VIEW v RENAME TO t");
    refused(&sql, "CREATE OR REPLACE VIEW t AS SELECT * FROM t", "42P17");
}

#[test]
fn sinks_merge_into_a_table_and_take_their_rows_back() {
    let (mut server, sql) = with_people();
    sql.execute(
        "CREATE TABLE orders (person int, amount int);
         CREATE TABLE profiles (id int PRIMARY KEY, name varchar, spent bigint)
             ON CONFLICT DO UPDATE IF NOT NULL;
         INSERT INTO orders VALUES (1, 5), (1, 6), (NULL, 1);
         CREATE SINK names INTO profiles FROM people;
         CREATE SINK spending INTO profiles (id, spent) AS
             SELECT person, sum(amount) FROM orders GROUP BY person",
    );
    let sql = restart(&mut server, 3);
    sql.execute("UPDATE people SET name = 'Anna' WHERE id = 1; INSERT INTO orders VALUES (1, 1)");
    sql.execute("DELETE FROM people WHERE id = 2");
    assert_eq!(sql.lines("SELECT * FROM profiles"), ["1|Anna|12"]);
    assert_eq!(sql.lines("SELECT object, kind FROM freshet.errors"), ["spending|refused"]);
    assert_mentions(
        refused(&sql, "CREATE SINK s INTO orders (person) AS SELECT id FROM people", "42P17"),
        "primary key",
    );
    assert_mentions(refused(&sql, "DROP TABLE profiles", "2BP01"), "names");
    refused(&sql, "ALTER TABLE profiles DROP spent", "2BP01");
    sql.execute(
        "CREATE TABLE history (name varchar) APPEND ONLY;
         CREATE SINK past INTO history AS SELECT name FROM people
             WITH (type = 'append-only', force_append_only = 'true')",
    );
    sql.execute("UPDATE people SET name = 'Anna B'");
    sql.execute("UPDATE people SET name = 'Anna'");
    assert_eq!(sql.lines("SELECT * FROM history"), ["Anna", "Anna B", "Anna"]);
    sql.execute("DROP TABLE people, orders CASCADE");
    assert_eq!(sql.lines("SHOW SINKS"), NOTHING);
    assert_eq!(sql.lines("SELECT * FROM profiles"), ["1|Anna|12"]);
}

#[test]
fn a_chain_of_sinks_is_exact_at_every_read_and_across_kills() {
    let (mut server, mut sql) = start();
    // The targets are older than their inputs, and one view reads both ends.
    sql.execute(
        "CREATE TABLE totals (k int PRIMARY KEY, n bigint);
         CREATE TABLE copies (n int, at timestamptz DEFAULT now(), k int AS n % 3);
         CREATE TABLE events (n int) APPEND ONLY;
         CREATE MATERIALIZED VIEW counted AS SELECT count(*) AS n FROM events;
         CREATE MATERIALIZED VIEW gap AS
             SELECT c.n - coalesce((SELECT sum(n) FROM totals), 0) AS n FROM counted c;
         CREATE SINK total INTO totals AS SELECT k, count(at) FROM copies GROUP BY k;
         CREATE SINK copy INTO copies FROM events",
    );
    let balance =
        "SELECT n, (SELECT count(*) FROM events) - (SELECT count(*) FROM copies) FROM gap";
    for round in 1..=4 {
        let (writer, written) = (server.client(), AtomicI32::new(0));
        thread::scope(|scope| {
            scope.spawn(|| {
                while writer.attempt("INSERT INTO events VALUES (1), (2), (2)").is_ok() {
                    written.fetch_add(1, SeqCst);
                }
            });
            let mut readings = Vec::new();
            wait_until("writes", || {
                readings.extend(sql.lines(balance));
                written.load(SeqCst) >= 20
            });
            server.kill();
            assert!(readings.iter().all(|reading| reading == "0|0"), "{readings:?}");
        });
        sql = restart(&mut server, round % 3 + 1);
        assert_eq!(sql.lines(balance), ["0|0"]);
    }
}

#[test]
fn messages_are_fitted_and_completed_as_columns_change() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("columns", 1);
    let (mut server, sql) = start();
    let (columns, connector) =
        ("share int AS 10 / id, code varchar(2)", from_topic(kafka, &topic, ""));
    sql.execute(&format!(
        "CREATE SOURCE s (id int, {columns}, at timestamptz AS proctime()) {connector};
         CREATE TABLE t (id int PRIMARY KEY, {columns}, v int) WITH VERSION COLUMN (v) {connector};
         CREATE MATERIALIZED VIEW early AS SELECT share, at IS NOT NULL AS is_timed FROM s;
         CREATE TABLE archive (id int);
         CREATE SINK keep INTO archive AS SELECT id FROM s"
    ));
    let messages = [
        r#"{"id":2,"code":"ab","share":0,"v":2}"#,
        r#"{"id":2,"v":1}"#,
        r#"{"id":0,"code":"abc"}"#,
    ];
    kafka.produce(&topic, 0, messages);
    assert_eq!(flushed(&sql, "SELECT * FROM t ORDER BY id"), ["0|NULL|NULL|NULL", "2|5|ab|2"]);
    assert_eq!(sql.value("SELECT count(*) FROM freshet.errors WHERE object = 't'"), "2");

    sql.execute(
        "ALTER TABLE t DROP code, ADD note text DEFAULT 'old'; ALTER SOURCE s ADD note text",
    );
    sql.execute("CREATE MATERIALIZED VIEW late AS SELECT id, note FROM s WHERE note IS NOT NULL");
    kafka.produce(&topic, 0, [r#"{"id":5,"note":"new"}"#]);
    assert_eq!(flushed(&sql, "SELECT * FROM late"), ["5|new"]);
    let sql = restart(&mut server, 3);
    assert_eq!(
        flushed(&sql, "SELECT * FROM t WHERE id > 0 ORDER BY id"),
        ["2|5|2|old", "5|2|NULL|new"]
    );
    assert_eq!(sql.lines("SELECT * FROM archive"), ["2", "2", "0", "5"]);
    assert_eq!(sql.lines("SELECT * FROM early ORDER BY share"), ["2|t", "5|t", "5|t", "NULL|t"]);
}

#[test]
fn a_sink_keeps_the_shape_that_its_table_had() {
    let (Some(early), Some(late)) = (Redis::start(), Redis::start()) else { return };
    let (mut server, sql) = with_people();
    sql.execute(&format!("CREATE SINK early FROM people {} {UPSERT}", into_redis(&early)));
    sql.execute("ALTER TABLE people ADD title text DEFAULT 'Dr'");
    let titles = UPSERT.replace("{name}", "{title}");
    sql.execute(&format!("CREATE SINK late FROM people {} {titles}", into_redis(&late)));
    let sql = restart(&mut server, 2);
    sql.execute("INSERT INTO people VALUES (2, 'Bea', 'Ms'); FLUSH ALL");
    assert_redis(&early, &[("1", "Ann"), ("2", "Bea")]);
    assert_redis(&late, &[("1", "Dr"), ("2", "Ms")]);
    refused(&sql, "ALTER TABLE people DROP title", "2BP01");
}
