//! Functions that make an array or an object of their arguments.
//!
//! They write text directly. When the keys of a jsonb object are constants, as they nearly always
//! are, everything between its values is prepared once.

use bumpalo::collections::Vec as ArenaVec;
use freshet_types::DataType::{self, Text};
use freshet_types::{Arena, Datum, Result, error, jsonb, row};

use super::convert::Writer;
use super::{ARRAY, Form, OBJECT, both, write_list};
use crate::Expr;
use crate::function::{Parameter, Specialized, Table};
use crate::kernel::{Context, Value, check_size, rowwise};

pub(super) fn register(table: &mut Table) {
    const NOTHING: [Parameter; 0] = [];
    for (form, name) in both!("build_array") {
        table.add(name, NOTHING, form.data_type(), move |a, context| array(form, a, context));
        table
            .add(name, [Parameter::Any], form.data_type(), move |a, context| {
                array(form, a, context)
            })
            .variadic()
            .sees_nulls()
            .zoned();
    }
    for (form, name) in both!("build_object") {
        table.add(name, NOTHING, form.data_type(), move |_, _| Ok(form.datum(b"{}")));
        let entry = table.add(name, [Parameter::Any], form.data_type(), move |a, context| {
            of_arguments(form, name, a, context)
        });
        entry.variadic().sees_nulls().zoned();
        if form == Form::Jsonb {
            entry.specialized(with_constant_keys);
        }
    }
    let texts = &DataType::array(Text);
    for (form, name) in both!("object") {
        table.add(name, [texts], form.data_type(), move |a, context| {
            if a[0].elements().count() % 2 == 1 {
                return Err(error!(ArraySubscriptError, "array must have even number of elements"));
            }
            let pairs = a[0].elements().step_by(2).zip(a[0].elements().skip(1).step_by(2));
            object(form, pairs.map(|(key, value)| (key, value, &Text)), context)
        });
        table.add(name, [DataType::array(texts.clone())], form.data_type(), move |a, context| {
            if a[0].elements().any(|pair| pair.is_null() || pair.elements().count() != 2) {
                return Err(error!(ArraySubscriptError, "array must have two columns"));
            }
            let pairs = a[0].elements().map(|pair| pair.bytes());
            object(
                form,
                pairs.map(|pair| (row::datum(pair, 0), row::datum(pair, 1), &Text)),
                context,
            )
        });
        table.add(name, [texts, texts], form.data_type(), move |a, context| {
            if a[0].elements().count() != a[1].elements().count() {
                return Err(error!(ArraySubscriptError, "mismatched array dimensions"));
            }
            let pairs = a[0].elements().zip(a[1].elements());
            object(form, pairs.map(|(key, value)| (key, value, &Text)), context)
        });
    }
}

fn array<'a>(form: Form, a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let (writer, values) = (Writer::new(form, context), a.iter().zip(context.types));
    let text = context.build(|out| {
        write_list(out, ARRAY, values, |out, (value, t)| writer.value(out, *value, t))
    });
    Ok(form.datum(text?))
}

fn of_arguments<'a>(
    form: Form,
    name: &str,
    a: &[Datum<'a>],
    context: &mut Context<'a>,
) -> Result<Datum<'a>> {
    let (pairs, []) = a.as_chunks::<2>() else {
        return Err(error!(
            InvalidParameterValue,
            "argument list must have even number of elements"
        )
        .with_hint(format!(
            "The arguments of {name}() must consist of alternating keys and values."
        )));
    };
    if let (Form::Jsonb, Some(pair)) = (form, pairs.iter().position(|[key, _]| key.is_null())) {
        let position = 2 * pair + 1;
        return Err(error!(InvalidParameterValue, "argument {position}: key must not be null"));
    }
    let types = context.types.iter().skip(1).step_by(2);
    object(form, pairs.iter().zip(types).map(|(&[key, value], t)| (key, value, t)), context)
}

/// The object of keys and typed values.
fn object<'a>(
    form: Form,
    pairs: impl Iterator<Item = (Datum<'a>, Datum<'a>, &'a DataType)>,
    context: &mut Context<'a>,
) -> Result<Datum<'a>> {
    let writer = Writer::new(form, context);
    let mut members = ArenaVec::new_in(context.arena);
    for (pair, (key, value, t)) in pairs.enumerate() {
        if key.is_null() {
            return Err(error!(NullValueNotAllowed, "null value not allowed for object key"));
        }
        members.push((context.build(|out| writer.key(out, key))?, pair, (value, t)));
        check_size(size_of_val(&members[..]))?;
    }
    if form == Form::Jsonb {
        arrange(&mut members);
    }
    let text = context.build(|out| {
        write_list(out, OBJECT, members.iter(), |out, &(key, _, (value, t))| {
            out.extend_from_slice(key);
            out.extend_from_slice(if form == Form::Json { b" : " } else { b": " });
            writer.value(out, value, t)
        })
    });
    Ok(form.datum(text?))
}

/// Sorts quoted keys, each with the number of its pair, and keeps the last of any that are equal.
fn arrange<T>(members: &mut ArenaVec<'_, (&[u8], usize, T)>) {
    members.sort_unstable_by(|a, b| jsonb::quoted_key_order(a.0, b.0).then(b.1.cmp(&a.1)));
    members.dedup_by_key(|member| member.0);
}

fn with_constant_keys(arguments: &[Expr]) -> Option<Specialized> {
    let (pairs, []) = arguments.as_chunks::<2>() else { return None };
    let arena = Arena::new();
    let mut members = ArenaVec::new_in(&arena);
    for (pair, [key, value]) in pairs.iter().enumerate() {
        let Datum::Text(key) = key.as_constant()? else { return None };
        let mut quoted = Vec::new();
        jsonb::write_string(&mut quoted, key);
        members.push((&*arena.alloc_slice_copy(&quoted), pair, value.data_type()));
    }
    arrange(&mut members);
    let template: Vec<(Vec<u8>, usize, DataType)> = (members.iter().enumerate())
        .map(|(position, &(key, pair, t))| {
            let separator: &[u8] = if position > 0 { b", " } else { b"" };
            ([separator, key, b": "].concat(), pair, t.clone())
        })
        .collect();
    let kernel = rowwise::<1>(move |values, context| {
        let writer = Writer::new(Form::Jsonb, context);
        context.jsonb(|out| {
            out.push(b'{');
            for (prefix, pair, t) in &template {
                out.extend_from_slice(prefix);
                writer.value(out, values[*pair], t)?;
            }
            out.push(b'}');
            Ok(())
        })
    });
    Some(Specialized { kernel, arguments: (1..arguments.len()).step_by(2).collect() })
}
