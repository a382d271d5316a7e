//! Runs a request's statements in a session of their own, each committed as psql would.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use freshet_database::{Outcome, Rows, Session, Statement, Status};
use freshet_types::text::{self, Style};
use freshet_types::{Datum, Result, error, row};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Refusal, Site, read_json, report};

pub const MAX_REQUEST_BYTES: usize = 1 << 20;
const MAX_STATEMENTS: usize = 1000;
/// A longer value is cut, and ends with an ellipsis.
const MAX_VALUE_BYTES: usize = 64 << 10;
/// For all the rows of one answer.
const MAX_ANSWER_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
struct Request {
    database: String,
    sql: String,
    /// The most rows that are wanted of each statement.
    limit: Option<usize>,
    /// Whether the page sends this by itself, again and again. It then cannot write, and does not
    /// count in the latencies.
    #[serde(default)]
    watch: bool,
}

#[derive(Default, Serialize)]
struct Answer {
    /// One for each statement that succeeded.
    results: Vec<Table>,
    notices: Vec<String>,
    error: Option<Value>,
    /// Where the last statement that was tried starts, in characters counted from 1.
    reached: Option<usize>,
    seconds: f64,
}

/// A statement's result, as PostgreSQL would print it.
#[derive(Default, Serialize)]
pub struct Table {
    tag: String,
    /// None for a statement that returns no rows.
    columns: Option<Vec<Column>>,
    pub rows: Vec<Vec<Option<String>>>,
    /// Whether there were more rows than these.
    truncated: bool,
}

#[derive(Serialize)]
struct Column {
    name: String,
    r#type: String,
}

/// How much more may be read.
pub struct Allowance {
    rows_each: usize,
    bytes: usize,
}

impl Allowance {
    /// For a query whose size the catalog bounds.
    pub const ALL: Allowance = Allowance { rows_each: usize::MAX, bytes: usize::MAX };
}

pub(super) async fn answer(
    State(site): State<Arc<Site>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let (service, pass) = (site.require_service()?, site.logins.find(&headers)?);
    let request: Request = read_json(body, MAX_REQUEST_BYTES).await?;
    let answered = site.for_statements.run(move |caller| {
        let mut session = service.database().session_with(&pass, &request.database)?;
        caller.follow(&session);
        if request.watch {
            session.stop_timing();
            session.set("default_transaction_read_only", "on")?;
        }
        let (started, mut answer) = (Instant::now(), Answer::default());
        answer.error = run_all(&mut session, &request, &mut answer).err().map(|it| report(&it));
        answer.seconds = started.elapsed().as_secs_f64();
        Ok(Json(answer).into_response())
    });
    Ok(answered.await?)
}

fn run_all(session: &mut Session, request: &Request, answer: &mut Answer) -> Result<()> {
    let statements = freshet_database::parse(&request.sql)?;
    if statements.len() > MAX_STATEMENTS {
        return Err(error!(ProgramLimitExceeded, "too many statements")
            .with_detail(format!("The console runs at most {MAX_STATEMENTS} at a time."))
            .with_hint("Run a longer script with psql."));
    }
    let mut allowance =
        Allowance { rows_each: request.limit.unwrap_or(usize::MAX), bytes: MAX_ANSWER_BYTES };
    for statement in &statements {
        answer.reached = Some(statement.position());
        let result = run(session, statement, &mut allowance);
        answer.notices.extend(session.take_notices());
        answer.notices.extend(session.take_warnings().iter().map(|it| format!("{it:#}")));
        answer.results.push(result?);
    }
    if session.status() != Status::Idle {
        answer.reached = None;
        return Err(error!(ActiveSqlTransaction, "the transaction was left open, and rolled back")
            .with_detail("Each run has a session of its own.")
            .with_hint("Run everything from BEGIN to COMMIT at once."));
    }
    Ok(())
}

/// Runs one statement, and reads as much of its result as is allowed.
pub fn run(
    session: &mut Session,
    statement: &Statement,
    allowance: &mut Allowance,
) -> Result<Table> {
    // A cancel is for the whole request, even if it comes between two statements.
    session.cancel_handle().check_requested()?;
    let table = match session.run(statement, &mut ())? {
        Outcome::Done(tag) => Table { tag, ..Table::default() },
        Outcome::Rows(rows) => {
            read(rows, &session.style(), allowance).inspect_err(|_| session.fail())?
        }
    };
    session.sync()?;
    Ok(table)
}

fn read(mut rows: Rows, style: &Style, allowance: &mut Allowance) -> Result<Table> {
    let (mut table, width) = (Table::default(), rows.fields().len());
    'reading: while let Some(batch) = rows.next_batch()? {
        for (row, _) in batch.iter() {
            if table.rows.len() == allowance.rows_each || allowance.bytes == 0 {
                table.truncated = true;
                break 'reading;
            }
            let values = row::datums(row).take(width).map(|datum| show(datum, style));
            let values: Vec<_> = values.collect::<Result<_>>()?;
            let text_bytes: usize = values.iter().flatten().map(String::len).sum();
            let bytes = text_bytes + (1 + width) * size_of::<String>();
            allowance.bytes = allowance.bytes.saturating_sub(bytes);
            table.rows.push(values);
        }
    }
    let columns = rows.fields().iter();
    let columns =
        columns.map(|it| Column { name: it.name.clone(), r#type: it.data_type.to_string() });
    Ok(Table { tag: rows.tag(table.rows.len() as u64), columns: Some(columns.collect()), ..table })
}

fn show(datum: Datum<'_>, style: &Style) -> Result<Option<String>> {
    if datum.is_null() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    text::try_write(&mut bytes, datum, style)?;
    let text = String::from_utf8_lossy(&bytes);
    let (kept, rest) = text.split_at(text.floor_char_boundary(MAX_VALUE_BYTES));
    Ok(Some([kept, if rest.is_empty() { "" } else { "…" }].concat()))
}
