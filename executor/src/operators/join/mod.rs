//! The symmetric hash join: inner, outer, semi, anti and mark.
//!
//! Each change meets the rows that the other side holds at that moment, and then joins its own
//! side. A preserved row is also output padded with NULLs exactly while its *degree*, the summed
//! weight of its partners, is zero; and a join that gives no pairs shows only whether a left
//! row's degree is zero. These rules are linear in the weights, so the epoch's output
//! sums to the same whatever the order of its input.

mod matcher;
mod rows;

use freshet_plan::{Join, JoinKind};
use freshet_storage::RunBuilder;
use freshet_types::{Batch, Error, Result, error};
use matcher::{Change, Matcher};
use rows::Rows;

use super::{Context, Expiry, OUTPUT_BYTES, Operator, Setup};
use crate::problems::show_columns;
use crate::state::cache::{Cache, Entry, Lookups};

/// Port 0 is the left input and port 1 the right.
pub struct Joiner {
    cache: Cache<KeyState>,
    lookups: Lookups,
    matcher: Matcher,
    expiry: Expiry,
    /// A side whose rows no later change will meet, so that they need not be kept.
    streamed_port: Option<usize>,
    max_fan_out: usize,
    held_bytes: usize,
}

#[derive(Default)]
struct KeyState {
    sides: [Rows; 2],
    /// Changes output in this epoch.
    fan_out: usize,
}

impl Entry for KeyState {
    fn heap_bytes(&self) -> usize {
        self.sides.iter().map(Rows::heap_bytes).sum()
    }
}

impl Joiner {
    pub fn new(join: &Join, setup: &mut Setup) -> Joiner {
        Joiner {
            cache: setup.cache(),
            lookups: Lookups::default(),
            matcher: Matcher::new(join, setup),
            expiry: Expiry::new(|| join.expiry(), setup),
            streamed_port: Joiner::last_port(join.kind).filter(|_| !setup.durable),
            max_fan_out: setup.max_fan_out,
            held_bytes: 0,
        }
    }

    /// The input that a query should give last so that the join retracts nothing, if either.
    pub fn last_port(kind: JoinKind) -> Option<usize> {
        match kind {
            JoinKind::Right => Some(1),
            JoinKind::Full => None,
            _ => Some(0),
        }
    }
}

impl Operator for Joiner {
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        let Joiner { cache, lookups, matcher, .. } = self;
        if matcher.owed_pairs() > 0 {
            matcher.pay(port, input.get(from), output);
            return Ok(from + usize::from(matcher.owed_pairs() == 0));
        }
        let kept = self.streamed_port != Some(port);
        let rows = lookups.fill(cache, input, from, &matcher.sides[port].key);
        for index in rows.clone() {
            let ((row, weight), (key, found)) = (input.get(index), lookups.get(index - from));
            let change = Change { port, key, row, weight };
            // No key that matches nothing is ever cached, so finding one settles the question.
            if found.is_none() && (!kept || matcher.has_null_key(change)) {
                matcher.show(port, row, false, weight, output);
                if output.size_bytes() >= OUTPUT_BYTES {
                    return Ok(index + 1);
                }
                continue;
            }
            let unread = || Ok(KeyState { sides: [Rows::unread(), Rows::unread()], fan_out: 0 });
            let slot = cache.open(key, found, unread)?;
            let (state, output_before) = (&mut cache[slot], output.len());
            matcher.apply(change, &mut state.sides, output, context)?;
            if kept && matcher.only_counts(port) {
                state.sides[port].count(weight);
            } else if kept {
                state.sides[port].add(row, weight);
                // A growing log has room for up to as much again.
                self.held_bytes += (row.len() + 4) * 3 / 2;
            }
            state.fan_out += output.len() - output_before + matcher.owed_pairs();
            if state.fan_out > self.max_fan_out {
                return Err(too_much_fan_out(row, &matcher.sides[port].key, self.max_fan_out));
            }
            if output.size_bytes() >= OUTPUT_BYTES {
                return Ok(index + usize::from(matcher.owed_pairs() == 0));
            }
        }
        Ok(rows.end)
    }

    fn finish(&mut self, _output: &mut Batch, context: &mut Context) -> Result<()> {
        if let Some(floor) = self.expiry.advance(context) {
            self.cache.expire(floor.key());
            self.matcher.sides.iter().for_each(|side| floor.release(side.space, context));
        }
        let mut writes = self.matcher.sides.each_ref().map(|side| RunBuilder::new(side.space));
        self.cache.finish(|key, state| {
            state.fan_out = 0;
            for (rows, writes) in state.sides.iter_mut().zip(&mut writes) {
                rows.save(key, writes)?;
            }
            Ok(!state.sides.iter().all(Rows::is_known_empty))
        })?;
        writes.into_iter().for_each(|writes| context.save(writes));
        self.held_bytes = 0;
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.held_bytes + self.cache.table_bytes()
    }
}

#[cold]
pub(super) fn too_much_fan_out(row: &[u8], key: &[usize], limit: usize) -> Error {
    let key = show_columns(row, key);
    error!(ProgramLimitExceeded, "join key {key} produced more than {limit} rows at once")
        .with_hint(
            "Drop the view. Create it again with a more selective join, or under a higher \
             --memory-limit.",
        )
}
