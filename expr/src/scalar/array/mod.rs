//! Functions and operators of arrays.
//!
//! An array is a list that starts at 1, and `T[][]` is a list of lists. The functions that
//! PostgreSQL applies to all the dimensions at once look through the inner lists, and count one
//! that is NULL as a NULL element. Those that it refuses for several dimensions take the inner
//! lists as elements.

mod build;
mod search;
mod shape;
mod strings;
mod summary;

use crate::function::Table;

pub(super) fn register(table: &mut Table) {
    build::register(table);
    search::register(table);
    shape::register(table);
    strings::register(table);
    summary::register(table);
}
