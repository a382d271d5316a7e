//! What to do instead of a feature that is refused.
//!
//! Clauses are refused in long lists, where there is no room for advice, so it is gathered here.

use freshet_types::{Error, GENERAL_HINT, SqlState};

/// The words that a refusal starts with, and its hint.
const HINTS: &[(&[&str], &str)] = &[
    (
        &["type serial", "type bigserial", "type smallserial"],
        "Use a uuid column with DEFAULT gen_random_uuid(), or leave the primary key out.",
    ),
    (&["type money"], "Use numeric."),
    (
        &["type bit", "type varbit", "a bit string"],
        "Use an integer, a bytea or an array of booleans.",
    ),
    (&["type inet", "type cidr", "type macaddr", "type name", "type xml"], "Use text."),
    (&["type "], "docs/types.md lists the types."),
    (&["TABLESAMPLE"], "Filter the rows, as with WHERE random() < 0.01."),
    (&["QUALIFY"], "Compute the window function in a subquery, and filter its rows."),
    (&["TOP"], "Use LIMIT."),
    (&["MINUS"], "Use EXCEPT."),
    (&["* EXCLUDE", "EXCLUDE"], "Use * EXCEPT (column, ...)."),
    (&["GROUP BY ALL"], "List the columns, by name or by position."),
    (&["SELECT INTO"], "Use CREATE TABLE ... AS."),
    (&["FOR UPDATE"], "Leave it out. No update is lost: COMMIT fails with 40001 on a conflict."),
    (&["ON DUPLICATE KEY", "INSERT OR"], "Use INSERT ... ON CONFLICT."),
    (
        &["ORDER BY or LIMIT in"],
        "Choose the rows with WHERE key IN (SELECT ... ORDER BY ... LIMIT n).",
    ),
    (&["EXPLAIN with options"], "Use EXPLAIN alone."),
];

/// Gives a refusal its hint, unless it has one of its own.
pub(crate) fn advise(error: Error) -> Error {
    let has_own = error.hint.as_ref().is_some_and(|hint| hint != GENERAL_HINT);
    if error.state != SqlState::FeatureNotSupported || has_own {
        return error;
    }
    let fits = |starts: &[&str]| starts.iter().any(|start| error.message.starts_with(start));
    let hint = HINTS.iter().find(|(starts, _)| fits(starts)).map_or(GENERAL_HINT, |found| found.1);
    error.with_hint(hint)
}
