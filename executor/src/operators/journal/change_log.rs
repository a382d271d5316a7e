//! What a subscription keeps: its relation's changes as a journal, with times in place of epochs.
//!
//! Each commit that changes a visible value takes a time, in Unix milliseconds, that is later than
//! the last one's whatever the clock does. So a time names one commit, and a reader can resume by it.

use std::ops::Bound;
use std::time::Duration;

use freshet_catalog::{Object, ObjectId};
use freshet_storage::{Run, RunBuilder, Snapshot as Version, Space};
use freshet_types::{Batch, Result, row};

use super::pairing::pair_unique;
use super::{BlockWriter, now_ms};
use crate::operators::{Context, Operator, Setup};
use crate::placement::Locator;
use crate::state::layout::{OrSqlError, Spaces};

/// In the operator's own space: the time after that of the newest change.
const END_KEY: &[u8] = b"end";
/// There too, before the time of each restore: the end that the backup had.
const RESTORE_KEY: &[u8] = b"restore";
/// More than a commit in each millisecond takes the times ahead of the clock. From this far ahead
/// on, each commit waits for its millisecond.
const MAX_LEAD_MS: u64 = 100;

/// The clock, in the unit of a change's time.
pub fn clock_ms() -> u64 {
    now_ms().max(0) as u64
}

/// The earliest time that a change of `subscription` can have.
pub fn start_ms(subscription: &Object) -> u64 {
    (freshet_types::datetime::to_unix_micros(subscription.created_at) / 1000).max(0) as u64
}

/// A time after that of every change in `version`, and not after that of any to come.
pub fn end_ms(version: &Version, subscription: ObjectId, start_ms: u64) -> Result<u64> {
    let mut stored = Vec::new();
    version.get(Spaces::nth_plain(subscription, 0), END_KEY, &mut stored).or_sql_error()?;
    Ok(stored.try_into().map_or(start_ms, u64::from_be_bytes))
}

/// Records that `version` has been restored from a backup, and so lacks the changes since its end.
pub fn mark_restored(version: &Version, subscription: &Object) -> Result<Run> {
    let end_ms = end_ms(version, subscription.id, start_ms(subscription))?;
    let restored_ms = end_ms.max(clock_ms()) + 1;
    let mut writes = RunBuilder::new(Spaces::nth_plain(subscription.id, 0));
    writes.put(END_KEY, &restored_ms.to_be_bytes());
    writes.put(&[RESTORE_KEY, &restored_ms.to_be_bytes()].concat(), &end_ms.to_be_bytes());
    Ok(writes.finish())
}

/// Whether a reader that has got to `since_ms` may have had changes that a restore has undone.
pub fn is_undone(version: &Version, subscription: ObjectId, since_ms: u64) -> Result<bool> {
    let key = [RESTORE_KEY, &since_ms.to_be_bytes()].concat();
    let mut later = version.scan(Spaces::nth_plain(subscription, 0), Bound::Excluded(&key[..]));
    let next = later.advance().or_sql_error()?;
    Ok(next.is_some_and(|(_, end_ms)| end_ms < &since_ms.to_be_bytes()[..]))
}

/// Takes all of a relation's changes, on one worker.
///
/// A logged row has the relation's columns in their places, up to the last that is visible. The
/// hidden ones among them are NULL.
pub struct ChangeLogger {
    id: ObjectId,
    start_ms: u64,
    is_visible: Vec<bool>,
    /// `None` while a replaced view has no key that both its versions share.
    key: Option<Vec<usize>>,
    held: Batch,
    end_space: Space,
}

impl ChangeLogger {
    pub fn new(subscription: &Object, from: &Object, setup: &mut Setup) -> ChangeLogger {
        let has_key = from.difference().is_none_or(|difference| !difference.is_keyless);
        let from = &from.relation;
        let width = from.visible().last().map_or(0, |(position, _)| position + 1);
        ChangeLogger {
            id: subscription.id,
            start_ms: start_ms(subscription),
            is_visible: from.columns[..width].iter().map(|column| !column.hidden).collect(),
            end_space: setup.spaces.plain(Locator::FIRST),
            key: has_key.then(|| from.key.clone()),
            held: Batch::new(),
        }
    }
}

impl Operator for ChangeLogger {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        self.held.append(input);
        Ok(input.len())
    }

    fn finish(&mut self, _output: &mut Batch, context: &mut Context) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        if held.is_empty() {
            return Ok(());
        }
        let now_ms = clock_ms();
        let time_ms = end_ms(&context.before, self.id, self.start_ms)?.max(now_ms);
        let (mut writer, mut old, mut new) = (BlockWriter::new(self.id), Vec::new(), Vec::new());
        let mut log = |before: Option<&[u8]>, after: Option<&[u8]>| {
            let before = logged(before, &self.is_visible, &mut old);
            let after = logged(after, &self.is_visible, &mut new);
            if before != after {
                writer.push(before, after, time_ms);
            }
        };
        match &self.key {
            Some(key) => pair_unique(key, held.iter(), &mut log),
            None => {
                let copies = |sign: i64| {
                    let copies =
                        move |(row, weight): (_, i64)| (0..sign * weight).map(move |_| row);
                    held.iter().flat_map(copies)
                };
                copies(-1).for_each(|row| log(Some(row), None));
                copies(1).for_each(|row| log(None, Some(row)));
            }
        }
        writer.end_block(time_ms);
        if writer.count == 0 {
            return Ok(());
        }
        context.effects.flow.rows_out += writer.count as u64;
        context.save(writer.writes);
        let mut end = RunBuilder::new(self.end_space);
        end.put(END_KEY, &(time_ms + 1).to_be_bytes());
        context.save(end);
        if time_ms > now_ms + MAX_LEAD_MS {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// The rows, and then the tables that pair them and their blocks.
    fn held_bytes(&self) -> usize {
        3 * self.held.size_bytes()
    }
}

fn logged<'a>(row: Option<&[u8]>, is_visible: &[bool], out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let mut rest = row?;
    out.clear();
    for &is_visible in is_visible {
        let value = row::take_packed(&mut rest);
        out.extend_from_slice(if is_visible { value } else { &[row::NULL] });
    }
    Some(out)
}
