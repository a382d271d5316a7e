//! Making arrays: from elements, from other arrays, and by reordering.

use freshet_types::DataType::{self, Bool, Int4};
use freshet_types::{Datum, Error, Result, error, key, row};

use super::Offset;
use crate::Expr;
use crate::function::Parameter::{Array, Compatible, CompatibleArray, Element, Of};
use crate::function::{Syntax, Table};
use crate::kernel::{Context, Value, check_size};

pub(super) fn register(table: &mut Table) {
    for name in ["||", "array_cat"] {
        table.add(name, [CompatibleArray, CompatibleArray], CompatibleArray, join).sees_nulls();
    }
    table.add("array_append", [CompatibleArray, Compatible], CompatibleArray, append).sees_nulls();
    table
        .add("array_prepend", [Compatible, CompatibleArray], CompatibleArray, prepend)
        .sees_nulls();
    table
        .add("||", [CompatibleArray, Compatible], CompatibleArray, |a, context| {
            if adds_nothing(a[1], &context.types[1]) { Ok(a[0]) } else { append(a, context) }
        })
        .sees_nulls();
    table
        .add("||", [Compatible, CompatibleArray], CompatibleArray, |a, context| {
            if adds_nothing(a[0], &context.types[0]) { Ok(a[1]) } else { prepend(a, context) }
        })
        .sees_nulls();

    let lengths = || Of(DataType::array(Int4));
    table
        .add("array_fill", [Element, lengths()], Array, fill)
        .sees_nulls()
        .expands(spell_out_lengths);
    table.add("array_fill", [Element, lengths(), lengths()], Array, fill).sees_nulls();
    table
        .add("fill", [Element, Of(Int4)], Array, fill_grid)
        .written(Syntax::Internal)
        .variadic()
        .sees_nulls();
    table.add("array_flatten", [Array], Element, flatten).requires(is_nested);
    table.add("array_reverse", [Array], Array, |a, context| {
        context.array_of(Offset::of_elements(a[0].bytes()).iter().rev().map(|at| at.element(a[0])))
    });
    table.add("array_sort", [Array], Array, sort).compares();
    table.add("array_sort", [Array, Of(Bool)], Array, sort).compares();
    table.add("array_sort", [Array, Of(Bool), Of(Bool)], Array, sort).compares();
}

/// The packed elements of an array, of which NULL has none.
fn packed(array: Datum<'_>) -> &[u8] {
    if array.is_null() { &[] } else { array.bytes() }
}

fn join<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    match (a[0], a[1]) {
        (Datum::Null, only) | (only, Datum::Null) => Ok(only),
        (first, second) => context.array(|out| {
            out.extend_from_slice(first.bytes());
            out.extend_from_slice(second.bytes());
            Ok(())
        }),
    }
}

/// To PostgreSQL, `||` of an array and one of fewer dimensions is still a concatenation.
fn adds_nothing(element: Datum<'_>, data_type: &DataType) -> bool {
    data_type.element().is_some() && packed(element).is_empty()
}

fn append<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    context.array(|out| {
        out.extend_from_slice(packed(a[0]));
        row::push(out, a[1]);
        Ok(())
    })
}

fn prepend<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    context.array(|out| {
        row::push(out, a[0]);
        out.extend_from_slice(packed(a[1]));
        Ok(())
    })
}

fn fill<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a[1..].iter().any(Datum::is_null) {
        return Err(error!(
            NullValueNotAllowed,
            "dimension array or low bound array cannot be null"
        ));
    }
    if a[1..].iter().flat_map(|numbers| numbers.elements()).any(|number| number.is_null()) {
        return Err(null_length());
    }
    let dimensions = a[1].elements().count();
    if let Some(bounds) = a.get(2) {
        if bounds.elements().count() != dimensions {
            return Err(error!(ArraySubscriptError, "wrong number of array subscripts"));
        }
        if bounds.elements().any(|bound| bound.int() != 1) {
            return Err(freshet_types::other_lower_bound());
        }
    }
    if dimensions > 1 {
        return Err(Error::unsupported("array_fill with a computed number of dimensions")
            .with_hint("Write the lengths out, without bounds: array_fill(0, ARRAY[2, n])."));
    }
    fill_grid(&[a[0], a[1].elements().next().unwrap_or(Datum::Int(0))], context)
}

/// After the value comes the length of each dimension.
fn fill_grid<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let lengths = &a[1..];
    if lengths.iter().any(Datum::is_null) {
        return Err(null_length());
    }
    let times = |count: i32, length: &Datum<'_>| {
        Some(length.int() as i32)
            .filter(|length| (0..i32::MAX).contains(length))?
            .checked_mul(count)
    };
    match lengths.iter().try_fold(1, times) {
        None => Err(error!(ProgramLimitExceeded, "array size exceeds the maximum allowed")),
        Some(0) => Ok(Datum::Array(&[])),
        _ => lengths.iter().rev().try_fold(a[0], |element, length| {
            context.array(|out| {
                row::push(out, element);
                let (size, count) = (out.len(), length.int() as usize);
                check_size(size.saturating_mul(count))?;
                (1..count).for_each(|_| out.extend_from_within(..size));
                Ok(())
            })
        }),
    }
}

fn null_length() -> Error {
    error!(NullValueNotAllowed, "dimension values cannot be null")
}

/// The number of dimensions is part of the type, so a list of several lengths must be written out.
fn spell_out_lengths(arguments: &[Expr]) -> Option<Result<Expr>> {
    let lengths: Vec<Expr> = match (&arguments[1], arguments[1].as_constant()) {
        (Expr::Call { function, arguments, .. }, _) if function.name() == "ARRAY" => {
            arguments.clone()
        }
        (_, Some(Datum::Array(all))) => row::datums(all).map(|n| Expr::constant(n, Int4)).collect(),
        _ => return None,
    };
    (lengths.len() > 1).then(|| {
        let data_type = lengths.iter().try_fold(arguments[0].data_type().clone(), |inner, _| {
            let outer = DataType::array(inner);
            outer.check_size().map(|()| outer)
        })?;
        Ok(Expr::internal("fill", [&arguments[..1], &lengths].concat(), data_type))
    })
}

fn is_nested(types: &[DataType]) -> Result<()> {
    if types[0].dimensions() > 1 {
        return Ok(());
    }
    Err(error!(DatatypeMismatch, "array_flatten needs an array of arrays, not {}", types[0]))
}

/// Removes one level of nesting.
fn flatten<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    context.array(|out| {
        a[0].elements().for_each(|inner| out.extend_from_slice(packed(inner)));
        Ok(())
    })
}

/// After the array come `descending` and `nulls_first`, with the defaults of ORDER BY.
fn sort<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let descending = a.get(1).is_some_and(|flag| flag.bool());
    let nulls_first = a.get(2).map_or(descending, |flag| flag.bool());
    let mut offsets = Offset::of_elements(a[0].bytes());
    offsets.sort_by(|left, right| {
        let (left, right) = (left.element(a[0]), right.element(a[0]));
        let reversed = if left.is_null() || right.is_null() { nulls_first } else { descending };
        if reversed { key::compare(right, left) } else { key::compare(left, right) }
    });
    context.array_of(offsets.iter().map(|at| at.element(a[0])))
}
