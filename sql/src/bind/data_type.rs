//! The names of types, with their modifiers, and casts to them.

use freshet_expr::{Coercion, Expr};
use freshet_types::{DataType, Error, Field, Modifier, Reg, Result, error};
use sqlparser::ast::{self, ArrayElemTypeDef, CharacterLength, ExactNumberInfo, TimezoneInfo};

use super::coerce::Operand;
use super::query::check_width;
use super::{Binder, name};
use crate::parse::syntax::Name;

const MAX_VARCHAR_LENGTH: u64 = 10_485_760;
const MAX_NUMERIC_PRECISION: u64 = 1000;
/// Times hold microseconds.
const MAX_TIME_PRECISION: u8 = 6;

/// Types that PostgreSQL has and that sqlparser does not know by keyword.
const UNSUPPORTED: &[&str] =
    &["bigserial", "cidr", "inet", "macaddr", "money", "point", "serial", "smallserial", "xml"];

/// The type that a name means. An array has the modifier of its elements.
pub(super) fn resolve(mut written: &ast::DataType) -> Result<(DataType, Option<Modifier>)> {
    use ArrayElemTypeDef::{Qualified, SquareBracket};
    let mut dimensions = 0;
    // As in PostgreSQL, a size between the brackets means nothing.
    while let ast::DataType::Array(SquareBracket(element, _) | Qualified(element, _)) = written {
        (written, dimensions) = (element, dimensions + 1);
    }
    let (mut data_type, modifier) = element(written)?;
    for _ in 0..dimensions {
        data_type = DataType::array(data_type);
        data_type.check_size()?;
    }
    Ok((data_type, modifier))
}

fn element(written: &ast::DataType) -> Result<(DataType, Option<Modifier>)> {
    use TimezoneInfo::{Tz, WithTimeZone, WithoutTimeZone};
    use ast::DataType as Ast;
    let data_type = match written {
        Ast::Bool | Ast::Boolean => DataType::Bool,
        Ast::SmallInt(None) | Ast::Int2(None) => DataType::Int2,
        Ast::Int(None) | Ast::Integer(None) | Ast::Int4(None) => DataType::Int4,
        Ast::BigInt(None) | Ast::Int8(None) => DataType::Int8,
        Ast::Real | Ast::Float4 | Ast::Float(ExactNumberInfo::Precision(1..=24)) => {
            DataType::Float4
        }
        Ast::DoublePrecision
        | Ast::Float8
        | Ast::Double(ExactNumberInfo::None)
        | Ast::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..=53)) => {
            DataType::Float8
        }
        Ast::Numeric(digits) | Ast::Decimal(digits) | Ast::Dec(digits) => {
            return Ok((DataType::Numeric, numeric_modifier(digits)?));
        }
        Ast::Varchar(length) | Ast::CharacterVarying(length) | Ast::CharVarying(length) => {
            let modifier = length.as_ref().map(|length| length_modifier("varchar", length));
            return Ok((DataType::Varchar, modifier.transpose()?));
        }
        Ast::Char(length) | Ast::Character(length) => {
            let modifier = length.as_ref().map(|length| length_modifier("char", length));
            return Ok((DataType::Char, modifier.transpose()?.or(Some(Modifier::Length(1)))));
        }
        Ast::String(None) => DataType::Varchar,
        Ast::Text => DataType::Text,
        Ast::Bytea => DataType::Bytea,
        Ast::Date => DataType::Date,
        Ast::Time(digits, TimezoneInfo::None | WithoutTimeZone) => {
            return Ok((DataType::Time, precision(*digits)));
        }
        Ast::Timestamp(digits, TimezoneInfo::None | WithoutTimeZone) => {
            return Ok((DataType::Timestamp, precision(*digits)));
        }
        Ast::Timestamp(digits, WithTimeZone | Tz) => {
            return Ok((DataType::Timestamptz, precision(*digits)));
        }
        Ast::Interval { fields: None, precision: digits } => {
            return Ok((DataType::Interval, precision(*digits)));
        }
        Ast::Regclass => DataType::Reg(Reg::Class),
        Ast::Uuid => DataType::Uuid,
        Ast::JSON => DataType::Json,
        Ast::JSONB => DataType::Jsonb,
        Ast::Struct(fields, _) => structure(fields)?,
        Ast::Custom(name, modifiers) if modifiers.is_empty() => custom(name)?,
        Ast::Custom(name, modifiers) => return with_modifiers(custom(name)?, modifiers),
        other => return Err(unsupported(other)),
    };
    Ok((data_type, None))
}

/// A type that is named as in `pg_type`, as in `bpchar(3)` or `pg_catalog.numeric(9, 2)`.
fn with_modifiers(
    data_type: DataType,
    written: &[ast::TypeModifier],
) -> Result<(DataType, Option<Modifier>)> {
    use DataType::*;
    let numbers: Option<Vec<u64>> = written.iter().map(|n| n.to_string().parse().ok()).collect();
    let modifier = match (&data_type, numbers.as_deref()) {
        (Char | Varchar, Some(&[length])) => {
            let name = if data_type == Char { "char" } else { "varchar" };
            Some(length_modifier(name, &CharacterLength::IntegerLength { length, unit: None })?)
        }
        (Numeric, Some(&[digits])) => numeric_modifier(&ExactNumberInfo::Precision(digits))?,
        (Numeric, Some(&[digits, scale])) => {
            let scale = scale.try_into().unwrap_or(i64::MAX);
            numeric_modifier(&ExactNumberInfo::PrecisionAndScale(digits, scale))?
        }
        (Time | Timestamp | Timestamptz, Some(&[digits])) => precision(Some(digits)),
        _ => return Err(error!(SyntaxError, "invalid type modifier for type {data_type}")),
    };
    Ok((data_type, modifier))
}

fn structure(written: &[ast::StructField]) -> Result<DataType> {
    check_width(written.len())?;
    let mut fields: Vec<Field> = Vec::new();
    for ast::StructField { field_name, field_type, options: _ } in written {
        let name = field_name.as_ref().map(|name| Name::from(name).text).unwrap_or_default();
        if fields.iter().any(|field| field.name == name) {
            return Err(error!(DuplicateColumn, "field \"{name}\" specified more than once"));
        }
        fields.push(Field::new(name, unmodified(field_type)?));
    }
    let data_type = DataType::structure(fields);
    data_type.check_size().map(|()| data_type)
}

/// The type of a field, which has nowhere to keep a modifier.
pub(super) fn unmodified(written: &ast::DataType) -> Result<DataType> {
    match resolve(written)? {
        (data_type, None) => Ok(data_type),
        _ => Err(Error::unsupported("a length or precision for a field")
            .with_hint("Use the type without it, such as varchar or numeric.")),
    }
}

/// A precision of six or more limits nothing.
pub(super) fn precision(digits: Option<u64>) -> Option<Modifier> {
    let digits = u8::try_from(digits?).ok().filter(|&digits| digits < MAX_TIME_PRECISION)?;
    Some(Modifier::Precision(digits))
}

/// The type of this name in `pg_type`.
pub(super) fn by_short_name(name: &str) -> Option<DataType> {
    let scalar = |name| DataType::all().find(|data_type| data_type.short_name() == name).cloned();
    match name.strip_prefix('_') {
        Some(element) => scalar(element).map(DataType::array).filter(|t| t.check_size().is_ok()),
        None => scalar(name),
    }
}

fn custom(written: &ast::ObjectName) -> Result<DataType> {
    let path = name::path(written)?;
    let (schema, name) = name::split(&path)?;
    match by_short_name(name).filter(|_| matches!(schema, None | Some("pg_catalog"))) {
        Some(data_type) => Ok(data_type),
        None if UNSUPPORTED.contains(&name) => Err(Error::unsupported(format!("type {name}"))),
        None => Err(error!(UndefinedObject, "type \"{}\" does not exist", name::dotted(&path))),
    }
}

fn unsupported(written: &ast::DataType) -> Error {
    use ast::DataType as Ast;
    // Printing a type recurses, and `int[][]...` is as deep as it is long.
    if matches!(written, Ast::Array(_)) {
        return Error::unsupported("this form of array type").with_hint("Write it as type[].");
    }
    let error = Error::unsupported(format!("type {}", written.to_string().to_lowercase()));
    match written {
        Ast::Time(..) => error.with_hint("Use time or timestamptz."),
        Ast::Interval { .. } => error.with_hint("Use interval."),
        _ => error,
    }
}

fn length_modifier(name: &str, length: &CharacterLength) -> Result<Modifier> {
    let problem = match *length {
        CharacterLength::IntegerLength { length: length @ 1..=MAX_VARCHAR_LENGTH, unit: None } => {
            return Ok(Modifier::Length(length as u32));
        }
        CharacterLength::IntegerLength { length: 0, unit: None } => "must be at least 1".to_owned(),
        CharacterLength::IntegerLength { length: _, unit: None } => {
            format!("cannot exceed {MAX_VARCHAR_LENGTH}")
        }
        _ => return Err(Error::unsupported(format!("type {name}({length})"))),
    };
    Err(error!(InvalidParameterValue, "length for type {name} {problem}"))
}

fn numeric_modifier(digits: &ExactNumberInfo) -> Result<Option<Modifier>> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => return Ok(None),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    let most = MAX_NUMERIC_PRECISION;
    let problem = if !(1..=most).contains(&precision) {
        format!("precision {precision} must be between 1 and {most}")
    } else if scale.unsigned_abs() > most {
        format!("scale {scale} must be between -{most} and {most}")
    } else {
        return Ok(Some(Modifier::Numeric { precision: precision as u32, scale: scale as i32 }));
    };
    Err(error!(InvalidParameterValue, "NUMERIC {problem}"))
}

impl Binder<'_> {
    /// An explicit cast to what [`resolve`] gave.
    pub(super) fn cast(
        &mut self,
        operand: Operand,
        (target, modifier): (DataType, Option<Modifier>),
    ) -> Result<Expr> {
        target.check_size()?;
        let expr = self.coerce(operand, &target, Coercion::Explicit)?;
        let expr = expr.with_date_order(self.context.style.date_order);
        Ok(match modifier {
            None => expr,
            Some(modifier) => expr.fit(&modifier, Coercion::Explicit),
        })
    }
}
