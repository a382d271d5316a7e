//! One client's statements. Each is a transaction of its own.

use std::sync::Arc;

use freshet_catalog::{Catalog, ObjectId};
use freshet_executor::{Cancel, Snapshot};
use freshet_sql::{Bound, Command, Context, Statement};
use freshet_types::text::Style;
use freshet_types::{DataType, Field, Result, SqlState, error, row};
use parking_lot::Mutex;

use crate::login::Login;
use crate::perform::{Attempt, result_fields};
use crate::rows::Outcome;
use crate::settings::{self, Settings, Values};
use crate::{Client, Shared};

/// Connectors, sinks and other objects' DDL take no turns, so they can defeat a statement this many
/// times before it fails.
const MAX_ATTEMPTS: usize = 20;

/// A client's settings and notices, and its way to run statements.
pub struct Session {
    shared: Arc<Shared>,
    login: Login,
    process_id: i32,
    settings: Settings,
    notices: Vec<String>,
    cancel: Cancel,
}

/// A statement whose parameter and result types are fixed.
pub struct Prepared {
    statement: Statement,
    parameters: Vec<DataType>,
    fields: Option<Vec<Field>>,
    latest: Mutex<Arc<Binding>>,
}

/// A bound statement, with what it was bound against.
struct Binding {
    bound: Bound,
    catalog: Arc<Catalog>,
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
}

impl Session {
    pub(crate) fn new(shared: Arc<Shared>, login: Login) -> Session {
        let snapshot = shared.engine.snapshot();
        let user = snapshot.catalog().get(login.user);
        let is_superuser = user.and_then(|user| user.role()).is_some_and(|role| role.is_superuser);
        Session {
            process_id: 0,
            cancel: shared.engine.new_cancel(),
            shared,
            login,
            settings: Settings::new(user.map_or("", |user| &user.name), is_superuser),
            notices: vec![],
        }
    }

    /// Binds a statement, inferring the types of the parameters that are not given.
    pub fn prepare(
        &mut self,
        statement: Statement,
        parameter_types: &[Option<DataType>],
    ) -> Result<Prepared> {
        let binding = self.bind(&statement, parameter_types, &self.shared.engine.snapshot())?;
        Ok(Prepared {
            statement,
            parameters: binding.bound.parameters.clone(),
            fields: result_fields(&binding.bound.command)?,
            latest: Mutex::new(Arc::new(binding)),
        })
    }

    /// Runs a prepared statement with a packed row of parameters.
    pub fn execute(
        &mut self,
        prepared: &Prepared,
        parameters: &[u8],
        client: &mut dyn Client,
    ) -> Result<Outcome> {
        let (given, wanted) = (row::datums(parameters).count(), prepared.parameters.len());
        if given != wanted {
            return Err(error!(
                ProtocolViolation,
                "statement requires {wanted} parameters, not {given}"
            ));
        }
        let snapshot = self.shared.engine.snapshot();
        let mut binding = Arc::clone(&prepared.latest.lock());
        if binding.bound.reads_clock
            || !Arc::ptr_eq(&binding.catalog, snapshot.catalog())
            || !Arc::ptr_eq(&binding.settings, &self.settings.values())
        {
            binding = self.rebind(&prepared.statement, &binding, &snapshot)?;
            *prepared.latest.lock() = Arc::clone(&binding);
        }
        self.perform(&prepared.statement, binding, parameters, snapshot, client)
    }

    /// Runs a statement that has no parameters.
    pub fn run(&mut self, statement: &Statement, client: &mut dyn Client) -> Result<Outcome> {
        let snapshot = self.shared.engine.snapshot();
        let binding = self.bind(statement, &[], &snapshot)?;
        let bound = &binding.bound;
        if !bound.parameters.is_empty() {
            return Err(error!(
                UndefinedParameter,
                "there is no parameter ${}",
                bound.parameters.len()
            ));
        }
        self.perform(statement, Arc::new(binding), &[], snapshot, client)
    }

    /// Sets a parameter for the session, as what RESET goes back to.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.settings.set_default(name, value)
    }

    /// The settings that PostgreSQL's protocol tells every client of.
    pub fn reported_settings(&self) -> Vec<(&'static str, String)> {
        self.settings.reported()
    }

    /// How values are read and written as text.
    pub fn style(&self) -> Style {
        self.settings.style()
    }

    /// The notices raised since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        let mut notices = std::mem::take(&mut self.notices);
        notices.retain(|_| self.settings.wants_notices());
        notices
    }

    /// A way for another thread to stop this session's statement.
    pub fn cancel_handle(&self) -> Cancel {
        self.cancel.clone()
    }

    fn bind(
        &self,
        statement: &Statement,
        types: &[Option<DataType>],
        snapshot: &Snapshot,
    ) -> Result<Binding> {
        let (catalog, settings) = (snapshot.catalog(), self.settings.values());
        let context = Context {
            catalog: &catalog.in_database(self.login.database),
            search_path: &settings.search_path,
            style: &settings.style,
            now: freshet_executor::now(),
            statement_time: freshet_executor::now(),
            ignored_indexes: &[],
            role: self.login.user,
            user: self.login.user_name(catalog)?,
            version: settings::VERSION,
            setting: &|name| self.settings.get(name),
        };
        let bound = freshet_sql::bind(statement, &context, types)?;
        Ok(Binding { bound, catalog: Arc::clone(catalog), settings })
    }

    /// Binds a statement again, with the parameter and result types that its client has been told.
    fn rebind(
        &self,
        statement: &Statement,
        old: &Binding,
        snapshot: &Snapshot,
    ) -> Result<Arc<Binding>> {
        let types: Vec<_> = old.bound.parameters.iter().cloned().map(Some).collect();
        let new = self.bind(statement, &types, snapshot)?;
        if result_fields(&new.bound.command)? != result_fields(&old.bound.command)? {
            return Err(error!(FeatureNotSupported, "cached plan must not change result type"));
        }
        Ok(Arc::new(new))
    }

    /// Runs a statement, and again on a newer snapshot if a concurrent change gets in its way.
    fn perform(
        &mut self,
        statement: &Statement,
        mut binding: Arc<Binding>,
        parameters: &[u8],
        snapshot: Snapshot,
        client: &mut dyn Client,
    ) -> Result<Outcome> {
        self.cancel.reset(self.settings.values().timeout("statement_timeout"));
        let (shared, table) = (Arc::clone(&self.shared), contended(&binding.bound.command));
        let is_conflict = |outcome: &Result<Outcome>| {
            outcome.as_ref().is_err_and(|error| error.state == SqlState::SerializationFailure)
        };
        let earlier_notices = self.notices.len();
        let turn = table.map(|table| shared.turns.share(table, &self.cancel)).transpose()?;
        let mut outcome = self.attempt(&binding.bound, parameters, snapshot, client);
        drop(turn);
        let table = table.filter(|_| is_conflict(&outcome));
        let _turn = table.map(|table| shared.turns.take(table, &self.cancel)).transpose()?;
        for _ in 1..MAX_ATTEMPTS {
            if !is_conflict(&outcome) {
                break;
            }
            self.notices.truncate(earlier_notices);
            let snapshot = shared.engine.snapshot();
            if !Arc::ptr_eq(&binding.catalog, snapshot.catalog()) {
                binding = self.rebind(statement, &binding, &snapshot)?;
            }
            outcome = self.attempt(&binding.bound, parameters, snapshot, client);
        }
        outcome.map_err(|error| statement.locate(error))
    }

    fn attempt(
        &mut self,
        bound: &Bound,
        parameters: &[u8],
        snapshot: Snapshot,
        client: &mut dyn Client,
    ) -> Result<Outcome> {
        let Session { shared, login, process_id, settings, notices, cancel } = self;
        notices.extend(bound.notices.iter().cloned());
        Attempt {
            engine: &shared.engine,
            settings,
            notices,
            cancel,
            client,
            login: *login,
            process_id: *process_id,
            parameters,
        }
        .perform(&bound.command, snapshot)
    }
}

/// The object whose turn a command takes.
fn contended(command: &Command) -> Option<ObjectId> {
    match command {
        Command::Write(write) => Some(write.table.id),
        Command::Truncate(writes) => writes.first().map(|write| write.table.id),
        Command::Alter { alteration, .. } => alteration.objects.first().map(|object| object.id),
        _ => None,
    }
}
