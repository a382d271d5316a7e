//! The groups that an epoch has touched, which are *open*: decoded, and numbered in order.
//!
//! Any other group is only the bytes that storage has for it, which take a fraction of the room.

use freshet_expr::Failure;
use freshet_plan::Aggregate;
use freshet_types::{Arena, Datum, Error, Result, row};

use super::call::Call;
use super::seen::Seen;
use super::values::Values;
use super::{Change, GroupKey, Input};
use crate::operators::{Context, Floor, Setup};
use crate::problems::show_row;

/// The open groups, and the calls that hold their states.
pub struct Groups {
    pub values: Values,
    pub calls: Vec<Call>,
    seen: Vec<Seen>,
    arena: Arena,
}

impl Groups {
    pub fn new(plan: &Aggregate, input: &Input, setup: &mut Setup) -> Groups {
        let calls: Vec<_> = plan.calls.iter().map(|call| Call::new(call, input, setup)).collect();
        let values = match input.have_spellings(&plan.group) {
            true if !input.append_only => Values::followed(),
            have_spellings => Values::fixed(have_spellings),
        };
        Groups { values, seen: Seen::for_calls(&calls, input, setup), calls, arena: Arena::new() }
    }

    /// Opens a group from what [`Groups::encode`] wrote, or with no rows if `stored` is empty, and
    /// gives its number. `pack` appends its grouping columns, unless they are stored.
    #[inline]
    pub fn open(&mut self, mut stored: &[u8], pack: impl FnOnce(&mut Vec<u8>)) -> usize {
        let is_new = stored.is_empty();
        let group = self.values.open(&mut stored, pack);
        if is_new {
            self.calls.iter_mut().for_each(Call::open_empty);
            self.seen.iter_mut().for_each(Seen::open_empty);
        } else {
            self.calls.iter_mut().for_each(|call| call.open_stored(&mut stored));
            self.seen.iter_mut().for_each(|seen| seen.open_stored(&mut stored));
        }
        group
    }

    pub fn encode(&self, group: usize, out: &mut Vec<u8>) {
        self.values.encode(group, out);
        self.calls.iter().for_each(|call| call.encode(group, out));
        self.seen.iter().for_each(|seen| seen.encode(group, out));
    }

    /// Forgets the groups from number `first` on.
    pub fn close_from(&mut self, first: usize) {
        self.values.close_from(first);
        self.calls.iter_mut().for_each(|call| call.close_from(first));
        self.seen.iter_mut().for_each(|seen| seen.close_from(first));
    }

    /// Gives the changes to one call after another, and says whether that took less than
    /// `max_bytes`. If not, it has stopped part of the way.
    pub fn add(&mut self, changes: &[Change], max_bytes: usize, context: &Context) -> Result<bool> {
        let mut added_bytes = 0;
        for call in &mut self.calls {
            let bytes = call.held_bytes();
            call.add(changes, context)?;
            added_bytes += call.held_bytes().saturating_sub(bytes);
            if added_bytes > max_bytes {
                return Ok(false);
            }
        }
        let call_bytes = |calls: &[Call]| calls.iter().map(Call::held_bytes).sum::<usize>();
        for seen in &mut self.seen {
            let bytes = call_bytes(&self.calls);
            seen.add(changes, &mut self.calls, context)?;
            added_bytes += call_bytes(&self.calls).saturating_sub(bytes);
            if added_bytes > max_bytes {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Brings a group's states up to date with all that the epoch added to them.
    pub fn settle(&mut self, group: usize, key: GroupKey, context: &Context) -> Result<()> {
        let settled = self.calls.iter_mut().try_for_each(|call| call.settle(group, key, context));
        settled.map_err(|error| {
            error.context(format_args!("in group {}", show_row(self.values.shown(group))))
        })
    }

    /// Appends the group's output row. A call that fails gives NULL.
    pub fn write_row(
        &mut self,
        group: usize,
        out: &mut Vec<u8>,
        mut failed: impl FnMut(&Call, Error),
    ) {
        self.arena.reset();
        out.extend_from_slice(self.values.shown(group));
        for call in &self.calls {
            if let Err(error) = call.write_result(group, &self.arena, out) {
                row::push(out, Datum::Null);
                failed(call, error);
            }
        }
    }

    /// As [`Groups::write_row`], for a row that is new, so that its failures are reported.
    pub fn give_row(
        &mut self,
        group: usize,
        out: &mut Vec<u8>,
        context: &mut Context,
    ) -> Result<()> {
        let mut failures = Vec::new();
        self.write_row(group, out, |call, error| failures.push((call.name().to_owned(), error)));
        failures.into_iter().try_for_each(|(expression, error)| {
            let input = show_row(self.values.shown(group));
            context.tolerate(Failure { error, expression, input })
        })
    }

    /// Lets go of what the calls store for the groups below `floor`, when the epoch ends.
    pub fn expire(&mut self, floor: &Floor, context: &mut Context) {
        self.calls.iter_mut().for_each(|call| call.expire(floor, context));
        self.seen.iter_mut().for_each(|seen| seen.expire(floor, context));
    }

    /// Ends the epoch: closes every group, and adds what the calls wrote to the commit.
    pub fn save(&mut self, context: &mut Context) -> Result<()> {
        self.close_from(0);
        self.calls.iter_mut().try_for_each(|call| call.save(context))?;
        self.seen.iter_mut().try_for_each(|seen| seen.save(context))
    }

    pub fn held_bytes(&self) -> usize {
        let call_bytes: usize = self.calls.iter().map(Call::held_bytes).sum();
        let seen_bytes: usize = self.seen.iter().map(Seen::held_bytes).sum();
        self.values.held_bytes() + call_bytes + seen_bytes
    }
}
