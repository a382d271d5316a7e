//! One librdkafka client: the questions we put to the brokers, and why they go unanswered.
//!
//! A request to an unreachable broker only ever times out. The cause arrives apart from it, as an
//! event for whichever thread polls the client, and [`Events`] keeps it for the error message.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState, error};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};

use super::options::KafkaOptions;
use crate::options::nearest;
use crate::{Offset, Offsets, Partition};

/// Each client logs at most one warning in this time.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// A client of one topic. Some thread must poll it, and dropping it may wait for the network.
pub(super) struct Client {
    pub consumer: BaseConsumer<Events>,
    pub options: Arc<KafkaOptions>,
}

impl Client {
    pub fn new(options: &Arc<KafkaOptions>, config: &ClientConfig) -> Result<Client> {
        let events = Events { topic: options.topic.clone(), heard: Mutex::default() };
        let consumer =
            config.create_with_context(events).map_err(|error| options.creation_error(&error))?;
        Ok(Client { consumer, options: Arc::clone(options) })
    }

    pub fn events(&self) -> &Events {
        self.consumer.context()
    }

    /// The topic's partitions. A missing topic is [`SqlState::UndefinedObject`].
    pub fn partitions(&self, deadline: Instant) -> Result<Vec<Partition>> {
        let KafkaOptions { topic, brokers, .. } = &*self.options;
        self.ask(deadline, |timeout| {
            let metadata = self.consumer.fetch_metadata(Some(topic), timeout)?;
            let entry = metadata.topics().first();
            let entry = entry.ok_or(KafkaError::MetadataFetch(Code::BadMessage))?;
            Ok(match entry.error().map(Code::from) {
                None => Ok(entry.partitions().iter().map(|partition| partition.id()).collect()),
                Some(Code::UnknownTopicOrPartition) => Err(error!(
                    UndefinedObject,
                    "topic \"{topic}\" does not exist in Kafka at {brokers}"
                )),
                Some(Code::TopicAuthorizationFailed) => Err(error!(
                    InsufficientPrivilege,
                    "permission denied for topic \"{topic}\" in Kafka at {brokers}"
                )),
                Some(code) => return Err(KafkaError::MetadataFetch(code)),
            })
        })?
    }

    /// An existing topic of which ours may be a misspelling.
    pub fn similar_topic(&self) -> Option<String> {
        let metadata = self.consumer.fetch_metadata(None, Duration::from_secs(1)).ok()?;
        let names = metadata.topics().iter().map(|topic| topic.name());
        nearest(&self.options.topic, names).map(str::to_owned)
    }

    /// Each partition's offset at `position`: its beginning, its end, or a time in milliseconds.
    /// A partition with no message at or after that time is left out.
    pub fn offsets(
        &self,
        partitions: &[Partition],
        position: rdkafka::Offset,
        deadline: Instant,
    ) -> Result<Offsets> {
        self.ask(deadline, |timeout| {
            let request = self.list(partitions.iter().map(|&partition| (partition, position)))?;
            let mut offsets = Offsets::new();
            for answer in self.consumer.offsets_for_times(request, timeout)?.elements() {
                answer.error()?;
                match (answer.offset(), position) {
                    (rdkafka::Offset::Offset(offset), _) => {
                        offsets.insert(answer.partition(), offset);
                    }
                    (_, rdkafka::Offset::Offset(_)) => {}
                    _ => return Err(KafkaError::OffsetFetch(Code::OffsetNotAvailable)),
                }
            }
            Ok(offsets)
        })
    }

    /// Positions in the topic, in the form that librdkafka takes.
    pub fn list(
        &self,
        positions: impl IntoIterator<Item = (Partition, rdkafka::Offset)>,
    ) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (partition, position) in positions {
            list.add_partition(&self.options.topic, partition).set_offset(position)?;
        }
        Ok(list)
    }

    /// Repeats a request until it is answered, every broker has failed, or the deadline passes.
    /// Attempts start short, so that a refused connection is reported without the full wait.
    fn ask<T>(&self, deadline: Instant, request: impl Fn(Duration) -> KafkaResult<T>) -> Result<T> {
        const PAUSE: Duration = Duration::from_millis(20);
        let outages = self.events().heard.lock().outages;
        let mut patience = Duration::from_millis(250);
        loop {
            let remaining = deadline.saturating_duration_since(Instant::now());
            let error = match request(patience.min(remaining).max(PAUSE)) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            std::thread::sleep(PAUSE);
            let heard = self.events().heard.lock();
            if (heard.outages > outages && heard.cause.is_some()) || Instant::now() >= deadline {
                return Err(self.explain(&error, heard.cause.as_deref()));
            }
            patience = patience.saturating_mul(2);
        }
    }

    fn explain(&self, error: &KafkaError, cause: Option<&str>) -> Error {
        let brokers = &self.options.brokers;
        let failure = |cause: &str| {
            error!(UnableToConnect, "could not connect to Kafka at {brokers}: {cause}")
        };
        let Some(cause) = cause else {
            return match error.rdkafka_error_code() {
                Some(Code::OperationTimedOut | Code::BrokerTransportFailure) => {
                    failure("no answer in time")
                }
                Some(Code::UnknownPartition | Code::LeaderNotAvailable) => {
                    failure(&format!("a partition of \"{}\" has no leader", self.options.topic))
                }
                _ => error!(ConnectionFailure, "could not query Kafka at {brokers}: {error}"),
            };
        };
        // A cause reads `[protocol://]host:port/broker: what happened (after 2ms in state X)`.
        let (broker, what) = cause.split_once(": ").unwrap_or(("", cause));
        let what = what.rsplit_once(" (after ").map_or(what, |(what, _)| what);
        match broker.rsplit("://").next().and_then(|name| name.rsplit_once('/')) {
            Some((address, id)) if id != "bootstrap" && !brokers.contains(address) => {
                failure(&format!("broker {id}, advertised as {address}: {what}")).with_hint(
                    "If this server cannot reach that address, change the broker's \
                     advertised.listeners.",
                )
            }
            _ if what.starts_with("SASL") => {
                Error::new(SqlState::InvalidAuthorizationSpecification, &failure(what).message)
            }
            _ if what.contains("certificate verify failed") => failure(what).with_hint(
                "For a private authority, set properties.ssl.ca.location or properties.ssl.ca.pem.",
            ),
            // A listener hangs up without a word on a client that speaks another protocol.
            _ if what.starts_with("Disconnected") => failure("the broker closed the connection")
                .with_hint(
                    "If the broker is running, check that properties.security.protocol matches its \
                 listener, which may need SSL or SASL.",
                ),
            _ => failure(what),
        }
    }
}

/// What librdkafka has reported while the client was polled.
pub(super) struct Events {
    topic: String,
    heard: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    /// Why a connection last failed.
    cause: Option<String>,
    /// How often every broker has been down at once.
    outages: u64,
    /// The text of the error that the last poll returned, which is itself only a code.
    reason: String,
    last_warning: Option<Instant>,
}

impl Events {
    /// Notes that the brokers answer, so that an old cause is not given for a new failure.
    pub fn forget_cause(&self) {
        self.heard.lock().cause = None;
    }

    /// Whether a connection has failed since then.
    pub fn has_cause(&self) -> bool {
        self.heard.lock().cause.is_some()
    }

    /// The text of the error that the last poll returned.
    pub fn reason(&self) -> String {
        self.heard.lock().reason.clone()
    }

    /// Where the partition ended, if the last poll returned the end of a partition. Only the text
    /// of that event tells.
    pub fn end_offset(&self) -> Option<Offset> {
        let heard = self.heard.lock();
        heard.reason.split_once("end of partition at offset ")?.1.split(' ').next()?.parse().ok()
    }

    /// Logs a warning, or only a debugging line if there has just been one.
    pub fn warn(&self, message: &str) {
        let mut heard = self.heard.lock();
        if heard.last_warning.is_some_and(|last| last.elapsed() < WARNING_INTERVAL) {
            tracing::debug!(topic = self.topic, "Kafka: {message}");
        } else {
            heard.last_warning = Some(Instant::now());
            tracing::warn!(topic = self.topic, "Kafka: {message}");
        }
    }
}

impl ClientContext for Events {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // The group's coordinator serves only commits, on which reading does not depend.
        if facility == "FAIL" && !message.starts_with("GroupCoordinator") {
            self.heard.lock().cause = Some(message.to_owned());
        }
        if level as i32 <= RDKafkaLogLevel::Warning as i32 {
            self.warn(message);
        } else {
            tracing::debug!(topic = self.topic, "Kafka: {message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut heard = self.heard.lock();
        heard.outages += u64::from(error.rdkafka_error_code() == Some(Code::AllBrokersDown));
        reason.clone_into(&mut heard.reason);
    }

    fn stats_raw(&self, statistics: &[u8]) {
        tracing::debug!(topic = self.topic, "Kafka: {}", String::from_utf8_lossy(statistics));
    }
}

impl ConsumerContext for Events {}

/// Starts the thread that looks after a client.
pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    match std::thread::Builder::new().name(name.to_owned()).spawn(work) {
        Ok(_) => Ok(()),
        Err(cause) => Err(error!(OutOfMemory, "could not start a thread for Kafka: {cause}")),
    }
}
