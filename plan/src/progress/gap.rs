//! How far apart two columns can be, as told by a join's conditions or by how they are computed.
//!
//! An expression is read as a sum of terms and an offset. The offset is a range, since a month or
//! a local day has no one length. Every bound is inclusive and may be loose, but is never wrong.

use freshet_expr::{Comparison, Expr};
use freshet_types::DataType::{self, Date, Int2, Int4, Int8, Interval, Timestamp, Timestamptz};
use freshet_types::Datum;
use freshet_types::datetime::{MICROS_PER_DAY, MICROS_PER_SECOND};

use super::monotone::is_fixed;
use crate::edit::substituted;
use crate::{Join, Plan, Watermark};

const DAY: i128 = MICROS_PER_DAY as i128;
/// More than the offsets of any zone, at two moments, can differ.
const ZONE_SLACK: i128 = 3 * DAY;

/// Bounds on a left column minus a right column, which hold for every pair of a join.
pub(crate) struct Gap {
    /// The two columns, each counted within its own input.
    pub columns: [usize; 2],
    /// The least and the greatest difference, in the columns' unit.
    pub bounds: [Option<i64>; 2],
}

impl Gap {
    /// The least that the column of `side` minus the other can be.
    pub fn least(&self, side: usize) -> Option<i64> {
        if side == 0 { self.bounds[0] } else { self.bounds[1]?.checked_neg() }
    }
}

/// What the keys and the residual of `join` tell, and further `conditions` on the joined row.
pub(crate) fn gaps(join: &Join, conditions: &[Expr]) -> Vec<Gap> {
    let equal =
        |&(left, right): &(usize, usize)| Gap { columns: [left, right], bounds: [Some(0); 2] };
    let residual = join.residual.clone().map_or(Vec::new(), Expr::into_conjuncts);
    let boundary = join.left.width();
    let sums = residual.iter().chain(conditions).flat_map(non_negative_sums);
    join.keys.iter().map(equal).chain(sums.filter_map(|sum| sum.gap(boundary))).collect()
}

/// Those conditions on a projection's outputs that read only columns which it passes on.
pub(crate) fn passed_down(conditions: &[Expr], outputs: &[Expr]) -> Vec<Expr> {
    let is_passed = |&column: &usize| outputs[column].as_column().is_some();
    let passed = conditions.iter().filter(|condition| condition.columns().iter().all(is_passed));
    passed.map(|condition| substituted(condition.clone(), outputs)).collect()
}

/// The least and the greatest that column `a` minus column `b` is in any row of `plan`.
pub(crate) fn distance(plan: &Plan, a: usize, b: usize) -> Option<[i64; 2]> {
    if a == b {
        return Some([0, 0]);
    }
    match plan {
        Plan::Project { input, outputs } => {
            let [a, b] = [Sum::of(&outputs[a]), Sum::of(&outputs[b])];
            let (&[(first, 1)], &[(second, 1)]) = (&a.terms[..], &b.terms[..]) else { return None };
            let below = match first == second {
                true => [0, 0],
                false => distance(input, first.as_column()?, second.as_column()?)?,
            };
            let [least, most] = a.plus(b.times(-1)).offset;
            let add = |offset: i128, below: i64| i64::try_from(offset + i128::from(below)).ok();
            Some([add(least, below[0])?, add(most, below[1])?])
        }
        Plan::Aggregate(aggregate) => {
            distance(&aggregate.input, *aggregate.group.get(a)?, *aggregate.group.get(b)?)
        }
        Plan::Filter { .. }
        | Plan::ProjectSet { .. }
        | Plan::TopN(_)
        | Plan::Window(_)
        | Plan::Close(_)
        | Plan::ClosingWindow(_)
        | Plan::Join(_) => {
            let input = plan.inputs()[0];
            (a.max(b) < input.width()).then(|| distance(input, a, b))?
        }
        _ => None,
    }
}

/// Sums that are not negative wherever `condition` is true.
fn non_negative_sums(condition: &Expr) -> Vec<Sum<'_>> {
    if let Some((a, b)) = condition.as_equality() {
        return vec![Sum::of(a).plus(Sum::of(b).times(-1)), Sum::of(b).plus(Sum::of(a).times(-1))];
    }
    let (less, more, is_strict) = match condition.as_comparison() {
        Some((a, Comparison::Less, b) | (b, Comparison::Greater, a)) => (a, b, true),
        Some((a, Comparison::LessOrEqual, b) | (b, Comparison::GreaterOrEqual, a)) => (a, b, false),
        None => return Vec::new(),
    };
    let (less, signs) = match call(less) {
        Some(("abs" | "@", [inner])) => (inner, &[-1, 1][..]),
        _ => (less, &[-1][..]),
    };
    let sum = |&sign: &i128| match (in_micros(less), in_micros(more)) {
        (Some(less), Some(more)) => more.plus(less.times(sign)),
        _ => Sum::of(more)
            .plus(Sum::of(less).times(sign))
            .plus(Sum::constant(-i128::from(is_strict))),
    };
    signs.iter().map(sum).collect()
}

/// A number of seconds, be it constant or the epoch of a time or an interval, as microseconds.
fn in_micros(seconds: &Expr) -> Option<Sum<'_>> {
    if let Some(("extract" | "date_part", [unit, value])) = call(seconds) {
        let is_epoch = unit.as_constant() == Some(Datum::Text(b"epoch"));
        let is_counted = matches!(value.data_type(), Interval | Timestamp | Timestamptz);
        // A double may be a little off.
        return (is_epoch && is_counted).then(|| Sum::of(value).widened(MICROS_PER_SECOND.into()));
    }
    if let Some(("-", [a, b])) = call(seconds) {
        return Some(in_micros(a)?.plus(in_micros(b)?.times(-1)));
    }
    let seconds: f64 = match seconds.as_constant()? {
        Datum::Float8(seconds) => seconds,
        number @ Datum::Numeric(_) => {
            freshet_types::text::to_string(number, &Default::default()).parse().ok()?
        }
        _ => return None,
    };
    (seconds.abs() < 1e9).then(|| Sum::constant((seconds * 1e6) as i128).widened(1))
}

fn call(expr: &Expr) -> Option<(&'static str, &[Expr])> {
    let Expr::Call { function, arguments, .. } = expr else { return None };
    Some((function.name(), arguments))
}

/// Expressions, each times a factor, plus an offset that lies between two bounds.
struct Sum<'a> {
    terms: Vec<(&'a Expr, i128)>,
    offset: [i128; 2],
}

impl<'a> Sum<'a> {
    fn constant(value: i128) -> Sum<'a> {
        Sum { terms: Vec::new(), offset: [value; 2] }
    }

    /// `expr` in its own unit. What cannot be taken apart is one term.
    fn of(expr: &'a Expr) -> Sum<'a> {
        let fits = |number: &i128| i64::try_from(*number).is_ok();
        Sum::split(expr)
            .filter(|sum| sum.offset.iter().all(fits) && sum.terms.iter().all(|it| fits(&it.1)))
            .unwrap_or_else(|| Sum { terms: vec![(expr, 1)], offset: [0; 2] })
    }

    fn split(expr: &'a Expr) -> Option<Sum<'a>> {
        let result = expr.data_type();
        if !Watermark::suits(result) && *result != Interval {
            return None;
        }
        let (sum, zone) = match expr {
            Expr::Constant { .. } => return Sum::of_constant(expr.as_constant()?),
            Expr::Cast { input, zone, .. } => match (input.data_type(), result) {
                (Int2 | Int4 | Int8, Int2 | Int4 | Int8)
                | (Date | Timestamp | Timestamptz, Timestamp | Timestamptz) => {
                    (Sum::operand(input, result), zone.as_ref())
                }
                _ => return None,
            },
            Expr::Call { function, arguments, zone, .. } => {
                let sum = match (function.name(), &arguments[..]) {
                    ("+", [a, b]) => Sum::operand(a, result).plus(Sum::operand(b, result)),
                    ("-", [a, b]) => {
                        Sum::operand(a, result).plus(Sum::operand(b, result).times(-1))
                    }
                    ("-", [a]) => Sum::of(a).times(-1),
                    _ => return None,
                };
                let has_no_days = arguments
                    .iter()
                    .filter_map(Expr::as_constant)
                    .any(|by| matches!(by, Datum::Interval(by) if by.months == 0 && by.days == 0));
                (sum, zone.as_ref().filter(|_| !has_no_days))
            }
            _ => return None,
        };
        Some(if is_fixed(zone) { sum } else { sum.widened(ZONE_SLACK) })
    }

    fn of_constant(value: Datum<'_>) -> Option<Sum<'a>> {
        match value {
            Datum::Int(value) => Some(Sum::constant(value.into())),
            Datum::Interval(by) if !by.is_infinite() => {
                let months = Sum { terms: Vec::new(), offset: [28 * DAY, 31 * DAY] };
                let rest = i128::from(by.days) * DAY + i128::from(by.micros);
                Some(months.times(by.months.into()).plus(Sum::constant(rest)))
            }
            _ => None,
        }
    }

    /// `expr` in the unit of `result`.
    fn operand(expr: &'a Expr, result: &DataType) -> Sum<'a> {
        let is_scaled = *expr.data_type() == Date && matches!(result, Timestamp | Timestamptz);
        Sum::of(expr).times(if is_scaled { DAY } else { 1 })
    }

    fn plus(mut self, other: Sum<'a>) -> Sum<'a> {
        self.terms.extend(other.terms);
        self.offset = [0, 1].map(|end| self.offset[end] + other.offset[end]);
        self
    }

    fn times(mut self, factor: i128) -> Sum<'a> {
        self.terms.iter_mut().for_each(|term| term.1 *= factor);
        self.offset = self.offset.map(|end| end * factor);
        self.offset.sort_unstable();
        self
    }

    fn widened(self, slack: i128) -> Sum<'a> {
        self.plus(Sum { terms: Vec::new(), offset: [-slack, slack] })
    }

    /// What it tells that this is not negative, if it is a difference across the `boundary`.
    fn gap(&self, boundary: usize) -> Option<Gap> {
        let &[a, b] = &self.terms[..] else { return None };
        let mut terms = [(a.0.as_column()?, a.1), (b.0.as_column()?, b.1)];
        terms.sort_unstable();
        let [(left, factor), (right, opposite)] = terms;
        let have_units = Watermark::suits(a.0.data_type()) && Watermark::suits(b.0.data_type());
        if !have_units || left >= boundary || factor != -opposite {
            return None;
        }
        let most = i64::try_from(self.offset[1].div_euclid(factor.abs())).ok()?;
        let bounds = if factor > 0 { [most.checked_neg(), None] } else { [None, Some(most)] };
        Some(Gap { columns: [left, right.checked_sub(boundary)?], bounds })
    }
}
