//! GRANT and REVOKE of privileges, on objects that exist and on those to come.

use std::collections::{BTreeMap, BTreeSet};

use freshet_catalog::{Class, DefaultGrant, EVERYONE, Grant, Kind, Object, UNASSIGNED};
use freshet_types::{Error, Result, error};

use super::super::target::wrong_kind;
use super::replace;
use super::role::changed;
use crate::Command;
use crate::bind::Binder;
use crate::parse::access::{Change, Grantable};
use crate::parse::syntax::{Name, Target};

fn apply<T: Ord>(change: &Change, all: &mut BTreeSet<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        let _ = if change.grants { all.insert(item) } else { all.remove(&item) };
    }
}

impl<'a> Binder<'a> {
    /// What a statement gives or takes on an object of this class.
    fn listed_grants(&self, change: &Change, class: Class, what: &str) -> Result<Vec<Grant>> {
        let privileges = change.privileges.as_deref().unwrap_or(class.privileges());
        if let Some(wrong) = privileges.iter().find(|p| !class.privileges().contains(p)) {
            let name = wrong.name();
            return Err(error!(InvalidGrantOperation, "invalid privilege type {name} for {what}"));
        }
        let mut grants = Vec::new();
        for name in &change.grantees {
            let grantee = if name.text == "public" { EVERYONE } else { self.role_named(name)?.id };
            grants.extend(privileges.iter().map(|&privilege| (grantee, privilege)));
        }
        Ok(grants)
    }

    fn grantable(&self, on: &Grantable) -> Result<Vec<&'a Object>> {
        let catalog = self.context.catalog;
        match on {
            Grantable::Objects(targets) => targets.iter().map(|t| self.grant_target(t)).collect(),
            Grantable::All(kinds, schemas) => {
                schemas.iter().try_for_each(|schema| catalog.schema(&schema.text).map(drop))?;
                let is_listed = |object: &&Object| {
                    kinds.contains(&object.kind())
                        && schemas.iter().any(|s| s.text == object.schema)
                };
                Ok(catalog.local_objects().map(AsRef::as_ref).filter(is_listed).collect())
            }
        }
    }

    fn grant_target(&self, target: &Target) -> Result<&'a Object> {
        let object = self.target(target)?;
        if Class::of(object.kind()) == Class::Other {
            return Err(error!(WrongObjectType, "{object} has no privileges of its own"));
        }
        // As in PostgreSQL, TABLE serves for every relation.
        match [Kind::Table, object.kind()].contains(&target.kind) {
            true => Ok(object),
            false => Err(wrong_kind(object, target.kind)),
        }
    }

    pub(super) fn change_privileges(&mut self, change: &Change, on: &Grantable) -> Result<Command> {
        let mut objects = BTreeMap::new();
        for object in self.grantable(on)? {
            let listed =
                self.listed_grants(change, Class::of(object.kind()), object.kind_name())?;
            self.check_owner(object)?;
            let before: BTreeSet<Grant> = self.context.catalog.grants(object).into_iter().collect();
            if object.database == UNASSIGNED && object.kind() != Kind::Database {
                // Everyone can read the system's own objects, and nobody can do more.
                let is_usual = |(_, privilege): &Grant| before.contains(&(EVERYONE, *privilege));
                if change.grants && listed.iter().all(is_usual) {
                    continue;
                }
                return Err(Error::unsupported(format!("changing the privileges of {object}")));
            }
            let mut after = before.clone();
            apply(change, &mut after, listed.into_iter().filter(|(to, _)| *to != object.owner));
            if after != before {
                objects.insert(object.id, Object { grants: Some(after), ..object.clone() });
            }
        }
        Ok(replace(objects.into_values().collect(), if change.grants { "GRANT" } else { "REVOKE" }))
    }

    pub(super) fn change_default_privileges(
        &self,
        creators: &[Name],
        schemas: &[Name],
        change: &Change,
        class: Class,
    ) -> Result<Command> {
        let (catalog, tag) = (self.context.catalog, "ALTER DEFAULT PRIVILEGES");
        if class == Class::Other {
            return Ok(replace(Vec::new(), tag));
        }
        let grants = self.listed_grants(change, class, "these objects")?;
        if !change.grants && class == Class::Function && grants.iter().any(|g| g.0 == EVERYONE) {
            return Err(Error::unsupported("revoking EXECUTE on future functions from PUBLIC")
                .with_hint("A function has only its caller's privileges. Revoke it on each one."));
        }
        let places = schemas.iter().map(|schema| Ok(catalog.schema(&schema.text)?.id));
        let mut places = places.collect::<Result<Vec<_>>>()?;
        places.extend(schemas.is_empty().then(|| catalog.database()));
        let roles = creators.iter().map(|creator| self.own_role(creator));
        let mut roles = roles.collect::<Result<BTreeSet<_>>>()?;
        roles.extend(creators.is_empty().then_some(self.context.role));

        let at = |&place| grants.iter().map(move |&grant| DefaultGrant { place, class, grant });
        let objects = roles.into_iter().filter_map(|id| catalog.get(id)).map(|creator| {
            changed(creator, |role| {
                apply(change, &mut role.default_grants, places.iter().flat_map(at))
            })
        });
        Ok(replace(objects.collect(), tag))
    }

    /// The privileges with which a new object starts, if they are not the usual ones.
    pub(super) fn starting_grants(&self, object: &Object) -> Option<BTreeSet<Grant>> {
        let catalog = self.context.catalog;
        let places = [Some(catalog.database()), catalog.schema_of(object).map(|schema| schema.id)];
        let defaults = catalog.get(object.owner)?.role()?.default_grants.iter().filter(|default| {
            let is_known = default.grant.0 == EVERYONE || catalog.get(default.grant.0).is_some();
            is_known
                && default.class == Class::of(object.kind())
                && places.contains(&Some(default.place))
        });
        let mut grants: BTreeSet<Grant> = defaults.map(|default| default.grant).collect();
        if grants.is_empty() {
            return None;
        }
        grants.extend(catalog.grants(object));
        Some(grants)
    }
}
