//! INSERT, UPDATE and DELETE. Each becomes a query for the rows to write.

use std::sync::Arc;

use freshet_catalog::{Body, Column, Object};
use freshet_expr::{Coercion, Expr, can_cast};
use freshet_plan::{Plan, optimize};
use freshet_types::{DataType, Error, Result, error};
use sqlparser::ast::{self, AssignmentTarget, FromTable, TableObject};

use crate::Command;
use crate::bind::expression::{Site, is_default};
use crate::bind::from::{Input, named_relation};
use crate::bind::query::Clauses;
use crate::bind::scope::Scope;
use crate::bind::{Binder, name, refuse};
use crate::parse::syntax::Name;

/// A column that an INSERT fills.
struct Target<'c> {
    index: usize,
    column: &'c Column,
    /// Where the column list names it, if there is a list.
    position: Option<usize>,
}

impl<'a> Binder<'a> {
    pub(super) fn insert(&mut self, insert: &'a ast::Insert) -> Result<Command> {
        let table = self.writable(&name::path(check_insert(insert)?)?)?;
        let visible = table.relation.visible();
        let mut targets = insert_targets(table, &insert.columns)?;
        let plan = match &insert.source {
            None => {
                targets.clear();
                Plan::unit()
            }
            Some(query) => match Clauses::of(query)?.only_values() {
                Some(values) => self.insert_values(values, &mut targets)?,
                None => self.insert_query(query, &mut targets)?,
            },
        };
        let mut row: Vec<Expr> = visible.iter().map(|c| Expr::null(c.data_type.clone())).collect();
        targets.iter().zip(plan.columns()).for_each(|(target, value)| row[target.index] = value);
        Ok(Command::Insert { table: table.id, plan: optimize(plan.project(row)) })
    }

    /// Each value is converted to its column's type by itself, with no type common to the rows.
    fn insert_values(
        &mut self,
        values: &'a ast::Values,
        targets: &mut Vec<Target>,
    ) -> Result<Plan> {
        let written = self.value_rows(values)?;
        let first = written.first().copied().unwrap_or_default();
        let excess = first.get(targets.len()).and_then(|excess| self.locate.start(excess));
        fit_targets(targets, first.len()).map_err(|error| error.at(excess))?;
        let scope = Scope::default();
        let site = Site::new(&scope, "VALUES");
        let rows = written.into_iter().map(|row| {
            let values = row.iter().zip(targets.iter());
            values.map(|(value, target)| self.assigned(value, target.column, &site)).collect()
        });
        let rows = rows.collect::<Result<_>>()?;
        Ok(Plan::Values { rows, types: types(targets) })
    }

    fn insert_query(&mut self, query: &'a ast::Query, targets: &mut Vec<Target>) -> Result<Plan> {
        let plan = self.query(query, &types(targets))?.plan;
        fit_targets(targets, plan.width())?;
        let values = plan.columns().into_iter().zip(targets.iter()).map(|(value, target)| {
            check_assignable(value.data_type(), target.column)?;
            value.cast(&target.column.data_type, Coercion::Assignment, self.zone())
        });
        let values = values.collect::<Result<_>>()?;
        Ok(plan.project(values))
    }

    /// Binds a value for a column. No column has a default, so DEFAULT is NULL.
    fn assigned(&mut self, written: &'a ast::Expr, column: &Column, site: &Site) -> Result<Expr> {
        if is_default(written) {
            return Ok(Expr::null(column.data_type.clone()));
        }
        let operand = self.operand(written, site)?;
        if let Some(found) = self.type_of(&operand) {
            check_assignable(&found, column).map_err(|e| e.at(self.locate.start(written)))?;
        }
        self.coerce(operand, &column.data_type, Coercion::Assignment)
    }

    pub(super) fn update(&mut self, update: &'a ast::Update) -> Result<Command> {
        let ast::Update {
            update_token: _,
            optimizer_hints,
            table,
            on_cluster,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            settings,
        } = update;
        refuse(&[
            (from.is_some(), "UPDATE ... FROM"),
            (returning.is_some() || output.is_some(), "RETURNING"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT in UPDATE"),
            (or.is_some(), "UPDATE OR"),
            (on_cluster.is_some(), "ON CLUSTER"),
            (!optimizer_hints.is_empty() || settings.is_some(), "an optimizer hint"),
        ])?;
        let (table, Input { plan, scope }) =
            self.affected_rows(table, selection.as_ref(), "update")?;
        let old = plan.columns();
        let mut new = vec![None; old.len()];
        for ast::Assignment { target, value } in assignments {
            let AssignmentTarget::ColumnName(target) = target else {
                return Err(Error::unsupported("assigning to a list of columns"));
            };
            let name = name::unqualified(target)?;
            let (index, column) = column_named(table, &name)?;
            let value = self.assigned(value, column, &Site::new(&scope, "UPDATE"))?;
            if new[index].replace(value).is_some() {
                let name = name.text;
                return Err(error!(SyntaxError, "multiple assignments to same column \"{name}\""));
            }
        }
        let new = new.into_iter().zip(&old).map(|(new, old)| new.unwrap_or_else(|| old.clone()));
        let outputs = old.iter().cloned().chain(new).collect();
        Ok(Command::Update { table: table.id, plan: optimize(plan.project(outputs)) })
    }

    pub(super) fn delete(&mut self, delete: &'a ast::Delete) -> Result<Command> {
        let ast::Delete {
            delete_token: _,
            optimizer_hints,
            tables,
            from,
            on_cluster,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
            settings,
        } = delete;
        refuse(&[
            (using.is_some(), "DELETE ... USING"),
            (returning.is_some() || output.is_some(), "RETURNING"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT in DELETE"),
            (on_cluster.is_some(), "ON CLUSTER"),
            (!optimizer_hints.is_empty() || settings.is_some(), "an optimizer hint"),
        ])?;
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
        let ([from], []) = (from.as_slice(), tables.as_slice()) else {
            return Err(Error::unsupported("DELETE from several tables"));
        };
        let (table, rows) = self.affected_rows(from, selection.as_ref(), "delete from")?;
        Ok(Command::Delete { table: table.id, plan: optimize(rows.plan) })
    }

    /// The table of an UPDATE or DELETE, and the rows of it that WHERE selects.
    fn affected_rows(
        &mut self,
        target: &'a ast::TableWithJoins,
        selection: Option<&'a ast::Expr>,
        action: &str,
    ) -> Result<(&'a Arc<Object>, Input)> {
        let ast::TableWithJoins { relation, joins } = target;
        let Some((path, alias)) = named_relation(relation)?.filter(|_| joins.is_empty()) else {
            return Err(Error::unsupported("changing a join or a subquery"));
        };
        let table = self.writable(&path)?;
        if table.relation.append_only {
            return Err(error!(WrongObjectType, "cannot {action} {table}")
                .with_detail("The table is APPEND ONLY."));
        }
        let Input { plan, scope } = Input::scan(table).aliased(alias)?;
        let plan = {
            let predicate = self.where_clause(selection, &scope)?;
            self.filter(plan, predicate)?
        };
        Ok((table, Input { plan, scope }))
    }

    fn writable(&self, path: &[Name]) -> Result<&'a Arc<Object>> {
        let object = self.object(path)?;
        let error = error!(WrongObjectType, "cannot change {object}");
        match object.body {
            Body::Table(_) => object.check_readable().map(|()| object),
            Body::Source(_) => Err(error.with_hint("A table with a connector takes writes too.")),
            _ => Err(error),
        }
    }
}

fn column_named<'c>(table: &'c Object, name: &Name) -> Result<(usize, &'c Column)> {
    let mut columns = table.relation.visible().iter().enumerate();
    columns.find(|(_, column)| column.name == name.text).ok_or_else(|| {
        let (column, table) = (&name.text, &table.name);
        error!(UndefinedColumn, "column \"{column}\" of relation \"{table}\" does not exist")
            .at(name.position)
    })
}

fn insert_targets<'c>(table: &'c Object, listed: &[ast::ObjectName]) -> Result<Vec<Target<'c>>> {
    if listed.is_empty() {
        let all = table.relation.visible().iter().enumerate();
        return Ok(all.map(|(index, column)| Target { index, column, position: None }).collect());
    }
    let mut targets: Vec<Target> = Vec::new();
    for written in listed {
        let name = name::unqualified(written)?;
        let (index, column) = column_named(table, &name)?;
        if targets.iter().any(|target| target.index == index) {
            let error =
                error!(DuplicateColumn, "column \"{}\" specified more than once", name.text);
            return Err(error.at(name.position));
        }
        targets.push(Target { index, column, position: Some(name.position) });
    }
    Ok(targets)
}

/// Leaves one target for each value. Only without a column list may the values be fewer.
fn fit_targets(targets: &mut Vec<Target>, values: usize) -> Result<()> {
    if values > targets.len() {
        return Err(error!(SyntaxError, "INSERT has more expressions than target columns"));
    }
    if let Some(position) = targets.get(values).and_then(|unfilled| unfilled.position) {
        let error = error!(SyntaxError, "INSERT has more target columns than expressions");
        return Err(error.at(position));
    }
    targets.truncate(values);
    Ok(())
}

fn types(targets: &[Target]) -> Vec<DataType> {
    targets.iter().map(|target| target.column.data_type.clone()).collect()
}

fn check_assignable(found: &DataType, column: &Column) -> Result<()> {
    let Column { name, data_type, .. } = column;
    if found == data_type || can_cast(found, data_type, Coercion::Assignment) {
        return Ok(());
    }
    Err(error!(
        DatatypeMismatch,
        "column \"{name}\" is of type {data_type} but expression is of type {found}"
    )
    .with_hint("You will need to rewrite or cast the expression."))
}

/// Refuses the clauses that are not implemented, and returns the table's name.
fn check_insert(insert: &ast::Insert) -> Result<&ast::ObjectName> {
    let ast::Insert {
        insert_token: _,
        optimizer_hints,
        or,
        ignore,
        into: _,
        table,
        // Only ON CONFLICT and RETURNING could refer to it.
        table_alias: _,
        columns: _,
        by_name,
        overwrite,
        source: _,
        assignments,
        partitioned,
        after_columns,
        overriding,
        has_table_keyword,
        on,
        returning,
        output,
        replace_into,
        priority,
        insert_alias,
        settings,
        format_clause,
        multi_table_insert_type,
        multi_table_into_clauses,
        multi_table_when_clauses,
        multi_table_else_clause,
    } = insert;
    refuse(&[(on.is_some(), "ON CONFLICT")])
        .map_err(|error| error.with_hint("A row replaces any row that has its primary key."))?;
    let has_several_tables = multi_table_insert_type.is_some()
        || !multi_table_into_clauses.is_empty()
        || !multi_table_when_clauses.is_empty()
        || multi_table_else_clause.is_some();
    refuse(&[
        (returning.is_some() || output.is_some(), "RETURNING"),
        (overriding.is_some(), "OVERRIDING"),
        (or.is_some() || *ignore || *replace_into, "INSERT OR, IGNORE or REPLACE"),
        (*by_name, "INSERT BY NAME"),
        (*overwrite, "INSERT OVERWRITE"),
        (*has_table_keyword, "INSERT INTO TABLE"),
        (!assignments.is_empty(), "INSERT ... SET"),
        (partitioned.is_some() || !after_columns.is_empty(), "PARTITION"),
        (insert_alias.is_some(), "an alias for the inserted row"),
        (format_clause.is_some(), "FORMAT"),
        (
            !optimizer_hints.is_empty() || priority.is_some() || settings.is_some(),
            "an optimizer hint",
        ),
        (has_several_tables, "INSERT into several tables"),
    ])?;
    match table {
        TableObject::TableName(name) => Ok(name),
        TableObject::TableFunction(_) | TableObject::TableQuery(_) => {
            Err(Error::unsupported("INSERT into a function or a subquery"))
        }
    }
}
