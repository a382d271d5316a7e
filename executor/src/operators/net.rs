//! Cancels the changes of an epoch that undo each other, and puts insertions before retractions.
//!
//! It changes no result. It goes before a join at which one change may cost a pass over many rows:
//! an update of columns that the join does not read then costs nothing, and a key's last partner
//! does not go before the next has come.

use freshet_types::{Batch, Result};

use super::{Context, Operator};
use crate::state::bag;

/// The most that is held back.
const MAX_BYTES: usize = 4 << 20;

/// Holds changes back until the epoch ends.
#[derive(Default)]
pub struct Netter(Batch);

impl Operator for Netter {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        self.0.append(input);
        if self.0.size_bytes() >= MAX_BYTES {
            self.finish(output, context)?;
        }
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, _context: &mut Context) -> Result<()> {
        bag::net(std::mem::take(&mut self.0).iter(), |row, weight| output.push(row, weight));
        Ok(())
    }
}
