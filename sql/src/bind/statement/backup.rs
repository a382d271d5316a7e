//! BACKUP, and cancelling one. A backup holds every row and credential, and goes wherever the
//! server can write, so it takes a superuser.

use freshet_catalog::{FIRST_USER_ID, Kind, ObjectId};
use freshet_types::{ConnectorSpec, Error, Options, Result, error};

use super::control::ControlCommand;
use crate::bind::Binder;
use crate::parse::syntax::{Name, Target};

impl Binder<'_> {
    pub(super) fn backup(&self, location: &str, with: &ConnectorSpec) -> Result<ControlCommand> {
        if !self.context.catalog.is_superuser(self.context.role) {
            return Err(error!(InsufficientPrivilege, "permission denied to take a backup")
                .with_detail("It takes a superuser."));
        }
        let mut spec = with.clone();
        for (option, path) in std::mem::take(&mut spec.links.names) {
            if Options::names_a_connection(&option) {
                return Err(Error::unsupported("a connection in BACKUP")
                    .with_hint("Give the options themselves. The credentials may be secrets."));
            }
            let path = path.into_iter().map(|text| Name { text, position: 1 }).collect();
            let secret = self.target(&Target { kind: Kind::Secret, path, parameters: None })?;
            spec.links.objects.insert(option, secret.id.0);
        }
        self.context.catalog.fill_links(&mut spec)?;
        Ok(ControlCommand::Backup { location: location.to_owned(), options: spec.options })
    }

    /// The command of a CANCEL JOBS that names backups, which only a superuser can see.
    pub(super) fn cancel_backups(&self, jobs: &[ObjectId]) -> Result<Option<ControlCommand>> {
        let backups = jobs.iter().filter(|&&id| id < FIRST_USER_ID).count();
        if backups == 0 || !self.context.catalog.is_superuser(self.context.role) {
            return Ok(None);
        }
        if backups < jobs.len() {
            return Err(Error::unsupported("cancelling backups together with other jobs")
                .with_hint("Use two statements."));
        }
        Ok(Some(ControlCommand::CancelBackups(jobs.to_vec())))
    }
}
