//! SQL values as JSON: `to_json`, `to_jsonb`, `row_to_json` and `array_to_json`.

use bumpalo::collections::Vec as ArenaVec;
use freshet_types::DataType::{Bool, Json, Jsonb};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, DataType, Datum, Result, error, jsonb};

use super::{ARRAY, Form, OBJECT, write_list};
use crate::function::{Parameter, Table};
use crate::kernel::{Context, Value, check_size};

pub(super) fn register(table: &mut Table) {
    table.add("to_jsonb", [Parameter::Any], Jsonb, to_jsonb).zoned();
    table.add("to_json", [Parameter::Any], Json, to_json).zoned();
    for (name, given) in [("row_to_json", Parameter::Struct), ("array_to_json", Parameter::Array)] {
        table.add(name, [&given], Json, to_json).zoned();
        table.add(name, [given, Bool.into()], Json, to_json).zoned();
    }
}

fn to_jsonb<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    if let Datum::Jsonb(_) = a[0] {
        return Ok(a[0]);
    }
    let (writer, types) = (Writer::new(Form::Jsonb, context), context.types);
    context.jsonb(|out| writer.value(out, a[0], &types[0]))
}

/// A second argument asks for a line for each of the outermost elements or fields.
fn to_json<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let (writer, types) = (Writer::new(Form::Json, context), context.types);
    let separator = if a.get(1).is_some_and(|pretty| pretty.bool()) { ",\n " } else { "," };
    context.json(|out| writer.json(out, a[0], &types[0], separator))
}

/// Writes values in one form. It recurses only as deep as their types.
#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    form: Form,
    style: &'a Style,
    arena: &'a Arena,
}

impl<'a> Writer<'a> {
    #[inline]
    pub(super) fn new(form: Form, context: &Context<'a>) -> Writer<'a> {
        Writer { form, style: context.style, arena: context.arena }
    }

    /// Appends a value, where NULL is `null`.
    #[inline]
    pub(super) fn value(self, out: &mut Vec<u8>, value: Datum<'_>, t: &DataType) -> Result<()> {
        match (self.form, value) {
            (Form::Json, _) => self.json(out, value, t, ",")?,
            (_, Datum::Int(_)) if matches!(t, DataType::Oid) => self.key(out, value)?,
            (_, Datum::Json(text)) => jsonb::parse(text, out)?,
            (_, Datum::Array(_) | Datum::Struct(_)) => self.nested_jsonb(out, value, t)?,
            _ => jsonb::write_datum(out, value, self.style),
        }
        check_size(out.len())
    }

    /// Appends a value that is not NULL as a JSON string.
    pub(super) fn key(self, out: &mut Vec<u8>, key: Datum<'_>) -> Result<()> {
        match key {
            Datum::Jsonb(_) | Datum::Json(_) | Datum::Array(_) | Datum::Struct(_) => {
                return Err(error!(
                    InvalidParameterValue,
                    "key value must be scalar, not array, composite, or json"
                ));
            }
            Datum::Float4(_)
            | Datum::Float8(_)
            | Datum::Numeric(_)
            | Datum::Int(_)
            | Datum::Bool(_) => {
                out.push(b'"');
                crate::cast::write_as_text(out, key, self.style);
                out.push(b'"');
            }
            _ => jsonb::write_datum(out, key, self.style),
        }
        Ok(())
    }

    fn nested_jsonb(self, out: &mut Vec<u8>, value: Datum<'_>, t: &DataType) -> Result<()> {
        if let Some(element) = t.element() {
            return write_list(out, ARRAY, value.elements(), |out, v| self.value(out, v, element));
        }
        let fields = t.fields().unwrap_or_default();
        let mut members = ArenaVec::with_capacity_in(fields.len(), self.arena);
        members.extend(value.elements().enumerate());
        let name = |position: usize| fields[position].name.as_bytes();
        members.sort_unstable_by(|a, b| jsonb::key_order(name(a.0), name(b.0)).then(b.0.cmp(&a.0)));
        members.dedup_by_key(|member| name(member.0));
        write_list(out, OBJECT, members.iter(), |out, &(position, value)| {
            jsonb::write_string(out, name(position));
            out.extend_from_slice(b": ");
            self.value(out, value, &fields[position].data_type)
        })
    }

    fn json(
        self,
        out: &mut Vec<u8>,
        value: Datum<'_>,
        t: &DataType,
        separator: &str,
    ) -> Result<()> {
        match (value, t) {
            (Datum::Array(_), DataType::Array(element)) => {
                write_list(out, ["[", separator, "]"], value.elements(), |out, value| {
                    self.json(out, value, element, ",")
                })?;
            }
            (Datum::Struct(_), DataType::Struct(fields)) => {
                let members = fields.iter().zip(value.elements());
                write_list(out, ["{", separator, "}"], members, |out, (field, value)| {
                    jsonb::write_string(out, field.name.as_bytes());
                    out.push(b':');
                    self.json(out, value, &field.data_type, ",")
                })?;
            }
            (Datum::Int(_), DataType::Oid) => self.key(out, value)?,
            (Datum::Json(text), _) => out.extend_from_slice(text),
            // Unlike jsonb, json keeps a float's exponent.
            (Datum::Float4(_) | Datum::Float8(_), _) if value.float().is_finite() => {
                text::write(out, value, self.style);
            }
            _ => jsonb::write_datum(out, value, self.style),
        }
        Ok(())
    }
}
