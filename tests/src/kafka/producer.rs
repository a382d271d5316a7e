//! Writing to topics. Messages arrive in the order sent, and one that is lost fails the test.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use super::Kafka;
use super::admin::unique;
use crate::wait::{PATIENCE, wait_until};

const POLL: Duration = Duration::from_millis(1);

/// One message to produce.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a> {
    /// The partition to write to.
    pub partition: i32,
    /// The key, if any.
    pub key: Option<&'a [u8]>,
    /// The payload; `None` is a tombstone.
    pub payload: Option<&'a [u8]>,
    /// Milliseconds since 1970; `None` is the time of sending.
    pub timestamp_ms: Option<i64>,
    /// The name and value of each header.
    pub headers: &'a [(&'a str, Option<&'a [u8]>)],
}

impl<'a> Message<'a> {
    /// A message without a key.
    pub fn new(partition: i32, payload: &'a (impl AsRef<[u8]> + ?Sized)) -> Message<'a> {
        Message { partition, payload: Some(payload.as_ref()), ..Message::default() }
    }

    /// The same message with a timestamp.
    pub fn at(self, timestamp_ms: i64) -> Message<'a> {
        Message { timestamp_ms: Some(timestamp_ms), ..self }
    }
}

impl Kafka {
    /// Writes payloads to one partition, and waits until the broker has them.
    pub fn produce(
        &self,
        topic: &str,
        partition: i32,
        payloads: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) {
        self.producer().produce(topic, partition, payloads);
    }

    /// Writes one message, and waits until the broker has it.
    pub fn produce_message(&self, topic: &str, message: Message<'_>) {
        let producer = self.producer();
        producer.send(topic, message);
        producer.flush();
    }

    /// A producer, for many messages. It may not know partitions that are added later.
    pub fn producer(&self) -> Producer {
        self.producer_with(&[])
    }

    /// A producer with librdkafka options of the caller's choice.
    pub fn producer_with(&self, options: &[(&str, &str)]) -> Producer {
        let mut config = self.client_config();
        // Ask for the end of the log itself, not of its committed part.
        config.set("isolation.level", "read_uncommitted");
        // With one request in flight, a retry cannot reorder messages.
        config.set("max.in.flight", "1").set("linger.ms", "1").set("socket.nagle.disable", "true");
        config.set("message.timeout.ms", PATIENCE.as_millis().to_string());
        for (name, value) in options {
            config.set(*name, *value);
        }
        let inner = config.create_with_context(Deliveries::default());
        Producer { inner: inner.expect("bad producer options") }
    }

    /// Begins a transaction.
    pub fn transaction(&self) -> Transaction {
        let id = unique("transaction");
        let producer =
            self.producer_with(&[("transactional.id", &id), ("transaction.timeout.ms", "600000")]);
        producer.inner.init_transactions(PATIENCE).expect("could not set up transactions");
        producer.inner.begin_transaction().expect("could not begin a transaction");
        Transaction { producer, written: RefCell::default() }
    }
}

/// Sends messages in the background; [`Producer::flush`] waits for them.
pub struct Producer {
    pub(super) inner: BaseProducer<Deliveries>,
}

impl Producer {
    /// Queues a message, waiting while the queue is full.
    pub fn send(&self, topic: &str, message: Message<'_>) {
        let mut record = BaseRecord::<[u8], [u8]>::to(topic).partition(message.partition);
        record.key = message.key;
        record.payload = message.payload;
        record.timestamp = message.timestamp_ms;
        record.headers = (!message.headers.is_empty()).then(|| {
            let headers = message.headers.iter().map(|&(key, value)| Header { key, value });
            headers.fold(OwnedHeaders::new(), OwnedHeaders::insert)
        });
        while let Err((error, returned)) = self.inner.send(record) {
            let is_full = error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull);
            assert!(is_full, "could not produce to {topic}: {error}");
            self.inner.poll(POLL);
            record = returned;
        }
        self.inner.poll(Duration::ZERO);
    }

    /// Waits until the broker has every message sent so far.
    pub fn flush(&self) {
        while self.inner.in_flight_count() > 0 {
            self.inner.poll(POLL);
        }
        if let Some(error) = self.inner.context().first_error.get() {
            panic!("Kafka did not take a message: {error}");
        }
    }

    /// Writes payloads to one partition, and waits until the broker has them.
    pub fn produce(
        &self,
        topic: &str,
        partition: i32,
        payloads: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) {
        for payload in payloads {
            self.send(topic, Message::new(partition, &payload));
        }
        self.flush();
    }
}

/// An open transaction.
pub struct Transaction {
    producer: Producer,
    written: RefCell<BTreeSet<(String, i32)>>,
}

impl Transaction {
    /// Writes payloads to one partition. They are in the log, uncommitted, when this returns.
    pub fn produce(
        &self,
        topic: &str,
        partition: i32,
        payloads: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) {
        let payloads = payloads.into_iter().inspect(|_| {
            self.written.borrow_mut().insert((topic.to_owned(), partition));
        });
        self.producer.produce(topic, partition, payloads);
    }

    /// Commits, and waits until every partition written has the marker that says so.
    pub fn commit(self) {
        self.end(|producer| producer.commit_transaction(PATIENCE));
    }

    /// Aborts, and waits until every partition written has the marker that says so.
    pub fn abort(self) {
        self.end(|producer| producer.abort_transaction(PATIENCE));
    }

    /// The coordinator answers first and writes the markers afterwards.
    fn end(self, decide: impl FnOnce(&BaseProducer<Deliveries>) -> KafkaResult<()>) {
        let written = self.written.take();
        let end_offset = |(topic, partition): &(String, i32)| {
            let offsets =
                self.producer.inner.client().fetch_watermarks(topic, *partition, PATIENCE);
            offsets.expect("could not fetch a partition's offsets").1
        };
        let before: Vec<i64> = written.iter().map(end_offset).collect();
        decide(&self.producer.inner).expect("could not end a transaction");
        for (partition, before) in written.iter().zip(before) {
            wait_until("the transaction's marker", || end_offset(partition) > before);
        }
    }
}

#[derive(Default)]
pub(super) struct Deliveries {
    first_error: OnceLock<KafkaError>,
}

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.first_error.get_or_init(|| error.clone());
        }
    }
}
