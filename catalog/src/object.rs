//! What the catalog knows of one object. These structures are stored, so the names in this file
//! are part of the data format.

use std::collections::BTreeSet;
use std::fmt;

use freshet_expr::Expr;
use freshet_plan::{ObjectId, Plan};
use freshet_types::text::Style;
use freshet_types::{ConnectorSpec, DataType, Error, Field, Options, Result, error};
use serde::{Deserialize, Serialize};

use crate::{Grant, Kind, ROOT, Relation, Role, Transition};

/// Stands for an id that the database has yet to assign.
pub const UNASSIGNED: ObjectId = ObjectId(0);

/// Anything that CREATE makes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// Assigned when the object enters the catalog.
    pub id: ObjectId,
    /// The database it is in; [`UNASSIGNED`] for what all of them share.
    pub database: ObjectId,
    /// The role that it belongs to.
    pub owner: ObjectId,
    /// What other roles may do to it, once that is not the usual for its kind.
    pub grants: Option<BTreeSet<Grant>>,
    /// The schema it is in; empty for a schema, a role or a database.
    pub schema: String,
    /// Its name, unique in the schema among objects of every kind but functions.
    pub name: String,
    /// The statement that created it, without credentials.
    pub definition: String,
    /// Whether it can be used.
    pub status: Status,
    /// Whether it exists only to serve another object, as a view may a `CREATE SINK ... AS`. It has
    /// the name of that object, cannot be found by name, and is dropped with it.
    /// A subscription is internal if it exists only for one `COPY (SUBSCRIBE ...)`.
    pub internal: bool,
    /// Its columns; for a sink, those that the relation it reads had at its creation.
    pub relation: Relation,
    /// What it is.
    pub body: Body,
    /// What makes a materialized view an index.
    pub index: Option<Index>,
    /// The names in its definition.
    #[serde(default)]
    pub references: Vec<Reference>,
    /// What COMMENT ON has said of it.
    pub comment: Option<String>,
    /// When it was created, as a timestamp. A generator's rows depend on it.
    #[serde(default)]
    pub created_at: i64,
    /// Its [`Object::rank`], once a view that it reads, directly or not, has been replaced.
    #[serde(default)]
    pub later_rank: Option<ObjectId>,
    /// Its part in the replacement of a materialized view, if it exists only for that.
    #[serde(default)]
    pub transition: Option<Box<Transition>>,
}

/// Whether an object can be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    /// It is still reading the data that existed when it was created.
    Backfilling,
    /// It is up to date.
    Ready,
    /// It has stopped for good, for this reason.
    Failed(Error),
}

/// The part of an object that depends on its kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    /// A stream that stores nothing.
    Source(ConnectorSpec),
    /// Stored rows, written by DML, by sinks and perhaps by a connector.
    Table(Option<ConnectorSpec>),
    /// The stored result of a plan, whose output is exactly the relation's columns.
    View(Plan),
    /// Sends a table's or a view's rows to another system.
    Sink {
        /// The table or view.
        from: ObjectId,
        /// Where and how.
        connector: ConnectorSpec,
    },
    /// Writes the changes of a plan to a table.
    TableSink {
        /// Gives a value for each of `columns`.
        plan: Plan,
        /// The table.
        into: ObjectId,
        /// Columns of the table.
        columns: Vec<usize>,
        /// Whether a row that the plan takes back is deleted.
        deletes: bool,
    },
    /// Keeps the recent changes of a table or view, whose columns it has at any time.
    Subscription {
        /// The table or view.
        from: ObjectId,
        /// For how long it keeps a change.
        retention_seconds: u32,
    },
    /// A query that is bound anew wherever it is read.
    PlainView(Text),
    /// A query that is bound anew wherever it is called.
    Function(Function),
    /// A place for names.
    Schema,
    /// A credential, by which options can be given without being written.
    Secret(Secret),
    /// The options with which to reach another system.
    Connection(ConnectorSpec),
    /// A user, or a group of them.
    Role(Role),
    /// A place for schemas.
    Database,
    /// A system table, whose rows are made when it is read.
    System,
}

/// The value of a secret, which only the catalog reads and `Debug` does not show.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret(pub(crate) String);

impl Secret {
    /// A secret with this value.
    pub fn new(value: &str) -> Secret {
        Secret(value.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Secret").finish_non_exhaustive()
    }
}

/// A query as it was written, and the settings under which its literals were read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    /// The query.
    pub sql: String,
    /// The creator's settings.
    pub style: Style,
}

/// A function written in SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// A parameter without a name has an empty one.
    pub parameters: Vec<Field>,
    /// The type that it returns.
    pub result: DataType,
    /// Whether it gives NULL, unevaluated, if any argument is NULL.
    pub is_strict: bool,
    /// Its body.
    pub text: Text,
}

/// An index, whose plan is a projection of a scan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    /// The table or materialized view.
    pub on: ObjectId,
    /// How many of the first columns are its expressions.
    pub expressions: usize,
}

/// What a name in a definition meant when it was written, and so goes on meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// The name with its qualifiers, as written.
    pub path: Vec<String>,
    /// The tokens of the definition at which it starts; none if it is inside a function's body.
    pub tokens: Vec<usize>,
    /// The object.
    pub object: ObjectId,
    /// The schema that the object was in.
    pub schema: String,
    /// The name that each of its columns had, and whether it was hidden.
    pub columns: Vec<(String, bool)>,
    /// The columns that the definition needs.
    pub used: BTreeSet<usize>,
}

impl Object {
    /// An object that is ready, and has yet to enter a catalog.
    pub fn new(schema: &str, name: &str, relation: Relation, body: Body) -> Object {
        Object {
            id: UNASSIGNED,
            database: UNASSIGNED,
            owner: ROOT,
            grants: None,
            schema: schema.to_owned(),
            name: name.to_owned(),
            definition: String::new(),
            status: Status::Ready,
            internal: false,
            relation,
            body,
            index: None,
            references: Vec::new(),
            comment: None,
            created_at: 0,
            later_rank: None,
            transition: None,
        }
    }

    /// The kind by which statements name it.
    pub fn kind(&self) -> Kind {
        match self.body {
            _ if self.transition.is_some() => Kind::MaterializedView,
            Body::Source(_) => Kind::Source,
            Body::Table(_) | Body::System => Kind::Table,
            Body::View(_) if self.index.is_some() => Kind::Index,
            Body::View(_) if !self.internal => Kind::MaterializedView,
            Body::View(_) | Body::Sink { .. } | Body::TableSink { .. } => Kind::Sink,
            Body::Subscription { .. } => Kind::Subscription,
            Body::PlainView(_) => Kind::View,
            Body::Function(_) => Kind::Function,
            Body::Schema => Kind::Schema,
            Body::Secret(_) => Kind::Secret,
            Body::Connection(_) => Kind::Connection,
            Body::Role(_) => Kind::Role,
            Body::Database => Kind::Database,
        }
    }

    /// The kind, as messages name it.
    pub fn kind_name(&self) -> &'static str {
        if matches!(self.body, Body::System) { "system table" } else { self.kind().name() }
    }

    /// Whether it has stopped for good.
    pub fn has_failed(&self) -> bool {
        matches!(self.status, Status::Failed(_))
    }

    /// Refuses to read an object that is unfinished or has failed.
    pub fn check_readable(&self) -> Result<()> {
        match &self.status {
            Status::Ready => Ok(()),
            Status::Backfilling => {
                Err(error!(ObjectNotInPrerequisiteState, "{self} is still being created")
                    .with_hint("Its progress is in freshet.jobs."))
            }
            Status::Failed(cause) if self.replacement().is_some() => Err(cause.clone()),
            Status::Failed(cause) => Err(cause.clone().context(format_args!("{self} has failed"))),
        }
    }

    /// The connector that feeds a source or a table.
    pub fn source_connector(&self) -> Option<&ConnectorSpec> {
        match &self.body {
            Body::Source(connector) | Body::Table(Some(connector)) => Some(connector),
            _ => None,
        }
    }

    /// Whether it is fed by a connector that makes its own rows, and so reaches no other system.
    pub fn has_generator(&self) -> bool {
        let connector = self.source_connector().and_then(|spec| spec.options.get("connector"));
        connector.is_some_and(|name| matches!(&*name.to_ascii_lowercase(), "datagen" | "nexmark"))
    }

    /// If it follows PostgreSQL, the object that has the replication slot: its source, or itself.
    pub fn slot_owner(&self) -> Option<ObjectId> {
        let spec = self.source_connector().filter(|spec| spec.is_replication())?;
        Some(spec.links.objects.get(Options::SOURCE).map_or(self.id, |&id| ObjectId(id)))
    }

    /// The options of a source, a sink, a connection or a table with a connector.
    pub fn connector(&self) -> Option<&ConnectorSpec> {
        match &self.body {
            Body::Sink { connector, .. } | Body::Connection(connector) => Some(connector),
            _ => self.source_connector(),
        }
    }

    /// As [`Object::connector`], in order to change them.
    pub fn connector_mut(&mut self) -> Option<&mut ConnectorSpec> {
        match &mut self.body {
            Body::Source(connector)
            | Body::Table(Some(connector))
            | Body::Sink { connector, .. }
            | Body::Connection(connector) => Some(connector),
            _ => None,
        }
    }

    /// The plan that is kept running for it, if there is one.
    pub fn plan(&self) -> Option<&Plan> {
        match &self.body {
            Body::View(plan) | Body::TableSink { plan, .. } => Some(plan),
            _ => None,
        }
    }

    /// For an index, each of its columns as an expression over its relation's.
    pub fn index_columns(&self) -> &[Expr] {
        match (&self.index, &self.body) {
            (Some(_), Body::View(Plan::Project { outputs, .. })) => outputs,
            _ => &[],
        }
    }

    /// Whether it follows the changes of its inputs.
    pub fn is_maintained(&self) -> bool {
        matches!(self.body, Body::View(_) | Body::Sink { .. } | Body::TableSink { .. })
            || self.subscribed().is_some()
    }

    /// The table or view whose changes it keeps, if it is a subscription.
    pub fn subscribed(&self) -> Option<ObjectId> {
        match self.body {
            Body::Subscription { from, .. } => Some(from),
            _ => None,
        }
    }

    /// The table that it writes to, if it is a sink into one.
    pub fn target(&self) -> Option<ObjectId> {
        match self.body {
            Body::TableSink { into, .. } => Some(into),
            _ => None,
        }
    }

    /// What it is, if it is a function.
    pub fn function(&self) -> Option<&Function> {
        match &self.body {
            Body::Function(function) => Some(function),
            _ => None,
        }
    }

    /// The objects whose changes it follows.
    pub fn inputs(&self) -> BTreeSet<ObjectId> {
        match (&self.body, self.plan()) {
            (Body::Sink { from, .. } | Body::Subscription { from, .. }, _) => {
                BTreeSet::from([*from])
            }
            (_, Some(plan)) => plan.scans().iter().map(|scan| scan.relation).collect(),
            _ => BTreeSet::new(),
        }
    }

    /// How many of the columns of an input it was made for. A subscription takes any number.
    pub fn input_width(&self, input: ObjectId) -> usize {
        if self.subscribed().is_some() {
            return usize::MAX;
        }
        let scans = self.plan().map(Plan::scans).unwrap_or_default();
        let scan = scans.into_iter().find(|scan| scan.relation == input);
        scan.map_or(self.relation.columns.len(), |scan| scan.fields.len())
    }

    /// Ties it to the object that its statement made just before it: a sink to its internal view,
    /// or a schema to its database.
    pub fn attach_to(&mut self, earlier: ObjectId) {
        match &mut self.body {
            Body::Schema => self.database = earlier,
            Body::Sink { from, .. } => *from = earlier,
            Body::TableSink { plan: Plan::Project { input, .. }, .. } => {
                if let Plan::Scan(scan) = &mut **input {
                    scan.relation = earlier;
                }
            }
            _ => {}
        }
    }

    /// The objects without which it cannot exist, apart from its schema.
    pub fn dependencies(&self) -> BTreeSet<ObjectId> {
        let mut all = self.reads();
        all.extend(self.references.iter().map(|reference| reference.object));
        let links = self.connector().into_iter().flat_map(|spec| spec.links.objects.values());
        all.extend(links.copied().map(ObjectId));
        all.extend(self.counterparts());
        all
    }

    /// Whether two versions of it have one body, in which each name stands for the same thing.
    pub(crate) fn means_the_same_as(&self, other: &Object) -> bool {
        fn meaning(name: &Reference) -> impl PartialEq {
            (&name.path, name.object, &name.columns)
        }
        self.body == other.body
            && self.references.iter().map(meaning).eq(other.references.iter().map(meaning))
    }

    /// The name of a table's primary key constraint.
    pub fn key_name(&self) -> String {
        self.relation.key_name.clone().unwrap_or_else(|| format!("{}_pkey", self.name))
    }

    /// Whether it needs a column of another object. An index does not need one that it merely
    /// covers.
    pub fn uses_column(&self, relation: ObjectId, column: usize) -> bool {
        let is_used = |used: &[bool]| used.get(column) == Some(&true);
        let is_read = match (&self.body, self.plan()) {
            (Body::Sink { from, .. }, _) => {
                *from == relation && column < self.relation.columns.len()
            }
            (_, Some(plan)) if self.index.is_none() => {
                let looked_up = plan.temporal_joins().into_iter().map(|join| &*join.relation);
                let mut scans = plan.scans().into_iter().chain(looked_up);
                scans.any(|scan| scan.relation == relation && is_used(&scan.used))
            }
            _ => false,
        };
        is_read || self.references.iter().any(|r| r.object == relation && r.used.contains(&column))
    }
}

impl Function {
    /// The types of its parameters, which tell it from others of its name.
    pub fn types(&self) -> impl Iterator<Item = &DataType> {
        self.parameters.iter().map(|parameter| &parameter.data_type)
    }

    /// Those types, as in `integer, text`.
    pub fn signature(&self) -> String {
        self.types().map(DataType::to_string).collect::<Vec<_>>().join(", ")
    }
}

/// The kind and the name, as in `table "users"` or `function twice(integer)`.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.function() {
            Some(function) => write!(f, "function {}({})", self.name, function.signature()),
            None => write!(f, "{} \"{}\"", self.kind_name(), self.name),
        }
    }
}
