//! Moves the entries of one node's store to where a cluster of another size has them.
//!
//! A step takes entries out of this store and puts them in parcels for the others. If all nodes
//! commit a step together, each entry is always in exactly one store, and a move can start over.

use std::collections::BTreeMap;
use std::ops::Bound;

use freshet_storage::{Changes, RunBuilder, Snapshot as Version, Space};
use freshet_types::{Result, error};

use super::Placement;
use crate::state::layout::{self, OrSqlError};

/// A parcel is records: these flags, the id of a space, and a key and a value after their lengths.
const IS_APPENDABLE: u8 = 1;
const IS_FLOOR: u8 = 2;

/// A walk through one node's store.
pub struct Mover {
    placement: Placement,
    /// The last entry that it has looked at.
    last: Option<(Space, Vec<u8>)>,
}

/// One node's part of one commit.
pub struct Step {
    /// Deletes what the parcels hold.
    pub changes: Changes,
    /// What each node must [`receive`]. One for which there is nothing has an empty parcel.
    pub parcels: Vec<Vec<u8>>,
    /// Whether the walk has reached the end.
    pub is_done: bool,
}

impl Mover {
    /// Starts at the beginning.
    pub fn new(placement: Placement) -> Mover {
        Mover { placement, last: None }
    }

    /// Goes through about `budget_bytes` more of the store of `node`, for a cluster that is to have
    /// `nodes`. That may be too few to include this one. Nothing but moves may change the store
    /// between steps, and a mover whose step was not committed is of no more use.
    pub fn step(
        &mut self,
        version: &Version,
        node: usize,
        nodes: usize,
        budget_bytes: usize,
    ) -> Result<Step> {
        let parcels = vec![Vec::new(); nodes];
        let (mut step, mut bytes) =
            (Step { changes: Changes::default(), parcels, is_done: true }, 0);
        for space in version.spaces() {
            let from = match &self.last {
                // A follower's counters say which cluster it is in, and are its own.
                _ if space == layout::COUNTERS => continue,
                _ if node == 0 && !self.placement.spreads(space) => continue,
                Some((reached, _)) if space < *reached => continue,
                Some((reached, key)) if space == *reached => Bound::Excluded(&key[..]),
                _ => {
                    step.send_floor(version, space, node);
                    Bound::Unbounded
                }
            };
            let (mut entries, mut writes) = (version.scan(space, from), RunBuilder::new(space));
            while step.is_done
                && let Some((key, value)) = entries.advance().or_sql_error()?
            {
                let mut stays = false;
                self.placement.divide(space, key, value, nodes, |to, part_key, part| match to {
                    _ if to != node => pack(&mut step.parcels[to], 0, space, part_key, part),
                    _ if part_key == key => stays = true,
                    _ => writes.put(part_key, part),
                })?;
                if !stays {
                    writes.delete(key);
                }
                bytes += key.len() + value.len();
                if bytes >= budget_bytes {
                    (self.last, step.is_done) = (Some((space, key.to_vec())), false);
                }
            }
            step.changes.add(writes.finish());
            if !step.is_done {
                return Ok(step);
            }
        }
        // The other nodes may have steps left, in which this one has nothing to do.
        self.last = Some((Space::appendable(u64::MAX), Vec::new()));
        Ok(step)
    }
}

impl Step {
    /// The nodes that have entries of a space raise its floor alike, so none hides one of another's.
    fn send_floor(&mut self, version: &Version, space: Space, node: usize) {
        let Some(floor) = version.floor(space) else { return };
        for (_, parcel) in self.parcels.iter_mut().enumerate().filter(|(to, _)| *to != node) {
            pack(parcel, IS_FLOOR, space, &floor, &[]);
        }
    }
}

fn pack(parcel: &mut Vec<u8>, flags: u8, space: Space, key: &[u8], value: &[u8]) {
    parcel.push(flags | if space.is_appendable() { IS_APPENDABLE } else { 0 });
    parcel.extend_from_slice(&space.id().to_le_bytes());
    for bytes in [key, value] {
        parcel.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        parcel.extend_from_slice(bytes);
    }
}

/// The changes that store what a parcel of a [`Step`] holds.
pub fn receive(mut parcel: &[u8]) -> Result<Changes> {
    let mut spaces: BTreeMap<Space, RunBuilder> = BTreeMap::new();
    while !parcel.is_empty() {
        unpack(&mut parcel, &mut spaces)
            .ok_or_else(|| error!(DataCorrupted, "entries from another node are cut short"))?;
    }
    let mut changes = Changes::default();
    spaces.into_values().for_each(|writes| changes.add(writes.finish()));
    Ok(changes)
}

/// Takes the first record off a parcel, and adds it to the writes of its space.
fn unpack(parcel: &mut &[u8], spaces: &mut BTreeMap<Space, RunBuilder>) -> Option<()> {
    let flags = *parcel.split_off_first()?;
    let id = u64::from_le_bytes(parcel.split_off(..8)?.try_into().ok()?);
    let (key, value) = (take_bytes(parcel)?, take_bytes(parcel)?);
    let space = if flags & IS_APPENDABLE == 0 { Space::plain(id) } else { Space::appendable(id) };
    let writes = spaces.entry(space).or_insert_with(|| RunBuilder::new(space));
    match flags & IS_FLOOR {
        0 => writes.put(key, value),
        _ => writes.raise_floor(key),
    }
    Some(())
}

fn take_bytes<'p>(parcel: &mut &'p [u8]) -> Option<&'p [u8]> {
    let length = u32::from_le_bytes(parcel.split_off(..4)?.try_into().ok()?);
    parcel.split_off(..length as usize)
}
