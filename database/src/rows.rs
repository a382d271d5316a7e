//! What a statement gives back.

use freshet_executor::Query;
use freshet_types::{Batch, DataType, Datum, Field, Result};

/// The result of a statement.
pub enum Outcome {
    /// Rows, to be read.
    Rows(Rows),
    /// The command tag, such as `INSERT 0 1`.
    Done(String),
}

/// A statement's rows, all from one snapshot, computed as they are read.
pub struct Rows {
    fields: Vec<Field>,
    source: Source,
}

enum Source {
    Query(Box<Query>),
    /// Rows that are already made, until they are taken, and their command tag.
    Ready(Option<Batch>, String),
}

impl Rows {
    pub(crate) fn of_query(fields: &[Field], query: Query) -> Outcome {
        Outcome::Rows(Rows { fields: fields.to_vec(), source: Source::Query(Box::new(query)) })
    }

    pub(crate) fn ready(fields: Vec<Field>, rows: Batch, tag: &str) -> Outcome {
        let rows = Some(rows).filter(|rows| !rows.is_empty());
        Outcome::Rows(Rows { fields, source: Source::Ready(rows, tag.to_owned()) })
    }

    /// The columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The next rows, each of weight 1; `None` at the end and after an error.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let next = match &mut self.source {
            Source::Query(query) => query.next_batch(),
            Source::Ready(rows, _) => return Ok(rows.take()),
        };
        if !matches!(next, Ok(Some(_))) {
            // An open portal should not keep a finished query's snapshot alive.
            self.source = Source::Ready(None, SELECT.to_owned());
        }
        next
    }

    /// The command tag, once `rows_sent` rows have gone to the client.
    pub fn tag(&self, rows_sent: u64) -> String {
        match &self.source {
            Source::Ready(_, tag) if tag != SELECT => tag.clone(),
            _ => format!("{SELECT} {rows_sent}"),
        }
    }
}

const SELECT: &str = "SELECT";

pub(crate) fn text_fields(names: &[&str]) -> Vec<Field> {
    names.iter().map(|name| Field::new(*name, DataType::Text)).collect()
}

pub(crate) fn text_rows<'a, const N: usize>(rows: impl IntoIterator<Item = [&'a str; N]>) -> Batch {
    let mut batch = Batch::new();
    rows.into_iter().for_each(|row| batch.push_datums(row.map(Datum::text), 1));
    batch
}
