//! Objects, their names and their dependencies.
//!
//! A [`Catalog`] is a value: a change makes a new one, so that a snapshot of the data can carry
//! the catalog that describes it. A statement is bound against one catalog and applied to a later
//! one, so every rule that spans objects is checked here, when it is applied.

mod access;
mod change;
mod dependency;
pub mod describe;
mod kind;
mod link;
mod object;
pub mod postgres;
mod relation;
mod search_path;
mod system;
mod temporary;
mod transition;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use access::{
    Class, DefaultGrant, EVERYONE, Grant, Privilege, READ_ALL, READ_FILES, ROOT, Role, Verifier,
};
pub use change::{Alteration, Edit, concurrent_change};
pub use freshet_plan::ObjectId;
use freshet_types::{Result, error};
pub use kind::Kind;
pub use object::{Body, Function, Index, Object, Reference, Secret, Status, Text, UNASSIGNED};
pub use relation::*;
pub use search_path::SearchPath;
pub use system::{SYSTEM_SCHEMA, SystemTable};
pub use temporary::{TEMPORARY_SCHEMA, session_of_schema, temporary_schema};
pub use transition::{Difference, Former, Replacement, Tolerance, Transition};

/// The name of the database that always exists.
pub const DATABASE: &str = "dev";
/// Its id.
pub const DEFAULT_DATABASE: ObjectId = ObjectId(16_383);
/// The schema with which a database starts.
pub const DEFAULT_SCHEMA: &str = "public";
/// Smaller ids are kept for the system.
pub const FIRST_USER_ID: ObjectId = ObjectId(16_384);

/// Every object at one instant, with names looked up in one database. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Catalog {
    database: ObjectId,
    contents: Arc<Contents>,
}

#[derive(Clone, Debug, Default)]
struct Contents {
    objects: BTreeMap<ObjectId, Arc<Object>>,
    /// The same, by [`Object::rank`].
    ranked: BTreeMap<ObjectId, Arc<Object>>,
    /// Only functions share a name.
    names: BTreeSet<(Name, ObjectId)>,
    /// Each relation with each index on it.
    indexes: BTreeSet<(ObjectId, ObjectId)>,
}

/// What tells an object from the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    database: ObjectId,
    /// The kinds that a statement can name as a table all have [`Kind::Table`] here.
    kind: Kind,
    schema: String,
    name: String,
}

impl Name {
    fn new(database: ObjectId, kind: Kind, schema: &str, name: &str) -> Name {
        use Kind::*;
        let kind = match kind {
            Source | Table | View | MaterializedView | Index | Sink | Subscription => Table,
            Function | Schema | Secret | Connection | Role | Database => kind,
        };
        Name { database, kind, schema: schema.to_owned(), name: name.to_owned() }
    }

    fn of(object: &Object) -> Name {
        Name::new(object.database, object.kind(), &object.schema, &object.name)
    }
}

impl Default for Catalog {
    /// A catalog of the system's own objects alone.
    fn default() -> Catalog {
        let mut catalog = Catalog { database: DEFAULT_DATABASE, contents: Arc::default() };
        access::objects().chain(system::objects()).for_each(|object| catalog.put(object));
        catalog
    }
}

impl Catalog {
    /// The same objects, with names looked up in another database.
    pub fn in_database(&self, database: ObjectId) -> Catalog {
        Catalog { database, contents: Arc::clone(&self.contents) }
    }

    /// The same objects, with names looked up where `object` is.
    pub fn around(&self, object: &Object) -> Catalog {
        let is_placed = object.database != UNASSIGNED;
        self.in_database(if is_placed { object.database } else { self.database })
    }

    /// The database in which names are looked up.
    pub fn database(&self) -> ObjectId {
        self.database
    }

    /// The name of that database; empty if it has been dropped.
    pub fn database_name(&self) -> &str {
        self.get(self.database).map_or("", |database| &database.name)
    }

    /// The object with this id.
    pub fn get(&self, id: ObjectId) -> Option<&Arc<Object>> {
        self.contents.objects.get(&id).or_else(|| postgres::relation(id))
    }

    /// The object with this id, which a statement has already looked up by name.
    pub fn require(&self, id: ObjectId) -> Result<&Arc<Object>> {
        self.get(id)
            .ok_or_else(|| error!(UndefinedTable, "a relation was dropped during the statement"))
    }

    /// The relation or sink of this name, or with an empty `schema` the schema.
    pub fn find(&self, schema: &str, name: &str) -> Option<&Arc<Object>> {
        self.find_of(if schema.is_empty() { Kind::Schema } else { Kind::Table }, schema, name)
    }

    /// The object that has this name among those that share their names with `kind`.
    pub fn find_of(&self, kind: Kind, schema: &str, name: &str) -> Option<&Arc<Object>> {
        let sought = Name::new(self.database, kind, schema, name);
        let is_relation = sought.kind == Kind::Table;
        self.named(sought).next().or_else(|| postgres::find(schema, name).filter(|_| is_relation))
    }

    /// The objects of a name in its database, and then those that all databases share.
    fn named(&self, name: Name) -> impl Iterator<Item = &Arc<Object>> {
        let shared = Name { database: UNASSIGNED, ..name.clone() };
        let range = |name: Name| (name.clone(), ObjectId(0))..(name, ObjectId(u32::MAX));
        let entries =
            [name, shared].into_iter().flat_map(move |n| self.contents.names.range(range(n)));
        entries.filter_map(|(_, id)| self.get(*id))
    }

    /// The schema of this name.
    pub fn schema(&self, name: &str) -> Result<&Arc<Object>> {
        self.find("", name)
            .ok_or_else(|| error!(InvalidSchemaName, "schema \"{name}\" does not exist"))
    }

    /// The schema that an object is in, if it is in one.
    pub fn schema_of(&self, object: &Object) -> Option<&Arc<Object>> {
        let database = self.around(object).database;
        self.named(Name::new(database, Kind::Schema, "", &object.schema)).next()
    }

    /// The functions of this name.
    pub fn functions(&self, schema: &str, name: &str) -> impl Iterator<Item = &Arc<Object>> {
        self.named(Name::new(self.database, Kind::Function, schema, name))
    }

    /// The indexes on a table or materialized view, oldest first.
    pub fn indexes(&self, on: ObjectId) -> impl Iterator<Item = &Arc<Object>> {
        let range = (on, ObjectId(0))..(on, ObjectId(u32::MAX));
        self.contents.indexes.range(range).filter_map(|(_, id)| self.get(*id))
    }

    /// Every object of every database. The system's are included, but for [`postgres::relations`].
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.contents.objects.values()
    }

    /// The schemas of this database and all that is in them, the system's included.
    pub fn local_objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        let is_shared = |object: &Object| {
            object.database == UNASSIGNED && !matches!(object.body, Body::Role(_) | Body::Database)
        };
        self.objects().filter(move |object| object.database == self.database || is_shared(object))
    }

    /// The objects that users created, in every database, each after its inputs.
    pub fn user_objects(&self) -> impl DoubleEndedIterator<Item = &Arc<Object>> {
        self.contents.ranked.range(FIRST_USER_ID..).map(|(_, object)| object)
    }

    /// The object that has the name of this one, and for a function its parameter types too.
    pub fn namesake(&self, object: &Object) -> Option<&Arc<Object>> {
        let mut named =
            self.named(Name { database: self.around(object).database, ..Name::of(object) });
        named.find(|other| match other.function().zip(object.function()) {
            Some((other, function)) => other.types().eq(function.types()),
            None => true,
        })
    }

    /// Adds an object, or replaces the one with its id.
    pub fn put(&mut self, object: Object) {
        self.remove(object.id);
        let (contents, id) = (Arc::make_mut(&mut self.contents), object.id);
        contents.indexes.extend(object.index.as_ref().map(|index| (index.on, id)));
        if !object.internal {
            contents.names.insert((Name::of(&object), id));
        }
        let object = Arc::new(object);
        contents.ranked.insert(object.rank(), Arc::clone(&object));
        contents.objects.insert(id, object);
    }

    /// Removes an object.
    pub fn remove(&mut self, id: ObjectId) {
        let contents = Arc::make_mut(&mut self.contents);
        let Some(object) = contents.objects.remove(&id) else { return };
        contents.ranked.remove(&object.rank());
        contents.names.remove(&(Name::of(&object), id));
        if let Some(index) = &object.index {
            contents.indexes.remove(&(index.on, id));
        }
    }
}
