//! Reading and expiring the changes that subscriptions keep.
//!
//! The changes are committed with the epoch that made them, by a
//! [`ChangeLogger`](crate::operators::journal::change_log::ChangeLogger). A reader is only a place
//! among them, of which the coordinator knows nothing, so a slow one holds nobody up.

pub(crate) mod expiry;
mod reader;

use freshet_catalog::{Body, Object, ObjectId};
use freshet_storage::Snapshot as Version;
use freshet_types::{Error, Result, error};

pub use self::reader::{ChangeReader, Operation};
use crate::operators::journal::Blocks;
use crate::operators::journal::change_log::{clock_ms, end_ms, is_undone, start_ms};
use crate::snapshot::Snapshot;
use crate::state::layout;

/// One subscription's changes at one commit. Times are in Unix milliseconds.
pub struct ChangeLog<'a> {
    version: &'a Version,
    subscription: &'a Object,
}

impl Snapshot {
    /// The changes that `subscription` has kept.
    pub fn change_log<'a>(&'a self, subscription: &'a Object) -> ChangeLog<'a> {
        ChangeLog { version: &self.data, subscription }
    }
}

impl ChangeLog<'_> {
    /// The earliest time that a change can have, which is when the subscription was created.
    pub fn start_ms(&self) -> u64 {
        start_ms(self.subscription)
    }

    /// The time at which its retention begins, or if later, the subscription.
    pub fn begin_ms(&self) -> u64 {
        self.horizon_ms().max(self.floor_ms()).max(self.start_ms())
    }

    /// The time from which a reader gets the changes of later commits, and no others.
    pub fn end_ms(&self) -> Result<u64> {
        end_ms(self.version, self.id(), self.start_ms())
    }

    /// Refuses a time to read from if it is in the future, or if a change since then has expired.
    /// So where nothing has changed, a time stays good for longer than the retention.
    pub fn check_since(&self, since_ms: i64) -> Result<u64> {
        let now_ms = self.end_ms()?.max(clock_ms() + 1);
        let since_ms = since_ms.max(0) as u64;
        if since_ms > now_ms {
            return Err(error!(InvalidParameterValue, "SINCE {since_ms} is in the future")
                .with_detail(format!("It is now {now_ms}, in milliseconds since 1970.")));
        }
        if is_undone(self.version, self.id(), since_ms)? {
            let message = format!("{} has been restored to before {since_ms}", self.subscription);
            return Err(error!(ObjectNotInPrerequisiteState, "{message}")
                .with_detail("The changes between the backup and that time have been undone.")
                .with_hint("Start again with a FULL cursor."));
        }
        let horizon_ms = self.horizon_ms();
        let has_expired = since_ms < self.floor_ms()
            || since_ms < self.start_ms().min(horizon_ms)
            || self.first_from(since_ms)?.is_some_and(|first_ms| first_ms < horizon_ms);
        if has_expired { Err(self.expired(since_ms)) } else { Ok(since_ms) }
    }

    fn id(&self) -> ObjectId {
        self.subscription.id
    }

    fn retention_ms(&self) -> u64 {
        match self.subscription.body {
            Body::Subscription { retention_seconds, .. } => u64::from(retention_seconds) * 1000,
            _ => 0,
        }
    }

    /// Changes before this time have outlived the retention.
    fn horizon_ms(&self) -> u64 {
        clock_ms().saturating_sub(self.retention_ms())
    }

    /// The time after that of the newest change that has been removed.
    fn floor_ms(&self) -> u64 {
        let floor = self.version.floor(layout::rows(self.id()));
        floor.and_then(|floor| floor.try_into().ok()).map_or(0, u64::from_be_bytes)
    }

    /// The time of the first change at or after `time_ms`.
    fn first_from(&self, time_ms: u64) -> Result<Option<u64>> {
        let mut blocks = Blocks::starting_at(self.version, self.id(), time_ms);
        Ok(blocks.next_through(u64::MAX)?.map(|block| block.epoch))
    }

    fn expired(&self, since_ms: u64) -> Error {
        let (subscription, seconds) = (self.subscription, self.retention_ms() / 1000);
        if subscription.internal {
            let message = format!("the client has fallen more than {seconds} seconds behind");
            return error!(ObjectNotInPrerequisiteState, "{message}")
                .with_hint("CREATE SUBSCRIPTION keeps changes for as long as you choose.");
        }
        error!(
            ObjectNotInPrerequisiteState,
            "the changes since {since_ms} are outside the retention of {subscription}"
        )
        .with_detail(format!(
            "It keeps changes for {seconds} seconds, and has those since {}.",
            self.begin_ms()
        ))
        .with_hint("Start again with a FULL cursor, and consider a longer retention.")
    }
}
