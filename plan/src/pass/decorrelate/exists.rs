//! EXISTS and ANY as mark joins, which pushdown makes semi or anti joins where a filter tests them.
//!
//! Without a key, each change on the right of a join meets every row on its left. So the right is
//! then reduced to what decides the answer, which seldom changes.

use freshet_expr::{Comparison, Expr};
use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Datum, Result};

use super::lifted::{Lifted, are_apart, separate};
use super::{Subquery, call};
use crate::edit::{Columns, reads_no_column};
use crate::pass::Target;
use crate::pass::facts::has_exactly_one_row;
use crate::pass::predicate::{compared, operands, respects_equality, with_operand};
use crate::{JoinKind, Plan, TopN};

/// ANY reads its subquery twice or more. A query computes a larger one once, and keeps its rows.
const MAX_REPEATED_OPERATORS: usize = 8;
/// No WITH query has this id, and only the nearest plan that has it is ever read.
const SHARED_ID: u32 = u32::MAX;

impl Subquery<'_> {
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
        let mut rows = self.lift(right)?;
        let test = std::mem::replace(&mut rows.outputs, rows.plan.columns()).remove(0);
        let mut shared = None;
        if self.target == Target::Query && rows.plan.operators() > MAX_REPEATED_OPERATORS {
            let (name, types) = ("subquery".to_owned(), rows.plan.types());
            shared = Some(std::mem::replace(
                &mut rows.plan,
                Plan::Shared { id: SHARED_ID, name, types },
            ));
        }
        let mut plan = self.mark(left, self.only(rows.clone(), [test.clone()]), false);
        for unknown in self.unknown(rows, &test)? {
            plan = self.mark(plan, unknown, true);
        }
        let mut marks = plan.columns().into_iter().skip(outputs.len());
        let found = marks.next().expect("the first mark says whether the test is true");
        let null_if_unknown = Expr::and([Expr::or(marks), Expr::null(DataType::Bool)]);
        outputs.push(Expr::or([found, null_if_unknown]));
        let plan = plan.project(outputs);
        Ok(match shared {
            Some(value) => Plan::With { id: SHARED_ID, value: value.into(), body: plan.into() },
            None => plan,
        })
    }

    /// The rows of which `test` is NULL, in parts that are each cheap to join with.
    fn unknown(&self, mut rows: Lifted, test: &Expr) -> Result<Vec<Lifted>> {
        let are_null = |operands: Vec<&Expr>| -> Vec<Expr> {
            operands.into_iter().map(|operand| operand.clone().is_null_datum()).collect()
        };
        let is_null = test.clone().is_null_datum();
        let test = if let Some([negated]) = operands(test, "NOT") { negated } else { test };
        if let Some(operands) = compared_operands(test) {
            // The outer rows then meet at most two others: a NULL, and any value.
            rows.project(are_null(operands.iter().collect()), self.target);
            let either = Expr::or([0, 1].map(|index| Expr::column(index, DataType::Bool)));
            return Ok(vec![self.only(rows, [either])]);
        }
        let fields: Option<Vec<&[Expr]>> = match test {
            Expr::And(fields) | Expr::Or(fields) => fields.iter().map(compared_operands).collect(),
            _ => None,
        };
        let operands = fields.into_iter().flatten().flatten();
        let (outer, inner): (Vec<&Expr>, Vec<&Expr>) = operands.partition(|o| reads_no_column(o));
        if outer.is_empty() {
            return Ok(vec![self.only(rows, [is_null])]);
        }
        // Of two rows that are compared, one must hold a NULL, which few do. Written as an equality,
        // that demand on the outer row becomes a key of the join.
        let inner_nulls = self.only(rows.clone(), [Expr::or(are_null(inner)), is_null.clone()]);
        let truth = rows.plan.hold([Expr::boolean(true)]).remove(0);
        rows.outputs = rows.plan.columns();
        let has_null = Expr::operator("=", vec![truth, Expr::or(are_null(outer))], &TimeZone::UTC)?;
        Ok(vec![inner_nulls, self.only(rows, [has_null, is_null])])
    }

    fn only<const N: usize>(&self, mut rows: Lifted, predicates: [Expr; N]) -> Lifted {
        rows.filter(Expr::and(predicates), self.target);
        rows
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

/// The operands, if `test` is a comparison, which is NULL exactly when one of them is.
fn compared_operands(test: &Expr) -> Option<&[Expr]> {
    ["=", "<>", "<", "<=", ">", ">="].into_iter().find_map(|name| operands(test, name))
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
