//! The grammar of DROP, SHOW, SET and RESET.

use freshet_types::Result;
use sqlparser::tokenizer::Token;

use super::create::UNSUPPORTED_KINDS;
use super::cursor::Cursor;
use super::syntax::{Kind, Show, Syntax};

const LISTS: [(&str, Kind); 5] = [
    ("tables", Kind::Table),
    ("sources", Kind::Source),
    ("sinks", Kind::Sink),
    ("views", Kind::View),
    ("materialized views", Kind::MaterializedView),
];

#[rustfmt::skip]
const UNSUPPORTED_LISTS: &[&str] = &[
    "cluster", "connections", "cursors", "functions", "indexes", "internal tables", "processlist",
    "secrets", "subscription cursors", "subscriptions",
];

/// Settings that the standard spells as several words.
const SPELLED_OUT: [(&str, &str); 3] = [
    ("time zone", "timezone"),
    ("transaction isolation level", "transaction_isolation"),
    ("session authorization", "session_authorization"),
];

impl Cursor<'_> {
    pub(super) fn drop(&mut self) -> Result<Syntax> {
        self.refuse(UNSUPPORTED_KINDS, "DROP ")?;
        let kind = self.kind()?;
        let if_exists = self.eat("if exists");
        let name = self.path()?;
        if *self.peek(0) == Token::Comma {
            return Err(self.unsupported("dropping several objects in one statement"));
        }
        let cascade = !self.eat("restrict") && self.eat("cascade");
        Ok(Syntax::Drop { kind, name, if_exists, cascade })
    }

    pub(super) fn show(&mut self) -> Result<Syntax> {
        self.refuse(UNSUPPORTED_LISTS, "SHOW ")?;
        self.refuse(&["jobs"], "SHOW ")
            .map_err(|error| error.with_hint("Use SELECT * FROM freshet.jobs."))?;
        let show = if let Some((_, kind)) = LISTS.into_iter().find(|(words, _)| self.eat(words)) {
            let schema = if self.eat("from") { Some(self.name()?) } else { None };
            Show::Objects { kind, schema, like: self.like()? }
        } else if self.eat("databases") {
            Show::Databases { like: self.like()? }
        } else if self.eat("schemas") {
            Show::Schemas { like: self.like()? }
        } else if self.eat("columns") {
            self.expect("from")?;
            Show::Columns { relation: self.path()?, like: self.like()? }
        } else if self.eat("create") {
            self.refuse(UNSUPPORTED_KINDS, "SHOW CREATE ")?;
            Show::Create(self.kind()?, self.path()?)
        } else if self.eat("all") || self.eat("parameters") {
            return Ok(Syntax::ShowVariable(None));
        } else {
            return Ok(Syntax::ShowVariable(Some(self.setting_name()?)));
        };
        Ok(Syntax::Show(show))
    }

    fn like(&mut self) -> Result<Option<String>> {
        if !self.eat("like") {
            return Ok(None);
        }
        self.literal().map(Some).ok_or_else(|| self.expected("a pattern in single quotes"))
    }

    /// The name of a setting in lower case, as settings ignore case even in quotes.
    fn setting_name(&mut self) -> Result<String> {
        match SPELLED_OUT.into_iter().find(|(words, _)| self.eat(words)) {
            Some((_, name)) => Ok(name.to_owned()),
            None => Ok(self.dotted_name()?.to_ascii_lowercase()),
        }
    }

    pub(super) fn set(&mut self) -> Result<Syntax> {
        self.refuse(&["session characteristics", "session authorization"], "SET ")?;
        self.eat("session");
        self.refuse(&["local", "transaction", "constraints", "role"], "SET ")?;
        let shorthands =
            [("time zone", "timezone"), ("names", "client_encoding"), ("schema", "search_path")];
        let name = match shorthands.into_iter().find(|(words, _)| self.eat(words)) {
            Some((_, name)) => name.to_owned(),
            None => {
                let name = self.setting_name()?;
                if !self.eat("to") && !self.eat_token(&Token::Eq) {
                    return Err(self.expected("TO or \"=\""));
                }
                name
            }
        };
        if self.eat("default") || (name == "timezone" && self.eat("local")) {
            return Ok(Syntax::Set { name, value: None });
        }
        let mut values = vec![self.setting_value()?];
        while self.eat_token(&Token::Comma) {
            values.push(self.setting_value()?);
        }
        Ok(Syntax::Set { name, value: Some(values.join(", ")) })
    }

    fn setting_value(&mut self) -> Result<String> {
        self.literal().map_or_else(|| Ok(self.label()?.text), Ok)
    }

    pub(super) fn reset(&mut self) -> Result<Syntax> {
        match self.eat("all") {
            true => Ok(Syntax::Reset(None)),
            false => Ok(Syntax::Reset(Some(self.setting_name()?))),
        }
    }
}
