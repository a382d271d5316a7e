//! Statement to command: names are resolved, types inferred, and plans built and optimized.
//!
//! Errors are PostgreSQL's, with its SQLSTATE and position.
//!
//! An expression is bound in one walk, over the row that FROM gives. Whatever in it needs an
//! operator of its own, such as a subquery or an aggregate, is left as a placeholder (`deferred`),
//! and becomes that operator when the expression is put into a plan (`lower`).

mod call;
mod coerce;
mod data_type;
mod deferred;
mod expression;
mod from;
mod label;
mod locate;
mod lower;
mod name;
mod outer;
mod query;
mod scope;
mod statement;

use freshet_expr::Expr;
use freshet_plan::Plan;
use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Error, OutsideSchema, Result, error};
use sqlparser::tokenizer::TokenWithSpan;

use self::deferred::Deferrals;
use self::locate::Locator;
use self::outer::Outer;
use self::query::WithQuery;
use self::statement::Defining;
pub use self::statement::{Context, control, copy, declared_object, subscription, transaction};
use crate::hints;
use crate::limits::{MAX_COPIED_NODES, MAX_NESTING, MAX_PLAN_DEPTH, MAX_RELATIONS, too_complex};
use crate::{Bound, Statement};

/// Resolves a statement. A parameter whose type is `None` or not listed takes it from its use.
pub fn bind(
    statement: &Statement,
    context: &Context,
    parameter_types: &[Option<DataType>],
) -> Result<Bound> {
    finish(Binder::new(*context, &statement.0.tokens, parameter_types.to_vec()), statement)
}

/// Resolves a statement for which [`Bound::needs_schema`] held, now that the schema is known.
pub fn bind_with_schema(
    statement: &Statement,
    context: &Context,
    schema: &OutsideSchema,
) -> Result<Bound> {
    let binder = Binder::new(*context, &statement.0.tokens, Vec::new());
    finish(Binder { outside: Some(schema), ..binder }, statement)
}

fn finish<'a>(mut binder: Binder<'a>, statement: &'a Statement) -> Result<Bound> {
    let bind = if statement.0.is_in_pipeline { Binder::declare } else { Binder::statement };
    let command = bind(&mut binder, &statement.0.syntax).map_err(hints::advise)?;
    let Binder { parameters, notices, reads_clock, needs_schema, .. } = binder;
    let parameters = parameters.into_iter().zip(1..).map(|(data_type, number)| {
        data_type.ok_or_else(|| {
            error!(IndeterminateDatatype, "could not determine data type of parameter ${number}")
        })
    });
    let parameters = parameters.collect::<Result<_>>()?;
    Ok(Bound { command, parameters, notices, reads_clock, needs_schema })
}

/// The state of binding one statement. The first error ends its use.
struct Binder<'a> {
    context: Context<'a>,
    locate: Locator<'a>,
    parameters: Vec<Option<DataType>>,
    notices: Vec<String>,
    reads_clock: bool,
    /// What the statement's connector has said of its columns, once it has been asked.
    outside: Option<&'a OutsideSchema>,
    needs_schema: bool,
    /// The kind of object that keeps the query up to date; `None` if the query runs once.
    streaming: Option<&'static str>,
    /// Those in scope, the innermost last.
    with_queries: Vec<WithQuery>,
    outer: Outer,
    deferred: Deferrals,
    defining: Defining<'a>,
    nesting: usize,
    relations: usize,
    copied_nodes: usize,
}

impl<'a> Binder<'a> {
    fn new(
        context: Context<'a>,
        tokens: &'a [TokenWithSpan],
        parameters: Vec<Option<DataType>>,
    ) -> Binder<'a> {
        Binder {
            context,
            locate: Locator(tokens),
            parameters,
            notices: Vec::new(),
            reads_clock: false,
            outside: None,
            needs_schema: false,
            streaming: None,
            with_queries: Vec::new(),
            outer: Outer::default(),
            deferred: Deferrals::default(),
            defining: Defining::default(),
            nesting: 0,
            relations: 0,
            copied_nodes: 0,
        }
    }

    fn zone(&self) -> &'a TimeZone {
        self.defining.zone.unwrap_or(&self.context.style.time_zone)
    }

    /// Runs one level of the binder's recursion.
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting >= MAX_NESTING {
            let detail = format!("Expressions and subqueries may nest {MAX_NESTING} deep.");
            return Err(too_complex(detail));
        }
        self.outer.check_values()?;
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

    /// A counted copy of an expression.
    fn copy_expr(&mut self, expr: &Expr) -> Result<Expr> {
        self.count_copy(weight(expr)).map(|()| expr.clone())
    }

    /// A counted copy of a plan, which reads its relations once more.
    fn copy_plan(&mut self, plan: &Plan) -> Result<Plan> {
        self.count_relations(leaves(plan))?;
        self.counted(plan.clone())
    }

    /// Accounts for the expressions in a copy of a plan.
    fn counted(&mut self, mut copy: Plan) -> Result<Plan> {
        let mut nodes = 0;
        copy.visit_expressions(&mut |expr| nodes += weight(expr));
        self.count_copy(nodes).map(|()| copy)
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

fn leaves(plan: &Plan) -> usize {
    plan.inputs().into_iter().map(leaves).sum::<usize>().max(1)
}

/// Refuses a plan too deep for the walks over it.
fn check_depth(plan: &Plan) -> Result<()> {
    let mut level = vec![plan];
    for _ in 0..MAX_PLAN_DEPTH {
        level = level.into_iter().flat_map(Plan::inputs).collect();
        if level.is_empty() {
            return Ok(());
        }
    }
    Err(too_complex(format!("Its plan may be {MAX_PLAN_DEPTH} operators deep.")))
}

/// The position of `item`, which is added if it is new.
fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|other| *other == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// Refuses the first of these clauses that is present.
fn refuse(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(is_present, _)| *is_present) {
        Some((_, clause)) => Err(Error::unsupported(clause)),
        None => Ok(()),
    }
}
