//! A connector's messages, as changes to its table.

use std::sync::Arc;

use freshet_catalog::Object;
use freshet_connectors::Chunk;
use freshet_types::{Result, row};

use super::epoch::Draft;
use super::writes::{check_not_null, show_visible};
use crate::problems::{Problem, ProblemKind};

impl Draft {
    /// Inserts a connector's rows. One that the table refuses becomes an error row.
    pub(super) fn ingest(&mut self, table: &Arc<Object>, chunk: &Chunk) -> Result<()> {
        let (mut problems, writer) = (Vec::new(), self.writer(table));
        for (index, (row, _)) in chunk.rows.iter().enumerate() {
            let row = row::split_at(row, table.relation.columns.len()).0;
            match check_not_null(table, row) {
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
