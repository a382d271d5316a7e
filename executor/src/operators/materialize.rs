//! The last operator of a view: stores its rows and tells subscribers what changed.
//!
//! The plan proves that a key has at most one row, so an insertion or a deletion reads nothing. An
//! update keeps the row's [`Stamp`], which is read once and then cached.

use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Datum, Result, Weight, row};
use hashbrown::HashSet;

use super::{Context, OUTPUT_BYTES, Operator, Setup};
use crate::state::bag;
use crate::state::cache::{Cache, Entry, Lookups, SlotId};
use crate::state::layout::{self, OrSqlError, Stamp};

/// Gives each epoch's net changes: the retractions, then the insertions in order of arrival.
pub struct Materializer {
    space: Space,
    key: Vec<usize>,
    /// In pages, since one buffer would be copied each time that it doubled.
    changes: Vec<Batch>,
    /// What they take, with the copies that the end of the epoch will make of them.
    held_bytes: usize,
    /// The stamps of rows that have been updated; `None` once a row is deleted.
    stamps: Cache<Option<Stamp>>,
    /// The value that was read last.
    stored: Vec<u8>,
    /// Its changes come from a [`Sequencer`](super::sequence::Sequencer), and it gives none.
    is_sequenced: bool,
}

impl Entry for Option<Stamp> {
    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Materializer {
    pub fn new(space: Space, key: Vec<usize>, setup: &Setup) -> Materializer {
        // Rows that were only ever inserted are not cached, so a miss says nothing of storage.
        let stamps = Cache::new(&setup.budget, false);
        Materializer {
            space,
            key,
            changes: Vec::new(),
            held_bytes: 0,
            stamps,
            stored: Vec::new(),
            is_sequenced: false,
        }
    }

    /// For rows that each follow their place in the order of arrival.
    pub fn after_sequencer(space: Space, key: Vec<usize>, setup: &Setup) -> Materializer {
        let key = key.iter().map(|column| column + 1).collect();
        Materializer { is_sequenced: true, ..Materializer::new(space, key, setup) }
    }

    fn stored_stamp(
        &mut self,
        key: &[u8],
        found: Option<SlotId>,
        context: &Context,
    ) -> Result<Option<Stamp>> {
        let slot = self.stamps.open(key, found, || {
            self.stored.clear();
            let exists = context.before.get(self.space, key, &mut self.stored).or_sql_error()?;
            Ok(exists.then(|| layout::split_row(&self.stored).0))
        })?;
        Ok(self.stamps[slot])
    }

    /// The writes that apply `changes`, which are [`netted`].
    fn writes(&mut self, changes: &[(&[u8], Weight)], context: &Context) -> Result<RunBuilder> {
        let (mut retracted_keys, mut key) = (Batch::new(), Vec::new());
        for &(row, weight) in changes.iter().take_while(|&&(_, weight)| weight < 0) {
            retracted_keys.push_with(weight, |out| layout::push_row_key(out, row, &self.key));
        }
        // A key leaves this when it is given a new row.
        let mut deleted: HashSet<_> = retracted_keys.iter().map(|(key, _)| key).collect();
        let mut writes = RunBuilder::new(self.space);
        let (insertions, mut lookups) = (&changes[retracted_keys.len()..], Lookups::default());
        let mut looked_up = 0..0;
        for (index, &(mut row, _)) in insertions.iter().enumerate() {
            layout::row_key(&mut key, row, &self.key);
            let mut stamp = Stamp { epoch: context.epoch(), sequence: index as u64 };
            if self.is_sequenced
                && let Datum::Int(place) = row::take(&mut row)
            {
                stamp.sequence = place as u64;
            }
            if !deleted.is_empty() && deleted.remove(key.as_slice()) {
                if !looked_up.contains(&index) {
                    let coming = index..insertions.len();
                    looked_up = lookups.fill_with(&self.stamps, coming, |at, out| {
                        layout::push_row_key(out, insertions[at].0, &self.key);
                    });
                }
                let found = lookups.found(index - looked_up.start);
                stamp = self.stored_stamp(&key, found, context)?.unwrap_or(stamp);
            }
            writes.put_with(&key, |out| layout::put_row(out, stamp, row));
        }
        for key in deleted {
            writes.delete(key);
            if let found @ Some(_) = self.stamps.find(key) {
                let slot = self.stamps.open(key, found, || Ok(None))?;
                self.stamps[slot] = None;
            }
        }
        Ok(writes)
    }
}

/// The retractions that no insertion cancels, and then the insertions that remain, in order.
pub(super) fn netted(pages: &[Batch]) -> Vec<(&[u8], Weight)> {
    let mut rows = Vec::with_capacity(pages.iter().map(Batch::len).sum());
    bag::net(pages.iter().flat_map(Batch::iter), |row, weight| rows.push((row, weight)));
    let insertions = rows.partition_point(|&(_, weight)| weight > 0);
    rows.rotate_left(insertions);
    rows
}

impl Operator for Materializer {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        match self.changes.last_mut().filter(|page| page.size_bytes() < OUTPUT_BYTES / 8) {
            Some(page) => page.append(input),
            None => self.changes.push(input.clone()),
        }
        // Subscribers get every change, and the writes hold every insertion.
        let retractions = input.iter().filter(|&(_, weight)| weight < 0);
        let unwritten_bytes: usize = retractions.map(|(row, _)| row.len()).sum();
        let copies = 2 + usize::from(context.has_subscribers && !self.is_sequenced);
        self.held_bytes += copies * input.size_bytes() - unwritten_bytes;
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let held_bytes = std::mem::take(&mut self.held_bytes);
        let pages = std::mem::take(&mut self.changes);
        let changes = netted(&pages);
        let writes = self.writes(&changes, context)?;
        if context.has_subscribers && !self.is_sequenced {
            let bytes = changes.iter().map(|(row, _)| row.len()).sum();
            let mut netted = Batch::with_capacity(changes.len(), bytes);
            changes.into_iter().for_each(|(row, weight)| netted.push(row, weight));
            output.take_all(netted);
        } else if !self.is_sequenced {
            context.effects.flow.rows_out += changes.len() as u64;
        }
        drop(pages);
        // From here on the output is counted in its own right.
        context.charge(held_bytes, writes.bytes().min(held_bytes))?;
        context.save(writes);
        self.stored = Vec::new();
        self.stamps.finish(|_, stamp| Ok(stamp.is_some()))
    }

    fn held_bytes(&self) -> usize {
        self.held_bytes
    }
}
