//! The functions of the catalog whose overloads differ, or that read more than the catalog.

use freshet_catalog::describe::{Asked, format_type, view_query};
use freshet_catalog::{Body, Kind, Object, ObjectId, Privilege};
use freshet_expr::{Extent, Guarded};
use freshet_types::{Arena, Datum, Result, Row, check_size, error, row};

use super::{Answers, as_text, number, oid, text};

/// `format_type`, whose second argument may be NULL.
pub(super) fn type_name(a: &[Datum]) -> Option<String> {
    let modifier = (!a[1].is_null()).then(|| number(a[1]) as i32);
    (!a[0].is_null()).then(|| format_type(oid(a[0]), modifier))
}

fn asked(argument: Datum<'_>) -> Asked<'_> {
    as_text(argument).map_or_else(|| Asked::Number(number(argument)), Asked::Name)
}

impl Answers {
    pub(super) fn user_name(&self, oid: u32) -> String {
        let role = self.describer.object_of(Kind::Role, oid);
        role.map_or_else(|| format!("unknown (OID={oid})"), |role| role.name.clone())
    }

    pub(super) fn is_publishable(&self, oid: u32) -> Option<bool> {
        let is_table = |object: &Object| matches!(object.body, Body::Table(_));
        self.describer.is_relation(oid).then(|| self.describer.object(oid).is_some_and(is_table))
    }

    pub(super) fn view_definition(&self, view: Datum) -> Result<Option<String>> {
        let oid =
            as_text(view).map_or_else(|| Ok(oid(view)), |n| self.describer.find_relation(n))?;
        Ok(self.describer.object(oid).and_then(|view| self.query(view)))
    }

    /// A view's query, with the names that things have now.
    pub(super) fn query(&self, view: &Object) -> Option<String> {
        view_query(view, &freshet_sql::definition(view, self.describer.catalog()))
    }

    /// The role that is asked about, and the `rest` of the arguments, which may be all there are.
    fn role_and_rest<'s, 'a>(
        &self,
        a: &'s [Datum<'a>],
        rest: usize,
    ) -> Result<(ObjectId, &'s [Datum<'a>])> {
        Ok(match a.split_at(a.len() - rest) {
            ([role], rest) => (self.describer.grantee(asked(*role))?, rest),
            (_, rest) => (self.login.user, rest),
        })
    }

    pub(super) fn has_privilege(&self, guarded: Guarded, a: &[Datum]) -> Result<Option<bool>> {
        let has_column = guarded == Guarded::Column;
        let (role, a) = self.role_and_rest(a, 2 + usize::from(has_column))?;
        let target = (asked(a[0]), has_column.then(|| asked(a[1])));
        self.describer.has_privilege(role, guarded, target, text(a[a.len() - 1]))
    }

    pub(super) fn has_role(&self, a: &[Datum]) -> Result<bool> {
        let (role, a) = self.role_and_rest(a, 2)?;
        self.describer.has_role(role, asked(a[0]), text(a[1]))
    }

    pub(super) fn default_privileges<'a>(
        &self,
        a: &[Datum],
        arena: &'a Arena,
    ) -> Result<Datum<'a>> {
        let items = self.describer.default_privileges(text(a[0]), oid(a[1]))?;
        let items = Row::pack(items.iter().map(|item| Datum::text(item)));
        Ok(Datum::Array(arena.alloc_slice_copy(&items)))
    }

    pub(super) fn explode_privileges<'a>(
        &self,
        items: Datum,
        arena: &'a Arena,
    ) -> Result<Datum<'a>> {
        let Datum::Array(items) = items else { return Ok(Datum::Null) };
        let mut grants = Vec::new();
        for item in row::leaves(items) {
            let item = as_text(item).ok_or_else(|| {
                error!(NullValueNotAllowed, "ACL arrays must not contain null values")
            })?;
            let (roles, privileges) = self.describer.explode(item)?;
            let [grantor, grantee] = roles.map(|role| Datum::Int(role.0.into()));
            for (privilege, is_grantable) in privileges {
                let (name, is_grantable) =
                    (Datum::text(privilege.name()), Datum::Bool(is_grantable));
                let grant = Row::pack([grantor, grantee, name, is_grantable]);
                row::push(&mut grants, Datum::Struct(&grant));
            }
            check_size(grants.len())?;
        }
        Ok(Datum::Array(arena.alloc_slice_copy(&grants)))
    }

    /// A table is stored by its primary key, so that key's index takes no room of its own.
    pub(super) fn size(&self, extent: Extent, of: Datum) -> Result<Option<i64>> {
        let catalog = self.describer.catalog();
        let bytes = |id: ObjectId| self.snapshot.stored_bytes(id) as i64;
        let relation = |count: &dyn Fn(ObjectId) -> i64| {
            Ok(self.describer.is_relation(oid(of)).then(|| count(ObjectId(oid(of)))))
        };
        let indexes = |id| catalog.indexes(id).map(|index| bytes(index.id)).sum::<i64>();
        match extent {
            Extent::Relation => relation(&bytes),
            Extent::Indexes => relation(&indexes),
            Extent::Total => relation(&|id| bytes(id) + indexes(id)),
            Extent::Database => {
                let database = self.measured_database(of)?;
                let objects = catalog.user_objects().filter(|object| object.database == database);
                Ok(Some(objects.map(|object| bytes(object.id)).sum()))
            }
        }
    }

    fn measured_database(&self, database: Datum) -> Result<ObjectId> {
        let catalog = self.describer.catalog();
        let found: &Object = match asked(database) {
            Asked::Name(name) => catalog.find_database(name)?,
            Asked::Number(oid) => (self.describer.object_of(Kind::Database, oid as u32))
                .ok_or_else(|| error!(UndefinedObject, "database with OID {oid} does not exist"))?,
        };
        match catalog.may(self.login.user, Privilege::Connect, found) {
            true => Ok(found.id),
            false => {
                Err(error!(InsufficientPrivilege, "permission denied for database {}", found.name))
            }
        }
    }
}
