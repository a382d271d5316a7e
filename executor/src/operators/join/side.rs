//! What is fixed about one input of a join, and how its rows are shown in the output.

use freshet_plan::{Join, JoinKind};
use freshet_storage::Space;
use freshet_types::{Batch, Datum, Row, Weight, row};

use super::pages::Place;
use crate::operators::Setup;
use crate::placement::Locator;

/// One input of the join.
pub struct Side {
    port: usize,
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
    pub fn new(join: &Join, port: usize, setup: &mut Setup) -> Side {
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
        let locator = setup.locator(|| Locator::keyed([&join.left, &join.right][port], &key));
        Side { port, space: setup.spaces.appendable(locator), key, strict_key, unmatched, matched }
    }

    #[inline]
    pub fn place<'a>(&self, key: &'a [u8]) -> Place<'a> {
        Place { space: self.space, key }
    }

    #[inline]
    pub fn has_null_key(&self, row: &[u8]) -> bool {
        self.strict_key.iter().any(|&column| row::split_at(row, column).1[0] == row::NULL)
    }

    /// Whether the output shows if a row of this side has a partner.
    #[inline]
    pub fn shows_degree(&self) -> bool {
        self.unmatched.is_some() || self.matched.is_some()
    }

    /// Outputs what the join gives, pairs aside, for a row that has a partner or has none.
    #[inline]
    pub fn show(&self, row: &[u8], matched: bool, weight: Weight, output: &mut Batch) {
        if let Some(added) = if matched { &self.matched } else { &self.unmatched } {
            push_pair(output, self.port, row, added, weight);
        }
    }

    /// Shows `row` anew when its degree leaves or reaches zero.
    pub fn reshow(&self, row: (&[u8], Weight), degrees: [Weight; 2], output: &mut Batch) {
        let change = Weight::from(degrees[1] == 0) - Weight::from(degrees[0] == 0);
        if change != 0 {
            self.show(row.0, false, row.1 * change, output);
            self.show(row.0, true, -row.1 * change, output);
        }
    }
}

/// Outputs a row of input `port` together with a row of the other input.
#[inline]
pub fn push_pair(output: &mut Batch, port: usize, own: &[u8], other: &[u8], weight: Weight) {
    let (left, right) = if port == 0 { (own, other) } else { (other, own) };
    output.push_with(weight, |out| {
        out.extend_from_slice(left);
        out.extend_from_slice(right);
    });
}
