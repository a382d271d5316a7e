//! What a coordinator is to the other nodes.

use std::sync::Arc;

use freshet_storage::{Changes, Snapshot as Version, Staged, Store};
use freshet_types::Result;

use super::{Crew, Leader};
use crate::hub::Hub;
use crate::snapshot::{Snapshot, State};
use crate::state::layout::OrSqlError;

#[derive(Clone)]
pub enum Role {
    Alone,
    Leader(Arc<Crew>),
    Follower(Arc<Leader>),
}

impl Role {
    pub fn crew(&self) -> Option<&Arc<Crew>> {
        match self {
            Role::Leader(crew) => Some(crew),
            _ => None,
        }
    }

    pub fn is_follower(&self) -> bool {
        matches!(self, Role::Follower(_))
    }

    /// Fails once the term has ended.
    pub fn check(&self) -> Result<()> {
        match self {
            Role::Alone => Ok(()),
            Role::Leader(crew) => crew.term.check(),
            Role::Follower(leader) => leader.term.check(),
        }
    }

    /// Makes `changes` the next epoch of this node's working version, which others may then read.
    pub fn stage(&self, hub: &Hub, changes: Changes, state: &State) -> Result<Staged> {
        let staged = hub.store.stage(changes).or_sql_error()?;
        if let Some(node) = hub.node.as_ref().filter(|_| !matches!(self, Role::Alone)) {
            node.pins.pin(hub.store.working(), state.membership.term);
        }
        Ok(staged)
    }

    /// Returns once a staged epoch counts on every node.
    pub fn commit(&self, store: &Store, staged: Staged) -> Result<Version> {
        match self {
            Role::Alone => store.commit(staged).or_sql_error(),
            Role::Leader(crew) => crew.commit(store, staged),
            Role::Follower(leader) => leader.commit(store, staged),
        }
    }

    /// Shows a committed epoch. The leader does so first, or a client that had seen it on a follower
    /// could then miss it there.
    pub fn publish(&self, hub: &Hub, snapshot: Snapshot) {
        hub.publish(snapshot);
        self.crew().inspect(|crew| crew.announce());
    }

    /// Stages, commits and publishes an epoch before there is a coordinator.
    pub(super) fn commit_now(&self, hub: &Hub, changes: Changes, state: &State) -> Result<()> {
        let data = self.commit(&hub.store, self.stage(hub, changes, state)?)?;
        self.publish(hub, Snapshot::new(data, state.clone()));
        Ok(())
    }
}
