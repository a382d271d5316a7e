//! Reads a generator: makes the rows that are due, and sleeps until there are more.
//!
//! The partitions advance together, so that none holds back a watermark.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use freshet_types::{Datum, Error, Result, row};

use super::{ENDLESS, Generator, Log, Maker, now};
use crate::source::OFFSET_BITS;
use crate::{
    Chunk, MessagePart, Offset, Offsets, Partition, Problem, ProblemKind, ReadError, ReadRequest,
    Reader, SourceField,
};

/// A reader that has caught up takes rows at most this often, since each time costs a commit.
const TICK: Duration = Duration::from_millis(20);
/// About how much one poll makes.
const POLL_BYTES: usize = 1 << 20;

pub(super) struct GeneratorReader {
    log: Arc<Log>,
    fields: Arc<[SourceField]>,
    used: Vec<bool>,
    maker: Box<dyn Maker>,
    positions: Offsets,
    /// Whether it waits for each row's time. Only the shared reader does: the others read up to an
    /// offset that is in the log already, whatever the clock has done since.
    is_paced: bool,
    /// When it last had no more rows to make.
    caught_up_at: Option<Instant>,
    /// Holds a value until its column's modifier has been applied.
    unfitted: Vec<u8>,
}

impl GeneratorReader {
    pub fn new(Generator { log, fields }: &Generator, request: ReadRequest) -> GeneratorReader {
        let ReadRequest { from, mut used, follow, .. } = request;
        used.resize(fields.len(), true);
        let mut positions = if follow { log.ends(0) } else { Offsets::new() };
        positions.extend(from);
        GeneratorReader {
            log: Arc::clone(log),
            fields: Arc::clone(fields),
            maker: log.recipe.maker(&used),
            used,
            positions,
            is_paced: follow,
            caught_up_at: None,
            unfitted: Vec::new(),
        }
    }

    /// The number of each partition's next row, lowest first.
    fn next_rows(&self) -> Vec<(i64, Partition)> {
        let next = self.positions.iter().map(|(&at, &offset)| (self.log.number(at, offset), at));
        let mut next: Vec<_> = next.filter(|&(number, _)| number < self.log.rows).collect();
        next.sort_unstable();
        next
    }

    /// How long until row `number` may be made.
    fn time_until(&self, number: i64) -> Duration {
        if !self.is_paced {
            return Duration::ZERO;
        }
        let micros = self.log.time_of(number).saturating_sub(now()).max(0);
        let rest = self.caught_up_at.map(|at| TICK.saturating_sub(at.elapsed()));
        Duration::from_micros(micros as u64).max(rest.unwrap_or_default())
    }

    /// The rows of `partition` up to `end`, or as many as make `most_bytes`.
    fn chunk(&mut self, partition: Partition, end: Offset, most_bytes: usize) -> Chunk {
        let next_offset = self.positions[&partition];
        let mut chunk = Chunk { partition, next_offset, ..Chunk::default() };
        while chunk.next_offset < end && chunk.rows.size_bytes() < most_bytes {
            self.push_row(&mut chunk);
            chunk.next_offset += 1;
        }
        self.positions.insert(partition, chunk.next_offset);
        chunk
    }

    fn push_row(&mut self, chunk: &mut Chunk) {
        let (partition, offset) = (chunk.partition, chunk.next_offset);
        let number = self.log.number(partition, offset);
        let time = self.log.time_of(number);
        self.maker.seek(number, time);
        chunk.rows.push_with(1, |out| {
            for (index, (field, &is_used)) in self.fields.iter().zip(&self.used).enumerate() {
                let mut digits = itoa::Buffer::new();
                let datum = match field.part {
                    _ if !is_used => Datum::Null,
                    Some(MessagePart::Partition) => Datum::text(digits.format(partition)),
                    Some(MessagePart::Offset) => Datum::text(digits.format(offset)),
                    Some(_) => Datum::Timestamptz(time),
                    None => {
                        let maker = &mut *self.maker;
                        let Err(error) = push_fitted(maker, index, field, &mut self.unfitted, out)
                        else {
                            continue;
                        };
                        chunk.problems.push(problem(offset, index, field, &error));
                        Datum::Null
                    }
                };
                row::push(out, datum);
            }
            row::push(out, Datum::Int(i64::from(partition) << OFFSET_BITS | offset));
        });
    }
}

fn push_fitted(
    maker: &mut dyn Maker,
    index: usize,
    field: &SourceField,
    unfitted: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let Some(modifier) = field.modifier else { return maker.push(index, out) };
    unfitted.clear();
    maker.push(index, unfitted)?;
    modifier.fit(row::datum(unfitted, 0), false, out)
}

#[cold]
fn problem(offset: Offset, index: usize, field: &SourceField, error: &Error) -> Problem {
    Problem {
        offset,
        kind: ProblemKind::Field,
        column: Some(index),
        message: format!("column \"{}\": {error:#}", field.field.name),
        payload: String::new(),
    }
}

impl Reader for GeneratorReader {
    fn poll(&mut self, wait: Duration) -> Result<Vec<Chunk>, ReadError> {
        let next_rows = self.next_rows();
        let Some(&(first, _)) = next_rows.first() else {
            thread::sleep(wait);
            return Ok(Vec::new());
        };
        thread::sleep(self.time_until(first).min(wait));
        let due = if self.is_paced { self.log.rows_at(now()) } else { self.log.rows };
        let rows = due.min(first + self.log.chunk_rows * self.log.splits);
        let (mut chunks, mut bytes) = (Vec::new(), 0);
        for (number, partition) in next_rows {
            if number >= rows || bytes >= POLL_BYTES {
                break;
            }
            let most_bytes = POLL_BYTES / self.positions.len();
            let chunk = self.chunk(partition, self.log.end(partition, rows), most_bytes);
            bytes += chunk.rows.size_bytes();
            chunks.push(chunk);
        }
        let has_caught_up = self.next_rows().first().is_none_or(|&(next, _)| next >= due);
        self.caught_up_at = has_caught_up.then(Instant::now);
        Ok(chunks)
    }

    fn trouble(&self) -> Option<Error> {
        None
    }

    fn ends(&self) -> Offsets {
        match self.log.rows_at(now()) {
            // With neither a rate nor an end, it is always as far ahead as a statement would wait.
            ENDLESS if self.positions.is_empty() => Offsets::new(),
            ENDLESS => self.log.ends(self.log.awaited(ENDLESS, &self.positions)),
            rows => self.log.ends(rows),
        }
    }

    fn commit(&mut self, _offsets: &Offsets) {}
}
