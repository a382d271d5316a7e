//! Portals: statements with their parameters, whose rows are read in instalments. A cursor is one.
//!
//! A portal's statement runs once, when it is first asked for rows. The portal lasts until its
//! transaction ends, unless it is a cursor WITH HOLD or that of a subscription.

use std::sync::Arc;
use std::time::Duration;

use freshet_sql::Command;
use freshet_sql::session::Movement;
use freshet_types::{Error, Field, Result, error};
use parking_lot::Mutex;

use super::ending::aborted;
use super::prepared::{rolls_back, stale};
use super::{Prepared, Session, Status, check_room};
use crate::Client;
use crate::rows::{Outcome, Rows, Stream};
use crate::subscription::Feed;

/// The protocol's code for binary values.
const BINARY: i16 = 1;

/// A statement that is ready to run, or running.
pub struct Portal {
    pub(super) statement: Arc<Prepared>,
    formats: Vec<i16>,
    progress: Progress,
    /// Its place among all that the session has opened.
    pub(super) number: u64,
    pub(super) is_held: bool,
}

enum Progress {
    /// With a packed row of parameters.
    Bound(Vec<u8>),
    Fetching(Stream),
    Following(Arc<Mutex<Feed>>),
    Done,
}

impl Portal {
    /// Its statement.
    pub fn statement(&self) -> &Prepared {
        &self.statement
    }

    /// The format codes of its columns.
    pub fn formats(&self) -> &[i16] {
        &self.formats
    }

    /// Whether running it starts a statement that might be the last of its transaction. A COPY
    /// always is, since what follows it is its own data.
    pub fn may_have_sequel(&self) -> bool {
        matches!(self.progress, Progress::Bound(_))
            && !self.statement.is(|command| matches!(command, Command::Copy(_)))
    }

    pub(super) fn holds_rows(&self) -> bool {
        matches!(&self.progress, Progress::Fetching(stream) if !stream.has_ended())
            || self.feed().is_some_and(|feed| feed.lock().is_in_snapshot())
    }

    /// What it reads, if it is the cursor of a subscription.
    pub(super) fn feed(&self) -> Option<&Arc<Mutex<Feed>>> {
        match &self.progress {
            Progress::Following(feed) => Some(feed),
            _ => None,
        }
    }
}

impl Session {
    /// Gives a statement a packed row of parameters, and the format codes of its result.
    pub fn open_portal(
        &mut self,
        name: &str,
        statement: Arc<Prepared>,
        parameters: Vec<u8>,
        formats: Vec<i16>,
    ) -> Result<()> {
        self.add_portal(name, statement, formats, Progress::Bound(parameters), false)
    }

    pub(super) fn declare(
        &mut self,
        name: &str,
        rows: Rows,
        is_held: bool,
        is_binary: bool,
    ) -> Result<()> {
        let statement = Arc::new(Prepared::of_cursor(rows.fields(), rows.origins().to_vec()));
        let formats = if is_binary { vec![BINARY] } else { Vec::new() };
        self.add_portal(name, statement, formats, Progress::Fetching(Stream::new(rows)), is_held)
    }

    pub(super) fn declare_following(
        &mut self,
        name: &str,
        fields: &[Field],
        feed: Feed,
        is_binary: bool,
    ) -> Result<()> {
        let statement = Arc::new(Prepared::of_cursor(fields, Vec::new()));
        let formats = if is_binary { vec![BINARY] } else { Vec::new() };
        let progress = Progress::Following(Arc::new(Mutex::new(feed)));
        self.add_portal(name, statement, formats, progress, true)
    }

    fn add_portal(
        &mut self,
        name: &str,
        statement: Arc<Prepared>,
        formats: Vec<i16>,
        progress: Progress,
        is_held: bool,
    ) -> Result<()> {
        if !name.is_empty() {
            if self.portals.contains_key(name) {
                return Err(error!(DuplicateCursor, "cursor \"{name}\" already exists"));
            }
            check_room(self.portals.len(), "portals")?;
        }
        let number = self.portals_opened;
        self.portals_opened += 1;
        self.portals
            .insert(name.to_owned(), Portal { statement, formats, progress, number, is_held });
        Ok(())
    }

    /// The portal of this name, if it may run now.
    pub fn portal(&self, name: &str) -> Result<&Portal> {
        let portal = self.portals.get(name).ok_or_else(|| missing("portal", name))?;
        if self.status() == Status::Failed && !portal.statement.is(rolls_back) {
            return Err(aborted());
        }
        Ok(portal)
    }

    /// Closes a portal, and says whether there was one of this name.
    pub fn close_portal(&mut self, name: &str) -> bool {
        self.portals.remove(name).is_some()
    }

    /// Runs a portal, for up to `limit` more of its rows. A blank statement has no outcome.
    pub fn execute_portal(
        &mut self,
        name: &str,
        limit: u64,
        is_last: bool,
        client: &mut dyn Client,
    ) -> Result<Option<Outcome>> {
        self.portal(name)?;
        self.start_statement();
        Ok(match self.start_portal(name, is_last, client)? {
            Started::Rows(stream) => Some(Outcome::Rows(stream.part(limit))),
            Started::Done(tag) => tag.map(Outcome::Done),
        })
    }

    fn start_portal(
        &mut self,
        name: &str,
        is_last: bool,
        client: &mut dyn Client,
    ) -> Result<Started> {
        let portal = self.portals.get_mut(name).ok_or_else(|| missing("portal", name))?;
        let parameters = match &mut portal.progress {
            Progress::Bound(parameters) => std::mem::take(parameters),
            Progress::Fetching(stream) if !stream.has_failed() => {
                return Ok(Started::Rows(stream.clone()));
            }
            _ => {
                return Err(error!(
                    ObjectNotInPrerequisiteState,
                    "portal \"{name}\" cannot be run"
                ));
            }
        };
        portal.progress = Progress::Done;
        let statement = Arc::clone(&portal.statement);
        let (started, progress) = match self.execute(&statement, &parameters, is_last, client)? {
            None => (Started::Done(None), Progress::Bound(parameters)),
            Some(Outcome::Done(tag)) => (Started::Done(Some(tag)), Progress::Done),
            // A FETCH or an EXECUTE may find another cursor or statement than it described.
            Some(Outcome::Rows(rows)) if Some(rows.fields()) != statement.fields() => {
                return Err(stale());
            }
            Some(Outcome::Rows(rows)) => {
                let stream = Stream::new(rows);
                (Started::Rows(stream.clone()), Progress::Fetching(stream))
            }
        };
        // The statement may have closed its own portal.
        if let Some(portal) = self.portals.get_mut(name) {
            portal.progress = progress;
        }
        Ok(started)
    }

    /// FETCH, or if it `skips`, MOVE.
    pub(super) fn fetch(
        &mut self,
        cursor: &str,
        movement: Movement,
        skips: bool,
        timeout: Duration,
        client: &mut dyn Client,
    ) -> Result<Outcome> {
        let portal = self.portals.get(cursor).ok_or_else(|| missing("cursor", cursor))?;
        let (is_binary, origins) =
            (portal.formats == [BINARY], portal.statement.origins().to_vec());
        // Only DECLARE can make the rows of a FETCH binary.
        let is_binary = is_binary && portal.statement.is_cursor();
        if let Some(feed) = portal.feed().cloned() {
            let statement = Arc::clone(&portal.statement);
            let changes = self.fetch_changes(feed, movement, timeout, client)?;
            let rows = Rows::of_changes(statement.fields().unwrap_or_default(), changes);
            return Ok(match skips {
                true => Outcome::Done(format!("MOVE {}", Stream::new(rows).skip(u64::MAX)?)),
                false => Outcome::Rows(rows.fetched(is_binary)),
            });
        }
        let is_utility = portal.statement.is(|command| !matches!(command, Command::Select { .. }));
        let started =
            if is_utility { None } else { Some(self.start_portal(cursor, false, client)?) };
        let Some(Started::Rows(stream)) = started else {
            return Err(error!(ObjectNotInPrerequisiteState, "portal \"{cursor}\" cannot be run"));
        };
        let position = stream.position();
        let is_on_row = position > 0 && !stream.has_ended();
        let (passed, wanted) = match movement {
            Movement::Forward(0) | Movement::Relative(0) if skips => {
                return Ok(Outcome::Done(format!("MOVE {}", u8::from(is_on_row))));
            }
            Movement::Forward(0) | Movement::Relative(0) if !is_on_row => (0, 0),
            Movement::Absolute(0) if position == 0 => (0, 0),
            Movement::Forward(count @ 1..) => (0, count),
            Movement::Relative(ahead @ 1..) => (ahead - 1, 1),
            Movement::Absolute(number) if number > position => (number - position - 1, 1),
            _ => {
                return Err(error!(ObjectNotInPrerequisiteState, "cursor can only scan forward")
                    .with_hint("Declare it again, or keep the rows that are needed twice."));
            }
        };
        stream.skip(passed)?;
        if skips {
            return Ok(Outcome::Done(format!("MOVE {}", stream.skip(wanted)?)));
        }
        Ok(Outcome::Rows(stream.part(wanted).fetched(is_binary)).described(origins))
    }
}

enum Started {
    Rows(Stream),
    /// With the command tag, unless the statement is blank.
    Done(Option<String>),
}

pub(super) fn missing(kind: &str, name: &str) -> Error {
    error!(InvalidCursorName, "{kind} \"{name}\" does not exist")
}
