//! Functions of JSON documents.

mod jsonb;
mod jsonb_build;

use crate::function::Table;

pub(super) fn register(table: &mut Table) {
    jsonb::register(table);
    jsonb_build::register(table);
}
