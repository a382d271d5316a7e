//! Which casts exist, and the kernel of each.
//!
//! Besides the pairs in the table of scalars, arrays convert element by element, structs field by
//! field, and every type to and from the string types through its text.

mod scalar;
mod system;

use freshet_types::DataType::{self, *};
use freshet_types::text::{self, Style};
use freshet_types::{Datum, Error, Field, Result, error, jsonb, row};

use crate::kernel::{Context, Kernel, KernelRef, Value, check_size, rowwise};

/// Where a conversion is asked for. Each place allows the casts of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    /// Inside an expression, unasked.
    Implicit,
    /// When a value is stored in a column.
    Assignment,
    /// By CAST or `::`.
    Explicit,
}

/// Whether a value of `source` may be converted to `target` in such a place.
pub fn can_cast(source: &DataType, target: &DataType, place: Coercion) -> bool {
    coercion(source, target).is_some_and(|first| first <= place)
}

/// The first place that allows the cast, if there is one.
pub(crate) fn coercion(source: &DataType, target: &DataType) -> Option<Coercion> {
    if source == target {
        return Some(Coercion::Implicit);
    }
    if let Some(pairs) = parts(source, target) {
        let strictest = |so_far: Coercion, (from, to)| Some(so_far.max(coercion(from, to)?));
        return pairs.into_iter().try_fold(Coercion::Implicit, strictest);
    }
    match scalar::find(source, target) {
        Some(cast) => Some(cast.coercion),
        None if is_string(target) => Some(Coercion::Assignment),
        None => is_string(source).then_some(Coercion::Explicit),
    }
}

/// The casts that one between two arrays, or two structs of one width, consists of.
fn parts<'t>(
    source: &'t DataType,
    target: &'t DataType,
) -> Option<Vec<(&'t DataType, &'t DataType)>> {
    let types = |fields: &'t [Field]| fields.iter().map(|field| &field.data_type);
    match (source, target) {
        (Array(from), Array(to)) => Some(vec![(&**from, &**to)]),
        (Int2Vector | OidVector, Array(to)) => Some(vec![(source.vector_element()?, &**to)]),
        (Struct(from), Struct(to)) if from.len() == to.len() => {
            Some(types(from).zip(types(to)).collect())
        }
        _ => None,
    }
}

pub(crate) fn is_string(data_type: &DataType) -> bool {
    matches!(data_type, Text | Varchar | Char | Name)
}

/// Whether every value of `source` is already a value of `target`.
pub(crate) fn is_relabeling(source: &DataType, target: &DataType) -> bool {
    match (source, target) {
        (Int2, Int4) | (Int2 | Int4, Int8) | (Text | Varchar, Text | Varchar) => true,
        (Name | InternalChar | NodeTree, Text) | (Oid, Int8) => true,
        _ if source == target => true,
        (Int2Vector | OidVector, _) => false,
        _ => parts(source, target)
            .is_some_and(|pairs| pairs.iter().all(|(from, to)| is_relabeling(from, to))),
    }
}

pub(crate) fn uses_zone(source: &DataType, target: &DataType) -> bool {
    source.contains(&Timestamptz) || target.contains(&Timestamptz)
}

pub(crate) fn reads_dates(source: &DataType, target: &DataType) -> bool {
    source.find(&is_string).is_some()
        && target.find(&|part| matches!(part, Date | Time | Timestamp | Timestamptz)).is_some()
}

pub(crate) fn can_fail(source: &DataType, target: &DataType) -> bool {
    let is_total = matches!(
        (source, target),
        (Int2 | Int4 | Int8, Float4 | Float8 | Numeric)
            | (Float4, Float8)
            | (Float4 | Float8, Numeric)
            | (Bool, Int4)
            | (Int4, Bool)
            | (Timestamp, Date | Time)
            | (Time, Interval)
            | (Jsonb, Json)
            | (Int2 | Int4 | Oid | Reg(_), Oid | Reg(_))
            | (Oid | Reg(_), Int4 | Int8)
    );
    let may_pass_limit = matches!(source, Bytea | Json | Jsonb | JsonPath | Array(_) | Struct(_));
    let is_unpacking = source.vector_element().is_some_and(|own| target.element() == Some(own));
    let is_printing = is_string(target) && !may_pass_limit;
    !(is_total || is_unpacking || is_printing || is_relabeling(source, target))
}

pub(crate) fn kernel(source: &DataType, target: &DataType) -> Option<KernelRef> {
    if let Some(cast) = scalar::find(source, target) {
        return Some(KernelRef::Shared(&*cast.kernel));
    }
    Some(KernelRef::Own(match parts(source, target) {
        _ if is_relabeling(source, target) => rowwise::<1>(|a, _| Ok(a[0])),
        Some(pairs) => {
            let kernels = pairs.into_iter().map(|(from, to)| kernel(from, to));
            let kernels = kernels.collect::<Option<Vec<KernelRef>>>()?;
            match source.vector_element() {
                None => rowwise::<1>(move |a, context| convert_items(a[0], &kernels, context)),
                Some(_) => rowwise::<1>(move |a, context| {
                    let array = context.array_of(text::vector_elements(a[0].bytes()))?;
                    convert_items(array, &kernels, context)
                }),
            }
        }
        None if *target == Name => rowwise::<1>(|a, context| {
            let style = context.style;
            let printed = context.text(|out| text::try_write(out, a[0], style))?;
            text::parse(&Name, printed.str(), style, context.arena)
        }),
        None if is_string(target) => printer(*target == Char),
        None if is_string(source) => reader(target.clone()),
        None => return None,
    }))
}

/// A struct has a kernel for each field, and an array one for all its elements.
fn convert_items<'a>(
    value: Datum<'a>,
    kernels: &[KernelRef],
    context: &mut Context<'a>,
) -> Result<Datum<'a>> {
    let items = context.build_around(|context, out| {
        value.elements().zip(kernels.iter().cycle()).try_for_each(|(item, kernel)| {
            row::push(out, if item.is_null() { item } else { kernel.apply(&[item], context)? });
            check_size(out.len())
        })
    })?;
    Ok(if let Datum::Array(_) = value { Datum::Array(items) } else { Datum::Struct(items) })
}

fn printer(as_char: bool) -> Box<dyn Kernel> {
    rowwise::<1>(move |a, context| {
        let style = context.style;
        let text = context.build(|out| {
            write_as_text(out, a[0], style);
            Ok(())
        })?;
        Ok(if as_char { Datum::Char(text) } else { Datum::Text(text) })
    })
}

fn reader(target: DataType) -> Box<dyn Kernel> {
    rowwise::<1>(move |a, context| match target {
        // Exponents can make a document far larger than its input.
        Jsonb => context.jsonb(|out| jsonb::parse(a[0].bytes(), out)),
        Bytea | JsonPath | Array(_) | Struct(_) => {
            let value = text::parse(&target, a[0].str(), context.style, context.arena)?;
            context.count_built(value.bytes().len()).map(|()| value)
        }
        _ => text::parse(&target, a[0].str(), context.style, context.arena),
    })
}

pub(crate) fn impossible(source: &DataType, target: &DataType) -> Error {
    error!(CannotCoerce, "cannot cast type {source} to {target}")
}

/// Appends what a cast to text gives, which spells a boolean out and drops a `char`'s padding.
pub(crate) fn write_as_text(out: &mut Vec<u8>, value: Datum<'_>, style: &Style) {
    match value {
        Datum::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Datum::Char(padded) => out.extend_from_slice(text::unpadded(padded)),
        _ => text::write(out, value, style),
    }
}
