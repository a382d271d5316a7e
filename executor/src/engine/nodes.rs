//! The nodes of a cluster, as node 0 sees them.

use freshet_network::Link;

use super::Engine;
use crate::activity::Tally;
use crate::cluster::{Coordination, NodeStatus};
use crate::dataflow::AllWork;

impl Engine {
    /// Every listed node. A server that is no cluster is one.
    pub fn nodes(&self) -> Vec<NodeStatus> {
        match &self.hub.node {
            Some(node) => node.statuses(&self.hub),
            None => vec![NodeStatus::alone(&self.hub)],
        }
    }

    /// How long queries have taken, on all nodes together.
    pub fn query_latencies(&self) -> Vec<Tally> {
        let mut queries = Vec::from_iter(self.hub.activity.queries.buckets());
        self.hub.node.as_ref().inspect(|node| node.add_queries(&mut queries));
        queries
    }

    /// What the operators have done, on all nodes together.
    pub fn work(&self) -> AllWork {
        let mut work = self.hub.activity.work(&self.hub.store.committed());
        self.hub.node.as_ref().inspect(|node| node.add_work(&mut work));
        work
    }

    /// What working with the other nodes has cost.
    pub fn coordination(&self) -> Coordination {
        self.hub.node.as_ref().map(|node| node.coordination()).unwrap_or_default()
    }

    /// Has `serve` take each client that another node relays, on a thread of its own. Only the first
    /// call counts, and until then they are turned away.
    pub fn on_tunnel(&self, serve: impl Fn(Link) + Send + Sync + 'static) {
        self.hub.node.as_ref().inspect(|node| _ = node.on_tunnel.set(Box::new(serve)));
    }
}
