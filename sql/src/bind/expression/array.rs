//! `ARRAY[...]`, and comparisons with ANY or ALL of an array.

use freshet_expr::{Coercion, Expr, resolve_operator};
use freshet_types::{DataType, Result, error};
use sqlparser::ast;

use super::Site;
use crate::bind::Binder;
use crate::bind::coerce::{Operand, Value};

impl<'a> Binder<'a> {
    /// Under a cast each element is cast to `wanted` by itself, so they need have no common type.
    pub(super) fn array(
        &mut self,
        array: &'a ast::Array,
        wanted: Option<&DataType>,
        site: &Site,
    ) -> Result<Expr> {
        let is_bare = |element: &ast::Expr| matches!(element, ast::Expr::Array(a) if !a.named);
        if !array.elem.iter().all(is_bare) && array.elem.iter().any(is_bare) {
            return Err(error!(SyntaxError, "syntax error at or near \"[\""));
        }
        let mut operands = Vec::new();
        for written in &array.elem {
            let ast::Expr::Array(inner) = written else {
                operands.push(self.operand(written, site)?);
                continue;
            };
            let wanted = wanted.map(|wanted| wanted.element().unwrap_or(wanted));
            let inner = self.nested(|binder| binder.array(inner, wanted, site))?;
            operands.push(Operand { value: Value::Typed(inner), written });
        }
        let is_array = |found: &Option<DataType>| matches!(found, Some(DataType::Array(_)));
        let (element, elements) = match wanted {
            // As in PostgreSQL, `int[]` stands for any number of dimensions.
            Some(wanted)
                if wanted.element().is_none() && self.types_of(&operands).iter().any(is_array) =>
            {
                self.unify("ARRAY", operands)?
            }
            Some(wanted) => {
                let cast = operands.into_iter().map(|o| self.coerce(o, wanted, Coercion::Explicit));
                (wanted.clone(), cast.collect::<Result<_>>()?)
            }
            None if operands.is_empty() => {
                return Err(error!(IndeterminateDatatype, "cannot determine type of empty array")
                    .with_hint(
                        "Explicitly cast to the desired type, for example ARRAY[]::integer[].",
                    ));
            }
            None => self.unify("ARRAY", operands)?,
        };
        let array = Expr::array(elements, element);
        array.data_type().check_size().map(|()| array)
    }

    /// `left name ANY (array)`, or ALL. The operator is at `position`.
    pub(super) fn any_element(
        &mut self,
        operands: [Operand; 2],
        (name, position): (&str, Option<usize>),
        all: bool,
    ) -> Result<Expr> {
        let mut operands = operands;
        self.settle_rows(&mut operands)?;
        let [left, mut array] = operands;
        if self.type_of(&array).is_some_and(|found| found.vector_element().is_some()) {
            array = array.replaced(self.settle(array.clone())?.vector_as_array());
        }
        let (left_type, array_type) = (self.type_of(&left), self.type_of(&array));
        let element = match (&array_type, &left_type) {
            (None, _) => None,
            (Some(DataType::Array(element)), Some(DataType::Array(_))) => Some((**element).clone()),
            (Some(array @ DataType::Array(_)), _) => Some(array.innermost().clone()),
            _ => {
                let message = "op ANY/ALL (array) requires array on right side";
                return Err(error!(WrongObjectType, "{message}").at(position));
            }
        };
        let operator = resolve_operator(name, &[left_type, element]).map_err(|e| e.at(position))?;
        let array_type =
            array_type.unwrap_or_else(|| DataType::array(operator.argument_types[1].clone()));
        let left = self.typed(left, &operator.argument_types[0])?;
        let array = self.typed(array, &array_type)?;
        Expr::quantified(operator, left, array, all, self.zone()).map_err(|e| e.at(position))
    }
}
