//! UPDATE, DELETE and TRUNCATE, and what they share with INSERT. Each becomes a query for the rows
//! to write, and RETURNING a second query over those rows.

use std::sync::Arc;

use freshet_catalog::{Body, Column, Object, Relation, SystemTable};
use freshet_expr::{Coercion, Expr, can_cast};
use freshet_plan::{Plan, optimize};
use freshet_types::{DataType, Error, Field, Result, error};
use sqlparser::ast::{self, AssignmentTarget, FromTable, UpdateTableFromKind};
use sqlparser::ast::{FunctionArg, FunctionArgExpr, FunctionArguments};

use super::relation::scan;
use super::table::reads_clock;
use crate::bind::coerce::Operand;
use crate::bind::expression::{Site, is_default};
use crate::bind::from::{Input, named_relation};
use crate::bind::scope::Scope;
use crate::bind::{Binder, name, refuse};
use crate::parse::partial_assignment;
use crate::parse::syntax::{Name, Path};
use crate::{Action, Command, Write};

/// The right side of an assignment to one column.
enum Assigned<'a> {
    /// Perhaps the word DEFAULT.
    Written(&'a ast::Expr),
    /// A column of a subquery.
    Bound(Operand<'a>),
}

impl<'a> Binder<'a> {
    pub(super) fn update(&mut self, update: &'a ast::Update) -> Result<Write> {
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
            (output.is_some(), "OUTPUT"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT in UPDATE"),
            (or.is_some(), "UPDATE OR"),
            (on_cluster.is_some(), "ON CLUSTER"),
            (!optimizer_hints.is_empty() || settings.is_some(), "an optimizer hint"),
        ])?;
        let others = match from {
            None => &[][..],
            Some(UpdateTableFromKind::AfterSet(others)) => others,
            Some(_) => return Err(error!(SyntaxError, "FROM must follow SET")),
        };
        let (table, Input { plan, scope }) =
            self.affected_rows(table, others, selection.as_ref(), "update")?;
        let returning = self.returning(returning.as_deref(), &scope, plan.types())?;
        let (width, mut outputs) = (table.relation.columns.len(), plan.columns());
        let joined = outputs.split_off(width);
        outputs.extend(self.assignments(table, assignments, &scope)?);
        outputs.extend(joined.into_iter().filter(|_| returning.is_some()));
        let plan = self.project(plan, outputs)?;
        let plan = self.generate(plan, table, width);
        Ok(Write {
            table: Arc::clone(table),
            action: Action::Update,
            plan: self.finished(plan),
            returning,
        })
    }

    pub(super) fn delete(&mut self, delete: &'a ast::Delete) -> Result<Write> {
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
            (output.is_some(), "OUTPUT"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT in DELETE"),
            (on_cluster.is_some(), "ON CLUSTER"),
            (!optimizer_hints.is_empty() || settings.is_some(), "an optimizer hint"),
        ])?;
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
        let ([from], []) = (from.as_slice(), tables.as_slice()) else {
            return Err(Error::unsupported("DELETE from several tables"));
        };
        let others = using.as_deref().unwrap_or_default();
        let (table, Input { mut plan, scope }) =
            self.affected_rows(from, others, selection.as_ref(), "delete from")?;
        let returning = self.returning(returning.as_deref(), &scope, plan.types())?;
        if returning.is_none() {
            plan = plan.select(0..table.relation.columns.len());
        }
        Ok(Write {
            table: Arc::clone(table),
            action: Action::Delete,
            plan: self.finished(plan),
            returning,
        })
    }

    pub(super) fn truncate(&mut self, paths: &[Path]) -> Result<Command> {
        let mut writes: Vec<Write> = Vec::new();
        for path in paths {
            let table = Arc::clone(self.writable(path)?);
            check_changeable(&table, "truncate")?;
            if writes.iter().all(|write| write.table.id != table.id) {
                let plan = Plan::Scan(scan(table.id, &table.name, &table.relation));
                writes.push(Write { table, action: Action::Delete, plan, returning: None });
            }
        }
        Ok(Command::Truncate(writes))
    }

    /// The table of an UPDATE or DELETE, and the rows that WHERE selects from it joined to `others`.
    fn affected_rows(
        &mut self,
        target: &'a ast::TableWithJoins,
        others: &'a [ast::TableWithJoins],
        selection: Option<&'a ast::Expr>,
        action: &str,
    ) -> Result<(&'a Arc<Object>, Input)> {
        let ast::TableWithJoins { relation, joins } = target;
        let Some((path, alias)) = named_relation(relation)?.filter(|_| joins.is_empty()) else {
            return Err(Error::unsupported("changing a join or a subquery"));
        };
        let table = self.writable(&path)?;
        check_changeable(table, action)?;
        let target = self.read_input(table)?.aliased(alias)?;
        let Input { plan, scope } = self.from_beside(target, others)?;
        let condition = self.where_clause(selection, &scope)?;
        Ok((table, Input { plan: self.filter(plan, condition)?, scope }))
    }

    pub(super) fn writable(&self, path: &[Name]) -> Result<&'a Arc<Object>> {
        let object = self.object(path)?;
        let error = error!(WrongObjectType, "cannot change {object}");
        match object.body {
            Body::Table(_) => object.check_readable().map(|()| object),
            Body::Source(_) => Err(error.with_hint("A table with a connector takes writes too.")),
            Body::PlainView(_) => Err(error.with_hint("Write to the table that it reads.")),
            _ => Err(error),
        }
    }

    /// The new row that SET makes of the old one, with which `scope` begins.
    pub(super) fn assignments(
        &mut self,
        table: &Object,
        assignments: &'a [ast::Assignment],
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        let site = Site::new(scope, "UPDATE").with_subqueries();
        let mut new = vec![None; table.relation.columns.len()];
        for assignment in assignments {
            for (target, value) in self.pairs(assignment, &site)? {
                let name = assigned_name(table, target)?;
                let (index, column) = column_named(table, &name)?;
                let value = match value {
                    Assigned::Written(written) => self.assigned(written, column, &site)?,
                    Assigned::Bound(_) if column.generated.is_some() => {
                        return Err(generated_always(column));
                    }
                    Assigned::Bound(operand) => self.converted_operand(operand, column)?,
                };
                if new[index].replace(value).is_some() {
                    let name = name.text;
                    return Err(error!(
                        SyntaxError,
                        "multiple assignments to same column \"{name}\""
                    ));
                }
            }
        }
        let old = table.relation.columns.iter().enumerate();
        let old = old.map(|(index, column)| Expr::column(index, column.data_type.clone()));
        Ok(new.into_iter().zip(old).map(|(new, old)| new.unwrap_or(old)).collect())
    }

    /// Each column of an assignment, with its value.
    fn pairs(
        &mut self,
        ast::Assignment { target, value }: &'a ast::Assignment,
        site: &Site,
    ) -> Result<Vec<(&'a ast::ObjectName, Assigned<'a>)>> {
        let targets = match target {
            AssignmentTarget::ColumnName(only) => {
                return Ok(vec![(only, Assigned::Written(value))]);
            }
            AssignmentTarget::Tuple(targets) => targets,
        };
        let values: Vec<Assigned> = match value {
            ast::Expr::Tuple(values) => values.iter().map(Assigned::Written).collect(),
            ast::Expr::Subquery(query) => {
                self.row_subquery(query, value, site)?.into_iter().map(Assigned::Bound).collect()
            }
            ast::Expr::Function(ast::Function {
                name,
                args: FunctionArguments::List(list),
                ..
            }) if name.to_string().eq_ignore_ascii_case("row") => {
                let written = |argument: &'a FunctionArg| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                        Ok(Assigned::Written(value))
                    }
                    _ => Err(Error::unsupported("* or a name in an assigned ROW")),
                };
                list.args.iter().map(written).collect::<Result<_>>()?
            }
            _ => {
                let message = "source for a multiple-column UPDATE item must be a sub-SELECT or ROW() expression";
                return Err(error!(FeatureNotSupported, "{message}").at(self.locate.start(value)));
            }
        };
        if values.len() != targets.len() {
            return Err(error!(SyntaxError, "number of columns does not match number of values")
                .at(self.locate.start(value)));
        }
        Ok(targets.iter().zip(values).collect())
    }

    /// Binds a value for a column, or the word DEFAULT.
    pub(super) fn assigned(
        &mut self,
        written: &'a ast::Expr,
        column: &Column,
        site: &Site,
    ) -> Result<Expr> {
        match &column.generated {
            _ if is_default(written) => Ok(self.default(column)),
            Some(_) => Err(generated_always(column)),
            None => self.assigned_value(written, column, site),
        }
    }

    pub(super) fn assigned_value(
        &mut self,
        written: &'a ast::Expr,
        column: &Column,
        site: &Site,
    ) -> Result<Expr> {
        let operand = self.operand(written, site)?;
        self.converted_operand(operand, column)
    }

    fn converted_operand(&mut self, operand: Operand, column: &Column) -> Result<Expr> {
        if let Some(found) = self.type_of(&operand) {
            check_assignable(&found, column)
                .map_err(|e| e.at(self.locate.start(operand.written)))?;
        }
        Ok(column.fit(self.coerce(operand, &column.data_type, Coercion::Assignment)?))
    }

    /// A column's default, at this statement's time and in its time zone.
    pub(super) fn default(&mut self, column: &Column) -> Expr {
        self.reads_clock |= column.default.as_ref().is_some_and(reads_clock);
        let mut value = column.default_at(self.context.now);
        value.rewrite(&mut |node| {
            if let Expr::Call { zone: Some(zone), .. } | Expr::Cast { zone: Some(zone), .. } = node
            {
                *zone = self.zone().clone();
            }
        });
        value
    }

    /// Computes the generated columns of the table's row that starts at column `start`.
    pub(super) fn generate(&mut self, plan: Plan, table: &Object, start: usize) -> Plan {
        let Some(row) = table.relation.generate_at(self.context.now) else { return plan };
        self.reads_clock |=
            table.relation.columns.iter().flat_map(|c| &c.generated).any(reads_clock);
        let mut outputs = plan.columns();
        for (output, mut value) in outputs[start..].iter_mut().zip(row) {
            value.remap_columns(|column| start + column);
            *output = value;
        }
        plan.project(outputs)
    }

    /// The query of RETURNING, over rows of these types, which `scope` names.
    pub(super) fn returning(
        &mut self,
        items: Option<&'a [ast::SelectItem]>,
        scope: &Scope,
        types: Vec<DataType>,
    ) -> Result<Option<(Plan, Vec<Field>)>> {
        let Some(items) = items else { return Ok(None) };
        let site = Site::new(scope, "RETURNING").with_subqueries();
        let (outputs, fields) = self.select_list(items, &site)?;
        let plan = self.project(written_rows(types), outputs)?;
        Ok(Some((second_plan(plan, "RETURNING")?, fields)))
    }

    /// A statement's main plan, ready to run.
    pub(super) fn finished(&mut self, plan: Plan) -> Plan {
        optimize(self.provide_with(plan))
    }
}

/// Reads rows that the statement itself provides: these columns, and then each row's number.
pub(super) fn written_rows(types: Vec<DataType>) -> Plan {
    let fields =
        types.into_iter().zip(1..).map(|(t, number)| Field::new(format!("column{number}"), t));
    let relation = Relation::of_fields(&fields.collect::<Vec<_>>()).keyed_by_row_id();
    Plan::Scan(scan(SystemTable::Written.id(), "written", &relation))
}

/// Whether a plan reads a WITH query that is computed once, in another plan.
fn reads_shared(plan: &Plan, provided: &mut Vec<u32>) -> bool {
    match plan {
        Plan::Shared { id, .. } => return !provided.contains(id),
        Plan::With { id, .. } | Plan::Recursive { id, .. } => provided.push(*id),
        _ => {}
    }
    plan.inputs().into_iter().any(|input| reads_shared(input, provided))
}

/// Readies a plan over the written rows, which runs apart from the statement's main plan.
pub(super) fn second_plan(plan: Plan, clause: &str) -> Result<Plan> {
    match reads_shared(&plan, &mut Vec::new()) {
        true => Err(Error::unsupported(format!("reading a volatile WITH query in {clause}"))),
        false => Ok(optimize(plan)),
    }
}

pub(super) fn check_changeable(table: &Object, action: &str) -> Result<()> {
    match table.relation.append_only {
        true => Err(error!(WrongObjectType, "cannot {action} {table}")
            .with_detail("The table is APPEND ONLY.")),
        false => Ok(()),
    }
}

pub(super) fn generated_always(column: &Column) -> Error {
    error!(GeneratedAlways, "cannot write a non-DEFAULT value to column \"{}\"", column.name)
        .with_detail("It is a generated column.")
}

/// The name of a column that INSERT or UPDATE writes.
pub(super) fn assigned_name(table: &Object, written: &ast::ObjectName) -> Result<Name> {
    match &name::path(written)?[..] {
        [column, field, ..] if table.relation.position(&column.text).is_some() => {
            Err(partial_assignment("a field of a struct").at(field.position))
        }
        _ => name::unqualified(written),
    }
}

pub(super) fn column_named<'c>(table: &'c Object, name: &Name) -> Result<(usize, &'c Column)> {
    let Some(index) = table.relation.position(&name.text) else {
        let (column, table) = (&name.text, &table.name);
        return Err(error!(
            UndefinedColumn,
            "column \"{column}\" of relation \"{table}\" does not exist"
        )
        .at(name.position));
    };
    Ok((index, &table.relation.columns[index]))
}

pub(super) fn check_assignable(found: &DataType, column: &Column) -> Result<()> {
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
