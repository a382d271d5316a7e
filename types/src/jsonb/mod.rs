//! jsonb documents, stored as exactly the text that PostgreSQL prints for them.
//!
//! Documents are mostly built and sent, seldom searched, so the stored form is the one that needs
//! no conversion on the way out. In this *canonical text* an object's keys are unique and in
//! [`key_order`], the separators are `", "` and `": "`, numbers have no exponent, and a string
//! escapes only what it must. Every value inside a document is itself canonical text.
//!
//! Only [`parse()`] takes text from outside. Everything else expects canonical text, except in
//! [`raw`], which is for the type `json`.

mod operators;
mod parse;
pub mod raw;
mod read;
mod write;

use std::cmp::Ordering;

pub use operators::{concat, contains};
pub(crate) use parse::refuse_nul;
pub use parse::{parse, parse_datum};
pub use raw::validate;
pub use read::{Kind, element, elements, field, kind, members, scalar_text, string_bytes};
pub(crate) use read::{Token, tokens};
pub use write::{write_datum, write_string};

use crate::{Error, error};

/// How deeply arrays and objects may nest in input, and in a test of containment.
pub const MAX_DEPTH: usize = 256;

/// The order of an object's keys, given unquoted: shorter first, then bytewise.
#[inline]
pub fn key_order(a: &[u8], b: &[u8]) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.cmp(b))
}

/// As [`key_order`], for keys as they stand in canonical text.
pub fn quoted_key_order(a: &[u8], b: &[u8]) -> Ordering {
    if a.contains(&b'\\') || b.contains(&b'\\') {
        let (a, b) = (string_bytes(a), string_bytes(b));
        a.clone().count().cmp(&b.clone().count()).then_with(|| a.cmp(b))
    } else {
        key_order(a, b)
    }
}

fn too_deep() -> Error {
    error!(StatementTooComplex, "stack depth limit exceeded")
        .with_detail(format!("A JSON value may be nested at most {MAX_DEPTH} levels deep."))
}
