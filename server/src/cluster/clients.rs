//! The PostgreSQL clients of a follower, so that a stop can take leave of them.

use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::{Condvar, Mutex};

use super::splice::HEARTBEAT_INTERVAL;
use crate::protocol::DRAIN_TIMEOUT;

#[derive(Default)]
pub struct Clients {
    sockets: Mutex<Vec<Arc<TcpStream>>>,
    departure: Condvar,
    is_stopping: AtomicBool,
}

/// Keeps a socket on the list until it is dropped, as a panic does too.
struct Visit<'a>(&'a Clients, &'a Arc<TcpStream>);

impl Clients {
    /// Lists `socket` for as long as `attend` runs.
    pub fn serve(&self, socket: &Arc<TcpStream>, attend: impl FnOnce()) {
        self.sockets.lock().push(socket.clone());
        let _visit = Visit(self, socket);
        if self.is_stopping() {
            interrupt(socket);
        }
        attend();
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    /// Interrupts every client, and waits a short while for their connections to end.
    pub fn stop(&self) {
        self.is_stopping.store(true, SeqCst);
        let mut sockets = self.sockets.lock();
        sockets.iter().for_each(|socket| interrupt(socket));
        // One whose statement is running notices only when its tunnel next carries something.
        let patience = HEARTBEAT_INTERVAL + DRAIN_TIMEOUT;
        self.departure.wait_while_for(&mut sockets, |left| !left.is_empty(), patience);
    }
}

/// Wakes a thread that waits for a message, and still lets it say goodbye.
fn interrupt(socket: &TcpStream) {
    let _ = socket.shutdown(Shutdown::Read);
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let Visit(clients, socket) = self;
        clients.sockets.lock().retain(|other| !Arc::ptr_eq(other, socket));
        clients.departure.notify_one();
    }
}
