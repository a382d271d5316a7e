//! Where an expression or its operator stands in the text, for errors.
//!
//! sqlparser keeps positions only for names and literals. The rest are found by counting tokens
//! back from the nearest of those.

use sqlparser::ast::{self, CastKind, Expr};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use crate::parse::{is_word, position};

/// The tokens of the statement.
#[derive(Clone, Copy)]
pub(super) struct Locator<'a>(pub &'a [TokenWithSpan]);

impl Locator<'_> {
    /// Where an expression starts, inside any parentheses.
    pub fn start(self, expr: &Expr) -> Option<usize> {
        let mut tokens = self.0[self.first_token(expr)?..].iter();
        tokens.find(|token| token.token != Token::LParen).map(|token| position(token.span))
    }

    /// Where the operator starts that ends just before `right`, such as `+` or `NOT IN (`.
    pub fn operator_before(self, right: &Expr, tokens: usize) -> Option<usize> {
        Some(position(self.0[self.first_token(right)?.checked_sub(tokens)?].span))
    }

    /// Where the word CAST or the `::` of a cast stands.
    pub fn cast(self, cast: &Expr) -> Option<usize> {
        let (mut inner, mut casts) = (cast, 0_usize);
        while let Expr::Cast { kind: CastKind::DoubleColon, expr, .. } = inner {
            (inner, casts) = (expr, casts + 1);
        }
        let Some(earlier) = casts.checked_sub(1) else { return self.start(cast) };
        let mut depth = 0;
        let mut outermost = self.0[self.first_token(cast)?..].iter().filter(|token| {
            depth += i32::from(token.token == Token::LParen || is_word(&token.token, "case"));
            depth -= i32::from(token.token == Token::RParen || is_word(&token.token, "end"));
            depth == 0 && token.token == Token::DoubleColon
        });
        outermost.nth(earlier).map(|token| position(token.span))
    }

    /// Where the type of a cast starts.
    pub fn cast_type(self, cast: &Expr) -> Option<usize> {
        let mut depth = 0;
        let rest = &self.0[self.index_of(self.cast(cast)?)..];
        let before = rest.iter().position(|token| {
            depth += i32::from(token.token == Token::LParen);
            depth -= i32::from(token.token == Token::RParen);
            (depth == 0 && token.token == Token::DoubleColon)
                || (depth == 1 && is_word(&token.token, "as"))
        })?;
        rest.get(before + 1).map(|token| position(token.span))
    }

    fn index_of(self, start: usize) -> usize {
        self.0.partition_point(|token| position(token.span) < start)
    }

    fn first_token(self, mut expr: &Expr) -> Option<usize> {
        let mut before = 0;
        let anchor: Span = loop {
            let (inner, tokens): (&Expr, usize) = match expr {
                Expr::Identifier(name) => break name.span,
                Expr::CompoundIdentifier(names) => break names.first()?.span,
                Expr::Value(value) => break value.span,
                Expr::Function(function) => break function.name.0.first()?.as_ident()?.span,
                Expr::Case { case_token, .. } => break case_token.0.span,
                Expr::TypedString(ast::TypedString { data_type, value, .. }) => {
                    before += data_type.to_string().split(' ').count();
                    break value.span;
                }
                Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => (inner, 1),
                Expr::Interval(interval) => (&interval.value, 1),
                Expr::Cast { kind: CastKind::DoubleColon, expr, .. } => (expr, 0),
                Expr::Cast { expr, .. }
                | Expr::Ceil { expr, .. }
                | Expr::Floor { expr, .. }
                | Expr::Position { expr, .. }
                | Expr::Substring { expr, .. } => (expr, 2),
                Expr::Extract { expr, .. } => (expr, 4),
                Expr::Trim { trim_where, trim_what, expr, .. } => {
                    (trim_what.as_ref().unwrap_or(expr), 2 + usize::from(trim_where.is_some()))
                }
                other => (left_operand(other)?, 0),
            };
            (expr, before) = (inner, before + tokens);
        };
        self.index_of(position(anchor)).checked_sub(before)
    }
}

fn left_operand(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::BinaryOp { left, .. }
        | Expr::IsNull(left)
        | Expr::IsNotNull(left)
        | Expr::IsTrue(left)
        | Expr::IsNotTrue(left)
        | Expr::IsFalse(left)
        | Expr::IsNotFalse(left)
        | Expr::IsUnknown(left)
        | Expr::IsNotUnknown(left)
        | Expr::IsDistinctFrom(left, _)
        | Expr::IsNotDistinctFrom(left, _)
        | Expr::In { expr: left, .. }
        | Expr::Between { expr: left, .. }
        | Expr::Like { expr: left, .. }
        | Expr::ILike { expr: left, .. }
        | Expr::Collate { expr: left, .. }
        | Expr::AtTimeZone { timestamp: left, .. } => Some(left),
        _ => None,
    }
}
