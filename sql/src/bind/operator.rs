//! Operators, and the predicates that are shorthand for them: IN, BETWEEN and LIKE.

use freshet_expr::{Coercion, Expr, common_type};
use freshet_types::{Error, Result};
use sqlparser::ast::{self, BinaryOperator, UnaryOperator};

use super::Binder;
use super::coerce::Operand;
use super::expression::Site;
use super::literal::signed_number;

impl<'a> Binder<'a> {
    pub(super) fn unary(
        &mut self,
        written: &ast::Expr,
        operator: &UnaryOperator,
        input: &'a ast::Expr,
        site: &mut Site,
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
        site: &mut Site,
    ) -> Result<Expr> {
        match operator {
            BinaryOperator::And => Ok(Expr::and(self.chain(left, operator, right, site)?)),
            BinaryOperator::Or => Ok(Expr::or(self.chain(left, operator, right, site)?)),
            BinaryOperator::PGCustomBinaryOperator(path) => match path.as_slice() {
                [name] => self.infix(left, name, right, site),
                [schema, name] if schema == "pg_catalog" => self.infix(left, name, right, site),
                _ => Err(Error::unsupported("an operator outside pg_catalog")),
            },
            BinaryOperator::Overlaps => Err(Error::unsupported("OVERLAPS")),
            _ => self.infix(left, &operator.to_string(), right, site),
        }
    }

    /// The operands of a run of ANDs or of ORs, found in a loop because such runs can be long.
    fn chain(
        &mut self,
        mut left: &'a ast::Expr,
        operator: &BinaryOperator,
        right: &'a ast::Expr,
        site: &mut Site,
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

    pub(super) fn infix(
        &mut self,
        left: &'a ast::Expr,
        name: &str,
        right: &'a ast::Expr,
        site: &mut Site,
    ) -> Result<Expr> {
        let operands = vec![self.operand(left, site)?, self.operand(right, site)?];
        self.apply(name, operands, right, name.split(' ').count())
    }

    /// Calls an operator that is written as the `tokens` tokens before `next`.
    fn apply(
        &mut self,
        name: &str,
        operands: Vec<Operand>,
        next: &ast::Expr,
        tokens: usize,
    ) -> Result<Expr> {
        self.call_operator(name, operands)
            .map_err(|error| error.at(self.locate.operator_before(next, tokens)))
    }

    pub(super) fn in_list(
        &mut self,
        subject: &'a ast::Expr,
        list: &'a [ast::Expr],
        negated: bool,
        site: &mut Site,
    ) -> Result<Expr> {
        let mut items = self.operands([subject].into_iter().chain(list), site)?;
        // As in PostgreSQL, several items are compared as one type if there is such a type.
        let common = common_type("IN", &self.types_of(&items)).ok().filter(|_| list.len() > 1);
        let subject = items.remove(0);
        let (name, tokens) = if negated { ("<>", 3) } else { ("=", 2) };
        let mut tests = Vec::new();
        for mut item in items {
            if let Some(common) = &common {
                item = item.replaced(self.coerce(item.clone(), common, Coercion::Implicit)?);
            }
            let operands = vec![self.copy(&subject)?, item];
            tests.push(self.apply(name, operands, &list[0], tokens)?);
        }
        Ok(if negated { Expr::and(tests) } else { Expr::or(tests) })
    }

    pub(super) fn between(
        &mut self,
        subject: &'a ast::Expr,
        bounds: [&'a ast::Expr; 2],
        negated: bool,
        site: &mut Site,
    ) -> Result<Expr> {
        let subject = self.operand(subject, site)?;
        let (names, tokens) = if negated { (["<", ">"], 2) } else { ([">=", "<="], 1) };
        let mut tests = Vec::new();
        for (name, bound) in names.into_iter().zip(bounds) {
            let operands = vec![self.copy(&subject)?, self.operand(bound, site)?];
            tests.push(self.apply(name, operands, bounds[0], tokens)?);
        }
        Ok(if negated { Expr::or(tests) } else { Expr::and(tests) })
    }

    pub(super) fn like(
        &mut self,
        subject: &'a ast::Expr,
        (negated, name): (bool, &str),
        written_pattern: &'a ast::Expr,
        escape: Option<&'a ast::Expr>,
        site: &mut Site,
    ) -> Result<Expr> {
        let subject = self.operand(subject, site)?;
        let mut pattern = self.operand(written_pattern, site)?;
        if let Some(escape) = escape {
            let arguments = vec![pattern.clone(), self.operand(escape, site)?];
            pattern = pattern.replaced(self.call_function("like_escape", arguments)?);
        }
        let (prefix, tokens) = if negated { ("!", 2) } else { ("", 1) };
        self.apply(&format!("{prefix}{name}"), vec![subject, pattern], written_pattern, tokens)
    }
}
