//! A follower's end of the tunnels.
//!
//! Node 0 counts connections and logins as if they were its own, and closes those that it does not
//! keep. So a follower bounds only the clients that node 0 has not yet taken, in a lobby of its own.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use freshet_database::{Follower, Link, STACK_BYTES};
use freshet_types::{Error, Result, error};
use tokio::net::{TcpListener, UnixStream};
use tokio::sync::oneshot;
use tracing::debug;

use super::clients::Clients;
use super::splice::{Facing, MAX_SILENCE, socket_pair, splice, splice_front};
use super::tunnel::{Door, Opening, Protocol, hear, say};
use crate::protocol::{Front, Lobby, Place, Policy};

pub struct Relay {
    pub follower: Follower,
    pub policy: Policy,
    pub(super) clients: Clients,
    door: Door,
    /// The address of node 0, for messages.
    leader: String,
}

impl Relay {
    pub(super) fn new(follower: Follower, policy: Policy, door: Door, leader: String) -> Relay {
        Relay { follower, policy, clients: Clients::default(), door, leader }
    }

    /// Relays each new PostgreSQL client, for as long as the runtime lasts.
    pub(super) async fn accept(self: Arc<Self>, listener: TcpListener) {
        let (this, lobby) = (&self, &Arc::<Lobby>::default());
        let admit = |socket: TcpStream, client: SocketAddr| async move {
            let (relay, socket) = (this.clone(), Arc::new(socket));
            let place = lobby.enter(socket.clone(), client.ip()).await;
            spawn(move || relay.clients.serve(&socket, || relay.attend(&socket, client, place)))
        };
        lobby.accept(listener, &self.policy, admit).await
    }

    /// Serves a PostgreSQL client to its end, and gives up `place` once node 0 has taken it.
    fn attend(&self, socket: &TcpStream, client: SocketAddr, place: Place) {
        let stopping = || self.clients.is_stopping();
        let Some(mut front) = Front::greet(socket, &self.policy, &self.follower, stopping) else {
            return;
        };
        let tls = self.policy.tls.as_ref().filter(|_| front.is_encrypted());
        let certificate = tls.map(|tls| tls.certificate.clone());
        match self.open(Protocol::Postgres { certificate }, client) {
            Ok(link) => {
                drop(place);
                note_end(splice_front(socket, front, link, stopping, |it| self.lost(it)), client);
            }
            Err(error) => front.refuse(&error),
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
                    note_end(splice(&ours, link, Facing::Client), client);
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

    /// The last words to a client whose tunnel has broken.
    fn lost(&self, cause: &io::Error) -> Error {
        let cause = match cause.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                format!("no answer for {} seconds", MAX_SILENCE.as_secs())
            }
            ErrorKind::UnexpectedEof => "the connection was closed".to_owned(),
            _ => cause.to_string(),
        };
        error!(ConnectionFailure, "lost the connection to node 0 at {}", self.leader)
            .with_detail(format!("Node {} relays to it, and got: {cause}.", self.door.node))
            .with_hint("A write that was under way may have committed. Connect again.")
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
    std::thread::Builder::new().name("relay".into()).stack_size(STACK_BYTES).spawn(work).map(drop)
}

fn note_end(outcome: io::Result<()>, client: SocketAddr) {
    if let Err(error) = outcome {
        debug!(peer = %client, "a relayed connection ended: {error}");
    }
}
