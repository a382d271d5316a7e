//! Lifts what reads a subquery's arguments through each kind of operator.

use std::collections::BTreeMap;

use freshet_expr::Expr;
use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Datum, Error, Result};

use super::lifted::{Arguments, Lifted, arguments, separate};
use super::{Subquery, better_per_row};
use crate::edit::{Columns, is_correlated, reads_only, substituted};
use crate::pass::predicate::{respects_equality, with_operand};
use crate::pass::{Target, facts, inline, order};
use crate::{Aggregate, JoinKind, Plan, TopN, Window};

/// A larger output is computed before others are built on it, so that copies do not multiply.
const MAX_LIFTED_NODES: usize = 64;

impl Subquery<'_> {
    pub(super) fn lift(&self, plan: Plan) -> Result<Lifted> {
        if !plan.is_correlated() {
            return Ok(Lifted::of(plan));
        }
        match plan {
            Plan::Values { rows, types } => self.lift(computed_rows(rows, types)?),
            Plan::Filter { input, predicate } => {
                let mut lifted = self.lift_small(*input)?;
                lifted.filter(predicate, self.target);
                Ok(lifted)
            }
            Plan::Project { input, outputs } => {
                let picked: Columns = outputs.iter().filter_map(Expr::as_column).collect();
                let only_picks = picked.len() == outputs.len();
                let mut lifted =
                    if only_picks { self.lift(*input)? } else { self.lift_small(*input)? };
                lifted.project(outputs, self.target);
                Ok(lifted)
            }
            Plan::Sort { input, .. } => self.lift(*input),
            Plan::Join(join) => self.lift_join(join),
            Plan::Union(inputs) => self.lift_union(inputs),
            Plan::Aggregate(Aggregate { ref group, .. }) if group.is_empty() => {
                self.lift_total(plan)
            }
            Plan::Aggregate(_) => Ok(self.lift_groups(plan)?.0),
            Plan::Limit { .. } | Plan::Window(_) => self.lift_ordered(plan),
            Plan::TopN(_) | Plan::ProjectSet { .. } | Plan::Apply(_) => self.lift_extending(plan),
            Plan::AsOfJoin(_) | Plan::TemporalJoin(_) => {
                Err(Error::unsupported("an ASOF or temporal join that depends on an outer query")
                    .with_hint("Refer to the outer query only in the subquery's WHERE."))
            }
            _ => Err(better_per_row()),
        }
    }

    /// Lifts a plan whose outputs are about to be copied into other expressions.
    pub(super) fn lift_small(&self, plan: Plan) -> Result<Lifted> {
        let lifted = self.lift(plan)?;
        match lifted.outputs.iter().any(|output| inline::nodes(output) > MAX_LIFTED_NODES) {
            true => self.bind(lifted, Arguments::new()),
            false => Ok(lifted),
        }
    }

    /// Gives a column to each argument that is read, and to those in `wanted`. All the conditions
    /// are then equalities, and all the outputs bare columns.
    pub(super) fn bind(&self, mut lifted: Lifted, mut wanted: Arguments) -> Result<Lifted> {
        wanted.extend(lifted.arguments());
        if lifted.open || wanted.iter().any(|argument| !lifted.bound.contains_key(argument)) {
            // A product with the domain is no less work than a run for each of its rows.
            if self.target == Target::Query && !lifted.has_equality() {
                return Err(better_per_row());
            }
            lifted = lifted.join_domain(self.domain.values(&wanted)?, &wanted);
        }
        let outputs = lifted.outputs.iter().map(|output| lifted.with_bound(output.clone()));
        let outputs: Vec<Expr> = outputs.collect();
        lifted.outputs = lifted.plan.hold(outputs);
        Ok(lifted)
    }

    fn lift_ordered(&self, mut plan: Plan) -> Result<Lifted> {
        if plan.own_expressions().any(is_correlated) {
            return Err(Error::unsupported("a window frame that depends on an outer query")
                .with_hint("Give the frame constant offsets."));
        }
        order::absorb(&mut plan)?;
        match plan {
            Plan::Window(_) => self.lift_extending(plan),
            _ => self.lift(plan),
        }
    }

    /// Lifts the input of an operator, and makes the operator read the lifted plan's columns.
    /// Returns further columns by which it must group, if it groups at all.
    fn lift_input(&self, plan: &mut Plan) -> Result<(Lifted, Vec<usize>)> {
        let mut input = self.lift_small(plan.first_input().take())?;
        let mut read: Vec<usize> = plan.own_columns().into_iter().map(|column| *column).collect();
        read.extend(plan.own_expressions().flat_map(Expr::columns));
        let wanted = arguments(plan.own_expressions());
        let grouped = grouping(plan).map(|group| -> Columns {
            group.iter().filter_map(|&column| input.outputs[column].as_column()).collect()
        });
        let selects_groups = |grouped: &Columns, condition: &Expr| {
            separate(condition).is_some()
                || (reads_only(condition, |c| grouped.contains(&c)) && respects_equality(condition))
        };
        // Functions and subqueries may fail for rows that the conditions would have dropped.
        let can_fail = grouped.is_none() && facts::can_fail(plan);
        if (self.target == Target::Query && input.open && can_fail)
            || !wanted.is_empty()
            || read.iter().any(|&column| input.outputs[column].as_column().is_none())
            || grouped.iter().any(|g| !input.conditions.iter().all(|c| selects_groups(g, c)))
        {
            input = self.bind(input, wanted)?;
        }
        for column in plan.own_columns() {
            *column = input.outputs[*column].as_column().expect("what is read has a column");
        }
        plan.visit_own_expressions(&mut |expr| {
            *expr = input.with_bound(substituted(expr.clone(), &input.outputs));
        });
        let mut further = Columns::new();
        if let Some(group) = grouping(plan) {
            input.hold_equalities();
            further.extend(
                input.conditions.iter().chain(input.bound.values()).flat_map(Expr::columns),
            );
            further.retain(|column| !group.contains(column));
        }
        *plan.first_input() = input.plan.take();
        Ok((input, Vec::from_iter(further)))
    }

    /// Lifts through an operator that gives its input's columns and perhaps more.
    fn lift_extending(&self, mut plan: Plan) -> Result<Lifted> {
        let (mut lifted, further) = self.lift_input(&mut plan)?;
        if let Some(partition) = grouping(&mut plan) {
            partition.extend(further);
        }
        let width = plan.first_input().width();
        lifted.outputs.extend(plan.columns().drain(width..));
        Ok(Lifted { plan, ..lifted })
    }

    /// Lifts through an aggregate, except that no input may now give no row where it gave one.
    /// Also returns the values of that row.
    pub(super) fn lift_groups(&self, mut plan: Plan) -> Result<(Lifted, Vec<Expr>)> {
        order::absorb(&mut plan)?;
        let (mut lifted, further) = self.lift_input(&mut plan)?;
        let Plan::Aggregate(Aggregate { group, calls, .. }) = &mut plan else {
            unreachable!("only an aggregate has groups")
        };
        let added = group.len()..group.len() + further.len();
        group.extend(further);
        for expr in lifted.conditions.iter_mut().chain(lifted.bound.values_mut()) {
            expr.remap_columns(|c| group.iter().position(|&g| g == c).expect("it is grouped by"));
        }
        let functions = calls.iter().map(|call| &call.function);
        let defaults =
            functions.map(|f| Expr::constant(f.empty_value(), f.result_type().clone())).collect();
        lifted.outputs = plan.columns();
        lifted.outputs.drain(added);
        Ok((Lifted { plan, ..lifted }, defaults))
    }

    /// An aggregate without groups has a row for all arguments, even those that select no input.
    fn lift_total(&self, plan: Plan) -> Result<Lifted> {
        let (groups, defaults) = self.lift_groups(plan)?;
        let wanted = groups.arguments();
        let domain = Lifted::of(Plan::unit()).join_domain(self.domain.values(&wanted)?, &wanted);
        let mut lifted = self.join_lifted(JoinKind::Left, domain, groups, None)?;
        fill_in(&mut lifted.outputs, defaults);
        lifted.outputs = lifted.plan.hold(lifted.outputs);
        Ok(lifted)
    }

    fn lift_union(&self, inputs: Vec<Plan>) -> Result<Lifted> {
        let branches = inputs.into_iter().map(|input| self.lift(input));
        let branches: Vec<Lifted> = branches.collect::<Result<_>>()?;
        let width = branches[0].outputs.len();
        let aligned: Option<Vec<_>> = branches.iter().map(align).collect();
        if let Some(aligned) = aligned.filter(|all| all.iter().all(|each| each.1 == all[0].1)) {
            let conditions = aligned[0].1.clone();
            let inputs = branches.into_iter().zip(aligned);
            let inputs = inputs.map(|(branch, (outputs, _))| branch.plan.project(outputs));
            let mut lifted = Lifted::of(Plan::Union(inputs.collect()));
            lifted.outputs.truncate(width);
            return Ok(Lifted { open: !conditions.is_empty(), conditions, ..lifted });
        }

        let wanted: Arguments = branches.iter().flat_map(Lifted::arguments).collect();
        let inputs = branches.into_iter().map(|branch| {
            let Lifted { plan, mut outputs, bound, .. } = self.bind(branch, wanted.clone())?;
            outputs.extend(bound.into_values());
            Ok(plan.project(outputs))
        });
        let plan = Plan::Union(inputs.collect::<Result<_>>()?);
        let mut outputs = plan.columns();
        let bound: BTreeMap<_, _> = wanted.iter().copied().zip(outputs.drain(width..)).collect();
        Ok(Lifted::bound(plan, outputs, bound))
    }
}

/// The columns by which an operator divides its input, if it does.
fn grouping(plan: &mut Plan) -> Option<&mut Vec<usize>> {
    match plan {
        Plan::Aggregate(Aggregate { group: columns, .. })
        | Plan::TopN(TopN { partition: columns, .. })
        | Plan::Window(Window { partition: columns, .. }) => Some(columns),
        _ => None,
    }
}

/// For a branch of a union with only equalities: its outputs followed by their inner operands, and
/// the equalities over those. Branches for which the latter agree need no domain.
fn align(branch: &Lifted) -> Option<(Vec<Expr>, Vec<Expr>)> {
    let mut outputs = branch.outputs.clone();
    outputs.iter().try_for_each(|output| output.as_column().map(drop))?;
    let mut conditions = Vec::new();
    for condition in &branch.conditions {
        let (_, inner, outer) = separate(condition)?;
        let column = Expr::column(outputs.len(), inner.data_type().clone());
        outputs.push(inner.clone());
        conditions.push(with_operand(with_operand(condition.clone(), 0, column), 1, outer.clone()));
    }
    Some((outputs, conditions))
}

/// Constant rows that read arguments, as a projection of rows that do not.
fn computed_rows(mut rows: Vec<Vec<Expr>>, types: Vec<DataType>) -> Result<Plan> {
    let last = rows.pop().expect("only a row can read an argument");
    if rows.is_empty() {
        return Ok(Plan::unit().project(last));
    }
    let number = |at: usize| Expr::constant(Datum::Int(at as i64), DataType::Int8);
    let mut branches = vec![Vec::new(); types.len()];
    let numbers = (0..=rows.len()).map(|at| vec![number(at)]).collect();
    for (at, row) in rows.into_iter().enumerate() {
        let operands = vec![Expr::column(0, DataType::Int8), number(at)];
        let is_this_row = Expr::operator("=", operands, &TimeZone::UTC)?;
        branches
            .iter_mut()
            .zip(row)
            .for_each(|(all, value)| all.push((is_this_row.clone(), value)));
    }
    let outputs = branches.into_iter().zip(last);
    let outputs =
        outputs.map(|(branches, last)| Expr::Case { branches, otherwise: Box::new(last) });
    Ok(Plan::Values { rows: numbers, types: vec![DataType::Int8] }.project(outputs.collect()))
}

/// Gives the results of aggregates their defaults, where an outer join has left them NULL. An
/// aggregate with any other default is never NULL itself.
pub(super) fn fill_in(results: &mut [Expr], defaults: Vec<Expr>) {
    for (result, default) in results.iter_mut().zip(defaults) {
        if default.as_constant() != Some(Datum::Null) {
            *result = Expr::Coalesce(vec![result.clone(), default]);
        }
    }
}
