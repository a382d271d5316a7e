//! The statements that wait on connectors and jobs, CREATE among them.

use std::sync::Arc;

use freshet_catalog::Object;
use freshet_executor::{Definition, Snapshot};
use freshet_plan::Plan;
use freshet_sql::control::ControlCommand;
use freshet_types::{Batch, Field, Result};

use crate::dml;
use crate::perform::Attempt;
use crate::rows::Outcome;

/// The columns of a command's result, if it returns rows.
pub fn result_fields(_: &ControlCommand) -> Option<Vec<Field>> {
    None
}

impl Attempt<'_> {
    pub fn control(&mut self, command: &ControlCommand, snapshot: Snapshot) -> Result<Outcome> {
        let done = |tag: &str| Ok(Outcome::Done(tag.to_owned()));
        match command {
            ControlCommand::Resync(sink) => {
                self.engine.resync(snapshot.catalog().require(*sink)?).and(done("ALTER SINK"))
            }
            ControlCommand::Wait => {
                drop(snapshot);
                self.engine.wait_for_backfills(self.cancel).and(done("WAIT"))
            }
            ControlCommand::Flush { all: false } => done("FLUSH"),
            ControlCommand::Flush { all: true } => {
                drop(snapshot);
                self.engine.flush_all(self.cancel).and(done("FLUSH"))
            }
        }
    }

    pub fn define(
        &mut self,
        objects: &[Object],
        plan: Option<&Plan>,
        snapshot: Snapshot,
    ) -> Result<Outcome> {
        let (tag, rows) = match plan {
            Some(plan) => {
                let rows = dml::collect(self.query(plan, &snapshot, &Batch::new(), true)?)?;
                (format!("SELECT {}", rows.len()), rows)
            }
            None => (objects[0].kind().tag("CREATE"), Batch::new()),
        };
        let definition =
            Definition { objects: objects.to_vec(), bound: Arc::clone(snapshot.catalog()), rows };
        drop(snapshot);
        let id = self.engine.create(definition, self.cancel, self.notices)?;
        if objects[0].is_maintained() && !self.settings.is_on("background_ddl") {
            self.engine.finish_creating(id, self.cancel)?;
        }
        Ok(Outcome::Done(tag))
    }
}
