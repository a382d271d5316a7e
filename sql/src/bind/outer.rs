//! Names and values that a subquery takes from the queries around it.
//!
//! While a subquery is bound, such a value is an `Expr::Outer` that is *free*: its number is the
//! same throughout the statement, and says which enclosing row it comes from. A plan with free
//! values can therefore be copied to any depth, as that of a WITH query is. [`Outer::close`] turns
//! them into the arguments of an `Apply`.

use freshet_expr::Expr;
use freshet_plan::Plan;
use freshet_types::{Error, Result, error};

use super::expression::Site;
use super::scope::{Scope, Table, ambiguous};
use super::{Binder, intern, name};
use crate::limits::{MAX_OUTER_VALUES, too_complex};
use crate::parse::syntax::Name;

/// Lower numbers are left for the parameters of a SQL function.
const FIRST_FREE: usize = 1 << 20;

/// The rows around the query that is being bound. A row's *depth* is its position among them.
#[derive(Default)]
pub(super) struct Outer {
    rows: Vec<Enclosing>,
    /// Each free value, as a depth and an expression over the row at that depth.
    values: Vec<(usize, Expr)>,
    /// The columns named where grouping may forbid them, for the position of that error.
    pub mentions: Vec<Mention>,
}

/// The row of an enclosing query, or of the items to the left in a FROM clause.
pub(super) struct Enclosing {
    pub scope: Scope,
    /// The depth of the first of the rows that make up one FROM clause with it.
    base: usize,
    /// Only LATERAL items see those to their left.
    is_visible: bool,
    /// The clause that holds the subquery, if that clause cannot hold aggregates.
    pub refuses_aggregates: Option<&'static str>,
}

pub(super) struct Mention {
    pub depth: usize,
    pub column: usize,
    pub position: usize,
    pub is_in_subquery: bool,
}

impl Outer {
    /// The depth of the row of the query that is being bound.
    pub fn depth(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, depth: usize) -> &Enclosing {
        &self.rows[depth]
    }

    /// The value, inside a subquery, of an expression over the row at `depth`.
    pub fn free(&mut self, depth: usize, expr: Expr) -> Expr {
        let data_type = expr.data_type().clone();
        Expr::Outer { index: FIRST_FREE + intern(&mut self.values, (depth, expr)), data_type }
    }

    /// Each free value is found by a search among all of them, so their number is bounded.
    pub fn check_values(&self) -> Result<()> {
        if self.values.len() > MAX_OUTER_VALUES {
            let detail = format!("Subqueries may take {MAX_OUTER_VALUES} values from outside.");
            return Err(too_complex(detail));
        }
        Ok(())
    }

    /// The depth and the expression behind a free value.
    pub fn source(&self, expr: &Expr) -> Option<&(usize, Expr)> {
        let Expr::Outer { index, .. } = expr else { return None };
        self.values.get(index.checked_sub(FIRST_FREE)?)
    }

    /// A column of the row at the current depth that a plan reads, if there is one.
    pub fn column_read_by(&self, plan: &mut Plan) -> Option<usize> {
        let mut found = None;
        plan.replace_outer(&mut |index, data_type| {
            let value = Expr::Outer { index, data_type: data_type.clone() };
            let own = self.source(&value).filter(|(depth, _)| *depth == self.depth());
            found = found.or(own.and_then(|(_, expr)| expr.as_column()));
            value
        });
        found
    }

    /// Makes a plan the right side of an `Apply` over the row at the current depth, and returns
    /// the arguments. Values from further out pass through them, and stay free.
    pub fn close(&self, plan: &mut Plan) -> Vec<Expr> {
        let mut values = Vec::new();
        plan.replace_outer(&mut |index, data_type| {
            let index = intern(&mut values, Expr::Outer { index, data_type: data_type.clone() });
            Expr::Outer { index, data_type: data_type.clone() }
        });
        let argument = |value| match self.source(&value) {
            Some((depth, expr)) if *depth == self.depth() => expr.clone(),
            _ => value,
        };
        values.into_iter().map(argument).collect()
    }

    /// What `find` finds in the innermost scope where it finds anything, and that scope's depth.
    pub fn search<'s, T>(
        &'s self,
        own: &'s Scope,
        name: &Name,
        find: impl Fn(&'s Scope) -> Result<Option<T>>,
    ) -> Result<Option<(usize, T)>> {
        if let Some(found) = find(own)? {
            return Ok(Some((self.depth(), found)));
        }
        let mut result: Option<(usize, T)> = None;
        for (depth, row) in self.rows.iter().enumerate().rev().filter(|(_, row)| row.is_visible) {
            if result.as_ref().is_some_and(|(found, _)| self.rows[*found].base != row.base) {
                break;
            }
            if let Some(found) = find(&row.scope)?
                && result.replace((depth, found)).is_some()
            {
                return Err(ambiguous(name));
            }
        }
        Ok(result)
    }

    /// The table that a qualifier names, and the depth of its row.
    pub fn table<'s>(&'s self, own: &'s Scope, qualifier: &[Name]) -> Result<(usize, &'s Table)> {
        let found = self.search(own, &qualifier[qualifier.len() - 1], |s| s.table(qualifier))?;
        found.ok_or_else(|| self.missing_table(own, qualifier))
    }

    pub fn missing_table(&self, own: &Scope, qualifier: &[Name]) -> Error {
        let (schema, name) = name::split(qualifier).unwrap_or_default();
        let entry = format!("FROM-clause entry for table \"{name}\"");
        let scopes = [own].into_iter().chain(self.rows.iter().rev().map(|row| &row.scope));
        let mut tables = scopes.flat_map(|scope| &scope.tables);
        let invalid = error!(UndefinedTable, "invalid reference to {entry}");
        let error = match tables.find(|table| table.name == name || table.reads(schema, name)) {
            None => error!(UndefinedTable, "missing {entry}"),
            Some(table) if table.name == name => invalid
                .with_detail(format!(
                    "There is an entry for table \"{name}\", but it cannot be referenced from \
                     this part of the query."
                ))
                .with_hint("A subquery in FROM sees the items before it only if it is LATERAL."),
            Some(Table { name, .. }) => invalid
                .with_hint(format!("Perhaps you meant to reference the table alias \"{name}\".")),
        };
        error.at(name::start(qualifier))
    }
}

impl Binder<'_> {
    /// Binds a subquery of an expression at `site`.
    pub(super) fn inside<T>(
        &mut self,
        site: &Site,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        site.check_subquery()?;
        self.outer.rows.push(Enclosing {
            scope: site.scope.clone(),
            base: self.outer.depth(),
            is_visible: true,
            refuses_aggregates: (!site.allows_aggregates).then_some(site.clause),
        });
        let result = bind(self);
        self.outer.rows.pop();
        result
    }

    /// Binds an item of FROM to the right of `left`. The clause began at depth `base`.
    pub(super) fn beside<T>(
        &mut self,
        left: &mut Scope,
        base: usize,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.outer.rows.push(Enclosing {
            scope: std::mem::take(left),
            base,
            is_visible: false,
            refuses_aggregates: Some("FROM clause of their own query level"),
        });
        let result = bind(self);
        *left = self.outer.rows.pop().expect("each row pushed since is popped").scope;
        result
    }

    /// Binds a LATERAL item of the FROM clause that began at depth `base`.
    pub(super) fn lateral<T>(
        &mut self,
        base: usize,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.outer.rows[base..].iter_mut().for_each(|row| row.is_visible = true);
        let result = bind(self);
        self.outer.rows[base..].iter_mut().for_each(|row| row.is_visible = false);
        result
    }

    /// The value at `site` of an expression over the row at `depth`, named at `position`.
    pub(super) fn reach(
        &mut self,
        (depth, mut expr): (usize, Expr),
        position: usize,
        site: &Site,
    ) -> Result<Expr> {
        self.count_copy(super::weight(&expr) - 1)?;
        let is_in_subquery = depth < self.outer.depth();
        if is_in_subquery || site.allows_aggregates {
            let mentions = &mut self.outer.mentions;
            expr.visit_columns(|column| {
                mentions.push(Mention { depth, column, position, is_in_subquery });
            });
        }
        if is_in_subquery {
            expr.rewrite(&mut |node| {
                if node.as_column().is_some() {
                    *node = self.outer.free(depth, node.clone());
                }
            });
        }
        Ok(expr)
    }
}
