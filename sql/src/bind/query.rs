//! What surrounds a SELECT: WITH before it and LIMIT after it. Also VALUES.

use freshet_expr::Expr;
use freshet_plan::Plan;
use freshet_types::{DataType, Datum, Error, Field, Result, error};
use sqlparser::ast::{self, LimitClause, OrderByKind, SetExpr};

use super::expression::Site;
use super::from::{Input, alias_names, too_many_aliases};
use super::scope::Scope;
use super::{Binder, refuse, weight};
use crate::limits::MAX_COLUMNS;
use crate::parse::position;

/// A bound query: a plan that gives exactly these columns.
#[derive(Clone)]
pub(super) struct Rows {
    pub plan: Plan,
    pub fields: Vec<Field>,
}

impl Rows {
    pub fn into_input(self) -> Input {
        Input { plan: self.plan, scope: Scope::of_fields(&self.fields) }
    }
}

/// A query that WITH has named. Each reference gets a copy of its plan.
pub(super) struct WithQuery {
    name: String,
    rows: Rows,
    /// What a copy counts towards the statement's limits.
    relations: usize,
    nodes: usize,
}

impl<'a> Binder<'a> {
    /// `wanted` gives types to the untyped literals and parameters of the select list, by position.
    pub(super) fn query(&mut self, query: &'a ast::Query, wanted: &[DataType]) -> Result<Rows> {
        self.count_relations(1)?;
        let outer = self.with_queries.len();
        let rows = self.nested(|binder| binder.query_clauses(query, wanted));
        self.with_queries.truncate(outer);
        rows
    }

    fn query_clauses(&mut self, query: &'a ast::Query, wanted: &[DataType]) -> Result<Rows> {
        let Clauses { with, body, order, limit, fetch } = Clauses::of(query)?;
        if let Some(with) = with {
            self.with(with)?;
        }
        let rows = match body {
            SetExpr::Select(select) => self.select(select, order, wanted)?,
            SetExpr::Query(inner) => {
                let rows = self.query(inner, wanted)?;
                self.ordered(rows, order)?
            }
            SetExpr::Values(values) => {
                let rows = self.values(values)?;
                self.ordered(rows, order)?
            }
            SetExpr::SetOperation { op, .. } => return Err(Error::unsupported(op)),
            SetExpr::Table(_) => return Err(Error::unsupported("TABLE")),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return Err(Error::unsupported("a data-modifying statement in or after WITH"));
            }
        };
        self.limited(rows, limit, fetch)
    }

    fn with(&mut self, with: &'a ast::With) -> Result<()> {
        let ast::With { with_token, recursive, cte_tables } = with;
        refuse(&[(*recursive, "WITH RECURSIVE")]).map_err(|e| e.at(position(with_token.0.span)))?;
        let outer = self.with_queries.len();
        for named in cte_tables {
            // MATERIALIZED changes only how often a query runs, and no function has side effects.
            let ast::Cte { alias, query, from, materialized: _, closing_paren_token: _ } = named;
            refuse(&[(from.is_some(), "FROM after a WITH query")])?;
            let (name, columns) = alias_names(alias)?;
            let (name, start) = (name.text, name.position);
            if self.with_queries[outer..].iter().any(|other| other.name == name) {
                let message = format!("WITH query name \"{name}\" specified more than once");
                return Err(error!(DuplicateAlias, "{message}").at(start));
            }
            let before = self.relations;
            let mut rows = self.query(query, &[])?;
            if columns.len() > rows.fields.len() {
                let error = too_many_aliases("WITH query", &name, rows.fields.len(), columns.len());
                return Err(error.at(start));
            }
            rows.fields.iter_mut().zip(columns).for_each(|(field, name)| field.name = name);
            let mut nodes = 0;
            rows.plan.visit_expressions(&mut |expr| nodes += weight(expr));
            let relations = self.relations - before;
            self.relations = before + 1;
            self.with_queries.push(WithQuery { name, rows, relations, nodes });
        }
        Ok(())
    }

    /// The rows of the innermost WITH query of this name.
    pub(super) fn read_with_query(&mut self, name: &str) -> Result<Option<Rows>> {
        let Some(index) = self.with_queries.iter().rposition(|query| query.name == name) else {
            return Ok(None);
        };
        self.count_relations(self.with_queries[index].relations)?;
        self.count_copy(self.with_queries[index].nodes)?;
        Ok(Some(self.with_queries[index].rows.clone()))
    }

    /// The rows of VALUES, which are all of one length.
    pub(super) fn value_rows(&self, values: &'a ast::Values) -> Result<Vec<&'a [ast::Expr]>> {
        let ast::Values { explicit_row, value_keyword, rows } = values;
        refuse(&[(*explicit_row, "ROW in VALUES"), (*value_keyword, "VALUE")])?;
        let width = rows.first().map_or(0, |row| row.content.len());
        check_width(width)?;
        if let Some(row) = rows.iter().find(|row| row.content.len() != width) {
            return Err(error!(SyntaxError, "VALUES lists must all be the same length")
                .at(row.content.first().and_then(|first| self.locate.start(first))));
        }
        Ok(rows.iter().map(|row| row.content.as_slice()).collect())
    }

    fn values(&mut self, values: &'a ast::Values) -> Result<Rows> {
        let written = self.value_rows(values)?;
        let scope = Scope::default();
        let mut site = Site::new(&scope, "VALUES");
        let mut rows = vec![Vec::new(); written.len()];
        let mut fields = Vec::new();
        for column in 0..written.first().map_or(0, |row| row.len()) {
            let operands = self.operands(written.iter().map(|row| &row[column]), &mut site)?;
            let (data_type, exprs) = self.unify("VALUES", operands)?;
            rows.iter_mut().zip(exprs).for_each(|(row, expr)| row.push(expr));
            fields.push(Field::new(format!("column{}", column + 1), data_type));
        }
        let types = fields.iter().map(|field| field.data_type.clone()).collect();
        Ok(Rows { plan: Plan::Values { rows, types }, fields })
    }

    fn limited(
        &mut self,
        rows: Rows,
        clause: Option<&'a LimitClause>,
        fetch: Option<&'a ast::Fetch>,
    ) -> Result<Rows> {
        let (limit, offset) = match clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse(&[(!limit_by.is_empty(), "LIMIT BY")])?;
                (limit.as_ref(), offset.as_ref().map(|ast::Offset { value, rows: _ }| value))
            }
            Some(LimitClause::OffsetCommaLimit { .. }) => {
                return Err(error!(SyntaxError, "LIMIT #,# syntax is not supported")
                    .with_hint("Use separate LIMIT and OFFSET clauses."));
            }
        };
        let mut limit = self.row_count(limit, &rows, "LIMIT")?;
        let offset = self.row_count(offset, &rows, "OFFSET")?;
        if let Some(ast::Fetch { with_ties, percent, quantity }) = fetch {
            refuse(&[(*with_ties, "WITH TIES"), (*percent, "FETCH ... PERCENT")])?;
            self.refuse_if_streaming("FETCH FIRST")?;
            if limit.is_some() {
                return Err(error!(SyntaxError, "multiple LIMIT clauses not allowed"));
            }
            let one = Expr::constant(Datum::Int(1), DataType::Int8);
            limit = self.row_count(quantity.as_ref(), &rows, "LIMIT")?.or(Some(one));
        }
        if limit.is_none() && offset.is_none() {
            return Ok(rows);
        }
        Ok(Rows {
            plan: Plan::Limit { input: rows.plan.into(), limit, offset, ties: Vec::new() },
            ..rows
        })
    }

    fn row_count(
        &mut self,
        written: Option<&'a ast::Expr>,
        rows: &Rows,
        clause: &'static str,
    ) -> Result<Option<Expr>> {
        let Some(written) = written else { return Ok(None) };
        let start = self.locate.start(written);
        self.refuse_if_streaming(clause).map_err(|error| error.at(start))?;
        let scope = Scope::of_fields(&rows.fields);
        let operand = self.operand(written, &mut Site::new(&scope, clause))?;
        let count = self.argument_of(clause, operand, &DataType::Int8)?;
        if !count.columns().is_empty() {
            let message = format!("argument of {clause} must not contain variables");
            return Err(error!(InvalidColumnReference, "{message}").at(start));
        }
        Ok(Some(count))
    }
}

/// The clauses of a query that are implemented.
pub(super) struct Clauses<'a> {
    with: Option<&'a ast::With>,
    body: &'a SetExpr,
    order: &'a [ast::OrderByExpr],
    limit: Option<&'a LimitClause>,
    fetch: Option<&'a ast::Fetch>,
}

impl<'a> Clauses<'a> {
    pub fn of(query: &'a ast::Query) -> Result<Clauses<'a>> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse(&[
            (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (for_clause.is_some(), "FOR XML, FOR JSON or FOR BROWSE"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "the pipe operator"),
        ])?;
        let order = match order_by {
            None => &[][..],
            Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => keys,
            Some(_) => return Err(Error::unsupported("ORDER BY ALL or INTERPOLATE")),
        };
        let (limit, fetch) = (limit_clause.as_ref(), fetch.as_ref());
        Ok(Clauses { with: with.as_ref(), body, order, limit, fetch })
    }

    /// The VALUES list, if the query is nothing else.
    pub fn only_values(self) -> Option<&'a ast::Values> {
        match self {
            Clauses {
                with: None,
                body: SetExpr::Values(values),
                order: [],
                limit: None,
                fetch: None,
            } => Some(values),
            _ => None,
        }
    }
}

pub(super) fn check_width(columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        return Err(error!(TooManyColumns, "target lists can have at most {MAX_COLUMNS} entries"));
    }
    Ok(())
}
