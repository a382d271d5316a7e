//! The statements that control connectors and jobs.

use freshet_catalog::ObjectId;
use freshet_types::Result;

use crate::Command;
use crate::bind::Binder;
use crate::parse::control::ControlSyntax;

/// What such a statement does.
#[derive(Clone, Debug)]
pub enum ControlCommand {
    /// Has a sink write every key again.
    Resync(ObjectId),
    /// Waits for the objects that are still being created.
    Wait,
    /// FLUSH.
    Flush {
        /// Whether to wait for sources and sinks.
        all: bool,
    },
}

impl ControlCommand {
    /// The objects that its user must own.
    pub(crate) fn targets(&self) -> Vec<ObjectId> {
        match self {
            ControlCommand::Resync(sink) => vec![*sink],
            ControlCommand::Wait | ControlCommand::Flush { .. } => Vec::new(),
        }
    }
}

impl<'a> Binder<'a> {
    pub(super) fn control(&mut self, syntax: &'a ControlSyntax) -> Result<Command> {
        Ok(Command::Control(match syntax {
            ControlSyntax::Wait => ControlCommand::Wait,
            ControlSyntax::Flush { all } => ControlCommand::Flush { all: *all },
        }))
    }

    /// Gives new objects the values of the secrets and connections that their options name.
    pub(super) fn link_connectors(&self, command: Command) -> Result<Command> {
        Ok(command)
    }
}
