//! ALTER. It gives the new version of an object; the catalog decides what that means for others.

use freshet_catalog::{Alteration, Body, Column, EventTime, Kind, Object};
use freshet_expr::{OnError, evaluate};
use freshet_types::{Error, Result, Row, error, row};

use super::control::ControlCommand;
use super::dml::column_named;
use super::subscription::set_retention;
use super::table::{check_column_name, check_partial_updates, check_source_column, set_key};
use super::target::{check_kind, check_owned, check_schema_name};
use crate::Command;
use crate::bind::Binder;
use crate::limits::MAX_COLUMNS;
use crate::parse::reprint::{stored_definition, with_column_renamed};
use crate::parse::syntax::{Alter, ColumnChange, ColumnDefinition, Name, PrimaryKey, Target};

impl<'a> Binder<'a> {
    pub(super) fn alter(
        &mut self,
        target: &Target,
        if_exists: bool,
        action: &'a Alter,
    ) -> Result<Command> {
        let tag = target.kind.tag("ALTER");
        let Some(before) = self.optional_target(target, if_exists)? else {
            return Ok(Command::Skip { tag });
        };
        check_owned(before, "alter")?;
        // As in PostgreSQL, ALTER TABLE serves for views and indexes too.
        let is_lenient = matches!(before.kind(), Kind::View | Kind::MaterializedView | Kind::Index);
        if !(is_lenient && target.kind == Kind::Table) {
            check_kind(before, target.kind, "ALTER")?;
        }
        let (mut object, mut alteration) = (Object::clone(before), Alteration::default());
        match action {
            Alter::Rename(name) => {
                if object.kind() == Kind::Schema {
                    check_schema_name(&name.text)?;
                }
                object.name.clone_from(&name.text);
                self.context.catalog.check_name(&object)?;
            }
            Alter::SetSchema(_) if object.index.is_some() => {
                return Err(error!(WrongObjectType, "cannot change schema of {object}")
                    .with_hint("Change the schema of its relation instead."));
            }
            Alter::SetSchema(schema) => object.schema = self.creation_schema(Some(&schema.text))?,
            Alter::Swap(path) => alteration.objects.push(swap(&mut object, self.object(path)?)?),
            Alter::Owner(_) if object.index.is_some() => {
                self.notices.push("an index has the owner of its relation".to_owned());
                return Ok(Command::Skip { tag });
            }
            Alter::Owner(name) => object.owner = self.role_named(name)?.id,
            Alter::Tune(setting) => {
                self.notices.push(format!("{setting} has no effect"));
                return Ok(Command::Skip { tag });
            }
            Alter::Resync => return Ok(Command::Control(ControlCommand::Resync(object.id))),
            Alter::RefreshSchema => self.refresh_schema(&mut object)?,
            Alter::RenameColumn { from, to } => rename_column(&mut object, from, to)?,
            Alter::Retention { seconds, written } => set_retention(&mut object, *seconds, written),
            Alter::AddKey(key) => add_key(&mut object, key)?,
            Alter::Columns(changes) => {
                for change in changes {
                    self.change_column(&mut object, change, &mut alteration)?;
                }
                check_partial_updates(&object.relation)?;
            }
        }
        if !self.parameters.is_empty() {
            return Err(Error::unsupported("a parameter in ALTER"));
        }
        if object.relation != before.relation && matches!(object.kind(), Kind::Table | Kind::Source)
        {
            object.definition = stored_definition(&object);
        }
        alteration.objects.insert(0, object);
        Ok(Command::Alter { alteration, tag })
    }

    fn change_column(
        &mut self,
        table: &mut Object,
        change: &'a ColumnChange,
        alteration: &mut Alteration,
    ) -> Result<()> {
        let is_added_or_dropped =
            matches!(change, ColumnChange::Add { .. } | ColumnChange::Drop { .. });
        match table.body {
            Body::Table(_) => {}
            Body::Source(_) if is_added_or_dropped => {}
            _ => {
                return Err(error!(
                    WrongObjectType,
                    "cannot change the columns of {table} in this way"
                ));
            }
        }
        match change {
            ColumnChange::Add { column, if_not_exists } => {
                match check_unused(table, &column.name) {
                    Err(error) if *if_not_exists => self.notices.push(format!("{error}, skipping")),
                    checked => checked.and_then(|()| self.add_column(table, column, alteration))?,
                }
            }
            ColumnChange::Drop { name, if_exists, cascade } => match column_named(table, name) {
                Err(error) if *if_exists => self.notices.push(format!("{error}, skipping")),
                found => {
                    alteration.cascade |= cascade;
                    let position = found?.0;
                    drop_column(table, position, *cascade)?;
                }
            },
            ColumnChange::SetDefault { name, default } => {
                let position = column_named(table, name)?.0;
                let column = &mut table.relation.columns[position];
                if column.generated.is_some() {
                    let (column, table) = (&column.name, &table.name);
                    let message = format!(
                        "column \"{column}\" of relation \"{table}\" is a generated column"
                    );
                    return Err(error!(SyntaxError, "{message}"));
                }
                self.set_default(column, default.as_deref())?;
            }
            ColumnChange::DropNotNull(name) => {
                let position = column_named(table, name)?.0;
                if table.relation.key.contains(&position) {
                    let message = format!("column \"{}\" is in a primary key", name.text);
                    return Err(error!(InvalidTableDefinition, "{message}"));
                }
                table.relation.columns[position].not_null = false;
            }
        }
        Ok(())
    }

    /// No row is rewritten, so all the rows that exist must read the same value.
    pub(super) fn add_column(
        &mut self,
        table: &mut Object,
        definition: &'a ColumnDefinition,
        alteration: &mut Alteration,
    ) -> Result<()> {
        if let Some(generated) = &definition.generated {
            return Err(Error::unsupported("adding a generated column")
                .with_hint("Compute the value in a view.")
                .at(generated.position));
        }
        if table.kind() == Kind::Source {
            check_source_column(definition)?;
        }
        // The column is read from PostgreSQL, with a login that may be someone else's.
        if table.slot_owner().is_some() {
            self.check_connector(table)?;
        }
        if table.relation.columns.len() > MAX_COLUMNS {
            return Err(error!(TooManyColumns, "tables can have at most {MAX_COLUMNS} columns")
                .with_detail("Dropped columns count too."));
        }
        let column = self.column_of(definition)?;
        let (default, mut value) = (column.default_at(self.context.now), Vec::new());
        self.reads_clock = true;
        evaluate(std::slice::from_ref(&default), &mut value, &mut OnError::Raise)?;
        if !default.is_immutable() {
            let refusal = Error::unsupported(
                "adding a column with a volatile default to a table that has rows",
            );
            let hint = "Add the column, set its default, and then UPDATE the existing rows.";
            alteration.unless_empty = Some(refusal.with_hint(hint));
        } else if column.not_null && value == [row::NULL] {
            let (column, table) = (&column.name, &table.name);
            let message =
                format!("column \"{column}\" of relation \"{table}\" contains null values");
            alteration.unless_empty = Some(error!(NotNullViolation, "{message}"));
        }
        table.relation.columns.push(column);
        table.relation.added.push(Row(value));
        Ok(())
    }
}

fn add_key(table: &mut Object, key: &PrimaryKey) -> Result<()> {
    // Copying its rows would make them late, or young again.
    let tells_time =
        !table.relation.watermarked.is_empty() || table.relation.retention_seconds.is_some();
    if table.body != Body::Table(None) || tells_time {
        return Err(Error::unsupported(format!("adding a primary key to {table}")).with_hint(
            "Only a table with no connector, watermark or retention can get one later.",
        ));
    }
    let Some(row_id) = table.relation.row_id() else {
        let message = format!("multiple primary keys for table \"{}\" are not allowed", table.name);
        return Err(error!(InvalidTableDefinition, "{message}"));
    };
    table.relation.columns[row_id] = table.relation.columns[row_id].dropped();
    set_key(&mut table.relation, key)
}

fn check_unused(object: &Object, name: &Name) -> Result<()> {
    let (column, relation) = (&name.text, &object.name);
    match object.relation.columns.iter().any(|taken| taken.name == *column) {
        true => Err(error!(
            DuplicateColumn,
            "column \"{column}\" of relation \"{relation}\" already exists"
        )),
        false => check_column_name(column),
    }
}

/// Exchanges the names of two objects, and returns the other.
fn swap(object: &mut Object, other: &Object) -> Result<Object> {
    check_owned(other, "alter")?;
    check_kind(other, object.kind(), "ALTER")?;
    if other.id == object.id || other.schema != object.schema {
        let message = "only two different objects of one schema can swap their names";
        return Err(error!(InvalidObjectDefinition, "{message}"));
    }
    let name = std::mem::replace(&mut object.name, other.name.clone());
    Ok(Object { name, ..other.clone() })
}

fn rename_column(object: &mut Object, from: &Name, to: &Name) -> Result<()> {
    if object.source_connector().is_some() || matches!(object.kind(), Kind::Sink | Kind::Index) {
        return Err(Error::unsupported(format!("renaming a column of {object}"))
            .with_detail("The name belongs to its messages, or to the relation that it reads.")
            .with_hint("Give the column another name in a view."));
    }
    let position = column_named(object, from)?.0;
    check_unused(object, to)?;
    object.relation.columns[position].name.clone_from(&to.text);
    for column in object.relation.columns.iter_mut().filter(|column| reads(column, position)) {
        let text = column.declared_value.as_deref();
        column.declared_value = text.map(|text| with_column_renamed(text, &from.text, &to.text));
    }
    if let Some(time) = &mut object.relation.event_time {
        time.declared = with_column_renamed(&time.declared, &from.text, &to.text);
    }
    Ok(())
}

/// Whether a column is generated from the one at `position`.
fn reads(column: &Column, position: usize) -> bool {
    column.generated.as_ref().is_some_and(|value| value.columns().contains(&position))
}

fn drop_column(table: &mut Object, position: usize, cascade: bool) -> Result<()> {
    let (relation, name) = (&table.relation, &table.relation.columns[position].name);
    if relation.key.contains(&position) || relation.version.contains(&position) {
        return Err(Error::unsupported(format!("dropping column \"{name}\" of {table}"))
            .with_detail("It is in the primary key, or is a version column."));
    }
    if relation.event_time.iter().flat_map(EventTime::columns).any(|read| read == position) {
        return Err(Error::unsupported(format!("dropping column \"{name}\" of {table}"))
            .with_detail("The watermark depends on it."));
    }
    let generated = relation.visible().filter(|(_, column)| reads(column, position));
    let generated: Vec<usize> = generated.map(|(position, _)| position).collect();
    if !generated.is_empty() && !cascade {
        let message =
            format!("cannot drop column \"{name}\" of {table} because other objects depend on it");
        return Err(error!(DependentObjectsStillExist, "{message}")
            .with_detail(format!(
                "These columns are generated from it: {}.",
                relation.names(&generated)
            ))
            .with_hint("Use DROP ... CASCADE to drop the dependent objects too."));
    }
    generated.into_iter().try_for_each(|other| drop_column(table, other, false))?;
    table.relation.columns[position] = table.relation.columns[position].dropped();
    table.relation.watermarked.retain(|&column| column != position);
    Ok(())
}
