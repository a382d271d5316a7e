//! COPY.

use freshet_executor::Snapshot;
use freshet_sql::copy::CopyCommand;
use freshet_types::Result;

use crate::perform::Attempt;
use crate::rows::Outcome;

impl Attempt<'_> {
    pub fn copy(&mut self, command: &CopyCommand, _: Snapshot) -> Result<Outcome> {
        match *command {}
    }
}
