//! Functions that make jsonb from SQL values.
//!
//! They write canonical text directly. When an object's keys are constants, as they nearly always
//! are, everything between its values is prepared once.

use bumpalo::collections::Vec as ArenaVec;
use freshet_types::DataType::Jsonb;
use freshet_types::text::Style;
use freshet_types::{Arena, Datum, Result, error, jsonb};

use crate::Expr;
use crate::function::{Parameter, Specialized, Table};
use crate::kernel::{Context, check_size, rowwise};

pub(super) fn register(table: &mut Table) {
    const NOTHING: [Parameter; 0] = [];
    table.add("to_jsonb", [Parameter::Any], Jsonb, to_jsonb).zoned();
    table.add("jsonb_build_array", NOTHING, Jsonb, build_array);
    table
        .add("jsonb_build_array", [Parameter::Any], Jsonb, build_array)
        .variadic()
        .sees_nulls()
        .zoned();
    table.add("jsonb_build_object", NOTHING, Jsonb, build_object);
    table
        .add("jsonb_build_object", [Parameter::Any], Jsonb, build_object)
        .variadic()
        .sees_nulls()
        .zoned()
        .specialized(with_constant_keys);
}

fn to_jsonb<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if let Datum::Jsonb(_) = a[0] {
        return Ok(a[0]);
    }
    let style = context.style;
    context.jsonb(|out| write_value(out, a[0], style))
}

#[inline]
fn write_value(out: &mut Vec<u8>, value: Datum<'_>, style: &Style) -> Result<()> {
    jsonb::write_datum(out, value, style);
    check_size(out.len())
}

fn build_array<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let style = context.style;
    context.jsonb(|out| {
        out.push(b'[');
        for (position, &value) in a.iter().enumerate() {
            if position > 0 {
                out.extend_from_slice(b", ");
            }
            write_value(out, value, style)?;
        }
        out.push(b']');
        Ok(())
    })
}

fn build_object<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if a.len() % 2 == 1 {
        return Err(error!(
            InvalidParameterValue,
            "argument list must have even number of elements"
        )
        .with_hint(
            "The arguments of jsonb_build_object() must consist of alternating keys and values.",
        ));
    }
    let mut members = ArenaVec::with_capacity_in(a.len() / 2, context.arena);
    for pair in 0..a.len() / 2 {
        members.push((quote_key(a[2 * pair], 2 * pair, context)?, pair));
    }
    arrange(&mut members);
    let style = context.style;
    context.jsonb(|out| {
        out.push(b'{');
        for (position, &(key, pair)) in members.iter().enumerate() {
            write_key(out, position, key);
            write_value(out, a[2 * pair + 1], style)?;
        }
        out.push(b'}');
        Ok(())
    })
}

/// The argument at `position` as a JSON string.
fn quote_key<'a>(key: Datum<'_>, position: usize, context: &mut Context<'a>) -> Result<&'a [u8]> {
    let style = context.style;
    context.build(|out| match key {
        Datum::Null => {
            Err(error!(InvalidParameterValue, "argument {}: key must not be null", position + 1))
        }
        Datum::Jsonb(_) => Err(error!(
            InvalidParameterValue,
            "key value must be scalar, not array, composite, or json"
        )),
        Datum::Float4(_)
        | Datum::Float8(_)
        | Datum::Numeric(_)
        | Datum::Int(_)
        | Datum::Bool(_) => {
            out.push(b'"');
            crate::cast::write_as_text(out, key, style);
            out.push(b'"');
            Ok(())
        }
        _ => write_value(out, key, style),
    })
}

/// Sorts quoted keys, each with the number of its pair, and keeps the last of any that are equal.
fn arrange(members: &mut ArenaVec<'_, (&[u8], usize)>) {
    members.sort_unstable_by(|a, b| jsonb::quoted_key_order(a.0, b.0).then(b.1.cmp(&a.1)));
    members.dedup_by_key(|member| member.0);
}

fn write_key(out: &mut Vec<u8>, position: usize, key: &[u8]) {
    if position > 0 {
        out.extend_from_slice(b", ");
    }
    out.extend_from_slice(key);
    out.extend_from_slice(b": ");
}

fn with_constant_keys(arguments: &[Expr]) -> Option<Specialized> {
    let (pairs, []) = arguments.as_chunks::<2>() else { return None };
    let arena = Arena::new();
    let mut members = ArenaVec::new_in(&arena);
    for (pair, [key, _]) in pairs.iter().enumerate() {
        let Datum::Text(key) = key.as_constant()? else { return None };
        let mut quoted = Vec::new();
        jsonb::write_string(&mut quoted, key);
        members.push((&*arena.alloc_slice_copy(&quoted), pair));
    }
    arrange(&mut members);
    let prepare = |(position, &(key, pair)): (usize, &(&[u8], usize))| {
        let mut prefix = Vec::new();
        write_key(&mut prefix, position, key);
        (prefix, pair)
    };
    let template: Vec<(Vec<u8>, usize)> = members.iter().enumerate().map(prepare).collect();
    let kernel = rowwise(move |values, context| {
        let style = context.style;
        context.jsonb(|out| {
            out.push(b'{');
            for (prefix, pair) in &template {
                out.extend_from_slice(prefix);
                write_value(out, values[*pair], style)?;
            }
            out.push(b'}');
            Ok(())
        })
    });
    Some(Specialized { kernel, arguments: (1..arguments.len()).step_by(2).collect() })
}
