//! Which partitions a source's watermark must wait for.
//!
//! Silence proves nothing, since a lost connection is silent too. A partition is idle only if the
//! log itself has lately said that it has no more messages, after a timeout without any.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_connectors::{Chunk, Offset, Offsets, Partition, Reader, Source};
use freshet_types::Result;

/// How often the log is asked about quiet partitions, and for how long its answer is believed.
const ASK_INTERVAL: Duration = Duration::from_secs(1);
const ANSWER_LIFE: Duration = Duration::from_secs(5);

/// The partitions of a log, as a reader that is in touch with it knows them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census(BTreeMap<Partition, Option<Idle>>);

/// A partition had nothing from this offset on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Idle {
    offset: Offset,
    believed_until: Instant,
}

impl Census {
    /// Every partition.
    pub fn partitions(&self) -> impl Iterator<Item = Partition> {
        self.0.keys().copied()
    }

    /// Whether a partition is idle, for one who has taken its messages below `taken`. Later ones
    /// may have come through another node, of which this one's reader has yet to hear.
    pub fn is_idle(&self, partition: Partition, taken: Offset) -> bool {
        let idle = self.0.get(&partition).copied().flatten();
        idle.is_some_and(|idle| idle.offset == taken && Instant::now() < idle.believed_until)
    }
}

/// Keeps the census for one connection of a reader.
pub struct Lookout {
    timeout: Option<Duration>,
    census: Census,
    /// When each partition last had a message, a backlog or trouble.
    busy_at: BTreeMap<Partition, Instant>,
    asked_at: Instant,
    /// Those of the last poll. A partition that another node reads shows its messages only by moving.
    positions: Offsets,
}

impl Lookout {
    /// Asks for the partitions before any is read, as some may have been added while none was.
    pub fn new(source: &dyn Source, from: &Offsets, timeout: Option<Duration>) -> Result<Lookout> {
        let partitions = source.bounds_to_await(from)?.into_keys();
        let census = Census(partitions.map(|partition| (partition, None)).collect());
        let (busy_at, positions) = (BTreeMap::new(), from.clone());
        Ok(Lookout { timeout, census, busy_at, asked_at: Instant::now(), positions })
    }

    /// The census after a poll that gave `chunks` and left the reader at `positions`. There is none
    /// while the log is out of reach.
    pub fn observe(
        &mut self,
        source: &dyn Source,
        reader: &dyn Reader,
        chunks: &[Chunk],
        positions: &Offsets,
    ) -> Option<Census> {
        let (now, is_in_trouble) = (Instant::now(), reader.trouble().is_some());
        let position = |partition| positions.get(&partition).copied().unwrap_or(0);
        let ends = reader.ends();
        ends.keys().for_each(|&partition| _ = self.census.0.entry(partition).or_default());
        let (mut quiet, earlier) =
            (Vec::new(), std::mem::replace(&mut self.positions, positions.clone()));
        for (&partition, idle) in &mut self.census.0 {
            let busy_at = self.busy_at.entry(partition).or_insert(now);
            if is_in_trouble
                || earlier.get(&partition) != positions.get(&partition)
                || chunks.iter().any(|chunk| chunk.partition == partition)
                || ends.get(&partition).is_some_and(|&end| end > position(partition))
            {
                (*busy_at, *idle) = (now, None);
            } else if self.timeout.is_some_and(|timeout| now - *busy_at >= timeout) {
                quiet.push(partition);
            }
        }
        if !quiet.is_empty() && now - self.asked_at >= ASK_INTERVAL {
            let bounds = source.bounds_to_await(positions).unwrap_or_default();
            self.asked_at = Instant::now();
            for partition in quiet {
                let offset = position(partition);
                let is_idle = bounds.get(&partition).is_some_and(|all| all.end <= offset);
                let idle = Idle { offset, believed_until: now + ANSWER_LIFE };
                self.census.0.insert(partition, is_idle.then_some(idle));
            }
            bounds
                .into_keys()
                .for_each(|partition| _ = self.census.0.entry(partition).or_default());
        }
        (!is_in_trouble).then(|| self.census.clone())
    }
}
