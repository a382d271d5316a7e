//! Finds the rows of a join that no later change can meet, where their key does not tell.
//!
//! Such a row has a time that the other side's watermark has passed. One that is dead by the end of
//! its own epoch is never stored. For the rest, the key is *booked* under a time, and is visited
//! once the watermark has passed that; if rows remain, it is booked again. So every key that has
//! rows is on the agenda.

use std::ops::Bound;

use freshet_plan::{Join, Watermark, Watermarks};
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Datum, Result, key, row, varint};

use crate::dataflow::owner;
use crate::operators::{Context, Setup};
use crate::placement::Locator;
use crate::state::layout::OrSqlError;

/// The most that is booked in one stored entry.
const ENTRY_BYTES: usize = 2 << 10;

/// Tells the dead rows of one side from the living.
#[derive(Clone, Copy)]
pub struct Horizon {
    column: usize,
    /// A row is dead if its time is less.
    pub time: i64,
}

impl Horizon {
    #[inline]
    pub fn time_of(self, row: &[u8]) -> Option<i64> {
        Watermark::units(row::datum(row, self.column))
    }

    /// NULL meets no condition on time.
    #[inline]
    pub fn has_passed(self, row: &[u8]) -> bool {
        self.time_of(row).is_none_or(|time| time < self.time)
    }
}

/// The keys of one side, by the time at which to visit them.
pub struct Agenda {
    space: Space,
    column: usize,
    watermark: Watermark,
    /// All that was booked before this time has been visited.
    visited: i64,
    /// The least key that may still have an entry.
    next: Vec<u8>,
    release: Release,
    /// The most keys that one epoch visits, on all of a node's workers together.
    max_keys: usize,
    worker: usize,
    workers: usize,
    /// This epoch's keys, each with its time in place of a weight.
    booked: Batch,
}

/// How entries go once they are visited. Nodes get through theirs each at its own pace, so the
/// floor of one could hide what another hands it when the cluster changes size.
#[derive(Clone, Copy, PartialEq)]
enum Release {
    ByFloor,
    OneByOne,
    LeftToNeighbour,
}

impl Agenda {
    /// `None` if time does not end the rows of input `port`.
    pub fn new(join: &Join, port: usize, setup: &mut Setup) -> Option<Agenda> {
        let (column, watermark) = join.lifetime(port).filter(|_| setup.durable)?;
        Some(Agenda {
            space: setup.spaces.plain(Locator::Values),
            column,
            watermark,
            visited: i64::MIN,
            next: Vec::new(),
            release: match setup.worker % setup.workers_per_node() {
                _ if !setup.is_clustered() => Release::ByFloor,
                0 => Release::OneByOne,
                _ => Release::LeftToNeighbour,
            },
            max_keys: (setup.budget.limit_bytes / 512).clamp(1, 1 << 20),
            worker: setup.worker,
            workers: setup.workers,
            booked: Batch::new(),
        })
    }

    pub fn horizon(&self, watermarks: &Watermarks) -> Horizon {
        Horizon { column: self.column, time: self.watermark.value(watermarks).unwrap_or(i64::MIN) }
    }

    pub fn book(&mut self, key: &[u8], time: i64) {
        self.booked.push(key, time);
    }

    /// Takes the keys that are due off the agenda, and returns this worker's. The workers of a node
    /// all read the same entries, whoever wrote them, so any may release them.
    pub fn take_due(&mut self, horizon: Horizon, context: &mut Context) -> Result<Batch> {
        let mut due = Batch::new();
        if horizon.time <= self.visited {
            return Ok(due);
        }
        let (mut end, mut writes, mut count) = (Vec::new(), RunBuilder::new(self.space), 0);
        key::push(&mut end, Datum::Int(horizon.time));
        let mut cursor = context.before.scan(self.space, Bound::Included(&self.next));
        while count < self.max_keys {
            let entry = cursor.advance().or_sql_error()?.filter(|(key, _)| *key < &end[..]);
            let Some((key, mut keys)) = entry else {
                self.visited = horizon.time;
                break;
            };
            self.next = [key, &[0]].concat();
            if self.release == Release::OneByOne {
                writes.delete(key);
            }
            while !keys.is_empty() {
                let key = varint::take_bytes(&mut keys);
                if owner(key, self.workers) == self.worker {
                    due.push(key, 1);
                }
                count += 1;
            }
        }
        if count > 0 && self.release == Release::ByFloor {
            writes.raise_floor(&self.next);
        }
        context.save(writes);
        Ok(due)
    }

    /// Stores this epoch's bookings. Keys share an entry, under the latest of their times, as long
    /// as that makes none wait more than twice as long.
    pub fn save(&mut self, horizon: Horizon, context: &mut Context) {
        let booked = std::mem::take(&mut self.booked);
        let mut booked: Vec<_> = booked.iter().collect();
        booked.sort_unstable_by_key(|&(_, time)| time);
        let now = match booked.first() {
            None => return,
            Some(&(_, first)) if horizon.time == i64::MIN => first,
            Some(_) => horizon.time,
        };
        let (mut writes, mut key, mut keys) = (RunBuilder::new(self.space), Vec::new(), Vec::new());
        let mut rest = booked.into_iter().peekable();
        while let Some(&(_, mut time)) = rest.peek() {
            let latest = time.saturating_add_unsigned(time.abs_diff(now));
            keys.clear();
            while let Some(next) = rest.next_if(|it| it.1 <= latest && keys.len() < ENTRY_BYTES) {
                varint::put_bytes(&mut keys, next.0);
                time = next.1;
            }
            key.clear();
            for part in [time, context.epoch() as i64, self.worker as i64, writes.len() as i64] {
                key::push(&mut key, Datum::Int(part));
            }
            writes.put(&key, &keys);
        }
        context.save(writes);
    }
}
