//! One SELECT.
//!
//! The plan follows the order of evaluation: FROM, WHERE, grouping, HAVING, the select list with
//! any further sort keys, and DISTINCT.

use freshet_expr::Expr;
use freshet_plan::{Aggregate, Plan, TopN};
use freshet_types::{Error, Result, error};
use sqlparser::ast::{self, Distinct, GroupByExpr};

use super::targets::Target;
use super::{Draft, Wanted, check_equality};
use crate::bind::deferred::Deferred;
use crate::bind::expression::Site;
use crate::bind::from::Input;
use crate::bind::scope::Scope;
use crate::bind::{Binder, refuse};
use crate::parse::position;

impl<'a> Binder<'a> {
    pub(super) fn select(
        &mut self,
        select: &'a ast::Select,
        order: &'a [ast::OrderByExpr],
        wanted: Wanted,
    ) -> Result<Draft<'a>> {
        self.count_relations(1)?;
        let group_by =
            check_clauses(select).map_err(|e| e.at(position(select.select_token.0.span)))?;
        let Input { mut plan, scope } = self.from(&select.from)?;
        let having_site = Site::new(&scope, "HAVING").with_subqueries().with_aggregates();
        let windows = self.named_windows(&select.named_window, &having_site)?;
        let site = Site { clause: "SELECT", windows: Some(&windows), ..having_site.with_sets() };
        let mut targets = self.targets(&select.projection, &site, wanted)?;
        let predicate = self.where_clause(select.selection.as_ref(), &scope)?;
        let mut having = match &select.having {
            Some(written) => {
                let expr = self.condition(written, &having_site, "HAVING")?;
                Some(Target::new(expr, self.locate.start(written)))
            }
            None => None,
        };
        let order = self.sort_keys(order, &site, &mut targets)?;
        let grouping = self.group_by(group_by, &scope, &mut targets)?;
        let distinct_on = match &select.distinct {
            Some(Distinct::On(keys)) => self.distinct_on(keys, &order, &site, &mut targets)?,
            _ => Vec::new(),
        };

        plan = self.filter(plan, predicate)?;
        let aggregates = |t: &Target| self.deferred.holds(&t.expr, Deferred::is_aggregate);
        if !group_by.is_empty() || having.is_some() || targets.values.iter().any(aggregates) {
            let outputs = targets.values.iter_mut().chain(&mut having).collect();
            plan = self.group(plan, grouping, &scope, outputs)?;
            plan = self.filter(plan, having.map(|having| having.expr))?;
        }
        let is_distinct = matches!(select.distinct, Some(Distinct::Distinct));
        if is_distinct {
            check_distinct(&targets.values, targets.names.len())?;
        }
        let mut draft = self.compute(plan, targets, order)?;
        if is_distinct {
            draft.plan = distinct(draft.plan);
        } else if !distinct_on.is_empty() {
            let rest = draft.order.iter().filter(|key| !distinct_on.contains(&key.column));
            draft.has_chosen = true;
            draft.plan = Plan::TopN(TopN {
                input: draft.plan.into(),
                order: rest.copied().collect(),
                partition: distinct_on,
                ties: Vec::new(),
                limit: Some(1),
                offset: 0,
                with_ties: false,
            });
        }
        Ok(draft)
    }

    /// The predicate of WHERE, to be given to `filter`.
    pub fn where_clause(
        &mut self,
        written: Option<&'a ast::Expr>,
        scope: &Scope,
    ) -> Result<Option<Expr>> {
        let site = Site::new(scope, "WHERE").with_subqueries();
        written.map(|written| self.condition(written, &site, "WHERE")).transpose()
    }
}

/// Each row once.
pub(super) fn distinct(plan: Plan) -> Plan {
    let group = (0..plan.width()).collect();
    Plan::Aggregate(Aggregate { input: plan.into(), group, calls: Vec::new() })
}

fn check_distinct(targets: &[Target], listed: usize) -> Result<()> {
    if let Some(extra) = targets.get(listed) {
        let message = "for SELECT DISTINCT, ORDER BY expressions must appear in select list";
        return Err(error!(InvalidColumnReference, "{message}").at(extra.origin.position));
    }
    targets.iter().try_for_each(|target| {
        check_equality(target.expr.data_type()).map_err(|error| error.at(target.origin.position))
    })
}

/// Refuses the clauses that are not implemented. Returns the GROUP BY list.
fn check_clauses(select: &ast::Select) -> Result<&[ast::Expr]> {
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
        named_window: _,
        qualify,
        window_before_qualify: _,
        value_table_mode,
        flavor,
    } = select;
    refuse(&[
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
        (qualify.is_some(), "QUALIFY"),
        (value_table_mode.is_some(), "SELECT AS"),
        (*flavor != ast::SelectFlavor::Standard, "FROM before SELECT"),
    ])?;
    match group_by {
        GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => Ok(keys),
        GroupByExpr::Expressions(..) => Err(Error::unsupported("GROUP BY ... WITH")),
        GroupByExpr::All(_) => Err(Error::unsupported("GROUP BY ALL")),
    }
}
