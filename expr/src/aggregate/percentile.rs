//! Percentiles, from the values at a few places in a sorted group.
//!
//! A place is the number of rows that come before a row. The first argument is a fraction or an
//! array of them, and the result has the same shape.

use freshet_types::{Arena, Datum, Result, Weight, error, row, text};

use super::AggregateFunction;
use crate::kernel::Value;

/// Where a percentile lies: at `place`, or this much of the way from there to the next.
struct Point {
    place: Weight,
    beyond: f64,
}

impl AggregateFunction {
    /// The places, ascending, whose values [`AggregateFunction::percentile`] will ask for. There
    /// is at least one row.
    pub fn percentile_places(&self, fractions: Datum<'_>, rows: Weight) -> Vec<Weight> {
        let mut places = Vec::new();
        let mut add = |fraction| {
            if let Ok(Some(Point { place, beyond })) = self.point(fraction, rows) {
                places.extend(place..=place + Weight::from(beyond > 0.0));
            }
        };
        match fractions {
            Datum::Array(fractions) => row::datums(fractions).for_each(add),
            fraction => add(fraction),
        }
        places.sort_unstable();
        places.dedup();
        places
    }

    /// The result for a group of this many rows, at least one.
    pub fn percentile<'a>(
        &self,
        fractions: Datum<'_>,
        rows: Weight,
        value_at: impl Fn(Weight) -> Datum<'a>,
        arena: &'a Arena,
    ) -> Result<Datum<'a>> {
        let one = |fraction| match self.point(fraction, rows)? {
            None => Ok(Datum::Null),
            Some(Point { place, beyond: 0.0 }) => Ok(value_at(place)),
            Some(Point { place, beyond }) => {
                interpolate(value_at(place), value_at(place + 1), beyond)
            }
        };
        let Datum::Array(fractions) = fractions else { return one(fractions) };
        let mut elements = Vec::new();
        for fraction in row::datums(fractions) {
            row::push(&mut elements, one(fraction)?);
            self.check_list(elements.len() as i64, 0)?;
        }
        Ok(Datum::Array(arena.alloc_slice_copy(&elements)))
    }

    fn point(&self, fraction: Datum<'_>, rows: Weight) -> Result<Option<Point>> {
        let Datum::Float8(share) = fraction else { return Ok(None) };
        if !(0.0..=1.0).contains(&share) {
            let shown = text::to_string(fraction, &text::Style::default());
            return Err(error!(
                NumericValueOutOfRange,
                "percentile value {shown} is not between 0 and 1"
            ));
        }
        let (place, beyond) = if self.name() == "percentile_disc" {
            ((share * rows as f64).ceil() - 1.0, 0.0)
        } else {
            let exact = share * (rows - 1) as f64;
            (exact.floor(), exact.fract())
        };
        Ok(Some(Point { place: (place as Weight).min(rows - 1).max(0), beyond }))
    }
}

fn interpolate<'a>(from: Datum<'_>, to: Datum<'_>, share: f64) -> Result<Datum<'a>> {
    if let (Datum::Interval(from), Datum::Interval(to)) = (from, to) {
        return to.sub(from)?.mul(share)?.add(from).map(Datum::Interval);
    }
    Ok(Datum::Float8(from.float() + share * (to.float() - from.float())))
}
