//! What keeps statements on one table from defeating each other for ever.
//!
//! A statement that the engine has refused for a concurrent change runs again while it holds its
//! table's turn, when no other statement can get in its way. So no update is lost, and clients see
//! no conflicts. That holds only if every statement that commits rows shares the turn of each table
//! that it writes.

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
    /// For a write that is tried only once, or for the first time.
    pub fn share_all(
        &self,
        tables: impl IntoIterator<Item = ObjectId>,
        cancel: &Cancel,
    ) -> Result<Vec<RwLockReadGuard<'_, ()>>> {
        self.locks(tables).map(|lock| wait(cancel, || lock.try_read_for(POLL))).collect()
    }

    /// For a write that no other statement may defeat.
    pub fn take_all(
        &self,
        tables: impl IntoIterator<Item = ObjectId>,
        cancel: &Cancel,
    ) -> Result<Vec<RwLockWriteGuard<'_, ()>>> {
        self.locks(tables).map(|lock| wait(cancel, || lock.try_write_for(POLL))).collect()
    }

    /// In order and each once, so that two statements cannot wait for each other.
    fn locks(
        &self,
        tables: impl IntoIterator<Item = ObjectId>,
    ) -> impl Iterator<Item = &RwLock<()>> {
        let places = tables.into_iter().map(|table| table.0 as usize % self.0.len());
        BTreeSet::from_iter(places).into_iter().map(|place| &self.0[place])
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
