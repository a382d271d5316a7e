//! ORDER BY and DISTINCT ON, which name their keys in the same way.

use freshet_plan::SortKey;
use freshet_types::{DataType, Result, error};
use sqlparser::ast::{self, OrderBySort};

use super::targets::{Target, Targets};
use super::{Draft, check_width};
use crate::bind::expression::Site;
use crate::bind::from::Input;
use crate::bind::{Binder, intern, refuse};

impl<'a> Binder<'a> {
    /// Applies ORDER BY to a query that is not a plain SELECT.
    pub(super) fn ordered(
        &mut self,
        input: Input,
        order: &'a [ast::OrderByExpr],
    ) -> Result<Draft<'a>> {
        let Input { plan, scope } = input;
        let mut targets = Targets::default();
        targets
            .extend(scope.visible().map(|c| (c.name.clone(), c.expr.clone())).collect(), None)?;
        let site = Site::new(&scope, "ORDER BY").with_subqueries();
        let order = self.sort_keys(order, &site, &mut targets)?;
        self.compute(plan, targets, order)
    }

    pub(super) fn sort_keys(
        &mut self,
        order: &'a [ast::OrderByExpr],
        site: &Site,
        targets: &mut Targets<'a>,
    ) -> Result<Vec<SortKey>> {
        let mut keys: Vec<SortKey> = Vec::new();
        for item in order {
            let (written, key) = sort_item(item)?;
            let column = self.key_target(written, "ORDER BY", site, targets)?;
            check_ordering(targets.values[column].expr.data_type())
                .map_err(|error| error.at(self.locate.start(written)))?;
            if keys.iter().all(|earlier| earlier.column != column) {
                keys.push(SortKey { column, ..key });
            }
        }
        Ok(keys)
    }

    /// The targets that DISTINCT ON names. The order must not put any other before one of them.
    pub(super) fn distinct_on(
        &mut self,
        written: &'a [ast::Expr],
        order: &[SortKey],
        site: &Site,
        targets: &mut Targets<'a>,
    ) -> Result<Vec<usize>> {
        let named = written.iter().map(|key| self.key_target(key, "DISTINCT ON", site, targets));
        let named: Vec<usize> = named.collect::<Result<_>>()?;
        let leading = order.iter().take_while(|key| named.contains(&key.column)).count();
        let mut columns = Vec::new();
        for (column, written) in named.iter().copied().zip(written) {
            let position = self.locate.start(written);
            check_equality(targets.values[column].expr.data_type()).map_err(|e| e.at(position))?;
            if leading < order.len() && order[..leading].iter().all(|key| key.column != column) {
                let message =
                    "SELECT DISTINCT ON expressions must match initial ORDER BY expressions";
                return Err(error!(InvalidColumnReference, "{message}").at(position));
            }
            intern(&mut columns, column);
        }
        Ok(columns)
    }

    /// The target that a key stands for, which is added if it is new.
    fn key_target(
        &mut self,
        written: &'a ast::Expr,
        clause: &str,
        site: &Site,
        targets: &mut Targets<'a>,
    ) -> Result<usize> {
        if let Some(column) = self.target_named(written, targets, clause)? {
            return Ok(column);
        }
        let expr = self.expression(written, site)?;
        if let Some(column) = targets.values.iter().position(|value| value.expr == expr) {
            return Ok(column);
        }
        targets.values.push(Target::new(expr, self.locate.start(written)));
        check_width(targets.values.len()).map(|()| targets.values.len() - 1)
    }
}

/// What to sort by, and a key with the direction but no column yet.
pub fn sort_item(item: &ast::OrderByExpr) -> Result<(&ast::Expr, SortKey)> {
    let ast::OrderByExpr { expr, options: ast::OrderByOptions { sort, nulls_first }, with_fill } =
        item;
    refuse(&[(with_fill.is_some(), "WITH FILL")])?;
    let descending = match sort {
        None | Some(OrderBySort::Asc) => false,
        Some(OrderBySort::Desc) => true,
        Some(OrderBySort::Using(operator)) => match operator.to_string().as_str() {
            "<" => false,
            ">" => true,
            other => {
                return Err(error!(
                    WrongObjectType,
                    "operator {other} is not a valid ordering operator"
                )
                .with_hint("Use ASC or DESC."));
            }
        },
    };
    Ok((expr, SortKey { column: 0, descending, nulls_first: nulls_first.unwrap_or(descending) }))
}

pub fn check_ordering(data_type: &DataType) -> Result<()> {
    check_comparable(data_type, "ordering")
}

pub fn check_equality(data_type: &DataType) -> Result<()> {
    check_comparable(data_type, "equality")
}

fn check_comparable(data_type: &DataType, kind: &str) -> Result<()> {
    if data_type.is_comparable() {
        return Ok(());
    }
    Err(error!(UndefinedFunction, "could not identify an {kind} operator for type {data_type}")
        .with_hint("Cast it to jsonb or text."))
}
