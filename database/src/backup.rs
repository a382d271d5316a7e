//! BACKUP's result, and its place among the jobs.

use freshet_executor::{BackupJob, Snapshot};
use freshet_types::{Batch, DataType, Datum, Field, Options, Result};

use crate::perform::Attempt;
use crate::rows::{Outcome, Rows};

/// The columns of its one row.
pub fn result_fields() -> Vec<Field> {
    vec![
        Field::new("location", DataType::Text),
        Field::new("taken_at", DataType::Timestamptz),
        Field::new("epoch", DataType::Int8),
        Field::new("files", DataType::Int8),
        Field::new("bytes", DataType::Int8),
    ]
}

impl Attempt<'_> {
    pub fn back_up(&mut self, location: &str, options: &Options) -> Result<Outcome> {
        let (client, wants_notices) = (&mut *self.client, self.settings.wants_notices());
        let mut notify = |progress: &str| {
            if wants_notices {
                client.notify(progress);
            }
        };
        let taken = self.engine.back_up(location, options, self.cancel, &mut notify)?;
        let counts = [taken.epoch, taken.files, taken.bytes].map(|count| Datum::Int(count as i64));
        let (mut row, first) =
            (Batch::new(), [Datum::text(location), Datum::Timestamptz(taken.taken_at)]);
        row.push_datums(first.into_iter().chain(counts), 1);
        Ok(Rows::ready(result_fields(), row, "BACKUP"))
    }

    fn visible_backups(&self, snapshot: &Snapshot) -> Vec<BackupJob> {
        match snapshot.catalog().is_superuser(self.login.user) {
            true => self.engine.backups(),
            false => Vec::new(),
        }
    }

    /// Adds to the rows of SHOW JOBS.
    pub fn show_backups(&self, snapshot: &Snapshot, rows: &mut Batch) {
        for job in self.visible_backups(snapshot) {
            let statement = format!("BACKUP TO '{}'", job.location.replace('\'', "''"));
            let progress = job.to_string();
            let texts = [&*statement, "FOREGROUND", &progress].map(Datum::text);
            rows.push_datums([Datum::Int(job.id.0.into())].into_iter().chain(texts), 1);
        }
    }

    /// Adds to the rows of `freshet.jobs`.
    pub fn list_backups(&self, snapshot: &Snapshot, rows: &mut Batch) {
        for job in self.visible_backups(snapshot) {
            let row = [
                Datum::text(&job.location),
                Datum::text("backup"),
                Datum::Int(job.entries()),
                Datum::Null,
                Datum::Null,
                Datum::Int(job.id.0.into()),
                Datum::Int(job.rate()),
                job.waiting_for().map_or(Datum::Null, Datum::text),
            ];
            rows.push_datums(row, 1);
        }
    }
}
