//! A follower's end of the tunnels.
//!
//! Node 0 counts connections and logins as if they were its own, and closes those that it does not
//! keep. So all that a follower has to bound is the clients that node 0 has not yet taken.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use freshet_database::{Follower, Link};
use freshet_types::{Error, Result, error};
use tokio::net::{TcpListener, UnixStream};
use tokio::sync::{Semaphore, oneshot};
use tracing::{debug, warn};

use super::splice::{Facing, MAX_SILENCE, socket_pair, splice};
use super::tunnel::{Door, Opening, Protocol, hear, say};
use crate::protocol::{self, Policy};

/// How many tunnels may be opening at once. Further clients wait in the listener's backlog.
const MAX_OPENING: usize = 64;
/// After a failure to accept, which is usually a lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Relay {
    pub follower: Follower,
    pub policy: Policy,
    door: Door,
    /// The address of node 0, for messages.
    leader: String,
}

impl Relay {
    pub(super) fn new(follower: Follower, policy: Policy, door: Door, leader: String) -> Relay {
        Relay { follower, policy, door, leader }
    }

    /// Relays each new PostgreSQL client, for as long as the runtime lasts.
    pub(super) async fn accept(self: Arc<Self>, listener: TcpListener) {
        let turns = Arc::new(Semaphore::new(MAX_OPENING));
        loop {
            let turn = turns.clone().acquire_owned().await.expect("the semaphore is never closed");
            let accepted = async {
                let (socket, client) = listener.accept().await?;
                let (relay, socket) = (self.clone(), socket.into_std()?);
                // This fails only on a socket that the client has already reset.
                if self.policy.configure(&socket).is_err() {
                    return Ok(());
                }
                spawn(move || match relay.open(Protocol::Postgres, client) {
                    Ok(link) => {
                        drop(turn);
                        carry(&socket, link, client);
                    }
                    Err(error) => protocol::turn_away(&socket, &relay.policy, &error),
                })
            };
            if let Err(error) = accepted.await {
                warn!("could not accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }

    /// A stream whose other end is on node 0.
    pub async fn connect(
        self: &Arc<Self>,
        protocol: Protocol,
        client: SocketAddr,
    ) -> Result<UnixStream> {
        let (relay, (sender, receiver)) = (self.clone(), oneshot::channel());
        let stream = socket_pair().and_then(|(ours, theirs)| {
            spawn(move || match relay.open(protocol, client) {
                Ok(link) => {
                    let _ = sender.send(Ok(()));
                    carry(&ours, link, client);
                }
                Err(error) => _ = sender.send(Err(error)),
            })?;
            theirs.set_nonblocking(true)?;
            UnixStream::from_std(theirs)
        });
        let stream = stream.map_err(|error| self.unreachable(error))?;
        receiver.await.map_err(|error| self.unreachable(error))?.map(|()| stream)
    }

    /// The error for a client that could not be relayed.
    pub fn unreachable(&self, cause: impl ToString) -> Error {
        error!(UnableToConnect, "could not reach node 0 at {}", self.leader)
            .with_detail(format!(
                "Node {} relays to it, and got: {}.",
                self.door.node,
                cause.to_string()
            ))
            .with_hint("Node 0 runs every session. Connect again once it is back.")
    }

    fn open(&self, protocol: Protocol, client: SocketAddr) -> Result<Link> {
        let mut link = self.follower.tunnel().map_err(|error| self.unreachable(&error.message))?;
        let opening = Opening { protocol, client, door: self.door };
        let refusal: io::Result<Option<Error>> = link
            .set_timeout(Some(MAX_SILENCE))
            .and_then(|()| say(&mut link, &opening))
            .and_then(|()| hear(&mut link));
        refusal.map_err(|error| self.unreachable(error))?.map_or(Ok(link), Err)
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name("relay".into()).spawn(work).map(drop)
}

fn carry(socket: &TcpStream, link: Link, client: SocketAddr) {
    if let Err(error) = splice(socket, link, Facing::Client) {
        debug!(peer = %client, "a relayed connection ended: {error}");
    }
}
