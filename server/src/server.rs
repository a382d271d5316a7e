//! A database with its two listeners, from opening to closing.
//!
//! HTTP is answered from the start, but from the database only while clients are being let in.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use freshet_database::{Config, Database, Session};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Handle;

use crate::http::{self, Site};
use crate::protocol::{Decoys, Policy, Service};
use crate::stop::Stop;
use crate::{cluster, in_full};

/// Connections that the kernel holds until they are accepted.
const BACKLOG: u32 = 1024;

/// A bound socket, and the address that it really has.
pub struct Listener {
    pub socket: TcpListener,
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
    site: Arc<Site>,
    stop: Stop,
    is_in_cluster: bool,
}

impl Server {
    /// Opens the database. HTTP is served from before that, to those who ask for one of `hosts`.
    pub fn open(
        config: Config,
        policy: Policy,
        http: Listener,
        hosts: Vec<String>,
        stop: &Stop,
    ) -> Result<Server> {
        let site = Arc::new(Site::new(hosts, policy.tls.as_ref()));
        tokio::spawn(http::accept(site.clone(), http.socket));

        let (data_dir, is_in_cluster) = (config.data_dir.clone(), config.cluster.is_some());
        let decoys = Decoys::read(&data_dir)?;
        let database = Database::open(config).map_err(in_full)?;
        // The site will hold the database, which must not hold the site in turn.
        let (weak_site, runtime) = (Arc::downgrade(&site), Handle::current());
        database.on_tunnel(move |link| {
            if let Some(site) = weak_site.upgrade() {
                cluster::receive(&site, &runtime, link);
            }
        });
        let decoys = decoys.unwrap_or_else(|| Decoys::create(&data_dir));
        let service = Arc::new(Service::new(database, policy, decoys));
        Ok(Server { service, site, stop: stop.clone(), is_in_cluster })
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

    /// Blocks until the cluster, if this is node 0 of one, has formed, or a stop is requested.
    pub fn wait_for_nodes(&self) {
        if self.is_in_cluster {
            cluster::wait_until_formed(self.service.database(), &self.stop);
        }
    }

    /// Starts to let SQL clients in. Those who came early have been waiting in the backlog.
    pub fn admit(&self, sql: Listener) {
        tokio::spawn(self.service.clone().accept(sql.socket));
        self.site.open(self.service.clone());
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
