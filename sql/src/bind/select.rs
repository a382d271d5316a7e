//! One SELECT, from its select list to DISTINCT and ORDER BY.
//!
//! The plan follows the order of evaluation: FROM, WHERE, grouping, HAVING, the select list with
//! any further sort keys, DISTINCT, the sort, and a projection that drops those keys again.

use freshet_expr::{Coercion, Expr};
use freshet_plan::{Aggregate, Plan, SortKey};
use freshet_types::{DataType, Error, Field, Result, error};
use sqlparser::ast::{self, GroupByExpr, OrderBySort, SelectItem, SelectItemQualifiedWildcardKind};

use super::aggregate::{Grouping, Located};
use super::expression::Site;
use super::from::Input;
use super::query::{Rows, check_width};
use super::scope::Scope;
use super::{Binder, label, name, refuse, weight};
use crate::parse::position;
use crate::parse::syntax::Name;

/// The select list, followed by the sort keys that are not in it.
#[derive(Default)]
struct Targets {
    /// One for each item of the select list.
    names: Vec<String>,
    values: Vec<Located>,
}

impl Targets {
    fn push(&mut self, name: String, value: Located) -> Result<()> {
        self.names.push(name);
        self.values.push(value);
        check_width(self.values.len())
    }
}

impl<'a> Binder<'a> {
    pub(super) fn select(
        &mut self,
        select: &'a ast::Select,
        order: &'a [ast::OrderByExpr],
        wanted: &[DataType],
    ) -> Result<Rows> {
        let (distinct, group_by) =
            check_clauses(select).map_err(|e| e.at(position(select.select_token.0.span)))?;
        let Input { mut plan, scope } = self.from(&select.from)?;
        let mut grouping = Grouping::default();
        let mut site = Site::with_aggregates(&scope, &mut grouping);
        let mut targets = Targets::default();
        for item in &select.projection {
            self.select_item(item, &mut site, wanted, &mut targets)?;
        }
        plan = plan.filter(self.where_clause(select.selection.as_ref(), &scope)?);
        let mut having = match &select.having {
            Some(written) => {
                let expr = self.condition(written, &mut site, "HAVING")?;
                Some(Located { expr, position: self.locate.start(written) })
            }
            None => None,
        };
        let keys = self.sort_keys(order, &mut site, &mut targets, distinct)?;
        for written in group_by {
            let key = self.group_key(written, &scope, &targets)?;
            grouping.add_key(key)?;
        }
        if !grouping.is_empty() || having.is_some() {
            plan = grouping.apply(plan, &scope, targets.values.iter_mut().chain(&mut having))?;
            plan = plan.filter(having.map(|having| having.expr));
        }
        Ok(self.finish(plan, targets, distinct, keys))
    }

    pub(super) fn where_clause(
        &mut self,
        written: Option<&'a ast::Expr>,
        scope: &Scope,
    ) -> Result<Option<Expr>> {
        let mut site = Site::new(scope, "WHERE");
        written.map(|written| self.condition(written, &mut site, "WHERE")).transpose()
    }

    /// Applies ORDER BY to a query that is not a plain SELECT.
    pub(super) fn ordered(&mut self, rows: Rows, order: &'a [ast::OrderByExpr]) -> Result<Rows> {
        if order.is_empty() {
            return Ok(rows);
        }
        let Input { plan, scope } = rows.into_input();
        let mut targets = Targets::default();
        for column in &scope.columns {
            targets
                .push(column.name.clone(), Located { expr: column.expr.clone(), position: None })?;
        }
        let keys =
            self.sort_keys(order, &mut Site::new(&scope, "ORDER BY"), &mut targets, false)?;
        Ok(self.finish(plan, targets, false, keys))
    }

    fn finish(&mut self, plan: Plan, targets: Targets, distinct: bool, keys: Vec<SortKey>) -> Rows {
        let Targets { names, values } = targets;
        let field =
            |(name, value): (String, &Located)| Field::new(name, value.expr.data_type().clone());
        let fields: Vec<Field> = names.into_iter().zip(&values).map(field).collect();
        let mut plan = plan.project(values.into_iter().map(|value| value.expr).collect());
        if distinct {
            let group = (0..fields.len()).collect();
            plan = Plan::Aggregate(Aggregate { input: plan.into(), group, calls: Vec::new() });
        }
        if !keys.is_empty() {
            match self.streaming {
                None => plan = Plan::Sort { input: plan.into(), keys },
                Some(kind) => self.notices.push(format!("ORDER BY has no effect in a {kind}")),
            }
            plan = plan.select(0..fields.len());
        }
        Rows { plan, fields }
    }

    fn select_item(
        &mut self,
        item: &'a SelectItem,
        site: &mut Site,
        wanted: &[DataType],
        targets: &mut Targets,
    ) -> Result<()> {
        let (written, name) = match item {
            SelectItem::UnnamedExpr(written) => (written, label::of(written)),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Name::from(alias).text),
            SelectItem::Wildcard(options) => {
                return self.wildcard(&[], options, site.scope, targets);
            }
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(q),
                options,
            ) => {
                return self.wildcard(&name::path(q)?, options, site.scope, targets);
            }
            SelectItem::QualifiedWildcard(..) => return Err(Error::unsupported("(expression).*")),
            SelectItem::ExprWithAliases { .. } => {
                return Err(Error::unsupported("a list of aliases"));
            }
        };
        let operand = self.operand(written, site)?;
        let expr = match (self.type_of(&operand), wanted.get(targets.values.len())) {
            (None, Some(wanted)) => self.coerce(operand, wanted, Coercion::Assignment)?,
            _ => self.settle(operand)?,
        };
        targets.push(name, Located { expr, position: self.locate.start(written) })
    }

    fn wildcard(
        &mut self,
        qualifier: &[Name],
        options: &ast::WildcardAdditionalOptions,
        scope: &Scope,
        targets: &mut Targets,
    ) -> Result<()> {
        let ast::WildcardAdditionalOptions {
            wildcard_token,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        refuse(&[
            (opt_ilike.is_some(), "* ILIKE"),
            (opt_exclude.is_some(), "* EXCLUDE"),
            (opt_except.is_some(), "* EXCEPT"),
            (opt_replace.is_some(), "* REPLACE"),
            (opt_rename.is_some(), "* RENAME"),
            (opt_alias.is_some(), "an alias for *"),
        ])?;
        let position = name::start(qualifier).or(Some(position(wildcard_token.0.span)));
        let columns = match qualifier {
            [] if scope.width == 0 && scope.tables.is_empty() => {
                let message = "SELECT * with no tables specified is not valid";
                return Err(error!(SyntaxError, "{message}").at(position));
            }
            [] => &scope.columns,
            _ => &scope.table(qualifier)?.columns,
        };
        columns.iter().filter(|column| !column.hidden).try_for_each(|column| {
            self.count_copy(weight(&column.expr))?;
            targets.push(column.name.clone(), Located { expr: column.expr.clone(), position })
        })
    }

    fn sort_keys(
        &mut self,
        order: &'a [ast::OrderByExpr],
        site: &mut Site,
        targets: &mut Targets,
        distinct: bool,
    ) -> Result<Vec<SortKey>> {
        let mut keys = Vec::new();
        for item in order {
            let (written, key) = sort_item(item)?;
            let position = self.locate.start(written);
            let column = match self.target_named(written, targets, "ORDER BY")? {
                Some(column) => column,
                None => {
                    let expr = self.expression(written, site)?;
                    let found = targets.values.iter().position(|value| value.expr == expr);
                    found.unwrap_or_else(|| {
                        targets.values.push(Located { expr, position });
                        targets.values.len() - 1
                    })
                }
            };
            check_width(targets.values.len())?;
            if distinct && column >= targets.names.len() {
                let message =
                    "for SELECT DISTINCT, ORDER BY expressions must appear in select list";
                return Err(error!(InvalidColumnReference, "{message}").at(position));
            }
            keys.push(SortKey { column, ..key });
        }
        Ok(keys)
    }

    fn group_key(
        &mut self,
        written: &'a ast::Expr,
        scope: &Scope,
        targets: &Targets,
    ) -> Result<Expr> {
        // Unlike ORDER BY, GROUP BY prefers a column of the input to a name in the select list.
        let is_input = match unnested(written) {
            ast::Expr::Identifier(name) => scope.find(&[], &name.into())?.is_some(),
            _ => false,
        };
        let target = if is_input { None } else { self.target_named(written, targets, "GROUP BY")? };
        let Some(Located { expr, position }) = target.map(|target| &targets.values[target]) else {
            return self.expression(written, &mut Site::new(scope, "GROUP BY"));
        };
        if expr.columns().last().is_some_and(|&column| column >= scope.width) {
            let message = "aggregate functions are not allowed in GROUP BY";
            return Err(error!(GroupingError, "{message}").at(*position));
        }
        self.count_copy(weight(expr))?;
        Ok(expr.clone())
    }

    /// The item of the select list that a bare name or a number stands for.
    fn target_named(
        &self,
        written: &ast::Expr,
        targets: &Targets,
        clause: &str,
    ) -> Result<Option<usize>> {
        let number = match unnested(written) {
            ast::Expr::Identifier(name) => return target_called(&name.into(), targets, clause),
            ast::Expr::Value(value) if matches!(value.value, ast::Value::Placeholder(_)) => {
                return Ok(None);
            }
            ast::Expr::Value(value) => value.to_string(),
            other => match super::literal::signed_number(other) {
                Some(number) => number,
                None => return Ok(None),
            },
        };
        let error = match number.parse::<i32>().map(usize::try_from) {
            Ok(Ok(number)) if (1..=targets.names.len()).contains(&number) => {
                return Ok(Some(number - 1));
            }
            Ok(_) => {
                error!(InvalidColumnReference, "{clause} position {number} is not in select list")
            }
            Err(_) => error!(SyntaxError, "non-integer constant in {clause}"),
        };
        Err(error.at(self.locate.start(written)))
    }
}

fn target_called(name: &Name, targets: &Targets, clause: &str) -> Result<Option<usize>> {
    let mut found = (0..targets.names.len()).filter(|&index| targets.names[index] == name.text);
    let Some(first) = found.next() else { return Ok(None) };
    if found.any(|other| targets.values[other].expr != targets.values[first].expr) {
        let error = error!(AmbiguousColumn, "{clause} \"{}\" is ambiguous", name.text);
        return Err(error.at(name.position));
    }
    Ok(Some(first))
}

pub(super) fn unnested(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// What to sort by, and a key with the direction but no column yet.
pub(super) fn sort_item(item: &ast::OrderByExpr) -> Result<(&ast::Expr, SortKey)> {
    let ast::OrderByExpr { expr, options: ast::OrderByOptions { sort, nulls_first }, with_fill } =
        item;
    refuse(&[(with_fill.is_some(), "WITH FILL")])?;
    let descending = match sort {
        None | Some(OrderBySort::Asc) => false,
        Some(OrderBySort::Desc) => true,
        Some(OrderBySort::Using(_)) => return Err(Error::unsupported("ORDER BY ... USING")),
    };
    Ok((expr, SortKey { column: 0, descending, nulls_first: nulls_first.unwrap_or(descending) }))
}

/// Refuses the clauses that are not implemented. Returns DISTINCT and the GROUP BY list.
fn check_clauses(select: &ast::Select) -> Result<(bool, &[ast::Expr])> {
    let ast::Select {
        select_token: _,
        optimizer_hints,
        distinct,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        into,
        from: _,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window,
        qualify,
        window_before_qualify: _,
        value_table_mode,
        flavor,
    } = select;
    refuse(&[
        (matches!(distinct, Some(ast::Distinct::On(_))), "DISTINCT ON"),
        (distinct.is_some() && projection.is_empty(), "DISTINCT without a select list"),
        (!optimizer_hints.is_empty() || select_modifiers.is_some(), "an optimizer hint"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (!named_window.is_empty(), "WINDOW"),
        (qualify.is_some(), "QUALIFY"),
        (value_table_mode.is_some(), "SELECT AS"),
        (*flavor != ast::SelectFlavor::Standard, "FROM before SELECT"),
    ])?;
    match group_by {
        GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => {
            Ok((matches!(distinct, Some(ast::Distinct::Distinct)), keys))
        }
        GroupByExpr::Expressions(..) => Err(Error::unsupported("GROUP BY ... WITH")),
        GroupByExpr::All(_) => Err(Error::unsupported("GROUP BY ALL")),
    }
}
