//! Where an expression or its operator stands in the text, for errors.
//!
//! sqlparser keeps positions only for names and literals. The rest are found by counting tokens
//! back from the nearest of those, as are the clauses that the parser sets aside.

use sqlparser::ast::{self, CastKind, Expr, SetExpr};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Whitespace};

use crate::parse::{is_word, position};

/// The tokens of the statement.
#[derive(Clone, Copy)]
pub(super) struct Locator<'a>(pub &'a [TokenWithSpan]);

/// What the tree does not keep of a window definition.
#[derive(Clone, Copy, Default)]
pub(super) struct WindowText<'a> {
    /// Where its bracket opens.
    pub start: Option<usize>,
    /// Where the two bounds of its frame start.
    pub bounds: [Option<usize>; 2],
    /// The last word of its EXCLUDE clause.
    pub exclusion: Option<&'a str>,
    /// Whether its frame is SESSION WITH GAP, which the tree holds as a RANGE.
    pub is_session: bool,
}

impl<'a> Locator<'a> {
    /// Where an expression starts, inside any parentheses.
    pub fn start(self, mut expr: &Expr) -> Option<usize> {
        loop {
            expr = match (expr, left_operand(expr)) {
                (Expr::Nested(inner), _) => inner,
                (_, Some(left)) => left,
                (_, None) => return Some(position(self.0.get(self.first_token(expr)?)?.span)),
            };
        }
    }

    /// Where the operator starts that ends just before the bracket of a subquery, such as `NOT IN`.
    pub fn operator_before_query(self, query: &ast::Query, tokens: usize) -> Option<usize> {
        Some(position(self.0[self.query_token(query)?.checked_sub(tokens + 1)?].span))
    }

    /// The words of a CORRESPONDING clause before the right operand of a set operation.
    pub fn corresponding(self, right: &SetExpr) -> Vec<&'a str> {
        self.body_token(right).map_or_else(Vec::new, |index| self.asides_before(index))
    }

    /// The window definition that `keyword` introduces after the name at `name`.
    pub fn window(self, name: usize, keyword: &str) -> WindowText<'a> {
        let mut text = WindowText::default();
        let mut depth = 0;
        let after = |index: usize| self.0.get(index + 1).map(|next| position(next.span));
        for index in self.index_of(name)..self.0.len() {
            let token = &self.0[index].token;
            depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
            let is_any = |words: &[&str]| words.iter().any(|word| is_word(token, word));
            match (depth, text.start) {
                (0, None) if is_word(token, keyword) => text.start = after(index),
                (0, Some(_)) => {
                    text.exclusion = self.asides_before(index).pop();
                    break;
                }
                (1, Some(_)) if is_any(&["rows", "range", "groups", "between"]) => {
                    text.bounds = [after(index); 2];
                    let asides = self.asides_before(self.0.len().min(index + 3));
                    text.is_session |= asides == ["with", "gap"];
                }
                (1, Some(_)) if is_any(&["and"]) => text.bounds[1] = after(index),
                _ => {}
            }
        }
        text
    }

    /// Whether the statement could use a relation of one of these names as a whole row. Besides
    /// where it is introduced, the name must then appear with no column after it.
    pub fn may_name_row(self, names: &[&str]) -> bool {
        let mut seen = vec![false; names.len()];
        self.0.iter().enumerate().any(|(index, token)| {
            let Token::Word(word) = &token.token else { return false };
            let is_qualifier = matches!(self.0.get(index + 1..index + 3), Some([dot, next])
                if dot.token == Token::Period && next.token != Token::Mul);
            let mut found = names.iter().zip(&mut seen);
            !is_qualifier
                && found.any(|(name, seen)| {
                    name.eq_ignore_ascii_case(&word.value) && std::mem::replace(seen, true)
                })
        })
    }

    fn asides_before(self, index: usize) -> Vec<&'a str> {
        let is_aside = |token: &&TokenWithSpan| matches!(token.token, Token::Whitespace(_));
        let count = self.0[..index].iter().rev().take_while(is_aside).count();
        let words = self.0[index - count..index].iter().filter_map(|token| match &token.token {
            Token::Whitespace(Whitespace::MultiLineComment(word)) => Some(word.as_str()),
            _ => None,
        });
        words.collect()
    }

    fn query_token(self, query: &ast::Query) -> Option<usize> {
        match &query.with {
            Some(with) => Some(self.index_of(position(with.with_token.0.span))),
            None => self.body_token(&query.body),
        }
    }

    fn body_token(self, mut body: &SetExpr) -> Option<usize> {
        let (anchor, before) = loop {
            match body {
                SetExpr::SetOperation { left, .. } => body = left,
                SetExpr::Query(inner) => return self.query_token(inner)?.checked_sub(1),
                SetExpr::Select(select) => break (select.select_token.0.span, 0),
                SetExpr::Values(values) => break (values.rows.first()?.opening_token.0.span, 1),
                SetExpr::Table(table) => {
                    break (table.schema_name.as_ref().or(table.table_name.as_ref())?.span, 1);
                }
                _ => return None,
            }
        };
        self.index_of(position(anchor)).checked_sub(before)
    }

    /// Where the operator starts that ends just before `right`, such as `+` or `NOT IN (`.
    pub fn operator_before(self, right: &Expr, tokens: usize) -> Option<usize> {
        Some(position(self.0[self.first_token(right)?.checked_sub(tokens)?].span))
    }

    /// Where the token before the one at `start` starts.
    pub fn before(self, start: usize) -> Option<usize> {
        Some(position(self.0[self.index_of(start).checked_sub(1)?].span))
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
                Expr::Cast { kind: CastKind::Cast, expr, .. } => (expr, 2),
                Expr::Tuple(fields) => (fields.first()?, 1),
                Expr::Array(array) => (array.elem.first()?, 1 + usize::from(array.named)),
                Expr::Prefixed { prefix, .. } => break prefix.span,
                Expr::QualifiedWildcard(name, _) => break name.0.first()?.as_ident()?.span,
                Expr::Subquery(query) => return self.query_token(query)?.checked_sub(before + 1),
                Expr::Exists { subquery, negated } => {
                    let before = before + 2 + usize::from(*negated);
                    return self.query_token(subquery)?.checked_sub(before);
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
        | Expr::SimilarTo { expr: left, .. }
        | Expr::IsJson { expr: left, .. }
        | Expr::IsNormalized { expr: left, .. }
        | Expr::Cast { kind: CastKind::DoubleColon, expr: left, .. }
        | Expr::CompoundFieldAccess { root: left, .. }
        | Expr::Collate { expr: left, .. }
        | Expr::AtTimeZone { timestamp: left, .. } => Some(left),
        _ => None,
    }
}
