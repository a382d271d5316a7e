//! Literals and parameters.

use freshet_expr::Expr;
use freshet_types::{DataType, Datum, Error, Result, error};
use sqlparser::ast::{self, UnaryOperator};

use super::unnested;
use crate::bind::coerce::{Operand, Value};
use crate::bind::{Binder, data_type, refuse};
use crate::limits::MAX_PARAMETERS;
use crate::parse::position;

/// The text of a negated number. The sign is part of the literal, so that -2147483648 is an integer.
pub fn signed_number(expr: &ast::Expr) -> Option<String> {
    let ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } = expr else { return None };
    match &unnested(expr) {
        ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::Number(digits, false), ..
        }) => Some(format!("-{digits}")),
        _ => None,
    }
}

pub(super) fn string(value: &ast::Value) -> Option<&str> {
    match value {
        ast::Value::SingleQuotedString(text)
        | ast::Value::EscapedStringLiteral(text)
        | ast::Value::UnicodeStringLiteral(text)
        | ast::Value::NationalStringLiteral(text) => Some(text),
        ast::Value::DollarQuotedString(quoted) => Some(&quoted.value),
        _ => None,
    }
}

impl<'a> Binder<'a> {
    pub(super) fn literal(&mut self, value: &'a ast::Value) -> Result<Value<'a>> {
        Ok(match value {
            ast::Value::Null => Value::Null,
            ast::Value::Boolean(value) => Value::Typed(Expr::boolean(*value)),
            ast::Value::Number(digits, false) => Value::Typed(self.number(digits)?),
            ast::Value::Number(_, true) => {
                return Err(error!(SyntaxError, "trailing junk after numeric literal"));
            }
            ast::Value::Placeholder(name) => Value::Parameter(self.parameter(name)?),
            other => {
                Value::String(string(other).ok_or_else(|| Error::unsupported("a bit string"))?)
            }
        })
    }

    /// A number has the narrowest of integer, bigint and numeric that holds it.
    pub(super) fn number(&self, digits: &str) -> Result<Expr> {
        let whole =
            if digits.contains('.') { None } else { self.constant(digits, &DataType::Int8).ok() };
        match whole.as_ref().and_then(Expr::as_constant) {
            Some(Datum::Int(value)) => {
                let fits = i32::try_from(value).is_ok();
                let data_type = if fits { DataType::Int4 } else { DataType::Int8 };
                Ok(Expr::constant(Datum::Int(value), data_type))
            }
            _ => self.constant(digits, &DataType::Numeric),
        }
    }

    fn parameter(&mut self, name: &str) -> Result<usize> {
        let digits = name.strip_prefix('$').filter(|rest| rest.bytes().all(|b| b.is_ascii_digit()));
        let Some(digits) = digits else {
            return Err(error!(SyntaxError, "syntax error").with_hint("Parameters are $1, $2, ..."));
        };
        let Ok(number @ 1..=MAX_PARAMETERS) = digits.parse() else {
            return Err(error!(UndefinedParameter, "there is no parameter {name}"));
        };
        if self.parameters.len() < number {
            self.parameters.resize(number, None);
        }
        Ok(number - 1)
    }

    /// A literal after the name of its type, as in `date '2024-01-31'`.
    pub(super) fn typed_string(
        &mut self,
        typed: &'a ast::TypedString,
        written: &'a ast::Expr,
    ) -> Result<Expr> {
        let ast::TypedString { data_type, value, uses_odbc_syntax } = typed;
        refuse(&[(*uses_odbc_syntax, "ODBC syntax")])?;
        let mut target = data_type::resolve(data_type)?;
        // Only here does a bare `char` not mean `char(1)`.
        if matches!(data_type, ast::DataType::Char(None) | ast::DataType::Character(None)) {
            target.1 = None;
        }
        let expr = string(&value.value)
            .ok_or_else(|| error!(SyntaxError, "syntax error").with_detail("Expected a string."))
            .and_then(|text| self.constant(text, &target.0))
            .map_err(|error| error.at(position(value.span)))?;
        self.cast(Operand { value: Value::Typed(expr), written }, target)
    }
}
