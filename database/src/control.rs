//! The statements that wait on connectors and jobs, CREATE among them.

use std::sync::Arc;

use freshet_catalog::{Object, ObjectId};
use freshet_executor::{Definition, Snapshot};
use freshet_plan::Plan;
use freshet_sql::control::ControlCommand;
use freshet_types::{Batch, DataType, Datum, Field, Result, error};

use crate::perform::Attempt;
use crate::rows::{Outcome, Rows, text_fields, text_rows};
use crate::settings::Settings;
use crate::{Client, dml};

/// The columns of a command's result, if it returns rows.
pub fn result_fields(command: &ControlCommand) -> Option<Vec<Field>> {
    match command {
        ControlCommand::Validate(_) => Some(text_fields(&["stage", "result"])),
        ControlCommand::Backup { .. } => Some(crate::backup::result_fields()),
        ControlCommand::ShowJobs => {
            let texts = text_fields(&["Statement", "Create Type", "Progress"]);
            Some([Field::new("Id", DataType::Int8)].into_iter().chain(texts).collect())
        }
        _ => None,
    }
}

impl Attempt<'_> {
    pub fn control(&mut self, command: &ControlCommand, snapshot: Snapshot) -> Result<Outcome> {
        let (engine, cancel, database) = (self.engine, self.cancel, self.login.database);
        let rows =
            |rows, tag| Ok(Rows::ready(result_fields(command).unwrap_or_default(), rows, tag));
        if matches!(command, ControlCommand::ShowJobs) {
            return rows(self.jobs(&snapshot), "SHOW");
        }
        let catalog = Arc::clone(snapshot.catalog());
        // All the rest may wait, and should not pin its memory meanwhile.
        drop(snapshot);
        match command {
            ControlCommand::Pause(id) => {
                engine.pause(catalog.require(*id)?, cancel, self.notices)?
            }
            ControlCommand::Resume(id) => engine.resume(*id, cancel)?,
            ControlCommand::Resync(id) => engine.resync(catalog.require(*id)?, cancel)?,
            ControlCommand::AcceptGap(id) => {
                let source = catalog.require(*id)?;
                let losses = engine.accept_gap(source, cancel)?;
                let none = losses.is_empty().then(|| format!("{source} has missed no message"));
                self.notices.extend(losses.into_iter().chain(none));
            }
            ControlCommand::Reconnect(alteration) => {
                engine.reconnect(alteration, Arc::clone(&catalog), cancel, self.notices)?;
            }
            ControlCommand::Validate(id) => {
                let stages = engine.validate(catalog.require(*id)?, cancel, self.notices)?;
                return rows(text_rows(stages.iter().map(|s| [s.name, &*s.result])), "VALIDATE");
            }
            ControlCommand::Backup { location, options } => return self.back_up(location, options),
            ControlCommand::CancelBackups(ids) => engine.cancel_backups(ids)?,
            ControlCommand::Wait => engine.wait_for_backfills(database, cancel)?,
            ControlCommand::Flush { all: true } => engine.flush_all(database, cancel)?,
            ControlCommand::Flush { all: false } | ControlCommand::ShowJobs => {}
        }
        Ok(Outcome::Done(match command {
            ControlCommand::Wait => "WAIT".to_owned(),
            ControlCommand::CancelBackups(_) => "CANCEL JOBS".to_owned(),
            ControlCommand::Flush { .. } => "FLUSH".to_owned(),
            _ => catalog.require(command.targets()[0])?.kind().tag("ALTER"),
        }))
    }

    fn jobs(&self, snapshot: &Snapshot) -> Batch {
        let mut rows = Batch::new();
        for object in self.login.monitored(snapshot.catalog()) {
            let Some(job) = self.engine.job(snapshot, object) else { continue };
            let kind = if job.is_awaited { "FOREGROUND" } else { "BACKGROUND" };
            let progress = job.to_string();
            let texts = [&*object.definition, kind, &progress].map(Datum::text);
            rows.push_datums([Datum::Int(object.id.0.into())].into_iter().chain(texts), 1);
        }
        self.show_backups(snapshot, &mut rows);
        rows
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
        let has_backfill = objects[0].is_maintained() || objects[0].slot_owner().is_some();
        let waits = has_backfill && !self.settings.is_on("background_ddl");
        if let Some(old) = objects[0].replaces() {
            return self.replace(definition, old, waits).map(|()| Outcome::Done(tag));
        }
        let mut notify = notifier(self.client, self.settings);
        let id = self.engine.create(definition, waits, self.cancel, self.notices, &mut notify)?;
        if waits {
            self.engine.finish_creating(id, self.cancel, &mut notify)?;
        }
        Ok(Outcome::Done(tag))
    }

    fn replace(&mut self, definition: Definition, old: ObjectId, waits: bool) -> Result<()> {
        let (engine, settings, cancel) = (self.engine, self.settings, self.cancel);
        let (new, warnings) =
            engine.replace(definition, old, waits, cancel, &mut notifier(self.client, settings))?;
        for message in warnings.into_iter().filter(|_| settings.wants_warnings()) {
            let warning = error!(Warning, "{message}");
            if !self.client.warn(&warning) {
                self.warnings.push(warning);
            }
        }
        if !waits {
            return Ok(());
        }
        engine.finish_replacing(old, new, cancel, &mut notifier(self.client, settings))
    }
}

/// Tells a client how its statement is getting on, if it wants to know.
fn notifier<'a>(client: &'a mut dyn Client, settings: &'a Settings) -> impl FnMut(&str) + 'a {
    move |progress: &str| {
        if settings.wants_notices() {
            client.notify(progress);
        }
    }
}
