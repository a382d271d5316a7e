//! The grammar of the statements that control connectors and jobs, and of secrets and connections.

use freshet_catalog::{Kind, ObjectId, Secret};
use freshet_types::{ConnectorSpec, Error, Result, error};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::is_word;
use super::syntax::{Path, Target};

const MAX_SECRET_BYTES: usize = 1 << 20;

/// The kinds of object that can have a connector's options.
const CONNECTED: [Kind; 4] = [Kind::Source, Kind::Table, Kind::Sink, Kind::Connection];

pub(crate) enum ControlSyntax {
    Create { name: Path, if_not_exists: bool, definition: String, body: Credential },
    Alter { target: Target, if_exists: bool, change: Change },
    Validate(Target),
    Backup { location: String, with: ConnectorSpec },
    ShowJobs,
    CancelJobs(Vec<ObjectId>),
    Wait,
    Flush { all: bool },
}

pub(crate) enum Credential {
    Secret(Secret),
    Connection(ConnectorSpec),
}

pub(crate) enum Change {
    Pause,
    Resume,
    AcceptGap,
    Options(Vec<Setting>),
    Secret(Secret),
}

/// One item of an option list.
pub(crate) struct Setting {
    pub name: String,
    pub value: Value,
    pub position: usize,
    /// The item as a definition shows it.
    pub text: String,
}

pub(crate) enum Value {
    Text(String),
    /// The name, with its qualifiers, of a secret or a connection.
    Link(Vec<String>),
    /// As if the option had not been given.
    Default,
}

impl Setting {
    /// Adds the option to `spec`, which does not have it.
    pub fn apply(&self, spec: &mut ConnectorSpec) {
        match &self.value {
            Value::Text(text) => _ = spec.options.0.insert(self.name.clone(), text.clone()),
            Value::Link(path) => _ = spec.links.names.insert(self.name.clone(), path.clone()),
            Value::Default => {}
        }
    }
}

impl Cursor<'_> {
    pub(super) fn control_statement(&mut self) -> Result<Option<ControlSyntax>> {
        Ok(Some(if self.eat("wait") {
            ControlSyntax::Wait
        } else if self.eat("flush") {
            ControlSyntax::Flush { all: self.eat("all") }
        } else if self.eat("backup") {
            self.backup()?
        } else if self.eat("show jobs") {
            ControlSyntax::ShowJobs
        } else if self.eat("cancel jobs") || self.eat("cancel job") {
            ControlSyntax::CancelJobs(self.separated(Self::job)?)
        } else if self.eat("validate") {
            let kind = CONNECTED.into_iter().find(|kind| self.eat(kind.name()));
            let kind = kind.ok_or_else(|| self.expected("SOURCE, TABLE, SINK or CONNECTION"))?;
            ControlSyntax::Validate(self.target(kind)?)
        } else if self.at("create secret") || self.at("create connection") {
            self.create_credential()?
        } else if let Some(kind) = self.controlled_kind() {
            self.expect(&format!("alter {}", kind.name()))?;
            let (if_exists, target) = (self.eat("if exists"), self.target(kind)?);
            ControlSyntax::Alter { target, if_exists, change: self.control_change(kind)? }
        } else {
            return Ok(None);
        }))
    }

    /// `TO 'location' [WITH (...)]`.
    fn backup(&mut self) -> Result<ControlSyntax> {
        self.expect("to")?;
        let refusal = self.expected("a path or an s3:// location in single quotes");
        let location = self.literal().ok_or(refusal)?;
        let with = if self.at("with") { self.with_list()? } else { ConnectorSpec::default() };
        Ok(ControlSyntax::Backup { location, with })
    }

    fn job(&mut self) -> Result<ObjectId> {
        let refusal = self.expected("the id of a job");
        self.literal().and_then(|id| id.parse().ok()).map(ObjectId).ok_or(refusal)
    }

    fn create_credential(&mut self) -> Result<ControlSyntax> {
        let is_secret = !self.eat("create connection") && self.eat("create secret");
        let (if_not_exists, name) = (self.eat("if not exists"), self.path()?);
        let body = match is_secret {
            true => Credential::Secret(self.secret()?),
            false => Credential::Connection(self.with_list()?),
        };
        Ok(ControlSyntax::Create { name, if_not_exists, definition: self.definition(), body })
    }

    /// `[WITH (backend = 'meta')] AS 'value'`.
    fn secret(&mut self) -> Result<Secret> {
        let start = self.position();
        if self.eat("with")
            && self.options()?.0.iter().any(|(name, value)| name != "backend" || value != "meta")
        {
            return Err(Error::unsupported("a secret with options other than backend = 'meta'")
                .with_hint("A secret is kept in the data directory. Leave the WITH list out.")
                .at(start));
        }
        self.expect("as")?;
        if self.at("env") {
            return Err(error!(InsufficientPrivilege, "cannot read the server's environment")
                .with_hint("Only the server's --init file can, as env('NAME').")
                .at(self.position()));
        }
        let is_number = matches!(self.peek(0), Token::Number(..) | Token::Minus);
        let value = if is_number { None } else { self.literal() };
        let value = value.ok_or_else(|| self.expected("a string in single quotes"))?;
        if value.len() > MAX_SECRET_BYTES {
            let limit = MAX_SECRET_BYTES >> 20;
            return Err(error!(ProgramLimitExceeded, "a secret can have at most {limit} MiB"));
        }
        self.redact_previous("[REDACTED]");
        Ok(Secret::new(&value))
    }

    /// The kind of object, if this is an ALTER that makes one of the changes in [`Change`].
    fn controlled_kind(&self) -> Option<Kind> {
        let mut kinds = CONNECTED.into_iter().chain([Kind::Secret]);
        let kind = kinds.find(|kind| self.at("alter") && is_word(self.peek(1), kind.name()))?;
        let has_if_exists = is_word(self.peek(2), "if") && is_word(self.peek(3), "exists");
        let mut after_name = if has_if_exists { 5 } else { 3 };
        while *self.peek(after_name) == Token::Period {
            after_name += 2;
        }
        let words: &[&str] = match kind {
            Kind::Secret => &["with", "as"],
            Kind::Connection => &["connector", "with"],
            _ => &["pause", "resume", "accept", "connector"],
        };
        words.iter().any(|word| is_word(self.peek(after_name), word)).then_some(kind)
    }

    fn control_change(&mut self, kind: Kind) -> Result<Change> {
        Ok(if kind == Kind::Secret {
            Change::Secret(self.secret()?)
        } else if self.eat("pause") {
            Change::Pause
        } else if self.eat("resume") {
            Change::Resume
        } else if self.eat("accept") {
            self.expect("gap")?;
            Change::AcceptGap
        } else {
            self.eat("connector");
            self.expect("with")?;
            Change::Options(self.settings()?)
        })
    }
}
