//! CREATE, and the two kinds of view. The options of a connector are passed on as written, for it
//! to check.

use std::cell::RefCell;
use std::collections::HashSet;

use freshet_catalog::{Alteration, Body, Column, Kind, Object, Reference, Relation, Text};
use freshet_plan::{
    Plan, ViewPlan, emit_on_window_close, mark_used_columns, optimize, optimize_view,
};
use freshet_types::{Error, Result, error};
use sqlparser::ast;

use super::relation::scan;
use super::table::set_modifiers;
use super::target::{check_schema_name, wrong_kind};
use super::under;
use crate::Command;
use crate::bind::Binder;
use crate::bind::query::Rows;
use crate::parse::syntax::{Create, CreateBody, Name, Written};

impl<'a> Binder<'a> {
    pub(super) fn create(&mut self, create: &'a Create) -> Result<Command> {
        let (catalog, tag) = (self.context.catalog, create.kind.tag("CREATE"));
        let (schema, name) = self.new_name(create)?;
        // A function is known by its parameters too, so only once it is bound.
        let is_known = create.kind != Kind::Function;
        if let Some(taken) = catalog.find(&schema, &name).filter(|_| is_known && !create.or_replace)
        {
            return self.already_exists(taken, create);
        }
        if let Some((listed, body)) = self.question(create)? {
            let objects = vec![Object::new(&schema, &name, listed, body)];
            return Ok(Command::Create { objects, rows: None });
        }
        let (mut objects, rows) = self.objects(create, &schema, &name)?;
        objects.iter_mut().for_each(|object| self.keep_schema(object));
        match objects.last().and_then(|object| catalog.namesake(object)) {
            None => Ok(Command::Create { objects, rows }),
            Some(old) if create.or_replace && create.kind == Kind::MaterializedView => {
                self.replace_materialized(old, objects.remove(0))
            }
            Some(old) if create.or_replace => {
                let objects = vec![replacement(old, objects.remove(0))?];
                Ok(Command::Alter {
                    alteration: Alteration { objects, ..Alteration::default() },
                    tag,
                })
            }
            Some(taken) => self.already_exists(taken, create),
        }
    }

    fn already_exists(&mut self, taken: &Object, create: &Create) -> Result<Command> {
        match self.context.catalog.check_name(taken) {
            Err(error) if !create.if_not_exists => return Err(error),
            Err(error) => self.notices.push(format!("{error}, skipping")),
            Ok(()) => {}
        }
        Ok(Command::Skip { tag: create.kind.tag("CREATE") })
    }

    pub(super) fn explain_create(&mut self, create: &'a Create) -> Result<Vec<String>> {
        let (schema, name) = self.new_name(create)?;
        let (objects, rows) = self.objects(create, &schema, &name)?;
        if let Some(plan) = rows {
            return Ok(under(format!("Insert into {name}"), plan.explain()));
        }
        let (first, relation) = (&objects[0], &objects[0].relation);
        let lines = match (&first.body, first.plan()) {
            (_, Some(plan)) => plan.explain_view(),
            (Body::Sink { from, .. }, _) => {
                let from = self.context.catalog.require(*from)?;
                Plan::Scan(scan(from.id, &from.name, &from.relation)).explain()
            }
            _ => return Err(Error::unsupported(create.kind.tag("EXPLAIN CREATE"))),
        };
        let kind = if create.kind == Kind::Sink { "Sink" } else { "Materialize" };
        Ok(under(format!("{kind} {name}: key ({})", relation.names(&relation.key)), lines))
    }

    /// The schema and the name of a new object.
    pub(super) fn new_name(&self, create: &Create) -> Result<(String, String)> {
        match (&create.body, create.name.last()) {
            (CreateBody::Schema { owner: Some(owner) }, None) => {
                let name = &self.role_named(owner)?.name;
                check_schema_name(name).map(|()| (String::new(), name.clone()))
            }
            (CreateBody::Schema { .. }, Some(name)) => {
                check_schema_name(&name.text).map(|()| (String::new(), name.text.clone()))
            }
            (CreateBody::Index(index), name) => self.index_name(index, name),
            _ if create.is_temporary => match self.local_name(&create.name)? {
                (Some(schema), _) if schema != self.context.temporary_schema => Err(error!(
                    InvalidTableDefinition,
                    "cannot create temporary relation in non-temporary schema"
                )),
                (_, name) => Ok((self.context.temporary_schema.to_owned(), name.to_owned())),
            },
            _ => self.creation_name(&create.name),
        }
    }

    /// What a statement creates, and the plan of the rows with which a table starts.
    pub(super) fn objects(
        &mut self,
        create: &'a Create,
        schema: &str,
        name: &str,
    ) -> Result<(Vec<Object>, Option<Plan>)> {
        let object = |relation, body| Object::new(schema, name, relation, body);
        if matches!(create.kind, Kind::View | Kind::MaterializedView | Kind::Index | Kind::Sink) {
            self.defining.references = Some(RefCell::default());
            self.streaming = match create.kind {
                Kind::View => None,
                Kind::Index => Some("maintained index"),
                kind => Some(kind.name()),
            };
        }
        let mut rows = None;
        let mut objects = match &create.body {
            CreateBody::Schema { owner } => {
                let owner = owner.as_ref().map_or(Ok(self.context.role), |o| self.own_role(o))?;
                vec![Object { owner, ..object(Relation::default(), Body::Schema) }]
            }
            CreateBody::Source { connector, .. } if connector.is_replication() => {
                vec![object(Relation::default().keyed_by_row_id(), Body::Source(connector.clone()))]
            }
            CreateBody::Source { elements, connector } => {
                let mut relation = self.source(elements)?;
                let connector = self.declare_time(&mut relation, elements, connector, false)?;
                vec![object(relation, Body::Source(connector))]
            }
            CreateBody::Table(table) => {
                let (mut relation, with) = (self.table(name, table)?, table.connector.clone());
                let rest = self.declare_time(
                    &mut relation,
                    &table.elements,
                    &with.unwrap_or_default(),
                    true,
                )?;
                vec![object(
                    relation,
                    Body::Table(Some(rest).filter(|rest| *rest != Default::default())),
                )]
            }
            CreateBody::TableAs { columns, append_only, query, with_data } => {
                let (relation, plan) = self.table_as(columns, query)?;
                rows = with_data.then(|| optimize(plan));
                vec![object(Relation { append_only: *append_only, ..relation }, Body::Table(None))]
            }
            CreateBody::View { columns, query } if create.kind == Kind::View => {
                let (relation, text) = self.plain_view(columns, query)?;
                vec![object(relation, Body::PlainView(text))]
            }
            CreateBody::View { columns, query } => {
                let rows = self.query(&query.tree, &[])?;
                let modifiers = self.modifiers(&rows.plan);
                let (mut relation, plan) = materialized(rows, columns, create.closes)?;
                set_modifiers(&mut relation, modifiers);
                vec![object(relation, Body::View(plan))]
            }
            CreateBody::Index(index) => vec![self.index(name, index)?],
            CreateBody::Sink { input, connector } => {
                self.sink(object, input, connector, create.closes)?
            }
            CreateBody::TableSink(sink) => self.table_sink(object, sink, create.closes)?,
            &CreateBody::Subscription { ref from, retention_seconds } => {
                self.defining.references = Some(RefCell::default());
                let from = self.subscribable(from)?.id;
                vec![object(Relation::default(), Body::Subscription { from, retention_seconds })]
            }
            CreateBody::Function(function) => vec![self.new_function(schema, name, function)?],
        };
        if !self.parameters.is_empty() && !matches!(create.body, CreateBody::TableAs { .. }) {
            return Err(Error::unsupported(format!("a parameter in {}", create.kind.indefinite())));
        }
        let references = self.defining.references.take().unwrap_or_default().into_inner();
        objects.iter_mut().for_each(|object| object.definition.clone_from(&create.definition));
        objects
            .last_mut()
            .into_iter()
            .for_each(|named| named.references.extend(references.clone()));
        Ok((objects, rows))
    }

    fn plain_view(
        &mut self,
        names: &[Name],
        query: &'a Written<Box<ast::Query>>,
    ) -> Result<(Relation, Text)> {
        self.defining.is_trial = true;
        let rows = self.query(&query.tree, &[])?;
        let mut relation = named_columns(&rows, names)?;
        set_modifiers(&mut relation, self.modifiers(&rows.plan));
        if let Some(references) = &mut self.defining.references {
            note_used_columns(references.get_mut(), rows.plan);
        }
        Ok((relation, Text { sql: query.text.clone(), style: self.context.style.clone() }))
    }
}

/// Records which columns of the objects that it names a plan needs. It is not optimized,
/// since what is constant now, such as a setting or the time, will differ for its readers.
pub(super) fn note_used_columns(references: &mut [Reference], mut plan: Plan) {
    mark_used_columns(&mut plan);
    for scan in plan.scans() {
        for reference in references.iter_mut().filter(|r| r.object == scan.relation) {
            reference.used.extend((0..scan.used.len()).filter(|&column| scan.used[column]));
        }
    }
}

/// A new view or function in the place of an old one, on whose shape others may rely.
fn replacement(old: &Object, mut new: Object) -> Result<Object> {
    if old.kind() != new.kind() {
        return Err(wrong_kind(old, new.kind()));
    }
    if old.function().map(|old| &old.result) != new.function().map(|new| &new.result) {
        let message = "cannot change return type of existing function";
        return Err(error!(InvalidFunctionDefinition, "{message}").with_hint("Drop it first."));
    }
    if new.relation.columns.len() < old.relation.columns.len() {
        return Err(error!(InvalidTableDefinition, "cannot drop columns from view"));
    }
    for (old, new) in old.relation.columns.iter().zip(&mut new.relation.columns) {
        let (name, from, to) = (&old.name, &old.data_type, &new.data_type);
        let change = if *name != new.name {
            format!("name of view column \"{name}\" to \"{}\"", new.name)
        } else if from != to {
            format!("data type of view column \"{name}\" from {from} to {to}")
        } else {
            new.comment.clone_from(&old.comment);
            continue;
        };
        return Err(error!(InvalidTableDefinition, "cannot change {change}"));
    }
    let Object { id, database, owner, grants, comment, .. } = old.clone();
    Ok(Object { id, database, owner, grants, comment, ..new })
}

pub(super) fn check_distinct(columns: &[Column]) -> Result<()> {
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(&column.name)) {
        Some(Column { name, .. }) => {
            Err(error!(DuplicateColumn, "column \"{name}\" specified more than once"))
        }
        None => Ok(()),
    }
}

/// The columns of a query, the first of which take the given names.
pub(super) fn named_columns(rows: &Rows, names: &[Name]) -> Result<Relation> {
    if names.len() > rows.fields.len() {
        return Err(error!(SyntaxError, "too many column names were specified"));
    }
    let mut relation = Relation::of_fields(&rows.fields);
    relation.columns.iter_mut().zip(names).for_each(|(c, name)| c.name.clone_from(&name.text));
    check_distinct(&relation.columns)
        .map_err(|error| error.with_hint("Give each column its own name with AS."))?;
    Ok(relation)
}

/// The relation and plan of a query that is to be kept up to date. If it `closes`, it gives each
/// row once.
pub(super) fn materialized(rows: Rows, names: &[Name], closes: bool) -> Result<(Relation, Plan)> {
    let mut columns = named_columns(&rows, names)?.columns;
    let ViewPlan { mut plan, key } = optimize_view(rows.plan)?;
    if closes {
        emit_on_window_close(&mut plan)?;
    }
    for (origin, data_type) in plan.column_names().into_iter().zip(plan.types()).skip(columns.len())
    {
        // The underscore keeps it from passing for the column that it copies.
        let is_plain = origin.chars().all(|next| next.is_alphanumeric() || next == '_');
        let stem = format!("_{}", if is_plain { origin.trim_start_matches('_') } else { "key" });
        columns
            .push(Column { hidden: true, ..Column::new(unused_name(&stem, &columns), data_type) });
    }
    let (watermarked, append_only) = (plan.passed_watermarks(), plan.append_only());
    Ok((Relation { columns, key, append_only, watermarked, ..Relation::default() }, plan))
}

/// `stem`, with a number after it if one of the columns has that name.
pub(super) fn unused_name(stem: &str, taken: &[Column]) -> String {
    let (mut name, mut number) = (stem.to_owned(), 1);
    while taken.iter().any(|column| column.name == name) {
        number += 1;
        name = format!("{stem}_{number}");
    }
    name
}
