//! The `datagen` and `nexmark` connectors, and the pipelines that are built on them.

mod datagen;
mod examples;
mod log;
mod nexmark;
mod queries;

use freshet_tests::Sql;

use crate::support::{assert_mentions, refused};

/// A rate at which every row of a short log is there at once.
const AT_ONCE: &str = "datagen.rows.per.second = '1000000000'";

/// Asserts that a source is refused with this SQLSTATE, by a message that has `part` in it.
#[track_caller]
fn assert_refused(sql: &Sql, connector: &str, (columns, options, state, part): Refusal<'_>) {
    let create = format!("CREATE SOURCE s ({columns}) WITH (connector = '{connector}', {options})");
    assert_mentions(refused(sql, &create, state).message(), part);
}

/// Columns, options, a SQLSTATE and a part of the message.
type Refusal<'a> = (&'a str, &'a str, &'a str, &'a str);
