//! The grammar of COPY. Both the list of options and the older words become the same pairs.

use freshet_types::{Error, Result, error};
use sqlparser::ast;
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::syntax::{Name, Path, Syntax};
use super::tokens::string_value;

pub(crate) struct CopySyntax {
    pub subject: Subject,
    pub options: Vec<CopyOption>,
}

pub(crate) enum Subject {
    Into(Path, Vec<Name>),
    Relation(Path, Vec<Name>),
    Query(Box<ast::Query>),
    /// The changes of a relation, and whether its rows come first.
    Changes(Path, bool),
}

pub(crate) struct CopyOption {
    pub name: String,
    pub position: usize,
    pub value: Argument,
}

pub(crate) enum Argument {
    Absent,
    /// A string, a number or a word.
    Text(String),
    Star,
    Columns(Vec<Name>),
}

impl Cursor<'_> {
    pub(super) fn copy_statement(&mut self) -> Result<Option<CopySyntax>> {
        if !self.eat("copy") {
            return Ok(None);
        }
        let mut options = Vec::new();
        let is_enclosed = self.eat_token(&Token::LParen);
        let subject = if is_enclosed && self.eat("subscribe") {
            let (path, is_full) = self.subscribe()?;
            self.expect_token(&Token::RParen)?;
            self.expect("to")?;
            Subject::Changes(path, is_full)
        } else if is_enclosed {
            let position = self.position();
            let Syntax::Query(query) = self.query_or_write()? else {
                let error = Error::unsupported("COPY of an INSERT, UPDATE or DELETE");
                return Err(error.with_hint("Run it by itself, with RETURNING.").at(position));
            };
            self.expect_token(&Token::RParen)?;
            self.expect("to")?;
            Subject::Query(query)
        } else {
            if self.at("binary") {
                options.extend(self.old_copy_option()?);
            }
            let (path, columns) = (self.path()?, self.optional_names()?);
            match () {
                _ if self.eat("from") => Subject::Into(path, columns),
                _ if self.eat("to") => Subject::Relation(path, columns),
                _ => return Err(self.expected("FROM or TO")),
            }
        };
        self.copy_endpoint(matches!(subject, Subject::Into(..)))?;
        if self.eat("using") || self.at("delimiters") {
            options.extend(self.old_copy_option()?);
        }
        self.eat("with");
        if *self.peek(0) == Token::LParen {
            options.extend(self.parenthesized(Self::copy_option)?);
        } else {
            while let Some(option) = self.old_copy_option()? {
                options.push(option);
            }
        }
        if self.at("where") {
            let hint = "Load all the rows into another table, and use INSERT ... SELECT.";
            return Err(Error::unsupported("WHERE in COPY").with_hint(hint).at(self.position()));
        }
        Ok(Some(CopySyntax { subject, options }))
    }

    fn copy_endpoint(&mut self, is_input: bool) -> Result<()> {
        // As in PostgreSQL, either word means the client.
        if self.eat("stdin") || self.eat("stdout") {
            return Ok(());
        }
        let (direction, client) = if is_input { ("from", "STDIN") } else { ("to", "STDOUT") };
        let place = match string_value(self.peek(0)) {
            Some(_) => "a file",
            None if self.at("program") => "a program",
            None => return Err(self.expected(client)),
        };
        Err(error!(FeatureNotSupported, "COPY {direction} {place} on the server is not supported")
            .with_hint(format!(
                "Use psql's \\copy, which runs on the client, or COPY {} {client}.",
                direction.to_uppercase()
            ))
            .at(self.position()))
    }

    fn copy_option(&mut self) -> Result<CopyOption> {
        let Name { text: name, position } = self.label()?;
        let value = match self.peek(0) {
            Token::Comma | Token::RParen => Argument::Absent,
            Token::Mul => self.copy_columns()?,
            Token::LParen => Argument::Columns(self.parenthesized(Self::copy_column)?),
            Token::Word(_) => Argument::Text(self.label()?.text),
            _ => Argument::Text(self.literal().ok_or_else(|| self.expected("a value"))?),
        };
        Ok(CopyOption { name, position, value })
    }

    fn old_copy_option(&mut self) -> Result<Option<CopyOption>> {
        let position = self.position();
        let (name, value) = if let Some(format) = self.eat_any(&["binary", "csv"]) {
            ("format", Argument::Text(format.to_owned()))
        } else if let Some(name) = self.eat_any(&["header", "freeze"]) {
            (name, Argument::Absent)
        } else if let Some(name) = self.eat_any(&["force quote", "force not null", "force null"]) {
            (name, self.copy_columns()?)
        } else if let Some(name) =
            self.eat_any(&["delimiter", "delimiters", "null", "quote", "escape", "encoding"])
        {
            self.eat("as");
            let value = self.literal().ok_or_else(|| self.expected("a string"))?;
            (name.trim_end_matches('s'), Argument::Text(value))
        } else {
            return Ok(None);
        };
        Ok(Some(CopyOption { name: name.replace(' ', "_"), position, value }))
    }

    fn copy_columns(&mut self) -> Result<Argument> {
        match self.eat_token(&Token::Mul) {
            true => Ok(Argument::Star),
            false => self.separated(Self::name).map(Argument::Columns),
        }
    }

    /// In a list of options, a column may be named by a string.
    fn copy_column(&mut self) -> Result<Name> {
        let position = self.position();
        self.literal().map_or_else(|| self.label(), |text| Ok(Name { text, position }))
    }

    fn eat_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }
}
