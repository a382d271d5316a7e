//! The grammar of SHOW, SET and RESET.

use freshet_catalog::Kind;
use freshet_types::{Result, error};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::is_word;
use super::reprint::quote_name;
use super::session::SessionSyntax;
use super::syntax::{Show, Syntax};
use crate::session::SessionCommand;

const LISTS: [(&str, Kind); 9] = [
    ("tables", Kind::Table),
    ("sources", Kind::Source),
    ("sinks", Kind::Sink),
    ("subscriptions", Kind::Subscription),
    ("secrets", Kind::Secret),
    ("connections", Kind::Connection),
    ("functions", Kind::Function),
    ("views", Kind::View),
    ("materialized views", Kind::MaterializedView),
];

#[rustfmt::skip]
const UNSUPPORTED_LISTS: &[&str] = &[
    "cluster", "internal tables", "processlist",
];

/// Settings that the standard spells as several words.
const SPELLED_OUT: [(&str, &str); 3] = [
    ("time zone", "timezone"),
    ("transaction isolation level", "transaction_isolation"),
    ("session authorization", "session_authorization"),
];

/// Settings whose value may follow these words at once.
const SHORTHANDS: [(&str, &str); 5] = [
    ("time zone", "timezone"),
    ("names", "client_encoding"),
    ("schema", "search_path"),
    ("role", "role"),
    ("session authorization", "session_authorization"),
];

fn show_variable(name: Option<String>) -> Syntax {
    Syntax::Session(SessionSyntax::Plain(SessionCommand::ShowVariable(name)))
}

impl Cursor<'_> {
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
            Show::Objects { kind: Kind::Schema, schema: None, like: self.like()? }
        } else if self.eat("indexes") {
            self.expect("from")?;
            Show::Indexes(self.path()?)
        } else if self.eat("columns") {
            self.expect("from")?;
            Show::Columns { relation: self.path()?, like: self.like()? }
        } else if self.eat("create") {
            let kind = self.kind("SHOW CREATE ")?;
            Show::Create(self.target(kind)?)
        } else if self.at("cursors") || self.at("subscription cursors") {
            let command =
                SessionCommand::ShowCursors { of_subscriptions: self.eat("subscription") };
            self.advance();
            return Ok(Syntax::Session(SessionSyntax::Plain(command)));
        } else if self.eat("all") || self.eat("parameters") {
            return Ok(show_variable(None));
        } else {
            return Ok(show_variable(Some(self.setting_name()?)));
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

    pub(super) fn set(&mut self) -> Result<SessionCommand> {
        let is_local = *self.peek(1) != Token::Period && self.eat("local");
        let is_spelled_out = self.at("session characteristics") || self.at("session authorization");
        if !is_local && !is_spelled_out && *self.peek(1) != Token::Period {
            self.eat("session");
        }
        if let Some(command) = self.set_for_transactions()? {
            return Ok(command);
        }
        let is_named =
            matches!(self.peek(1), Token::Period | Token::Eq) || is_word(self.peek(1), "to");
        let name = match SHORTHANDS.into_iter().find(|(words, _)| !is_named && self.eat(words)) {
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
            return Ok(SessionCommand::Set { name, value: None, is_local });
        }
        if name == "timezone" && self.eat("interval") {
            let value = Some(self.hours_east()?.to_string());
            return Ok(SessionCommand::Set { name, value, is_local });
        }
        let mut values = self.separated(Self::setting_value)?;
        if name == "search_path" {
            values.iter_mut().for_each(|schema| *schema = quote_name(schema));
        }
        Ok(SessionCommand::Set { name, value: Some(values.join(", ")), is_local })
    }

    /// The rest of `INTERVAL '-03:30' HOUR TO MINUTE`.
    fn hours_east(&mut self) -> Result<f64> {
        let text = self.literal().ok_or_else(|| self.expected("a string in single quotes"))?;
        let _ = self.eat("hour to minute") || self.eat("hour");
        let (hours, minutes) = text.trim().split_once(':').unwrap_or((text.trim(), "0"));
        match (hours.parse::<f64>(), minutes.parse::<u8>()) {
            (Ok(hours), Ok(minutes @ 0..60)) => {
                Ok(hours + (f64::from(minutes) / 60.0).copysign(hours))
            }
            _ => Err(error!(InvalidParameterValue, "time zone \"{text}\" not recognized")
                .with_hint("Write the interval as hours and minutes, such as '-03:30'.")),
        }
    }

    fn setting_value(&mut self) -> Result<String> {
        self.literal().map_or_else(|| Ok(self.label()?.text), Ok)
    }

    pub(super) fn reset(&mut self) -> Result<SessionCommand> {
        match self.eat("all") {
            true => Ok(SessionCommand::Reset(None)),
            false => Ok(SessionCommand::Reset(Some(self.setting_name()?))),
        }
    }
}
