//! Row constructors, and the comparison of two of them.
//!
//! Constructors compare field by field in three-valued logic. Struct values do not: there a NULL
//! field equals another, as it does when they are sorted.

use freshet_expr::{Expr, Test};
use freshet_types::{Result, error};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::{Site, is_keyword};
use crate::bind::coerce::{Operand, Value};
use crate::bind::query::check_width;
use crate::bind::{Binder, name};

/// One item in a row constructor.
pub(super) enum Item<'a> {
    Value(&'a ast::Expr),
    /// `table.*` in the constructor `row`.
    Star {
        table: &'a ast::ObjectName,
        row: &'a ast::Expr,
    },
}

/// The items of `ROW(...)` or `(a, b)`; `None` for any other expression.
pub(super) fn constructor(written: &ast::Expr) -> Option<Vec<Item<'_>>> {
    match written {
        ast::Expr::Tuple(fields) if !fields.is_empty() => {
            Some(fields.iter().map(Item::Value).collect())
        }
        ast::Expr::Function(ast::Function {
            name,
            args: FunctionArguments::List(list),
            filter: None,
            over: None,
            ..
        }) if matches!(&name.0[..], [only] if only.as_ident().is_some_and(|n| is_keyword(n, "row")))
            && list.clauses.is_empty()
            && list.duplicate_treatment.is_none() =>
        {
            let items = list.args.iter().map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(Item::Value(value)),
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => {
                    Some(Item::Star { table, row: written })
                }
                _ => None,
            });
            items.collect()
        }
        _ => None,
    }
}

impl<'a> Binder<'a> {
    pub(super) fn row(&mut self, items: &[Item<'a>], site: &Site) -> Result<Value<'a>> {
        let mut fields = Vec::new();
        for item in items {
            let (written, expanded) = match *item {
                Item::Value(written) => (written, self.expand(written, site)?),
                Item::Star { table, row } => {
                    let table = name::path(table)?;
                    (row, Some(self.star(&table, table[0].position, site)?))
                }
            };
            match expanded {
                Some(columns) => fields.extend(
                    columns
                        .into_iter()
                        .map(|(_, expr)| Operand { value: Value::Typed(expr), written }),
                ),
                None => fields.push(self.operand(written, site)?),
            }
            check_width(fields.len())?;
        }
        Ok(Value::Row(fields))
    }

    /// Applies a binary operator, which may compare two row constructors.
    pub(super) fn compare(
        &mut self,
        name: &str,
        left: Operand<'a>,
        right: Operand<'a>,
    ) -> Result<Expr> {
        let (left, right) = match (left, right) {
            (Operand { value: Value::Row(left), .. }, Operand { value: Value::Row(right), .. }) => {
                (left, right)
            }
            (left, right) => return self.call_operator(name, vec![left, right]),
        };
        if left.len() != right.len() {
            return Err(error!(SyntaxError, "unequal number of entries in row expressions"));
        }
        let pairs = left.into_iter().zip(right).map(|(left, right)| vec![left, right]);
        if matches!(name, "<" | "<=" | ">" | ">=") {
            return self.order_rows(name, pairs.collect());
        }
        let tests = pairs.map(|pair| self.call_operator(name, pair)).collect::<Result<Vec<_>>>()?;
        match name {
            "=" | "IS NOT DISTINCT FROM" => Ok(Expr::and(tests)),
            "<>" | "IS DISTINCT FROM" => Ok(Expr::or(tests)),
            _ => {
                let message = "could not determine interpretation of row comparison operator";
                Err(error!(FeatureNotSupported, "{message} {name}"))
            }
        }
    }

    /// The first pair that is not equal decides.
    fn order_rows(&mut self, name: &str, mut pairs: Vec<Vec<Operand<'a>>>) -> Result<Expr> {
        let Some(last) = pairs.pop() else {
            return Err(error!(FeatureNotSupported, "cannot compare rows of zero length"));
        };
        let mut test = |name: &str, pair: &[Operand<'a>]| {
            let operands = vec![self.copy(&pair[0])?, self.copy(&pair[1])?];
            self.call_operator(name, operands)
        };
        let mut branches = Vec::new();
        for pair in &pairs {
            let decides = test(name, pair)?;
            branches.push((test("=", pair)?.test(Test::IsNotTrue), decides));
        }
        let otherwise = test(name, &last)?;
        let Some(first) = pairs.first() else { return Ok(otherwise) };
        // This follows from the rest, and lets a scan start or stop at the right key.
        let bound = test(if name.starts_with('<') { "<=" } else { ">=" }, first)?;
        Ok(Expr::and([bound, Expr::Case { branches, otherwise: otherwise.into() }]))
    }

    /// `(start, end) OVERLAPS (start, end)`.
    pub(super) fn overlaps(&mut self, sides: [&'a ast::Expr; 2], site: &Site) -> Result<Expr> {
        let mut operands = Vec::new();
        for (written, side) in sides.into_iter().zip(["left", "right"]) {
            match self.operand(written, site)?.value {
                Value::Row(period) if period.len() == 2 => operands.extend(period),
                _ => {
                    let message = format!("wrong number of parameters on {side} side of OVERLAPS");
                    return Err(
                        error!(SyntaxError, "{message} expression").at(self.locate.start(written))
                    );
                }
            }
        }
        self.call_function("overlaps", operands)
    }
}
