//! One client's statements. Each is a transaction of its own.

use std::sync::Arc;

use freshet_catalog::{Catalog, Object, ObjectId};
use freshet_executor::{Cancel, Query, Snapshot};
use freshet_plan::Plan;
use freshet_sql::{Bound, Command, Context, Statement};
use freshet_types::text::Style;
use freshet_types::{DataType, Field, Result, SqlState, error, row};
use parking_lot::Mutex;

use crate::dml::{self, Dml};
use crate::rows::{Outcome, Rows, text_fields, text_rows};
use crate::settings::{self, Settings};
use crate::{Shared, USER, system};

/// A client's settings and notices, and its way to run statements.
pub struct Session {
    shared: Arc<Shared>,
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
    style: Style,
}

impl Prepared {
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
    pub(crate) fn new(shared: Arc<Shared>) -> Session {
        Session {
            cancel: shared.engine.new_cancel(),
            shared,
            settings: Settings::default(),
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
    pub fn execute(&mut self, prepared: &Prepared, parameters: &[u8]) -> Result<Outcome> {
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
            || binding.style != *self.style()
        {
            let types: Vec<_> = prepared.parameters.iter().cloned().map(Some).collect();
            binding = Arc::new(self.bind(&prepared.statement, &types, &snapshot)?);
            if result_fields(&binding.bound.command)? != prepared.fields {
                return Err(error!(FeatureNotSupported, "cached plan must not change result type"));
            }
            *prepared.latest.lock() = Arc::clone(&binding);
        }
        let outcome = self.perform(&binding.bound, parameters, snapshot);
        outcome.map_err(|error| prepared.statement.locate(error))
    }

    /// Runs a statement that has no parameters.
    pub fn run(&mut self, statement: &Statement) -> Result<Outcome> {
        let snapshot = self.shared.engine.snapshot();
        let bound = self.bind(statement, &[], &snapshot)?.bound;
        if !bound.parameters.is_empty() {
            return Err(error!(
                UndefinedParameter,
                "there is no parameter ${}",
                bound.parameters.len()
            ));
        }
        self.perform(&bound, &[], snapshot).map_err(|error| statement.locate(error))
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
    pub fn style(&self) -> &Style {
        self.settings.style()
    }

    /// The notices raised since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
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
        let (catalog, style) = (snapshot.catalog(), self.style());
        let now = freshet_executor::now();
        let context = Context { catalog, style, now, user: USER, version: settings::VERSION };
        let bound = freshet_sql::bind(statement, &context, types)?;
        Ok(Binding { bound, catalog: Arc::clone(catalog), style: style.clone() })
    }

    fn perform(&mut self, bound: &Bound, parameters: &[u8], snapshot: Snapshot) -> Result<Outcome> {
        self.cancel.reset();
        self.notices.extend(bound.notices.iter().cloned());
        let fields = || result_fields(&bound.command).map(Option::unwrap_or_default);
        let done = |tag: &str| Ok(Outcome::Done(tag.to_owned()));
        match &bound.command {
            Command::Select { plan, fields } => {
                Ok(Rows::of_query(fields, self.query(plan, parameters, &snapshot)?))
            }
            Command::Insert { table, plan } => {
                self.write(Dml::Insert, *table, plan, parameters, snapshot)
            }
            Command::Update { table, plan } => {
                self.write(Dml::Update, *table, plan, parameters, snapshot)
            }
            Command::Delete { table, plan } => {
                self.write(Dml::Delete, *table, plan, parameters, snapshot)
            }
            Command::Create { objects, if_not_exists } => {
                // A backfill may take long, and must not pin the memory of this snapshot.
                drop(snapshot);
                self.create(objects, *if_not_exists)
            }
            Command::Drop { id, cascade, tag } => {
                let dependents = self.shared.engine.drop_object(*id, *cascade)?;
                self.notices
                    .extend(dependents.iter().map(|name| format!("drop cascades to {name}")));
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
            Command::Flush { all: false } => done("FLUSH"),
            Command::Flush { all: true } => {
                drop(snapshot);
                self.shared.engine.flush_all(&self.cancel).and(done("FLUSH"))
            }
        }
    }

    fn query(&self, plan: &Plan, parameters: &[u8], snapshot: &Snapshot) -> Result<Query> {
        let system_rows = |table| system::rows(table, &self.shared.engine, snapshot);
        if parameters.is_empty() {
            return Query::new(plan, snapshot, &system_rows, self.cancel.clone());
        }
        let mut plan = plan.clone();
        plan.bind_parameters(parameters);
        Query::new(&plan, snapshot, &system_rows, self.cancel.clone())
    }

    fn write(
        &self,
        kind: Dml,
        table: ObjectId,
        plan: &Plan,
        parameters: &[u8],
        snapshot: Snapshot,
    ) -> Result<Outcome> {
        let query = |snapshot: &Snapshot| self.query(plan, parameters, snapshot);
        dml::run(&self.shared, kind, table, snapshot, &self.cancel, query).map(Outcome::Done)
    }

    fn create(&mut self, objects: &[Object], if_not_exists: bool) -> Result<Outcome> {
        match self.shared.engine.create(objects.to_vec(), &self.cancel, &mut self.notices) {
            // Another session has created it since this statement was bound.
            Err(error) if if_not_exists && error.state == SqlState::DuplicateTable => {
                self.notices.push(format!("{error}, skipping"));
            }
            outcome => outcome?,
        }
        Ok(Outcome::Done(format!("CREATE {}", objects[0].kind_name().to_uppercase())))
    }
}

fn result_fields(command: &Command) -> Result<Option<Vec<Field>>> {
    Ok(match command {
        Command::Select { fields, .. } | Command::Show { fields, .. } => Some(fields.clone()),
        Command::Explain(_) => Some(text_fields(&["QUERY PLAN"])),
        Command::ShowVariable(Some(name)) => Some(text_fields(&[settings::proper_name(name)?])),
        Command::ShowVariable(None) => Some(text_fields(&["name", "setting", "description"])),
        _ => None,
    })
}
