//! The symmetric hash join, inner and outer.
//!
//! Each change meets the rows that the other side holds at that moment, and then joins its own
//! side. A preserved row is also output padded with NULLs exactly while its *degree*, the summed
//! weight of its partners, is zero. Both rules are linear in the weights, so the epoch's output
//! sums to the same whatever the order of its input.

mod rows;

use freshet_expr::Program;
use freshet_plan::{Join, JoinKind};
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Error, Result, Weight, error, row};
use rows::Rows;

use super::{Context, OUTPUT_BYTES, Operator, Setup};
use crate::problems::show_columns;
use crate::state::cache::{Cache, Entry, Lookups};

/// Port 0 is the left input and port 1 the right.
pub struct Joiner {
    cache: Cache<KeyState>,
    lookups: Lookups,
    matcher: Matcher,
    /// A side whose rows no later change will meet, so that they need not be kept.
    streamed_port: Option<usize>,
    max_fan_out: usize,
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

struct Side {
    space: Space,
    key: Vec<usize>,
    preserved: bool,
    /// A row of this side that is all NULL.
    nulls: Vec<u8>,
}

/// One changed row.
#[derive(Clone, Copy)]
struct Change<'a> {
    port: usize,
    key: &'a [u8],
    row: &'a [u8],
    weight: Weight,
}

impl Joiner {
    pub fn new(join: &Join, setup: &mut Setup) -> Joiner {
        let (left_key, right_key) = join.keys.iter().copied().unzip();
        let [left_preserved, right_preserved] = join.kind.preserves();
        let mut side = |key, preserved, width| Side {
            space: setup.spaces.appendable(),
            key,
            preserved,
            nulls: vec![row::NULL; width],
        };
        let sides = [
            side(left_key, left_preserved, join.left.width()),
            side(right_key, right_preserved, join.right.width()),
        ];
        let residual = join.residual.as_ref().map(|residual| {
            let names = [join.left.column_names(), join.right.column_names()].concat();
            Program::new(Some(residual), None, &names)
        });
        Joiner {
            cache: setup.cache(),
            lookups: Lookups::default(),
            matcher: Matcher { sides, residual },
            streamed_port: Joiner::last_port(join.kind).filter(|_| !setup.durable),
            max_fan_out: setup.max_fan_out,
        }
    }

    /// The input that a query should give last so that the join retracts nothing, if either.
    pub fn last_port(kind: JoinKind) -> Option<usize> {
        match kind {
            JoinKind::Inner | JoinKind::Left => Some(0),
            JoinKind::Right => Some(1),
            _ => None,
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
        let kept = self.streamed_port != Some(port);
        let rows = lookups.fill(cache, input, from, &matcher.sides[port].key);
        for index in rows.clone() {
            let ((row, weight), (key, found)) = (input.get(index), lookups.get(index - from));
            let change = Change { port, key, row, weight };
            // No key with a NULL in it is ever cached, so finding one settles the question.
            if found.is_none() && (!kept || matcher.has_null_key(change)) {
                matcher.pad(port, row, weight, output);
                continue;
            }
            let unread = || Ok(KeyState { sides: [Rows::unread(), Rows::unread()], fan_out: 0 });
            let slot = cache.open(key, found, unread)?;
            let (state, output_before) = (&mut cache[slot], output.len());
            matcher.apply(change, state, output, context)?;
            if kept {
                state.sides[port].add(row, weight);
            }
            state.fan_out += output.len() - output_before;
            if state.fan_out > self.max_fan_out {
                return Err(too_much_fan_out(row, &matcher.sides[port].key, self.max_fan_out));
            }
            if output.size_bytes() >= OUTPUT_BYTES {
                return Ok(index + 1);
            }
        }
        Ok(rows.end)
    }

    fn finish(&mut self, _output: &mut Batch, context: &mut Context) -> Result<()> {
        let mut writes = self.matcher.sides.each_ref().map(|side| RunBuilder::new(side.space));
        self.cache.finish(|key, state| {
            state.fan_out = 0;
            for (rows, writes) in state.sides.iter_mut().zip(&mut writes) {
                rows.save(key, writes)?;
            }
            Ok(!state.sides.iter().all(Rows::is_known_empty))
        })?;
        writes.into_iter().for_each(|writes| context.save(writes));
        Ok(())
    }
}

#[cold]
fn too_much_fan_out(row: &[u8], key: &[usize], limit: usize) -> Error {
    let key = show_columns(row, key);
    error!(ProgramLimitExceeded, "join key {key} produced more than {limit} rows at once")
        .with_hint(
            "Drop the view. Create it again with a more selective join, or under a higher \
             --memory-limit.",
        )
}

/// Turns one change into the join's output.
struct Matcher {
    sides: [Side; 2],
    residual: Option<Program>,
}

impl Matcher {
    fn has_null_key(&self, change: Change) -> bool {
        self.sides[change.port].key.iter().any(|&column| row::datum(change.row, column).is_null())
    }

    /// Outputs `row` padded with NULLs, if its side is preserved.
    fn pad(&self, port: usize, row: &[u8], weight: Weight, output: &mut Batch) {
        if self.sides[port].preserved {
            push_pair(output, port, row, &self.sides[1 - port].nulls, weight);
        }
    }

    /// Retracts or restores the padded form of `row` when its degree leaves or reaches zero.
    fn repad(&self, port: usize, row: (&[u8], Weight), degrees: [Weight; 2], output: &mut Batch) {
        let change = Weight::from(degrees[1] == 0) - Weight::from(degrees[0] == 0);
        if change != 0 {
            self.pad(port, row.0, row.1 * change, output);
        }
    }

    #[inline]
    fn apply(
        &mut self,
        change: Change,
        state: &mut KeyState,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<()> {
        let (own_side, other_side) = (&self.sides[change.port], &self.sides[1 - change.port]);
        let [left, right] = &mut state.sides;
        let (own, other) = if change.port == 0 { (left, right) } else { (right, left) };
        other.prepare_to_read(other_side.space, change.key, context)?;
        let affects_padding = other_side.preserved && !other.is_known_empty();
        // A retraction reads its side too, or cancelled entries could pile up unseen in storage.
        if change.weight < 0 || affects_padding && own.total().is_none() {
            own.load(own_side.space, change.key, context)?;
        }
        if self.residual.is_some() {
            return self.apply_with_residual(change, [own, other], output, context);
        }
        let own_total = own.total().filter(|_| affects_padding);
        for partner in other.iter() {
            if let Some(total) = own_total {
                self.repad(1 - change.port, partner, [total, total + change.weight], output);
            }
            push_pair(output, change.port, change.row, partner.0, change.weight * partner.1);
        }
        if other.total() == Some(0) {
            self.pad(change.port, change.row, change.weight, output);
        }
        Ok(())
    }

    /// With a residual condition each row has a degree of its own, which is counted when first
    /// needed and then kept up to date in memory.
    fn apply_with_residual(
        &mut self,
        change: Change,
        [own, other]: [&mut Rows; 2],
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<()> {
        let Change { port, key, row, weight } = change;
        let partners = self.partners(change, other, context)?;
        if self.sides[1 - port].preserved {
            let mut degrees = Vec::with_capacity(partners.len());
            for (partner, _) in partners.iter() {
                degrees.push(match other.degree(partner) {
                    Some(degree) => degree,
                    None => {
                        own.prepare_to_read(self.sides[port].space, key, context)?;
                        // No weight: these pairs have had their errors reported already.
                        let probe = Change { port: 1 - port, key, row: partner, weight: 0 };
                        total_weight(&self.partners(probe, own, context)?)
                    }
                });
            }
            for (partner, degree) in partners.iter().zip(degrees) {
                self.repad(1 - port, partner, [degree, degree + weight], output);
                other.set_degree(partner.0, degree + weight);
            }
        }
        for (partner, copies) in partners.iter() {
            push_pair(output, port, row, partner, weight * copies);
        }
        if total_weight(&partners) == 0 {
            self.pad(port, row, weight, output);
        }
        // A degree is kept up to date only while its row is present, so it must be counted anew.
        own.forget_degree(row);
        Ok(())
    }

    /// The rows of `other` that satisfy the residual condition together with the changed row.
    fn partners(&mut self, change: Change, other: &Rows, context: &mut Context) -> Result<Batch> {
        let (mut pairs, mut selected) = (Batch::new(), Vec::new());
        let candidates: Vec<_> = other.iter().collect();
        for &(row, copies) in &candidates {
            push_pair(&mut pairs, change.port, change.row, row, change.weight * copies);
        }
        if let Some(residual) = &mut self.residual {
            context.evaluate(|on_error| residual.select(&pairs, &mut selected, on_error))?;
        }
        let mut partners = Batch::new();
        selected.into_iter().for_each(|at| partners.push(candidates[at].0, candidates[at].1));
        Ok(partners)
    }
}

fn total_weight(rows: &Batch) -> Weight {
    rows.iter().map(|(_, weight)| weight).sum()
}

/// Outputs a row of input `port` together with a row of the other input.
#[inline]
fn push_pair(output: &mut Batch, port: usize, own: &[u8], other: &[u8], weight: Weight) {
    let (left, right) = if port == 0 { (own, other) } else { (other, own) };
    output.push_with(weight, |out| {
        out.extend_from_slice(left);
        out.extend_from_slice(right);
    });
}
