//! INSERT, with ON CONFLICT.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_catalog::{Column, Object, ROW_ID};
use freshet_expr::{Coercion, Expr};
use freshet_plan::Plan;
use freshet_types::{DataType, Error, Result, error};
use sqlparser::ast::{self, ConflictTarget, OnConflictAction, OnInsert, TableObject};

use super::dml::{assigned_name, second_plan, written_rows};
use super::dml::{check_assignable, check_changeable, column_named, generated_always};
use super::relation::column_scope;
use crate::bind::expression::Site;
use crate::bind::query::Clauses;
use crate::bind::scope::Scope;
use crate::bind::{Binder, name, refuse};
use crate::parse::syntax::Name;
use crate::{Action, Write};

/// A column that an INSERT or a sink fills.
pub(super) struct Target<'c> {
    pub index: usize,
    pub column: &'c Column,
    /// Where the column list names it, if there is a list.
    position: Option<usize>,
}

impl<'a> Binder<'a> {
    pub(super) fn insert(&mut self, insert: &'a ast::Insert) -> Result<Write> {
        let table = self.writable(&name::path(check_insert(insert)?)?)?;
        let names = insert.columns.iter().map(|written| assigned_name(table, written));
        let names = names.collect::<Result<Vec<_>>>()?;
        let mut targets = listed_targets(table, &names)?;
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
        let mut given = vec![None; table.relation.columns.len()];
        targets.iter().zip(plan.columns()).for_each(|(to, value)| given[to.index] = Some(value));
        let row = given.into_iter().zip(&table.relation.columns);
        let row =
            row.map(|(value, column)| value.unwrap_or_else(|| self.default(column))).collect();
        let plan = self.generate(plan.project(row), table, 0);

        let alias = insert.table_alias.as_ref().map(|alias| Name::from(&alias.alias).text);
        let alias = alias.as_ref().unwrap_or(&table.name);
        let action = match &insert.on {
            None => Action::Insert,
            Some(OnInsert::OnConflict(clause)) => self.on_conflict(table, alias, clause)?,
            Some(_) => {
                return Err(Error::unsupported("ON DUPLICATE KEY").with_hint("Use ON CONFLICT."));
            }
        };
        let scope = new_row_scope(table, alias);
        let returning = self.returning(insert.returning.as_deref(), &scope, plan.types())?;
        Ok(Write { table: Arc::clone(table), action, plan: self.finished(plan), returning })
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
        fit_targets(targets, first.len(), "INSERT").map_err(|error| error.at(excess))?;
        let scope = Scope::default();
        let site = Site::new(&scope, "VALUES").with_subqueries();
        let rows = written.into_iter().map(|row| {
            let values = row.iter().zip(targets.iter());
            values.map(|(value, target)| self.assigned(value, target.column, &site)).collect()
        });
        let rows = rows.collect::<Result<_>>()?;
        self.values_plan(rows, types(targets))
    }

    fn insert_query(&mut self, query: &'a ast::Query, targets: &mut Vec<Target>) -> Result<Plan> {
        let plan = self.query(query, &types(targets))?.plan;
        fit_targets(targets, plan.width(), "INSERT")?;
        match targets.iter().find(|target| target.column.generated.is_some()) {
            Some(target) => Err(generated_always(target.column)),
            None => self.converted(plan, targets),
        }
    }

    /// A plan's columns, converted and fitted to the columns that they go to.
    pub(super) fn converted(&self, plan: Plan, targets: &[Target]) -> Result<Plan> {
        let values =
            plan.columns().into_iter().zip(targets).map(|(value, Target { column, .. })| {
                check_assignable(value.data_type(), column)?;
                Ok(column.fit(value.cast(&column.data_type, Coercion::Assignment, self.zone())?))
            });
        let values = values.collect::<Result<_>>()?;
        Ok(plan.project(values))
    }

    fn on_conflict(
        &mut self,
        table: &Arc<Object>,
        alias: &str,
        clause: &'a ast::OnConflict,
    ) -> Result<Action> {
        let ast::OnConflict { conflict_target, action } = clause;
        conflict_target.iter().try_for_each(|target| check_conflict_target(table, target))?;
        let ast::DoUpdate { assignments, selection } = match action {
            OnConflictAction::DoNothing if table.relation.row_id().is_some() => {
                return Ok(Action::Insert);
            }
            OnConflictAction::DoNothing => return Ok(Action::InsertOrSkip),
            OnConflictAction::DoUpdate(update) if conflict_target.is_some() => update,
            OnConflictAction::DoUpdate(_) => {
                let message = "requires inference specification or constraint name";
                return Err(error!(SyntaxError, "ON CONFLICT DO UPDATE {message}")
                    .with_hint("For example, ON CONFLICT (column_name)."));
            }
        };
        check_changeable(table, "update")?;
        let excluded = column_scope(&table.relation).named("excluded".to_owned(), None);
        let scope = new_row_scope(table, alias).join(excluded)?;
        let types = table.relation.columns.iter().map(|column| column.data_type.clone());
        let plan = written_rows(types.clone().chain(types).collect());
        let condition = self.where_clause(selection.as_ref(), &scope)?;
        let plan = self.filter(plan, condition)?;
        let number = Expr::column(scope.width, DataType::Int8);
        let new = self.assignments(table, assignments, &scope)?;
        let plan = self.project(plan, [number].into_iter().chain(new).collect())?;
        let plan = self.generate(plan, table, 1);
        Ok(Action::InsertOrUpdate(Box::new(second_plan(plan, "ON CONFLICT")?)))
    }
}

/// The names of a row that is being inserted, and so has no row id yet.
fn new_row_scope(table: &Arc<Object>, alias: &str) -> Scope {
    let mut scope = column_scope(&table.relation);
    scope.columns.retain(|column| column.name != ROW_ID);
    scope.named(alias.to_owned(), Some(Arc::clone(table)))
}

/// The primary key is the only constraint that a row can conflict with.
fn check_conflict_target(table: &Object, target: &ConflictTarget) -> Result<()> {
    let is_key = match target {
        ConflictTarget::Columns { columns, predicate } => {
            refuse(&[(predicate.is_some(), "WHERE in the target of ON CONFLICT")])?;
            let named = columns.iter().map(|column| Ok(column_named(table, &column.into())?.0));
            named.collect::<Result<BTreeSet<_>>>()? == table.relation.key.iter().copied().collect()
        }
        ConflictTarget::OnConstraint(written) => {
            let (name, table_name) = (name::unqualified(written)?.text, &table.name);
            if name != table.key_name() || table.relation.row_id().is_some() {
                let message =
                    format!("constraint \"{name}\" for table \"{table_name}\" does not exist");
                return Err(
                    error!(UndefinedObject, "{message}").with_hint("List the key's columns.")
                );
            }
            true
        }
    };
    let message =
        "there is no unique or exclusion constraint matching the ON CONFLICT specification";
    if is_key { Ok(()) } else { Err(error!(InvalidColumnReference, "{message}")) }
}

/// The columns of these names; without names, all that are visible.
pub(super) fn listed_targets<'c>(table: &'c Object, names: &[Name]) -> Result<Vec<Target<'c>>> {
    if names.is_empty() {
        let all = table.relation.visible();
        return Ok(all.map(|(index, column)| Target { index, column, position: None }).collect());
    }
    let mut targets: Vec<Target> = Vec::new();
    for name in names {
        let (index, column) = column_named(table, name)?;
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
pub(super) fn fit_targets(targets: &mut Vec<Target>, values: usize, writer: &str) -> Result<()> {
    if values > targets.len() {
        return Err(error!(SyntaxError, "{writer} has more expressions than target columns"));
    }
    if let Some(position) = targets.get(values).and_then(|unfilled| unfilled.position) {
        let error = error!(SyntaxError, "{writer} has more target columns than expressions");
        return Err(error.at(position));
    }
    targets.truncate(values);
    Ok(())
}

fn types(targets: &[Target]) -> Vec<DataType> {
    targets.iter().map(|target| target.column.data_type.clone()).collect()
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
        on: _,
        returning: _,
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
    let has_several_tables = multi_table_insert_type.is_some()
        || !multi_table_into_clauses.is_empty()
        || !multi_table_when_clauses.is_empty()
        || multi_table_else_clause.is_some();
    refuse(&[
        (output.is_some(), "OUTPUT"),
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
