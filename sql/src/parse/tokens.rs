//! Text to tokens, as PostgreSQL would cut them.
//!
//! Every span that leaves this module is on line 1, and its columns count characters in the whole
//! text from 1. So a column, in a syntax tree or in sqlparser's messages, is an error position.

use freshet_types::{Error, Result, error};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::dialect::{Freshet, refuse_unparsed, retag};
use crate::limits::{MAX_CHAIN_TOKENS, MAX_NAME_BYTES, MAX_RELATIONS, too_complex};

/// Words to which sqlparser gives a grammar of their own, and that are plain names in PostgreSQL.
#[rustfmt::skip]
const PLAIN_NAMES: &[Keyword] = {
    use Keyword::*;
    &[
        CEIL, CLUSTER, CONNECT, CONVERT, CUBE, DISTRIBUTE, DIV, EXCLUDE, EXPLAIN, FLOOR, GLOB, GLOBAL,
        MATCH, MEMBER, OPEN, OUTPUT, REGEXP, RLIKE, ROLLUP, SETTINGS, SORT, SUBSTR, TOP, UNNEST, VIEW,
        XOR,
    ]
};

/// The text being parsed, addressed by position.
pub(super) struct Text(Vec<char>);

impl Text {
    pub fn new(sql: &str) -> Text {
        Text(sql.chars().collect())
    }

    /// The position just after the last character.
    pub fn end(&self) -> usize {
        self.0.len() + 1
    }

    /// The characters of a token.
    pub fn slice(&self, span: Span) -> &[char] {
        let range = position(span).saturating_sub(1)..(span.end.column as usize).saturating_sub(1);
        self.0.get(range).unwrap_or_default()
    }
}

/// Where a span starts.
pub(crate) fn position(span: Span) -> usize {
    span.start.column as usize
}

fn span(start: usize, end: usize) -> Span {
    Span::new(Location::new(1, start as u64), Location::new(1, end as u64))
}

/// Whether a token is this unquoted word, in any case.
pub(crate) fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(w) if w.quote_style.is_none() && w.value.eq_ignore_ascii_case(word))
}

/// The value of a string literal.
pub(super) fn string_value(token: &Token) -> Option<&str> {
    match token {
        Token::SingleQuotedString(value)
        | Token::EscapedStringLiteral(value)
        | Token::UnicodeStringLiteral(value) => Some(value),
        Token::DollarQuotedString(quoted) => Some(&quoted.value),
        _ => None,
    }
}

/// The tokens of a text, without white space and comments.
pub(super) fn tokenize(sql: &str, text: &Text) -> Result<Vec<TokenWithSpan>> {
    let newlines = text.0.iter().enumerate().filter(|(_, character)| **character == '\n');
    let lines: Vec<usize> = [0].into_iter().chain(newlines.map(|(index, _)| index + 1)).collect();
    let absolute = |location: Location| {
        let line = lines.get((location.line as usize).saturating_sub(1));
        line.map_or(text.end(), |start| start + location.column as usize)
    };
    let raw = Tokenizer::new(&Freshet, sql)
        .tokenize_with_location()
        .map_err(|cause| lexical_error(&cause.message).at(absolute(cause.location)))?;
    let mut raw = raw
        .into_iter()
        .filter(|token| !matches!(token.token, Token::Whitespace(_)))
        .map(|t| TokenWithSpan::new(t.token, span(absolute(t.span.start), absolute(t.span.end))))
        .peekable();

    let is_operator = |token: &TokenWithSpan| {
        text.slice(token.span).iter().all(|&character| "+-*/<>=~!@#%^&|`?".contains(character))
    };
    let mut tokens = Vec::new();
    while let Some(mut token) = raw.next() {
        if is_operator(&token) {
            let mut run = token.span;
            while let Some(next) = raw.next_if(|n| n.span.start == run.end && is_operator(n)) {
                run.end = next.span.end;
            }
            push_operators(&mut tokens, text.slice(run), position(run));
            continue;
        }
        // Strings with only white space between them, a line break among it, are one string.
        while let Token::SingleQuotedString(value) = &mut token.token
            && let Some(next) = raw.next_if(|next| {
                let gap = text.slice(Span::new(token.span.end, next.span.start));
                matches!(next.token, Token::SingleQuotedString(_))
                    && gap.contains(&'\n')
                    && gap.iter().all(char::is_ascii_whitespace)
            })
        {
            value.push_str(string_value(&next.token).unwrap_or_default());
            token.span.end = next.span.end;
        }
        join_unicode_name(&mut tokens, &mut token)?;
        push_token(&mut tokens, token)?;
    }
    refuse_unparsed(&tokens)?;
    Ok(retag(tokens))
}

/// Makes one token of `U&"d\0061ta"`, whose `U` and `&` are the last of `tokens`.
fn join_unicode_name(tokens: &mut Vec<TokenWithSpan>, token: &mut TokenWithSpan) -> Result<()> {
    let (Token::Word(word), [.., prefix, sign]) = (&mut token.token, tokens.as_slice()) else {
        return Ok(());
    };
    let is_joined = word.quote_style.is_some()
        && is_word(&prefix.token, "u")
        && matches!(&sign.token, Token::CustomBinaryOperator(sign) if sign == "&")
        && position(prefix.span) + 2 == position(token.span);
    if !is_joined {
        return Ok(());
    }
    token.span.start = prefix.span.start;
    tokens.truncate(tokens.len() - 2);
    let literal = format!("U&'{}'", word.value.replace('\'', "''"));
    match Tokenizer::new(&Freshet, &literal).tokenize().as_deref() {
        Ok([Token::UnicodeStringLiteral(name)]) if !name.contains('\0') => {
            word.value.clone_from(name);
            Ok(())
        }
        _ => Err(error!(SyntaxError, "invalid Unicode escape").at(position(token.span))),
    }
}

/// sqlparser's own messages may quote the text, which may hold a credential.
fn lexical_error(message: &str) -> Error {
    let message = message.to_ascii_lowercase();
    let known = [
        ("comment", "unterminated /* comment"),
        ("dollar", "unterminated dollar-quoted string"),
        ("close delimiter", "unterminated quoted identifier"),
        ("encoded string", "unterminated quoted string or invalid escape"),
        ("unterminated", "unterminated quoted string"),
    ];
    let found = known.iter().find(|(sign, _)| message.contains(sign));
    error!(SyntaxError, "{}", found.map_or("syntax error", |(_, message)| message))
}

/// Cuts a run of operator characters. An operator ends in `+` or `-` only if it also holds a
/// character that standard SQL's operators lack, so `a>-1` compares and `a#-b` is one operator.
fn push_operators(tokens: &mut Vec<TokenWithSpan>, run: &[char], mut start: usize) {
    let length = match run.iter().any(|&character| "~!@#%^&|`?".contains(character)) {
        true => run.len(),
        false => run.iter().rposition(|character| !matches!(character, '+' | '-')).unwrap_or(0) + 1,
    };
    let (first, signs) = run.split_at(length.min(run.len()));
    for operator in [first].into_iter().chain(signs.chunks(1)) {
        let name = String::from_iter(operator);
        let token = match name.as_str() {
            "+" => Token::Plus,
            "-" => Token::Minus,
            "*" => Token::Mul,
            "/" => Token::Div,
            "%" => Token::Mod,
            "^" => Token::Caret,
            "=" => Token::Eq,
            "<" => Token::Lt,
            ">" => Token::Gt,
            "<=" => Token::LtEq,
            ">=" => Token::GtEq,
            "<>" | "!=" => Token::Neq,
            "=>" => Token::RArrow,
            _ => Token::CustomBinaryOperator(name),
        };
        tokens.push(TokenWithSpan::new(token, span(start, start + operator.len())));
        start += operator.len();
    }
}

fn push_token(tokens: &mut Vec<TokenWithSpan>, mut token: TokenWithSpan) -> Result<()> {
    let start = position(token.span);
    let previous = tokens.last();
    let is_label = previous.is_some_and(|p| p.token == Token::Period || is_word(&p.token, "as"));
    let follows_number = previous
        .is_some_and(|p| matches!(p.token, Token::Number(..)) && p.span.end == token.span.start);
    match &mut token.token {
        Token::Word(word) if word.value.is_empty() => {
            return Err(error!(SyntaxError, "zero-length delimited identifier").at(start));
        }
        Token::Word(word) if follows_number && word.quote_style.is_none() => {
            let number = previous.map(|previous| position(previous.span));
            return Err(error!(SyntaxError, "trailing junk after numeric literal").at(number));
        }
        Token::Word(word) => {
            word.value.truncate(word.value.floor_char_boundary(MAX_NAME_BYTES));
            if PLAIN_NAMES.contains(&word.keyword) {
                word.keyword = Keyword::NoKeyword;
            }
        }
        other if string_value(other).is_some_and(|value| value.contains('\0')) => {
            let message = "invalid byte sequence for encoding \"UTF8\": 0x00";
            return Err(error!(CharacterNotInRepertoire, "{message}").at(start));
        }
        _ => {}
    }
    if !is_label && is_word(&token.token, "isnull") {
        tokens.push(TokenWithSpan::new(Token::make_keyword("IS"), span(start, start + 2)));
        token = TokenWithSpan::new(Token::make_keyword("NULL"), span(start + 2, start + 6));
    }
    tokens.push(token);
    Ok(())
}

/// Refuses a statement whose tree could be too deep to drop.
///
/// sqlparser bounds its own recursion, but builds `a + b + ...` in a loop. Each level of such a
/// tree takes a token, and only set operations and joins continue past a comma.
pub(super) fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::{EXCEPT, INTERSECT, JOIN, MINUS, UNION};
    /// One pair of brackets.
    #[derive(Default)]
    struct Level {
        /// Tokens since the last comma.
        chain: usize,
        /// The depth of the deepest brackets among them.
        inner: usize,
        /// The depth of the deepest item so far.
        depth: usize,
    }
    let mut outer = Vec::new();
    let mut level = Level::default();
    let mut relations = 0;
    for token in tokens {
        level.chain += 1;
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                outer.push(std::mem::take(&mut level));
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                let inner = level.depth;
                level = outer.pop().unwrap_or(level);
                level.inner = level.inner.max(inner);
            }
            Token::Comma => (level.chain, level.inner) = (0, 0),
            Token::Word(w) if matches!(w.keyword, EXCEPT | INTERSECT | JOIN | MINUS | UNION) => {
                relations += 1;
            }
            _ => {}
        }
        level.depth = level.depth.max(level.chain + level.inner);
        if level.depth + outer.len() > MAX_CHAIN_TOKENS {
            let detail = format!("An expression may run to {MAX_CHAIN_TOKENS} tokens.");
            return Err(too_complex(detail).at(position(token.span)));
        }
        if relations > MAX_RELATIONS {
            let detail = format!("A statement may read {MAX_RELATIONS} relations.");
            return Err(too_complex(detail).at(position(token.span)));
        }
    }
    Ok(())
}
