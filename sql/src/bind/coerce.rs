//! Giving types to untyped literals and parameters, and converting between types.
//!
//! As in PostgreSQL, a string literal, a NULL or an undeclared parameter has no type until its
//! context asks for one. A parameter keeps the first type that is asked of it.

use freshet_expr::{Coercion, Expr, Overload, can_cast, common_type};
use freshet_expr::{resolve_function, resolve_operator};
use freshet_types::{Arena, DataType, Result, error, text};
use sqlparser::ast;

use super::{Binder, weight};

/// A bound expression that may still lack a type.
#[derive(Clone)]
pub(super) struct Operand<'a> {
    pub value: Value<'a>,
    /// For the position of an error.
    pub written: &'a ast::Expr,
}

#[derive(Clone)]
pub(super) enum Value<'a> {
    Typed(Expr),
    String(&'a str),
    Null,
    Parameter(usize),
}

impl<'a> Operand<'a> {
    /// Another value, which errors place where this one is.
    pub fn replaced(&self, expr: Expr) -> Operand<'a> {
        Operand { value: Value::Typed(expr), written: self.written }
    }
}

impl<'a> Binder<'a> {
    pub(super) fn type_of(&self, operand: &Operand) -> Option<DataType> {
        match &operand.value {
            Value::Typed(expr) => Some(expr.data_type().clone()),
            Value::Parameter(index) => self.parameters[*index].clone(),
            Value::String(_) | Value::Null => None,
        }
    }

    pub(super) fn types_of(&self, operands: &[Operand]) -> Vec<Option<DataType>> {
        operands.iter().map(|operand| self.type_of(operand)).collect()
    }

    /// A copy of an operand that is written once but used several times.
    pub(super) fn copy(&mut self, operand: &Operand<'a>) -> Result<Operand<'a>> {
        self.count_copy(match &operand.value {
            Value::Typed(expr) => weight(expr),
            Value::String(text) => 1 + text.len() / size_of::<Expr>(),
            Value::Null | Value::Parameter(_) => 1,
        })?;
        Ok(operand.clone())
    }

    /// Reads a constant from its text form.
    pub(super) fn constant(&self, text: &str, data_type: &DataType) -> Result<Expr> {
        let arena = Arena::new();
        let value = text::parse(data_type, text, self.context.style, &arena)?;
        Ok(Expr::constant(value, data_type.clone()))
    }

    /// The operand with its own type, or with `fallback` if it has none.
    fn typed(&mut self, operand: Operand, fallback: &DataType) -> Result<Expr> {
        match operand.value {
            Value::Typed(expr) => Ok(expr),
            Value::Null => Ok(Expr::null(fallback.clone())),
            Value::String(text) => self
                .constant(text, fallback)
                .map_err(|error| error.at(self.locate.start(operand.written))),
            Value::Parameter(index) => {
                let data_type = self.parameters[index].get_or_insert_with(|| fallback.clone());
                Ok(Expr::parameter(index, data_type.clone()))
            }
        }
    }

    /// The operand where nothing asks for a type: an untyped one is text.
    pub(super) fn settle(&mut self, operand: Operand) -> Result<Expr> {
        self.typed(operand, &DataType::Text)
    }

    pub(super) fn coerce(
        &mut self,
        operand: Operand,
        target: &DataType,
        coercion: Coercion,
    ) -> Result<Expr> {
        self.typed(operand, target)?.cast(target, coercion, self.zone())
    }

    /// Converts the argument of a construct that takes one type, as WHERE takes boolean.
    pub(super) fn argument_of(
        &mut self,
        construct: &str,
        operand: Operand,
        target: &DataType,
    ) -> Result<Expr> {
        match self.type_of(&operand) {
            Some(found) if found != *target && !can_cast(&found, target, Coercion::Assignment) => {
                let message = format!("argument of {construct} must be type {target}");
                Err(error!(DatatypeMismatch, "{message}, not type {found}")
                    .at(self.locate.start(operand.written)))
            }
            _ => self.coerce(operand, target, Coercion::Assignment),
        }
    }

    /// Converts the operands to the one type that suits them all.
    pub(super) fn unify(
        &mut self,
        construct: &str,
        operands: Vec<Operand>,
    ) -> Result<(DataType, Vec<Expr>)> {
        let types = self.types_of(&operands);
        let common = common_type(construct, &types).map_err(|error| {
            let ends: Vec<usize> = (0..types.len()).collect();
            let culprit =
                ends.partition_point(|&end| common_type(construct, &types[..=end]).is_ok());
            error.at(operands.get(culprit).and_then(|operand| self.locate.start(operand.written)))
        })?;
        let exprs = operands.into_iter().map(|o| self.coerce(o, &common, Coercion::Implicit));
        let exprs = exprs.collect::<Result<_>>()?;
        Ok((common, exprs))
    }

    pub(super) fn call_function(&mut self, name: &str, arguments: Vec<Operand>) -> Result<Expr> {
        self.call(resolve_function(name, &self.types_of(&arguments))?, arguments)
    }

    pub(super) fn call_operator(&mut self, name: &str, operands: Vec<Operand>) -> Result<Expr> {
        self.call(resolve_operator(name, &self.types_of(&operands))?, operands)
    }

    fn call(&mut self, overload: Overload, operands: Vec<Operand>) -> Result<Expr> {
        let arguments = operands.into_iter().zip(&overload.argument_types);
        let arguments = arguments.map(|(operand, wanted)| self.typed(operand, wanted));
        let arguments = arguments.collect::<Result<_>>()?;
        overload.call(arguments, self.zone())
    }
}
