//! The last operator of a view: stores its rows and tells subscribers what changed.
//!
//! The plan proves that a key has at most one row, so an insertion or a deletion reads nothing. An
//! update keeps the row's [`Stamp`], which is read once and then cached.

use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Result};
use hashbrown::HashMap;

use super::{Context, Operator, Setup};
use crate::state::bag;
use crate::state::cache::{Cache, Entry};
use crate::state::layout::{self, OrSqlError, Stamp};

/// Gives each epoch's net changes: the retractions, then the insertions in order of arrival.
pub struct Materializer {
    space: Space,
    key: Vec<usize>,
    changes: Batch,
    /// The stamps of rows that have been updated; `None` once a row is deleted.
    stamps: Cache<Option<Stamp>>,
}

impl Entry for Option<Stamp> {
    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Materializer {
    pub fn new(space: Space, key: Vec<usize>, setup: &Setup) -> Materializer {
        // Rows that were only ever inserted are not cached, so a miss says nothing of storage.
        Materializer { space, key, changes: Batch::new(), stamps: Cache::new(&setup.budget, false) }
    }

    fn stored_stamp(&mut self, key: &[u8], context: &Context) -> Result<Option<Stamp>> {
        let slot = self.stamps.open(key, None, || {
            let mut stored = Vec::new();
            let exists = context.before.get(self.space, key, &mut stored).or_sql_error()?;
            Ok(exists.then(|| layout::split_row(&stored).0))
        })?;
        Ok(self.stamps[slot])
    }
}

impl Operator for Materializer {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        self.changes.append(input);
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let changes = std::mem::take(&mut self.changes);
        let (mut rows, mut keys, mut key) =
            (Vec::with_capacity(changes.len()), Batch::new(), vec![]);
        bag::net(changes.iter(), |row, weight| {
            layout::row_key(&mut key, row, &self.key);
            keys.push(&key, weight);
            rows.push((row, weight));
        });
        let insertions = rows.partition_point(|&(_, weight)| weight > 0);
        rows[insertions..].iter().for_each(|&(row, weight)| output.push(row, weight));
        // Whether each retracted key has been given a new row.
        let mut retracted: HashMap<_, _> =
            keys.iter().skip(insertions).map(|k| (k.0, false)).collect();

        let mut writes = RunBuilder::new(self.space);
        for (sequence, (&(row, weight), (key, _))) in
            (0..).zip(rows[..insertions].iter().zip(keys.iter()))
        {
            let mut stamp = Stamp { epoch: context.epoch(), sequence };
            if let Some(is_updated) = retracted.get_mut(key) {
                *is_updated = true;
                stamp = self.stored_stamp(key, context)?.unwrap_or(stamp);
            }
            writes.put_with(key, |out| layout::put_row(out, stamp, row));
            output.push(row, weight);
        }
        for (key, _) in retracted.into_iter().filter(|(_, is_updated)| !is_updated) {
            writes.delete(key);
            let slot = self.stamps.open(key, None, || Ok(None))?;
            self.stamps[slot] = None;
        }
        context.save(writes);
        self.stamps.finish(|_, stamp| Ok(stamp.is_some()))
    }

    fn held_bytes(&self) -> usize {
        self.changes.size_bytes()
    }
}
