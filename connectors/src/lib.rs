//! Transports and formats for sources and sinks.
//!
//! A transport (Kafka, Redis) moves bytes, and a format (JSON, templates) turns bytes into rows or
//! rows into bytes; neither looks inside the other. [`source()`] and [`sink()`] pair them as a
//! statement's options ask, without any I/O, so that a database starts while every outside system
//! is down. A generator needs neither, and makes its rows directly.
//!
//! Every call blocks, and has a deadline. No error, log line or `Debug` output holds a credential.

pub mod archive;
mod blackhole;
pub mod connection;
mod diagnose;
mod elasticsearch;
mod format;
mod generator;
mod http;
mod kafka;
mod options;
mod postgres;
mod redis;
mod sink;
mod source;
#[cfg(test)]
mod tests;
mod transaction;

use std::sync::Arc;

use freshet_types::{ConnectorSpec, Error, FormatSpec, Result, error};

use crate::blackhole::Blackhole;
use crate::elasticsearch::SearchSink;
use crate::kafka::{KafkaSink, KafkaSource};
use crate::options::OptionList;
use crate::postgres::PostgresSink;
pub use crate::postgres::cdc as replication;
use crate::redis::RedisSink;
pub use crate::sink::{Queueing, Refusal, Sink, SinkInput, Write, Writer, Written};
pub use crate::source::{
    Chunk, Description, Inspection, MessagePart, NewField, Offset, Offsets, Partition, Problem,
    ProblemKind, ReadError, ReadRequest, Reader, Share, Source, SourceField, SourceShape,
};
pub use crate::transaction::{Change, Epochs, Journal, Origin, Transactor, Verdict};

/// The source that `spec` describes, for rows of this shape. Checks the options and does no I/O.
pub fn source(spec: &ConnectorSpec, shape: &SourceShape) -> Result<Arc<dyn Source>> {
    let mut with = OptionList::new("WITH", &spec.options);
    let connector = with.require(&["connector"])?;
    if let Some(generator) = generator::source(connector, spec, shape, &mut with)? {
        return with.finish().map(|()| generator);
    }
    if !connector.eq_ignore_ascii_case("kafka") {
        return Err(Error::unsupported(format_args!("source connector \"{connector}\""))
            .with_hint(
                "Only \"kafka\", \"postgres-cdc\", \"datagen\" and \"nexmark\" are available.",
            ));
    }
    let format = require_format(spec)?;
    let mut encode = OptionList::new("ENCODE", &format.options);
    let format = format::input(format, spec.schema.as_deref(), shape, &mut with, &mut encode)?;
    let source = KafkaSource::new(&mut with, format)?;
    with.finish()?;
    encode.finish()?;
    Ok(Arc::new(source))
}

/// Asks the system that `spec` names for the columns of its rows. `listed` are the names of those
/// that the user has given already.
pub fn describe(spec: &ConnectorSpec, listed: &[String]) -> Result<Description> {
    let stated = |schema| Description { schema, notices: Vec::new() };
    if spec.is_replication() {
        return replication::describe(spec).map(stated);
    }
    let mut with = OptionList::new("WITH", &spec.options);
    let connector = with.require(&["connector"])?;
    if !connector.eq_ignore_ascii_case("kafka") {
        return Err(no_columns(format_args!("connector \"{connector}\"")));
    }
    let format = require_format(spec)?;
    let found = if format.encode == "JSON" {
        infer(format, spec.schema.as_deref(), listed, with)?
    } else {
        let topic = with.require(&["topic", "kafka.topic"])?;
        format::describe(format, spec.schema.as_deref(), topic, &mut with)?.map(stated)
    };
    found.ok_or_else(|| no_columns(format_args!("ENCODE {}", format.encode)))
}

/// Samples a topic, once all the options are known to be valid.
fn infer(
    format: &FormatSpec,
    kept: Option<&str>,
    listed: &[String],
    mut with: OptionList<'_>,
) -> Result<Option<Description>> {
    let mut encode = OptionList::new("ENCODE", &format.options);
    let shape = SourceShape { replaces_rows: true, ..SourceShape::default() };
    let format = format::input(format, kept, &shape, &mut with, &mut encode)?;
    let source = KafkaSource::new(&mut with, format)?;
    // These are the relation's, which does not exist yet.
    with.take(&["idle_timeout_seconds"])?;
    with.take(&["retention_seconds"])?;
    with.finish()?;
    encode.finish()?;
    source.infer(listed)
}

fn no_columns(origin: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("taking the columns from {origin}"))
        .with_hint("List the columns and their types.")
}

/// The sink that `spec` describes, for this input. Checks the options and does no I/O.
pub fn sink(spec: &ConnectorSpec, input: SinkInput<'_>) -> Result<Arc<dyn Sink>> {
    let mut with = OptionList::new("WITH", &spec.options);
    let sink: Arc<dyn Sink> = match with.require(&["connector"])? {
        name if name.eq_ignore_ascii_case("redis") => {
            Arc::new(RedisSink::new(require_format(spec)?, input, &mut with)?)
        }
        name if let Some(system) = elasticsearch::system(name) => {
            Arc::new(SearchSink::new(system, spec, input, &mut with)?)
        }
        name if name.eq_ignore_ascii_case("kafka") => {
            Arc::new(KafkaSink::new(spec.format.as_ref(), input, &mut with)?)
        }
        name if name.eq_ignore_ascii_case("postgres") || name.eq_ignore_ascii_case("jdbc") => {
            Arc::new(PostgresSink::new(spec, input, &mut with)?)
        }
        name if name.eq_ignore_ascii_case("blackhole") => {
            Arc::new(Blackhole::new(spec, input, &mut with)?)
        }
        name => {
            return Err(Error::unsupported(format_args!("sink connector \"{name}\""))
                .with_hint("The sinks are kafka, postgres, jdbc, redis, elasticsearch, opensearch and blackhole."));
        }
    };
    if with.take_bool(&["snapshot"])? == Some(false) {
        return Err(Error::unsupported("snapshot = 'false'"));
    }
    // It asks for changes to be netted by key, as they are wherever there are keys.
    with.take_bool(&["force_compaction"])?;
    with.finish()?;
    Ok(sink)
}

fn require_format(spec: &ConnectorSpec) -> Result<&FormatSpec> {
    spec.format.as_ref().ok_or_else(missing_format)
}

fn missing_format() -> Error {
    error!(SyntaxError, "this connector needs a FORMAT clause")
        .with_hint("Add one after the options, such as FORMAT PLAIN ENCODE JSON.")
}
