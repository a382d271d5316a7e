//! Nets an epoch's changes by a sink's key, into at most one old and one new row for each key.
//!
//! Where the key tells the relation's rows apart, that needs no state. Otherwise the rows of each
//! key are stored, and the key stands for the one that appeared last, as in a keyed queue.

use freshet_catalog::{Object, Relation};
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Result, Weight, error, row, varint};
use hashbrown::HashMap;

use crate::operators::difference::RowShape;
use crate::operators::sink_queue::collision;
use crate::operators::{Context, Setup};
use crate::placement::Locator;
use crate::problems::show_columns;
use crate::state::bag;
use crate::state::layout::{Stamp, stored_key};

/// The most that the rows which share a key may come to. Each change to the key rewrites them.
const MAX_SHARED_BYTES: usize = 16 << 20;

/// Takes the old and the new row of a key, with their visible columns only. They differ.
type Emit<'e> = dyn FnMut(Option<&[u8]>, Option<&[u8]>) + 'e;

pub(super) struct Pairer {
    key: Vec<usize>,
    shape: RowShape,
    width: usize,
    append_only: bool,
    /// Where the rows of each key are stored, if there can be several.
    owners: Option<Space>,
    held: Batch,
}

/// A row with some key, or a change to it.
#[derive(Clone, Copy)]
struct Owner<'a> {
    row_key: &'a [u8],
    stamp: Stamp,
    row: &'a [u8],
    weight: Weight,
    is_stored: bool,
}

/// Whether `key` tells the rows of a relation apart.
pub fn is_unique(relation: &Relation, key: &[usize]) -> bool {
    relation.key.iter().all(|column| key.contains(column))
}

/// The row that a key stands for, among those that are stored for it.
pub fn winner(stored: &[u8]) -> Option<&[u8]> {
    parse_owners(stored).last().map(|owner| owner.row)
}

impl Pairer {
    pub fn new(from: &Object, key: &[usize], locator: Locator, setup: &mut Setup) -> Pairer {
        let relation = &from.relation;
        Pairer {
            key: key.to_vec(),
            shape: RowShape::of(from),
            width: relation.columns.len(),
            append_only: relation.append_only,
            owners: (!is_unique(relation, key)).then(|| setup.spaces.plain(locator)),
            held: Batch::new(),
        }
    }

    pub fn hold(&mut self, changes: &Batch) {
        self.held.append(changes);
    }

    /// The rows, and then their keys and the tables that pair them.
    pub fn held_bytes(&self) -> usize {
        2 * self.held.size_bytes()
    }

    /// Ends the epoch.
    pub fn finish(&mut self, context: &mut Context, emit: &mut Emit<'_>) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let rows = held.iter().map(|(row, weight)| (self.shape.visible(row), weight));
        match self.owners {
            Some(space) => return self.pair_shared(&held, space, context, emit),
            None if held.iter().all(|(_, weight)| weight > 0) => {
                rows.for_each(|(row, _)| emit(None, Some(row)));
            }
            None => pair_unique(&self.key, rows, emit),
        }
        Ok(())
    }

    fn pair_shared(
        &self,
        held: &Batch,
        space: Space,
        context: &mut Context,
        emit: &mut Emit<'_>,
    ) -> Result<()> {
        let keys = keys(&self.key, held.iter().map(|(row, _)| row));
        let (mut row_keys, mut row_key) = (Batch::new(), Vec::new());
        for (row, _) in held.iter() {
            self.shape.row_key(&mut row_key, row);
            row_keys.push(&row_key, 1);
        }
        let mut order = Vec::from_iter(0..held.len());
        order.sort_by_key(|&at| keys.get(at).0);
        let (mut writes, mut stored) = (RunBuilder::new(space), Vec::new());
        for group in order.chunk_by(|&a, &b| keys.get(a).0 == keys.get(b).0) {
            let key = keys.get(group[0]).0;
            stored.clear();
            context.load(space, key, &mut stored)?;
            let mut owners = parse_owners(&stored);
            let before = owners.last().map(|owner| owner.row);
            let epoch = context.epoch();
            owners.extend(group.iter().map(|&at| self.change(held, &row_keys, at, epoch)));
            let newcomers = settle(&mut owners);
            let location = || format!("key {}", show_columns(held.get(group[0]).0, &self.key));
            for _ in 0..newcomers.min(owners.len().saturating_sub(1)) {
                context.effects.problems.push(collision(location()));
            }
            if self.append_only {
                // No row ever goes, so the losers can never win again.
                owners.drain(..owners.len().saturating_sub(1));
            }
            let losers = owners.iter().rev().skip(1);
            if losers.map(|it| it.row.len() + it.row_key.len()).sum::<usize>() > MAX_SHARED_BYTES {
                let (limit, key) = (MAX_SHARED_BYTES >> 20, location());
                return Err(error!(
                    ProgramLimitExceeded,
                    "more than {limit} MiB of rows share the {key}"
                )
                .with_hint("Choose a primary_key that tells the rows apart."));
            }
            let after = owners.last().map(|owner| owner.row);
            match after {
                Some(_) => writes.put_with(&stored_key(key), |out| put_owners(out, &owners)),
                None => writes.delete(&stored_key(key)),
            }
            if before != after {
                emit(before, after);
            }
        }
        context.save(writes);
        Ok(())
    }

    fn change<'a>(&self, held: &'a Batch, row_keys: &'a Batch, at: usize, epoch: u64) -> Owner<'a> {
        let (row, weight) = held.get(at);
        let stamp = match row::split_at(row, self.width).1 {
            [] => Stamp { epoch, sequence: at as u64 },
            mut scanned => Stamp::take(&mut scanned),
        };
        let (row, row_key) = (self.shape.visible(row), row_keys.get(at).0);
        Owner { row_key, stamp, row, weight, is_stored: false }
    }
}

/// Keys are compared as they are spelt, since a target tells `1.0` from `1.00`.
fn keys<'a>(key: &[usize], rows: impl Iterator<Item = &'a [u8]>) -> Batch {
    let mut keys = Batch::new();
    for row in rows {
        keys.push_datums(key.iter().map(|&column| row::datum(row, column)), 1);
    }
    keys
}

/// Pairs changes by a key that tells their rows apart. Deletes go first, in case the target spells
/// two keys alike.
pub(super) fn pair_unique<'a>(
    key: &[usize],
    changes: impl Iterator<Item = (&'a [u8], Weight)> + Clone,
    emit: &mut Emit<'_>,
) {
    let (mut new, mut old) = (Vec::new(), Vec::new());
    bag::net(changes, |row, weight| if weight > 0 { new.push(row) } else { old.push(row) });
    let (new_keys, old_keys) = (keys(key, new.iter().copied()), keys(key, old.iter().copied()));
    let mut gone: HashMap<_, _> = old_keys.iter().map(|(key, _)| key).zip(&old).collect();
    let replaced = Vec::from_iter(new_keys.iter().map(|(key, _)| gone.remove(key).copied()));
    for ((key, _), &row) in old_keys.iter().zip(&old) {
        if gone.contains_key(key) {
            emit(Some(row), None);
        }
    }
    replaced.into_iter().zip(new).for_each(|(before, after)| emit(before, Some(after)));
}

/// Leaves one owner for each row that exists, oldest first, and counts those that are new.
fn settle(owners: &mut Vec<Owner<'_>>) -> usize {
    let mut all = std::mem::take(owners);
    all.sort_by_key(|owner| owner.row_key);
    let mut newcomers = 0;
    for same in all.chunk_by(|a, b| a.row_key == b.row_key) {
        if same.iter().map(|owner| owner.weight).sum::<Weight>() <= 0 {
            continue;
        }
        // The sort is stable, so a stored row is the first.
        let mut owner = same[0];
        let changes = same.iter().filter(|it| !it.is_stored).map(|it| (it.row, it.weight));
        bag::net(changes, |row, weight| owner.row = if weight > 0 { row } else { owner.row });
        // An updated row keeps the place that it had.
        let insertions = same.iter().filter(|it| it.weight > 0);
        owner.stamp = insertions.map(|it| it.stamp).min().unwrap_or_default();
        newcomers += usize::from(!owner.is_stored);
        owners.push(owner);
    }
    owners.sort_by_key(|owner| owner.stamp);
    newcomers
}

fn put_owners(out: &mut Vec<u8>, owners: &[Owner<'_>]) {
    for owner in owners {
        owner.stamp.put(out);
        varint::put_bytes(out, owner.row_key);
        varint::put_bytes(out, owner.row);
    }
}

fn parse_owners(mut stored: &[u8]) -> Vec<Owner<'_>> {
    let mut owners = Vec::new();
    while !stored.is_empty() {
        let stamp = Stamp::take(&mut stored);
        let (row_key, row) = (varint::take_bytes(&mut stored), varint::take_bytes(&mut stored));
        owners.push(Owner { row_key, stamp, row, weight: 1, is_stored: true });
    }
    owners
}
