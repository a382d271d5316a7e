//! The rows of the `freshet.*` tables, whose columns the catalog declares.

use std::cell::LazyCell;

use freshet_catalog::{
    Body, Catalog, Kind, Object, ObjectId, Privilege, READ_ALL, Status, SystemTable,
};
use freshet_executor::{Engine, Health, Snapshot};
use freshet_types::{Batch, Datum, Error, Result, row};

use super::flow::is_listed;
use crate::login::Login;
use crate::perform::Attempt;

/// The rows of `table` that the user may see. What is stored comes from `snapshot`; the health of
/// connections is that of this moment.
pub fn rows(table: SystemTable, attempt: &Attempt, snapshot: &Snapshot) -> Result<Batch> {
    let engine = attempt.engine;
    let (mut rows, samples) = (Batch::new(), engine.activity().samples());
    let work = LazyCell::new(|| engine.work());
    for object in attempt.login.monitored(snapshot.catalog()) {
        let entry = Entry::new(object, engine, snapshot);
        match (table, &object.body, object.source_connector()) {
            (SystemTable::Sources, _, Some(_)) => entry.source(&mut rows),
            (SystemTable::Partitions, _, Some(_)) => entry.partitions(&mut rows),
            (SystemTable::Views, Body::View(_), _) if !object.internal => entry.view(&mut rows),
            (SystemTable::Sinks, Body::Sink { .. } | Body::TableSink { .. }, _) => {
                entry.sink(&mut rows)
            }
            (SystemTable::Errors, ..) if attempt.login.sees_inputs(object, snapshot.catalog()) => {
                entry.errors(&mut rows)?
            }
            (SystemTable::Jobs, ..) => entry.job(&mut rows),
            _ if !is_listed(object) => {}
            (SystemTable::Objects, ..) => {
                let is_owned = snapshot.catalog().owns(attempt.login.user, object);
                entry.object(is_owned, &samples, &mut rows)
            }
            (SystemTable::Dependencies, ..) => entry.dependencies(&mut rows),
            (SystemTable::History, ..) => entry.history(&samples, &mut rows),
            (SystemTable::Operators, ..) => entry.operators(&work, &mut rows),
            _ => {}
        }
    }
    if table == SystemTable::Jobs {
        attempt.list_backups(snapshot, &mut rows);
    }
    Ok(rows)
}

impl Login {
    /// The objects of its database that the user owns or may read. Nobody reads a sink, but one who
    /// may read everything may watch those too.
    pub fn monitored(self, catalog: &Catalog) -> impl Iterator<Item = &Object> {
        let reads_all = catalog.is_member(self.user, READ_ALL);
        catalog.user_objects().map(AsRef::as_ref).filter(move |object: &&Object| {
            object.database == self.database
                && (catalog.owns(self.user, object)
                    || (reads_all && object.kind() == Kind::Sink)
                    || catalog.may(self.user, Privilege::Select, object))
        })
    }

    /// Whether the user may see what an object is computed from, which its error rows quote. A
    /// view may have been made just to keep that from its readers.
    fn sees_inputs(self, object: &Object, catalog: &Catalog) -> bool {
        let mut inputs = object.inputs().into_iter().filter_map(|id| catalog.get(id));
        catalog.owns(self.user, object)
            || inputs.all(|input| catalog.may(self.user, Privilege::Select, input))
    }
}

/// What is known of one object.
pub struct Entry<'a> {
    pub object: &'a Object,
    /// The object whose connection it has: itself, or the source that a table is `FROM`.
    reader: ObjectId,
    /// The hidden view of a `CREATE SINK ... AS`.
    pub own_query: Option<&'a Object>,
    pub engine: &'a Engine,
    pub snapshot: &'a Snapshot,
    health: Option<Health>,
}

/// A partition's number, the offset that is read next, and its end if that is known.
type Position = (i32, i64, Option<i64>);

impl<'a> Entry<'a> {
    fn new(object: &'a Object, engine: &'a Engine, snapshot: &'a Snapshot) -> Entry<'a> {
        let reader = object.slot_owner().unwrap_or(object.id);
        let own_query = snapshot.catalog().own_view(object).map(AsRef::as_ref);
        Entry { object, reader, own_query, engine, snapshot, health: engine.health(reader, reader) }
    }

    fn source(&self, rows: &mut Batch) {
        let connector = self.connector();
        let slot = self.snapshot.progress(self.reader).slot.as_ref().map(|slot| slot.name.clone());
        let group = slot.or_else(|| freshet_executor::consumer_group(self.object));
        let last_error = self.last_error();
        let progress = self.snapshot.progress(self.object.id);
        let watermark = self.time(progress.marks.watermark);
        let row = [
            self.name(),
            self.status(),
            int(self.lag()),
            text(last_error.as_deref()),
            self.schema(),
            text(connector.as_deref()),
            text(group.as_deref()),
            self.error_count(),
            text(watermark.as_deref()),
            Datum::Int(progress.late_rows as i64),
        ];
        rows.push_datums(row, 1);
    }

    pub fn lag(&self) -> Option<i64> {
        let positions = self.positions();
        positions.iter().map(lag).sum::<Option<i64>>().filter(|_| !positions.is_empty())
    }

    fn partitions(&self, rows: &mut Batch) {
        let marks = &self.snapshot.progress(self.object.id).marks;
        let census = self.health.as_ref().and_then(|health| health.census.as_ref());
        for position @ (partition, next, end) in self.positions() {
            let numbers = [Some(partition.into()), Some(next), end, lag(&position)].map(int);
            let watermark = self.time(marks.partitions.get(&partition).copied());
            let is_idle = census.is_some_and(|census| census.is_idle(partition, next));
            let rest = [self.schema(), text(watermark.as_deref()), Datum::Bool(is_idle)];
            rows.push_datums([self.name()].into_iter().chain(numbers).chain(rest), 1);
        }
    }

    /// A watermark as text, since its type is that of its column.
    fn time(&self, watermark: Option<i64>) -> Option<String> {
        Some(freshet_executor::show_time(self.object.relation.event_time.as_ref()?, watermark?))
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

    fn sink(&self, rows: &mut Batch) {
        let (connector, last_error) = (self.connector(), self.last_error());
        let nodes = self.health.as_ref().map(|health| &health.deliverers);
        let row = [
            self.name(),
            self.status(),
            Datum::Int(self.snapshot.progress(self.object.id).backlog),
            text(last_error.as_deref()),
            self.schema(),
            text(connector.as_deref()),
            self.error_count(),
            int(nodes.filter(|nodes| nodes.len() == 1).map(|only| only.start as i64)),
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
        let Some(job) = self.engine.job(self.snapshot, self.object) else { return };
        let row = [
            self.name(),
            Datum::text(self.object.kind_name()),
            Datum::Int(job.rows_done),
            int(job.rows_total),
            self.schema(),
            Datum::Int(self.object.id.0.into()),
            int(job.rate),
            text(job.waiting_for.as_deref()),
        ];
        rows.push_datums(row, 1);
    }

    /// In lower case however it was written, as readers of these tables go by it.
    pub fn connector(&self) -> Option<String> {
        if self.object.target().is_some() {
            return Some("table".to_owned());
        }
        let spec = self.snapshot.catalog().get(self.reader)?.connector()?;
        spec.options.get("connector").map(str::to_ascii_lowercase)
    }

    /// None while nothing reads the source.
    fn positions(&self) -> Vec<Position> {
        if self.is_idle() {
            return Vec::new();
        }
        let heard = self.health.as_ref();
        // In an outage the partitions may have grown by any amount.
        let is_known = heard.is_some_and(|health| health.trouble.is_none());
        let ends = heard.map(|health| health.ends.clone()).unwrap_or_default();
        let progress = self.snapshot.progress(self.reader);
        let mut partitions: Vec<_> = progress.offsets.keys().chain(ends.keys()).collect();
        partitions.sort();
        partitions.dedup();
        let position = |&partition| {
            let next = progress.offset(partition);
            // The end is heard only now and then, and may be older than what has been read.
            (partition, next, ends.get(&partition).filter(|_| is_known).map(|&end| end.max(next)))
        };
        partitions.into_iter().map(position).collect()
    }

    pub fn name(&self) -> Datum<'_> {
        Datum::text(&self.object.name)
    }

    pub fn schema(&self) -> Datum<'_> {
        Datum::text(&self.object.schema)
    }

    /// Whether it is a source that no view reads.
    fn is_idle(&self) -> bool {
        matches!(&self.object.body, Body::Source(spec) if !spec.is_replication())
            && self.snapshot.catalog().readers(self.object.id).iter().all(|view| view.has_failed())
    }

    /// It, and the hidden view that reads for it.
    pub fn parts(&self) -> impl Iterator<Item = ObjectId> {
        self.own_query.map(|view| view.id).into_iter().chain([self.object.id])
    }

    /// Why it has stopped, if it has.
    fn failure(&self) -> Option<Error> {
        match &self.object.status {
            Status::Failed(cause) => Some(cause.clone()),
            _ if self.object.is_maintained() => {
                self.parts().find_map(|p| self.snapshot.own_stop(p))
            }
            _ if self.object.slot_owner().is_some() => self.snapshot.replication_stop(self.object),
            _ => self.snapshot.stop(self.object, self.object.id),
        }
    }

    /// Its own connection, and those over which it reads sources for itself.
    fn connections(&self) -> impl Iterator<Item = Health> {
        let own_readers = self.parts().flat_map(move |part| {
            let inputs = self.snapshot.progress(part).cursors.keys();
            inputs.filter_map(move |&input| self.engine.health(input, part))
        });
        let copy = self.engine.copy_health(self.object.id);
        copy.into_iter().chain(self.health.clone()).chain(own_readers)
    }

    pub fn status(&self) -> Datum<'_> {
        Datum::text(if self.failure().is_some() {
            "failed"
        } else if self.snapshot.progress(self.reader).is_paused {
            "paused"
        } else if self.connections().any(|health| health.trouble.is_some_and(|t| !t.is_fatal)) {
            "retrying"
        } else if self.object.status == Status::Backfilling
            || self.snapshot.progress(self.object.id).is_joining()
        {
            "backfilling"
        } else if self.is_idle() {
            "idle"
        } else {
            "running"
        })
    }

    pub fn last_error(&self) -> Option<String> {
        let passing = || self.connections().find_map(|health| health.last_error);
        self.failure().or_else(passing).map(|error| format!("{error:#}"))
    }

    fn error_count(&self) -> Datum<'_> {
        Datum::Int(self.errors_ever() as i64)
    }

    pub fn errors_ever(&self) -> u64 {
        self.parts().map(|part| self.snapshot.progress(part).errors).sum()
    }
}

fn lag(&(_, next, end): &Position) -> Option<i64> {
    end.map(|end| end - next)
}

pub fn int(value: Option<i64>) -> Datum<'static> {
    value.map_or(Datum::Null, Datum::Int)
}

pub fn text(value: Option<&str>) -> Datum<'_> {
    value.map_or(Datum::Null, Datum::text)
}
