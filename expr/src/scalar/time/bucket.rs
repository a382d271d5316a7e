//! Numbers the stretches of time by which a view's interval join keys its state.

use freshet_types::DataType::Int8;
use freshet_types::Datum;
use freshet_types::datetime::{is_infinite, is_infinite_date};

use crate::Expr;
use crate::function::Parameter::{Element, Of};
use crate::function::{Syntax, Table};
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    table
        .add("time_bucket", [Element, Of(Int8), Of(Int8)], Of(Int8), |a, _| {
            Ok(Datum::Int(bucket(a[0], a[1].int(), a[2].int())))
        })
        .written(Syntax::Internal)
        .infallible();
}

impl Expr {
    /// This integer, date or timestamp, plus `shift` of its units, divided by a positive `width`
    /// and rounded down. It never fails, and each infinity has a bucket whatever the shift.
    pub fn time_bucket(self, shift: i64, width: i64) -> Expr {
        let [shift, width] = [shift, width].map(|units| Expr::constant(Datum::Int(units), Int8));
        Expr::internal("time_bucket", vec![self, shift, width], Int8)
    }
}

fn bucket(time: Datum<'_>, shift: i64, width: i64) -> i64 {
    let (units, is_endless) = match time {
        Datum::Int(value) => (value, false),
        Datum::Date(days) => (days.into(), is_infinite_date(days)),
        _ => (time.micros(), is_infinite(time.micros())),
    };
    match is_endless {
        true if units < 0 => i64::MIN,
        true => i64::MAX,
        false => units.saturating_add(shift).div_euclid(width),
    }
}
