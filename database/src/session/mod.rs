//! One client's statements.
//!
//! Statements outside a transaction block belong to an implicit transaction, which
//! [`Session::sync`] commits and [`Session::fail`] rolls back. So whoever reads a statement's rows
//! calls one of the two afterwards.

mod command;
mod effects;
mod ending;
mod following;
mod mandate;
pub(crate) mod origin;
mod pipeline;
mod portal;
mod prepared;
mod running;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_executor::{Cancel, Notices, Snapshot};
use freshet_sql::Statement;
use freshet_types::text::Style;
use freshet_types::{Error, Result, error};

pub(crate) use self::following::{Instalment, listing_fields};
use self::mandate::Delegation;
pub use self::mandate::Mandate;
pub(crate) use self::mandate::Offer;
pub use self::origin::Origin;
pub use self::pipeline::Declared;
pub use self::portal::Portal;
pub use self::prepared::Prepared;
use self::running::Call;
pub use self::transaction::Status;
pub(crate) use self::transaction::Transaction;
use crate::environment::Locks;
use crate::login::{Login, Pass};
use crate::rows::Outcome;
use crate::settings::{Settings, Values};
use crate::timing::Timer;
use crate::{Client, Shared, temporary};

/// A client's transaction, settings, statements and cursors.
pub struct Session {
    shared: Arc<Shared>,
    login: Login,
    settings: Settings,
    /// The settings as the client last heard them.
    reported: Option<Arc<Values>>,
    locks: Locks,
    notices: Vec<String>,
    query_notices: Notices,
    warnings: Vec<Error>,
    cancel: Cancel,
    transaction: Transaction,
    /// By name; the unnamed one has the empty name. So too for portals.
    statements: HashMap<String, Arc<Prepared>>,
    portals: HashMap<String, Portal>,
    /// How many portals there have been.
    portals_opened: u64,
    /// Whether its statements count in `freshet.latencies`.
    is_timed: bool,
    delegation: Delegation,
}

impl Session {
    /// How long a client that neither sends nor reads may keep a snapshot, and with it old memory
    /// and files, unless a setting says otherwise.
    pub const MAX_IDLE_WITH_SNAPSHOT: Duration = Duration::from_secs(3600);

    pub(crate) fn new(shared: Arc<Shared>, login: Login) -> Session {
        let snapshot = shared.engine.snapshot();
        let user = snapshot.catalog().get(login.user);
        let is_superuser = user.and_then(|user| user.role()).is_some_and(|role| role.is_superuser);
        Session {
            cancel: shared.engine.new_cancel(),
            locks: Locks::new(&shared.locks),
            shared,
            login,
            settings: Settings::new(user.map_or("", |user| &user.name), is_superuser),
            reported: None,
            notices: Vec::new(),
            query_notices: Notices::default(),
            warnings: Vec::new(),
            transaction: Transaction::default(),
            statements: HashMap::new(),
            portals: HashMap::new(),
            portals_opened: 0,
            is_timed: true,
            delegation: Delegation::default(),
        }
    }

    /// Runs a statement that commits by itself, unless a transaction block is open.
    pub fn run(&mut self, statement: &Statement, client: &mut dyn Client) -> Result<Outcome> {
        self.sync()?;
        self.run_in_turn(statement, true, client).inspect_err(|_| self.fail())
    }

    /// Runs one of the statements that a sync will commit together, and which `is_last` or not.
    pub fn run_in_turn(
        &mut self,
        statement: &Statement,
        is_last: bool,
        client: &mut dyn Client,
    ) -> Result<Outcome> {
        self.start_statement();
        let snapshot = self.snapshot();
        let binding = self.bind(statement, &[], &snapshot)?;
        if let number @ 1.. = binding.bound.parameters.len() {
            return Err(error!(UndefinedParameter, "there is no parameter ${number}"));
        }
        let origins = origin::trace(&binding.bound.command, snapshot.catalog());
        let call = Call { statement, binding, parameters: &[], is_last, client };
        Ok(self.perform_timed(call, snapshot)?.described(origins))
    }

    fn perform_timed(&mut self, call: Call, snapshot: Snapshot) -> Result<Outcome> {
        let activity = self.is_timed.then(|| self.shared.engine.activity());
        let timer = activity.and_then(|it| Timer::start(it, &call.binding.bound.command));
        Ok(self.perform(call, snapshot)?.timed(timer))
    }

    /// Leaves its statements out of `freshet.latencies`, as suits one that only watches the others.
    pub fn stop_timing(&mut self) {
        self.is_timed = false;
    }

    /// What lets its user have further sessions.
    pub fn pass(&self) -> Pass {
        Pass::new(self.login.user, self.shared.engine.snapshot().catalog())
    }

    /// Sets a parameter for the session, as what RESET goes back to.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.settings.set_default(name, value)
    }

    /// Those of the settings that every client is told of which have changed since the last call.
    pub fn take_changed_settings(&mut self) -> Vec<(&'static str, String)> {
        self.settings.news(&mut self.reported)
    }

    /// How values are read and written as text.
    pub fn style(&self) -> Style {
        self.settings.style()
    }

    /// The notices raised since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        let mut notices = std::mem::take(&mut self.notices);
        notices.extend(self.query_notices.take());
        notices.retain(|_| self.settings.wants_notices());
        notices
    }

    /// The warnings raised since the last call.
    pub fn take_warnings(&mut self) -> Vec<Error> {
        let mut warnings = std::mem::take(&mut self.warnings);
        warnings.retain(|_| self.settings.wants_warnings());
        warnings
    }

    /// A way for another thread to stop this session's statement.
    pub fn cancel_handle(&self) -> Cancel {
        self.cancel.clone()
    }

    /// Whether a transaction block is open.
    pub fn status(&self) -> Status {
        self.transaction.status
    }

    /// How long the client may now be silent, if there is a limit.
    pub fn idle_limit(&self) -> Option<Duration> {
        let holds_snapshot =
            self.transaction.view.is_some() || self.portals.values().any(Portal::holds_rows);
        let timeout = self.settings.values().timeout(match self.is_in_transaction() {
            true => "idle_in_transaction_session_timeout",
            false => "idle_session_timeout",
        });
        timeout.or(holds_snapshot.then_some(Self::MAX_IDLE_WITH_SNAPSHOT))
    }

    /// The error that ends a session whose client has been silent for longer than that.
    pub fn idle_error(&self) -> Error {
        match self.is_in_transaction() {
            true => error!(
                IdleInTransactionSessionTimeout,
                "terminating connection due to idle-in-transaction timeout"
            )
            .with_hint("End each transaction when its work is done, or turn autocommit on."),
            false => {
                error!(IdleSessionTimeout, "terminating connection due to idle-session timeout")
            }
        }
    }

    fn is_in_transaction(&self) -> bool {
        self.status() != Status::Idle || self.transaction.statements > 0
    }

    /// Starts the clocks of a statement, and forgets a cancel that came too late for the last one.
    fn start_statement(&mut self) {
        self.cancel.reset(self.settings.values().timeout("statement_timeout"));
        self.transaction.started.get_or_insert_with(freshet_executor::now);
    }

    /// What a statement would see now: the latest catalog, over the transaction's rows.
    fn snapshot(&mut self) -> Snapshot {
        let latest = self.shared.engine.snapshot();
        let Some(view) = &mut self.transaction.view else { return latest };
        view.follow(&latest);
        view.clone()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // What cannot be dropped now is dropped at the next start.
        let engine = &self.shared.engine;
        let _ = temporary::discard(engine, self.login, &engine.new_cancel());
    }
}

/// Refuses one more of what a session may hold only so many of.
fn check_room(held: usize, what: &str) -> Result<()> {
    const MAX_HELD: usize = 10_000;
    if held < MAX_HELD {
        return Ok(());
    }
    Err(error!(ProgramLimitExceeded, "too many {what}")
        .with_detail(format!("The limit is {MAX_HELD} on one connection."))
        .with_hint("Close those that are no longer needed."))
}
