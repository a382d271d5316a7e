//! A connector's messages, as changes to its table.

use std::sync::Arc;

use freshet_catalog::Object;
use freshet_connectors::Chunk;
use freshet_types::{Result, error, row};

use super::epoch::Draft;
use super::writes::{check_not_null, show_visible};
use crate::problems::{Problem, ProblemKind};

impl Draft {
    /// Applies a connector's rows in their order. One that the table refuses becomes an error row.
    pub(super) fn ingest(&mut self, table: &Arc<Object>, chunk: &Chunk) -> Result<()> {
        let (mut problems, writer) = (Vec::new(), self.writer(table));
        for (index, (row, weight)) in chunk.rows.iter().enumerate() {
            let row = row::split_at(row, table.relation.columns.len()).0;
            let is_deletion = weight < 0;
            match if is_deletion { check_key(table, row) } else { check_not_null(table, row) } {
                Ok(()) if is_deletion => {
                    let slot = writer.find(row)?;
                    writer.delete(slot);
                }
                Ok(()) => {
                    let insertion = writer.prepare(row, true)?;
                    writer.insert(insertion);
                }
                Err(error) => problems.push(Problem {
                    kind: ProblemKind::Message,
                    location: Problem::message_location(chunk.partition, chunk.offset_of(index)),
                    message: error.to_string(),
                    payload: show_visible(table, row),
                }),
            }
        }
        problems.into_iter().for_each(|p| self.problems.entry(table.id).or_default().push(p));
        self.save_row_ids(table);
        Ok(())
    }
}

/// Refuses a deletion that lacks a part of its key.
fn check_key(table: &Object, row: &[u8]) -> Result<()> {
    match table.relation.key.iter().find(|&&position| row::datum(row, position).is_null()) {
        Some(&position) => {
            let name = &table.relation.columns[position].name;
            Err(error!(NotNullViolation, "cannot delete a row: key column \"{name}\" is null"))
        }
        None => Ok(()),
    }
}
