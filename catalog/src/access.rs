//! Roles, and what each may do. These structures are stored, so the names in this file are part of
//! the data format.
//!
//! A superuser may do anything. Any other role may do anything to what it owns, and otherwise
//! what has been granted to it, to a role of which it is a member, or to everyone.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use freshet_types::{Result, error};
use serde::{Deserialize, Serialize};

use crate::{
    Body, Catalog, DATABASE, DEFAULT_DATABASE, FIRST_USER_ID, Kind, Object, ObjectId, Relation,
};

/// The superuser that always exists.
pub const ROOT: ObjectId = ObjectId(10);
/// The grantee PUBLIC, which is no object.
pub const EVERYONE: ObjectId = ObjectId(0);
/// The role whose members may read every relation.
pub const READ_ALL: ObjectId = ObjectId(6181);
/// The role whose members may name files of the server in a connector's options.
pub const READ_FILES: ObjectId = ObjectId(4569);

/// A user, or a group of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Role {
    /// Whether it passes every check.
    pub is_superuser: bool,
    /// Whether a session can start as it.
    pub can_login: bool,
    /// Whether it may create databases.
    pub creates_databases: bool,
    /// Whether it may create roles, and manage those that it has created.
    pub creates_roles: bool,
    /// Whether it may have the server connect to other systems.
    pub creates_connectors: bool,
    /// What its password is checked against.
    pub verifier: Option<Verifier>,
    /// The roles whose privileges it has too.
    pub member_of: BTreeSet<ObjectId>,
    /// What is granted on each object that it creates.
    pub default_grants: BTreeSet<DefaultGrant>,
}

/// Enough to check a SCRAM-SHA-256 proof, and not enough to make one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Verifier {
    /// The rounds of the password's hash.
    pub iterations: u32,
    /// Its salt.
    pub salt: Vec<u8>,
    /// The hash of the client's key.
    pub stored_key: [u8; 32],
    /// What the server proves itself with.
    pub server_key: [u8; 32],
}

/// Shows nothing, since a verifier lets a password be guessed offline.
impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}

/// Something that can be granted, in the order in which PostgreSQL lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants are SQL's words")]
pub enum Privilege {
    Insert,
    Select,
    Update,
    Delete,
    Truncate,
    Execute,
    Usage,
    Create,
    Connect,
}

/// A role, or [`EVERYONE`], and a privilege that it has.
pub type Grant = (ObjectId, Privilege);

/// The objects that take the same privileges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Class {
    /// Tables, sources and both kinds of view.
    Relation,
    /// Subscriptions.
    Subscription,
    /// Functions.
    Function,
    /// Schemas.
    Schema,
    /// Databases.
    Database,
    /// Secrets and connections.
    Credential,
    /// Indexes, sinks and roles, which take none.
    Other,
}

/// What ALTER DEFAULT PRIVILEGES has asked for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DefaultGrant {
    /// The schema, or the whole database, in which it holds.
    pub place: ObjectId,
    /// The objects that it is for.
    pub class: Class,
    /// What they are given.
    pub grant: Grant,
}

/// The roles and the database that always exist.
pub(crate) fn objects() -> impl Iterator<Item = Object> {
    let root = Role {
        is_superuser: true,
        can_login: true,
        creates_databases: true,
        creates_roles: true,
        creates_connectors: true,
        ..Role::default()
    };
    let all = [
        (ROOT, "root", Body::Role(root)),
        (READ_ALL, "pg_read_all_data", Body::Role(Role::default())),
        (READ_FILES, "pg_read_server_files", Body::Role(Role::default())),
        (DEFAULT_DATABASE, DATABASE, Body::Database),
    ];
    all.into_iter()
        .map(|(id, name, body)| Object { id, ..Object::new("", name, Relation::default(), body) })
}

impl Privilege {
    /// Every privilege.
    pub const ALL: [Privilege; 9] = {
        use Privilege::*;
        [Insert, Select, Update, Delete, Truncate, Execute, Usage, Create, Connect]
    };

    /// Its word, in capitals.
    pub fn name(self) -> &'static str {
        self.spellings().0
    }

    /// Its letter in an `aclitem`.
    pub fn letter(self) -> char {
        self.spellings().1
    }

    fn spellings(self) -> (&'static str, char) {
        match self {
            Privilege::Insert => ("INSERT", 'a'),
            Privilege::Select => ("SELECT", 'r'),
            Privilege::Update => ("UPDATE", 'w'),
            Privilege::Delete => ("DELETE", 'd'),
            Privilege::Truncate => ("TRUNCATE", 'D'),
            Privilege::Execute => ("EXECUTE", 'X'),
            Privilege::Usage => ("USAGE", 'U'),
            Privilege::Create => ("CREATE", 'C'),
            Privilege::Connect => ("CONNECT", 'c'),
        }
    }
}

impl Class {
    /// The class of a kind of object.
    pub fn of(kind: Kind) -> Class {
        match kind {
            Kind::Source | Kind::Table | Kind::View | Kind::MaterializedView => Class::Relation,
            Kind::Subscription => Class::Subscription,
            Kind::Function => Class::Function,
            Kind::Schema => Class::Schema,
            Kind::Database => Class::Database,
            Kind::Secret | Kind::Connection => Class::Credential,
            Kind::Index | Kind::Sink | Kind::Role => Class::Other,
        }
    }

    /// What ALL PRIVILEGES means for it, and so what an owner has.
    pub fn privileges(self) -> &'static [Privilege] {
        use Privilege::*;
        match self {
            Class::Relation => &[Insert, Select, Update, Delete, Truncate],
            Class::Subscription => &[Select],
            Class::Function => &[Execute],
            Class::Schema => &[Usage, Create],
            Class::Database => &[Create, Connect],
            Class::Credential => &[Usage],
            Class::Other => &[],
        }
    }
}

impl Object {
    /// What it is, if it is a role.
    pub fn role(&self) -> Option<&Role> {
        match &self.body {
            Body::Role(role) => Some(role),
            _ => None,
        }
    }

    /// What everyone may do to it until GRANT or REVOKE says otherwise.
    fn usual_privilege(&self) -> Option<Privilege> {
        match self.body {
            Body::System => Some(Privilege::Select),
            Body::Function(_) => Some(Privilege::Execute),
            Body::Database => Some(Privilege::Connect),
            Body::Schema if self.id < FIRST_USER_ID && self.id != crate::UNASSIGNED => {
                Some(Privilege::Usage)
            }
            _ => None,
        }
    }
}

impl Catalog {
    /// Every role.
    pub fn roles(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects().filter(|object| object.role().is_some())
    }

    /// Every database.
    pub fn databases(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects().filter(|object| object.body == Body::Database)
    }

    /// The role of this name.
    pub fn role(&self, name: &str) -> Result<&Arc<Object>> {
        self.find_of(Kind::Role, "", name)
            .ok_or_else(|| error!(UndefinedObject, "role \"{name}\" does not exist"))
    }

    /// The database of this name.
    pub fn find_database(&self, name: &str) -> Result<&Arc<Object>> {
        self.find_of(Kind::Database, "", name)
            .ok_or_else(|| error!(InvalidCatalogName, "database \"{name}\" does not exist"))
    }

    /// Whether a role exists and is a superuser, or has the attribute itself.
    pub fn has_attribute(&self, role: ObjectId, attribute: impl Fn(&Role) -> bool) -> bool {
        self.get(role).and_then(|o| o.role()).is_some_and(|r| r.is_superuser || attribute(r))
    }

    /// Whether a role passes every check.
    pub fn is_superuser(&self, role: ObjectId) -> bool {
        self.has_attribute(role, |_| false)
    }

    /// A role, and those whose privileges it has too.
    pub fn memberships(&self, role: ObjectId) -> BTreeSet<ObjectId> {
        let groups = |object: &Object| object.role().map(|role| role.member_of.clone());
        self.reach(BTreeSet::from([role]), |object| groups(object).unwrap_or_default())
    }

    /// Whether `role` has the privileges of another.
    pub fn is_member(&self, role: ObjectId, of: ObjectId) -> bool {
        role == of || self.is_superuser(role) || self.memberships(role).contains(&of)
    }

    /// Whether `role` may alter and drop an object, and grant privileges on it.
    pub fn owns(&self, role: ObjectId, object: &Object) -> bool {
        self.is_member(role, self.guarded_as(object).owner)
    }

    /// Whether `role` has a privilege on an object.
    pub fn may(&self, role: ObjectId, privilege: Privilege, object: &Object) -> bool {
        if self.is_superuser(role) {
            return true;
        }
        // A session outlives the drop of its role, but may do nothing more.
        if role != EVERYONE && self.get(role).is_none() {
            return false;
        }
        let (object, mut roles) = (self.guarded_as(object), self.memberships(role));
        let is_reading = matches!(
            (privilege, Class::of(object.kind())),
            (Privilege::Select, Class::Relation | Class::Subscription)
                | (Privilege::Usage, Class::Schema)
        );
        if roles.contains(&object.owner) || is_reading && roles.contains(&READ_ALL) {
            return true;
        }
        roles.insert(EVERYONE);
        match &object.grants {
            Some(grants) => roles.iter().any(|&role| grants.contains(&(role, privilege))),
            None => object.usual_privilege() == Some(privilege),
        }
    }

    /// What roles other than its owner may do to an object, in order.
    pub fn grants(&self, object: &Object) -> Vec<Grant> {
        match &object.grants {
            Some(grants) => grants.iter().copied().collect(),
            None => object.usual_privilege().map(|usual| (EVERYONE, usual)).into_iter().collect(),
        }
    }

    /// An index holds its relation's rows, so it has that relation's owner and privileges.
    fn guarded_as<'a>(&'a self, object: &'a Object) -> &'a Object {
        object.index.as_ref().and_then(|index| self.get(index.on)).map_or(object, Arc::as_ref)
    }
}
