//! The rows of PostgreSQL's catalogs. Those that need the session, the clock or the progress of
//! jobs are made here, and the rest by the catalog.

use freshet_catalog::postgres::{self, Reader, Rows};
use freshet_catalog::{ObjectId, add};
use freshet_executor::Snapshot;
use freshet_types::datetime::{MICROS_PER_SECOND, TimeZone};
use freshet_types::{Batch, Datum, Interval, Result};

use crate::perform::Attempt;

/// The rows of the relation with this id.
pub fn rows(id: ObjectId, attempt: &Attempt, snapshot: &Snapshot) -> Result<Batch> {
    let catalog = snapshot.catalog().in_database(attempt.login.database);
    let temporary_schema = &attempt.login.temporary_schema();
    let reader = Reader {
        catalog: &catalog,
        user: attempt.login.user,
        temporary_schema,
        reprint: freshet_sql::definition,
    };
    let mut rows = Rows::new(catalog.require(id)?);
    match rows.name() {
        "pg_settings" => settings(attempt, &mut rows),
        "pg_timezone_abbrevs" => abbreviations(&mut rows),
        "pg_timezone_names" => time_zones(&mut rows),
        "rw_ddl_progress" => progress(attempt, reader, snapshot, &mut rows),
        _ => postgres::fill(reader, &mut rows),
    }
    Ok(rows.finish())
}

fn settings(attempt: &Attempt, rows: &mut Rows) {
    for parameter in attempt.settings.listing() {
        add!(rows;
            name: parameter.name,
            setting: parameter.setting,
            unit: parameter.unit,
            category: parameter.category,
            short_desc: parameter.description,
            context: parameter.context,
            vartype: parameter.kind,
            source: parameter.source,
            enumvals: Some(parameter.choices.to_vec()).filter(|choices| !choices.is_empty()),
            boot_val: parameter.boot_value,
            reset_val: parameter.reset_value,
            pending_restart: false,
        );
    }
}

fn offset(seconds: i32) -> Datum<'static> {
    let micros = i64::from(seconds) * MICROS_PER_SECOND;
    Datum::Interval(Interval { micros, ..Interval::default() })
}

fn abbreviations(rows: &mut Rows) {
    for (name, seconds) in TimeZone::abbreviations() {
        let is_summer = name.ends_with("dt")
            || matches!(name, "brst" | "bst" | "cest" | "eest" | "mest" | "mesz");
        add!(rows; abbrev: name.to_uppercase(), utc_offset: offset(seconds), is_dst: is_summer);
    }
}

fn time_zones(rows: &mut Rows) {
    let now = freshet_executor::now();
    for zone in TimeZone::all() {
        let mut abbreviation = Vec::new();
        zone.write_abbreviation(&mut abbreviation, now);
        add!(rows;
            name: zone.name(),
            abbrev: Datum::Text(&abbreviation),
            utc_offset: offset(zone.offset_at(now)),
            is_dst: zone.is_summer_at(now),
        );
    }
}

fn progress(attempt: &Attempt, reader: Reader, snapshot: &Snapshot, rows: &mut Rows) {
    let jobs = reader.catalog.local_objects().filter(|o| o.is_job());
    for job in jobs.filter(|job| reader.catalog.owns(reader.user, job)) {
        let Some(progress) = attempt.engine.job(snapshot, job) else { continue };
        let done = progress.rows_done;
        let text = match progress.rows_total.filter(|&total| total > 0) {
            Some(total) => {
                let percent = 100.0 * done.min(total) as f64 / total as f64;
                format!("{percent:.2}% ({done}/{total})")
            }
            None => format!("{done} rows"),
        };
        add!(rows; ddl_id: job.id, ddl_statement: &job.definition, progress: text);
    }
}
