//! Giving types to untyped literals and parameters, and converting between types.
//!
//! As in PostgreSQL, a string literal, a NULL or an undeclared parameter has no type until its
//! context asks for one. A parameter keeps the first type that is asked of it. The fields of
//! a row constructor wait for their types in the same way.

use freshet_expr::{Coercion, Expr, Overload, can_cast, common_type};
use freshet_expr::{resolve_function, resolve_operator};
use freshet_types::{Arena, DataType, Field, Result, error, text};
use sqlparser::ast;

use super::deferred::Deferred;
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
    /// `ROW(a, b)` or `(a, b)`.
    Row(Vec<Operand<'a>>),
}

impl<'a> Operand<'a> {
    /// Another value, which errors place where this one is.
    pub fn replaced(&self, expr: Expr) -> Operand<'a> {
        Operand { value: Value::Typed(expr), written: self.written }
    }

    pub fn is_row(&self) -> bool {
        matches!(self.value, Value::Row(_))
    }

    fn weight(&self) -> usize {
        match &self.value {
            Value::Typed(expr) => weight(expr),
            Value::String(text) => 1 + text.len() / size_of::<Expr>(),
            Value::Null | Value::Parameter(_) => 1,
            Value::Row(fields) => 1 + fields.iter().map(Operand::weight).sum::<usize>(),
        }
    }
}

/// The name of a field that has none of its own.
fn field_name(index: usize) -> String {
    format!("f{}", index + 1)
}

/// A struct of these values.
pub(super) fn structure(fields: Vec<(String, Expr)>) -> Result<Expr> {
    let row = Expr::row(fields);
    row.data_type().check_size().map(|()| row)
}

/// A struct of these values, with the field names of a row constructor.
pub(super) fn anonymous(values: Vec<Expr>) -> Result<Expr> {
    structure((0..).map(field_name).zip(values).collect())
}

impl<'a> Binder<'a> {
    pub(super) fn type_of(&self, operand: &Operand) -> Option<DataType> {
        match &operand.value {
            Value::Typed(expr) => Some(expr.data_type().clone()),
            Value::Parameter(index) => self.parameters[*index].clone(),
            Value::String(_) | Value::Null => None,
            Value::Row(fields) => {
                let field =
                    |(index, field)| Some(Field::new(field_name(index), self.type_of(field)?));
                fields.iter().enumerate().map(field).collect::<Option<_>>().map(DataType::structure)
            }
        }
    }

    pub(super) fn types_of(&self, operands: &[Operand]) -> Vec<Option<DataType>> {
        operands.iter().map(|operand| self.type_of(operand)).collect()
    }

    /// A copy of an operand that is written once but used several times.
    pub(super) fn copy(&mut self, operand: &Operand<'a>) -> Result<Operand<'a>> {
        self.count_copy(operand.weight())?;
        Ok(operand.clone())
    }

    /// Reads a constant from its text form.
    pub(super) fn constant(&self, text: &str, data_type: &DataType) -> Result<Expr> {
        if let DataType::Reg(reg) = data_type {
            return self.named_constant(*reg, text);
        }
        let arena = Arena::new();
        let value = text::parse(data_type, text, self.context.style, &arena)?;
        Ok(Expr::constant(value, data_type.clone()).looked_up())
    }

    /// The operand with its own type, or with `fallback` if it has none.
    pub(super) fn typed(&mut self, operand: Operand, fallback: &DataType) -> Result<Expr> {
        match operand.value {
            Value::Typed(expr) => Ok(expr),
            Value::Null => Ok(Expr::null(fallback.clone())),
            Value::String(text) => self
                .constant(text, fallback)
                .map_err(|error| error.at(self.locate.start(operand.written))),
            Value::Parameter(index) => {
                let data_type = self.parameters[index].get_or_insert_with(|| fallback.clone());
                Ok(Expr::parameter(index, data_type.clone()).looked_up())
            }
            Value::Row(fields) => match fallback.fields().filter(|all| all.len() == fields.len()) {
                Some(wanted) => {
                    let fields = fields.into_iter().zip(wanted).map(|(field, wanted)| {
                        Ok((wanted.name.clone(), self.typed(field, &wanted.data_type)?))
                    });
                    structure(fields.collect::<Result<_>>()?)
                }
                None => {
                    anonymous(fields.into_iter().map(|f| self.settle(f)).collect::<Result<_>>()?)
                }
            },
        }
    }

    /// Makes a struct of each row constructor, after the pattern of any struct beside it.
    pub(super) fn settle_rows(&mut self, operands: &mut [Operand]) -> Result<()> {
        if !operands.iter().any(Operand::is_row) {
            return Ok(());
        }
        let others = operands.iter().filter(|operand| !operand.is_row());
        let types = others.filter_map(|operand| self.type_of(operand));
        let pattern = types.map(|found| found.innermost().clone()).find(|t| t.fields().is_some());
        for operand in operands.iter_mut().filter(|operand| operand.is_row()) {
            let row = std::mem::replace(operand, Operand { value: Value::Null, ..*operand });
            let pattern = pattern.as_ref().unwrap_or(&DataType::Text);
            operand.value = Value::Typed(self.typed(row, pattern)?);
        }
        Ok(())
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

    /// Converts the arguments of a call to the types that its overload takes.
    pub(super) fn coerce_all(
        &mut self,
        operands: Vec<Operand>,
        targets: &[DataType],
    ) -> Result<Vec<Expr>> {
        let pairs = operands.into_iter().zip(targets);
        pairs.map(|(operand, target)| self.coerce(operand, target, Coercion::Implicit)).collect()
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
            _ => {
                let written = operand.written;
                let expr = self.coerce(operand, target, Coercion::Assignment)?;
                if self.deferred.holds(&expr, Deferred::is_set) {
                    let message = format!("argument of {construct} must not return a set");
                    return Err(
                        error!(DatatypeMismatch, "{message}").at(self.locate.start(written))
                    );
                }
                Ok(expr)
            }
        }
    }

    /// Converts the operands to the one type that suits them all.
    pub(super) fn unify(
        &mut self,
        construct: &str,
        mut operands: Vec<Operand>,
    ) -> Result<(DataType, Vec<Expr>)> {
        self.unify_rows(construct, &mut operands)?;
        self.settle_rows(&mut operands)?;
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

    /// Where all the operands are row constructors of one length, or NULL, unifies each field.
    fn unify_rows(&mut self, construct: &str, operands: &mut [Operand]) -> Result<()> {
        let mut rows = Vec::new();
        for operand in operands {
            match &mut operand.value {
                Value::Row(fields) => rows.push(fields),
                Value::Null => {}
                _ => return Ok(()),
            }
        }
        let width = rows.first().map_or(0, |row| row.len());
        if rows.iter().any(|row| row.len() != width) {
            return Ok(());
        }
        for index in 0..width {
            let fields = rows.iter_mut().map(|row| {
                let empty = Operand { value: Value::Null, ..row[index] };
                std::mem::replace(&mut row[index], empty)
            });
            let (_, exprs) = self.unify(construct, fields.collect())?;
            rows.iter_mut()
                .zip(exprs)
                .for_each(|(row, expr)| row[index].value = Value::Typed(expr));
        }
        Ok(())
    }

    pub(super) fn call_function(
        &mut self,
        name: &str,
        mut arguments: Vec<Operand>,
    ) -> Result<Expr> {
        self.settle_rows(&mut arguments)?;
        self.call(resolve_function(name, &self.types_of(&arguments))?, arguments)
    }

    pub(super) fn call_operator(&mut self, name: &str, mut operands: Vec<Operand>) -> Result<Expr> {
        self.unify_rows("ROW", &mut operands)?;
        self.settle_rows(&mut operands)?;
        self.call(resolve_operator(name, &self.types_of(&operands))?, operands)
    }

    fn call(&mut self, overload: Overload, operands: Vec<Operand>) -> Result<Expr> {
        let arguments = operands.into_iter().zip(&overload.argument_types);
        let arguments = arguments.map(|(operand, wanted)| self.typed(operand, wanted));
        let arguments = arguments.collect::<Result<_>>()?;
        let call = overload.call(arguments, self.zone())?;
        call.data_type().check_size().map(|()| call)
    }
}
