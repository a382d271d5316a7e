//! A dead broker or a dead Redis affects only what needs it, and all resumes when it is back.

use freshet_tests::{Kafka, Redis, Signal, wait_until};

use crate::redis_sink::{PLAIN, UPSERT, with_people};
use crate::support::{
    assert_mentions, assert_redis, flushed, from_topic, ids, into_redis, restart, start,
    wait_for_lines,
};

#[test]
fn the_backlog_of_an_outage_is_bounded_by_keys() {
    let Some(mut redis) = Redis::start() else { return };
    let (_server, sql) = with_people();
    sql.execute(&format!("CREATE SINK cache FROM people {} {UPSERT}", into_redis(&redis)));
    sql.execute("FLUSH ALL");

    redis.stop();
    sql.execute("DELETE FROM people WHERE id = 2");
    for version in 1..=50 {
        sql.execute(&format!(
            "INSERT INTO people VALUES (1, 'Ann {version}'), (3, 'Cy {version}')"
        ));
    }
    wait_for_lines(&sql, "SELECT status FROM freshet.sinks", &["retrying"]);
    assert_eq!(sql.value("SELECT backlog FROM freshet.sinks"), "3");
    let address = format!("127.0.0.1:{}", redis.port());
    assert_mentions(sql.value("SELECT last_error FROM freshet.sinks"), &address);
    let error = sql.error("FLUSH ALL");
    assert_mentions(&error, "sink \"cache\"");
    assert_mentions(&error, &address);
    assert!(!format!("{error:?}").contains(Redis::PASSWORD), "{error:?}");

    redis.restart();
    wait_for_lines(&sql, "SELECT status, backlog FROM freshet.sinks", &["running|0"]);
    assert_redis(&redis, &[("1", "Ann 50"), ("3", "Cy 50")]);
}

#[test]
fn a_restart_of_redis_between_writes_goes_unnoticed() {
    let Some(mut redis) = Redis::start() else { return };
    let (_server, sql) = with_people();
    sql.execute(&format!("CREATE SINK cache FROM people {} {UPSERT}", into_redis(&redis)));
    sql.execute("FLUSH ALL");
    redis.restart();
    sql.execute("DELETE FROM people WHERE id = 2");
    sql.execute("FLUSH ALL");
    assert_redis(&redis, &[("1", "Ann")]);
}

#[test]
fn a_redis_that_never_answers_holds_up_neither_writes_nor_a_stop() {
    let Some(mut redis) = Redis::start() else { return };
    let (mut server, sql) = with_people();
    for sink in ["kept", "dropped"] {
        sql.execute(&format!("CREATE SINK {sink} FROM people {} {UPSERT}", into_redis(&redis)));
    }
    sql.execute("FLUSH ALL");

    redis.signal(Signal::Stop);
    sql.execute("INSERT INTO people VALUES (3, 'Cy')");
    sql.execute("DROP SINK dropped");
    sql.execute("DELETE FROM people WHERE id = 1");
    let flushing = std::thread::spawn(move || sql.attempt("FLUSH ALL"));
    assert_eq!(server.client().value("SELECT backlog FROM freshet.sinks"), "2");
    assert!(server.terminate().success());
    assert!(flushing.join().unwrap().is_err());

    redis.signal(Signal::Continue);
    restart(&mut server, 1).execute("FLUSH ALL");
    assert_redis(&redis, &[("2", "Bo"), ("3", "Cy")]);
}

#[test]
fn plain_keeps_the_last_value_of_a_row_deleted_during_an_outage() {
    let Some(mut redis) = Redis::start() else { return };
    let (mut server, sql) = with_people();
    sql.execute(
        "CREATE MATERIALIZED VIEW lists AS
         SELECT id + 10 AS id, jsonb_agg(name) AS name FROM people WHERE id = 3 GROUP BY 1",
    );
    for input in ["people", "lists"] {
        sql.execute(&format!(
            "CREATE SINK {input}_sink FROM {input} {} {PLAIN}",
            into_redis(&redis)
        ));
    }
    sql.execute("FLUSH ALL");

    redis.stop();
    sql.execute("UPDATE people SET name = 'Anna' WHERE id = 1");
    sql.execute("INSERT INTO people VALUES (3, 'Cy')");
    sql.execute("DELETE FROM people");
    server.kill();
    redis.restart();
    restart(&mut server, 3).execute("FLUSH ALL");
    assert_redis(&redis, &[("1", "Anna"), ("2", "Bo"), ("3", "Cy"), ("13", r#"["Cy"]"#)]);
}

#[test]
fn with_kafka_and_redis_down_the_server_starts_and_serves() {
    let (Some(mut kafka), Some(mut redis)) = (Kafka::start(), Redis::start()) else { return };
    let topic = kafka.create_topic("clicks", 1);
    kafka.produce(&topic, 0, ids([1, 1, 2]));
    let (mut server, sql) = start();
    let clauses = from_topic(&kafka, &topic, "");
    sql.execute(&format!(
        "CREATE SOURCE clicks (id int) {clauses};
         CREATE TABLE spare (id int) {clauses};
         CREATE MATERIALIZED VIEW counts AS SELECT id, count(*) AS name FROM clicks GROUP BY id;
         CREATE SINK cache FROM counts {} {UPSERT};
         FLUSH ALL",
        into_redis(&redis)
    ));

    kafka.stop();
    redis.stop();
    let sql = restart(&mut server, 3);
    assert_eq!(sql.lines("SELECT * FROM counts ORDER BY id"), ["1|2", "2|1"]);
    sql.execute("DROP TABLE spare");
    sql.execute("CREATE TABLE notes (id int)");
    sql.execute("INSERT INTO notes VALUES (1)");
    sql.execute("CREATE MATERIALIZED VIEW noted AS SELECT name FROM counts JOIN notes USING (id)");
    assert_eq!(sql.lines("SELECT * FROM noted"), ["2"]);
    let error = sql.error("FLUSH ALL");
    assert_mentions(&error, "source \"clicks\"");
    assert_mentions(&error, kafka.bootstrap());
    wait_for_lines(&sql, "SELECT status FROM freshet.sources", &["retrying"]);
    assert_mentions(sql.value("SELECT last_error FROM freshet.sources"), kafka.bootstrap());
    assert_eq!(server.http_get("/healthz").0, 200);

    // Views go on while only Redis is missing.
    kafka.restart();
    kafka.produce(&topic, 0, ids([1, 3]));
    wait_for_lines(&sql, "SELECT * FROM noted", &["3"]);
    wait_for_lines(&sql, "SELECT status FROM freshet.sources", &["running"]);
    redis.restart();
    wait_until("the sink to reconnect", || redis.get("3").is_some());
    assert_eq!(flushed(&sql, "SELECT * FROM counts ORDER BY id"), ["1|3", "2|1", "3|1"]);
    assert_redis(&redis, &[("1", "3"), ("2", "1"), ("3", "1")]);
}
