//! Watermarks: promises that a column has no more changes below a value.
//!
//! After the epoch in which a column's watermark is W, no insertion or retraction has a value below
//! W there. NULL is never below it. A watermark only rises, and is an `i64` in the unit of its
//! column: microseconds, days or the integer itself. A plan stores how to compute each one from
//! those of its inputs, so the names in this file are part of the data format.

use std::collections::BTreeMap;

use freshet_expr::{Expr, OnError, evaluate};
use freshet_types::{DataType, Datum, row};
use serde::{Deserialize, Serialize};

use crate::ObjectId;

/// How to compute a watermark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Watermark {
    /// That of a column of a relation.
    Input {
        /// The relation.
        relation: ObjectId,
        /// The position among all its columns.
        column: usize,
    },
    /// The time of the epoch, as a timestamptz.
    Clock,
    /// Another, put through a non-decreasing expression over column 0.
    Map(Box<Watermark>, Expr),
    /// Another, plus so many of its units.
    Shift(Box<Watermark>, i64),
    /// The least of several. It has a value once they all have.
    Least(Vec<Watermark>),
    /// The greatest of those that have a value.
    Greatest(Vec<Watermark>),
}

/// The watermarks of what a view reads, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watermarks {
    /// By relation and column. One that has promised nothing yet is absent.
    pub inputs: BTreeMap<(ObjectId, usize), i64>,
    /// The time of the epoch, as a timestamptz. It never steps back.
    pub clock: i64,
}

impl Watermark {
    /// Its value, or `None` if it promises nothing, as when its expression overflows.
    pub fn value(&self, watermarks: &Watermarks) -> Option<i64> {
        match self {
            Watermark::Input { relation, column } => {
                watermarks.inputs.get(&(*relation, *column)).copied()
            }
            Watermark::Clock => Some(watermarks.clock),
            Watermark::Map(inner, expr) => apply(expr, inner.value(watermarks)?),
            Watermark::Shift(inner, by) => Some(inner.value(watermarks)?.saturating_add(*by)),
            // `None` is less than any value.
            Watermark::Least(all) => all.iter().map(|one| one.value(watermarks)).min()?,
            Watermark::Greatest(all) => all.iter().map(|one| one.value(watermarks)).max()?,
        }
    }

    /// This plus so many of its units.
    pub fn shift(self, by: i64) -> Watermark {
        if by == 0 { self } else { Watermark::Shift(Box::new(self), by) }
    }

    /// The least of these, or `None` if there are none.
    pub fn least(all: impl IntoIterator<Item = Watermark>) -> Option<Watermark> {
        combine(all, Watermark::Least)
    }

    /// The greatest of these, or `None` if there are none.
    pub fn greatest(all: impl IntoIterator<Item = Watermark>) -> Option<Watermark> {
        combine(all, Watermark::Greatest)
    }

    /// Whether this or anything it is computed from satisfies `predicate`.
    pub fn any(&self, predicate: &impl Fn(&Watermark) -> bool) -> bool {
        predicate(self)
            || match self {
                Watermark::Input { .. } | Watermark::Clock => false,
                Watermark::Map(inner, _) | Watermark::Shift(inner, _) => inner.any(predicate),
                Watermark::Least(all) | Watermark::Greatest(all) => {
                    all.iter().any(|one| one.any(predicate))
                }
            }
    }

    /// Whether a column of this type can have a watermark.
    pub fn suits(data_type: &DataType) -> bool {
        Watermark::datum(0, data_type).is_some()
    }

    /// A value in the unit of watermarks. `None` for NULL and for types that have none.
    pub fn units(value: Datum<'_>) -> Option<i64> {
        match value {
            Datum::Int(units) | Datum::Timestamp(units) | Datum::Timestamptz(units) => Some(units),
            Datum::Date(days) => Some(days.into()),
            _ => None,
        }
    }

    /// The least and the greatest value of a type, which stand for before and after all time.
    pub fn ends(data_type: &DataType) -> [i64; 2] {
        match data_type {
            DataType::Date => [i32::MIN.into(), i32::MAX.into()],
            _ => [i64::MIN, i64::MAX],
        }
    }

    /// The reverse of [`Watermark::units`].
    pub fn datum(units: i64, data_type: &DataType) -> Option<Datum<'static>> {
        match data_type {
            DataType::Int2 | DataType::Int4 | DataType::Int8 => Some(Datum::Int(units)),
            DataType::Timestamp => Some(Datum::Timestamp(units)),
            DataType::Timestamptz => Some(Datum::Timestamptz(units)),
            DataType::Date => i32::try_from(units).ok().map(Datum::Date),
            _ => None,
        }
    }
}

fn combine(
    all: impl IntoIterator<Item = Watermark>,
    several: fn(Vec<Watermark>) -> Watermark,
) -> Option<Watermark> {
    let mut distinct = Vec::new();
    for one in all {
        if !distinct.contains(&one) {
            distinct.push(one);
        }
    }
    if distinct.len() > 1 { Some(several(distinct)) } else { distinct.pop() }
}

/// The value of `expr` where column 0 holds `units`.
fn apply(expr: &Expr, units: i64) -> Option<i64> {
    let mut expr = expr.clone();
    expr.rewrite(&mut |node| {
        if let Expr::Column { data_type, .. } = node {
            let value = Watermark::datum(units, data_type).unwrap_or(Datum::Null);
            *node = Expr::constant(value, data_type.clone());
        }
    });
    let mut packed = Vec::new();
    evaluate(std::slice::from_ref(&expr), &mut packed, &mut OnError::Raise).ok()?;
    Watermark::units(row::datum(&packed, 0))
}
