//! The probes `/healthz` and `/readyz`, and the command that asks the first.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use tokio::task::spawn_blocking;

use crate::cluster::Protocol;
use crate::http::{Peer, Site};

/// For connecting, and again for the answer. Both fit in the container's five seconds.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_RESPONSE_BYTES: u64 = 16 << 10;

/// Whether clients are let in and writes are taken.
pub async fn answer_healthy(State(site): State<Arc<Site>>) -> (StatusCode, String) {
    let health = match (site.relay().cloned(), site.service()) {
        (Some(relay), _) => spawn_blocking(move || relay.follower.check()),
        (None, Ok(service)) => spawn_blocking(move || service.database().health()),
        (None, Err(state)) => return verdict(Some(state)),
    };
    match health.await {
        Ok(health) => verdict(health.as_ref().err().map(|error| error.message.as_str())),
        Err(_) => verdict(Some("internal error")),
    }
}

/// Whether clients are let in. On a full disk they still are, to read and to drop what fills it.
/// A follower's are if node 0 takes a tunnel from it.
pub async fn answer_ready(
    State(site): State<Arc<Site>>,
    Extension(peer): Extension<Peer>,
) -> (StatusCode, String) {
    let Some(relay) = site.relay() else { return verdict(site.service().err()) };
    let protocol = Protocol::Http { was_encrypted: peer.is_encrypted };
    let refusal = relay.connect(protocol, peer.address).await.err();
    verdict(refusal.as_ref().map(|error| error.message.as_str()))
}

fn verdict(problem: Option<&str>) -> (StatusCode, String) {
    match problem {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
    }
}

/// Asks the server that listens on `address` whether it is healthy.
pub fn check(mut address: SocketAddr) -> Result<()> {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    let response =
        fetch(address).with_context(|| format!("no answer from http://{address}/healthz"))?;
    let (head, body) = response.split_once("\r\n\r\n").unwrap_or_default();
    match head.split(' ').nth(1) {
        Some("200") => Ok(writeln!(io::stdout(), "ok")?),
        Some("503") => bail!("the server is not healthy: {}", body.trim()),
        _ => bail!("{address} is not the HTTP address of a Freshet server"),
    }
}

fn fetch(address: SocketAddr) -> io::Result<String> {
    let mut socket = TcpStream::connect_timeout(&address, CHECK_TIMEOUT)?;
    socket.set_read_timeout(Some(CHECK_TIMEOUT))?;
    // HTTP/1.0 rules out a chunked body, and closes the connection after it.
    socket.write_all(format!("GET /healthz HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut response = Vec::new();
    match socket.take(MAX_RESPONSE_BYTES).read_to_end(&mut response) {
        Ok(_) => Ok(String::from_utf8_lossy(&response).into_owned()),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(io::ErrorKind::TimedOut.into())
        }
        Err(error) => Err(error),
    }
}
