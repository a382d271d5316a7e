//! Waits for a cluster's unreachable primaries to come back or be replaced.
//!
//! It has a thread of its own, because a try at a silent node takes seconds, in which the other
//! nodes should be written to.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use freshet_types::{Result, error};

use super::cluster::Cluster;
use super::target::Target;

const INTERVAL: Duration = Duration::from_secs(1);

/// The thread stops when this is dropped.
pub(super) struct Lookout {
    thread: JoinHandle<()>,
    _stop: mpsc::Sender<()>,
}

impl Lookout {
    /// Gives `None` if every primary of `cluster` was reached.
    pub fn start(target: &Arc<Target>, cluster: &Cluster) -> Result<Option<Lookout>> {
        if cluster.outage.is_none() {
            return Ok(None);
        }
        let (target, unreachable) = (Arc::clone(target), cluster.unreachable.clone());
        let (stop, stopped) = mpsc::channel();
        let watch = move || {
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout)
                && Cluster::connect(&target).is_ok_and(|now| now.unreachable == unreachable)
            {
            }
        };
        match Builder::new().name("redis-lookout".to_owned()).spawn(watch) {
            Ok(thread) => Ok(Some(Lookout { thread, _stop: stop })),
            Err(cause) => Err(error!(OutOfMemory, "could not start a thread for Redis: {cause}")),
        }
    }

    /// Whether a new connection would find the cluster otherwise.
    pub fn has_news(&self) -> bool {
        self.thread.is_finished()
    }
}
