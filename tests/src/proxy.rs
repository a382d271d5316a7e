//! A TCP proxy on loopback that fails as networks do.
//!
//! A connection that has lost a byte never carries another, even after [`Proxy::heal`]. It stays
//! open and silent, as one that a firewall has forgotten, until its client gives up or it is reset.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, future};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::port::Port;
use crate::sql::RUNTIME;

/// How many connections may wait to be accepted.
const BACKLOG: u32 = 32;

/// What is wrong with the way through a [`Proxy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// Every connection is reset, old and new.
    Resets,
    /// Connections are accepted, and all that either side sends is swallowed.
    Hangs,
    /// Requests arrive, and their replies are swallowed.
    SwallowsReplies,
    /// This many more bytes pass, so that it hangs in the middle of a message.
    HangsAfter(usize),
    /// It hangs, and an attempt to connect gets no answer at all.
    Unreachable,
}

/// A way to one port of 127.0.0.1. It displays as its own `host:port`.
pub struct Proxy {
    port: Port,
    conditions: watch::Sender<Conditions>,
    swallowed: Arc<AtomicUsize>,
    /// The connections that fill the backlog, so that the system ignores further ones.
    fillers: Mutex<Vec<std::net::TcpStream>>,
    acceptor: JoinHandle<()>,
}

#[derive(Clone, Copy, Default)]
struct Conditions {
    trouble: Option<Trouble>,
    /// A connection is reset when this changes.
    resets: u64,
}

impl Proxy {
    /// Starts a healthy proxy to `upstream`.
    pub fn start(upstream: u16) -> Proxy {
        let (port, _context) = (Port::reserve(), RUNTIME.enter());
        let listener = TcpSocket::new_v4().and_then(|socket| {
            socket.set_reuseaddr(true)?;
            socket.bind(loopback(port.number()))?;
            socket.listen(BACKLOG)
        });
        let (conditions, swallowed) = (watch::Sender::default(), Arc::default());
        let link =
            Link { upstream, conditions: conditions.clone(), swallowed: Arc::clone(&swallowed) };
        let acceptor = RUNTIME.spawn(link.accept(listener.expect("the proxy could not listen")));
        Proxy { port, conditions, swallowed, fillers: Mutex::default(), acceptor }
    }

    /// Starts a trouble in place of any other. It lasts until [`Proxy::heal`].
    pub fn inject(&self, trouble: Trouble) {
        self.set(Some(trouble));
        match trouble {
            Trouble::Resets => self.reset(),
            Trouble::Unreachable => self.fill_backlog(),
            _ => {}
        }
    }

    /// Lets new connections work, and the old ones that have lost nothing.
    pub fn heal(&self) {
        self.set(None);
    }

    /// Resets the connections that are open now.
    pub fn reset(&self) {
        self.conditions.send_modify(|conditions| conditions.resets += 1);
    }

    /// How many bytes it has ever swallowed.
    pub fn swallowed_bytes(&self) -> usize {
        self.swallowed.load(SeqCst)
    }

    fn set(&self, trouble: Option<Trouble>) {
        self.fillers.lock().expect("no holder of the fillers panics").clear();
        self.conditions.send_modify(|conditions| conditions.trouble = trouble);
    }

    fn fill_backlog(&self) {
        // The system answers by itself, so a busy machine is no slower at this.
        const WAIT: Duration = Duration::from_millis(100);
        let (address, mut fillers, mut misses) = (loopback(self.port.number()), Vec::new(), 0);
        while misses < 2 {
            match std::net::TcpStream::connect_timeout(&address, WAIT) {
                Ok(filler) => fillers.push(filler),
                Err(error) if error.kind() == ErrorKind::TimedOut => misses += 1,
                Err(error) => panic!("could not fill the proxy's backlog: {error}"),
            }
        }
        *self.fillers.lock().expect("no holder of the fillers panics") = fillers;
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.port.fmt(formatter)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.acceptor.abort();
        self.inject(Trouble::Resets);
    }
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// What the proxy's tasks share.
#[derive(Clone)]
struct Link {
    upstream: u16,
    conditions: watch::Sender<Conditions>,
    swallowed: Arc<AtomicUsize>,
}

impl Link {
    async fn accept(self, listener: TcpListener) {
        let mut conditions = self.conditions.subscribe();
        loop {
            let listens = conditions.borrow_and_update().trouble != Some(Trouble::Unreachable);
            tokio::select! {
                biased;
                _ = conditions.changed() => {}
                accepted = listener.accept(), if listens => {
                    if let Ok((client, _)) = accepted {
                        tokio::spawn(self.clone().serve(client));
                    }
                }
            }
        }
    }

    async fn serve(self, mut client: TcpStream) {
        let mut conditions = self.conditions.subscribe();
        let Conditions { trouble, resets } = *conditions.borrow();
        let is_closed_in_order = trouble != Some(Trouble::Resets)
            && tokio::select! {
                outcome = self.relay(&mut client) => outcome.is_ok(),
                _ = conditions.wait_for(|now| now.resets != resets) => false,
            };
        if !is_closed_in_order {
            // This fails only if the client has gone.
            let _ = client.set_zero_linger();
        }
    }

    async fn relay(&self, client: &mut TcpStream) -> io::Result<()> {
        let mut server = TcpStream::connect(loopback(self.upstream)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((requests, to_client), (replies, to_server)) = (client.split(), server.split());
        tokio::select! {
            outcome = self.copy(requests, to_server, false) => outcome,
            outcome = self.copy(replies, to_client, true) => outcome,
        }
    }

    async fn copy(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        is_reply: bool,
    ) -> io::Result<()> {
        let (mut buffer, mut has_lost) = (vec![0; 64 << 10], false);
        loop {
            let length = match from.read(&mut buffer).await {
                // Not even the server's hanging up reaches the client.
                Ok(0) | Err(_) if is_reply && has_lost => future::pending().await,
                Ok(0) => return Ok(()),
                read => read?,
            };
            let passing = if has_lost { 0 } else { self.allow(length, is_reply) };
            to.write_all(&buffer[..passing]).await?;
            self.swallowed.fetch_add(length - passing, SeqCst);
            has_lost |= passing < length;
        }
    }

    /// How many of `length` bytes pass.
    fn allow(&self, length: usize, is_reply: bool) -> usize {
        let mut passing = 0;
        self.conditions.send_if_modified(|conditions| {
            match &mut conditions.trouble {
                None => passing = length,
                Some(Trouble::SwallowsReplies) if !is_reply => passing = length,
                Some(Trouble::HangsAfter(left)) => {
                    passing = length.min(*left);
                    *left -= passing;
                }
                Some(_) => {}
            }
            false
        });
        passing
    }
}
