//! Reading: one immutable version of every space.
//!
//! A version is the active layer, over the layer being folded, over the table files. Every change
//! up to its epoch is in exactly one of the three.

use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::floor::{self, Floors};
use crate::layer::{Layer, Overlay};
use crate::merge::{Merge, Source};
use crate::run::{Entry, Kind};
use crate::table::{Probe, Table, TableEntry, Tables};
use crate::{Epoch, Error, Result, Run, Space};

/// Every space as of one epoch. Cheap to clone, and unaffected by later commits, folds and drops.
///
/// It keeps alive the memory and the files that it reads, so do not hold one while idle.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub(crate) epoch: Epoch,
    pub(crate) active: Arc<Layer>,
    pub(crate) frozen: Option<Arc<Layer>>,
    pub(crate) tables: Arc<Tables>,
    pub(crate) floors: Arc<Floors>,
}

/// One of the entries that make up a value.
enum Piece<'a> {
    Run(Entry<'a>),
    Table(TableEntry),
}

impl Piece<'_> {
    fn entry(&self) -> Entry<'_> {
        match self {
            Piece::Run(entry) => *entry,
            Piece::Table(entry) => entry.entry(),
        }
    }
}

impl Snapshot {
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
        let mut snapshot = self.clone();
        for run in runs.iter().filter(|run| !run.is_empty()) {
            Arc::make_mut(&mut snapshot.active).push(run);
        }
        snapshot
    }

    /// This version, but with `spaces` as `other` has them.
    pub fn with_spaces_of(&self, other: &Snapshot, spaces: &[Space]) -> Snapshot {
        let mut snapshot = self.clone();
        for &space in spaces {
            let (overlays, tables) = other.parts(space);
            let runs =
                overlays.into_iter().flatten().rev().flat_map(|overlay| overlay.runs.clone());
            *Arc::make_mut(&mut snapshot.active).overlay_mut(space) = Overlay {
                dropped: false,
                floor: other.floor(space).cloned(),
                runs: runs.collect(),
            };
            if let Some(frozen) = &mut snapshot.frozen {
                *Arc::make_mut(frozen).overlay_mut(space) = Overlay::default();
            }
            Arc::make_mut(&mut snapshot.tables).insert(space, tables.to_vec());
            if snapshot.floors.contains_key(&space) {
                Arc::make_mut(&mut snapshot.floors).remove(&space);
            }
        }
        snapshot
    }

    /// Adds the value of `key` to the end of `out`, and says whether the key is present.
    ///
    /// In an appendable space, the value is the last put followed by all later appends.
    pub fn get(&self, space: Space, key: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        let mut pieces = SmallVec::new();
        self.collect_pieces(space, key, &mut pieces)?;
        for piece in pieces.iter().rev() {
            out.extend_from_slice(piece.entry().value);
        }
        Ok(pieces.first().is_some_and(|newest| newest.entry().kind != Kind::Delete))
    }

    /// The keys from `from` onwards, ascending. Files are read only as the cursor advances.
    pub fn scan(&self, space: Space, from: Bound<&[u8]>) -> Cursor {
        let (overlays, tables) = self.parts(space);
        let from = floor::start(from, self.floor_under(space, overlays).map(|floor| &**floor));
        let runs = overlays.into_iter().flatten().flat_map(|overlay| overlay.sources(from));
        let tables = tables.iter().rev().map(|table| Source::Table(table.cursor(from)));
        Cursor { merge: Merge::new(runs.chain(tables).collect(), true), failure: None }
    }

    /// The size of a space's files and of its changes that are not yet in them.
    pub fn bytes(&self, space: Space) -> u64 {
        let (overlays, tables) = self.parts(space);
        let runs = overlays.into_iter().flatten().flat_map(|overlay| &overlay.runs);
        runs.map(|run| run.bytes() as u64).chain(tables.iter().map(|t| t.record.bytes)).sum()
    }

    /// Finds the key's entries, newest first, back to the last put or delete.
    fn collect_pieces<'a>(
        &'a self,
        space: Space,
        key: &[u8],
        pieces: &mut SmallVec<[Piece<'a>; 16]>,
    ) -> Result<()> {
        let (overlays, tables) = self.parts(space);
        if self.floor_under(space, overlays).is_some_and(|floor| key < &**floor) {
            return Ok(());
        }
        let runs = overlays.into_iter().flatten().flat_map(|overlay| overlay.runs.iter().rev());
        for entry in runs.filter_map(|run| run.get(key)) {
            pieces.push(Piece::Run(entry));
            if entry.kind != Kind::Append {
                return Ok(());
            }
        }
        if tables.is_empty() {
            return Ok(());
        }
        let probe = Probe::new(key);
        for table in tables.iter().rev() {
            let Some(found) = table.get(&probe)? else { continue };
            let kind = found.entry().kind;
            pieces.push(Piece::Table(found));
            if kind != Kind::Append {
                break;
            }
        }
        Ok(())
    }

    /// The key below which the space holds nothing.
    pub(crate) fn floor(&self, space: Space) -> Option<&Arc<[u8]>> {
        self.floor_under(space, self.parts(space).0)
    }

    fn floor_under<'a>(
        &'a self,
        space: Space,
        overlays: [Option<&'a Overlay>; 2],
    ) -> Option<&'a Arc<[u8]>> {
        let raised = overlays.into_iter().flatten().filter_map(|overlay| overlay.floor.as_ref());
        raised.chain(self.floors.get(&space)).max()
    }

    /// What no drop hides of a space: its overlays, newest first, and its tables, oldest first.
    fn parts(&self, space: Space) -> ([Option<&Overlay>; 2], &[Arc<Table>]) {
        let active = self.active.get(space);
        if active.is_some_and(|overlay| overlay.dropped) {
            return ([active, None], &[]);
        }
        let frozen = self.frozen.as_ref().and_then(|layer| layer.get(space));
        if frozen.is_some_and(|overlay| overlay.dropped) {
            return ([active, frozen], &[]);
        }
        ([active, frozen], self.tables.get(&space).map_or(&[], Vec::as_slice))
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
    /// Repeated for ever, because going on would silently skip the keys that could not be read.
    failure: Option<Error>,
}

impl Cursor {
    /// The next key and its value, or `None` at the end.
    pub fn advance(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let entry = self.merge.advance().inspect_err(|error| self.failure = Some(error.clone()))?;
        Ok(entry.map(|entry| (entry.key, entry.value)))
    }
}
