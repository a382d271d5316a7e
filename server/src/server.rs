//! A database with its two listeners, from opening to closing.
//!
//! `/healthz` answers from the start, and says "ok" only while clients are being let in.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow};
use freshet_database::{Config, Database, Session};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Handle;

use crate::protocol::{Decoys, Policy, Service};
use crate::stop::Stop;
use crate::{health, in_full};

/// Connections that the kernel holds until they are accepted.
const BACKLOG: u32 = 1024;

/// A bound socket, and the address that it really has.
pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> Result<Listener> {
        Listener::try_bind(address).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!("could not listen on {address}: the port is in use"),
            _ => anyhow!("could not listen on {address}: {error}"),
        })
    }

    fn try_bind(address: SocketAddr) -> io::Result<Listener> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let socket = socket.listen(BACKLOG)?;
        Ok(Listener { address: socket.local_addr()?, socket })
    }
}

/// An open database. Dropping it closes the database too.
pub struct Server {
    service: Arc<Service>,
    admitting: Arc<OnceLock<Arc<Service>>>,
    stop: Stop,
}

impl Server {
    /// Opens the database. HTTP is served from before that.
    pub fn open(config: Config, policy: Policy, http: Listener, stop: &Stop) -> Result<Server> {
        let admitting = Arc::new(OnceLock::new());
        tokio::spawn(axum::serve(http.socket, health::routes(admitting.clone())).into_future());

        let data_dir = config.data_dir.clone();
        let decoys = Decoys::read(&data_dir)?;
        let database = Database::open(config).map_err(in_full)?;
        let decoys = decoys.unwrap_or_else(|| Decoys::create(&data_dir));
        let service = Arc::new(Service::new(database, policy, decoys));
        Ok(Server { service, admitting, stop: stop.clone() })
    }

    /// A session for the command's own statements, which a stop interrupts as it does a client's.
    pub fn session(&self) -> Result<Session> {
        let session = self.service.database().session("root", "dev").map_err(in_full)?;
        let (stop, service) = (self.stop.clone(), self.service.clone());
        tokio::spawn(async move {
            stop.requested().await;
            // `Server::close` reports this result.
            tokio::task::spawn_blocking(move || service.close());
        });
        Ok(session)
    }

    /// Starts to let SQL clients in. Those who came early have been waiting in the backlog.
    pub fn admit(&self, sql: Listener) {
        tokio::spawn(self.service.clone().accept(sql.socket));
        self.admitting.get_or_init(|| self.service.clone());
    }

    /// Closes the database, and gives the clients a moment to hear of it.
    pub fn close(self) -> Result<()> {
        let closed = self.service.close();
        Handle::current().block_on(self.service.drain());
        closed.map_err(in_full).context("could not close the database")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Either `close` has reported this result, or an earlier error is on its way to the user.
        let _ = self.service.close();
    }
}
