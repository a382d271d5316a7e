//! Joins up the lists of the retracted rows that a keyed sink may have to keep.
//!
//! A sink that ignores deletes still owes its target a row that goes before it is delivered. On a
//! cluster its queue may be on another node than the row's lists, so they are read before the
//! exchange. An update needs none of that, and is by far the commonest retraction.

use freshet_types::{Batch, Result, row};
use hashbrown::HashSet;

use super::lists::ListReader;
use super::{Context, OUTPUT_BYTES, Operator};

/// Takes the output of a [`SinkKeyer`](super::sink_queue::SinkKeyer), and gives retractions last.
pub struct Departures {
    /// These two count the target's key as a column.
    lists: Vec<usize>,
    width: usize,
    /// The target's keys that are sure to have a row when the epoch ends.
    filled: HashSet<Box<[u8]>>,
    retractions: Batch,
    given: usize,
    held_bytes: usize,
}

impl Departures {
    /// For a relation of `width` columns, which may have references in `lists`.
    pub fn new(lists: &[usize], width: usize) -> Departures {
        let (filled, retractions) = Default::default();
        let lists = lists.iter().map(|column| column + 1).collect();
        Departures { lists, width: width + 1, filled, retractions, given: 0, held_bytes: 0 }
    }
}

impl Operator for Departures {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        for (row, weight) in input.iter() {
            if weight < 0 {
                self.retractions.push(row, weight);
                self.held_bytes += row.len();
                continue;
            }
            // A row with a stamp was read by a backfill, and may go in this same epoch.
            if row::split_at(row, self.width).1.is_empty() {
                let key = row::split_at(row, 1).0;
                self.filled.insert(key.into());
                self.held_bytes += key.len() + size_of::<Box<[u8]>>();
            }
            output.push(row, weight);
        }
        Ok(input.len())
    }

    fn drain(&mut self, output: &mut Batch, context: &mut Context) -> Result<bool> {
        let mut reader = ListReader::default();
        while self.given < self.retractions.len() && output.size_bytes() < OUTPUT_BYTES {
            let (row, weight) = self.retractions.get(self.given);
            let is_replaced = self.filled.contains(row::split_at(row, 1).0);
            let lists = if is_replaced { &[][..] } else { &self.lists };
            output.try_push_with(weight, |out| {
                reader.resolve_row(row, lists, [&context.before; 2], out)
            })?;
            self.given += 1;
        }
        Ok(self.given < self.retractions.len())
    }

    fn finish(&mut self, _output: &mut Batch, _context: &mut Context) -> Result<()> {
        (self.filled, self.retractions, self.given, self.held_bytes) = Default::default();
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.held_bytes
    }
}
