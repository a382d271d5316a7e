//! SQL types, values, packed rows and keys.
//!
//! A [`Datum`] is one borrowed value. A [`row`] is datums packed end to end, and a [`Batch`] is
//! many rows with a weight each. Nothing in this crate does I/O.

mod batch;
pub mod binary;
mod connector_spec;
mod data_type;
pub mod datetime;
mod datum;
mod error;
pub mod jsonb;
pub mod jsonpath;
pub mod key;
mod modifier;
pub mod numeric;
mod outside_schema;
pub mod row;
pub mod text;
pub mod varint;

pub use batch::{Batch, Weight};
pub use connector_spec::{ConnectorSpec, FormatSpec, Options};
pub use data_type::{DataType, Field, Reg, other_lower_bound};
pub use datum::{Datum, Interval, MAX_VALUE_BYTES, NamedOid, check_size};
pub use error::{Error, GENERAL_HINT, Result, SqlState};
pub use modifier::Modifier;
pub use numeric::Numeric;
pub use outside_schema::{OutsideColumn, OutsideSchema};
pub use row::Row;

/// Holds the variable-length values made while one batch is processed.
pub type Arena = bumpalo::Bump;
