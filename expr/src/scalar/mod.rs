//! The scalar functions and operators, by subject.
//!
//! Each module has a `register` that lists its entries, followed by the functions they name. A
//! function is given the values of one row, of the types in its entry.

pub(crate) mod compare;
pub(crate) mod json;
pub(crate) mod math;
pub(crate) mod text;
pub(crate) mod time;

pub(crate) use self::math::{fit_integer, float_overflow, narrow_float, out_of_range};
use crate::function::Table;

pub(crate) fn register(table: &mut Table) {
    compare::register(table);
    json::register(table);
    math::register(table);
    text::register(table);
    time::register(table);
}
