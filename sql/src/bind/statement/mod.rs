//! Statements, and the catalog's objects as a query sees them.

mod ddl;
mod dml;
mod relation;
mod session;
mod show;

use freshet_catalog::Catalog;
use freshet_types::{Error, Result, text};

use super::Binder;
use crate::Command;
use crate::parse::syntax::Syntax;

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

impl<'a> Binder<'a> {
    pub(super) fn statement(&mut self, syntax: &'a Syntax) -> Result<Command> {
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
}

/// The lines of a plan, indented under a heading.
fn under(heading: String, lines: Vec<String>) -> Vec<String> {
    [heading].into_iter().chain(lines.into_iter().map(|line| format!("  {line}"))).collect()
}
