//! The server as one node of several.
//!
//! Node 0 runs every session. Any other node is a *follower*, which relays its clients to node 0
//! through *tunnels*: connections between the two that carry one client each. Only look-ups are
//! answered where the client is.

mod clients;
mod flags;
pub mod follower;
mod relay;
mod splice;
mod tunnel;

use std::time::Duration;

use freshet_database::Database;
use freshet_types::SqlState;

pub use self::flags::ClusterOptions;
pub use self::relay::Relay;
pub use self::tunnel::{Protocol, receive};
use crate::stop::Stop;

/// How often a node that is starting looks whether the cluster has formed.
const POLL: Duration = Duration::from_millis(10);

/// Blocks until the cluster has formed or a stop is requested.
pub fn wait_until_formed(database: &Database, stop: &Stop) {
    wait_until(stop, || database.health().err().is_none_or(|it| it.state == SqlState::DiskFull));
}

fn wait_until(stop: &Stop, condition: impl Fn() -> bool) {
    while !condition() && !stop.wait_for(POLL) {}
}
