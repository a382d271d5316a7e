//! The connectors of catalog objects.

use std::sync::Arc;

use freshet_catalog::{Body, Object};
use freshet_connectors::{Sink, SinkInput, Source};
use freshet_types::Result;

/// The source that feeds `object`, if it has one. This checks its options and does no I/O.
pub fn source(object: &Object) -> Result<Option<Arc<dyn Source>>> {
    let Some(spec) = object.source_connector() else { return Ok(None) };
    let columns = object.relation.writable().map(|(_, column)| (column.field(), column.modifier));
    let (fields, modifiers): (Vec<_>, Vec<_>) = columns.unzip();
    freshet_connectors::source(spec, &fields, &modifiers).map(Some)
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

/// The consumer group in which the offsets of a source, or of a table's connector, are shown.
pub fn consumer_group(object: &Object) -> Option<String> {
    Some(source(object).ok()??.consumer_group(&format!("{}-{}", object.name, object.id.0)))
}
