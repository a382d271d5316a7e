//! INSERT, UPDATE and DELETE.
//!
//! A statement computes its changes on a snapshot, and the engine refuses them if a row that they
//! replace has changed since. The statement then runs again while it holds its table's turn, when
//! no other statement can get in its way. So no update is lost, and clients see no conflicts.

use std::time::Duration;

use freshet_catalog::ObjectId;
use freshet_executor::{Cancel, Query, Snapshot, WriteSet};
use freshet_types::{Batch, Result, SqlState, error, row};
use parking_lot::RwLock;

use crate::Shared;

/// A connector takes no turns, so it can defeat a statement this many times before that fails.
const MAX_ATTEMPTS: usize = 20;
/// How often a statement that waits for its turn looks for a cancel.
const POLL: Duration = Duration::from_millis(500);
/// The most that one statement may write, all of which is held in memory.
const MAX_WRITE_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Dml {
    Insert,
    Update,
    Delete,
}

/// The tables' turns: shared by first attempts, and held alone by a repeated one. Tables share a
/// fixed number of locks, so that there is nothing to clean up when one is dropped.
#[derive(Default)]
pub struct Turns([RwLock<()>; 32]);

impl Turns {
    fn of(&self, table: ObjectId) -> &RwLock<()> {
        &self.0[table.0 as usize % self.0.len()]
    }
}

/// Runs a statement whose rows `query` computes, and returns its command tag.
pub fn run(
    shared: &Shared,
    kind: Dml,
    table: ObjectId,
    snapshot: Snapshot,
    cancel: &Cancel,
    query: impl Fn(&Snapshot) -> Result<Query>,
) -> Result<String> {
    let attempt = |snapshot: Snapshot| {
        let width = snapshot.catalog().require(table)?.relation.columns.len();
        let (write_set, count) = collect(kind, table, width, query(&snapshot)?)?;
        drop(snapshot);
        if count > 0 {
            shared.engine.write(write_set)?;
        }
        Ok(match kind {
            Dml::Insert => format!("INSERT 0 {count}"),
            Dml::Update => format!("UPDATE {count}"),
            Dml::Delete => format!("DELETE {count}"),
        })
    };
    let is_conflict = |outcome: &Result<String>| {
        outcome.as_ref().is_err_and(|error| error.state == SqlState::SerializationFailure)
    };
    let turn = shared.turns.of(table);
    let shared_turn = wait(cancel, || turn.try_read_for(POLL))?;
    let mut outcome = attempt(snapshot);
    drop(shared_turn);
    if is_conflict(&outcome) {
        let _turn = wait(cancel, || turn.try_write_for(POLL))?;
        for _ in 1..MAX_ATTEMPTS {
            outcome = attempt(shared.engine.snapshot());
            if !is_conflict(&outcome) {
                break;
            }
        }
    }
    outcome
}

fn wait<T>(cancel: &Cancel, try_lock: impl Fn() -> Option<T>) -> Result<T> {
    loop {
        cancel.check()?;
        if let Some(guard) = try_lock() {
            return Ok(guard);
        }
    }
}

/// The statement's changes, and how many rows they affect. A table's rows have `width` columns.
fn collect(
    kind: Dml,
    table: ObjectId,
    width: usize,
    mut query: Query,
) -> Result<(WriteSet, usize)> {
    let (mut deleted, mut inserted) = (Batch::new(), Batch::new());
    while let Some(rows) = query.next_batch()? {
        match kind {
            Dml::Insert => inserted.append(&rows),
            Dml::Delete => deleted.append(&rows),
            Dml::Update => rows.iter().for_each(|(both, _)| {
                let (old, new) = row::split_at(both, width);
                deleted.push(old, 1);
                inserted.push(new, 1);
            }),
        }
        if deleted.size_bytes() + inserted.size_bytes() > MAX_WRITE_BYTES {
            return Err(error!(
                ProgramLimitExceeded,
                "statement changes more than {MAX_WRITE_BYTES} bytes"
            )
            .with_hint("Split it into several statements."));
        }
    }
    let count = deleted.len().max(inserted.len());
    Ok((WriteSet { table, deleted, inserted }, count))
}
