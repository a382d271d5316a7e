//! Reads a source for one query: each partition from its oldest message to the end that it had
//! when the query first asked.
//!
//! It stores nothing and disturbs no other reader. A thread of its own does all the waiting for the
//! network, so the query can stop at any moment, and runs at most one batch ahead of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use freshet_catalog::{Included, Object, ObjectId, Relation};
use freshet_connectors::{
    Chunk, Offset, Offsets, Partition, ProblemKind, ReadError, ReadRequest, Reader, Source,
};
use freshet_expr::{Comparison, Expr, OnError};
use freshet_plan::Scan;
use freshet_types::{Batch, Datum, Error, Result, datetime, error, row};
use parking_lot::Mutex;

use super::memory::Charge;
use super::pull::Pull;
use super::{Scope, Whole};
use crate::completion::{self, Completer};
use crate::lateness::{Sieve, on_time};
use crate::operators::Context;
use crate::problems::Problem;
use crate::threads::{self, Cancel};
use crate::{connect, new_fields, panics};

/// How long either thread waits before it checks whether it should stop.
const POLL: Duration = Duration::from_millis(50);
/// How much is fetched ahead of the query.
const BUFFER_BYTES: usize = 2 << 20;
/// How long a scan may stand still while its connection is in trouble, and for no known cause.
const TROUBLE_PATIENCE: Duration = Duration::from_secs(3);
const SILENCE_PATIENCE: Duration = Duration::from_secs(60);
/// How many notices may wait for the client.
const MAX_NOTICES: usize = 16;

type Bounds = BTreeMap<Partition, Range<Offset>>;

/// Where queries leave what their client should hear of, once they have read their rows.
#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<Vec<String>>>);

impl Notices {
    /// Those left since the last call.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    fn add(&self, notice: String) {
        self.add_within(MAX_NOTICES, notice);
    }

    /// Leaves room for those that say what was lost.
    fn add_minor(&self, notice: String) {
        self.add_within(MAX_NOTICES / 2, notice);
    }

    fn add_within(&self, most: usize, notice: String) {
        let mut all = self.0.lock();
        if all.len() < most && !all.contains(&notice) {
            all.push(notice);
        }
    }
}

/// What the scans of one query share.
#[derive(Default)]
pub struct Sources {
    pub notices: OnceLock<Notices>,
    /// So that all scans of a source see the same messages.
    bounds: Arc<Mutex<BTreeMap<ObjectId, Bounds>>>,
}

/// The query's end of a scan.
pub struct SourceScan {
    whole: Arc<Whole>,
    object: Arc<Object>,
    /// Until rows are first asked for.
    task: Option<Task>,
    /// Until they end.
    chunks: Option<Receiver<Result<Chunk>>>,
    stop: Cancel,
    charge: Charge,
    skipped: Losses,
    nulls: Losses,
}

/// The problems of one kind: how many, and the first.
#[derive(Default)]
struct Losses {
    count: u64,
    first: String,
}

impl SourceScan {
    /// `filter` is the condition above the scan, which still tests every row.
    pub fn new(
        scan: &Scan,
        filter: Option<&Expr>,
        object: &Arc<Object>,
        scope: &Scope,
    ) -> Result<SourceScan> {
        let (mut used, stop) = (scan.used.clone(), Cancel::default());
        used.resize(object.relation.columns.len(), false);
        completion::use_event_time(&object.relation, &mut used);
        let task = Task {
            object: Arc::clone(object),
            source: connect::source(object)?.expect("a source has a connector"),
            read: scope.whole.snapshot.progress(object.id).offsets.clone(),
            used,
            width: scan.fields.len(),
            since_ms: filter.and_then(|filter| earliest_time_ms(filter, &object.relation)),
            bounds: Arc::clone(&scope.whole.sources.bounds),
            stop: stop.clone(),
        };
        Ok(SourceScan {
            whole: Arc::clone(&scope.whole),
            object: Arc::clone(object),
            task: Some(task),
            chunks: None,
            stop,
            charge: scope.charge(),
            skipped: Losses::default(),
            nulls: Losses::default(),
        })
    }

    fn note_problems(&mut self, chunk: &Chunk) {
        if let Some(notices) = self.whole.sources.notices.get() {
            let described =
                chunk.new_fields.iter().map(|it| new_fields::describe(&self.object, it));
            described.for_each(|notice| notices.add_minor(notice));
        }
        for problem in &chunk.problems {
            let losses = match problem.kind {
                ProblemKind::Message => &mut self.skipped,
                ProblemKind::Field => &mut self.nulls,
            };
            if losses.count == 0 {
                let location = Problem::message_location(chunk.partition, problem.offset);
                losses.first = format!("{location}: {}", problem.message);
            }
            losses.count += 1;
        }
    }
}

impl Pull for SourceScan {
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>> {
        context.cancel.check()?;
        if let Some(task) = self.task.take() {
            self.charge.set(BUFFER_BYTES)?;
            let (sender, receiver) = mpsc::sync_channel(0);
            threads::spawn(format!("scan-{}", self.object.id.0), move || task.run(&sender))?;
            self.chunks = Some(receiver);
        }
        while let Some(chunks) = &self.chunks {
            match chunks.recv_timeout(POLL) {
                Ok(chunk) => {
                    let chunk = chunk.map_err(|error| error.context(&self.object))?;
                    self.note_problems(&chunk);
                    return Ok(Some(chunk.rows));
                }
                Err(RecvTimeoutError::Timeout) => context.cancel.check()?,
                Err(RecvTimeoutError::Disconnected) => self.chunks = None,
            }
        }
        self.charge.set(0).map(|()| None)
    }
}

impl Drop for SourceScan {
    fn drop(&mut self) {
        self.stop.cancel();
        let Some(notices) = self.whole.sources.notices.get() else { return };
        let (skipped, nulls) = (&self.skipped, &self.nulls);
        for (losses, noun, fate) in
            [(skipped, "message", "skipped"), (nulls, "value", "read as NULL")]
        {
            let (object, Losses { count, first }) = (&self.object, losses);
            match count {
                0 => {}
                1 => notices.add(format!("1 {noun} of {object} was {fate}, at {first}")),
                _ => notices
                    .add(format!("{count} {noun}s of {object} were {fate}, first at {first}")),
            }
        }
    }
}

/// The thread's end of a scan.
struct Task {
    object: Arc<Object>,
    source: Arc<dyn Source>,
    /// Where the source's shared reader is.
    read: Offsets,
    used: Vec<bool>,
    /// How many columns the plan knows of.
    width: usize,
    /// The query wants no message that is older than this.
    since_ms: Option<i64>,
    bounds: Arc<Mutex<BTreeMap<ObjectId, Bounds>>>,
    stop: Cancel,
}

impl Task {
    fn run(self, chunks: &SyncSender<Result<Chunk>>) {
        if let Err(error) = panics::contain(|| self.read(chunks)) {
            // A query that has ended does not care.
            let _ = chunks.send(Err(error));
        }
    }

    fn read(&self, chunks: &SyncSender<Result<Chunk>>) -> Result<()> {
        let (mut unread, relation) = (self.ranges()?, &self.object.relation);
        if unread.is_empty() {
            return Ok(());
        }
        let mut reader = self.source.open(ReadRequest {
            from: unread.iter().map(|(&partition, range)| (partition, range.start)).collect(),
            used: completion::used_fields(relation, &self.used),
            group: self.source.consumer_group("query"),
            buffer_bytes: BUFFER_BYTES,
            ..ReadRequest::default()
        })?;
        let mut completer = Completer::for_messages(relation, &self.used, crate::now());
        let (mut sieve, mut marks) = (Sieve::of(relation), BTreeMap::new());
        let mut moved = Instant::now();
        while !unread.is_empty() && !self.stop.is_cancelled() {
            for mut chunk in reader.poll(POLL).map_err(explain)? {
                let Some(&Range { end, .. }) = unread.get(&chunk.partition) else { continue };
                chunk.truncate(end);
                if chunk.next_offset == end {
                    unread.remove(&chunk.partition);
                }
                completer.iter_mut().try_for_each(|completer| completer.complete(&mut chunk))?;
                if let Some(sieve) = &mut sieve {
                    let mark = marks.entry(chunk.partition).or_default();
                    skip_late(sieve, mark, &mut chunk)?;
                }
                if self.width < completion::chunk_width(relation) {
                    chunk.rows = first_columns(&chunk.rows, self.width);
                }
                if chunks.send(Ok(chunk)).is_err() {
                    return Ok(());
                }
                moved = Instant::now();
            }
            check_progress(&*reader, moved.elapsed())?;
        }
        Ok(())
    }

    /// What there is to read in each partition that has any.
    fn ranges(&self) -> Result<Bounds> {
        let known = self.bounds.lock().get(&self.object.id).cloned();
        let bounds = known.map_or_else(|| self.source.bounds_to_await(&self.read), Ok)?;
        let mut ranges = self.bounds.lock().entry(self.object.id).or_insert(bounds).clone();
        if let Some(since_ms) = self.since_ms {
            let starts = self.source.offsets_at(since_ms)?;
            for (partition, range) in &mut ranges {
                range.start = starts.get(partition).map_or(range.end, |&at| at.max(range.start));
            }
        }
        ranges.retain(|_, range| !range.is_empty());
        Ok(ranges)
    }
}

/// Drops the rows that a view would drop.
fn skip_late(sieve: &mut Sieve, mark: &mut Option<i64>, chunk: &mut Chunk) -> Result<()> {
    let late = sieve.test_messages(&chunk.rows, None, mark)?;
    for row in &late {
        chunk.problems.push(freshet_connectors::Problem {
            offset: chunk.offset_of(row.index),
            kind: ProblemKind::Message,
            column: None,
            message: sieve.explain(row),
            payload: String::new(),
        });
    }
    if !late.is_empty() {
        chunk.rows = on_time(&chunk.rows, &late);
    }
    Ok(())
}

fn explain(failure: ReadError) -> Error {
    match failure {
        ReadError::Retry(error) => error,
        ReadError::Fatal(error) => error.with_hint("Run the query again."),
    }
}

/// A reader would wait for its connection for ever, but a query must not.
fn check_progress(reader: &dyn Reader, standstill: Duration) -> Result<()> {
    match reader.trouble() {
        Some(cause) if standstill >= TROUBLE_PATIENCE => Err(cause),
        None if standstill >= SILENCE_PATIENCE => {
            let seconds = SILENCE_PATIENCE.as_secs();
            Err(error!(ConnectionFailure, "no message has arrived for {seconds} seconds"))
        }
        _ => Ok(()),
    }
}

fn first_columns(rows: &Batch, width: usize) -> Batch {
    let mut narrowed = Batch::with_capacity(rows.len(), rows.size_bytes());
    rows.iter().for_each(|(row, weight)| narrowed.push(row::split_at(row, width).0, weight));
    narrowed
}

/// The time before which `filter` passes no message, in milliseconds since 1970.
///
/// An upper limit would be of no use: producers set the times, so a later message may be older.
fn earliest_time_ms(filter: &Expr, relation: &Relation) -> Option<i64> {
    let is_time = |value: &Expr| {
        let column = value.as_column().and_then(|position| relation.columns.get(position));
        column.is_some_and(|column| column.included == Some(Included::Timestamp))
    };
    let limit = |test: &Expr| {
        let limit = match (test.as_equality(), test.as_comparison()) {
            (Some((a, b)), _) if is_time(a) => b,
            (Some((a, b)), _) if is_time(b) => a,
            (_, Some((a, Comparison::Greater | Comparison::GreaterOrEqual, b))) if is_time(a) => b,
            (_, Some((a, Comparison::Less | Comparison::LessOrEqual, b))) if is_time(b) => a,
            _ => return None,
        };
        if !limit.columns().is_empty() || !limit.is_immutable() {
            return None;
        }
        // A limit that fails is left for the filter to report.
        let mut value = Vec::new();
        freshet_expr::evaluate(std::slice::from_ref(limit), &mut value, &mut OnError::Raise)
            .ok()?;
        match row::datum(&value, 0) {
            Datum::Timestamptz(time) if !datetime::is_infinite(time) => {
                Some(time.div_euclid(1000) - datetime::UNIX_EPOCH_MICROS / 1000)
            }
            _ => None,
        }
    };
    // Kafka gives other meanings to times before 1970.
    filter.clone().into_conjuncts().iter().filter_map(limit).max().filter(|&time_ms| time_ms > 0)
}
