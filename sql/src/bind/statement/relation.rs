//! What a name in FROM stands for: a scan, or a plain view's query.
//!
//! A plain view keeps its text, with what each name in it meant, and is bound again at each use.
//! So it is planned for its reader, be that a SELECT or a materialized view, with the reader's
//! clock and time zone, yet no rename or added column changes what it reads.

use std::ops::Bound::Unbounded;
use std::sync::Arc;

use freshet_catalog::{Body, Column, Object, Privilege, Reference, Relation, Status, Text};
use freshet_plan::{Index, ObjectId, Plan, Scan};
use freshet_types::{DataType, Error, Field, Result, error};
use sqlparser::ast;
use sqlparser::tokenizer::TokenWithSpan;

use super::subscription::not_read_by_select;
use super::{Context, Defining};
use crate::bind::from::Input;
use crate::bind::scope::Scope;
use crate::bind::{Binder, name};
use crate::parse::syntax::{Name, Syntax};
use crate::{Statement, parse};

/// Reads all of a relation.
pub(super) fn scan(id: ObjectId, name: &str, relation: &Relation) -> Scan {
    let field = |column: &Column| match column.is_dropped() {
        true => Field::new("_dropped", column.data_type.clone()),
        false => column.field(),
    };
    Scan {
        relation: id,
        name: name.to_owned(),
        fields: relation.columns.iter().map(field).collect(),
        key: relation.key.clone(),
        append_only: relation.append_only,
        watermarked: relation.watermarked.clone(),
        used: vec![true; relation.columns.len()],
        lookup: Vec::new(),
        range: [Unbounded, Unbounded],
        indexes: Vec::new(),
    }
}

/// The names of a relation's columns, with no qualifier.
pub(super) fn column_scope(relation: &Relation) -> Scope {
    let fields: Vec<Field> = relation.columns.iter().map(Column::field).collect();
    let mut scope = Scope::of_fields(&fields);
    scope.columns.iter_mut().zip(&relation.columns).for_each(|(name, c)| name.hidden = c.hidden);
    scope.columns.retain(|column| !column.name.is_empty());
    scope
}

/// An object under the names that it and its columns had when `reference` was written.
fn as_it_was(object: &Object, reference: &Reference) -> Object {
    let mut relation = object.relation.clone();
    for (position, column) in relation.columns.iter_mut().enumerate() {
        (column.name, column.hidden) =
            reference.columns.get(position).cloned().unwrap_or((String::new(), true));
    }
    let name = &reference.path[reference.path.len() - 1];
    let body = if matches!(object.body, Body::Table(_)) { Body::Table(None) } else { Body::System };
    Object { id: object.id, ..Object::new(&reference.schema, name, relation, body) }
}

impl<'a> Binder<'a> {
    /// An object that the query being bound may read.
    pub(in crate::bind) fn readable(&self, path: &[Name]) -> Result<&'a Arc<Object>> {
        let object = self.object(path)?;
        self.check_privilege(Privilege::Select, object)?;
        let runs_now = self.streaming.is_none() && !self.defining.is_trial;
        let checked = match &object.body {
            Body::Sink { .. } | Body::TableSink { .. } => {
                Err(error!(WrongObjectType, "cannot read from {object}")
                    .with_hint("Read the table or materialized view that feeds it."))
            }
            Body::Source(spec) if spec.is_replication() => {
                Err(error!(WrongObjectType, "cannot read from {object}")
                    .with_hint("Read a table made by CREATE TABLE ... FROM source TABLE 'name'."))
            }
            Body::Subscription { .. } => Err(not_read_by_select(object)),
            Body::System => self.refuse_if_streaming(&object.to_string()),
            _ if runs_now => object.check_readable(),
            _ => Ok(()),
        };
        checked.map(|()| object).map_err(|error| error.at(name::start(path)))
    }

    /// The rows of an object that a query names.
    pub(in crate::bind) fn read_relation(&mut self, object: &Arc<Object>) -> Result<(Plan, Scope)> {
        let plan = match &object.body {
            Body::PlainView(text) => self.inline_view(object, text)?,
            _ => Plan::Scan(Scan {
                indexes: self.usable_indexes(object),
                ..scan(object.id, &object.name, &object.relation)
            }),
        };
        let mut references = self.defining.inlined.into_iter().flat_map(|o| &o.references);
        let named = match references.find(|reference| reference.object == object.id) {
            Some(reference) => Arc::new(as_it_was(object, reference)),
            None => Arc::clone(object),
        };
        Ok((plan, column_scope(&named.relation).named(named.name.clone(), Some(named))))
    }

    pub(super) fn read_input(&mut self, object: &Arc<Object>) -> Result<Input> {
        self.read_relation(object).map(|(plan, scope)| Input { plan, scope })
    }

    fn usable_indexes(&self, object: &Object) -> Vec<Index> {
        if self.streaming.is_some() || self.defining.is_trial {
            return Vec::new();
        }
        let ready = self.context.catalog.indexes(object.id).filter(|i| i.status == Status::Ready);
        let ready = ready.filter(|index| !self.context.ignored_indexes.contains(&index.id));
        // One that is partway through the difference of a replacement reads that instead.
        let ready = ready.filter(|index| index.inputs().contains(&object.id));
        let usable = ready.map(|index| Index {
            scan: scan(index.id, &index.name, &index.relation),
            columns: index.index_columns().to_vec(),
        });
        usable.collect()
    }

    fn inline_view(&mut self, view: &Object, text: &Text) -> Result<Plan> {
        let statement = parse_query(&text.sql)?;
        let (tokens, query) = (&statement.0.tokens, query_of(&statement));
        let defining = Defining { inlined: Some(view), ..Defining::default() };
        let rows =
            self.apart(tokens, text, defining, Vec::new(), |binder| binder.query(query, &[]));
        Ok(rows.map_err(|error| within(view, &error))?.plan)
    }

    /// Binds a stored text, which sees nothing of this statement but counts towards its limits.
    pub(super) fn apart<'t, T>(
        &mut self,
        tokens: &'t [TokenWithSpan],
        text: &'t Text,
        defining: Defining<'t>,
        parameters: Vec<Option<DataType>>,
        bind: impl FnOnce(&mut Binder<'t>) -> Result<T>,
    ) -> Result<T>
    where
        'a: 't,
    {
        self.count_copy(tokens.len())?;
        let context: Context<'t> = self.context;
        let mut inner = Binder::new(Context { style: &text.style, ..context }, tokens, parameters);
        let Defining { is_trial, is_stored, .. } = self.defining;
        let (zone, expressions) =
            (Some(self.zone()), std::mem::take(&mut self.defining.expressions));
        inner.defining = Defining { is_trial, is_stored, zone, expressions, ..defining };
        (inner.nesting, inner.relations) = (self.nesting, self.relations);
        (inner.copied_nodes, inner.streaming) = (self.copied_nodes, self.streaming);
        let bound = inner.nested(bind)?;
        (self.relations, self.copied_nodes) = (inner.relations, inner.copied_nodes);
        self.reads_clock |= inner.reads_clock;
        self.defining.expressions = inner.defining.expressions;
        Ok(bound)
    }
}

/// Parses a text that must be one query.
pub(super) fn parse_query(sql: &str) -> Result<Statement> {
    match <[Statement; 1]>::try_from(parse(sql)?) {
        Ok([only]) if matches!(only.0.syntax, Syntax::Query(_)) => Ok(only),
        _ => Err(Error::unsupported("a body other than one query")),
    }
}

pub(super) fn query_of(statement: &Statement) -> &ast::Query {
    match &statement.0.syntax {
        Syntax::Query(query) => query,
        _ => unreachable!("`parse_query` gives nothing else"),
    }
}

/// An error in a stored text, without its position, which is not in the client's text.
pub(super) fn within(object: impl std::fmt::Display, error: &Error) -> Error {
    let detail = error.detail.clone().unwrap_or_else(|| format!("It is in {object}."));
    let plain = Error::new(error.state, &error.message).with_detail(detail);
    error.hint.iter().fold(plain, Error::with_hint)
}
