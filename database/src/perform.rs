//! One attempt at a bound statement.

use std::sync::Arc;

use freshet_catalog::{Object, SystemTable};
use freshet_executor::{Cancel, Definition, Engine, Query, Snapshot};
use freshet_plan::Plan;
use freshet_sql::{Command, Write};
use freshet_types::{Batch, Field, Result};

use crate::rows::{Outcome, Rows, text_fields, text_rows};
use crate::settings::{self, Settings};
use crate::{dml, system};

/// What a statement runs with.
pub struct Attempt<'a> {
    pub engine: &'a Engine,
    pub settings: &'a mut Settings,
    pub notices: &'a mut Vec<String>,
    pub cancel: &'a Cancel,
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
            Command::Create { objects, rows } => self.create(objects, rows.as_ref(), snapshot),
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
            Command::ShowVariable(name) => {
                let rows = match name {
                    Some(name) => text_rows([[self.settings.get(name)?]]),
                    None => text_rows(self.settings.all()),
                };
                Ok(Rows::ready(fields()?, rows, "SHOW"))
            }
            Command::Set { name, value } => {
                self.settings.set(name, value.as_deref()).and(done("SET"))
            }
            Command::Reset(Some(name)) => self.settings.set(name, None).and(done("RESET")),
            Command::Reset(None) => {
                self.settings.reset_all();
                done("RESET")
            }
            Command::Resync(sink) => {
                self.engine.resync(snapshot.catalog().require(*sink)?).and(done("ALTER SINK"))
            }
            Command::Wait => {
                drop(snapshot);
                self.engine.wait_for_backfills(self.cancel).and(done("WAIT"))
            }
            Command::Flush { all: false } => done("FLUSH"),
            Command::Flush { all: true } => {
                drop(snapshot);
                self.engine.flush_all(self.cancel).and(done("FLUSH"))
            }
        }
    }

    fn query(
        &self,
        plan: &Plan,
        snapshot: &Snapshot,
        written: &Batch,
        strict: bool,
    ) -> Result<Query> {
        let system_rows = |table| match table {
            SystemTable::Written => Ok(system::numbered(written)),
            _ => system::rows(table, self.engine, snapshot).map(|rows| system::numbered(&rows)),
        };
        let options = self.engine.query_options(self.cancel.clone(), strict);
        if self.parameters.is_empty() {
            return Query::new(plan, snapshot, &system_rows, options);
        }
        let mut plan = plan.clone();
        plan.bind_parameters(self.parameters);
        Query::new(&plan, snapshot, &system_rows, options)
    }

    /// A write is always strict, since a NULL in place of an error would be kept.
    fn changes(&self, write: &Write, snapshot: &Snapshot) -> Result<dml::Changes> {
        dml::compute(write, snapshot, &|plan, written| self.query(plan, snapshot, written, true))
    }

    fn write(&self, write: &Write, snapshot: Snapshot) -> Result<Outcome> {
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

    fn create(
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
        Command::ShowVariable(Some(name)) => Some(text_fields(&[settings::proper_name(name)?])),
        Command::ShowVariable(None) => Some(text_fields(&["name", "setting", "description"])),
        _ => None,
    })
}
