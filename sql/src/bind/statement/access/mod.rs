//! Roles, databases and privileges: the statements that change them, and the checks that every
//! other statement passes.

mod check;
mod database;
mod grant;
mod password;
mod role;

use std::sync::Arc;

use freshet_catalog::{Alteration, FIRST_USER_ID, Kind, Object};
use freshet_types::{Result, error};

pub(super) use self::check::reads_its_table;
use super::target::check_owned;
use crate::Command;
use crate::bind::Binder;
use crate::parse::access::AccessSyntax;
use crate::parse::syntax::{Name, Target};

/// The command that puts new versions of objects in the place of the old.
fn replace(objects: Vec<Object>, tag: &str) -> Command {
    let tag = tag.to_owned();
    match objects.is_empty() {
        true => Command::Skip { tag },
        false => {
            Command::Alter { alteration: Alteration { objects, ..Alteration::default() }, tag }
        }
    }
}

impl<'a> Binder<'a> {
    /// Each of these statements checks its own privileges.
    pub(super) fn access_control(&mut self, syntax: &'a AccessSyntax) -> Result<Command> {
        match syntax {
            AccessSyntax::CreateRole { name, if_not_exists, options } => {
                let role = self.new_role(name, options)?;
                self.create_global(vec![role], *if_not_exists)
            }
            AccessSyntax::CreateDatabase { name, if_not_exists, owner } => {
                let objects = self.new_database(name, owner.as_ref())?;
                self.create_global(objects, *if_not_exists)
            }
            AccessSyntax::AlterRole { name, options } => self.alter_role(name, options),
            AccessSyntax::Rename { target, to } => self.rename_global(target, to),
            AccessSyntax::SetOwner { target, to } => self.set_database_owner(target, to),
            AccessSyntax::Drop { targets, if_exists } => self.drop_global(targets, *if_exists),
            AccessSyntax::Privileges { change, on } => self.change_privileges(change, on),
            AccessSyntax::DefaultPrivileges { creators, schemas, change, class } => {
                self.change_default_privileges(creators, schemas, change, *class)
            }
            AccessSyntax::Membership { grants, groups, members } => {
                self.change_membership(*grants, groups, members)
            }
            AccessSyntax::ReassignOwned { from, to } => self.reassign_owned(from, to),
            AccessSyntax::DropOwned(roles) => self.drop_owned(roles),
        }
    }

    /// The role that a statement names, perhaps as `current_user`.
    pub(super) fn role_named(&self, name: &Name) -> Result<&'a Arc<Object>> {
        match &*name.text {
            "current_user" | "current_role" | "session_user" => {
                self.context.catalog.require(self.context.role)
            }
            text => self.context.catalog.role(text),
        }
    }

    fn create_global(&mut self, objects: Vec<Object>, if_not_exists: bool) -> Result<Command> {
        match self.context.catalog.check_name(&objects[0]) {
            Ok(()) => Ok(Command::Create { objects, rows: None }),
            Err(taken) if if_not_exists => {
                self.notices.push(format!("{taken}, skipping"));
                Ok(Command::Skip { tag: objects[0].kind().tag("CREATE") })
            }
            Err(taken) => Err(taken),
        }
    }

    /// Refuses to `verb` a role or a database that is not the user's, or that the session is using.
    fn check_disposable(&self, object: &Object, verb: &str) -> Result<()> {
        match object.kind() {
            Kind::Role => self.check_manages(object)?,
            _ => self.check_owner(object)?,
        }
        if object.id < FIRST_USER_ID {
            return check_owned(object, verb);
        }
        match [self.context.role, self.context.catalog.database()].contains(&object.id) {
            true => Err(error!(ObjectInUse, "cannot {verb} {object}, which this session is using")),
            false => Ok(()),
        }
    }

    fn rename_global(&self, target: &Target, to: &Name) -> Result<Command> {
        let before = self.target(target)?;
        self.check_disposable(before, "rename")?;
        if target.kind == Kind::Role {
            role::check_role_name(&to.text)?;
        }
        let after = Object { name: to.text.clone(), ..Object::clone(before) };
        self.context.catalog.check_name(&after)?;
        Ok(replace(vec![after], &target.kind.tag("ALTER")))
    }

    fn drop_global(&mut self, targets: &[Target], if_exists: bool) -> Result<Command> {
        let (kind, mut ids) = (targets[0].kind, Vec::new());
        for target in targets {
            if let Some(object) = self.optional_target(target, if_exists)? {
                self.check_disposable(object, "drop")?;
                ids.push(object.id);
            }
        }
        let (tag, cascade) = (kind.tag("DROP"), kind == Kind::Database);
        Ok(if ids.is_empty() { Command::Skip { tag } } else { Command::Drop { ids, cascade, tag } })
    }
}
