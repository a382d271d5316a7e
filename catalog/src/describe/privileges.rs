//! What `has_table_privilege` and its kin answer, by the rules that statements are checked with.

use freshet_expr::Guarded;
use freshet_types::text::AclItem;
use freshet_types::{Reg, Result, error};

use super::Describer;
use crate::postgres::{oids, routines, types};
use crate::{Class, EVERYONE, FIRST_USER_ID, Kind, Object, ObjectId, Privilege};

const GRANTABLE: &str = " WITH GRANT OPTION";

/// A privilege, and whether its holder may grant it.
type Held = (Privilege, bool);

/// How a function's argument tells an object, a role or a column.
#[derive(Clone, Copy, Debug)]
pub enum Asked<'a> {
    /// By name. If nothing has it, that is an error.
    Name(&'a str),
    /// By OID or `attnum`. If nothing has it, the answer is unknown.
    Number(i64),
}

impl Describer {
    /// The role that a privilege is asked of, where `public` is everyone.
    pub fn grantee(&self, role: Asked) -> Result<ObjectId> {
        match role {
            Asked::Name("public") => Ok(EVERYONE),
            Asked::Name(name) => Ok(self.catalog.role(name)?.id),
            Asked::Number(oid) => Ok(ObjectId(oid as u32)),
        }
    }

    /// Whether `role` has any of a list of privileges, such as `SELECT, UPDATE WITH GRANT OPTION`.
    pub fn has_privilege(
        &self,
        role: ObjectId,
        guarded: Guarded,
        (object, column): (Asked, Option<Asked>),
        list: &str,
    ) -> Result<Option<bool>> {
        let oid = self.guarded_oid(guarded, object)?;
        let wanted = parse_privileges(list, privilege_names(guarded))?;
        let object = match guarded {
            Guarded::Schema => self.object_of(Kind::Schema, oid),
            Guarded::Database => self.object_of(Kind::Database, oid),
            Guarded::Function if oid >= FIRST_USER_ID.0 => self.object_of(Kind::Function, oid),
            // Everyone may use what is built in.
            Guarded::Function | Guarded::Type => {
                let is_granted = wanted.iter().any(|(_, is_grantable)| !is_grantable);
                let exists = match guarded {
                    Guarded::Type => types::by_oid(oid).is_some(),
                    _ => routines::built_in(oid).is_some(),
                };
                return Ok(exists.then_some(is_granted || self.catalog.is_superuser(role)));
            }
            _ => self.listed(oid).map(|listed| listed.object()),
        };
        let Some(object) = object else { return Ok(None) };
        if !column.map_or(Ok(true), |column| has_column(object, column))? {
            return Ok(None);
        }
        Ok(Some(wanted.into_iter().any(|(name, is_grantable)| {
            // Only an owner may grant, or do what there is no privilege for.
            match Privilege::ALL.into_iter().find(|known| known.name() == name && !is_grantable) {
                Some(privilege) => self.catalog.may(role, privilege, object),
                None => self.catalog.owns(role, object),
            }
        })))
    }

    fn guarded_oid(&self, guarded: Guarded, object: Asked) -> Result<u32> {
        let name = match object {
            Asked::Number(oid) => return Ok(oid as u32),
            Asked::Name(name) => name,
        };
        match guarded {
            Guarded::Table | Guarded::Column | Guarded::AnyColumn => self.find_relation(name),
            Guarded::Schema => Ok(self.catalog.schema(name)?.id.0),
            Guarded::Database => Ok(self.catalog.find_database(name)?.id.0),
            Guarded::Function => self.find(Reg::Procedure, name),
            Guarded::Type => self.find(Reg::Type, name),
        }
    }

    /// Whether `role` is related to another in any of the ways in a list, such as `MEMBER`.
    pub fn has_role(&self, role: ObjectId, other: Asked, list: &str) -> Result<bool> {
        let other = match other {
            Asked::Name(name) => self.catalog.role(name)?.id,
            Asked::Number(oid) => ObjectId(oid as u32),
        };
        let list = list.to_ascii_uppercase().replace(" WITH ADMIN OPTION", GRANTABLE);
        let wanted = parse_privileges(&list, &["USAGE", "MEMBER", "SET"])?;
        Ok(wanted.into_iter().any(|(_, is_grantable)| match is_grantable {
            true => self.catalog.is_superuser(role),
            false => self.catalog.is_member(role, other),
        }))
    }

    /// The `aclitem`s that a new object has, for the letter by which `acldefault` knows its kind.
    pub fn default_privileges(&self, letter: &str, owner: u32) -> Result<Vec<String>> {
        let (class, everyone) = match letter {
            "r" => (Class::Relation, None),
            "n" => (Class::Schema, None),
            "f" => (Class::Function, Some(Privilege::Execute)),
            "d" => (Class::Database, Some(Privilege::Connect)),
            "T" | "l" => (Class::Credential, Some(Privilege::Usage)),
            "F" | "S" => (Class::Credential, None),
            "c" | "s" | "t" | "L" | "p" => (Class::Other, None),
            _ => {
                let message = "unrecognized object type abbreviation";
                return Err(error!(InternalError, "{message}: {letter}"));
            }
        };
        let owner = self.name(Reg::Role, owner);
        let letters: String = class.privileges().iter().map(|known| known.letter()).collect();
        let everyone = everyone.map(|privilege| format!("={}/{owner}", privilege.letter()));
        let own = (!letters.is_empty()).then(|| format!("{owner}={letters}/{owner}"));
        Ok(everyone.into_iter().chain(own).collect())
    }

    /// The grantor and the grantee of an `aclitem`, and each of its privileges.
    pub fn explode(&self, item: &str) -> Result<([ObjectId; 2], Vec<Held>)> {
        let AclItem { grantee, privileges, grantor } = AclItem::parse(item)?;
        let role = |name: &str| match name.strip_prefix('"').and_then(|n| n.strip_suffix('"')) {
            _ if name.is_empty() => Ok(EVERYONE),
            Some(quoted) => self.catalog.role(&quoted.replace("\"\"", "\"")).map(|role| role.id),
            None => self.catalog.role(name).map(|role| role.id),
        };
        let held = Privilege::ALL.into_iter().filter_map(|privilege| {
            let (_, after) = privileges.split_once(privilege.letter())?;
            Some((privilege, after.starts_with('*')))
        });
        Ok(([role(grantor)?, role(grantee)?], held.collect()))
    }

    /// Fails unless a relation has a column, both given by name.
    pub fn check_column(&self, relation: &str, column: &str) -> Result<()> {
        let listed = self.listed(self.find_relation(relation)?);
        listed.map_or(Ok(true), |listed| has_column(listed.object(), Asked::Name(column))).map(drop)
    }
}

fn has_column(object: &Object, column: Asked) -> Result<bool> {
    let Object { name: own, relation, .. } = object;
    match column {
        Asked::Name(name) => relation.position(name).map(|_| true).ok_or_else(|| {
            error!(UndefinedColumn, "column \"{name}\" of relation \"{own}\" does not exist")
        }),
        Asked::Number(attnum) => Ok(oids::attnums(relation)
            .any(|(number, at)| i64::from(number) == attnum && !relation.columns[at].is_dropped())),
    }
}

/// The privileges that PostgreSQL has for a kind of object.
fn privilege_names(guarded: Guarded) -> &'static [&'static str] {
    match guarded {
        Guarded::Table => &[
            "SELECT",
            "INSERT",
            "UPDATE",
            "DELETE",
            "TRUNCATE",
            "REFERENCES",
            "TRIGGER",
            "MAINTAIN",
        ],
        Guarded::Column | Guarded::AnyColumn => &["SELECT", "INSERT", "UPDATE", "REFERENCES"],
        Guarded::Schema => &["CREATE", "USAGE"],
        Guarded::Database => &["CREATE", "CONNECT", "TEMPORARY", "TEMP"],
        Guarded::Function => &["EXECUTE"],
        Guarded::Type => &["USAGE"],
    }
}

/// Each privilege in a list, and whether it is asked for with the right to pass it on.
fn parse_privileges(list: &str, known: &[&'static str]) -> Result<Vec<(&'static str, bool)>> {
    let parse = |written: &str| {
        let (written, upper) = (written.trim_ascii(), written.trim_ascii().to_ascii_uppercase());
        let plain = upper.strip_suffix(GRANTABLE);
        let found = known.iter().find(|name| **name == plain.unwrap_or(&upper));
        found.map(|name| (*name, plain.is_some())).ok_or_else(|| {
            error!(InvalidParameterValue, "unrecognized privilege type: \"{written}\"")
        })
    };
    list.split(',').map(parse).collect()
}
