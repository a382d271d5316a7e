//! One attempt at a bound statement.

use std::sync::Arc;

use freshet_catalog::{Alteration, Object, concurrent_change};
use freshet_executor::{Cancel, Engine, Notices, Snapshot, WriteSet};
use freshet_plan::Plan;
use freshet_sql::session::SessionCommand;
use freshet_sql::{Command, Write};
use freshet_types::{Batch, Error, Field, Result, error};

use crate::environment::Locks;
use crate::login::Login;
use crate::rows::{Outcome, Rows, SELECT, text_fields, text_rows};
use crate::session::{Transaction, listing_fields};
use crate::settings::{self, Settings};
use crate::turns::Turns;
use crate::{Client, control, dml};

/// What a statement runs with.
pub struct Attempt<'a> {
    pub engine: &'a Engine,
    pub settings: &'a Settings,
    pub notices: &'a mut Vec<String>,
    pub warnings: &'a mut Vec<Error>,
    /// For the notices that arise while its rows are read.
    pub query_notices: &'a Notices,
    pub cancel: &'a Cancel,
    pub locks: &'a Locks,
    pub turns: &'a Turns,
    /// When the database was opened.
    pub started_at: i64,
    pub client: &'a mut dyn Client,
    pub login: Login,
    /// The number by which the client knows its session.
    pub process_id: i32,
    /// The values of its parameters, as a packed row.
    pub parameters: &'a [u8],
    /// What takes its writes, unless it commits by itself.
    pub transaction: Option<&'a mut Transaction>,
}

impl Attempt<'_> {
    /// Carries out a command that was bound against `snapshot`. Whatever may wait drops that
    /// first, so as not to pin its memory.
    pub fn perform(&mut self, command: &Command, snapshot: Snapshot) -> Result<Outcome> {
        let fields = || result_fields(command).map(Option::unwrap_or_default);
        let done = |tag: &str| Ok(Outcome::Done(tag.to_owned()));
        if let Command::Create { objects, .. } = command {
            self.make_room_for(&objects[0])?;
        }
        match command {
            Command::Select { plan, fields } => {
                if let Some(rows) = snapshot.look_up(plan, self.parameters)? {
                    return Ok(Rows::ready(fields.clone(), rows, SELECT));
                }
                let strict = self.settings.is_on("batch_expr_strict_mode");
                Ok(Rows::of_query(fields, self.query(plan, &snapshot, &Batch::new(), strict)?))
            }
            Command::Write(write) => self.write(write, snapshot),
            Command::Truncate(writes) => {
                let changes =
                    writes.iter().map(|write| Ok(self.changes(write, &snapshot)?.write_set));
                let write_sets = changes.collect::<Result<_>>()?;
                drop(snapshot);
                self.apply(write_sets).and(done("TRUNCATE TABLE"))
            }
            Command::Create { objects, rows: Some(plan) } if reads_own_writes(plan, &snapshot) => {
                self.define_in_two(&objects[0], plan, snapshot)
            }
            Command::Create { objects, rows } => self.define(objects, rows.as_ref(), snapshot),
            Command::Alter { alteration, tag } => self.alter(alteration, snapshot).and(done(tag)),
            Command::Drop { ids, cascade, tag } => {
                let before = Arc::clone(snapshot.catalog());
                drop(snapshot);
                let dropped = self.engine.drop_unless(ids.clone(), *cascade, self.cancel)?;
                self.note_dropped(&dropped);
                self.notices.extend(self.engine.await_slot_removal(&before, self.cancel));
                done(tag)
            }
            Command::Skip { tag } => done(tag),
            Command::Explain(lines) => {
                Ok(Rows::ready(fields()?, text_rows(lines.iter().map(|line| [&**line])), "EXPLAIN"))
            }
            Command::Show { rows, .. } => Ok(Rows::ready(fields()?, rows.clone(), "SHOW")),
            Command::Copy(copy) => self.copy(copy, snapshot),
            Command::Control(control) => self.control(control, snapshot),
            Command::Session(_) => Err(error!(InternalError, "only a session can change itself")),
        }
    }

    /// A write is always strict, since a NULL in place of an error would be kept.
    fn changes(&self, write: &Write, snapshot: &Snapshot) -> Result<dml::Changes> {
        dml::compute(write, snapshot, &|plan, written| self.query(plan, snapshot, written, true))
    }

    fn write(&mut self, write: &Write, snapshot: Snapshot) -> Result<Outcome> {
        let changes = self.changes(write, &snapshot)?;
        drop(snapshot);
        let count = changes.count();
        if count > 0 {
            self.apply(vec![changes.write_set])?;
        }
        let tag = dml::tag(&write.action, count);
        Ok(match &write.returning {
            Some((_, fields)) => Rows::ready(fields.clone(), changes.returned, &tag),
            None => Outcome::Done(tag),
        })
    }

    /// Commits changes, or adds them to the open transaction.
    pub fn apply(&mut self, write_sets: Vec<WriteSet>) -> Result<()> {
        let Some(transaction) = &mut self.transaction else {
            self.notices.extend(self.engine.write_unless(write_sets, self.cancel)?);
            return Ok(());
        };
        let options = self.engine.query_options(self.cancel.clone(), true);
        transaction.write(&write_sets, self.engine, &options)
    }

    /// A CREATE TABLE AS that reads uncommitted rows. The table starts empty, and its rows are
    /// one more write of the transaction.
    fn define_in_two(
        &mut self,
        table: &Object,
        plan: &Plan,
        snapshot: Snapshot,
    ) -> Result<Outcome> {
        let inserted = dml::collect(self.query(plan, &snapshot, &Batch::new(), true)?)?;
        self.define(std::slice::from_ref(table), None, snapshot)?;
        let (latest, tag) = (self.engine.snapshot(), format!("SELECT {}", inserted.len()));
        let created = latest.catalog().namesake(table).filter(|new| new.relation == table.relation);
        let created = created.ok_or_else(concurrent_change)?;
        self.apply(vec![WriteSet { inserted, ..WriteSet::new(created) }])
            .and(Ok(Outcome::Done(tag)))
    }

    fn alter(&mut self, alteration: &Alteration, snapshot: Snapshot) -> Result<()> {
        if let (Some(refusal), Some(table)) = (&alteration.unless_empty, alteration.objects.first())
            && snapshot.has_written_rows(table.id)
        {
            return Err(refusal.clone());
        }
        let bound = Arc::clone(snapshot.catalog());
        if let Some(table) = alteration.rekeyed(&bound)
            && snapshot.written_tables().any(|written| written == table.id)
        {
            let feature = "adding a primary key to a table that the transaction has written";
            return Err(Error::unsupported(feature).with_hint("COMMIT first."));
        }
        drop(snapshot);
        let dropped = self.engine.alter_unless(alteration.clone(), bound, self.cancel)?;
        self.note_dropped(&dropped);
        Ok(())
    }

    fn note_dropped(&mut self, dependents: &[String]) {
        self.notices.extend(dependents.iter().map(|name| format!("drop cascades to {name}")));
    }
}

/// Whether a plan reads a table, or an index of one, that has writes which are not committed.
fn reads_own_writes(plan: &Plan, snapshot: &Snapshot) -> bool {
    plan.scans().into_iter().filter_map(|scan| snapshot.catalog().get(scan.relation)).any(|read| {
        let table = read.index.as_ref().map_or(read.id, |index| index.on);
        snapshot.written_tables().any(|written| written == table)
    })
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
        Command::Session(SessionCommand::ShowCursors { of_subscriptions }) => {
            Some(listing_fields(*of_subscriptions))
        }
        Command::Control(command) => control::result_fields(command),
        Command::Session(SessionCommand::ShowVariable(None)) => {
            Some(text_fields(&["name", "setting", "description"]))
        }
        _ => None,
    })
}
