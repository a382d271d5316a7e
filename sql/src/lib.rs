//! SQL text to statement, statement to plan.
//!
//! [`parse`] needs only the text. [`bind`] resolves a [`Statement`] against a catalog and gives a
//! [`Command`], in which no syntax is left. Neither does I/O. A clause that is not implemented is
//! refused by name, so the binder takes sqlparser's nodes apart field by field.

mod bind;
mod command;
mod hints;
mod limits;
mod parse;

pub use bind::{
    Context, bind, bind_with_schema, control, copy, declared_object, subscription,
    transaction as session,
};
pub use command::{Action, Bound, Command, Write};
pub use limits::STACK_BYTES;
pub use parse::pipeline::{parse_pipeline, with_variables};
pub use parse::reprint::definition;
pub use parse::{Statement, parse};
