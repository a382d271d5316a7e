//! Whether CREATE and ALTER may be applied, and what else must change with them.
//!
//! If something that a statement was bound against has changed since, it is refused with a
//! serialization failure, and is then bound again.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_types::{Error, Result, error};

use crate::dependency::blocked_drop;
use crate::postgres::oids;
use crate::{Body, Catalog, Kind, Object, ObjectId, UNASSIGNED};

/// What an ALTER, a COMMENT or a CREATE OR REPLACE asks for.
#[derive(Clone, Debug, Default)]
pub struct Alteration {
    /// The new versions of objects.
    pub objects: Vec<Object>,
    /// Whether the objects that need a dropped column go with it.
    pub cascade: bool,
    /// The error to give if the first object, a table, has any rows.
    pub unless_empty: Option<Error>,
}

impl Alteration {
    /// The new version of the table to which it gives a primary key, if it does.
    pub fn rekeyed(&self, bound: &Catalog) -> Option<&Object> {
        let after = self.objects.first().filter(|after| after.kind() == Kind::Table)?;
        (bound.get(after.id)?.relation.key != after.relation.key).then_some(after)
    }
}

/// Everything that an [`Alteration`] changes.
pub struct Edit {
    /// The objects that go.
    pub dropped: Vec<Arc<Object>>,
    /// The new versions of others.
    pub changed: Vec<Object>,
}

/// The error that has a statement bound again.
pub fn concurrent_change() -> Error {
    error!(
        SerializationFailure,
        "could not serialize access due to a concurrent change of a definition"
    )
}

impl Catalog {
    /// Refuses new objects, which were bound against `bound`, unless they still fit.
    pub fn check_new(&self, objects: &[Object], bound: &Catalog) -> Result<()> {
        let mut inputs = BTreeSet::new();
        // A new database has room for any schema.
        let is_database = objects.first().is_some_and(|first| first.body == Body::Database);
        for object in if is_database { &objects[..1] } else { objects } {
            self.check_roles(object)?;
            if object.transition.is_none() {
                // The statement found the name free, and knows best what to do now that it is not.
                if self.namesake(object).is_some() {
                    return Err(concurrent_change());
                }
                self.check_name(object)?;
            }
            self.check_key_names(object, None)?;
            self.check_dependencies(object, bound)?;
            inputs.extend(object.reads().into_iter().filter(|&input| input != UNASSIGNED));
        }
        let target = objects.iter().find_map(Object::target);
        for &id in inputs.iter().chain(&target) {
            let object = self.require(id)?;
            if object.has_failed() {
                object.check_readable()?;
            }
        }
        match target.filter(|target| self.upstream(inputs).contains(target)) {
            Some(table) => {
                let table = self.require(table)?;
                Err(error!(InvalidObjectDefinition, "a sink cannot feed {table}, which it reads")
                    .with_detail("Changes would go round in a cycle."))
            }
            None => Ok(()),
        }
    }

    /// Refuses an object whose schema is gone or whose name is taken.
    pub fn check_name(&self, object: &Object) -> Result<()> {
        let name = &object.name;
        if !object.schema.is_empty() {
            self.around(object).schema(&object.schema)?;
        }
        match object.kind() {
            _ if self.namesake(object).is_none() => Ok(()),
            Kind::Schema => Err(error!(DuplicateSchema, "schema \"{name}\" already exists")),
            Kind::Database => Err(error!(DuplicateDatabase, "{object} already exists")),
            Kind::Secret | Kind::Connection | Kind::Role => {
                Err(error!(DuplicateObject, "{object} already exists"))
            }
            Kind::Function => Err(error!(
                DuplicateFunction,
                "function \"{name}\" already exists with same argument types"
            )),
            _ => Err(error!(DuplicateTable, "relation \"{name}\" already exists")),
        }
    }

    /// A primary key is listed as an index, so its name is taken among relations. Refuses a clash
    /// of that kind, unless `object` has the names that it had `before`.
    fn check_key_names(&self, object: &Object, before: Option<&Arc<Object>>) -> Result<()> {
        let names = listed_names(object);
        let is_same = |old: &Arc<Object>| old.schema == object.schema && listed_names(old) == names;
        if names.is_empty() || before.is_some_and(is_same) {
            return Ok(());
        }
        let database = self.around(object).database();
        let neighbors =
            self.user_objects().filter(|o| o.database == database && o.schema == object.schema);
        let mut taken = neighbors.flat_map(|neighbor| listed_names(neighbor));
        let own = names.get(1).filter(|key| **key == object.name).cloned();
        own.or_else(|| taken.find(|name| names.contains(name))).map_or(Ok(()), |name| {
            Err(error!(DuplicateTable, "relation \"{name}\" already exists").with_hint(
                "A primary key has the name <table>_pkey, unless CONSTRAINT gives it another.",
            ))
        })
    }

    /// Checks all that was inlined in `object` too.
    fn check_dependencies(&self, object: &Object, bound: &Catalog) -> Result<()> {
        let inlined = |object: &Object| match object.is_maintained() {
            true => BTreeSet::new(),
            false => object.dependencies(),
        };
        for id in bound.reach(object.dependencies(), inlined) {
            let Some(then) = bound.get(id) else { continue };
            let is_same = |now: &Arc<Object>| {
                Arc::ptr_eq(now, then) || now.relation == then.relation && now.body == then.body
            };
            let has_moved = |now: &Arc<Object>| object.index.is_some() && now.schema != then.schema;
            if self.get(id).is_none_or(|now| !is_same(now) || has_moved(now)) {
                return Err(concurrent_change());
            }
        }
        Ok(())
    }

    /// Works out an alteration that was bound against `bound`.
    pub fn alter(&self, alteration: &Alteration, bound: &Catalog) -> Result<Edit> {
        let mut others = self.clone();
        alteration.objects.iter().for_each(|object| others.remove(object.id));
        let (mut changed, mut doomed) = (Vec::new(), Vec::new());
        for after in &alteration.objects {
            let before = self.get(after.id).filter(|&now| Some(now) == bound.get(after.id));
            let before = before.ok_or_else(concurrent_change)?;
            others.check_name(after)?;
            others.check_key_names(after, Some(before))?;
            self.check_roles(after)?;
            let is_setting = after.connector().is_some() || after.kind() == Kind::Secret;
            if is_setting && before.body != after.body {
                self.check_dependencies(after, bound)?;
                changed.extend(self.relinked(after)?);
            } else if after.role().is_none() && !before.means_the_same_as(after) {
                self.check_replacement(after, bound)?;
            }
            doomed.extend(self.users_of_dropped_columns(before, after, alteration.cascade)?);
            for follower in self.followers(before, after) {
                if follower.index.is_some() && before.schema != after.schema {
                    others.check_name(&follower)?;
                    others.check_key_names(&follower, None)?;
                }
                changed.push(follower);
            }
            changed.push(after.clone());
            others.put(after.clone());
        }
        let dropped = self.drop_list(&doomed, true)?;
        changed.retain(|object| dropped.iter().all(|dropped| dropped.id != object.id));
        Ok(Edit { dropped, changed })
    }

    /// A running plan holds a copy of the old body, and would no longer equal its query.
    fn check_replacement(&self, object: &Object, bound: &Catalog) -> Result<()> {
        self.check_dependencies(object, bound)?;
        if self.reach(object.dependencies(), Object::dependencies).contains(&object.id) {
            return Err(error!(InvalidObjectDefinition, "{object} cannot be recursive"));
        }
        let dependents = self.dependents(&[object.id]);
        match dependents.keys().filter_map(|&id| self.get(id)).find(|other| other.is_maintained()) {
            Some(running) => Err(error!(
                DependentObjectsStillExist,
                "cannot replace {object} because {running} depends on it"
            )
            .with_hint("Drop that first, and create it again afterwards.")),
            None => Ok(()),
        }
    }

    /// The objects that go with the columns that `after` has lost. An index always may.
    fn users_of_dropped_columns(
        &self,
        before: &Object,
        after: &Object,
        cascade: bool,
    ) -> Result<Vec<ObjectId>> {
        let mut doomed = Vec::new();
        let columns = before.relation.columns.iter().zip(&after.relation.columns).enumerate();
        for (position, (column, _)) in
            columns.filter(|(_, (a, b))| a.is_dropped() != b.is_dropped())
        {
            let what = format!("column \"{}\" of {before}", column.name);
            let mut copies = vec![(before.id, position)];
            for index in self.indexes(before.id) {
                let copy =
                    index.index_columns().iter().position(|c| c.as_column() == Some(position));
                copies.extend(copy.map(|copy| (index.id, copy)));
            }
            let users = self.user_objects();
            let users =
                users.filter(|user| copies.iter().any(|&(id, at)| user.uses_column(id, at)));
            let users: Vec<ObjectId> = users.map(|user| user.id).collect();
            let dependents = self.dependents(&users);
            let all = users.iter().chain(dependents.keys()).filter_map(|&id| self.get(id));
            let blocking = all.filter(|user| user.index.is_none());
            let blocking = blocking.filter(|user| !user.internal || user.replaces().is_some());
            let blocking: Vec<_> =
                blocking.map(|user| format!("{user} depends on {what}")).collect();
            if !cascade && !blocking.is_empty() {
                return Err(blocked_drop(what, &blocking));
            }
            doomed.extend(users);
        }
        Ok(doomed)
    }

    /// The new versions of the objects that take their names from this one.
    fn followers(&self, before: &Object, after: &Object) -> Vec<Object> {
        if before.body == Body::Schema {
            let members = self.user_objects().filter(|o| {
                o.database == before.database && o.schema == before.name && o.schema != after.name
            });
            return members
                .map(|o| Object { schema: after.name.clone(), ..(**o).clone() })
                .collect();
        }
        let (schema, name, owner) = (after.schema.clone(), after.name.clone(), after.owner);
        let view =
            self.own_view(before).map(|view| Object { schema, name, owner, ..(**view).clone() });
        let indexes = self.indexes(before.id).map(|index| follow(index, before, after));
        indexes.chain(view).collect()
    }
}

/// The names that an object has in `pg_class`: its own, and then that of its primary key.
fn listed_names(object: &Object) -> Vec<String> {
    let own = oids::relkind(object).filter(|_| !object.internal).map(|_| object.name.clone());
    own.into_iter().chain(oids::primary_key(object).map(|_| object.key_name())).collect()
}

/// An index, in the schema of its relation and with the names that its columns have there.
fn follow(index: &Object, before: &Object, after: &Object) -> Object {
    let mut followed = Object { schema: after.schema.clone(), owner: after.owner, ..index.clone() };
    for (column, output) in followed.relation.columns.iter_mut().zip(index.index_columns()) {
        let Some(position) = output.as_column() else { continue };
        let (old, new) = (&before.relation.columns[position], &after.relation.columns[position]);
        if old.name != new.name {
            (column.name, column.hidden) = (new.name.clone(), new.hidden);
        }
    }
    followed
}
