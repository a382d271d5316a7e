//! HTTP connections. One port serves both HTTP and, given a certificate, HTTPS.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use pgwire::tokio::TlsAcceptor;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tracing::{debug, warn};

use super::{READ_TIMEOUT, Site};
use crate::protocol::{Lobby, TLS_HANDSHAKE};

/// The most that a request's head may take.
const MAX_BUFFER_BYTES: usize = 64 << 10;

/// Who sent a request, and how.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: SocketAddr,
    pub is_encrypted: bool,
}

/// Serves each new connection, for as long as the runtime lasts. A connection is never logged in,
/// so it keeps its place in a lobby, which bounds their number.
pub async fn accept(site: Arc<Site>, listener: TcpListener) {
    let (routes, lobby) = (site.clone().routes(), Arc::new(Lobby::default()));
    loop {
        let accepted = async {
            let (socket, address) = listener.accept().await?;
            let twin = Arc::new(SockRef::from(&socket).try_clone()?.into());
            let place = lobby.enter(twin, address.ip()).await;
            let (site, routes) = (site.clone(), routes.clone());
            tokio::spawn(async move {
                if let Err(error) = attend(&site, routes, socket, address).await {
                    debug!(peer = %address, "an HTTP connection ended: {error}");
                }
                drop(place);
            });
            io::Result::Ok(())
        };
        if let Err(error) = accepted.await {
            warn!("could not accept an HTTP connection: {error}");
            lobby.make_room().await;
        }
    }
}

async fn attend(
    site: &Site,
    routes: Router,
    socket: TcpStream,
    address: SocketAddr,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    if let Ok(service) = site.service() {
        service.policy().keep_alive(SockRef::from(&socket))?;
    } else if let Some(relay) = site.relay() {
        relay.policy.keep_alive(SockRef::from(&socket))?;
    }
    let mut first = [0];
    timeout(READ_TIMEOUT, socket.peek(&mut first)).await??;
    match site.tls.clone().filter(|_| first == [TLS_HANDSHAKE]) {
        Some(config) => {
            let stream = timeout(READ_TIMEOUT, TlsAcceptor::from(config).accept(socket)).await??;
            serve(routes, stream, Peer { address, is_encrypted: true }).await
        }
        None => serve(routes, socket, Peer { address, is_encrypted: false }).await,
    }
}

pub async fn serve(
    routes: Router,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
) -> io::Result<()> {
    let service = TowerToHyperService::new(routes.layer(Extension(peer)));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    connection.await.map_err(io::Error::other)
}
