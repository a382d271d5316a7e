//! Queries: which kind each is, and the clauses that any kind may have.

mod group;
mod grouping_sets;
mod limit;
mod order;
mod select;
mod set_operation;
mod targets;
mod values;
mod with;

use freshet_plan::{Plan, SortKey};
use freshet_types::{DataType, Error, Field, Result, error};
use sqlparser::ast::{self, LimitClause, OrderByKind, SetExpr};

pub(super) use self::order::{check_equality, check_ordering, sort_item};
pub(super) use self::with::WithQuery;
use super::coerce::Operand;
use super::from::Input;
use super::scope::Scope;
use super::{Binder, check_depth, refuse};
use crate::limits::MAX_COLUMNS;
use crate::parse::syntax::Name;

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

/// A bound query before its final sort, which depends on who reads it.
pub(super) struct Draft<'a> {
    /// Gives the fields, and then any further columns to sort by.
    pub plan: Plan,
    pub fields: Vec<Field>,
    pub order: Vec<SortKey>,
    /// Whether the plan has sorted its rows already, for a LIMIT.
    is_sorted: bool,
    /// Whether the order has chosen among the rows, for DISTINCT ON.
    has_chosen: bool,
    /// One for each field of a select list; empty for other queries.
    origins: Vec<Origin<'a>>,
}

/// Where a field is written, and what is written there if its type is still open.
#[derive(Clone, Default)]
struct Origin<'a> {
    position: Option<usize>,
    untyped: Option<Operand<'a>>,
}

/// What becomes of the untyped literals and parameters of a select list.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'w> {
    /// They get these types, by position, or else are text.
    Types(&'w [DataType]),
    /// They wait for the other side of a set operation.
    Open,
}

impl<'a> Draft<'a> {
    fn of(Rows { plan, fields }: Rows) -> Draft<'a> {
        Draft {
            plan,
            fields,
            order: Vec::new(),
            is_sorted: false,
            has_chosen: false,
            origins: Vec::new(),
        }
    }

    /// The rows, for a reader to whom their order means nothing.
    pub fn unordered(self) -> Rows {
        let Draft { plan, fields, .. } = self;
        let is_exact = plan.width() == fields.len();
        Rows { plan: if is_exact { plan } else { plan.select(0..fields.len()) }, fields }
    }
}

impl<'a> Binder<'a> {
    /// `wanted` gives types to the untyped literals and parameters of the select list, by position.
    pub(super) fn query(&mut self, query: &'a ast::Query, wanted: &[DataType]) -> Result<Rows> {
        let mut draft = self.draft(query, Wanted::Types(wanted))?;
        if !draft.order.is_empty() && !draft.is_sorted {
            draft.plan = Plan::Sort { input: draft.plan.into(), keys: draft.order.clone() };
            // The order of an inner query may still matter to an aggregate or a LIMIT above it.
            if let Some(kind) = self.streaming.filter(|_| self.nesting == 0 && !draft.has_chosen) {
                self.notices.push(format!("ORDER BY has no effect in a {kind}"));
            }
        }
        Ok(draft.unordered())
    }

    pub(super) fn draft(&mut self, query: &'a ast::Query, wanted: Wanted) -> Result<Draft<'a>> {
        let outer = self.with_queries.len();
        let mut draft = self.nested(|binder| {
            let Clauses { with, body, order, limit, fetch } = Clauses::of(query)?;
            if let Some(with) = with {
                binder.with(with)?;
            }
            let draft = binder.body(body, order, wanted)?;
            binder.limited(draft, limit, fetch)
        })?;
        draft.plan = self.provide_from(outer, draft.plan);
        check_depth(&draft.plan).map(|()| draft)
    }

    fn body(
        &mut self,
        body: &'a SetExpr,
        order: &'a [ast::OrderByExpr],
        wanted: Wanted,
    ) -> Result<Draft<'a>> {
        let input = match body {
            SetExpr::Select(select) => return self.select(select, order, wanted),
            SetExpr::Query(inner) if order.is_empty() => return self.draft(inner, wanted),
            SetExpr::Query(inner) => {
                self.draft(inner, Wanted::Types(&[]))?.unordered().into_input()
            }
            SetExpr::Values(values) => {
                let rows = self.values(values)?;
                if order.is_empty() {
                    return Ok(Draft::of(rows));
                }
                rows.into_input()
            }
            SetExpr::SetOperation { .. } => return self.set_operations(body, order),
            SetExpr::Table(table) => {
                let ast::Table { table_name, schema_name } = &**table;
                let path: Vec<Name> =
                    schema_name.iter().chain(table_name).map(Name::from).collect();
                self.relation(&path)?
            }
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return Err(Error::unsupported("a data-modifying statement in WITH")
                    .with_hint("Run it as a statement of its own, with RETURNING."));
            }
        };
        self.ordered(input, order)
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
    /// Parentheses around a query that has no clauses of its own mean nothing.
    pub fn of(query: &'a ast::Query) -> Result<Clauses<'a>> {
        let mut clauses = Clauses::own(query)?;
        while let SetExpr::Query(inner) = clauses.body
            && let Some(body) = Clauses::own(inner)?.only_body()
        {
            clauses.body = body;
        }
        Ok(clauses)
    }

    fn own(query: &'a ast::Query) -> Result<Clauses<'a>> {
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

    fn only_body(self) -> Option<&'a SetExpr> {
        let Clauses { with: None, body, order: [], limit: None, fetch: None } = self else {
            return None;
        };
        Some(body)
    }

    /// The VALUES list, if the query is nothing else.
    pub fn only_values(self) -> Option<&'a ast::Values> {
        match self.only_body()? {
            SetExpr::Values(values) => Some(values),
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
