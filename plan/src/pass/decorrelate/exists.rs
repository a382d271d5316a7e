//! EXISTS and ANY as mark joins, which pushdown makes semi or anti joins where a filter tests them.
//!
//! Without a key, each change on the right of a join meets every row on its left. So the right is
//! then reduced to what decides the answer, which seldom changes.

use freshet_expr::{Comparison, Expr};
use freshet_types::{DataType, Datum, Result};

use super::lifted::{Lifted, are_apart, separate};
use super::{Subquery, call};
use crate::edit::Columns;
use crate::pass::facts::has_exactly_one_row;
use crate::pass::predicate::{compared, operands, respects_equality, with_operand};
use crate::{JoinKind, Plan, TopN};

impl Subquery {
    pub(super) fn exists(&self, mut left: Plan, right: Plan) -> Result<Plan> {
        let right = without_trimmings(right);
        if has_exactly_one_row(&right) {
            left.compute([Expr::boolean(true)]);
            return Ok(left);
        }
        Ok(self.mark(left, self.lift(right)?, false))
    }

    /// True if the test is true of some row, or else NULL if it is NULL of some row.
    pub(super) fn any(&self, left: Plan, right: Plan) -> Result<Plan> {
        let mut outputs = left.columns();
        let column = |index| Expr::column(index, DataType::Bool);
        let mut matching = self.lift(right)?;
        let mut unknown = matching.clone();
        matching.filter(column(0), self.target);

        // The operands are expressions over the lifted plan's own columns.
        let causes = causes_of_null(&unknown.outputs[0]);
        unknown.outputs = unknown.plan.columns();
        let is_unknown = Expr::or((0..causes.len()).map(column));
        unknown.project(causes, self.target);
        unknown.filter(is_unknown, self.target);

        let plan = self.mark(self.mark(left, matching, false), unknown, true);
        let null_if_unknown =
            Expr::And(vec![column(outputs.len() + 1), Expr::null(DataType::Bool)]);
        outputs.push(Expr::Or(vec![column(outputs.len()), null_if_unknown]));
        Ok(plan.project(outputs))
    }

    /// Adds to `left` whether `right` has a row. `repeats` says that many of those are alike.
    fn mark(&self, left: Plan, mut right: Lifted, repeats: bool) -> Plan {
        right.outputs.clear();
        let read = right.conditions.iter().flat_map(Expr::columns);
        let types = right.plan.types();
        let only_booleans = read.into_iter().all(|column| types[column] == DataType::Bool);
        if repeats || only_booleans {
            keep_distinct(&mut right);
        } else {
            keep_extreme(&mut right);
        }
        self.join(left, JoinKind::Mark, right, None)
    }
}

/// Drops the topmost operators that cannot change whether there is a row.
fn without_trimmings(mut plan: Plan) -> Plan {
    loop {
        let keeps_a_row = match &plan {
            Plan::Project { .. } | Plan::Sort { .. } | Plan::Window(_) => true,
            Plan::Aggregate(aggregate) => !aggregate.group.is_empty(),
            Plan::TopN(TopN { limit, offset, .. }) => *offset == 0 && *limit != Some(0),
            Plan::Limit { limit: Some(limit), offset: None, .. } => {
                matches!(limit.as_constant(), Some(Datum::Int(1..)))
            }
            _ => false,
        };
        if !keeps_a_row {
            return plan;
        }
        plan = plan.first_input().take();
    }
}

/// Booleans of which one is true exactly when `test` is NULL.
fn causes_of_null(test: &Expr) -> Vec<Expr> {
    if let Some([negated]) = operands(test, "NOT") {
        return causes_of_null(negated);
    }
    let compared = ["=", "<>", "<", "<=", ">", ">="].into_iter().find_map(|op| operands(test, op));
    let causes = compared.unwrap_or(std::slice::from_ref(test));
    causes.iter().map(|cause| cause.clone().is_null_datum()).collect()
}

/// Keeps one of the rows that the conditions cannot tell apart.
fn keep_distinct(right: &mut Lifted) {
    right.hold_equalities();
    if !right.conditions.iter().all(|c| separate(c).is_some() || respects_equality(c)) {
        return;
    }
    let read: Columns = right.conditions.iter().flat_map(Expr::columns).collect();
    for condition in &mut right.conditions {
        condition.remap_columns(|column| read.range(..column).count());
    }
    right.plan = match read.is_empty() {
        true => right.plan.take().distinct([Expr::boolean(true)]),
        false => right.plan.take().aggregate(Vec::from_iter(read), Vec::new()),
    };
}

/// Some value is above a bound exactly when the greatest is.
fn keep_extreme(right: &mut Lifted) {
    let [condition] = &right.conditions[..] else { return };
    let mut readings = compared(condition).enumerate();
    let Some((position, (inner, comparison, _))) = readings.find(|(_, (a, _, b))| are_apart(a, b))
    else {
        return;
    };
    drop(readings);
    let name = match comparison {
        Comparison::Less | Comparison::LessOrEqual => "min",
        Comparison::Greater | Comparison::GreaterOrEqual => "max",
    };
    let data_type = inner.data_type().clone();
    let Ok(extreme) = call(name, vec![0], std::slice::from_ref(&data_type)) else { return };
    if *extreme.function.result_type() == data_type {
        let values = right.plan.take().project(vec![inner.clone()]);
        right.plan = values.aggregate(Vec::new(), vec![extreme]);
        right.conditions =
            vec![with_operand(condition.clone(), position, Expr::column(0, data_type))];
    }
}
