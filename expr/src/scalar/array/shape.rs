//! The lengths of arrays, and their parts by position.
//!
//! An empty array has no dimensions. Those of a ragged one are measured on its first elements.

use freshet_types::DataType::{Bool, Int4, Text};
use freshet_types::{Datum, Result, error, row};

use crate::SetRows;
use crate::function::Parameter::{Array, Element, Innermost, Of};
use crate::function::{Syntax, Table};
use crate::kernel::{Context, Value};

pub(super) fn register(table: &mut Table) {
    table
        .add("subscript", [Array, Of(Int4)], Element, subscript)
        .written(Syntax::Internal)
        .infallible();
    table.add("slice", [Array, Of(Int4)], Array, slice_all).written(Syntax::Internal).variadic();
    table.add("trim_array", [Array, Of(Int4)], Array, trim);

    for name in ["array_length", "array_upper"] {
        table
            .add(name, [Array, Of(Int4)], Int4, |a, _| Ok(number(length(a[0], a[1]))))
            .infallible();
    }
    table
        .add("array_lower", [Array, Of(Int4)], Int4, |a, _| {
            Ok(number(length(a[0], a[1]).map(|_| 1)))
        })
        .infallible();
    table
        .add("array_length", [Array], Int4, |a, _| Ok(number(Some(a[0].elements().count()))))
        .infallible();
    table
        .add("cardinality", [Array], Int4, |a, _| {
            Ok(number(Some(row::leaves(a[0].bytes()).count())))
        })
        .infallible();
    table
        .add("array_ndims", [Array], Int4, |a, _| {
            Ok(number(Some(row::lengths(a[0].bytes()).count()).filter(|&count| count > 0)))
        })
        .infallible();
    table.add("array_dims", [Array], Text, dimensions);

    table.add_lazy_set("unnest", [Array], [("unnest", Innermost)], |a, _| Ok(unnest(a[0])));
    const NAME: &str = "generate_subscripts";
    table.add_lazy_set(NAME, [Array, Of(Int4)], [(NAME, Int4)], |a, _| Ok(subscripts(a)));
    table.add_lazy_set(NAME, [Array, Of(Int4), Of(Bool)], [(NAME, Int4)], |a, _| Ok(subscripts(a)));
}

fn number(count: Option<usize>) -> Datum<'static> {
    count.map_or(Datum::Null, |count| Datum::Int(count as i64))
}

fn subscript<'a>(a: &[Datum<'a>], _: &mut Context<'a>) -> Result<Datum<'a>> {
    let found = usize::try_from(a[1].int() - 1).ok().and_then(|index| a[0].elements().nth(index));
    Ok(found.unwrap_or(Datum::Null))
}

/// After the array come the first and last position for each of some dimensions.
fn slice_all<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if let [array, first, last] = *a {
        return Ok(slice(array, first.int(), last.int()));
    }
    let sliced = context.build(|out| push_slice(out, a[0], &a[1..]))?;
    let is_hollow = row::leaves(sliced).next().is_none();
    let has_dimensions = a.len() / 2 <= context.types[0].dimensions();
    Ok(if is_hollow || !has_dimensions { Datum::Array(&[]) } else { row::datum(sliced, 0) })
}

fn push_slice(out: &mut Vec<u8>, value: Datum<'_>, bounds: &[Datum<'_>]) -> Result<()> {
    let (Datum::Array(_), [first, last, inner @ ..]) = (value, bounds) else {
        row::push(out, value);
        return Ok(());
    };
    let mut kept = slice(value, first.int(), last.int()).elements();
    row::push_array(out, |out| kept.try_for_each(|element| push_slice(out, element, inner)))
}

/// The elements from `first` to `last`, of those that exist.
fn slice(array: Datum<'_>, first: i64, last: i64) -> Datum<'_> {
    let split = |count: i64| {
        let mut rest = array.bytes();
        for _ in 0..count {
            if rest.is_empty() {
                break;
            }
            row::take_packed(&mut rest);
        }
        array.bytes().len() - rest.len()
    };
    Datum::Array(array.bytes().get(split(first - 1)..split(last)).unwrap_or_default())
}

fn trim<'a>(a: &[Datum<'a>], _: &mut Context<'a>) -> Result<Datum<'a>> {
    let (length, dropped) = (a[0].elements().count() as i64, a[1].int());
    if !(0..=length).contains(&dropped) {
        return Err(error!(
            ArraySubscriptError,
            "number of elements to trim must be between 0 and {length}"
        ));
    }
    Ok(slice(a[0], 1, length - dropped))
}

fn length(array: Datum<'_>, dimension: Datum<'_>) -> Option<usize> {
    row::lengths(array.bytes()).nth(usize::try_from(dimension.int() - 1).ok()?)
}

fn dimensions<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[0].bytes().is_empty() {
        return Ok(Datum::Null);
    }
    context.text(|out| {
        row::lengths(a[0].bytes()).for_each(|length| out.extend(format!("[1:{length}]").bytes()));
        Ok(())
    })
}

fn unnest(array: Datum<'_>) -> SetRows {
    let (elements, mut taken) = (array.bytes().to_vec(), 0);
    SetRows::new(move |out| {
        let mut rest = &elements[taken..];
        let leaf = row::take_leaf(&mut rest);
        taken = elements.len() - rest.len();
        Ok(leaf.map(|leaf| row::push(out, leaf)).is_some())
    })
}

fn subscripts(a: &[Datum<'_>]) -> SetRows {
    let mut positions = 1..=length(a[0], a[1]).unwrap_or(0) as i64;
    let reversed = a.get(2).is_some_and(|flag| flag.bool());
    SetRows::new(move |out| {
        let position = if reversed { positions.next_back() } else { positions.next() };
        Ok(position.map(|position| row::push(out, Datum::Int(position))).is_some())
    })
}
