//! Comparisons, and the tests of NULL and of truth.
//!
//! Values compare as their keys do, so a filter, a join and a sort always agree.

use std::cmp::Ordering;

use freshet_types::DataType::{self, Bool, Float4, Float8, Int2, Int4, Int8, Varchar};
use freshet_types::{Datum, Numeric, key};

use crate::Test;
use crate::function::{Parameter, Syntax, Table};
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    // These have no order of their own, though some convert to a type that has.
    let unordered = [DataType::Xid, DataType::AclItem, DataType::Int2Vector, DataType::OidVector];
    for t in unordered.iter().map(Parameter::from) {
        equality(table, &t);
    }
    let has_none =
        |t: &DataType| matches!(t, DataType::Reg(_) | DataType::NodeTree | DataType::Void);
    let is_ordered = |t: &&DataType| t.is_comparable() && !unordered.contains(t) && !has_none(t);
    let scalars = DataType::all().filter(is_ordered).map(Parameter::from);
    let all: Vec<_> = scalars.chain([Parameter::CompatibleArray, Parameter::Struct]).collect();
    // A varchar is compared as text.
    for t in all.iter().filter(|t| t.data_type() != Some(&Varchar)) {
        equality(table, t);
        comparison(table, "<", t, |a, b| order(a, b).is_lt());
        comparison(table, "<=", t, |a, b| order(a, b).is_le());
        comparison(table, ">", t, |a, b| order(a, b).is_gt());
        comparison(table, ">=", t, |a, b| order(a, b).is_ge());
        for (name, when_same) in [("IS DISTINCT FROM", false), ("IS NOT DISTINCT FROM", true)] {
            table
                .add(name, [t, t], Bool, move |a, _| Ok(Datum::Bool(same(a[0], a[1]) == when_same)))
                .sees_nulls()
                .compares()
                .infallible();
        }
        null_if(table, t, t);
    }
    for (narrow, wide) in &[(Int2, Int4), (Int2, Int8), (Int4, Int8), (Float4, Float8)] {
        null_if(table, &narrow.into(), &wide.into());
    }
    for t in &all {
        for (name, wins) in [("greatest", Ordering::Greater), ("least", Ordering::Less)] {
            table
                .add(name, [t], t, move |a, _| Ok(extreme(a, wins)))
                .variadic()
                .sees_nulls()
                .compares()
                .infallible();
        }
    }
    table.add("NOT", [Bool], Bool, |a, _| Ok(Datum::Bool(!a[0].bool()))).infallible();
    null_test(table, Test::IsNull, true);
    null_test(table, Test::IsNotNull, false);
    test(table, [Test::IsUnknown, Test::IsNotUnknown], Datum::Null);
    test(table, [Test::IsTrue, Test::IsNotTrue], Datum::Bool(true));
    test(table, [Test::IsFalse, Test::IsNotFalse], Datum::Bool(false));
}

fn equality(table: &mut Table, t: &Parameter) {
    comparison(table, "=", t, equal);
    comparison(table, "<>", t, |a, b| !equal(a, b));
}

fn comparison(
    table: &mut Table,
    name: &'static str,
    t: &Parameter,
    holds: impl Fn(Datum<'_>, Datum<'_>) -> bool + Send + Sync + 'static,
) {
    table
        .add(name, [t, t], Bool, move |a, _| Ok(Datum::Bool(holds(a[0], a[1]))))
        .compares()
        .infallible();
}

fn null_if(table: &mut Table, first: &Parameter, second: &Parameter) {
    table
        .add("nullif", [first, second], first, |a, _| {
            Ok(if same(a[0], a[1]) { Datum::Null } else { a[0] })
        })
        .sees_nulls()
        .compares()
        .infallible();
}

fn null_test(table: &mut Table, test: Test, when_null: bool) {
    table
        .add(test.name(), [Parameter::Any], Bool, move |a, _| {
            Ok(Datum::Bool(match a[0] {
                Datum::Struct(_) => a[0].elements().all(|field| field.is_null() == when_null),
                value => value.is_null() == when_null,
            }))
        })
        .written(Syntax::Postfix)
        .sees_nulls()
        .infallible();
}

/// Adds a test for `sought` and its opposite.
fn test(table: &mut Table, tests: [Test; 2], sought: Datum<'static>) {
    for (test, when_found) in tests.into_iter().zip([true, false]) {
        table
            .add(test.name(), [Bool], Bool, move |a, _| {
                Ok(Datum::Bool((a[0] == sought) == when_found))
            })
            .written(Syntax::Postfix)
            .sees_nulls()
            .infallible();
    }
}

/// Most texts that differ are told apart by their lengths.
#[inline]
fn equal(a: Datum<'_>, b: Datum<'_>) -> bool {
    match (a, b) {
        (Datum::Text(a), Datum::Text(b)) => a == b,
        _ => order(a, b).is_eq(),
    }
}

#[inline]
fn order(a: Datum<'_>, b: Datum<'_>) -> Ordering {
    match (a, b) {
        (Datum::Int(a), Datum::Int(b)) => a.cmp(&b),
        (Datum::Text(a), Datum::Text(b)) => a.cmp(b),
        (Datum::Numeric(a), Datum::Numeric(b)) => Numeric::compare_packed(a, b),
        (Datum::Float4(a), Datum::Float8(_)) => key::compare(Datum::Float8(a.into()), b),
        _ => key::compare(a, b),
    }
}

fn same(a: Datum<'_>, b: Datum<'_>) -> bool {
    if a.is_null() || b.is_null() { a.is_null() == b.is_null() } else { equal(a, b) }
}

/// The first of the values that no other beats. NULLs take no part.
fn extreme<'a>(values: &[Datum<'a>], wins: Ordering) -> Datum<'a> {
    let present = values.iter().copied().filter(|value| !value.is_null());
    present
        .reduce(|best, next| if order(next, best) == wins { next } else { best })
        .unwrap_or(Datum::Null)
}
