//! The functions with which clients ask about the database and the session.

mod facts;
mod inquiries;
mod keywords;
mod standard;

use crate::function::Table;

pub(super) fn register(table: &mut Table) {
    inquiries::register(table.about("catalogs"));
    facts::register(table.about("system"));
    keywords::register(table);
    standard::register(table);
}
