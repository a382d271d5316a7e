//! The scalar functions and operators, by subject.
//!
//! Each module has a `register` that lists its entries, followed by the functions they name. A
//! function is given the values of one row, of the types in its entry.

mod arithmetic;
mod compare;
mod datetime;
mod datetime_field;
mod jsonb;
mod jsonb_build;
mod like;
mod numeric;
mod string;

pub(crate) use self::arithmetic::{fit_integer, float_overflow, narrow_float, out_of_range};
use crate::function::Table;

pub(crate) fn register(table: &mut Table) {
    arithmetic::register(table);
    compare::register(table);
    datetime::register(table);
    datetime_field::register(table);
    jsonb::register(table);
    jsonb_build::register(table);
    like::register(table);
    numeric::register(table);
    string::register(table);
}
