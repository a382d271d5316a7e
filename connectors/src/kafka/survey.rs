//! The sample from which columns are inferred: both ends of every partition.
//!
//! The oldest messages show what a new view will meet first, and the newest what producers write
//! now. Shares count rows, not offsets, so compaction and aborted transactions take nothing of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_types::{Result, error};
use parking_lot::Mutex;

use super::KafkaSource;
use super::decoding::MakeDecoder;
use super::reader::KafkaReader;
use crate::format::{Decoder, Message, Survey};
use crate::{Chunk, Description, Offset, Partition, ReadError, ReadRequest, Reader, Source};

/// What is sampled at either end of a topic, shared among its partitions.
const ROWS: usize = 5000;
const BYTES: usize = 16 << 20;
/// The rows at either end of a partition, however many there are.
const ROWS_OF_ONE: Range<usize> = 20..1000;
const BUFFER_BYTES: usize = 4 << 20;
const POLL: Duration = Duration::from_millis(50);

type Ranges = BTreeMap<Partition, Range<Offset>>;

/// A survey, and what each partition has yet to give to it.
struct Sampling {
    survey: Survey,
    shares: BTreeMap<Partition, Share>,
}

struct Share {
    offsets: Range<Offset>,
    rows: usize,
    bytes: usize,
}

impl Share {
    fn is_taken(&self) -> bool {
        self.offsets.is_empty() || self.rows == 0 || self.bytes == 0
    }
}

impl KafkaSource {
    /// Chooses columns for the topic's messages, if they are JSON. `listed` are those it has anyway.
    pub fn infer(&self, listed: &[String]) -> Result<Option<Description>> {
        let Some(survey) = self.format.survey() else { return Ok(None) };
        let starts = self.start_offsets()?;
        let mut all = self.bounds()?;
        all.retain(|_, range| !range.is_empty());
        let rows = (ROWS / all.len().max(1)).clamp(ROWS_OF_ONE.start, ROWS_OF_ONE.end);
        let sampling = Arc::new(Mutex::new(Sampling { survey, shares: BTreeMap::new() }));
        let from = |start: &dyn Fn(Partition, &Range<Offset>) -> Offset| -> Ranges {
            all.iter().map(|(&at, all)| (at, start(at, all).max(all.start)..all.end)).collect()
        };

        // What lies before the start mode's offsets will never be read, and may be long outdated.
        let oldest = from(&|at, _| starts.get(&at).copied().unwrap_or(0));
        let reached = self.sample(&oldest, rows, &sampling)?;
        let newest = from(&|at, all| {
            let taken = if oldest[&at].is_empty() { 0 } else { reached[&at].start };
            taken.max(all.end - rows as Offset)
        });
        self.sample(&newest, rows, &sampling)?;
        if sampling.lock().survey.is_empty() && oldest != all {
            self.sample(&all, rows, &sampling)?;
        }
        sampling.lock().survey.finish(&self.options.topic, listed).map(Some)
    }

    /// Surveys up to so many `rows` from the start of each range, and gives what is left of them.
    fn sample(&self, ranges: &Ranges, rows: usize, into: &Arc<Mutex<Sampling>>) -> Result<Ranges> {
        let bytes = BYTES.div_ceil(ranges.len().max(1));
        let share = |offsets: &Range<Offset>| Share { offsets: offsets.clone(), rows, bytes };
        into.lock().shares = ranges.iter().map(|(&at, range)| (at, share(range))).collect();
        if ranges.values().any(|range| !range.is_empty()) {
            self.take_shares(ranges, into)?;
        }
        Ok(into.lock().shares.iter().map(|(&at, share)| (at, share.offsets.clone())).collect())
    }

    fn take_shares(&self, ranges: &Ranges, sampling: &Arc<Mutex<Sampling>>) -> Result<()> {
        let filled = ranges.iter().filter(|(_, range)| !range.is_empty());
        let request = ReadRequest {
            from: filled.map(|(&at, range)| (at, range.start)).collect(),
            group: self.consumer_group("sample"),
            buffer_bytes: BUFFER_BYTES,
            ..ReadRequest::default()
        };
        let mut unheard = BTreeSet::from_iter(request.from.keys().copied());
        let (read, shared) = (unheard.clone(), Arc::clone(sampling));
        let decoder: MakeDecoder = Box::new(move || Box::new(Surveyor(Arc::clone(&shared))));
        let mut reader =
            KafkaReader::open(&self.options, Arc::clone(&self.probe), decoder, request)?;
        let failed = |(ReadError::Retry(error) | ReadError::Fatal(error)): ReadError| error;
        let mut deadline = Instant::now() + self.options.timeout;
        while Instant::now() < deadline {
            let chunks = reader.poll(POLL).map_err(failed)?;
            let shares = &mut sampling.lock().shares;
            for Chunk { partition, next_offset, .. } in chunks {
                if unheard.remove(&partition) {
                    deadline = Instant::now() + self.options.timeout;
                }
                // The last offsets may be those of transaction markers.
                if let Some(share) = shares.get_mut(&partition).filter(|share| !share.is_taken()) {
                    share.offsets.start = share.offsets.start.max(next_offset);
                }
            }
            let taken =
                BTreeSet::from_iter(read.iter().copied().filter(|at| shares[at].is_taken()));
            if taken == read {
                return Ok(());
            }
            reader.hold(&taken).map_err(failed)?;
        }
        // A partition that is slow to yield rows has had its chance, but a silent one has not.
        let Some(partition) = unheard.first() else { return Ok(()) };
        Err(reader.trouble().unwrap_or_else(|| {
            let topic = &self.options.topic;
            error!(ConnectionFailure, "could not sample partition {partition} of topic \"{topic}\"")
                .with_detail("It gave no answer within properties.sync.call.timeout.")
        }))
    }
}

/// Gives the survey each message that is within its partition's share.
struct Surveyor(Arc<Mutex<Sampling>>);

impl Decoder for Surveyor {
    fn decode(&mut self, message: &Message<'_>, chunk: &mut Chunk) -> usize {
        let Sampling { survey, shares } = &mut *self.0.lock();
        let bytes = message.payload.map_or(0, <[u8]>::len);
        if let Some(share) = shares.get_mut(&chunk.partition).filter(|share| !share.is_taken()) {
            share.offsets.start = message.offset + 1;
            share.rows -= usize::from(survey.add(chunk.partition, message));
            share.bytes = share.bytes.saturating_sub(bytes);
        }
        bytes
    }
}
