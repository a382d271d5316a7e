//! What CREATE refuses, what a topic refuses, and brokers that go away.

use freshet_tests::{Kafka, Listener, Obstacle, Trouble, wait_until};

use super::{UPSERT, create, into_topic, json, lines};
use crate::kafka_source::login;
use crate::redis_sink::with_people;
use crate::redis_types::deliver;
use crate::support::{NOTHING, assert_hidden, assert_mentions, refused, start, wait_for_lines};

const STATUS: &str = "SELECT status, backlog FROM freshet.sinks";

#[test]
fn a_sink_that_cannot_work_is_refused_with_the_reason() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, (_server, sql)) = (kafka.create_topic("refusing", 1), with_people());
    let sink = |options, format| create("people", kafka, &topic, options, format);
    let at = |brokers: String, seconds: u32| {
        let timeout = format!("properties.sync.call.timeout = '{seconds}s'");
        let with = into_topic(brokers, &topic, &timeout);
        format!("CREATE SINK s FROM people {with} {UPSERT}")
    };
    let forced = "FORMAT PLAIN ENCODE JSON (force_append_only = 'true')";
    let compacted = kafka.create_compacted_topic("compacted");
    for (statement, state, part) in [
        (sink("", ""), "42601", "needs a FORMAT clause"),
        (sink("type = 'debezium'", UPSERT), "42601", "contradicts"),
        (sink("", "FORMAT PLAIN ENCODE JSON"), "42P17", "append-only input"),
        (sink("", "FORMAT UPSERT ENCODE CSV"), "0A000", "ENCODE CSV"),
        (sink("", "FORMAT DEBEZIUM ENCODE BYTES"), "0A000", "DEBEZIUM"),
        (sink("primary_key = 'nam'", UPSERT), "42703", "\"nam\""),
        (sink("scan.startup.mode = 'latest'", UPSERT), "22023", "scan.startup.mode"),
        (sink("properties.acks = '1'", UPSERT), "0A000", "properties.acks"),
        (sink("properties.transactional.id = 'x'", UPSERT), "0A000", "transactional.id"),
        (sink("properties.compression.codec = 'zip'", UPSERT), "22023", "compression.codec"),
        (sink("properties.transaction.timeout.ms = '9000000'", UPSERT), "08006", "max.timeout"),
        (create("people", kafka, "no-such-topic", "", UPSERT), "42704", "auto.create.topics"),
        (create("people", kafka, &compacted, "", forced), "42P17", "compacted"),
        (at(kafka.closed_address(), 1), "08001", "connection refused"),
        // The broker has to answer in this time, for its advertised address to be known.
        (at(kafka.address_with(Obstacle::Misadvertised), 5), "08001", &kafka.closed_address()),
    ] {
        assert_mentions(format!("{:?}", refused(&sql, &statement, state)).replace('\\', ""), part);
    }
    assert_eq!(sql.lines("SHOW SINKS"), NOTHING);
}

#[test]
fn a_sink_logs_in_through_a_connection_and_is_validated_without_a_trace() {
    let Some(kafka) = Kafka::shared() else { return };
    let (server, sql) = with_people();
    sql.execute(&format!(
        "CREATE CONNECTION brokers WITH (type = 'kafka', properties.bootstrap.server = '{}',
         properties.security.protocol = 'SASL_SSL', properties.ssl.ca.location = '{}', {})",
        kafka.address(Listener::SaslSsl),
        kafka.ca_certificate().display(),
        login("SCRAM-SHA-512", Kafka::PASSWORD)
    ));
    let create = format!(
        "CREATE SINK s FROM people WITH (connector = 'kafka', connection = brokers,
         topic = 'made-by-a-sink', properties.allow.auto.create.topics = 'true',
         properties.retry.max = '3', properties.retry.interval = '100ms',
         properties.max.in.flight.requests.per.connection = '5', properties.batch.size = '1000',
         properties.enable.idempotence = 'true', properties.request.required.acks = '-1',
         properties.compression.codec = 'zstd', properties.batch.num.messages = '10',
         properties.queue.buffering.max.messages = '2', properties.queue.buffering.max.ms = '1',
         properties.queue.buffering.max.kbytes = '100', properties.message.timeout.ms = '30000',
         properties.message.send.max.retries = '5') {UPSERT}"
    );
    deliver(&sql, &create);
    let stages = sql.rows("VALIDATE SINK s").into_iter().map(|row| row[0].clone().unwrap());
    assert_eq!(
        Vec::from_iter(stages).join(", "),
        "name lookup, connection, TLS, login, topic, advertised addresses, transactions"
    );
    deliver(&sql, "INSERT INTO people SELECT i, 'x' FROM generate_series(3, 50) i");
    assert_eq!(kafka.uncommitted("made-by-a-sink").len(), 50);
    assert_eq!(sql.lines("SELECT last_error FROM freshet.sinks"), ["NULL"]);
    let wrong = "ALTER CONNECTION brokers CONNECTOR WITH (properties.sasl.password = 'wrong')";
    refused(&sql, wrong, "28000");

    let forbidden = kafka.create_topic("forbidden", 1);
    kafka.restrict(&forbidden);
    let create = format!(
        "CREATE SINK t FROM people WITH (connector = 'kafka', connection = brokers,
         topic = '{forbidden}') {UPSERT}"
    );
    wait_until("the broker to refuse", || {
        sql.execute("DROP SINK IF EXISTS t");
        sql.try_execute(&create).is_err()
    });
    assert_mentions(refused(&sql, &create, "42501"), "Write on it, and Read");
    assert_hidden(Kafka::PASSWORD, &server, &["SHOW CREATE SINK s"]);
}

#[test]
fn a_message_too_large_for_the_topic_is_an_error_row_and_the_rest_flow_on() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, (_server, sql)) = (kafka.create_topic("large", 1), with_people());
    deliver(&sql, &create("people", kafka, &topic, "", UPSERT));
    // The brokers' limit is a little over the one, and under the other.
    let rows = "(3, repeat('x', 1048000)), (4, repeat('x', 1049000)), (5, 'Ed')";
    deliver(&sql, &format!("INSERT INTO people VALUES {rows}"));
    let sent = Vec::from_iter(kafka.committed(&topic).iter().map(|it| json(it)["id"].clone()));
    assert_eq!(sent, [1, 2, 3, 5]);
    let errors = "SELECT kind, location, message, left(payload, 6) FROM freshet.errors";
    let error = "refused|key (4)|the message has 1049026 bytes, and the limit is 1048460|(4, xx";
    assert_eq!(sql.lines(errors), [error]);
}

#[test]
fn each_row_arrives_once_through_a_kill_in_mid_transaction_and_outages() {
    let Some(mut kafka) = Kafka::start() else { return };
    let (topic, (mut server, sql)) = (kafka.create_topic("log", 1), start());
    let insert = |first: i32, last: i32| {
        format!(
            "INSERT INTO log SELECT i, repeat('x', 100) FROM generate_series({first}, {last}) i"
        )
    };
    sql.execute("CREATE TABLE log (id int, line text) APPEND ONLY");
    sql.execute("CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM log");
    let options = "properties.batch.size = '8000'";
    let with = into_topic(kafka.proxy(), &topic, options);
    sql.execute(&format!("CREATE SINK s FROM log {with} FORMAT PLAIN ENCODE JSON"));
    deliver(&sql, &insert(1, 10));
    deliver(&sql, "ALTER SINK s CONNECTOR WITH (properties.sync.call.timeout = '2s')");

    kafka.proxy().inject(Trouble::HangsAfter(50_000));
    sql.execute(&insert(11, 2000));
    wait_until("a part to arrive", || kafka.uncommitted(&topic).len() > 10);
    server.kill();
    kafka.proxy().heal();
    server.restart();
    let sql = server.client();
    sql.execute("FLUSH ALL");
    assert!(kafka.uncommitted(&topic).len() > 2000);

    // A reset just now is also one after which the client library ignores its own timeout.
    kafka.proxy().inject(Trouble::SwallowsReplies);
    let swallowed = kafka.proxy().swallowed_bytes();
    sql.execute(&insert(2001, 2100));
    wait_until("a reply to be lost", || kafka.proxy().swallowed_bytes() > swallowed);
    kafka.proxy().heal();
    kafka.proxy().reset();
    wait_for_lines(&sql, STATUS, &["running|0"]);

    kafka.stop();
    sql.execute(&insert(2101, 2200));
    wait_for_lines(&sql, STATUS, &["retrying|100"]);
    assert_mentions(sql.value("SELECT last_error FROM freshet.sinks"), kafka.proxy());
    assert_eq!(sql.value("TABLE total"), "2200");
    server.restart();
    let sql = server.client();
    sql.execute(&insert(2201, 2300));
    kafka.restart();
    wait_for_lines(&sql, STATUS, &["running|0"]);

    let sent = Vec::from_iter(kafka.committed(&topic).iter().map(|it| json(it)["id"].clone()));
    assert_eq!(sent, Vec::from_iter(1..=2300));
    assert_eq!(sql.lines("SELECT * FROM freshet.errors"), NOTHING);
}

#[test]
fn a_deleted_topic_is_waited_for() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, (mut server, sql)) = (kafka.create_topic("deleted", 1), with_people());
    deliver(&sql, &create("people", kafka, &topic, "", UPSERT));
    server.kill();
    kafka.delete_topic(&topic);
    server.restart();
    let sql = server.client();
    sql.execute("DELETE FROM people WHERE id = 1");
    wait_for_lines(&sql, STATUS, &["retrying|1"]);
    assert_mentions(sql.value("SELECT last_error FROM freshet.sinks"), "does not exist");
    kafka.create_topic_named(&topic, 1);
    wait_for_lines(&sql, STATUS, &["running|0"]);
    assert_eq!(lines(kafka, &topic), [r#"{"id":1}|NULL"#]);
}
