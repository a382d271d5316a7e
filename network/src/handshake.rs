//! Makes a link of a socket, if its other end has the secret.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use snow::resolvers::{DefaultResolver, FallbackResolver, RingResolver};
use snow::{Builder, HandshakeState};

use crate::Link;

const PATTERN: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
/// Both messages of the handshake are a public key and a tag.
const MESSAGE_BYTES: usize = 48;
/// Sent in place of the second, so that a wrong secret can be told from a lost connection.
const REFUSAL: [u8; MESSAGE_BYTES] = [0; MESSAGE_BYTES];
/// How long connecting may take, and again the handshake.
const PATIENCE: Duration = Duration::from_secs(3);

/// What all the nodes of a cluster know, and a count of the bytes that are sent under it.
#[derive(Clone)]
pub struct Secret {
    key: [u8; 32],
    /// What its links have sent.
    pub sent_bytes: Arc<AtomicU64>,
}

impl Secret {
    /// The secret that is spelt `text`.
    pub fn new(text: &str) -> Secret {
        let key = Sha256::new().chain_update("freshet cluster secret\0").chain_update(text);
        Secret { key: key.finalize().into(), sent_bytes: Arc::default() }
    }

    fn builder(&self) -> Result<Builder<'_>, snow::Error> {
        let resolver = FallbackResolver::new(Box::new(RingResolver), Box::new(DefaultResolver));
        Builder::with_resolver(PATTERN.parse()?, Box::new(resolver)).psk(0, &self.key)
    }

    fn link(&self, socket: TcpStream, handshake: HandshakeState) -> io::Result<Link> {
        let keys = handshake.into_stateless_transport_mode().map_err(failure)?;
        Link::new(socket, keys, Arc::clone(&self.sent_bytes))
    }
}

/// Connects to a [`Listener`](crate::Listener). A wrong secret is `PermissionDenied`.
pub fn dial(address: &str, secret: &Secret) -> io::Result<Link> {
    let mut socket = Err(io::Error::new(ErrorKind::NotFound, "its name has no address"));
    for address in address.to_socket_addrs()? {
        socket = socket.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE));
    }
    let mut socket = socket?;
    let mut handshake = secret.builder().and_then(Builder::build_initiator).map_err(failure)?;
    send(&mut socket, &mut handshake)?;
    receive(&mut socket, &mut handshake)?;
    secret.link(socket, handshake)
}

/// The listener's side. The first message could be a recording, so the other end has proved the
/// secret only once a message has come over the link.
pub(crate) fn accept(mut socket: TcpStream, secret: &Secret) -> io::Result<Link> {
    let mut handshake = secret.builder().and_then(Builder::build_responder).map_err(failure)?;
    receive(&mut socket, &mut handshake).inspect_err(|_| _ = socket.write_all(&REFUSAL))?;
    send(&mut socket, &mut handshake)?;
    let link = secret.link(socket, handshake)?;
    link.set_timeout(Some(PATIENCE))?;
    Ok(link)
}

fn send(socket: &mut TcpStream, handshake: &mut HandshakeState) -> io::Result<()> {
    let mut message = [0; 2 * MESSAGE_BYTES];
    let length = handshake.write_message(&[], &mut message).map_err(failure)?;
    socket.write_all(&message[..length])
}

fn receive(socket: &mut TcpStream, handshake: &mut HandshakeState) -> io::Result<()> {
    let (deadline, mut message, mut filled) = (Instant::now() + PATIENCE, [0; MESSAGE_BYTES], 0);
    while filled < MESSAGE_BYTES {
        let left = deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
        socket.set_read_timeout(Some(left))?;
        match socket.read(&mut message[filled..]) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(length) => filled += length,
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    socket.set_read_timeout(None)?;
    let unproved = |_| io::Error::new(ErrorKind::PermissionDenied, "it does not have our secret");
    handshake.read_message(&message, &mut []).map(drop).map_err(unproved)
}

pub(crate) fn failure(cause: snow::Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("encryption failed: {cause}"))
}
