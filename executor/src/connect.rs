//! The connectors of catalog objects.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_catalog::{Body, Catalog, Column, Included, Object, Relation, Status};
use freshet_connectors::{
    MessagePart, Queueing, Sink, SinkInput, Source, SourceField, SourceShape,
};
use freshet_expr::Expr;
use freshet_types::Result;

/// The source that feeds `object`, if it has one. This checks its options and does no I/O. What
/// follows PostgreSQL has none: see [`crate::replication`].
pub fn source(object: &Object) -> Result<Option<Arc<dyn Source>>> {
    let spec = object.source_connector().filter(|spec| !spec.is_replication());
    let Some(spec) = spec else { return Ok(None) };
    let relation = &object.relation;
    let in_key = key_inputs(relation);
    let field = |(position, column): (usize, &Column)| SourceField {
        field: column.field(),
        modifier: column.modifier,
        part: column.included.as_ref().and_then(message_part),
        is_key: in_key.contains(&position),
    };
    let shape = SourceShape {
        fields: relation.writable().map(field).collect(),
        replaces_rows: relation.row_id().is_none() && !relation.append_only,
        created_at: object.created_at,
    };
    freshet_connectors::source(spec, &shape).map(Some)
}

/// As [`source`], if that is a log in another system, which can lose messages.
pub fn outside_source(object: &Object) -> Result<Option<Arc<dyn Source>>> {
    if object.has_generator() { Ok(None) } else { source(object) }
}

/// The columns of the key, and those from which they are generated.
fn key_inputs(relation: &Relation) -> BTreeSet<usize> {
    let generators = relation.key.iter().filter_map(|&at| relation.columns[at].generated.as_ref());
    generators.flat_map(Expr::columns).chain(relation.key.iter().copied()).collect()
}

fn message_part(included: &Included) -> Option<MessagePart> {
    Some(match included {
        Included::Key => MessagePart::Key,
        Included::Partition => MessagePart::Partition,
        Included::Offset => MessagePart::Offset,
        Included::Timestamp => MessagePart::Timestamp,
        Included::Payload => MessagePart::Payload,
        Included::Header(None) => MessagePart::Headers,
        Included::Header(Some(name)) => MessagePart::Header(name.clone()),
        Included::DatabaseName | Included::SchemaName | Included::TableName => return None,
    })
}

/// The target of `object`, if it is a sink. This checks its options and does no I/O.
pub fn sink(object: &Object) -> Result<Option<Arc<dyn Sink>>> {
    let Body::Sink { connector, .. } = &object.body else { return Ok(None) };
    let relation = &object.relation;
    let fields = relation.visible_fields();
    let input =
        SinkInput { fields: &fields, key: &relation.key, append_only: relation.append_only };
    freshet_connectors::sink(connector, input).map(Some)
}

/// What becomes of the rows of a view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Upkeep {
    Stored,
    /// They only pass to its sink.
    PassedOn,
    /// They are computed, and that is all.
    Discarded,
}

/// A view that exists for one sink stores its rows only while that sink may read them. An ordered
/// queue holds its own copies, but takes the existing rows at the pace of its target.
pub fn upkeep(view: &Object, catalog: &Catalog) -> Upkeep {
    if view.difference().is_some() {
        return Upkeep::PassedOn;
    }
    let reads_it =
        |other: &&Arc<Object>| matches!(other.body, Body::Sink { from, .. } if from == view.id);
    let Some(reader) = view.internal.then(|| catalog.user_objects().find(reads_it)).flatten()
    else {
        return Upkeep::Stored;
    };
    match sink(reader).ok().flatten().map(|sink| sink.queueing()) {
        Some(Queueing::Discarded) => Upkeep::Discarded,
        Some(queueing)
            if queueing.holds_rows()
                && view.relation.append_only
                && reader.status != Status::Backfilling =>
        {
            Upkeep::PassedOn
        }
        _ => Upkeep::Stored,
    }
}

/// The consumer group in which the offsets of a source, or of a table's connector, are shown.
pub fn consumer_group(object: &Object) -> Option<String> {
    let group = source(object).ok()??.consumer_group(&format!("{}-{}", object.name, object.id.0));
    (!group.is_empty()).then_some(group)
}
