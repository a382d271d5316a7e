//! The harness against its services alone, so that a broken service is not blamed on Freshet.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};

use crate::{Kafka, Listener, Message, Postgres, Redis, wait_for};

fn consumer(config: &mut ClientConfig, topic: &str) -> BaseConsumer {
    config.set("group.id", "readers").set("enable.auto.commit", "false");
    let consumer: BaseConsumer = config.create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset(topic, 1, Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    consumer
}

fn next_payload(consumer: &BaseConsumer) -> String {
    let message = wait_for("a message", || consumer.poll(Duration::from_millis(100))).unwrap();
    String::from_utf8(message.payload().unwrap().to_vec()).unwrap()
}

#[test]
fn kafka_serves_every_listener_and_survives_a_restart() {
    let Some(mut kafka) = Kafka::start() else { return };
    let topic = kafka.create_topic("letters", 1);
    kafka.add_partitions(&topic, 2);
    kafka.produce_message(&topic, Message::new(1, "deleted").at(1_000));
    kafka.delete_records(&topic, 1, 1);
    let aborted = kafka.transaction();
    aborted.produce(&topic, 1, ["aborted"]);
    aborted.abort();
    let committed = kafka.transaction();
    committed.produce(&topic, 1, ["committed"]);
    committed.commit();
    assert_eq!(kafka.watermarks(&topic, 1), (1, 5));
    kafka.restart();

    for (listener, mechanism) in [
        (Listener::Ssl, "PLAIN"),
        (Listener::SaslPlaintext, "PLAIN"),
        (Listener::SaslPlaintext, "SCRAM-SHA-256"),
        (Listener::SaslSsl, "SCRAM-SHA-512"),
    ] {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", kafka.address(listener))
            .set("security.protocol", listener.protocol())
            .set("ssl.ca.location", kafka.ca_certificate().to_str().unwrap())
            .set("ssl.certificate.location", kafka.client_certificate().to_str().unwrap())
            .set("ssl.key.location", kafka.client_key().to_str().unwrap())
            .set("sasl.mechanism", mechanism)
            .set("sasl.username", Kafka::USER)
            .set("sasl.password", Kafka::PASSWORD);
        assert_eq!(next_payload(&consumer(&mut config, &topic)), "committed");
    }

    let reader = consumer(&mut kafka.client_config(), &topic);
    assert_eq!(next_payload(&reader), "committed");
    reader.commit_consumer_state(CommitMode::Sync).unwrap();
    assert_eq!(kafka.committed_offsets("readers", &topic), [None, Some(4)]);
    assert_eq!(kafka.groups(), ["readers"]);
    assert!(kafka.consumer_group_command(&["--describe", "--group", "readers"]).contains(&topic));
    drop(reader);
    kafka.delete_topic(&topic);
}

#[test]
fn redis_demands_a_password_and_keeps_its_keys_across_a_restart() {
    let Some(mut redis) = Redis::start() else { return };
    redis::cmd("SET").arg("key").arg("value").exec(&mut redis.connection()).unwrap();
    redis.restart();
    assert_eq!(redis.contents(), [("key".to_owned(), "value".to_owned())].into());

    let anonymous = redis::Client::open(("127.0.0.1", redis.port())).unwrap().get_connection();
    assert!(anonymous.and_then(|mut anonymous| redis::cmd("DBSIZE").exec(&mut anonymous)).is_err());
}

#[test]
fn postgres_gives_each_test_an_empty_database() {
    let Some(postgres) = Postgres::shared() else { return };
    let (first, second) = (postgres.database(), postgres.database());
    assert_eq!(first.execute("CREATE TABLE t (a text); INSERT INTO t VALUES ('a'), ('B')"), 2);
    assert_eq!(first.value("SELECT min(a) FROM t"), "B");
    assert_eq!(first.value("SHOW timezone"), "UTC");
    assert_eq!(second.error("SELECT * FROM t").code().code(), "42P01");
    second.execute("DROP TABLE IF EXISTS t");
    assert_eq!(second.take_notices().len(), 1);
}
