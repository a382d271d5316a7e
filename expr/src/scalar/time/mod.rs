//! Functions of dates, times and intervals.

mod datetime;
mod datetime_field;

use crate::function::Table;

pub(super) fn register(table: &mut Table) {
    datetime::register(table);
    datetime_field::register(table);
}
