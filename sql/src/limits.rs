//! The bounds on a statement. Together they bound the depth of every tree made from one.

use freshet_types::{Error, error};

/// The stack that suffices, in an unoptimized build, to parse, bind, copy, explain, serialize,
/// deserialize and drop anything that the limits let through.
pub const STACK_BYTES: usize = 8 << 20;

/// The size of the text given to one call of `parse`.
pub(crate) const MAX_TEXT_BYTES: usize = 8 << 20;
/// Tokens between two commas, added up through the brackets around them.
pub(crate) const MAX_CHAIN_TOKENS: usize = 10_000;
/// Levels of expressions and subqueries. A run of ANDs or of ORs is one level.
pub(crate) const MAX_NESTING: usize = 200;
/// Tables, subqueries and references to WITH queries.
pub(crate) const MAX_RELATIONS: usize = 100;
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
