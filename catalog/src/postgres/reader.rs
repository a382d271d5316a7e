//! The catalog as one user sees it from one database.

use std::sync::Arc;

use super::{declared, oids};
use crate::{Body, Catalog, Class, Column, EVERYONE, Grant, Object, ObjectId, describe};

/// Who is reading the catalogs, and from where.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// The catalog, in the session's database.
    pub catalog: &'a Catalog,
    /// The session's user.
    pub user: ObjectId,
    /// The name of its temporary schema.
    pub temporary_schema: &'a str,
    /// Gives the statement that would create an object as it is now, which takes a parser.
    pub reprint: fn(&Object, &Catalog) -> String,
}

impl<'a> Reader<'a> {
    /// What is in this database, but for internal views.
    pub(super) fn objects(self) -> impl Iterator<Item = &'a Object> {
        self.catalog.local_objects().map(Arc::as_ref).filter(|object| !object.internal)
    }

    /// The schemas.
    pub(super) fn schemas(self) -> impl Iterator<Item = &'a Object> {
        self.objects().filter(|object| object.body == Body::Schema)
    }

    /// Each object that is in `pg_class`, with its `relkind`.
    pub(super) fn classes(self) -> impl Iterator<Item = (&'a Object, char)> {
        let declared = declared::relations().map(|object| -> &'a Object { object });
        declared.chain(self.objects()).filter_map(|object| Some((object, oids::relkind(object)?)))
    }

    /// Those that users made.
    pub(super) fn user_classes(self) -> impl Iterator<Item = (&'a Object, char)> {
        let made = self.objects().filter(|object| object.body != Body::System);
        made.filter_map(|object| Some((object, oids::relkind(object)?)))
    }

    /// Whether the user has any privilege on an object, which `information_schema` then shows.
    pub(super) fn may_use(self, object: &Object) -> bool {
        if object.is_temporary()
            && ![&*object.schema, &*object.name].contains(&self.temporary_schema)
        {
            return false;
        }
        let mut privileges = Class::of(object.kind()).privileges().iter();
        self.catalog.owns(self.user, object)
            || privileges.any(|&privilege| self.catalog.may(self.user, privilege, object))
    }

    /// The OID of an object's schema.
    pub(super) fn namespace(self, object: &Object) -> u32 {
        self.catalog.find("", &object.schema).map_or(0, |schema| schema.id.0)
    }

    /// The query of a view that a user made, with today's names.
    pub(super) fn query(self, view: &Object) -> Option<String> {
        let definition = (view.body != Body::System).then(|| (self.reprint)(view, self.catalog))?;
        describe::view_query(view, &definition)
    }

    /// The name of a role, or `PUBLIC`.
    pub(super) fn role_name(self, role: ObjectId) -> &'a str {
        self.catalog.get(role).map_or("PUBLIC", |role| &role.name)
    }

    /// Every privilege on an object, its owner's included.
    pub(super) fn grants(self, object: &Object) -> Vec<Grant> {
        let class = Class::of(object.kind());
        let mut grants: Vec<_> = class.privileges().iter().map(|&p| (object.owner, p)).collect();
        grants.extend(self.catalog.grants(object).into_iter().filter(|g| g.0 != object.owner));
        // PostgreSQL lists a default grant to everyone before the owner's.
        if matches!(class, Class::Function | Class::Database) {
            grants.sort_by_key(|&(grantee, _)| grantee != EVERYONE);
        }
        grants
    }

    /// Those that the user gave or has, and if `shows_public` those that everyone has.
    pub(super) fn visible_grants(self, object: &Object, shows_public: bool) -> Vec<Grant> {
        let mut grants = self.grants(object);
        if !self.catalog.owns(self.user, object) {
            grants.retain(|&(grantee, _)| match grantee {
                EVERYONE => shows_public,
                _ => self.catalog.is_member(self.user, grantee),
            });
        }
        grants
    }

    /// An object's `aclitem`s; `None` while it has PostgreSQL's defaults for its kind.
    pub(super) fn acl(self, object: &Object) -> Option<Vec<String>> {
        let is_open =
            matches!(object.body, Body::System | Body::Schema) && object.id < crate::FIRST_USER_ID;
        let is_listed = object.index.is_none() && (is_open || object.grants.is_some());
        is_listed.then(|| self.acl_items(&self.grants(object), object.owner))
    }

    /// An item such as `bob=ar/root` for each run of grants to one role.
    pub(super) fn acl_items(self, grants: &[Grant], grantor: ObjectId) -> Vec<String> {
        let name = |role| match self.role_name(role) {
            _ if role == EVERYONE => String::new(),
            name if name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') => name.to_owned(),
            name => format!("\"{}\"", name.replace('"', "\"\"")),
        };
        let items = grants.chunk_by(|a, b| a.0 == b.0).map(|run| {
            let letters: String = run.iter().map(|(_, privilege)| privilege.letter()).collect();
            format!("{}={letters}/{}", name(run[0].0), name(grantor))
        });
        items.collect()
    }
}

/// The `attnum`, position and definition of each column that `SELECT *` gives.
pub(super) fn columns(object: &Object) -> impl Iterator<Item = (i16, usize, &Column)> {
    let all = oids::attnums(&object.relation);
    let all = all.map(|(number, position)| (number, position, &object.relation.columns[position]));
    all.filter(|(.., column)| !column.is_dropped())
}
