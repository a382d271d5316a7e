//! What the catalog functions say of objects, in PostgreSQL's words.
//!
//! Everything here is a function of a catalog and a search path. An OID that names nothing in the
//! session's database has no description, which SQL sees as NULL.

mod definition;
mod expression;
mod names;
mod privileges;
mod routines;
mod types;

use std::sync::Arc;

pub use self::definition::{index_definition, index_included, view_definition, view_query};
pub use self::expression::{column_value, index_keys};
pub use self::privileges::Asked;
pub use self::types::format_type;
use crate::postgres::oids::{self, Part};
use crate::{Catalog, Kind, Object, ObjectId, SearchPath, UNASSIGNED};

/// A catalog as a session sees it.
#[derive(Clone, Debug)]
pub struct Describer {
    catalog: Catalog,
    /// The schemas in which a name without one is looked for.
    path: Vec<String>,
}

/// What has a row in `pg_class`.
#[derive(Clone, Copy)]
enum Listed<'a> {
    Object(&'a Object),
    /// The index of this table's primary key.
    KeyOf(&'a Object),
}

impl<'a> Listed<'a> {
    /// Whose schema, owner and privileges it has.
    fn object(self) -> &'a Object {
        let (Listed::Object(object) | Listed::KeyOf(object)) = self;
        object
    }

    fn name(self) -> String {
        match self {
            Listed::Object(object) => object.name.clone(),
            Listed::KeyOf(table) => table.key_name(),
        }
    }
}

impl Describer {
    /// For the session that has this path.
    pub fn new(path: SearchPath) -> Describer {
        Describer {
            catalog: path.catalog.clone(),
            path: path.searched().map(str::to_owned).collect(),
        }
    }

    /// The OID of the session's temporary schema, or 0 while it has none.
    pub fn temporary_schema(&self) -> u32 {
        self.catalog.find("", &self.path[0]).map_or(0, |schema| schema.id.0)
    }

    /// Whether this is the OID of another session's temporary schema.
    pub fn is_other_temporary_schema(&self, oid: u32) -> bool {
        oid != self.temporary_schema()
            && self.object_of(Kind::Schema, oid).is_some_and(Object::is_temporary)
    }

    /// The catalog, in the session's database.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The object with this OID, unless it is in another database.
    pub fn object(&self, oid: u32) -> Option<&Object> {
        let is_local =
            |object: &&Object| [self.catalog.database(), UNASSIGNED].contains(&object.database);
        self.catalog.get(ObjectId(oid)).map(Arc::as_ref).filter(is_local)
    }

    /// The object with this OID, if it is of this kind.
    pub fn object_of(&self, kind: Kind, oid: u32) -> Option<&Object> {
        self.object(oid).filter(|object| object.kind() == kind)
    }

    /// Whether `pg_class` has this OID.
    pub fn is_relation(&self, oid: u32) -> bool {
        self.listed(oid).is_some()
    }

    fn listed(&self, oid: u32) -> Option<Listed<'_>> {
        match self.keyed_table(Part::KeyIndex, oid) {
            Some(table) => Some(Listed::KeyOf(table)),
            None => self.object(oid).filter(|o| oids::relkind(o).is_some()).map(Listed::Object),
        }
    }

    /// The object whose `part` has this OID.
    fn whole(&self, part: Part, oid: u32) -> Option<&Object> {
        let (_, id) = Part::from_oid(oid).filter(|(found, _)| *found == part)?;
        self.object(id.0)
    }

    fn keyed_table(&self, part: Part, oid: u32) -> Option<&Object> {
        self.whole(part, oid).filter(|table| oids::primary_key(table).is_some())
    }

    /// The comment on an object, which must be in the catalog table `class` if one is named.
    pub fn comment(&self, oid: u32, class: Option<&str>) -> Option<&str> {
        let object = self.object(oid)?;
        let own = match object.kind() {
            Kind::Function => "pg_proc",
            Kind::Schema => "pg_namespace",
            _ => oids::relkind(object).and(Some("pg_class"))?,
        };
        object.comment.as_deref().filter(|_| class.is_none_or(|class| class == own))
    }

    /// The comment on a database or a role.
    pub fn shared_comment(&self, oid: u32, class: &str) -> Option<&str> {
        let kind = match class {
            "pg_database" => Kind::Database,
            "pg_authid" => Kind::Role,
            _ => return None,
        };
        self.object_of(kind, oid)?.comment.as_deref()
    }

    /// The comment on the column with this `attnum`, where 0 is the relation itself.
    pub fn column_comment(&self, oid: u32, attnum: i64) -> Option<&str> {
        if attnum == 0 {
            return self.comment(oid, Some("pg_class"));
        }
        let relation = &self.object(oid)?.relation;
        let (_, at) = oids::attnums(relation).find(|&(number, _)| i64::from(number) == attnum)?;
        relation.columns[at].comment.as_deref()
    }
}
