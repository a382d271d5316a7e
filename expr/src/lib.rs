//! Typed scalar expressions, casts, and the tables of functions and aggregates.
//!
//! Names are resolved once, into an [`Expr`]. A [`Program`] then evaluates it a batch at a time.
//! Nothing here knows about relations or sessions, but for what an [`Environment`] answers.
//!
//! To add a function, write it in the module of `scalar` where it belongs and add one entry to
//! that module's `register`. Stored plans name functions by signature, so an entry may move, but
//! its name and parameters must not change.

mod aggregate;
mod cast;
mod composite;
mod display;
mod environment;
mod expr;
mod fold;
mod function;
mod kernel;
mod polymorphic;
mod program;
mod quantified;
mod resolve;
mod scalar;
mod set;
mod signature;
mod walk;

pub use aggregate::*;
pub use cast::{Coercion, can_cast};
pub use environment::{Environment, Extent, Guarded, Inquiry, Surroundings};
pub use expr::{Comparison, Expr, Test};
pub use function::Function;
pub use kernel::MAX_VALUE_BYTES;
pub use program::{Failure, OnError, Program, evaluate};
pub use resolve::{Overload, common_type, resolve_function, resolve_operator};
pub use scalar::more_than_one_row;
pub use set::{SetFunction, SetRows};
pub use signature::{Signature, SignatureKind, signatures};
