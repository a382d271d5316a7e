//! What keeps statements on one table from defeating each other for ever.
//!
//! A statement that the engine has refused for a concurrent change runs again while it holds its
//! table's turn, when no other statement can get in its way. So no update is lost, and clients see
//! no conflicts.

use std::collections::BTreeSet;
use std::time::Duration;

use freshet_catalog::ObjectId;
use freshet_executor::Cancel;
use freshet_types::Result;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

/// How often a statement that waits for its turn looks for a cancel.
const POLL: Duration = Duration::from_millis(500);

/// The tables' turns. Tables share a fixed number of locks, so that there is nothing to clean up
/// when one is dropped.
#[derive(Default)]
pub struct Turns([RwLock<()>; 32]);

impl Turns {
    /// For a first attempt.
    pub fn share(&self, table: ObjectId, cancel: &Cancel) -> Result<RwLockReadGuard<'_, ()>> {
        wait(cancel, || self.of(table).try_read_for(POLL))
    }

    /// For the commit of a transaction. The locks are taken in order, each once, so that two
    /// commits cannot wait for each other.
    pub fn share_all(
        &self,
        tables: impl Iterator<Item = ObjectId>,
        cancel: &Cancel,
    ) -> Result<Vec<RwLockReadGuard<'_, ()>>> {
        let places: BTreeSet<_> = tables.map(|table| self.place(table)).collect();
        places.into_iter().map(|at| wait(cancel, || self.0[at].try_read_for(POLL))).collect()
    }

    /// For a statement's later attempts.
    pub fn take(&self, table: ObjectId, cancel: &Cancel) -> Result<RwLockWriteGuard<'_, ()>> {
        wait(cancel, || self.of(table).try_write_for(POLL))
    }

    fn of(&self, table: ObjectId) -> &RwLock<()> {
        &self.0[self.place(table)]
    }

    fn place(&self, table: ObjectId) -> usize {
        table.0 as usize % self.0.len()
    }
}

fn wait<T>(cancel: &Cancel, try_lock: impl Fn() -> Option<T>) -> Result<T> {
    loop {
        cancel.check()?;
        if let Some(guard) = try_lock() {
            return Ok(guard);
        }
    }
}
