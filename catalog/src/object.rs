//! What the catalog knows of one object. These structures are stored, so the names in this file
//! are part of the data format.

use std::collections::BTreeSet;

use freshet_plan::{ObjectId, Plan};
use freshet_types::{ConnectorSpec, DataType, Error, Field};
use serde::{Deserialize, Serialize};

/// The hidden last column that is the key of a source, and of a table without a primary key.
pub const ROW_ID: &str = "_row_id";

/// A source, table, materialized view or sink.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// Assigned when the object enters the catalog.
    pub id: ObjectId,
    /// The schema it is in.
    pub schema: String,
    /// Its name, unique in the schema among objects of every kind.
    pub name: String,
    /// The statement that created it, without credentials.
    pub definition: String,
    /// Whether it can be used.
    pub status: Status,
    /// Whether it exists only to feed a `CREATE SINK ... AS`. Such a view has the name of its
    /// sink, cannot be found by name, and is dropped with the sink.
    pub internal: bool,
    /// Its columns; for a sink, those of the relation it reads.
    pub relation: Relation,
    /// What it is.
    pub body: Body,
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
    /// Stored rows, written by DML and perhaps by a connector.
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
    /// A system table, whose rows are made when it is read.
    System,
}

/// The shape of an object's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relation {
    /// The visible columns, then the hidden ones.
    pub columns: Vec<Column>,
    /// The columns that identify a row. Empty for a view of at most one row.
    pub key: Vec<usize>,
    /// Whether rows are never updated or deleted.
    pub append_only: bool,
}

/// One column of a relation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Its type.
    pub data_type: DataType,
    /// Whether `SELECT *` leaves it out.
    pub hidden: bool,
    /// Whether a table refuses NULL in it, as it does in its primary key.
    pub not_null: bool,
}

impl Relation {
    /// The columns that `SELECT *` gives.
    pub fn visible(&self) -> &[Column] {
        &self.columns[..self.columns.partition_point(|column| !column.hidden)]
    }

    /// The names and types of the visible columns.
    pub fn visible_fields(&self) -> Vec<Field> {
        self.visible().iter().map(|c| Field::new(&c.name, c.data_type.clone())).collect()
    }
}

impl Object {
    /// The kind, as messages name it.
    pub fn kind_name(&self) -> &'static str {
        match self.body {
            Body::Source(_) => "source",
            Body::Table(_) => "table",
            Body::View(_) if !self.internal => "materialized view",
            Body::View(_) | Body::Sink { .. } => "sink",
            Body::System => "system table",
        }
    }

    /// Whether it has stopped for good.
    pub fn has_failed(&self) -> bool {
        matches!(self.status, Status::Failed(_))
    }

    /// The connector that feeds a source or a table.
    pub fn source_connector(&self) -> Option<&ConnectorSpec> {
        match &self.body {
            Body::Source(connector) | Body::Table(Some(connector)) => Some(connector),
            _ => None,
        }
    }

    /// The objects that this one reads.
    pub fn inputs(&self) -> BTreeSet<ObjectId> {
        match &self.body {
            Body::View(plan) => plan.scans().iter().map(|scan| scan.relation).collect(),
            Body::Sink { from, .. } => BTreeSet::from([*from]),
            Body::Source(_) | Body::Table(_) | Body::System => BTreeSet::new(),
        }
    }
}

/// The kind and the quoted name, as in `table "users"`.
impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} \"{}\"", self.kind_name(), self.name)
    }
}
