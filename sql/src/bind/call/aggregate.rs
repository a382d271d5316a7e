//! Aggregate calls, and GROUPING.
//!
//! A call belongs to the innermost query whose columns it reads, which need not be the one it is
//! written in. To a subquery, such a call is one more value from outside.

use freshet_expr::{AggregateFunction, Expr};
use freshet_plan::{AggregateCall, SortKey};
use freshet_types::{DataType, Result, error};

use super::{Call, window};
use crate::bind::coerce::{Operand, Value};
use crate::bind::deferred::Deferred;
use crate::bind::expression::{AGGREGATE_ARGUMENTS, Site, only_if};
use crate::bind::query::{check_equality, check_ordering, check_width, sort_item};
use crate::bind::{Binder, intern};

/// GROUPING gives one bit of an integer for each.
const MAX_GROUPING_ARGUMENTS: usize = 31;

impl<'a> Binder<'a> {
    pub(super) fn aggregate(&mut self, name: &str, call: &Call<'a>, site: &Site) -> Result<Expr> {
        let mentions = self.outer.mentions.len();
        let inner = Site::new(site.scope, AGGREGATE_ARGUMENTS).with_subqueries();
        let mut operands = self.arguments(name, call, &inner)?;
        let mut order = Vec::new();
        for item in call.within_group {
            let (written, key) = sort_item(item)?;
            order.push(SortKey { column: operands.len(), ..key });
            operands.push(self.operand(written, &inner)?);
        }
        if window::is_window_function(name) && call.order.is_empty() && order.is_empty() {
            return Err(window::needs_over(name));
        }
        let distinct = operands.iter().filter(|_| call.distinct).map(|operand| self.copy(operand));
        let distinct = distinct.collect::<Result<_>>()?;
        let (function, mut inputs) = self.resolve_aggregate(name, call, operands)?;
        let arguments: Vec<usize> = (0..inputs.len()).collect();
        let keys = self.aggregate_order(call, distinct, &inner)?;
        for (expr, key) in keys.into_iter().filter(|_| function.is_order_sensitive()) {
            order.push(SortKey { column: intern(&mut inputs, expr), ..key });
        }
        let filter = self.aggregate_filter(call, &mut inputs, Site::new(site.scope, "FILTER"))?;
        let result = function.result_type().clone();
        let call = AggregateCall { function, arguments, distinct: call.distinct, filter, order };
        self.place_aggregate(Deferred::Aggregate(call), inputs, result, mentions, site)
    }

    /// The order of a call's rows. As in PostgreSQL, the arguments that are to be `distinct`
    /// complete it.
    fn aggregate_order(
        &mut self,
        call: &Call<'a>,
        distinct: Vec<Operand>,
        site: &Site,
    ) -> Result<Vec<(Expr, SortKey)>> {
        let distinct = distinct.into_iter().map(|operand| self.settle(operand));
        let distinct: Vec<Expr> = distinct.collect::<Result<_>>()?;
        let mut keys = Vec::new();
        for item in call.order {
            let (written, key) = sort_item(item)?;
            let position = self.locate.start(written);
            let expr = self.expression(written, site)?;
            check_ordering(expr.data_type()).map_err(|error| error.at(position))?;
            if call.distinct && !distinct.contains(&expr) {
                let message = "in an aggregate with DISTINCT, ORDER BY expressions must appear in";
                return Err(error!(InvalidColumnReference, "{message} argument list").at(position));
            }
            keys.push((expr, key));
            check_width(keys.len())?;
        }
        for argument in distinct {
            check_equality(argument.data_type())?;
            if keys.iter().all(|(key, _)| *key != argument) {
                keys.push((argument, SortKey { column: 0, descending: false, nulls_first: false }));
            }
        }
        Ok(keys)
    }

    /// Chooses the overload and converts the arguments, those of WITHIN GROUP included.
    pub(super) fn resolve_aggregate(
        &mut self,
        name: &str,
        call: &Call<'a>,
        mut operands: Vec<Operand<'a>>,
    ) -> Result<(AggregateFunction, Vec<Expr>)> {
        call.refuse_null_treatment(name)?;
        if call.is_variadic {
            return Err(error!(UndefinedFunction, "aggregate {name} takes no VARIADIC argument"));
        }
        self.settle_rows(&mut operands)?;
        if let Some(first) =
            operands.first().filter(|_| AggregateFunction::converts_arguments(name))
        {
            let written = first.written;
            let settled = operands.into_iter().map(|o| self.settle(o)).collect::<Result<_>>()?;
            let prepared = AggregateFunction::prepare_arguments(name, settled, self.zone())?;
            let operand = |expr| Operand { value: Value::Typed(expr), written };
            operands = prepared.into_iter().map(operand).collect();
        }
        let function = AggregateFunction::resolve(name, &self.types_of(&operands))?;
        function.result_type().check_size()?;
        check_clauses(name, call, &function)?;
        let arguments = self.coerce_all(operands, function.argument_types())?;
        Ok((function, arguments))
    }

    /// Adds the condition of FILTER to a call's inputs, and returns its position. The other inputs
    /// are kept from failing on the rows that it leaves out.
    pub(super) fn aggregate_filter(
        &mut self,
        call: &Call<'a>,
        inputs: &mut Vec<Expr>,
        site: Site,
    ) -> Result<Option<usize>> {
        let Some(written) = call.filter else { return Ok(None) };
        let condition = self.condition(written, &site.with_subqueries(), "FILTER")?;
        for input in inputs.iter_mut().filter(|_| condition.is_immutable()) {
            let is_constant =
                !input.any(&|e| matches!(e, Expr::Column { .. } | Expr::Outer { .. }));
            if (input.can_fail() && !is_constant) || self.has_subquery(input) {
                *input = only_if(self.copy_expr(&condition)?, input.clone());
            }
        }
        Ok(Some(intern(inputs, condition)))
    }

    pub(super) fn grouping(&mut self, call: &Call<'a>, site: &Site) -> Result<Expr> {
        call.refuse_aggregate_syntax("grouping")?;
        let mentions = self.outer.mentions.len();
        let operands =
            self.arguments("grouping", call, &Site { allows_aggregates: false, ..*site })?;
        if operands.is_empty() {
            return Err(error!(SyntaxError, "GROUPING needs an argument"));
        }
        if operands.len() > MAX_GROUPING_ARGUMENTS {
            return Err(error!(TooManyArguments, "GROUPING must have fewer than 32 arguments"));
        }
        let inputs = operands.into_iter().map(|o| self.settle(o)).collect::<Result<_>>()?;
        self.place_aggregate(Deferred::Grouping, inputs, DataType::Int4, mentions, site)
    }

    /// Gives a call to the query that it belongs to. Its own mentions start at `mentions`.
    fn place_aggregate(
        &mut self,
        call: Deferred,
        mut inputs: Vec<Expr>,
        result: DataType,
        mentions: usize,
        site: &Site,
    ) -> Result<Expr> {
        let here = self.outer.depth();
        let mut innermost = None;
        for input in &inputs {
            input.visit(&mut |node| {
                let depth = self.outer.source(node).map(|(depth, _)| *depth);
                innermost = innermost.max(depth).max(node.as_column().map(|_| here));
            });
        }
        let owner = innermost.unwrap_or(here);
        let refused = match owner == here {
            true => (!site.allows_aggregates).then_some(site.clause),
            false => self.outer.row(owner).refuses_aggregates,
        };
        for input in &mut inputs {
            input.rewrite(&mut |node| {
                if let Some((_, expr)) =
                    self.outer.source(node).filter(|(depth, _)| *depth == owner)
                {
                    *node = expr.clone();
                }
            });
        }
        let is_nested =
            inputs.iter().any(|input| self.deferred.holds(input, Deferred::is_aggregate));
        if is_nested || refused == Some(AGGREGATE_ARGUMENTS) {
            let error = error!(GroupingError, "aggregate function calls cannot be nested");
            return Err(error.at(self.deferred.last_aggregate.filter(|_| is_nested)));
        }
        if let Some(clause) = refused {
            let is_grouping = call == Deferred::Grouping;
            let kind = if is_grouping { "grouping operations" } else { "aggregate functions" };
            return Err(error!(GroupingError, "{kind} are not allowed in {clause}"));
        }
        self.outer.mentions.extract_if(mentions.., |mention| mention.depth == owner).for_each(drop);
        let placeholder = self.deferred.defer(call, inputs, result)?;
        Ok(if owner == here { placeholder } else { self.outer.free(owner, placeholder) })
    }
}

/// Checks that a call has the clauses that its function needs, and no others.
fn check_clauses(name: &str, call: &Call, function: &AggregateFunction) -> Result<()> {
    let is_within = !call.within_group.is_empty();
    let problem = if function.is_ordered_set() && !is_within {
        format!("WITHIN GROUP is required for ordered-set aggregate {name}")
    } else if is_within && !function.is_ordered_set() {
        format!("{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP")
    } else if is_within && (call.distinct || !call.order.is_empty()) {
        let clause = if call.distinct { "DISTINCT" } else { "multiple ORDER BY clauses" };
        return Err(error!(SyntaxError, "cannot use {clause} with WITHIN GROUP"));
    } else if is_within && function.direct_arguments() != call.arguments.len() {
        let (wanted, found) = (function.direct_arguments(), call.arguments.len());
        let message = format!("ordered-set aggregate {name} requires {wanted} direct arguments");
        return Err(error!(UndefinedFunction, "{message}, not {found}"));
    } else if call.arguments.is_empty() && !call.star && !is_within {
        format!("{name}(*) must be used to call a parameterless aggregate function")
    } else {
        return Ok(());
    };
    Err(error!(WrongObjectType, "{problem}"))
}
