//! The names that a FROM clause makes visible, and the columns they stand for.

use std::ops::Range;
use std::sync::Arc;

use freshet_catalog::{Body, Object};
use freshet_expr::Expr;
use freshet_types::{Error, Field, Result, error};

use super::name;
use crate::limits::MAX_JOINED_COLUMNS;
use crate::parse::syntax::Name;

/// The names for one plan's output.
#[derive(Default)]
pub(super) struct Scope {
    /// What a qualifier can name.
    pub tables: Vec<Table>,
    /// What a bare name can mean, in the order of `*`.
    pub columns: Vec<Column>,
    /// The number of columns that the plan gives.
    pub width: usize,
}

pub(super) struct Table {
    /// Its alias, or else its own name.
    pub name: String,
    pub columns: Vec<Column>,
    /// Its stretch of the plan's columns.
    pub range: Range<usize>,
    /// What it reads, unless it is a subquery or a join.
    pub object: Option<Arc<Object>>,
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    /// A column of the plan, except where USING merges two.
    pub expr: Expr,
    /// Left out of `*`, and found by name only if no other column has that name.
    pub hidden: bool,
}

impl Scope {
    /// The columns of a query, with no qualifier.
    pub fn of_fields(fields: &[Field]) -> Scope {
        let columns = fields.iter().enumerate().map(|(index, field)| Column {
            name: field.name.clone(),
            expr: Expr::column(index, field.data_type.clone()),
            hidden: false,
        });
        Scope { tables: Vec::new(), columns: columns.collect(), width: fields.len() }
    }

    /// Puts all the columns under one qualifier, which hides any they had.
    pub fn named(mut self, name: String, object: Option<Arc<Object>>) -> Scope {
        let (columns, range) = (self.columns.clone(), 0..self.width);
        self.tables = vec![Table { name, columns, range, object }];
        self
    }

    /// The scope of a join: these columns, then those of `right`.
    pub fn join(mut self, mut right: Scope) -> Result<Scope> {
        let offset = self.width;
        self.width += right.width;
        if self.width > MAX_JOINED_COLUMNS {
            let limit = MAX_JOINED_COLUMNS;
            return Err(error!(ProgramLimitExceeded, "joins can have at most {limit} columns"));
        }
        let qualified = right.tables.iter_mut().flat_map(|table| &mut table.columns);
        for column in qualified.chain(&mut right.columns) {
            column.expr.remap_columns(|index| offset + index);
        }
        for mut table in right.tables {
            if self.tables.iter().any(|other| other.name == table.name) {
                let name = table.name;
                return Err(error!(
                    DuplicateAlias,
                    "table name \"{name}\" specified more than once"
                ));
            }
            table.range = offset + table.range.start..offset + table.range.end;
            self.tables.push(table);
        }
        self.columns.append(&mut right.columns);
        Ok(self)
    }

    /// The table that a qualifier names.
    pub fn table(&self, qualifier: &[Name]) -> Result<&Table> {
        let (schema, name) = name::split(qualifier)?;
        let reads = |table: &Table| {
            let object = table.object.as_ref();
            object.is_some_and(|o| o.name == name && schema.is_none_or(|schema| o.schema == schema))
        };
        let is_meant = |table: &&Table| table.name == name && (schema.is_none() || reads(table));
        self.tables.iter().find(is_meant).ok_or_else(|| {
            let entry = format!("FROM-clause entry for table \"{name}\"");
            let error = match self.tables.iter().find(|table| reads(table)) {
                Some(aliased) => error!(UndefinedTable, "invalid reference to {entry}").with_hint(
                    format!("Perhaps you meant to reference the table alias \"{}\".", aliased.name),
                ),
                None => error!(UndefinedTable, "missing {entry}"),
            };
            error.at(name::start(qualifier))
        })
    }

    /// The column that a name means, if there is one.
    pub fn find(&self, qualifier: &[Name], name: &Name) -> Result<Option<&Column>> {
        let columns = match qualifier {
            [] => &self.columns,
            _ => &self.table(qualifier)?.columns,
        };
        for hidden in [false, true] {
            let mut found = columns.iter().filter(|c| c.hidden == hidden && c.name == name.text);
            match (found.next(), found.next()) {
                (None, _) => {}
                (only, None) => return Ok(only),
                _ => {
                    let text = &name.text;
                    return Err(error!(
                        AmbiguousColumn,
                        "column reference \"{text}\" is ambiguous"
                    )
                    .at(qualifier.first().unwrap_or(name).position));
                }
            }
        }
        Ok(None)
    }

    /// The error for a name that [`Scope::find`] does not find.
    pub fn undefined(&self, qualifier: &[Name], name: &Name) -> Error {
        let text = &name.text;
        let error = match qualifier.last() {
            Some(table) => error!(UndefinedColumn, "column {}.{text} does not exist", table.text),
            None if self.tables.iter().any(|table| table.name == *text) => {
                Error::unsupported("a whole row as a value")
            }
            None => error!(UndefinedColumn, "column \"{text}\" does not exist"),
        };
        error.at(qualifier.first().unwrap_or(name).position)
    }

    /// A column of the plan as messages name it.
    pub fn describe(&self, index: usize) -> String {
        let named = self.tables.iter().find_map(|table| {
            let column = table.columns.iter().find(|c| c.expr.as_column() == Some(index))?;
            Some(format!("{}.{}", table.name, column.name))
        });
        let bare = self.columns.iter().find(|column| column.expr.columns().contains(&index));
        named.or_else(|| bare.map(|column| column.name.clone())).unwrap_or_default()
    }

    /// The primary key of the table that a column of the plan comes from, if it has one.
    pub fn primary_key_beside(&self, index: usize) -> Option<Vec<usize>> {
        let table = self.tables.iter().find(|table| table.range.contains(&index))?;
        let object =
            table.object.as_ref().filter(|object| matches!(object.body, Body::Table(_)))?;
        Some(object.relation.key.iter().map(|column| table.range.start + column).collect())
    }
}
