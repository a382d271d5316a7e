//! The bounds on a statement. Together they bound the depth of every tree made from one.

use freshet_types::{Error, error};

/// The stack that suffices, in an unoptimized build, to parse, bind, copy, explain, serialize,
/// deserialize and drop anything that the limits let through.
pub const STACK_BYTES: usize = 32 << 20;

/// The size of the text given to one call of `parse`.
pub(crate) const MAX_TEXT_BYTES: usize = 8 << 20;
/// Tokens between two commas, added up through the brackets around them.
pub(crate) const MAX_CHAIN_TOKENS: usize = 10_000;
/// Levels of expressions and subqueries. A run of ANDs or of ORs is one level.
pub(crate) const MAX_NESTING: usize = 200;
/// Tables, subqueries and references to WITH queries.
pub(crate) const MAX_RELATIONS: usize = 1000;
/// Operators on the longest path through a query's plan. A run of UNIONs is one.
pub(crate) const MAX_PLAN_DEPTH: usize = 1000;
/// The grouping sets that one GROUP BY stands for.
pub(crate) const MAX_GROUPING_SETS: usize = 4096;
/// Subqueries and calls of aggregate, window and set-returning functions that differ in more than
/// their arguments.
pub(crate) const MAX_DEFERRED: usize = 4000;
/// Values that subqueries take from the queries around them.
pub(crate) const MAX_OUTER_VALUES: usize = 10_000;
/// A longer name is cut.
pub(crate) const MAX_NAME_BYTES: usize = 63;
/// Columns of a table or a select list.
pub(crate) const MAX_COLUMNS: usize = 1600;
/// Columns of all the relations in one FROM clause.
pub(crate) const MAX_JOINED_COLUMNS: usize = 4 * MAX_COLUMNS;
/// The protocol counts parameters in 16 bits.
pub(crate) const MAX_PARAMETERS: usize = 65_535;
/// Expression nodes that binding may duplicate, as BETWEEN does its operand.
pub(crate) const MAX_COPIED_NODES: usize = 1_000_000;

/// The error for a statement past one of the limits, which `detail` names.
pub(crate) fn too_complex(detail: String) -> Error {
    error!(StatementTooComplex, "statement is too complex").with_detail(detail)
}
