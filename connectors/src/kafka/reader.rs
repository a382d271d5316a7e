//! Turns fetched messages into chunks.
//!
//! librdkafka recovers from lost connections by itself. After any other error it may go on past the
//! messages concerned, so every such error ends the reader, at the offsets it has handed out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, error};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::client::Client;
use super::decoding::{Decoding, MakeDecoder};
use super::diagnosis::denied;
use super::inbox::{Inbox, Records};
use super::options::KafkaOptions;
use super::probe::Probe;
use super::watcher::Watcher;
use crate::source::OFFSET_BITS;
use crate::{Chunk, Offset, Offsets, Partition, ReadError, ReadRequest, Reader};

/// So many messages of a common size, with what librdkafka keeps of each, fit a core's cache.
const BATCH_MESSAGES: usize = 1024;
/// A poll ends once it has this much, or has taken so many turns at the queue.
const POLL_BYTES: usize = 256 << 10;
const POLL_TURNS: usize = 8;
/// More threads than this would only wait for the one in librdkafka that splits up the fetches.
const MAX_DECODERS: usize = 8;

/// How often to ask librdkafka how far it has read, which costs a hand-off between threads.
const POSITION_INTERVAL: Duration = Duration::from_secs(1);

/// How many partitions an error lists.
const LISTED_PARTITIONS: usize = 16;

pub(super) struct KafkaReader {
    /// Declared before `watcher`, whose thread must be the last to hold the client.
    decoding: Decoding,
    watcher: Watcher,
    probe: Arc<Probe>,
    /// How many batches may be decoded at once.
    decoders: usize,
    /// Where the chunks handed out so far end.
    positions: Offsets,
    /// Where they will end once `decoding` is done.
    taken: Offsets,
    positions_asked: Instant,
    held: BTreeSet<Partition>,
    has_fetched: bool,
    /// Reported once the chunks before it have been handed out, and from then on.
    failure: Option<ReadError>,
}

impl KafkaReader {
    pub fn open(
        options: &Arc<KafkaOptions>,
        probe: Arc<Probe>,
        decoder: MakeDecoder,
        request: ReadRequest,
    ) -> Result<KafkaReader> {
        let config = options.reader_config(&request.group, request.buffer_bytes);
        let client = Client::new(options, &config, request.identity)?;
        let assigned = Vec::from_iter(request.from.keys().copied());
        let inbox = Inbox::new(client).and_then(|inbox| {
            assigned.iter().try_for_each(|&partition| inbox.receive(partition))?;
            let from = request.from.iter().map(|(&p, &at)| (p, rdkafka::Offset::Offset(at)));
            inbox.client.consumer.assign(&inbox.client.list(from)?)?;
            Ok(inbox)
        });
        let inbox = inbox.map_err(|cause| {
            error!(ConnectionFailure, "could not read topic \"{}\": {cause}", options.topic)
        })?;
        Ok(KafkaReader {
            watcher: Watcher::start(inbox, assigned, request.follow.then_some(request.share))?,
            probe,
            decoding: Decoding::new(decoder),
            decoders: 1,
            taken: request.from.clone(),
            positions: request.from,
            positions_asked: Instant::now(),
            held: BTreeSet::new(),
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
        self.client().events().topic_id.get().cloned()
    }

    fn client(&self) -> &Client {
        &self.watcher.inbox.client
    }

    fn fill(&mut self, chunks: &mut Vec<Chunk>, mut wait: Duration) -> Result<()> {
        for _ in 0..POLL_TURNS {
            let mut has_more = true;
            if self.decoding.is_done() && self.failure.is_none() {
                has_more = self.take(std::mem::take(&mut wait)).unwrap_or_else(|failure| {
                    self.failure = Some(failure);
                    false
                });
            }
            self.decoding.run(chunks)?;
            if chunks.is_empty() && self.decoding.trouble().is_some() {
                std::thread::sleep(wait);
            }
            let bytes: usize = chunks.iter().map(|chunk| chunk.rows.size_bytes()).sum();
            if !has_more
                || self.failure.is_some()
                || !self.decoding.is_done()
                || bytes >= POLL_BYTES
            {
                break;
            }
        }
        self.positions.extend(chunks.iter().map(|chunk| (chunk.partition, chunk.next_offset)));
        if self.decoding.is_done() {
            for (&partition, &next_offset) in &self.taken {
                if self.positions.insert(partition, next_offset) != Some(next_offset) {
                    chunks.push(Chunk { partition, next_offset, ..Chunk::default() });
                }
            }
        }
        Ok(())
    }

    /// Gives `decoding` a batch for each of its threads, and says whether more may be waiting.
    fn take(&mut self, mut wait: Duration) -> Result<bool, ReadError> {
        let mut has_more = true;
        for _ in 0..self.decoders {
            let mut records = self.watcher.inbox.take(BATCH_MESSAGES, std::mem::take(&mut wait));
            has_more = records.len() == BATCH_MESSAGES;
            self.serve_events()?;
            let outcome = self.keep_messages(&mut records);
            if !records.is_empty() {
                self.decoding.push(records);
            }
            outcome?;
            if !has_more {
                break;
            }
        }
        // A partition that keeps getting aborted transactions has neither messages nor an end.
        if self.positions_asked.elapsed() >= POSITION_INTERVAL {
            self.positions_asked = Instant::now();
            let positions = self.client().consumer.position();
            for position in positions.iter().flat_map(|list| list.elements()) {
                if let rdkafka::Offset::Offset(offset) = position.offset() {
                    advance(&mut self.taken, position.partition(), offset);
                }
            }
        }
        Ok(has_more)
    }

    /// Hears all that the client reported before the last batch was taken.
    fn serve_events(&self) -> Result<(), ReadError> {
        let client = self.client();
        let mut outcome = Ok(());
        for _ in 0..self.watcher.inbox.waiting_events() {
            let served = match client.consumer.poll(Duration::ZERO) {
                None => Ok(()),
                Some(Err(error)) => check(client, &error, &client.events().reason()),
                // Its partition is no longer forwarded, and a new client's will be.
                Some(Ok(_)) => Err(ReadError::Retry(error!(
                    ProtocolViolation,
                    "a message of topic \"{}\" arrived out of order", client.options.topic
                ))),
            };
            outcome = outcome.and(served);
        }
        self.find_lost_topic().map_or(outcome, |loss| Err(ReadError::Fatal(loss)))
    }

    /// Leaves the messages before the first failure, and notes how far they and the ends reach.
    fn keep_messages(&mut self, records: &mut Records) -> Result<(), ReadError> {
        let (client, taken) = (&self.watcher.inbox.client, &mut self.taken);
        let mut outcome = Ok(());
        // Messages come in runs of one partition.
        let mut run: Option<(Partition, Offset)> = None;
        records.retain(|record| {
            let (partition, offset) = (record.partition(), record.offset());
            if outcome.is_err() {
                return false;
            }
            if let Some((code, reason)) = record.error() {
                taken.extend(run.take());
                if code == Code::PartitionEOF {
                    self.has_fetched = true;
                    advance(taken, partition, offset);
                } else {
                    outcome = check(client, &KafkaError::MessageConsumption(code), &reason);
                }
                return false;
            }
            self.has_fetched = true;
            let least = match run {
                Some((running, next)) if running == partition => next,
                _ => {
                    taken.extend(run.take());
                    taken.get(&partition).copied().unwrap_or(0)
                }
            };
            match (least..1 << OFFSET_BITS).contains(&offset) {
                true => run = Some((partition, offset + 1)),
                false => outcome = Err(unexpected_offset(&client.options, partition, offset)),
            }
            outcome.is_ok()
        });
        taken.extend(run);
        outcome
    }

    /// The cause for good, if the topic that was being read is gone.
    fn find_lost_topic(&self) -> Option<Error> {
        let options = &self.client().options;
        let mut status = self.watcher.status.lock();
        status.was_polled = true;
        let error = match self.client().events().other_topic_id.get() {
            None => status.loss.clone()?,
            Some(_) => error!(
                ObjectNotInPrerequisiteState,
                "topic \"{}\" in Kafka at {} was deleted and created again",
                options.topic,
                options.brokers
            ),
        };
        let places = self.taken.iter().map(|(p, at)| format!("offset {at} of partition {p}"));
        let detail = format!("Whatever the deleted topic held from {} on is lost.", list(places));
        Some(error.with_detail(detail))
    }

    /// The cause for good, if some position is outside its partition.
    fn find_lost_offsets(&self) -> Option<Error> {
        let topic = &self.client().options.topic;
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
        if self.failure.is_none() || !self.decoding.is_done() {
            self.fill(&mut chunks, wait).map_err(ReadError::Retry)?;
        }
        match self.failure.clone() {
            Some(failure) if chunks.is_empty() && self.decoding.is_done() => Err(match failure {
                ReadError::Retry(_) => self.find_lost_offsets().map_or(failure, ReadError::Fatal),
                ReadError::Fatal(_) => failure,
            }),
            _ => Ok(chunks),
        }
    }

    fn spread(&mut self, threads: usize) {
        // One is librdkafka's.
        self.decoders = threads.saturating_sub(1).clamp(1, MAX_DECODERS);
    }

    fn hold(&mut self, partitions: &BTreeSet<Partition>) -> Result<(), ReadError> {
        let client = self.client();
        let list = |these: &BTreeSet<Partition>, not: &BTreeSet<Partition>| {
            client.list(these.difference(not).map(|&p| (p, rdkafka::Offset::Invalid)))
        };
        if *partitions != self.held {
            list(partitions, &self.held)
                .and_then(|added| client.consumer.pause(&added))
                .and_then(|()| client.consumer.resume(&list(&self.held, partitions)?))
                .map_err(|cause| {
                    ReadError::Retry(unreadable(&client.options, &cause.to_string()))
                })?;
            self.held.clone_from(partitions);
        }
        Ok(())
    }

    fn trouble(&self) -> Option<Error> {
        self.watcher.status.lock().trouble.clone().or_else(|| self.decoding.trouble().cloned())
    }

    fn ends(&self) -> Offsets {
        let mut ends = self.watcher.status.lock().ends.clone();
        for (&partition, &position) in &self.positions {
            advance(&mut ends, partition, position);
        }
        ends
    }

    fn commit(&mut self, offsets: &Offsets) {
        self.watcher.commit(offsets);
    }
}

/// Notes that the partition has no further message below `offset`.
fn advance(offsets: &mut Offsets, partition: Partition, offset: Offset) {
    offsets.entry(partition).and_modify(|at| *at = offset.max(*at)).or_insert(offset);
}

fn unreadable(options: &KafkaOptions, reason: &str) -> Error {
    let KafkaOptions { topic, brokers, .. } = options;
    error!(ConnectionFailure, "could not read topic \"{topic}\" from Kafka at {brokers}: {reason}")
}

/// Passes the errors that cost no message.
fn check(client: &Client, error: &KafkaError, reason: &str) -> Result<(), ReadError> {
    let failure = || unreadable(&client.options, reason);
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
            client.events().warn(reason);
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
