//! The relational operators.
//!
//! Columns are named by position. Only filters, projections, constant rows and a join's residual
//! hold expressions; every other operator takes plain columns, computed by a projection below it.
//! A view's plan is stored with the view, so the names in this file are part of the data format.

use freshet_expr::{AggregateFunction, Expr};
use freshet_types::{DataType, Field};
use serde::{Deserialize, Serialize};

/// Identifies a source, table, view or sink. An id is never reused, and an object's id is
/// greater than the ids of everything it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId(pub u32);

/// A tree of relational operators.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Plan {
    /// The rows of a relation.
    Scan(Scan),
    /// Constant rows.
    Values {
        /// Expressions that refer to no column.
        rows: Vec<Vec<Expr>>,
        /// The type of each column.
        types: Vec<DataType>,
    },
    /// The rows for which a predicate is true.
    Filter {
        /// The rows to test.
        input: Box<Plan>,
        /// A boolean over the input's columns.
        predicate: Expr,
    },
    /// One output row for each input row.
    Project {
        /// The rows to map.
        input: Box<Plan>,
        /// The output columns.
        outputs: Vec<Expr>,
    },
    /// The left input's columns followed by the right input's.
    Join(Join),
    /// The grouping columns followed by one column for each call.
    Aggregate(Aggregate),
    /// The input in order. Not in views.
    Sort {
        /// The rows to sort.
        input: Box<Plan>,
        /// The most significant key comes first.
        keys: Vec<SortKey>,
    },
    /// A range of the input's rows. Not in views.
    Limit {
        /// The rows to take from.
        input: Box<Plan>,
        /// A bigint that refers to no column; absent or NULL for no limit.
        limit: Option<Expr>,
        /// A bigint that refers to no column; absent or NULL to skip nothing.
        offset: Option<Expr>,
    },
}

/// Reads a relation, giving all its columns, hidden ones included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// The relation.
    pub relation: ObjectId,
    /// Its name, for EXPLAIN.
    pub name: String,
    /// Its columns.
    pub fields: Vec<Field>,
    /// The columns that identify a row, in the order by which the relation is stored.
    pub key: Vec<usize>,
    /// Whether its rows are never updated or deleted.
    pub append_only: bool,
    /// Which columns the plan reads. The others may arrive as NULL.
    pub used: Vec<bool>,
    /// Values for the first columns of `key`, each referring to no column and packed as its key
    /// column is. The scan may skip rows that differ; the filter above it still tests them.
    /// Empty in views.
    pub lookup: Vec<Expr>,
}

/// Pairs the rows whose key columns are equal and not NULL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {
    /// Which sides keep their unmatched rows.
    pub kind: JoinKind,
    /// The left input.
    pub left: Box<Plan>,
    /// The right input.
    pub right: Box<Plan>,
    /// A left column and the right column that must equal it, each counted within its own input.
    /// The two are packed alike. With no keys every row meets every row.
    pub keys: Vec<(usize, usize)>,
    /// What else a pair must satisfy, over the joined row. After optimization only outer joins
    /// have one: an inner join's is a filter above it.
    pub residual: Option<Expr>,
}

/// Which sides of a join keep their unmatched rows, padded with NULLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    /// Neither.
    Inner,
    /// The left.
    Left,
    /// The right.
    Right,
    /// Both.
    Full,
}

impl JoinKind {
    /// Whether the left side, then the right side, keeps its unmatched rows.
    pub fn preserves(self) -> [bool; 2] {
        use JoinKind::{Full, Left, Right};
        [matches!(self, Left | Full), matches!(self, Right | Full)]
    }
}

/// One row for each group. With no grouping columns there is always exactly one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    /// The rows to group.
    pub input: Box<Plan>,
    /// The grouping columns.
    pub group: Vec<usize>,
    /// What to compute for each group.
    pub calls: Vec<AggregateCall>,
}

/// One aggregate function applied to columns of the input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AggregateCall {
    /// The function.
    pub function: AggregateFunction,
    /// Its arguments; none for `count(*)`.
    pub arguments: Vec<usize>,
    /// A boolean column that must be true for a row to count.
    pub filter: Option<usize>,
    /// The order of a list's elements; order of arrival if empty.
    pub order: Vec<SortKey>,
}

/// One column of an ordering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    /// The column.
    pub column: usize,
    /// Whether larger values come first.
    pub descending: bool,
    /// Whether NULLs come first.
    pub nulls_first: bool,
}
