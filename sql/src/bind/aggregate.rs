//! Aggregate calls and GROUP BY.
//!
//! The select list is bound over the input row, with the result of the n-th call standing as the
//! n-th column past that row's end. Once every call and key is known, [`Grouping::apply`] restates
//! it over the aggregate's output.

use freshet_expr::{AggregateFunction, Coercion, Expr};
use freshet_plan::{Aggregate, AggregateCall, Plan, SortKey};
use freshet_types::{DataType, Error, Result, error};

use super::Binder;
use super::expression::Site;
use super::function::Call;
use super::query::check_width;
use super::scope::Scope;
use super::select::sort_item;

/// The clause of the site where an aggregate's arguments are bound.
const ARGUMENTS: &str = "aggregate arguments";

/// An expression, and where it starts in the text.
pub(super) struct Located {
    pub expr: Expr,
    pub position: Option<usize>,
}

/// The grouping keys and aggregate calls of one SELECT.
#[derive(Default)]
pub(super) struct Grouping {
    /// What the projection below the aggregate computes. Keys and calls refer to these.
    inputs: Vec<Expr>,
    keys: Vec<usize>,
    calls: Vec<AggregateCall>,
    /// Each mention of an input column outside a call, with its position in the text.
    mentions: Vec<(usize, usize)>,
}

impl Grouping {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.calls.is_empty()
    }

    pub fn mention(&mut self, expr: &Expr, position: usize) {
        expr.visit_columns(|column| self.mentions.push((column, position)));
    }

    pub fn add_key(&mut self, key: Expr) -> Result<()> {
        let input = intern(&mut self.inputs, key)?;
        intern(&mut self.keys, input).map(drop)
    }

    /// Aggregates `plan`, and rewrites `outputs` to read the result.
    pub fn apply<'e>(
        mut self,
        plan: Plan,
        scope: &Scope,
        outputs: impl Iterator<Item = &'e mut Located>,
    ) -> Result<Plan> {
        let outputs: Vec<&mut Located> = outputs.collect();
        for output in &outputs {
            self.check(&output.expr, scope, output.position)?;
        }
        outputs.into_iter().for_each(|output| self.restate(&mut output.expr, scope.width));
        let input = Box::new(plan.project(self.inputs));
        Ok(Plan::Aggregate(Aggregate { input, group: self.keys, calls: self.calls }))
    }

    fn key_of(&self, expr: &Expr) -> Option<usize> {
        self.keys.iter().position(|&input| self.inputs[input] == *expr)
    }

    /// Checks that `expr` has one value in each group. A column whose table's primary key is
    /// grouped has, and becomes a key too.
    fn check(&mut self, expr: &Expr, scope: &Scope, start: Option<usize>) -> Result<()> {
        if self.key_of(expr).is_some() {
            return Ok(());
        }
        let Some(column) = expr.as_column().filter(|&column| column < scope.width) else {
            return expr.children().try_for_each(|child| self.check(child, scope, start));
        };
        let is_grouped =
            |column| self.keys.iter().any(|&input| self.inputs[input].as_column() == Some(column));
        match scope.primary_key_beside(column).is_some_and(|key| key.into_iter().all(is_grouped)) {
            true => self.add_key(expr.clone()),
            false => Err(self.ungrouped(column, scope, start)),
        }
    }

    fn ungrouped(&self, column: usize, scope: &Scope, start: Option<usize>) -> Error {
        let mention = self.mentions.iter().find(|&&(c, at)| c == column && Some(at) >= start);
        error!(
            GroupingError,
            "column \"{}\" must appear in the GROUP BY clause or be used in an aggregate function",
            scope.describe(column)
        )
        .at(mention.map(|&(_, position)| position).or(start))
    }

    fn restate(&self, expr: &mut Expr, input_width: usize) {
        if let Some(key) = self.key_of(expr) {
            *expr = Expr::column(key, expr.data_type().clone());
        } else if let Expr::Column { index, .. } = expr {
            *index = self.keys.len() + (*index - input_width);
        } else {
            expr.children_mut().for_each(|child| self.restate(child, input_width));
        }
    }
}

/// The position of `item`, which is added if it is new.
fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> Result<usize> {
    if let Some(found) = items.iter().position(|other| *other == item) {
        return Ok(found);
    }
    items.push(item);
    check_width(items.len()).map(|()| items.len() - 1)
}

impl<'a> Binder<'a> {
    pub(super) fn aggregate(
        &mut self,
        name: &str,
        call: &Call<'a>,
        site: &mut Site,
    ) -> Result<Expr> {
        let mut inner = Site::new(site.scope, ARGUMENTS);
        let (function, arguments) = self.aggregate_arguments(name, call, &mut inner)?;
        let Some(grouping) = &mut site.grouping else {
            return Err(match site.clause {
                ARGUMENTS => error!(GroupingError, "aggregate function calls cannot be nested"),
                clause => error!(GroupingError, "aggregate functions are not allowed in {clause}"),
            });
        };
        let inputs = &mut grouping.inputs;
        let arguments = arguments.into_iter().map(|argument| intern(inputs, argument));
        let arguments = arguments.collect::<Result<_>>()?;
        let mut order = Vec::new();
        for item in call.order {
            let (written, key) = sort_item(item)?;
            let column = intern(inputs, self.expression(written, &mut inner)?)?;
            order.push(SortKey { column, ..key });
        }
        // Only a list shows the order of its inputs.
        if function.kind() != freshet_expr::AggregateKind::List {
            order.clear();
        }
        let filter = call.filter.map(|written| {
            intern(inputs, self.condition(written, &mut Site::new(site.scope, "FILTER"), "FILTER")?)
        });
        let data_type = function.result_type().clone();
        let call = AggregateCall {
            function,
            arguments,
            distinct: false,
            filter: filter.transpose()?,
            order,
        };
        Ok(Expr::column(site.scope.width + intern(&mut grouping.calls, call)?, data_type))
    }

    fn aggregate_arguments(
        &mut self,
        name: &str,
        call: &Call<'a>,
        site: &mut Site,
    ) -> Result<(AggregateFunction, Vec<Expr>)> {
        if call.distinct {
            return Err(Error::unsupported("DISTINCT in an aggregate")
                .with_hint("Aggregate over a subquery that has SELECT DISTINCT."));
        }
        let mut operands = self.operands(call.arguments.iter().copied(), site)?;
        if let ("jsonb_agg", [only]) = (name, operands.as_mut_slice())
            && self.type_of(only) != Some(DataType::Jsonb)
        {
            let converted = self.call_function("to_jsonb", vec![only.clone()])?;
            *only = only.replaced(converted);
        }
        let function = AggregateFunction::resolve(name, &self.types_of(&operands))?;
        if operands.is_empty() && !call.star {
            let advice = "must be used to call a parameterless aggregate function";
            return Err(error!(WrongObjectType, "{name}(*) {advice}"));
        }
        let arguments = operands.into_iter().map(|operand| match function.argument_type() {
            Some(wanted) => self.coerce(operand, wanted, Coercion::Implicit),
            None => self.settle(operand),
        });
        let arguments = arguments.collect::<Result<_>>()?;
        Ok((function, arguments))
    }
}
