//! Reading: a version of every space that a caller holds, and scans over it.
//!
//! What a snapshot holds never changes. Where it lies may: see [`crate::spill`].

use std::collections::BTreeSet;
use std::fmt;
use std::ops::{Bound, Range};
use std::sync::{Arc, Weak};

use crate::merge::Merge;
use crate::spill::{Held, Readers};
use crate::table::value_bytes;
use crate::version::Version;
use crate::{Epoch, Error, Result, Run, Space, Value};

/// After this many keys a cursor looks whether its snapshot has been spilled.
const KEYS_BETWEEN_LOOKS: u32 = 256;

/// Every space as of one epoch. Cheap to clone, and unaffected by later commits, folds and drops.
///
/// It keeps alive the files that it reads, so do not hold one while idle.
#[derive(Clone, Default)]
pub struct Snapshot {
    epoch: Epoch,
    held: Arc<Held>,
}

impl Snapshot {
    pub(crate) fn new(version: Version, readers: Weak<Readers>) -> Snapshot {
        Snapshot { epoch: version.epoch, held: Held::new(version, readers) }
    }

    /// A version at epoch 0 that holds nothing and has no disk behind it.
    pub fn empty() -> Snapshot {
        Snapshot::default()
    }

    /// The last epoch whose changes this version holds.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// This version with `runs` applied in order, in memory only. The epoch stays the same.
    ///
    /// Nothing is merged, so reads of a space slow down with each run added to it.
    pub fn with(&self, runs: &[Run]) -> Snapshot {
        if runs.iter().all(Run::is_empty) {
            return self.clone();
        }
        let mut version = self.held.version.read().clone();
        for run in runs.iter().filter(|run| !run.is_empty()) {
            Arc::make_mut(&mut version.active).push(run);
        }
        Snapshot::new(version, self.held.readers.clone())
    }

    /// This version, but with `spaces` as `other` has them.
    pub fn with_spaces_of(&self, other: &Snapshot, spaces: &[Space]) -> Snapshot {
        let mut version = self.held.version.read().clone();
        let other = other.held.version.read().clone();
        for &space in spaces {
            let stack = other.stack(space);
            let runs = stack.runs().rev().cloned().collect();
            version.replace(space, stack.floor.cloned(), runs, stack.tables.to_vec());
        }
        Snapshot::new(version, self.held.readers.clone())
    }

    /// Adds the value of `key` to the end of `out`, and says whether the key is present.
    ///
    /// In an appendable space, the value is the last put followed by all later appends.
    pub fn get(&self, space: Space, key: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        let Some(value) = self.value(space, key)? else { return Ok(false) };
        value.read(0..u64::MAX, out).map(|()| true)
    }

    /// As [`Snapshot::get`], but reads the long parts of the value only when they are asked for.
    pub fn value(&self, space: Space, key: &[u8]) -> Result<Option<Value>> {
        self.held.version.read().stack(space).value(key)
    }

    /// The keys from `from` onwards, ascending. Files are read only as the cursor advances.
    pub fn scan(&self, space: Space, from: Bound<&[u8]>) -> Cursor {
        let version = self.held.version.read();
        let held = if self.held.is_spilled() { Weak::new() } else { Arc::downgrade(&self.held) };
        Cursor { merge: version.stack(space).scan(from), space, held, keys: 0, failure: None }
    }

    /// Every space that has entries or a floor, ascending. Some may turn out to have no key left.
    pub fn spaces(&self) -> Vec<Space> {
        let version = self.held.version.read();
        let mut spaces = BTreeSet::new();
        spaces.extend(version.layers().flat_map(|layer| layer.iter()).map(|(space, _)| space));
        spaces.extend(version.tables.keys().chain(version.floors.keys()).copied());
        let is_live = |space: &Space| {
            let stack = version.stack(*space);
            stack.floor.is_some() || !stack.tables.is_empty() || stack.runs().next().is_some()
        };
        spaces.into_iter().filter(is_live).collect()
    }

    /// The key below which a space holds nothing, and ignores what is written, if it has one.
    pub fn floor(&self, space: Space) -> Option<Vec<u8>> {
        self.held.version.read().stack(space).floor.map(|floor| floor.to_vec())
    }

    /// The size of a space's files and of its changes that are not yet in them.
    pub fn bytes(&self, space: Space) -> u64 {
        let version = self.held.version.read();
        let stack = version.stack(space);
        stack.unfolded_bytes() + stack.tables.iter().map(|table| table.record.bytes).sum::<u64>()
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Snapshot(epoch {})", self.epoch)
    }
}

/// A scan in progress. It owns what it reads, so it may outlive its snapshot.
pub struct Cursor {
    merge: Merge,
    space: Space,
    /// Its snapshot, unless `merge` is over the spilled form of that.
    held: Weak<Held>,
    /// How many it has given since it last looked at `held`.
    keys: u32,
    /// Repeated for ever, because going on would silently skip the keys that could not be read.
    failure: Option<Error>,
}

impl Cursor {
    /// The next key and its value, or `None` at the end.
    pub fn advance(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.prepare()?;
        let entry = self.merge.advance().inspect_err(|error| self.failure = Some(error.clone()))?;
        Ok(entry.map(|entry| (entry.key, entry.value)))
    }

    /// Moves to the next key and gives the length of its value, of which it reads nothing.
    pub fn skim(&mut self) -> Result<Option<u64>> {
        self.prepare()?;
        let found =
            self.merge.next_key().inspect_err(|error| self.failure = Some(error.clone()))?;
        Ok(found.then(|| self.merge.pieces().map(|piece| value_bytes(piece.entry())).sum()))
    }

    /// The key that [`Cursor::skim`] has found.
    pub fn key(&self) -> &[u8] {
        self.merge.key()
    }

    /// Adds to the end of `out` the bytes that the value of that key has in `range`.
    pub fn read(&self, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let Range { mut start, mut end } = range;
        for piece in self.merge.pieces() {
            let bytes = value_bytes(piece.entry());
            if start < end.min(bytes) {
                piece.read_value(start..end.min(bytes), out)?;
            }
            (start, end) = (start.saturating_sub(bytes), end.saturating_sub(bytes));
        }
        Ok(())
    }

    #[inline]
    fn prepare(&mut self) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.keys += 1;
        if self.keys == KEYS_BETWEEN_LOOKS {
            self.follow_spill();
        }
        Ok(())
    }

    /// Lets go of the runs that its snapshot has let go of.
    fn follow_spill(&mut self) {
        self.keys = 0;
        if let Some(held) = self.held.upgrade().filter(|held| held.is_spilled())
            && self.merge.is_on_a_key()
        {
            let after = Bound::Excluded(self.merge.key());
            self.merge = held.version.read().stack(self.space).scan(after);
            self.held = Weak::new();
        }
    }
}
