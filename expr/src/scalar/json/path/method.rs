//! The item methods of a path, such as `.size()` and `.double()`.

use freshet_types::jsonb::{self, Kind, kind};
use freshet_types::jsonpath::Method;
use freshet_types::text::{self, Style};
use freshet_types::{DataType, Datum, Error, Numeric, SqlState, error};

use super::evaluate::{Evaluator, Flow, Scope, Sink, Stop};
use crate::kernel::Value;
use crate::scalar::json::offset_of;

/// PostgreSQL's bound on the precision and the scale of `numeric(p, s)`.
const MAX_PRECISION: i64 = 1000;

impl<'e, 'a> Evaluator<'e, 'a> {
    pub(super) fn method(
        &mut self,
        method: Method,
        arguments: &[i64],
        item: &'a [u8],
        scope: Scope<'a>,
        next: Sink<'_, 'e, 'a>,
    ) -> Flow {
        let needs = |state, wanted| Err(Stop::Mismatch(only_for(state, method, wanted)));
        let not_numeric = SqlState::NonNumericSqlJsonItem;
        let result = match (method, kind(item)) {
            (Method::Type, found) => {
                self.write(|out| jsonb::write_string(out, found.name().as_bytes()))?
            }
            (Method::Size, Kind::Array) => {
                self.write_number(&(jsonb::elements(item).count() as i64).into())?
            }
            (Method::Size, _) if self.path.is_lax => b"1",
            (Method::Size, _) if scope.is_lenient => return Ok(()),
            (Method::Size, _) => return needs(SqlState::SqlJsonArrayNotFound, "an array"),
            (Method::KeyValue, Kind::Object) => return self.key_values(item, next),
            (Method::KeyValue, _) => return needs(SqlState::SqlJsonObjectNotFound, "an object"),
            (Method::Abs | Method::Ceiling | Method::Floor, _) => {
                let rounded = match (self.number(item)?, method) {
                    (None, _) => return needs(not_numeric, "a numeric value"),
                    (Some(number), Method::Abs) => number.abs(),
                    (Some(number), Method::Ceiling) => number.ceil(0)?,
                    (Some(number), _) => number.floor(0)?,
                };
                self.write_number(&rounded)?
            }
            (Method::String, Kind::String) | (Method::Boolean, Kind::Boolean) => item,
            (Method::String, Kind::Number | Kind::Boolean) => {
                self.write(|out| jsonb::write_string(out, item))?
            }
            (Method::String, _) => {
                return needs(not_numeric, "a boolean, string, numeric, or datetime value");
            }
            (_, Kind::Number | Kind::String) => self.convert(method, arguments, item)?,
            (Method::Boolean, _) => {
                return needs(not_numeric, "a boolean, string, or numeric value");
            }
            _ => return needs(not_numeric, "a string or numeric value"),
        };
        next(self, result)
    }

    /// The contents of a value, if it is a string.
    pub(super) fn string(&mut self, item: &'a [u8]) -> Flow<Option<&'a str>> {
        let contents = match item {
            [b'"', inner @ .., _] if !inner.contains(&b'\\') => inner,
            [b'"', ..] => self.write(|out| out.extend(jsonb::string_bytes(item)))?,
            _ => return Ok(None),
        };
        Ok(Some(Datum::Text(contents).str()))
    }

    /// An object's `id` is where it starts in the document. A computed one gets a number past any
    /// such position.
    fn key_values(&mut self, object: &'a [u8], next: Sink<'_, 'e, 'a>) -> Flow {
        let id = offset_of(object, self.root).map_or(self.work as i64 + (1 << 32), |at| at as i64);
        jsonb::members(object).try_for_each(|(key, value)| {
            let pair = self.write(|out| {
                out.extend_from_slice(b"{\"id\": ");
                Numeric::from(id).write(out);
                for text in [b", \"key\": ", key, b", \"value\": ", value, b"}"] {
                    out.extend_from_slice(text);
                }
            })?;
            next(self, pair)
        })
    }

    /// Converts a number or a string to the type that the method is named for.
    fn convert(&mut self, method: Method, arguments: &[i64], item: &'a [u8]) -> Flow<&'a [u8]> {
        let number = self.number(item)?;
        let given = self.string(item)?.unwrap_or_else(|| Datum::Text(item).str());
        let target = match method {
            Method::Bigint => DataType::Int8,
            Method::Integer => DataType::Int4,
            Method::Boolean => DataType::Bool,
            Method::Double => DataType::Float8,
            _ => DataType::Numeric,
        };
        let name = method.name();
        let invalid = |_| {
            Stop::Mismatch(error!(
                NonNumericSqlJsonItem,
                "argument \"{given}\" of jsonpath item method .{name}() is invalid for type {target}"
            ))
        };
        let arena = self.context.arena;
        let parse = |t: &DataType| text::parse(t, given, &Style::default(), arena).map_err(invalid);
        let converted = match (method, number) {
            (Method::Boolean, number) => {
                let holds = match number {
                    Some(_) => parse(&DataType::Int4)?.int() != 0,
                    None => parse(&target)?.bool(),
                };
                return Ok(if holds { b"true" } else { b"false" });
            }
            (Method::Bigint | Method::Integer, Some(number)) => {
                number.to_integer(&target).map_err(invalid)?.into()
            }
            (Method::Bigint | Method::Integer, None) => parse(&target)?.int().into(),
            (Method::Double, Some(number)) => parse(&target).map(|_| number)?,
            (Method::Double, None) => Numeric::from_f64(parse(&target)?.float()),
            (_, Some(number)) => number,
            (_, None) => parse(&target)?.numeric(),
        };
        if !converted.is_finite() {
            return Err(Stop::Mismatch(error!(
                NonNumericSqlJsonItem,
                "NaN or Infinity is not allowed for jsonpath item method .{name}()"
            )));
        }
        match precision_and_scale(arguments)? {
            Some((precision, scale)) => {
                self.write_number(&converted.fit(precision, scale).map_err(invalid)?)
            }
            None => self.write_number(&converted),
        }
    }
}

/// The arguments of `.decimal()`.
fn precision_and_scale(arguments: &[i64]) -> Flow<Option<(u32, i32)>> {
    let Some(&precision) = arguments.first() else { return Ok(None) };
    let scale = arguments.get(1).copied().unwrap_or(0);
    for (name, value, least) in [("precision", precision, 1), ("scale", scale, -MAX_PRECISION)] {
        if !(least..=MAX_PRECISION).contains(&value) {
            return Err(Stop::Fatal(error!(
                InvalidParameterValue,
                "NUMERIC {name} {value} must be between {least} and {MAX_PRECISION}"
            )));
        }
    }
    Ok(Some((precision as u32, scale as i32)))
}

fn only_for(state: SqlState, method: Method, wanted: &str) -> Error {
    let name = method.name();
    Error::new(state, format!("jsonpath item method .{name}() can only be applied to {wanted}"))
}
