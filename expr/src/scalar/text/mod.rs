//! Functions of strings and patterns.

mod like;
mod string;

use crate::function::Table;

pub(super) fn register(table: &mut Table) {
    like::register(table);
    string::register(table);
}
