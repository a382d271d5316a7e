//! The rows of the `freshet.*` tables, whose columns the catalog declares.

use freshet_catalog::{Body, Object, Status, SystemTable};
use freshet_executor::{Health, Snapshot};
use freshet_types::{Batch, ConnectorSpec, Datum, Error, Result, row};

use crate::perform::Attempt;

/// The rows of `table`. What is stored comes from `snapshot`; the health of connections is that
/// of this moment.
pub fn rows(table: SystemTable, attempt: &Attempt, snapshot: &Snapshot) -> Result<Batch> {
    let engine = attempt.engine;
    let mut rows = Batch::new();
    for object in snapshot.catalog().user_objects() {
        let entry = Entry { object, snapshot, health: engine.health(object.id) };
        match (table, &object.body, object.source_connector()) {
            (SystemTable::Sources, _, Some(connector)) => entry.source(connector, &mut rows),
            (SystemTable::Partitions, _, Some(_)) => entry.partitions(&mut rows),
            (SystemTable::Views, Body::View(_), _) if !object.internal => entry.view(&mut rows),
            (SystemTable::Sinks, Body::Sink { connector, .. }, _) => {
                entry.sink(connector.options.get("connector"), &mut rows)
            }
            (SystemTable::Sinks, Body::TableSink { .. }, _) => entry.sink(Some("table"), &mut rows),
            (SystemTable::Errors, ..) => entry.errors(&mut rows)?,
            (SystemTable::Jobs, ..) => entry.job(&mut rows),
            _ => {}
        }
    }
    Ok(rows)
}

/// What is known of one object.
struct Entry<'a> {
    object: &'a Object,
    snapshot: &'a Snapshot,
    health: Option<Health>,
}

/// A partition's number, the offset that is read next, and its end if that is known.
type Position = (i32, i64, Option<i64>);

impl Entry<'_> {
    fn source(&self, connector: &ConnectorSpec, rows: &mut Batch) {
        let positions = self.positions();
        let lag = positions.iter().map(lag).sum::<Option<i64>>().filter(|_| !positions.is_empty());
        let (last_error, group) =
            (self.last_error(), freshet_executor::consumer_group(self.object));
        let row = [
            self.name(),
            self.status(),
            int(lag),
            text(last_error.as_deref()),
            self.schema(),
            text(connector.options.get("connector")),
            text(group.as_deref()),
            self.error_count(),
        ];
        rows.push_datums(row, 1);
    }

    fn partitions(&self, rows: &mut Batch) {
        for position @ (partition, next, end) in self.positions() {
            let numbers = [Some(partition.into()), Some(next), end, lag(&position)].map(int);
            rows.push_datums([self.name()].into_iter().chain(numbers).chain([self.schema()]), 1);
        }
    }

    fn view(&self, rows: &mut Batch) {
        let last_error = self.last_error();
        let row = [
            self.name(),
            self.status(),
            text(last_error.as_deref()),
            self.schema(),
            self.error_count(),
        ];
        rows.push_datums(row, 1);
    }

    fn sink(&self, connector: Option<&str>, rows: &mut Batch) {
        let last_error = self.last_error();
        let row = [
            self.name(),
            self.status(),
            Datum::Int(self.snapshot.progress(self.object.id).backlog),
            text(last_error.as_deref()),
            self.schema(),
            text(connector),
            self.error_count(),
        ];
        rows.push_datums(row, 1);
    }

    fn errors(&self, rows: &mut Batch) -> Result<()> {
        for (problem, _) in self.snapshot.problems(self.object.id)?.iter() {
            let (at, rest) = row::split_at(problem, 1);
            let before = row::datums(at).chain([self.name()]);
            rows.push_datums(before.chain(row::datums(rest)).chain([self.schema()]), 1);
        }
        Ok(())
    }

    fn job(&self, rows: &mut Batch) {
        // A sink's own query is its first job, and the sink itself waits for that.
        let is_waiting = self.own_query().is_some_and(|view| view.status == Status::Backfilling);
        if self.object.status == Status::Backfilling && !is_waiting {
            let progress = self.snapshot.progress(self.object.id);
            let (done, total) = (Datum::Int(progress.backfilled), int(progress.backfill_total));
            let kind = Datum::text(self.object.kind_name());
            rows.push_datums([self.name(), kind, done, total, self.schema()], 1);
        }
    }

    /// The hidden view of a `CREATE SINK ... AS`.
    fn own_query(&self) -> Option<&Object> {
        self.snapshot.catalog().own_view(self.object).map(AsRef::as_ref)
    }

    /// None while nothing reads the source.
    fn positions(&self) -> Vec<Position> {
        let Some(Health { ends, .. }) = &self.health else { return Vec::new() };
        let progress = self.snapshot.progress(self.object.id);
        let mut partitions: Vec<_> = progress.offsets.keys().chain(ends.keys()).collect();
        partitions.sort();
        partitions.dedup();
        let position = |&partition| {
            let next = progress.offset(partition);
            // The end is heard only now and then, and may be older than what has been read.
            (partition, next, ends.get(&partition).map(|&end| end.max(next)))
        };
        partitions.into_iter().map(position).collect()
    }

    fn name(&self) -> Datum<'_> {
        Datum::text(&self.object.name)
    }

    fn schema(&self) -> Datum<'_> {
        Datum::text(&self.object.schema)
    }

    fn status(&self) -> Datum<'_> {
        let trouble = self.health.as_ref().and_then(|health| health.trouble.as_ref());
        Datum::text(match (&self.object.status, trouble) {
            (Status::Failed(_), _) => "failed",
            (_, Some(trouble)) if trouble.is_fatal => "failed",
            (_, Some(_)) => "retrying",
            (Status::Backfilling, None) if matches!(self.object.body, Body::View(_)) => {
                "backfilling"
            }
            (_, None) => "running",
        })
    }

    fn last_error(&self) -> Option<String> {
        let error: &Error = match &self.object.status {
            Status::Failed(cause) => cause,
            _ => self.health.as_ref()?.last_error.as_ref()?,
        };
        Some(format!("{error:#}"))
    }

    fn error_count(&self) -> Datum<'_> {
        let objects = self.own_query().into_iter().chain([self.object]);
        Datum::Int(objects.map(|object| self.snapshot.progress(object.id).errors as i64).sum())
    }
}

fn lag(&(_, next, end): &Position) -> Option<i64> {
    end.map(|end| end - next)
}

fn int(value: Option<i64>) -> Datum<'static> {
    value.map_or(Datum::Null, Datum::Int)
}

fn text(value: Option<&str>) -> Datum<'_> {
    value.map_or(Datum::Null, Datum::text)
}
