//! Statements, and the catalog's objects as a query sees them.

mod access;
mod alter;
mod amend;
mod backup;
pub mod control;
pub mod copy;
mod create;
mod declare;
mod dml;
mod event_time;
mod function;
mod index;
mod insert;
mod outside;
mod relation;
mod replace;
mod session;
mod show;
mod sink;
pub mod subscription;
mod table;
mod target;
mod temporary;
pub mod transaction;

use std::cell::RefCell;
use std::collections::BTreeMap;

use freshet_catalog::{Catalog, Object, ObjectId, Privilege, Reference};
use freshet_expr::Expr;
use freshet_plan::optimize;
use freshet_types::datetime::TimeZone;
use freshet_types::{Error, Field, Result, text};

pub use self::declare::declared_object;
use super::Binder;
use crate::parse::syntax::{Syntax, Write};
use crate::{Action, Command};

/// What a statement's meaning depends on, besides its text.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The objects that names refer to.
    pub catalog: &'a Catalog,
    /// The schemas in which a name without one is looked for. They need not exist.
    pub search_path: &'a [String],
    /// The name of the session's temporary schema, which need not exist either.
    pub temporary_schema: &'a str,
    /// How literals are read, and the time zone that the plan will hold.
    pub style: &'a text::Style,
    /// The value of `now()`, as a `timestamptz`.
    pub now: i64,
    /// The value of `statement_timestamp()`.
    pub statement_time: i64,
    /// The indexes that are newer than the rows that the statement will read.
    pub ignored_indexes: &'a [ObjectId],
    /// The role whose privileges the statement has.
    pub role: ObjectId,
    /// Its name, which is the value of `current_user`.
    pub user: &'a str,
    /// The value of `version()`.
    pub version: &'a str,
}

/// How binding differs while a definition is being made, or inlined.
#[derive(Default)]
pub(super) struct Defining<'a> {
    /// What the names bound so far have meant, while a definition is being made.
    pub references: Option<RefCell<Vec<Reference>>>,
    /// Whether the plan is bound only to be checked, and will not run.
    pub is_trial: bool,
    /// Whether the expression is stored with a column, so that the clock is read later.
    pub is_stored: bool,
    /// The view or function being inlined, whose names mean what they first meant.
    pub inlined: Option<&'a Object>,
    /// The name and parameters of the function whose body this is.
    pub function: Option<(&'a str, &'a [Field])>,
    /// The reader's time zone, where literals are read in the creator's.
    pub zone: Option<&'a TimeZone>,
    /// The bodies bound so far of functions that are mere expressions.
    pub expressions: BTreeMap<ObjectId, Expr>,
}

/// The number of the parameter that stands for the clock while a stored expression is bound.
const CLOCK: usize = freshet_plan::CLOCK_PARAMETER;

impl<'a> Binder<'a> {
    pub(super) fn statement(&mut self, syntax: &'a Syntax) -> Result<Command> {
        let mut command = match syntax {
            Syntax::Query(query) => {
                let rows = self.query(query, &[])?;
                Command::Select { plan: optimize(rows.plan), fields: rows.fields }
            }
            Syntax::Write { with, write } => {
                with.iter().try_for_each(|with| self.with(with))?;
                let bound = match write {
                    Write::Insert(insert) => self.insert(insert)?,
                    Write::Update(update) => self.update(update)?,
                    Write::Delete(delete) => self.delete(delete)?,
                };
                if access::reads_its_table(write) {
                    self.check_privilege(Privilege::Select, &bound.table)?;
                }
                Command::Write(Box::new(bound))
            }
            Syntax::Truncate(tables) => self.truncate(tables)?,
            Syntax::Create(create) => {
                let command = self.create(create)?;
                self.link_connectors(command)?
            }
            Syntax::Alter { target, if_exists, action } => {
                self.alter(target, *if_exists, action)?
            }
            Syntax::Comment { target, column, text } => {
                self.comment(target, column.as_ref(), text)?
            }
            Syntax::Drop { targets, if_exists, cascade } => {
                self.drop(targets, *if_exists, *cascade)?
            }
            Syntax::Explain(explained) => Command::Explain(self.explain(explained)?),
            Syntax::Show(show) => self.show(show)?,
            Syntax::Session(session) => self.session(session)?,
            Syntax::Copy(copy) => self.bulk_copy(copy)?,
            Syntax::Control(control) => self.control(control)?,
            Syntax::Access(access) => return self.access_control(access),
        };
        super::call::check_storable(&command)?;
        self.check_temporary(&command)?;
        self.authorize(&mut command)?;
        Ok(command)
    }

    fn explain(&mut self, syntax: &'a Syntax) -> Result<Vec<String>> {
        if let Syntax::Create(create) = syntax {
            return self.explain_create(create);
        }
        let write = match self.statement(syntax)? {
            Command::Select { plan, .. } => return Ok(plan.explain()),
            Command::Write(write) => write,
            _ => return Err(Error::unsupported("EXPLAIN of this statement")),
        };
        let table = &write.table.name;
        let heading = match write.action {
            Action::Insert | Action::InsertNew => format!("Insert into {table}"),
            Action::InsertOrSkip => format!("Insert into {table}, or skip on conflict"),
            Action::InsertOrUpdate(_) => format!("Insert into {table}, or update on conflict"),
            Action::Update => format!("Update {table}"),
            Action::Delete => format!("Delete from {table}"),
        };
        Ok(under(heading, write.plan.explain()))
    }
}

/// The lines of a plan, indented under a heading.
fn under(heading: String, lines: Vec<String>) -> Vec<String> {
    [heading].into_iter().chain(lines.into_iter().map(|line| format!("  {line}"))).collect()
}
