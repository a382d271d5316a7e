//! The demo's two topics, on librdkafka's in-process cluster or on the user's brokers.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::KafkaError;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{
    BaseRecord, DefaultProducerContext, DeliveryResult, Producer, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext};
use tokio::runtime::Handle;

use super::traffic::Message;

/// The stand-in keeps 5 MiB of each partition. At the demo's rate that is hours of messages.
const PARTITIONS: i32 = 3;
const BROKER_DEFAULT_REPLICATION: TopicReplication = TopicReplication::Fixed(-1);
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct Kafka {
    pub brokers: String,
    pub users_topic: String,
    pub events_topic: String,
    producer: ThreadedProducer<Deliveries>,
    first_failure: Arc<OnceLock<KafkaError>>,
    stand_in: Option<MockCluster<'static, DefaultProducerContext>>,
}

impl Kafka {
    /// Starts the stand-in.
    pub fn start() -> Result<Kafka> {
        let cluster = MockCluster::new(1).context("could not start the Kafka stand-in")?;
        let mut kafka = Kafka::new(&cluster.bootstrap_servers(), "")?;
        for topic in kafka.topics() {
            cluster.create_topic(topic, PARTITIONS, 1).context("could not create a topic")?;
        }
        kafka.stand_in = Some(cluster);
        Ok(kafka)
    }

    /// Creates topics whose names start with `prefix` on the user's brokers.
    pub fn connect(brokers: &str, prefix: &str) -> Result<Kafka> {
        if brokers.contains(['@', '/']) {
            bail!("--kafka takes host:port, or several with commas");
        }
        let kafka = Kafka::new(brokers, &format!("{prefix}-"))?;
        kafka
            .create_topics()
            .map_err(|error| anyhow!("could not create topics on Kafka at {brokers}: {error}"))?;
        Ok(kafka)
    }

    fn new(brokers: &str, prefix: &str) -> Result<Kafka> {
        let first_failure = Arc::new(OnceLock::new());
        let producer = ClientConfig::new()
            .set("bootstrap.servers", brokers)
            // A retry must not send a message twice, or the view would rightly count it twice.
            .set("enable.idempotence", "true")
            .set("message.timeout.ms", TIMEOUT.as_millis().to_string())
            .create_with_context(Deliveries(first_failure.clone()))
            .context("could not create a Kafka producer")?;
        Ok(Kafka {
            brokers: brokers.to_owned(),
            users_topic: format!("{prefix}users"),
            events_topic: format!("{prefix}events"),
            producer,
            first_failure,
            stand_in: None,
        })
    }

    fn topics(&self) -> [&str; 2] {
        [&self.users_topic, &self.events_topic]
    }

    fn create_topics(&self) -> Result<()> {
        let client = self.producer.client();
        if client.fetch_cluster_id(TIMEOUT / 2).is_none() {
            bail!("no broker answered. The demo needs a listener without TLS or SASL.");
        }
        let admin: AdminClient<DefaultClientContext> =
            ClientConfig::new().set("bootstrap.servers", &self.brokers).create()?;
        let topics =
            self.topics().map(|name| NewTopic::new(name, PARTITIONS, BROKER_DEFAULT_REPLICATION));
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        for result in Handle::current().block_on(admin.create_topics(&topics, &options))? {
            result.map_err(|(topic, code)| anyhow!("{topic}: {code}"))?;
        }
        // The controller answers before the partitions' leaders have heard of them.
        let deadline = Instant::now() + TIMEOUT;
        for topic in self.topics() {
            for partition in 0..PARTITIONS {
                while let Err(error) = client.fetch_watermarks(topic, partition, TIMEOUT) {
                    if Instant::now() > deadline {
                        bail!("{topic} was created, but cannot be read: {error}");
                    }
                    std::thread::sleep(RETRY_PAUSE);
                }
            }
        }
        Ok(())
    }

    /// Queues a message. It fails if an earlier one could not be delivered.
    pub fn send(&self, message: &Message) -> Result<()> {
        let topic = match message {
            Message::User { .. } => &self.users_topic,
            Message::Event { .. } => &self.events_topic,
        };
        let (key, payload) = (message.user_id().to_string(), message.to_json().to_string());
        let queued = self.producer.send(BaseRecord::to(topic).key(&key).payload(&payload));
        self.report(queued.map_err(|(error, _)| error))
    }

    /// Waits until the brokers have every message.
    pub fn flush(&self) -> Result<()> {
        self.report(self.producer.flush(2 * TIMEOUT))
    }

    fn report(&self, result: Result<(), KafkaError>) -> Result<()> {
        match self.first_failure.get().or(result.as_ref().err()) {
            Some(error) => bail!("could not send to Kafka at {}: {error}", self.brokers),
            None => Ok(()),
        }
    }

    pub fn describe(&self) -> String {
        match self.stand_in {
            Some(_) => format!("{}, a built-in stand-in (--kafka uses yours)", self.brokers),
            None => format!("{}, yours, with two new topics", self.brokers),
        }
    }

    /// What stays on the user's brokers.
    pub fn leftovers(&self) -> Option<String> {
        self.stand_in.is_none().then(|| {
            let [users, events] = self.topics();
            format!("the topics {users} and {events},\nand the consumer groups that read them")
        })
    }
}

/// Keeps the first failure to deliver.
struct Deliveries(Arc<OnceLock<KafkaError>>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}
