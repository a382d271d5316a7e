//! The names that a FROM clause makes visible, and the columns they stand for.

use std::ops::Range;
use std::sync::Arc;

use freshet_catalog::{Body, Object};
use freshet_expr::Expr;
use freshet_types::{DataType, Error, Field, Result, error};

use super::coerce::structure;
use super::expression::only_if;
use super::name;
use crate::limits::MAX_JOINED_COLUMNS;
use crate::parse::syntax::Name;

/// The names for one plan's output.
#[derive(Clone, Default)]
pub(super) struct Scope {
    /// What a qualifier can name.
    pub tables: Vec<Table>,
    /// What a bare name can mean, in the order of `*`.
    pub columns: Vec<Column>,
    /// The number of columns that the plan gives.
    pub width: usize,
    /// Whether it names the recursive query in whose recursive term it stands.
    pub is_recursion: bool,
}

#[derive(Clone)]
pub(super) struct Table {
    /// Its alias, or else its own name.
    pub name: String,
    pub columns: Vec<Column>,
    /// Its stretch of the plan's columns.
    pub range: Range<usize>,
    /// What it reads, unless it is a subquery or a join.
    pub object: Option<Arc<Object>>,
    /// Whether it is a function that gives one value, not a row.
    pub is_scalar: bool,
    /// A column of the plan that is true, except where an outer join has padded this table.
    pub presence: Option<usize>,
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
        Scope { columns: columns.collect(), width: fields.len(), ..Scope::default() }
    }

    /// Puts all the columns under one qualifier, which hides any they had.
    pub fn named(mut self, name: String, object: Option<Arc<Object>>) -> Scope {
        self.tables =
            vec![Table { object, ..Table::new(name, self.columns.clone(), 0..self.width) }];
        self
    }

    /// The scope of a join: these columns, then those of `right`.
    pub fn join(mut self, mut right: Scope) -> Result<Scope> {
        let offset = self.width;
        self.width += right.width;
        self.is_recursion |= right.is_recursion;
        if self.width > MAX_JOINED_COLUMNS {
            let limit = MAX_JOINED_COLUMNS;
            return Err(error!(ProgramLimitExceeded, "joins can have at most {limit} columns"));
        }
        let qualified = right.tables.iter_mut().flat_map(|table| &mut table.columns);
        for column in qualified.chain(&mut right.columns) {
            column.expr.remap_columns(|index| offset + index);
        }
        for mut table in right.tables {
            table.range = offset + table.range.start..offset + table.range.end;
            table.presence = table.presence.map(|column| offset + column);
            self.add_table(table)?;
        }
        self.columns.append(&mut right.columns);
        Ok(self)
    }

    pub fn add_table(&mut self, table: Table) -> Result<()> {
        if self.tables.iter().any(|other| other.clashes(&table)) {
            let name = table.name;
            return Err(error!(DuplicateAlias, "table name \"{name}\" specified more than once"));
        }
        self.tables.push(table);
        Ok(())
    }

    /// The table that a qualifier names, if there is one.
    pub fn table(&self, qualifier: &[Name]) -> Result<Option<&Table>> {
        let (schema, name) = name::split(qualifier)?;
        let is_meant =
            |table: &&Table| table.name == name && (schema.is_none() || table.reads(schema, name));
        let mut found = self.tables.iter().filter(is_meant);
        match (found.next(), found.next()) {
            (only, None) => Ok(only),
            _ => Err(error!(AmbiguousAlias, "table reference \"{name}\" is ambiguous")
                .at(name::start(qualifier))),
        }
    }

    /// The column that a name means, if there is one. A table that lacks it is an error.
    pub fn find(&self, qualifier: &[Name], name: &Name) -> Result<Option<&Column>> {
        let start = qualifier.first().unwrap_or(name).position;
        let Some(last) = qualifier.last() else { return find(&self.columns, name, start) };
        let Some(table) = self.table(qualifier)? else { return Ok(None) };
        let found = find(&table.columns, name, start)?.ok_or_else(|| {
            error!(UndefinedColumn, "column {}.{} does not exist", last.text, name.text).at(start)
        });
        found.map(Some)
    }

    /// The columns that `*` stands for.
    pub fn visible(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.hidden)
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

impl Table {
    /// A table of these columns, which lie within `range`.
    pub fn new(name: String, columns: Vec<Column>, range: Range<usize>) -> Table {
        Table { name, columns, range, object: None, is_scalar: false, presence: None }
    }

    /// Whether it reads the object of this name, under whatever alias.
    pub fn reads(&self, schema: Option<&str>, name: &str) -> bool {
        let object = self.object.as_ref();
        object.is_some_and(|o| o.name == name && schema.is_none_or(|schema| o.schema == schema))
    }

    /// The value of its bare name.
    pub fn row(&self) -> Result<Expr> {
        if self.is_scalar {
            return Ok(self.columns[0].expr.clone());
        }
        let visible = self.columns.iter().filter(|column| !column.hidden);
        let row = structure(visible.map(|c| (c.name.clone(), c.expr.clone())).collect())?;
        Ok(match self.presence {
            Some(column) => only_if(Expr::column(column, DataType::Bool), row),
            None => row,
        })
    }

    /// Relations of one name may meet if they are in different schemas.
    fn clashes(&self, other: &Table) -> bool {
        let id =
            |table: &Table| table.object.as_ref().filter(|o| o.name == table.name).map(|o| o.id);
        self.name == other.name && id(self).zip(id(other)).is_none_or(|(a, b)| a == b)
    }
}

fn find<'s>(columns: &'s [Column], name: &Name, start: usize) -> Result<Option<&'s Column>> {
    for hidden in [false, true] {
        let mut found = columns.iter().filter(|c| c.hidden == hidden && c.name == name.text);
        match (found.next(), found.next()) {
            (None, _) => {}
            (only, None) => return Ok(only),
            _ => return Err(ambiguous(name).at(start)),
        }
    }
    Ok(None)
}

pub(super) fn ambiguous(name: &Name) -> Error {
    error!(AmbiguousColumn, "column reference \"{}\" is ambiguous", name.text)
}
