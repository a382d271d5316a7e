//! The connections that have not logged in.
//!
//! They have a fixed number of places, apart from the sessions'. When all are taken, the address
//! that holds the most gives up its oldest, so that strangers cannot keep anyone else out.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tracing::warn;

use super::Policy;

const PLACES: usize = 256;
/// How long a place is kept at least, so that a burst of honest logins queues rather than fails.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Lobby {
    /// Oldest first.
    guests: Mutex<Vec<Guest>>,
    departure: Notify,
    /// Held by whoever is next to enter.
    door: tokio::sync::Mutex<()>,
}

struct Guest {
    socket: Arc<TcpStream>,
    address: IpAddr,
    arrival: Instant,
}

/// A place in the lobby, until it is dropped.
pub struct Place {
    lobby: Arc<Lobby>,
    socket: Arc<TcpStream>,
}

impl Lobby {
    /// Has `admit` take each new connection, for as long as the runtime lasts.
    pub async fn accept<F: Future<Output = io::Result<()>>>(
        &self,
        listener: TcpListener,
        policy: &Policy,
        admit: impl Fn(TcpStream, SocketAddr) -> F,
    ) {
        loop {
            let accepted = async {
                let (socket, peer) = listener.accept().await?;
                let socket = socket.into_std()?;
                // This fails only on a socket that the client has already reset.
                match policy.configure(&socket) {
                    Ok(()) => admit(socket, peer).await,
                    Err(_) => Ok(()),
                }
            };
            if let Err(error) = accepted.await {
                // This is usually a lack of file descriptors, which strangers may be holding.
                warn!("could not accept a connection: {error}");
                self.make_room().await;
            }
        }
    }

    /// Waits for a place.
    pub async fn enter(self: &Arc<Self>, socket: Arc<TcpStream>, address: IpAddr) -> Place {
        let _turn = self.door.lock().await;
        while self.guests.lock().len() >= PLACES {
            self.make_room().await;
        }
        self.guests.lock().push(Guest { socket: socket.clone(), address, arrival: Instant::now() });
        Place { lobby: self.clone(), socket }
    }

    /// Waits a little for someone to leave, and shows out whoever is due.
    pub async fn make_room(&self) {
        let _ = tokio::time::timeout(self.evict(), self.departure.notified()).await;
    }

    /// Tells how long it is until the next try.
    fn evict(&self) -> Duration {
        let guests = self.guests.lock();
        let mut held: HashMap<IpAddr, usize> = HashMap::new();
        guests.iter().for_each(|guest| *held.entry(guest.address).or_default() += 1);
        let Some(guest) = guests.iter().min_by_key(|guest| Reverse(held[&guest.address])) else {
            return GRACE;
        };
        GRACE.checked_sub(guest.arrival.elapsed()).unwrap_or_else(|| {
            // Its thread wakes to a closed socket, and drops the place.
            let _ = guest.socket.shutdown(Shutdown::Both);
            GRACE
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.lobby.guests.lock().retain(|guest| !Arc::ptr_eq(&guest.socket, &self.socket));
        self.lobby.departure.notify_one();
    }
}
