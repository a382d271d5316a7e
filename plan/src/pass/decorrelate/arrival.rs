//! Makes a view's outer plan and a copy of it agree, whatever order their rows arrive in.
//!
//! The two are maintained apart, and workers interleave rows differently for each. Yet a list is in
//! order of arrival, and a group shows the spelling that arrived first. An outer row that differed
//! so from its copy would find no result of its subquery.

use freshet_expr::AggregateKind;

use super::call;
use super::lifted::identity;
use crate::pass::predicate::has_one_spelling;
use crate::{Aggregate, AggregateCall, Plan, SortKey};

/// What in a plan depends on the order of arrival.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Arrival {
    lists: bool,
    groups: bool,
}

impl Arrival {
    /// Adds what does so in `plan`.
    pub fn and(self, plan: &Plan) -> Arrival {
        let any = |test: fn(&Aggregate) -> bool| {
            plan.any(&|plan| matches!(plan, Plan::Aggregate(aggregate) if test(aggregate)))
        };
        Arrival {
            lists: self.lists || any(|aggregate| aggregate.calls.iter().any(is_plain_list)),
            groups: self.groups || any(|aggregate| !spelled_groups(aggregate).is_empty()),
        }
    }

    /// Makes those parts of `plan` depend on their rows alone.
    pub fn remove(self, plan: &mut Plan) {
        plan.rewrite(&mut |plan| {
            if let (Plan::Aggregate(aggregate), true) = (&mut *plan, self.lists) {
                break_ties(aggregate);
            }
            if self.groups {
                choose_spellings(plan);
            }
        });
    }
}

fn is_plain_list(call: &AggregateCall) -> bool {
    call.function.kind() == AggregateKind::List && !call.distinct
}

/// The positions, in the output, of the grouping columns whose equal values can differ.
fn spelled_groups(aggregate: &Aggregate) -> Vec<usize> {
    let types = aggregate.input.types();
    (0..aggregate.group.len())
        .filter(|&at| !has_one_spelling(&types[aggregate.group[at]]))
        .collect()
}

/// Sorts the elements that a list's order leaves equal by their own values.
fn break_ties(Aggregate { input, calls, .. }: &mut Aggregate) {
    let columns = input.columns();
    for call in calls.iter_mut().filter(|call| is_plain_list(call)) {
        for column in input.compute(call.arguments.iter().map(|&at| identity(columns[at].clone())))
        {
            if call.order.iter().all(|by| by.column != column) {
                call.order.push(SortKey { column, descending: false, nulls_first: false });
            }
        }
    }
}

/// Shows each group's values as `any_value` chooses them, which is the same for the same rows.
fn choose_spellings(plan: &mut Plan) {
    let Plan::Aggregate(aggregate) = plan else { return };
    let (types, width) = (aggregate.input.types(), aggregate.group.len() + aggregate.calls.len());
    let mut shown: Vec<usize> = (0..width).collect();
    for at in spelled_groups(aggregate) {
        let chosen = call("any_value", vec![aggregate.group[at]], &types);
        shown[at] = aggregate.group.len() + aggregate.calls.len();
        aggregate.calls.push(chosen.expect("any_value takes any type"));
    }
    if plan.width() > width {
        *plan = plan.take().select(shown);
    }
}
