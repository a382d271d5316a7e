//! The grammar of subscriptions, their cursors and SUBSCRIBE.

use std::time::Duration;

use freshet_types::datetime::{MICROS_PER_SECOND, parse_interval};
use freshet_types::{Error, Result, error};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::session::SessionSyntax;
use super::syntax::{Alter, CreateBody, Path};
use crate::subscription::Start;

pub(crate) const RETENTION: &str = "retention";
const TIMEOUT: &str = "timeout";
const SNAPSHOT: &str = "snapshot";

impl Cursor<'_> {
    /// What follows the name in CREATE SUBSCRIPTION.
    pub(super) fn subscription(&mut self) -> Result<CreateBody> {
        self.refuse(&["connection"], "CREATE SUBSCRIPTION ... ").map_err(|error| {
            error.with_hint("To follow a PostgreSQL server, see docs/postgres-cdc.md.")
        })?;
        self.expect("from")?;
        let from = self.path()?;
        let Some((text, position)) = self.only_option(RETENTION)? else {
            return Err(error!(InvalidParameterValue, "option \"{RETENTION}\" is required")
                .with_hint("Say for how long changes are kept: WITH (retention = '1 day').")
                .at(self.position()));
        };
        let retention_seconds = retention(&text).map_err(|error| error.at(position))?;
        Ok(CreateBody::Subscription { from, retention_seconds })
    }

    /// What follows ALTER SUBSCRIPTION ... SET RETENTION.
    pub(super) fn new_retention(&mut self) -> Result<Alter> {
        if !self.eat("to") {
            self.expect_token(&Token::Eq)?;
        }
        let written = self.written_on_a_line(|cursor| {
            cursor.literal().ok_or_else(|| cursor.expected("an interval in single quotes"))
        })?;
        let seconds = retention(&written.tree).map_err(|error| error.at(written.position))?;
        Ok(Alter::Retention { seconds, written: written.text })
    }

    /// What follows DECLARE ... SUBSCRIPTION.
    pub(super) fn subscription_cursor(
        &mut self,
        name: String,
        is_binary: bool,
    ) -> Result<SessionSyntax> {
        self.expect("cursor for")?;
        let subscription = self.path()?;
        let start = if self.eat("full") {
            Start::Full
        } else if !self.eat("since") || self.eat_last_call("now") || self.eat_last_call("proctime")
        {
            Start::Now
        } else if self.eat_last_call("begin") {
            Start::Begin
        } else {
            Start::Since(Box::new(self.expression()?))
        };
        Ok(SessionSyntax::Follow { name, is_binary, subscription, start })
    }

    /// Takes `function()`, if that is all that is left.
    fn eat_last_call(&mut self, function: &str) -> bool {
        self.remaining() == 3
            && (self.peek(1), self.peek(2)) == (&Token::LParen, &Token::RParen)
            && self.eat(function)
            && self.eat_token(&Token::LParen)
            && self.eat_token(&Token::RParen)
    }

    /// For how long a FETCH waits.
    pub(super) fn fetch_timeout(&mut self) -> Result<Duration> {
        let Some((text, position)) = self.only_option(TIMEOUT)? else { return Ok(Duration::ZERO) };
        let micros = parse_interval(&text).map_err(|error| error.at(position))?.span_micros();
        if micros < 0 {
            return Err(error!(InvalidParameterValue, "a timeout cannot be negative").at(position));
        }
        Ok(Duration::from_micros(micros.try_into().unwrap_or(u64::MAX)))
    }

    /// What follows SUBSCRIBE: the relation, and whether its rows come before its changes.
    pub(super) fn subscribe(&mut self) -> Result<(Path, bool)> {
        self.eat("to");
        if *self.peek(0) == Token::LParen {
            return Err(self
                .unsupported("SUBSCRIBE to a query")
                .with_hint("Create a materialized view of the query, and subscribe to that."));
        }
        let relation = self.path()?;
        self.refuse(&["as of", "up to", "envelope", "within timestamp"], "SUBSCRIBE ... ")?;
        let Some((text, position)) = self.only_option(SNAPSHOT)? else {
            return Ok((relation, true));
        };
        let invalid = |_| error!(InvalidParameterValue, "option \"{SNAPSHOT}\" is true or false");
        let is_full =
            text.to_ascii_lowercase().parse::<bool>().map_err(|cause| invalid(cause).at(position));
        Ok((relation, is_full?))
    }

    /// Refuses a SUBSCRIBE that is not inside a COPY.
    pub(super) fn refuse_bare_subscribe(&self) -> Result<()> {
        if !self.at("subscribe") {
            return Ok(());
        }
        Err(Error::unsupported("SUBSCRIBE outside COPY")
            .with_hint("Write COPY (SUBSCRIBE TO name) TO STDOUT, or use CREATE SUBSCRIPTION.")
            .at(self.position()))
    }

    /// The value and the position of the one option that a WITH list here may have.
    fn only_option(&mut self, wanted: &str) -> Result<Option<(String, usize)>> {
        if !self.eat("with") {
            return Ok(None);
        }
        let mut options = self.options()?;
        match self.options.iter().find(|(name, _)| name != wanted) {
            Some((name, position)) => {
                Err(error!(InvalidParameterValue, "unrecognized option \"{name}\"")
                    .with_hint(format!("The only option here is \"{wanted}\"."))
                    .at(*position))
            }
            None => Ok(options.0.remove(wanted).zip(self.options.first().map(|option| option.1))),
        }
    }
}

/// An interval in seconds, rounded up. A month has 30 days.
fn retention(text: &str) -> Result<u32> {
    let micros = u128::try_from(parse_interval(text)?.span_micros()).unwrap_or(0);
    let seconds = u32::try_from(micros.div_ceil(MICROS_PER_SECOND as u128)).ok();
    seconds.filter(|&seconds| seconds > 0).ok_or_else(|| {
        error!(InvalidParameterValue, "retention is out of range")
            .with_detail("It must be positive, and at most 136 years.")
    })
}
