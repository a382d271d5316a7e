//! What a statement gives back.

use std::sync::Arc;

use freshet_executor::Query;
use freshet_types::{Batch, DataType, Datum, Field, Result};
use parking_lot::Mutex;

use crate::session::{Instalment, Origin};
use crate::timing::Timer;

pub(crate) const SELECT: &str = "SELECT";
const FETCH: &str = "FETCH";

/// The result of a statement.
pub enum Outcome {
    /// Rows, to be read.
    Rows(Rows),
    /// The command tag, such as `INSERT 0 1`.
    Done(String),
}

impl Outcome {
    /// Stops `timer` once the statement has given its last row.
    pub(crate) fn timed(mut self, timer: Option<Timer>) -> Outcome {
        if let Outcome::Rows(rows) = &mut self {
            rows.timer = timer.or(rows.timer.take());
        }
        self
    }

    /// Says where the columns come from, unless that is known already.
    pub(crate) fn described(mut self, origins: Vec<Origin>) -> Outcome {
        if let Outcome::Rows(rows) = &mut self
            && rows.origins.is_empty()
        {
            rows.origins = origins;
        }
        self
    }
}

/// A statement's rows, all from one snapshot, computed as they are read.
pub struct Rows {
    fields: Arc<[Field]>,
    origins: Vec<Origin>,
    source: Source,
    /// The command tag, or for a SELECT or FETCH its first word.
    tag: String,
    is_binary: bool,
    timer: Option<Timer>,
}

enum Source {
    Query(Box<Query>),
    /// Rows that are already made, until they are taken.
    Ready(Option<Batch>),
    /// At most this many more rows of a stream.
    Part(Stream, u64),
    Changes(Instalment),
}

impl Rows {
    fn new(fields: Arc<[Field]>, source: Source, tag: &str) -> Rows {
        Rows {
            fields,
            origins: Vec::new(),
            source,
            tag: tag.to_owned(),
            is_binary: false,
            timer: None,
        }
    }

    pub(crate) fn of_query(fields: &[Field], query: Query) -> Outcome {
        Outcome::Rows(Rows::new(fields.into(), Source::Query(Box::new(query)), SELECT))
    }

    pub(crate) fn ready(fields: Vec<Field>, rows: Batch, tag: &str) -> Outcome {
        let rows = Some(rows).filter(|rows| !rows.is_empty());
        Outcome::Rows(Rows::new(fields.into(), Source::Ready(rows), tag))
    }

    pub(crate) fn of_changes(fields: &[Field], changes: Instalment) -> Rows {
        Rows::new(fields.into(), Source::Changes(changes), FETCH)
    }

    /// The same rows, as the result of a FETCH.
    pub(crate) fn fetched(self, is_binary: bool) -> Rows {
        Rows { tag: FETCH.to_owned(), is_binary, ..self }
    }

    /// The columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Where the first columns come from.
    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    /// Whether they are those of a BINARY cursor.
    pub fn is_binary(&self) -> bool {
        self.is_binary
    }

    /// The next rows, each of weight 1; `None` at the end and after an error.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let next = match &mut self.source {
            Source::Query(query) => query.next_batch(),
            Source::Ready(rows) => Ok(rows.take()),
            Source::Changes(changes) => changes.next_batch(),
            Source::Part(stream, left) => stream.take(*left).inspect(|rows| {
                *left -= rows.as_ref().map_or(0, |rows| rows.len() as u64);
            }),
        };
        if !matches!(next, Ok(Some(_))) {
            // An open portal should not keep a finished query's snapshot alive.
            self.source = Source::Ready(None);
            self.timer = None;
        }
        next
    }

    /// The command tag, once `rows_sent` rows have gone to the client.
    pub fn tag(&self, rows_sent: u64) -> String {
        match self.tag.as_str() {
            word @ (SELECT | FETCH) => format!("{word} {rows_sent}"),
            tag => tag.to_owned(),
        }
    }
}

/// Rows that are read in instalments of any size. Clones share them.
#[derive(Clone)]
pub(crate) struct Stream(Arc<Mutex<Reading>>);

struct Reading {
    rows: Rows,
    batch: Batch,
    /// The first row of `batch` that has not been taken.
    next: usize,
    /// How many rows have been taken.
    position: u64,
    /// Once there are no more, whether that is for an error.
    ending: Option<bool>,
}

impl Stream {
    pub fn new(rows: Rows) -> Stream {
        let reading = Reading { rows, batch: Batch::new(), next: 0, position: 0, ending: None };
        Stream(Arc::new(Mutex::new(reading)))
    }

    /// Up to `limit` of the next rows.
    pub fn part(&self, limit: u64) -> Rows {
        let rows = &self.0.lock().rows;
        Rows::new(Arc::clone(&rows.fields), Source::Part(self.clone(), limit), &rows.tag)
    }

    /// Passes over up to `limit` rows, and tells how many.
    pub fn skip(&self, limit: u64) -> Result<u64> {
        let mut skipped = 0;
        while let Some(rows) = self.take(limit - skipped)? {
            skipped += rows.len() as u64;
        }
        Ok(skipped)
    }

    /// The number of the row that was taken last, where one more follows the last of all.
    pub fn position(&self) -> u64 {
        let reading = self.0.lock();
        reading.position + u64::from(reading.ending.is_some())
    }

    pub fn has_ended(&self) -> bool {
        self.0.lock().ending.is_some()
    }

    pub fn has_failed(&self) -> bool {
        self.0.lock().ending == Some(true)
    }

    fn take(&self, limit: u64) -> Result<Option<Batch>> {
        let reading = &mut *self.0.lock();
        while limit > 0 && reading.next == reading.batch.len() && reading.ending.is_none() {
            let next = reading.rows.next_batch();
            reading.ending = (!matches!(next, Ok(Some(_)))).then_some(next.is_err());
            (reading.batch, reading.next) = (next?.unwrap_or_default(), 0);
        }
        let count = limit.min((reading.batch.len() - reading.next) as u64) as usize;
        reading.position += count as u64;
        if count == 0 {
            return Ok(None);
        }
        if count == reading.batch.len() {
            return Ok(Some(std::mem::take(&mut reading.batch)));
        }
        let mut part = Batch::new();
        (reading.next..reading.next + count).for_each(|at| part.push(reading.batch.get(at).0, 1));
        reading.next += count;
        Ok(Some(part))
    }
}

pub(crate) fn text_fields(names: &[&str]) -> Vec<Field> {
    names.iter().map(|name| Field::new(*name, DataType::Text)).collect()
}

pub(crate) fn text_rows<'a, const N: usize>(rows: impl IntoIterator<Item = [&'a str; N]>) -> Batch {
    let mut batch = Batch::new();
    rows.into_iter().for_each(|row| batch.push_datums(row.map(Datum::text), 1));
    batch
}
