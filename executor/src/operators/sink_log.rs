//! The backlog of a sink that sends messages: every new row, in order, until it is delivered.
//!
//! One worker takes all the rows, so they have one order and one count of bytes. Entries are stored
//! by epoch and arrival, and hold their rows, which the relation may have changed by delivery.

use freshet_catalog::{Object, ObjectId};
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Datum, Result, error, row, varint};

use super::sink_queue::{Action, Queued};
use super::{Context, Operator, Setup};
use crate::placement::Home;
use crate::state::layout;

/// With more than this undelivered, the sink fails.
const MAX_BACKLOG_BYTES: u64 = 1 << 30;

/// The one key of the operator's own space.
pub const BYTES_KEY: &[u8] = b"bytes";

/// Port 0 takes the output of a [`SinkKeyer`](super::sink_queue::SinkKeyer). Port 1 takes
/// acknowledgements, each of which is the queue's key of an entry.
pub struct SinkLog {
    space: Space,
    writes: RunBuilder,
    visible: usize,
    added: u64,
    added_bytes: u64,
    acknowledged: Batch,
}

impl SinkLog {
    pub fn new(id: ObjectId, from: &Object, home: Home, setup: &mut Setup) -> SinkLog {
        setup.spaces.locate_rows(home.locator(0));
        SinkLog {
            space: setup.spaces.plain(home.locator(0)),
            writes: RunBuilder::new(layout::rows(id)),
            visible: from.relation.visible().count(),
            added: 0,
            added_bytes: 0,
            acknowledged: Batch::new(),
        }
    }

    /// Removes the acknowledged entries and gives their size. After a recovery, an entry may be
    /// acknowledged twice.
    fn remove_acknowledged(&mut self, context: &mut Context) -> Result<u64> {
        let acknowledged = std::mem::take(&mut self.acknowledged);
        let mut keys: Vec<&[u8]> = acknowledged.iter().map(|(key, _)| key).collect();
        keys.sort_unstable();
        keys.dedup();
        let (mut bytes, mut entry) = (0, Vec::new());
        for key in keys {
            entry.clear();
            if context.load(self.writes.space(), key, &mut entry)? {
                self.writes.delete(key);
                context.effects.backlog_change -= 1;
                context.effects.flow.delivered += 1;
                bytes += entry.len() as u64;
            }
        }
        Ok(bytes)
    }
}

impl Operator for SinkLog {
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        for (mut rest, weight) in input.iter() {
            let Datum::Bytea(key) = row::take(&mut rest) else {
                unreachable!("both inputs start with a key")
            };
            if port == 1 {
                self.acknowledged.push(key, 1);
                continue;
            }
            let entry =
                Queued { key, action: Action::WriteRow(row::split_at(rest, self.visible).0) };
            for _ in 0..weight {
                let place = u128::from(context.epoch()) << 64 | u128::from(self.added);
                self.writes.put_with(&place.to_be_bytes(), |out| {
                    let start = out.len();
                    entry.put(out);
                    self.added_bytes += (out.len() - start) as u64;
                });
                self.added += 1;
            }
        }
        Ok(input.len())
    }

    fn finish(&mut self, _output: &mut Batch, context: &mut Context) -> Result<()> {
        let removed_bytes = self.remove_acknowledged(context)?;
        if self.writes.is_empty() {
            return Ok(());
        }
        let added_bytes = std::mem::take(&mut self.added_bytes);
        count_backlog_bytes(self.space, added_bytes, removed_bytes, context)?;
        context.effects.backlog_change += std::mem::take(&mut self.added) as i64;
        let next_writes = RunBuilder::new(self.writes.space());
        context.save(std::mem::replace(&mut self.writes, next_writes));
        Ok(())
    }
}

/// Keeps the size of a backlog of whole rows in `space`, and fails if that is over the limit.
pub fn count_backlog_bytes(
    space: Space,
    added: u64,
    removed: u64,
    context: &mut Context,
) -> Result<()> {
    let mut stored = Vec::new();
    let exists = context.load(space, BYTES_KEY, &mut stored)?;
    let before = if exists { varint::take(&mut stored.as_slice()) } else { 0 };
    let bytes = before + added - removed;
    if bytes > MAX_BACKLOG_BYTES {
        let limit = MAX_BACKLOG_BYTES >> 30;
        return Err(error!(ProgramLimitExceeded, "more than {limit} GiB are undelivered")
            .with_hint("Bring the target back, then drop the sink and create it again."));
    }
    let mut count = RunBuilder::new(space);
    count.put_with(BYTES_KEY, |out| varint::put(out, bytes));
    context.save(count);
    Ok(())
}

/// Takes the rows of a sink that has no target.
pub struct Discarder;

impl Operator for Discarder {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        context.effects.flow.delivered += input.len() as u64;
        Ok(input.len())
    }
}
