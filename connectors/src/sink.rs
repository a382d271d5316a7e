//! What the executor asks of a sink: a store in which each row has a key.
//!
//! Writes are idempotent, so the executor repeats any of which it is unsure.

use freshet_types::{Field, Result};

/// The relation that a sink is given.
#[derive(Clone, Copy, Debug)]
pub struct SinkInput<'a> {
    /// The visible columns. Rows may have hidden ones after them.
    pub fields: &'a [Field],
    /// The relation's own key, which is the default `primary_key` if all of it is visible.
    pub key: &'a [usize],
    /// Whether rows are only ever added.
    pub append_only: bool,
}

/// A store outside the database, and the way to make its keys and values of rows.
pub trait Sink: Send + Sync {
    /// The columns that [`Sink::encode_key`] reads, in ascending order.
    fn key_columns(&self) -> &[usize];

    /// The columns that writing a row reads, in ascending order.
    fn value_columns(&self) -> &[usize];

    /// Appends the bytes of the row's key in the store.
    fn encode_key(&self, row: &[u8], out: &mut Vec<u8>);

    /// Whether a row's removal deletes its key.
    fn deletes(&self) -> bool;

    /// Connects and logs in.
    fn connect(&self) -> Result<Box<dyn Writer>>;
}

/// The new state of one key.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    /// What [`Sink::encode_key`] gave.
    pub key: &'a [u8],
    /// The row to store, or `None` to delete the key.
    pub row: Option<&'a [u8]>,
}

/// A connection to a sink.
pub trait Writer: Send {
    /// Applies the writes in order, all but those that it returns.
    ///
    /// After an error none is known to have arrived, and the writer is of no further use.
    fn write(&mut self, writes: &[Write<'_>]) -> Result<Vec<Refusal>>;
}

/// A write that would be refused again if it were repeated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Its position among the writes.
    pub index: usize,
    /// The cause.
    pub message: String,
}
