//! WITH queries, recursive ones too.
//!
//! Each reference gets a copy of the query's plan, which is optimized for that use. A volatile query
//! is instead computed once for all its readers. So MATERIALIZED could change no result.

use freshet_plan::{Apply, ApplyKind, Join, Plan};
use freshet_types::{DataType, Error, Field, Result, error};
use sqlparser::ast::{self, SetExpr, SetOperator};

use super::set_operation::is_all;
use super::{Clauses, Rows};
use crate::bind::deferred::is_volatile;
use crate::bind::from::{alias_names, too_many_aliases};
use crate::bind::{Binder, check_depth, refuse};
use crate::parse::syntax::Name;

/// A query that WITH has named.
pub struct WithQuery {
    name: String,
    fields: Vec<Field>,
    body: Body,
}

enum Body {
    /// With the queries and relations that a copy counts towards the statement's limit.
    Copied(Plan, usize),
    /// With its id.
    Shared(Plan, u32),
    /// The rows of the round before, and where the recursive term reads them.
    Round { id: u32, read_at: Option<usize> },
    /// A recursive query where it may not be read, with the error that says so.
    Unfinished(Error),
}

impl<'a> Binder<'a> {
    /// Brings the queries of a WITH clause into scope, until `provide_with`.
    pub fn with(&mut self, with: &'a ast::With) -> Result<()> {
        let ast::With { with_token: _, recursive, cte_tables } = with;
        let outer = self.with_queries.len();
        for named in cte_tables {
            let ast::Cte { alias, query, from, materialized: _, closing_paren_token: _ } = named;
            refuse(&[(from.is_some(), "FROM after a WITH query")])?;
            let (name, columns) = alias_names(alias)?;
            if self.with_queries[outer..].iter().any(|other| other.name == name.text) {
                let message = format!("WITH query name \"{}\" specified more than once", name.text);
                return Err(error!(DuplicateAlias, "{message}").at(name.position));
            }
            let before = self.relations;
            let Rows { mut plan, fields } = match recursive {
                true => self.nested(|binder| binder.recursive(&name, &columns, query))?,
                false => self.query(query, &[])?,
            };
            let fields = renamed(fields, &name, &columns)?;
            let body = if is_volatile(&mut plan) {
                Body::Shared(plan, self.with_queries.len() as u32)
            } else {
                let relations = std::mem::replace(&mut self.relations, before + 1) - before;
                Body::Copied(plan, relations)
            };
            self.with_queries.push(WithQuery { name: name.text, fields, body });
        }
        Ok(())
    }

    /// Ends the scope of all WITH queries, and gives `plan` those that it shares.
    pub fn provide_with(&mut self, plan: Plan) -> Plan {
        self.provide_from(0, plan)
    }

    /// The same for those after the first `outer`.
    pub(super) fn provide_from(&mut self, outer: usize, plan: Plan) -> Plan {
        self.with_queries.drain(outer..).rev().fold(plan, |plan, query| match query.body {
            Body::Shared(value, id) => Plan::With { id, value: value.into(), body: plan.into() },
            _ => plan,
        })
    }

    /// The rows of the innermost WITH query of this name.
    pub fn read_with_query(&mut self, name: &Name) -> Result<Option<Rows>> {
        let Some(query) = self.with_queries.iter_mut().rfind(|query| query.name == name.text)
        else {
            return Ok(None);
        };
        let fields = query.fields.clone();
        let shared = |id| Plan::Shared { id, name: name.text.clone(), types: types(&fields) };
        let (plan, relations) = match &mut query.body {
            Body::Copied(plan, relations) => (plan.clone(), *relations),
            Body::Shared(_, id) => (shared(*id), 1),
            Body::Round { read_at: Some(_), .. } => {
                return Err(misplaced(&name.text, "more than once").at(name.position));
            }
            Body::Round { id, read_at } => {
                *read_at = Some(name.position);
                (shared(*id), 1)
            }
            Body::Unfinished(error) => return Err(error.clone().at(name.position)),
        };

        self.count_relations(relations)?;
        Ok(Some(Rows { plan: self.counted(plan)?, fields }))
    }

    /// Whether this name means the recursive query whose term is being bound.
    pub fn is_recursion(&self, name: &Name) -> bool {
        let query = self.with_queries.iter().rfind(|query| query.name == name.text);
        query.is_some_and(|query| matches!(query.body, Body::Round { .. }))
    }

    /// A query of WITH RECURSIVE, which need not read itself.
    fn recursive(
        &mut self,
        name: &Name,
        columns: &[String],
        query: &'a ast::Query,
    ) -> Result<Rows> {
        let own = self.with_queries.len();
        let (text, form) = (&name.text, "non-recursive-term UNION [ALL] recursive-term");
        let body = Body::Unfinished(
            error!(InvalidRecursion, "recursive query \"{text}\" does not have the form {form}")
                .at(name.position),
        );
        self.with_queries.push(WithQuery { name: text.clone(), fields: Vec::new(), body });
        let rows = match Clauses::of(query)? {
            Clauses {
                with,
                body: SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right },
                order: [],
                limit: None,
                fetch: None,
            } => {
                self.with_queries[own].body =
                    Body::Unfinished(misplaced(text, "within its non-recursive term"));
                with.map(|with| self.with(with)).transpose()?;
                self.recursive_union((name, columns), own, [left, right], is_all(*set_quantifier)?)?
            }
            Clauses { body: SetExpr::SetOperation { op: SetOperator::Union, .. }, .. } => {
                let error = Error::unsupported("ORDER BY, LIMIT or OFFSET in a recursive query")
                    .with_hint("Put it in the query that reads this one.");
                self.with_queries[own].body = Body::Unfinished(error);
                self.query(query, &[])?
            }
            _ => self.query(query, &[])?,
        };
        let plan = self.provide_from(own, rows.plan);
        check_depth(&plan).map(|()| Rows { plan, ..rows })
    }

    /// The query is number `own` of those in scope.
    fn recursive_union(
        &mut self,
        (name, columns): (&Name, &[String]),
        own: usize,
        [first, second]: [&'a SetExpr; 2],
        all: bool,
    ) -> Result<Rows> {
        let id = own as u32;
        let mut start = self.side(first)?;
        self.with_queries[own].fields = renamed(start.fields.clone(), name, columns)?;
        self.with_queries[own].body = Body::Round { id, read_at: None };
        let mut step = self.side(second)?;
        let Body::Round { read_at: Some(read_at), .. } = self.with_queries[own].body else {
            return Ok(self.combine(start, (SetOperator::Union, all), step, second)?.into_rows());
        };
        self.refuse_if_streaming("WITH RECURSIVE").map_err(|error| {
            error
                .with_hint("Use it in a SELECT, or join a fixed number of levels.")
                .at(name.position)
        })?;
        let wanted = types(&start.fields);
        self.convert(&mut start, &wanted)?;
        let overall = self.common_types("UNION", &start, &step)?;
        if let Some(index) = wanted.iter().zip(&overall).position(|(wanted, found)| wanted != found)
        {
            let (column, wanted, found) = (index + 1, &wanted[index], &overall[index]);
            return Err(error!(
                DatatypeMismatch,
                "recursive query \"{}\" column {column} has type {wanted} in non-recursive term \
                 but type {found} overall",
                name.text
            )
            .with_hint("Cast the output of the non-recursive term to the correct type.")
            .at(start.position(index)));
        }
        wanted.iter().filter(|_| !all).try_for_each(super::check_equality)?;
        self.convert(&mut step, &wanted)?;
        let (Rows { plan: start, fields }, step) = (start.into_rows(), step.into_rows().plan);
        reads_round(&step, id).map_err(|place| misplaced(&name.text, place).at(read_at))?;
        let plan = Plan::Recursive { id, start: start.into(), step: step.into(), distinct: !all };
        Ok(Rows { plan, fields })
    }
}

/// Whether a plan reads the round before. It is an error, which says where, if it does so in a
/// place where one round's rows cannot stand for all of them.
fn reads_round(plan: &Plan, round: u32) -> Result<bool, &'static str> {
    let mut reads = Vec::new();
    for input in plan.inputs() {
        reads.push(reads_round(input, round)?);
    }
    match (plan, &reads[..]) {
        (Plan::Shared { id, .. }, _) => Ok(*id == round),
        (Plan::Join(Join { kind, .. }), &[left, right])
            if (left && kind.preserves()[1]) || (right && kind.preserves()[0]) =>
        {
            Err("within an outer join")
        }
        (Plan::Apply(Apply { kind: ApplyKind::Left, .. }), [_, true]) => {
            Err("within an outer join")
        }
        (Plan::Apply(apply), [_, true]) if apply.kind != ApplyKind::Inner => {
            Err("within a subquery")
        }
        _ => Ok(reads.contains(&true)),
    }
}

fn misplaced(name: &str, place: &str) -> Error {
    error!(InvalidRecursion, "recursive reference to query \"{name}\" must not appear {place}")
}

fn types(fields: &[Field]) -> Vec<DataType> {
    fields.iter().map(|field| field.data_type.clone()).collect()
}

fn renamed(mut fields: Vec<Field>, name: &Name, columns: &[String]) -> Result<Vec<Field>> {
    if columns.len() > fields.len() {
        let error = too_many_aliases("WITH query", &name.text, fields.len(), columns.len());
        return Err(error.at(name.position));
    }
    fields.iter_mut().zip(columns).for_each(|(field, name)| field.name.clone_from(name));
    Ok(fields)
}
