//! One run of the `--init` file.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_database::{Client, Declared, Outcome, Session, Statement, Status};
use freshet_types::{Error, SqlState};
use ring::digest::{SHA256, digest};
use tracing::{info, warn};

use super::Script;
use super::record::Record;
use crate::stop::Stop;

/// The first and the longest pause between the attempts at a statement.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

pub struct Run<'a> {
    script: &'a Script,
    session: Session,
    record: Record,
    stop: &'a Stop,
    /// Hears that a statement has to wait for another system.
    on_outage: &'a dyn Fn(),
    /// The SET statements so far, which are part of what the later ones mean.
    settings: String,
    /// Where each object so far is defined, by its label.
    defined: BTreeMap<String, String>,
}

impl<'a> Run<'a> {
    pub fn new(
        script: &'a Script,
        session: Session,
        record: Record,
        stop: &'a Stop,
        on_outage: &'a dyn Fn(),
    ) -> Run<'a> {
        let (settings, defined) = Default::default();
        Run { script, session, record, stop, on_outage, settings, defined }
    }

    pub fn all(mut self) -> Result<()> {
        for statement in &self.script.statements {
            self.apply(statement)?;
        }
        let file = self.script.place(None);
        if self.session.status() != Status::Idle {
            bail!("{file}: it ends inside a transaction, whose writes are lost. Add COMMIT.");
        }
        let existing = self.session.labels();
        for label in self.record.labels() {
            if !existing.contains(&label) {
                self.record.set(&label, None);
            } else if !self.defined.contains_key(&label) {
                warn!("{file}: {label} is no longer in the file, and stays until it is dropped");
            }
        }
        Ok(())
    }

    fn apply(&mut self, statement: &Statement) -> Result<()> {
        let (place, digest) =
            (self.script.place(Some(statement.position())), self.digest(statement));
        let before = self.existing(statement, &place)?;
        let existing = before.as_ref().map(|it| &it.label);
        if let Some(label) = existing
            && let Some(first) = self.defined.insert(label.clone(), place.clone())
        {
            bail!("{place}: {label} is already defined at {first}. Keep one of the statements.");
        }
        let applied = existing.and_then(|label| self.record.get(label)).map(str::to_owned);
        if applied.as_ref() == Some(&digest) {
            return Ok(());
        }
        existing.map_or(Ok(()), |label| self.record.blank(label))?;
        if let Err(error) = self.run_patiently(statement, &place) {
            // A commit that met a stop, a failing disk or a lost node may yet be found at the next start.
            let has_had_no_effect = !self.stop.is_requested()
                && error.state != SqlState::IoError
                && self.session.declared(statement) == before;
            if let Some(label) = existing.filter(|_| applied.is_some() && has_had_no_effect) {
                self.record.set(label, applied.as_deref());
            }
            return Err(self.script.locate(&error, Some(statement)));
        }
        if statement.is_setting() {
            self.settings += &statement.canonical_text();
        }
        let Some(after) = self.session.declared(statement) else { return Ok(()) };
        let label = &after.label;
        match &before {
            None if self.record.get(label) == Some(&*digest) => {
                warn!("{place}: {label} had been dropped, and was created again");
            }
            None => info!("{place}: created {label}"),
            Some(before) if *before != after => info!("{place}: updated {label}"),
            Some(_) => {}
        }
        // A job in the background may yet fail, and the next start must then try again.
        self.record.set(label, Some(if after.is_being_created { "" } else { &digest }));
        self.defined.insert(after.label, place);
        Ok(())
    }

    /// Blank for a password, which a digest would make easier to guess than its verifier does.
    fn digest(&self, statement: &Statement) -> String {
        if statement.has_password() {
            return String::new();
        }
        let text = format!("{};{}", self.settings, statement.canonical_text());
        STANDARD.encode(digest(&SHA256, text.as_bytes()))
    }

    /// What the statement creates, if that exists. A creation that an earlier run left
    /// unfinished is waited for, as that run would have.
    fn existing(&self, statement: &Statement, place: &str) -> Result<Option<Declared>> {
        let mut has_waited = false;
        loop {
            let Some(declared) = self.session.declared(statement) else { return Ok(None) };
            if !declared.is_being_created {
                return Ok(Some(declared));
            }
            if !std::mem::replace(&mut has_waited, true) {
                info!("{place}: waiting for {}, which is still being created", declared.label);
            }
            if self.stop.wait_for(POLL) {
                bail!("{place}: interrupted by a stop");
            }
        }
    }

    /// Tries again for as long as another system cannot be reached, or writes are refused.
    fn run_patiently(&mut self, statement: &Statement, place: &str) -> Result<(), Error> {
        use SqlState::{ConnectionFailure, DiskFull, IoError, UnableToConnect};
        let (mut pause, mut has_spare_attempt) = (FIRST_PAUSE, true);
        loop {
            let mut log = Log(place);
            let outcome = run_to_end(&mut self.session, statement, &mut log);
            self.session.take_notices().iter().for_each(|notice| log.notify(notice));
            self.session.take_warnings().iter().for_each(|warning| warn!("{place}: {warning:#}"));
            let Err(error) = outcome else { return Ok(()) };
            let may_pass = match error.state {
                ConnectionFailure | UnableToConnect | DiskFull => true,
                // A read can miss a node before the cluster does, or the node be back already.
                IoError => !self.session.is_writable() || std::mem::take(&mut has_spare_attempt),
                _ => false,
            };
            if !may_pass || self.session.status() != Status::Idle {
                return Err(error);
            }
            warn!("{place}: not applied yet, and will be tried again: {error:#}");
            (self.on_outage)();
            // A creation that has met the outage goes on by itself.
            if self.stop.wait_for(pause) || self.existing(statement, place).is_err() {
                return Err(error);
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

fn run_to_end(session: &mut Session, statement: &Statement, log: &mut Log) -> Result<(), Error> {
    if let Outcome::Rows(mut rows) = session.run(statement, log)? {
        while rows.next_batch()?.is_some() {}
    }
    Ok(())
}

/// Logs the notices of the statement at this place.
struct Log<'a>(&'a str);

impl Client for Log<'_> {
    fn notify(&mut self, message: &str) {
        info!("{}: {message}", self.0);
    }
}
