//! Several `freshet` processes on loopback that form one database.

use std::ops::{Index, IndexMut};

use crate::port::Port;
use crate::server::{Server, ServerOptions};
use crate::sql::Sql;

/// What every cluster of the tests has for `FRESHET_CLUSTER_SECRET`.
pub const CLUSTER_SECRET: &str = "the secret of a test's cluster";

/// How many processes each [`Server`] stands for: `FRESHET_TEST_NODES`, or else 1.
pub fn test_nodes() -> usize {
    let nodes = std::env::var("FRESHET_TEST_NODES");
    nodes.map_or(1, |nodes| nodes.parse().expect("FRESHET_TEST_NODES is not a number"))
}

/// A cluster, whose nodes are reached by index. Each has one worker, unless given another number.
/// A cluster of one node is a plain server, without `--cluster`.
pub struct Cluster {
    nodes: Vec<Server>,
    ports: Vec<Port>,
    options: ServerOptions,
}

impl Cluster {
    /// Starts a cluster with the default flags, and waits until it has formed.
    #[track_caller]
    pub fn start(nodes: usize) -> Cluster {
        Cluster::start_with(nodes, Server::options())
    }

    /// Like [`Cluster::start`], with `options` for every node.
    #[track_caller]
    pub fn start_with(nodes: usize, options: ServerOptions) -> Cluster {
        let mut cluster = Cluster::stopped(nodes, options);
        cluster.launch();
        cluster.wait_until_formed();
        cluster
    }

    /// A cluster whose nodes have their ports, but neither a process nor a data directory yet.
    pub fn stopped(nodes: usize, options: ServerOptions) -> Cluster {
        let mut cluster = Cluster { nodes: Vec::new(), ports: Vec::new(), options };
        cluster.list(nodes, nodes);
        cluster
    }

    /// How many nodes are listed.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// The address at which the other nodes reach this one.
    pub fn address(&self, node: usize) -> String {
        self.ports[node].to_string()
    }

    /// A new connection to node 0.
    #[track_caller]
    pub fn client(&self) -> Sql {
        self[0].client()
    }

    /// The status of each node, as `freshet.nodes` has it.
    #[track_caller]
    pub fn statuses(&self) -> Vec<String> {
        self.client().lines("SELECT status FROM freshet.nodes ORDER BY node")
    }

    /// Starts every node that does not run, and does not wait for any.
    #[track_caller]
    pub fn launch(&mut self) {
        self.nodes.iter_mut().filter(|node| !node.is_running()).for_each(Server::launch);
    }

    /// Waits until every node is healthy.
    #[track_caller]
    pub fn wait_until_formed(&mut self) {
        // A node that has yet to notice a loss seems healthy, but not once the lost one is back.
        for _ in 0..2 {
            self.nodes.iter_mut().rev().for_each(Server::wait_until_healthy);
        }
    }

    /// Starts a node again, killing it first if it runs, and waits until the cluster has formed.
    #[track_caller]
    pub fn restart(&mut self, node: usize) {
        self[node].launch();
        self.wait_until_formed();
    }

    /// Ends every node that runs with SIGKILL.
    #[track_caller]
    pub fn kill(&mut self) {
        self.nodes.iter_mut().filter(|node| node.is_running()).for_each(Server::kill);
    }

    /// Kills all, and starts `listed` nodes of which `holders` are to hold buckets. It does not
    /// wait. A node that is no longer listed loses its directory.
    #[track_caller]
    pub fn relaunch(&mut self, listed: usize, holders: usize) {
        self.kill();
        self.list(listed, holders);
        self.launch();
    }

    /// Grows or shrinks as the manual says, and waits until that is done.
    #[track_caller]
    pub fn resize(&mut self, nodes: usize) {
        if nodes < self.size() {
            self.relaunch(self.size(), nodes);
            self.wait_until_formed();
        }
        self.relaunch(nodes, nodes);
        self.wait_until_formed();
    }

    fn list(&mut self, listed: usize, holders: usize) {
        self.ports.resize_with(listed, Port::reserve);
        self.nodes.resize_with(listed, || Server::stopped(self.options.clone()));
        let addresses = Vec::from_iter(self.ports.iter().map(Port::to_string));
        for (node, server) in self.nodes.iter_mut().enumerate() {
            server.defaults = membership(&addresses, node, holders);
        }
    }
}

impl Index<usize> for Cluster {
    type Output = Server;

    fn index(&self, node: usize) -> &Server {
        &self.nodes[node]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, node: usize) -> &mut Server {
        &mut self.nodes[node]
    }
}

/// The variables that make a server one node of a cluster.
pub(crate) fn membership(
    addresses: &[String],
    node: usize,
    holders: usize,
) -> Vec<(&'static str, String)> {
    let mut variables = vec![("FRESHET_WORKERS", "1".to_owned())];
    if addresses.len() > 1 {
        variables.extend([
            ("FRESHET_CLUSTER", addresses.join(",")),
            ("FRESHET_NODE", node.to_string()),
            ("FRESHET_NODES", holders.to_string()),
            ("FRESHET_CLUSTER_SECRET", CLUSTER_SECRET.to_owned()),
        ]);
    }
    variables
}
