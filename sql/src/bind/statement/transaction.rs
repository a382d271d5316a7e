//! The statements about the session itself.

use freshet_types::Result;

use crate::Command;
use crate::bind::Binder;
use crate::parse::session::SessionSyntax;

/// What such a statement does.
#[derive(Clone, Debug)]
pub enum SessionCommand {
    /// Returns the setting of this lower-case name, or all of them.
    ShowVariable(Option<String>),
    /// Changes a setting.
    Set {
        /// Its name, in lower case.
        name: String,
        /// `None` for its default. The items of a list are joined by `, `.
        value: Option<String>,
    },
    /// Returns the setting of this lower-case name, or every setting, to its default.
    Reset(Option<String>),
}

impl<'a> Binder<'a> {
    pub(super) fn session(&mut self, syntax: &'a SessionSyntax) -> Result<Command> {
        Ok(Command::Session(match syntax {
            SessionSyntax::ShowVariable(name) => SessionCommand::ShowVariable(name.clone()),
            SessionSyntax::Set { name, value } => {
                SessionCommand::Set { name: name.clone(), value: value.clone() }
            }
            SessionSyntax::Reset(name) => SessionCommand::Reset(name.clone()),
        }))
    }
}
