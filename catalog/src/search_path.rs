//! Where a session looks for a name without a schema. Statements and the catalog functions both
//! ask here, so that a name means the same to them.

use crate::{Catalog, ObjectId, Privilege, session_of_schema};

/// The setting `search_path`, and all that its meaning depends on.
#[derive(Clone, Copy)]
pub struct SearchPath<'a> {
    /// The objects, in the session's database.
    pub catalog: &'a Catalog,
    /// The schemas that the setting lists. They need not exist.
    pub written: &'a [String],
    /// The session's role.
    pub role: ObjectId,
    /// Its name, for which `$user` stands.
    pub user: &'a str,
    /// The session's temporary schema.
    pub temporary: &'a str,
}

impl<'a> SearchPath<'a> {
    /// The listed schemas that exist, and that the user may use.
    pub fn listed(self) -> impl Iterator<Item = &'a str> {
        let SearchPath { catalog, written, role, user, .. } = self;
        let names = written.iter().map(move |name| if name == "$user" { user } else { name });
        names.filter(|name| session_of_schema(name).is_none()).filter(move |name| {
            catalog.find("", name).is_some_and(|schema| catalog.may(role, Privilege::Usage, schema))
        })
    }

    /// Those and the implicit ones, in the order in which they are searched.
    pub fn searched(self) -> impl Iterator<Item = &'a str> {
        let system = self.listed().all(|name| name != "pg_catalog").then_some("pg_catalog");
        [self.temporary].into_iter().chain(system).chain(self.listed()).chain(["rw_catalog"])
    }
}
