//! CREATE and DROP. The options of a connector are passed on as written, for it to check.

use std::collections::HashSet;

use freshet_catalog::{Body, Column, DEFAULT_SCHEMA, Object, ObjectId, ROW_ID, Relation};
use freshet_catalog::{SYSTEM_SCHEMA, Status};
use freshet_plan::{Plan, ViewPlan, optimize_view};
use freshet_types::{DataType, Error, Result, error};

use super::under;
use crate::Command;
use crate::bind::from::Input;
use crate::bind::query::Rows;
use crate::bind::{Binder, data_type, name};
use crate::limits::MAX_COLUMNS;
use crate::parse::syntax::{ColumnDefinition, Create, CreateBody, Elements, Kind, Name, SinkInput};

/// Stands for an id that the database has yet to assign.
const UNASSIGNED: ObjectId = ObjectId(0);

/// The kind by which statements name an object.
pub(super) fn kind_of(object: &Object) -> Kind {
    match object.body {
        Body::Source(_) => Kind::Source,
        Body::Table(_) | Body::System => Kind::Table,
        Body::View(_) => Kind::MaterializedView,
        Body::Sink { .. } => Kind::Sink,
    }
}

pub(super) fn wrong_kind(object: &Object, kind: Kind) -> Error {
    error!(WrongObjectType, "\"{}\" is not a {}", object.name, kind.name())
}

impl<'a> Binder<'a> {
    pub(super) fn create(&mut self, create: &'a Create) -> Result<Command> {
        if let Some(Object { name, .. }) = self.find(&create.name)?.map(|taken| &**taken) {
            if !create.if_not_exists {
                return Err(error!(DuplicateTable, "relation \"{name}\" already exists"));
            }
            self.notices.push(format!("relation \"{name}\" already exists, skipping"));
            return Ok(Command::Skip { tag: create.kind.create_tag() });
        }
        Ok(Command::Create { objects: self.objects(create)?, if_not_exists: create.if_not_exists })
    }

    pub(super) fn explain_create(&mut self, create: &'a Create) -> Result<Vec<String>> {
        let Object { name, body, relation, .. } = self.objects(create)?.swap_remove(0);
        let plan = match body {
            Body::View(plan) => plan,
            Body::Sink { from, .. } => Input::scan(self.context.catalog.require(from)?).plan,
            _ => return Err(Error::unsupported(format!("EXPLAIN {}", create.kind.create_tag()))),
        };
        let kind = if create.kind == Kind::Sink { "Sink" } else { "Materialize" };
        let key: Vec<&str> = relation.key.iter().map(|&c| &*relation.columns[c].name).collect();
        Ok(under(format!("{kind} {name}: key ({})", key.join(", ")), plan.explain()))
    }

    fn objects(&mut self, create: &'a Create) -> Result<Vec<Object>> {
        let (schema, name) = name::split(&create.name)?;
        let schema = schema.unwrap_or(DEFAULT_SCHEMA);
        name::check_schema(schema).map_err(|error| error.at(name::start(&create.name)))?;
        if schema == SYSTEM_SCHEMA {
            return Err(error!(InsufficientPrivilege, "permission denied for schema {schema}"));
        }
        let object = |relation, body| Object {
            id: UNASSIGNED,
            schema: schema.to_owned(),
            name: name.to_owned(),
            definition: create.definition.clone(),
            status: Status::Ready,
            internal: false,
            relation,
            body,
        };
        self.streaming = Some(create.kind.name());
        Ok(match &create.body {
            CreateBody::Source { elements, connector } => {
                check_source(elements)?;
                vec![object(
                    stored_relation(name, elements, true)?,
                    Body::Source(connector.clone()),
                )]
            }
            CreateBody::Table { elements, append_only, connector } => {
                let relation = stored_relation(name, elements, *append_only)?;
                vec![object(relation, Body::Table(connector.clone()))]
            }
            CreateBody::View { columns, query } => {
                let (relation, plan) = view(self.query(query, &[])?, columns)?;
                vec![object(relation, Body::View(plan))]
            }
            CreateBody::Sink { input, connector } => {
                let sink = |from| Body::Sink { from, connector: connector.clone() };
                let rows = match input {
                    SinkInput::Query(query) => self.query(query, &[])?,
                    SinkInput::Relation(path) => {
                        let from = self.readable(path)?;
                        if !matches!(from.body, Body::Source(_)) {
                            return Ok(vec![object(from.relation.clone(), sink(from.id))]);
                        }
                        // A sink delivers stored rows, and a source stores none.
                        let fields = from.relation.visible_fields();
                        Rows { plan: Input::scan(from).plan.select(0..fields.len()), fields }
                    }
                };
                let (relation, plan) = view(rows, &[])?;
                let view = Object { internal: true, ..object(relation.clone(), Body::View(plan)) };
                vec![view, object(relation, sink(UNASSIGNED))]
            }
        })
    }

    pub(super) fn drop(
        &mut self,
        kind: Kind,
        path: &[Name],
        if_exists: bool,
        cascade: bool,
    ) -> Result<Command> {
        let tag = kind.drop_tag();
        let Some(object) = self.find(path)? else {
            let (schema, name) = name::split(path)?;
            let missing = name::check_schema(schema.unwrap_or(DEFAULT_SCHEMA)).err();
            let missing = missing.unwrap_or_else(|| {
                error!(UndefinedTable, "{} \"{name}\" does not exist", kind.name())
            });
            if !if_exists {
                return Err(missing);
            }
            self.notices.push(format!("{missing}, skipping"));
            return Ok(Command::Skip { tag });
        };
        if object.body == Body::System {
            return Err(error!(InsufficientPrivilege, "permission denied: cannot drop {object}"));
        }
        match kind_of(object) {
            actual if actual == kind => Ok(Command::Drop { id: object.id, cascade, tag }),
            actual => Err(wrong_kind(object, kind).with_hint(format!(
                "Use {} to remove a {}.",
                actual.drop_tag(),
                actual.name()
            ))),
        }
    }
}

fn check_source(elements: &Elements) -> Result<()> {
    if let Some((_, position)) = elements.primary_keys.first() {
        return Err(Error::unsupported("a primary key on a source")
            .with_hint("Use CREATE TABLE with the same options to keep the last row of each key.")
            .at(*position));
    }
    match elements.columns.iter().find_map(|column| column.not_null) {
        Some(position) => Err(Error::unsupported("NOT NULL on a source").at(position)),
        None => Ok(()),
    }
}

/// The columns and key of a table or source.
fn stored_relation(name: &str, elements: &Elements, append_only: bool) -> Result<Relation> {
    if elements.columns.len() > MAX_COLUMNS {
        return Err(error!(TooManyColumns, "tables can have at most {MAX_COLUMNS} columns"));
    }
    let mut columns = elements.columns.iter().map(column).collect::<Result<Vec<Column>>>()?;
    check_distinct(&columns)?;
    let mut key = Vec::new();
    match elements.primary_keys.as_slice() {
        [] => {
            key.push(columns.len());
            let (name, data_type) = (ROW_ID.to_owned(), DataType::Int8);
            columns.push(Column { name, data_type, hidden: true, not_null: true });
        }
        [(names, position)] => {
            for Name { text, .. } in names {
                let error = match columns.iter().position(|column| column.name == *text) {
                    Some(index) if !key.contains(&index) => {
                        columns[index].not_null = true;
                        key.push(index);
                        continue;
                    }
                    Some(_) => error!(
                        DuplicateColumn,
                        "column \"{text}\" appears twice in primary key constraint"
                    ),
                    None => {
                        error!(UndefinedColumn, "column \"{text}\" named in key does not exist")
                    }
                };
                return Err(error.at(*position));
            }
        }
        [_, (_, position), ..] => {
            let message = format!("multiple primary keys for table \"{name}\" are not allowed");
            return Err(error!(InvalidTableDefinition, "{message}").at(*position));
        }
    }
    Ok(Relation { columns, key, append_only })
}

fn column(definition: &ColumnDefinition) -> Result<Column> {
    let ColumnDefinition { name, data_type: written, type_position, not_null } = definition;
    if name.text == ROW_ID {
        let message = format!("column name \"{ROW_ID}\" conflicts with a system column name");
        return Err(error!(DuplicateColumn, "{message}").at(name.position));
    }
    let (data_type, modifier) = data_type::resolve(written).map_err(|e| e.at(*type_position))?;
    if modifier.is_some() {
        let written = written.to_string().to_lowercase();
        return Err(Error::unsupported(format!("{written} as the type of a column"))
            .with_hint(format!("Use {} without a limit.", data_type.short_name()))
            .at(*type_position));
    }
    Ok(Column { name: name.text.clone(), data_type, hidden: false, not_null: not_null.is_some() })
}

fn check_distinct(columns: &[Column]) -> Result<()> {
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(&column.name)) {
        Some(Column { name, .. }) => {
            Err(error!(DuplicateColumn, "column \"{name}\" specified more than once"))
        }
        None => Ok(()),
    }
}

/// The relation and plan of a view, whose first columns take the given names.
fn view(Rows { plan, mut fields }: Rows, names: &[Name]) -> Result<(Relation, Plan)> {
    if names.len() > fields.len() {
        return Err(error!(SyntaxError, "too many column names were specified"));
    }
    fields.iter_mut().zip(names).for_each(|(field, name)| field.name.clone_from(&name.text));
    let column = |name, data_type, hidden| Column { name, data_type, hidden, not_null: false };
    let mut columns: Vec<_> =
        fields.into_iter().map(|f| column(f.name, f.data_type, false)).collect();
    check_distinct(&columns).map_err(|e| e.with_hint("Give each column its own name with AS."))?;

    let ViewPlan { plan, key } = optimize_view(plan)?;
    for (origin, data_type) in plan.column_names().into_iter().zip(plan.types()).skip(columns.len())
    {
        columns.push(column(hidden_name(&origin, &columns), data_type, true));
    }
    Ok((Relation { columns, key, append_only: plan.append_only() }, plan))
}

/// A new name for a hidden column. The underscore keeps it from passing for the column it copies.
fn hidden_name(origin: &str, taken: &[Column]) -> String {
    let is_plain = origin.chars().all(|character| character.is_alphanumeric() || character == '_');
    let stem = format!("_{}", if is_plain { origin.trim_start_matches('_') } else { "key" });
    let mut name = stem.clone();
    let mut number = 1;
    while taken.iter().any(|column| column.name == name) {
        number += 1;
        name = format!("{stem}_{number}");
    }
    name
}
