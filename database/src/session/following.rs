//! The cursors of subscriptions. They are portals that outlast transactions, and never end.

use std::sync::Arc;
use std::time::Duration;

use freshet_catalog::ObjectId;
use freshet_executor::Cancel;
use freshet_sql::session::Movement;
use freshet_sql::subscription::{Start, change_fields};
use freshet_types::{Batch, DataType, Datum, Field, Result, error};
use parking_lot::Mutex;

use super::running::Call;
use super::{Session, Status};
use crate::rows::{Outcome, Rows};
use crate::subscription::Feed;
use crate::{Client, Shared};

/// The rest of the rows of one FETCH.
pub struct Instalment {
    feed: Arc<Mutex<Feed>>,
    left: u64,
    shared: Arc<Shared>,
    cancel: Cancel,
}

impl Instalment {
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let rows = self.feed.lock().take(self.left, &self.shared.engine, &self.cancel)?;
        Ok(rows.inspect(|rows| self.left -= rows.len() as u64))
    }
}

/// The columns of SHOW CURSORS, or of SHOW SUBSCRIPTION CURSORS.
pub fn listing_fields(of_subscriptions: bool) -> Vec<Field> {
    let texts =
        ["Name", "SubscriptionName", "State"].map(|name| Field::new(name, DataType::Varchar));
    let all = texts.into_iter().chain([Field::new("Since", DataType::Int8)]);
    all.take(if of_subscriptions { usize::MAX } else { 1 }).collect()
}

impl Session {
    pub(super) fn follow(
        &mut self,
        name: &str,
        is_binary: bool,
        subscription: ObjectId,
        start: &Start,
        call: &mut Call,
    ) -> Result<()> {
        self.commit_implicit_writes()?;
        let (feed, warning) = self.attempt(call, false).feed(subscription, start)?;
        self.declare_following(name, &change_fields(feed.relation()), feed, is_binary)?;
        self.warnings.extend(warning);
        Ok(())
    }

    /// Waits up to `timeout` for a first row, and gives those that there are by then.
    pub(super) fn fetch_changes(
        &mut self,
        feed: Arc<Mutex<Feed>>,
        movement: Movement,
        timeout: Duration,
        client: &mut dyn Client,
    ) -> Result<Instalment> {
        let Movement::Forward(left) = movement else {
            return Err(error!(ObjectNotInPrerequisiteState, "cursor can only scan forward")
                .with_hint("The cursor of a subscription takes NEXT, ALL or a count."));
        };
        self.commit_implicit_writes()?;
        let timeout = if left == 0 { Duration::ZERO } else { timeout };
        feed.lock().begin(timeout, &self.shared.engine, &self.cancel, client)?;
        Ok(Instalment { feed, left, shared: Arc::clone(&self.shared), cancel: self.cancel.clone() })
    }

    pub(super) fn show_cursors(&self, of_subscriptions: bool) -> Outcome {
        let cursors = self.portals.iter().filter(|(_, portal)| portal.statement.is_cursor());
        let (mut cursors, mut rows) = (Vec::from_iter(cursors), Batch::new());
        cursors.sort_by_key(|&(name, _)| name);
        for (name, portal) in cursors {
            match portal.feed().map(|feed| feed.lock()) {
                None if !of_subscriptions => rows.push_datums([Datum::text(name)], 1),
                Some(feed) if of_subscriptions => {
                    let state = if feed.is_in_snapshot() { "snapshot" } else { "changes" };
                    let texts = [&**name, &feed.subscription().name, state].map(Datum::text);
                    let since = Datum::Int(feed.since_ms() as i64);
                    rows.push_datums(texts.into_iter().chain([since]), 1);
                }
                _ => {}
            }
        }
        Rows::ready(listing_fields(of_subscriptions), rows, "SHOW")
    }

    /// So that a script can write, and then see the change.
    fn commit_implicit_writes(&mut self) -> Result<()> {
        if self.status() == Status::Idle { self.commit_writes() } else { Ok(()) }
    }
}
