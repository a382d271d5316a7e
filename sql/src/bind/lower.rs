//! Putting expressions into a plan, with an operator below them for each placeholder.
//!
//! Each operator adds its columns after those of its input, so what has been bound over the input
//! stays valid. Windows come first, then set-returning functions, then subqueries. Aggregates are
//! the business of GROUP BY, and are gone by now.

use freshet_expr::{Expr, Test};
use freshet_plan::{Apply, ApplyKind, Plan, SetCall, SortKey, Window, WindowCall};
use freshet_types::{DataType, Result};

use super::coerce::structure;
use super::deferred::{Deferred, inputs};
use super::expression::only_if;
use super::query::check_width;
use super::{Binder, check_depth, intern};

/// A plan that is being given the subqueries of some expressions.
struct Host {
    plan: Plan,
    /// What is true wherever the part being walked is evaluated.
    guard: Vec<Expr>,
    /// Each subquery so far, with its guard and its column.
    attached: Vec<(Expr, Vec<Expr>, Expr)>,
}

impl Binder<'_> {
    /// Computes these columns from each row.
    pub(super) fn project(&mut self, plan: Plan, mut outputs: Vec<Expr>) -> Result<Plan> {
        let plan = self.attach_windows(plan, &mut outputs)?;
        let plan = self.attach_sets(plan, &mut outputs)?;
        Ok(self.attach_subqueries(plan, &mut outputs)?.project(outputs))
    }

    /// The rows for which a predicate is true. Conjuncts without subqueries are tested first, and
    /// each of the others sees only the rows that are left, so it needs no guard.
    pub(super) fn filter(&mut self, plan: Plan, predicate: Option<Expr>) -> Result<Plan> {
        let conjuncts = predicate.into_iter().flat_map(Expr::into_conjuncts);
        let (nested, plain): (Vec<_>, Vec<_>) = conjuncts.partition(|c| self.has_subquery(c));
        let mut plan = plan.filter(plain);
        if nested.is_empty() {
            return Ok(plan);
        }
        let columns = plan.columns();
        for conjunct in nested {
            let mut conjunct = [conjunct];
            plan = self.attach_subqueries(plan, &mut conjunct)?.filter(conjunct);
        }
        Ok(plan.project(columns))
    }

    /// Rows of expressions that read no column.
    pub(super) fn values_plan(
        &mut self,
        rows: Vec<Vec<Expr>>,
        types: Vec<DataType>,
    ) -> Result<Plan> {
        if !rows.iter().flatten().any(|expr| self.deferred.holds(expr, |_| true)) {
            return Ok(Plan::Values { rows, types });
        }
        let mut parts = Vec::new();
        for row in rows {
            if row.iter().any(|expr| self.deferred.holds(expr, |_| true)) {
                self.count_relations(1)?;
                parts.push(self.project(Plan::unit(), row)?);
            } else if let Some(Plan::Values { rows, .. }) = parts.last_mut() {
                rows.push(row);
            } else {
                parts.push(Plan::Values { rows: vec![row], types: types.clone() });
            }
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Plan::Union(parts) })
    }

    /// Runs `right`, which may read the row at the current depth, for each row of `left`.
    pub(super) fn apply(&self, kind: ApplyKind, left: Plan, mut right: Plan) -> Plan {
        let arguments = self.outer.close(&mut right);
        Plan::Apply(Apply { kind, left: left.into(), right: right.into(), arguments, guard: None })
    }

    pub(super) fn has_subquery(&self, expr: &Expr) -> bool {
        self.deferred.holds(expr, Deferred::is_subquery)
    }

    /// The distinct placeholders of a kind that have no other of that kind inside them.
    fn innermost(&self, exprs: &[Expr], kind: fn(&Deferred) -> bool) -> Result<Vec<Expr>> {
        let mut all = Vec::new();
        for expr in exprs.iter().filter(|expr| self.deferred.holds(expr, kind)) {
            expr.visit(&mut |node| all.extend(self.deferred.is(node, kind).then_some(node)));
        }
        let mut found = Vec::new();
        for node in all {
            if !inputs(node).any(|input| self.deferred.holds(input, kind)) {
                check_width(intern(&mut found, node))?;
            }
        }
        Ok(found.into_iter().cloned().collect())
    }

    /// Adds the inputs of placeholders to a plan's columns, and says where those of each are.
    fn with_inputs(
        &mut self,
        plan: Plan,
        placeholders: &[Expr],
    ) -> Result<(Plan, Vec<Vec<usize>>)> {
        let mut columns = plan.columns();
        let width = columns.len();
        let mut position = |input: &Expr| {
            let position = input.as_column().unwrap_or_else(|| intern(&mut columns, input.clone()));
            check_width(columns.len() - width).map(|()| position)
        };
        let positions = placeholders.iter().map(|call| inputs(call).map(&mut position).collect());
        let positions = positions.collect::<Result<_>>()?;
        Ok((if columns.len() == width { plan } else { self.project(plan, columns)? }, positions))
    }

    fn attach_windows(&mut self, plan: Plan, exprs: &mut [Expr]) -> Result<Plan> {
        let placeholders = self.innermost(exprs, Deferred::is_window)?;
        if placeholders.is_empty() {
            return Ok(plan);
        }
        let (mut plan, positions) = self.with_inputs(plan, &placeholders)?;
        let mut windows = Vec::new();
        let mut calls = Vec::new();
        for (placeholder, at) in placeholders.into_iter().zip(positions) {
            let deferred = self.deferred.get(&placeholder);
            let Some(Deferred::Window { partition, order, call }) = deferred.as_deref() else {
                continue;
            };
            let all = |inputs: &[usize]| inputs.iter().map(|&input| at[input]).collect::<Vec<_>>();
            let order = order.iter().map(|key| SortKey { column: at[key.column], ..*key });
            let window = intern(&mut windows, (all(partition), order.collect::<Vec<_>>()));
            let (arguments, filter) = (all(&call.arguments), call.filter.map(|input| at[input]));
            calls.push((window, placeholder, WindowCall { arguments, filter, ..call.clone() }));
        }
        let width = plan.width();
        let mut results = Vec::new();
        for (index, (partition, order)) in windows.into_iter().enumerate() {
            let own = calls.extract_if(.., |(window, ..)| *window == index);
            let calls = own.map(|(_, placeholder, call)| {
                let column = Expr::column(width + results.len(), placeholder.data_type().clone());
                results.push((placeholder, column));
                call
            });
            let (input, calls) = (plan.into(), calls.collect());
            plan = Plan::Window(Window { input, partition, order, ties: Vec::new(), calls });
        }
        exprs.iter_mut().for_each(|expr| replace(expr, &results));
        check_depth(&plan).map(|()| plan)
    }

    /// As in PostgreSQL, the calls that are nested equally deep advance in step.
    fn attach_sets(&mut self, mut plan: Plan, exprs: &mut [Expr]) -> Result<Plan> {
        loop {
            let placeholders = self.innermost(exprs, Deferred::is_set)?;
            if placeholders.is_empty() {
                return Ok(plan);
            }
            let columns;
            (plan, columns) = self.project_set(plan, &placeholders)?;
            let values = columns.into_iter().map(|mut columns| match columns.len() {
                1 => Ok(columns.remove(0).1),
                _ => structure(columns),
            });
            let values: Vec<Expr> = values.collect::<Result<_>>()?;
            let results: Vec<_> = placeholders.into_iter().zip(values).collect();
            exprs.iter_mut().for_each(|expr| replace(expr, &results));
        }
    }

    /// Runs set-returning calls in step, and returns the named columns of each.
    pub(super) fn project_set(
        &mut self,
        plan: Plan,
        placeholders: &[Expr],
    ) -> Result<(Plan, Vec<Named>)> {
        let (plan, positions) = self.with_inputs(plan, placeholders)?;
        let mut next = plan.width()..;
        let (mut calls, mut columns) = (Vec::new(), Vec::new());
        for (placeholder, arguments) in placeholders.iter().zip(positions) {
            let deferred = self.deferred.get(placeholder);
            let Some(Deferred::Set(function)) = deferred.as_deref() else { continue };
            let own = function.fields().iter().zip(&mut next).map(|(field, index)| {
                (field.name.clone(), Expr::column(index, field.data_type.clone()))
            });
            columns.push(own.collect());
            calls.push(SetCall { function: function.clone(), arguments });
        }
        Ok((Plan::ProjectSet { input: plan.into(), calls }, columns))
    }

    fn attach_subqueries(&mut self, plan: Plan, exprs: &mut [Expr]) -> Result<Plan> {
        let mut host = Host { plan, guard: Vec::new(), attached: Vec::new() };
        exprs.iter_mut().try_for_each(|expr| self.attach_within(expr, &mut host))?;
        Ok(host.plan)
    }

    /// Walks in the order of evaluation, so a guard holds only subqueries that are attached.
    fn attach_within(&mut self, expr: &mut Expr, host: &mut Host) -> Result<()> {
        if !self.has_subquery(expr) {
            return Ok(());
        }
        let guards = host.guard.len();
        let is_placeholder = self.deferred.is(expr, Deferred::is_subquery);
        match expr {
            Expr::Case { branches, otherwise } => {
                for (condition, result) in branches {
                    self.attach_within(condition, host)?;
                    host.guard.push(condition.clone().test(Test::IsTrue));
                    self.attach_within(result, host)?;
                    host.guard.pop();
                    host.guard.push(condition.clone().test(Test::IsNotTrue));
                }
                self.attach_within(otherwise, host)?;
            }
            Expr::Coalesce(operands) if !is_placeholder => {
                self.attach_in_turn(operands, Expr::is_null_datum, host)?;
            }
            Expr::And(all) => self.attach_in_turn(all, |e| e.test(Test::IsNotFalse), host)?,
            Expr::Or(all) => self.attach_in_turn(all, |e| e.test(Test::IsNotTrue), host)?,
            _ => expr.children_mut().try_for_each(|child| self.attach_within(child, host))?,
        }
        host.guard.truncate(guards);
        if is_placeholder {
            *expr = self.attach(expr, host)?;
        }
        Ok(())
    }

    /// Each operand is evaluated only if `goes_on` is true of all before it.
    fn attach_in_turn(
        &mut self,
        operands: &mut [Expr],
        goes_on: fn(Expr) -> Expr,
        host: &mut Host,
    ) -> Result<()> {
        for operand in operands {
            self.attach_within(operand, host)?;
            host.guard.push(goes_on(operand.clone()));
        }
        Ok(())
    }

    /// Adds the `Apply` for one subquery, unless one already covers it, and returns its column.
    fn attach(&mut self, placeholder: &Expr, host: &mut Host) -> Result<Expr> {
        let mut attached = host.attached.iter();
        if let Some((.., column)) =
            attached.find(|(other, guard, _)| other == placeholder && host.guard.starts_with(guard))
        {
            return Ok(column.clone());
        }
        let deferred = self.deferred.get(placeholder);
        let Some(Deferred::Subquery { kind, plan, .. }) = deferred.as_deref() else {
            unreachable!("the caller has checked that it is a subquery");
        };
        let right = match self.deferred.place(placeholder) {
            true => self.counted(plan.clone())?,
            false => self.copy_plan(plan)?,
        };
        // A volatile condition could come out differently here, and what follows relies on it.
        let stable = host.guard.iter().take_while(|condition| condition.is_immutable());
        let conditions = stable.map(|c| self.copy_expr(c)).collect::<Result<Vec<_>>>()?;
        let guard = (!conditions.is_empty()).then(|| Expr::and(conditions.clone()));

        let mut left = std::mem::replace(&mut host.plan, Plan::unit());
        let mut arguments = Vec::new();
        for input in inputs(placeholder) {
            let mut argument = match &guard {
                Some(guard) if input.can_fail() => only_if(self.copy_expr(guard)?, input.clone()),
                _ => input.clone(),
            };
            if !argument.is_immutable() {
                let mut columns = left.columns();
                let column = Expr::column(columns.len(), argument.data_type().clone());
                columns.push(std::mem::replace(&mut argument, column));
                left = left.project(columns);
            }
            arguments.push(argument);
        }
        let column = Expr::column(left.width(), placeholder.data_type().clone());
        let (kind, left, right) = (*kind, left.into(), right.into());
        host.plan = Plan::Apply(Apply { kind, left, right, arguments, guard });
        host.attached.push((placeholder.clone(), conditions, column.clone()));
        check_depth(&host.plan).map(|()| column)
    }
}

/// Columns with their names.
pub(super) type Named = Vec<(String, Expr)>;

/// Puts the second of each pair wherever the first is.
fn replace(expr: &mut Expr, results: &[(Expr, Expr)]) {
    let is_candidate = matches!(expr, Expr::Coalesce(_));
    match results.iter().find(|(placeholder, _)| is_candidate && placeholder == expr) {
        Some((_, result)) => *expr = result.clone(),
        None => expr.children_mut().for_each(|child| replace(child, results)),
    }
}
