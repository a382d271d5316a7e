//! Making and changing roles. Nobody but a superuser can give a role more than they have.

use std::collections::BTreeMap;

use freshet_catalog::{Body, Kind, Object, ObjectId, ROOT, Relation, Role, UNASSIGNED};
use freshet_types::{Error, Result, error};

use super::super::target::check_owned;
use super::{password, replace};
use crate::Command;
use crate::bind::Binder;
use crate::parse::access::{Attribute, RoleOption};
use crate::parse::syntax::Name;

pub(super) fn check_role_name(name: &str) -> Result<()> {
    let special = ["public", "none", "current_user", "current_role", "session_user"];
    match special.contains(&name) || name.starts_with("pg_") {
        true => Err(error!(ReservedName, "role name \"{name}\" is reserved")),
        false => Ok(()),
    }
}

fn attribute_mut(role: &mut Role, attribute: Attribute) -> &mut bool {
    match attribute {
        Attribute::Superuser => &mut role.is_superuser,
        Attribute::Login => &mut role.can_login,
        Attribute::CreateDatabase => &mut role.creates_databases,
        Attribute::CreateRole => &mut role.creates_roles,
        Attribute::CreateConnector => &mut role.creates_connectors,
    }
}

/// A copy of a role's object, changed.
pub(super) fn changed(object: &Object, change: impl FnOnce(&mut Role)) -> Object {
    let mut object = object.clone();
    if let Body::Role(role) = &mut object.body {
        change(role);
    }
    object
}

impl Binder<'_> {
    /// A role whose privileges the user has, and to which they may therefore give objects.
    pub(in crate::bind::statement) fn own_role(&self, name: &Name) -> Result<ObjectId> {
        let role = self.role_named(name)?;
        match self.context.catalog.is_member(self.context.role, role.id) {
            true => Ok(role.id),
            false => Err(error!(InsufficientPrivilege, "must be a member of {role}")),
        }
    }

    /// Refuses a role that the user may not alter, drop or grant.
    pub(super) fn check_manages(&self, role: &Object) -> Result<()> {
        let (catalog, user) = (self.context.catalog, self.context.role);
        // Whoever could set the password of a role with more rights could log in as it.
        let is_lesser = role.role().is_some_and(|role| self.could_create(role));
        let is_creator = role.owner == user && catalog.has_attribute(user, |me| me.creates_roles);
        match catalog.is_superuser(user) || is_creator && is_lesser {
            true => Ok(()),
            false => Err(error!(InsufficientPrivilege, "permission denied for {role}")
                .with_detail("It takes a superuser, or the user with CREATEROLE who created it.")),
        }
    }

    fn could_create(&self, role: &Role) -> bool {
        self.context.catalog.has_attribute(self.context.role, |me| {
            !role.is_superuser
                && me.creates_databases >= role.creates_databases
                && me.creates_connectors >= role.creates_connectors
        })
    }

    fn with_options(&self, mut role: Role, options: &[RoleOption]) -> Result<Role> {
        for option in options {
            match option {
                RoleOption::Attribute(which, value) => *attribute_mut(&mut role, *which) = *value,
                RoleOption::Password(text) => {
                    role.verifier = text.as_deref().map(password::verifier).transpose()?;
                }
                RoleOption::InRoles(groups) => {
                    for group in groups {
                        let group = self.role_named(group)?;
                        self.check_manages(group)?;
                        role.member_of.insert(group.id);
                    }
                }
            }
        }
        match self.could_create(&role) {
            true => Ok(role),
            false => Err(error!(InsufficientPrivilege, "permission denied to give this attribute")
                .with_detail("Only a role that has an attribute may give it to another.")),
        }
    }

    pub(in crate::bind::statement) fn new_role(
        &self,
        name: &Name,
        options: &[RoleOption],
    ) -> Result<Object> {
        if !self.context.catalog.has_attribute(self.context.role, |me| me.creates_roles) {
            return Err(error!(InsufficientPrivilege, "permission denied to create role")
                .with_hint("It takes a user with CREATEROLE."));
        }
        check_role_name(&name.text)?;
        let body = Body::Role(self.with_options(Role::default(), options)?);
        Ok(Object {
            owner: self.context.role,
            ..Object::new("", &name.text, Relation::default(), body)
        })
    }

    pub(super) fn alter_role(&self, name: &Name, options: &[RoleOption]) -> Result<Command> {
        let object = self.role_named(name)?;
        let is_own_password = object.id == self.context.role
            && options.iter().all(|option| matches!(option, RoleOption::Password(Some(_))));
        if !is_own_password {
            self.check_manages(object)?;
        }
        if object.id != ROOT {
            check_owned(object, "alter")?;
        }
        if options.iter().any(|option| matches!(option, RoleOption::InRoles(_))) {
            return Err(Error::unsupported("ALTER ROLE ... IN ROLE").with_hint("Use GRANT."));
        }
        let role = self.with_options(object.role().cloned().unwrap_or_default(), options)?;
        if object.id == ROOT && !(role.is_superuser && role.can_login) {
            return Err(error!(
                InsufficientPrivilege,
                "{object} must stay a superuser who can log in"
            ));
        }
        Ok(replace(vec![changed(object, |old| *old = role)], "ALTER ROLE"))
    }

    pub(super) fn change_membership(
        &self,
        grants: bool,
        groups: &[Name],
        members: &[Name],
    ) -> Result<Command> {
        // Each new membership is checked with those before it in place.
        let (mut catalog, mut objects) = (self.context.catalog.clone(), BTreeMap::new());
        for (group, member) in groups.iter().flat_map(|g| members.iter().map(move |m| (g, m))) {
            let (group, member) = (self.role_named(group)?, self.role_named(member)?);
            self.check_manages(group)?;
            check_owned(member, "alter")?;
            if grants && catalog.memberships(group.id).contains(&member.id) {
                return Err(error!(InvalidGrantOperation, "{group} is a member of {member}"));
            }
            let member = changed(catalog.require(member.id)?, |role| {
                let _ = if grants {
                    role.member_of.insert(group.id)
                } else {
                    role.member_of.remove(&group.id)
                };
            });
            catalog.put(member.clone());
            objects.insert(member.id, member);
        }
        let tag = if grants { "GRANT ROLE" } else { "REVOKE ROLE" };
        Ok(replace(objects.into_values().collect(), tag))
    }

    /// The databases, and the objects of this one, that have an owner of their own.
    fn ownable(&self) -> impl Iterator<Item = &Object> {
        let catalog = self.context.catalog;
        let local = catalog.local_objects().filter(|object| object.database != UNASSIGNED);
        let local = local.filter(|object| !object.internal && object.kind() != Kind::Index);
        catalog.databases().chain(local).map(AsRef::as_ref)
    }

    fn own_roles(&self, names: &[Name]) -> Result<Vec<ObjectId>> {
        names.iter().map(|name| self.own_role(name)).collect()
    }

    pub(super) fn reassign_owned(&self, from: &[Name], to: &Name) -> Result<Command> {
        let (from, owner) = (self.own_roles(from)?, self.own_role(to)?);
        let owned = self.ownable().filter(|object| from.contains(&object.owner));
        let mut objects: Vec<_> = owned.map(|object| Object { owner, ..object.clone() }).collect();
        // An object's name is checked in its schema, which must be back in place by then.
        objects.sort_by_key(|object| !object.schema.is_empty());
        Ok(replace(objects, "REASSIGN OWNED"))
    }

    /// Takes back what has been granted to some roles.
    pub(super) fn drop_owned(&self, names: &[Name]) -> Result<Command> {
        let roles = self.own_roles(names)?;
        let is_owned = |o: &&Object| roles.contains(&o.owner) && o.kind() != Kind::Database;
        if let Some(owned) = self.ownable().find(is_owned) {
            return Err(Error::unsupported("DROP OWNED of a role that still owns objects")
                .with_detail(format!("It owns {owned}."))
                .with_hint("Drop them by name, or use REASSIGN OWNED first."));
        }
        let mut objects = Vec::new();
        for object in self.ownable() {
            if object.grants.iter().flatten().any(|(grantee, _)| roles.contains(grantee)) {
                let mut object = object.clone();
                object.grants.iter_mut().for_each(|all| all.retain(|(to, _)| !roles.contains(to)));
                objects.push(object);
            }
        }
        objects.sort_by_key(|object| !object.schema.is_empty());
        Ok(replace(objects, "DROP OWNED"))
    }
}
