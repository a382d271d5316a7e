//! Looking for values in arrays.
//!
//! The containment operators never match a NULL. The functions that seek one value do.

use freshet_types::DataType::{self, Bool, Int4};
use freshet_types::{Datum, Result, error, key, row};

use super::Offset;
use crate::function::Parameter::{self, Array, Compatible, CompatibleArray, Of};
use crate::function::Table;
use crate::kernel::{Context, Value};

/// While one of two arrays is at most this large, comparing every pair beats sorting.
const MAX_SCANNED_BYTES: usize = 128;

pub(super) fn register(table: &mut Table) {
    let mut predicate = |names: &[&'static str], holds: fn(&[u8], &[u8]) -> bool| {
        for &name in names {
            table
                .add(name, [CompatibleArray, CompatibleArray], Bool, move |a, _| {
                    Ok(Datum::Bool(holds(a[0].bytes(), a[1].bytes())))
                })
                .compares()
                .ignores_dimensions()
                .infallible();
        }
    };
    predicate(&["@>", "array_contains"], |whole, part| !finds(whole, part, false));
    predicate(&["<@", "array_contained"], |part, whole| !finds(whole, part, false));
    predicate(&["&&", "array_overlaps", "array_is_overlap", "array_is_intersect"], |a, b| {
        finds(a, b, true)
    });

    const SEARCH: [Parameter; 2] = [CompatibleArray, Compatible];
    table.add("array_position", SEARCH, Int4, position).sees_nulls().compares();
    table
        .add("array_position", [CompatibleArray, Compatible, Of(Int4)], Int4, position)
        .sees_nulls()
        .compares();
    table.add("array_positions", SEARCH, DataType::array(Int4), positions).sees_nulls().compares();
    table.add("array_remove", SEARCH, CompatibleArray, remove).sees_nulls().compares();
    table
        .add("array_replace", [CompatibleArray, Compatible, Compatible], CompatibleArray, replace)
        .sees_nulls()
        .compares();
    table.add("array_distinct", [Array], Array, distinct).compares();
}

fn same(a: Datum<'_>, b: Datum<'_>) -> bool {
    key::compare(a, b).is_eq()
}

/// Whether some element of `sought` is in `array`, or with `present` false, is not.
fn finds(array: &[u8], sought: &[u8], present: bool) -> bool {
    if array.len().min(sought.len()) <= MAX_SCANNED_BYTES {
        let has = |value: Datum| !value.is_null() && row::leaves(array).any(|e| same(e, value));
        return row::leaves(sought).any(|value| has(value) == present);
    }
    let leaf = |at: &Offset| row::take_leaf(&mut at.rest(array)).unwrap_or(Datum::Null);
    let mut sorted = Offset::all(array, row::take_leaf);
    sorted.retain(|at| !leaf(at).is_null());
    sorted.sort_unstable_by(|a, b| key::compare(leaf(a), leaf(b)));
    row::leaves(sought)
        .any(|value| sorted.binary_search_by(|at| key::compare(leaf(at), value)).is_ok() == present)
}

fn matches<'a>(array: Datum<'a>, sought: Datum<'a>) -> impl Iterator<Item = i64> {
    (1..).zip(array.elements()).filter(move |&(_, e)| same(e, sought)).map(|(position, _)| position)
}

fn position<'a>(a: &[Datum<'a>], _: &mut Context<'a>) -> Result<Datum<'a>> {
    let cannot_match = || a[1].is_null() && !a[0].elements().any(|element| element.is_null());
    if a[0].is_null() || a[0].bytes().is_empty() || cannot_match() {
        return Ok(Datum::Null);
    }
    let start = match a.get(2) {
        None => 1,
        Some(Datum::Null) => {
            return Err(error!(NullValueNotAllowed, "initial position must not be null"));
        }
        Some(start) => start.int(),
    };
    Ok(matches(a[0], a[1]).find(|&position| position >= start).map_or(Datum::Null, Datum::Int))
}

fn positions<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[0].is_null() {
        return Ok(Datum::Null);
    }
    context.array_of(matches(a[0], a[1]).map(Datum::Int))
}

fn remove<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[0].is_null() {
        return Ok(Datum::Null);
    }
    context.array_of(a[0].elements().filter(|&element| !same(element, a[1])))
}

fn replace<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[0].is_null() {
        return Ok(Datum::Null);
    }
    context.array_of(a[0].elements().map(|old| if same(old, a[1]) { a[2] } else { old }))
}

/// Keeps the first of all the elements that are equal, and their order.
fn distinct<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let mut offsets = Offset::of_elements(a[0].bytes());
    offsets.sort_by(|left, right| key::compare(left.element(a[0]), right.element(a[0])));
    offsets.dedup_by(|later, earlier| same(later.element(a[0]), earlier.element(a[0])));
    offsets.sort_unstable();
    context.array_of(offsets.iter().map(|at| at.element(a[0])))
}
