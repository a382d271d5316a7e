//! The last operator of a view: stores its rows and tells subscribers what changed.
//!
//! The plan proves that a key has at most one row, so rows are written without being read.

use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Result};

use super::{Context, Operator};
use crate::state::bag;
use crate::state::layout::{self, Stamp};

/// Gives each epoch's net changes: the retractions, then the insertions in order of arrival.
pub struct Materializer {
    space: Space,
    key: Vec<usize>,
    changes: Batch,
}

impl Materializer {
    pub fn new(space: Space, key: Vec<usize>) -> Materializer {
        Materializer { space, key, changes: Batch::new() }
    }
}

impl Operator for Materializer {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        self.changes.append(input);
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let changes = std::mem::take(&mut self.changes);
        let mut netted = Vec::with_capacity(changes.len());
        bag::net(changes.iter(), |row, weight| netted.push((row, weight)));
        let (inserted, retracted) = netted.split_at(netted.partition_point(|change| change.1 > 0));

        let mut writes = RunBuilder::new(self.space);
        let mut key = Vec::new();
        for &(row, weight) in retracted {
            layout::row_key(&mut key, row, &self.key);
            writes.delete(&key);
            output.push(row, weight);
        }
        for (sequence, &(row, weight)) in (0..).zip(inserted) {
            layout::row_key(&mut key, row, &self.key);
            let stamp = Stamp { epoch: context.epoch(), sequence };
            writes.put_with(&key, |out| layout::put_row(out, stamp, row));
            output.push(row, weight);
        }
        context.save(writes);
        Ok(())
    }
}
