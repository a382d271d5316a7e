//! Arithmetic and mathematical functions.

mod arithmetic;
mod numeric;

pub(crate) use self::arithmetic::{fit_integer, float_overflow, narrow_float, out_of_range};
use crate::function::Table;

pub(super) fn register(table: &mut Table) {
    arithmetic::register(table);
    numeric::register(table);
}
