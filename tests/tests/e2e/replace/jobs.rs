//! A replacement that is cancelled, killed, overtaken or too large for one epoch.

use std::thread;

use freshet_tests::{Server, Sql, wait_until};

use super::{REPLACE, assert_breaks};
use crate::support::{NOTHING, TINY_MEMORY, assert_mentions, refused, start, wait_for_lines};

const PIPELINE: &str = "CREATE TABLE t (id int PRIMARY KEY);
    INSERT INTO t SELECT generate_series(1, 10);
    CREATE MATERIALIZED VIEW v AS SELECT id FROM t;
    CREATE MATERIALIZED VIEW total AS SELECT sum(id) FROM v";

/// The pipeline, and a source `s` of three rows that cannot be read until it is resumed.
fn with_paused_source() -> (Server, Sql) {
    let (server, sql) = start();
    sql.execute(PIPELINE);
    sql.execute(
        "CREATE SOURCE s (id int) WITH (connector = 'datagen', fields.id.kind = 'sequence',
             fields.id.start = '1', fields.id.end = '3', datagen.rows.per.second = '1000');
         CREATE MATERIALIZED VIEW first AS SELECT count(*) FROM s",
    );
    wait_for_lines(&sql, "TABLE first", &["3"]);
    sql.execute("ALTER SOURCE s PAUSE");
    (server, sql)
}

/// The rows of the dependent, and how many jobs replace the view.
fn state(sql: &Sql) -> Vec<String> {
    sql.lines("SELECT *, (SELECT count(*) FROM freshet.jobs WHERE name = 'v') FROM total")
}

#[test]
fn a_cancel_or_a_kill_leaves_the_old_version_whole() {
    let endless = format!("{REPLACE} v AS SELECT id FROM t WHERE id NOT IN (TABLE other)");
    let (mut server, sql) = with_paused_source();
    let replacer = server.client();
    // The takeover waits for this dependent, which waits for the source.
    sql.execute(
        "CREATE TABLE other (id int); INSERT INTO other VALUES (1); SET BACKGROUND_DDL = true;
         CREATE MATERIALIZED VIEW stuck AS SELECT id FROM v JOIN s USING (id)",
    );
    let cancel_job = || {
        _ = sql.execute(&format!(
            "CANCEL JOBS {}",
            sql.value("SELECT id FROM freshet.jobs WHERE name = 'v'")
        ))
    };
    let restate = || _ = sql.execute(&format!("{REPLACE} v AS SELECT id FROM t"));
    let endings: [&dyn Fn(); 3] = [&|| replacer.cancel(), &cancel_job, &restate];
    for end in endings {
        thread::scope(|scope| {
            let replacing = scope.spawn(|| refused(&replacer, &endless, "57014"));
            wait_until("the job", || state(&sql) == ["55|1"]);
            assert_mentions(
                refused(&sql, "DROP TABLE other", "2BP01").detail().unwrap(),
                "view \"v\"",
            );
            end();
            replacing.join().unwrap();
        });
        assert_eq!(state(&sql), ["55|0"]);
    }
    thread::scope(|scope| {
        let replacing = scope.spawn(|| replacer.attempt(&endless));
        wait_until("the job", || state(&sql) == ["55|1"]);
        sql.execute("INSERT INTO t VALUES (11)");
        assert_eq!(state(&sql), ["66|1"]);
        server.kill();
        assert!(replacing.join().unwrap().is_err());
    });
    server.restart();
    let sql = server.client();
    sql.execute("INSERT INTO t VALUES (12)");
    assert_eq!(state(&sql), ["78|0"]);
    sql.execute("DROP TABLE other");
}

#[test]
fn a_job_in_the_background_outlives_a_kill_and_serves_dependents_that_come_meanwhile() {
    let (mut server, sql) = with_paused_source();
    let begin = |sql: &Sql, query: &str| {
        sql.execute("ALTER SOURCE s PAUSE; SET BACKGROUND_DDL = true");
        sql.execute(&format!("{REPLACE} v AS {query}; SET BACKGROUND_DDL = false"));
    };
    begin(&sql, "SELECT id FROM t WHERE id NOT IN (SELECT id FROM s)");
    sql.execute("CREATE MATERIALIZED VIEW late AS SELECT min(id) FROM v");
    server.restart();
    let sql = server.client();
    assert_mentions(sql.lines("SHOW JOBS").concat(), "held up by source \"s\", which is paused");
    assert_eq!(state(&sql), ["55|1"]);
    sql.execute("ALTER SOURCE s RESUME; WAIT");
    assert_eq!([state(&sql), sql.lines("TABLE late")], [["49|0"], ["4"]]);

    sql.execute("DROP MATERIALIZED VIEW total, late");
    begin(&sql, "SELECT id AS other FROM s");
    sql.execute("CREATE VIEW late AS SELECT id FROM v; ALTER SOURCE s RESUME; WAIT");
    let errors = sql.lines("SELECT object, kind, message FROM freshet.errors").concat();
    assert_mentions(&errors, "v|replacement|cannot replace");
    assert_mentions(&errors, "would break view \"late\"");
    assert_eq!(sql.lines("SELECT count(*) FROM late"), ["7"]);
}

#[test]
fn a_difference_larger_than_memory_is_never_seen_in_part() {
    let server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let (sql, replacer) = (server.client(), server.client());
    let version = |fill: char| format!("SELECT id, repeat('{fill}', 2000) AS text FROM t");
    sql.execute(&format!(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 2200);
         CREATE MATERIALIZED VIEW v AS {};
         CREATE MATERIALIZED VIEW heads AS SELECT id, left(text, 1) AS head FROM v;
         CREATE MATERIALIZED VIEW tally AS SELECT head, count(*) FROM heads GROUP BY head",
        version('a')
    ));
    let seen = "SELECT head, count - (SELECT count(*) FROM t), (SELECT left(text, 1) FROM v WHERE id = 1) FROM tally";
    thread::scope(|scope| {
        let replacing =
            scope.spawn(|| replacer.execute(&format!("{REPLACE} v AS {}", version('b'))));
        for id in (2..=2200).rev().cycle().take_while(|_| !replacing.is_finished()) {
            sql.execute(&format!("DELETE FROM t WHERE id = {id}"));
            let seen = sql.lines(seen);
            assert!(seen == ["a|0|a"] || seen == ["b|0|b"], "{seen:?}");
        }
    });
    assert_eq!(sql.lines(seen), ["b|0|b"]);
    assert_eq!(sql.lines("SELECT name FROM freshet.objects WHERE status <> 'running'"), NOTHING);

    sql.execute(
        "CREATE TABLE fed (head text PRIMARY KEY);
         CREATE SINK feed INTO fed AS SELECT id || left(text, 1) FROM v",
    );
    assert_breaks(&sql, &version('c'), "sink \"feed\"", "in one commit");
}

#[test]
fn a_version_that_fails_changes_nothing_and_one_that_has_failed_can_be_replaced() {
    let server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let sql = server.client();
    let version = |most: &str| {
        format!("{REPLACE} v AS SELECT count(*) AS n FROM t, generate_series(1, {most})")
    };
    sql.execute(&format!("CREATE TABLE t (n int); INSERT INTO t VALUES (2); {}", version("n")));
    let error = refused(&sql, &version("n * 1000000"), "54000");
    assert_mentions(error.message(), "could not replace materialized view \"v\": generate_series");
    assert_eq!([sql.lines("TABLE v"), sql.lines("SHOW JOBS")].concat(), ["2"]);

    sql.execute("INSERT INTO t VALUES (2000000)");
    refused(&sql, "TABLE v", "54000");
    sql.execute("DELETE FROM t WHERE n > 2");
    sql.execute(&version("n"));
    assert_eq!(sql.lines("TABLE v"), ["2"]);
}

#[test]
fn a_dependent_may_be_dropped_partway_through_its_difference() {
    let server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let sql = server.client();
    let version = |fill: char| format!("SELECT id, repeat('{fill}', 2000) AS text FROM t");
    sql.execute(&format!(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 1000);
         CREATE MATERIALIZED VIEW v AS {};
         CREATE MATERIALIZED VIEW dropped AS SELECT id, md5(text) FROM v;
         CREATE MATERIALIZED VIEW kept AS SELECT left(text, 1), count(*) FROM v GROUP BY 1;
         CREATE SINK s AS SELECT id, md5(text) FROM v WITH (connector = 'blackhole');
         SET BACKGROUND_DDL = true",
        version('a')
    ));
    sql.execute(&format!("{REPLACE} v AS {}", version('b')));
    wait_until("the takeover", || sql.value("SELECT left(text, 1) FROM v WHERE id = 1") == "b");
    sql.execute("DROP SINK s; DROP MATERIALIZED VIEW dropped; INSERT INTO t VALUES (0)");
    assert_eq!(sql.lines("TABLE kept"), ["b|1001"]);
}
