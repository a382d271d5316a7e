//! Objects, their names and their dependencies.
//!
//! A [`Catalog`] is a value: a change makes a new one, so that a snapshot of the data can carry
//! the catalog that describes it.

mod object;
mod system;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use freshet_plan::ObjectId;
use freshet_types::{Error, Result, error};
pub use object::{Body, Column, Object, ROW_ID, Relation, Status};
pub use system::{SYSTEM_SCHEMA, SystemTable};

/// The one database.
pub const DATABASE: &str = "dev";
/// The schema of users' objects.
pub const DEFAULT_SCHEMA: &str = "public";
/// Smaller ids are kept for the system.
pub const FIRST_USER_ID: ObjectId = ObjectId(16_384);

/// Every object at one instant.
#[derive(Clone, Debug)]
pub struct Catalog {
    objects: BTreeMap<ObjectId, Arc<Object>>,
    names: BTreeMap<(String, String), ObjectId>,
}

impl Default for Catalog {
    /// A catalog of the system tables alone.
    fn default() -> Catalog {
        let mut catalog = Catalog { objects: BTreeMap::new(), names: BTreeMap::new() };
        SystemTable::ALL.into_iter().for_each(|table| catalog.put(table.object()));
        catalog
    }
}

impl Catalog {
    /// The object with this id.
    pub fn get(&self, id: ObjectId) -> Option<&Arc<Object>> {
        self.objects.get(&id)
    }

    /// The object with this id, which a statement has already looked up by name.
    pub fn require(&self, id: ObjectId) -> Result<&Arc<Object>> {
        self.get(id)
            .ok_or_else(|| error!(UndefinedTable, "a relation was dropped during the statement"))
    }

    /// The object of this name.
    pub fn find(&self, schema: &str, name: &str) -> Option<&Arc<Object>> {
        self.get(*self.names.get(&(schema.to_owned(), name.to_owned()))?)
    }

    /// The objects that users created, each after those it reads.
    pub fn user_objects(&self) -> impl DoubleEndedIterator<Item = &Arc<Object>> {
        self.objects.range(FIRST_USER_ID..).map(|(_, object)| object)
    }

    /// Refuses a new object whose name is taken or whose inputs are gone or failed.
    pub fn check_new(&self, object: &Object) -> Result<()> {
        if self.find(&object.schema, &object.name).is_some() {
            return Err(error!(DuplicateTable, "relation \"{}\" already exists", object.name));
        }
        for input in object.inputs() {
            let input = self.require(input)?;
            if input.has_failed() {
                input.check_readable()?;
            }
        }
        Ok(())
    }

    /// Adds an object, or replaces the one with its id and name.
    pub fn put(&mut self, object: Object) {
        if !object.internal {
            self.names.insert((object.schema.clone(), object.name.clone()), object.id);
        }
        self.objects.insert(object.id, Arc::new(object));
    }

    /// Removes an object.
    pub fn remove(&mut self, id: ObjectId) {
        if let Some(object) = self.objects.remove(&id).filter(|object| !object.internal) {
            self.names.remove(&(object.schema.clone(), object.name.clone()));
        }
    }

    /// The objects that read `id`, directly or through others, each after those it reads.
    pub fn dependents(&self, id: ObjectId) -> Vec<&Arc<Object>> {
        let mut reached = BTreeSet::from([id]);
        self.user_objects()
            .filter(|object| !object.inputs().is_disjoint(&reached) && reached.insert(object.id))
            .collect()
    }

    /// All that goes when `id` is dropped, each object before those it reads.
    pub fn drop_list(&self, id: ObjectId, cascade: bool) -> Result<Vec<Arc<Object>>> {
        let object = self.require(id)?;
        let dependents = self.dependents(id);
        if !cascade && !dependents.is_empty() {
            return Err(blocked_drop(object, &dependents));
        }
        let mut dropped = BTreeMap::new();
        for object in dependents.into_iter().chain([object]) {
            let inputs = object.inputs().into_iter().filter_map(|input| self.get(input));
            for object in inputs.filter(|input| input.internal).chain([object]) {
                dropped.insert(object.id, Arc::clone(object));
            }
        }
        Ok(dropped.into_values().rev().collect())
    }
}

fn blocked_drop(object: &Object, dependents: &[&Arc<Object>]) -> Error {
    let lines: Vec<String> = dependents
        .iter()
        .filter(|dependent| !dependent.internal)
        .map(|dependent| format!("{dependent} depends on {object}"))
        .collect();
    error!(DependentObjectsStillExist, "cannot drop {object} because other objects depend on it")
        .with_detail(lines.join("\n"))
        .with_hint("Use DROP ... CASCADE to drop the dependent objects too.")
}

impl Object {
    /// Refuses to read an object that is unfinished or has failed.
    pub fn check_readable(&self) -> Result<()> {
        match &self.status {
            Status::Ready => Ok(()),
            Status::Backfilling => {
                Err(error!(ObjectNotInPrerequisiteState, "{self} is still being created")
                    .with_hint("Its progress is in freshet.jobs."))
            }
            Status::Failed(cause) => Err(cause.clone().context(format_args!("{self} has failed"))),
        }
    }
}
