//! The memory that queries hold, and the limit on it.
//!
//! A query that passes its limit fails, and frees what it held. Only a query that holds more than
//! an equal share fails for the sake of the total, so a large one never takes a small one with it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use freshet_types::{Error, Result, error};

/// Rows on their way between two parts are made in batches of some megabytes whatever the limit is,
/// so a query may always have this much of them.
const MIN_PASSING_BYTES: usize = 64 << 20;

/// The memory that all running queries share.
#[derive(Debug)]
pub struct QueryMemory {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
    queries: AtomicUsize,
}

impl QueryMemory {
    /// Allows queries this much in all. One query may take half of it.
    pub fn new(limit_bytes: u64) -> Arc<QueryMemory> {
        let limit_bytes = usize::try_from(limit_bytes).unwrap_or(usize::MAX);
        Arc::new(QueryMemory { limit_bytes, used_bytes: 0.into(), queries: 0.into() })
    }
}

/// What one query holds.
pub struct Account {
    memory: Arc<QueryMemory>,
    used_bytes: AtomicUsize,
    passing_bytes: AtomicUsize,
}

impl Account {
    pub fn open(memory: Arc<QueryMemory>) -> Arc<Account> {
        memory.queries.fetch_add(1, Relaxed);
        Arc::new(Account { memory, used_bytes: 0.into(), passing_bytes: 0.into() })
    }

    /// The most that the query may hold.
    pub fn limit_bytes(&self) -> usize {
        self.memory.limit_bytes / 2
    }

    /// Adds to the query's use and to the total, and gives both. Wrapping addition subtracts.
    fn add(&self, bytes: usize) -> [usize; 2] {
        [&self.used_bytes, &self.memory.used_bytes]
            .map(|used| used.fetch_add(bytes, Relaxed).wrapping_add(bytes))
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.memory.queries.fetch_sub(1, Relaxed);
    }
}

/// What one part of a query holds, until this is dropped.
pub struct Charge {
    account: Arc<Account>,
    bytes: usize,
    passing_bytes: usize,
}

impl Charge {
    pub fn new(account: &Arc<Account>) -> Charge {
        Charge { account: Arc::clone(account), bytes: 0, passing_bytes: 0 }
    }

    /// Says how much the part holds now, and fails if that growth is too much.
    pub fn set(&mut self, bytes: usize) -> Result<()> {
        let before = std::mem::replace(&mut self.bytes, bytes);
        let [own, total] = self.account.add(bytes.wrapping_sub(before));
        let QueryMemory { limit_bytes, queries, .. } = &*self.account.memory;
        let sharers = if total > *limit_bytes { queries.load(Relaxed) } else { 0 };
        let allowed = limit_bytes / sharers.max(2);
        if bytes > before && own > allowed { Err(out_of_memory(allowed)) } else { Ok(()) }
    }

    /// Says how large a batch the part is handing on, and fails if all such are too much together.
    pub fn pass(&mut self, bytes: usize) -> Result<()> {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.passing_bytes, bytes));
        let total = self.account.passing_bytes.fetch_add(change, Relaxed).wrapping_add(change);
        let allowed = self.account.limit_bytes().max(MIN_PASSING_BYTES);
        if total > allowed { Err(out_of_memory(allowed)) } else { Ok(()) }
    }

    /// As [`Charge::set`], for this much more than before.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.set(self.bytes + bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.add(self.bytes.wrapping_neg());
        self.account.passing_bytes.fetch_sub(self.passing_bytes, Relaxed);
    }
}

#[cold]
fn out_of_memory(allowed_bytes: usize) -> Error {
    error!(OutOfMemory, "query needs too much memory")
        .with_detail(format!(
            "Its joins, groups and sorts may hold {:.1} MiB.",
            allowed_bytes as f64 / f64::from(1 << 20)
        ))
        .with_hint(
            "Filter it more, give it a LIMIT, keep its result in a materialized view, or raise \
             --memory-limit.",
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_large_queries_fail_when_memory_is_short() {
        let memory = QueryMemory::new(1000);
        let mut charges = [(); 3].map(|()| Charge::new(&Account::open(Arc::clone(&memory))));
        charges[0].set(490).unwrap();
        charges[1].set(490).unwrap();
        charges[2].set(100).unwrap();
        assert!(charges[0].grow(1).is_err());
        charges[1].set(400).unwrap();
        drop(charges);
        assert_eq!(memory.used_bytes.load(Relaxed), 0);
        assert!(Charge::new(&Account::open(memory)).set(501).is_err());
    }
}
