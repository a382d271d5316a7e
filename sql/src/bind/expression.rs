//! Scalar expressions: the walk over them, column references, casts and CASE.

use freshet_expr::{Expr, Test};
use freshet_types::{DataType, Error, Result, error};
use sqlparser::ast::{self, CastKind};

use super::aggregate::Grouping;
use super::coerce::{Operand, Value};
use super::scope::Scope;
use super::{Binder, data_type, name, refuse, weight};
use crate::parse::syntax::Name;

/// Where an expression stands, which decides what it may refer to and contain.
pub(super) struct Site<'s> {
    pub scope: &'s Scope,
    /// The clause, as errors name it.
    pub clause: &'static str,
    /// Collects aggregate calls, where they are allowed.
    pub grouping: Option<&'s mut Grouping>,
}

impl<'s> Site<'s> {
    pub fn new(scope: &'s Scope, clause: &'static str) -> Site<'s> {
        Site { scope, clause, grouping: None }
    }

    pub fn with_aggregates(scope: &'s Scope, grouping: &'s mut Grouping) -> Site<'s> {
        Site { scope, clause: "SELECT", grouping: Some(grouping) }
    }
}

/// Whether an expression is the keyword DEFAULT, which sqlparser takes for a name.
pub(super) fn is_default(written: &ast::Expr) -> bool {
    matches!(written, ast::Expr::Identifier(name)
        if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("default"))
}

impl<'a> Binder<'a> {
    /// Binds an expression. An error with no position of its own gets the expression's.
    pub(super) fn operand(
        &mut self,
        written: &'a ast::Expr,
        site: &mut Site,
    ) -> Result<Operand<'a>> {
        match self.nested(|binder| binder.value(written, site)) {
            Ok(value) => Ok(Operand { value, written }),
            Err(error) if error.position.is_some() => Err(error),
            Err(error) => Err(error.at(self.locate.start(written))),
        }
    }

    pub(super) fn operands(
        &mut self,
        written: impl IntoIterator<Item = &'a ast::Expr>,
        site: &mut Site,
    ) -> Result<Vec<Operand<'a>>> {
        let mut operands = Vec::new();
        for written in written {
            operands.push(self.operand(written, site)?);
        }
        Ok(operands)
    }

    /// Binds an expression where any type will do.
    pub(super) fn expression(&mut self, written: &'a ast::Expr, site: &mut Site) -> Result<Expr> {
        let operand = self.operand(written, site)?;
        self.settle(operand)
    }

    /// Binds the boolean argument of `construct`.
    pub(super) fn condition(
        &mut self,
        written: &'a ast::Expr,
        site: &mut Site,
        construct: &str,
    ) -> Result<Expr> {
        let operand = self.operand(written, site)?;
        self.argument_of(construct, operand, &DataType::Bool)
    }

    fn value(&mut self, written: &'a ast::Expr, site: &mut Site) -> Result<Value<'a>> {
        match written {
            ast::Expr::Value(value) => self.literal(&value.value),
            ast::Expr::Nested(inner) => Ok(self.operand(inner, site)?.value),
            ast::Expr::Collate { expr, collation } => {
                check_collation(collation)?;
                Ok(self.operand(expr, site)?.value)
            }
            _ => self.typed_value(written, site).map(Value::Typed),
        }
    }

    fn typed_value(&mut self, written: &'a ast::Expr, site: &mut Site) -> Result<Expr> {
        use ast::Expr as Ast;
        match written {
            _ if is_default(written) => {
                Err(error!(SyntaxError, "DEFAULT is not allowed in this context"))
            }
            Ast::Identifier(name) => self.column(std::slice::from_ref(name), site),
            Ast::CompoundIdentifier(names) => self.column(names, site),
            Ast::TypedString(typed) => self.typed_string(typed, written),
            Ast::Interval(interval) => self.interval(interval),
            Ast::Cast { kind, expr, data_type, format } => {
                let is_lenient = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                refuse(&[(is_lenient, "TRY_CAST"), (format.is_some(), "CAST ... FORMAT")])?;
                self.written_cast(written, expr, data_type, site)
            }
            Ast::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), site)
            }
            Ast::UnaryOp { op, expr } => self.unary(written, op, expr, site),
            Ast::BinaryOp { left, op, right } => self.binary(left, op, right, site),
            Ast::IsNull(expr) => Ok(self.expression(expr, site)?.test(Test::IsNull)),
            Ast::IsNotNull(expr) => Ok(self.expression(expr, site)?.test(Test::IsNotNull)),
            Ast::IsTrue(expr) => self.truth(expr, Test::IsTrue, "IS TRUE", site),
            Ast::IsNotTrue(expr) => self.truth(expr, Test::IsNotTrue, "IS NOT TRUE", site),
            Ast::IsFalse(expr) => self.truth(expr, Test::IsFalse, "IS FALSE", site),
            Ast::IsNotFalse(expr) => self.truth(expr, Test::IsNotFalse, "IS NOT FALSE", site),
            Ast::IsUnknown(expr) => self.truth(expr, Test::IsUnknown, "IS UNKNOWN", site),
            Ast::IsNotUnknown(expr) => self.truth(expr, Test::IsNotUnknown, "IS NOT UNKNOWN", site),
            Ast::IsDistinctFrom(a, b) => self.infix(a, "IS DISTINCT FROM", b, site),
            Ast::IsNotDistinctFrom(a, b) => self.infix(a, "IS NOT DISTINCT FROM", b, site),
            Ast::In { expr, target: ast::InTarget::List(list), negated, global: false } => {
                self.in_list(expr, list, *negated, site)
            }
            Ast::Between { expr, negated, low, high } => {
                self.between(expr, [low, high], *negated, site)
            }
            Ast::Like { negated, any: false, expr, pattern, escape_char } => {
                self.like(expr, (*negated, "~~"), pattern, escape_char.as_deref(), site)
            }
            Ast::ILike { negated, any: false, expr, pattern, escape_char } => {
                self.like(expr, (*negated, "~~*"), pattern, escape_char.as_deref(), site)
            }
            Ast::Function(function) => self.function(function, site),
            _ => self.special_form(written, site),
        }
    }

    fn column(&mut self, written: &[ast::Ident], site: &mut Site) -> Result<Expr> {
        let path: Vec<Name> = written.iter().map(Name::from).collect();
        let Some((name, qualifier)) = path.split_last() else {
            return Err(error!(SyntaxError, "syntax error"));
        };
        if let Some(column) = site.scope.find(qualifier, name)? {
            if let Some(grouping) = &mut site.grouping {
                grouping.mention(&column.expr, path[0].position);
            }
            self.count_copy(weight(&column.expr) - 1)?;
            return Ok(column.expr.clone());
        }
        let is_keyword = qualifier.is_empty()
            && written[0].quote_style.is_none()
            && matches!(name.text.as_str(), "user" | "current_role" | "current_schema");
        let value = if is_keyword { self.session_value(&name.text)? } else { None };
        value.ok_or_else(|| site.scope.undefined(qualifier, name))
    }

    fn written_cast(
        &mut self,
        cast: &ast::Expr,
        input: &'a ast::Expr,
        target: &ast::DataType,
        site: &mut Site,
    ) -> Result<Expr> {
        let locate = self.locate;
        let target =
            data_type::resolve(target).map_err(|error| error.at(locate.cast_type(cast)))?;
        let operand = self.operand(input, site)?;
        self.cast(operand, target).map_err(|error| error.at(locate.cast(cast)))
    }

    fn truth(
        &mut self,
        input: &'a ast::Expr,
        test: Test,
        name: &str,
        site: &mut Site,
    ) -> Result<Expr> {
        Ok(self.condition(input, site, name)?.test(test))
    }

    fn case(
        &mut self,
        subject: Option<&'a ast::Expr>,
        branches: &'a [ast::CaseWhen],
        otherwise: Option<&'a ast::Expr>,
        site: &mut Site,
    ) -> Result<Expr> {
        let subject = match subject {
            Some(written) => {
                Some(Operand { value: Value::Typed(self.expression(written, site)?), written })
            }
            None => None,
        };
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for ast::CaseWhen { condition, result } in branches {
            conditions.push(match &subject {
                None => self.condition(condition, site, "CASE/WHEN")?,
                Some(subject) => {
                    let operands = vec![self.copy(subject)?, self.operand(condition, site)?];
                    self.call_operator("=", operands)
                        .map_err(|error| error.at(self.locate.operator_before(condition, 1)))?
                }
            });
            results.push(self.operand(result, site)?);
        }
        // PostgreSQL gives ELSE the first say in the type.
        results.splice(..0, self.operands(otherwise, site)?);
        let (data_type, mut results) = self.unify("CASE", results)?;
        let otherwise = if otherwise.is_some() { results.remove(0) } else { Expr::null(data_type) };
        let branches = conditions.into_iter().zip(results).collect();
        Ok(Expr::Case { branches, otherwise: Box::new(otherwise) })
    }
}

/// Strings compare bytewise, so only the names of that order are accepted.
fn check_collation(collation: &ast::ObjectName) -> Result<()> {
    let path = name::path(collation)?;
    match name::split(&path)? {
        (None | Some("pg_catalog"), "default" | "C" | "POSIX") => Ok(()),
        (_, name) => {
            Err(Error::unsupported(format!("collation \"{name}\"")).at(name::start(&path)))
        }
    }
}

/// Refuses, by name, a kind of expression that is not implemented.
pub(super) fn unsupported(written: &ast::Expr) -> Error {
    use ast::Expr as Ast;
    Error::unsupported(match written {
        Ast::Subquery(_) => "a subquery in an expression",
        Ast::Exists { .. } => "EXISTS",
        Ast::In { .. } => "IN with a subquery",
        Ast::AnyOp { .. } | Ast::Like { .. } | Ast::ILike { .. } => "ANY",
        Ast::AllOp { .. } => "ALL",
        Ast::SimilarTo { .. } => "SIMILAR TO",
        Ast::IsJson { .. } => "IS JSON",
        Ast::IsNormalized { .. } => "IS NORMALIZED",
        Ast::Overlay { .. } => "OVERLAY",
        Ast::Convert { .. } => "CONVERT",
        Ast::Ceil { .. } | Ast::Floor { .. } => "CEIL or FLOOR with a unit or scale",
        Ast::GroupingSets(_) => "GROUPING SETS",
        Ast::Cube(_) => "CUBE",
        Ast::Rollup(_) => "ROLLUP",
        Ast::Array(_) => "ARRAY",
        Ast::Tuple(_) | Ast::Struct { .. } => "a row constructor",
        Ast::CompoundFieldAccess { .. } | Ast::JsonAccess { .. } => {
            "a subscript or field selection"
        }
        Ast::Wildcard(_) | Ast::QualifiedWildcard(..) => "* in an expression",
        _ => "this kind of expression",
    })
}
