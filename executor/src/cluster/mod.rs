//! One database on several machines.
//!
//! Node 0 *leads*: it has the catalog and the tables, runs the statements and decides each epoch.
//! The others *follow*: they read their share of the partitions, run their workers and deliver
//! their share of the keys, each over a store of its own.
//!
//! The nodes work together for a *term*, which begins once the leader has checked every directory
//! ([`formation`]) and ends as soon as any [`line`] between them fails. Recovery is then the same as
//! on one machine: all that is in memory is discarded, and a new term starts from the last commit.
//! [`reads`] use links of their own, and so go on between terms.

mod crew;
mod door;
mod follower;
mod formation;
mod leader;
mod line;
mod membership;
mod mesh;
mod pins;
pub mod protocol;
mod reads;
mod requests;
mod role;
mod scan;
mod status;
pub mod wire;

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use freshet_network::{Link, Secret};
use parking_lot::Mutex;

pub use self::crew::Crew;
pub use self::door::open_door;
pub use self::follower::Follower;
pub use self::formation::form;
pub use self::leader::Leader;
pub use self::line::out_of_turn;
pub use self::membership::{Membership, mark_restored};
pub use self::mesh::{Credit, Mesh};
pub use self::pins::Lease;
pub use self::requests::Records;
pub use self::role::Role;
pub use self::scan::Stored;
pub use self::status::{Coordination, NodeState, NodeStatus};

/// How to be one node of a cluster.
#[derive(Clone)]
pub struct Cluster {
    /// Where each node listens for the others.
    pub addresses: Vec<String>,
    /// Which of them this is.
    pub node: usize,
    /// How many of them, from the first on, are to hold buckets. Only node 0's number counts.
    pub holders: usize,
    /// What the nodes prove to each other.
    pub secret: String,
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} of {:?}", self.node, self.addresses)
    }
}

/// This process as a node: all that outlives a term.
pub struct Node {
    config: Cluster,
    secret: Secret,
    started_at: i64,
    pub pins: pins::Pins,
    /// What is known of each node, this one included.
    peers: Mutex<Vec<status::Peer>>,
    /// For each node, the links on which no question is open.
    idle_links: Vec<Mutex<Vec<Link>>>,
    /// The links on which node 0 has offered to lead.
    leads: (Sender<Link>, Receiver<Link>),
    /// Those that other nodes have made for their workers, with the term and the node.
    meshes: (Sender<mesh::Arrival>, Receiver<mesh::Arrival>),
    /// The latest term of a follower.
    term: Mutex<Option<Arc<line::Term>>>,
    /// The cluster that this directory belongs to, or 0 if it has joined none.
    cluster: AtomicU64,
    /// The last epoch that a follower has voted for. No later one can have been committed.
    voted: AtomicU64,
    /// When the commit that this node is writing went to its disk.
    writing_since: Mutex<Option<Instant>>,
    /// Serves the clients that other nodes relay.
    pub on_tunnel: OnceLock<Box<dyn Fn(Link) + Send + Sync>>,
    epochs: AtomicU64,
    waited_micros: AtomicU64,
}

impl Node {
    pub fn new(config: &Cluster) -> Arc<Node> {
        let count = config.addresses.len();
        Arc::new(Node {
            config: config.clone(),
            secret: Secret::new(&config.secret),
            started_at: crate::now(),
            pins: pins::Pins::default(),
            peers: Mutex::new(vec![status::Peer::default(); count]),
            idle_links: (0..count).map(|_| Mutex::default()).collect(),
            leads: crossbeam_channel::bounded(1),
            meshes: crossbeam_channel::bounded(2 * count),
            term: Mutex::default(),
            cluster: AtomicU64::new(0),
            voted: AtomicU64::new(0),
            writing_since: Mutex::default(),
            on_tunnel: OnceLock::new(),
            epochs: AtomicU64::new(0),
            waited_micros: AtomicU64::new(0),
        })
    }

    /// Which node this is.
    pub fn number(&self) -> usize {
        self.config.node
    }

    /// As in `node 1 at db1:4567`.
    fn name(&self, node: usize) -> String {
        match self.config.addresses.get(node) {
            Some(address) => format!("node {node} at {address}"),
            None => format!("node {node}"),
        }
    }
}
