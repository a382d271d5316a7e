//! Errors as data: the rows of `freshet.errors`.
//!
//! Every problem is counted. Each object keeps its newest ones in a ring of stored rows, written
//! in the same commit as the input that caused them, so none is lost or counted twice.

use std::collections::VecDeque;
use std::ops::Bound;

use freshet_catalog::ObjectId;
use freshet_expr::Failure;
use freshet_storage::{Run, RunBuilder, Snapshot as Version};
use freshet_types::{Batch, Datum, Result, Row, key, row, text};
use serde::{Deserialize, Serialize};

use crate::state::layout::{self, OrSqlError};

/// How many problems each object keeps.
const KEPT: usize = 1000;
/// Longer texts are cut.
const MAX_TEXT_BYTES: usize = 4096;

/// Something that went wrong with one message, value or key.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub location: String,
    pub message: String,
    pub payload: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ProblemKind {
    /// A message was skipped.
    Message,
    /// A field became NULL.
    Field,
    /// A message has a field that appeared after the columns were inferred.
    NewField,
    /// An expression gave NULL.
    Expression,
    /// Rows share a sink's key.
    Collision,
    /// A sink's target refused a row for good.
    Refused,
    /// A sink sent changes that its target may have had already.
    Repeat,
    /// Messages were gone before they were read.
    Gap,
    /// A row was dropped because its time was NULL or below the watermark.
    Late,
    /// The database was restored from a backup, and another system may be ahead of it.
    Restore,
    /// A replacement that no statement waited for was given up.
    Replacement,
}

impl ProblemKind {
    fn name(self) -> &'static str {
        match self {
            ProblemKind::Message => "message",
            ProblemKind::Field => "field",
            ProblemKind::NewField => "new field",
            ProblemKind::Expression => "expression",
            ProblemKind::Collision => "collision",
            ProblemKind::Refused => "refused",
            ProblemKind::Repeat => "repeat",
            ProblemKind::Gap => "gap",
            ProblemKind::Late => "late",
            ProblemKind::Restore => "restore",
            ProblemKind::Replacement => "replacement",
        }
    }
}

impl Problem {
    /// An expression that failed, and gave NULL.
    pub fn of_expression(failure: Failure) -> Problem {
        Problem {
            kind: ProblemKind::Expression,
            location: failure.expression,
            message: failure.error.to_string(),
            payload: failure.input,
        }
    }

    /// The location of a problem with a key of a sink's target.
    pub fn key_location(key: &[u8]) -> String {
        format!("key {}", String::from_utf8_lossy(key).replacen('\0', ", member ", 1))
    }

    /// The location of a problem with a source's message.
    pub fn message_location(partition: i32, offset: i64) -> String {
        format!("partition {partition}, offset {offset}")
    }
}

/// One object's problems in one epoch: a count of all, and those that will be kept.
#[derive(Default, Serialize, Deserialize)]
pub struct Problems {
    count: u64,
    newest: VecDeque<Problem>,
}

impl Problems {
    pub fn push(&mut self, problem: Problem) {
        if self.newest.len() == KEPT {
            self.newest.pop_front();
        }
        self.newest.push_back(problem);
        self.count += 1;
    }

    pub fn append(&mut self, other: Problems) {
        self.count += other.count - other.newest.len() as u64;
        other.newest.into_iter().for_each(|problem| self.push(problem));
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The writes that add these problems to an object that has had `earlier` ones. A stored row
    /// is the problem's number, time, kind, location, message and payload.
    pub fn to_run(&self, object: ObjectId, earlier: u64, now: i64) -> Run {
        let mut writes = RunBuilder::new(layout::errors(object));
        let first = earlier + self.count - self.newest.len() as u64;
        for (number, problem) in (first..).zip(&self.newest) {
            let texts =
                [problem.kind.name(), &problem.location, &problem.message, &problem.payload];
            let texts = texts
                .map(|text| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace('\0', "\\0"));
            let values =
                texts.iter().map(|t| if t.is_empty() { Datum::Null } else { Datum::text(t) });
            let row = Row::pack(
                [Datum::Int(number as i64), Datum::Timestamptz(now)].into_iter().chain(values),
            );
            writes.put(&(number % KEPT as u64).to_be_bytes(), &row);
        }
        writes.finish()
    }
}

/// A row as messages show it: `(1, ann, null)`.
pub fn show_row(row: &[u8]) -> String {
    show(row::datums(row))
}

/// Some columns of a row, as messages show them.
pub fn show_columns(row: &[u8], columns: &[usize]) -> String {
    show(columns.iter().map(|&column| row::datum(row, column)))
}

fn show<'a>(datums: impl Iterator<Item = Datum<'a>>) -> String {
    const MAX_VALUE_BYTES: usize = 64;
    let values = datums.map(|datum| {
        let mut value = Vec::new();
        text::write(
            &mut value,
            if datum.is_null() { Datum::text("null") } else { datum },
            &text::Style::default(),
        );
        let more = if value.len() > MAX_VALUE_BYTES { "..." } else { "" };
        value.truncate(MAX_VALUE_BYTES);
        format!("{}{more}", String::from_utf8_lossy(&value))
    });
    format!("({})", values.collect::<Vec<_>>().join(", "))
}

/// An object's stored problems, oldest first and without their numbers.
pub fn read(data: &Version, object: ObjectId) -> Result<Batch> {
    let mut rows = Vec::new();
    let mut cursor = data.scan(layout::errors(object), Bound::Unbounded);
    while let Some((_, row)) = cursor.advance().or_sql_error()? {
        rows.push(row.to_vec());
    }
    rows.sort_by(|a, b| key::compare(row::datum(a, 0), row::datum(b, 0)));
    let mut problems = Batch::new();
    rows.iter().for_each(|row| problems.push(row::split_at(row, 1).1, 1));
    Ok(problems)
}
