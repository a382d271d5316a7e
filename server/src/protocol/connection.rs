//! A logged-in connection: its loop of messages, and simple queries.
//!
//! A Query or a Sync is answered by exactly one ReadyForQuery, and commits what came before it
//! unless a transaction block is open. After an error in any other message, everything up to the
//! next Sync is skipped.

use std::collections::VecDeque;

use freshet_database::{Outcome, Session, Status};
use freshet_types::Result;
use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::messages::response::{
    CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus,
};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus};

use super::formats::Formats;
use super::wire::{Wire, violation};
use super::{Failure, Service, rest, rows, shutting_down};

/// How many messages are read in search of a Sync.
const MAX_LOOK_AHEAD: usize = 4;

pub struct Connection<'w, 's> {
    pub wire: &'w mut Wire<'s>,
    pub session: Session,
    /// Whether the client is another node's, whose deputy answers for the session when it can.
    pub is_relayed: bool,
    /// Messages that were read early, each with what is wrong with its text.
    ahead: VecDeque<(Request, Result<()>)>,
}

impl<'w, 's> Connection<'w, 's> {
    pub fn new(wire: &'w mut Wire<'s>, session: Session, is_relayed: bool) -> Connection<'w, 's> {
        Connection { wire, session, is_relayed, ahead: VecDeque::new() }
    }

    /// Completes the login.
    pub fn welcome(&mut self, key: BackendKeyData) -> Result<(), Failure> {
        self.send_notices()?;
        self.report_settings()?;
        self.wire.send(key)?;
        self.send_ready()
    }

    /// Answers messages until the client leaves or the service closes.
    pub fn serve(&mut self, service: &Service) -> Result<(), Failure> {
        let mut is_skipping = false;
        loop {
            let (request, encoding) = self.ahead.pop_front().map_or_else(|| self.receive(), Ok)?;
            let wants_ready = matches!(request, Request::Query(_) | Request::Sync(_));
            let result = match request {
                Request::Terminate(_) => return Ok(()),
                _ if service.is_closing() => return Err(shutting_down().into()),
                Request::Sync(_) => {
                    is_skipping = false;
                    self.session.sync().map_err(Failure::from)
                }
                _ if is_skipping => continue,
                _ => encoding.map_err(Failure::from).and_then(|()| self.answer(request)),
            };
            if let Err(failure) = result {
                let Failure::Statement(error) = failure else { return Err(failure) };
                if service.is_closing() {
                    return Err(shutting_down().into());
                }
                self.session.fail();
                self.send_notices()?;
                self.wire.send_error(&error)?;
                if !wants_ready {
                    is_skipping = true;
                    // The Flush that the client may be waiting on is about to be skipped.
                    self.wire.flush()?;
                }
            }
            if wants_ready {
                self.send_ready()?;
            }
        }
    }

    fn receive(&mut self) -> Result<(Request, Result<()>), Failure> {
        if let Some(limit) = self.session.idle_limit()
            && !self.wire.wait_for_input(limit)?
        {
            return Err(Failure::Fatal(self.session.idle_error()));
        }
        self.wire.receive()
    }

    /// Whether a Sync comes before any other statement. A client must send more before it may
    /// expect an answer, so waiting for that holds nothing up, until it has sent a Flush.
    pub fn syncs_next(&mut self) -> Result<bool, Failure> {
        let mut has_flushed = false;
        for place in 0..MAX_LOOK_AHEAD {
            if place == self.ahead.len() {
                if has_flushed && !self.wire.has_input() {
                    break;
                }
                let message = self.receive()?;
                self.ahead.push_back(message);
            }
            match self.ahead[place].0 {
                Request::Sync(_) => return Ok(true),
                Request::Flush(_) => has_flushed = true,
                Request::Close(_) => {}
                _ => break,
            }
        }
        Ok(false)
    }

    fn answer(&mut self, request: Request) -> Result<(), Failure> {
        match request {
            Request::Query(query) => self.query(&query.query),
            Request::Parse(parse) => self.parse(parse),
            Request::Bind(bind) => self.bind(bind),
            Request::Describe(describe) => self.describe(describe),
            Request::Execute(execute) => self.execute(execute),
            Request::Close(close) => self.close(close),
            Request::Flush(_) => self.wire.flush(),
            // A driver may send its data without waiting to hear that COPY was refused.
            Request::CopyData(_) | Request::CopyDone(_) | Request::CopyFail(_) => Ok(()),
            _ => Err(violation("unexpected frontend message")),
        }
    }

    fn query(&mut self, sql: &str) -> Result<(), Failure> {
        self.session.close_statement("");
        self.session.close_portal("");
        let statements = freshet_database::parse(sql)?;
        if statements.is_empty() {
            self.session.sync()?;
            return self.wire.send(EmptyQueryResponse::new());
        }
        for (number, statement) in (1..).zip(&statements) {
            let is_last = number == statements.len();
            // A cancel is for the whole message, even if it comes between two statements.
            if number > 1 {
                self.session.cancel_handle().check_requested()?;
            }
            let tag = match self.session.run_in_turn(statement, is_last, self.wire)? {
                Outcome::Done(tag) => tag,
                Outcome::Rows(mut rows) => {
                    let formats = Formats::all(rows.is_binary());
                    self.wire.send(rows::description(rows.fields(), rows.origins(), &formats))?;
                    let sent = rows::send(self.wire, &mut rows, &formats, &self.session.style())?;
                    rows.tag(sent)
                }
            };
            // A client may take the last tag for success, so a commit that fails must come first.
            if is_last {
                self.session.sync()?;
            }
            self.send_complete(tag)?;
        }
        Ok(())
    }

    pub fn send_complete(&mut self, tag: String) -> Result<(), Failure> {
        self.send_notices()?;
        self.wire.send(CommandComplete::new(tag))
    }

    pub fn send_notices(&mut self) -> Result<(), Failure> {
        for notice in self.session.take_notices() {
            self.wire.send_notice(notice)?;
        }
        self.session.take_warnings().iter().try_for_each(|warning| self.wire.send_warning(warning))
    }

    fn report_settings(&mut self) -> Result<(), Failure> {
        for (name, value) in self.session.take_changed_settings() {
            self.wire.send(ParameterStatus::new(name.to_owned(), value))?;
        }
        Ok(())
    }

    fn send_ready(&mut self) -> Result<(), Failure> {
        self.report_settings()?;
        if self.is_relayed && self.session.is_at_rest() && !self.wire.is_in_message() {
            rest::announce(self.wire, self.session.take_mandate())?;
        }
        self.wire.send(ReadyForQuery::new(match self.session.status() {
            Status::Idle => TransactionStatus::Idle,
            Status::InBlock => TransactionStatus::Transaction,
            Status::Failed => TransactionStatus::Error,
        }))?;
        self.wire.flush()
    }
}
