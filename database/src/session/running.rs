//! Running a bound statement: on which snapshot, and whether its writes wait for a commit.
//!
//! A statement *stands alone* if no block is open, none follows it before the sync, and none before
//! it has written. It then commits by itself, and runs again if it meets a conflict. So does all DDL.

use std::sync::Arc;

use freshet_catalog::{Body, Catalog, Object, Privilege};
use freshet_executor::Snapshot;
use freshet_plan::Plan;
use freshet_sql::{Action, Bound, Command, Statement};
use freshet_types::{Error, Result, SqlState, error};

use super::effects::{
    contended, defines, definition, definition_tag, plans, reads_rows, waits, writes,
};
use super::ending::aborted;
use super::prepared::{Binding, rolls_back};
use super::{Session, Status};
use crate::Client;
use crate::perform::Attempt;
use crate::rows::Outcome;

/// Connectors, sinks and other objects' DDL take no turns, so they can defeat a statement this many
/// times before it fails.
const MAX_ATTEMPTS: usize = 20;

/// A statement on its way through the session.
pub(super) struct Call<'a> {
    pub statement: &'a Statement,
    pub binding: Arc<Binding>,
    /// A packed row.
    pub parameters: &'a [u8],
    /// Whether a sync comes next.
    pub is_last: bool,
    pub client: &'a mut dyn Client,
}

impl Session {
    /// Runs a statement that was bound against `snapshot`.
    pub(super) fn perform(&mut self, mut call: Call, mut snapshot: Snapshot) -> Result<Outcome> {
        let binding = Arc::clone(&call.binding);
        let command = &binding.bound.command;
        if self.status() == Status::Failed && !rolls_back(command) {
            return Err(aborted());
        }
        self.check_allowed(command)?;
        self.transaction.statements += 1;
        let (is_implicit, definition) =
            (self.status() == Status::Idle, definition(command, snapshot.catalog()));
        let stale_view = self.stale_view(command, snapshot.catalog());
        let stands_alone =
            |session: &Session| is_implicit && call.is_last && !session.transaction.has_writes();
        let wants_latest = stale_view.is_some()
            || waits(command)
            || (stands_alone(self) && writes(command).is_some());
        if is_implicit && wants_latest && self.transaction.view.is_some() {
            drop(snapshot);
            self.commit_writes()?;
            snapshot = self.shared.engine.snapshot();
        } else if let Some(view) = stale_view {
            self.explain_staleness(&view);
        }
        let snapshot = self.settled(command, snapshot)?;
        let stands_alone = stands_alone(self);
        if reads_rows(command) {
            self.settings.note_query();
            if !stands_alone && self.transaction.view.is_none() {
                self.transaction.view = Some(snapshot.clone());
            }
        }
        let before = Arc::clone(snapshot.catalog());
        let outcome = match command {
            // A COPY cannot ask for its data twice, and takes its turn only once it has all of it.
            Command::Copy(_) | Command::Session(_) => {
                self.run_once(&mut call, snapshot, stands_alone)
            }
            _ if stands_alone || definition.is_some() => {
                self.run_until_done(&mut call, snapshot, stands_alone)
            }
            _ => self.run_once(&mut call, snapshot, false),
        };
        let outcome = outcome.map_err(|error| self.discreet(error, command, &before));
        let outcome = outcome.map_err(|error| call.statement.locate(error))?;
        if let Some(definition) = definition {
            let after = self.shared.engine.snapshot();
            self.transaction.note_definition(definition, &before, after.catalog());
            if is_implicit && !self.transaction.has_writes() {
                self.transaction.view = None;
            }
        }
        Ok(outcome)
    }

    /// Runs a statement, and again on a newer snapshot if a concurrent change gets in its way.
    fn run_until_done(
        &mut self,
        call: &mut Call,
        snapshot: Snapshot,
        stands_alone: bool,
    ) -> Result<Outcome> {
        let (shared, tables) = (Arc::clone(&self.shared), contended(&call.binding.bound.command));
        let is_conflict = |outcome: &Result<Outcome>| {
            outcome.as_ref().is_err_and(|error| error.state == SqlState::SerializationFailure)
        };
        let earlier_notices = self.notices.len();
        let turns = shared.turns.share_all(tables.iter().copied(), &self.cancel)?;
        let mut outcome = self.run_once(call, snapshot, stands_alone);
        drop(turns);
        if !is_conflict(&outcome) {
            return outcome;
        }
        let _turns = shared.turns.take_all(tables, &self.cancel)?;
        for _ in 1..MAX_ATTEMPTS {
            if !is_conflict(&outcome) {
                break;
            }
            self.notices.truncate(earlier_notices);
            let snapshot = self.snapshot();
            let snapshot = self.settled(&call.binding.bound.command, snapshot)?;
            outcome = self.run_once(call, snapshot, stands_alone);
        }
        outcome
    }

    /// `snapshot`, or a later one if the command reads a view that is partway through the
    /// difference of a replacement. A transaction that has its snapshot already must start again.
    fn settled(&self, command: &Command, snapshot: Snapshot) -> Result<Snapshot> {
        let read = plans(command).into_iter().flat_map(Plan::scans);
        let read = Vec::from_iter(read.map(|scan| scan.relation));
        let Err(conflict) = read.iter().try_for_each(|&id| snapshot.check_settled(id)) else {
            return Ok(snapshot);
        };
        drop(snapshot);
        let latest = self.shared.engine.await_settled(&read, &self.cancel)?;
        if self.transaction.view.is_some() { Err(conflict) } else { Ok(latest) }
    }

    fn run_once(
        &mut self,
        call: &mut Call,
        snapshot: Snapshot,
        stands_alone: bool,
    ) -> Result<Outcome> {
        if !call.binding.suits(&snapshot) {
            call.binding = self.rebind(call.statement, &call.binding, &snapshot)?;
        }
        let binding = Arc::clone(&call.binding);
        let completed;
        let mut bound = &binding.bound;
        if bound.needs_schema {
            completed = self.bind_with_schema(call.statement, &bound.command, &snapshot)?;
            bound = &completed;
        }
        self.notices.extend(bound.notices.iter().cloned());
        match &bound.command {
            Command::Session(command) => self.obey(command, call, snapshot),
            command => self.attempt(call, stands_alone).perform(command, snapshot),
        }
    }

    /// Asks the connector that `question` names for its schema, and binds the statement with that.
    fn bind_with_schema(
        &self,
        statement: &Statement,
        question: &Command,
        snapshot: &Snapshot,
    ) -> Result<Bound> {
        let object = match question {
            Command::Create { objects, .. } => objects.last(),
            Command::Alter { alteration, .. } => alteration.objects.first(),
            _ => None,
        };
        let object =
            object.ok_or_else(|| error!(InternalError, "only a connector has a schema"))?;
        let found = self.shared.engine.describe(object, &self.cancel)?;
        let mut bound = self.in_context(snapshot, |context| {
            freshet_sql::bind_with_schema(statement, context, &found.schema)
        })?;
        bound.notices.splice(..0, found.notices);
        Ok(bound)
    }

    pub(super) fn attempt<'a>(&'a mut self, call: &'a mut Call, stands_alone: bool) -> Attempt<'a> {
        Attempt {
            engine: &self.shared.engine,
            settings: &self.settings,
            notices: &mut self.notices,
            warnings: &mut self.warnings,
            cancel: &self.cancel,
            query_notices: &self.query_notices,
            locks: &self.locks,
            turns: &self.shared.turns,
            started_at: self.shared.started_at,
            process_id: call.client.process_id(),
            client: call.client,
            login: self.login,
            parameters: call.parameters,
            transaction: (!stands_alone).then_some(&mut self.transaction),
        }
    }

    /// Refuses a change that the transaction's modes rule out.
    fn check_allowed(&self, command: &Command) -> Result<()> {
        let written = writes(command);
        if (written.is_some() || defines(command)) && self.settings.is_on("transaction_read_only") {
            let verb = written.map_or_else(|| definition_tag(command), str::to_owned);
            return Err(error!(
                ReadOnlySqlTransaction,
                "cannot execute {verb} in a read-only transaction"
            ));
        }
        if written.is_some() && self.settings.is_serializable() {
            return Err(Error::unsupported("writing in a SERIALIZABLE transaction")
                .with_detail("Transactions have snapshot isolation, which allows write skew.")
                .with_hint("Use REPEATABLE READ."));
        }
        Ok(())
    }

    /// Leaves out the stored values that a refused UPDATE would quote to a user who may not read
    /// them.
    fn discreet(&self, error: Error, command: &Command, catalog: &Catalog) -> Error {
        let Command::Write(write) = command else { return error };
        let quotes_stored_row = matches!(write.action, Action::Update)
            && matches!(error.state, SqlState::NotNullViolation | SqlState::UniqueViolation);
        match quotes_stored_row && !catalog.may(self.login.user, Privilege::Select, &write.table) {
            true => Error::new(error.state, &error.message),
            false => error,
        }
    }

    /// An object that a command reads, and that will change when the transaction commits.
    fn stale_view(&self, command: &Command, catalog: &Catalog) -> Option<Arc<Object>> {
        if !self.transaction.has_writes() || self.transaction.knows_of_views {
            return None;
        }
        let read = plans(command).into_iter().flat_map(Plan::scans);
        let mut read = read.filter_map(|scan| catalog.get(scan.relation));
        read.find(|object| self.is_fed(object, catalog)).cloned()
    }

    /// Whether the transaction's writes reach an object through views and sinks. An index on a
    /// table is kept in step by the transaction itself.
    fn is_fed(&self, object: &Object, catalog: &Catalog) -> bool {
        let indexed = object.index.as_ref().and_then(|index| catalog.get(index.on));
        let mut pending = vec![indexed.map_or(object, Arc::as_ref)];
        let mut upstream = Vec::new();
        while let Some(object) = pending.pop() {
            let mut inputs = object.inputs();
            if matches!(object.body, Body::Table(_)) {
                let sinks = catalog.user_objects().filter(|sink| sink.target() == Some(object.id));
                inputs.extend(sinks.map(|sink| sink.id));
            }
            inputs.retain(|input| !upstream.contains(input));
            pending.extend(inputs.iter().filter_map(|&id| catalog.get(id)).map(Arc::as_ref));
            upstream.extend(inputs);
        }
        self.transaction.tables().any(|table| upstream.contains(&table))
    }

    fn explain_staleness(&mut self, view: &Object) {
        self.transaction.knows_of_views = true;
        self.notices.push(format!("{view} will show this transaction's writes only after COMMIT"));
    }
}
