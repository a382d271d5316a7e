//! Columns that another system knows: `*` in a column list, and REFRESH SCHEMA.
//!
//! The binder does no I/O, so such a statement is bound twice. The first time gives only the object
//! whose connector is to be asked, which is checked like any other, so that nobody has the server
//! reach a system or read a file who may not. The second time has the answer.

use freshet_catalog::{Body, Column, Object, Relation};
use freshet_types::{
    ConnectorSpec, DataType, OutsideColumn, OutsideSchema, Result, Row, error, row,
};

use super::table::check_column_name;
use crate::bind::Binder;
use crate::limits::MAX_COLUMNS;
use crate::parse::columns::too_many_columns;
use crate::parse::reprint::{quote_name, stored_definition};
use crate::parse::syntax::{ColumnDefinition, Create, CreateBody, Elements, Name, PrimaryKey};

/// A column, with its definition if the statement has one.
pub(super) type Listed<'a> = (Column, Option<&'a ColumnDefinition>);

impl<'a> Binder<'a> {
    /// What a new source or table connects to, if that has yet to be asked for its schema.
    /// The relation has only the names of the columns that are written out.
    pub(super) fn question(&mut self, create: &Create) -> Result<Option<(Relation, Body)>> {
        let (elements, connector) = match &create.body {
            CreateBody::Source { elements, connector } => (elements, Some(connector)),
            CreateBody::Table(table) => (&table.elements, table.connector.as_ref()),
            _ => return Ok(None),
        };
        let Some(connector) = connector else {
            return elements.star.map_or(Ok(None), |star| {
                let message = "* in a column list needs a connector that knows the columns";
                Err(error!(InvalidTableDefinition, "{message}").at(star.position))
            });
        };
        self.needs_schema =
            self.outside.is_none() && (elements.star.is_some() || connector.has_schema());
        let read = elements.columns.iter().filter(|column| column.generated.is_none());
        let columns = read.map(|column| Column::new(&column.name.text, DataType::Text)).collect();
        let listed = Relation { columns, ..Relation::default() };
        Ok(self.needs_schema.then(|| match create.body {
            CreateBody::Source { .. } => (listed, Body::Source(connector.clone())),
            _ => (listed, Body::Table(Some(connector.clone()))),
        }))
    }

    /// Fixes the answer in a new object, which then never needs to ask again.
    pub(super) fn keep_schema(&mut self, object: &mut Object) {
        let Some(outside) = self.outside else { return };
        object.connector_mut().into_iter().for_each(|spec| keep(spec, outside));
        object.definition = stored_definition(object);
        if is_sampled(object) {
            self.notices.push(chosen_columns(object));
        }
    }

    /// The columns of a list. One that is written out takes the place of its namesake in `*`.
    pub(super) fn listed_columns(&mut self, elements: &'a Elements) -> Result<Vec<Listed<'a>>> {
        let written = elements.columns.iter().map(|one| Ok((self.column_of(one)?, Some(one))));
        let mut listed: Vec<Listed> = written.collect::<Result<_>>()?;
        let Some((star, outside)) = elements.star.zip(self.outside) else { return Ok(listed) };
        if outside.columns.len() + listed.len() + elements.includes.len() > MAX_COLUMNS {
            return Err(too_many_columns().at(star.position));
        }
        let (mut after, mut expanded) = (listed.split_off(star.index), Vec::new());
        for found in &outside.columns {
            let namesake = [&mut listed, &mut after].into_iter().find_map(|list| {
                let at = list.iter().position(|(column, _)| column.name == found.field.name)?;
                Some(list.remove(at))
            });
            expanded.push(match namesake {
                Some(written) => written,
                None => (column_of(found)?, None),
            });
        }
        Ok(listed.into_iter().chain(expanded).chain(after).collect())
    }

    /// The key that the other system has for the columns of `*`.
    pub(super) fn outside_key(&self, elements: &Elements) -> Option<PrimaryKey> {
        let (star, outside) = elements.star.zip(self.outside)?;
        let name = |text: &String| Name { text: text.clone(), position: star.position };
        let columns = Vec::from_iter(outside.key.iter().map(name));
        (!columns.is_empty()).then_some(PrimaryKey { name: None, columns, position: star.position })
    }

    /// Adds the columns that the other system has gained. None is dropped or changes its type,
    /// since views and stored rows rely on them.
    pub(super) fn refresh_schema(&mut self, object: &mut Object) -> Result<()> {
        if object.source_connector().is_none() {
            return Err(error!(WrongObjectType, "{object} has no connector to read a schema from"));
        }
        self.check_connector(object)?;
        let Some(outside) = self.outside else {
            self.needs_schema = true;
            return Ok(());
        };
        object.connector_mut().into_iter().for_each(|spec| keep(spec, outside));
        // A sample has no say in the columns that there are: it may just have missed their values.
        let is_sampled = is_sampled(object);
        for found in &outside.columns {
            if !is_sampled || object.relation.position(&found.field.name).is_none() {
                self.notices.extend(take_in(&mut object.relation, column_of(found)?)?);
            }
        }
        if is_sampled {
            return Ok(());
        }
        let is_found = |name: &str| outside.columns.iter().any(|found| found.field.name == name);
        let read = object.relation.writable().map(|(_, column)| column);
        for column in read.filter(|column| column.included.is_none() && !is_found(&column.name)) {
            self.notices
                .push(format!("column \"{}\" is not in the schema, and stays", column.name));
        }
        Ok(())
    }
}

/// Whether its columns are inferred from messages, rather than stated by a schema.
fn is_sampled(object: &Object) -> bool {
    object.connector().is_some_and(|spec| !spec.has_schema() && !spec.is_replication())
}

fn chosen_columns(object: &Object) -> String {
    let relation = &object.relation;
    let column = |(_, it): (_, &Column)| format!("{} {}", quote_name(&it.name), it.type_name());
    let mut elements = Vec::from_iter(relation.visible().map(column));
    if relation.row_id().is_none() {
        elements.push(format!("PRIMARY KEY ({})", relation.names(&relation.key)));
    }
    format!("{object} has the columns ({})", elements.join(", "))
}

fn keep(spec: &mut ConnectorSpec, outside: &OutsideSchema) {
    spec.schema.clone_from(&outside.kept);
}

fn column_of(OutsideColumn { field, modifier }: &OutsideColumn) -> Result<Column> {
    if field.name.is_empty() || field.name.contains('\0') {
        return Err(error!(InvalidName, "the schema has a field whose name no column can have"));
    }
    check_column_name(&field.name)?;
    field.data_type.check_size()?;
    Ok(Column { modifier: *modifier, ..Column::new(&field.name, field.data_type.clone()) })
}

/// Adds a column unless its name is taken, and gives what the client should hear of that.
fn take_in(relation: &mut Relation, new: Column) -> Result<Option<String>> {
    let (name, wanted) = (&new.name, new.type_name());
    if let Some(old) = relation.columns.iter().find(|old| old.name == *name) {
        let differs = old.data_type != new.data_type && old.generated.is_none();
        return Ok(differs.then(|| {
            format!("column \"{name}\" keeps type {}; the schema has {wanted}", old.type_name())
        }));
    }
    if relation.columns.len() > MAX_COLUMNS {
        return Err(too_many_columns());
    }
    let notice = format!("adding column \"{name}\" of type {wanted}");
    relation.columns.push(new);
    relation.added.push(Row(vec![row::NULL]));
    Ok(Some(notice))
}
