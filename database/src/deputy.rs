//! Look-ups that a node other than 0 answers for a session, so that they touch only the row's owner.
//!
//! A look-up changes nothing. So a deputy gives up at the first thing that is out of the ordinary,
//! an error included, and the session itself then runs the statement and says what the matter is.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, ObjectId};
use freshet_executor::{Follower, Query, Snapshot, view_of_look_up};
use freshet_expr::Expr;
use freshet_plan::Plan;
use freshet_sql::{Bound, Command, Context, Statement};
use freshet_types::text::Style;
use freshet_types::{Batch, DataType, Error, Field};

use crate::login::Login;
use crate::session::{Mandate, Offer, Origin, origin};
use crate::settings::Values;

/// A longer statement is not read twice on the chance that it is a look-up.
pub const MAX_TEXT_BYTES: usize = 8 << 10;
/// No cancel reaches a deputy, and it sends nothing until it has all. So it gives up at these.
const MAX_TIME: Duration = Duration::from_secs(1);
const MAX_RESULT_BYTES: usize = 1 << 20;

/// Stands in for one session of node 0, while that is [at rest](crate::Session::is_at_rest).
pub struct Deputy<'f> {
    follower: &'f Follower,
    /// `None` until there is a mandate that it can follow.
    terms: Option<(Login, Values)>,
    /// By name, each with its latest binding.
    statements: HashMap<String, (Offer, Option<Arc<Binding>>)>,
}

/// A bound look-up, and the snapshot that it will read.
pub struct LookUp<'d> {
    follower: &'d Follower,
    settings: &'d Values,
    snapshot: Snapshot,
    binding: Arc<Binding>,
    started: Instant,
}

struct Binding {
    plan: Plan,
    view: ObjectId,
    parameters: Vec<DataType>,
    fields: Vec<Field>,
    origins: Vec<Origin>,
    catalog: Arc<Catalog>,
    reads_clock: bool,
}

/// The view that a command reads, if it is a look-up which asks nothing of its session.
pub fn view_of(command: &Command, catalog: &Catalog) -> Option<ObjectId> {
    let Command::Select { plan, .. } = command else { return None };
    let (view, mut needs_session) = (view_of_look_up(plan, catalog)?, false);
    plan.clone().visit_expressions(&mut |it| needs_session |= it.any(&Expr::needs_environment));
    (!needs_session).then_some(view)
}

impl<'f> Deputy<'f> {
    /// One that has no mandate yet.
    pub fn new(follower: &'f Follower) -> Deputy<'f> {
        Deputy { follower, terms: None, statements: HashMap::new() }
    }

    /// Takes in the session's next mandate.
    pub fn follow(&mut self, Mandate { login, settings, closed, offers }: Mandate) {
        let mut values = Values::default();
        let is_valid = settings.iter().all(|(name, value)| values.set_named(name, value).is_ok());
        if self.terms.as_ref().is_none_or(|(_, known)| *known != values) {
            self.statements.values_mut().for_each(|(_, binding)| *binding = None);
        }
        self.terms = is_valid.then_some((login, values));
        closed.iter().for_each(|name| drop(self.statements.remove(name)));
        self.statements.extend(offers.into_iter().map(|(name, offer)| (name, (offer, None))));
    }

    /// The look-up that `sql` is, with the types of those parameters that are given.
    pub fn prepare(&self, sql: &str, types: &[Option<DataType>]) -> Option<LookUp<'_>> {
        let (login, settings) = self.terms.as_ref()?;
        let binding = bind(sql, types, *login, settings, &self.follower.latest_snapshot())?;
        LookUp::new(self.follower, settings, binding)
    }

    /// The look-up that the session has under this name.
    pub fn statement(&mut self, name: &str) -> Option<LookUp<'_>> {
        let ((login, settings), (offer, kept)) =
            self.terms.as_ref().zip(self.statements.get_mut(name))?;
        let latest = self.follower.latest_snapshot();
        if !kept.as_ref().is_some_and(|it| it.suits(&latest) && !it.reads_clock) {
            let types = Vec::from_iter(offer.parameters.iter().cloned().map(Some));
            let binding = bind(&offer.sql, &types, *login, settings, &latest);
            *kept = binding.filter(|binding| binding.fields == offer.fields);
        }
        LookUp::new(self.follower, settings, kept.clone()?)
    }
}

impl Binding {
    fn suits(&self, snapshot: &Snapshot) -> bool {
        Arc::ptr_eq(&self.catalog, snapshot.catalog())
    }
}

fn parse(sql: &str) -> Option<Statement> {
    let statements = (sql.len() <= MAX_TEXT_BYTES).then(|| freshet_sql::parse(sql))?.ok()?;
    <[_; 1]>::try_from(statements).ok().map(|[only]| only).filter(Statement::is_query)
}

fn bind(
    sql: &str,
    types: &[Option<DataType>],
    login: Login,
    settings: &Values,
    snapshot: &Snapshot,
) -> Option<Arc<Binding>> {
    let (statement, times) = (parse(sql)?, [freshet_executor::now(); 2]);
    let bind = |context: &Context| freshet_sql::bind(&statement, context, types);
    let bound = login.in_context(snapshot, settings, times, bind).ok()?;
    let Bound { command, parameters, reads_clock, .. } =
        Some(bound).filter(|it| it.notices.is_empty())?;
    let catalog = Arc::clone(snapshot.catalog());
    let (view, origins) = (view_of(&command, &catalog)?, origin::trace(&command, &catalog));
    let Command::Select { plan, fields } = command else { return None };
    Some(Arc::new(Binding { plan, view, parameters, fields, origins, catalog, reads_clock }))
}

impl<'d> LookUp<'d> {
    /// This may wait for a commit, so it comes only once the statement is known to be a look-up.
    fn new(follower: &'d Follower, settings: &'d Values, binding: Arc<Binding>) -> Option<Self> {
        let started = Instant::now();
        let snapshot = follower.current_snapshot().filter(|current| binding.suits(current))?;
        Some(LookUp { follower, settings, snapshot, binding, started })
    }

    /// The type of each parameter.
    pub fn parameters(&self) -> &[DataType] {
        &self.binding.parameters
    }

    /// The columns of the result.
    pub fn fields(&self) -> &[Field] {
        &self.binding.fields
    }

    /// Where those columns come from, as far as is known.
    pub fn origins(&self) -> &[Origin] {
        &self.binding.origins
    }

    /// How values are read and written as text.
    pub fn style(&self) -> &Style {
        &self.settings.style
    }

    /// All its rows, for a packed row of parameters.
    pub fn run(&self, parameters: &[u8]) -> Option<Batch> {
        self.snapshot.check_settled(self.binding.view).ok()?;
        let rows = match self.snapshot.look_up(&self.binding.plan, parameters).ok()? {
            Some(rows) => rows,
            None => self.query(parameters)?,
        };
        self.follower.note_query(self.started.elapsed());
        Some(rows)
    }

    fn query(&self, parameters: &[u8]) -> Option<Batch> {
        let timeout = self.settings.timeout("statement_timeout").unwrap_or(MAX_TIME).min(MAX_TIME);
        let strict = self.settings.is_on("batch_expr_strict_mode");
        let options = self.follower.query_options(timeout, strict);
        let mut plan = self.binding.plan.clone();
        plan.bind_parameters(parameters);
        let system_rows = |_| Err(Error::unsupported("a system table in a look-up"));
        let mut query = Query::new(&plan, &self.snapshot, &system_rows, options).ok()?;
        let mut rows = Batch::new();
        while let Some(more) = query.next_batch().ok()? {
            (rows.size_bytes() < MAX_RESULT_BYTES).then(|| rows.append(&more))?;
        }
        Some(rows)
    }
}
