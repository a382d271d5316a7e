//! Lets a cumulative call, such as a running total, start in the middle of a partition.
//!
//! For each multiple of [`STRIDE`] up to a partition's length, storage has what each such call
//! accumulates from that many rows. A change spoils the checkpoints after it, but those calls have
//! to read all the rows after it anyway. The keys and the stride are part of the data format.

use std::borrow::Cow;

use freshet_storage::{RunBuilder, Space};
use freshet_types::{Datum, Result, key};

use super::Partition;
use super::call::{Call, Evaluator};
use crate::operators::ordered::sequence::Position;
use crate::operators::{Context, Floor, Setup};
use crate::placement::Locator;
use crate::state::layout::{OrSqlError, stored_key};

const STRIDE: Position = 64;

/// The checkpoints that an epoch writes.
pub struct Checkpoints {
    writes: RunBuilder,
}

/// The checkpoints that the previous epoch left for one partition.
pub struct Resume<'a> {
    space: Space,
    partition: Cow<'a, [u8]>,
    /// How many rows come before this epoch's first change.
    unchanged: Position,
    context: &'a Context,
}

impl Checkpoints {
    pub fn new(locator: Locator, setup: &mut Setup) -> Checkpoints {
        Checkpoints { writes: RunBuilder::new(setup.spaces.plain(locator)) }
    }

    pub fn resume<'a>(
        &self,
        partition: &'a [u8],
        unchanged: Position,
        context: &'a Context,
    ) -> Resume<'a> {
        Resume { space: self.writes.space(), partition: stored_key(partition), unchanged, context }
    }

    /// Rewrites the spoilt checkpoints of a partition that had `old_len` rows.
    pub fn refresh(
        &mut self,
        calls: &[Call],
        resume: &Resume,
        old_len: Position,
        partition: &mut Partition,
    ) -> Result<()> {
        let (len, mut state) = (partition.rows.len(), Vec::new());
        for call in calls.iter().filter(|call| call.is_cumulative()) {
            let mut evaluator = None;
            for number in resume.unchanged / STRIDE + 1..=len.max(old_len) / STRIDE {
                let key = resume.key(call, number);
                if number * STRIDE > len {
                    self.writes.delete(&key);
                    continue;
                }
                state.clear();
                let evaluator = evaluator.get_or_insert_with(|| Evaluator::new(call));
                evaluator.checkpoint(partition, number * STRIDE, &mut state)?;
                self.writes.put(&key, &state);
            }
        }
        Ok(())
    }

    /// Lets go of the partitions below `floor`, when the epoch ends.
    pub fn expire(&mut self, floor: &Floor) {
        self.writes.raise_floor(floor.key());
    }

    /// Ends the epoch.
    pub fn save(&mut self, context: &mut Context) {
        let empty = RunBuilder::new(self.writes.space());
        context.save(std::mem::replace(&mut self.writes, empty));
    }
}

impl Resume<'_> {
    /// The last good checkpoint of at most `rows` rows: how many rows it has, and its state.
    pub fn latest(&self, call: &Call, rows: Position) -> Result<Option<(Position, Vec<u8>)>> {
        let (number, mut state) = (rows.min(self.unchanged) / STRIDE, Vec::new());
        let storage = &self.context.before;
        let found = number > 0
            && storage.get(self.space, &self.key(call, number), &mut state).or_sql_error()?;
        Ok(found.then_some((number * STRIDE, state)))
    }

    fn key(&self, call: &Call, number: i64) -> Vec<u8> {
        let mut key = self.partition.to_vec();
        key::push(&mut key, Datum::Int(call.index as i64));
        key::push(&mut key, Datum::Int(number));
        key
    }
}
