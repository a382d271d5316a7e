//! COPY: rows from or to the client in bulk, as text, CSV or binary.
//!
//! Output streams. Input is one write, made once all of it has been read and checked, so a COPY
//! that fails loads nothing, and one that waits for its client holds nobody else up.

mod advice;
mod binary;
mod delimited;
mod fields;
mod input;
mod lines;
mod output;

use freshet_executor::Snapshot;
use freshet_sql::copy::{CopyCommand, Direction};
use freshet_types::Result;

pub use self::output::Encoder;
use crate::perform::Attempt;
use crate::rows::Outcome;

impl Attempt<'_> {
    pub fn copy(&mut self, command: &CopyCommand, snapshot: Snapshot) -> Result<Outcome> {
        let count = match &command.direction {
            Direction::In { write, columns } => {
                self.copy_in(write, columns, &command.options, snapshot)?
            }
            Direction::Out { plan, fields } => {
                self.copy_out(plan, fields, &command.options, snapshot)?
            }
            Direction::Changes { from, start } => {
                self.watch(*from, start, &command.options, snapshot)?
            }
        };
        Ok(Outcome::Done(format!("COPY {count}")))
    }
}
