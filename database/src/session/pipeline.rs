//! What the runner of a pipeline file needs to know of the objects that its statements create.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_catalog::{Object, Status, UNASSIGNED};
use freshet_sql::Statement;

use super::Session;

/// An object that a statement would create, but that exists. Two are equal if it has not changed.
#[derive(PartialEq)]
pub struct Declared {
    /// Its kind and its whole name, which no other object of the database has.
    pub label: String,
    /// Whether it is still reading the data that existed at its creation, or a new version of it is.
    pub is_being_created: bool,
    object: Arc<Object>,
}

impl Session {
    /// The object that `statement` names, if that is a CREATE of something that exists.
    pub fn declared(&self, statement: &Statement) -> Option<Declared> {
        let snapshot = self.shared.engine.snapshot();
        let found =
            self.in_context(&snapshot, |it| Ok(freshet_sql::declared_object(statement, it)));
        let object = found.ok()??;
        let is_being_created = object.status == Status::Backfilling
            || snapshot.catalog().job_replacing(object.id).is_some();
        Some(Declared { label: label(&object), is_being_created, object })
    }

    /// Whether the database takes writes: no node is missing, and no disk is full or failing.
    pub fn is_writable(&self) -> bool {
        self.shared.engine.check().is_ok()
    }

    /// The label of each object that users have created in this database, or for all of them.
    pub fn labels(&self) -> BTreeSet<String> {
        let snapshot = self.shared.engine.snapshot();
        let is_here =
            |object: &Object| [self.login.database, UNASSIGNED].contains(&object.database);
        snapshot.catalog().user_objects().filter(|it| is_here(it)).map(|it| label(it)).collect()
    }
}

fn label(object: &Object) -> String {
    match object.schema.is_empty() {
        true => object.to_string(),
        false => format!("{object} in schema \"{}\"", object.schema),
    }
}
