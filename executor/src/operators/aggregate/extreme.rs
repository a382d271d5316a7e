//! `min` and `max`.
//!
//! Over append-only input a group keeps its best value alone. Otherwise storage also has a count
//! of each value, keyed by group and then best value first, so that when the best value goes its
//! successor is the next key.

use std::cmp::Ordering;
use std::ops::Bound;

use freshet_storage::{RunBuilder, Space};
use freshet_types::{Datum, Result, Weight, key, row, varint};
use hashbrown::HashSet;
use smallvec::SmallVec;

use crate::operators::{Context, Setup};
use crate::state::bag;
use crate::state::layout::{KEY_PREFIX_BYTES, OrSqlError, stored_key};

/// One group's best value.
#[derive(Default)]
pub struct Extreme {
    /// Packed; empty if the group has only NULLs.
    best: SmallVec<[u8; 16]>,
    /// A [`bag`] of the packed values that this epoch added and retracted.
    pending: Vec<u8>,
}

impl Extreme {
    pub fn value(&self) -> Datum<'_> {
        row::datums(&self.best).next().unwrap_or(Datum::Null)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        varint::put_bytes(out, &self.best);
    }

    pub fn decode(input: &mut &[u8]) -> Extreme {
        Extreme { best: varint::take_bytes(input).into(), pending: Vec::new() }
    }

    pub fn heap_bytes(&self) -> usize {
        if self.best.spilled() { self.best.capacity() } else { 0 }
    }
}

/// The state that all groups of one call share.
pub struct Extremes {
    descending: bool,
    append_only: bool,
    space: Space,
    writes: RunBuilder,
    scratch: Vec<u8>,
}

impl Extremes {
    pub fn new(descending: bool, append_only: bool, setup: &mut Setup) -> Extremes {
        let space = setup.spaces.plain();
        Extremes { descending, append_only, space, writes: RunBuilder::new(space), scratch: vec![] }
    }

    #[inline]
    pub fn add(&mut self, extreme: &mut Extreme, value: Datum, weight: Weight) {
        if value.is_null() || self.append_only && !self.beats(value, extreme) {
            return;
        }
        self.scratch.clear();
        row::push(&mut self.scratch, value);
        if self.append_only {
            extreme.best = SmallVec::from_slice(&self.scratch);
        } else {
            bag::push(&mut extreme.pending, &self.scratch, weight);
        }
    }

    #[inline]
    fn beats(&self, value: Datum, extreme: &Extreme) -> bool {
        let better = if self.descending { Ordering::Greater } else { Ordering::Less };
        extreme.best.is_empty() || key::compare(value, extreme.value()) == better
    }

    fn offer(&self, extreme: &mut Extreme, packed: &[u8]) {
        if self.beats(row::datum(packed, 0), extreme) {
            extreme.best = SmallVec::from_slice(packed);
        }
    }

    /// Updates the stored counts and the best value.
    pub fn settle(
        &mut self,
        extreme: &mut Extreme,
        group_key: &[u8],
        group_existed: bool,
        context: &Context,
    ) -> Result<()> {
        let pending = std::mem::take(&mut extreme.pending);
        if pending.is_empty() {
            return Ok(());
        }
        let mut changes: Vec<_> = bag::entries(&pending).collect();
        changes.sort_unstable();
        let (mut present, mut gone) = (Vec::new(), HashSet::new());
        let (mut key, mut stored) = (Vec::new(), Vec::new());
        for same in changes.chunk_by(|a, b| a.0 == b.0) {
            let (packed, mut count) = (same[0].0, same.iter().map(|change| change.1).sum());
            if count == 0 {
                continue;
            }
            self.value_key(&mut key, group_key, packed, true);
            stored.clear();
            if group_existed && context.before.get(self.space, &key, &mut stored).or_sql_error()? {
                count += varint::take_signed(&mut stored.as_slice());
            }
            if count == 0 {
                self.writes.delete(&key);
                gone.insert(packed);
            } else {
                self.writes.put_with(&key, |out| {
                    varint::put_signed(out, count);
                    out.extend_from_slice(packed);
                });
                present.push(packed);
            }
        }
        if gone.contains(extreme.best.as_slice()) {
            self.find_successor(extreme, group_key, &gone, context)?;
        }
        present.into_iter().for_each(|packed| self.offer(extreme, packed));
        Ok(())
    }

    /// Replaces `out` with a value's key, and returns the length of the group's part. If not
    /// `exact`, it is a key at or before those of all the values that compare equal.
    fn value_key(&mut self, out: &mut Vec<u8>, group: &[u8], packed: &[u8], exact: bool) -> usize {
        out.clear();
        varint::put_bytes(out, group);
        let group_bytes = out.len();
        self.scratch.clear();
        key::push_ordered(&mut self.scratch, row::datum(packed, 0), self.descending, false);
        if exact {
            // Equal values that print differently, such as 1.0 and 1.00, are counted apart.
            self.scratch.extend_from_slice(packed);
        } else {
            self.scratch.truncate(KEY_PREFIX_BYTES);
        }
        out.extend_from_slice(&stored_key(&self.scratch));
        group_bytes
    }

    /// Replaces the best value by the best stored one that this epoch has not removed. Starting
    /// at the old best skips the tombstones of all its predecessors.
    fn find_successor(
        &mut self,
        extreme: &mut Extreme,
        group_key: &[u8],
        gone: &HashSet<&[u8]>,
        context: &Context,
    ) -> Result<()> {
        let mut start = Vec::new();
        let old_best = std::mem::take(&mut extreme.best);
        let group_bytes = self.value_key(&mut start, group_key, &old_best, false);
        let mut cursor = context.before.scan(self.space, Bound::Included(&start));
        let mut prefix = start[..group_bytes].to_vec();
        while let Some((key, mut value)) = cursor.advance().or_sql_error()? {
            if !key.starts_with(&prefix) {
                break;
            }
            varint::take_signed(&mut value);
            if gone.contains(value) {
                continue;
            }
            self.offer(extreme, value);
            // Shortened keys are in order only up to their prefix, so try all that share it.
            match key.get(..group_bytes + KEY_PREFIX_BYTES) {
                Some(shared) => prefix = shared.to_vec(),
                None => break,
            }
        }
        Ok(())
    }

    pub fn save(&mut self, context: &mut Context) {
        context.save(std::mem::replace(&mut self.writes, RunBuilder::new(self.space)));
    }
}
