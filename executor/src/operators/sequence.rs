//! Keeps the order of a view's changes when a cluster stores its rows away from where they are made.
//!
//! That order decides which of two messages a sink sends first, and which of two rows with one key
//! it writes. So subscribers take the changes before the exchange, and each row takes its place in
//! the order along, for its stamp.

use freshet_types::{Batch, Result, row};

use super::materialize::netted;
use super::{Context, Operator};

/// Gives each of the epoch's net changes after a column with its place among them.
pub struct Sequencer {
    /// `None` if no row is ever retracted, so that none need wait.
    changes: Option<Vec<Batch>>,
    held_bytes: usize,
    count: i64,
}

impl Sequencer {
    pub fn new(append_only: bool) -> Sequencer {
        Sequencer { changes: (!append_only).then(Vec::new), held_bytes: 0, count: 0 }
    }

    fn give<'r>(&mut self, changes: impl Iterator<Item = (&'r [u8], i64)>, output: &mut Batch) {
        for (row, weight) in changes {
            output.push_with(weight, |out| {
                row::push_int(out, self.count);
                out.extend_from_slice(row);
            });
            self.count += 1;
        }
    }
}

impl Operator for Sequencer {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        match &mut self.changes {
            Some(changes) => {
                changes.push(input.clone());
                self.held_bytes += input.size_bytes();
            }
            None => self.give(input.iter(), output),
        }
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let changes = self.changes.as_mut().map(std::mem::take).unwrap_or_default();
        self.give(netted(&changes).into_iter(), output);
        self.count = 0;
        context.charge(std::mem::take(&mut self.held_bytes), 0)
    }

    fn held_bytes(&self) -> usize {
        self.held_bytes
    }
}

/// Gives the changes from a [`Sequencer`] to the view's subscribers, if it has any.
pub struct Announcer;

impl Operator for Announcer {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        if context.has_subscribers {
            input.iter().for_each(|(row, weight)| output.push(row::split_at(row, 1).1, weight));
        } else {
            context.effects.flow.rows_out += input.len() as u64;
        }
        Ok(input.len())
    }
}
