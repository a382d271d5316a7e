//! Finds the rows in which a column is not NULL, for IGNORE NULLS.
//!
//! It remembers what it has read, so a long run of NULLs is crossed once and not once for each row.

use std::collections::VecDeque;
use std::ops::Range;

use freshet_types::Result;

use super::Partition;
use crate::operators::ordered::sequence::Position;

/// What is known of one column.
pub struct Present {
    column: usize,
    /// The rows that have been read.
    known: Range<Position>,
    /// Those of them that have a value, in order.
    positions: VecDeque<Position>,
}

impl Present {
    pub fn new(column: usize) -> Present {
        Present { column, known: 0..0, positions: VecDeque::new() }
    }

    /// The position of the `nth` value `within` some rows, counted from 1 or backwards from -1. If
    /// they have too few values, it gives how many they have.
    pub fn nth(
        &mut self,
        partition: &mut Partition,
        within: Range<Position>,
        nth: i64,
    ) -> Result<Result<Position, i64>> {
        let origin = if nth > 0 { within.start } else { within.end };
        if self.known.is_empty() {
            self.known = origin..origin;
        }
        while !(self.known.start..=self.known.end).contains(&origin) {
            self.read_next(partition, origin > self.known.end)?;
        }
        loop {
            let index = |position| self.positions.partition_point(|&other| other < position) as i64;
            let (first, end) = (index(within.start), index(within.end));
            if nth.unsigned_abs() <= (end - first) as u64 {
                let found = if nth > 0 { first + nth - 1 } else { end + nth };
                return Ok(Ok(self.positions[found as usize]));
            }
            let can_grow =
                if nth > 0 { self.known.end < within.end } else { self.known.start > within.start };
            if !can_grow {
                return Ok(Err(end - first));
            }
            self.read_next(partition, nth > 0)?;
        }
    }

    /// Reads the row after those that are known, or the one before.
    fn read_next(&mut self, partition: &mut Partition, forwards: bool) -> Result<()> {
        let position = if forwards { self.known.end } else { self.known.start - 1 };
        self.known = self.known.start.min(position)..self.known.end.max(position + 1);
        match partition.datum(position, self.column)?.is_null() {
            true => {}
            false if forwards => self.positions.push_back(position),
            false => self.positions.push_front(position),
        }
        Ok(())
    }
}
