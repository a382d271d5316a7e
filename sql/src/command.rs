//! What binding gives the database to carry out.

use freshet_catalog::{Object, ObjectId};
use freshet_plan::Plan;
use freshet_types::{Batch, DataType, Field};

/// A statement resolved against one catalog.
#[derive(Clone, Debug)]
pub struct Bound {
    /// What to do.
    pub command: Command,
    /// The type of each parameter, declared or inferred.
    pub parameters: Vec<DataType>,
    /// Messages for the client.
    pub notices: Vec<String>,
    /// Whether the plan holds the time of binding, so that it serves for one execution only.
    pub reads_clock: bool,
}

/// What a statement does. Its plans are optimized.
#[derive(Clone, Debug)]
pub enum Command {
    /// Returns rows.
    Select {
        /// Gives the rows.
        plan: Plan,
        /// Their columns.
        fields: Vec<Field>,
    },
    /// Adds rows to a table.
    Insert {
        /// The table.
        table: ObjectId,
        /// Gives the table's visible columns. NOT NULL is still to be checked.
        plan: Plan,
    },
    /// Replaces rows of a table.
    Update {
        /// The table.
        table: ObjectId,
        /// Gives the whole old row, hidden columns included, and then the whole new row.
        plan: Plan,
    },
    /// Removes rows from a table.
    Delete {
        /// The table.
        table: ObjectId,
        /// Gives the whole old row.
        plan: Plan,
    },
    /// Adds to the catalog.
    Create {
        /// One object, or an internal view and then the sink that reads it. Each id is 0, as is
        /// the `from` of such a sink.
        objects: Vec<Object>,
        /// Whether it is no error if the name has been taken since binding.
        if_not_exists: bool,
    },
    /// Removes an object, which is of the kind that the statement names.
    Drop {
        /// The object.
        id: ObjectId,
        /// Whether its dependents go too.
        cascade: bool,
        /// The command tag.
        tag: &'static str,
    },
    /// IF EXISTS or IF NOT EXISTS left nothing to do.
    Skip {
        /// The command tag.
        tag: &'static str,
    },
    /// Returns these lines.
    Explain(Vec<String>),
    /// Returns rows made from the catalog.
    Show {
        /// Their columns.
        fields: Vec<Field>,
        /// The rows.
        rows: Batch,
    },
    /// Returns the setting of this lower-case name, or all of them.
    ShowVariable(Option<String>),
    /// Changes a setting.
    Set {
        /// Its name, in lower case.
        name: String,
        /// `None` for its default. The items of a list are joined by `, `.
        value: Option<String>,
    },
    /// Returns the setting of this lower-case name, or every setting, to its default.
    Reset(Option<String>),
    /// FLUSH.
    Flush {
        /// Whether to wait for sources and sinks.
        all: bool,
    },
}
