//! Makes links to other nodes, and lets theirs in.
//!
//! Once the secret is proved, each end says its version, and the caller who it is, whom it wants
//! and what for. Nothing else passes unless all of that agrees.

use std::io::ErrorKind;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use freshet_network::{Link, Listener};
use freshet_storage::FORMAT_VERSION;
use freshet_types::{Error, Result, error};
use serde::{Deserialize, Serialize};

use super::line::{SILENCE, unreachable};
use super::mesh::Arrival;
use super::{Node, formation, requests, wire};
use crate::hub::Hub;
use crate::threads::STACK_BYTES;

/// What a link is for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Purpose {
    /// Node 0 offers to lead.
    Lead,
    /// Node 0 says that the other holds nothing, and is not needed.
    Release,
    /// Carries the workers' messages in this term.
    Mesh(u64),
    /// Questions, one after another.
    Ask,
    /// A client of the caller, for node 0.
    Tunnel,
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    from: usize,
    to: usize,
    cluster: u64,
    purpose: Purpose,
}

fn version() -> String {
    format!("{} (data format {FORMAT_VERSION})", env!("CARGO_PKG_VERSION"))
}

/// The version comes first and as a line of text, which every other version can read.
fn versioned(message: &impl Serialize) -> Vec<u8> {
    [version().as_bytes(), b"\n", &wire::encode(message)].concat()
}

/// What follows the version, if that is ours.
fn unversioned<'m>(message: &'m [u8], peer: &str) -> Result<&'m [u8]> {
    let mut parts = message.splitn(2, |&byte| byte == b'\n');
    let (theirs, ours) = (String::from_utf8_lossy(parts.next().unwrap_or_default()), version());
    if theirs != ours {
        let error = refusal(format!("{peer} runs version {theirs}, and this node {ours}"));
        return Err(error.with_hint("Run the same version on every node."));
    }
    Ok(parts.next().unwrap_or_default())
}

/// The error for a node that answers, but must not be worked with.
pub fn refusal(message: String) -> Error {
    error!(ObjectNotInPrerequisiteState, "{message}")
}

impl Node {
    /// A link to node `to`, on which receiving has a deadline.
    pub(super) fn dial(&self, to: usize, purpose: Purpose) -> Result<Link> {
        let (name, cluster) = (self.name(to), self.cluster.load(Relaxed));
        let address = self.config.addresses.get(to).ok_or_else(|| {
            refusal(format!("--cluster on {} does not list node {to}", self.name(self.number())))
        })?;
        let greet = || {
            let mut link = freshet_network::dial(address, &self.secret)?;
            link.set_timeout(Some(SILENCE))?;
            link.send(&versioned(&Greeting { from: self.number(), to, cluster, purpose }))?;
            link.receive().map(|reply| (link, reply))
        };
        let (link, reply) = greet().map_err(|cause| match cause.kind() {
            ErrorKind::PermissionDenied => refusal(format!("{name} has another secret"))
                .with_hint("Give every node the same FRESHET_CLUSTER_SECRET."),
            _ => unreachable(&name, &cause),
        })?;
        wire::decode::<Result<()>>(unversioned(&reply, &name)?)?.map(|()| link)
    }

    fn admit(&self, message: &[u8]) -> Result<Greeting> {
        let greeting: Greeting = wire::decode(unversioned(message, "another node")?)?;
        let (name, ours) = (self.name(self.number()), self.cluster.load(Relaxed));
        if greeting.to != self.number() {
            let error = refusal(format!("{name} was called as node {}", greeting.to));
            return Err(error.with_hint("Give every node the same --cluster, and its own --node."));
        }
        if ours != 0 && greeting.cluster != 0 && greeting.cluster != ours {
            let caller = self.name(greeting.from);
            return Err(refusal(format!("{name} belongs to another cluster than {caller}")));
        }
        Ok(greeting)
    }
}

/// Listens for the other nodes, if this is one.
pub fn open_door(hub: &Arc<Hub>) -> Result<Option<Listener>> {
    let Some(node) = &hub.node else { return Ok(None) };
    let (address, weak) = (&node.config.addresses[node.number()], Arc::downgrade(hub));
    let serve = move |link, greeting: Vec<u8>| _ = serve(&weak, link, &greeting);
    let listener = Listener::bind(address, node.secret.clone(), STACK_BYTES, serve);
    let listener = listener.map_err(|cause| {
        error!(IoError, "could not listen for other nodes on {address}: {cause}")
            .with_hint("The address at this node's place in --cluster must be its own, and free.")
    })?;
    formation::release_spares(hub, node)?;
    Ok(Some(listener))
}

fn serve(hub: &Weak<Hub>, mut link: Link, greeting: &[u8]) -> Option<()> {
    let node = hub.upgrade().filter(|hub| !hub.closing.is_cancelled())?.node.clone()?;
    let admitted = node.admit(greeting);
    link.send(&versioned(&admitted.as_ref().map(drop))).ok()?;
    let Greeting { from, purpose, .. } =
        admitted.inspect_err(|error| node.note_refusal(error)).ok()?;
    match purpose {
        Purpose::Lead => {
            // Node 0 has given up the last term, even if nothing here has noticed.
            node.term.lock().as_ref().inspect(|term| drop(term.dissolve()));
            drop(node.leads.1.try_recv());
            node.leads.0.try_send(link).ok()?;
        }
        Purpose::Release => node.note_release(),
        Purpose::Mesh(term) => node.meshes.0.try_send(Arrival { term, from, link }).ok()?,
        Purpose::Ask => requests::serve(hub, from, link).ok()?,
        Purpose::Tunnel => node.on_tunnel.get()?(link),
    }
    Some(())
}
