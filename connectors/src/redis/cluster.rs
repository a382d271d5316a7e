//! Which server holds which key. A lone server is a cluster of one, with no map.

use freshet_types::{Error, Result, error};
use redis::{RedisError, Value};

use super::node::Node;
use super::target::{Address, Target};
use crate::diagnose::Endpoint;

const SLOTS: usize = 16_384;

/// Connections to the servers that take writes, of which at least one was reached.
#[derive(Default)]
pub(super) struct Cluster {
    /// Those that the map named, and after them any that are importing their first slot.
    pub nodes: Vec<Node>,
    mapped: usize,
    /// For each slot, a position in `nodes` unless its primary is out of reach. Empty for a lone
    /// server.
    owners: Vec<Option<usize>>,
    /// The primaries that are out of reach.
    pub unreachable: Vec<Endpoint>,
    /// Why the first of those is.
    pub outage: Option<Error>,
}

/// A node's answer that a key is elsewhere.
pub(super) struct Redirect {
    slot: usize,
    to: Address,
    /// The slot is on its way, and only this key is known to have gone.
    is_moving: bool,
}

impl Cluster {
    pub fn connect(target: &Target) -> Result<Cluster> {
        let mut outcome = Cluster::through(&target.seeds[0], target);
        let mut tried = vec![target.seeds[0].endpoint.clone()];
        let members = target.members.lock().clone();
        for address in target.seeds.iter().chain(&members) {
            if outcome.is_err() && !tried.contains(&address.endpoint) {
                tried.push(address.endpoint.clone());
                outcome = Cluster::through(address, target).or(outcome);
            }
        }
        outcome
    }

    /// Connects to the nodes that the one at `address` names.
    fn through(address: &Address, target: &Target) -> Result<Cluster> {
        let mut seed = Node::connect(address)?;
        if !target.is_cluster {
            return Ok(Cluster { nodes: vec![seed], mapped: 1, ..Cluster::default() });
        }
        let map = seed.ask(redis::cmd("CLUSTER").arg("SLOTS"))?.map_err(|error| {
            seed.failure("get the slots of", &error).with_hint(
                "A JSON array in redis.url stands for Redis Cluster, whose user needs the commands \
                 CLUSTER SLOTS and ASKING. For one server, write a plain URL.",
            )
        })?;
        // A slot that nobody serves goes to the first node, whose refusal says so.
        let mut cluster = Cluster { owners: vec![Some(0); SLOTS], ..Cluster::default() };
        let mut members = Vec::new();
        for range in map.as_sequence().unwrap_or_default() {
            let Some([Value::Int(first), Value::Int(last), primary, replicas @ ..]) =
                range.as_sequence()
            else {
                continue;
            };
            let Some(primary) = member(address, primary) else { continue };
            let owner = cluster.open_primary(&primary, &address.endpoint);
            cluster
                .owners
                .get_mut(*first as usize..=*last as usize)
                .unwrap_or_default()
                .fill(owner);
            members.push(primary);
            members.extend(replicas.iter().filter_map(|replica| member(address, replica)));
        }
        if cluster.nodes.is_empty() {
            let seed = &address.endpoint;
            return Err(cluster.outage.unwrap_or_else(|| {
                error!(UnableToConnect, "the Redis Cluster at {seed} serves no slots")
                    .with_hint("Assign them, as redis-cli --cluster create does.")
            }));
        }
        cluster.mapped = cluster.nodes.len();
        *target.members.lock() = members;
        Ok(cluster)
    }

    /// The position of a primary that `seed` has named, if it can be reached.
    fn open_primary(&mut self, primary: &Address, seed: &Endpoint) -> Option<usize> {
        if self.unreachable.contains(&primary.endpoint) {
            return None;
        }
        let opened = self.open(primary).map_err(|error| {
            let detail = format!("The cluster's node at {seed} announces this address.");
            self.outage.get_or_insert(error.with_detail(detail));
            self.unreachable.push(primary.endpoint.clone());
        });
        opened.ok()
    }

    /// The position of the node that is thought to hold `key`, unless that is out of reach.
    #[inline]
    pub fn owner(&self, key: &[u8]) -> Option<usize> {
        if self.owners.is_empty() { Some(0) } else { self.owners[slot(key)] }
    }

    /// What changes when any node may have lost writes, if all of them tell.
    pub fn identity(&self) -> Option<String> {
        if self.outage.is_some() {
            return None;
        }
        let nodes = self.nodes[..self.mapped].iter();
        let identities = nodes.map(|node| node.info.as_ref()?.identity.as_deref());
        let mut identities: Vec<&str> = identities.collect::<Option<_>>()?;
        identities.sort_unstable();
        Some(match self.nodes[0].address.info.redis_settings().db() {
            0 => identities.join(" "),
            database => format!("{}/{database}", identities.join(" ")),
        })
    }

    /// The redirection in an error from the node at position `from`, if it is one.
    pub fn redirect(&self, from: usize, error: &RedisError) -> Option<Redirect> {
        let (address, slot) = error.redirect_node().filter(|_| !self.owners.is_empty())?;
        let (host, port) = address.rsplit_once(':')?;
        Some(Redirect {
            slot: usize::from(slot) % SLOTS,
            to: self.nodes[from].address.sibling(host, port.parse().ok()?),
            is_moving: error.code() == Some("ASK"),
        })
    }

    /// Learns from a redirection, and says where its write goes next.
    pub fn follow(&mut self, redirect: &Redirect) -> Result<Route> {
        if redirect.is_moving {
            return self.open(&redirect.to).map(Route::Importer);
        }
        Ok(match self.position(&redirect.to).filter(|&node| node < self.mapped) {
            Some(node) => {
                self.owners[redirect.slot] = Some(node);
                Route::Owner
            }
            None => Route::Unmapped,
        })
    }

    fn position(&self, address: &Address) -> Option<usize> {
        self.nodes.iter().position(|node| node.address.endpoint == address.endpoint)
    }

    fn open(&mut self, address: &Address) -> Result<usize> {
        if let Some(position) = self.position(address) {
            return Ok(position);
        }
        self.nodes.push(Node::connect(address)?);
        Ok(self.nodes.len() - 1)
    }
}

/// Where a write goes next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// To the owner of its slot.
    Owner,
    /// With `ASKING`, to the node at this position.
    Importer(usize),
    /// To a primary that the map lacks, as after a failover, so the map must be read again.
    Unmapped,
}

/// A node in the reply to `CLUSTER SLOTS` that `seed` gave.
fn member(seed: &Address, node: &Value) -> Option<Address> {
    let [host, Value::Int(port), ..] = node.as_sequence()? else { return None };
    let host = if let Value::BulkString(host) = host { str::from_utf8(host).ok()? } else { "" };
    Some(seed.sibling(host, u16::try_from(*port).ok()?))
}

/// The CRC-16 of the key, or of the part in its first braces if that is not empty.
fn slot(key: &[u8]) -> usize {
    let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]).filter(|tag| !tag.is_empty())
    });
    let checksum = tag.unwrap_or(key).iter().fold(0_u16, |sum, &byte| {
        let shift = |sum: u16, _| (sum << 1) ^ if sum & 0x8000 == 0 { 0 } else { 0x1021 };
        (0..8).fold(sum ^ (u16::from(byte) << 8), shift)
    });
    usize::from(checksum) % SLOTS
}

#[cfg(test)]
mod tests {
    use super::slot;

    #[test]
    fn only_the_first_braces_that_hold_something_are_a_tag() {
        assert_eq!(slot(b"123456789"), 0x31c3);
        assert_eq!(slot(b"a{123456789}{b}"), 0x31c3);
        assert_eq!(slot(b"a{{b}}"), slot(b"{b"));
        assert_ne!(slot(b"a{}{b}"), slot(b"b"));
        assert_ne!(slot(b"a{}"), slot(b""));
    }
}
