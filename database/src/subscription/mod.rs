//! A relation's changes on their way to a client, by a subscription's cursor or by COPY.
//!
//! A [`Feed`] belongs to no transaction: it gives what has been committed, and a rollback takes
//! nothing back. It holds one batch of rows, and a snapshot only until it has given the existing ones.

mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, Object, ObjectId, Privilege};
use freshet_executor::{Cancel, ChangeReader, Engine, Operation, Query, Snapshot};
use freshet_sql::subscription::{Start, existing_rows};
use freshet_types::{Batch, Datum, Error, Result, error, row};

pub use self::watch::discard_leftovers;
use crate::perform::Attempt;
use crate::{Client, dml};

/// How often a statement that waits for changes looks whether its client is still there.
const CLIENT_CHECK: Duration = Duration::from_millis(500);

/// One reader's way through a subscription.
pub struct Feed {
    subscription: Arc<Object>,
    /// The table or view, with the columns that the rows have.
    from: Arc<Object>,
    user: ObjectId,
    /// The relation's rows, until they have all been read.
    existing: Option<Box<Query>>,
    changes: ChangeReader,
    /// Changes from this time on are left for the next statement, so that this one ends.
    end_ms: u64,
    /// Rows that have been read, and the first of them that has not been given.
    rows: Batch,
    next: usize,
    /// Whether the present statement has given any rows.
    has_given: bool,
    /// Whether a client may have missed rows, so that it must not go on.
    is_broken: bool,
}

impl Attempt<'_> {
    /// Starts to read a subscription at the latest commit. Also gives a warning, if there is one.
    pub fn feed(&self, id: ObjectId, start: &Start) -> Result<(Feed, Option<Error>)> {
        let snapshot = match start {
            // The rest of a replaced view's difference must not follow rows that have it already.
            Start::Full => self.engine.await_settled(&[id], self.cancel)?,
            _ => self.engine.snapshot(),
        };
        let (subscription, from) = reachable(snapshot.catalog(), id, self.login.user)?;
        subscription.check_readable()?;
        let (log, mut existing) = (snapshot.change_log(subscription), None);
        let since_ms = match start {
            Start::Full => {
                let rows = self.query(&existing_rows(from), &snapshot, &Batch::new(), true)?;
                existing = Some(Box::new(rows));
                log.end_ms()?
            }
            Start::Now => log.end_ms()?,
            Start::Begin => log.begin_ms(),
            Start::Since(plan) => {
                let time = dml::collect(self.query(plan, &snapshot, &Batch::new(), true)?)?;
                match time.iter().map(|(time, _)| row::datum(time, 0)).collect::<Vec<_>>()[..] {
                    [Datum::Int(since_ms)] => log.check_since(since_ms)?,
                    _ => {
                        return Err(error!(
                            NullValueNotAllowed,
                            "SINCE must be one time, not null"
                        ));
                    }
                }
            }
        };
        let warning = (since_ms < log.start_ms()).then(|| {
            error!(Warning, "{subscription} has no changes from before it was created")
                .with_detail(format!("That was at {}.", log.start_ms()))
        });
        let feed = Feed {
            subscription: Arc::clone(subscription),
            from: Arc::clone(from),
            user: self.login.user,
            existing,
            changes: ChangeReader::new(id, &from.relation, since_ms),
            end_ms: 0,
            rows: Batch::new(),
            next: 0,
            has_given: false,
            is_broken: false,
        };
        Ok((feed, warning))
    }
}

impl Feed {
    /// The subscription, as it last was.
    pub fn subscription(&self) -> &Object {
        &self.subscription
    }

    /// The table or view, as it was at first.
    pub fn relation(&self) -> &Object {
        &self.from
    }

    /// Whether it has yet to give some of the existing rows, or to find that there are no more.
    pub fn is_in_snapshot(&self) -> bool {
        self.existing.is_some()
    }

    /// The earliest time of which it has not given every change.
    pub fn since_ms(&self) -> u64 {
        let next = (self.next < self.rows.len()).then(|| self.rows.get(self.next).0);
        match next.and_then(|next| row::datums(next).last()) {
            Some(Datum::Int(time_ms)) => time_ms as u64,
            _ => self.changes.time_ms(),
        }
    }

    /// Starts a statement, whose rows are those that are committed once there are any, or once
    /// `timeout` has passed. If it fails, no row has been passed over.
    pub fn begin(
        &mut self,
        timeout: Duration,
        engine: &Engine,
        cancel: &Cancel,
        client: &mut dyn Client,
    ) -> Result<()> {
        let (started, mut checked_at) = (Instant::now(), Instant::now());
        self.has_given = false;
        loop {
            cancel.check()?;
            if self.look(&engine.snapshot())? || started.elapsed() >= timeout {
                return Ok(());
            }
            if checked_at.elapsed() >= CLIENT_CHECK {
                client.check_presence()?;
                checked_at = Instant::now();
            }
            engine.await_commit(&self.changes, timeout.saturating_sub(started.elapsed()));
        }
    }

    /// Up to `limit` more of the statement's rows. They end only between two commits.
    pub fn take(&mut self, limit: u64, engine: &Engine, cancel: &Cancel) -> Result<Option<Batch>> {
        if limit == 0 {
            return Ok(None);
        }
        if self.next == self.rows.len() {
            let read = cancel.check().and_then(|()| self.read(&engine.snapshot()));
            // A driver discards the rows of a statement that fails.
            read.inspect_err(|_| self.is_broken |= self.has_given)?;
        }
        let count = limit.min((self.rows.len() - self.next) as u64) as usize;
        if count == 0 {
            return Ok(None);
        }
        self.has_given = true;
        if count == self.rows.len() {
            return Ok(Some(std::mem::take(&mut self.rows)));
        }
        let mut part = Batch::new();
        (self.next..self.next + count).for_each(|at| part.push(self.rows.get(at).0, 1));
        self.next += count;
        Ok(Some(part))
    }

    /// Takes in the commits up to `snapshot`, and says whether there is a row to give.
    fn look(&mut self, snapshot: &Snapshot) -> Result<bool> {
        if self.is_broken {
            return Err(error!(InvalidCursorState, "the cursor has lost rows to a failed FETCH")
                .with_hint("Close it, and declare it again from the last time that you have."));
        }
        self.follow(snapshot.catalog())?;
        self.end_ms = snapshot.change_log(&self.subscription).end_ms()?;
        if self.next == self.rows.len() {
            self.read(snapshot)?;
        }
        // One that has failed still gives the changes that it has.
        let has_row = self.next < self.rows.len();
        if has_row { Ok(true) } else { self.subscription.check_readable().and(Ok(false)) }
    }

    /// Replaces the rows, which have all been given.
    fn read(&mut self, snapshot: &Snapshot) -> Result<()> {
        (self.rows, self.next) = (Batch::new(), 0);
        if let Some(mut existing) = self.existing.take()
            && let Some(rows) = existing.next_batch().inspect_err(|_| self.is_broken = true)?
        {
            rows.iter().for_each(|(row, _)| Operation::Insert.push(row, None, &mut self.rows));
            self.existing = Some(existing);
            return Ok(());
        }
        self.follow(snapshot.catalog())?;
        self.rows = self.changes.read(snapshot, &self.subscription, self.end_ms)?;
        Ok(())
    }

    /// Why the subscription no longer exists.
    fn gone(&self, catalog: &Catalog) -> Error {
        let gone = if self.subscription.internal { &self.from } else { &self.subscription };
        if self.subscription.internal && catalog.namesake(gone).is_some() {
            return error!(UndefinedTable, "{gone} has been replaced, and its changes end here")
                .with_detail("Only a new version that keeps its columns in place is followed.")
                .with_hint("Subscribe again.");
        }
        error!(UndefinedTable, "{gone} has been dropped")
    }

    /// Fails if DDL has taken away the subscription, a column or the right to read them.
    fn follow(&mut self, catalog: &Catalog) -> Result<()> {
        let Some(subscription) = catalog.get(self.subscription.id) else {
            return Err(self.gone(catalog));
        };
        let (_, from) = reachable(catalog, subscription.id, self.user)?;
        self.subscription = Arc::clone(subscription);
        let is_gone =
            |position: usize| from.relation.columns.get(position).is_none_or(|c| c.hidden);
        match self.from.relation.visible().find(|&(position, _)| is_gone(position)) {
            Some((_, column)) => Err(error!(
                UndefinedColumn,
                "column \"{}\" of {from} has been dropped", column.name
            )
            .with_hint("Start again, from the last time that you have.")),
            None => Ok(()),
        }
    }
}

/// A subscription that `user` may read, and its relation. As a view does, it reads that with its
/// owner's privileges.
fn reachable(
    catalog: &Catalog,
    id: ObjectId,
    user: ObjectId,
) -> Result<(&Arc<Object>, &Arc<Object>)> {
    let subscription = catalog.require(id)?;
    let from = catalog.require(subscription.subscribed().unwrap_or(id))?;
    let from = from.difference().map_or(Ok(from), |difference| catalog.require(difference.new))?;
    for (role, object) in [(subscription.owner, from), (user, subscription)] {
        if !catalog.may(role, Privilege::Select, object) {
            let (kind, name) = (object.kind_name(), &object.name);
            return Err(error!(InsufficientPrivilege, "permission denied for {kind} {name}"));
        }
    }
    Ok((subscription, from))
}
