//! The rows of the system tables.

mod monitoring;
mod postgres;

use freshet_catalog::SystemTable;
use freshet_executor::Snapshot;
use freshet_types::{Batch, Datum, Result, row};

use crate::perform::Attempt;

/// The rows of `table`, as the statement's user may see them.
pub fn rows(table: SystemTable, attempt: &Attempt, snapshot: &Snapshot) -> Result<Batch> {
    match table {
        SystemTable::Functions => Ok(crate::functions::rows()),
        SystemTable::Postgres(id) => postgres::rows(id, attempt, snapshot),
        _ => monitoring::rows(table, attempt, snapshot),
    }
}

/// Gives each row the hidden key that a system table ends with.
pub fn numbered(rows: &Batch) -> Batch {
    let mut numbered = Batch::new();
    for ((row, _), number) in rows.iter().zip(1..) {
        numbered.push_with(1, |out| {
            out.extend_from_slice(row);
            row::push(out, Datum::Int(number));
        });
    }
    numbered
}
