//! Text to statements.
//!
//! No error made here quotes a string literal or anything in or after an option list, since
//! either may be a credential.

pub(crate) mod access;
mod alter;
pub(crate) mod columns;
pub(crate) mod control;
pub(crate) mod copy;
mod create;
mod cursor;
mod dialect;
mod function;
mod options;
pub(crate) mod pipeline;
pub(crate) mod reprint;
pub(crate) mod session;
pub(crate) mod subscription;
pub(crate) mod syntax;
mod tokens;
mod utility;

use std::fmt;
use std::sync::Arc;

use freshet_types::{Error, Result, SqlState, error};
use sqlparser::ast;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use self::cursor::Cursor;
use self::syntax::{Syntax, Write};
use self::tokens::Text;
pub(crate) use self::tokens::{is_word, position};
use crate::hints;
use crate::limits::MAX_TEXT_BYTES;

/// One parsed statement. Cloning it is cheap.
#[derive(Clone)]
pub struct Statement(pub(crate) Arc<Parsed>);

pub(crate) struct Parsed {
    pub syntax: Syntax,
    /// The tree has no positions for operators and keywords, so errors look them up here.
    pub tokens: Vec<TokenWithSpan>,
    /// The name and position of each connector option.
    pub options: Vec<(String, usize)>,
    /// Whether it is from a file that runs at every start.
    pub is_in_pipeline: bool,
}

impl Statement {
    /// Where it starts in the text that was parsed, in characters counted from 1.
    pub fn position(&self) -> usize {
        tokens::position(self.0.tokens[0].span)
    }

    /// Whether it is a SELECT, or another statement that only gives rows as that does.
    pub fn is_query(&self) -> bool {
        matches!(self.0.syntax, Syntax::Query(_))
    }

    /// Gives an error about one of this statement's options the position of that option.
    pub fn locate(&self, error: Error) -> Error {
        let named = |(name, _): &&(String, usize)| Some(name) == error.option.as_ref();
        let position = self.0.options.iter().find(named).map(|(_, position)| *position);
        error.at(position)
    }
}

/// Shows nothing of the text, which may hold credentials.
impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement").finish_non_exhaustive()
    }
}

/// Parses statements separated by semicolons, leaving out the empty ones.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    if sql.len() > MAX_TEXT_BYTES {
        return Err(error!(ProgramLimitExceeded, "query text is too long")
            .with_detail(format!("The limit is {} MiB.", MAX_TEXT_BYTES >> 20))
            .with_hint("Send fewer rows at a time, or send large values as parameters."));
    }
    let text = Text::new(sql);
    let all = tokens::tokenize(sql, &text)?;
    let mut statements = Vec::new();
    let mut start = 0;
    for tokens in all.split(|token| token.token == Token::SemiColon) {
        if !tokens.is_empty() {
            tokens::check_depth(tokens)?;
            let mut cursor = Cursor::new(&text, &all, start..start + tokens.len());
            let syntax = cursor.statement().map_err(hints::advise)?;
            cursor.expect_end().map_err(hints::advise)?;
            let (tokens, options) = (tokens.to_vec(), cursor.options);
            let parsed = Parsed { syntax, tokens, options, is_in_pipeline: false };
            statements.push(Statement(Arc::new(parsed)));
        }
        start += tokens.len() + 1;
    }
    Ok(statements)
}

/// Refuses to write to a part of a column's value.
pub(crate) fn partial_assignment(part: &str) -> Error {
    Error::unsupported(format!("assigning to {part}")).with_hint("Assign the whole value.")
}

#[rustfmt::skip]
const UNSUPPORTED_STATEMENTS: &[&str] = &[
    "call", "cluster", "do", "import", "kill", "listen", "load", "merge", "notify", "recover",
    "refresh", "reindex", "use",
];

impl Cursor<'_> {
    fn statement(&mut self) -> Result<Syntax> {
        if self.eat("explain") {
            self.refuse(&["analyze", "analyse", "verbose"], "EXPLAIN ")?;
            let has_options = *self.peek(0) == Token::LParen
                && !["select", "with", "values"].iter().any(|word| is_word(self.peek(1), word));
            if has_options {
                return Err(self.unsupported("EXPLAIN with options"));
            }
            return Ok(Syntax::Explain(Box::new(self.planned_statement()?)));
        }
        if let Some(session) = self.session_statement()? {
            return Ok(Syntax::Session(session));
        }
        if let Some(copy) = self.copy_statement()? {
            return Ok(Syntax::Copy(Box::new(copy)));
        }
        if let Some(control) = self.control_statement()? {
            return Ok(Syntax::Control(control));
        }
        if let Some(access) = self.access_statement()? {
            return Ok(Syntax::Access(access));
        }
        self.refuse(UNSUPPORTED_STATEMENTS, "")?;
        self.refuse_bare_subscribe()?;
        if self.eat("drop") {
            self.drop()
        } else if self.eat("alter") {
            self.alter()
        } else if self.eat("comment") {
            self.comment()
        } else if self.eat("truncate") {
            self.truncate()
        } else if self.eat("show") {
            self.show()
        } else if self.eat("describe") {
            Ok(Syntax::Show(syntax::Show::Describe(self.path()?)))
        } else {
            self.planned_statement()
        }
    }

    /// A statement that EXPLAIN takes.
    fn planned_statement(&mut self) -> Result<Syntax> {
        if self.eat("create") {
            return Ok(Syntax::Create(Box::new(self.create()?)));
        }
        self.query_or_write().map_err(|error| self.name_unparsed_write(error))
    }

    /// Refuses by name the valid forms of a write at which sqlparser stops with a syntax error.
    fn name_unparsed_write(&self, error: Error) -> Error {
        let Some(at) = error.position.filter(|_| error.state == SqlState::SyntaxError) else {
            return error;
        };
        let tokens: Vec<&Token> = self.tokens_up_to(at).iter().map(|token| &token.token).collect();
        let has = |word| tokens.iter().any(|token| is_word(token, word));
        let refusal = match tokens[..] {
            [.., Token::Word(_), Token::LBracket] if has("insert") || has("update") => {
                partial_assignment("an element of an array")
            }
            [.., table, Token::Word(_)] if is_word(table, "table") && has("insert") => {
                Error::unsupported("INSERT ... TABLE").with_hint("Write SELECT * FROM.")
            }
            _ => return error,
        };
        refusal.at(at)
    }

    fn query_or_write(&mut self) -> Result<Syntax> {
        let start = self.position();
        let (with, statement) = if ["insert", "update", "delete"].iter().any(|word| self.at(word)) {
            (None, self.delegate(self.remaining(), |parser| parser.parse_statement())?)
        } else {
            use ast::SetExpr::{Delete, Insert, Update};
            let mut query = self.query()?;
            match *query.body {
                Insert(write) | Update(write) | Delete(write) => {
                    if query.order_by.is_some() || query.limit_clause.is_some() {
                        return Err(Error::unsupported("ORDER BY or LIMIT in a write").at(start));
                    }
                    (query.with.take(), write)
                }
                _ => return Ok(Syntax::Query(query)),
            }
        };
        let write = match statement {
            ast::Statement::Insert(insert) => Write::Insert(insert.into()),
            ast::Statement::Update(update) => Write::Update(update.into()),
            ast::Statement::Delete(delete) => Write::Delete(delete.into()),
            _ => return Err(Error::unsupported("this form of statement").at(start)),
        };
        Ok(Syntax::Write { with, write })
    }

    /// A query. It ends before an option list, which sqlparser would take for table hints, and
    /// before `EMIT ON`, which it would take for an alias.
    fn query(&mut self) -> Result<Box<ast::Query>> {
        let ends_query = |&ahead: &usize| {
            let (first, second) = (self.peek(ahead), self.peek(ahead + 1));
            (is_word(first, "with") && *second == Token::LParen)
                || (is_word(first, "emit") && is_word(self.peek(ahead + 2), "window"))
        };
        let length = (0..self.remaining()).find(ends_query).unwrap_or(self.remaining());
        self.delegate(length, |parser| parser.parse_query())
    }
}
