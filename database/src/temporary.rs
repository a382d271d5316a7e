//! The life of a session's temporary schema: from its first object until the session ends, or
//! after a crash until the next start.

use std::sync::Arc;

use freshet_catalog::{Body, Object, Relation, session_of_schema};
use freshet_executor::{Cancel, Definition, Engine};
use freshet_types::{Batch, Result};

use crate::login::Login;
use crate::perform::Attempt;

impl Attempt<'_> {
    /// Makes the session's temporary schema, if `object` is the first to need it.
    pub fn make_room_for(&mut self, object: &Object) -> Result<()> {
        let bound = Arc::clone(self.engine.snapshot().catalog());
        if !object.is_temporary() || bound.schema_of(object).is_some() {
            return Ok(());
        }
        let schema = Object {
            database: self.login.database,
            owner: self.login.user,
            ..Object::new("", &object.schema, Relation::default(), Body::Schema)
        };
        let definition = Definition { objects: vec![schema], bound, rows: Batch::new() };
        self.engine.create(definition, false, self.cancel, self.notices, &mut |_| ()).map(drop)
    }
}

/// Drops a session's temporary objects.
pub fn discard(engine: &Engine, login: Login, cancel: &Cancel) -> Result<()> {
    let catalog = engine.snapshot().catalog().in_database(login.database);
    let Some(schema) = catalog.find("", &login.temporary_schema()) else { return Ok(()) };
    engine.drop_unless(vec![schema.id], true, cancel).map(drop)
}

/// Drops what earlier sessions left, and gives a session number that none of them had. So what
/// cannot be dropped now, as on a full disk, stays out of sight until a later start.
pub fn discard_leftovers(engine: &Engine) -> u64 {
    let catalog = Arc::clone(engine.snapshot().catalog());
    let schemas = catalog.user_objects().filter(|object| object.body == Body::Schema);
    let (ids, numbers): (Vec<_>, Vec<_>) =
        schemas.filter_map(|schema| Some((schema.id, session_of_schema(&schema.name)?))).unzip();
    if !ids.is_empty() {
        let _ = engine.drop_unless(ids, true, &engine.new_cancel());
    }
    numbers.into_iter().max().unwrap_or(0) + 1
}
