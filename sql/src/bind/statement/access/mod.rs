//! Roles, databases and privileges.

use freshet_types::Result;

use crate::Command;
use crate::bind::Binder;
use crate::parse::access::AccessSyntax;

impl<'a> Binder<'a> {
    pub(super) fn access_control(&mut self, syntax: &'a AccessSyntax) -> Result<Command> {
        match *syntax {}
    }

    /// Gives new objects their database and their owner.
    pub(in crate::bind) fn authorize(&self, command: &mut Command) -> Result<()> {
        if let Command::Create { objects, .. } = command {
            for object in objects {
                (object.database, object.owner) =
                    (self.context.catalog.database(), self.context.role);
            }
        }
        Ok(())
    }
}
