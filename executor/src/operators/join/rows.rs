//! The rows that one side of a join holds under one key.
//!
//! Adding a row is an append that needs none of the others. So the many side of a one-to-many
//! join, which is rarely read, stays in storage and costs almost no memory.

use freshet_storage::{RunBuilder, Space};
use freshet_types::{Result, Weight, error};
use hashbrown::HashMap;

use crate::operators::Context;
use crate::state::bag;
use crate::state::layout::stored_key;

/// Rows that have never been read stay in memory up to this size.
const UNREAD_BYTES: usize = 256;
/// The most that one key may hold in memory, which must fit in one stored value.
const MAX_BYTES: usize = freshet_storage::MAX_VALUE_BYTES / 2;

/// A [`bag`] of rows. The default is known to be empty.
#[derive(Default)]
pub struct Rows {
    /// All the entries, or only this epoch's if `partial`.
    log: Vec<u8>,
    /// How much of `log` is in storage already.
    saved_bytes: usize,
    /// The summed weight of all the entries, unless `uncounted`.
    total: Weight,
    /// How many entries `log` has.
    entries: i64,
    /// Degrees by row, for a join with a residual condition. Any may be missing.
    degrees: Option<Box<HashMap<Vec<u8>, Weight>>>,
    partial: bool,
    uncounted: bool,
    /// Some entries may cancel each other.
    has_retractions: bool,
    /// `log` is no longer the stored value followed by more.
    rewritten: bool,
    /// Something has needed these rows, so they are worth their memory.
    was_read: bool,
}

impl Rows {
    /// Rows of which nothing is known yet.
    pub fn unread() -> Rows {
        Rows { partial: true, uncounted: true, ..Rows::default() }
    }

    /// The summed weight, if it is known.
    #[inline]
    pub fn total(&self) -> Option<Weight> {
        (!self.uncounted).then_some(self.total)
    }

    #[inline]
    pub fn is_known_empty(&self) -> bool {
        !self.partial && self.log.is_empty()
    }

    /// The rows. Call [`Rows::prepare_to_read`] first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Weight)> {
        debug_assert!(!self.partial);
        bag::entries(&self.log)
    }

    #[inline]
    pub fn add(&mut self, row: &[u8], weight: Weight) {
        bag::push(&mut self.log, row, weight);
        self.total += weight;
        self.entries += 1;
        self.has_retractions |= weight < 0;
    }

    /// Adds rows of which only the number is kept. Call [`Rows::load`] first.
    pub fn count(&mut self, weight: Weight) {
        debug_assert!(!self.partial);
        self.total += weight;
        self.log.clear();
        if self.total != 0 {
            bag::push(&mut self.log, &[], self.total);
        }
        (self.entries, self.rewritten) = (i64::from(self.total != 0), true);
    }

    /// Brings all the rows into memory, without the entries that cancel.
    #[inline]
    pub fn prepare_to_read(&mut self, space: Space, key: &[u8], context: &Context) -> Result<()> {
        self.load(space, key, context)?;
        self.was_read |= !self.log.is_empty();
        if self.has_retractions && self.entries != self.total.abs() {
            self.compact();
        }
        Ok(())
    }

    /// Brings all the entries into memory.
    #[inline]
    pub fn load(&mut self, space: Space, key: &[u8], context: &Context) -> Result<()> {
        if self.partial { self.load_stored(space, key, context) } else { Ok(()) }
    }

    fn load_stored(&mut self, space: Space, key: &[u8], context: &Context) -> Result<()> {
        let mut log = Vec::new();
        context.load(space, key, &mut log)?;
        self.saved_bytes = log.len();
        log.extend_from_slice(&self.log);
        (self.partial, self.uncounted) = (false, false);
        self.replace_log(log);
        Ok(())
    }

    fn compact(&mut self) {
        let log = bag::compact(&self.log).into_owned();
        self.replace_log(log);
        self.rewritten = true;
    }

    fn replace_log(&mut self, log: Vec<u8>) {
        (self.total, self.entries, self.has_retractions) = (0, 0, false);
        for (_, weight) in bag::entries(&log) {
            self.total += weight;
            self.entries += 1;
            self.has_retractions |= weight < 0;
        }
        self.log = log;
    }

    /// Writes what changed in this epoch.
    pub fn save(&mut self, key: &[u8], writes: &mut RunBuilder) -> Result<()> {
        if self.has_retractions && (self.total == 0 || bag::is_wasteful(self.entries, self.total)) {
            self.compact();
        }
        if self.log.len() > MAX_BYTES {
            return Err(error!(
                ProgramLimitExceeded,
                "rows of a join key exceed {MAX_BYTES} bytes"
            ));
        }
        match std::mem::take(&mut self.rewritten) {
            true if self.log.is_empty() => writes.delete(&stored_key(key)),
            true => writes.put(&stored_key(key), &self.log),
            false if self.log.len() == self.saved_bytes => {}
            false => writes.append(&stored_key(key), &self.log[self.saved_bytes..]),
        }
        let is_needed = self.was_read || self.has_retractions || self.log.len() <= UNREAD_BYTES;
        if self.partial || !is_needed {
            (self.log, self.entries, self.partial) = (Vec::new(), 0, true);
        }
        self.saved_bytes = self.log.len();
        Ok(())
    }

    pub fn degree(&self, row: &[u8]) -> Option<Weight> {
        self.degrees.as_ref()?.get(row).copied()
    }

    pub fn set_degree(&mut self, row: &[u8], degree: Weight) {
        *self.degrees.get_or_insert_default().entry_ref(row).or_default() = degree;
    }

    pub fn forget_degree(&mut self, row: &[u8]) {
        if let Some(degrees) = &mut self.degrees {
            degrees.remove(row);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        // The degrees' keys are copies of rows in the log.
        let degree_bytes = self.degrees.as_ref().map(|map| map.allocation_size() + self.log.len());
        self.log.capacity() + degree_bytes.unwrap_or(0)
    }
}
