//! Turns fetched messages into chunks.
//!
//! librdkafka recovers from lost connections by itself. After any other error it may go on past the
//! messages concerned, so every such error ends the reader, at the offsets it has handed out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, error};
use rdkafka::Message as _;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::client::Client;
use super::diagnosis::denied;
use super::options::KafkaOptions;
use super::probe::Probe;
use super::watcher::Watcher;
use crate::format::{Decoder, Message};
use crate::source::OFFSET_BITS;
use crate::{Chunk, Offset, Offsets, Partition, ReadError, ReadRequest, Reader};

const CHUNK_BYTES: usize = 256 << 10;
const POLL_BYTES: usize = 1 << 20;

/// How often to ask librdkafka how far it has read, which costs a hand-off between threads.
const POSITION_INTERVAL: Duration = Duration::from_secs(1);

/// How many partitions an error lists.
const LISTED_PARTITIONS: usize = 16;

pub(super) struct KafkaReader {
    watcher: Watcher,
    probe: Arc<Probe>,
    decoder: Box<dyn Decoder>,
    /// Where the chunks handed out so far end.
    positions: Offsets,
    positions_asked: Instant,
    has_fetched: bool,
    /// Reported once the chunks before it have been handed out, and from then on.
    failure: Option<ReadError>,
}

impl KafkaReader {
    pub fn open(
        options: &Arc<KafkaOptions>,
        probe: Arc<Probe>,
        decoder: Box<dyn Decoder>,
        request: ReadRequest,
    ) -> Result<KafkaReader> {
        let config = options.reader_config(&request.group, request.buffer_bytes);
        let client = Client::new(options, &config, request.identity)?;
        let from = request.from.iter().map(|(&p, &offset)| (p, rdkafka::Offset::Offset(offset)));
        client.list(from).and_then(|list| client.consumer.assign(&list)).map_err(|cause| {
            error!(ConnectionFailure, "could not read topic \"{}\": {cause}", options.topic)
        })?;
        let assigned = request.from.keys().copied().collect();
        Ok(KafkaReader {
            watcher: Watcher::start(client, assigned, request.follow)?,
            probe,
            decoder,
            positions: request.from,
            positions_asked: Instant::now(),
            has_fetched: false,
            failure: None,
        })
    }

    /// Whether a broker has answered a fetch, if only with the end of a partition.
    pub fn has_fetched(&self) -> bool {
        self.has_fetched
    }

    /// The topic's id, which is known by the first fetch if it has one.
    pub fn identity(&self) -> Option<String> {
        self.watcher.client.events().topic_id.get().cloned()
    }

    fn fill(&mut self, chunks: &mut Vec<Chunk>, wait: Duration) -> Result<(), ReadError> {
        let client = &*self.watcher.client;
        let mut chunks = Chunks { all: chunks, positions: &self.positions, current: 0 };
        let started = Instant::now();
        let mut bytes = 0;
        while bytes < POLL_BYTES {
            let mut timeout = Duration::ZERO;
            if chunks.all.is_empty() {
                // librdkafka counts whole milliseconds, and a fraction of one would be spun away.
                let remaining = wait.saturating_sub(started.elapsed()).as_micros().div_ceil(1000);
                timeout = Duration::from_millis(remaining.min(i32::MAX as u128) as u64);
            }
            let event = client.consumer.poll(timeout);
            if client.events().other_topic_id.get().is_some() {
                return Ok(());
            }
            match event {
                Some(Ok(message)) => {
                    self.has_fetched = true;
                    let (partition, offset) = (message.partition(), message.offset());
                    let chunk = chunks.open(partition);
                    if !(chunk.next_offset..1 << OFFSET_BITS).contains(&offset) {
                        return Err(unexpected_offset(&client.options, partition, offset));
                    }
                    let payload = message.payload();
                    let written = self
                        .decoder
                        .decode(&Message { offset, payload, metadata: &message }, chunk);
                    // Skipping fields takes time too, so every message counts for something.
                    bytes += written.max(payload.map_or(0, <[u8]>::len) / 4 + 16);
                    chunk.next_offset = offset + 1;
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    self.has_fetched = true;
                    if let Some(end) = client.events().end_offset() {
                        chunks.advance(partition, end);
                    }
                }
                Some(Err(error)) => check(client, &error)?,
                None => break,
            }
        }
        // A partition that keeps getting aborted transactions has neither messages nor an end.
        if self.positions_asked.elapsed() >= POSITION_INTERVAL {
            self.positions_asked = Instant::now();
            for position in client.consumer.position().iter().flat_map(|list| list.elements()) {
                if let rdkafka::Offset::Offset(offset) = position.offset() {
                    chunks.advance(position.partition(), offset);
                }
            }
        }
        Ok(())
    }

    /// The cause for good, if the topic that was being read is gone.
    fn find_lost_topic(&self) -> Option<Error> {
        let options = &self.watcher.client.options;
        let mut status = self.watcher.status.lock();
        status.was_polled = true;
        let error = match self.watcher.client.events().other_topic_id.get() {
            None => status.loss.clone()?,
            Some(_) => error!(
                ObjectNotInPrerequisiteState,
                "topic \"{}\" in Kafka at {} was deleted and created again",
                options.topic,
                options.brokers
            ),
        };
        let places = self.positions.iter().map(|(p, at)| format!("offset {at} of partition {p}"));
        let detail = format!("Whatever the deleted topic held from {} on is lost.", list(places));
        Some(error.with_detail(detail))
    }

    /// The cause for good, if some position is outside its partition.
    fn find_lost_offsets(&self) -> Option<Error> {
        let topic = &self.watcher.client.options.topic;
        let bounds = self.probe.bounds().ok()?;
        let places =
            || bounds.iter().filter_map(|(p, all)| Some((p, *self.positions.get(p)?, all)));
        let mut gaps = places()
            .filter(|(_, position, bounds)| *position < bounds.start)
            .map(|(p, from, all)| format!("offsets {from} to {} of partition {p}", all.start - 1))
            .peekable();
        if gaps.peek().is_some() {
            let error = error!(
                ObjectNotInPrerequisiteState,
                "{} of topic \"{topic}\" were deleted before they were read",
                list(gaps)
            );
            let detail = "The topic's retention may be too short.";
            return Some(error.with_detail(detail));
        }
        places().find_map(|(partition, position, bounds)| {
            (position > bounds.end).then(|| {
                error!(
                    ObjectNotInPrerequisiteState,
                    "offset {position} is beyond the end of partition {partition} of topic \
                     \"{topic}\", which is {}",
                    bounds.end
                )
                .with_detail("The topic was truncated, or deleted and created again.")
            })
        })
    }
}

impl Reader for KafkaReader {
    fn poll(&mut self, wait: Duration) -> Result<Vec<Chunk>, ReadError> {
        let mut chunks = Vec::new();
        if self.failure.is_none() {
            let loss = self.find_lost_topic();
            self.failure =
                loss.map(ReadError::Fatal).or_else(|| self.fill(&mut chunks, wait).err());
            self.positions.extend(chunks.iter().map(|chunk| (chunk.partition, chunk.next_offset)));
        }
        match self.failure.clone() {
            Some(failure) if chunks.is_empty() => Err(match failure {
                ReadError::Retry(_) => self.find_lost_offsets().map_or(failure, ReadError::Fatal),
                ReadError::Fatal(_) => failure,
            }),
            _ => Ok(chunks),
        }
    }

    fn trouble(&self) -> Option<Error> {
        self.watcher.status.lock().trouble.clone()
    }

    fn ends(&self) -> Offsets {
        let mut ends = self.watcher.status.lock().ends.clone();
        for (&partition, &position) in &self.positions {
            ends.entry(partition).and_modify(|end| *end = position.max(*end)).or_insert(position);
        }
        ends
    }

    fn commit(&mut self, offsets: &Offsets) {
        self.watcher.commit(offsets);
    }
}

/// The chunks of one poll.
struct Chunks<'a> {
    all: &'a mut Vec<Chunk>,
    /// Where the earlier polls ended.
    positions: &'a Offsets,
    /// The chunk last written. Messages come in runs of one partition.
    current: usize,
}

impl Chunks<'_> {
    /// The chunk that takes the partition's next message.
    #[inline]
    fn open(&mut self, partition: Partition) -> &mut Chunk {
        let has_room =
            |chunk: &Chunk| chunk.partition == partition && chunk.rows.size_bytes() < CHUNK_BYTES;
        if !self.all.get(self.current).is_some_and(has_room) {
            self.current = self.all.iter().rposition(has_room).unwrap_or_else(|| {
                let next_offset = self.position(partition).unwrap_or(0);
                self.all.push(Chunk { partition, next_offset, ..Chunk::default() });
                self.all.len() - 1
            });
        }
        &mut self.all[self.current]
    }

    /// Notes that the partition has no further message below `offset`.
    fn advance(&mut self, partition: Partition, offset: Offset) {
        if self.position(partition).is_none_or(|position| position < offset) {
            self.open(partition).next_offset = offset;
        }
    }

    fn position(&self, partition: Partition) -> Option<Offset> {
        let last = self.all.iter().rfind(|chunk| chunk.partition == partition);
        last.map(|chunk| chunk.next_offset).or_else(|| self.positions.get(&partition).copied())
    }
}

/// Passes the errors that cost no message.
fn check(client: &Client, error: &KafkaError) -> Result<(), ReadError> {
    let KafkaOptions { topic, brokers, .. } = &*client.options;
    let reason = client.events().reason();
    let failure = || {
        error!(
            ConnectionFailure,
            "could not read topic \"{topic}\" from Kafka at {brokers}: {reason}"
        )
    };
    match error {
        KafkaError::MessageConsumption(
            // The watcher reports these for as long as they last.
            Code::AllBrokersDown
            | Code::Authentication
            | Code::BrokerTransportFailure
            | Code::OperationTimedOut
            | Code::Resolve
            | Code::SSL
            | Code::UnknownPartition
            | Code::UnknownTopic
            | Code::UnknownTopicOrPartition,
        ) => Ok(()),
        KafkaError::MessageConsumption(code)
            if *code == Code::GroupAuthorizationFailed || reason.contains("Coordinator") =>
        {
            client.events().warn(&reason);
            Ok(())
        }
        KafkaError::MessageConsumption(Code::LogTruncation) => Err(ReadError::Fatal(failure())),
        KafkaError::MessageConsumption(Code::TopicAuthorizationFailed) => {
            Err(ReadError::Retry(denied(&client.options, "read")))
        }
        _ => Err(ReadError::Retry(failure())),
    }
}

fn list(mut places: impl Iterator<Item = String>) -> String {
    let listed = Vec::from_iter(places.by_ref().take(LISTED_PARTITIONS)).join(", ");
    match places.count() {
        0 => listed,
        more => format!("{listed} (and likewise in {more} more partitions)"),
    }
}

fn unexpected_offset(options: &KafkaOptions, partition: Partition, offset: Offset) -> ReadError {
    let place = format!("offset {offset} of partition {partition} of topic \"{}\"", options.topic);
    if offset >> OFFSET_BITS > 0 {
        ReadError::Fatal(error!(ProgramLimitExceeded, "{place} exceeds {OFFSET_BITS} bits"))
    } else {
        ReadError::Retry(error!(ProtocolViolation, "{place} arrived out of order"))
    }
}
