//! Objects, their names and their dependencies.
//!
//! A [`Catalog`] is a value: a change makes a new one, so that a snapshot of the data can carry
//! the catalog that describes it. A statement is bound against one catalog and applied to a later
//! one, so every rule that spans objects is checked here, when it is applied.

mod change;
mod dependency;
mod object;
mod relation;
mod system;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use change::{Alteration, Edit, concurrent_change};
pub use freshet_plan::ObjectId;
use freshet_types::{Result, error};
pub use object::{Body, Function, Index, Kind, Object, Reference, Status, Text, UNASSIGNED};
pub use relation::{Column, OnConflict, ROW_ID, Relation};
pub use system::{SYSTEM_SCHEMA, SystemTable};

/// The one database.
pub const DATABASE: &str = "dev";
/// The schema that always exists for users' objects.
pub const DEFAULT_SCHEMA: &str = "public";
/// Smaller ids are kept for the system.
pub const FIRST_USER_ID: ObjectId = ObjectId(16_384);

/// Every object at one instant.
#[derive(Clone, Debug)]
pub struct Catalog {
    objects: BTreeMap<ObjectId, Arc<Object>>,
    /// By schema and name. A schema is itself listed under the empty one.
    names: BTreeMap<(String, String), ObjectId>,
    /// By schema and name, which several may share.
    functions: BTreeSet<(String, String, ObjectId)>,
    /// Each relation with each index on it.
    indexes: BTreeSet<(ObjectId, ObjectId)>,
}

impl Default for Catalog {
    /// A catalog of the system's own objects alone.
    fn default() -> Catalog {
        let mut catalog = Catalog {
            objects: BTreeMap::new(),
            names: BTreeMap::new(),
            functions: BTreeSet::new(),
            indexes: BTreeSet::new(),
        };
        system::objects().for_each(|object| catalog.put(object));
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

    /// The object of this name, unless it is a function.
    pub fn find(&self, schema: &str, name: &str) -> Option<&Arc<Object>> {
        self.get(*self.names.get(&(schema.to_owned(), name.to_owned()))?)
    }

    /// The schema of this name.
    pub fn schema(&self, name: &str) -> Result<&Arc<Object>> {
        self.find("", name)
            .ok_or_else(|| error!(InvalidSchemaName, "schema \"{name}\" does not exist"))
    }

    /// The functions of this name.
    pub fn functions(&self, schema: &str, name: &str) -> impl Iterator<Item = &Arc<Object>> {
        let bound = |id| (schema.to_owned(), name.to_owned(), ObjectId(id));
        self.functions.range(bound(0)..bound(u32::MAX)).filter_map(|(.., id)| self.get(*id))
    }

    /// The indexes on a table or materialized view, oldest first.
    pub fn indexes(&self, on: ObjectId) -> impl Iterator<Item = &Arc<Object>> {
        let range = (on, ObjectId(0))..(on, ObjectId(u32::MAX));
        self.indexes.range(range).filter_map(|(_, id)| self.get(*id))
    }

    /// Every object, the system's included.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    /// The objects that users created, each after its inputs.
    pub fn user_objects(&self) -> impl DoubleEndedIterator<Item = &Arc<Object>> {
        self.objects.range(FIRST_USER_ID..).map(|(_, object)| object)
    }

    /// The object that has the name of this one, and for a function its parameter types too.
    pub fn namesake(&self, object: &Object) -> Option<&Arc<Object>> {
        let Some(function) = object.function() else {
            return self.find(&object.schema, &object.name);
        };
        self.functions(&object.schema, &object.name)
            .find(|other| other.function().is_some_and(|other| other.types().eq(function.types())))
    }

    /// Adds an object, or replaces the one with its id.
    pub fn put(&mut self, object: Object) {
        self.remove(object.id);
        let (id, schema, name) = (object.id, object.schema.clone(), object.name.clone());
        self.indexes.extend(object.index.as_ref().map(|index| (index.on, id)));
        if object.function().is_some() {
            self.functions.insert((schema, name, id));
        } else if !object.internal {
            self.names.insert((schema, name), id);
        }
        self.objects.insert(id, Arc::new(object));
    }

    /// Removes an object.
    pub fn remove(&mut self, id: ObjectId) {
        let Some(object) = self.objects.remove(&id) else { return };
        let name = (object.schema.clone(), object.name.clone());
        // Amid a swap, the name may already be another object's.
        if self.names.get(&name) == Some(&id) {
            self.names.remove(&name);
        }
        self.functions.remove(&(name.0, name.1, id));
        if let Some(index) = &object.index {
            self.indexes.remove(&(index.on, id));
        }
    }
}
