//! Scalar expressions: the walk over them, casts and CASE.

mod array;
mod column;
mod interval;
mod literal;
mod operator;
mod row;
mod site;
mod subquery;

use freshet_expr::{Expr, Test};
use freshet_types::{DataType, Datum, Error, Result, error};
use sqlparser::ast::{self, CastKind};

pub(super) use self::literal::signed_number;
pub(super) use self::site::{AGGREGATE_ARGUMENTS, FROM_FUNCTIONS, Site, WINDOW_ARGUMENTS};
use super::coerce::{Operand, Value};
use super::deferred::Deferred;
use super::{Binder, data_type, name, refuse};
use crate::parse::position;

/// Whether an expression is the keyword DEFAULT, which sqlparser takes for a name.
pub(super) fn is_default(written: &ast::Expr) -> bool {
    matches!(written, ast::Expr::Identifier(name) if is_keyword(name, "default"))
}

/// Whether a name is this unquoted word.
pub(super) fn is_keyword(name: &ast::Ident, word: &str) -> bool {
    name.quote_style.is_none() && name.value.eq_ignore_ascii_case(word)
}

/// What follows the keyword `word`, if the expression starts with it.
pub(super) fn after_keyword<'e>(written: &'e ast::Expr, word: &str) -> Option<&'e ast::Expr> {
    match written {
        ast::Expr::Prefixed { prefix, value } if is_keyword(prefix, word) => Some(value),
        _ => None,
    }
}

/// Whether the type of a cast is the words AT LOCAL, which are parsed as one.
pub(super) fn is_at_local(target: &ast::DataType) -> bool {
    matches!(target, ast::DataType::Custom(name, _)
        if name.0[0].as_ident().is_some_and(|name| is_keyword(name, "at local")))
}

/// An expression without the parentheses around it.
pub(super) fn unnested(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// `value` where `condition` is true, and NULL elsewhere.
pub(super) fn only_if(condition: Expr, value: Expr) -> Expr {
    let otherwise = Expr::null(value.data_type().clone()).into();
    Expr::Case { branches: vec![(condition, value)], otherwise }
}

pub(super) fn text(value: &str) -> Expr {
    Expr::constant(Datum::text(value), DataType::Text)
}

pub(super) fn integer(value: i64) -> Expr {
    Expr::constant(Datum::Int(value), DataType::Int4)
}

fn negated_if(is_negated: bool, expr: Expr) -> Expr {
    if is_negated { expr.negate() } else { expr }
}

impl<'a> Binder<'a> {
    /// Binds an expression. An error with no position of its own gets the expression's.
    pub fn operand(&mut self, written: &'a ast::Expr, site: &Site) -> Result<Operand<'a>> {
        match self.nested(|binder| binder.value(written, site)) {
            Ok(value) => Ok(Operand { value, written }),
            Err(error) if error.position.is_some() => Err(error),
            Err(error) => Err(error.at(self.locate.start(written))),
        }
    }

    pub fn operands(
        &mut self,
        written: impl IntoIterator<Item = &'a ast::Expr>,
        site: &Site,
    ) -> Result<Vec<Operand<'a>>> {
        let mut operands = Vec::new();
        for written in written {
            operands.push(self.operand(written, site)?);
        }
        Ok(operands)
    }

    /// Binds an expression where any type will do.
    pub fn expression(&mut self, written: &'a ast::Expr, site: &Site) -> Result<Expr> {
        let operand = self.operand(written, site)?;
        self.settle(operand)
    }

    /// Binds the boolean argument of `construct`.
    pub fn condition(
        &mut self,
        written: &'a ast::Expr,
        site: &Site,
        construct: &str,
    ) -> Result<Expr> {
        let operand = self.operand(written, site)?;
        self.argument_of(construct, operand, &DataType::Bool)
    }

    fn value(&mut self, written: &'a ast::Expr, site: &Site) -> Result<Value<'a>> {
        if let Some(fields) = row::constructor(written) {
            return self.row(&fields, site);
        }
        match written {
            ast::Expr::Value(value) => self.literal(&value.value),
            ast::Expr::Nested(inner) => Ok(self.operand(inner, site)?.value),
            ast::Expr::Collate { expr, collation } => {
                let operand = self.operand(expr, site)?;
                let keyword =
                    name::start(&name::path(collation)?).and_then(|name| self.locate.before(name));
                check_collation(collation, &self.type_of(&operand).unwrap_or(DataType::Text))
                    .map_err(|error| error.at(keyword))?;
                Ok(operand.value)
            }
            _ => {
                let expr = self.typed_value(written, site)?;
                self.check_environment(&expr).map(|()| Value::Typed(expr))
            }
        }
    }

    fn typed_value(&mut self, written: &'a ast::Expr, site: &Site) -> Result<Expr> {
        use ast::Expr as Ast;
        match written {
            _ if is_default(written) => {
                Err(error!(SyntaxError, "DEFAULT is not allowed in this context"))
            }
            Ast::Identifier(name) => self.column(&[name], site),
            Ast::CompoundIdentifier(names) => self.column(&Vec::from_iter(names), site),
            Ast::QualifiedWildcard(table, _) => self.whole_row(&name::path(table)?, site),
            Ast::CompoundFieldAccess { root, access_chain } => {
                self.access(root, access_chain, site)
            }
            Ast::TypedString(typed) => self.typed_string(typed, written),
            Ast::Interval(interval) => self.interval(interval),
            Ast::Array(array) if array.named => self.array(array, None, site),
            Ast::Cast { expr, data_type, .. } if is_at_local(data_type) => {
                let operand = self.operand(expr, site)?;
                self.call_function("timezone", vec![operand])
            }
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
            Ast::AtTimeZone { timestamp, time_zone } => {
                let mut operands = self.operands([&**timestamp, time_zone], site)?;
                operands.reverse();
                self.call_function("timezone", operands)
            }
            Ast::Function(function) => self.function(function, site),
            Ast::Subquery(query) => self.scalar_subquery(query, site),
            Ast::Exists { subquery, negated } => {
                Ok(negated_if(*negated, self.exists(subquery, site)?))
            }
            _ => self.predicate(written, site),
        }
    }

    fn predicate(&mut self, written: &'a ast::Expr, site: &Site) -> Result<Expr> {
        use ast::Expr as Ast;
        match written {
            Ast::IsNull(expr) => Ok(self.expression(expr, site)?.test(Test::IsNull)),
            Ast::IsNotNull(expr) => Ok(self.expression(expr, site)?.test(Test::IsNotNull)),
            Ast::IsTrue(expr) => self.truth(expr, Test::IsTrue, "IS TRUE", site),
            Ast::IsNotTrue(expr) => self.truth(expr, Test::IsNotTrue, "IS NOT TRUE", site),
            Ast::IsFalse(expr) => self.truth(expr, Test::IsFalse, "IS FALSE", site),
            Ast::IsNotFalse(expr) => self.truth(expr, Test::IsNotFalse, "IS NOT FALSE", site),
            Ast::IsUnknown(expr) => self.truth(expr, Test::IsUnknown, "IS UNKNOWN", site),
            Ast::IsNotUnknown(expr) => self.truth(expr, Test::IsNotUnknown, "IS NOT UNKNOWN", site),
            Ast::IsDistinctFrom(a, b) => self.infix(a, ("IS DISTINCT FROM", 3), b, site),
            Ast::IsNotDistinctFrom(a, b) => self.infix(a, ("IS NOT DISTINCT FROM", 4), b, site),
            Ast::IsJson { expr, kind, unique_keys, negated } => {
                let input = self.operand(expr, site)?;
                let kind = kind.map_or("value".to_owned(), |kind| kind.to_string().to_lowercase());
                let is_unique = *unique_keys == Some(ast::JsonKeyUniqueness::WithUniqueKeys);
                let options = [text(&kind), Expr::boolean(is_unique)].map(|e| input.replaced(e));
                let operands = [input].into_iter().chain(options).collect();
                Ok(negated_if(*negated, self.call_function("is_json", operands)?))
            }
            Ast::IsNormalized { expr, form, negated } => {
                let input = self.operand(expr, site)?;
                let form = form.map(|form| input.replaced(text(&form.to_string())));
                let operands = [input].into_iter().chain(form).collect();
                Ok(negated_if(*negated, self.call_function("is_normalized", operands)?))
            }
            Ast::In { expr, target: ast::InTarget::List(list), negated, global: false } => {
                self.in_list(expr, list, *negated, site)
            }
            Ast::In { expr, target: ast::InTarget::Subquery(query), negated, global: false } => {
                let subject = self.operand(expr, site)?;
                let operator = self.locate.operator_before_query(query, 1 + usize::from(*negated));
                let found = self.any_row(subject, ("=", operator), query, false, site)?;
                Ok(negated_if(*negated, found))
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
            Ast::SimilarTo { negated, expr, pattern, escape_char } => {
                self.like(expr, (*negated, "~"), pattern, escape_char.as_deref(), site)
            }
            _ => Err(misplaced(written)),
        }
    }

    fn written_cast(
        &mut self,
        cast: &ast::Expr,
        input: &'a ast::Expr,
        target: &ast::DataType,
        site: &Site,
    ) -> Result<Expr> {
        let locate = self.locate;
        if let ast::DataType::Interval { fields: Some(fields), precision } = target {
            let operand = self.operand(input, site)?;
            return self.interval_cast(operand, *fields, *precision);
        }
        let target =
            data_type::resolve(target).map_err(|error| error.at(locate.cast_type(cast)))?;
        let operand = match (unnested(input), target.0.element()) {
            (ast::Expr::Array(array), Some(element)) if array.named => {
                let array = self.array(array, Some(element), site)?;
                Operand { value: Value::Typed(array), written: input }
            }
            _ => self.operand(input, site)?,
        };
        let target = (deepened(target.0, &operand), target.1);
        self.cast(operand, target).map_err(|error| error.at(locate.cast(cast)))
    }

    fn truth(&mut self, input: &'a ast::Expr, test: Test, name: &str, site: &Site) -> Result<Expr> {
        Ok(self.condition(input, site, name)?.test(test))
    }

    fn case(
        &mut self,
        subject: Option<&'a ast::Expr>,
        branches: &'a [ast::CaseWhen],
        otherwise: Option<&'a ast::Expr>,
        site: &Site,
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
        self.conditional("CASE", Expr::Case { branches, otherwise: Box::new(otherwise) })
    }

    /// Refuses a set-returning call in a construct that may not evaluate it.
    pub fn conditional(&self, construct: &str, expr: Expr) -> Result<Expr> {
        if self.deferred.holds(&expr, Deferred::is_set) {
            let message = format!("set-returning functions are not allowed in {construct}");
            return Err(error!(FeatureNotSupported, "{message}")
                .with_hint(site::MOVE_TO_FROM)
                .at(self.deferred.last_set));
        }
        Ok(expr)
    }
}

/// As in PostgreSQL, `int[]` in a cast stands for as many dimensions as the operand has.
fn deepened(mut target: DataType, operand: &Operand) -> DataType {
    let found = match &operand.value {
        Value::Typed(expr) => expr.data_type().dimensions(),
        Value::String(text) => {
            let start = text.bytes().take_while(|byte| *byte == b'{' || byte.is_ascii_whitespace());
            start.filter(|byte| *byte == b'{').count()
        }
        _ => 0,
    };
    while (1..found).contains(&target.dimensions()) && target.check_size().is_ok() {
        target = DataType::array(target);
    }
    target
}

/// Strings compare bytewise, so only the names of that order are accepted.
pub(super) fn check_collation(collation: &ast::ObjectName, data_type: &DataType) -> Result<()> {
    use DataType::{Char, Name, NodeTree, Text, Varchar};
    if !matches!(data_type.innermost(), Text | Varchar | Char | Name | NodeTree) {
        return Err(error!(DatatypeMismatch, "collations are not supported by type {data_type}"));
    }
    let path = name::path(collation)?;
    match name::split(&path)? {
        (None | Some("pg_catalog"), "default" | "C" | "POSIX" | "ucs_basic") => Ok(()),
        (_, name) => Err(Error::unsupported(format!("collation \"{name}\""))
            .with_hint("Strings compare bytewise, as in the collation \"C\".")),
    }
}

/// The error for what sqlparser takes for an expression and PostgreSQL does not.
fn misplaced(written: &ast::Expr) -> Error {
    use ast::Expr as Ast;
    let near = |text: &str| error!(SyntaxError, "syntax error at or near \"{text}\"");
    match written {
        Ast::Prefixed { prefix, .. } => near(&prefix.value).at(position(prefix.span)),
        Ast::Array(_) => near("[").with_hint("Write ARRAY[...]."),
        Ast::Tuple(_) => near(")"),
        Ast::Wildcard(token) => near("*").at(position(token.0.span)),
        Ast::AnyOp { .. } | Ast::AllOp { .. } | Ast::Like { .. } | Ast::ILike { .. } => {
            error!(SyntaxError, "ANY and ALL need a comparison, and an operand in parentheses")
        }
        _ => Error::unsupported("this kind of expression"),
    }
}
