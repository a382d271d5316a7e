//! `width_bucket`: the bucket of a histogram that a value falls in.
//!
//! Buckets are numbered from 1 and hold their first bound. Bucket 0 is what comes before them,
//! and one past the last is what comes after.

use freshet_types::DataType::{Float8, Int4, Numeric as Decimal};
use freshet_types::{Datum, Error, Numeric, Result, error, key, row};

use super::fit_integer;
use crate::function::{Parameter, Table};
use crate::kernel::{Context, Value};

pub(super) fn register(table: &mut Table) {
    table.add("width_bucket", [Float8, Float8, Float8, Int4], Int4, |a, _| {
        fit_integer(of_float([0, 1, 2].map(|at| a[at].float()), a[3].int())?, &Int4)
    });
    table.add("width_bucket", [Decimal, Decimal, Decimal, Int4], Int4, |a, _| {
        fit_integer(of_numeric([0, 1, 2].map(|at| a[at].numeric()), a[3].int())?, &Int4)
    });
    let thresholds = [Parameter::Compatible, Parameter::CompatibleArray];
    table.add("width_bucket", thresholds, Int4, among_thresholds);
}

fn of_float([value, from, to]: [f64; 3], count: i64) -> Result<i64> {
    let any_nan = value.is_nan() || from.is_nan() || to.is_nan();
    check(count, any_nan, from.is_finite() && to.is_finite(), from == to)?;
    let [value, from, to] = if from < to { [value, from, to] } else { [-value, -from, -to] };
    if value < from {
        return Ok(0);
    }
    if value >= to {
        return Ok(count + 1);
    }
    let factor = if (to - from).is_finite() { 1.0 } else { 0.5 };
    let share = (value * factor - from * factor) / (to * factor - from * factor);
    // Rounding may carry a value just inside the last bucket up to its end.
    Ok(((count as f64 * share) as i64 + 1).min(count))
}

fn of_numeric(numbers: [Numeric; 3], count: i64) -> Result<i64> {
    let [_, from, to] = &numbers;
    let any_nan = numbers.iter().any(Numeric::is_nan);
    check(count, any_nan, from.is_finite() && to.is_finite(), from == to)?;
    let [value, from, to] = if from < to { numbers } else { numbers.map(|number| number.neg()) };
    if value < from {
        return Ok(0);
    }
    if value >= to {
        return Ok(count + 1);
    }
    Ok(value.sub(&from)?.mul(&count.into())?.div_trunc(&to.sub(&from)?)?.to_i64()? + 1)
}

fn check(count: i64, any_nan: bool, bounds_are_finite: bool, bounds_are_equal: bool) -> Result<()> {
    let invalid = |problem| -> Error { error!(InvalidArgumentForWidthBucketFunction, "{problem}") };
    if count <= 0 {
        Err(invalid("count must be greater than zero"))
    } else if any_nan {
        Err(invalid("operand, lower bound, and upper bound cannot be NaN"))
    } else if !bounds_are_finite {
        Err(invalid("lower and upper bounds must be finite"))
    } else if bounds_are_equal {
        Err(invalid("lower bound cannot equal upper bound"))
    } else {
        Ok(())
    }
}

/// Given the first bound of each bucket, in ascending order.
fn among_thresholds<'a>(a: &[Datum<'a>], _: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[1].elements().any(|threshold| threshold.is_null()) {
        return Err(error!(NullValueNotAllowed, "thresholds array must not contain NULLs"));
    }
    // Halving as PostgreSQL does gives its answer for thresholds that are out of order too.
    let (mut reached, mut open, mut rest) = (0, a[1].elements().count(), a[1].bytes());
    while open > 0 {
        let (half, mut after) = (open / 2, rest);
        (0..half).for_each(|_| _ = row::take_packed(&mut after));
        if key::compare(row::take(&mut after), a[0]).is_le() {
            (reached, open, rest) = (reached + half + 1, open - half - 1, after);
        } else {
            open = half;
        }
    }
    Ok(Datum::Int(reached as i64))
}
