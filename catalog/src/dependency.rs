//! What depends on what, and so what a drop takes along.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_plan::{Plan, TemporalJoin};
use freshet_types::{Error, Result, error};

use crate::{Body, Catalog, Object, ObjectId, UNASSIGNED, concurrent_change};

impl Object {
    /// The objects in whose stored rows it looks rows up, without following their changes.
    pub fn looked_up(&self) -> BTreeSet<ObjectId> {
        let joins = self.plan().map(Plan::temporal_joins).unwrap_or_default();
        joins.into_iter().flat_map(TemporalJoin::objects).collect()
    }

    /// Its inputs, and what it looks rows up in.
    pub fn reads(&self) -> BTreeSet<ObjectId> {
        self.inputs().into_iter().chain(self.looked_up()).collect()
    }
}

impl Catalog {
    /// The objects that read the rows of `id`, directly or through others, each after those
    /// that it reads.
    pub fn readers(&self, id: ObjectId) -> Vec<&Arc<Object>> {
        let mut reached = BTreeSet::from([id]);
        self.user_objects()
            .filter(|object| !object.reads().is_disjoint(&reached) && reached.insert(object.id))
            .collect()
    }

    /// Each object that cannot exist without one of `ids`, with the nearest object that it needs.
    pub(crate) fn dependents(&self, ids: &[ObjectId]) -> BTreeMap<ObjectId, ObjectId> {
        let mut needed_by: BTreeMap<ObjectId, Vec<ObjectId>> = BTreeMap::new();
        for object in self.user_objects() {
            let place = self.schema_of(object).map_or(object.database, |schema| schema.id);
            for needed in object.dependencies().into_iter().chain([place]) {
                needed_by.entry(needed).or_default().push(object.id);
            }
        }
        let (mut found, mut pending) = (BTreeMap::new(), ids.to_vec());
        while let Some(needed) = pending.pop() {
            for dependent in needed_by.remove(&needed).unwrap_or_default() {
                if !ids.contains(&dependent) {
                    found.entry(dependent).or_insert(needed);
                    pending.push(dependent);
                }
            }
        }
        found
    }

    /// `start`, and all that `next` leads to from there.
    pub(crate) fn reach(
        &self,
        start: BTreeSet<ObjectId>,
        next: impl Fn(&Object) -> BTreeSet<ObjectId>,
    ) -> BTreeSet<ObjectId> {
        let mut pending: Vec<ObjectId> = start.iter().copied().collect();
        let mut reached = start;
        while let Some(id) = pending.pop() {
            let further = self.get(id).map(|object| next(object)).unwrap_or_default();
            pending.extend(further.into_iter().filter(|&id| reached.insert(id)));
        }
        reached
    }

    /// The objects whose changes can reach `inputs`, by way of sinks into tables too.
    pub(crate) fn upstream(&self, inputs: BTreeSet<ObjectId>) -> BTreeSet<ObjectId> {
        self.reach(inputs, |object| match object.body {
            Body::Table(_) => {
                let sinks = self.user_objects().filter(|sink| sink.target() == Some(object.id));
                sinks.map(|sink| sink.id).collect()
            }
            _ => object.reads(),
        })
    }

    /// All that goes when `ids` are dropped, the newest first.
    pub fn drop_list(&self, ids: &[ObjectId], cascade: bool) -> Result<Vec<Arc<Object>>> {
        let named = ids.iter().map(|&id| self.get(id)).collect::<Option<Vec<_>>>();
        let named = named.ok_or_else(concurrent_change)?;
        let dependents = self.dependents(ids);
        let is_own_index =
            |object: &Object| object.index.as_ref().is_some_and(|i| ids.contains(&i.on));
        named.iter().try_for_each(|object| self.check_role_is_unused(object, ids))?;
        let mut blocking = Vec::new();
        for (&dependent, &needed) in &dependents {
            let (dependent, mut needed) = (self.require(dependent)?, self.require(needed)?);
            // To its user, a sink and its internal view are one object.
            if let Some(&further) = dependents.get(&needed.id).filter(|_| needed.internal) {
                needed = self.require(further)?;
            }
            // A new version goes with its job, but holds on to what it reads.
            let is_new_version = dependent.replaces().is_some_and(|old| needed.id != old);
            let blocks = !dependent.internal || is_new_version && needed.transition.is_none();
            if blocks && !is_own_index(dependent) {
                blocking.push(format!("{dependent} depends on {needed}"));
            }
        }
        if !cascade && !blocking.is_empty() {
            return Err(match named[..] {
                [only] => blocked_drop(only, &blocking),
                _ => blocked_drop("the desired objects", &blocking),
            });
        }
        let mut dropped = BTreeMap::new();
        for object in dependents.keys().filter_map(|&id| self.get(id)).chain(named) {
            for object in self.own_view(object).into_iter().chain([object]) {
                dropped.insert(object.id, Arc::clone(object));
            }
        }
        // An internal view that goes with its sink may be owed a difference.
        for view in self.user_objects() {
            if view.difference().is_some_and(|it| dropped.contains_key(&it.dependent)) {
                dropped.insert(view.id, Arc::clone(view));
            }
        }
        Ok(dropped.into_values().rev().collect())
    }

    /// Refuses an object that names a database or a role that has been dropped since it was
    /// bound, and a role that has become its own member.
    pub(crate) fn check_roles(&self, object: &Object) -> Result<()> {
        let groups = object.role().map(|role| role.member_of.clone()).unwrap_or_default();
        let grantees = object.grants.iter().flatten().map(|(grantee, _)| *grantee);
        // A role outlives the one that created it.
        let owner = object.role().is_none().then_some(object.owner);
        let mut named = grantees.chain(owner).chain([object.database]);
        let is_circular = groups.iter().any(|&group| self.memberships(group).contains(&object.id));
        match is_circular || named.any(|id| id != UNASSIGNED && self.get(id).is_none()) {
            true => Err(concurrent_change()),
            false => Ok(()),
        }
    }

    /// Refuses to drop a role that owns something, or has been granted something.
    fn check_role_is_unused(&self, role: &Object, dropped: &[ObjectId]) -> Result<()> {
        if role.role().is_none() {
            return Ok(());
        }
        let others = self.objects().filter(|o| !o.internal && !dropped.contains(&o.id));
        let uses = others.filter_map(|object| {
            let is_granted = object.grants.iter().flatten().any(|(to, _)| *to == role.id);
            match object.owner == role.id && object.role().is_none() && object.index.is_none() {
                true => Some(format!("owner of {object}")),
                false => is_granted.then(|| format!("privileges for {object}")),
            }
        });
        let uses: Vec<String> = uses.take(100).collect();
        if uses.is_empty() {
            return Ok(());
        }
        let message = format!("{role} cannot be dropped because some objects depend on it");
        Err(error!(DependentObjectsStillExist, "{message}")
            .with_detail(uses.join("\n"))
            .with_hint("Use REASSIGN OWNED or DROP OWNED, in each database that has them."))
    }

    /// The internal view of a sink that has one, or the new version that a job is making.
    pub fn own_view(&self, sink: &Object) -> Option<&Arc<Object>> {
        if let Some(job) = sink.replacement() {
            return self.get(job.new).filter(|new| new.replaces().is_some());
        }
        let mut inputs = sink.inputs().into_iter().filter_map(|input| self.get(input));
        inputs.find(|input| input.internal && input.transition.is_none())
    }
}

pub(crate) fn blocked_drop(what: impl std::fmt::Display, dependencies: &[String]) -> Error {
    error!(DependentObjectsStillExist, "cannot drop {what} because other objects depend on it")
        .with_detail(dependencies.join("\n"))
        .with_hint("Use DROP ... CASCADE to drop the dependent objects too.")
}
