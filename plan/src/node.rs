//! The relational operators.
//!
//! Columns are named by position. Only filters, projections, constant rows, subqueries and a
//! join's residual hold expressions over rows; every other operator takes plain columns, computed
//! by a projection below it. A view's plan is stored with the view, so the names in this file are
//! part of the data format.

use std::ops::Bound;

use freshet_expr::{AggregateFunction, Comparison, Expr, SetFunction};
use freshet_types::{DataType, Datum, Field, key};
use serde::{Deserialize, Serialize};

use crate::Window;

/// Identifies a source, table, view or sink. An id is never reused.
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
    /// Rows that change as time passes. Only in views.
    Clock(crate::Clock),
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
    /// Each left row with the right row that is nearest to it in time.
    AsOfJoin(crate::AsOfJoin),
    /// Each row with what a relation holds for it when it arrives. Only in views.
    TemporalJoin(crate::TemporalJoin),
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
        /// For WITH TIES, the input's order: rows that equal the last one in it are taken too.
        ties: Vec<SortKey>,
    },
    /// All the rows of two or more inputs, whose columns have the same types.
    Union(Vec<Plan>),
    /// For each input row, as many rows as the longest call gives: the input's columns, the columns
    /// of each call (NULL once it has ended), and a bigint that counts these rows from 1.
    ProjectSet {
        /// The rows that hold the arguments.
        input: Box<Plan>,
        /// At least one call.
        calls: Vec<SetCall>,
    },
    /// The first rows of each partition, with the input's columns and in no particular order.
    TopN(TopN),
    /// The input's columns followed by one column for each call, in no particular order.
    Window(Window),
    /// Each row once, when a watermark has passed it. Only in views, and added after optimization.
    Close(crate::Close),
    /// A window that gives each row once, on the same terms. A [`Plan::Close`] below it releases the
    /// rows by the first partitioning column if that has a watermark, and else by the first of the
    /// order.
    ClosingWindow(Window),
    /// The rows on one side of a bound that another plan computes. Only in views.
    DynamicFilter(DynamicFilter),
    /// A subquery, run for each row. Optimization leaves none in a view.
    Apply(Apply),
    /// The rows of `body`, in which `value` is computed once for all its readers. Not in views.
    With {
        /// What [`Plan::Shared`] calls it. It hides an enclosing one with the same id.
        id: u32,
        /// Computed only as far as it is read.
        value: Box<Plan>,
        /// Reads it.
        body: Box<Plan>,
    },
    /// The rows of `start`, then those of `step` run again and again until it gives none. Not in
    /// views.
    Recursive {
        /// By this id `step` reads the rows of the round before, through [`Plan::Shared`].
        id: u32,
        /// The first round.
        start: Box<Plan>,
        /// Each later round. Its types are those of `start`.
        step: Box<Plan>,
        /// Whether a row that has been given before is dropped, as by UNION.
        distinct: bool,
    },
    /// The rows that an enclosing [`Plan::With`] or [`Plan::Recursive`] provides.
    Shared {
        /// Which one.
        id: u32,
        /// Its name, for EXPLAIN.
        name: String,
        /// The type of each column.
        types: Vec<DataType>,
    },
}

/// A set-returning function applied to columns of the input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetCall {
    /// The function.
    pub function: SetFunction,
    /// Its arguments.
    pub arguments: Vec<usize>,
}

/// Takes a range of positions from each partition's rows in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopN {
    /// The rows to take from.
    pub input: Box<Plan>,
    /// The columns whose values make a partition; none for one partition of all rows.
    pub partition: Vec<usize>,
    /// The order within a partition.
    pub order: Vec<SortKey>,
    /// Columns that order, ascending, the rows that `order` leaves equal. In a view, optimization
    /// fills it with a key of the input.
    pub ties: Vec<usize>,
    /// How many rows to take; `None` for all.
    pub limit: Option<u64>,
    /// How many rows to skip first.
    pub offset: u64,
    /// Whether rows that equal the last one taken, by `order`, are taken too.
    pub with_ties: bool,
}

/// Keeps the rows for which `column comparison bound` is true.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DynamicFilter {
    /// The rows to test.
    pub input: Box<Plan>,
    /// At most one row, of one column that is packed as `column` is. With none, no row passes.
    pub bound: Box<Plan>,
    /// A column of the input.
    pub column: usize,
    /// How it must compare with the bound.
    pub comparison: Comparison,
}

/// Runs `right` for each row of `left`. The output is the left columns and what `kind` adds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Apply {
    /// What is made of the subquery's rows.
    pub kind: ApplyKind,
    /// The outer rows.
    pub left: Box<Plan>,
    /// The subquery. It sees the outer row only through `arguments`, as [`Expr::Outer`].
    pub right: Box<Plan>,
    /// Immutable expressions over the left row. Any [`Expr::Outer`] in them, in `guard` or in `left`
    /// belongs to the next `Apply` out, which is how a value reaches a nested subquery.
    pub arguments: Vec<Expr>,
    /// A boolean over the left row. Where it is not true nothing reads the added columns, which
    /// may then hold anything, and the subquery must raise no error. Never for `Inner` or `Left`.
    pub guard: Option<Expr>,
}

/// What an [`Apply`] adds to a left row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApplyKind {
    /// Each row of the subquery in turn.
    Inner,
    /// The same, or NULLs if it has none.
    Left,
    /// The subquery's one row, or NULLs if it has none. More rows are an error.
    Scalar,
    /// A boolean: whether it has a row.
    Exists,
    /// A boolean: the three-valued OR of the subquery's only column, false if it has no rows.
    /// `x IN (SELECT y ...)` projects `outer = y` at the top of the subquery.
    Any,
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
    /// The columns that have a watermark.
    #[serde(default)]
    pub watermarked: Vec<usize>,
    /// Which columns the plan reads. The others may arrive as NULL.
    pub used: Vec<bool>,
    /// Values for the first columns of `key`, each referring to no column and packed as its key
    /// column is. The scan may skip rows that differ; the filter above it still tests them.
    /// Empty in views.
    pub lookup: Vec<Expr>,
    /// The lower and upper bound of the column of `key` that follows those, on the same terms.
    pub range: [Bound<Expr>; 2],
    /// Other ways to read the same rows. Optimization chooses, and leaves this empty.
    pub indexes: Vec<Index>,
}

/// A relation that holds one row for each row of another, stored by a key of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    /// Reads the whole index.
    pub scan: Scan,
    /// Each of its columns, as an expression over the other relation's. That relation's key
    /// columns are among them.
    pub columns: Vec<Expr>,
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
    /// For each of `keys`, whether NULL matches NULL.
    pub null_safe: Vec<bool>,
    /// What else a pair must satisfy, over the joined row. After optimization an inner join
    /// has none, unless it is in a view and has no keys: it is a filter above it.
    pub residual: Option<Expr>,
    /// For each side, what keeps its rows from meeting those that come much later. It gives no
    /// pair a different outcome. Filled in last, and only in a view.
    #[serde(default)]
    pub reach: [Option<Reach>; 2],
}

/// Says that a join's row matters only to the rows of the other side for which
/// `column - partner >= least`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    /// A column of the row's own input.
    pub column: usize,
    /// A column of the other input, which has a watermark.
    pub partner: usize,
    /// In the unit of those columns.
    pub least: i64,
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
    /// No pairs: only the left rows that have a partner, with the left columns alone.
    Semi,
    /// Only the left rows that have no partner, with the left columns alone.
    Anti,
    /// Every left row once, followed by a boolean: whether it has a partner.
    Mark,
}

impl JoinKind {
    /// Whether the left side, then the right side, keeps its unmatched rows.
    pub fn preserves(self) -> [bool; 2] {
        use JoinKind::{Anti, Full, Left, Mark, Right};
        [matches!(self, Left | Full | Anti | Mark), matches!(self, Right | Full)]
    }

    /// Whether the output has the right side's columns.
    pub fn gives_pairs(self) -> bool {
        !matches!(self, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark)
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
    /// Whether rows with equal arguments count once.
    pub distinct: bool,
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

impl SortKey {
    /// Appends the key by which a row sorts in `order`. `value` gives one of its columns.
    #[inline]
    pub fn push_all<'a>(order: &[SortKey], out: &mut Vec<u8>, value: impl Fn(usize) -> Datum<'a>) {
        for by in order {
            key::push_ordered(out, value(by.column), by.descending, by.nulls_first);
        }
    }
}
