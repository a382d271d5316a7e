//! The symmetric hash join: inner, outer, semi, anti and mark.
//!
//! Each change meets the rows that the other side holds at that moment, and then joins its own
//! side. A preserved row is also output padded with NULLs exactly while its *degree*, the summed
//! weight of its partners, is zero; and a join that gives no pairs shows only whether a left
//! row's degree is zero. These rules are linear in the weights, so the epoch's output
//! sums to the same whatever the order of its input.

mod agenda;
mod limit;
mod matcher;
mod pages;
mod rows;
mod side;
mod walk;

use freshet_plan::{Join, JoinKind};
use freshet_storage::RunBuilder;
use freshet_types::{Batch, Result};

use self::agenda::{Agenda, Horizon};
pub(super) use self::limit::{Limits, Work, too_much_fan_out};
use self::matcher::{Change, Matcher};
use self::rows::{Rows, Saver};
use super::{Context, Expiry, OUTPUT_BYTES, Operator, Setup};
use crate::state::cache::{Cache, Entry, Lookups};

/// Port 0 is the left input and port 1 the right.
pub struct Joiner {
    cache: Cache<KeyState>,
    lookups: Lookups,
    matcher: Matcher,
    expiry: Expiry,
    agendas: [Option<Agenda>; 2],
    /// What the agendas say of the rows that arrive in this epoch, once that has been asked.
    horizons: Option<[Option<Horizon>; 2]>,
    /// A side whose rows no later change will meet, so that they need not be kept.
    streamed_port: Option<usize>,
    /// The most that is stored under a key itself, and so read at once.
    max_head_bytes: usize,
    added_bytes: usize,
}

#[derive(Default)]
struct KeyState {
    sides: [Rows; 2],
    work: Work,
}

impl KeyState {
    fn unread() -> Result<KeyState> {
        Ok(KeyState { sides: [Rows::unread(), Rows::unread()], work: Work::default() })
    }
}

impl Entry for KeyState {
    fn heap_bytes(&self) -> usize {
        self.sides.iter().map(Rows::heap_bytes).sum()
    }

    #[inline]
    fn fetch(&self) -> u8 {
        self.sides[0].fetch() ^ self.sides[1].fetch()
    }
}

impl Joiner {
    pub fn new(join: &Join, setup: &mut Setup) -> Joiner {
        Joiner {
            cache: setup.cache(),
            lookups: Lookups::default(),
            matcher: Matcher::new(join, setup),
            expiry: Expiry::new(|| join.expiry(), setup),
            agendas: [0, 1].map(|port| Agenda::new(join, port, setup)),
            horizons: None,
            streamed_port: Joiner::last_port(join.kind).filter(|_| !setup.durable),
            max_head_bytes: (setup.budget.limit_bytes / 64).clamp(256, 4 << 20),
            added_bytes: 0,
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

    /// Opens the keys that an agenda has for this epoch, so that they are saved with the rest.
    fn open_due(&mut self, horizons: [Option<Horizon>; 2], context: &mut Context) -> Result<()> {
        for (port, (agenda, horizon)) in self.agendas.iter_mut().zip(horizons).enumerate() {
            let Some((agenda, horizon)) = agenda.as_mut().zip(horizon) else { continue };
            for (key, _) in agenda.take_due(horizon, context)?.iter() {
                let slot = self.cache.open(key, None, KeyState::unread)?;
                self.cache[slot].sides[port].is_due = true;
            }
        }
        Ok(())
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
        let Joiner { cache, lookups, matcher, agendas, .. } = self;
        let horizon = self.horizons.get_or_insert_with(|| {
            agendas.each_ref().map(|it| Some(it.as_ref()?.horizon(&context.watermarks_before)))
        })[port];
        let is_streamed = self.streamed_port == Some(port);
        let rows = lookups.fill(cache, input, from, &matcher.sides[port].key);
        for index in rows.clone() {
            let ((row, weight), (key, found)) = (input.get(index), lookups.get(index - from));
            // No key that matches nothing is ever cached, so finding one settles the question.
            if found.is_none() && (is_streamed || matcher.sides[port].has_null_key(row)) {
                matcher.sides[port].show(row, false, weight, output);
            } else if weight != 0 {
                let slot = cache.open(key, found, KeyState::unread)?;
                let state = &mut cache[slot];
                if !matcher.apply(Change { port, key, row, weight }, state, output, context)? {
                    return Ok(index);
                }
                if matcher.only_counts(port) {
                    state.sides[port].count(weight);
                } else if !is_streamed && !horizon.is_some_and(|horizon| horizon.has_passed(row)) {
                    state.sides[port].add(row, weight);
                    // A growing log has room for up to as much again.
                    self.added_bytes += (row.len() + 4) * 3 / 2;
                }
            }
            if output.size_bytes() >= OUTPUT_BYTES {
                return Ok(index + 1);
            }
        }
        Ok(rows.end)
    }

    fn finish(&mut self, _output: &mut Batch, context: &mut Context) -> Result<()> {
        let floor = self.expiry.advance(context);
        if let Some(floor) = &floor {
            self.cache.expire(floor.key());
            self.matcher.sides.iter().for_each(|side| floor.release(side.space, context));
        }
        let horizons =
            self.agendas.each_ref().map(|it| Some(it.as_ref()?.horizon(&context.watermarks)));
        self.open_due(horizons, context)?;
        let [left, right] = self.agendas.each_mut();
        let mut savers = [(0, left), (1, right)].map(|(port, agenda)| Saver {
            writes: RunBuilder::new(self.matcher.sides[port].space),
            max_head_bytes: self.max_head_bytes,
            agenda: agenda.as_mut().zip(horizons[port]),
        });
        self.cache.finish(|key, state| {
            if floor.as_ref().is_some_and(|floor| key < floor.key()) {
                return Ok(false);
            }
            state.work = Work::default();
            for (rows, saver) in state.sides.iter_mut().zip(&mut savers) {
                rows.save(key, saver, context)?;
            }
            Ok(!state.sides.iter().all(Rows::is_known_empty))
        })?;
        for Saver { writes, agenda, .. } in savers {
            context.save(writes);
            agenda.into_iter().for_each(|(agenda, horizon)| agenda.save(horizon, context));
        }
        self.matcher.end_epoch();
        (self.horizons, self.added_bytes) = (None, 0);
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.added_bytes + self.matcher.room.used_bytes + self.cache.table_bytes()
    }
}
