//! Roles and databases, which every database shows alike. No verifier is ever shown.

use std::collections::BTreeMap;

use super::fixed::{DEFAULT_TABLESPACE, UTF8};
use super::oids::{PG_AUTHID, PG_DATABASE};
use super::{Reader, Rows};
use crate::{Body, Class, Grant, Object, ROOT, Role, add};

const HIDDEN_PASSWORD: &str = "********";

pub(super) fn all(reader: Reader<'_>) -> impl Iterator<Item = (&Object, &Role)> {
    reader.catalog.roles().filter_map(|object| Some((&**object, object.role()?)))
}

/// Only what a superuser alone may read tells whether a role has a password.
fn password(rows: &Rows, role: &Role) -> Option<&'static str> {
    let is_public = matches!(rows.name(), "pg_roles" | "pg_user");
    (is_public || role.verifier.is_some()).then_some(HIDDEN_PASSWORD)
}

/// `pg_roles` and `pg_authid`.
pub(super) fn pg_roles(reader: Reader, rows: &mut Rows) {
    for (object, role) in all(reader) {
        let password = password(rows, role);
        add!(rows;
            oid: object.id,
            rolname: &object.name,
            rolsuper: role.is_superuser,
            rolinherit: true,
            rolcreaterole: role.creates_roles,
            rolcreatedb: role.creates_databases,
            rolcanlogin: role.can_login,
            rolreplication: false,
            rolbypassrls: false,
            rolconnlimit: -1,
            rolpassword: password,
        );
    }
}

/// `pg_user` and `pg_shadow`.
pub(super) fn pg_user(reader: Reader, rows: &mut Rows) {
    for (object, role) in all(reader).filter(|(_, role)| role.can_login) {
        let password = password(rows, role);
        add!(rows;
            usename: &object.name,
            usesysid: object.id,
            usecreatedb: role.creates_databases,
            usesuper: role.is_superuser,
            userepl: false,
            usebypassrls: false,
            passwd: password,
        );
    }
}

pub(super) fn pg_group(reader: Reader, rows: &mut Rows) {
    for (group, _) in all(reader).filter(|(_, role)| !role.can_login) {
        let members = all(reader).filter(|(_, role)| role.member_of.contains(&group.id));
        let members: Vec<_> = members.map(|(member, _)| member.id).collect();
        add!(rows; groname: &group.name, grosysid: group.id, grolist: members);
    }
}

pub(super) fn pg_auth_members(reader: Reader, rows: &mut Rows) {
    let pairs = all(reader).flat_map(|(o, role)| role.member_of.iter().map(|&of| (of, o.id)));
    for ((group, member), oid) in pairs.zip(1..) {
        add!(rows;
            oid: oid,
            roleid: group,
            member: member,
            grantor: ROOT,
            inherit_option: true,
            set_option: true,
        );
    }
}

pub(super) fn pg_default_acl(reader: Reader, rows: &mut Rows) {
    let mut lists: BTreeMap<_, Vec<Grant>> = BTreeMap::new();
    for (object, role) in all(reader) {
        for default in &role.default_grants {
            let schema = match reader.catalog.get(default.place) {
                Some(place) if place.id == reader.catalog.database() => 0,
                Some(place) if place.database == reader.catalog.database() => place.id.0,
                _ => continue,
            };
            let letter = match default.class {
                Class::Relation => 'r',
                Class::Function => 'f',
                Class::Schema => 'n',
                _ => continue,
            };
            lists.entry((object.id, schema, letter)).or_default().push(default.grant);
        }
    }
    for (((role, schema, letter), grants), oid) in lists.into_iter().zip(1..) {
        add!(rows;
            oid: oid,
            defaclrole: role,
            defaclnamespace: schema,
            defaclobjtype: letter,
            defaclacl: reader.acl_items(&grants, role),
        );
    }
}

pub(super) fn pg_database(reader: Reader, rows: &mut Rows) {
    for database in reader.catalog.databases() {
        add!(rows;
            oid: database.id,
            datname: &database.name,
            datdba: database.owner,
            encoding: UTF8,
            datlocprovider: 'b',
            datallowconn: true,
            datconnlimit: -1,
            dattablespace: DEFAULT_TABLESPACE,
            datcollate: "C",
            datctype: "C",
            datlocale: "C.UTF-8",
            datacl: reader.acl(database),
        );
    }
}

/// No use is counted, so the counters are NULL.
pub(super) fn pg_stat_database(reader: Reader, rows: &mut Rows) {
    for database in reader.catalog.databases() {
        add!(rows; datid: database.id, datname: &database.name);
    }
}

pub(super) fn pg_shdescription(reader: Reader, rows: &mut Rows) {
    for object in reader.catalog.roles().chain(reader.catalog.databases()) {
        let class = if object.body == Body::Database { PG_DATABASE } else { PG_AUTHID };
        if let Some(text) = &object.comment {
            add!(rows; objoid: object.id, classoid: class, description: text);
        }
    }
}
