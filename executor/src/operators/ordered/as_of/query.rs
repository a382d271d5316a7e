//! An ASOF join that runs once: the right rows are sorted, and the left rows stream past them.

use freshet_plan::{AsOfJoin, SortKey};
use freshet_types::{Batch, Result, key, row};

use super::{LEFT, RIGHT, Rule};
use crate::operators::ordered::record::{Arrivals, order_key, row_of};
use crate::operators::{Context, OUTPUT_BYTES, Operator};

/// Holds only the right side.
pub struct Prober {
    rule: Rule,
    arrivals: Arrivals,
    /// The key and time of each right row that wins its tie, in order.
    places: Batch,
    /// Those rows.
    partners: Batch,
}

impl Prober {
    pub fn new(plan: &AsOfJoin) -> Prober {
        let rule = Rule::new(plan);
        let arrivals = rule.arrivals(RIGHT, &plan.ties);
        Prober { rule, arrivals, places: Batch::new(), partners: Batch::new() }
    }

    fn sort(&mut self) -> Result<()> {
        self.arrivals.drain(|key, changes| {
            for peers in changes.chunk_by(|a, b| order_key(a.0) == order_key(b.0)) {
                self.places.push_with(1, |out| {
                    out.extend_from_slice(key);
                    out.extend_from_slice(order_key(peers[0].0));
                });
                self.partners.push(row_of(peers[0].0), 1);
            }
            Ok(())
        })
    }

    /// `place` is a buffer.
    fn partner(&self, left: &[u8], place: &mut Vec<u8>) -> Option<&[u8]> {
        place.clear();
        key::push_columns(place, left, &self.rule.keys[LEFT]);
        let key_bytes = place.len();
        SortKey::push_all(&self.rule.order(LEFT), place, |column| row::datum(left, column));
        let (mut low, mut high) = (0, self.places.len());
        while low < high {
            let middle = low + (high - low) / 2;
            let order = self.places.get(middle).0.cmp(place);
            match order.is_lt() || order.is_eq() && self.rule.is_strict {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        let has_key =
            low < self.places.len() && self.places.get(low).0.starts_with(&place[..key_bytes]);
        has_key.then(|| self.partners.get(low).0)
    }
}

impl Operator for Prober {
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        from: usize,
        output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        if port == RIGHT {
            let rows = input.iter().skip(from).filter(|(row, _)| self.rule.can_match(RIGHT, row));
            rows.for_each(|(row, weight)| self.arrivals.add(row, weight));
            return Ok(input.len());
        }
        self.sort()?;
        let mut place = Vec::new();
        for index in from..input.len() {
            let (row, weight) = input.get(index);
            let can_match = self.rule.can_match(LEFT, row);
            let partner = if can_match { self.partner(row, &mut place) } else { None };
            self.rule.give(row, partner, weight, output);
            if output.size_bytes() >= OUTPUT_BYTES {
                return Ok(index + 1);
            }
        }
        Ok(input.len())
    }

    fn held_bytes(&self) -> usize {
        self.arrivals.size_bytes() + self.places.size_bytes() + self.partners.size_bytes()
    }
}
