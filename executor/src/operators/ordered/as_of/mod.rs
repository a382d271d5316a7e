//! The ASOF join: each left row with the nearest right row on one side of it.
//!
//! Both sides are put in the order in which a left row looks: from late to early if it looks back.
//! Its partner is then always the first right row at or after it, whichever the inequality.

mod agenda;
mod query;
mod view;

use freshet_expr::Comparison;
use freshet_plan::{AsOfJoin, JoinKind, SortKey};
use freshet_types::{Batch, Weight, row};

use super::record::Arrivals;
use crate::operators::{Operator, Setup};

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// Computes an [`AsOfJoin`]. Port 0 is the left input, which a query must give last.
pub fn as_of_join(plan: &AsOfJoin, setup: &mut Setup) -> Box<dyn Operator> {
    match setup.durable {
        true => Box::new(view::Reviser::new(plan, setup)),
        false => Box::new(query::Prober::new(plan)),
    }
}

/// What a view and a query both need of the plan.
struct Rule {
    keys: [Vec<usize>; 2],
    times: [usize; 2],
    looks_back: bool,
    /// Whether a right row at the very time of a left row is passed over.
    is_strict: bool,
    /// The right columns of a row without a partner, in a left join.
    padding: Option<Vec<u8>>,
}

impl Rule {
    fn new(plan: &AsOfJoin) -> Rule {
        Rule {
            keys: plan.keys.clone(),
            times: plan.times,
            looks_back: plan.looks_back(),
            is_strict: matches!(plan.comparison, Comparison::Less | Comparison::Greater),
            padding: (plan.kind == JoinKind::Left).then(|| vec![row::NULL; plan.right.width()]),
        }
    }

    fn order(&self, side: usize) -> [SortKey; 1] {
        [SortKey { column: self.times[side], descending: self.looks_back, nulls_first: false }]
    }

    fn arrivals(&self, side: usize, ties: &[usize]) -> Arrivals {
        Arrivals::new(&self.keys[side], &self.order(side), ties)
    }

    fn can_match(&self, side: usize, row: &[u8]) -> bool {
        let mut compared = self.keys[side].iter().chain([&self.times[side]]);
        compared.all(|&column| !row::datum(row, column).is_null())
    }

    fn give(&self, left: &[u8], partner: Option<&[u8]>, weight: Weight, output: &mut Batch) {
        if let Some(right) = partner.or(self.padding.as_deref()) {
            output.push_with(weight, |out| {
                out.extend_from_slice(left);
                out.extend_from_slice(right);
            });
        }
    }
}
