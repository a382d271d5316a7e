//! The expressions that build arrays and structs, and take them apart.

use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Datum, Field, Result, error};

use crate::expr::integer;
use crate::{Coercion, Expr};

impl Expr {
    /// `ARRAY[...]` of elements that already have `element_type`.
    pub fn array(elements: Vec<Expr>, element_type: DataType) -> Expr {
        let data_type = DataType::array(element_type);
        if elements.is_empty() {
            return Expr::constant(Datum::Array(&[]), data_type);
        }
        Expr::internal("ARRAY", elements, data_type)
    }

    /// `ROW(...)`: a struct with these fields.
    pub fn row(fields: Vec<(String, Expr)>) -> Expr {
        let (fields, values): (Vec<Field>, Vec<Expr>) = fields
            .into_iter()
            .map(|(name, value)| (Field::new(name, value.data_type().clone()), value))
            .unzip();
        if values.is_empty() {
            return Expr::constant(Datum::Struct(&[]), DataType::structure(fields));
        }
        Expr::internal("ROW", values, DataType::structure(fields))
    }

    /// The field at `index`, from 0, of a struct that has one there.
    pub fn field(self, index: usize) -> Expr {
        let fields = self.data_type().fields().expect("only a struct is asked for a field");
        let data_type = fields[index].data_type.clone();
        Expr::internal("field", vec![self, integer(index as i64)], data_type)
    }

    /// `self[index]`, of an array or a jsonb. Out of range it is NULL.
    pub fn subscript(self, index: Expr) -> Result<Expr> {
        match self.data_type() {
            DataType::Array(element) => {
                let element = DataType::clone(element);
                Ok(Expr::internal("subscript", vec![self, position(index)?], element))
            }
            DataType::Int2Vector | DataType::OidVector => {
                self.vector_as_array().subscript(from_zero(index)?)
            }
            DataType::Jsonb => {
                use DataType::{Char, Int2, Int4, Text, Varchar};
                let given = index.data_type();
                if !matches!(given, Int2 | Int4 | Text | Varchar | Char) {
                    return Err(error!(
                        DatatypeMismatch,
                        "subscript type {given} is not supported"
                    )
                    .with_hint("jsonb subscript must be coercible to either integer or text."));
                }
                // As a step of a path, a number can name a member and a string an element.
                let step = index.cast(&Text, Coercion::Explicit, &TimeZone::UTC)?;
                Expr::operator("#>", vec![self, Expr::array(vec![step], Text)], &TimeZone::UTC)
            }
            other => Err(no_subscripts(other)),
        }
    }

    /// `self[from:to]`, with a pair for each dimension of an array that is to be cut.
    /// Both ends are included, and either may be left out.
    pub fn slice(self, bounds: Vec<[Option<Expr>; 2]>) -> Result<Expr> {
        let data_type = match self.data_type() {
            array @ DataType::Array(_) => array.clone(),
            DataType::Int2Vector | DataType::OidVector => {
                let shift = |bound: Option<Expr>| bound.map(from_zero).transpose();
                let bounds = bounds.into_iter().map(|[from, to]| Ok([shift(from)?, shift(to)?]));
                return self.vector_as_array().slice(bounds.collect::<Result<_>>()?);
            }
            DataType::Jsonb => {
                return Err(error!(DatatypeMismatch, "jsonb subscript does not support slices"));
            }
            other => return Err(no_subscripts(other)),
        };
        let mut arguments = vec![self];
        for [from, to] in bounds {
            arguments.push(from.map_or(Ok(integer(1)), position)?);
            arguments.push(to.map_or(Ok(integer(i32::MAX.into())), position)?);
        }
        Ok(Expr::internal("slice", arguments, data_type))
    }

    /// A vector as the array of its elements, which starts at 1. Any other value stays as it is.
    pub fn vector_as_array(self) -> Expr {
        let Some(element) = self.data_type().vector_element() else { return self };
        self.cast(&DataType::array(element.clone()), Coercion::Implicit, &TimeZone::UTC)
            .expect("a vector converts to an array")
    }
}

/// The position in an array of what a vector has at `index`.
fn from_zero(index: Expr) -> Result<Expr> {
    Expr::operator("+", vec![position(index)?, integer(1)], &TimeZone::UTC)
}

fn position(index: Expr) -> Result<Expr> {
    index
        .cast(&DataType::Int4, Coercion::Assignment, &TimeZone::UTC)
        .map_err(|_| error!(DatatypeMismatch, "array subscript must have type integer"))
}

fn no_subscripts(data_type: &DataType) -> freshet_types::Error {
    error!(
        DatatypeMismatch,
        "cannot subscript type {data_type} because it does not support subscripting"
    )
}
