//! Documents as structs: `populate_record` and `populate_recordset`.
//!
//! Each field takes the member of its name, through its type's input function. A field that has no
//! member keeps its value in the first argument. Recursion goes only as deep as the struct's type.

use freshet_types::jsonb::{self, Kind, raw};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, Batch, DataType, Datum, Result, error, row};

use super::expand::require_object;
use super::{Form, both, kind};
use crate::function::{Parameter, Table};
use crate::kernel::{Context, Value, check_size};

pub(super) fn register(table: &mut Table) {
    let parameters = |form: Form| [Parameter::Struct, form.data_type().into()];
    for (form, name) in both!("populate_record") {
        table
            .add(name, parameters(form), Parameter::Struct, move |a, context| {
                if a[1].is_null() {
                    return Ok(a[0]);
                }
                let (reader, types) = (Reader::new(form, context), context.types);
                context.structure(|out| reader.fields(out, a[1].bytes(), &types[0], a[0]))
            })
            .sees_nulls()
            .zoned();
    }
    for (form, name) in both!("populate_recordset") {
        table
            .add_set(
                name,
                parameters(form),
                [(name, Parameter::Struct)],
                move |a, context, rows| {
                    if a[1].is_null() { Ok(()) } else { records(form, name, a, context, rows) }
                },
            )
            .sees_nulls();
    }
}

fn records(
    form: Form,
    function: &str,
    a: &[Datum<'_>],
    context: &Context<'_>,
    rows: &mut Batch,
) -> Result<()> {
    let found = match (form, kind(a[1].bytes())) {
        (_, Kind::Array) => None,
        (Form::Jsonb, _) => Some("a non-array"),
        (Form::Json, Kind::Object) => Some("an object"),
        (Form::Json, _) => Some("a scalar"),
    };
    if let Some(found) = found {
        return Err(error!(InvalidParameterValue, "cannot call {function} on {found}"));
    }
    let reader = Reader::new(form, context);
    for object in raw::elements(a[1].bytes()) {
        if kind(object) != Kind::Object {
            return Err(error!(
                InvalidParameterValue,
                "argument of {function} must be an array of objects"
            ));
        }
        rows.try_push_with(1, |out| {
            row::push_struct(out, |out| reader.fields(out, object, &context.types[0], a[0]))
        })?;
    }
    Ok(())
}

struct Reader<'a> {
    form: Form,
    style: Style,
    arena: &'a Arena,
}

impl<'a> Reader<'a> {
    fn new(form: Form, context: &Context<'a>) -> Reader<'a> {
        let style = Style { time_zone: context.style.time_zone.clone(), ..Style::default() };
        Reader { form, style, arena: context.arena }
    }

    /// Appends the fields of a struct.
    fn fields(
        &self,
        out: &mut Vec<u8>,
        object: &[u8],
        t: &DataType,
        base: Datum<'_>,
    ) -> Result<()> {
        require_object("populate_composite", object)?;
        let mut defaults = row::datums(if base.is_null() { &[] } else { base.bytes() });
        for field in t.fields().unwrap_or_default() {
            let default = defaults.next().unwrap_or(Datum::Null);
            match self.form.field(object, field.name.as_bytes(), self.arena)? {
                Some(value) => self.value(out, value, &field.data_type, default)?,
                None => row::push(out, default),
            }
            check_size(out.len())?;
        }
        Ok(())
    }

    fn value(&self, out: &mut Vec<u8>, value: &[u8], t: &DataType, base: Datum<'_>) -> Result<()> {
        let datum = match (t, kind(value)) {
            (_, Kind::Null) => Datum::Null,
            (DataType::Json, _) => Datum::Json(value),
            (DataType::Jsonb, _) => jsonb::parse_datum(value, self.arena)?,
            (DataType::Array(element), Kind::Array) => {
                return row::push_array(out, |out| {
                    raw::elements(value).try_for_each(|value| {
                        self.value(out, value, element, Datum::Null)?;
                        check_size(out.len())
                    })
                });
            }
            (DataType::Array(_), found) if found != Kind::String => {
                return Err(error!(InvalidTextRepresentation, "expected JSON array"));
            }
            (DataType::Struct(_), found) if found != Kind::String => {
                return row::push_struct(out, |out| self.fields(out, value, t, base));
            }
            _ => text::parse(t, self.form.text(value, self.arena)?.str(), &self.style, self.arena)?,
        };
        row::push(out, datum);
        Ok(())
    }
}
