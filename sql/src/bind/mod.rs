//! Statement to command: names are resolved, types inferred, and plans built and optimized.
//!
//! Errors are PostgreSQL's, with its SQLSTATE and position.

mod aggregate;
mod coerce;
mod data_type;
mod ddl;
mod dml;
mod expression;
mod from;
mod function;
mod label;
mod literal;
mod locate;
mod name;
mod operator;
mod query;
mod scope;
mod select;
mod show;

use freshet_catalog::Catalog;
use freshet_expr::Expr;
use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Error, Result, error, text};

use self::locate::Locator;
use self::query::WithQuery;
use crate::limits::{MAX_COPIED_NODES, MAX_NESTING, MAX_RELATIONS, too_complex};
use crate::parse::syntax::Syntax;
use crate::{Bound, Command, Statement};

/// What a statement's meaning depends on, besides its text.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The objects that names refer to.
    pub catalog: &'a Catalog,
    /// How literals are read, and the time zone that the plan will hold.
    pub style: &'a text::Style,
    /// The value of `now()`, as a `timestamptz`.
    pub now: i64,
    /// The value of `current_user`.
    pub user: &'a str,
    /// The value of `version()`.
    pub version: &'a str,
}

/// Resolves a statement. A parameter whose type is `None` or not listed takes it from its use.
pub fn bind(
    statement: &Statement,
    context: &Context,
    parameter_types: &[Option<DataType>],
) -> Result<Bound> {
    let mut binder = Binder {
        context: *context,
        locate: Locator(&statement.0.tokens),
        parameters: parameter_types.to_vec(),
        notices: Vec::new(),
        reads_clock: false,
        streaming: None,
        with_queries: Vec::new(),
        nesting: 0,
        relations: 0,
        copied_nodes: 0,
    };
    let command = binder.statement(&statement.0.syntax)?;
    let Binder { parameters, notices, reads_clock, .. } = binder;
    let parameters = parameters.into_iter().zip(1..).map(|(data_type, number)| {
        data_type.ok_or_else(|| {
            error!(IndeterminateDatatype, "could not determine data type of parameter ${number}")
        })
    });
    Ok(Bound { command, parameters: parameters.collect::<Result<_>>()?, notices, reads_clock })
}

/// The state of binding one statement. The first error ends its use.
struct Binder<'a> {
    context: Context<'a>,
    locate: Locator<'a>,
    parameters: Vec<Option<DataType>>,
    notices: Vec<String>,
    reads_clock: bool,
    /// The kind of object that keeps the query up to date; `None` if the query runs once.
    streaming: Option<&'static str>,
    /// Those in scope, the innermost last.
    with_queries: Vec<WithQuery>,
    nesting: usize,
    relations: usize,
    copied_nodes: usize,
}

impl<'a> Binder<'a> {
    fn statement(&mut self, syntax: &'a Syntax) -> Result<Command> {
        Ok(match syntax {
            Syntax::Query(query) => {
                let rows = self.query(query, &[])?;
                Command::Select { plan: freshet_plan::optimize(rows.plan), fields: rows.fields }
            }
            Syntax::Insert(insert) => self.insert(insert)?,
            Syntax::Update(update) => self.update(update)?,
            Syntax::Delete(delete) => self.delete(delete)?,
            Syntax::Create(create) => self.create(create)?,
            Syntax::Drop { kind, name, if_exists, cascade } => {
                self.drop(*kind, name, *if_exists, *cascade)?
            }
            Syntax::Explain(explained) => Command::Explain(self.explain(explained)?),
            Syntax::Show(show) => self.show(show)?,
            Syntax::ShowVariable(name) => Command::ShowVariable(name.clone()),
            Syntax::Set { name, value } => {
                Command::Set { name: name.clone(), value: value.clone() }
            }
            Syntax::Reset(name) => Command::Reset(name.clone()),
            Syntax::Flush { all } => Command::Flush { all: *all },
        })
    }

    fn explain(&mut self, syntax: &'a Syntax) -> Result<Vec<String>> {
        if let Syntax::Create(create) = syntax {
            return self.explain_create(create);
        }
        let (action, table, plan) = match self.statement(syntax)? {
            Command::Select { plan, .. } => return Ok(plan.explain()),
            Command::Insert { table, plan } => ("Insert into", table, plan),
            Command::Update { table, plan } => ("Update", table, plan),
            Command::Delete { table, plan } => ("Delete from", table, plan),
            _ => return Err(Error::unsupported("EXPLAIN of this statement")),
        };
        let table = &self.context.catalog.require(table)?.name;
        Ok(under(format!("{action} {table}"), plan.explain()))
    }

    fn zone(&self) -> &'a TimeZone {
        &self.context.style.time_zone
    }

    /// Runs one level of the binder's recursion.
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting >= MAX_NESTING {
            let detail = format!("Expressions and subqueries may nest {MAX_NESTING} deep.");
            return Err(too_complex(detail));
        }
        self.nesting += 1;
        let result = bind(self);
        self.nesting -= 1;
        result
    }

    fn count_relations(&mut self, count: usize) -> Result<()> {
        self.relations += count;
        if self.relations > MAX_RELATIONS {
            let detail = format!("A statement may have {MAX_RELATIONS} queries and relations.");
            return Err(too_complex(detail));
        }
        Ok(())
    }

    /// Accounts for a copy. Copies of copies would let a short text make an enormous plan.
    fn count_copy(&mut self, nodes: usize) -> Result<()> {
        self.copied_nodes += nodes;
        if self.copied_nodes > MAX_COPIED_NODES {
            return Err(too_complex("It repeats its expressions too many times.".to_owned()));
        }
        Ok(())
    }

    /// Refuses what only a query that runs once may do.
    fn refuse_if_streaming(&self, feature: &str) -> Result<()> {
        match self.streaming {
            Some(kind) => Err(Error::unsupported(format_args!("{feature} in a {kind}"))),
            None => Ok(()),
        }
    }
}

/// The memory that an expression takes, in nodes.
fn weight(expr: &Expr) -> usize {
    match expr {
        Expr::Constant { value, .. } => 1 + value.0.len() / size_of::<Expr>(),
        _ => 1 + expr.children().map(weight).sum::<usize>(),
    }
}

/// Refuses the first of these clauses that is present.
fn refuse(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(is_present, _)| *is_present) {
        Some((_, clause)) => Err(Error::unsupported(clause)),
        None => Ok(()),
    }
}

/// The lines of a plan, indented under a heading.
fn under(heading: String, lines: Vec<String>) -> Vec<String> {
    [heading].into_iter().chain(lines.into_iter().map(|line| format!("  {line}"))).collect()
}
