//! Accepts links, each on a thread of its own.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Link, Secret, handshake};

/// How many connections may be waiting to prove the secret. Any more are closed at once.
const MAX_STRANGERS: usize = 256;
/// How long it rests after failing to accept, as when no file descriptor is left.
const REST: Duration = Duration::from_millis(100);
/// A node with the wrong secret keeps calling, and must not fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Listens until it is dropped.
pub struct Listener {
    address: SocketAddr,
    is_closed: Arc<AtomicBool>,
}

impl Listener {
    /// Gives `serve` each link with its first message, on a thread that has `stack_bytes`.
    pub fn bind(
        address: &str,
        secret: Secret,
        stack_bytes: usize,
        serve: impl Fn(Link, Vec<u8>) + Send + Sync + 'static,
    ) -> io::Result<Listener> {
        let socket = TcpListener::bind(address)?;
        let listener = Listener { address: socket.local_addr()?, is_closed: Arc::default() };
        let (is_closed, shared) = (Arc::clone(&listener.is_closed), Arc::new((secret, serve)));
        let strangers = Arc::new(());
        let listen = move || {
            for socket in socket.incoming().take_while(|_| !is_closed.load(Relaxed)) {
                let (shared, stranger) = (Arc::clone(&shared), Arc::clone(&strangers));
                let thread = thread::Builder::new().name("link".to_owned()).stack_size(stack_bytes);
                let started = match socket {
                    Ok(_) if Arc::strong_count(&strangers) > MAX_STRANGERS => continue,
                    Ok(socket) => thread.spawn(move || {
                        if let Some((link, greeting)) = admit(socket, &shared.0) {
                            drop(stranger);
                            shared.1(link, greeting);
                        }
                    }),
                    Err(cause) => Err(cause),
                };
                if let Err(cause) = started {
                    tracing::warn!("could not accept a link: {cause}");
                    thread::sleep(REST);
                }
            }
        };
        thread::Builder::new().name("links".to_owned()).spawn(listen)?;
        Ok(listener)
    }
}

fn admit(socket: TcpStream, secret: &Secret) -> Option<(Link, Vec<u8>)> {
    let peer = socket.peer_addr().ok()?;
    let admitted = handshake::accept(socket, secret).and_then(|mut link| {
        let greeting = link.receive()?;
        link.set_timeout(None).map(|()| (link, greeting))
    });
    admitted
        .inspect_err(|cause| match cause.kind() {
            io::ErrorKind::PermissionDenied if is_warning_due() => {
                tracing::warn!("refused a connection from {}: {cause}", peer.ip());
            }
            _ => tracing::debug!("lost a connection from {peer}: {cause}"),
        })
        .ok()
}

fn is_warning_due() -> bool {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    let is_due = last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closed.store(true, Relaxed);
        // Only a connection wakes the thread.
        _ = TcpStream::connect_timeout(&self.address, REST);
    }
}
