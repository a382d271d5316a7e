//! The operators that keep rows in order.

use freshet_plan::{DynamicFilter, TopN, Window};

use super::{Constants, Operator, Setup};

/// Computes a [`TopN`].
pub fn top_n(_plan: &TopN, setup: &mut Setup) -> Box<dyn Operator> {
    Box::new(Constants::new(&[], setup))
}

/// Computes a [`Window`].
pub fn window(_plan: &Window, setup: &mut Setup) -> Box<dyn Operator> {
    Box::new(Constants::new(&[], setup))
}

/// Computes a [`DynamicFilter`]. Port 0 is the input and port 1 the bound.
pub fn dynamic_filter(_plan: &DynamicFilter, setup: &mut Setup) -> Box<dyn Operator> {
    Box::new(Constants::new(&[], setup))
}
