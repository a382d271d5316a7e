//! `COPY (SUBSCRIBE TO ...)`, which reads an internal subscription of its own.
//!
//! That has no name and holds up no DROP. It goes when the statement ends, or after a crash at the
//! next start, and meanwhile keeps only what the client has not been sent.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Body, Kind, Object, ObjectId, Relation};
use freshet_executor::{Definition, Engine, Snapshot};
use freshet_sql::copy::Options;
use freshet_sql::subscription::{Start, change_fields};
use freshet_types::{Batch, Result};

use crate::copy::Encoder;
use crate::perform::Attempt;

/// How far a client may fall behind.
const RETENTION_SECONDS: u32 = 600;
/// How often the changes that it has been sent are removed.
const FORGET_INTERVAL: Duration = Duration::from_secs(1);

/// Drops a subscription when it is dropped.
struct Lease<'a>(&'a Engine, ObjectId);

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // It may have gone with its relation. What cannot be dropped now is at the next start.
        if self.0.snapshot().catalog().get(self.1).is_some() {
            let _ = self.0.drop_unless(vec![self.1], false, &self.0.new_cancel());
        }
    }
}

impl Attempt<'_> {
    /// Sends the changes of a relation, and so ends only with an error.
    pub fn watch(
        &mut self,
        from: ObjectId,
        start: &Start,
        options: &Options,
        snapshot: Snapshot,
    ) -> Result<usize> {
        let (engine, cancel, bound) = (self.engine, self.cancel, Arc::clone(snapshot.catalog()));
        drop(snapshot);
        let relation = Arc::clone(bound.require(from)?);
        let body = Body::Subscription { from, retention_seconds: RETENTION_SECONDS };
        let subscription = Object {
            database: self.login.database,
            owner: self.login.user,
            internal: true,
            ..Object::new("", &relation.name, Relation::default(), body)
        };
        let definition = Definition { objects: vec![subscription], bound, rows: Batch::new() };
        let id = engine.create(definition, false, cancel, self.notices, &mut |_| ())?;
        let _lease = Lease(engine, id);
        let (mut feed, _) = self.feed(id, start)?;
        let fields = change_fields(feed.relation());
        // The options have been bound to the columns.
        if fields != change_fields(&relation) {
            return Err(freshet_catalog::concurrent_change());
        }
        let mut encoder = Encoder::start(&fields, options, self.settings.style(), self.client)?;
        let mut forgot_at = Instant::now();
        loop {
            self.client.flush_copy_data()?;
            feed.begin(Duration::MAX, engine, cancel, self.client)?;
            while let Some(rows) = feed.take(u64::MAX, engine, cancel)? {
                encoder.send(&rows, self.client)?;
                if forgot_at.elapsed() >= FORGET_INTERVAL {
                    engine.forget_passed(&feed.changes)?;
                    forgot_at = Instant::now();
                }
            }
        }
    }
}

/// Drops the subscriptions of the statements that a crash has ended.
pub fn discard_leftovers(engine: &Engine) {
    let catalog = Arc::clone(engine.snapshot().catalog());
    let left = catalog.user_objects().filter(|o| o.internal && o.kind() == Kind::Subscription);
    let ids: Vec<_> = left.map(|subscription| subscription.id).collect();
    if !ids.is_empty() {
        let _ = engine.drop_unless(ids, false, &engine.new_cancel());
    }
}
