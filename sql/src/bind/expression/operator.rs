//! Operators, and the predicates that are shorthand for them: IN, BETWEEN and LIKE.

use freshet_expr::{Coercion, Expr, common_type};
use freshet_types::{DataType, Error, Result};
use sqlparser::ast::{self, BinaryOperator, UnaryOperator};

use super::subquery::check_columns;
use super::{Site, after_keyword, signed_number, unnested};
use crate::bind::Binder;
use crate::bind::coerce::{Operand, Value};

impl<'a> Binder<'a> {
    pub(super) fn unary(
        &mut self,
        written: &ast::Expr,
        operator: &UnaryOperator,
        input: &'a ast::Expr,
        site: &Site,
    ) -> Result<Expr> {
        if let Some(number) = signed_number(written) {
            return self.number(&number);
        }
        if *operator == UnaryOperator::Not {
            return Ok(self.condition(input, site, "NOT")?.negate());
        }
        let operand = self.operand(input, site)?;
        self.call_operator(&operator.to_string(), vec![operand])
    }

    pub(super) fn binary(
        &mut self,
        left: &'a ast::Expr,
        operator: &BinaryOperator,
        right: &'a ast::Expr,
        site: &Site,
    ) -> Result<Expr> {
        match operator {
            BinaryOperator::And => Ok(Expr::and(self.chain(left, operator, right, site)?)),
            BinaryOperator::Or => Ok(Expr::or(self.chain(left, operator, right, site)?)),
            BinaryOperator::PGCustomBinaryOperator(path) => match path.as_slice() {
                [name] => self.infix(left, (name, 4), right, site),
                [schema, name] if schema == "pg_catalog" => {
                    self.infix(left, (name, 6), right, site)
                }
                _ => Err(Error::unsupported("an operator outside pg_catalog")),
            },
            BinaryOperator::Overlaps => self.overlaps([left, right], site),
            _ => self.infix(left, (&operator.to_string(), 1), right, site),
        }
    }

    /// The operands of a run of ANDs or of ORs, found in a loop because such runs can be long.
    fn chain(
        &mut self,
        mut left: &'a ast::Expr,
        operator: &BinaryOperator,
        right: &'a ast::Expr,
        site: &Site,
    ) -> Result<Vec<Expr>> {
        let mut written = vec![right];
        while let ast::Expr::BinaryOp { left: rest, op, right } = left
            && op == operator
        {
            written.push(right);
            left = rest;
        }
        written.push(left);
        let name = operator.to_string();
        let mut conditions = Vec::new();
        for written in written.into_iter().rev() {
            conditions.push(self.condition(written, site, &name)?);
        }
        Ok(conditions)
    }

    /// Applies an operator that is written as so many tokens.
    pub(super) fn infix(
        &mut self,
        left: &'a ast::Expr,
        (name, tokens): (&str, usize),
        right: &'a ast::Expr,
        site: &Site,
    ) -> Result<Expr> {
        let left = self.operand(left, site)?;
        let locate = self.locate;
        let position = || locate.operator_before(right, tokens);
        let all = after_keyword(right, "all");
        if let Some(set) = all.or(after_keyword(right, "any")).or(after_keyword(right, "some")) {
            let operator = (name, position());
            return match unnested(set) {
                ast::Expr::Subquery(query) => {
                    self.any_row(left, operator, query, all.is_some(), site)
                }
                _ => {
                    let array = self.operand(set, site)?;
                    self.any_element([left, array], operator, all.is_some())
                }
            };
        }
        let operand = match (&left.value, unnested(right)) {
            (Value::Row(fields), ast::Expr::Subquery(query)) => {
                let mut columns = self.row_subquery(query, right, site)?;
                match &columns[..] {
                    [only] if matches!(self.type_of(only), Some(DataType::Struct(_))) => {
                        columns.remove(0)
                    }
                    _ => {
                        check_columns(columns.len(), fields.len()).map_err(|e| e.at(position()))?;
                        Operand { value: Value::Row(columns), written: right }
                    }
                }
            }
            _ => self.operand(right, site)?,
        };
        self.compare_before(name, [left, operand], right, tokens)
    }

    /// Applies an operator that is written as the `tokens` tokens before `next`.
    fn compare_before(
        &mut self,
        name: &str,
        [left, right]: [Operand<'a>; 2],
        next: &ast::Expr,
        tokens: usize,
    ) -> Result<Expr> {
        self.compare(name, left, right)
            .map_err(|error| error.at(self.locate.operator_before(next, tokens)))
    }

    pub(super) fn in_list(
        &mut self,
        subject: &'a ast::Expr,
        list: &'a [ast::Expr],
        negated: bool,
        site: &Site,
    ) -> Result<Expr> {
        let mut items = self.operands([subject].into_iter().chain(list), site)?;
        // As in PostgreSQL, several items are compared as one type if there is such a type.
        let is_plain = list.len() > 1 && !items.iter().any(Operand::is_row);
        let common = common_type("IN", &self.types_of(&items)).ok().filter(|_| is_plain);
        let subject = items.remove(0);
        let (name, tokens) = if negated { ("<>", 3) } else { ("=", 2) };
        let mut tests = Vec::new();
        for mut item in items {
            if let Some(common) = &common {
                item = item.replaced(self.coerce(item.clone(), common, Coercion::Implicit)?);
            }
            let operands = [self.copy(&subject)?, item];
            tests.push(self.compare_before(name, operands, &list[0], tokens)?);
        }
        Ok(if negated { Expr::and(tests) } else { Expr::or(tests) })
    }

    pub(super) fn between(
        &mut self,
        subject: &'a ast::Expr,
        [first, second]: [&'a ast::Expr; 2],
        negated: bool,
        site: &Site,
    ) -> Result<Expr> {
        let subject = self.operand(subject, site)?;
        let symmetric = after_keyword(first, "symmetric");
        let low = self.operand(symmetric.unwrap_or(first), site)?;
        let high = self.operand(second, site)?;
        let mut ranges = Vec::new();
        if symmetric.is_some() {
            ranges.push([self.copy(&high)?, self.copy(&low)?]);
        }
        ranges.insert(0, [low, high]);
        let (names, tokens) = if negated { (["<", ">"], 2) } else { ([">=", "<="], 1) };
        let mut results = Vec::new();
        for range in ranges {
            let mut tests = Vec::new();
            for (name, bound) in names.into_iter().zip(range) {
                let operands = [self.copy(&subject)?, bound];
                tests.push(self.compare_before(name, operands, first, tokens)?);
            }
            results.push(if negated { Expr::or(tests) } else { Expr::and(tests) });
        }
        Ok(if negated { Expr::and(results) } else { Expr::or(results) })
    }

    /// LIKE, ILIKE, or SIMILAR TO, whose pattern becomes a regular expression for `~`.
    pub(super) fn like(
        &mut self,
        subject: &'a ast::Expr,
        (negated, name): (bool, &str),
        pattern: &'a ast::Expr,
        escape: Option<&'a ast::Expr>,
        site: &Site,
    ) -> Result<Expr> {
        let is_similar = name == "~";
        let tokens = 1 + usize::from(negated) + usize::from(is_similar);
        let name = &format!("{}{name}", if negated { "!" } else { "" });
        if !is_similar && escape.is_none() {
            return self.infix(subject, (name, tokens), pattern, site);
        }
        let subject = self.operand(subject, site)?;
        let arguments = self.operands([pattern].into_iter().chain(escape), site)?;
        let function = if is_similar { "similar_to_escape" } else { "like_escape" };
        let value = Value::Typed(self.call_function(function, arguments)?);
        self.compare_before(name, [subject, Operand { value, written: pattern }], pattern, tokens)
    }
}
