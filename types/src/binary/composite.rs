//! The binary forms of arrays and structs.
//!
//! A list of lists travels as PostgreSQL's array of several dimensions, so it must be rectangular.

use smallvec::SmallVec;

use super::{invalid, take, too_short};
use crate::{
    Arena, DataType, Datum, Error, Field, Result, check_size, data_type, error, row, text,
};

const NULL_LENGTH: i32 = -1;

/// The length of each dimension, outermost first.
type Lengths = SmallVec<[usize; 4]>;

pub(super) fn read_array<'a>(
    array: &DataType,
    input: &mut &[u8],
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    read_elements(array, 1, input, arena).map(Datum::Array)
}

pub(super) fn read_vector<'a>(
    element: DataType,
    input: &mut &[u8],
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    let elements = read_elements(&DataType::array(element), 0, input, arena)?;
    let numbers = row::datums(elements).map(|element| match element {
        Datum::Int(number) => Ok(number),
        _ => Err(invalid("a vector cannot hold NULL")),
    });
    text::system::vector(numbers, arena)
}

fn read_elements<'a>(
    array: &DataType,
    lower_bound: i32,
    input: &mut &[u8],
    arena: &'a Arena,
) -> Result<&'a [u8]> {
    let dimensions = take_integer(input)?;
    if !matches!(take_integer(input)?, 0 | 1) {
        return Err(invalid("invalid array flags"));
    }
    take_oid(input, array.innermost(), "array element type")?;
    if dimensions != 0 && usize::try_from(dimensions) != Ok(array.dimensions()) {
        return Err(invalid(format_args!("an array of {dimensions} dimensions is not {array}")));
    }
    let mut lengths = Lengths::new();
    for _ in 0..dimensions {
        let length = take_integer(input)?.try_into();
        lengths.push(length.map_err(|_| invalid("invalid array length"))?);
        if take_integer(input)? != lower_bound && !lengths.contains(&0) {
            return Err(data_type::other_lower_bound());
        }
    }
    let mut packed = Vec::new();
    // Otherwise each step takes some input, which bounds the work whatever the lengths claim.
    if !lengths.is_empty() && !lengths.contains(&0) {
        take_elements(input, &lengths, array.innermost(), arena, &mut packed)?;
    }
    Ok(arena.alloc_slice_copy(&packed))
}

fn take_elements(
    input: &mut &[u8],
    lengths: &[usize],
    element: &DataType,
    arena: &Arena,
    out: &mut Vec<u8>,
) -> Result<()> {
    (0..lengths[0]).try_for_each(|_| match &lengths[1..] {
        [] => take_item(input, element, arena, out),
        inner => row::push_array(out, |out| take_elements(input, inner, element, arena, out)),
    })
}

pub(super) fn read_struct<'a>(
    fields: &[Field],
    input: &mut &[u8],
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    let (count, expected) = (take_integer(input)?, fields.len());
    if usize::try_from(count) != Ok(expected) {
        return Err(error!(
            DatatypeMismatch,
            "wrong number of columns: {count}, expected {expected}"
        ));
    }
    let mut packed = Vec::new();
    for field in fields {
        take_oid(input, &field.data_type, "type")?;
        take_item(input, &field.data_type, arena, &mut packed)?;
    }
    Ok(Datum::Struct(arena.alloc_slice_copy(&packed)))
}

fn take_integer(input: &mut &[u8]) -> Result<i32> {
    take(input).map(i32::from_be_bytes)
}

fn take_oid(input: &mut &[u8], expected: &DataType, role: &str) -> Result<()> {
    match u32::from_be_bytes(take(input)?) {
        oid if oid == expected.oid() => Ok(()),
        oid => Err(error!(
            DatatypeMismatch,
            "binary data has {role} {oid} instead of expected {} ({expected})",
            expected.oid()
        )),
    }
}

fn take_item(
    input: &mut &[u8],
    data_type: &DataType,
    arena: &Arena,
    out: &mut Vec<u8>,
) -> Result<()> {
    match take_integer(input)? {
        NULL_LENGTH => out.push(row::NULL),
        length => {
            let bytes = usize::try_from(length).ok().and_then(|length| input.split_off(..length));
            row::push(out, super::read(data_type, bytes.ok_or_else(too_short)?, arena)?);
        }
    }
    check_size(out.len())
}

pub(super) fn write_array(out: &mut Vec<u8>, array: &DataType, elements: &[u8]) -> Result<()> {
    let is_empty = row::leaves(elements).next().is_none();
    let lengths: Lengths = if is_empty { Lengths::new() } else { row::lengths(elements).collect() };
    if !is_empty && lengths.len() != array.dimensions() {
        return Err(ragged());
    }
    let has_nulls = row::leaves(elements).any(|leaf| leaf.is_null());
    let header = [lengths.len() as u32, has_nulls.into(), array.innermost().oid()];
    let bounds = lengths.iter().flat_map(|&length| [length as u32, 1]);
    out.extend(header.into_iter().chain(bounds).flat_map(u32::to_be_bytes));
    if is_empty { Ok(()) } else { write_elements(out, &lengths, array.innermost(), elements) }
}

pub(super) fn write_vector(out: &mut Vec<u8>, element: &DataType, text: &[u8]) -> Result<()> {
    let length = text::vector_elements(text).count() as u32;
    out.extend([1, 0, element.oid(), length, 0].into_iter().flat_map(u32::to_be_bytes));
    text::vector_elements(text).try_for_each(|number| write_item(out, element, number))
}

fn write_elements(
    out: &mut Vec<u8>,
    lengths: &[usize],
    data_type: &DataType,
    elements: &[u8],
) -> Result<()> {
    if row::datums(elements).count() != lengths[0] {
        return Err(ragged());
    }
    row::datums(elements).try_for_each(|element| match (&lengths[1..], element) {
        ([], _) => write_item(out, data_type, element),
        (inner, Datum::Array(elements)) => write_elements(out, inner, data_type, elements),
        _ => Err(ragged()),
    })
}

pub(super) fn write_struct(out: &mut Vec<u8>, fields: &[Field], values: &[u8]) -> Result<()> {
    out.extend((fields.len() as u32).to_be_bytes());
    fields.iter().zip(row::datums(values)).try_for_each(|(field, value)| {
        out.extend(field.data_type.oid().to_be_bytes());
        write_item(out, &field.data_type, value)
    })
}

fn write_item(out: &mut Vec<u8>, data_type: &DataType, item: Datum<'_>) -> Result<()> {
    out.extend(NULL_LENGTH.to_be_bytes());
    if !item.is_null() {
        let start = out.len();
        super::write(out, data_type, item)?;
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}

fn ragged() -> Error {
    error!(ArraySubscriptError, "cannot send a ragged array in binary format")
        .with_detail("Its inner arrays differ in length, or some are NULL.")
        .with_hint("Cast it to text, convert it with to_jsonb, or ask for the text format.")
}
