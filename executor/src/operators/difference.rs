//! Keeps the [`Difference`] between two versions of a view, and gives it once it is released.
//!
//! What a dependent has taken is always the new version less what is stored here. Rows are stored
//! by group, and a group that changes after the release is given whole with that change. So the
//! dependent has each group either as the old version left it or as the new one has it now.
//!
//! One worker takes all the rows, which keeps them in order.

use std::ops::Bound;

use freshet_catalog::{Difference, Former, Object, Tolerance};
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Datum, Result, Weight, row};
use hashbrown::HashMap;

use super::{Context, Operator, Setup};
use crate::placement::Locator;
use crate::state::bag;
use crate::state::layout::{self, OrSqlError};

/// The port on which a row says how many stored bytes to give in this epoch. The new version's
/// changes come on the next, and the old one's on the last.
const BUDGET_PORT: usize = 0;
const OLD_PORT: usize = 2;

/// Until the release, its backlog counts what is beyond the dependent's [`Tolerance`]. Afterwards
/// it lowers the backlog by one in the epoch that leaves nothing stored.
pub struct Differ {
    plan: Difference,
    /// A [`bag`] of rows for each group, in which those of the old version count less than zero.
    space: Space,
    /// The key of each group that this epoch has changed, in order of arrival, and the changes.
    changes: Vec<(Vec<u8>, Vec<u8>)>,
    places: HashMap<Vec<u8>, usize>,
    held_bytes: usize,
    budget_bytes: Option<usize>,
    /// No group below this is stored any more. It spares passing over their tombstones.
    resume: Vec<u8>,
}

impl Differ {
    pub fn new(plan: &Difference, setup: &mut Setup) -> Differ {
        Differ {
            plan: plan.clone(),
            space: setup.spaces.plain(Locator::FIRST),
            changes: Vec::new(),
            places: HashMap::new(),
            held_bytes: 0,
            budget_bytes: None,
            resume: Vec::new(),
        }
    }

    /// Adds the changes of a group to what is stored.
    fn keep(
        &self,
        (key, changes): (Vec<u8>, Vec<u8>),
        writes: &mut RunBuilder,
        context: &mut Context,
    ) -> Result<()> {
        let (mut stored, mut rows, mut log) = (Vec::new(), Vec::new(), Vec::new());
        context.before.get(self.space, &key, &mut stored).or_sql_error()?;
        let all = bag::entries(&stored).chain(bag::entries(&changes));
        bag::net(all, |row, weight| rows.push((row, weight)));
        if let Some(compared) = &self.plan.compared {
            cancel_alike(&mut rows, compared);
        }
        rows.into_iter().for_each(|(row, weight)| bag::push(&mut log, row, weight));
        context.effects.backlog_change += self.excess(&log) - self.excess(&stored);
        match log.is_empty() {
            _ if log == stored => {}
            true => writes.delete(&key),
            false => writes.put(&key, &log),
        }
        Ok(())
    }

    /// How much of a group the dependent cannot take.
    fn excess(&self, log: &[u8]) -> i64 {
        let weights = bag::entries(log).map(|(_, weight)| weight);
        match self.plan.tolerance {
            Tolerance::Nothing => weights.map(Weight::abs).sum(),
            Tolerance::Insertions => -weights.filter(|&weight| weight < 0).sum::<Weight>(),
            Tolerance::Updates => (-weights.sum::<Weight>()).max(0),
            Tolerance::OneEpoch => log.len() as i64,
            Tolerance::Anything => 0,
        }
    }

    /// Gives the next groups that this epoch has not changed, and says whether any are left.
    fn give_stored(
        &mut self,
        budget_bytes: usize,
        writes: &mut RunBuilder,
        output: &mut Batch,
        context: &Context,
    ) -> Result<bool> {
        let is_divisible = self.plan.tolerance != Tolerance::OneEpoch;
        let first = std::mem::take(&mut self.resume);
        let mut groups = context.before.scan(self.space, Bound::Included(&first[..]));
        let mut bytes = 0;
        while let Some((key, log)) = groups.advance().or_sql_error()? {
            context.cancel.check()?;
            if self.places.contains_key(key) {
                continue;
            }
            if is_divisible && bytes >= budget_bytes {
                self.resume = key.to_vec();
                return Ok(true);
            }
            bytes += log.len();
            give(bag::entries(log), output);
            writes.delete(key);
        }
        Ok(false)
    }
}

/// Gives the net changes of a group with the retractions first, as a view does.
fn give<'a>(changes: impl Iterator<Item = (&'a [u8], Weight)> + Clone, output: &mut Batch) {
    let mut rows = Vec::new();
    bag::net(changes, |row, weight| rows.push((row, weight)));
    rows.sort_by_key(|&(_, weight)| weight > 0);
    rows.into_iter().for_each(|(row, weight)| output.push(row, weight));
}

/// Cancels insertions against the retractions that agree with them in some columns.
fn cancel_alike(rows: &mut Vec<(&[u8], Weight)>, compared: &[usize]) {
    let values = |row: &[u8]| {
        let mut values = Vec::new();
        pack_columns(&mut values, row, compared);
        values
    };
    let mut surplus: HashMap<Vec<u8>, Weight> = HashMap::new();
    for &(row, weight) in rows.iter() {
        *surplus.entry(values(row)).or_default() += weight;
    }
    rows.retain_mut(|(row, weight)| {
        let left = surplus.entry(values(row)).or_default();
        *weight = if *weight > 0 { (*left).clamp(0, *weight) } else { (*left).clamp(*weight, 0) };
        *left -= *weight;
        *weight != 0
    });
}

/// Appends some columns of a row, as they are spelt.
pub fn pack_columns(out: &mut Vec<u8>, row: &[u8], columns: &[usize]) {
    let (mut rest, mut next) = (row, 0);
    for &column in columns {
        if column < next {
            (rest, next) = (row, 0);
        }
        rest = row::split_at(rest, column - next).1;
        out.extend_from_slice(row::take_packed(&mut rest));
        next = column + 1;
    }
}

impl Operator for Differ {
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        let mut key = Vec::new();
        for (row, weight) in input.iter() {
            if port == BUDGET_PORT {
                let Datum::Int(bytes) = row::datum(row, 0) else { unreachable!("it is a size") };
                self.budget_bytes = Some(bytes as usize);
                continue;
            }
            layout::row_key(&mut key, row, &self.plan.group);
            let place = *self.places.entry_ref(&key[..]).or_insert(self.changes.len());
            if place == self.changes.len() {
                self.changes.push((key.clone(), Vec::new()));
                self.held_bytes += 2 * key.len() + 4 * size_of::<Vec<u8>>();
            }
            let weight = if port == OLD_PORT { -weight } else { weight };
            bag::push(&mut self.changes[place].1, row, weight);
            // The end of the epoch makes a copy.
            self.held_bytes += 2 * row.len();
        }
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let mut writes = RunBuilder::new(self.space);
        if let Some(budget_bytes) = self.budget_bytes.take()
            && !self.give_stored(budget_bytes, &mut writes, output, context)?
        {
            context.effects.backlog_change -= 1;
        }
        for group in std::mem::take(&mut self.changes) {
            context.cancel.check()?;
            if self.plan.job.is_some() {
                self.keep(group, &mut writes, context)?;
                continue;
            }
            let (mut stored, (key, changes)) = (Vec::new(), group);
            if context.before.get(self.space, &key, &mut stored).or_sql_error()? {
                writes.delete(&key);
            }
            give(bag::entries(&stored).chain(bag::entries(&changes)), output);
        }
        self.places = HashMap::new();
        context.charge(std::mem::take(&mut self.held_bytes), writes.bytes())?;
        context.save(writes);
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.held_bytes
    }
}

/// How a sink reads its rows, among which a difference may have some of an older version.
pub struct RowShape {
    key: Vec<usize>,
    visible: usize,
    former: Option<Former>,
}

impl RowShape {
    pub fn of(from: &Object) -> RowShape {
        RowShape {
            key: from.relation.key.clone(),
            visible: from.relation.visible().count(),
            former: from.difference().and_then(|difference| difference.former.clone()),
        }
    }

    #[inline]
    fn former(&self, row: &[u8]) -> Option<&Former> {
        self.former.as_ref().filter(|former| !row::datum(row, former.marker).is_null())
    }

    /// Replaces `out` with the key under which the row's own version stores it.
    #[inline]
    pub fn row_key(&self, out: &mut Vec<u8>, row: &[u8]) {
        layout::row_key(out, row, self.former(row).map_or(&self.key, |former| &former.key));
    }

    /// The columns that the sink saw in the row's own version.
    #[inline]
    pub fn visible<'a>(&self, row: &'a [u8]) -> &'a [u8] {
        row::split_at(row, self.former(row).map_or(self.visible, |former| former.visible)).0
    }

    /// Whether the row was written in another form than its values would have now.
    #[inline]
    pub fn is_outdated(&self, row: &[u8]) -> bool {
        self.former(row).is_some_and(|former| former.rewrites)
    }
}
