//! One attempt at a bound statement.

use std::sync::Arc;

use freshet_executor::{Cancel, Engine, Snapshot, WriteSet};
use freshet_sql::session::SessionCommand;
use freshet_sql::{Command, Write};
use freshet_types::{Batch, Field, Result};

use crate::login::Login;
use crate::rows::{Outcome, Rows, text_fields, text_rows};
use crate::settings::{self, Settings};
use crate::{Client, control, dml};

/// What a statement runs with.
pub struct Attempt<'a> {
    pub engine: &'a Engine,
    pub settings: &'a Settings,
    pub notices: &'a mut Vec<String>,
    pub cancel: &'a Cancel,
    pub client: &'a mut dyn Client,
    pub login: Login,
    /// The number by which the client knows its session.
    pub process_id: i32,
    /// The values of its parameters, as a packed row.
    pub parameters: &'a [u8],
}

impl Attempt<'_> {
    /// Carries out a command that was bound against `snapshot`. Whatever may wait drops that
    /// first, so as not to pin its memory.
    pub fn perform(&mut self, command: &Command, snapshot: Snapshot) -> Result<Outcome> {
        let fields = || result_fields(command).map(Option::unwrap_or_default);
        let done = |tag: &str| Ok(Outcome::Done(tag.to_owned()));
        match command {
            Command::Select { plan, fields } => {
                let strict = self.settings.is_on("batch_expr_strict_mode");
                Ok(Rows::of_query(fields, self.query(plan, &snapshot, &Batch::new(), strict)?))
            }
            Command::Write(write) => self.write(write, snapshot),
            Command::Truncate(writes) => {
                let changes =
                    writes.iter().map(|write| Ok(self.changes(write, &snapshot)?.write_set));
                let write_sets = changes.collect::<Result<_>>()?;
                drop(snapshot);
                self.engine.write(write_sets).and(done("TRUNCATE TABLE"))
            }
            Command::Create { objects, rows } => self.define(objects, rows.as_ref(), snapshot),
            Command::Alter { alteration, tag } => {
                let dropped =
                    self.engine.alter(alteration.clone(), Arc::clone(snapshot.catalog()))?;
                self.note_dropped(&dropped);
                done(tag)
            }
            Command::Drop { ids, cascade, tag } => {
                let dropped = self.engine.drop_objects(ids.clone(), *cascade)?;
                self.note_dropped(&dropped);
                done(tag)
            }
            Command::Skip { tag } => done(tag),
            Command::Explain(lines) => {
                Ok(Rows::ready(fields()?, text_rows(lines.iter().map(|line| [&**line])), "EXPLAIN"))
            }
            Command::Show { rows, .. } => Ok(Rows::ready(fields()?, rows.clone(), "SHOW")),
            Command::Copy(copy) => self.copy(copy, snapshot),
            Command::Control(control) => self.control(control, snapshot),
            Command::Session(SessionCommand::ShowVariable(name)) => {
                let rows = match name {
                    Some(name) => text_rows([[&*self.settings.get(name)?]]),
                    None => text_rows(
                        self.settings.listing().iter().map(|p| [p.name, &p.setting, p.description]),
                    ),
                };
                Ok(Rows::ready(fields()?, rows, "SHOW"))
            }
            Command::Session(SessionCommand::Set { name, value }) => {
                self.settings.set(name, value.as_deref(), false).and(done("SET"))
            }
            Command::Session(SessionCommand::Reset(Some(name))) => {
                self.settings.set(name, None, false).and(done("RESET"))
            }
            Command::Session(SessionCommand::Reset(None)) => {
                self.settings.reset_all();
                done("RESET")
            }
        }
    }

    /// A write is always strict, since a NULL in place of an error would be kept.
    fn changes(&self, write: &Write, snapshot: &Snapshot) -> Result<dml::Changes> {
        dml::compute(write, snapshot, &|plan, written| self.query(plan, snapshot, written, true))
    }

    pub fn write(&self, write: &Write, snapshot: Snapshot) -> Result<Outcome> {
        let changes = self.changes(write, &snapshot)?;
        drop(snapshot);
        let count = changes.count();
        if count > 0 {
            self.engine.write(vec![changes.write_set])?;
        }
        let tag = dml::tag(&write.action, count);
        Ok(match &write.returning {
            Some((_, fields)) => Rows::ready(fields.clone(), changes.returned, &tag),
            None => Outcome::Done(tag),
        })
    }

    /// Commits changes, or adds them to the open transaction.
    pub fn apply(&mut self, write_sets: Vec<WriteSet>) -> Result<()> {
        self.engine.write(write_sets)
    }

    fn note_dropped(&mut self, dependents: &[String]) {
        self.notices.extend(dependents.iter().map(|name| format!("drop cascades to {name}")));
    }
}

/// The columns of a command's result, if it returns rows.
pub fn result_fields(command: &Command) -> Result<Option<Vec<Field>>> {
    Ok(match command {
        Command::Select { fields, .. } | Command::Show { fields, .. } => Some(fields.clone()),
        Command::Write(write) => write.returning.as_ref().map(|(_, fields)| fields.clone()),
        Command::Explain(_) => Some(text_fields(&["QUERY PLAN"])),
        Command::Session(SessionCommand::ShowVariable(Some(name))) => {
            Some(text_fields(&[settings::proper_name(name)?]))
        }
        Command::Control(command) => control::result_fields(command),
        Command::Session(SessionCommand::ShowVariable(None)) => {
            Some(text_fields(&["name", "setting", "description"]))
        }
        _ => None,
    })
}
