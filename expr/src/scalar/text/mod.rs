//! Functions of strings, binary strings and patterns.

mod binary;
mod encoding;
mod format;
mod like;
mod pattern;
mod regexp;
mod reshape;
mod similar;
mod string;
mod syntax;

pub(crate) use self::pattern::compile_pattern;
use crate::function::Table;

pub(super) fn register(table: &mut Table) {
    binary::register(table);
    encoding::register(table);
    format::register(table);
    like::register(table);
    regexp::register(table);
    reshape::register(table);
    similar::register(table);
    string::register(table);
    syntax::register(table);
}
