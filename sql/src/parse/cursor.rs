//! Reads the tokens of one statement, and hands stretches of them to sqlparser.

use std::fmt::Display;
use std::ops::Range;

use freshet_types::{Error, Result, error};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::dialect::{Freshet, is_reserved};
use super::syntax::{Name, Path, Written};
use super::tokens::{Text, is_word, position, string_value};
use crate::limits::{MAX_COLUMNS, MAX_NESTING, too_complex};

/// What to use in place of the feature that starts with these words.
const ADVICE: [(&str, &str); 9] = [
    ("unique", "Only a primary key is kept unique."),
    ("check", "A materialized view can list the rows that break a rule."),
    ("references", "A materialized view can list the rows that have no partner."),
    ("foreign key", "A materialized view can list the rows that have no partner."),
    ("recursive", "Use WITH RECURSIVE in the view's query."),
    ("sequence", "Use a uuid column with DEFAULT gen_random_uuid()."),
    ("generated", "Use a uuid column with DEFAULT gen_random_uuid()."),
    ("merge", "Use INSERT ... ON CONFLICT, UPDATE ... FROM or DELETE ... USING."),
    ("refresh", "A materialized view is always up to date."),
];

pub(super) struct Cursor<'a> {
    text: &'a Text,
    /// The tokens of the whole text.
    tokens: &'a [TokenWithSpan],
    /// Those of this statement.
    statement: Range<usize>,
    next: usize,
    /// What the definition shows in place of a token, by the token's index, in ascending order.
    redactions: Vec<(usize, String)>,
    /// The name and position of each connector option so far.
    pub options: Vec<(String, usize)>,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a Text, tokens: &'a [TokenWithSpan], statement: Range<usize>) -> Self {
        Cursor {
            text,
            tokens,
            next: statement.start,
            statement,
            redactions: Vec::new(),
            options: Vec::new(),
        }
    }

    pub fn remaining(&self) -> usize {
        self.statement.end - self.next
    }

    pub fn peek(&self, ahead: usize) -> &'a Token {
        if ahead < self.remaining() { &self.tokens[self.next + ahead].token } else { &Token::EOF }
    }

    pub fn advance(&mut self) {
        self.next = self.statement.end.min(self.next + 1);
    }

    /// Where the next token starts.
    pub fn position(&self) -> usize {
        self.tokens.get(self.next).map_or(self.text.end(), |token| position(token.span))
    }

    /// Whether these words, separated by spaces, come next.
    pub fn at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| is_word(self.peek(ahead), word))
    }

    /// Takes these words if they all come next.
    pub fn eat(&mut self, words: &str) -> bool {
        let found = self.at(words);
        if found {
            self.next += words.split(' ').count();
        }
        found
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        let found = self.peek(0) == token;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        match words.split(' ').find(|word| !self.eat(word)) {
            Some(missing) => Err(self.expected(missing.to_uppercase())),
            None => Ok(()),
        }
    }

    pub fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { Err(self.expected(format!("\"{token}\""))) }
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.remaining() == 0 { Ok(()) } else { Err(self.syntax_error(self.next)) }
    }

    /// Any word, even a reserved one.
    pub fn label(&mut self) -> Result<Name> {
        let Token::Word(word) = self.peek(0) else { return Err(self.expected("a name")) };
        let name = Name::from(&word.to_ident(self.tokens[self.next].span));
        self.advance();
        Ok(name)
    }

    pub fn name(&mut self) -> Result<Name> {
        match self.peek(0) {
            Token::Word(word) if is_reserved(word.keyword) => Err(self.expected("a name")),
            _ => self.label(),
        }
    }

    pub fn path(&mut self) -> Result<Path> {
        let mut path = vec![self.name()?];
        while self.eat_token(&Token::Period) {
            path.push(self.label()?);
        }
        Ok(path)
    }

    /// The name of an option or a setting.
    pub fn dotted_name(&mut self) -> Result<String> {
        let mut name = self.label()?.text;
        while self.eat_token(&Token::Period) {
            name.push('.');
            name.push_str(&self.label()?.text);
        }
        Ok(name)
    }

    /// Names in parentheses.
    pub fn names(&mut self) -> Result<Vec<Name>> {
        self.parenthesized(Self::name)
    }

    /// Names in parentheses, or none.
    pub fn optional_names(&mut self) -> Result<Vec<Name>> {
        if *self.peek(0) == Token::LParen { self.names() } else { Ok(Vec::new()) }
    }

    /// One or more items, separated by commas.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_token(&Token::Comma) {
            if items.len() == MAX_COLUMNS {
                let detail = format!("A list may have {MAX_COLUMNS} items.");
                return Err(too_complex(detail).at(self.position()));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        let items = self.separated(item)?;
        self.expect_token(&Token::RParen)?;
        Ok(items)
    }

    /// A list in parentheses, which may be empty or end with a comma.
    pub fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect_token(&Token::LParen)?;
        while *self.peek(0) != Token::RParen {
            item(self)?;
            if !self.eat_token(&Token::Comma) {
                break;
            }
        }
        match self.eat_token(&Token::RParen) {
            true => Ok(()),
            false => Err(self.expected("\",\" or \")\"")),
        }
    }

    /// What `parse` takes, with its text as it was written.
    pub fn written<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<Written<T>> {
        let (first, position) = (self.next, self.position());
        let tree = parse(self)?;
        let taken = &self.tokens[first..self.next];
        let span =
            taken.first().zip(taken.last()).map(|(a, b)| Span::new(a.span.start, b.span.end));
        let text = span.map(|span| String::from_iter(self.text.slice(span))).unwrap_or_default();
        Ok(Written { tree, position, text })
    }

    /// As [`Cursor::written`], for a part that a definition will show.
    pub fn written_on_a_line<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Written<T>> {
        let (first, position) = (self.next, self.position());
        let tree = parse(self)?;
        Ok(Written { tree, position, text: self.line(first..self.next) })
    }

    /// Takes a string or a signed number, if one comes next.
    pub fn literal(&mut self) -> Option<String> {
        let (value, length) = match (self.peek(0), self.peek(1)) {
            (Token::Number(digits, _), _) => (digits.clone(), 1),
            (Token::Minus, Token::Number(digits, _)) => (format!("-{digits}"), 2),
            (token, _) => (string_value(token)?.to_owned(), 1),
        };
        self.next += length;
        Some(value)
    }

    /// Lets sqlparser read from the next `length` tokens, and takes those it used.
    pub fn delegate<T>(
        &mut self,
        length: usize,
        parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
    ) -> Result<T> {
        let tokens = &self.tokens[self.next..self.next + length];
        let mut parser = Parser::new(&Freshet)
            .with_recursion_limit(MAX_NESTING)
            .with_tokens_with_locations(tokens.to_vec());
        match parse(&mut parser) {
            Ok(parsed) => {
                self.next += parser.index().min(length);
                Ok(parsed)
            }
            Err(ParserError::RecursionLimitExceeded) => {
                let detail = format!("Expressions and subqueries may nest {MAX_NESTING} deep.");
                Err(too_complex(detail).at(self.position()))
            }
            Err(ParserError::ParserError(message) | ParserError::TokenizerError(message)) => {
                let column = message.rsplit_once(" at Line: 1, Column: ");
                let offset = match column.and_then(|(_, column)| column.parse::<usize>().ok()) {
                    Some(column) => tokens.partition_point(|token| position(token.span) < column),
                    None if message.ends_with("EOF") => length,
                    None => parser.index().min(length),
                };
                Err(self.syntax_error(self.next + offset))
            }
        }
    }

    /// The tokens of this statement, up to and including the one that starts at `at`.
    pub fn tokens_up_to(&self, at: usize) -> &'a [TokenWithSpan] {
        let tokens = &self.tokens[self.statement.clone()];
        &tokens[..tokens.partition_point(|token| position(token.span) <= at)]
    }

    fn syntax_error(&self, index: usize) -> Error {
        let Some(token) = self.tokens.get(index) else {
            return error!(SyntaxError, "syntax error at end of input").at(self.text.end());
        };
        // A stray quote in a password turns the rest of it into words, even into statements.
        let follows_options = self.tokens[..index].windows(2).any(|pair| {
            let (first, second) = (&pair[0].token, &pair[1].token);
            is_word(first, "with") && *second == Token::LParen
                || is_word(second, "secret")
                    && ["create", "alter"].iter().any(|w| is_word(first, w))
        });
        let text = String::from_iter(self.text.slice(token.span));
        let error = if follows_options || text.contains('\'') || text.starts_with("$") {
            error!(SyntaxError, "syntax error")
        } else {
            error!(SyntaxError, "syntax error at or near \"{text}\"")
        };
        error.at(position(token.span))
    }

    /// A syntax error at the next token.
    pub fn expected(&self, what: impl Display) -> Error {
        self.syntax_error(self.next).with_detail(format!("Expected {what}."))
    }

    /// Refuses the feature that starts at the next token.
    pub fn unsupported(&self, feature: impl Display) -> Error {
        let advice = ADVICE.iter().find(|(words, _)| self.at(words)).map(|(_, advice)| *advice);
        let hint = advice.unwrap_or("docs/sql.md lists the statements and their clauses.");
        Error::unsupported(feature).with_hint(hint).at(self.position())
    }

    /// Refuses by name whichever of these phrases comes next.
    pub fn refuse(&self, phrases: &[&str], prefix: &str) -> Result<()> {
        match phrases.iter().find(|phrase| self.at(phrase)) {
            Some(phrase) => Err(self.unsupported(format!("{prefix}{}", phrase.to_uppercase()))),
            None => Ok(()),
        }
    }

    /// Has the definition show a string of this value in place of the last token taken.
    pub fn redact_previous(&mut self, shown: &str) {
        self.redactions.push((self.next - 1, quote(shown)));
    }

    /// The statement as it was written, but on one line and without comments and credentials.
    pub fn definition(&self) -> String {
        self.line(self.statement.clone())
    }

    fn line(&self, tokens: Range<usize>) -> String {
        let mut line = String::new();
        let mut redactions = self.redactions.iter().skip_while(|r| r.0 < tokens.start).peekable();
        for index in tokens.clone() {
            let TokenWithSpan { token, span } = &self.tokens[index];
            if index > tokens.start {
                let previous = &self.tokens[index - 1];
                let hugs = previous.token == Token::LParen || *token == Token::RParen;
                if previous.span.end != span.start && !hugs {
                    line.push(' ');
                }
            }
            let written = self.text.slice(*span);
            match (redactions.next_if(|(at, _)| *at == index), string_value(token)) {
                (Some((_, shown)), _) => line.push_str(shown),
                (_, Some(value)) if written.contains(&'\n') => line.push_str(&quote(value)),
                _ => line.extend(written),
            }
        }
        line
    }
}

/// A string literal on one line.
pub(super) fn quote(value: &str) -> String {
    let value = value.replace('\'', "''");
    match value.contains(['\n', '\r']) {
        true => {
            format!("E'{}'", value.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r"))
        }
        false => format!("'{value}'"),
    }
}
