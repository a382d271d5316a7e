//! Arithmetic and mathematical functions.

mod arithmetic;
mod bucket;
mod float;
mod integer;
mod numeric;
mod random;
mod trigonometry;

pub(crate) use self::arithmetic::{fit_integer, float_overflow, narrow_float, out_of_range};
use crate::function::Table;

pub(super) fn register(table: &mut Table) {
    arithmetic::register(table);
    bucket::register(table);
    float::register(table);
    integer::register(table);
    numeric::register(table);
    random::register(table);
    trigonometry::register(table);
}
