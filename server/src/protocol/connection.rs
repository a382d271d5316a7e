//! A logged-in connection: its loop of messages, and simple queries.
//!
//! A Query or a Sync is answered by exactly one ReadyForQuery. After an error in any other message,
//! everything up to the next Sync is skipped.

use std::collections::HashMap;
use std::rc::Rc;

use freshet_database::{Outcome, Session};
use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::messages::response::{
    CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus,
};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus};

use super::extended::{Portal, PreparedStatement};
use super::formats::Formats;
use super::rows::{self, Cursor};
use super::wire::{Wire, violation};
use super::{Failure, Service, shutting_down};

pub struct Connection<'w, 's> {
    pub wire: &'w mut Wire<'s>,
    pub session: Session,
    /// By name; the unnamed one has the empty name. So too for portals.
    pub statements: HashMap<String, Rc<PreparedStatement>>,
    pub portals: HashMap<String, Portal>,
    /// The settings as the client last heard them.
    reported: Vec<(&'static str, String)>,
}

impl<'w, 's> Connection<'w, 's> {
    pub fn new(wire: &'w mut Wire<'s>, session: Session) -> Connection<'w, 's> {
        let (statements, portals) = (HashMap::new(), HashMap::new());
        Connection { wire, session, statements, portals, reported: Vec::new() }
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
            let (request, encoding) = self.wire.receive()?;
            let is_query = matches!(request, Request::Query(_));
            let result = match request {
                Request::Terminate(_) => return Ok(()),
                _ if service.is_closing() => return Err(shutting_down().into()),
                Request::Sync(_) => {
                    is_skipping = false;
                    self.send_ready()
                }
                _ if is_skipping => continue,
                _ => encoding.map_err(Failure::from).and_then(|()| self.answer(request)),
            };
            if let Err(failure) = result {
                let Failure::Statement(error) = failure else { return Err(failure) };
                if service.is_closing() {
                    return Err(shutting_down().into());
                }
                self.send_notices()?;
                self.wire.send_error(&error)?;
                if !is_query {
                    is_skipping = true;
                    // The Flush that the client may be waiting on is about to be skipped.
                    self.wire.flush()?;
                }
            }
            if is_query {
                self.send_ready()?;
            }
        }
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
        self.statements.remove("");
        let statements = freshet_database::parse(sql)?;
        if statements.is_empty() {
            return self.wire.send(EmptyQueryResponse::new());
        }
        for statement in &statements {
            let tag = match self.session.run(statement, self.wire)? {
                Outcome::Done(tag) => tag,
                Outcome::Rows(rows) => {
                    let formats = Formats::default();
                    self.wire.send(rows::description(rows.fields(), &formats))?;
                    let mut cursor = Cursor::new(rows);
                    let sent = cursor.send(self.wire, &formats, &self.session.style(), u64::MAX)?;
                    cursor.tag(sent)
                }
            };
            self.send_complete(tag)?;
        }
        Ok(())
    }

    pub fn send_complete(&mut self, tag: String) -> Result<(), Failure> {
        self.send_notices()?;
        self.wire.send(CommandComplete::new(tag))
    }

    pub fn send_notices(&mut self) -> Result<(), Failure> {
        self.session.take_notices().into_iter().try_for_each(|notice| self.wire.send_notice(notice))
    }

    fn report_settings(&mut self) -> Result<(), Failure> {
        let current = self.session.reported_settings();
        if current != self.reported {
            for (name, value) in current.iter().filter(|setting| !self.reported.contains(setting)) {
                self.wire.send(ParameterStatus::new((*name).to_owned(), value.clone()))?;
            }
            self.reported = current;
        }
        Ok(())
    }

    fn send_ready(&mut self) -> Result<(), Failure> {
        // A portal lasts only as long as its transaction, and holds a snapshot until then.
        self.portals.clear();
        self.report_settings()?;
        self.wire.send(ReadyForQuery::new(TransactionStatus::Idle))?;
        self.wire.flush()
    }
}
