//! UNION, INTERSECT and EXCEPT.
//!
//! A run of UNIONs is one operator, however long. The other two count each distinct row on each
//! side, and give it as often as the counts call for.

use freshet_expr::{AggregateFunction, Coercion, Expr, common_type};
use freshet_plan::{Aggregate, AggregateCall, Plan};
use freshet_types::{DataType, Datum, Error, Field, Result, error};
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::select::distinct;
use super::{Draft, Origin, Rows, Wanted, check_equality};
use crate::bind::{Binder, check_depth};

/// An operand, or the result of the operations so far: the rows of all the branches.
pub(super) struct Side<'a> {
    branches: Vec<Plan>,
    pub fields: Vec<Field>,
    origins: Vec<Origin<'a>>,
    /// Whether duplicates are yet to be removed.
    is_distinct: bool,
}

impl<'a> Side<'a> {
    fn of(mut draft: Draft<'a>) -> Side<'a> {
        let mut origins = std::mem::take(&mut draft.origins);
        let Rows { plan, fields } = draft.unordered();
        origins.resize(fields.len(), Origin::default());
        Side { branches: vec![plan], fields, origins, is_distinct: false }
    }

    /// Where a column is written.
    pub fn position(&self, column: usize) -> Option<usize> {
        self.origins[column].position
    }

    pub fn into_rows(mut self) -> Rows {
        let is_single = self.branches.len() == 1;
        let plan = if is_single { self.branches.remove(0) } else { Plan::Union(self.branches) };
        Rows { plan: if self.is_distinct { distinct(plan) } else { plan }, fields: self.fields }
    }

    /// The branches, as a part of a union that is or is not distinct.
    fn into_branches(self, is_distinct: bool) -> Vec<Plan> {
        if is_distinct || !self.is_distinct { self.branches } else { vec![self.into_rows().plan] }
    }

    /// Keeps the columns of these names, in this order.
    fn keep(self, names: &[String]) -> Result<Side<'a>> {
        let columns = names.iter().map(|name| {
            let mut found =
                (0..self.fields.len()).filter(|&index| self.fields[index].name == *name);
            match (found.next(), found.next()) {
                (Some(only), None) => Ok(only),
                (None, _) => Err(error!(
                    UndefinedColumn,
                    "column \"{name}\" of CORRESPONDING is not on both sides"
                )),
                _ => {
                    Err(error!(AmbiguousColumn, "column \"{name}\" of CORRESPONDING is ambiguous"))
                }
            }
        });
        let columns: Vec<usize> = columns.collect::<Result<_>>()?;
        let origins = columns.iter().map(|&index| self.origins[index].clone()).collect();
        let Rows { plan, fields } = self.into_rows();
        let fields = columns.iter().map(|&index| fields[index].clone()).collect();
        Ok(Side { branches: vec![plan.select(columns)], fields, origins, is_distinct: false })
    }
}

/// Whether a set operation keeps duplicates.
pub(super) fn is_all(quantifier: SetQuantifier) -> Result<bool> {
    match quantifier {
        SetQuantifier::All => Ok(true),
        SetQuantifier::None | SetQuantifier::Distinct => Ok(false),
        _ => Err(Error::unsupported("BY NAME").with_hint("Use CORRESPONDING.")),
    }
}

impl<'a> Binder<'a> {
    pub(super) fn set_operations(
        &mut self,
        body: &'a SetExpr,
        order: &'a [ast::OrderByExpr],
    ) -> Result<Draft<'a>> {
        let rows = self.side(body)?.into_rows();
        if order.is_empty() {
            return Ok(Draft::of(rows));
        }
        let draft = self.ordered(rows.into_input(), order)?;
        match draft.origins.get(draft.fields.len()) {
            None => Ok(draft),
            Some(extra) => Err(error!(FeatureNotSupported, "invalid UNION/INTERSECT/EXCEPT ORDER BY clause")
                .with_detail("Only result column names can be used, not expressions or functions.")
                .with_hint("Add the expression/function to every SELECT, or move the UNION into a FROM clause.")
                .at(extra.position)),
        }
    }

    /// Operations lean to the left, so that way is walked in a loop.
    pub(super) fn side(&mut self, mut body: &'a SetExpr) -> Result<Side<'a>> {
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            steps.push((*op, is_all(*set_quantifier)?, &**right));
            body = left;
        }
        let mut side = Side::of(self.body(body, &[], Wanted::Open)?);
        for (operator, all, written) in steps.into_iter().rev() {
            let right = self.nested(|binder| binder.side(written))?;
            side = self.combine(side, (operator, all), right, written)?;
        }
        Ok(side)
    }

    /// `written` is the right operand.
    pub(super) fn combine(
        &mut self,
        left: Side<'a>,
        (operator, all): (SetOperator, bool),
        right: Side<'a>,
        written: &SetExpr,
    ) -> Result<Side<'a>> {
        let (mut left, mut right) =
            corresponding(left, right, &self.locate.corresponding(written))?;
        let types = self.common_types(&operator.to_string(), &left, &right)?;
        if operator != SetOperator::Union || !all {
            for (data_type, origin) in types.iter().zip(&left.origins) {
                check_equality(data_type).map_err(|error| error.at(origin.position))?;
            }
        }
        self.convert(&mut left, &types)?;
        self.convert(&mut right, &types)?;
        let (fields, origins) = (left.fields.clone(), left.origins.clone());
        let branches = match operator {
            SetOperator::Union => {
                let mut branches = left.into_branches(!all);
                branches.extend(right.into_branches(!all));
                return Ok(Side { branches, fields, origins, is_distinct: !all });
            }
            SetOperator::Intersect | SetOperator::Except => {
                vec![self.count_sides([left, right], operator == SetOperator::Intersect, all)?]
            }
            SetOperator::Minus => return Err(Error::unsupported("MINUS").with_hint("Use EXCEPT.")),
        };
        check_depth(&branches[0])?;
        Ok(Side { branches, fields, origins, is_distinct: false })
    }

    pub(super) fn common_types(
        &self,
        operator: &str,
        left: &Side,
        right: &Side,
    ) -> Result<Vec<DataType>> {
        if left.fields.len() != right.fields.len() {
            let message = format!("each {operator} query must have the same number of columns");
            let position = right.origins.first().and_then(|first| first.position);
            return Err(error!(SyntaxError, "{message}").at(position));
        }
        let type_of = |side: &Side, index: usize| match &side.origins[index].untyped {
            Some(operand) => self.type_of(operand),
            None => Some(side.fields[index].data_type.clone()),
        };
        let types = (0..left.fields.len()).map(|index| {
            common_type(operator, &[type_of(left, index), type_of(right, index)])
                .map_err(|error| error.at(right.origins[index].position))
        });
        types.collect()
    }

    /// Gives a side's columns these types.
    pub(super) fn convert(&mut self, side: &mut Side<'a>, types: &[DataType]) -> Result<()> {
        let mut outputs = Vec::new();
        for (index, (field, wanted)) in side.fields.iter_mut().zip(types).enumerate() {
            let column =
                Expr::column(index, std::mem::replace(&mut field.data_type, wanted.clone()));
            outputs.push(match side.origins[index].untyped.take() {
                Some(operand) => self.coerce(operand, wanted, Coercion::Implicit)?,
                None => column.cast(wanted, Coercion::Implicit, self.zone())?,
            });
        }
        if outputs.iter().any(|output| output.as_column().is_none()) {
            self.count_copy(outputs.len() * (side.branches.len() - 1))?;
            let branches = side.branches.drain(..).map(|branch| branch.project(outputs.clone()));
            side.branches = branches.collect();
        }
        Ok(())
    }

    /// INTERSECT, or else EXCEPT.
    fn count_sides(&mut self, sides: [Side; 2], is_intersect: bool, all: bool) -> Result<Plan> {
        let width = sides[0].fields.len();
        let mut marked = Vec::new();
        for (side, is_left) in sides.into_iter().zip([true, false]) {
            for branch in side.into_branches(!all) {
                let mut outputs = branch.columns();
                outputs.extend([is_left, !is_left].map(Expr::boolean));
                marked.push(branch.project(outputs));
            }
        }
        let function = AggregateFunction::resolve("count", &[])?;
        let calls = [width, width + 1].map(|mark| AggregateCall {
            function: function.clone(),
            arguments: Vec::new(),
            distinct: false,
            filter: Some(mark),
            order: Vec::new(),
        });
        let (input, group) = (Plan::Union(marked).into(), (0..width).collect());
        let counted = Plan::Aggregate(Aggregate { input, group, calls: calls.into() });

        let zone = self.zone();
        let [left, right] = [width, width + 1].map(|count| Expr::column(count, DataType::Int8));
        let [zero, one] = [0, 1].map(|number| Expr::constant(Datum::Int(number), DataType::Int8));
        let plan = if all {
            let copies = match is_intersect {
                true => Expr::function("least", vec![left, right], zone)?,
                false => Expr::operator("-", vec![left, right], zone)?,
            };
            let series = self.series(one, copies)?;
            self.project_set(counted, &[series])?.0
        } else {
            counted.filter([
                Expr::operator(">", vec![left, zero.clone()], zone)?,
                Expr::operator(if is_intersect { ">" } else { "=" }, vec![right, zero], zone)?,
            ])
        };
        Ok(plan.select(0..width))
    }
}

/// Matches the sides' columns by name, if `words` are those of a CORRESPONDING clause.
fn corresponding<'a>(
    left: Side<'a>,
    right: Side<'a>,
    words: &[&str],
) -> Result<(Side<'a>, Side<'a>)> {
    let names: Vec<String> = match words {
        [] => return Ok((left, right)),
        [_, _, listed @ ..] => listed.iter().map(|name| (*name).to_owned()).collect(),
        [_] => {
            let names = left.fields.iter().map(|field| field.name.clone());
            names.filter(|name| right.fields.iter().any(|field| field.name == *name)).collect()
        }
    };
    super::check_width(names.len())?;
    if names.is_empty() {
        return Err(error!(SyntaxError, "CORRESPONDING needs a column name that both sides have"));
    }
    Ok((left.keep(&names)?, right.keep(&names)?))
}
