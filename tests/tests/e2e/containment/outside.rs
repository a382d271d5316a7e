//! A sink, a broker or a row that has gone bad holds up nothing else.

use freshet_tests::{Kafka, Redis, Signal, Trouble, wait_until};

use crate::redis_sink::UPSERT;
use crate::support::{assert_redis, from_topic, ids, into_redis, restart, start, wait_for_lines};

#[test]
fn with_one_sink_down_views_and_other_sinks_stay_fresh_and_the_backlog_within_its_keys() {
    const ROUNDS: i32 = 200;
    const UPDATES_PER_ROUND: i32 = 5000;
    let (Some(mut down), Some(up)) = (Redis::start(), Redis::start()) else { return };
    let (mut server, mut sql) = start();
    sql.execute(&format!(
        "CREATE TABLE clicks (id int) APPEND ONLY;
         CREATE MATERIALIZED VIEW feed AS SELECT id, count(*) AS name FROM clicks GROUP BY id;
         CREATE SINK down FROM feed {} {UPSERT};
         CREATE SINK up FROM feed {} {UPSERT}",
        into_redis(&down),
        into_redis(&up)
    ));
    down.stop();
    let mut count = String::new();
    for round in 1..=ROUNDS {
        sql.execute(&format!(
            "INSERT INTO clicks SELECT n % 10 FROM generate_series(1, {UPDATES_PER_ROUND}) n"
        ));
        count = (round * UPDATES_PER_ROUND / 10).to_string();
        assert_eq!(sql.value("SELECT DISTINCT name FROM feed"), count);
        assert_eq!(sql.value("SELECT backlog FROM freshet.sinks WHERE name = 'down'"), "10");
        if round % 50 == 0 {
            wait_until("the other sink", || up.get("9").as_ref() == Some(&count));
        }
        if round == ROUNDS / 2 {
            sql = restart(&mut server, 3);
        }
    }
    down.restart();
    wait_for_lines(&sql, "SELECT DISTINCT status, backlog FROM freshet.sinks", &["running|0"]);
    let keys: Vec<_> = (0..10).map(|key| key.to_string()).collect();
    let expected: Vec<_> = keys.iter().map(|key| (key.as_str(), count.as_str())).collect();
    assert_redis(&down, &expected);
    assert_redis(&up, &expected);
}

#[test]
fn with_kafka_and_redis_hanging_the_server_starts_serves_drops_and_stops() {
    let (Some(kafka), Some(mut redis)) = (Kafka::start(), Redis::start()) else { return };
    let topic = kafka.create_topic("clicks", 1);
    kafka.produce(&topic, 0, ids([1, 1, 2]));
    let (mut server, sql) = start();
    sql.execute(&format!(
        "CREATE SOURCE clicks (id int) {};
         CREATE MATERIALIZED VIEW counts AS SELECT id, count(*) AS name FROM clicks GROUP BY id;
         CREATE SINK cache FROM counts {} {UPSERT};
         FLUSH ALL",
        from_topic(&kafka, &topic, "").replace(&kafka.bootstrap(), &kafka.proxy().to_string()),
        into_redis(&redis)
    ));
    kafka.proxy().inject(Trouble::Hangs);
    redis.signal(Signal::Stop);

    for _ in 0..2 {
        assert!(server.terminate().success());
        let sql = restart(&mut server, 2);
        assert_eq!(sql.lines("SELECT * FROM counts ORDER BY id"), ["1|2", "2|1"]);
        sql.execute("CREATE TABLE notes (id int)");
        sql.execute("INSERT INTO notes VALUES (1)");
        sql.execute(
            "CREATE MATERIALIZED VIEW noted AS SELECT name FROM counts JOIN notes USING (id)",
        );
        assert_eq!(sql.lines("SELECT * FROM noted"), ["2"]);
        sql.execute("DROP TABLE notes CASCADE");
    }
    let sql = server.client();
    sql.execute("SET statement_timeout = 200");
    for statement in ["FLUSH ALL", "CREATE MATERIALIZED VIEW more AS SELECT * FROM clicks"] {
        // A call to the broker runs to its own deadline, and may be the first to fail.
        let error = sql.error(statement);
        assert!(["57014", "08001"].contains(&error.code().code()), "{error}");
    }
    sql.execute("RESET statement_timeout");
    sql.execute("DROP SOURCE clicks CASCADE");
    assert_eq!(sql.value("SELECT count(*) FROM freshet.sinks"), "0");
    assert!(server.terminate().success());
    assert!(!server.log().contains("without waiting"), "{}", server.log());
    redis.signal(Signal::Continue);
}

#[test]
fn a_row_that_fails_an_expression_gives_null_and_an_error_row_until_it_is_mended() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, d int)");
    sql.execute("CREATE MATERIALIZED VIEW v AS SELECT id, 10/d FROM t");
    sql.execute("INSERT INTO t VALUES (1, 2), (2, 0)");
    assert_eq!(sql.lines("SELECT * FROM v ORDER BY id"), ["1|5", "2|NULL"]);
    let errors = "SELECT object, kind, location, message, payload FROM freshet.errors";
    let error = "v|expression|10 / d|division by zero|d = 0";
    assert_eq!(sql.lines(errors), [error]);
    sql.execute("UPDATE t SET d = 5 WHERE id = 2");
    assert_eq!(sql.lines("SELECT * FROM v ORDER BY id"), ["1|5", "2|2"]);
    assert_eq!(sql.lines(errors), [error]);
}
