//! Functions that return a row for each element or member of a document.

use freshet_types::DataType::Text;
use freshet_types::jsonb::{Kind, raw};
use freshet_types::{Result, error};

use super::{Form, both, kind};
use crate::function::Table;
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    for (elements, each, as_text) in [
        (both!("array_elements"), both!("each"), false),
        (both!("array_elements_text"), both!("each_text"), true),
    ] {
        let column = |form: Form| ("value", if as_text { Text } else { form.data_type() });
        for (form, name) in elements {
            table.add_set(name, [form.data_type()], [column(form)], move |a, context, rows| {
                for value in raw::elements(array(form, name, a[0].bytes())?) {
                    rows.push_datums([form.present(value, as_text, context.arena)?], 1);
                }
                Ok(())
            });
        }
        for (form, name) in each {
            let columns = [("key", Text), column(form)];
            table.add_set(name, [form.data_type()], columns, move |a, context, rows| {
                for (key, value) in raw::members(object(form, name, a[0].bytes())?) {
                    let key = form.text(key, context.arena)?;
                    rows.push_datums([key, form.present(value, as_text, context.arena)?], 1);
                }
                Ok(())
            });
        }
    }
    for (form, name) in both!("object_keys") {
        table.add_set(name, [form.data_type()], [(name, Text)], move |a, context, rows| {
            for (key, _) in raw::members(require_object(name, a[0].bytes())?) {
                rows.push_datums([form.text(key, context.arena)?], 1);
            }
            Ok(())
        });
    }
}

fn array<'a>(form: Form, function: &str, document: &'a [u8]) -> Result<&'a [u8]> {
    let problem = match (form, kind(document)) {
        (_, Kind::Array) => return Ok(document),
        (Form::Json, Kind::Object) => &format!("call {function} on a non-array"),
        (Form::Json, _) => &format!("call {function} on a scalar"),
        (Form::Jsonb, Kind::Object) => "extract elements from an object",
        (Form::Jsonb, _) => "extract elements from a scalar",
    };
    Err(error!(InvalidParameterValue, "cannot {problem}"))
}

fn object<'a>(form: Form, function: &str, document: &'a [u8]) -> Result<&'a [u8]> {
    let problem = match (form, kind(document)) {
        (_, Kind::Object) => return Ok(document),
        (Form::Json, Kind::Array) => "deconstruct an array as an object",
        (Form::Json, _) => "deconstruct a scalar",
        (Form::Jsonb, _) => &format!("call {function} on a non-object"),
    };
    Err(error!(InvalidParameterValue, "cannot {problem}"))
}

pub(super) fn require_object<'a>(function: &str, document: &'a [u8]) -> Result<&'a [u8]> {
    let found = match kind(document) {
        Kind::Object => return Ok(document),
        Kind::Array => "an array",
        _ => "a scalar",
    };
    Err(error!(InvalidParameterValue, "cannot call {function} on {found}"))
}
