//! The statements that control connectors and jobs, and those that make secrets and connections.

use freshet_catalog::{Alteration, Body, Kind, Object, ObjectId, Relation};
use freshet_types::{ConnectorSpec, Error, Options, Result, error};

use super::target::{check_kind, check_owned};
use crate::Command;
use crate::bind::Binder;
use crate::parse::control::{Change, ControlSyntax, Credential, Setting, Value};
use crate::parse::reprint::with_options;
use crate::parse::syntax::{Name, Path, Target};

/// What such a statement does.
#[derive(Clone, Debug)]
pub enum ControlCommand {
    /// Has a connector read or write nothing.
    Pause(ObjectId),
    /// Has it go on.
    Resume(ObjectId),
    /// Has a sink write every key again, or tables that follow PostgreSQL be copied again.
    Resync(ObjectId),
    /// Has a source go on past messages that are gone.
    AcceptGap(ObjectId),
    /// Changes the value of one secret, or the options by which one object connects.
    Reconnect(Alteration),
    /// Checks an object's connection.
    Validate(ObjectId),
    /// Takes a backup.
    Backup {
        /// A path, or a place in S3.
        location: String,
        /// The WITH list, with the values of its secrets.
        options: Options,
    },
    /// Stops the backups with these job ids.
    CancelBackups(Vec<ObjectId>),
    /// Lists the objects that are still being created.
    ShowJobs,
    /// Waits for them.
    Wait,
    /// FLUSH.
    Flush {
        /// Whether to wait for sources and sinks.
        all: bool,
    },
}

impl ControlCommand {
    /// The objects that its user must own.
    pub fn targets(&self) -> Vec<ObjectId> {
        use ControlCommand::*;
        match self {
            Pause(id) | Resume(id) | Resync(id) | AcceptGap(id) | Validate(id) => vec![*id],
            Reconnect(alteration) => alteration.objects.iter().map(|object| object.id).collect(),
            Backup { .. } | CancelBackups(_) | ShowJobs | Wait | Flush { .. } => Vec::new(),
        }
    }
}

impl<'a> Binder<'a> {
    pub(super) fn control(&mut self, syntax: &'a ControlSyntax) -> Result<Command> {
        Ok(Command::Control(match syntax {
            ControlSyntax::Create { name, if_not_exists, definition, body } => {
                return self.create_credential(name, *if_not_exists, definition, body);
            }
            ControlSyntax::Alter { target, if_exists, change } => {
                let Some(object) = self.optional_target(target, *if_exists)? else {
                    return Ok(Command::Skip { tag: target.kind.tag("ALTER") });
                };
                check_connected(object, target.kind, "ALTER")?;
                self.control_change(object, change)?
            }
            ControlSyntax::Validate(target) => {
                let object = self.target(target)?;
                check_connected(object, target.kind, "VALIDATE")?;
                ControlCommand::Validate(object.id)
            }
            ControlSyntax::ShowJobs => ControlCommand::ShowJobs,
            ControlSyntax::Backup { location, with } => self.backup(location, with)?,
            ControlSyntax::CancelJobs(jobs) => {
                if let Some(command) = self.cancel_backups(jobs)? {
                    return Ok(Command::Control(command));
                }
                jobs.iter().try_for_each(|&id| self.check_job(id))?;
                let tag = "CANCEL JOBS".to_owned();
                return Ok(Command::Drop { ids: jobs.clone(), cascade: true, tag });
            }
            ControlSyntax::Wait => ControlCommand::Wait,
            ControlSyntax::Flush { all } => ControlCommand::Flush { all: *all },
        }))
    }

    /// Gives new objects the values of the secrets and connections that their options name.
    pub(super) fn link_connectors(&self, mut command: Command) -> Result<Command> {
        if let Command::Create { objects, .. } = &mut command {
            objects.iter_mut().try_for_each(|object| self.link(object))?;
        }
        Ok(command)
    }

    pub(super) fn link(&self, object: &mut Object) -> Result<()> {
        let is_connection = object.kind() == Kind::Connection;
        let Some(spec) = object.connector_mut() else { return Ok(()) };
        for (option, path) in std::mem::take(&mut spec.links.names) {
            let kind = match &*option {
                name if Options::names_a_connection(name) => Kind::Connection,
                Options::SOURCE => Kind::Source,
                _ => Kind::Secret,
            };
            if is_connection && kind == Kind::Connection {
                return Err(error!(InvalidObjectDefinition, "a connection cannot name another"));
            }
            let path = path.into_iter().map(|text| Name { text, position: 1 }).collect();
            let linked = self.target(&Target { kind, path, parameters: None })?;
            let is_shared = matches!(&linked.body, Body::Source(spec) if spec.is_replication());
            if kind == Kind::Source && !is_shared {
                return Err(error!(WrongObjectType, "{linked} has no tables to follow")
                    .with_hint("FROM takes a source with connector = 'postgres-cdc'."));
            }
            spec.links.objects.insert(option, linked.id.0);
        }
        self.context.catalog.fill_links(spec)
    }

    fn create_credential(
        &mut self,
        name: &Path,
        if_not_exists: bool,
        definition: &str,
        body: &Credential,
    ) -> Result<Command> {
        let (schema, name) = self.creation_name(name)?;
        let body = match body {
            Credential::Secret(secret) => Body::Secret(secret.clone()),
            Credential::Connection(spec) => Body::Connection(spec.clone()),
        };
        let mut object = Object::new(&schema, &name, Relation::default(), body);
        object.definition = definition.to_owned();
        match self.context.catalog.check_name(&object) {
            Err(error) if if_not_exists => {
                self.notices.push(format!("{error}, skipping"));
                return Ok(Command::Skip { tag: object.kind().tag("CREATE") });
            }
            checked => checked?,
        }
        self.link(&mut object)?;
        Ok(Command::Create { objects: vec![object], rows: None })
    }

    fn control_change(&self, object: &Object, change: &Change) -> Result<ControlCommand> {
        let mut changed = object.clone();
        let has_source = object.connector().is_some_and(ConnectorSpec::has_source);
        match change {
            Change::Pause | Change::Options(_) if has_source => {
                return Err(error!(WrongObjectType, "{object} has no connector of its own")
                    .with_hint("Alter its source, whose tables go on together."));
            }
            Change::AcceptGap if object.slot_owner().is_some() => {
                return Err(error!(WrongObjectType, "{object} cannot go on past a gap")
                    .with_hint("Use RESYNC, which copies the rows again."));
            }
            Change::Pause => return Ok(ControlCommand::Pause(object.id)),
            Change::Resume => return Ok(ControlCommand::Resume(object.id)),
            Change::AcceptGap if object.kind() == Kind::Sink => {
                return Err(error!(WrongObjectType, "{object} reads no topic")
                    .with_hint("Accept the gap on the source that it reads."));
            }
            Change::AcceptGap => return Ok(ControlCommand::AcceptGap(object.id)),
            Change::Secret(secret) => changed.body = Body::Secret(secret.clone()),
            Change::Options(settings) => {
                settings.iter().try_for_each(|setting| check_alterable(object, setting))?;
                let is_replaced = |name: &str| settings.iter().any(|new| replaces(new, name));
                if let Some(spec) = changed.connector_mut() {
                    remove_options(spec, is_replaced);
                    settings.iter().for_each(|setting| setting.apply(spec));
                }
                let given = settings.iter().filter(|new| !matches!(new.value, Value::Default));
                changed.definition = with_options(
                    &object.definition,
                    |name, item| (!is_replaced(name)).then_some(item),
                    given.map(|new| new.text.clone()),
                );
                self.link(&mut changed)?;
                self.check_connector(&changed)?;
            }
        }
        Ok(ControlCommand::Reconnect(Alteration {
            objects: vec![changed],
            ..Alteration::default()
        }))
    }

    fn check_job(&self, id: ObjectId) -> Result<()> {
        let catalog = self.context.catalog;
        let job = catalog.get(id).filter(|object| object.database == catalog.database());
        match job.is_some_and(|job| job.is_job()) {
            true => Ok(()),
            false => Err(error!(UndefinedObject, "job {} does not exist", id.0)
                .with_hint("SHOW JOBS lists those that have not ended.")),
        }
    }
}

/// Refuses an object that is not of the written kind, or has nothing to connect to.
fn check_connected(object: &Object, kind: Kind, verb: &str) -> Result<()> {
    check_owned(object, &verb.to_lowercase())?;
    check_kind(object, kind, verb)?;
    match object.body {
        Body::Table(None) => Err(error!(WrongObjectType, "{object} has no connector")),
        Body::TableSink { .. } => Err(error!(WrongObjectType, "{object} has no connector")
            .with_detail("A sink into a table writes in the same commit as its input.")),
        _ => Ok(()),
    }
}

/// False for an option on which the meaning of what has been read or written depends.
pub(super) fn is_alterable(name: &str) -> bool {
    Options::is_about_access(name)
        || Options::is_about_registry(name)
        || name.starts_with("properties.")
        || [Options::CONNECTION, "group.id", "group.id.prefix"].contains(&name)
        || ["batch_num_messages", "batch_size_kb", "concurrent_requests"].contains(&name)
        || ["max_batch_rows", "query.timeout", "jdbc.query.timeout", "transactional"]
            .contains(&name)
}

fn check_alterable(object: &Object, setting: &Setting) -> Result<()> {
    let name = &*setting.name;
    if is_alterable(name) {
        return Ok(());
    }
    Err(Error::unsupported(format_args!("changing option \"{name}\" of {object}"))
        .with_detail("Only the address, the security options and the client's tuning can change.")
        .with_hint(format!("Create another {} with the new value.", object.kind().name()))
        .at(setting.position))
}

/// Whether a new setting takes the place of the option `name`.
fn replaces(new: &Setting, name: &str) -> bool {
    Options::subject(name) == Options::subject(&new.name)
        || !matches!(new.value, Value::Default) && Options::belongs_to(&new.name, name)
}

fn remove_options(spec: &mut ConnectorSpec, is_removed: impl Fn(&str) -> bool) {
    spec.clear_linked_values();
    spec.options.0.retain(|name, _| !is_removed(name));
    spec.links.objects.retain(|name, _| !is_removed(name));
}
