//! Grouping: the aggregate operator, and the select list restated over its output.
//!
//! With several grouping sets each input row is repeated once for each, with the keys outside that
//! set made NULL and the set's number as one more key. An empty set gives a row even when there is
//! no input, so those are aggregated apart.

use freshet_expr::Expr;
use freshet_plan::{Aggregate, AggregateCall, JoinKind, Plan, SortKey};
use freshet_types::{DataType, Error, Result, error};

use super::check_width;
use super::grouping_sets::{Grouping, Set};
use super::targets::Target;
use crate::bind::deferred::{Deferred, inputs};
use crate::bind::expression::{integer, only_if};
use crate::bind::scope::Scope;
use crate::bind::{Binder, intern};

/// The aggregate calls of one SELECT.
struct Calls {
    /// What the projection below the aggregate computes. The keys come first.
    inputs: Vec<Expr>,
    calls: Vec<AggregateCall>,
}

impl Grouping {
    fn key_of(&self, expr: &Expr) -> Option<usize> {
        self.keys.iter().position(|key| key == expr)
    }

    fn is_always_grouped(&self, column: usize) -> bool {
        let key = self.keys.iter().position(|key| key.as_column() == Some(column));
        key.is_some_and(|key| self.sets.iter().all(|set| set.contains(&key)))
    }

    /// The columns before the results of the calls: the keys, and the set's number if needed.
    fn width(&self) -> usize {
        self.keys.len() + usize::from(self.sets.len() > 1)
    }
}

/// The value for the set whose number is `number`, given that for each set.
fn by_set(values: impl Iterator<Item = Expr>, number: &Expr) -> Result<Expr> {
    let values: Vec<Expr> = values.collect();
    let data_type = values[0].data_type().clone();
    Expr::array(values, data_type).subscript(number.clone())
}

impl Binder<'_> {
    /// Aggregates `plan`, and rewrites `outputs` to read the result.
    pub(super) fn group(
        &mut self,
        plan: Plan,
        mut grouping: Grouping,
        scope: &Scope,
        outputs: Vec<&mut Target>,
    ) -> Result<Plan> {
        grouping.sets.sort_by_key(Set::is_empty);
        for output in &outputs {
            self.check_grouped(&output.expr, &mut grouping, scope, output.origin.position)?;
        }
        let mut calls = Calls { inputs: grouping.keys.clone(), calls: Vec::new() };
        for output in outputs {
            match grouping.key_of(&output.expr) {
                Some(key) => output.expr = Expr::column(key, output.expr.data_type().clone()),
                None => self.restate(&mut output.expr, &grouping, &mut calls)?,
            }
        }
        let Calls { inputs, calls } = calls;
        if !calls.is_empty() && scope.is_recursion {
            let message =
                "aggregate functions are not allowed in a recursive query's recursive term";
            return Err(error!(InvalidRecursion, "{message}").at(self.deferred.last_aggregate));
        }
        let input = self.project(plan, inputs)?;
        if grouping.sets.len() == 1 {
            let group = (0..grouping.keys.len()).collect();
            return Ok(Plan::Aggregate(Aggregate { input: input.into(), group, calls }));
        }
        match grouping.sets.iter().filter(|set| !set.is_empty()).count() {
            0 => Ok(group_whole(input, &grouping, 0, calls)),
            keyed if keyed == grouping.sets.len() => {
                self.group_by_sets(input, &grouping, keyed, calls)
            }
            keyed => {
                let whole = group_whole(self.copy_plan(&input)?, &grouping, keyed, calls.clone());
                Ok(Plan::Union(vec![self.group_by_sets(input, &grouping, keyed, calls)?, whole]))
            }
        }
    }

    /// Groups by each of the first `count` sets.
    fn group_by_sets(
        &mut self,
        input: Plan,
        Grouping { keys, sets }: &Grouping,
        count: usize,
        calls: Vec<AggregateCall>,
    ) -> Result<Plan> {
        self.count_copy(keys.len() * count)?;
        let number = match count {
            1 => integer(1),
            _ => self.series(integer(1), integer(count as i64))?,
        };
        let mut outputs = input.columns();
        let width = outputs.len();
        for key in 0..keys.len() {
            let is_in = sets[..count].iter().map(|set| set.contains(&key));
            let column = outputs[key].clone();
            outputs.push(match is_in.clone().all(|is_in| is_in) {
                true => column,
                false => only_if(by_set(is_in.map(Expr::boolean), &number)?, column),
            });
        }
        outputs.push(number);
        let group = (width..outputs.len()).collect();
        Ok(Plan::Aggregate(Aggregate { input: self.project(input, outputs)?.into(), group, calls }))
    }

    /// Checks that `expr` has one value in each group. A column whose table's primary key is
    /// grouped has, and becomes a key too.
    fn check_grouped(
        &self,
        expr: &Expr,
        grouping: &mut Grouping,
        scope: &Scope,
        start: Option<usize>,
    ) -> Result<()> {
        if grouping.key_of(expr).is_some() {
            return Ok(());
        }
        let checked = match self.deferred.get(expr).as_deref() {
            Some(Deferred::Grouping) if inputs(expr).any(|key| grouping.key_of(key).is_none()) => {
                let message = "arguments to GROUPING must be grouping expressions of the";
                return Err(error!(GroupingError, "{message} associated query level").at(start));
            }
            Some(Deferred::Aggregate(call)) if call.function.is_ordered_set() => {
                1 + call.function.direct_arguments()
            }
            Some(Deferred::Aggregate(_)) => 0,
            _ => usize::MAX,
        };
        let Some(column) = expr.as_column() else {
            let mut children = expr.children().take(checked);
            return children
                .try_for_each(|child| self.check_grouped(child, grouping, scope, start));
        };
        let key = scope.primary_key_beside(column);
        if !key.is_some_and(|key| key.into_iter().all(|part| grouping.is_always_grouped(part))) {
            return Err(self.ungrouped(column, scope, start));
        }
        let key = intern(&mut grouping.keys, expr.clone());
        grouping.sets.iter_mut().for_each(|set| _ = set.insert(key));
        check_width(grouping.keys.len())
    }

    fn ungrouped(&self, column: usize, scope: &Scope, start: Option<usize>) -> Error {
        let mentions = self.outer.mentions.iter();
        let mention = mentions
            .filter(|m| {
                (m.depth, m.column) == (self.outer.depth(), column) && Some(m.position) >= start
            })
            .min_by_key(|mention| mention.position);
        let name = scope.describe(column);
        let error = match mention {
            Some(mention) if mention.is_in_subquery => {
                error!(GroupingError, "subquery uses ungrouped column \"{name}\" from outer query")
            }
            _ => error!(
                GroupingError,
                "column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function"
            ),
        };
        error.at(mention.map(|mention| mention.position).or(start))
    }

    fn restate(&mut self, expr: &mut Expr, grouping: &Grouping, calls: &mut Calls) -> Result<()> {
        let column = |index| Expr::column(index, expr.data_type().clone());
        // A constant inside an expression keeps its value in the sets that lack an equal key.
        if let Some(key) = grouping.key_of(expr).filter(|_| expr.as_constant().is_none()) {
            *expr = column(key);
            return Ok(());
        }
        *expr = match self.deferred.get(expr).as_deref() {
            Some(Deferred::Aggregate(call)) => {
                let at: Vec<_> =
                    inputs(expr).map(|e| intern(&mut calls.inputs, e.clone())).collect();
                let order = call.order.iter().map(|key| SortKey { column: at[key.column], ..*key });
                let call = AggregateCall {
                    arguments: call.arguments.iter().map(|&input| at[input]).collect(),
                    filter: call.filter.map(|input| at[input]),
                    order: order.collect(),
                    ..call.clone()
                };
                let index = intern(&mut calls.calls, call);
                check_width(calls.inputs.len().max(calls.calls.len()))?;
                column(grouping.width() + index)
            }
            Some(Deferred::Grouping) if grouping.sets.len() == 1 => integer(0),
            Some(Deferred::Grouping) => {
                self.count_copy(grouping.sets.len())?;
                let keys: Vec<usize> =
                    inputs(expr).filter_map(|key| grouping.key_of(key)).collect();
                let bits = |set: &Set| {
                    keys.iter().fold(0, |bits, key| 2 * bits + i64::from(!set.contains(key)))
                };
                let number = Expr::column(grouping.keys.len(), DataType::Int4);
                by_set(grouping.sets.iter().map(bits).map(integer), &number)?
            }
            _ => {
                return expr
                    .children_mut()
                    .try_for_each(|child| self.restate(child, grouping, calls));
            }
        };
        Ok(())
    }
}

/// One row for each of the empty sets, which follow the first `keyed`.
fn group_whole(input: Plan, grouping: &Grouping, keyed: usize, calls: Vec<AggregateCall>) -> Plan {
    let mut plan = Plan::Aggregate(Aggregate { input: input.into(), group: Vec::new(), calls });
    let results = plan.columns();
    let mut rows: Vec<_> =
        (keyed..grouping.sets.len()).map(|n| vec![integer(n as i64 + 1)]).collect();
    let number = if let [only] = &mut rows[..] {
        only.remove(0)
    } else {
        plan = plan.join(JoinKind::Inner, Plan::Values { rows, types: vec![DataType::Int4] }, None);
        Expr::column(results.len(), DataType::Int4)
    };
    let keys = grouping.keys.iter().map(|key| Expr::null(key.data_type().clone()));
    plan.project(keys.chain([number]).chain(results).collect())
}
