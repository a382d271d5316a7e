//! Watching and cancelling a creation.

use std::thread;

use freshet_tests::{Kafka, Server, wait_for, wait_until};

use super::notices;
use crate::support::{
    NOTHING, TINY_MEMORY, assert_mentions, from_topic, ids, refused, restart, start,
};

#[test]
fn a_job_is_listed_until_it_is_cancelled() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("job", 1);
    kafka.produce(&topic, 0, ids(0..40));
    let (mut server, sql) = start();
    sql.execute("CREATE TABLE t (id int); INSERT INTO t SELECT generate_series(1, 10)");
    sql.execute(&format!(
        "CREATE SOURCE s (id int) {}; ALTER SOURCE s PAUSE; SET BACKGROUND_DDL = true;
         CREATE SINK k AS SELECT id FROM s JOIN t USING (id) WITH (connector = 'blackhole')",
        from_topic(kafka, &topic, "")
    ));
    let sql = restart(&mut server, 2);
    assert_eq!(
        sql.lines("SELECT name, kind, rows_done, rows_total, waiting_for FROM freshet.jobs"),
        ["k|sink|10|50|source \"s\", which is paused"]
    );
    let id = sql.value("SELECT id FROM freshet.jobs");
    let shown = sql.lines("SHOW JOBS").join("\n");
    assert_mentions(&shown, format!("{id}|CREATE SINK k AS SELECT"));
    assert_mentions(&shown, "|BACKGROUND|10 of 50 rows (20%)");
    sql.execute(&format!("CANCEL JOBS {id}"));
    assert_eq!([sql.lines("SHOW JOBS"), sql.lines("SHOW SINKS")], [NOTHING; 2]);
    refused(&sql, &format!("CANCEL JOBS {id}"), "42704");
}

#[test]
fn a_long_creation_tells_its_client_how_far_it_is() {
    let server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let (sql, creator) = (server.client(), server.client());
    sql.execute("CREATE TABLE t (n int); INSERT INTO t SELECT generate_series(1, 100000)");
    // It tests ten billion pairs, so it is cancelled long before it could end.
    let create = "CREATE MATERIALIZED VIEW slow AS SELECT a.n FROM t a JOIN t b ON a.n + b.n < 0";
    let error = thread::scope(|scope| {
        let creating = scope.spawn(|| creator.error(create));
        let notice = wait_for("a notice", || {
            Some(notices(&creator)).filter(|notice| notice.contains(" of about "))
        });
        assert_mentions(&notice, "creating materialized view \"slow\": ");
        assert_mentions(&notice, " of about 100000 rows (");
        assert_mentions(sql.lines("SHOW JOBS").concat(), "|FOREGROUND|");
        wait_until("a rate", || sql.value("SELECT rate IS NOT NULL FROM freshet.jobs") == "t");
        sql.execute(&format!("CANCEL JOBS {}", sql.value("SELECT id FROM freshet.jobs")));
        creating.join().unwrap()
    });
    assert_eq!(error.code().code(), "57014", "{error}");
    assert_eq!(sql.lines("SHOW MATERIALIZED VIEWS"), NOTHING);
}

#[test]
fn a_creation_tells_its_client_that_its_first_commit_takes_long() {
    let (_server, sql) = start();
    // Constant rows all come in the first epoch, and these make ten billion pairs.
    let create = "CREATE MATERIALIZED VIEW slow AS SELECT a
                  FROM generate_series(1, 100000) a JOIN generate_series(1, 100000) b ON a + b < 0";
    thread::scope(|scope| {
        let creating = scope.spawn(|| refused(&sql, create, "57014"));
        let notice = wait_for("a notice", || Some(notices(&sql)).filter(|all| !all.is_empty()));
        sql.cancel();
        creating.join().unwrap();
        assert_mentions(notice, "view \"slow\": waiting for its first commit");
    });
}

#[test]
fn a_view_that_tests_every_pair_is_filled_in_epochs_that_grow_only_step_by_step() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE bounds (floor int); INSERT INTO bounds VALUES (0);
         CREATE TABLE t (n int); INSERT INTO t SELECT generate_series(1, 20000)",
    );
    let epoch = || sql.value("SELECT max(epoch) FROM freshet.nodes").parse::<u64>().unwrap();
    let before = epoch();
    sql.execute("CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM bounds JOIN t ON n > floor");
    // From 4 KiB, and at most doubling, to the table's 300 or so.
    assert!(epoch() - before >= 6, "{} epochs", epoch() - before);
    assert_eq!(sql.value("TABLE v"), "20000");
}
