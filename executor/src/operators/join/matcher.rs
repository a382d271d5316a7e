//! What one change to a join's input does to its output.

use freshet_expr::Program;
use freshet_plan::{Join, JoinKind};
use freshet_storage::Space;
use freshet_types::{Batch, Datum, Result, Row, Weight, row};

use super::rows::Rows;
use crate::operators::{Context, OUTPUT_BYTES, Setup};

/// One input of the join.
pub struct Side {
    pub space: Space,
    pub key: Vec<usize>,
    /// The columns of `key` in which NULL matches nothing.
    strict_key: Vec<usize>,
    /// What follows a row of this side that is output for having no partner, if it is.
    unmatched: Option<Vec<u8>>,
    /// What follows one that is output, once, for having any.
    matched: Option<Vec<u8>>,
}

impl Side {
    fn new(join: &Join, port: usize, setup: &mut Setup) -> Side {
        let key: Vec<usize> = join.keys.iter().map(|key| [key.0, key.1][port]).collect();
        let strict = key.iter().zip(&join.null_safe).filter(|(_, null_safe)| !**null_safe);
        let strict_key = strict.map(|(&column, _)| column).collect();
        let mark = |value| Some(Row::pack([Datum::Bool(value)]).0);
        let (unmatched, matched) = match (join.kind, port) {
            (JoinKind::Semi, 0) => (None, Some(Vec::new())),
            (JoinKind::Anti, 0) => (Some(Vec::new()), None),
            (JoinKind::Mark, 0) => (mark(false), mark(true)),
            _ => {
                let nulls = vec![row::NULL; [&join.right, &join.left][port].width()];
                (join.kind.preserves()[port].then_some(nulls), None)
            }
        };
        Side { space: setup.spaces.appendable(), key, strict_key, unmatched, matched }
    }

    /// Whether the output shows if a row of this side has a partner.
    fn shows_degree(&self) -> bool {
        self.unmatched.is_some() || self.matched.is_some()
    }
}

/// One changed row.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub port: usize,
    pub key: &'a [u8],
    pub row: &'a [u8],
    pub weight: Weight,
}

/// Turns one change into the join's output.
pub struct Matcher {
    pub sides: [Side; 2],
    residual: Option<Program>,
    gives_pairs: bool,
    /// The partners of the latest change, if its pairs are too large to be output at once.
    owed: Batch,
    /// How many of those pairs have been output.
    paid: usize,
}

impl Matcher {
    pub fn new(join: &Join, setup: &mut Setup) -> Matcher {
        let sides = [0, 1].map(|port| Side::new(join, port, setup));
        let residual = join.residual.as_ref().map(|residual| {
            let names = [join.left.column_names(), join.right.column_names()].concat();
            Program::new(Some(residual), None, &names)
        });
        Matcher {
            sides,
            residual,
            gives_pairs: join.kind.gives_pairs(),
            owed: Batch::new(),
            paid: 0,
        }
    }

    /// Whether all that matters of this side's rows is how many each key has.
    pub fn only_counts(&self, port: usize) -> bool {
        port == 1 && !self.gives_pairs && self.residual.is_none()
    }

    pub fn has_null_key(&self, change: Change) -> bool {
        self.sides[change.port]
            .strict_key
            .iter()
            .any(|&column| row::datum(change.row, column).is_null())
    }

    /// How many pairs of the latest change are still to be output, by [`Matcher::pay`].
    #[inline]
    pub fn owed_pairs(&self) -> usize {
        self.owed.len() - self.paid
    }

    /// Outputs some more pairs of the latest change, which is given again.
    pub fn pay(&mut self, port: usize, (row, weight): (&[u8], Weight), output: &mut Batch) {
        while self.owed_pairs() > 0 {
            let (partner, copies) = self.owed.get(self.paid);
            push_pair(output, port, row, partner, weight * copies);
            self.paid += 1;
            if output.size_bytes() >= OUTPUT_BYTES && self.owed_pairs() > 0 {
                return;
            }
        }
        (self.owed, self.paid) = (Batch::new(), 0);
    }

    /// Outputs what the join gives, pairs aside, for a row that has a partner or has none.
    #[inline]
    pub fn show(&self, port: usize, row: &[u8], matched: bool, weight: Weight, output: &mut Batch) {
        let side = &self.sides[port];
        if let Some(added) = if matched { &side.matched } else { &side.unmatched } {
            push_pair(output, port, row, added, weight);
        }
    }

    /// Shows `row` anew when its degree leaves or reaches zero.
    fn reshow(&self, port: usize, row: (&[u8], Weight), degrees: [Weight; 2], output: &mut Batch) {
        let change = Weight::from(degrees[1] == 0) - Weight::from(degrees[0] == 0);
        if change != 0 {
            self.show(port, row.0, false, row.1 * change, output);
            self.show(port, row.0, true, -row.1 * change, output);
        }
    }

    #[inline]
    pub fn apply(
        &mut self,
        change: Change,
        [left, right]: &mut [Rows; 2],
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<()> {
        let (own_side, other_side) = (&self.sides[change.port], &self.sides[1 - change.port]);
        let (own, other) = if change.port == 0 { (left, right) } else { (right, left) };
        if self.only_counts(change.port) {
            return self.apply_count(change, [own, other], output, context);
        }
        other.prepare_to_read(other_side.space, change.key, context)?;
        let affects_padding = other_side.shows_degree() && !other.is_known_empty();
        // A retraction reads its side too, or cancelled entries could pile up unseen in storage.
        if change.weight < 0 || affects_padding && own.total().is_none() {
            own.load(own_side.space, change.key, context)?;
        }
        if self.residual.is_some() {
            return self.apply_with_residual(change, [own, other], output, context);
        }
        let own_total = own.total().filter(|_| affects_padding);
        for partner in other.iter().filter(|_| self.gives_pairs) {
            if let Some(total) = own_total {
                self.reshow(1 - change.port, partner, [total, total + change.weight], output);
            }
            if output.size_bytes() < OUTPUT_BYTES {
                push_pair(output, change.port, change.row, partner.0, change.weight * partner.1);
            } else {
                self.owed.push(partner.0, partner.1);
            }
        }
        self.show(change.port, change.row, other.total() != Some(0), change.weight, output);
        Ok(())
    }

    /// The other side's rows are read only when a key gains its first row or loses its last.
    fn apply_count(
        &self,
        change: Change,
        [own, other]: [&mut Rows; 2],
        output: &mut Batch,
        context: &Context,
    ) -> Result<()> {
        own.load(self.sides[1].space, change.key, context)?;
        let before = own.total().unwrap_or(0);
        let degrees = [before, before + change.weight];
        if degrees.contains(&0) {
            other.prepare_to_read(self.sides[0].space, change.key, context)?;
            other.iter().for_each(|row| self.reshow(0, row, degrees, output));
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
        if self.sides[1 - port].shows_degree() {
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
                self.reshow(1 - port, partner, [degree, degree + weight], output);
                other.set_degree(partner.0, degree + weight);
            }
        }
        self.show(port, row, total_weight(&partners) != 0, weight, output);
        if self.gives_pairs {
            self.owed = partners;
            self.pay(port, (row, weight), output);
        }
        // A degree is kept up to date only while its row is present, so it must be counted anew.
        own.forget_degree(row);
        Ok(())
    }

    /// The rows of `other` that satisfy the residual condition together with the changed row.
    fn partners(&mut self, change: Change, other: &Rows, context: &mut Context) -> Result<Batch> {
        let (mut pairs, mut partners) = (Batch::new(), Batch::new());
        let (mut candidates, mut selected) = (Vec::new(), Vec::new());
        let mut rest = other.iter().peekable();
        while let Some((row, copies)) = rest.next() {
            push_pair(&mut pairs, change.port, change.row, row, change.weight * copies);
            candidates.push((row, copies));
            if pairs.size_bytes() < OUTPUT_BYTES && rest.peek().is_some() {
                continue;
            }
            // A condition that few pairs meet may work for long without any output.
            context.cancel.check()?;
            if let Some(residual) = &mut self.residual {
                context.evaluate(|on_error| residual.select(&pairs, &mut selected, on_error))?;
            }
            selected.iter().for_each(|&at| partners.push(candidates[at].0, candidates[at].1));
            pairs.clear();
            candidates.clear();
        }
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
