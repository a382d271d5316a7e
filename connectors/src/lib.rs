//! Transports and formats for sources and sinks.
//!
//! A transport (Kafka, Redis) moves bytes, and a format (JSON, templates) turns bytes into rows or
//! rows into bytes; neither knows the other. [`source`] and [`sink`] pair them as a statement's
//! options ask, without any I/O, so that a database starts while every outside system is down.
//!
//! Every call blocks, and has a deadline. No error, log line or `Debug` output holds a credential.

mod sink;
mod source;

use std::sync::Arc;

use freshet_types::{ConnectorSpec, Error, Field, Result};

pub use sink::{Refusal, Sink, SinkInput, Write, Writer};
pub use source::{
    Chunk, Offset, Offsets, Partition, Problem, ProblemKind, ReadError, ReadRequest, Reader, Source,
};

/// The source that `spec` describes, with these columns. Checks the options and does no I/O.
pub fn source(_spec: &ConnectorSpec, _fields: &[Field]) -> Result<Arc<dyn Source>> {
    Err(Error::unsupported("this connector"))
}

/// The sink that `spec` describes, for this input. Checks the options and does no I/O.
pub fn sink(_spec: &ConnectorSpec, _input: SinkInput<'_>) -> Result<Arc<dyn Sink>> {
    Err(Error::unsupported("this connector"))
}
