//! CREATE DATABASE, and a change of its owner.

use std::collections::BTreeSet;

use freshet_catalog::{Body, DEFAULT_SCHEMA, EVERYONE, Object, Privilege, Relation};
use freshet_types::{Result, error};

use super::replace;
use crate::Command;
use crate::bind::Binder;
use crate::parse::syntax::{Name, Target};

impl Binder<'_> {
    /// A database, and the schema with which it starts.
    pub(super) fn new_database(&self, name: &Name, owner: Option<&Name>) -> Result<Vec<Object>> {
        if !self.context.catalog.has_attribute(self.context.role, |role| role.creates_databases) {
            return Err(error!(InsufficientPrivilege, "permission denied to create database")
                .with_hint("It takes a user with CREATEDB."));
        }
        let owner = owner.map_or(Ok(self.context.role), |owner| self.own_role(owner))?;
        let object =
            |name, body| Object { owner, ..Object::new("", name, Relation::default(), body) };
        let grants = Some(BTreeSet::from([(EVERYONE, Privilege::Usage)]));
        let schema = Object { grants, ..object(DEFAULT_SCHEMA, Body::Schema) };
        Ok(vec![object(&name.text, Body::Database), schema])
    }

    /// Its `public` schema goes along, unless that has been given to someone else.
    pub(super) fn set_database_owner(&self, target: &Target, to: &Name) -> Result<Command> {
        let database = self.target(target)?;
        self.check_owner(database)?;
        let (owner, inside) = (self.own_role(to)?, self.context.catalog.in_database(database.id));
        let schema =
            inside.find("", DEFAULT_SCHEMA).filter(|schema| schema.owner == database.owner);
        let moved = [database].into_iter().chain(schema);
        Ok(replace(moved.map(|o| Object { owner, ..Object::clone(o) }).collect(), "ALTER DATABASE"))
    }
}
