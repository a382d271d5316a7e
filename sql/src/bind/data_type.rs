//! The names of types, with their modifiers, and casts to them.

use freshet_expr::{Coercion, Expr};
use freshet_types::{DataType, Error, Result, error};
use sqlparser::ast::{self, CharacterLength, ExactNumberInfo, TimezoneInfo};

use super::coerce::Operand;
use super::{Binder, name};

const MAX_VARCHAR_LENGTH: u64 = 10_485_760;
const MAX_NUMERIC_PRECISION: u64 = 1000;

/// Types that PostgreSQL has and that sqlparser does not know by keyword.
const UNSUPPORTED: &[&str] = &[
    "bigserial",
    "bpchar",
    "cidr",
    "inet",
    "jsonpath",
    "macaddr",
    "money",
    "name",
    "oid",
    "point",
    "regproc",
    "regtype",
    "serial",
    "smallserial",
    "xml",
];

/// A limit on the values of a type.
#[derive(Clone, Copy)]
pub(super) enum Modifier {
    Length(u32),
    Digits { precision: u32, scale: i32 },
}

pub(super) fn resolve(written: &ast::DataType) -> Result<(DataType, Option<Modifier>)> {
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
            return Ok((DataType::Varchar, length.as_ref().map(varchar_modifier).transpose()?));
        }
        Ast::String(None) => DataType::Varchar,
        Ast::Text => DataType::Text,
        Ast::Bytea => DataType::Bytea,
        Ast::Date => DataType::Date,
        // Times hold microseconds, so a precision of six limits nothing.
        Ast::Time(None | Some(6), TimezoneInfo::None | WithoutTimeZone) => DataType::Time,
        Ast::Timestamp(None | Some(6), TimezoneInfo::None | WithoutTimeZone) => DataType::Timestamp,
        Ast::Timestamp(None | Some(6), WithTimeZone | Tz) => DataType::Timestamptz,
        Ast::Interval { fields: None, precision: None | Some(6) } => DataType::Interval,
        Ast::Uuid => DataType::Uuid,
        Ast::JSONB => DataType::Jsonb,
        Ast::Custom(name, modifiers) if modifiers.is_empty() => custom(name)?,
        other => return Err(unsupported(other)),
    };
    Ok((data_type, None))
}

/// The type of this name in `pg_type`.
pub(super) fn by_short_name(name: &str) -> Option<DataType> {
    DataType::all().find(|data_type| data_type.short_name() == name).cloned()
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
        return Error::unsupported("an array type").with_hint("Use jsonb.");
    }
    let error = Error::unsupported(format!("type {}", written.to_string().to_lowercase()));
    match written {
        Ast::JSON => error.with_hint("Use jsonb."),
        Ast::Char(_) | Ast::Character(_) => error.with_hint("Use varchar."),
        Ast::Timestamp(Some(_), _) => error.with_hint("Leave the precision out."),
        _ => error,
    }
}

fn varchar_modifier(length: &CharacterLength) -> Result<Modifier> {
    let problem = match *length {
        CharacterLength::IntegerLength { length: length @ 1..=MAX_VARCHAR_LENGTH, unit: None } => {
            return Ok(Modifier::Length(length as u32));
        }
        CharacterLength::IntegerLength { length: 0, unit: None } => "must be at least 1".to_owned(),
        CharacterLength::IntegerLength { length: _, unit: None } => {
            format!("cannot exceed {MAX_VARCHAR_LENGTH}")
        }
        _ => return Err(Error::unsupported(format!("type varchar({length})"))),
    };
    Err(error!(InvalidParameterValue, "length for type varchar {problem}"))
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
        return Ok(Some(Modifier::Digits { precision: precision as u32, scale: scale as i32 }));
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
        let expr = self.coerce(operand, &target, Coercion::Explicit)?;
        Ok(match modifier {
            None => expr,
            Some(Modifier::Length(length)) => expr.fit_varchar(length, Coercion::Explicit),
            Some(Modifier::Digits { precision, scale }) => expr.fit_numeric(precision, scale),
        })
    }
}
