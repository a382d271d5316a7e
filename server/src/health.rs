//! Both ends of `/healthz`: the route, and the command that asks it.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use crate::protocol::Service;

/// For connecting, and again for the answer. Both fit in the container's five seconds.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_RESPONSE_BYTES: u64 = 16 << 10;

/// The HTTP routes. `service` is set once clients are let in.
pub fn routes(service: Arc<OnceLock<Arc<Service>>>) -> Router {
    Router::new().route("/healthz", get(answer)).with_state(service)
}

async fn answer(State(service): State<Arc<OnceLock<Arc<Service>>>>) -> (StatusCode, String) {
    let problem = match service.get().cloned() {
        None => "starting".to_owned(),
        Some(service) if service.is_closing() => "stopping".to_owned(),
        Some(service) => {
            match tokio::task::spawn_blocking(move || service.database().health()).await {
                Ok(Ok(())) => return (StatusCode::OK, "ok\n".to_owned()),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "internal error".to_owned(),
            }
        }
    };
    (StatusCode::SERVICE_UNAVAILABLE, problem + "\n")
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
