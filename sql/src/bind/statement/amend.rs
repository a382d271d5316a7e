//! What an edited CREATE in a pipeline file makes of a table, a source, a sink, an index or a
//! subscription.
//!
//! No other system is asked for this. `*` stands for the columns that the object has.

use freshet_catalog::{Alteration, Body, Column, Kind, Object, Relation};
use freshet_types::{ConnectorSpec, OutsideColumn, OutsideSchema, Result};

use super::control::is_alterable;
use super::declare::cannot_change;
use super::table::check_partial_updates;
use crate::bind::Binder;
use crate::parse::pipeline::{canonical_expression, canonical_query};
use crate::parse::reprint::stored_definition;
use crate::parse::syntax::{Create, CreateBody, Elements};

impl<'a> Binder<'a> {
    /// `old` as `create` would have it.
    pub(super) fn amended(
        &mut self,
        old: &Object,
        create: &'a Create,
        alteration: &mut Alteration,
    ) -> Result<Object> {
        let has_same_text = canonical_query(&old.definition) == canonical_query(&create.definition);
        let elements = match &create.body {
            CreateBody::Schema { owner } => return self.with_same_owner(old, owner.as_ref()),
            CreateBody::TableAs { .. } if has_same_text => return Ok(old.clone()),
            CreateBody::TableAs { .. } => return Err(cannot_change("the query", old)),
            CreateBody::Source { elements, .. } => Some(elements),
            CreateBody::Table(table) => Some(&table.elements),
            _ => None,
        };
        let outside = own_schema(old);
        let binder = Binder::new(self.context, self.locate.0, Vec::new());
        let mut binder = Binder { outside: Some(&outside), ..binder };
        let mut objects = binder.objects(create, &old.schema, &old.name)?.0;
        objects.iter_mut().try_for_each(|object| self.link(object))?;
        let new = &objects[objects.len() - 1];

        let mut changed = with_options_of(old.clone(), new)?;
        // Another relation is refused below, so only the retention can differ.
        if old.kind() == Kind::Subscription && old.body != new.body {
            (changed.body, changed.references) = (new.body.clone(), new.references.clone());
            changed.definition.clone_from(&new.definition);
        }
        let Some(elements) = elements else {
            return self.check_query(old, &objects, has_same_text).map(|()| changed);
        };
        // ADD PRIMARY KEY, which may come later in the file, leaves the row id as a dropped column.
        let keeps_key = new.relation.row_id().is_some()
            && old.relation.row_id().is_none()
            && old.relation.columns.iter().any(Column::is_dropped);
        if keeps_key {
            self.notices.push(format!("{old} keeps its primary key"));
        }
        check_rules(old, &new.relation, keeps_key)?;
        self.amend_columns(&mut changed, &new.relation, elements, alteration)?;
        if changed != *old && changed.relation.visible().next().is_some() {
            changed.definition = stored_definition(&changed);
        }
        Ok(changed)
    }

    /// Refuses a sink or an index that would have other rows. `objects` are what its statement makes.
    fn check_query(&mut self, old: &Object, objects: &[Object], has_same_text: bool) -> Result<()> {
        let (first, new) = (&objects[0], &objects[objects.len() - 1]);
        let computing = self.context.catalog.own_view(old).map_or(old, |view| &**view);
        let has_same_plan = computing.plan() == first.plan()
            && computing.inputs() == first.inputs()
            && computing.relation.visible_fields() == first.relation.visible_fields();
        let named = |object: &Object| Vec::from_iter(object.references.iter().map(|it| it.object));
        let target = |object: &Object| match &object.body {
            Body::TableSink { into, columns, deletes, .. } => {
                Some((*into, columns.clone(), *deletes))
            }
            _ => None,
        };
        if target(old) != target(new) {
            return Err(cannot_change("the target", old));
        }
        if !has_same_plan && (!has_same_text || named(old) != named(new)) {
            let what = if old.kind() == Kind::Index { "the columns" } else { "the query" };
            return Err(cannot_change(what, old));
        }
        if !has_same_plan {
            self.notices.push(format!("{old} keeps the columns and settings of its creation"));
        }
        Ok(())
    }

    fn amend_columns(
        &mut self,
        object: &mut Object,
        wanted: &Relation,
        elements: &'a Elements,
        alteration: &mut Alteration,
    ) -> Result<()> {
        for (_, new) in wanted.visible() {
            let written = elements.columns.iter().find(|column| column.name.text == new.name);
            let position = written.map(|column| column.name.position);
            match (object.relation.position(&new.name), written) {
                (None, Some(written)) => {
                    self.add_column(object, written, alteration)?;
                    self.notices.push(format!("adding column \"{}\" to {object}", new.name));
                }
                (None, None) => return Err(cannot_change("the INCLUDE clauses", object)),
                (Some(at), _) => {
                    if let Some(what) = difference(&object.relation.columns[at], new) {
                        let what = format_args!("{what} of column \"{}\"", new.name);
                        return Err(cannot_change(what, object).at(position));
                    }
                    let not_null = new.not_null || object.relation.key.contains(&at);
                    let old = &mut object.relation.columns[at];
                    if written.is_some() && old.generated.is_none() {
                        (old.not_null, old.default) = (not_null, new.default.clone());
                        old.declared_value.clone_from(&new.declared_value);
                    }
                }
            }
        }
        if elements.star.is_none() {
            check_order(object, wanted)?;
        }
        for (_, Column { name, .. }) in object.relation.visible() {
            if wanted.position(name).is_none() {
                let alter = object.kind().tag("ALTER");
                self.notices.push(format!(
                    "column \"{name}\" of {object} is not listed, and stays until {alter} ... DROP \
                     COLUMN"
                ));
            }
        }
        check_partial_updates(&object.relation)
    }
}

/// What another system once said of the object's columns, or might have.
fn own_schema(object: &Object) -> OutsideSchema {
    let relation = &object.relation;
    let read = relation.writable().filter(|(_, column)| column.included.is_none());
    let column = |(_, it): (_, &Column)| OutsideColumn { field: it.field(), modifier: it.modifier };
    let format = object.connector().and_then(|spec| spec.format.as_ref());
    let has_key = relation.row_id().is_none() && format.is_none_or(|it| it.format != "PLAIN");
    let key = relation.key.iter().filter(|_| has_key).map(|&at| relation.columns[at].name.clone());
    OutsideSchema { columns: read.map(column).collect(), key: key.collect(), kept: None }
}

/// `object` with the options of `new`, and with its definition if they differ.
pub(super) fn with_options_of(mut object: Object, new: &Object) -> Result<Object> {
    let (old_spec, new_spec) = match (object.connector(), new.connector()) {
        (None, None) => return Ok(object),
        (Some(old), Some(new)) if old.format == new.format => (old, new),
        (Some(_), Some(_)) => return Err(cannot_change("the FORMAT and ENCODE clauses", &object)),
        _ => return Err(cannot_change("the connector", &object)),
    };
    let [before, after] = [old_spec, new_spec].map(|spec| {
        let mut own = spec.clone();
        own.clear_linked_values();
        own
    });
    let specs = [&before, &after].into_iter();
    let names = specs.flat_map(|spec| spec.options.0.keys().chain(spec.links.objects.keys()));
    let differing = Vec::from_iter(names.filter(|&name| {
        before.options.get(name) != after.options.get(name)
            || before.links.objects.get(name) != after.links.objects.get(name)
    }));
    if let Some(name) = differing.iter().find(|name| !is_alterable(name)) {
        return Err(cannot_change(format_args!("option \"{name}\""), &object).in_option(name));
    }
    if !differing.is_empty() {
        let spec = ConnectorSpec { schema: before.schema.clone(), ..new_spec.clone() };
        object.connector_mut().into_iter().for_each(|own| own.clone_from(&spec));
        object.definition.clone_from(&new.definition);
        object.references.clone_from(&new.references);
    }
    Ok(object)
}

/// Refuses a change to what decides which rows a table or a source has.
fn check_rules(old: &Object, wanted: &Relation, keeps_key: bool) -> Result<()> {
    let rules = |relation: &Relation| {
        let watermark = relation.event_time.as_ref().map(|time| {
            let (column, value) = (relation.names(&[time.column]), &time.declared);
            (column, canonical_expression(value), time.expires_rows, time.idle_timeout_seconds)
        });
        let conflicts = (relation.on_conflict, relation.names(&relation.version));
        [
            ("the primary key", relation.names(if keeps_key { &[] } else { &relation.key })),
            ("APPEND ONLY", relation.append_only.to_string()),
            ("ON CONFLICT or the version columns", format!("{conflicts:?}")),
            ("the watermark", format!("{watermark:?}")),
            ("the retention", format!("{:?}", relation.retention_seconds)),
        ]
    };
    match rules(&old.relation).into_iter().zip(rules(wanted)).find(|(old, new)| old != new) {
        Some(((what, _), _)) => Err(cannot_change(what, old)),
        None => Ok(()),
    }
}

/// What it would take new values to change in a column.
fn difference(old: &Column, new: &Column) -> Option<&'static str> {
    let generation = |column: &Column| {
        column.generated.as_ref().and(column.declared_value.as_deref()).map(canonical_expression)
    };
    if (&old.data_type, old.modifier) != (&new.data_type, new.modifier) {
        Some("the type")
    } else if old.included != new.included || generation(old) != generation(new) {
        Some("the origin")
    } else {
        (new.not_null && !old.not_null).then_some("NOT NULL")
    }
}

/// An INSERT and a CSV record give their values by position, and a column keeps its place for life.
fn check_order(object: &Object, wanted: &Relation) -> Result<()> {
    let format = object.connector().and_then(|spec| spec.format.as_ref());
    let is_positional = object.kind() == Kind::Table || format.is_some_and(|it| it.encode == "CSV");
    let names = |relation: &Relation| {
        let listed = relation.visible().filter(|(_, column)| column.included.is_none());
        Vec::from_iter(listed.map(|(_, column)| column.name.clone()))
    };
    let have = names(&object.relation);
    if !is_positional || have.starts_with(&names(wanted)) {
        return Ok(());
    }
    Err(cannot_change("the order of the columns", object)
        .with_detail(format!("They would be: {}.", have.join(", ")))
        .with_hint(format!(
            "List new columns last. To remove one, write {} IF EXISTS ... DROP COLUMN before this \
             statement.",
            object.kind().tag("ALTER")
        )))
}
