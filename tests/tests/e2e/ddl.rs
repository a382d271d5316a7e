//! Creating, listing, explaining and dropping every kind of object.

use std::thread;

use freshet_tests::{Kafka, Redis, Server, Sql, wait_until};

use crate::redis_sink::{UPSERT, with_people};
use crate::support::{
    NOTHING, TINY_MEMORY, assert_mentions, assert_redis, flushed, from_topic, ids, into_redis,
    refused, restart, start, values,
};

/// Every object, by kind.
fn objects(sql: &Sql) -> Vec<String> {
    let lists = ["SOURCES", "TABLES", "MATERIALIZED VIEWS", "SINKS"];
    lists.iter().flat_map(|kinds| sql.lines(&format!("SHOW {kinds}"))).collect()
}

#[test]
fn every_kind_is_created_and_dropped_with_and_without_if_exists() {
    let (Some(kafka), Some(redis)) = (Kafka::shared(), Redis::start()) else { return };
    let connector = from_topic(kafka, &kafka.create_topic("kinds", 1), "");
    let (_server, sql) = with_people();
    for (kind, body) in [
        ("SOURCE", format!("(id int) {connector}")),
        ("TABLE", "(id int)".to_owned()),
        ("TABLE", format!("(id int, PRIMARY KEY (id)) {connector}")),
        ("MATERIALIZED VIEW", "AS SELECT id FROM people".to_owned()),
        ("SINK", format!("FROM people {} {UPSERT}", into_redis(&redis))),
    ] {
        let list = format!("SHOW {kind}S LIKE 'th%'");
        sql.execute(&format!("CREATE {kind} IF NOT EXISTS thing {body}"));
        assert_eq!(sql.lines(&list), ["public.thing"], "{kind}");
        refused(&sql, &format!("CREATE {kind} thing {body}"), "42P07");
        refused(&sql, "CREATE TABLE thing (id int)", "42P07");
        sql.execute(&format!("CREATE {kind} IF NOT EXISTS thing {body}"));
        assert_mentions(sql.take_notices().pop().unwrap(), "already exists, skipping");

        let other_kind = if kind == "TABLE" { "SOURCE" } else { "TABLE" };
        refused(&sql, &format!("DROP {other_kind} thing"), "42809");
        sql.execute(&format!("DROP {kind} IF EXISTS thing"));
        assert_eq!(sql.lines(&list), NOTHING, "{kind}");
        assert_mentions(sql.error(&format!("DROP {kind} thing")), "\"thing\" does not exist");
        sql.execute(&format!("DROP {kind} IF EXISTS thing"));
        assert_mentions(sql.take_notices().pop().unwrap(), "does not exist, skipping");
    }
}

#[test]
fn dependents_block_a_drop_and_cascade_takes_them_along() {
    let (Some(kafka), Some(redis)) = (Kafka::shared(), Redis::start()) else { return };
    let topic = kafka.create_topic("cascade", 1);
    kafka.produce(&topic, 0, ids([1]));
    let (mut server, sql) = with_people();
    sql.execute(&format!(
        "CREATE SOURCE clicks (id int) {};
         CREATE MATERIALIZED VIEW named AS SELECT id, name FROM clicks JOIN people USING (id);
         CREATE MATERIALIZED VIEW loud AS SELECT id, upper(name) AS name FROM named;
         CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM people;
         CREATE MATERIALIZED VIEW twice AS SELECT n * 2 AS n FROM total;
         CREATE SINK cache FROM loud {} {UPSERT};
         FLUSH ALL",
        from_topic(kafka, &topic, ""),
        into_redis(&redis)
    ));
    let all = objects(&sql);
    for (drop, dependent) in [
        ("SOURCE clicks", "named"),
        ("TABLE people RESTRICT", "total"),
        ("MATERIALIZED VIEW loud", "cache"),
    ] {
        assert_mentions(refused(&sql, &format!("DROP {drop}"), "2BP01"), dependent);
    }
    assert_eq!(objects(&sql), all);

    sql.execute("DROP SOURCE clicks CASCADE");
    assert_mentions(format!("{:?}", sql.take_notices()), "cache");
    sql.execute("INSERT INTO people VALUES (1, 'Anna'), (3, 'Cy')");
    assert_eq!(flushed(&sql, "SELECT * FROM twice"), ["6"]);
    assert_redis(&redis, &[("1", "ANN")]);

    let sql = restart(&mut server, 3);
    assert_eq!(objects(&sql), ["public.people", "public.total", "public.twice"]);
    sql.execute("DROP MATERIALIZED VIEW total CASCADE");
    assert_eq!(objects(&sql), ["public.people"]);
    sql.execute(&format!(
        "CREATE SINK cache AS SELECT * FROM people {} {UPSERT}",
        into_redis(&redis)
    ));
    sql.execute("DROP TABLE people CASCADE");
    assert_eq!(objects(&restart(&mut server, 1)), NOTHING);
}

#[test]
fn a_name_used_again_starts_empty() {
    let (mut server, sql) = with_people();
    let view = "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM people";
    sql.execute(view);
    sql.execute("DROP TABLE people CASCADE");
    sql.execute("CREATE TABLE people (id int PRIMARY KEY, born date)");
    sql.execute(view);
    sql.execute("INSERT INTO people VALUES (2, '2000-01-01')");
    let sql = restart(&mut server, 2);
    assert_eq!(sql.lines("SELECT * FROM people, total"), ["2|2000-01-01|1"]);
}

#[test]
fn show_and_describe_tell_what_exists() {
    let (_server, sql) = with_people();
    sql.execute("CREATE TABLE notes (body jsonb)");
    sql.execute(
        "CREATE MATERIALIZED VIEW sizes (name, n) AS SELECT name, count(*) FROM people GROUP BY 1",
    );
    assert_eq!(sql.lines("SHOW TABLES"), ["public.notes", "public.people"]);
    assert_eq!(sql.lines("SHOW TABLES FROM public LIKE 'p%'"), ["public.people"]);
    assert_eq!(sql.lines("SHOW DATABASES"), ["dev"]);
    assert!(sql.lines("SHOW SCHEMAS").contains(&"public".to_owned()));
    assert_eq!(sql.lines("SELECT name, status FROM freshet.views"), ["sizes|running"]);

    let shape = |statement: &str| -> Vec<String> {
        let rows = sql.lines(statement);
        rows.iter().map(|row| row.split('|').take(2).collect::<Vec<_>>().join(": ")).collect()
    };
    assert_eq!(shape("SHOW COLUMNS FROM people"), ["id: integer", "name: character varying"]);
    assert_eq!(
        shape("DESCRIBE sizes")[..3],
        ["name: character varying", "n: bigint", "primary key: name"]
    );
    assert!(shape("DESCRIBE notes").contains(&"primary key: _row_id".to_owned()));
    refused(&sql, "DESCRIBE nobody", "42P01");
}

#[test]
fn show_create_gives_a_statement_that_makes_the_same_object() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE \"Odd name\" (id int, -- the key\n \"it's\" text, PRIMARY KEY (id))");
    sql.execute("CREATE MATERIALIZED VIEW v AS\n SELECT id, 'a  ''b' AS c FROM \"Odd name\"");
    let definitions = || {
        ["TABLE \"Odd name\"", "MATERIALIZED VIEW v"]
            .map(|object| sql.rows(&format!("SHOW CREATE {object}"))[0][1].clone().unwrap())
    };
    let before = definitions();
    sql.execute("DROP TABLE \"Odd name\" CASCADE");
    sql.execute(&before.join(";"));
    assert_eq!(definitions(), before);
    sql.execute("INSERT INTO \"Odd name\" (id, \"it's\") VALUES (1, 'x'), (1, 'y')");
    assert_eq!(sql.lines("SELECT * FROM v"), ["1|a  'b"]);
}

#[test]
fn explain_shows_a_plan_and_changes_nothing() {
    let (_server, sql) = with_people();
    let query = "SELECT a.name, count(*) AS n FROM people a LEFT JOIN people b ON a.id = b.id + 1
                 GROUP BY a.name";
    for statement in [query.to_owned(), format!("CREATE MATERIALIZED VIEW v AS {query}")] {
        let explain = format!("EXPLAIN {statement}");
        let described = sql.block_on(sql.client().prepare(&explain)).unwrap();
        assert_eq!(described.columns()[0].name(), "QUERY PLAN");
        let plan = sql.lines(&explain).join("\n").to_lowercase();
        for part in ["join", "count", "people"] {
            assert_mentions(&plan, part);
        }
    }
    assert_eq!(objects(&sql), ["public.people"]);
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let (_server, sql) = with_people();
    for (statement, name) in [
        ("CREATE UNLOGGED TABLE t (id int)", "UNLOGGED"),
        ("CREATE TABLE t (id int REFERENCES people)", "REFERENCES"),
        ("CREATE UNIQUE INDEX ON people (name)", "UNIQUE INDEX"),
        ("ALTER TABLE people ALTER name TYPE text", "TYPE"),
        ("SELECT * FROM people FOR UPDATE", "FOR UPDATE"),
    ] {
        assert_mentions(refused(&sql, statement, "0A000"), name);
    }
    refused(&sql, "CREATE MATERIALIZED VIEW v AS SELECT id, id FROM people", "42701");
    assert_eq!(objects(&sql), ["public.people"]);
}

#[test]
fn a_cancelled_create_leaves_nothing() {
    let mut server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let (sql, creator) = (server.client(), server.client());
    sql.execute("CREATE TABLE numbers (n int, padding text)");
    let rows = values(0..1_000, |n| format!("{n}, '{n:0200}'"));
    sql.execute(&format!("INSERT INTO numbers VALUES {rows}"));
    let create = "CREATE MATERIALIZED VIEW sums AS
                  SELECT n, count(*) AS copies, max(padding) AS padding FROM numbers GROUP BY n";
    // If CREATE finishes before the cancel arrives, it is tried again on more data.
    wait_until("a cancel during the backfill", || {
        sql.execute("DROP MATERIALIZED VIEW IF EXISTS sums");
        sql.execute(
            "INSERT INTO numbers SELECT a.* FROM numbers a, (VALUES (1), (2), (3)) AS b (x)",
        );
        let outcome = thread::scope(|scope| {
            let creating = scope.spawn(|| creator.try_execute(create));
            wait_until("the backfill", || {
                creating.is_finished() || sql.lines("SELECT name FROM freshet.jobs") == ["sums"]
            });
            creator.cancel();
            creating.join().unwrap()
        });
        outcome.inspect_err(|error| assert_eq!(error.code().code(), "57014", "{error}")).is_err()
    });
    assert_eq!(objects(&creator), ["public.numbers"]);
    assert_eq!(sql.lines("SELECT * FROM freshet.jobs"), NOTHING);

    let sql = restart(&mut server, 2);
    assert_eq!(objects(&sql), ["public.numbers"]);
    sql.execute(create);
    assert_eq!(
        sql.value("SELECT sum(copies) FROM sums"),
        sql.value("SELECT count(*) FROM numbers")
    );
}
