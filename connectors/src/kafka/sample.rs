//! The newest messages of a topic, fetched as a source would fetch them.
//!
//! That shows what no question to a broker does: whether we may read, and the topic's id.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use freshet_types::{Result, SqlState};

use super::KafkaSource;
use super::decoding::MakeDecoder;
use super::reader::KafkaReader;
use crate::format::{Decoder, Message, Sample};
use crate::{Chunk, Inspection, Offset, Offsets, ReadError, ReadRequest, Reader, Source};

const MAX_MESSAGES: usize = 100;
const MAX_PARTITIONS: usize = 4;
const MAX_BYTES: usize = 4 << 20;
const POLL: Duration = Duration::from_millis(50);

/// See [`Source::inspect`].
pub(super) fn inspect(source: &KafkaSource) -> Result<Inspection> {
    source.format.check()?;
    let mut ranges = Vec::from_iter(source.bounds()?);
    ranges.sort_by_key(|(_, range)| range.start - range.end);
    // Of an empty topic one partition is fetched all the same.
    let filled = ranges.iter().filter(|(_, range)| !range.is_empty()).count();
    let count = filled.clamp(1, MAX_PARTITIONS);
    ranges.truncate(count);
    let share = (MAX_MESSAGES / count) as Offset;
    let mut positions: Offsets =
        ranges.iter().map(|(at, range)| (*at, range.start.max(range.end - share))).collect();

    let request = ReadRequest {
        from: positions.clone(),
        group: source.consumer_group("sample"),
        buffer_bytes: MAX_BYTES,
        ..ReadRequest::default()
    };
    let (collector, collected) = mpsc::sync_channel(MAX_MESSAGES);
    let probe = Arc::clone(&source.probe);
    let collector: MakeDecoder = Box::new(move || Box::new(Collector(collector.clone())));
    let mut reader = KafkaReader::open(&source.options, probe, collector, request)?;
    let deadline = Instant::now() + source.options.timeout;
    let mut messages: Vec<Sample> = Vec::new();
    let failure = loop {
        match reader.poll(POLL) {
            Ok(chunks) => positions.extend(chunks.iter().map(|c| (c.partition, c.next_offset))),
            Err(ReadError::Retry(error)) if error.state == SqlState::InsufficientPrivilege => {
                return Err(error);
            }
            Err(ReadError::Retry(error) | ReadError::Fatal(error)) => {
                break Some(error.to_string());
            }
        }
        messages.extend(collected.try_iter());
        let is_complete = ranges.iter().all(|(partition, range)| positions[partition] >= range.end);
        let is_full = messages.len() >= MAX_MESSAGES
            || messages.iter().map(Sample::size_bytes).sum::<usize>() >= MAX_BYTES;
        if reader.has_fetched() && (is_complete || is_full) {
            break None;
        }
        if Instant::now() >= deadline {
            break Some("no answer in time".to_owned());
        }
    };
    let warnings = match failure {
        Some(cause) if messages.is_empty() => vec![format!("could not sample the topic: {cause}")],
        _ => source.format.review(&messages),
    };
    Ok(Inspection { identity: reader.identity(), warnings, may_read: reader.has_fetched() })
}

/// Keeps messages as they are.
struct Collector(mpsc::SyncSender<Sample>);

impl Decoder for Collector {
    fn decode(&mut self, message: &Message<'_>, _: &mut Chunk) -> usize {
        let sample = Sample::of(message);
        let bytes = sample.size_bytes();
        // A full channel means a full sample.
        let _ = self.0.try_send(sample);
        bytes
    }
}
