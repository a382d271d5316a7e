//! The scalar functions and operators, by subject.
//!
//! Each module has a `register` that lists its entries, followed by the functions they name. A
//! function is given the values of one row, of the types in its entry.

mod array;
pub(crate) mod compare;
pub(crate) mod json;
pub(crate) mod math;
mod system;
pub(crate) mod text;
pub(crate) mod time;
mod value;

pub(crate) use self::math::{fit_integer, float_overflow, narrow_float, out_of_range};
pub use self::value::more_than_one_row;
use crate::function::Table;

pub(crate) fn register(table: &mut Table) {
    array::register(table.about("arrays"));
    compare::register(table.about("comparisons"));
    json::register(table.about("json"));
    math::register(table.about("mathematics"));
    system::register(table);
    text::register(table.about("strings"));
    time::register(table.about("dates"));
    value::register(table.about("comparisons"));
    crate::set::register(table.about("series"));
}
