//! COPY. One that writes is an INSERT of rows that the client provides; one that reads is a query.

mod options;

use std::sync::Arc;

use freshet_catalog::{Column, Object, ObjectId};
use freshet_expr::Expr;
use freshet_plan::Plan;
use freshet_types::{DataType, Field, Result, error};

pub use self::options::{Format, Header, Options};
use super::dml::written_rows;
use super::insert::{Target, listed_targets};
use super::subscription::{Start, change_fields};
use crate::bind::Binder;
use crate::parse::copy::{CopySyntax, Subject};
use crate::parse::syntax::Name;
use crate::{Action, Command, Write};

/// What a COPY does.
#[derive(Clone, Debug)]
pub struct CopyCommand {
    /// How rows are written as bytes.
    pub options: Options,
    /// Which way they go.
    pub direction: Direction,
}

/// Which way the rows of a COPY go.
#[derive(Clone, Debug)]
pub enum Direction {
    /// From the client into a table.
    In {
        /// Makes a whole row of each in the system table `Written`, in order. Those have a value
        /// for each of `columns`, already fitted. With [`Options::default`], each value is
        /// followed by whether the column's default is to be taken instead.
        write: Box<Write>,
        /// The columns that the client gives.
        columns: Vec<Column>,
    },
    /// To the client.
    Out {
        /// Gives the rows.
        plan: Box<Plan>,
        /// Their columns.
        fields: Vec<Field>,
    },
    /// To the client, without end.
    Changes {
        /// The table or view whose changes they are.
        from: ObjectId,
        /// Whether its rows come first.
        start: Start,
    },
}

impl CopyCommand {
    /// What it writes, if it is a COPY FROM.
    pub fn write(&self) -> Option<&Write> {
        match &self.direction {
            Direction::In { write, .. } => Some(write),
            Direction::Out { .. } | Direction::Changes { .. } => None,
        }
    }
}

impl<'a> Binder<'a> {
    pub(super) fn bulk_copy(&mut self, syntax: &'a CopySyntax) -> Result<Command> {
        let (plan, fields): (Plan, Vec<Field>) = match &syntax.subject {
            Subject::Into(path, names) => {
                return self.copy_into(self.writable(path)?, names, syntax);
            }
            Subject::Changes(path, is_full) => return self.copy_changes(path, *is_full, syntax),
            Subject::Relation(path, names) => {
                let object = self.readable(path)?;
                let targets = copied_columns(object, names)?;
                let plan = self.read_relation(object)?.0;
                let fields = targets.iter().map(|target| target.column.field()).collect();
                (plan.select(targets.iter().map(|target| target.index)), fields)
            }
            Subject::Query(query) => self.query(query, &[]).map(|rows| (rows.plan, rows.fields))?,
        };
        let names: Vec<&str> = fields.iter().map(|field| &*field.name).collect();
        let options = Options::bind(&syntax.options, &names, false)?;
        let direction = Direction::Out { plan: Box::new(self.finished(plan)), fields };
        Ok(Command::Copy(Box::new(CopyCommand { options, direction })))
    }

    fn copy_changes(&self, path: &[Name], is_full: bool, syntax: &CopySyntax) -> Result<Command> {
        let from = self.subscribable(path)?;
        let fields = change_fields(from);
        let names: Vec<&str> = fields.iter().map(|field| &*field.name).collect();
        let options = Options::bind(&syntax.options, &names, false)?;
        let start = if is_full { Start::Full } else { Start::Now };
        let direction = Direction::Changes { from: from.id, start };
        Ok(Command::Copy(Box::new(CopyCommand { options, direction })))
    }

    fn copy_into(
        &mut self,
        table: &Arc<Object>,
        names: &[Name],
        syntax: &CopySyntax,
    ) -> Result<Command> {
        let targets = copied_columns(table, names)?;
        let names: Vec<&str> = targets.iter().map(|target| &*target.column.name).collect();
        let options = Options::bind(&syntax.options, &names, true)?;
        let mut row: Vec<Expr> = table.relation.columns.iter().map(|c| self.default(c)).collect();
        let mut types = Vec::new();
        for Target { index, column, .. } in &targets {
            let mut value = Expr::column(types.len(), column.data_type.clone());
            types.push(column.data_type.clone());
            if options.default.is_some() {
                let takes_default = Expr::column(types.len(), DataType::Bool);
                types.push(DataType::Bool);
                let branches = vec![(takes_default, row[*index].clone())];
                value = Expr::Case { branches, otherwise: Box::new(value) };
            }
            row[*index] = value;
        }
        let plan = self.generate(written_rows(types).project(row), table, 0);
        let (table, plan) = (Arc::clone(table), self.finished(plan));
        let write = Write { table, action: Action::Insert, plan, returning: None };
        let columns = targets.iter().map(|target| target.column.clone()).collect();
        let direction = Direction::In { write: Box::new(write), columns };
        Ok(Command::Copy(Box::new(CopyCommand { options, direction })))
    }
}

/// Generated columns are left out both ways, so that what is copied out can be copied in.
fn copied_columns<'c>(object: &'c Object, names: &[Name]) -> Result<Vec<Target<'c>>> {
    let mut targets = listed_targets(object, names)?;
    let generated = targets.iter().position(|target| target.column.generated.is_some());
    if let Some(Name { text, position }) = generated.and_then(|at| names.get(at)) {
        return Err(error!(InvalidColumnReference, "column \"{text}\" is a generated column")
            .with_detail("Generated columns cannot be used in COPY.")
            .at(*position));
    }
    targets.retain(|target| target.column.generated.is_none());
    Ok(targets)
}
