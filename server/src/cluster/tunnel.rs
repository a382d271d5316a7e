//! How a tunnel begins, and its end on node 0.
//!
//! The follower says who its client is, and node 0 answers whether it takes that client. Only node 0
//! checks logins, so it refuses whenever it would be laxer than the follower was told to be. It also
//! refuses a follower that would let clients go without the TLS that node 0 offers.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use freshet_database::Link;
use freshet_types::{Error, Result, error};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tracing::debug;

use super::splice::{Facing, MAX_SILENCE, as_tcp, socket_pair, splice};
use crate::http::{self, Site};
use crate::protocol::{Arrival, Policy};

/// The first message of a tunnel.
#[derive(Deserialize, Serialize)]
pub struct Opening {
    pub protocol: Protocol,
    pub client: SocketAddr,
    pub door: Door,
}

#[derive(Deserialize, Serialize)]
pub enum Protocol {
    /// A connection in the clear. If it has TLS as far as the follower, that is its certificate.
    Postgres { certificate: Option<String> },
    /// One request in the clear, which may have reached the follower through TLS.
    Http { was_encrypted: bool },
}

/// How the follower's flags have it let clients in.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Door {
    pub node: usize,
    /// Whether it listens beyond loopback.
    pub is_exposed: bool,
    pub has_password: bool,
    pub has_tls: bool,
    pub requires_tls: bool,
}

impl Door {
    fn check(self, policy: &Policy) -> Result<()> {
        let (difference, hint) = if self.has_password && policy.password.is_none() {
            ("has a password, and node 0 has none", "Set FRESHET_PASSWORD on node 0.")
        } else if self.is_exposed && policy.password.is_none() && !policy.trusts_anyone {
            (
                "listens beyond loopback, and node 0 has no password",
                "Set FRESHET_PASSWORD on node 0, or pass it --trust.",
            )
        } else if self.requires_tls && !policy.requires_tls() {
            ("requires TLS, and node 0 does not", "Pass --require-tls to node 0.")
        } else if !self.has_tls && policy.tls.is_some() {
            ("has no certificate, and node 0 has", "Pass --tls-cert and --tls-key to every node.")
        } else {
            return Ok(());
        };
        Err(error!(UnableToConnect, "node {} {difference}", self.node).with_hint(hint))
    }
}

/// Serves a tunnel on node 0, to its end.
pub fn receive(site: &Arc<Site>, runtime: &Handle, link: Link) {
    if let Err(error) = try_receive(site, runtime, link) {
        debug!("a tunnel has closed: {error}");
    }
}

fn try_receive(site: &Arc<Site>, runtime: &Handle, mut link: Link) -> io::Result<()> {
    link.set_timeout(Some(MAX_SILENCE))?;
    let Opening { protocol, client, door } = hear(&mut link)?;
    let service = site.service().map_err(|state| error!(UnableToConnect, "node 0 is {state}"));
    let service = match service.and_then(|it| door.check(it.policy()).map(|()| it)) {
        Ok(service) => service,
        Err(refusal) => return say(&mut link, &Some(refusal)),
    };
    let (ours, theirs) = socket_pair()?;
    // A stop waits for this, so that the client hears why its connection ends.
    let _permit = runtime.block_on(service.permit());
    match protocol {
        Protocol::Postgres { certificate } => runtime.block_on(service.admit(
            as_tcp(theirs),
            client,
            Arrival::Relayed { certificate },
        ))?,
        Protocol::Http { was_encrypted } => {
            runtime.spawn(http::serve_relayed(site.clone(), theirs, client, was_encrypted));
        }
    }
    say(&mut link, &None::<Error>)?;
    splice(&ours, link, Facing::Server)
}

pub fn say(link: &mut Link, message: &impl Serialize) -> io::Result<()> {
    link.send(&serde_json::to_vec(message)?)
}

pub fn hear<T: DeserializeOwned>(link: &mut Link) -> io::Result<T> {
    Ok(serde_json::from_slice(&link.receive()?)?)
}
