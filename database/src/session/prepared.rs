//! Binding, and the statements that are kept bound, whether PREPARE or the protocol made them.
//!
//! A kept statement is bound again when anything that it was bound against has changed, but its
//! parameter and result types stay as its client was told.

use std::sync::Arc;

use freshet_catalog::{Catalog, ObjectId};
use freshet_executor::Snapshot;
use freshet_sql::session::SessionCommand;
use freshet_sql::{Bound, Command, Context, Statement};
use freshet_types::{DataType, Error, Field, Result, SqlState, error};
use parking_lot::Mutex;

use super::ending::aborted;
use super::running::Call;
use super::{Origin, Session, Status, check_room, origin};
use crate::Client;
use crate::perform::result_fields;
use crate::rows::Outcome;
use crate::settings::Values;

/// A statement whose parameter and result types are fixed.
#[derive(Default)]
pub struct Prepared {
    /// With its latest binding. Blank text has none, and does nothing.
    statement: Option<(Statement, Mutex<Arc<Binding>>)>,
    parameters: Vec<DataType>,
    fields: Option<Vec<Field>>,
    origins: Vec<Origin>,
}

/// A bound statement, with what it was bound against.
pub(super) struct Binding {
    pub bound: Bound,
    catalog: Arc<Catalog>,
    ignored_indexes: Vec<ObjectId>,
    settings: Arc<Values>,
}

impl Prepared {
    /// The message of the error by which drivers know to prepare a statement again.
    pub const STALE: &str = "cached plan must not change result type";

    /// The type of each parameter.
    pub fn parameters(&self) -> &[DataType] {
        &self.parameters
    }

    /// The columns of the result, if the statement returns rows.
    pub fn fields(&self) -> Option<&[Field]> {
        self.fields.as_deref()
    }

    /// Where those columns come from, as far as is known.
    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    /// Whether its command is of some kind.
    pub(super) fn is(&self, test: impl Fn(&Command) -> bool) -> bool {
        self.statement.as_ref().is_some_and(|(_, binding)| test(&binding.lock().bound.command))
    }

    pub(super) fn is_cursor(&self) -> bool {
        self.statement.is_none() && self.fields.is_some()
    }

    /// What a cursor over these columns shows of itself.
    pub(super) fn of_cursor(fields: &[Field], origins: Vec<Origin>) -> Prepared {
        Prepared { fields: Some(fields.to_vec()), origins, ..Prepared::default() }
    }
}

impl Binding {
    pub fn suits(&self, snapshot: &Snapshot) -> bool {
        Arc::ptr_eq(&self.catalog, snapshot.catalog())
            && self.ignored_indexes == snapshot.late_indexes()
    }
}

/// Whether a failed transaction block takes a command.
pub(super) fn rolls_back(command: &Command) -> bool {
    matches!(command, Command::Session(SessionCommand::End { .. } | SessionCommand::RollbackTo(_)))
}

impl Session {
    /// Keeps a statement under a name, inferring the types of the parameters that are not given.
    pub fn prepare(
        &mut self,
        name: &str,
        statement: Option<Statement>,
        parameter_types: &[Option<DataType>],
    ) -> Result<()> {
        let mut prepared = Prepared::default();
        if let Some(statement) = statement {
            let snapshot = self.snapshot();
            let binding = self.bind(&statement, parameter_types, &snapshot)?;
            let command = &binding.bound.command;
            let other = match command {
                Command::Session(SessionCommand::Execute(name)) => self.statements.get(name),
                Command::Session(SessionCommand::Fetch { cursor, skips: false, .. }) => {
                    self.portals.get(cursor).map(|portal| &portal.statement)
                }
                _ => None,
            };
            (prepared.fields, prepared.origins) = match other {
                Some(other) => (other.fields.clone(), other.origins.clone()),
                None => (result_fields(command)?, origin::trace(command, snapshot.catalog())),
            };
            prepared.parameters.clone_from(&binding.bound.parameters);
            prepared.statement = Some((statement, Mutex::new(binding)));
        }
        if !name.is_empty() && self.statements.contains_key(name) {
            return Err(error!(
                DuplicatePreparedStatement,
                "prepared statement \"{name}\" already exists"
            ));
        }
        // The unnamed one is always allowed, so that a client can still send DEALLOCATE.
        if !name.is_empty() {
            check_room(self.statements.len(), "prepared statements")?;
        }
        self.statements.insert(name.to_owned(), Arc::new(prepared));
        Ok(())
    }

    /// The statement of this name, if it may run now and would give the columns that it promised.
    pub fn statement(&mut self, name: &str) -> Result<Arc<Prepared>> {
        let prepared = self.statements.get(name).cloned().ok_or_else(|| no_statement(name))?;
        if let Some((statement, latest)) = &prepared.statement {
            if self.status() == Status::Failed && !prepared.is(rolls_back) {
                return Err(aborted());
            }
            let snapshot = self.snapshot();
            self.refresh(statement, latest, &snapshot, false)?;
        }
        Ok(prepared)
    }

    /// Forgets a statement, and says whether there was one of this name.
    pub fn close_statement(&mut self, name: &str) -> bool {
        self.statements.remove(name).is_some()
    }

    /// Runs a statement with a packed row of parameters. A blank one has no outcome.
    pub(super) fn execute(
        &mut self,
        prepared: &Prepared,
        parameters: &[u8],
        is_last: bool,
        client: &mut dyn Client,
    ) -> Result<Option<Outcome>> {
        let Some((statement, latest)) = &prepared.statement else { return Ok(None) };
        let snapshot = self.snapshot();
        let binding = self.refresh(statement, latest, &snapshot, true)?;
        let call = Call { statement, binding, parameters, is_last, client };
        self.perform_timed(call, snapshot).map(Some)
    }

    fn refresh(
        &self,
        statement: &Statement,
        latest: &Mutex<Arc<Binding>>,
        snapshot: &Snapshot,
        needs_clock: bool,
    ) -> Result<Arc<Binding>> {
        let mut binding = latest.lock();
        if (needs_clock && binding.bound.reads_clock)
            || !binding.suits(snapshot)
            || !Arc::ptr_eq(&binding.settings, &self.settings.values())
        {
            *binding = self.rebind(statement, &binding, snapshot)?;
        }
        Ok(Arc::clone(&binding))
    }

    pub(super) fn bind(
        &self,
        statement: &Statement,
        types: &[Option<DataType>],
        snapshot: &Snapshot,
    ) -> Result<Arc<Binding>> {
        let settings = self.settings.values();
        let bound =
            self.in_context(snapshot, |context| freshet_sql::bind(statement, context, types));
        if self.status() == Status::Failed && !bound.as_ref().is_ok_and(|b| rolls_back(&b.command))
        {
            return Err(aborted());
        }
        if bound.as_ref().is_err_and(|error| error.state == SqlState::UndefinedTable) {
            // The relation may well exist, in the directory that this node should have.
            snapshot.check_current()?;
        }
        let (catalog, ignored_indexes) = (Arc::clone(snapshot.catalog()), snapshot.late_indexes());
        let ignored_indexes = ignored_indexes.to_vec();
        Ok(Arc::new(Binding { bound: bound?, catalog, ignored_indexes, settings }))
    }

    pub(super) fn in_context<T>(
        &self,
        snapshot: &Snapshot,
        bind: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        let now = freshet_executor::now();
        let started = self.transaction.started.unwrap_or(now);
        let times = [started, if self.transaction.statements == 0 { started } else { now }];
        self.login.in_context(snapshot, &self.settings.values(), times, bind)
    }

    /// Binds a statement again, with the parameter and result types that its client has been told.
    pub(super) fn rebind(
        &self,
        statement: &Statement,
        old: &Binding,
        snapshot: &Snapshot,
    ) -> Result<Arc<Binding>> {
        let types: Vec<_> = old.bound.parameters.iter().cloned().map(Some).collect();
        let new = self.bind(statement, &types, snapshot)?;
        if result_fields(&new.bound.command)? != result_fields(&old.bound.command)? {
            return Err(stale());
        }
        Ok(new)
    }
}

pub(super) fn stale() -> Error {
    error!(FeatureNotSupported, "{}", Prepared::STALE)
}

pub(super) fn no_statement(name: &str) -> Error {
    match name {
        "" => error!(InvalidSqlStatementName, "unnamed prepared statement does not exist"),
        _ => error!(InvalidSqlStatementName, "prepared statement \"{name}\" does not exist"),
    }
}
